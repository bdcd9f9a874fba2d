"""The admin pages that add, show, edit, run and remove tasks."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import Request, Response

from harvester.sync.results import RunOptions
from indexer_service.local import LocalIndex
from indexer_service.web.pages.forms import Form, read_owners_form
from indexer_service.web.pages.layout import redirect, render
from indexer_service.web.pages.template_filters import segment
from schedules.api import admin_of
from schedules.local import LocalAdmin
from schedules.model import SiteKick
from schedules.pages import task_form
from schedules.pages.guard import admin_router
from schedules.pages.plot import plot
from sheaf.errors import NotFound, SheafError, Unavailable
from sheaf.server.app import app_of

RUNS_SHOWN = 50
_Action = Callable[[LocalAdmin, str], Awaitable[object]]
_ACTIONS: dict[str, _Action] = {
    "run": lambda admin, name: admin.start(name, RunOptions()),
    "full": lambda admin, name: admin.start(name, RunOptions(full=True)),
    "kick": lambda admin, name: admin.kick(name, SiteKick()),
    "cancel": lambda admin, name: admin.cancel(name),
    "pause": lambda admin, name: admin.change(name, {"state": "paused"}),
    "freeze": lambda admin, name: admin.change(name, {"state": "frozen"}),
    "resume": lambda admin, name: admin.change(name, {"state": "active"}),
}

router = admin_router()


@router.get("")
async def overview(request: Request) -> Response:
    return await _overview(request, {})


@router.post("")
async def add(request: Request) -> Response:
    admin, form = admin_of(request), await read_owners_form(request)
    try:
        inputs = [task_form.ADDRESS, *task_form.ON_ADDING]
        name = (await admin.add(task_form.changes_in(form, inputs)))["name"]
    except SheafError as error:
        return await _overview(request, form, error)
    if not admin.runner.is_busy(name):
        await admin.start(name, RunOptions())
    return _to_task(request, name, "add")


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
        done=done,
    )


@router.get("/tasks/{name}/edit")
async def edit_page(request: Request, name: str) -> Response:
    return _editor(request, name, task_form.form_for(await admin_of(request).task(name)))


@router.post("/tasks/{name}/edit")
async def edit(request: Request, name: str) -> Response:
    admin, form = admin_of(request), await read_owners_form(request)
    try:
        await admin.change(name, task_form.changes_in(form, task_form.EDITABLE))
    except SheafError as error:
        return _editor(request, name, form, error)
    return _to_task(request, name, "edit")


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
    await admin_of(request).remove(name)
    return redirect(request, "/admin")


@router.post("/tasks/{name}/confirm")
async def confirm(request: Request, name: str) -> Response:
    form = await read_owners_form(request)
    await admin_of(request).start(name, RunOptions(confirm=True, shown=form.get("shown", "")))
    return _to_task(request, name, "confirm")


@router.post("/tasks/{name}/{action}")
async def act(request: Request, name: str, action: str) -> Response:
    await read_owners_form(request)
    if action not in _ACTIONS:
        raise NotFound("A task has no such action.")
    await _ACTIONS[action](admin_of(request), name)
    return _to_task(request, name, action)


async def _overview(request: Request, form: Form, error: SheafError | None = None) -> Response:
    tasks = await admin_of(request).tasks()
    return render(
        request,
        "admin/overview.html",
        error.status if error else 200,
        tasks=tasks,
        documents={task["name"]: _documents(request, task["name"]) for task in tasks},
        inputs=task_form.ON_ADDING,
        form=form,
        problem=str(error or ""),
    )


def _editor(request: Request, name: str, form: Form, error: SheafError | None = None) -> Response:
    return render(
        request,
        "admin/edit.html",
        error.status if error else 200,
        name=name,
        sections=task_form.SECTIONS,
        form=form,
        problem=str(error or ""),
    )


def _documents(request: Request, name: str) -> int | None:
    """A task's number of documents. None with a remote index, which may be down."""
    index = app_of(request).optional_part(LocalIndex)
    return index.store.source_totals(name).documents if index else None


def _to_task(request: Request, name: str, done: str) -> Response:
    return redirect(request, f"/admin/tasks/{segment(name)}?done={done}")
