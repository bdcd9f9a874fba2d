"""Reads posted forms, and refuses cross-site request forgery (CSRF)."""

from urllib.parse import parse_qsl, urlsplit

from fastapi import Request

from indexer_service.web.session import form_key
from sheaf.errors import SheafError
from sheaf.server import app as web
from sheaf.tokens import same_token

MAX_FORM = 64 * 1024
Form = dict[str, str]


class ForgedRequest(SheafError):
    status = 403


class UnsentForm(SheafError):
    """An admin form that lacks a login. The login page carries it, and then sends it again."""

    def __init__(self, cause: str, form: Form, status: int) -> None:
        super().__init__(f"{cause} Log in to send the form: what you entered is kept.")
        self.form, self.status = form, status


def lines_in(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


async def read_form(request: Request, limit: int = MAX_FORM) -> Form:
    if not _is_from_here(request):
        raise ForgedRequest("This form was sent from another site, so nothing was done.")
    body = (await web.read_body(request, limit)).decode(errors="replace")
    return dict(parse_qsl(body, keep_blank_values=True))


async def read_owners_form(request: Request, limit: int = MAX_FORM) -> Form:
    """Read a form that must carry the session's CSRF token, or else the owner's token."""
    form = await read_form(request, limit)
    has_key = same_token(form.pop("form_key", ""), form_key(request))
    has_token = same_token(form.pop("token", "").strip(), web.server_of(request).token)
    if not (has_key or has_token or web.is_owner(request)):
        raise UnsentForm("This form is from an earlier login.", form, ForgedRequest.status)
    return form


def _is_from_here(request: Request) -> bool:
    """Whether a POST is same-origin. Over plain HTTP, browsers send only the Origin header."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    if (origin := request.headers.get("origin")) is None:
        return True
    hosts = (request.headers.get("host"), urlsplit(web.server_of(request).url).netloc)
    return origin.partition("://")[2] in hosts
