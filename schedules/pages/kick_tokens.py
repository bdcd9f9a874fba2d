"""The forms for kick tokens, on the admin page for tokens."""

from contextlib import suppress

from fastapi import Request, Response

from harvester.task_store import KickToken
from indexer_service.web.pages.forms import read_owners_form
from indexer_service.web.pages.layout import redirect
from schedules.api import admin_of
from schedules.pages.guard import admin_router
from schedules.pages.tokens import tokens_page
from sheaf.errors import BadInput, NotFound

router = admin_router()


@router.post("/tokens/kickers")
async def add_kicker(request: Request) -> Response:
    form = await read_owners_form(request)
    token = KickToken(*(form.get(name, "").strip() for name in ("kicker", "task", "site")))
    try:
        secret = await admin_of(request).issue_kick_token(token)
    except (BadInput, NotFound) as error:
        return await tokens_page(request, form, error)
    return await tokens_page(request, {}, kicker=(token.name, secret))


@router.post("/tokens/kickers/revoke")
async def revoke_kicker(request: Request) -> Response:
    form = await read_owners_form(request)
    with suppress(NotFound):  # A double click.
        await admin_of(request).revoke_kick_token(form.get("name", ""))
    return redirect(request, "/admin/tokens")
