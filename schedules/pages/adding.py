"""The admin pages that add a source: say what it is and how long it takes, and then harvest it."""

import re
from functools import partial
from typing import Any

from fastapi import Request, Response

from harvester.runs.estimate import estimate
from harvester.sync.results import RunOptions
from harvester.task import Task, lacks_scheme
from harvester.visit import Unreachable
from indexer_service.web.pages.forms import Form, read_owners_form
from indexer_service.web.pages.layout import render
from schedules.api import admin_of
from schedules.model import AlreadyHarvested, RecognisedSource
from schedules.pages import task_form
from schedules.pages.guard import admin_router
from schedules.pages.jobs import Outcome, PageJob, in_background, jobs_of
from schedules.pages.tasks import to_task
from schedules.pages.wording import kind_name
from sheaf.errors import SheafError

router = admin_router()


@router.post("")
async def look(request: Request) -> Response:
    admin, form = admin_of(request), await read_owners_form(request)
    job = PageJob("Looking at the source", "Tasks", partial(_refusal, form), can_stop=True)

    async def work() -> Outcome:
        fields = task_form.changes_in(form, [task_form.ADDRESS, *task_form.ON_ADDING])
        typed = fields.get("address", "")
        asked = Task(address=f"https://{typed}" if lacks_scheme(typed) else typed)
        job.status = lambda: admin.sources.pause_of(asked) or "Waiting for its host to answer."
        source = await admin.recognise(fields)
        task = source.task
        job.status = lambda: f"It is {kind_name(task.kind)}. Working out its size."
        found = await estimate(*admin.sources.open(task))
        job.value = source
        values = {"task": task.shown(), "is_public": task.is_public, "estimate": found}
        values |= {"pause": admin.sources.pause_of(task), "job": job}
        return lambda request: _page(request, form, 200, problem="", **values)

    return await in_background(request, job, work, form)


@router.post("/add")
async def add(request: Request) -> Response:
    admin, form = admin_of(request), await read_owners_form(request)
    source = jobs_of(request).value(form.get("job", ""), RecognisedSource)
    try:
        name = (await admin.adopt(source))["name"]
    except AlreadyHarvested as error:  # A double click.
        return to_task(request, error.task, "add")
    if not admin.runner.is_busy(name):
        await admin.start(name, RunOptions())
    return to_task(request, name, "add")


def _refusal(form: Form, request: Request, error: SheafError) -> Response:
    if isinstance(error, AlreadyHarvested):
        return to_task(request, error.task, "known")
    plain = ""
    if isinstance(error, Unreachable) and "start the address with http://" in str(error):
        plain = re.sub(r"(?i)^\s*(?:https://)?", "http://", form["address"], count=1)
    return _page(request, form, error.status, problem=str(error), plain=plain)


def _page(request: Request, form: Form, status: int, /, **values: Any) -> Response:
    values |= {"form": form, "inputs": task_form.ON_ADDING}
    return render(request, "admin/add.html", status, **values)
