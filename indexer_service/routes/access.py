"""The index behind a request, and who is asking."""

from fastapi import Request

from indexer_service.local import LocalIndex
from indexer_service.search.visibility import ANONYMOUS, OWNER, Viewer
from sheaf import web
from sheaf.errors import NotAuthorised
from sheaf.tokens import fingerprint


def index_of(request: Request) -> LocalIndex:
    """Refuses while the replica must take no traffic."""
    index: LocalIndex = request.app.state.index
    if index.log:
        index.log.check_ready()
    return index


def viewer_of(request: Request) -> Viewer:
    if not (token := web.bearer(request)):
        return ANONYMOUS
    if web.is_owner(request):
        return OWNER
    if reader := index_of(request).store.reader(fingerprint(token)):
        return Viewer(ANONYMOUS.groups | set(reader.groups))
    raise NotAuthorised("This server does not know that token.")
