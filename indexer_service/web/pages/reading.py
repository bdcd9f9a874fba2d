"""One document, a whole thread, or a day of a chat."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Annotated, Any

from fastapi import Query, Request, Response
from msgspec.structs import replace

from indexer_service.analysis.chats import is_chat, log_place
from indexer_service.analysis.languages import language_of
from indexer_service.search.attachments import KeptFiles
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.listings import log_extract, month_place, thread_neighbours
from indexer_service.search.model import DocumentThread, FoundDocument
from indexer_service.search.old_links import with_live_links, with_main_link
from indexer_service.search.parser import TextClause, filter_for
from indexer_service.search.snippets import Highlighter
from indexer_service.search.speakers import best_line, lines_of
from indexer_service.search.threads import MAX_POSTS, ThreadBuilder
from indexer_service.search.view import View
from indexer_service.storage.originals import OriginalStore
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.pages import document_view
from indexer_service.web.pages.layout import layout_of, page_router, render
from indexer_service.web.pages.old_links import with_local_links
from indexer_service.web.pages.record_view import RecordView
from sheaf import fields
from sheaf.document import Document
from sheaf.errors import BadInput, NotFound
from sheaf.mailtext import split_own

THREAD_PAGE = 200
"""Posts on one page. Its outline lists the `MAX_POSTS` around them, a multiple of this."""
MAX_THREAD_TEXT = 2_000_000
"""Characters on one page. Later posts are only linked to."""
DAY_PAGE = 60
"""Conversations on one page of a day's log."""

router = page_router()


class SearchedWords:
    """What a page marks of the query that led to it. A query that cannot be read marks nothing."""

    def __init__(self, view: View, query: str) -> None:
        self._words: list[TextClause] = []
        self._nicks: list[str] = []
        with suppress(BadInput):
            compiler = QueryCompiler(view, query, "auto")
            self._words, self._nicks = compiler.highlighted, compiler.nicks

    def highlighter(self, document: Document) -> Highlighter:
        if not self._words:
            return Highlighter([])
        return Highlighter(self._words, language_of(document.title, split_own(document.text)[0]))

    def line_in(self, chat: Document) -> int | None:
        """The number of the line that matches best, from 1."""
        best = best_line(lines_of(chat.text, self._nicks), self.highlighter(chat))
        return None if best is None else best + 1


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
    return await _render(request, "thread.html", lambda view: thread_values(view, thread, id, page))


@router.get("/days/{id:path}")
async def day_page(request: Request, id: str) -> Response:
    """The log of the day in which a conversation begins."""
    return await _render(request, "day.html", lambda view: day_values(view, id))


def document_values(view: View, found: FoundDocument, thread: DocumentThread) -> dict[str, Any]:
    document = with_main_link(view, found.document)
    return {
        "document": document,
        "copies": with_live_links(view, found.copies),
        "thread": thread,
        "authors": _authors_in(thread),
        "month": month_place(view, document),
        "log": log_extract(view, document.id, 1) if is_chat(document) else None,
        "original": document_view.original_url(document),
    }


def thread_values(
    view: View,
    thread: DocumentThread,
    id: str,
    page: int | None,
    threads: ThreadBuilder | None = None,
) -> dict[str, Any]:
    ids = [post.document.id for post in thread.posts]
    page = page or (thread.offset + ids.index(id)) // THREAD_PAGE + 1
    if not (shown := thread.posts[(page - 1) * THREAD_PAGE - thread.offset :][:THREAD_PAGE]):
        raise NotFound("The thread has no such page.")
    sizes = accumulate(len(post.document.text) for post in shown)
    return {
        "thread": thread,
        "asked": id,
        "authors": _authors_in(thread),
        "neighbours": thread_neighbours(view, id, threads or ThreadBuilder(view)),
        "shown": [replace(post, document=with_main_link(view, post.document)) for post in shown],
        "on_page": {post.document.id for post in shown},
        "in_full": sum(size <= MAX_THREAD_TEXT for size in sizes),
        "page": page,
        "pages": math.ceil(thread.total / THREAD_PAGE),
    }


def day_values(view: View, id: str) -> dict[str, Any]:
    log = log_extract(view, id, DAY_PAGE)
    asked = next(one for one in log.conversations if one.id == id)
    log.conversations = [with_main_link(view, one) for one in log.conversations]
    return {
        "log": log,
        "asked": asked,
        "place": log_place(asked),
        "month": month_place(view, asked),
    }


def reading_values(view: View, query: str, originals: OriginalStore) -> dict[str, Any]:
    """What every template that shows texts needs."""
    return {
        "shapes": document_view,
        "filter_for": filter_for,
        "fields": fields,
        "record_view": RecordView,
        "q": query,
        "kept": KeptFiles(view, originals),
        "searched": SearchedWords(view, query),
    }


async def _show(request: Request, found: FoundDocument) -> Response:
    thread = await index_of(request).searcher.thread(found.document.id, viewer_of(request))
    return await _render(
        request, "document.html", lambda view: document_values(view, found, thread)
    )


def _authors_in(thread: DocumentThread) -> dict[str, str]:
    return {post.document.id: post.document.author for post in thread.posts}


async def _render(
    request: Request, template: str, values_in: Callable[[View], dict[str, Any]]
) -> Response:
    """Render on a search thread, since a long text can take a second."""

    def answer(view: View) -> Response:
        query, originals = request.query_params.get("q", ""), index_of(request).replica.originals
        values = values_in(view) | reading_values(view, query, originals)
        relink = partial(with_local_links, view, layout_of(request).root)
        return render(request, template, relink=relink, **values)

    return await index_of(request).searcher.ask(viewer_of(request), answer)
