"""Sends single requests through Scrapy's proxy and compression middleware, and then aiohttp.

The host gate replaces Scrapy's scheduler, which knows neither Crawl-delay nor Retry-After.
"""

import asyncio
import logging
import os
import re
import ssl
from collections.abc import AsyncIterator, Iterable
from importlib.metadata import version
from io import BytesIO
from typing import Any, cast

import aiohttp
import scrapy
from aiohttp.abc import AbstractResolver
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.misc import load_object
from yarl import URL

from harvester.fetch import bot_checks
from harvester.fetch.robots import AGENT
from harvester.fetch.scope import origin_of
from harvester.fetch.scratch import ScratchFile
from harvester.visit import MAX_PAGE, FetchFailed, Oversized, Page, Request, Unanswered, Unreachable
from sheaf.errors import BadInput
from sheaf.pinned_libraries import require_pinned

USER_AGENT = f"{AGENT}/{version('sheaf')} (archive search harvester; Scrapy)"
MAX_DOWNLOAD = 16 * 2**30
DOWNLOAD_PATIENCE = 60
"""A download to a file may take this many times the task's timeout."""
# Such a URL needs no normalising, which would take a twentieth of a crawl's time.
_PLAIN_URL = re.compile(r"[A-Za-z0-9:/._-]+")
_TOO_LARGE = "too large"

require_pinned(scrapy)


class _DownloadHandler(BaseDownloadHandler):
    """Scrapy's download handler for HTTP. The stock one takes no DNS resolver and no CA file."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        spider, tls = cast(_IdleSpider, crawler.spider), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_default_certs()
        if spider.ca_file:
            tls.load_verify_locations(spider.ca_file)
        self._has_middlewares = bool(crawler.settings["DOWNLOADER_MIDDLEWARES"])
        self._max_size = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=spider.resolver, ssl=tls, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Content-Type"),
        )

    async def download_request(self, request: scrapy.Request) -> Response:
        meta, for_proxy, headers = request.meta, None, headers_of(request)
        if request.url.startswith("https:") and "Proxy-Authorization" in headers:
            # Inside the tunnel, the header would reach the source and not the proxy.
            for_proxy = {"Proxy-Authorization": headers.pop("Proxy-Authorization")}
        async with self._session.request(
            request.method,
            URL(request.url, encoded=meta["verbatim_url"]),
            data=request.body or None,
            headers=headers,
            timeout=aiohttp.ClientTimeout(total=meta["timeout"]),
            allow_redirects=False,
            proxy=meta.get("proxy"),
            proxy_headers=for_proxy,
        ) as response:
            body = await self._read(response, meta["first"], meta["scratch"])
        meta["headers"] = received = _by_name(response.raw_headers)
        if self._has_middlewares:
            return response_of(Page(request.url, response.status, received, body))
        # Scrapy is slow to copy headers, and needs only those for decompression.
        needed = ("content-encoding", "content-type") if body else ()
        passed = {name: received[name].split("\n") for name in needed if name in received}
        return Response(request.url, response.status, passed, body)

    async def _read(
        self, response: aiohttp.ClientResponse, first: int, scratch: ScratchFile | None
    ) -> bytes:
        """The body, unless it goes to `scratch`. Reading stops after `first` bytes, if set."""
        body, size, announced = BytesIO(), 0, response.content_length or 0
        if scratch and response.status >= 300:
            first = bot_checks.LOOK  # No more of an error is ever read.
        elif scratch and not first:
            scratch.expect(announced)
        elif not scratch and announced > self._max_size:
            raise IgnoreRequest(_TOO_LARGE)
        async for chunk in response.content.iter_any():
            (scratch or body).write(chunk)
            size += len(chunk)
            if not scratch and size > self._max_size:
                raise IgnoreRequest(_TOO_LARGE)
            if 0 < first <= size:
                break
        return body.getvalue()

    async def close(self) -> None:
        await self._session.close()


_SETTINGS = {
    "TWISTED_REACTOR_ENABLED": False,
    # Two of the default extensions open local ports that execute Python.
    "EXTENSIONS_BASE": {},
    "SPIDER_MIDDLEWARES_BASE": {},
    "DOWNLOADER_MIDDLEWARES_BASE": {
        "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 590,
        "scrapy.downloadermiddlewares.httpproxy.HttpProxyMiddleware": 750,
    },
    "DOWNLOAD_HANDLERS": {
        **dict.fromkeys(("data", "file", "ftp", "ftps", "s3")),
        **dict.fromkeys(("http", "https"), _DownloadHandler),
    },
    "DOWNLOAD_MAXSIZE": MAX_PAGE,
    "DOWNLOAD_WARNSIZE": 0,
    "LOG_ENABLED": False,
    "STATS_CLASS": "scrapy.statscollectors.DummyStatsCollector",
}


class _IdleSpider(scrapy.Spider):
    """A Scrapy spider that requests nothing, and only keeps the engine from closing."""

    name = "sheaf"
    resolver: AbstractResolver
    ca_file: str
    opened: asyncio.Event
    finished: asyncio.Event

    async def start(self) -> AsyncIterator[Any]:
        self.opened.set()
        await self.finished.wait()
        return
        yield  # Scrapy requires a generator.


class ScrapyDownloader:
    """A Scrapy engine that stays open between runs, and downloads what the gate lets through."""

    def __init__(self, ca_file: str, resolver: AbstractResolver) -> None:
        logging.getLogger("scrapy").setLevel(logging.CRITICAL)
        self._crawler = Crawler(
            _IdleSpider, {**_SETTINGS, "DOWNLOADER_MIDDLEWARES": _middlewares()}
        )
        self._opened, self._finished = asyncio.Event(), asyncio.Event()
        self._crawl = asyncio.create_task(
            self._crawler.crawl_async(
                opened=self._opened, finished=self._finished, resolver=resolver, ca_file=ca_file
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
        url, headers = request.url, {"User-Agent": USER_AGENT, **request.headers}
        meta: dict[str, Any] = {"timeout": timeout, "scratch": scratch, "first": request.first}
        meta["verbatim_url"] = bool(_PLAIN_URL.fullmatch(url))
        if request.proxy:
            meta["proxy"] = request.proxy
        if scratch or "Range" in headers:
            headers = {"Accept-Encoding": "identity", **headers}
        try:
            sent = scrapy.Request(url, None, request.method, headers, request.body, meta=meta)
            # Undocumented, but `engine.download_async` would queue the request a second time.
            downloader = self._crawler.engine.downloader
            response = await downloader.middleware.download_async(
                downloader.handlers.download_request_async, sent
            )
            if not isinstance(response, Response):  # Only the gate may send another request.
                raise Unanswered(f"A downloader middleware asked for {url} to be tried again.")
        except FetchFailed:
            raise
        except Exception as error:
            raise _explained(error, url, timeout, scratch) from error
        file = scratch.path if scratch else None
        # A middleware that answers by itself leaves no headers in `meta`.
        received = sent.meta.get("headers") or _by_name(
            (name, value) for name, values in response.headers.items() for value in values
        )
        return Page(url, response.status, received, response.body, file, scratch)

    async def close(self) -> None:
        await self._opened.wait()
        self._finished.set()
        await self._crawler.stop_async()
        await self._crawl


def headers_of(request: scrapy.Request) -> dict[str, str]:
    return {
        name.decode(): values[-1].decode() for name, values in request.headers.items() if values
    }


def response_of(page: Page) -> Response:
    """A page as the kind of Scrapy response that suits it, such as an `HtmlResponse`."""
    headers = Headers(
        {name: value.encode("latin-1").split(b"\n") for name, value in page.headers.items()}
    )
    kind = responsetypes.from_args(headers=headers, url=page.url, body=page.body)
    return kind(page.url, page.status, headers, page.body)


def _middlewares() -> dict[Any, int]:
    """The downloader middlewares that the environment adds to the requests of every kind."""
    paths = os.environ.get("SHEAF_DOWNLOADER_MIDDLEWARES", "").replace(",", " ").split()
    try:
        return {load_object(path): order for order, path in enumerate(paths)}
    except Exception as error:
        raise BadInput(f"Cannot load SHEAF_DOWNLOADER_MIDDLEWARES: {error!r}.") from None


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
    host = origin_of(url)
    match error:
        case TimeoutError() if scratch and scratch.size:
            return Oversized(
                f"The download of {url} did not end within {timeout:g} s: "
                "if the file is large or the host slow, raise the task's timeout (--timeout)."
            )
        case TimeoutError():
            return Unreachable(
                f"{url} did not answer within {timeout:g} s: "
                "if the host is slow, raise the task's timeout (--timeout)."
            )
        case aiohttp.ClientConnectorDNSError():
            return Unreachable(f"The host name of {host} is unknown: check its spelling.")
        case aiohttp.ClientConnectorSSLError():
            return Unreachable(
                f"{host} does not answer in HTTPS: "
                "if the host has only plain HTTP, start the address with http://."
            )
        case aiohttp.ClientConnectorError():
            return Unreachable(
                f"Cannot connect to {host}, which is down or unreachable: "
                "check the host's name and port, or try again later."
            )
        case aiohttp.ClientPayloadError():
            return Unanswered(f"The answer from {url} was cut off.")
        case IgnoreRequest() if "decompress" not in str(error) and error.args != (_TOO_LARGE,):
            return FetchFailed(f"A downloader middleware dropped the request for {url}.")
        case IgnoreRequest():
            return FetchFailed(f"{url} {_over(MAX_PAGE)}.")
    cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
    return Unanswered(f"Fetching {url} failed: {cause}.")
