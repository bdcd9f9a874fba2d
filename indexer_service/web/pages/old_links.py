"""Leads the URLs of harvested archives to Sheaf's own pages, and never to another site."""

import html
import re
from collections.abc import Callable
from functools import partial

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from indexer_service.search.old_links import path_for, path_on_old_host
from indexer_service.search.view import View
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.pages.layout import layout_of, page_router
from sheaf.errors import BadInput, NotFound

_LINK_IN_TEXT = re.compile(r'<a href="([^"]+)(?=" rel="nofollow ugc">)')
_MOST_LINKS = 500

router = page_router()


@router.get("/go")
async def go(request: Request, url: str = "") -> Response:
    if not url.strip():
        raise BadInput("Give the old address, as in /go?url=https://lists.example.org/...")
    # A server decodes the plus of an address that was pasted as it is.
    typed = url.strip().replace(" ", "+")
    urls = dict.fromkeys([url, typed, f"http://{typed}"])
    response = await _redirect(
        request, lambda view: next(filter(None, map(partial(path_for, view), urls)), None)
    )
    if not response:
        raise NotFound("Nothing here had that address. If it is private, log in first.")
    return response


async def old_path(request: Request) -> Response | None:
    """The redirect for a request that was meant for an archive's old host."""
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    host, target = request.headers.get("host", ""), f"{path}?{query}" if query else path
    return await _redirect(request, lambda view: path_on_old_host(view, host, target))


def with_local_links(view: View, root: str, page: str) -> str:
    """A rendered page, in which the links of texts to harvested pages lead to Sheaf's."""
    return relinked(page, root, partial(path_for, view))


def relinked(page: str, root: str, find: Callable[[str], str | None]) -> str:
    if 'rel="nofollow ugc"' not in page:
        return page
    urls = [*dict.fromkeys(_LINK_IN_TEXT.findall(page))][:_MOST_LINKS]
    local = {url: root + path for url in urls if (path := find(html.unescape(url)))}
    return (
        _LINK_IN_TEXT.sub(lambda url: f'<a href="{local.get(url[1], url[1])}', page)
        if local
        else page
    )


async def _redirect(request: Request, find: Callable[[View], str | None]) -> Response | None:
    viewer = viewer_of(request)
    if not (path := await index_of(request).searcher.ask(viewer, find)):
        return None
    # Search engines follow a 301 for good. No cache keeps it, as the post may be hidden later.
    return RedirectResponse(layout_of(request).root + path, 301, {"Cache-Control": "no-store"})
