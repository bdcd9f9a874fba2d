"""Finds the capture that shows a listed item, on either side of a renumbering."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from msgspec.structs import replace

from harvester.fetch.kept import PageRecording
from harvester.fetch.replay import NotCaptured, ReplayFetcher
from harvester.spider import Listed, Mismatch, Rejected, Spider, Volume
from harvester.sync.keeper import OriginalKeeper
from harvester.visit import Denied, RequestPriority, Visit
from sheaf.document import Document

UNUSABLE = (Rejected, Mismatch, Denied, NotCaptured)
"""What a spider raises for a parked domain, an error page, a login form or another post."""


class CaptureSearch:
    def __init__(self, spider: Spider, fetcher: ReplayFetcher, keeper: OriginalKeeper) -> None:
        self._spider, self._fetcher, self._keeper = spider, fetcher, keeper
        self._earlier_urls: dict[str, dict[str, list[str]]] = {}
        self._listing = asyncio.Lock()

    async def read(
        self, id: str, item: Listed, volume: Volume | None, visit: Visit, pages: PageRecording
    ) -> Document:
        """The item's last good capture, at its URL or at one that it had before.

        `visit` is the item's own, and fetches through `pages`.
        """
        try:
            return await self._read_at(id, item, visit, pages)
        except NotCaptured:
            # Where keys pass from post to post, an earlier row says nothing of this one.
            if volume and not self._spider.is_renumbered:
                urls = [self._keeper.first_url(id)] if self._keeper.is_reparse else []
                if not any(urls):
                    urls = (await self._urls_in(volume, visit.priority)).get(item.key, [])
                for url in urls:
                    with suppress(NotCaptured):
                        if url != item.url:
                            document = await self._read_at(id, replace(item, url=url), visit, pages)
                            return replace(document, url=item.url)
            raise

    async def _read_at(self, id: str, item: Listed, own: Visit, pages: PageRecording) -> Document:
        pages.fetcher = fetcher = self._fetcher.fork()
        while True:
            pages.pages.clear()
            with Visit(pages, own.priority, None, own.keeps_originals) as visit:
                try:
                    document = await self._spider.read(item, visit)
                    own.mail = visit.mail
                    if self._keeper.is_reparse:
                        own.validators = visit.validators
                    return document
                except UNUSABLE as error:
                    if isinstance(error, Rejected) and error.counter != "bad_format":
                        raise  # The page is the item, and the spider declines it.
                    if isinstance(error, Mismatch) and pages.kept_for.get(item.url) == id:
                        return error.document  # The harvest has found that its row stands.
                    if fetcher.step_back(item.url):
                        continue
                    if isinstance(error, Rejected | NotCaptured):
                        raise NotCaptured(str(error)) from None
                    raise NotCaptured(f"No capture of {item.url} shows the listed post.") from None

    async def _urls_in(self, volume: Volume, priority: RequestPriority) -> dict[str, list[str]]:
        """By key: the URLs that the captures of a volume's listing give."""
        async with self._listing:
            if volume.key not in self._earlier_urls:
                urls, fetcher = defaultdict[str, list[str]](list), self._fetcher.fork()
                while True:
                    with Visit(fetcher, priority) as visit, suppress(*UNUSABLE):
                        async for row in self._spider.listing(volume, visit, ""):
                            if isinstance(row, Listed) and row.url not in urls[row.key]:
                                urls[row.key].append(row.url)
                    if not fetcher.step_back(volume.url):
                        break
                self._earlier_urls[volume.key] = urls
        return self._earlier_urls[volume.key]
