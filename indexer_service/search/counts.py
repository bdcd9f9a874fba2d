"""Counts a query's matches by one facet or unit of time, and each of those rows by time."""

from collections.abc import Iterable, Sequence

from indexer_service.engines.query_tree import Node, all_of
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.duplicates import once_each
from indexer_service.search.facets import FACET_FIELDS, leaders_of, periods_of
from indexer_service.search.hints import hints_for
from indexer_service.search.model import (
    MAX_ROWS,
    TIME_UNITS,
    CountRequest,
    CountRow,
    FacetBucket,
    MatchCounts,
)
from indexer_service.search.view import View
from sheaf.errors import BadInput


def counts_of(view: View, asked: CountRequest) -> MatchCounts:
    if asked.by not in ("", *FACET_FIELDS, *TIME_UNITS):
        raise BadInput(f"`by` is one of {', '.join([*FACET_FIELDS, *TIME_UNITS])}.")
    if asked.per and asked.by not in FACET_FIELDS:
        raise BadInput("`per` divides the rows of a facet: name one with `by`.")
    compiler = QueryCompiler(view, asked.q, asked.match)
    if (wider := compiler.wider()) and not view.count(compiler.node):
        compiler = wider
    query, merged = compiler.node, once_each(view, compiler.node)
    end = min(asked.offset + asked.limit, MAX_ROWS)
    if asked.by in FACET_FIELDS:
        buckets = leaders_of(view, query, merged, asked.by, end + 1)
    else:
        buckets = periods_of(view, merged, asked.by) if asked.by else []
    rows = [CountRow(one.value, one.count, one.filter) for one in buckets[asked.offset : end]]
    for row in rows if asked.per else ():
        row.periods = periods_of(view, _narrowed(view, query, row), asked.per)
    total = view.count(merged)
    return _page(total, rows, end, len(buckets) > end, hints_for(view, compiler, total))


def summed_counts(asked: CountRequest, parts: Sequence[MatchCounts]) -> MatchCounts:
    """One page from the whole counts of several partial indexes."""
    rows = _summed(row for part in parts for row in part.rows)
    for row in rows:
        row.periods = [*_summed(row.periods)]
    if asked.by in FACET_FIELDS:
        rows.sort(key=lambda row: -row.count)
    end = min(asked.offset + asked.limit, MAX_ROWS)
    is_cut = len(rows) > end or any(part.cut for part in parts)
    hints = [hint for hint in parts[0].hints if all(part.hints for part in parts)]
    return _page(sum(part.total for part in parts), rows[asked.offset : end], end, is_cut, hints)


def _summed(buckets: Iterable[FacetBucket]) -> list[CountRow]:
    """The buckets with one filter as one row, in the order of their values."""
    sums: dict[str, CountRow] = {}
    for one in buckets:
        row = sums.setdefault(one.filter, CountRow(one.value, 0, one.filter))
        row.count += one.count
        row.periods += one.periods if isinstance(one, CountRow) else []
    return sorted(sums.values(), key=lambda row: row.value)


def _page(total: int, rows: list[CountRow], end: int, cut: bool, hints: list[str]) -> MatchCounts:
    return MatchCounts(total, rows, cut, end if cut and end < MAX_ROWS else None, hints)


def _narrowed(view: View, query: Node, row: CountRow) -> Node:
    return once_each(view, all_of(query, QueryCompiler(view, row.filter).node))
