"""Passes requests through the owner's Scrapy downloader middlewares, after the gate."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

import scrapy
from aiohttp.abc import AbstractResolver
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.misc import load_object

from harvester.fetch.downloader import HttpDownloader, by_name
from harvester.visit import FetchFailed, Page, Request, Unanswered
from sheaf.errors import BadInput
from sheaf.pinned_libraries import require_pinned

SCHEMES = ("http", "https", "file", "data", "ftp", "ftps", "s3")
"""Those for which Scrapy has a download handler."""
_SETTINGS = {
    "TWISTED_REACTOR_ENABLED": False,
    # Two of the default extensions open local ports that execute Python.
    "EXTENSIONS_BASE": {},
    "SPIDER_MIDDLEWARES_BASE": {},
    "DOWNLOADER_MIDDLEWARES_BASE": {},
    "DOWNLOAD_HANDLERS": dict.fromkeys(SCHEMES),
}

require_pinned(scrapy)
logging.getLogger("scrapy").setLevel(logging.CRITICAL)


class _IdleSpider(scrapy.Spider):
    """A Scrapy spider that requests nothing, and only keeps the engine from closing."""

    name = "sheaf"
    opened: asyncio.Event
    finished: asyncio.Event

    async def start(self) -> AsyncIterator[Any]:
        self.opened.set()
        await self.finished.wait()
        return
        yield  # Scrapy requires a generator.


class MiddlewareDownloader(HttpDownloader):
    """Keeps a Scrapy engine open, since middlewares expect its settings, signals and statistics."""

    def __init__(self, ca_file: str, resolver: AbstractResolver, paths: Sequence[str]) -> None:
        try:
            middlewares = {load_object(path): order for order, path in enumerate(paths)}
        except Exception as error:
            raise _unloadable(error) from None
        super().__init__(ca_file, resolver)
        self._crawler = Crawler(_IdleSpider, {**_SETTINGS, "DOWNLOADER_MIDDLEWARES": middlewares})
        self._opened, self._finished = asyncio.Event(), asyncio.Event()
        self._crawl = asyncio.create_task(
            self._crawler.crawl_async(opened=self._opened, finished=self._finished)
        )
        self._crawl.add_done_callback(lambda _: self._opened.set())

    async def download(self, request: Request, timeout: float) -> Page:
        await self._opened.wait()
        if self._crawl.done():
            raise _unloadable(self._crawl.exception())
        url, download, page = request.url, super().download, Page(request.url, 0, {})

        async def send(changed: scrapy.Request) -> Response:
            nonlocal page
            proxy = changed.meta.get("proxy") or request.proxy
            page = await download(
                replace(request, headers=headers_of(changed), proxy=proxy), timeout
            )
            return response_of(page)

        try:
            # Undocumented, but `engine.download_async` would queue the request a second time.
            response = await self._crawler.engine.downloader.middleware.download_async(
                send, scrapy.Request(url, None, request.method, request.headers, request.body)
            )
        except FetchFailed:
            raise
        except Exception as error:
            raise FetchFailed(f"A downloader middleware raised {error!r:.200} at {url}.") from error
        if not isinstance(response, Response):  # Only the gate may send another request.
            raise Unanswered(f"A downloader middleware asked for {url} to be tried again.")
        headers = by_name(
            (name, one) for name, values in response.headers.items() for one in values
        )
        return replace(page, status=response.status, headers=headers, body=response.body)

    async def close(self) -> None:
        await self._opened.wait()
        self._finished.set()
        await self._crawler.stop_async()
        await asyncio.gather(self._crawl, return_exceptions=True)
        await super().close()


def headers_of(request: scrapy.Request) -> dict[str, str]:
    return {
        name.decode(): values[-1].decode() for name, values in request.headers.items() if values
    }


def response_of(page: Page) -> Response:
    """A page as the kind of Scrapy response that suits it, such as an `HtmlResponse`."""
    headers = Headers(
        {name: value.encode("latin-1").split(b"\n") for name, value in page.headers.items()}
    )
    headers.pop("Content-Encoding", None)  # The body is decompressed already.
    kind = responsetypes.from_args(headers=headers, url=page.url, body=page.body)
    return kind(page.url, page.status, headers, page.body)


def _unloadable(error: BaseException | None) -> BadInput:
    return BadInput(f"Cannot load SHEAF_DOWNLOADER_MIDDLEWARES: {error!r}.")
