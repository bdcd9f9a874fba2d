"""One run of one task, from its first request to its result."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harvester.parsing import keywords
from harvester.runs.attachments import AttachmentStage
from harvester.runs.crawler import Crawler
from harvester.runs.item_reader import ItemReader
from harvester.runs.kick_poller import KickPoller
from harvester.runs.kicks import PendingKicks
from harvester.runs.planner import CrawlPlanner, overlaps
from harvester.runs.queue import ItemQueue
from harvester.spider import Spider
from harvester.sync.aligner import Aligner
from harvester.sync.holds import keep
from harvester.sync.items import Absence, DateRange
from harvester.sync.keeper import OriginalKeeper
from harvester.sync.manifest import Manifest
from harvester.sync.outbox import Outbox, describe
from harvester.sync.results import (
    PlannedStep,
    RunOptions,
    RunProblem,
    RunProgress,
    RunResult,
    Status,
)
from harvester.task import Task
from harvester.visit import Fetcher, HostDown, PriorityLevel, RequestPriority, Visit
from indexer_service.events import SourceClaim, SourceRecord
from indexer_service.index import Index
from sheaf import dates
from sheaf.errors import BadInput, SheafError

ROLLING_SHARE = 0.1
"""The share of the items that a scheduled full run checks again."""
_STEPS = {
    "previews": "Step 1 of 2: previews make the posts searchable quickly.",
    "pages": "Step 2 of 2: the posts are searchable, and their pages now replace the previews.",
}
log = logging.getLogger(__name__)


class HarvestRun:
    def __init__(
        self,
        spider: Spider,
        fetcher: Fetcher,
        index: Index,
        manifest_path: Path | None,
        record: Callable[[], SourceRecord],
        options: RunOptions,
        result: RunResult,
        kicks: PendingKicks,
        pending: Sequence[PlannedStep],
        shown: Sequence[PlannedStep],
        kept: Sequence[PlannedStep],
        keeper: OriginalKeeper,
    ) -> None:
        """`pending` is what the last run held. The owner confirmed `shown`, and keeps `kept`."""
        self._pending, self._shown, self._kept = pending, shown, kept
        self.returned: set[str] = set()
        """The ids of the kept documents that the source shows again."""
        self.has_judged = False
        """The run reached its removals, so its result says what is held."""
        self.met_damage = False
        """The manifest is damaged, so the result says nothing of the source."""
        self.did_all_it_can = False
        """It read part of the source, and the rest will not be read until the source changes."""
        self._suspects_damage = False
        self._spider, self._fetcher, self._index = spider, fetcher, index
        self._record, self._options, self._result, self._kicks = record, options, result, kicks
        self._date_range = date_range_of(spider.task, options)
        self._manifest = Manifest(manifest_path, scratch=options.dry_run)
        claim = None if options.dry_run else SourceClaim(spider.task.name, result.id)
        outbox = Outbox(index, claim, record)
        self._aligner = Aligner(
            spider, self._manifest, index, outbox, result, keeper, dry_run=options.dry_run
        )
        self._files = AttachmentStage(fetcher, self._aligner, result, dry_run=options.dry_run)
        self.crawler = Crawler(
            spider, fetcher, self._manifest, self._aligner, self._date_range, self._files
        )
        self._items = ItemReader(
            self.crawler,
            spider,
            fetcher,
            self._manifest,
            self._aligner,
            self._date_range,
            self._files,
        )
        self.crawler.on_document = kicks.meet
        self._planner: CrawlPlanner | None = None
        self._full = result.mode == "full"

    async def perform(self) -> None:
        """Do the run. Errors and cancellation end up in the result, and are not raised."""
        try:
            await self._prepare()
            await self._harvest()
            await self._remove()
            self._result.members = [] if self._options.reparse else await self._members()
            status: Status = "complete"
        except asyncio.CancelledError:
            status = "cancelled"
        except Exception as error:
            status = self._stopped_by(error)
        self._kicks.is_open = False
        try:
            await self._aligner.pending.drain()
            has_removed = self.has_judged and not (self._result.held or self._kept)
            await self._aligner.keeper.finish(has_removed=has_removed)
        except (Exception, asyncio.CancelledError) as error:
            self._aligner.pending.abandon()
            if isinstance(error, Exception) and status != "failed":
                status = self._stopped_by(error)
        try:
            self._conclude(status)
        except Exception as error:
            self._result.status = self._stopped_by(error)
        try:
            if self._suspects_damage:
                self.met_damage = await asyncio.to_thread(self._manifest.is_damaged)
        finally:
            self._files.close()
            self._manifest.close()

    def progress(self) -> RunProgress:
        volumes = [one for one in self.crawler.volumes if overlaps(one, self._date_range)]
        known = self._manifest.volumes() | self.crawler.listed
        listed_size = sum(one.size for one in volumes if one.key in known)
        unlisted_size = sum(one.size for one in volumes) - listed_size
        items = max(self._manifest.count_items(), self.crawler.done) if unlisted_size else 0
        unlisted = items * unlisted_size // max(1, listed_size)
        stage = self._planner.stage if self._planner else "pages"
        up_to = PriorityLevel.REVALIDATION if stage == "previews" else PriorityLevel.ATTACHMENT
        due = self._manifest.count_due(self._date_range, up_to)
        due = max(0, due - len(self._aligner.pending.waiting))
        note = _STEPS[stage] if self._planner and self._planner.has_previewed else ""
        return RunProgress(self.crawler.done, self.crawler.done + due + unlisted, stage, note)

    async def _prepare(self) -> None:
        task, manifest = self._spider.task, self._manifest
        status = await self._index.source_status(task.name)
        if not self._options.dry_run and status.record not in (None, self._record()):
            await describe(self._index, self._record())
        await self._aligner.begin(reload=self._full or status.digest != manifest.digest)
        recipe = [task.kind, self._spider.version, keywords.VERSION, task.settings, task.validation]
        with manifest.changing():
            had_recipe = manifest.fact("recipe", str) is not None
            if self._differs("recipe", recipe):
                manifest.void_validators(is_upgrade=had_recipe)
                manifest.revalidate(DateRange(), 1)
                manifest.forget_volume_states()
            keeper = self._aligner.keeper
            if self._options.reparse:
                held = (*self._pending, *self._kept)
                self._aligner.untouched = {*keeper.erased, *(one.id for one in held)}
            elif self._differs("originals", keeper.identity) and keeper.keeps:
                manifest.fetch_all_again()  # Nothing is kept of what was fetched so far.
            if self._differs("url", self._spider.url + task.replay):
                manifest.forget_volume_states()
            if not manifest.ids_in(None).isdisjoint(step.id for step in self._pending):
                manifest.forget_volume_states()  # Only all listings can prove that they are absent.
            for step in self._pending if self._options.release else ():
                if (entry := manifest.entry(step.id)) and entry.struck:  # Its page answered 404.
                    manifest.mark_due(entry.id, PriorityLevel.REVALIDATION)
            if self._options.confirm:
                manifest.revalidate_replaced()
            if self._full:
                rolling = self._result.trigger == "schedule" and task.incremental
                manifest.revalidate(self._date_range, ROLLING_SHARE if rolling else 1)
                if not self._options.reparse:
                    manifest.forget("index")

    def _differs(self, fact: str, value: object) -> bool:
        """Save a fact in the manifest. Gives whether it has changed."""
        spelled = msgspec.json.encode(value, order="sorted").decode()
        differs = self._manifest.fact(fact, str) != spelled
        if differs:
            self._manifest.note(fact, spelled)
        return differs

    async def _harvest(self) -> None:
        async with asyncio.TaskGroup() as group:
            queue = ItemQueue(self._read_item, group)
            burst = self._kicks.burst
            preview = "never" if self._options.dry_run else self._options.preview
            planner = self._planner = CrawlPlanner(
                self.crawler,
                self._items,
                self._manifest,
                queue,
                self._date_range,
                burst,
                full=self._full,
                preview=preview,
            )
            kick_poller = KickPoller(
                self._kicks, planner, queue, self.crawler, self._items, self._manifest
            )
            kicked = group.create_task(kick_poller.serve(self._date_range))
            if self._kicks:
                await kick_poller.has_polled.wait()
            else:
                await planner.catch_up(PriorityLevel.NEW)
            await planner.backfill()
            while self._kicks or kick_poller.is_busy or planner.has_work():
                await (planner.backfill() if planner.has_work() else asyncio.sleep(0.05))
            self._kicks.is_open = False
            kicked.cancel()

    async def _read_item(self, id: str, level: PriorityLevel) -> None:
        priority = RequestPriority(
            level, self._kicks.burst if level == PriorityLevel.KICK else None
        )
        await self._items.read(id, priority, dry_run=self._options.dry_run)

    async def _remove(self) -> None:
        await self._aligner.pending.drain()
        if not self._aligner.removes:
            return
        current = {volume.key for volume in self.crawler.volumes}
        known = self._manifest.volumes() | self._manifest.volumes_with_items()
        # What a vanished volume held may have moved to one that could not be read.
        for vanished in () if self._lacks_something() else known - current:
            await self._aligner.absent(self._manifest.ids_in(vanished), Absence.UNLISTED, vanished)
            await self._aligner.pending.drain()
            self._manifest.drop_volume(vanished)
        crawler = self.crawler
        if current <= crawler.whole | crawler.gone and self._date_range == DateRange():
            absence = Absence.VOLUME_GONE if crawler.gone else Absence.UNLISTED
            await self._aligner.absent(self._manifest.ids_in(None), absence, None)
        read_all = not (crawler.is_incomplete or self._items.has_fresh_failures)
        await self._aligner.pending.drain()
        self.returned = keep(self._manifest, self._kept)
        await self._aligner.settle_losses(
            self._date_range, self._pending, self._shown, self._kept, read_all=read_all
        )
        self.has_judged = True

    def _lacks_something(self) -> bool:
        """Whether a listing or an item is unread that the next run will try again."""
        return self.crawler.is_incomplete or self._manifest.awaits_retry(self._date_range)

    async def _members(self) -> list[str]:
        with Visit(self._fetcher, RequestPriority()) as visit:
            members = await self._spider.members(visit)
        self.crawler.unread |= visit.unread
        return members

    def _stopped_by(self, error: BaseException) -> Status:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        reason = str(error)
        self._suspects_damage |= not isinstance(error, SheafError) or any(
            isinstance(one, sqlite3.Error) for one in (error, error.__cause__)
        )
        if isinstance(error, sqlite3.OperationalError):
            reason = f"Cannot write to the data folder, which may be full: {error}."
        elif not isinstance(error, SheafError):
            log.debug("The run failed", exc_info=error)
            reason = f"The run failed unexpectedly: {error!r:.300}."
        self._result.errors.insert(0, RunProblem(self._spider.task.address, reason))
        return "partial" if isinstance(error, HostDown) and self.crawler.admitted else "failed"

    def _left_unparsed(self) -> dict[str, str]:
        aligner, manifest = self._aligner, self._manifest
        untouched = sum(bool(manifest.hash_of(id)) for id in aligner.untouched)
        left = manifest.count_documents() - self._result.added - aligner.reparsed - untouched
        reason = f"{left} documents stay as they are, since no kept page has their last version."
        is_whole = self._date_range == DateRange()
        return {self._spider.task.address: reason} if left > 0 and is_whole else {}

    def _conclude(self, status: Status) -> None:
        result = self._result
        problems = [*self.crawler.problems.values()]
        if status != "failed":
            problems += self._manifest.problems(self._date_range)
            unread = self.crawler.unread
            if self._options.reparse and status == "complete" and not self._lacks_something():
                unread |= self._left_unparsed()
            problems += [RunProblem(url, unread[url], "unread") for url in unread]
            listed, sound = self._manifest.census(self._date_range)
            result.ignored += self._manifest.count_erased(self._date_range)
            result.total = listed + len(self.crawler.problems) + len(unread)
            result.unchanged = max(0, sound - result.added - result.updated)
        met_content = any(problem.counter != "ignored" for problem in problems)
        # What lacks content comes last, as only the first problems are shown.
        for problem in sorted(problems, key=lambda one: one.counter == "ignored"):
            counter = "ignored" if problem.counter == "unread" else problem.counter
            setattr(result, counter, getattr(result, counter) + 1)
            result.errors.append(replace(problem, counter=counter))
        result.requests += self._fetcher.requests
        has_read = bool(result.added or result.updated or result.unchanged or result.members)
        if status == "complete":
            if self.crawler.problems.keys() - self.crawler.gone and not self.crawler.admitted:
                status = "failed"
            elif result.held:
                status = "held"
            elif self._lacks_something():
                status = "partial"
            elif (
                self.crawler.unread
                or self._manifest.has_unread_content(self._date_range)
                or (met_content and not has_read)
            ):
                status, self.did_all_it_can = "partial", has_read
        result.status = status


def date_range_of(task: Task, options: RunOptions) -> DateRange:
    """The period that a run covers. Both ends count: `until` 2004 includes all of 2004."""
    since, until = options.since or task.since, options.until or task.until
    date_range = DateRange(
        dates.period(since)[0] if since else DateRange.since,
        dates.period(until)[1] if until else DateRange.until,
    )
    if date_range.since >= date_range.until:
        raise BadInput(f"Nothing lies between since {since} and until {until}.")
    return date_range
