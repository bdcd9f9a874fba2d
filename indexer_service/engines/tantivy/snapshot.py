"""Query trees, answered by one Tantivy searcher."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, assert_never

import tantivy
from tantivy import FieldType, Occur, Query

from indexer_service.analysis.slips import early_respellings
from indexer_service.engines import query_tree
from indexer_service.engines.base import EngineCheckpoint, RankedRows
from indexer_service.engines.entries import FACETS, NUMBERS, STEMS, TEXTS
from indexer_service.engines.query_tree import Node
from sheaf.errors import BadInput, Unavailable

CHECKPOINT = "checkpoint"
_REMEMBERED = 20_000
_MOST_SINGLE_TERMS = 512
_START = 3
_MOST_ALIKE = 1000


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in TEXTS:
        builder.add_text_field(name, tokenizer_name="whitespace")
    for name in STEMS:
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("tag", tokenizer_name="raw", index_option="basic")
    for name in FACETS:
        builder.add_text_field(name, fast=True, tokenizer_name="raw", index_option="basic")
    for name in NUMBERS:
        builder.add_integer_field(name, indexed=name == "row", fast=True)
    builder.add_float_field("weight", fast=True)
    builder.add_bytes_field(CHECKPOINT, stored=True)
    return builder.build()


SCHEMA = _schema()


@contextmanager
def without_panic() -> Iterator[None]:
    """Turn Tantivy's panic at a damaged file, which is no `Exception`, into a Sheaf error."""
    try:
        yield
    except ValueError as error:
        if "expansions" not in str(error):
            raise
        raise BadInput("A phrase ends in a prefix of too many words: make it longer.") from error
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise Unavailable("The search index is damaged: restart Sheaf to rebuild it.") from error


class TantivySnapshot:
    def __init__(self, searcher: tantivy.Searcher, checkpoint: EngineCheckpoint) -> None:
        self.checkpoint = checkpoint
        self._searcher = searcher
        self._size = searcher.num_docs
        self._built: dict[Node, Query] = {}

    @without_panic()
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
        hits = found.hits
        rows: Any = self._searcher.fast_field_values("row", [address for _, address in hits])
        return RankedRows(found.count, rows, [value for value, _ in hits])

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

    @without_panic()
    def term_counts(self, query: Node, name: str, limit: int) -> list[tuple[Any, int]]:
        # Counts are exact only if no segment leaves out its rarer values.
        terms = {"field": name, "size": limit, "segment_size": max(limit, self._size)}
        found = self._searcher.aggregate(self._query(query), {"tally": {"terms": terms}})
        return [(bucket["key"], bucket["doc_count"]) for bucket in found["tally"]["buckets"]]

    def frequent_terms(
        self, terms: Iterable[str], fields: Sequence[str], times: int = 1
    ) -> list[str]:
        frequency = self._searcher.doc_freq
        return [term for term in terms if any(frequency(field, term) >= times for field in fields)]

    def frequencies(self, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str], int]:
        return {place: self._searcher.doc_freq(*place) for place in places}

    @without_panic()
    def similar_terms(self, term: str, fields: Sequence[str], slips: int) -> dict[str, int]:
        """Look up each early slip, and list the terms that start alike for the later ones.

        A fuzzy query would not tell which terms it matched.
        """
        searcher, starts = self._searcher, {term[:_START]}
        if slips > 1:
            starts |= {term[:at] + term[at + 1 : _START + 1] for at in range(_START)}
            starts |= {term[1] + term[0] + term[2], term[0] + term[2] + term[1]}
        early = early_respellings(term, _START)
        found: Counter[str] = Counter()
        for field in fields:
            held = {one: count for one in early if (count := searcher.doc_freq(field, one))}
            for start in starts:
                held.update(searcher.terms_with_prefix(field, start, limit=_MOST_ALIKE))
            found.update(held)
        return found

    @without_panic()
    def _unscored(self, query: Query, limit: int) -> Any:
        return self._searcher.search(query, limit, order_by_field="row")

    def _query(self, node: Node) -> Query:
        is_small = type(node) is query_tree.TermQuery or (
            type(node) is query_tree.TagQuery and len(node.tags) < 4
        )
        if not is_small:
            return self._build(node)
        if not (query := self._built.get(node)):
            if len(self._built) > _REMEMBERED:
                self._built.clear()
            query = self._built[node] = self._build(node)
        return query

    def _build(self, node: Node) -> Query:
        match node:
            case query_tree.TermQuery():
                return self._term(node)
            case query_tree.PhraseQuery():
                return _either([Query.boost_query(_phrase(node, f), w) for f, w in node.fields])
            case query_tree.AllOf(required, excluded, preferred):
                return Query.boolean_query(
                    [(Occur.Must, self._query(one)) for one in required]
                    + [(Occur.MustNot, self._query(one)) for one in excluded]
                    + [(Occur.Should, self._query(one)) for one in preferred]
                )
            case query_tree.AnyOf(options):
                return _either([self._query(one) for one in options])
            case _:
                return Query.const_score_query(_filter(node), getattr(node, "score", 0))

    def _term(self, term: query_tree.TermQuery) -> Query:
        """Score a word with one rarity. Tantivy's, by field, would make `the` rare in a name."""
        frequency = self._searcher.doc_freq
        held = [(*place, count) for place in term.places if (count := frequency(*place[:2]))]
        worth = self._rarity(query_tree.word_frequency(held)) ** query_tree.RARITY_POWER
        return _either(
            [
                Query.boost_query(
                    Query.term_query(SCHEMA, field, form, "freq"),
                    weight * worth / self._rarity(count),
                )
                for field, form, weight, count in held
            ]
        )

    def _rarity(self, count: int) -> float:
        """BM25's inverse document frequency. `count` includes deleted entries until a merge."""
        return math.log(1 + (max(self._size - count, 1) + 0.5) / (count + 0.5))


def _either(queries: list[Query]) -> Query:
    if len(queries) == 1:
        return queries[0]
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _phrase(phrase: query_tree.PhraseQuery, field: str) -> Query:
    if not phrase.open_ended:
        return Query.phrase_query(SCHEMA, field, [*phrase.terms], phrase.slop)
    if len(phrase.terms) == 1:
        return _starting(field, phrase.terms[0])
    patterns = [*map(_literal, phrase.terms)]
    patterns[-1] += ".*"
    # A phrase-prefix query would stop at 50 completions, in silence.
    return Query.regex_phrase_query(SCHEMA, field, [*patterns])


def _filter(
    node: query_tree.TagQuery
    | query_tree.TagPrefixQuery
    | query_tree.RangeQuery
    | query_tree.RowsQuery,
) -> Query:
    match node:
        case query_tree.TagQuery(tags):
            return _one_of("tag", tags)
        case query_tree.TagPrefixQuery(prefix):
            return _starting("tag", prefix)
        case query_tree.RangeQuery(number, low, high):
            return Query.range_query(SCHEMA, number, FieldType.Integer, low, high)
        case query_tree.RowsQuery(rows):
            return _one_of("row", rows)
        case _:
            assert_never(node)


def _one_of(field: str, values: Sequence[str | int]) -> Query:
    """Match any of the values. Single terms are quicker than a term set, unless they are many."""
    if len(values) > _MOST_SINGLE_TERMS:
        return Query.term_set_query(SCHEMA, field, values)
    return _either([Query.term_query(SCHEMA, field, value, "basic") for value in values])


def _starting(field: str, prefix: str) -> Query:
    """Match a prefix. A fuzzy query does so three times as quickly as a regular expression."""
    return Query.fuzzy_term_query(SCHEMA, field, prefix, distance=0, prefix=True)


def _literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)
