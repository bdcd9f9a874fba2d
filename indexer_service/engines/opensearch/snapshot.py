"""Query trees, answered from one of OpenSearch's points in time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from indexer_service.analysis.summary import DocumentSummary
from indexer_service.engines.base import (
    EngineCheckpoint,
    EngineDown,
    RankedRows,
    SnapshotOutdated,
    Tallies,
)
from indexer_service.engines.deadline import check_deadline, seconds_left
from indexer_service.engines.opensearch.clauses import Json
from indexer_service.engines.opensearch.client import OpenSearchClient
from indexer_service.engines.opensearch.queries import Frequencies, matching, ranking, terms_in
from indexer_service.engines.query_tree import Node, RowsQuery

KEEP_ALIVE = "5m"
_PAGE = 10_000
_MOST_ALIKE = 100
_REMEMBERED = 100_000
_ANSWER = "hits.total.value,hits.hits.fields,hits.hits.sort,hits.hits._score,aggregations"


class CommitMark(Struct, frozen=True):
    """The record of a commit, stored beside the entries to tell whether they are all there."""

    checkpoint: EngineCheckpoint
    operation_id: str
    """Tells apart two copies of a data folder that have gone separate ways."""
    documents: int


class PointInTimeExpired(SnapshotOutdated, EngineDown):
    """The point in time may be gone. A search starts again, and an export fails."""


class OpenSearchSnapshot:
    def __init__(
        self, client: OpenSearchClient, index: str, shards: int, point: str, mark: CommitMark
    ) -> None:
        self.index, self.mark, self.checkpoint = index, mark, mark.checkpoint
        self.is_expired = False
        self.shards, self._client = shards, client
        self._point = {"id": point, "keep_alive": KEEP_ALIVE}
        self._frequencies: dict[tuple[str, str], int] = {}

    def find(self, query: Node, limit: int, offset: int = 0, by: str | None = None) -> RankedRows:
        size = self.mark.documents
        if not limit or offset >= size:
            return RankedRows(self.count(query), [], [])
        body: Json = {"from": offset, "size": min(limit, size), "track_total_hits": True}
        if by:
            body |= {"query": matching(query), "sort": [{by: "desc"}]}
        else:
            scored = ranking(query, self.frequencies(terms_in(query)), size)
            weight = {"field": "weight", "missing": 1}
            body["query"] = {"function_score": {"query": scored, "field_value_factor": weight}}
        found = self._search({**body, "docvalue_fields": ["row"]})["hits"]
        hits = found.get("hits", [])
        values = [hit["sort"][0] if by else hit["_score"] for hit in hits]
        return RankedRows(
            found["total"]["value"], [hit["fields"]["row"][0] for hit in hits], values
        )

    def summaries(self, rows: Sequence[int]) -> dict[int, DocumentSummary]:
        """None are kept, since the store is nearer."""
        return {}

    def count(self, query: Node) -> int:
        found = self._search({"query": matching(query), "size": 0, "track_total_hits": True})
        return int(found["hits"]["total"]["value"])

    def numbers(self, query: Node, names: Sequence[str]) -> list[tuple[Any, ...]]:
        body = {"query": matching(query), "docvalue_fields": names, "sort": ["row"]}
        found: list[tuple[Any, ...]] = []
        while hits := self._search({**body, "size": _PAGE}).get("hits", {}).get("hits"):
            for fields in (hit.get("fields", {}) for hit in hits):
                found.append(tuple(fields.get(name, [None])[0] for name in names))
            if len(hits) < _PAGE:
                break
            body["search_after"] = hits[-1]["sort"]
        return found

    def numbers_of(self, rows: Sequence[int], name: str) -> dict[int, Any]:
        return dict(self.numbers(RowsQuery(tuple(rows)), ("row", name)))

    def term_counts(self, query: Node, limits: Mapping[str, int]) -> Tallies:
        return {name: self._term_counts(query, name, limit) for name, limit in limits.items()}

    def _term_counts(self, query: Node, name: str, limit: int) -> list[tuple[Any, int]]:
        if limit <= _PAGE and self.shards == 1:
            found = self._aggregate(query, {"terms": {"field": name, "size": limit}})
            return [(bucket["key"], bucket["doc_count"]) for bucket in found["buckets"]]
        # Shards leave out their rarer values, and one answer holds only so many.
        pages: Json = {"size": _PAGE, "sources": [{name: {"terms": {"field": name}}}]}
        counts: Counter[Any] = Counter()
        while True:
            found = self._aggregate(query, {"composite": pages})
            counts.update({one["key"][name]: one["doc_count"] for one in found["buckets"]})
            if len(found["buckets"]) < _PAGE:
                return counts.most_common(limit)
            pages["after"] = found["after_key"]

    def frequent_terms(
        self, terms: Iterable[str], fields: Sequence[str], times: int = 1
    ) -> list[str]:
        terms = list(terms)
        counts = self.frequencies((field, term) for field in fields for term in terms)
        return [term for term in terms if any(counts[field, term] >= times for field in fields)]

    def similar_terms(
        self, term: str, fields: Sequence[str], slips: int, fewest: int
    ) -> dict[str, int]:
        how = {"max_edits": slips, "prefix_length": 0, "min_word_length": 2, "size": _MOST_ALIKE}
        how_often = {"suggest_mode": "always", "max_term_freq": self.mark.documents + 1}
        asked = {name: {"term": {"field": name, **how, **how_often}} for name in fields}
        body = {"size": 0, "pit": self._point, "suggest": {"text": term, **asked}}
        answer = self._call("/_search", body, filter_path="suggest")
        found: Counter[str] = Counter()
        for entries in answer.get("suggest", {}).values():
            found.update({one["text"]: one["freq"] for its in entries for one in its["options"]})
        return found

    def frequencies(self, wanted: Iterable[tuple[str, str]]) -> Frequencies:
        """Document frequencies of terms, cached so that equal calls give equal scores."""
        if len(self._frequencies) > _REMEMBERED:
            self._frequencies = {}
        known, lacking = self._frequencies, defaultdict(list)
        for field, term in {*wanted}.difference(known):
            lacking[field].append(term)
        if lacking:
            for key, count in self._look_up(lacking).items():
                known.setdefault(key, count)
        return known

    def _look_up(self, terms: dict[str, list[str]]) -> Counter[tuple[str, str]]:
        """Fetch each shard's frequencies of terms, as the term vectors of a made-up document."""
        counts = Counter({(field, term): 0 for field in terms for term in ["", *terms[field]]})
        body = {"doc": terms, "term_statistics": True, "positions": False, "offsets": False}
        for shard in range(self.shards):
            path = f"/{self.index}/_termvectors"
            found = self._call(path, body, preference=f"_shards:{shard}", realtime="false")
            for field, vector in found.get("term_vectors", {}).items():
                counts[field, ""] += vector.get("field_statistics", {}).get("doc_count", 0)
                for term, statistics in vector["terms"].items():
                    counts[field, term] += statistics.get("doc_freq", 0)
        return counts

    def _aggregate(self, query: Node, how: Json) -> Any:
        body = {"query": matching(query), "size": 0, "aggs": {"tally": how}}
        return self._search(body)["aggregations"]["tally"]

    def _search(self, body: Json) -> Any:
        body = {"track_total_hits": False, "stored_fields": "_none_", "pit": self._point, **body}
        if (seconds := seconds_left()) < math.inf:
            body["timeout"] = f"{max(math.ceil(seconds * 1000), 1)}ms"
        return self._call(
            "/_search", body, filter_path=_ANSWER, allow_partial_search_results="false"
        )

    def _call(self, path: str, body: Json, **options: str) -> Any:
        check_deadline()
        try:
            return self._client.call("POST", path, body, **options)
        except EngineDown as error:
            check_deadline()  # OpenSearch fails a search at its timeout.
            self.is_expired = True
            raise PointInTimeExpired(str(error)) from None
