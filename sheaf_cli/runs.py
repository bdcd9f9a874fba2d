"""Following a run in the terminal, and reporting its result."""

import asyncio
import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from sheaf_cli.lifetime import forgive_cancellation
from sheaf_cli.terminal import harmless, say, show, show_json

if TYPE_CHECKING:
    from harvester.results import RunResult
    from schedules.model import Admin

_COUNTERS = (
    "unretrievable",
    "bad_format",
    "unknown_schema",
    "does_not_validate",
    "ignored",
    "held",
)
_LINE_EVERY = 10
_SHOWN = 20


async def follow(admin: "Admin", task: str, run: str) -> "RunResult":
    """Ctrl-C cancels the run."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    on_screen, told = sys.stderr.isatty(), time.monotonic()
    console = Console(stderr=True, quiet=not on_screen)
    with progress.Progress(
        *columns, console=console, transient=True, disable=not on_screen
    ) as bars:
        bar = bars.add_task(harmless(task), total=None)
        try:
            while (result := await admin.result(run, wait=0.5)).status == "running":
                if not (now := result.progress):
                    continue
                label = harmless(f"{task} ({now.stage})")
                if label != bars.tasks[0].description:
                    bars.reset(bar)
                bars.update(bar, description=label, completed=now.done, total=now.total or None)
                if not on_screen and time.monotonic() - told > _LINE_EVERY:
                    told, left = time.monotonic(), bars.tasks[0].time_remaining
                    estimate = f", {timedelta(seconds=left)} left" if left else ""
                    say(f"{label}: {now.done} of about {now.total}{estimate}")
        except asyncio.CancelledError:
            forgive_cancellation()
            say("Stopping. What was fetched is kept, and the next run goes on from there.")
            await admin.cancel(task)
            result = await admin.result(run, wait=30)
    return result


def report(result: "RunResult", as_json: bool) -> int:
    """Gives the exit status."""
    if as_json:
        show_json(result)
    else:
        for step in result.plan:
            show(f"{step.action:8}{step.url}")
        show(f"{result.task}: {summary(result)}")
    for problem in result.errors[:_SHOWN]:
        say(explained(problem.url, problem.reason))
    if len(result.errors) > _SHOWN:
        say(f"'sheaf history {result.task} --errors' lists all {len(result.errors)} problems.")
    if result.status == "held":
        say(
            f"{result.held} removals are held. If they are right: sheaf tasks confirm {result.task}"
        )
    return int(result.status != "complete")


def summary(result: "RunResult") -> str:
    names = ["added", "updated", "unchanged", "removed"]
    names += [name for name in _COUNTERS if getattr(result, name)]
    counts = ", ".join(f"{getattr(result, name)} {name}" for name in names)
    return f"{result.status}; {counts}; {result.requests} requests"


def explained(url: str, reason: str) -> str:
    return reason if url in reason or "://" in reason else f"{url}: {reason}"
