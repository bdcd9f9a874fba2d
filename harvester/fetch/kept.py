"""Records the pages that a visit fetches, and gives them back later as captures."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from email.utils import formatdate
from urllib.parse import urljoin

from harvester.fetch.replay import Capture, capture_url
from harvester.fetch.scratch import ScratchFile
from harvester.visit import Denied, Disallowed, Fetcher, Gone, Page, Request, RequestPriority
from indexer_service.analysis.keys import number_for
from indexer_service.storage.originals import Original, OriginalLost, OriginalStore

_KEPT_HEADERS = ("content-type", "content-disposition", "etag", "last-modified")
_KEPT_AT, _KEPT_FOR = "sheaf-kept-at", "sheaf-kept-for"
_SMALL = 2**17

KeptPage = tuple[Original, Page]


def key_of(url: str) -> int:
    return number_for(url.partition(":")[2])


class PageRecording:
    """A fetcher that notes what another one answers. Cookies and request headers are left out."""

    def __init__(
        self, fetcher: Fetcher, on_page: Callable[[Original, Page], Awaitable[None]] | None = None
    ) -> None:
        """Without `on_page`, it gathers the pages in `pages`."""
        self.fetcher, self._on_page = fetcher, on_page
        self.requests = 0
        self.time = time.time()
        self.has_pages = False
        self.pages: list[KeptPage] = []
        self.kept_for: dict[str, str] = {}
        """By URL: the id of the document whose original was given last."""
        self._kept_at: dict[str, float] = {}

    @property
    def pace(self) -> float:
        return self.fetcher.pace

    def allows(self, url: str) -> bool:
        return self.fetcher.allows(url)

    def time_of(self, url: str) -> float:
        """When the page behind a document's URL was fetched, or else the last page."""
        return self._kept_at.get(url.partition("#")[0]) or self._kept_at.get("", self.time)

    async def fetch(self, request: Request, priority: RequestPriority) -> Page:
        if not (asked := capture_url(request)):
            return await self.fetcher.fetch(request, priority)
        try:
            page = await self.fetcher.fetch(request, priority)
        except (Gone, Denied, Disallowed) as error:  # Spiders draw conclusions from these.
            await self.note(Page(asked, 404 if isinstance(error, Gone) else 403, {}))
            raise
        if kept_at := page.headers.get(_KEPT_AT):
            self._kept_at[""] = self._kept_at[page.url] = float(kept_at)
            self.kept_for[page.url] = page.headers[_KEPT_FOR]
        elif page.status < 300 or (request.any_status and page.status < 500):
            if request.method == "GET" and page.url != asked:
                await self.note(Page(asked, 302, {"location": page.url}))
            await self.note(page, page.url if request.method == "GET" else asked)
        return page

    async def note(self, page: Page, url: str = "") -> None:
        url, names = url or page.url, _KEPT_HEADERS if page.status < 300 else ("location",)
        headers = {name: page.headers[name] for name in names if name in page.headers}
        if page.status >= 300 and "location" in headers:
            with suppress(ValueError):
                headers["location"] = urljoin(page.url, headers["location"])
        original = Original(
            source="", url=url, key=key_of(url), status=page.status, headers=headers, time=self.time
        )
        self.has_pages = True
        if self._on_page:
            await self._on_page(original, page)
        else:
            body = await asyncio.to_thread(page.file.read_bytes) if page.file else page.body
            if page.scratch:
                page.scratch.rewind()
            self.pages.append((original, Page(url, page.status, headers, body)))


class KeptCaptures:
    """A source's originals, as a `CaptureSource`."""

    requests = 0

    def __init__(self, store: OriginalStore, source: str) -> None:
        self._store, self._source = store, source
        self._recent: dict[int, Original] = {}

    async def captures(self, url: str, priority: RequestPriority) -> Sequence[Capture]:
        found = self._store.find("key = ? AND source = ?", key_of(url), self._source)
        self._recent = {one.number: one for one in found}
        return [
            Capture(
                one.url,
                f"{one.time:020.6f}",
                200 if one.status < 300 else one.status,
                one.hash,
                one.headers.get("location", ""),
                (one.number, 0),
            )
            for one in found
        ]

    async def read(
        self, capture: Capture, request: Request, priority: RequestPriority
    ) -> Page | None:
        number = capture.place[0]
        known = self._recent.get(number)
        for one in [known] if known else self._store.find("number = ?", number):
            try:
                if one.size < _SMALL and not self._store.bucket:
                    return page_of(self._store, one, request)
                return await asyncio.to_thread(page_of, self._store, one, request)
            except OriginalLost:
                pass
        return None


def page_of(store: OriginalStore, original: Original, request: Request) -> Page:
    headers = original.headers | {_KEPT_AT: repr(original.time), _KEPT_FOR: original.document}
    if "etag" not in headers:  # Last-Modified is a validator only beside a later date.
        headers["date"] = formatdate(original.time, usegmt=True)
    if not request.to_file:
        return Page(request.url, original.status, headers, b"".join(store.read(original)))
    scratch = ScratchFile(request.url, original.size, "is larger than it was")
    for piece in store.read(original):
        scratch.write(piece)
    scratch.rewind()
    return Page(request.url, original.status, headers, file=scratch.path, scratch=scratch)
