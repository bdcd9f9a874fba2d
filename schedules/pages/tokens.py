"""The admin page for tokens, and its forms for reader tokens."""

from contextlib import suppress

from fastapi import Request, Response

from indexer_service.index import admit_reader, dismiss_reader
from indexer_service.web.pages.forms import Form, lines_in, read_owners_form
from indexer_service.web.pages.layout import redirect, render
from schedules.pages.guard import admin_router, managed_index, optional_admin
from sheaf.errors import BadInput, NotFound, SheafError

router = admin_router()


@router.get("/tokens")
async def list_tokens(request: Request) -> Response:
    return await tokens_page(request, {})


@router.post("/tokens/readers")
async def add_reader(request: Request) -> Response:
    form, index = await read_owners_form(request), await managed_index(request)
    name, groups = form.get("reader", "").strip(), lines_in(form.get("groups", ""))
    try:
        return await tokens_page(
            request, {}, reader=(name, await admit_reader(index, name, groups))
        )
    except BadInput as error:
        return await tokens_page(request, form, error)


@router.post("/tokens/readers/revoke")
async def revoke_reader(request: Request) -> Response:
    form = await read_owners_form(request)
    with suppress(NotFound):  # A double click.
        await dismiss_reader(await managed_index(request), form.get("name", ""))
    return redirect(request, "/admin/tokens")


async def tokens_page(
    request: Request,
    form: Form,
    error: SheafError | None = None,
    *,
    reader: tuple[str, str] | None = None,
    kicker: tuple[str, str] | None = None,
) -> Response:
    """`reader` and `kicker` are the name and secret of a token that has just been made."""
    index, kickers, tasks = await managed_index(request), [], {"": "None"}
    if admin := optional_admin(request):
        kickers = await admin.kick_tokens()
        tasks |= {task.name: task.name for task in admin.task_store.tasks()}
    return render(
        request,
        "admin/tokens.html",
        error.status if error else 200,
        readers=await index.readers(),
        groups={group for record in await index.records() for group in record.groups},
        kickers=kickers,
        tasks=tasks,
        new_reader=reader,
        new_kicker=kicker,
        form=form,
        problem=str(error or ""),
    )
