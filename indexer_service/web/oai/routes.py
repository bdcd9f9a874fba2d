"""The route /oai."""

import os
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response

from indexer_service.search.visibility import ANONYMOUS
from indexer_service.web.access import index_of
from indexer_service.web.oai.provider import OaiProvider
from sheaf.server import app as web
from sheaf.server.openapi import file_answer

router = APIRouter(tags=["oai"])

_MAX_BODY = 16 * 1024
_NO_ADDRESS = "nobody@sheaf.invalid"
_HEADERS = {
    "Cache-Control": "private, no-store",
    # A browser would run the XHTML in a harvested record.
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/oai", responses=file_answer("text/xml"))
async def oai(request: Request) -> Response:
    """OAI-PMH 2.0. It shows what a visitor sees, with or without a token."""
    return await _answer(request, request.scope["query_string"])


@router.post("/oai", responses=file_answer("text/xml"))
async def oai_form(request: Request) -> Response:
    """OAI-PMH 2.0, with the arguments as a URL-encoded form."""
    return await _answer(request, await web.read_body(request, _MAX_BODY))


async def _answer(request: Request, query: bytes) -> Response:
    index, pairs = index_of(request), parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    admin_email = os.environ.get("SHEAF_ADMIN_EMAIL") or _NO_ADDRESS
    provider = OaiProvider(index.store, web.app_of(request).settings.url, admin_email)
    answer = await index.searcher.ask(ANONYMOUS, lambda view: provider.answer(view, pairs))
    return Response(answer, media_type="text/xml", headers=_HEADERS)
