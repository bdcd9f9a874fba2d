"""How a spider reaches its source, whether over HTTP or on disk."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import parsedate_to_datetime
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

from harvester.listing_limit import MAX_REQUESTS, ListingLimit
from harvester.task import Task
from sheaf import dates
from sheaf.errors import SheafError

MAX_PAGE = 32 * 2**20
_PASSWORD_FIELD = re.compile(rb"<input[^<>]+type\s*=\s*[\"']?password", re.I)


class FetchFailed(SheafError):
    status = 422

    def __init__(self, message: str, page: "Page | None" = None) -> None:
        super().__init__(message)
        self.page = page
        """The error page of a 4xx answer, where a protocol may give its own reason."""


class Gone(FetchFailed):
    """404 or 410."""


class Denied(FetchFailed):
    """401, 403 or a login form."""


class Disallowed(FetchFailed):
    """robots.txt forbids the URL, or it lies outside the source."""


class Unanswered(FetchFailed):
    """No answer, or a 5xx: worth trying again."""


class Unreachable(Unanswered):
    """No connection, or no answer in time."""


class Oversized(FetchFailed):
    """A download or its decompression passed a limit, or found no room. It is never retried."""


class HostDown(FetchFailed):
    """No other request to the host is worth making now."""


class Endless(HostDown):
    """A listing passed its request limit. Spiders do not catch it; only that listing fails."""


class Unchanged(Exception):
    """A request with `if_changed` was answered 304. Spiders do not catch it."""


class PriorityLevel(IntEnum):
    """The order in which the host gate serves requests, the lowest first."""

    KICK = 0
    NEW = 1
    BACKFILL = 2
    REVALIDATION = 3
    REPLACEMENT = 4
    """Fetches a post's page to replace its preview."""
    ATTACHMENT = 5


@dataclass
class KickBurst:
    """The requests that a kick may still make without waiting for the task's delay."""

    requests: int


@dataclass(frozen=True)
class RequestPriority:
    level: PriorityLevel = PriorityLevel.NEW
    burst: KickBurst | None = None


@dataclass(slots=True)
class Request:
    url: str
    method: str = "GET"
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    to_file: bool = False
    first: int = 0
    """If set, a download may stop after so many bytes."""
    any_status: bool = False
    """An HTTP error or a redirect is given as a page, for a caller that handles those itself."""
    proxy: str = ""
    """The URL of a proxy, in place of the one that the environment names."""


class DownloadedFile(Protocol):
    """The temporary file that holds a page's body."""

    def rewind(self) -> None: ...

    def close(self) -> object: ...


@dataclass(slots=True)
class Page:
    url: str
    """After any redirects."""
    status: int
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes = b""
    file: Path | None = None
    """Holds the body of a download, until the visit ends or this page is dropped."""
    scratch: DownloadedFile | None = None
    """The temporary file behind `file`; None for a source on disk."""

    @property
    def asks_for_password(self) -> bool:
        return bool(_PASSWORD_FIELD.search(self.body))

    def time_in(self, header: str) -> datetime | None:
        return _http_date(self.headers.get(header, ""))

    @property
    def age(self) -> float | None:
        """Seconds since the page was modified, by its host's clock."""
        now, modified = self.time_in("date"), self.time_in("last-modified")
        return (now - modified).total_seconds() if now and modified else None

    def validators(self) -> dict[str, str]:
        """The headers that ask whether this page has changed."""
        validators = {"If-None-Match": self.headers.get("etag", "")}
        # A second change within one second would keep the same Last-Modified.
        if (age := self.age) and age > 0:
            validators["If-Modified-Since"] = self.headers["last-modified"]
        return {name: value for name, value in validators.items() if value}


class Fetcher(Protocol):
    """Fetches the URLs of one task, over HTTP or from disk."""

    requests: int

    @property
    def pace(self) -> float:
        """The least number of seconds that one more request takes."""

    def allows(self, url: str) -> bool:
        """Whether the URL may be fetched, as far as is known without a request."""

    async def fetch(self, request: Request, priority: RequestPriority) -> Page:
        """Answers with a 2xx, 304 or 416 page, or raises `FetchFailed`."""


class Visit:
    """The requests made for one index, listing or item."""

    def __init__(
        self,
        fetcher: Fetcher,
        priority: RequestPriority,
        validators: Mapping[str, str] | None = None,
        keeps_originals: bool = False,
    ) -> None:
        self._fetcher = fetcher
        self.priority = priority
        self.keeps_originals = keeps_originals
        self._downloads: WeakSet[DownloadedFile] = WeakSet()
        self.validators = dict(validators or {})
        self.bound = ListingLimit()
        self.unread: dict[str, str] = {}
        """By URL: why content that is no item of a listing is not read, and what would help."""
        self.mail = b""
        """Set by `Spider.read`: the mail that it has parsed, if the source gave it whole."""
        self.announced = 0
        """How many items the listing has, if the source says so. It only serves estimates."""

    @property
    def is_kick(self) -> bool:
        """Whether a new post is waited for, so that any request that can wait should."""
        return self.priority.level == PriorityLevel.KICK

    def __enter__(self) -> "Visit":
        return self

    def __exit__(self, *_: object) -> None:
        for download in self._downloads:
            download.close()

    async def get(
        self,
        url: str,
        *,
        if_changed: bool = False,
        headers: Mapping[str, str] | None = None,
        to_file: bool = False,
        first: int = 0,
    ) -> Page:
        """Fetch a URL. With `if_changed`, raise `Unchanged` if it is as in the last run.

        Only one request of a visit may use that: the one that shows whether anything changed.
        With `to_file`, the body is streamed to `Page.file` and may be far larger.
        """
        sent = {**(self.validators if if_changed else {}), **(headers or {})}
        page = await self.send(Request(url, headers=sent, to_file=to_file, first=first))
        if page.status == 304:
            if if_changed and self.validators:
                raise Unchanged
            raise FetchFailed(f"{url} answered 304 to a request that had no condition.")
        if if_changed:
            self.validators = page.validators()
        return page

    async def send(self, request: Request) -> Page:
        if objection := self.bound.objection(request.url):
            raise Endless(
                f"The listing was given up at {request.url[:500]}, as {objection}: "
                "if the source is sound, harvest it in parts."
            )
        page = await self._fetcher.fetch(request, self.priority)
        if page.scratch:
            self._downloads.add(page.scratch)
        return page


class Probe:
    """The pages fetched to recognise a source. Each is fetched once, and shared by all spiders."""

    def __init__(self, task: Task, visit: Visit) -> None:
        self.task = task
        self.url = location_of(task)
        self.visit = visit
        self.answers: dict[str, Page | FetchFailed] = {}
        visit.bound.expect(MAX_REQUESTS)  # A probe may sample many folders.

    async def page(self, url: str | None = None) -> Page | None:
        """The page, by default the one that the user named, or None if fetching it fails."""
        url = url or self.url
        if url not in self.answers:
            try:
                self.answers[url] = await self.visit.get(url)
            except HostDown:
                raise
            except FetchFailed as error:
                self.answers[url] = error
        answer = self.answers[url]
        return answer if isinstance(answer, Page) else None


@lru_cache(16)
def _http_date(text: str) -> datetime | None:
    try:
        return dates.as_utc(parsedate_to_datetime(text))
    except (ValueError, OverflowError):
        return None


def location_of(task: Task) -> str:
    """The URL under which spiders see a source. A folder's ends in a slash."""
    if not task.is_local:
        return task.address
    path = Path(task.address)
    url = task.base_url or path.as_uri()
    return url.rstrip("/") + "/" if path.is_dir() else url
