"""Adding a filter to a typed query, and removing one."""

import pytest
from hypothesis import given

from indexer_service.analysis.tokens import terms
from indexer_service.search.narrowing import FilteredQuery, narrowed
from indexer_service.search.parser import TextClause, is_pasted, parse
from tests.indexer_service.cluster.garbling import strung

FILTER = 'from:="North Station"'
queries = strung(
    *' ()"-*\n', "lantern", " OR ", " AND ", "NOT ", "date:2004", "from:", 'File "a", line 1'
)


def meaning(clause):
    if isinstance(clause, TextClause):
        return terms(clause.value), clause.field, clause.quoted, clause.open_ended
    inner = getattr(clause, "clauses", None)
    return type(clause), [*map(meaning, [clause.clause] if inner is None else inner)]


def read(query, match):
    clauses = parse(query, as_text=match != "all" and is_pasted(query)).clauses
    return [*map(meaning, clauses)]


@pytest.mark.parametrize("match", ["auto", "all"])
@given(queries)
def test_a_filter_narrows_any_query_and_changes_nothing_else(match, query):
    narrower = narrowed(query, FILTER)
    added, before = read(FILTER, match), read(query, match)
    assert read(narrower, match) in (added + before, before + added)
    filtered = FilteredQuery(narrower, match)
    [written] = [one for one in filtered.filters if one.text == FILTER]
    assert read(filtered.without([written]), match) == before


@pytest.mark.parametrize(
    ("query", "without_each"),
    [
        ("source:a OR source:b water", ["source:b water", "source:a water"]),
        (
            "x kind:a OR kind:b OR kind:c",
            [f"x kind:{a} OR kind:{b}" for a, b in ("bc", "ac", "ab")],
        ),
        (
            "source:a AND water OR ice AND NOT kind:b",
            ["water OR ice AND NOT kind:b", "source:a AND water OR ice"],
        ),
        ("(source:a OR source:b) water -from:x", ["water -from:x", "(source:a OR source:b) water"]),
        ("from:north at example.org water", ["water"]),
        ("source:a failed:\n  cc -Wall type:int", ["failed:\n  cc -Wall type:int"]),
        ('source:a OR water "a source:b c" (kind:c ice)', []),
    ],
)
def test_removing_a_filter_leaves_the_rest_as_it_was_meant(query, without_each):
    filtered = FilteredQuery(query, "auto")
    assert [filtered.without([one]) for one in filtered.filters] == without_each
