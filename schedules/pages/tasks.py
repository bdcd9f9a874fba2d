"""The admin pages that list, show, run and remove tasks."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import Request, Response

from harvester.sync.results import RunOptions
from indexer_service.local import LocalIndex
from indexer_service.web.pages.forms import read_owners_form
from indexer_service.web.pages.layout import redirect, render
from indexer_service.web.pages.template_filters import segment
from schedules.api import admin_of
from schedules.local import LocalAdmin
from schedules.model import SiteKick, TaskView
from schedules.pages import task_form
from schedules.pages.guard import admin_router
from schedules.pages.held_documents import held_documents
from schedules.pages.plot import plot
from sheaf.errors import NotFound, Unavailable
from sheaf.server.app import app_of

RUNS_SHOWN = 50
_HELD_SHOWN = 5
_Action = Callable[[LocalAdmin, str], Awaitable[object]]
_ACTIONS: dict[str, _Action] = {
    "run": lambda admin, name: _run(admin, name, RunOptions()),
    "full": lambda admin, name: _run(admin, name, RunOptions(full=True)),
    "reparse": lambda admin, name: _run(admin, name, RunOptions(full=True, reparse=True)),
    "release": lambda admin, name: admin.start(name, RunOptions(release=True)),
    "kick": lambda admin, name: admin.kick(name, SiteKick()),
    "cancel": lambda admin, name: admin.cancel(name),
    "pause": lambda admin, name: admin.change(name, {"state": "paused"}),
    "freeze": lambda admin, name: admin.change(name, {"state": "frozen"}),
    "resume": lambda admin, name: admin.change(name, {"state": "active"}),
}

router = admin_router()


@router.get("")
async def overview(request: Request) -> Response:
    tasks = await admin_of(request).tasks()
    documents = {task["name"]: _documents(request, task["name"]) for task in tasks}
    return render(
        request, "admin/overview.html", tasks=tasks, documents=documents, inputs=task_form.ON_ADDING
    )


@router.get("/tasks/{name}")
async def task_page(request: Request, name: str, done: str = "") -> Response:
    admin = admin_of(request)
    task, history = await admin.task(name), await admin.history(name, RUNS_SHOWN)
    return render(
        request,
        "admin/task.html",
        task=task,
        history=history,
        plot=plot(history),
        documents=_documents(request, name),
        held=await held_documents(admin.index, admin.runner.undecided(name), 0, _HELD_SHOWN),
        has_originals=admin.runner.originals.has(name),
        notice=_notice(done, task),
    )


@router.get("/tasks/{name}/remove")
async def removal_page(request: Request, name: str) -> Response:
    admin, documents = admin_of(request), None
    task = await admin.task(name)
    with suppress(Unavailable):
        documents = await admin.documents(name)
    return render(request, "admin/remove.html", task=task, documents=documents)


@router.post("/tasks/{name}/remove")
async def remove(request: Request, name: str) -> Response:
    await read_owners_form(request)
    with suppress(NotFound):  # A double click.
        await admin_of(request).remove(name)
    return redirect(request, "/admin")


@router.post("/tasks/{name}/{action}")
async def act(request: Request, name: str, action: str) -> Response:
    await read_owners_form(request)
    if action not in _ACTIONS:
        raise NotFound("A task has no such action.")
    await _ACTIONS[action](admin_of(request), name)
    return to_task(request, name, action)


def to_task(request: Request, name: str, done: str = "", page: str = "") -> Response:
    return redirect(request, f"/admin/tasks/{segment(name)}{page}{f'?done={done}' * bool(done)}")


async def _run(admin: LocalAdmin, name: str, options: RunOptions) -> None:
    """Start a run, unless a double click or another tab has started such a one."""
    active = admin.runner.active(name)
    if not (active and admin.runner.is_busy(name) and (active.mode == "full" or not options.full)):
        await admin.start(name, options)


def _notice(done: str, task: TaskView) -> str:
    """What an action did, for as long as it is true: Back and Reload bring the same address."""
    running, last, state = task["running"], task["last_run"], task["state"]
    is_cancelled = not running and last and last.status == "cancelled"
    holds, text = {
        "add": (running and not last, "The source was added, and its first run has started."),
        "known": (True, "This task harvests that address already."),
        "edit": (True, "The changes are saved."),
        "same": (True, "Nothing was changed: the task had these values already."),
        "run": (running, "A run has started."),
        "full": (running, "A full run has started."),
        "reparse": (running, "The kept originals are being read again, without any request."),
        "kick": (running, "The task was kicked."),
        "confirm": (running, "A run looks once more, and carries out the removals that stand."),
        "keep": (task["kept"], "The documents are kept."),
        "release": (running, "A run is comparing the kept documents with the source again."),
        "cancel": (is_cancelled, "The run is cancelled. What it had fetched is kept."),
        "pause": (state == "paused", "The task is paused: it has no schedule and takes no kicks."),
        "freeze": (state == "frozen", "The task is frozen: it runs no more, its documents stay."),
        "resume": (state == "active", "The task is active again."),
    }.get(done, (False, ""))
    return text if holds else ""


def _documents(request: Request, name: str) -> int | None:
    """A task's number of documents. None with a remote index, which may be down."""
    index = app_of(request).optional_part(LocalIndex)
    return index.store.source_totals(name).documents if index else None
