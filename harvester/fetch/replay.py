"""Answers a spider's requests from captures, in place of the network."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import unquote, urlsplit

from harvester.fetch.bot_checks import bot_check_in, is_page_in_place_of_file
from harvester.fetch.scope import is_within
from harvester.visit import Gone, Page, Request, RequestPriority

MAX_CAPTURES = 20
"""The different captures of one page that are tried."""
REVISIT = 0
"""The status of a capture that only repeats the content of another."""
_MAX_REDIRECTS = 5


class NotCaptured(Gone):
    """A page has no good capture. Unlike a 404, that does not show that it was removed."""


@dataclass(frozen=True, slots=True)
class Capture:
    url: str
    time: str
    """Sorts in order of time."""
    status: int
    digest: str
    """Of the content. Empty if unknown."""
    redirect: str = ""
    place: tuple[int, int] = (0, 0)
    """Where its source finds it, such as a file's number and an offset."""


class CaptureSource(Protocol):
    """Where captures are kept: a file or a web archive."""

    @property
    def requests(self) -> int: ...

    async def captures(self, url: str, priority: RequestPriority) -> Sequence[Capture]:
        """All captures whose URL has the same `url_key`, in any order."""

    async def read(
        self, capture: Capture, request: Request, priority: RequestPriority
    ) -> Page | None:
        """The captured page, under the request's URL. None if the capture is damaged or lost."""


class ReplayFetcher:
    """Gives the last good capture of each page, or an earlier one after `step_back`."""

    pace = 0.0

    def __init__(self, source: CaptureSource, scope: Sequence[str]) -> None:
        self._source, self._scope = source, scope
        self._skipped: Counter[str] = Counter()
        self._has_earlier: dict[str, bool] = {}
        """By URL, in the order of the requests."""
        self.uncaptured: set[str] = set()
        """The URLs asked for of which not even a 403 or 404 was captured."""
        self.requests = 0
        self._parent: ReplayFetcher | None = None

    def fork(self) -> "ReplayFetcher":
        """A fetcher that starts at the last captures, and steps back on its own."""
        fork = ReplayFetcher(self._source, self._scope)
        fork._parent = self._parent or self
        return fork

    def step_back(self, url: str | None = None) -> bool:
        """Pass over the capture given for a URL, by default the last. False if none is earlier."""
        url = url or next(reversed(self._has_earlier), "")
        if not self._has_earlier.pop(url, False):
            return False
        self._skipped[url] += 1
        return True

    def step_all_back(self) -> bool:
        stepped = [self.step_back(url) for url in list(self._has_earlier)]
        return any(stepped)

    def allows(self, url: str) -> bool:
        is_on_disk = url.startswith("file:") and url.startswith(tuple(self._scope))
        return is_on_disk or is_within(url, self._scope)

    async def fetch(self, request: Request, priority: RequestPriority) -> Page:
        try:
            return await self._fetch(request, priority)
        finally:
            (self._parent or self).requests = self._source.requests

    async def _fetch(self, request: Request, priority: RequestPriority) -> Page:
        if not (asked := capture_url(request)):
            raise NotCaptured(f"A form that is sent to {request.url} is never captured.")
        self._has_earlier.pop(asked, None)
        self._has_earlier[asked] = False
        url, captures = await self._locate(asked, priority)
        url = url if request.method == "GET" else request.url
        whole = Request(url, to_file=request.to_file, first=request.first)
        for number in range(self._skipped[asked], len(captures)):
            page = await self._source.read(captures[number], whole, priority)
            if page and not bot_check_in(page) and not is_page_in_place_of_file(page):
                self._skipped[asked] = number
                self._has_earlier[asked] = number + 1 < len(captures)
                return page
        known = await self._source.captures(asked, priority) if self.allows(asked) else []
        if captures or not any(one.status in (403, 404, 410) for one in known):
            self.uncaptured.add(asked)
        raise NotCaptured(f"{asked} {'has no good capture' if captures else 'was never captured'}.")

    async def _locate(self, url: str, priority: RequestPriority) -> tuple[str, list[Capture]]:
        """The URL that captured redirects lead to inside the source, and its good captures."""
        for _ in range(_MAX_REDIRECTS + 1):
            if not self.allows(url):
                break
            captures = await self._source.captures(url, priority)
            if good := _good(captures):
                return url, good
            moves = [one for one in captures if one.redirect and self.allows(one.redirect)]
            if moves:
                url = max(moves, key=lambda one: one.time).redirect
            elif re.search(r"/[^/.?]+$", url) and "?" not in url:
                url += "/"  # A server redirects a folder's name to the folder.
            else:
                break
        return url, []


def capture_url(request: Request) -> str:
    """The URL under which a request is captured. Its query names any method other than GET.

    It is empty for a request that may hold a password, which could be guessed from a hash.
    """
    if request.method == "GET":
        return request.url
    if request.body and (request.any_status or b"passw" in request.body.lower()):
        return ""
    start = "&" if "?" in request.url else "?"
    body = hashlib.sha256(request.body).hexdigest()[:32]
    return f"{request.url}{start}sheaf_method={request.method}&sheaf_body={body}"


def url_key(url: str) -> str:
    """The same for the spellings under which crawlers capture one page. Empty for no URL."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    host = re.sub(r"^www\.|:(?:80|443)$", "", parts.netloc.lower())
    path = re.sub(r"/index\.html$", "/", unquote(parts.path, "latin-1") or "/")
    return f"{host}{path}?{unquote('&'.join(sorted(parts.query.split('&'))), 'latin-1')}"


def _good(captures: Iterable[Capture]) -> list[Capture]:
    """One capture for each content that was served with status 200, the last first."""
    ordered = sorted(captures, key=lambda one: (one.time, one.place), reverse=True)
    served = {one.digest: one for one in ordered if one.status == 200 and one.digest}
    good = [
        served.get(one.digest, one)
        for one in ordered
        if one.status == 200 or (one.status == REVISIT and one.digest in served)
    ]
    return list(dict.fromkeys(good))[:MAX_CAPTURES]
