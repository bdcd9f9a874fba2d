"""Polls the source for the posts that kicks announced, beside whatever else the run is doing."""

import asyncio

from harvester.runs.crawler import Crawler
from harvester.runs.item_reader import ItemReader
from harvester.runs.kicks import PendingKicks
from harvester.runs.planner import CrawlPlanner
from harvester.runs.queue import ItemQueue
from harvester.sync.items import DateRange
from harvester.sync.manifest import Manifest
from harvester.visit import HostDown, PriorityLevel

# Late mail lands in an old volume, whose row in the index may not show it.
_LATE_MAIL_POLL, _LATE_MAIL_DEPTH = 4, 12
_MERGE_WINDOW = 0.3
_MAX_FAILED_POLLS = 3


class KickPoller:
    def __init__(
        self,
        kicks: PendingKicks,
        planner: CrawlPlanner,
        queue: ItemQueue,
        crawler: Crawler,
        items: ItemReader,
        manifest: Manifest,
    ) -> None:
        self._kicks, self._planner, self._queue = kicks, planner, queue
        self._crawler, self._manifest = crawler, manifest
        self._items = items
        self.has_polled = asyncio.Event()
        self.is_busy = False

    async def serve(self, date_range: DateRange) -> None:
        kicks = self._kicks
        while await kicks.arrived.wait():
            self.is_busy, fruitless, failures = True, 0, 0
            while kicks:
                try:
                    news = await self._poll(date_range)
                    failures = 0
                    self.has_polled.set()
                except HostDown:
                    # The archiver may be rewriting the very page that failed.
                    if (failures := failures + 1) == _MAX_FAILED_POLLS:
                        raise
                    await asyncio.sleep(failures / 2)
                    continue
                await self._until_read_or_kicked()
                await self._crawler.settled()
                kicks.end_poll(self._manifest, news)
                # Polls that find nothing slow down, however many kicks ask for them.
                fruitless = 0 if news else min(fruitless + 1, 8)
                await asyncio.sleep(0.016 * 2**fruitless if fruitless else 0)
                await kicks.wait(min(8, 0.3 * 1.6**kicks.polls) if kicks else _MERGE_WINDOW)
            await self._until_read_or_kicked()
            self.is_busy = False

    async def _poll(self, date_range: DateRange) -> int:
        named = self._kicks.begin_poll()
        left_over = self._manifest.due(PriorityLevel.NEW, date_range)
        failed = (self._manifest.entry(id) for id in left_over)
        self._items.allow_retry([entry.id for entry in failed if entry and entry.counter])
        depth = _LATE_MAIL_DEPTH if self._kicks.polls == _LATE_MAIL_POLL else 1
        news = await self._planner.catch_up(PriorityLevel.KICK, self._kicks.urls, depth)
        self._queue.push(left_over, PriorityLevel.KICK)
        # A named post goes first. If it is known already, it was edited or taken down.
        still_awaited = set(named).intersection(self._kicks.urls)
        for entry in filter(None, map(self._manifest.entry_at, still_awaited)):
            if entry.listed and entry.time in date_range:
                if not entry.due or entry.counter:
                    self._items.allow_retry([entry.id])
                self._manifest.mark_due(entry.id, PriorityLevel.NEW)
                self._queue.push([entry.id], PriorityLevel.KICK, first=True)
        return news

    async def _until_read_or_kicked(self) -> None:
        read = asyncio.create_task(self._queue.done(PriorityLevel.KICK))
        kicked = asyncio.create_task(self._kicks.arrived.wait())
        try:
            await asyncio.wait([read, kicked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            read.cancel()
            kicked.cancel()
