"""The admin page that lists a task's held documents, and confirms or keeps them."""

from typing import Literal

from fastapi import Request, Response

from harvester.sync.results import RunOptions
from indexer_service.web.pages.forms import read_owners_form
from indexer_service.web.pages.layout import render
from schedules.api import admin_of
from schedules.pages.guard import admin_router
from schedules.pages.held_documents import held_documents
from schedules.pages.runs import ROWS, Offset
from schedules.pages.tasks import to_task

router = admin_router()


@router.get("/tasks/{name}/held")
async def held_page(request: Request, name: str, offset: Offset = 0) -> Response:
    admin = admin_of(request)
    task = await admin.task(name)
    held = await held_documents(admin.index, admin.runner.undecided(name), offset, ROWS)
    return render(request, "admin/held.html", task=task, held=held, offset=offset, rows=ROWS)


@router.post("/tasks/{name}/held/{decision}")
async def decide(request: Request, name: str, decision: Literal["confirm", "keep"]) -> Response:
    admin, form = admin_of(request), await read_owners_form(request)
    only = (form["only"],) if form.get("only") else ()
    confirm, shown = decision == "confirm", form.get("shown", "")
    await admin.start(name, RunOptions(confirm=confirm, keep=not confirm, shown=shown, only=only))
    if only and admin.runner.undecided(name):
        return to_task(request, name, page="/held")
    return to_task(request, name, decision)
