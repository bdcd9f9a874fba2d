"""One page of results out of those of several partial indexes."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from indexer_service.index import Index
from indexer_service.search.model import MAX_LIMIT, MAX_OFFSET, Bucket, Hit, Results, Search
from sheaf.errors import BadInput


async def leading(search: Search, index: Index) -> Results:
    """All of one index's hits that could be on the page, or before it."""
    if search.cursor:
        raise BadInput("A cursor does not span partial indexes: use an offset.")
    wanted = search.offset + search.limit
    results = await index.search(replace(search, offset=0, limit=min(wanted, MAX_LIMIT)))
    for offset in range(MAX_LIMIT, min(wanted, results.total, MAX_OFFSET + 1), MAX_LIMIT):
        page = replace(search, offset=offset, limit=min(wanted - offset, MAX_LIMIT))
        results.hits += (await index.search(replace(page, facets=False, histogram=False))).hits
    return results


def merge(search: Search, parts: Sequence[Results]) -> Results:
    hits = [hit for part in parts for hit in part.hits]
    distinct = _ranked(search, list({(hit.id, hit.url): hit for hit in hits}.values()))
    total = sum(part.total for part in parts) - (len(hits) - len(distinct))
    facets = {
        name: sorted(
            _summed(bucket for part in parts for bucket in part.facets.get(name, [])),
            key=lambda bucket: (-bucket.count, bucket.value),
        )
        for name in dict.fromkeys(name for part in parts for name in part.facets)
    }
    suggestions = (part.suggestion for part in parts if part.suggestion and not total)
    return Results(
        total=total,
        hits=distinct[search.offset : search.offset + search.limit],
        facets=facets,
        histogram=_histogram([bucket for part in parts for bucket in part.histogram]),
        suggestion=next(suggestions, None),
    )


def _ranked(search: Search, hits: list[Hit]) -> list[Hit]:
    hits.sort(key=lambda hit: hit.date or "", reverse=search.sort != "oldest")
    hits.sort(key=lambda hit: -hit.score if search.sort == "relevance" else not hit.date)
    return hits


def _histogram(buckets: list[Bucket]) -> list[Bucket]:
    """In the coarsest of the periods that the indexes chose."""
    length = min((len(bucket.value) for bucket in buckets), default=0)
    coarse = (
        Bucket(one.value[:length], one.count, one.filter.replace(one.value, one.value[:length]))
        for one in buckets
    )
    return sorted(_summed(coarse), key=lambda bucket: bucket.value)


def _summed(buckets: Iterable[Bucket]) -> list[Bucket]:
    sums: dict[str, Bucket] = {}
    for bucket in buckets:
        sums.setdefault(bucket.value, replace(bucket, count=0)).count += bucket.count
    return list(sums.values())
