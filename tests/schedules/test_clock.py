"""A clock that was a year ahead stops no task."""

import asyncio
import time

import pytest

from harvester.task import Task
from harvester.task_store import TaskState
from schedules.scheduler import Scheduler
from schedules.timetable import is_full_due, next_run

YEAR = 365 * 86400


@pytest.mark.parametrize("schedule", [{}, {"cron": "@daily"}])
@pytest.mark.parametrize("field", ["last_run", "created"])
def test_a_time_in_the_future_makes_a_run_due(schedule, field):
    task_state = TaskState(**{field: time.time() + YEAR})
    assert next_run(Task(address="/a", **schedule), task_state) <= time.time()
    assert next_run(Task(address="/a", period="never"), task_state) is None


@pytest.mark.parametrize("field", ["last_full", "created"])
def test_a_time_in_the_future_makes_a_full_run_due(field):
    task_state = TaskState(**{field: time.time() + YEAR})
    assert is_full_due(Task(address="/a"), task_state, time.time())


def test_check_reports_it_and_a_running_scheduler_recovers(harvester, archive, monkeypatch):
    real, scheduler = time.time, Scheduler(harvester.admin)
    harvester.harvest(archive.fill(1, 1).url)
    harvester.admin.task_store.amend("keepers", last_run=real() + YEAR)
    assert "clock" in harvester.do(harvester.admin.task("keepers"))["trouble"]

    async def set_the_clock_back():
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: real() + YEAR)
            scheduler.start()
        async with asyncio.timeout(60):
            while len(await harvester.admin.history("keepers", 9)) < 2:
                await asyncio.sleep(0.05)
        await scheduler.stop()

    harvester.do(set_the_clock_back())
    assert harvester.do(harvester.admin.task("keepers"))["trouble"] == ""
