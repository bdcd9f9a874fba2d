"""The interface of a search engine, whose index can always be rebuilt from the store.

An engine indexes `IndexEntry` values and evaluates `query_tree.Node` queries. It knows nothing of
the query language, analysis, visibility, threads or duplicates.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from indexer_service.analysis.summary import DocumentSummary
from indexer_service.engines.query_tree import Node
from indexer_service.events import SourceRecord
from indexer_service.storage.store import DocumentStore
from sheaf.errors import Unavailable

Tallies = dict[str, list[tuple[Any, int]]]
"""By column: its values with their counts, the highest first."""


class EngineDown(Unavailable):
    """An engine in another process cannot be used just now. The store goes on without it."""


class EngineCheckpoint(Struct, frozen=True):
    """What an engine commits together with its entries."""

    format: int
    identity: str
    position: int
    sources: tuple[SourceRecord, ...]
    """The sources at that position, so that a dropped source stays closed while it has entries."""


class RankedRows(Struct):
    """One page of an engine's matches, as rows of the store."""

    total: int
    rows: list[int]
    values: list[Any]
    """Each row's score, or the number that it was ordered by."""


class EngineSnapshot(Protocol):
    """The entries at one position. Later writes change none of its answers."""

    @property
    def checkpoint(self) -> EngineCheckpoint: ...

    def find(self, query: Node, limit: int, offset: int = 0, by: str | None = None) -> RankedRows:
        """A page of matches, highest first by a number or by score. Ties keep a stable order."""

    def summaries(self, rows: Sequence[int]) -> dict[int, DocumentSummary]:
        """The summaries of rows that `find` has just given. An engine need not keep any."""

    def count(self, query: Node) -> int: ...

    def numbers(self, query: Node, names: Sequence[str]) -> list[tuple[Any, ...]]:
        """The named numbers of every match, in any order, with None for a missing number."""

    def numbers_of(self, rows: Sequence[int], name: str) -> dict[int, Any]:
        """One number of each of these rows, which `find` has just given."""

    def term_counts(self, query: Node, limits: Mapping[str, int]) -> Tallies:
        """The most frequent values of facets or numbers among the matches, counted exactly."""

    def frequent_terms(
        self, terms: Iterable[str], fields: Sequence[str], times: int = 1
    ) -> list[str]:
        """The terms that `times` entries have in one field, private ones too. It may give more."""

    def frequencies(self, places: Iterable[tuple[str, str]]) -> Mapping[tuple[str, str], int]:
        """How many entries have each term in its field, private and lately deleted ones too."""

    def similar_terms(
        self, term: str, fields: Sequence[str], slips: int, fewest: int
    ) -> dict[str, int]:
        """Terms within that many slips whose frequencies sum to at least `fewest`.

        Each comes with that sum or more. It may give other terms too.
        """


class SearchEngine(Protocol):
    """Keeps a search index up to date with a store, and gives snapshots of the index."""

    @property
    def position(self) -> int:
        """The log position that searches reflect."""

    def is_current(self, store: DocumentStore) -> bool: ...

    def catch_up(self, store: DocumentStore) -> None:
        """Make all that the store holds searchable. Only the store's writer calls this."""

    def rebuild(self, store: DocumentStore) -> None:
        """Start again from the store, leaving no word of a removed document behind."""

    def snapshot(self) -> EngineSnapshot:
        """The latest commit, even if another process made it."""

    def close(self) -> None:
        """Stop writing. Searches still work."""


class SharedEngine(ABC):
    """An engine whose index all replicas of a log use. Its position may trail the store's."""

    @property
    @abstractmethod
    def is_feeder(self) -> bool:
        """Whether this replica writes to the index just now, and so is the one to rebuild it."""

    @property
    @abstractmethod
    def cleared(self) -> int:
        """The index holds no words that were erased up to this position."""

    @property
    @abstractmethod
    def has_spares(self) -> bool:
        """Whether a replaced index has yet to be deleted."""

    @property
    @abstractmethod
    def shards(self) -> int: ...

    @abstractmethod
    def adopt_built(self, store: DocumentStore, cleared: int) -> bool:
        """Switch all replicas to what a reindex has built. False while the store is behind."""


class SnapshotOutdated(Exception):
    """The store no longer has what a snapshot refers to, so the search must run again."""
