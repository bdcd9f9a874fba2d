"""The router for admin pages, which requires the owner's login."""

from fastapi import APIRouter, Depends, Request

from indexer_service.web.pages.layout import is_owner, page_router
from sheaf.errors import NotAuthorised


def admin_router() -> APIRouter:
    return page_router(prefix="/admin", dependencies=[Depends(_require_owner)])


async def _require_owner(request: Request) -> None:
    if not is_owner(request):
        raise NotAuthorised(
            "The admin pages need the owner's token: SHEAF_TOKEN, or else the file "
            "named token in the data folder."
        )
