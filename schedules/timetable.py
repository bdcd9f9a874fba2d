"""When a task's next run is due."""

import re
import time
import zlib
from datetime import UTC, datetime
from zoneinfo import ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone

from harvester.task import Task
from harvester.task_store import TaskState
from sheaf.errors import BadInput

NEVER = "never"
_CLOCK_SLACK = 60
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)?"
)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def seconds_in(period: str) -> float | None:
    """The seconds in a period such as "15m", or None for "never"."""
    text = period.strip().lower()
    if text == NEVER:
        return None
    match = _DURATION.fullmatch(text)
    seconds = float(match[1]) * _UNITS[(match[2] or "s")[0]] if match else 0
    if not 1 <= seconds <= 3660 * 86400:
        raise BadInput(f"Cannot use the period {period!r}: write 90s, 15m, 6h, 7d or never.")
    return seconds


def cron_after(line: str, moment: float) -> float:
    """A cron line's next time, in the local zone. APScheduler reads cron lines differently."""
    fields = _NICKNAMES.get(line.strip().lower(), line)
    try:
        if len(fields.split()) != 5:
            raise CronSimError("it needs five fields")
        start = datetime.fromtimestamp(moment, UTC).astimezone(get_localzone())
        # In the hour that repeats when clocks go back, cronsim first gives a time that has passed.
        return next(due for one in CronSim(fields, start) if (due := one.timestamp()) > moment)
    except (CronSimError, StopIteration, ValueError) as error:
        cause = str(error) or "it never comes"
    except ZoneInfoNotFoundError:
        cause = "the machine's time zone needs a name, as in TZ=Europe/Lisbon"
    raise BadInput(f"Cannot use the cron line {line!r}: {cause}.")


def is_ahead(moment: float) -> bool:
    """Whether a stored time lies in the future, and so was read from a wrong clock."""
    return moment > time.time() + _CLOCK_SLACK


def next_run(task: Task, task_state: TaskState) -> float | None:
    """When the next run is due, if ever. Any number of missed runs make one overdue run."""
    if task.state != "active" or task.replay:
        return None
    if is_ahead(task_state.last_run or task_state.created):
        is_scheduled = task.cron or seconds_in(task.period) or task_state.interrupted
        return time.time() if is_scheduled else None
    if task.cron:
        due = cron_after(task.cron, task_state.last_run or task_state.created)
    elif not (period := seconds_in(task.period)):
        return None
    elif not task_state.last_run:
        due = task_state.created
    else:
        # Any run postpones the next, but frequent kicks must not postpone a due full run.
        rest = 1 if is_full_due(task, task_state, task_state.last_run) else period / 2
        due = _slot_from(task, period, task_state.last_run + rest)
    return task_state.last_run if task_state.interrupted else due


def is_full_due(task: Task, task_state: TaskState, now: float) -> bool:
    period = seconds_in(task.full_period)
    last = task_state.last_full or task_state.created
    return bool(period and (is_ahead(last) or now >= _slot_from(task, period, last + period / 2)))


def _slot_from(task: Task, period: float, earliest: float) -> float:
    """The task's first slot from `earliest` on. Slots are offset by task, to spread the load."""
    phase = zlib.crc32(task.uuid.encode()) / 2**32 * period
    return earliest + (phase - earliest) % period
