"""Facets and histograms: matches counted by field and by time."""

import calendar
from collections import Counter

from indexer_service.analysis import keys
from indexer_service.analysis.tokens import label
from indexer_service.engines.entries import FACETS
from indexer_service.engines.query_tree import EVERYTHING, Node, RangeQuery, TagQuery, all_of
from indexer_service.search.authors import CANDIDATES, leading_authors
from indexer_service.search.compiler import category
from indexer_service.search.duplicates import once_each
from indexer_service.search.model import MAX_ROWS, FacetBucket, SourceSummary
from indexer_service.search.parser import filter_for
from indexer_service.search.view import View
from sheaf import dates
from sheaf.fields import CATEGORY, all_fields, fields_with
from sheaf.urlkeys import HIDDEN, without_keys

SHOWN = 10
_EVERY = MAX_ROWS + 1
FACET_FIELDS = {"source": "source", "author": "author"} | {
    field.facet_name or field.name: field.name for field in fields_with("facet")
}
"""By the name of each facet, its field's."""

Facets = dict[str, list[FacetBucket]]
Periods = Counter[tuple[int, ...]]
"""Matches by year, by year and month, or by year, month and day."""


def facets_of(view: View, query: Node, merged: Node) -> tuple[Facets, Periods]:
    """A query's facets and months. A duplicate counts once, but once in each of its sources."""
    ahead = dict.fromkeys(FACETS, SHOWN * CANDIDATES) | {"source": _EVERY, "month": _EVERY}
    if merged is not query:
        view.count_ahead(query, {name: ahead.pop(name) for name in ("source", "category_facet")})
    view.count_ahead(merged, ahead)
    months = count_by(view, merged, "month")
    sources = dict(view.term_counts(query, "source", _EVERY))
    facets = {name: leaders_of(view, query, merged, name, SHOWN, sources) for name in FACET_FIELDS}
    years = _years(months)
    facets["year"] = [_period(year, years[year]) for year in sorted(years, reverse=True)]
    return {name: buckets for name, buckets in facets.items() if buckets}, months


def leaders_of(
    view: View,
    query: Node,
    merged: Node,
    facet: str,
    limit: int,
    sources: dict[str, int] | None = None,
) -> list[FacetBucket]:
    """One facet's commonest values. `sources` has the matches by source, if they are known."""
    if (name := FACET_FIELDS[facet]) == "author":
        return leading_authors(view, merged, limit)
    if name not in ("source", CATEGORY.name):
        counts = _spellings_joined(_leaders(view, merged, f"{name}_facet", limit))
    else:
        counts = dict(view.term_counts(query, "source", _EVERY)) if sources is None else sources
        counts = counts if name == "source" else _categories(view, query, counts, limit)
    return [FacetBucket(one, count, _filter(name, one)) for one, count in _best(counts, limit)]


def periods_of(view: View, merged: Node, unit: str) -> list[FacetBucket]:
    """The years, months or days with matches, oldest first. A vaguer date has its own period."""
    counts = count_by(view, merged, "day" if unit == "day" else "month")
    return [
        _period(*pair) for pair in sorted((_years(counts) if unit == "year" else counts).items())
    ]


def histogram_of(view: View, merged: Node, months: Periods) -> list[FacetBucket]:
    """Counts by year, month or day, but never in a finer unit than some match's date has."""
    if not (counts := months):
        return []
    start, end = min(counts), max(counts)
    span = (end[0] - start[0]) * 12 + end[-1] - start[-1]
    if span >= 60 or min(map(len, counts)) == 1:
        years = _years(counts)
        return [_period((year,), years[year,]) for year in range(start[0], end[0] + 1)]
    numbers = range(start[1] - 1, start[1] + span)
    periods: list[tuple[int, ...]] = [(start[0] + one // 12, one % 12 + 1) for one in numbers]
    if span < 2 and {*map(len, days := count_by(view, merged, "day"))} == {3}:
        counts, lengths = days, {month: calendar.monthrange(*month)[1] for month in periods}
        periods = [(*month, day + 1) for month in periods for day in range(lengths[month])]
    return [_period(period, counts[period]) for period in periods]


def sources_of(view: View) -> list[SourceSummary]:
    summaries = []
    for name, count in sorted(view.term_counts(EVERYTHING, "source", _EVERY)):
        record = view.records.get(name)
        address = record.address if record and record.address.startswith("http") else ""
        link = without_keys(address, address)
        if record and (record.base_url or record.frozen):
            link = record.base_url if address or not record.frozen else ""
        summary = SourceSummary(
            name=name,
            documents=count,
            first=_date_of_first(view, name, "oldest"),
            last=_date_of_first(view, name, "newest"),
            categories=list(record.categories) if record else [],
            logo=without_keys(record.logo, address) if record else "",
            address="" if HIDDEN in link else link,
            filter=filter_for("source", name),
        )
        summaries.append(summary)
    return summaries


def _date_of_first(view: View, source: str, by: str) -> str | None:
    dated = RangeQuery(by, keys.FIRST_DATED, keys.LAST_ORDER)
    for order in view.find(all_of(TagQuery((keys.tag("source", source),)), dated), 1, by=by).values:
        return dates.iso_at(keys.seconds_of(order if by == "newest" else keys.LAST_ORDER - order))
    return None


def _leaders(view: View, query: Node, name: str, limit: int) -> dict[str, int]:
    """A facet's top values, with all ties for last place, so index order decides nothing."""
    found = view.term_counts(query, name, size := min(limit * CANDIDATES, _EVERY))
    if len(found) == size < _EVERY and found[-1][1] == found[limit - 1][1]:
        found = view.term_counts(query, name, _EVERY)
    return dict(found)


def _spellings_joined(counts: dict[str, int]) -> dict[str, int]:
    """Sum the counts of spellings such as `Text` and `text` under the commonest one."""
    spellings: dict[str, str] = {}
    joined: Counter[str] = Counter()
    for value, count in _best(counts, len(counts)):
        joined[spellings.setdefault(label(value), value)] += count
    return joined


def _categories(view: View, query: Node, sources: dict[str, int], limit: int) -> dict[str, int]:
    """The top categories, recounted since a document and its source may name the same one."""
    estimates = Counter(_leaders(view, query, "category_facet", limit))
    for record in {one.name: one for one in view.sources if one.name in sources}.values():
        estimates.update(dict.fromkeys(record.categories, sources[record.name]))
    return {
        name: view.count(once_each(view, all_of(query, category(view, name))))
        for name, _ in _best(_spellings_joined(estimates), limit)
    }


def _best(counts: dict[str, int], limit: int) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:limit]


def _filter(name: str, value: str) -> str:
    field = all_fields()[name]
    return filter_for(field.name, value, whole=field.match in ("words", "names"))


def count_by(view: View, query: Node, unit: str) -> Periods:
    counts: Periods = Counter()
    for number, count in view.term_counts(query, unit, _EVERY):
        head, last = divmod(int(number), 100)
        year, *rest = (head, last) if unit == "month" else (*divmod(head, 100), last)
        counts[year, *filter(None, rest)] = count
    return counts


def _years(months: Periods) -> Periods:
    years: Periods = Counter()
    for month, count in months.items():
        years[month[:1]] += count
    return years


def _period(period: tuple[int, ...], count: int) -> FacetBucket:
    value = "-".join([f"{period[0]:04}", *(f"{part:02}" for part in period[1:])])
    return FacetBucket(value, count, f"date:{value}")
