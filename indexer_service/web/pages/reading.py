"""One document, or a whole thread."""

import math
from itertools import accumulate
from typing import Annotated, Any

from fastapi import Query, Request, Response

from indexer_service.search.model import FoundDocument
from indexer_service.search.parser import filter_for
from indexer_service.search.threads import MAX_POSTS
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.pages import document_view
from indexer_service.web.pages.layout import page_router, render
from indexer_service.web.pages.record_view import RecordView
from sheaf import fields
from sheaf.errors import NotFound

THREAD_PAGE = 200
"""Posts on one page. Its outline lists the `MAX_POSTS` around them, a multiple of this."""
MAX_THREAD_TEXT = 2_000_000
"""Characters on one page. Later posts are only linked to."""

router = page_router()


@router.get("/documents/{id:path}")
async def document_page(request: Request, id: str) -> Response:
    return await _show(request, await index_of(request).searcher.document(id, viewer_of(request)))


@router.get("/messages/{message_id:path}")
async def message_page(request: Request, message_id: str) -> Response:
    found = await index_of(request).searcher.message(message_id, viewer_of(request))
    return await _show(request, found)


@router.get("/threads/{id:path}")
async def thread_page(
    request: Request, id: str, page: Annotated[int | None, Query(ge=1, le=10**7)] = None
) -> Response:
    """One page of a thread: without a number, the one that holds the post."""
    offset = (page - 1) * THREAD_PAGE // MAX_POSTS * MAX_POSTS if page else None
    thread = await index_of(request).searcher.thread(id, viewer_of(request), offset)
    ids = [post.document.id for post in thread.posts]
    page = page or (thread.offset + ids.index(id)) // THREAD_PAGE + 1
    if not (shown := thread.posts[(page - 1) * THREAD_PAGE - thread.offset :][:THREAD_PAGE]):
        raise NotFound("The thread has no such page.")
    sizes = accumulate(len(post.document.text) for post in shown)
    return await _render(
        request,
        "thread.html",
        thread=thread,
        asked=id,
        shown=shown,
        on_page={post.document.id for post in shown},
        in_full=sum(size <= MAX_THREAD_TEXT for size in sizes),
        page=page,
        pages=math.ceil(thread.total / THREAD_PAGE),
    )


async def _show(request: Request, found: FoundDocument) -> Response:
    document, copies = found.document, found.copies
    thread = await index_of(request).searcher.thread(document.id, viewer_of(request))
    return await _render(request, "document.html", document=document, copies=copies, thread=thread)


async def _render(request: Request, template: str, **values: Any) -> Response:
    """Render on a search thread, since a long text can take a second."""
    values |= {"shapes": document_view, "filter_for": filter_for, "fields": fields}
    values["record_view"] = RecordView
    searcher = index_of(request).searcher
    return await searcher.run(viewer_of(request), lambda: render(request, template, **values))
