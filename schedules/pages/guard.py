"""The router for admin pages, which requires the owner's login, and the index that they manage."""

from typing import TYPE_CHECKING

from fastapi import APIRouter, Depends, Request

from indexer_service.cluster.client import ClusterIndex
from indexer_service.cluster.directory import IndexDirectory
from indexer_service.index import Index
from indexer_service.local import LocalIndex
from indexer_service.web.access import index_of
from indexer_service.web.pages.forms import UnsentForm, read_form
from indexer_service.web.pages.layout import is_owner, layout_of, page_router
from sheaf.errors import NotAuthorised, SheafError
from sheaf.server.app import app_of

if TYPE_CHECKING:
    from schedules.local import LocalAdmin


def admin_router() -> APIRouter:
    return page_router(prefix="/admin", dependencies=[Depends(_require_owner)])


def optional_admin(request: Request) -> "LocalAdmin | None":
    if not layout_of(request).templates.globals["has_tasks"]:
        return None
    from schedules.api import admin_of  # Late, so that an indexer loads no harvester.

    return admin_of(request)


async def managed_index(request: Request) -> Index:
    """The index that a command would use: in a cluster, all of them."""
    app = app_of(request)
    if not (own := app.optional_part(LocalIndex)):
        admin = optional_admin(request)
        assert admin, "a server with pages has an index or tasks"
        return admin.index
    if (directory := app.optional_part(IndexDirectory)) and directory.rendezvous.is_expected:
        try:
            await directory.current()
        except SheafError:
            if not directory.known:  # An erasure would miss the other indexes.
                raise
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
