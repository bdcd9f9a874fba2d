from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from harvester.task import Task
from harvester.task_store import TaskState
from schedules import timetable
from sheaf.dates import iso_at, timestamp
from sheaf.errors import BadInput

THURSDAY = timestamp("2026-01-01T00:00:30")


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("0 3 * * 0", "2026-01-04T03:00"),
        ("0 3 * * 7", "2026-01-04T03:00"),
        ("0 3 * * 1-5", "2026-01-01T03:00"),
        ("0 3 15 * FRI", "2026-01-02T03:00"),
        ("*/20 * * * *", "2026-01-01T00:20"),
        ("@monthly", "2026-02-01T00:00"),
    ],
)
def test_cron_lines_mean_what_they_mean_to_cron(line, first, monkeypatch):
    monkeypatch.setattr(timetable, "get_localzone", lambda: UTC)
    assert (
        datetime.fromtimestamp(timetable.cron_after(line, THURSDAY), UTC).isoformat()[:16] == first
    )


@pytest.mark.parametrize(
    "line", ["* * * *", "* * * * * *", "61 * * * *", "0 0 31 2 *", "0 0 */31 * 1#2", "soon"]
)
def test_a_bad_cron_line_is_refused(line):
    with pytest.raises(BadInput, match=r"cron line .*: \w"):
        timetable.cron_after(line, THURSDAY)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("15m", 900), ("2 Hours", 7200), ("never", None)]
)
def test_periods(text, seconds):
    assert timetable.seconds_in(text) == seconds


def test_tasks_that_ran_together_spread_out_and_keep_their_period():
    tasks = [Task(address="/a", uuid=f"uuid {number}") for number in range(200)]
    due = [timetable.next_run(task, TaskState(last_run=THURSDAY)) for task in tasks]
    assert len({iso_at(moment)[:16] for moment in due}) >= 15
    following = timetable.next_run(tasks[0], TaskState(last_run=due[0] + 2))
    assert following - due[0] == pytest.approx(900)


def test_a_full_run_is_occasional():
    task, task_state = Task(address="/a"), TaskState(created=THURSDAY)
    assert not timetable.is_full_due(task, task_state, THURSDAY + 3 * 86400)
    assert timetable.is_full_due(task, task_state, THURSDAY + 11 * 86400)


def test_a_cron_line_does_not_come_again_in_the_hour_that_repeats(monkeypatch):
    monkeypatch.setattr(timetable, "get_localzone", lambda: ZoneInfo("Europe/Lisbon"))
    second_time_round = timestamp("2026-10-25T01:10")
    assert iso_at(timetable.cron_after("30 1 * * *", second_time_round)) == "2026-10-26T01:30:00Z"


def test_a_time_zone_without_a_name_is_reported(sheaf):
    sheaf.environment["TZ"] = "CET-1CEST"
    assert "Europe/" in sheaf.run("tasks", "add", ".", "--cron", "@daily", status=2).stderr


def test_frequent_kicks_do_not_put_off_the_full_run():
    task, task_state = Task(address="/a", uuid="u", period="1d"), TaskState(created=THURSDAY)
    full_runs = 0
    for hour in range(30 * 24):
        task_state.last_run = kicked = THURSDAY + hour * 3600
        due = timetable.next_run(task, task_state)
        if due < kicked + 3600 and timetable.is_full_due(task, task_state, due):
            task_state.last_full, full_runs = due, full_runs + 1
    assert full_runs in (3, 4)
