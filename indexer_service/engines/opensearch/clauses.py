"""Keeps a query of any length within the 1,024 clauses that a default cluster allows.

Lucene counts the clauses of a whole query, however nested. The filter of a scoring function is a
query of its own, and is counted apart.
"""

from collections.abc import Iterator
from typing import Any, Literal

Json = dict[str, Any]
MOST = 1000
_MOST_TO_MATCH = MOST // 2
_FILTER = 4  # One on a number is asked of both the index and the column.


def clauses_in(query: Json) -> int:
    [(kind, body)] = query.items()
    if kind == "bool":
        return sum(clauses_in(one) for queries in body.values() for one in queries)
    if kind == "match_phrase_prefix":
        return sum(text["query"].count(" ") + 1 for text in body.values())
    return _FILTER if kind == "constant_score" else 1


def matching_all(required: list[Json], excluded: list[Json]) -> Json:
    room = _MOST_TO_MATCH // 2
    must, must_not = _fitted(required, "must", room), _fitted(excluded, "should", room)
    return {"bool": {"must": must, "must_not": must_not}}


def matching_any(options: list[Json]) -> Json:
    return either(_fitted(options, "should", _MOST_TO_MATCH))


def either(queries: list[Json]) -> Json:
    if len(queries) > 1:
        return {"bool": {"should": queries}}
    return queries[0] if queries else {"match_none": {}}


def roughly(scored: Json, matching: Json) -> Json:
    """A query with the same matches, ranked by as many of the weightiest words as fit."""
    weighty = sorted(_weighted(scored), key=lambda pair: -pair[0])
    groups = _grouped([query for _, query in weighty], MOST - clauses_in(matching))
    return {"bool": {"filter": [matching], "should": next(groups, [])}}


def _weighted(query: Json) -> Iterator[tuple[float, Json]]:
    [(kind, body)] = query.items()
    if kind == "bool":
        for one in (*body.get("must", ()), *body.get("should", ())):
            yield from _weighted(one)
    elif kind in ("term", "prefix", "match_phrase", "match_phrase_prefix"):
        yield from ((text["boost"], query) for text in body.values())


def _fitted(queries: list[Json], occur: Literal["must", "should"], room: int) -> list[Json]:
    """Fit queries into `room` clauses. The first stay unwrapped, so they can lead the search."""
    while sum(map(clauses_in, queries)) > room:
        first = next(_grouped(queries, room // 2))
        kept = len(first) if clauses_in(first[0]) <= room // 2 else 0
        groups = _grouped(queries[kept:], MOST)
        queries = queries[:kept] + [_as_one({"bool": {occur: group}}) for group in groups]
    return queries


def _grouped(queries: list[Json], room: int) -> Iterator[list[Json]]:
    group: list[Json] = []
    size = 0
    for query in queries:
        if (size := size + clauses_in(query)) > room and group:
            yield group
            group, size = [], clauses_in(query)
        group.append(query)
    if group:
        yield group


def _as_one(query: Json) -> Json:
    """Wrap a query to count as one clause: matches score 2, and the rest are cut off."""
    functions = [{"filter": query, "weight": 2}]
    return {"function_score": {"functions": functions, "boost_mode": "replace", "min_score": 2}}
