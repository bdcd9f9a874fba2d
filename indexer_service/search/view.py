"""The index as one viewer sees it at one moment. Every query passes through here."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from indexer_service.analysis import keys
from indexer_service.analysis.languages import LANGUAGES
from indexer_service.analysis.stemming import stems_of
from indexer_service.analysis.summary import DocumentSummary
from indexer_service.engines.base import EngineSnapshot, RankedRows, SnapshotOutdated
from indexer_service.engines.deadline import check_deadline
from indexer_service.engines.query_tree import EVERYTHING, Node, TagQuery, without
from indexer_service.events import SourceRecord
from indexer_service.meaning.similarity import similarities
from indexer_service.search.disclosure import shown_document
from indexer_service.search.persons import PersonDirectory
from indexer_service.search.visibility import Viewer, VisibilityFilter, restriction_for
from indexer_service.storage.store import DocumentStore
from sheaf.document import Document
from sheaf.errors import Unavailable
from sheaf.urlkeys import keys_in

T = TypeVar("T")
_LANGUAGE_TAGS = [keys.tag("stemmed", language) for language in LANGUAGES]
_PAUSES = (0, 0, 0.01, 0.05, 0.2, 0.5, 1)
_UNLESS_OUTDATED = suppress(SnapshotOutdated)
_REMEMBERED = 30_000
_memories: WeakKeyDictionary[EngineSnapshot, dict[object, Any]] = WeakKeyDictionary()


class View:
    def __init__(self, store: DocumentStore, snapshot: EngineSnapshot, viewer: Viewer) -> None:
        self.viewer = viewer
        self.checkpoint = snapshot.checkpoint
        self.sources = snapshot.checkpoint.sources
        self._store = store
        self._pinned = snapshot
        self._position = snapshot.checkpoint.position
        self._memory = _memories.setdefault(snapshot, {})
        self.records, self.keyed_sources = self.remembered(_records)
        self._restriction = self.remembered(_first_restriction, viewer)
        self._counted: dict[tuple[Node, str], tuple[int, list[tuple[Any, int]]]] = {}
        self._outside: tuple[Node, ...] = ()
        self.refused: tuple[Node, ...] = ()
        """What every query excludes."""
        self.refresh()

    @property
    def _snapshot(self) -> EngineSnapshot:
        """The engine's snapshot, behind a check of the deadline."""
        check_deadline()
        return self._pinned

    def refresh(self) -> bool:
        """Apply the restrictions made since the snapshot. True if there were any."""
        (identity, position), before = self._store.identity_and_position(), self._restriction
        if identity != self.checkpoint.identity:
            raise SnapshotOutdated
        if before and position != self._position:
            self._position = position
            self.sources = tuple(dict.fromkeys([*self.sources, *self._store.sources()]))
            self.records, self.keyed_sources = _records(self)
            self._counted = {}
            self._restriction = restriction_for(self.viewer, self.sources)
        self.refused = (self._restriction.refused if self._restriction else ()) + self._outside
        return self._restriction is not before and self._restriction != before

    def narrow(self, query: Node) -> None:
        """From now on, find only what also matches this query."""
        self._outside += (without(EVERYTHING, query),)
        self.refused += self._outside[-1:]
        self._counted = {}

    @property
    def signature(self) -> object:
        """A cache key, equal for views that give equal answers."""
        return self.checkpoint, self._restriction, self._outside

    def remembered(self, work: Callable[..., T], *arguments: Hashable) -> T:
        """What `work` gives for this view, kept for all views of the snapshot, whoever's."""
        try:
            found: T = self._memory[work, arguments]
        except KeyError:
            if len(self._memory) > _REMEMBERED:
                self._memory.clear()
            found = self._memory[work, arguments] = work(self, *arguments)
        return found

    def remember_apart(self) -> None:
        """From now on keep nothing for other views, so that a long query cannot fill the memory."""
        self._memory = {}

    @property
    def persons(self) -> PersonDirectory:
        return self.remembered(View._directory, self._restriction)

    def _directory(self, restriction: VisibilityFilter | None) -> PersonDirectory:
        return PersonDirectory(self._store, restriction)

    @property
    def has_duplicates(self) -> bool:
        return self.holds(keys.DUPLICATE)

    @property
    def languages(self) -> tuple[str, ...]:
        """The languages besides English that the index has stems in. It only saves work."""
        return self.remembered(_languages)

    def stems_of(self, word: str) -> tuple[str, ...]:
        """A word's English stem, and its stems in other languages that some entry has."""
        return self.remembered(_stems, word)

    def holds(self, tag: str) -> bool:
        """Whether any entry may have a tag, private or not. It only saves work."""
        return self.remembered(_holds, tag)

    def find(self, query: Node, limit: int, offset: int = 0, by: str | None = None) -> RankedRows:
        return self._snapshot.find(without(query, *self.refused), limit, offset, by)

    def count(self, query: Node) -> int:
        return self._snapshot.count(without(query, *self.refused))

    def numbers(self, query: Node, *names: str) -> list[tuple[Any, ...]]:
        return self._snapshot.numbers(without(query, *self.refused), names)

    def term_counts(self, query: Node, name: str, limit: int) -> list[tuple[Any, int]]:
        most, counts = self._counted.get((query, name), (0, []))
        if limit > most:
            counts = self._snapshot.term_counts(without(query, *self.refused), {name: limit})[name]
        return counts[:limit]

    def count_ahead(self, query: Node, limits: Mapping[str, int]) -> None:
        """Count several columns in one pass, for the calls of `term_counts` that will follow."""
        tallies = self._snapshot.term_counts(without(query, *self.refused), limits)
        self._counted |= {(query, name): (limits[name], tallies[name]) for name in limits}

    def numbers_of(self, rows: Sequence[int], name: str) -> dict[int, Any]:
        """A number of each of the rows that were just found."""
        return self._snapshot.numbers_of(rows, name)

    def might_hold(self, terms: Sequence[str], fields: Sequence[str], times: int = 1) -> list[str]:
        """The terms that the index holds, private ones too: count each before showing it."""
        return self._snapshot.frequent_terms(terms, fields, times)

    def similar_terms(
        self, term: str, fields: Sequence[str], slips: int, fewest: int
    ) -> dict[str, int]:
        """Terms near a term, with frequencies that include private documents: count them again."""
        return self._snapshot.similar_terms(term, fields, slips, fewest)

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

    def summaries(self, rows: Sequence[int]) -> dict[int, DocumentSummary]:
        """The summaries of rows that were just found, as far as the engine keeps them."""
        return self._snapshot.summaries(rows)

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


def _first_restriction(view: View, viewer: Viewer) -> VisibilityFilter | None:
    return restriction_for(viewer, view.checkpoint.sources)


def _records(view: View) -> tuple[dict[str, SourceRecord], set[str]]:
    """The latest record of each source, and the sources that have access keys in their address."""
    records = {one.name: one for one in view.sources}
    return records, {name for name, one in records.items() if keys_in(one.address)}


def _languages(view: View) -> tuple[str, ...]:
    return tuple(one[-2:] for one in view.might_hold(_LANGUAGE_TAGS, ["tag"]))


def _stems(view: View, word: str) -> tuple[str, ...]:
    english, *others = stems_of(word, view.languages)
    return english, *view.might_hold(others, ["text_stems"])


def _holds(view: View, tag: str) -> bool:
    return bool(view.might_hold([tag], ["tag"]))


def with_view(
    store: DocumentStore,
    snapshot: Callable[[], EngineSnapshot],
    viewer: Viewer,
    question: Callable[[View], T],
) -> T:
    """Answer a question from a view, and again if a source was closed to the viewer meanwhile."""
    for pause in _PAUSES:
        check_deadline()
        with _UNLESS_OUTDATED:
            view = View(store, snapshot(), viewer)
            answer = question(view)
            if not view.refresh():
                return answer
        time.sleep(pause)
    raise Unavailable("The search index is behind the documents: try again shortly.")
