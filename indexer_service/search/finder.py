"""Answers for one viewer: the engine finds rows, and the store supplies their documents."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

from indexer_service.replica import Replica
from indexer_service.search import exports
from indexer_service.search.answers import results_of
from indexer_service.search.duplicates import copies_of, once_each
from indexer_service.search.effort import check_effort
from indexer_service.search.facets import months_of, sources_of
from indexer_service.search.meaning import Meaning, checked_query
from indexer_service.search.model import (
    Bucket,
    Format,
    Found,
    Results,
    Search,
    SourceSummary,
    Thread,
)
from indexer_service.search.streaming import Pages, distinct_urls, pages_of
from indexer_service.search.tantivy_engine import TantivyEngine
from indexer_service.search.threads import Threads
from indexer_service.search.tree import Node
from indexer_service.search.view import View, with_view
from indexer_service.search.visibility import Viewer
from indexer_service.search.words import whole_words
from indexer_service.search.workers import Job, Workers
from sheaf.document import Document
from sheaf.errors import NotFound
from sheaf.turns import in_turns

T = TypeVar("T")
_TURN = 0.02


class Finder:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._workers = Workers(replica.store.path.parent)
        self._sources: dict[Viewer, tuple[object, list[SourceSummary]]] = {}

    async def search(self, search: Search, viewer: Viewer) -> Results:
        engine = self._replica.engine
        # An engine in another process is mostly waited for, which threads do better.
        if isinstance(engine, TantivyEngine) and (
            results := await self._workers.answer(Job(search, viewer, engine.position))
        ):
            return results
        started = time.monotonic()
        results = await self.ask(viewer, lambda view: results_of(view, search))
        self._workers.note_own_work(time.monotonic() - started)
        return results

    async def document(self, id: str, viewer: Viewer) -> Found:
        return await self.ask(viewer, lambda view: _found(view, view.by_id(id)))

    async def message(self, message_id: str, viewer: Viewer) -> Found:
        """The oldest post with that Message-ID."""
        return await self.ask(viewer, lambda view: _found(view, view.by_message_id(message_id)))

    async def thread(self, id: str, viewer: Viewer) -> Thread:
        """The whole thread of any of its posts."""
        return await self.ask(viewer, lambda view: Threads(view).thread(_some(view.by_id(id))))

    async def months(self, query: str, viewer: Viewer) -> list[Bucket]:
        """Each month that has matches, oldest first."""
        return await self.ask(
            viewer, lambda view: months_of(view, once_each(view, Meaning(view, query).node))
        )

    async def sources(self, viewer: Viewer) -> list[SourceSummary]:
        """Those with a document that the viewer may see."""

        def summarise(view: View) -> list[SourceSummary]:
            # It takes a pass over every document, so it is kept until the next write.
            known = self._sources.get(viewer)
            if not known or known[0] != view.signature:
                known = self._sources[viewer] = view.signature, sources_of(view)
            return known[1]

        return await self.ask(viewer, summarise)

    async def export(self, query: str, viewer: Viewer) -> AsyncIterator[Document]:
        """Every match, oldest first, with each of its copies."""
        pages = await self._matches(viewer, lambda view: Meaning(view, query).node)
        shown = ([*map(view.shown, page)] for view, page in pages)
        async for page in in_turns(shown, _TURN):
            for document in page:
                yield document

    async def download(
        self, query: str, format: Format, viewer: Viewer, *, any_word: bool = False
    ) -> AsyncIterator[bytes]:
        """The export as a file. A query that is refused raises before the first byte."""
        pages = await self._matches(
            viewer, lambda view: Meaning(view, query, any_word=any_word).node
        )

        def chunks() -> Iterator[bytes]:
            yield exports.opening(format)
            yield from (exports.rendered(view, page, format) for view, page in pages)

        return in_turns(chunks(), _TURN)

    async def url_pages(self, typed: str, viewer: Viewer) -> AsyncIterator[list[str]]:
        """Every URL whose keywords, title or text hold all the words, split on + and space."""

        def query_in(view: View) -> Node:
            query = whole_words(checked_query(typed), sees_addresses=viewer.is_known)
            check_effort(view, typed, query)
            return query

        return in_turns(distinct_urls(await self._matches(viewer, query_in)), _TURN)

    async def ask(
        self, viewer: Viewer, question: Callable[[View], T], *, unlimited: bool = False
    ) -> T:
        """Answer from one view, in a thread. `unlimited` is for the owner's own planning."""
        return await asyncio.to_thread(self._answer, viewer, question)

    def _answer(self, viewer: Viewer, question: Callable[[View], T]) -> T:
        replica = self._replica
        return with_view(replica.store, lambda: replica.engine.snapshot(), viewer, question)

    async def _matches(self, viewer: Viewer, query_in: Callable[[View], Node]) -> Pages:
        def ask() -> tuple[View, Node]:
            return self._answer(viewer, lambda view: (view, query_in(view)))

        return pages_of(*await asyncio.to_thread(ask), again=ask)


def _some(documents: dict[int, Document]) -> dict[int, Document]:
    if not documents:
        raise NotFound("There is no such document, or it is not public.")
    return documents


def _found(view: View, documents: dict[int, Document]) -> Found:
    [document] = _some(documents).values()
    return Found(view.shown(document), copies_of(view, document))
