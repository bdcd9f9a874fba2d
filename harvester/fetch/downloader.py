"""Scrapy, kept open between runs and fed by the host gate instead of its own scheduler.

Its download slots are per crawler and first come, first served, and it knows neither
Crawl-delay nor Retry-After.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

import scrapy
from aiohttp import ClientRequest
from aiohttp.abc import AbstractResolver
from scrapy import exceptions
from scrapy.core.downloader.handlers._aiohttp import AiohttpDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response

from harvester.fetch.robots import AGENT
from harvester.fetch.scratch import ScratchFile
from harvester.visit import MAX_PAGE, FetchFailed, Oversized, Page, Request, Unanswered

USER_AGENT = f"{AGENT}/{version('sheaf')} (archive search harvester; Scrapy)"
_FOR_SCRAPY = {b"content-length", b"content-encoding", b"content-type"}
MAX_DOWNLOAD = 16 * 2**30
DOWNLOAD_PATIENCE = 60
"""A download to a file may take this many times the task's timeout."""
# Such a URL needs no normalising, which would take a twentieth of a crawl's time.
_PLAIN_URL = re.compile(r"[A-Za-z0-9:/._-]+")


class _AiohttpRequest(ClientRequest):
    def update_body_from_data(self, body: Any, _stacklevel: int = 3) -> None:
        """Scrapy always gives a body, and aiohttp starts a task to send even an empty one."""
        super().update_body_from_data(body or None)


class _DownloadHandler(AiohttpDownloadHandler):
    experimental = False
    lazy = False

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        # Scrapy has no setting for any of these.
        self._session._request_class = _AiohttpRequest
        self._session.connector._resolver = crawler.spider.resolver  # type: ignore[union-attr]
        if ca_file := crawler.settings.get("SHEAF_CA_FILE"):
            self._ssl_context.load_verify_locations(ca_file)

    async def _read_response(self, response: Any, request: scrapy.Request) -> Response:
        response.first = request.meta["first"]
        request.meta["raw_headers"] = response.raw_headers
        if scratch := request.meta["scratch"]:
            if response.status >= 300:
                response.first = 1  # Nobody reads the body of an error or a redirect.
            if not response.first:
                scratch.expect(response.content_length or 0)
        return await super()._read_response(response, request)

    def _open_body_buffer(self, response: Any, request: scrapy.Request) -> Any:
        scratch = request.meta["scratch"]
        return nullcontext(scratch) if scratch else super()._open_body_buffer(response, request)

    @staticmethod
    def _extract_headers(response: Any) -> Headers:
        """Only those that Scrapy acts on: it copies them all twice, and slowly."""
        return Headers([pair for pair in response.raw_headers if pair[0].lower() in _FOR_SCRAPY])

    @staticmethod
    def _iter_body_chunks(response: Any) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = response.content.iter_any()
        return _until(response.first, chunks) if response.first else chunks


async def _until(size: int, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        yield chunk
        if (size := size - len(chunk)) <= 0:
            return


_SETTINGS = {
    "TWISTED_REACTOR_ENABLED": False,
    # Among the extensions are two local ports that execute Python.
    "EXTENSIONS_BASE": {},
    "SPIDER_MIDDLEWARES_BASE": {},
    "DOWNLOADER_MIDDLEWARES_BASE": {
        "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 1,
        "scrapy.downloadermiddlewares.httpproxy.HttpProxyMiddleware": 2,
    },
    "DOWNLOAD_HANDLERS": {
        **dict.fromkeys(("data", "file", "ftp", "ftps", "s3")),
        **dict.fromkeys(("http", "https"), _DownloadHandler),
    },
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "DOWNLOAD_MAXSIZE": MAX_PAGE,
    "DOWNLOAD_WARNSIZE": 0,
    "DOWNLOAD_DELAY": 0,
    "CONCURRENT_REQUESTS": 0,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1000,
    "LOG_ENABLED": False,
    "STATS_CLASS": "scrapy.statscollectors.DummyStatsCollector",
}


class _StandingSpider(scrapy.Spider):
    """Holds the engine open for the requests that runs send through it."""

    name = "sheaf"
    opened: asyncio.Event
    finished: asyncio.Event

    async def start(self) -> AsyncIterator[Any]:
        self.opened.set()
        await self.finished.wait()
        nothing: tuple[scrapy.Request, ...] = ()
        for request in nothing:
            yield request


class ScrapyDownloader:
    def __init__(self, ca_file: str, resolver: AbstractResolver) -> None:
        logging.getLogger("scrapy").setLevel(logging.CRITICAL)
        self._crawler = Crawler(_StandingSpider, {**_SETTINGS, "SHEAF_CA_FILE": ca_file})
        self._opened, self._finished = asyncio.Event(), asyncio.Event()
        self._crawl = asyncio.create_task(
            self._crawler.crawl_async(
                opened=self._opened, finished=self._finished, resolver=resolver
            )
        )
        self._crawl.add_done_callback(lambda _: self._opened.set())

    async def download(self, request: Request, timeout: float) -> Page:
        if not request.to_file:
            return await self._download(request, timeout, None)
        scratch = ScratchFile(request.url, MAX_DOWNLOAD, _over(MAX_DOWNLOAD))
        try:
            page = await self._download(request, timeout * DOWNLOAD_PATIENCE, scratch)
        except BaseException:
            scratch.close()
            raise
        scratch.rewind()
        return page

    async def _download(
        self, request: Request, timeout: float, scratch: ScratchFile | None
    ) -> Page:
        await self._opened.wait()
        if self._crawl.done():
            self._crawl.result()
        meta: dict[str, Any] = {"download_timeout": timeout, "scratch": scratch}
        headers = {"User-Agent": USER_AGENT, **request.headers}
        if scratch:
            meta |= {"body_file": scratch.path, "download_maxsize": 0}
        meta["first"] = request.first
        meta["verbatim_url"] = bool(_PLAIN_URL.fullmatch(request.url))
        if request.to_file or "Range" in headers:
            headers = {"Accept-Encoding": "identity", **headers}
        try:
            sent = scrapy.Request(
                request.url, None, request.method, headers, request.body, meta=meta
            )
            scrapys = self._crawler.engine.downloader
            response = await scrapys.middleware.download_async(
                scrapys.handlers.download_request_async, sent
            )
            assert isinstance(response, Response)
        except FetchFailed:
            raise
        except Exception as error:
            raise _explained(error, request.url, timeout, scratch) from error
        return Page(
            request.url,
            response.status,
            _by_name(sent.meta["raw_headers"]),
            b"" if request.to_file else response.body,
            scratch.path if scratch else None,
            scratch,
        )

    async def close(self) -> None:
        await self._opened.wait()
        self._finished.set()
        await self._crawler.stop_async()
        await self._crawl


def _by_name(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in raw:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1")
        headers[key] = f"{headers[key]}\n{text}" if key in headers else text
    return headers


def _over(limit: int) -> str:
    return f"is over the limit of {limit // 2**20} MiB"


def _explained(
    error: Exception, url: str, timeout: float, scratch: ScratchFile | None
) -> FetchFailed:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return FetchFailed(
            f"The certificate of {url} cannot be verified: if you trust its issuer, "
            "name the issuer's certificate in the task's ca_file (--ca-file)."
        )
    match error:
        case exceptions.DownloadTimeoutError() if scratch and scratch.size:
            return Oversized(
                f"The download of {url} did not end within {timeout:g} s: "
                "if the file is large or the host slow, raise the task's timeout (--timeout)."
            )
        case exceptions.DownloadTimeoutError():
            return Unanswered(
                f"{url} did not answer within {timeout:g} s: "
                "if the host is slow, raise the task's timeout (--timeout)."
            )
        case exceptions.CannotResolveHostError():
            return Unanswered(f"The host name of {url} is unknown.")
        case exceptions.DownloadConnectionRefusedError():
            return Unanswered(f"Cannot connect to the host of {url}: it is down or unreachable.")
        case exceptions.ResponseDataLossError():
            return Unanswered(f"The answer from {url} was cut off.")
        case exceptions.DownloadCancelledError() | exceptions.IgnoreRequest():
            return FetchFailed(f"{url} {_over(MAX_PAGE)}.")
    cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
    return Unanswered(f"Fetching {url} failed: {cause}.")
