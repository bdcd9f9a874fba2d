"""Logging in and out, for the owner and for readers."""

import re

from fastapi import Request, Response

from indexer_service.web.access import READER_COOKIE, viewer_for
from indexer_service.web.pages.forms import read_form
from indexer_service.web.pages.layout import is_owner, layout_of, login_page, page_router, redirect
from indexer_service.web.session import OWNER_COOKIE, SESSION_SECONDS, LoginTickets, new_session
from sheaf.server import app as web
from sheaf.tokens import same_token

READER_SECONDS = 30 * 86400
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")

router = page_router()


@router.get("/login")
async def show_login(request: Request, then: str = "", ticket: str = "") -> Response:
    if not ticket or request.method == "HEAD":
        return login_page(request, then, status=200)
    if web.app_of(request).part(LoginTickets).redeem(ticket) or is_owner(request):
        return _as_owner(request, "/admin")
    return login_page(request, "", "That link has been used or has expired. Use the token instead.")


@router.post("/login")
async def log_in(request: Request) -> Response:
    form = await read_form(request)
    token = form.get("token", "").strip()
    then = form["then"] if _OWN_PATH.fullmatch(form.get("then", "")) else ""
    is_unsent = "unsent" in form and then.startswith("/admin")
    if same_token(token, web.server_of(request).token):
        response = _as_owner(request, then or "/admin")
        if is_unsent:
            response.status_code = 307  # The browser posts the same fields there.
        return response
    if is_unsent:
        return login_page(request, then, "That is not the owner's token.", unsent=form)
    if token and viewer_for(request, token):
        return _with_login(request, then or "/", READER_COOKIE, token, READER_SECONDS)
    return login_page(request, then, "This server does not know that token.")


@router.post("/logout")
async def log_out(request: Request) -> Response:
    await read_form(request)
    return _with_login(request, "/")


def _as_owner(request: Request, path: str) -> Response:
    session = new_session(web.server_of(request).token)
    return _with_login(request, path, OWNER_COOKIE, session, SESSION_SECONDS)


def _with_login(
    request: Request, path: str, cookie: str = "", value: str = "", seconds: int = 0
) -> Response:
    """A redirect that sets the given login cookie, if any, and clears the other."""
    response = redirect(request, path)
    for name in (OWNER_COOKIE, READER_COOKIE):
        response.set_cookie(
            name,
            value if name == cookie else "",
            max_age=seconds if name == cookie else 0,
            path=layout_of(request).root or "/",
            secure=web.server_of(request).url.lower().startswith("https:"),
            httponly=True,
            samesite="lax",
        )
    return response
