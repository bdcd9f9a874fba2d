"""Query trees as Tantivy's queries."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import assert_never

from tantivy import FieldType, Occur, Query

from indexer_service.engines import query_tree
from indexer_service.engines.query_tree import AllOf, AnyOf, Node, TagQuery, TermQuery
from indexer_service.engines.tantivy.schema import SCHEMA

_REMEMBERED = 8000
_MOST_SINGLE_TERMS = {"row": 512, "tag": 2048}
_FEW_TAGS = 4
_NOTHING = Query.empty_query()
_MUST, _MUST_NOT, _SHOULD = Occur.Must, Occur.MustNot, Occur.Should


class QueryBuilder:
    """Builds queries for one snapshot, without the clauses whose terms it lacks."""

    def __init__(self, frequency: Callable[[str, str], int], size: int) -> None:
        self._frequency = frequency
        self._size = size
        self._built: dict[Node, Query] = {}

    def query(self, node: Node) -> Query:
        if type(node) is TermQuery or (type(node) is TagQuery and len(node.tags) < _FEW_TAGS):
            if not (query := self._built.get(node)):
                if len(self._built) > _REMEMBERED:
                    self._built = {}
                query = self._term(node) if isinstance(node, TermQuery) else self._tags(node)
                self._built[node] = query
            return query
        if isinstance(node, AllOf):
            return self._all(node)
        if isinstance(node, query_tree.PhraseQuery):
            return self._phrases(node)
        if isinstance(node, AnyOf):
            return _either(map(self.query, node.options))
        assert not isinstance(node, TermQuery)
        return Query.const_score_query(_filter(node), getattr(node, "score", 0))

    def _all(self, node: AllOf) -> Query:
        clauses = []
        for one in node.required:
            if (query := self.query(one)) is _NOTHING:
                return _NOTHING
            clauses.append((_MUST, query))
        for occur, nodes in (_MUST_NOT, node.excluded), (_SHOULD, node.preferred):
            for one in nodes:
                if (query := self.query(one)) is not _NOTHING:
                    clauses.append((occur, query))
        return Query.boolean_query(clauses) if clauses[1:] else clauses[0][1]

    def _tags(self, node: TagQuery) -> Query:
        held = [one for one in node.tags if self._frequency("tag", one)]
        return Query.const_score_query(_one_of("tag", held), node.score) if held else _NOTHING

    def _phrases(self, node: query_tree.PhraseQuery) -> Query:
        whole = node.terms[: len(node.terms) - node.open_ended]
        return _either(
            Query.boost_query(_phrase(node, field), weight)
            for field, weight in node.fields
            if all(self._frequency(field, term) for term in whole)
        )

    def _term(self, term: TermQuery) -> Query:
        """Score a word with one rarity. Tantivy's, by field, would make `the` rare in a name."""
        frequency = self._frequency
        held = [(*place, count) for place in term.places if (count := frequency(*place[:2]))]
        worth = self._rarity(query_tree.word_frequency(held)) ** query_tree.RARITY_POWER
        return _either(
            Query.boost_query(
                Query.term_query(SCHEMA, field, form, "freq"), weight * worth / self._rarity(count)
            )
            for field, form, weight, count in held
        )

    def _rarity(self, count: int) -> float:
        """BM25's inverse document frequency. `count` includes deleted entries until a merge."""
        return math.log(1 + (max(self._size - count, 1) + 0.5) / (count + 0.5))


def _either(queries: Iterable[Query]) -> Query:
    clauses = [(_SHOULD, query) for query in queries if query is not _NOTHING]
    return Query.boolean_query(clauses) if clauses[1:] else clauses[0][1] if clauses else _NOTHING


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
    if len(values) > _MOST_SINGLE_TERMS[field]:
        return Query.term_set_query(SCHEMA, field, values)
    return _either([Query.term_query(SCHEMA, field, value, "basic") for value in values])


def _starting(field: str, prefix: str) -> Query:
    """Match a prefix. A fuzzy query does so three times as quickly as a regular expression."""
    return Query.fuzzy_term_query(SCHEMA, field, prefix, distance=0, prefix=True)


def _literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)
