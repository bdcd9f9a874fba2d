"""The SOAP endpoint. It dispatches on a call's local name, and answers in the call's namespace."""

from collections.abc import AsyncIterator
from email.message import Message
from functools import cache

from fastapi import APIRouter, Request, Response
from jinja2 import Environment, PackageLoader

from indexer_service.cluster import soap_envelope
from indexer_service.cluster.soap_envelope import Element, SoapFault
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.api import indexador
from rendezvous_service.contact import SOAP_PATH
from sheaf.document import Document, id_of_url
from sheaf.errors import BadInput, NotFound, SheafError, TooLarge
from sheaf.server import app as web
from sheaf.server.openapi import file_answer

_PARAMETERS = {"adicionar": "doc", "procurar": "palavras", "remover": "id"}
_DESCRIPTIONS = {"wsdl": "service.wsdl", "wsdl=1": "port-type.wsdl", "xsd=1": "types.xsd"}

router = APIRouter(tags=["soap"])


@router.get(SOAP_PATH, responses=file_answer(soap_envelope.MEDIA_TYPE))
async def describe(request: Request) -> Response:
    """The WSDL, at `?wsdl`."""
    if not (name := _DESCRIPTIONS.get(request.url.query.lower().removesuffix("="))):
        raise NotFound(f"This is a SOAP endpoint: its description is at {SOAP_PATH}?wsdl.")
    endpoint = web.server_of(request).url + SOAP_PATH
    text = _templates().get_template(name).render(endpoint=endpoint, operations=_PARAMETERS)
    return Response(text, media_type=soap_envelope.MEDIA_TYPE)


@router.post(SOAP_PATH, responses=file_answer(soap_envelope.MEDIA_TYPE))
async def call(request: Request) -> Response:
    """`procurar`, `adicionar` and `remover`, in SOAP 1.1."""
    called = None
    try:
        called = soap_envelope.content(await web.read_body(request), _charset(request))
        chunks = soap_envelope.answer(called, _perform(request, called))
        return await web.streamed(chunks, soap_envelope.MEDIA_TYPE)
    except SheafError as error:
        return _refusal(error, called)


async def _perform(request: Request, called: Element) -> AsyncIterator[list[str]]:
    name, argument = soap_envelope.name_of(called), soap_envelope.child(called, "arg0")
    if name not in _PARAMETERS:
        raise SoapFault(f"There is no operation {name[:80]}: try {', '.join(_PARAMETERS)}.")
    if name != "procurar":
        await _check_writer(request)
    if argument is None:
        raise BadInput(f"{_PARAMETERS[name]} is null")
    if name == "procurar":
        searcher = index_of(request).searcher
        async for page in await searcher.url_pages(
            soap_envelope.text_of(argument), viewer_of(request)
        ):
            yield page
    elif name == "remover":
        yield [
            str(await indexador.remove_everywhere(request, soap_envelope.text_of(argument))).lower()
        ]
    else:
        yield [str(await indexador.add_document(request, _document(argument)) == "added").lower()]


async def _check_writer(request: Request) -> None:
    for guard in web.OWNER_UNLESS_NO_AUTH:
        await guard.dependency(request)


def _document(argument: Element) -> Document:
    if (element := soap_envelope.child(argument, "url")) is None:
        raise BadInput("url is null")
    url = soap_envelope.text_of(element)
    keywords = [soap_envelope.text_of(one) for one in soap_envelope.children(argument, "keywords")]
    return Document(id=id_of_url(url), url=url, keywords=keywords)


def _refusal(error: SheafError, called: Element | None) -> Response:
    reason, status = str(error), 500
    if isinstance(error, SoapFault):
        fault = soap_envelope.fault(error.code, reason, called)
    elif isinstance(error, BadInput | TooLarge) and called is not None:
        fault = soap_envelope.fault("Server", reason, called, invalid=True)
    else:
        status = error.status
        fault = soap_envelope.fault("Client" if status < 500 else "Server", reason)
    return Response(fault, status, error.headers, soap_envelope.MEDIA_TYPE)


def _charset(request: Request) -> str | None:
    headers = Message()
    headers["Content-Type"] = request.headers.get("content-type", "")
    return headers.get_content_charset()


@cache
def _templates() -> Environment:
    loader = PackageLoader("indexer_service.web.soap", "description")
    return Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
