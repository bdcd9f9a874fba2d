"""One page of results out of those of several partial indexes."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from indexer_service.index import Index
from indexer_service.search.model import (
    MAX_LIMIT,
    MAX_OFFSET,
    FacetBucket,
    SearchHit,
    SearchRequest,
    SearchResults,
)
from indexer_service.search.narrowing import narrowed
from sheaf.errors import BadInput

Facets = dict[str, list[FacetBucket]]
_YEARS = "year"
_LEADERS = 10
"""The values that an index gives of any other facet."""


async def leading(search: SearchRequest, index: Index) -> SearchResults:
    """One index's results, with every hit that could be on the merged page or before it."""
    if search.cursor:
        raise BadInput("A cursor does not span partial indexes: use an offset.")
    wanted = search.offset + search.limit
    results = await index.search(replace(search, offset=0, limit=min(wanted, MAX_LIMIT)))
    for offset in range(MAX_LIMIT, min(wanted, results.total, MAX_OFFSET + 1), MAX_LIMIT):
        page = replace(search, offset=offset, limit=min(wanted - offset, MAX_LIMIT))
        results.hits += (await index.search(replace(page, facets=False, histogram=False))).hits
    return results


async def recounted(
    search: SearchRequest, facets: Facets, part: SearchResults, index: Index
) -> Facets:
    """An index's facets, with its counts of the values that lead only in other indexes."""
    whole = {}
    for name, buckets in facets.items():
        own = whole[name] = [*part.facets.get(name, [])]
        if name != _YEARS and len(own) >= _LEADERS:
            for bucket in (one for one in buckets if all(one.value != its.value for its in own)):
                counting = SearchRequest(
                    q=narrowed(search.q, bucket.filter), match=search.match, limit=0
                )
                own.append(replace(bucket, count=(await index.search(counting)).total))
    return whole


def joined(parts: Sequence[SearchResults]) -> Facets:
    names = dict.fromkeys(name for part in parts for name in part.facets)
    return {
        name: _summed(one for part in parts for one in part.facets.get(name, [])) for name in names
    }


def merge(search: SearchRequest, parts: Sequence[SearchResults]) -> SearchResults:
    suggestion, hints = _suggestion(parts), _hints(parts)
    if any(part.total and part.match == "all" for part in parts):
        parts = [part for part in parts if part.match == "all"]  # The others widened the query.
    hits = [hit for part in parts for hit in part.hits]
    distinct = _ranked(search, list({(hit.id, hit.url): hit for hit in hits}.values()))
    total = sum(part.total for part in parts) - (len(hits) - len(distinct))
    return SearchResults(
        total=total,
        hits=distinct[search.offset : search.offset + search.limit],
        facets={name: _leaders(name, buckets) for name, buckets in joined(parts).items()},
        histogram=_histogram([bucket for part in parts for bucket in part.histogram]),
        suggestion=suggestion,
        match=parts[0].match,
        excluded=parts[0].excluded,
        hints=hints,
    )


def _suggestion(parts: Sequence[SearchResults]) -> str | None:
    """An index's suggestion, unless most hits are from indexes that take the words as right."""
    strict = [part for part in parts if part.total and part.match == "all"] or parts
    doubted = sum(part.total if part.suggestion else -part.total for part in strict)
    suggesting = [part for part in parts if part.suggestion and (doubted >= 0 or part.excluded)]
    return max(suggesting, key=lambda part: part.total).suggestion if suggesting else None


def _hints(parts: Sequence[SearchResults]) -> list[str]:
    """The hints whose cause holds in every index, since a source is in only one of them."""
    causes = [{hint.rpartition(": ")[0]: hint for hint in part.hints} for part in parts]
    return [
        max((its[cause] for its in causes), key=lambda hint: hint.endswith("?"))
        for cause in causes[0]
        if all(cause in its for its in causes)
    ]


def _ranked(search: SearchRequest, hits: list[SearchHit]) -> list[SearchHit]:
    hits.sort(key=lambda hit: hit.date or "", reverse=search.sort != "oldest")
    hits.sort(key=lambda hit: -hit.score if search.sort == "relevance" else not hit.date)
    return hits


def _leaders(name: str, buckets: list[FacetBucket]) -> list[FacetBucket]:
    if name == _YEARS:
        return sorted(buckets, key=lambda bucket: bucket.value, reverse=True)
    return sorted(buckets, key=lambda bucket: (-bucket.count, bucket.value))[:_LEADERS]


def _histogram(buckets: list[FacetBucket]) -> list[FacetBucket]:
    """Sum the buckets in the coarsest of the periods that the indexes chose."""
    length = min((len(bucket.value) for bucket in buckets), default=0)
    coarse = (
        FacetBucket(
            one.value[:length], one.count, one.filter.replace(one.value, one.value[:length])
        )
        for one in buckets
    )
    return sorted(_summed(coarse), key=lambda bucket: bucket.value)


def _summed(buckets: Iterable[FacetBucket]) -> list[FacetBucket]:
    sums: dict[str, FacetBucket] = {}
    for bucket in buckets:
        sums.setdefault(bucket.value, replace(bucket, count=0)).count += bucket.count
    return list(sums.values())
