"""The index behind a request, and who is asking."""

from dataclasses import replace

from fastapi import Request

from indexer_service.local import LocalIndex
from indexer_service.search.visibility import ANONYMOUS, OWNER, Viewer
from indexer_service.web.session import has_owner_session
from sheaf.errors import NotAuthorised
from sheaf.server import app as web
from sheaf.tokens import fingerprint, same_token

READER_COOKIE = "sheaf_reader"


def index_of(request: Request) -> LocalIndex:
    """The server's index. Raises while the replica is not ready for requests."""
    index = web.app_of(request).part(LocalIndex)
    if index.log:
        index.log.check_ready()
    return index


def viewer_of(request: Request) -> Viewer:
    if not web.is_relayed(request, web.server_of(request).token):
        return _identified(request)
    try:
        return replace(_identified(request), is_relayed=True)
    except NotAuthorised:  # A reader whom only the relaying index has admitted.
        return replace(ANONYMOUS, is_relayed=True)


def _identified(request: Request) -> Viewer:
    if token := web.bearer(request):
        if viewer := viewer_for(request, token):
            return viewer
        raise NotAuthorised("This server does not know that token.")
    # A browser sends cookies unasked, so they count only for reading.
    if request.method not in ("GET", "HEAD") or "cookie" not in request.headers:
        return ANONYMOUS
    if has_owner_session(request):
        return OWNER
    return viewer_for(request, request.cookies.get(READER_COOKIE, "")) or ANONYMOUS


def viewer_for(request: Request, token: str) -> Viewer | None:
    """The owner or reader who holds a token, or None."""
    if token and same_token(token, web.server_of(request).token):
        return OWNER
    if not web.app_of(request).optional_part(LocalIndex):
        return None
    return reader_for(index_of(request), token)


def reader_for(index: LocalIndex, token: str) -> Viewer | None:
    reader = index.store.reader(fingerprint(token))
    return Viewer(ANONYMOUS.groups | set(reader.groups), is_known=True) if reader else None
