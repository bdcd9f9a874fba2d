"""The plain REST interface: a document is a URL with keywords, under an id the caller chooses."""

from collections.abc import AsyncIterator
from uuid import uuid4

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec.structs import replace

from indexer_service.cluster.removal import ClusterRemover
from indexer_service.events import AddDocument, Outcome, WriteRequest
from indexer_service.web.access import index_of, viewer_of
from sheaf.document import Document
from sheaf.errors import BadInput, Conflict, NotFound
from sheaf.server import app as web
from sheaf.server.openapi import body_of, json_answer

router = APIRouter(prefix="/v1/indexador", tags=["indexador"])


@router.get("/procurar", responses=json_answer(list[str]))
async def find(request: Request, pesquisa: str) -> Response:
    """Every URL that has all the words in its keywords, title or text."""
    pages = await index_of(request).searcher.url_pages(pesquisa, viewer_of(request))
    return await web.streamed(_json_list(pages), "application/json")


@router.post(
    "/{id:path}",
    status_code=204,
    dependencies=web.OWNER_UNLESS_NO_AUTH,
    openapi_extra=body_of(Document),
)
async def add(request: Request, id: str) -> None:
    """Add `{url, keywords[]}`; 409 if the id is taken."""
    if not id:
        raise BadInput("The path must end in the document's id.")
    document = replace(await web.read_json(request, Document), id=id)
    outcome = await add_document(request, document)
    if outcome == "erased":
        raise Conflict("The document was erased for good, and cannot be added again.")
    if outcome != "added":
        raise Conflict("A document with that id exists.")


@router.delete("/{id:path}", status_code=204, dependencies=web.OWNER_UNLESS_NO_AUTH)
async def remove(request: Request, id: str) -> None:
    """Remove a document from every index; 404 if none has it."""
    if not await remove_everywhere(request, id):
        raise NotFound("No document has that id.")


async def add_document(request: Request, document: Document) -> Outcome:
    write = WriteRequest(operation_id=_operation_id(request), operations=[AddDocument(document)])
    return (await index_of(request).write(write)).outcomes[0]


async def remove_everywhere(request: Request, id: str) -> bool:
    index_of(request)  # Refuses while the replica is not ready.
    return await web.app_of(request).part(ClusterRemover).remove(id, _operation_id(request))


async def _json_list(pages: AsyncIterator[list[str]]) -> AsyncIterator[bytes]:
    yield b"["
    comma = b""
    async for page in pages:
        yield comma + msgspec.json.encode(page)[1:-1]
        comma = b","
    yield b"]"


def _operation_id(request: Request) -> str:
    return request.headers.get("idempotency-key") or uuid4().hex
