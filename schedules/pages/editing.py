"""The admin page that edits a task."""

from collections.abc import Sequence

from fastapi import Request, Response

from indexer_service.web.pages.forms import Form, read_owners_form
from indexer_service.web.pages.layout import render
from schedules.api import admin_of
from schedules.model import EditNote
from schedules.pages import task_form
from schedules.pages.guard import admin_router
from schedules.pages.jobs import Outcome, PageJob, in_background
from schedules.pages.tasks import to_task
from sheaf.errors import SheafError

router = admin_router()


@router.get("/tasks/{name}/edit")
async def edit_page(request: Request, name: str) -> Response:
    return _editor(request, name, task_form.form_for(await admin_of(request).task(name)))


@router.post("/tasks/{name}/edit")
async def edit(request: Request, name: str) -> Response:
    admin, form = admin_of(request), await read_owners_form(request)
    old = admin.task_store.task(name)

    async def work() -> Outcome:
        view = await admin.change(name, task_form.changes_in(form, task_form.EDITABLE))
        is_changed = admin.task_store.task(name) != old
        if notes := view["notes"]:
            saved = task_form.form_for(view)
            return lambda request: _editor(request, name, saved, notes=notes, is_changed=is_changed)
        return lambda request: to_task(request, name, "edit" if is_changed else "same")

    job = PageJob(f"Saving {name}", "Tasks", lambda again, error: _editor(again, name, form, error))
    job.status = lambda: admin.sources.pause_of(old) or "A new address is checked first."
    return await in_background(request, job, work, form)


def _editor(
    request: Request,
    name: str,
    form: Form,
    error: SheafError | None = None,
    *,
    notes: Sequence[EditNote] = (),
    is_changed: bool = False,
) -> Response:
    return render(
        request,
        "admin/edit.html",
        error.status if error else 200,
        name=name,
        sections=task_form.SECTIONS,
        form=form,
        problem=str(error or ""),
        notes=notes,
        is_changed=is_changed,
    )
