"""The router for admin pages, which requires the owner's login, and the index that they manage."""

from contextlib import suppress

from fastapi import APIRouter, Depends, Request

from indexer_service.cluster.client import ClusterIndex
from indexer_service.cluster.directory import IndexDirectory
from indexer_service.index import Index
from indexer_service.local import LocalIndex
from indexer_service.web.access import index_of
from indexer_service.web.pages.forms import UnsentForm, read_form
from indexer_service.web.pages.layout import is_owner, page_router
from sheaf.errors import NotAuthorised, SheafError
from sheaf.server.app import app_of


def admin_router() -> APIRouter:
    return page_router(prefix="/admin", dependencies=[Depends(_require_owner)])


async def managed_index(request: Request) -> Index:
    """The index that a command would use: in a cluster, all of them."""
    app = app_of(request)
    if not (own := app.optional_part(LocalIndex)):
        from schedules.api import admin_of  # Late, so that an indexer loads no harvester.

        return admin_of(request).index
    if (directory := app.optional_part(IndexDirectory)) and directory.rendezvous.is_expected:
        with suppress(SheafError):
            await directory.current()
        if directory.known.keys() - {own.name}:
            return ClusterIndex(directory, 0)
    return index_of(request)


async def _require_owner(request: Request) -> None:
    if is_owner(request):
        return
    if request.method == "POST":
        raise UnsentForm("Your login has expired.", await read_form(request), NotAuthorised.status)
    raise NotAuthorised(
        "The admin pages need the owner's token: SHEAF_TOKEN, or else the file "
        "named token in the data folder."
    )
