"""Searching and exporting, for anyone."""

from collections.abc import AsyncIterator

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from indexer_service.routes.access import index_of, viewer_of
from indexer_service.search.model import Search
from sheaf import web, wire

router = APIRouter(tags=["search"])


@router.get("/v1/search")
async def search(request: Request) -> Response:
    """Documents that match `q`, best first."""
    asked = wire.convert(dict(request.query_params), Search)
    return web.answer(await index_of(request).finder.search(asked, viewer_of(request)))


@router.get("/v1/export", dependencies=web.OWNER)
async def export(request: Request, q: str = "") -> Response:
    """Every document that matches `q`, as JSON Lines."""
    documents = index_of(request).finder.export(q, viewer_of(request))

    async def lines() -> AsyncIterator[bytes]:
        async for document in documents:
            yield msgspec.json.encode(msgspec.structs.asdict(document)) + b"\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")
