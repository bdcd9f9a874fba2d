"""The admin pages for the run history and for one run."""

from typing import Annotated

from fastapi import Query, Request, Response

from harvester.sync.results import PlannedStep
from indexer_service.web.pages.layout import render
from schedules.api import admin_of
from schedules.pages.guard import admin_router
from schedules.pages.plot import plot
from schedules.pages.tasks import RUNS_SHOWN

ROWS = 200

router = admin_router()


def _reason(step: PlannedStep) -> str:
    if step.action != "held":
        return ""
    return f"Its {'replacement' if step.replaced else 'removal'} waits to be confirmed."


@router.get("/runs")
async def history_page(request: Request) -> Response:
    history = await admin_of(request).history(None, RUNS_SHOWN)
    return render(request, "admin/history.html", history=history, plot=plot(history))


@router.get("/runs/{id}")
async def run_page(request: Request, id: str, offset: Annotated[int, Query(ge=0)] = 0) -> Response:
    run = await admin_of(request).result(id)
    items = [(problem.url, problem.counter, problem.reason) for problem in run.errors]
    items += [(step.url, step.action, _reason(step)) for step in run.plan]
    return render(request, "admin/run.html", run=run, items=items, offset=offset, rows=ROWS)
