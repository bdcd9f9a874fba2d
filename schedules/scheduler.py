"""Starts each task's runs on time. The task store holds the schedule; APScheduler is the timer."""

import asyncio
import logging
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from harvester.sync.results import RunOptions, RunResult
from schedules.local import LocalAdmin
from schedules.timetable import is_full_due, next_run
from sheaf.errors import SheafError

# After a restart, overdue tasks are spread at this rate instead of starting at once.
_CATCH_UP_PER_SECOND = 20
_SAFETY_NET = 60
_CLOCK_CHECK = 1
_ERASURE_CHECK = 2
log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, admin: LocalAdmin) -> None:
        self._admin = admin
        self._timer = AsyncIOScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "max_instances": 2}
        )

    def start(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.WARNING)
        self._timer.start()
        self._admin.after_change.append(self._plan)
        self._admin.runner.after_run.append(self._plan_after)
        self._plan_all()
        self._clearing = asyncio.create_task(self._keep_clearing())
        self._watch_clock(time.time() - time.monotonic())

    async def _keep_clearing(self) -> None:
        """Poll for erasures and clear them from manifests, even those of tasks that never run."""
        while True:
            await asyncio.sleep(_ERASURE_CHECK)
            with suppress(SheafError):
                await self._admin.clear_erased()

    def _watch_clock(self, offset: float) -> None:
        """Plan again when the clock is set, since the timer's dates came from the old clock."""
        now = time.time() - time.monotonic()
        self._watch = asyncio.get_running_loop().call_later(_CLOCK_CHECK, self._watch_clock, now)
        if abs(now - offset) > _CLOCK_CHECK:
            self._plan_all()

    def _plan_all(self) -> None:
        tasks = self._admin.task_store.tasks()
        spread = len(tasks) / _CATCH_UP_PER_SECOND
        for task in tasks:
            self._plan(task.name, spread * zlib.crc32(task.uuid.encode()) / 2**32)

    async def stop(self) -> None:
        self._watch.cancel()
        self._clearing.cancel()
        self._admin.after_change.remove(self._plan)
        self._admin.runner.after_run.remove(self._plan_after)
        self._timer.shutdown(wait=False)
        await asyncio.sleep(0)  # The timer shuts down in a callback of the event loop.

    async def _plan_after(self, result: RunResult) -> None:
        self._plan(result.task)
        level = logging.INFO if result.status == "complete" else logging.WARNING
        if level > logging.INFO or result.added or result.updated or result.removed:
            counts = f"{result.added} added, {result.updated} updated, {result.removed} removed"
            cause = f" {result.errors[0].reason}" if result.errors and level > logging.INFO else ""
            fields = {"task": result.task, "run": result.id, "status": result.status}
            message = f"{result.task}: {result.status}; {counts}.{cause}"
            log.log(level, "%s", message, extra={"fields": fields})

    def _plan(self, name: str, not_within: float = 0) -> None:
        tasks = self._admin.task_store
        due = next_run(tasks.task(name), tasks.task_state(name)) if name in tasks else None
        if due is None:
            with suppress(JobLookupError):
                self._timer.remove_job(name)
            return
        moment = datetime.fromtimestamp(max(due, time.time() + not_within), UTC)
        self._timer.add_job(
            self._fire, "date", [name], id=name, run_date=moment, replace_existing=True
        )

    async def _fire(self, name: str) -> None:
        """Start a due run. Also set a fallback timer, since on a full disk the run cannot."""
        task_store, runner = self._admin.task_store, self._admin.runner
        if name not in task_store:
            return
        task, task_state = task_store.task(name), task_store.task_state(name)
        due, now = next_run(task, task_state), time.time()
        is_due = due is not None and due <= now
        self._plan(name, _SAFETY_NET * is_due)
        if is_due and not runner.is_busy(name):
            runner.start(task, RunOptions(full=is_full_due(task, task_state, now)), "schedule")
