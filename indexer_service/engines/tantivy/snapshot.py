"""Query trees, answered by one Tantivy searcher."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

import msgspec
import tantivy

from indexer_service.analysis.summary import DocumentSummary
from indexer_service.engines.base import EngineCheckpoint, RankedRows, Tallies
from indexer_service.engines.entries import FACETS
from indexer_service.engines.query_tree import Node, RowsQuery
from indexer_service.engines.tantivy.queries import QueryBuilder
from indexer_service.engines.tantivy.schema import SUMMARY
from indexer_service.engines.tantivy.vocabulary import SnapshotVocabulary
from sheaf.errors import BadInput, Unavailable

P = ParamSpec("P")
T = TypeVar("T")
_REMEMBERED = 20_000
_RECENT_ROWS = 2000
_decode_summary = msgspec.msgpack.Decoder(DocumentSummary).decode


def without_panic(function: Callable[P, T]) -> Callable[P, T]:
    """Turn Tantivy's panic at a damaged file, which is no `Exception`, into a Sheaf error."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except ValueError as error:
            if "expansions" not in str(error):
                raise
            message = "A phrase ends in a prefix of too many words: make it longer."
            raise BadInput(message) from error
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            message = "The search index is damaged: restart Sheaf to rebuild it."
            raise Unavailable(message) from error

    return call


class TantivySnapshot:
    def __init__(self, searcher: tantivy.Searcher, checkpoint: EngineCheckpoint) -> None:
        self.checkpoint = checkpoint
        self._searcher = searcher
        self._size = searcher.num_docs
        self._frequency = lru_cache(_REMEMBERED)(searcher.doc_freq)
        self._query = QueryBuilder(self._frequency, self._size).query
        self._has_values = cache(partial(_has_values, searcher))
        self._vocabulary = SnapshotVocabulary(searcher)
        self._addresses: dict[int, tantivy.DocAddress] = {}

    @without_panic
    def find(self, query: Node, limit: int, offset: int = 0, by: str | None = None) -> RankedRows:
        # A limit of 0 panics, and room for limit and offset is taken in advance.
        if not limit or offset >= self._size:
            return RankedRows(self.count(query), [], [])
        found: Any = self._searcher.search(
            self._query(query),
            min(limit, self._size),
            order_by_field=by,
            offset=offset,
            weight_by_field=None if by else "weight",
        )
        if not (hits := found.hits):
            return RankedRows(found.count, [], [])
        values, addresses = map(list, zip(*hits, strict=True))
        rows: Any = self._searcher.fast_field_values("row", addresses)
        if len(self._addresses) > _RECENT_ROWS:
            self._addresses = {}
        self._addresses.update(zip(rows[:_RECENT_ROWS], addresses, strict=False))
        return RankedRows(found.count, rows, values)

    @without_panic
    def summaries(self, rows: Sequence[int]) -> dict[int, DocumentSummary]:
        addresses, stored = self._addresses, self._searcher.doc
        return {
            row: _decode_summary(stored(addresses[row])[SUMMARY][0])
            for row in rows
            if row in addresses
        }

    def count(self, query: Node) -> int:
        return int(self._unscored(self._query(query), 1).count)

    def numbers(self, query: Node, names: Sequence[str]) -> list[tuple[Any, ...]]:
        built, usually_enough = self._query(query), 100 + min(self._size // 100, 30_000)
        found = self._unscored(built, usually_enough)
        if found.count > usually_enough:
            found = self._unscored(built, found.count)
        if not (addresses := [address for _, address in found.hits]):
            return []
        columns = [self._searcher.fast_field_values(name, addresses) for name in names]
        return list(zip(*columns, strict=True))

    def numbers_of(self, rows: Sequence[int], name: str) -> dict[int, Any]:
        known = self._addresses
        if not all(row in known for row in rows):
            return dict(self.numbers(RowsQuery(tuple(rows)), ("row", name)))
        values = self._searcher.fast_field_values(name, [known[row] for row in rows])
        return dict(zip(rows, values, strict=True))

    @without_panic
    def term_counts(self, query: Node, limits: Mapping[str, int]) -> Tallies:
        # Counts are exact only if no segment leaves out its rarer values.
        asked = {
            name: {"terms": {"field": name, "size": most, "segment_size": max(most, self._size)}}
            for name, most in limits.items()
            if name not in FACETS or self._has_values(name)
        }
        found = self._searcher.aggregate(self._query(query), asked) if asked else {}
        return {name: [] for name in limits} | {
            name: [(bucket["key"], bucket["doc_count"]) for bucket in its["buckets"]]
            for name, its in found.items()
        }

    def frequent_terms(
        self, terms: Iterable[str], fields: Sequence[str], times: int = 1
    ) -> list[str]:
        frequency = self._frequency
        return [term for term in terms if any(frequency(field, term) >= times for field in fields)]

    def frequencies(self, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str], int]:
        return {place: self._frequency(*place) for place in places}

    @without_panic
    def similar_terms(
        self, term: str, fields: Sequence[str], slips: int, fewest: int
    ) -> dict[str, int]:
        return self._vocabulary.similar(term, tuple(fields), slips, fewest)

    @without_panic
    def _unscored(self, query: tantivy.Query, limit: int) -> Any:
        return self._searcher.search(query, limit, order_by_field="row")


def _has_values(searcher: tantivy.Searcher, facet: str) -> bool:
    return bool(searcher.terms_with_prefix(facet, "", limit=1))
