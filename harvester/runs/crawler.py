"""Has a spider read the index or a listing, and hands what it reports to the aligner."""

import asyncio
import logging
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterator, Callable

from msgspec import Struct
from msgspec.structs import replace

from harvester.fetch.bot_checks import BotCheck
from harvester.fetch.kept import PageRecording
from harvester.fetch.replay import ReplayFetcher
from harvester.runs.attachments import AttachmentStage
from harvester.runs.capture_search import UNUSABLE
from harvester.runs.listing import ListingPass
from harvester.spider import Failure, Found, Rejected, Report, Spider, Volume
from harvester.sync.aligner import Aligner
from harvester.sync.items import Absence, DateRange, VolumeState, time_of
from harvester.sync.keeper import DocumentOriginals
from harvester.sync.manifest import Manifest, pack, unpack
from harvester.sync.results import RunProblem
from harvester.visit import (
    Denied,
    Endless,
    Fetcher,
    FetchFailed,
    Gone,
    HostDown,
    Oversized,
    PriorityLevel,
    RequestPriority,
    Unanswered,
    Unchanged,
    Visit,
)
from sheaf.document import Document
from sheaf.errors import SheafError

log = logging.getLogger(__name__)


class _SavedVolumes(Struct):
    validators: dict[str, str]
    volumes: list[Volume]


class Crawler:
    """Lists volumes for one run, and tracks which listings were whole and which have failed."""

    def __init__(
        self,
        spider: Spider,
        fetcher: Fetcher,
        manifest: Manifest,
        aligner: Aligner,
        date_range: DateRange,
        files: AttachmentStage,
    ) -> None:
        self._files = files
        self._spider = spider
        self._fetcher = fetcher
        self._replay = fetcher if isinstance(fetcher, ReplayFetcher) else None
        self._keeper = aligner.keeper
        self._manifest = manifest
        self._aligner = aligner
        self._date_range = date_range
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._mending = asyncio.Lock()
        self._retrying: set[str] = set()
        self.sound: set[str] = set()
        self._oversized: set[str] = set()
        """The volumes that passed a limit of size, which one run does not download twice."""
        self._unusable: dict[str, str | None] = {}
        """By volume: the page that spoiled its listing. None stands for the last one fetched."""
        self.renumbered = False
        self.volumes: list[Volume] = []
        self.listed: set[str] = set()
        """The volumes whose listing this run has tried."""
        self.whole: set[str] = set()
        self.problems: dict[str, RunProblem] = {}
        """By volume: why its listing could not be read to the end."""
        self.unread: dict[str, str] = {}
        """By URL: why content that belongs to no listing is not read."""
        self.gone: set[str] = set()
        """The volumes that answer 404 or 410, as they did in an earlier run."""
        self._missing: set[str] = set()
        """The volumes that answer 404 or 410 for the first time."""
        self.done = 0
        self.news = 0
        """Grows whenever a listing changes what is due."""
        self.denied = self.admitted = False
        """Whether the source has refused access, and whether it has let anything be read."""
        self.on_document: Callable[[Document], None] = lambda _: None

    async def index(self, priority: RequestPriority) -> None:
        """Read the source's list of volumes."""
        known = self._manifest.fact("index", _SavedVolumes)
        recording = self._keeper.listing_recording(self._fetcher, None)
        with Visit(recording, priority, known.validators if known else None) as visit:
            try:
                self.volumes = await self._spider.volumes(visit)
            except Unchanged:
                assert known
                self.volumes = known.volumes
                await self._keeper.conclude(recording, None, is_sound=True)
            except (FetchFailed, Rejected) as error:
                await self._keeper.conclude(recording, None, is_sound=False)
                if self._replay and isinstance(error, UNUSABLE) and self._replay.step_back():
                    return await self.index(priority)
                if known and self._keeper.is_reparse and self._replay:
                    self.volumes = known.volumes  # An erasure may have taken its page.
                    return None
                self.denied |= isinstance(error, Denied)
                raise HostDown(str(error)) from error
            else:
                self._manifest.note("index", _SavedVolumes(visit.validators, self.volumes))
                self.unread |= visit.unread
                await self._keeper.conclude(recording, None, is_sound=True, is_whole=True)
        return None

    async def listing(
        self, volume: Volume, priority: RequestPriority, due: PriorityLevel, *, anew: bool = False
    ) -> int:
        """Read a volume's listing. Gives the number of new, changed and missing items."""
        if not self._replay:
            return await self._list(volume, self._fetcher, priority, due, anew)
        news, replay = 0, self._replay.fork()
        while True:
            news += await self._list(volume, replay, priority, due, anew)
            if volume.key not in self._unusable or not replay.step_back(self._unusable[volume.key]):
                return news

    async def _list(
        self,
        volume: Volume,
        fetcher: Fetcher,
        priority: RequestPriority,
        due: PriorityLevel,
        anew: bool,
    ) -> int:
        async with self.locks[volume.key]:
            self._unusable.pop(volume.key, None)
            if volume.key in self._oversized:
                self.listed.add(volume.key)
                return 0
            if volume.key in self.listed:
                await self.settled()
            volume_state = None if anew else self._manifest.volume_state(volume.key)
            volume_state = volume_state or VolumeState(None, None, "")
            if not volume_state.state:
                self._manifest.forget_files(volume.key)
            known, urgent = self._manifest.ids_in(volume.key), priority.level == PriorityLevel.KICK
            listing = ListingPass(
                volume, known, self._aligner, self._date_range, due, self._on_found, urgent=urgent
            )
            self.listed.add(volume.key)
            self.problems.pop(volume.key, None)
            self._retrying.discard(volume.key)
            self.sound.discard(volume.key)
            self.gone.discard(volume.key)
            validators = unpack(volume_state.validators) if volume_state.row == volume.row else None
            recording = self._keeper.listing_recording(fetcher, volume)
            with Visit(recording, priority, validators, self._keeper.keeps) as visit:
                try:
                    await self._follow(volume, listing, visit, recording, volume_state.state)
                    if listing.flaw:
                        self._unusable[volume.key] = listing.flaw.url
                    elif isinstance(fetcher, ReplayFetcher):
                        # A spider may take a missing page for a 404, and so for the listing's end.
                        for url in sorted(fetcher.uncaptured - {volume.bulk_url}):
                            self.admitted = True
                            await listing.take(Failure(url, f"{url} was never captured."), "")
                except Unchanged:
                    self.admitted = True
                    self.sound.add(volume.key)
                    await self._keeper.conclude(recording, volume, is_sound=True)
                    return 0
                except Exception as error:
                    self.denied |= isinstance(error, Denied)
                    if isinstance(error, Oversized):
                        self._oversized.add(volume.key)
                    if isinstance(error, UNUSABLE):
                        self._unusable[volume.key] = None
                    if isinstance(error, Gone) and listing.is_blank and not self._replay:
                        await self._volume_gone(volume.key)
                    await listing.take(await self.failure(error, volume.url), "")
            self.unread |= visit.unread
            self._judge(volume.key, listing)
            await self._keeper.conclude(
                recording,
                volume,
                is_sound=listing.is_sound,
                is_whole=listing.is_whole and not volume_state.state,
                has_losses=listing.is_whole and bool(listing.unseen),
            )
            await listing.finish(pack(visit.validators))
            if self._aligner.posts and listing.news:
                await self.settled()  # Mark absent posts before a page can claim one.
        self.news += listing.news
        await self.mend(volume)
        return listing.news

    async def settled(self) -> None:
        """Wait until the manifest reflects all that has been reported so far."""
        await self._aligner.pending.drain()

    @property
    def pace(self) -> float:
        return self._fetcher.pace

    @property
    def is_replay(self) -> bool:
        return bool(self._replay)

    @property
    def is_incomplete(self) -> bool:
        return bool(self.problems.keys() - self.gone or self._retrying)

    async def _follow(
        self, volume: Volume, listing: ListingPass, visit: Visit, pages: PageRecording, state: str
    ) -> None:
        async def take(reports: AsyncIterator[Report]) -> None:
            async for report in reports:
                if (key := getattr(report, "key", None)) is not None:
                    visit.bound.meet(key)
                if isinstance(report, Found) and time_of(report.document) in self._date_range:
                    time = pages.time_of(report.document.url)
                    made_from = DocumentOriginals(volume.key, time, report.key, (), report.mail)
                    self._keeper.offer(self._spider.id_of(report.key), made_from)
                id = "" if key is None else self._aligner.id_of(report, key)
                has_files = isinstance(report, Found) and report.document.attachments
                await listing.take(await with_files(report, id) if has_files else report, id)

        async def with_files(found: Report, id: str) -> Report:
            if not (isinstance(found, Found) and time_of(found.document) in self._date_range):
                return found
            done = await self._files.complete(id, found.document, {}, {} if self._replay else None)
            if done.is_waiting:
                listing.await_retry()
            return replace(found, document=done.document)

        await take(self._spider.listing(volume, visit, state))
        if listing.is_whole and (keys := self._manifest.keys_of(listing.unseen)):
            visit.bound.expect(len(keys))
            await take(self._spider.recheck(keys, visit))

    async def _volume_gone(self, volume: str) -> None:
        """Mark a volume's documents absent on its second 404, unless it is the only volume."""
        missing = self._manifest.fact("missing", set[str]) or set()
        if volume in missing - self._missing and len(self.volumes) > 1:
            self.gone.add(volume)
            await self._aligner.absent(self._manifest.ids_in(volume), Absence.VOLUME_GONE, volume)
            self._manifest.forget_volume_state(volume)  # If it returns, all of it must be listed.
        elif volume not in missing:
            self._missing.add(volume)
            self._manifest.note("missing", missing | {volume})

    def _judge(self, volume: str, listing: ListingPass) -> None:
        if listing.flaw:
            self.problems[volume] = listing.flaw
        if listing.awaits_retry:
            self._retrying.add(volume)
        if listing.is_sound:
            self.admitted = True
            self.sound.add(volume)
            if volume in (missing := self._manifest.fact("missing", set[str]) or set()):
                self._manifest.note("missing", missing - {volume})
        if listing.is_whole:
            self.whole.add(volume)

    def _on_found(self, document: Document) -> None:
        self.done += 1
        self.admitted = True
        self.on_document(document)

    async def failure(self, error: Exception, url: str) -> Failure:
        """Turn an error into one listing's or item's failure, or raise it if it ends the run."""
        if isinstance(error, Rejected):
            return Failure(url, str(error), error.counter, lasting=error.lasting)
        if isinstance(error, Unanswered | BotCheck):
            await self.index(RequestPriority(PriorityLevel.KICK))  # Is it this page, or the host?
        is_for_all = isinstance(error, HostDown) and not isinstance(error, Endless)
        if isinstance(error, FetchFailed) and not is_for_all:
            return Failure(url, str(error))
        if isinstance(error, SheafError | sqlite3.Error):
            raise error
        log.debug("The %s spider failed on %s", self._spider.kind, url, exc_info=error)
        return Failure(url, f"It could not be parsed: {error!r:.300}.", "bad_format")

    async def relist_others(self, volume: str) -> None:
        """Have all other volumes listed again: a rebuild may renumber them without a sign."""
        if not self.renumbered:
            self.renumbered = True
            await self.settled()
            self.listed &= {volume}
            for key in self._manifest.volumes() - self.listed:
                self._manifest.forget_volume_state(key)

    async def mend(self, volume: Volume | None = None) -> None:
        if not self._manifest.moved(1):
            return
        if volume:
            await self.relist_others(volume.key)
        async with self._mending:
            await self._aligner.mend_urls()
