"""What an index holds, for its owner and for health checks."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct

from indexer_service.cluster import snapshot
from indexer_service.events import ReaderAccount, SourceRecord
from indexer_service.index import IndexStatus, SourceStatus
from indexer_service.web.access import index_of
from sheaf.document import Document
from sheaf.errors import TooLarge, Unavailable
from sheaf.server import app as web
from sheaf.server.openapi import body_of, file_answer, json_answer

MAX_LOOKUP = 1000

router = APIRouter(tags=["status"])


class HealthAnswer(Struct):
    status: str


@router.get("/healthz", responses=json_answer(HealthAnswer))
async def health(request: Request) -> Response:
    """200 while this replica takes traffic and answers searches, and 503 otherwise."""
    if problem := index_of(request).replica.error:
        raise Unavailable(problem)
    await index_of(request).searcher.check_health()
    return web.answer(HealthAnswer("ok"))


@router.get("/v1/status", dependencies=web.OWNER, responses=json_answer(IndexStatus))
async def status(request: Request) -> Response:
    """The number of documents, the log position and the digest."""
    return web.answer(await index_of(request).status())


@router.get("/v1/holding", dependencies=web.OWNER, responses=json_answer(SourceStatus))
async def holding(request: Request, source: str) -> Response:
    """One source's record, number of documents and digest."""
    return web.answer(await index_of(request).source_status(source))


@router.get("/v1/records", dependencies=web.OWNER, responses=json_answer(list[SourceRecord]))
async def records(request: Request) -> Response:
    """Every source's record: its address, and who may see it."""
    return web.answer(await index_of(request).records())


@router.get("/v1/shared", dependencies=web.OWNER, responses=json_answer(dict[str, str]))
async def shared_values(request: Request, prefix: str) -> Response:
    """The values that schedulers share, by key. Their tasks are encrypted."""
    return web.answer(await index_of(request).shared_values(prefix))


@router.get("/v1/hashes", dependencies=web.OWNER, responses=json_answer(list[tuple[str, str]]))
async def hashes(request: Request, source: str) -> Response:
    """The id and hash of each document of a source."""
    return web.answer(await index_of(request).hashes(source))


@router.post(
    "/v1/lookup",
    dependencies=web.OWNER,
    openapi_extra=body_of(list[str]),
    responses=json_answer(list[Document]),
)
async def lookup(request: Request) -> Response:
    """The documents for a JSON list of ids."""
    ids = await web.read_json(request, list[str])
    if len(ids) > MAX_LOOKUP:
        raise TooLarge(f"A lookup takes at most {MAX_LOOKUP} ids.")
    return web.answer(await index_of(request).documents(ids))


@router.get("/v1/readers", dependencies=web.OWNER, responses=json_answer(list[ReaderAccount]))
async def readers(request: Request) -> Response:
    """Who holds a reader token, and for which groups."""
    return web.answer(await index_of(request).readers())


@router.get("/v1/snapshot", dependencies=web.OWNER, responses=file_answer(snapshot.SQLITE))
async def take_snapshot(request: Request) -> Response:
    """The whole store at one position, as an SQLite file, for a new replica."""
    file = await asyncio.to_thread(snapshot.take, index_of(request).store)
    return StreamingResponse(snapshot.chunks(file), media_type=snapshot.SQLITE)
