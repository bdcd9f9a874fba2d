"""Query trees in OpenSearch's query language."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import assert_never

from indexer_service.engines import query_tree
from indexer_service.engines.opensearch.clauses import (
    MOST,
    Json,
    clauses_in,
    either,
    matching_all,
    matching_any,
    roughly,
)
from indexer_service.engines.query_tree import Node

Frequencies = Mapping[tuple[str, str], int]
"""By field and term. The empty term counts the entries that have the field."""
_EVERY_COMPLETION = 2**30  # The default of 50 would drop matches in silence.


def terms_in(node: Node) -> Iterator[tuple[str, str]]:
    """The fields and terms whose rarity a score depends on."""
    match node:
        case query_tree.TermQuery(places):
            yield from (place[:2] for place in places)
        case query_tree.AllOf(required, _, preferred):
            for one in required + preferred:
                yield from terms_in(one)
        case query_tree.AnyOf(options):
            for one in options:
                yield from terms_in(one)


def matching(node: Node) -> Json:
    """A query with the node's matches and arbitrary scores."""
    match node:
        case query_tree.TermQuery(places):
            return either(_any_term(place[:2] for place in places))
        case query_tree.PhraseQuery(_, fields):
            return either([_phrase(node, field, weight) for field, weight in fields])
        case query_tree.AllOf(required, excluded):
            return matching_all([*map(matching, required)], [*map(matching, excluded)])
        case query_tree.AnyOf(options):
            return matching_any([*map(matching, options)])
        case _:
            return {"constant_score": {"filter": _filter(node), "boost": getattr(node, "score", 0)}}


def ranking(whole: Node, frequencies: Frequencies, size: int) -> Json:
    def scored(node: Node) -> Json:
        match node:
            case query_tree.TermQuery():
                return _scored(node, frequencies, size)
            case query_tree.AllOf(required, excluded, preferred):
                must, should = [*map(scored, required)], [*map(scored, preferred)]
                must_not = [*map(matching, excluded)]
                return {"bool": {"must": must, "must_not": must_not, "should": should}}
            case query_tree.AnyOf(options):
                return either([*map(scored, options)])
            case _:
                return matching(node)

    query = scored(whole)
    return query if clauses_in(query) <= MOST else roughly(query, matching(whole))


def _scored(term: query_tree.TermQuery, frequencies: Frequencies, size: int) -> Json:
    """A word's query, with boosts that replace Lucene's rarity by field with one for the word."""
    held = [(*place, count) for place in term.places if (count := frequencies[place[:2]])]
    worth = _rarity(query_tree.word_frequency(held), size) ** query_tree.RARITY_POWER
    options: list[Json] = []
    for field, form, weight, count in held:
        boost = weight * worth / _rarity(count, frequencies[field, ""])
        options.append({"term": {field: {"value": form, "boost": boost}}})
    # Frequencies are the index's latest, so they must not decide what matches.
    return either(options + _any_term(one[:2] for one in term.places if not frequencies[one[:2]]))


def _any_term(places: Iterable[tuple[str, str]]) -> list[Json]:
    """One unscored query for each field."""
    terms: dict[str, list[str]] = {}
    for field, term in places:
        terms.setdefault(field, []).append(term)
    return [{"terms": {field: its, "boost": 0}} for field, its in terms.items()]


def _rarity(count: int, size: int) -> float:
    return math.log1p((max(size - count, 0) + 0.5) / (count + 0.5))


def _phrase(phrase: query_tree.PhraseQuery, field: str, weight: float) -> Json:
    text = {"query": " ".join(phrase.terms), "boost": weight}
    if not phrase.open_ended:
        return {"match_phrase": {field: {**text, "slop": phrase.slop}}}
    if len(phrase.terms) == 1:
        return {"prefix": {field: {"value": phrase.terms[0], "boost": weight}}}
    return {"match_phrase_prefix": {field: {**text, "max_expansions": _EVERY_COMPLETION}}}


def _filter(
    node: query_tree.TagQuery
    | query_tree.TagPrefixQuery
    | query_tree.RangeQuery
    | query_tree.RowsQuery,
) -> Json:
    match node:
        case query_tree.TagQuery((one,)):
            return {"term": {"tag": one}}
        case query_tree.TagQuery(tags):
            return {"terms": {"tag": tags}}
        case query_tree.TagPrefixQuery(prefix):
            return {"prefix": {"tag": prefix}}
        case query_tree.RangeQuery(number, low, high):
            return {"range": {number: {"gte": low, "lte": high}}}
        case query_tree.RowsQuery(rows):
            return {"terms": {"row": rows}}
        case _:
            assert_never(node)
