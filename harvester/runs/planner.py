"""Which volumes a run reads, and in which order."""

import time
from collections.abc import Collection

from harvester.runs.crawler import Crawler
from harvester.runs.item_reader import ItemReader
from harvester.runs.queue import ItemQueue
from harvester.spider import Volume
from harvester.sync.items import DateRange
from harvester.sync.manifest import Manifest
from harvester.visit import KickBurst, PriorityLevel, RequestPriority

# A volume's period is in the archive's own time zone.
_ZONE_MARGIN = 86400
# At a quicker pace the pages arrive about as fast as previews could be indexed.
_PREVIEW_PACE = 0.005
# So many new posts in one volume are left to the backfill, which can preview them.
_A_BACKFILL = 20


class CrawlPlanner:
    """Lists the newest and the changed volumes first, and then backfills the others."""

    def __init__(
        self,
        crawler: Crawler,
        items: ItemReader,
        manifest: Manifest,
        queue: ItemQueue,
        date_range: DateRange,
        burst: KickBurst,
        *,
        full: bool,
        preview: str,
    ) -> None:
        self._crawler = crawler
        self._items = items
        self._manifest = manifest
        self._queue = queue
        self._date_range = date_range
        self._burst = burst
        self._full = full
        self._preview = preview
        self.stage = "pages"
        self.has_previewed = False

    @property
    def volumes(self) -> list[Volume]:
        return [one for one in self._crawler.volumes if overlaps(one, self._date_range)]

    async def catch_up(
        self, level: PriorityLevel, urls: Collection[str] = (), depth: int = 1
    ) -> int:
        """Read changed volumes, and go back from today until `depth` of them show nothing new."""
        priority, news = RequestPriority(level, self._burst), 0
        await self._crawler.index(priority)
        known = self._manifest.volumes()
        volumes = self.volumes
        oldest_known = max((n for n, one in enumerate(volumes) if one.key in known), default=-1)
        for number, volume in enumerate(volumes):
            # A sender's bad clock can put a future volume on top, where no new posts appear.
            in_turn = depth > 0 and (volume.start or 0) < time.time() + _ZONE_MARGIN
            is_named = any(f"/{volume.key}/" in url or url.startswith(volume.url) for url in urls)
            if (
                in_turn
                or is_named
                or (volume.is_live and volume.key in known)
                or self._has_changed(volume)
            ):
                due = PriorityLevel.NEW if known else PriorityLevel.BACKFILL
                found = await self._list(volume, priority, due)
                ids = self._manifest.due(due, self._date_range, volume.key)
                if level == PriorityLevel.KICK or (known and len(ids) < _A_BACKFILL):
                    self._queue.push(ids, level, first=not news)
                news += found
                if in_turn and number >= oldest_known:
                    depth = 0  # Older ones are the backfill's.
                elif in_turn and not found:
                    depth -= 1
        return news

    async def backfill(self) -> None:
        """List what is unread, and fetch what is due: one volume after the other, newest first."""
        await self._crawler.mend()
        for volume in self.volumes:
            await self._list_if_unread(volume)
            for due in (PriorityLevel.NEW, PriorityLevel.BACKFILL):
                self._queue.push(await self._pages_wanted(volume, due), due)
            await self._queue.taken()
            await self._follow_rebuild()
        # A page that disagrees with its row has its volume listed again, which can make more due.
        news = None
        while news != self._crawler.news:
            news = self._crawler.news
            await self._sweep()

    async def _sweep(self) -> None:
        """Fetch all that is still due, one priority after the other."""
        replacing = [] if self._preview == "only" else [PriorityLevel.REPLACEMENT]
        for due in (
            PriorityLevel.NEW,
            PriorityLevel.BACKFILL,
            PriorityLevel.REVALIDATION,
            *replacing,
            PriorityLevel.ATTACHMENT,
        ):
            await self._queue.done()
            await self._follow_rebuild()
            await self._crawler.settled()
            if due == PriorityLevel.REPLACEMENT and self.stage == "previews":
                self.stage, self._crawler.done = "pages", 0
            self._queue.push(self._manifest.due(due, self._date_range), due)
        await self._queue.done()

    async def _pages_wanted(self, volume: Volume, due: PriorityLevel) -> list[str]:
        """The volume's due items, less those that a preview can stand for until later."""
        ids = self._manifest.due(due, self._date_range, volume.key)
        # In a replay, the bulk file may be all that is left of a post.
        helps = self._crawler.pace >= _PREVIEW_PACE or self._crawler.is_replay
        is_wanted = self._preview == "only" or (self._preview == "auto" and helps)
        is_backfill = due == PriorityLevel.BACKFILL or len(ids) >= _A_BACKFILL
        if ids and is_backfill and volume.bulk_url and is_wanted:
            if previewed := await self._items.previews(volume, ids):
                self.stage, self.has_previewed = "previews", True
            return [id for id in ids if id not in previewed]
        return ids

    def has_work(self) -> bool:
        """Whether a volume is unread. A kick or a rebuild can add one after the backfill."""
        return any(map(self._is_unread, self.volumes))

    async def _follow_rebuild(self) -> None:
        """After a renumbering, list the known volumes first, which mends their links."""
        if self._crawler.renumbered:
            for volume in self.volumes:
                if self._manifest.volume_state(volume.key):
                    await self._list_if_unread(volume)

    async def _list_if_unread(self, volume: Volume) -> None:
        if self._is_unread(volume):
            await self._list(
                volume, RequestPriority(PriorityLevel.BACKFILL), PriorityLevel.BACKFILL
            )

    async def _list(self, volume: Volume, priority: RequestPriority, due: PriorityLevel) -> int:
        anew = self._full and volume.key not in self._crawler.listed
        return await self._crawler.listing(volume, priority, due, anew=anew)

    def _has_changed(self, volume: Volume) -> bool:
        volume_state = self._manifest.volume_state(volume.key)
        if not volume_state or volume_state.row == volume.row:
            return False
        return volume_state.row is not None or volume.key not in self._crawler.listed

    def _is_unread(self, volume: Volume) -> bool:
        if volume.key in self._crawler.listed:
            return False
        volume_state = self._manifest.volume_state(volume.key)
        is_covered = volume_state and volume_state.row == volume.row
        return self._full or not is_covered or self._manifest.is_in_doubt(volume.key)


def overlaps(volume: Volume, date_range: DateRange) -> bool:
    if volume.start is None or volume.end is None:
        return True
    return (
        volume.start - _ZONE_MARGIN < date_range.until
        and volume.end + _ZONE_MARGIN > date_range.since
    )
