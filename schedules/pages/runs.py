"""The admin pages for the run history and for one run."""

from typing import Annotated

from fastapi import Query, Request, Response

from indexer_service.web.pages.layout import render
from schedules.api import admin_of
from schedules.pages.guard import admin_router
from schedules.pages.held_documents import held_documents
from schedules.pages.plot import plot
from schedules.pages.tasks import RUNS_SHOWN

ROWS = 200
Offset = Annotated[int, Query(ge=0)]

router = admin_router()


@router.get("/runs")
async def history_page(request: Request) -> Response:
    history = await admin_of(request).history(None, RUNS_SHOWN)
    return render(request, "admin/history.html", history=history, plot=plot(history))


@router.get("/runs/{id}")
async def run_page(request: Request, id: str, offset: Offset = 0) -> Response:
    admin = admin_of(request)
    run = await admin.result(id)
    steps = [step for step in run.plan if step.action == "held"]
    urls = {step.url for step in steps}
    items = [(one.url, one.counter, one.reason) for one in run.errors if one.url not in urls]
    items += [(step.url, step.action, "") for step in run.plan if step.action != "held"]
    held = await held_documents(admin.index, steps, offset, ROWS)
    return render(
        request, "admin/run.html", run=run, items=items, held=held, offset=offset, rows=ROWS
    )
