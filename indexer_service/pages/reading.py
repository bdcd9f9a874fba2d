"""One document, or a whole thread."""

from fastapi import Request, Response

from indexer_service.pages import shapes
from indexer_service.pages.layout import page_router, render
from indexer_service.routes.access import index_of, viewer_of
from indexer_service.search.model import Found
from indexer_service.search.query import filter_for

router = page_router()


@router.get("/documents/{id:path}")
async def document_page(request: Request, id: str) -> Response:
    return await _show(request, await index_of(request).finder.document(id, viewer_of(request)))


@router.get("/messages/{message_id:path}")
async def message_page(request: Request, message_id: str) -> Response:
    found = await index_of(request).finder.message(message_id, viewer_of(request))
    return await _show(request, found)


@router.get("/threads/{id:path}")
async def thread_page(request: Request, id: str) -> Response:
    thread = await index_of(request).finder.thread(id, viewer_of(request))
    return render(request, "thread.html", thread=thread, shapes=shapes, filter_for=filter_for)


async def _show(request: Request, found: Found) -> Response:
    thread = await index_of(request).finder.thread(found.document.id, viewer_of(request))
    return render(
        request,
        "document.html",
        document=found.document,
        copies=found.copies,
        thread=thread,
        shapes=shapes,
        filter_for=filter_for,
    )
