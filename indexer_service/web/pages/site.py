"""Adds the public pages, static files and login to an app."""

from collections.abc import Sequence
from contextlib import suppress

from fastapi import Request, Response
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from indexer_service.local import LocalIndex
from indexer_service.web.pages import (
    browsing,
    login,
    old_links,
    reading,
    searching,
    site_export,
    sitemaps,
)
from indexer_service.web.pages.layout import (
    Branding,
    PageLayout,
    error_page,
    layout_of,
    page_router,
    render,
)
from indexer_service.web.session import LoginTickets
from sheaf.errors import NotFound, SheafError
from sheaf.server.app import ServerApp, app_of

_NO_PAGE = "There is no page at this address."

router = page_router()


def serve_pages(app: ServerApp, branding: Branding, more_templates: Sequence[str]) -> None:
    """`more_templates` names the packages whose templates extend the layout."""
    searches = app.optional_part(LocalIndex) is not None
    packages = ["indexer_service.web.pages", *more_templates]
    layout = PageLayout(branding, app.settings.url, packages, searches=searches)
    app.add_parts(layout, LoginTickets())
    app.include_router(router)
    app.include_router(login.router)
    for routes in (
        (searching, reading, browsing, sitemaps, old_links, site_export) if searches else ()
    ):
        app.include_router(routes.router)
    for status in (404, 405):
        app.add_exception_handler(status, _no_route)
    if layout.root:
        app.add_middleware(_PrefixMiddleware, root=layout.root)


@router.get("/static/{name}")
async def static(request: Request, name: str) -> Response:
    if not (asset := layout_of(request).assets.get(name)):
        raise NotFound(_NO_PAGE)
    headers = {
        "Cache-Control": "max-age=31536000, immutable",
        # An SVG that is opened by itself is a page, and could hold a script.
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(asset.content, headers=headers, media_type=asset.media_type)


@router.get("/robots.txt")
async def robots(request: Request) -> Response:
    return render(request, "robots.txt", media_type="text/plain")


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    is_reading = request.method in ("GET", "HEAD") and error.status_code == NotFound.status
    if is_reading and app_of(request).optional_part(LocalIndex) is not None:
        with suppress(SheafError):  # An index that is not ready knows no old paths.
            if moved := await old_links.old_path(request):
                return moved
    if "text/html" in request.headers.get("accept", "") and request.scope["path"][:4] != "/v1/":
        response = error_page(request, error.status_code, _NO_PAGE)
        response.headers.update(error.headers or {})
        return response
    return await http_exception_handler(request, error)


class _PrefixMiddleware:
    """Adds the proxy's path prefix to FastAPI's redirects of paths that end in a slash."""

    def __init__(self, app: ASGIApp, root: str) -> None:
        self._app, self._root = app, root

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path[1:].endswith("/"):
            scope = {**scope, "root_path": self._root, "path": self._root + path}
        await self._app(scope, receive, send)
