"""Decides which tasks need the owner's attention."""

from harvester.sync.results import RunResult
from harvester.task import Task
from harvester.task_store import TaskState
from schedules.timetable import next_run
from sheaf import dates

FAILING_AFTER = 3
OVERDUE_AFTER = 3600


def error_of(task: Task, task_state: TaskState, last: RunResult | None) -> tuple[str, str]:
    """The notification's event ("failing" or "held") and text. Both are empty if all is well."""
    if task.state != "active" or not last:
        return "", ""
    held = advice_on_hold(last) if last.held else ""
    if task_state.failures >= FAILING_AFTER:
        cause = f" {last.errors[0].reason}" if last.errors else ""
        if task_state.hidden:
            cause += " Its documents are hidden until it answers or is frozen."
        failing = f"The last {task_state.failures} runs did not complete.{cause}"
        return "failing", f"{failing} {held}".rstrip()
    return "held" if held else "", held


def advice_on_hold(run: RunResult) -> str:
    return (
        f"{run.held} removals are held: see 'sheaf history {run.task} --errors', "
        f"then 'sheaf tasks confirm {run.task} --run {run.id}'."
    )


def problem_of(task: Task, task_state: TaskState, last: RunResult | None, now: float) -> str:
    """The line for `sheaf tasks check`. Unlike notifications, it reports a single failed run."""
    if sentence := error_of(task, task_state, last)[1]:
        return sentence
    if task.state == "active" and last and last.status in ("failed", "partial"):
        return f"The last run was {last.status}. {last.errors[0].reason if last.errors else ''}"
    due = next_run(task, task_state)
    if due and not task_state.interrupted and now - due > OVERDUE_AFTER:
        return f"A run has been due since {dates.iso_at(due)}: is 'sheaf up' running?"
    return ""
