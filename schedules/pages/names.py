"""The admin page for the mailmap, which joins or parts the names and addresses of authors."""

from fastapi import Request, Response

from indexer_service.index import set_mailmap
from indexer_service.search.model import CountRequest
from indexer_service.web.pages.forms import read_owners_form
from indexer_service.web.pages.layout import redirect, render
from schedules.pages.guard import admin_router, managed_index
from sheaf.errors import BadInput, Conflict, TooLarge
from sheaf.server.app import MAX_BODY
from sheaf.tokens import fingerprint

_PERSONS = 30

router = admin_router()


@router.get("/names")
async def names_page(request: Request, saved: str = "") -> Response:
    text = await (await managed_index(request)).mailmap()
    return await _page(request, text, fingerprint(text), is_saved=saved == fingerprint(text))


@router.post("/names")
async def save(request: Request) -> Response:
    form, index = await read_owners_form(request, MAX_BODY), await managed_index(request)
    text, stored = form.get("mailmap", "").replace("\r\n", "\n"), await index.mailmap()
    try:
        if form.get("shown") != fingerprint(stored) and text.strip() != stored.strip():
            raise Conflict(
                "The mailmap was changed elsewhere after this page was opened: "
                "open it in another tab to compare, or save again to replace it."
            )
        await set_mailmap(index, text)
    except (BadInput, Conflict, TooLarge) as error:
        return await _page(request, text, fingerprint(stored), error.status, str(error))
    return redirect(request, f"/admin/names?saved={fingerprint(await index.mailmap())}")


async def _page(
    request: Request,
    text: str,
    shown: str,
    status: int = 200,
    problem: str = "",
    *,
    is_saved: bool = False,
) -> Response:
    counts = await (await managed_index(request)).count(CountRequest(by="author", limit=_PERSONS))
    return render(
        request,
        "admin/names.html",
        status,
        text=text,
        shown=shown,
        problem=problem,
        is_saved=is_saved,
        persons=counts.rows,
    )
