"""Answers for one viewer: the engine finds rows, and the store supplies their documents."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from msgspec import json

from indexer_service.engines.deadline import QueryDeadline, QueryTooSlow
from indexer_service.engines.query_tree import NOTHING, Node, RowsQuery
from indexer_service.engines.tantivy.engine import TantivyEngine
from indexer_service.replica import Replica
from indexer_service.search.compiler import QueryCompiler, checked_query, matches_of
from indexer_service.search.cost import check_cost
from indexer_service.search.duplicates import copies_of
from indexer_service.search.facets import sources_of
from indexer_service.search.model import (
    CountRequest,
    DocumentThread,
    Format,
    FoundDocument,
    Match,
    MatchCounts,
    SearchRequest,
    SearchResults,
    SourceSummary,
)
from indexer_service.search.ranking import whole_words
from indexer_service.search.results import results_of
from indexer_service.search.streaming import Pages, batches_of, distinct_urls, pages_of
from indexer_service.search.threads import ThreadBuilder, shown_in_place
from indexer_service.search.view import View, with_view
from indexer_service.search.visibility import ANONYMOUS, Viewer
from indexer_service.search.workers import SearchJob, SearchWorkers
from sheaf.concurrency import CLIENT_HAS_LEFT, iterate_in_thread
from sheaf.document import Document
from sheaf.errors import NotFound, Unavailable

if TYPE_CHECKING:
    from indexer_service.search.listings import LogExtract

T = TypeVar("T")
VISITOR_SECONDS: float = 15
OWNER_SECONDS: float = 50
"""Less than a command waits for its server."""
VISITOR_THREADS = 16
HEALTH_SECONDS: float = 5
_OWNER_THREADS = 6
_TURN = 0.02
_decode_results = json.Decoder(SearchResults).decode


class Searcher:
    """Runs the searches and exports of every interface, each within its viewer's deadline.

    What a search does not need is imported late, so that `sheaf search` starts sooner.
    """

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._workers = SearchWorkers(replica.store.path.parent)
        # Separate pools, so that visitors cannot starve the owner, nor searches starve asyncio.
        self._visitor_threads = ThreadPoolExecutor(VISITOR_THREADS, "visitor")
        self._owner_threads = ThreadPoolExecutor(_OWNER_THREADS, "owner")
        self._probe: asyncio.Task[int] | None = None
        self._sources: dict[Viewer, tuple[object, list[SourceSummary]]] = {}

    async def search(self, search: SearchRequest, viewer: Viewer) -> SearchResults:
        return _decode_results(await self.search_as_json(search, viewer))

    async def search_as_json(self, search: SearchRequest, viewer: Viewer) -> bytes:
        engine, deadline = self._replica.engine, _deadline_for(viewer)
        # An engine in another process is mostly waited for, which threads do better.
        if isinstance(engine, TantivyEngine):
            job = SearchJob(search, viewer, engine.position, deadline.seconds_left)
            if results := await self._workers.answer(job, deadline):
                return results
        started = time.monotonic()
        try:
            return await self._ask(
                viewer, lambda view: json.encode(results_of(view, search)), deadline
            )
        finally:
            self._workers.note_own_work(time.monotonic() - started)

    async def count(self, asked: CountRequest, viewer: Viewer) -> MatchCounts:
        from indexer_service.search.counts import counts_of

        return await self.ask(viewer, lambda view: counts_of(view, asked))

    async def conversation(self, id: str, viewer: Viewer) -> "LogExtract":
        from indexer_service.search.listings import log_extract

        return await self.ask(viewer, lambda view: log_extract(view, id, 1))

    async def document(self, id: str, viewer: Viewer) -> FoundDocument:
        return await self.ask(viewer, lambda view: _found(view, view.by_id(id)))

    async def original(self, id: str, viewer: Viewer) -> tuple[bytes, str] | None:
        """A document's kept mail or page, with its media type."""
        from indexer_service.search.originals import original_file

        def read(view: View) -> tuple[bytes, str] | None:
            return original_file(self._replica, view, *_some(view.by_id(id)).values())

        return await self.ask(viewer, read)

    async def message(self, message_id: str, viewer: Viewer) -> FoundDocument:
        """The oldest post with that Message-ID."""
        return await self.ask(viewer, lambda view: _found(view, view.by_message_id(message_id)))

    async def thread(
        self, id: str, viewer: Viewer, offset: int | None = None, limit: int | None = None
    ) -> DocumentThread:
        """A page of the thread of the post with that id: without an offset, the post's own."""
        return await self.ask(
            viewer, lambda view: ThreadBuilder(view).thread(_some(view.by_id(id)), offset, limit)
        )

    async def sources(self, viewer: Viewer) -> list[SourceSummary]:
        """A summary of each source that has a document that the viewer may see."""

        def summarise(view: View) -> list[SourceSummary]:
            # It takes a pass over every document, so it is kept until the next write.
            known = self._sources.get(viewer)
            if not known or known[0] != view.signature:
                known = self._sources[viewer] = view.signature, sources_of(view)
            return known[1]

        return await self.ask(viewer, summarise)

    async def export(self, query: str, viewer: Viewer) -> AsyncIterator[Document]:
        """Every match as it is stored, oldest first, with each of its copies."""
        pages = await self._matches(viewer, lambda view: QueryCompiler(view, query).node)
        shown = ([*map(view.shown, page.values())] for view, page in pages)
        async for page in self._stream(viewer, shown):
            for document in page:
                yield document

    async def download(
        self,
        query: str,
        format: Format,
        viewer: Viewer,
        *,
        match: Match = "all",
        threads: bool = False,
        lines: bool = False,
    ) -> AsyncIterator[bytes]:
        """The export as a file. A query that is refused raises before the first byte."""
        from indexer_service.search import exports

        exports.check_format(format, lines=lines)
        pages = await self._matches(viewer, lambda view: exported(view, query, match, threads))
        return self._stream(viewer, exports.chunks_of(self._replica, pages, format, lines=lines))

    async def url_pages(self, typed: str, viewer: Viewer) -> AsyncIterator[list[str]]:
        """Every URL whose keywords, title or text hold all the words, split on + and space."""

        def query_in(view: View) -> Node:
            query = whole_words(checked_query(typed), sees_addresses=viewer.is_known)
            check_cost(view, typed, query)
            return query

        return self._stream(viewer, distinct_urls(await self._matches(viewer, query_in)))

    async def ask(
        self, viewer: Viewer, question: Callable[[View], T], *, unlimited: bool = False
    ) -> T:
        """Answer from one view, in a thread. `unlimited` is for the owner's own planning."""
        deadline = QueryDeadline(math.inf) if unlimited else _deadline_for(viewer)
        return await self._ask(viewer, question, deadline)

    async def run(self, viewer: Viewer, work: Callable[[], T]) -> T:
        """Do other slow work for a viewer, such as rendering a page, on the search threads."""
        return await self._run(viewer, work, _deadline_for(viewer))

    async def check_health(self) -> None:
        """Raise Unavailable unless a visitor's simplest query is answered promptly."""
        if not self._probe or self._probe.done():
            probe = self._ask(
                ANONYMOUS, lambda view: view.count(NOTHING), QueryDeadline(HEALTH_SECONDS)
            )
            self._probe = asyncio.create_task(probe)
        try:
            await asyncio.shield(self._probe)
        except QueryTooSlow:
            raise Unavailable(f"Searches wait for over {HEALTH_SECONDS:g} s.") from None

    async def _ask(
        self, viewer: Viewer, question: Callable[[View], T], deadline: QueryDeadline
    ) -> T:
        return await self._run(viewer, lambda: self._answer(viewer, question), deadline)

    async def _run(self, viewer: Viewer, work: Callable[[], T], deadline: QueryDeadline) -> T:
        started = self._threads_for(viewer).submit(deadline.run, work)
        return await deadline.wait(asyncio.wrap_future(started))

    def _stream(self, viewer: Viewer, steps: Iterator[T]) -> AsyncIterator[T]:
        timed = _deadline_for(viewer, is_export=True).for_each(steps)
        return iterate_in_thread(timed, _TURN, self._threads_for(viewer))

    def _threads_for(self, viewer: Viewer) -> ThreadPoolExecutor:
        return self._owner_threads if viewer.is_owner else self._visitor_threads

    def _answer(self, viewer: Viewer, question: Callable[[View], T]) -> T:
        replica = self._replica
        return with_view(replica.store, lambda: replica.engine.snapshot(), viewer, question)

    async def _matches(self, viewer: Viewer, query_in: Callable[[View], Node]) -> Pages:
        def ask() -> tuple[View, Node]:
            return self._answer(viewer, lambda view: (view, query_in(view)))

        first = await self._run(viewer, ask, _deadline_for(viewer, is_export=True))
        return pages_of(*first, again=ask)


def exported(view: View, query: str, match: Match = "all", threads: bool = False) -> Node:
    """The query for an export: the matches, and with `threads` the rest of their threads."""
    matches = matches_of(view, query, match)
    if not (threads and query.strip()):
        return matches
    rows: set[int] = set()
    for batch in batches_of(view, matches):
        unseen = {row: one for row, one in batch.items() if row not in rows}
        rows.update(unseen, ThreadBuilder(view).around(unseen))
    return RowsQuery(tuple(rows))


def _deadline_for(viewer: Viewer, *, is_export: bool = False) -> QueryDeadline:
    owners = math.inf if is_export else OWNER_SECONDS
    return QueryDeadline(owners if viewer.is_owner else VISITOR_SECONDS, CLIENT_HAS_LEFT.get())


def _some(documents: dict[int, Document]) -> dict[int, Document]:
    if not documents:
        raise NotFound("There is no such document, or it is not public.")
    return documents


def _found(view: View, documents: dict[int, Document]) -> FoundDocument:
    [(row, document)] = _some(documents).items()
    place = ThreadBuilder(view).places(documents)[row] if document.is_post else None
    return FoundDocument(shown_in_place(view, document, place), copies_of(view, document))
