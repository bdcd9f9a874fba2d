"""The route /mcp."""

import asyncio
from functools import cache
from importlib import import_module
from types import ModuleType
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.mcp.archives import LocalArchive
from sheaf.extras import check_extra
from sheaf.server import app as web

router = APIRouter(include_in_schema=False)


@router.post("/mcp")
async def mcp(request: Request) -> Response:
    url = web.server_of(request).url
    own = "{0.scheme}://{0.netloc}".format(urlsplit(url.lower()))
    # MCP requires this check. After DNS rebinding too, a page's origin is not the server's.
    if request.headers.get("origin", own) != own:
        return web.answer({"detail": "Pages of other sites may not use /mcp."}, 403)
    archive = LocalArchive(index_of(request).searcher, viewer_of(request), url)
    if not _sdk_server.cache_info().currsize:
        await asyncio.to_thread(_sdk_server)
    return _SdkResponse(archive)


@cache
def _sdk_server() -> ModuleType:
    """Imported at the first request, since the SDK is slow to load and may be absent."""
    check_extra("mcp")
    return import_module("indexer_service.web.mcp.server")


class _SdkResponse(Response):
    """Leaves the request's body and its answer to the SDK."""

    def __init__(self, archive: LocalArchive) -> None:
        super().__init__()
        self._archive = archive

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await _sdk_server().serve_request(self._archive, scope, receive, send)
