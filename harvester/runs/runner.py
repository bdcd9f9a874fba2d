"""Starts runs, one at a time for each task, and records their results."""

import asyncio
import logging
import math
import sqlite3
import time
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace
from prometheus_client import Histogram

from harvester.fetch.disk import is_made_private
from harvester.registry import spider_for
from harvester.runs.erasure import clear_task
from harvester.runs.hold_history import HoldHistory
from harvester.runs.kicks import PendingKicks
from harvester.runs.recognition import SourceRecognition
from harvester.runs.run import HarvestRun, date_range_of
from harvester.sync.keeper import OriginalKeeper
from harvester.sync.outbox import describe
from harvester.sync.results import (
    Kick,
    PlannedStep,
    RunOptions,
    RunProblem,
    RunProgress,
    RunResult,
    Trigger,
)
from harvester.task import Task
from harvester.task_store import TaskStore
from indexer_service.events import SourceRecord
from indexer_service.index import Index
from indexer_service.storage.originals import OriginalStore
from indexer_service.storage.publishing import published
from sheaf import dates, wire
from sheaf.database import delete_database
from sheaf.errors import BadInput, Conflict, SheafError, Unavailable
from sheaf.folder import DataFolder

HIDE_AFTER = 7 * 86400
"""A source that has refused access for so many seconds is hidden."""
_UNRECORDED_KEPT = 20
log = logging.getLogger(__name__)


@dataclass(eq=False)
class RunJob:
    """A run that has been asked for, and is waiting or under way."""

    task: Task
    options: RunOptions
    result: RunResult
    kicks: PendingKicks
    shown: list[PlannedStep]
    """The held removals and replacements that the owner has confirmed."""
    run: HarvestRun | None = None
    work: asyncio.Task[None] = field(init=False)


class TaskRunner:
    def __init__(
        self,
        folder: DataFolder,
        task_store: TaskStore,
        recognition: SourceRecognition,
        index: Index,
    ) -> None:
        self._folder = folder
        self._task_store = task_store
        self._holds = HoldHistory(task_store)
        self._recognition = recognition
        self._index = index
        self.originals = OriginalStore(folder)
        self._jobs: defaultdict[str, list[RunJob]] = defaultdict(list)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unrecorded: OrderedDict[str, RunResult] = OrderedDict()
        self._closing = False
        self.kick_latency = Histogram(
            "sheaf_kick_seconds",
            "From a kick until the posts that it found are searchable.",
            buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
            registry=None,
        )
        self.unbilled: dict[str, int] = {}
        """By task: the requests that recognised its source, which count for its first run."""
        self.after_run: list[Callable[[RunResult], Awaitable[None]]] = []

    def manifest_path(self, task: Task) -> Path:
        return self._folder.part("harvest") / "manifests" / f"{task.uuid}.db"

    def record_of(self, name: str) -> SourceRecord:
        return self._task_store.task(name).record(hidden=self._task_store.task_state(name).hidden)

    def turn(self, name: str) -> asyncio.Lock:
        """The lock that gives sole use of the task's manifest."""
        return self._turns[name]

    def start(self, task: Task, options: RunOptions, trigger: Trigger) -> RunJob:
        """Queue a run behind the task's others, or give an equal one that is waiting already."""
        if options.reparse:
            self._check_reparse(task, options)
        elif task.state == "frozen":
            raise Conflict(f"The task {task.name} is frozen: 'sheaf tasks resume' thaws it.")
        if self._closing:
            raise Unavailable("The server is shutting down.")
        date_range_of(task, options)
        jobs, shown = self._jobs[task.name], self._holds.decided_by(options, task.name)
        if options.keep:
            self._holds.keep(task.name, shown)
            shown = []
        for job in jobs[1:]:
            is_equal = (job.options, job.task, job.shown) == (options, task, shown)
            if is_equal and not job.run and job.kicks.is_open:
                return job
        result = RunResult(
            id=uuid4().hex,
            task=task.name,
            trigger=trigger,
            mode="full" if options.full or options.reparse or not task.incremental else "quick",
            started=dates.now(),
        )
        job = RunJob(task, options, result, PendingKicks(self.kick_latency.observe), shown)
        job.work = asyncio.create_task(self._work(job))
        job.work.add_done_callback(lambda _: jobs.remove(job))
        jobs.append(job)
        return job

    def kick(self, task: Task, kick: Kick) -> RunJob:
        for job in self._jobs[task.name]:
            options = job.options
            if job.kicks.is_open and not (
                options.dry_run or options.reparse or options.since or options.until
            ):
                break
        else:
            job = self.start(task, RunOptions(), "kick")
        job.kicks.add(kick)
        return job

    async def clear_erased(self, name: str) -> bool:
        """Clear a task's traces of erased documents. Gives False if a run will do it instead."""
        if self._jobs.get(name):
            return False
        async with self.turn(name):
            if name in self._task_store:
                await self._clear_erased(self._task_store.task(name))
        await published(self.originals)
        return True

    def is_busy(self, name: str) -> bool:
        """Whether a run other than a dry run is under way or waiting."""
        jobs = self._jobs.get(name, [])
        return any(not (job.result.finished or job.options.dry_run) for job in jobs)

    def undecided(self, name: str) -> list[PlannedStep]:
        """The held steps that the owner has neither kept nor confirmed."""
        confirmed = {step for job in self._jobs.get(name, []) for step in job.shown}
        return [step for step in self._holds.pending(name) if step not in confirmed]

    def change_pace(self, task: Task) -> None:
        """Give the runs under way the task's new delay, timeout and retries."""
        for job in self._jobs.get(task.name, []):
            if not job.options.dry_run:
                own = job.task
                own.delay, own.timeout, own.retries = task.delay, task.timeout, task.retries
                self._recognition.change_delay(own)

    def active(self, name: str) -> RunResult | None:
        jobs = self._jobs.get(name)
        return self._so_far(jobs[0]) if jobs else None

    async def result(self, id: str, wait: float = 0) -> RunResult:
        for job in (job for jobs in self._jobs.values() for job in jobs if job.result.id == id):
            await asyncio.wait([job.work], timeout=wait)
            return self._so_far(job)
        return self._unrecorded.get(id) or self._task_store.run(id)

    async def cancel(self, name: str) -> int:
        """Stop a task's runs, and give their number. What they had fetched is indexed."""
        works = [job.work for job in self._jobs.get(name, [])]
        await asyncio.sleep(0)  # A task that has not begun would end without a result.
        for work in works:
            if not work.cancelling():
                work.cancel()
        await asyncio.gather(*works, return_exceptions=True)
        return len(works)

    async def close(self) -> None:
        self._closing = True
        await asyncio.gather(*map(self.cancel, list(self._jobs)))
        await asyncio.to_thread(self.originals.close)

    def _check_reparse(self, task: Task, options: RunOptions) -> None:
        if options.confirm or options.keep or options.release:
            raise BadInput("A reparse does not decide on what is held.")
        if not (task.kind and (task.is_on_disk or self.originals.has(task.name))):
            raise Conflict(f"The task {task.name} has no originals: harvest it to keep them.")

    async def _clear_erased(self, task: Task, since: float = math.inf) -> None:
        tasks, manifest = self._task_store.path, self.manifest_path(task)
        await clear_task(self._index, self.originals, tasks, task.name, manifest, since)

    def _so_far(self, job: RunJob) -> RunResult:
        if job.work.done():
            return job.result
        progress = None
        with suppress(sqlite3.DatabaseError):  # The run itself replaces a damaged manifest.
            progress = job.run.progress() if job.run and job.result.status == "running" else None
        if pause := self._recognition.pause_of(job.task):
            progress = progress or RunProgress()
            progress.note = f"{progress.note} {pause}".lstrip()
        return replace(job.result, status="running", progress=progress, errors=[], plan=[])

    async def _work(self, job: RunJob) -> None:
        result, began = job.result, time.time()
        try:
            async with self.turn(job.task.name):
                result.started, began = dates.now(), time.time()
                with suppress(Unavailable):  # A bucket's outage must not stop the run.
                    await self._clear_erased(job.task)
                await self._perform(job)
                with suppress(Unavailable):  # The next run, or the schedule, does it then.
                    await self._clear_erased(job.task, began)
                await self._publish(job)
        except asyncio.CancelledError:
            result.status = "cancelled"
        except Exception as error:
            log.debug("The run could not start", exc_info=error)
            result.status = "failed"
            result.errors.append(RunProblem(job.task.address, str(error)))
        job.kicks.is_open = False
        result.finished = dates.now()
        try:
            if not job.options.dry_run:
                return await self._record_result(job, began)
        except SheafError as error:
            log.error("%s: the run's result could not be kept: %s", result.task, error)
        self._unrecorded[result.id] = result
        if len(self._unrecorded) > _UNRECORDED_KEPT:
            self._unrecorded.popitem(last=False)
        return None

    async def _publish(self, job: RunJob) -> None:
        try:
            if not job.options.dry_run:
                await published(self.originals)
        except SheafError as error:
            reason = f"{error} Its changes wait in the data folder."
            job.result.errors.insert(0, RunProblem(job.task.address, reason))
            job.result.status = "partial" if job.result.status == "complete" else job.result.status

    async def _perform(self, job: RunJob) -> None:
        name = job.task.name
        task = job.task if job.options.dry_run else self._task_store.task(name)
        is_saved = name in self._task_store and not job.options.reparse
        if not (job.options.dry_run or job.options.reparse):
            self._task_store.amend(name, interrupted=True)
        if is_saved and self._ignored_every_file(task):
            task = replace(task, kind="")
        if not task.kind or (is_saved and not self._task_store.task_state(name).recognised):
            job.task = task
            task, self.unbilled[name] = await self._recognition.recognise(task)
            if not job.options.dry_run:
                # A whole host hands its settings to members of any kind.
                own = spider_for(task.kind).Settings.__struct_fields__
                settings = {key: value for key, value in task.settings.items() if key in own}
                if self._task_store.task_state(name).declared:
                    wire.convert(task.settings, spider_for(task.kind).Settings)
                task = replace(
                    self._task_store.task(name),
                    kind=task.kind,
                    address=task.address,
                    settings=settings,
                )
                self._task_store.save(
                    task, replace(self._task_store.task_state(name), recognised=True)
                )
        if name not in self.unbilled and job.result.trigger == "manual":
            self._recognition.forget_robots(task)
        job.result.requests = self.unbilled.pop(name, 0)
        path = self.manifest_path(task)
        if await self._run(job, task, path):
            log.warning("%s: its manifest was damaged, and is rebuilt.", name)
            if not job.options.dry_run:
                delete_database(path)
            job.result.restart(dry_run=job.options.dry_run)
            job.kicks.is_open = True
            await self._run(job, task, None if job.options.dry_run else path)

    def _ignored_every_file(self, task: Task) -> bool:
        """Whether a folder may have become a `folder` task only as no kind knew its files then."""
        if task.kind != "folder" or task.settings:
            return False
        last = self._task_store.last_run(task.name)
        if not last or self._task_store.task_state(task.name).declared is not None:
            return False
        return last.status == "complete" and 0 < last.total == last.ignored

    async def _run(self, job: RunJob, task: Task, manifest: Path | None) -> bool:
        """Perform a run. Gives whether a damaged manifest stopped it."""
        job.task = task
        pending, kept = self._holds.pending(task.name), self._holds.kept(task.name)
        if job.options.release:
            pending, kept = pending + kept, []
            self._task_store.amend(task.name, kept={})
        options = job.options
        if options.reparse and self._reparses_originals(task):
            spider, fetcher = self._recognition.open_kept(task, self.originals)
        else:
            spider, fetcher = self._recognition.open(task)
        keeper = OriginalKeeper(
            self.originals,
            task.name,
            keeps=task.keeps_originals,
            is_dry=options.dry_run,
            is_reparse=options.reparse,
        )
        job.run = HarvestRun(
            spider,
            fetcher,
            self._index,
            manifest,
            lambda: self.record_of(task.name),
            job.options,
            job.result,
            job.kicks,
            pending,
            job.shown,
            kept,
            keeper,
        )
        await job.run.perform()
        return job.run.met_damage

    def _reparses_originals(self, task: Task) -> bool:
        """A source on disk is its own original, for as long as it is there."""
        is_there = task.is_local and Path(task.address).exists()
        return self.originals.has(task.name) and not is_there

    async def _record_result(self, job: RunJob, began: float) -> None:
        result, name = job.result, job.task.name
        task_state = self._task_store.task_state(name)
        was_hidden = task_state.hidden
        if not (job.run and job.run.has_judged):
            result.plan = self._holds.pending(name)
            result.held = len(result.plan)
        if job.options.reparse:  # It says nothing of the source's health, or when a run is due.
            return self._task_store.record(result, self._task_store.task(name).keep_runs)
        for id in job.run.returned if job.run else ():
            task_state.kept.pop(id, None)
        task_state.last_run = began
        task_state.interrupted = self._closing and result.status == "cancelled"
        if result.status in ("complete", "held"):
            task_state.last_complete, task_state.failures = began, 0
        elif job.run and job.run.did_all_it_can:
            task_state.failures = 0  # A standing alarm would hide the next outage.
        elif result.status != "cancelled":
            task_state.failures += 1
        unbounded = not (job.options.since or job.options.until)
        if result.mode == "full" and unbounded and result.status not in ("failed", "cancelled"):
            task_state.last_full = began
        live = job.run if job.run and not job.run.crawler.is_replay else None
        if live and live.crawler.admitted:  # A capture does not show that the source is open now.
            task_state.denied_since, task_state.hidden = 0, False
        elif live and live.crawler.denied:
            task_state.denied_since = min(task_state.denied_since or began, began)
            task_state.hidden |= began - task_state.denied_since >= HIDE_AFTER
        task = self._task_store.task(name)
        task_state.hidden |= is_made_private(task)
        self._task_store.save(task, task_state)
        if task_state.hidden != was_hidden:
            with suppress(Unavailable):  # The next run sees that the record differs.
                await describe(self._index, self.record_of(name))
        try:
            for listener in self.after_run:
                await listener(result)
        finally:
            self._task_store.record(result, task.keep_runs)
        return None
