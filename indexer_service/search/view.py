"""The index as one viewer sees it at one moment. Every query passes through here."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from indexer_service.analysis import keys
from indexer_service.analysis.languages import LANGUAGES
from indexer_service.engines.base import EngineSnapshot, RankedRows, SnapshotOutdated
from indexer_service.engines.deadline import check_deadline
from indexer_service.engines.query_tree import EVERYTHING, Node, TagQuery, without
from indexer_service.events import SourceRecord
from indexer_service.meaning.similarity import similarities
from indexer_service.search.disclosure import shown_document
from indexer_service.search.visibility import Viewer, restriction_for
from indexer_service.storage.store import DocumentStore
from sheaf.document import Document
from sheaf.errors import Unavailable

T = TypeVar("T")
_LANGUAGE_TAGS = [keys.tag("stemmed", language) for language in LANGUAGES]
_PAUSES = (0, 0, 0.01, 0.05, 0.2, 0.5, 1)


class View:
    def __init__(self, store: DocumentStore, snapshot: EngineSnapshot, viewer: Viewer) -> None:
        self.viewer = viewer
        self.checkpoint = snapshot.checkpoint
        self.sources = snapshot.checkpoint.sources
        self._store = store
        self._pinned = snapshot
        self._position = snapshot.checkpoint.position
        self._restriction = restriction_for(viewer, self.sources)
        self._outside: tuple[Node, ...] = ()
        self.refresh()

    @property
    def _snapshot(self) -> EngineSnapshot:
        """The engine's snapshot, behind a check of the deadline."""
        check_deadline()
        return self._pinned

    def refresh(self) -> bool:
        """Apply the restrictions made since the snapshot. True if there were any."""
        state, before = self._store.state(), self._restriction
        if state.identity != self.checkpoint.identity:
            raise SnapshotOutdated
        if before and state.position != self._position:
            self._position = state.position
            self.sources = tuple(dict.fromkeys([*self.sources, *self._store.sources()]))
            self._restriction = restriction_for(self.viewer, self.sources)
        self._refused = self._restriction.refused() if self._restriction else ()
        self._refused += self._outside
        return self._restriction != before

    def narrow(self, query: Node) -> None:
        """From now on, find only what also matches this query."""
        self._outside += (without(EVERYTHING, query),)
        self._refused += self._outside[-1:]

    @property
    def signature(self) -> object:
        """A cache key, equal for views that give equal answers."""
        return self.checkpoint, self._restriction, self._outside

    @cached_property
    def records(self) -> dict[str, SourceRecord]:
        """The latest record of each source, by name."""
        return {one.name: one for one in self.sources}

    @cached_property
    def has_duplicates(self) -> bool:
        """Whether the index holds any duplicate, private or not. It only saves work."""
        return bool(self._snapshot.frequent_terms([keys.DUPLICATE], ["tag"]))

    @cached_property
    def languages(self) -> tuple[str, ...]:
        """The languages besides English that the index has stems in. It only saves work."""
        return tuple(one[-2:] for one in self._snapshot.frequent_terms(_LANGUAGE_TAGS, ["tag"]))

    def find(self, query: Node, limit: int, offset: int = 0, by: str | None = None) -> RankedRows:
        return self._snapshot.find(without(query, *self._refused), limit, offset, by)

    def count(self, query: Node) -> int:
        return self._snapshot.count(without(query, *self._refused))

    def numbers(self, query: Node, *names: str) -> list[tuple[Any, ...]]:
        return self._snapshot.numbers(without(query, *self._refused), names)

    def term_counts(self, query: Node, name: str, limit: int) -> list[tuple[Any, int]]:
        return self._snapshot.term_counts(without(query, *self._refused), name, limit)

    def might_hold(self, terms: Sequence[str], fields: Sequence[str], times: int = 1) -> list[str]:
        """The terms that the index holds, private ones too: count each before showing it."""
        return self._snapshot.frequent_terms(terms, fields, times)

    def similar_terms(self, term: str, fields: Sequence[str], slips: int) -> dict[str, int]:
        """Terms near a term, with frequencies that include private documents: count them again."""
        return self._snapshot.similar_terms(term, fields, slips)

    def surely_holds(self, places: Sequence[tuple[str, str]], times: int) -> set[tuple[str, str]]:
        """The fields and terms that `times` documents have, even if all unseen ones have them."""
        counts, times = self._snapshot.frequencies(places), times + self._sizes[1]
        return {place for place in places if counts[place] >= times}

    @property
    def size(self) -> int:
        """About how many documents the viewer may see."""
        return self._sizes[0] - self._sizes[1]

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """How many entries there are, and at most how many of them the viewer may not see."""
        tags = [*EVERYTHING.tags]
        if restriction := self._restriction:
            tags += [keys.RESTRICTED, *(keys.tag("source", s) for s in restriction.closed_sources)]
        counts = self._snapshot.frequencies([("tag", one) for one in tags])
        return counts["tag", tags[0]], sum(counts["tag", one] for one in tags[1:])

    def similarities(self, text: str, rows: Sequence[int]) -> dict[int, float]:
        """How near in meaning found rows are to a text. Rows without a vector are left out."""
        check_deadline()
        return similarities(self._store, text, rows)

    def documents(self, rows: Sequence[int]) -> dict[int, Document]:
        """The rows' documents, in order and not yet masked."""
        found = self.remaining(rows)
        if len(found) < len(rows):
            raise SnapshotOutdated
        return found

    def remaining(self, rows: Sequence[int]) -> dict[int, Document]:
        check_deadline()
        found = self._store.by_rows(rows) if rows else {}
        return {
            row: found[row]
            for row in rows
            if row in found and (not self._restriction or self._restriction.admits(found[row]))
        }

    def tagged(self, *tags: str, limit: int) -> dict[int, Document]:
        """The documents with any of the tags, oldest first."""
        return self.documents(self.find(TagQuery(tags), limit, by="oldest").rows)

    def by_id(self, id: str) -> dict[int, Document]:
        return self.tagged(keys.tag("id", id), limit=1)

    def by_message_id(self, message_id: str) -> dict[int, Document]:
        return self.tagged(keys.tag("key", keys.message_key(message_id)), limit=1)

    def former_urls(self, id: str) -> list[str]:
        """The earlier URLs of a document that was found."""
        return self._store.former_urls(id)

    def formerly_at(self, page: int, limit: int) -> list[Document]:
        """The documents that a page of an archive once held, each with the URL that it had."""
        if not (urls := dict(self._store.formerly_at(page, limit))):
            return []
        found = self.tagged(*(keys.tag("id", id) for id in urls), limit=limit)
        return [replace(one, url=urls[one.id]) for one in found.values()]

    def shown(self, document: Document) -> Document:
        check_deadline()
        return shown_document(self, document)


def with_view(
    store: DocumentStore,
    snapshot: Callable[[], EngineSnapshot],
    viewer: Viewer,
    question: Callable[[View], T],
) -> T:
    """Answer a question from a view, and again if a source was closed to the viewer meanwhile."""
    for pause in _PAUSES:
        check_deadline()
        with suppress(SnapshotOutdated):
            view = View(store, snapshot(), viewer)
            answer = question(view)
            if not view.refresh():
                return answer
        time.sleep(pause)
    raise Unavailable("The search index is behind the documents: try again shortly.")
