"""Following a run in the terminal, and reporting its result."""

import asyncio
import sys
import time
from collections.abc import Awaitable
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from sheaf_cli.signals import forgive_cancellation
from sheaf_cli.terminal import harmless, say, show, show_json

if TYPE_CHECKING:
    from harvester.sync.results import PlannedStep, RunProgress, RunResult
    from schedules.model import TaskAdmin

_COUNTERS = ("unretrievable", "bad_format", "unknown_schema", "does_not_validate", "ignored")
_LINE_EVERY = 10
_SHOWN = 20
T = TypeVar("T")


async def follow(admin: "TaskAdmin", task: str, run: str) -> "RunResult":
    """Show a run's progress until it ends, and return its result. Ctrl-C cancels the run."""
    with closing(_ProgressBar(task)) as bar:
        try:
            while (result := await admin.result(run, wait=0.5)).status == "running":
                if result.progress:
                    bar.show(result.progress)
        except asyncio.CancelledError:
            forgive_cancellation()
            bar.close()
            say("Stopping. What was fetched is kept, and the next run goes on from there.")
            await admin.cancel(task)
            result = await admin.result(run, wait=30)
    return result


async def patiently(recognition: Awaitable[T]) -> T:
    """Await the recognition of a source, and say so if that takes long."""
    text = "Still finding out what the source is: its host is slow, or asks for long pauses."
    timer = asyncio.get_running_loop().call_later(_LINE_EVERY, say, text)
    try:
        return await recognition
    finally:
        timer.cancel()


class _ProgressBar:
    """Shows progress as a bar on a terminal, and elsewhere as an occasional line."""

    def __init__(self, task: str) -> None:
        from rich.console import Console
        from rich.live import Live

        self._task = task
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
        self._told = time.monotonic()
        self._stage, self._began, self._done_before = "", 0.0, 0

    def show(self, now: "RunProgress") -> None:
        from rich.columns import Columns
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        line = f"{self._task} ({now.stage}): {now.done} of about {now.total}{self._left(now)}"
        line = f"{line}. {now.note}" if now.note else line
        if sys.stderr.isatty():
            bar = ProgressBar(now.total or None, now.done, width=20)
            self._live.start()
            self._live.update(Columns([bar, Text(harmless(line))]), refresh=True)
        elif time.monotonic() - self._told > _LINE_EVERY:
            self._told = time.monotonic()
            say(line)

    def close(self) -> None:
        self._live.stop()

    def _left(self, now: "RunProgress") -> str:
        """Estimate the time left. Rich's own estimate restarts whenever the total changes."""
        if now.stage != self._stage or now.done < self._done_before:
            self._stage, self._began, self._done_before = now.stage, time.monotonic(), now.done
        if now.done == self._done_before or now.total <= now.done:
            return ""
        each = (time.monotonic() - self._began) / (now.done - self._done_before)
        return f", {timedelta(seconds=round(each * (now.total - now.done)))} left"


def report(result: "RunResult", as_json: bool) -> int:
    """Print a run's result, and return the exit status."""
    if as_json:
        show_json(result)
    else:
        for step in result.plan:
            show(f"{step.action:8}{target(step)}")
        show(f"{result.task}: {summary(result)}")
    for problem in result.errors[:_SHOWN]:
        say(explained(problem.url, problem.reason))
    if len(result.errors) > _SHOWN:
        say(f"'sheaf history {result.task} --errors' lists all {len(result.errors)} problems.")
    if result.held:
        say(
            f"{result.held} removals are held. If they are right: sheaf tasks confirm {result.task}"
        )
        say(f"To keep the documents: sheaf tasks keep {result.task}")
    return int(result.status != "complete")


def summary(result: "RunResult") -> str:
    names = ["added", "updated", "unchanged", "removed"]
    names += [name for name in (*_COUNTERS, "held") if getattr(result, name)]
    counts = ", ".join(f"{getattr(result, name)} {name}" for name in names)
    return f"{result.status}; {counts}; {result.requests} requests"


def target(step: "PlannedStep") -> str:
    return f"{step.url} (to be replaced)" if step.replaced else step.url


def explained(url: str, reason: str) -> str:
    return reason if url in reason or "://" in reason else f"{url}: {reason}"
