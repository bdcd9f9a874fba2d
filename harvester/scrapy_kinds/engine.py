"""Scrapy's engine, set up to send every request through a visit and to hide no failure."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, NamedTuple, cast

import scrapy
from scrapy import signals
from scrapy.core.downloader import Downloader
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.spiders import SitemapSpider
from tldextract import TLDExtract
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from harvester.fetch.middlewares import SCHEMES, headers_of, response_of
from harvester.spider import Rejected
from harvester.visit import (
    MAX_PAGE,
    Denied,
    Disallowed,
    FetchFailed,
    Gone,
    HostDown,
    Request,
    Unanswered,
    Visit,
)

MAX_UNANSWERED = 25
"""Requests in a row, after which the host counts as down."""
_SECONDS_TO_STOP = 5
_SECRET_HEADER = re.compile(r"auth|key|token", re.I)
_SECRET_FIELD = re.compile(rb"(?:pass(?:word|wd)?|pwd?)(?:%5D)?(?:=|\"\s*:)", re.I)
_SITEMAP_END = re.compile(rb"</(?:\w+:)?(?:urlset|sitemapindex)\s*>|<urlset\b[^<>]*/>")
_REFUSALS = {401: Denied, 403: Denied, 404: Gone, 410: Gone}
log = logging.getLogger(__name__)

# At the first cookie, Scrapy would download the public suffix list, past the gate. Use its copy.
cookies._split_domain = TLDExtract(None, (), include_psl_private_domains=True)


class ScrapedItem(NamedTuple):
    url: str
    item: Any


class PageOutcome(NamedTuple):
    url: str
    """As the spider asked for it, before any redirect. Empty for the crawl as a whole."""
    error: BaseException | None


class GatedCrawler(Crawler):
    """One crawl of a Scrapy spider. `events` runs it."""

    def __init__(self, spider: type[scrapy.Spider], visit: Visit) -> None:
        settings = Settings()
        if module := os.environ.get("SCRAPY_SETTINGS_MODULE"):
            settings.setmodule(module, priority="project")
        settings.setdict(_FIXED_SETTINGS, priority="cmdline")  # It outranks `custom_settings`.
        super().__init__(spider, settings)
        self.visit = visit
        self.queue: asyncio.Queue[ScrapedItem | PageOutcome | None] = asyncio.Queue()
        self.has_sent_credentials = False
        self.signals.connect(self._on_item, signals.item_scraped)
        self.signals.connect(self._on_error, signals.spider_error)
        self.signals.connect(self._on_error, signals.item_error)
        self.signals.connect(self._on_scheduled, signals.request_scheduled)
        self.signals.connect(self._on_closed, signals.spider_closed)

    async def events(self, arguments: dict[str, Any]) -> AsyncGenerator[ScrapedItem | PageOutcome]:
        crawl = asyncio.create_task(self.crawl_async(**arguments))
        crawl.add_done_callback(lambda _: self.queue.put_nowait(None))
        try:
            while event := await self.queue.get():
                if isinstance(event, PageOutcome) and isinstance(event.error, HostDown):
                    raise event.error
                yield event
                self.queue.task_done()
            if error := crawl.exception():
                raise Rejected(f"The spider could not start: {error!r:.300}.") from error
        finally:
            if not crawl.done():
                with suppress(TimeoutError):  # A callback may never return.
                    await asyncio.wait_for(self.stop_async(mode="fast"), _SECONDS_TO_STOP)
                crawl.cancel()

    def _on_item(self, item: Any, response: Response | Failure | None) -> None:
        self.queue.put_nowait(ScrapedItem(_url_of(response), item))

    def _on_error(self, failure: Failure, response: Response | Failure | None) -> None:
        error = failure.value
        if not isinstance(error, FetchFailed | IgnoreRequest):  # Those have had their outcome.
            log.debug("The spider failed on %s", _url_of(response), exc_info=error)
            reason = f"The spider raised {error!r:.300}."
            self.queue.put_nowait(PageOutcome(_url_of(response), Rejected(reason)))

    def _on_scheduled(self, request: scrapy.Request) -> None:
        # Scrapy would drop a redirect to another site in silence. The scope reports it.
        if "redirect_urls" in request.meta:
            request.meta["allow_offsite"] = True

    def _on_closed(self, reason: str) -> None:
        if reason not in ("finished", "start_error"):
            error = Rejected(f"The spider stopped before its end: {reason}.", "unretrievable")
            self.queue.put_nowait(PageOutcome("", error))


class _VisitHandler(BaseDownloadHandler):
    """The download handler for every scheme. The visit adds scope, robots.txt and the gate."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._crawler = cast(GatedCrawler, crawler)
        self._unanswered = 0

    async def download_request(self, request: scrapy.Request) -> Response:
        await self._crawler.queue.join()  # The crawl goes no faster than indexing.
        headers, proxy = headers_of(request), request.meta.get("proxy") or ""
        if request.cookies or _SECRET_FIELD.search(request.body):
            self._crawler.has_sent_credentials = True
        self._crawler.has_sent_credentials |= any(map(_SECRET_HEADER.search, headers))
        url = request.url.partition("#")[0]
        sent = Request(url, request.method, headers, request.body, any_status=True, proxy=proxy)
        try:
            page = await self._crawler.visit.send(sent)
        except Unanswered as error:
            self._unanswered += 1
            if self._unanswered >= MAX_UNANSWERED:
                raise HostDown(f"{MAX_UNANSWERED} requests failed in a row. {error}") from None
            raise
        self._unanswered = 0
        return response_of(page)


class _WatchingDownloader(Downloader):
    """Tells how each request ends after all middlewares, whatever its errback makes of that."""

    def fetch(
        self, request: scrapy.Request, spider: scrapy.Spider | None = None
    ) -> Deferred[Response | scrapy.Request]:
        fetching: Deferred[Response | scrapy.Request] = super().fetch(request)
        fetching.addBoth(self._tell, request)
        return fetching

    def _tell(self, result: Any, request: scrapy.Request) -> Any:
        if not isinstance(result, scrapy.Request):  # Else it is a redirect, and has not ended.
            url = request.meta.get("redirect_urls", [request.url])[0]
            outcome = PageOutcome(url, self._error_in(result, request))
            cast(GatedCrawler, self.crawler).queue.put_nowait(outcome)
        return result

    def _error_in(self, result: Response | Failure, request: scrapy.Request) -> Exception | None:
        match result:
            case Failure(value=FetchFailed() as error):
                return error
            case Failure(value=IgnoreRequest() as error):
                return Disallowed(f"A middleware dropped {request.url}: {error!r:.300}.")
            case Failure():
                return Rejected(f"A middleware raised {result.value!r:.300}.", "unretrievable")
            case Response() if result.status >= 400:
                kind = _REFUSALS.get(result.status, FetchFailed)
                return kind(f"{result.url} answered {result.status}.")
            case Response() if self._is_broken_sitemap(request, result):
                return Rejected(f"{result.url} is not a sitemap: it may be cut off, or an error.")
        return None

    def _is_broken_sitemap(self, request: scrapy.Request, response: Response) -> bool:
        """Scrapy reads what it can of a broken sitemap, so the other pages would seem removed."""
        spider = self.crawler.spider
        if not isinstance(spider, SitemapSpider) or request.callback != spider._parse_sitemap:
            return False
        if response.url.endswith("/robots.txt"):
            return False
        body = spider._get_sitemap_body(response.replace(request=request))
        return not _SITEMAP_END.search(body or b"")


def _url_of(response: Response | Failure | None) -> str:
    """Items and errors come from a response, from a failed request, or from `start`."""
    return str(getattr(getattr(response, "request", None), "url", ""))


_FIXED_SETTINGS = {
    "TWISTED_REACTOR_ENABLED": False,
    # Two of the default extensions open local ports that execute Python.
    "EXTENSIONS_BASE": {
        "scrapy.extensions.corestats.CoreStats": 0,
        "scrapy.extensions.closespider.CloseSpider": 0,
    },
    "DOWNLOAD_HANDLERS": dict.fromkeys(SCHEMES, _VisitHandler),
    "DOWNLOAD_MAXSIZE": MAX_PAGE,
    "DOWNLOADER": _WatchingDownloader,
    # The visit does these.
    **dict.fromkeys(("ROBOTSTXT_OBEY", "RETRY_ENABLED", "USER_AGENT"), False),
    **dict.fromkeys(("COMPRESSION_ENABLED", "HTTPPROXY_ENABLED"), False),
    # A cache would outlast an erasure, and a resumed crawl lacks the items of its first part.
    "HTTPCACHE_ENABLED": False,
    "JOBDIR": None,
}
