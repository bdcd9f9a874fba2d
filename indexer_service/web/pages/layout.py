"""What all pages share: branding, templates, security headers and error pages."""

import logging
import re
from collections.abc import Callable, Coroutine, Iterable, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from indexer_service.web.access import viewer_of
from indexer_service.web.pages import template_filters
from indexer_service.web.pages.assets import StaticAsset, bundled
from indexer_service.web.pages.forms import Form, UnsentForm
from indexer_service.web.relay import SITE_HEADER
from indexer_service.web.session import form_key, has_owner_session
from sheaf.errors import BadInput, NotAuthorised, SheafError
from sheaf.server import app as web

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; img-src 'self'"
)
_ORIGIN = re.compile(r"https?://[a-z0-9.-]+(?::\d+)?(?=/)", re.I | re.A)
_HEADINGS = {400: "That did not work", 404: "Not found", 503: "Not available just now"}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Branding:
    title: str
    contact: str = ""
    """A mail address, a URL or plain words."""
    logo: StaticAsset | None = None

    @property
    def contact_url(self) -> str:
        is_address = re.fullmatch(r"[\w.+-]+@[\w.-]+", self.contact)
        return f"mailto:{self.contact}" if is_address else template_filters.web_url(self.contact)


class _TemplateEnvironment(jinja2.Environment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """No template has globals of its own, and copying a chain of them slows every page."""
        return self.globals


class PageLayout:
    """The templates, static files and branding of a site."""

    def __init__(
        self, branding: Branding, url: str, packages: Sequence[str], *, searches: bool
    ) -> None:
        self.branding = branding
        self._packages, self._searches = packages, searches
        self._relayed: dict[str, PageLayout] = {}
        self.root = urlsplit(url).path.rstrip("/")
        """The path prefix that a reverse proxy strips, and every link therefore needs."""
        self.assets = bundled()
        self.assets["logo"] = branding.logo or self.assets["sheaf.svg"]
        self.templates = _TemplateEnvironment(
            loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in packages]),
            autoescape=True,
            finalize=template_filters.printable,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self.templates.filters |= {one.__name__: one for one in template_filters.FILTERS}
        self.templates.globals |= {
            "branding": branding,
            "root": self.root,
            "site_url": url,
            "searches": searches,
            "is_static": False,
            "once": lambda *key, caller: caller(),
            "asset": lambda name: f"{self.root}/static/{name}?v={self.assets[name].version}",
        }

    def at(self, url: str) -> "PageLayout":
        """This layout for the URL of another member, which relays its visitors' requests."""
        if url not in self._relayed:
            other = PageLayout(self.branding, url, self._packages, searches=self._searches)
            other.templates.filters |= self.templates.filters
            other.templates.globals = self.templates.globals | other.templates.globals
            self._relayed[url] = other
        return self._relayed[url]


def layout_of(request: Request) -> PageLayout:
    layout, site = web.app_of(request).part(PageLayout), request.headers.get(SITE_HEADER)
    is_relayed = site and web.is_relayed(request, web.server_of(request).token)
    return layout.at(site) if site and is_relayed else layout


def is_owner(request: Request) -> bool:
    return web.is_owner(request) or has_owner_session(request)


def render(
    request: Request,
    template: str,
    status: int = 200,
    *,
    media_type: str = "text/html",
    logos: Iterable[str] = (),
    relink: Callable[[str], str] = str,
    **values: Any,
) -> Response:
    """Render a template. Images from other hosts are allowed only for the URLs in `logos`."""
    role = _role(request)
    values |= {"role": role, "form_key": form_key(request) if role == "owner" else ""}
    body = layout_of(request).templates.get_template(template).render(here=_here(request), **values)
    origins = sorted({found[0] for logo in logos if (found := _ORIGIN.match(logo))})
    headers = {
        "Content-Security-Policy": " ".join([_POLICY, *origins]),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "private, no-store" if role else "no-cache",
        "Vary": "Cookie, Authorization",
    }
    return Response(relink(body), status, headers, f"{media_type}; charset=utf-8")


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(layout_of(request).root + path, 303, {"Cache-Control": "no-store"})


def error_page(request: Request, status: int, message: str) -> Response:
    heading = _HEADINGS.get(status, "That did not work")
    return render(request, "error.html", status, heading=heading, message=message)


def error_answer(request: Request, error: SheafError) -> Response:
    """An error as the API gives it, or as a page. It is for middleware, which has no route."""
    if request.scope["path"].startswith("/v1/"):
        return web.answer({"detail": str(error)}, error.status, error.headers)
    return _refusal(request, error)


def login_page(
    request: Request, then: str, problem: str = "", status: int = 401, unsent: Form | None = None
) -> Response:
    """With `unsent`, logging in posts that form to `then`."""
    response = render(request, "login.html", status, then=then, problem=problem, unsent=unsent)
    if unsent is not None:
        response.headers["Cache-Control"] = "no-store"
    if status == NotAuthorised.status:
        response.headers.update(NotAuthorised.headers)
    return response


def page_router(**options: Any) -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False, **options)


class _PageRoute(APIRoute):
    """A route that also answers HEAD, and shows errors as HTML pages."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        if "GET" in options["methods"]:
            options["methods"] = ["GET", "HEAD"]  # Link checkers and monitors send HEAD.
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handler(request)
            except Exception as error:
                return _refusal(request, error)

        return answer


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = BadInput(f"The link has a bad value for {error.errors()[0]['loc'][-1]}.")
    if isinstance(error, UnsentForm):
        return login_page(request, _here(request), str(error), error.status, error.form)
    if isinstance(error, NotAuthorised):
        return login_page(request, _here(request) if request.method == "GET" else "", str(error))
    if not isinstance(error, SheafError):
        log.error("A page failed", exc_info=error)
        error = SheafError("Something went wrong on the server. Its log says more.")
    response = error_page(request, error.status, str(error))
    response.headers.update(error.headers)
    return response


def _here(request: Request) -> str:
    """The path and query as they were sent, without the prefix."""
    path, query = request.scope["raw_path"], request.scope["query_string"]
    return str((path + b"?" + query if query else path).decode("latin-1"))


def _role(request: Request) -> str:
    if is_owner(request):
        return "owner"
    with suppress(SheafError):  # An error page is drawn even if the index is not ready.
        if viewer_of(request).is_known:
            return "reader"
    return ""
