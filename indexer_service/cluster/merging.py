"""One page of results out of those of several partial indexes."""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TypeVar

from msgspec.structs import replace

from indexer_service.search.model import (
    MAX_LIMIT,
    MAX_OFFSET,
    FacetBucket,
    SearchHit,
    SearchRequest,
    SearchResults,
)
from indexer_service.search.narrowing import narrowed
from sheaf.concurrency import iterate_in_thread
from sheaf.errors import BadInput, Unavailable
from sheaf.extras import check_extra

T = TypeVar("T")
Facets = dict[str, list[FacetBucket]]
Search = Callable[[SearchRequest], Awaitable[SearchResults]]
_CURSOR = re.compile(r"merged-([0-9]{1,5})")
_YEARS = "year"
_LEADERS = 10
"""The values that an index gives of any other facet."""


async def search_all(
    search: SearchRequest, indexes: Mapping[str, Search], missed: dict[str, Unavailable]
) -> SearchResults:
    """Search each index, and merge the results. `missed` gets those that are out of reach."""
    if search.cursor:
        match = _CURSOR.fullmatch(search.cursor)
        if not match or int(match[1]) + search.offset > MAX_OFFSET:
            raise BadInput("The cursor is not one that this search of several indexes gave.")
        search = replace(search, cursor="", offset=int(match[1]) + search.offset)
    parts = await answers({name: _leading(search, ask) for name, ask in indexes.items()}, missed)
    if not parts:
        raise next(iter(missed.values()))
    if facets := joined([*parts.values()]):
        counting = {name: _recounted(search, facets, parts[name], indexes[name]) for name in parts}
        for name, counted in (await answers(counting, missed)).items():
            parts[name].facets = counted
    return merge(search, [*parts.values()])


async def answers(
    asked: Mapping[str, Awaitable[T]], missed: dict[str, Unavailable]
) -> dict[str, T]:
    """The answers of the indexes, which are asked at once. `missed` gets those out of reach."""
    found = {}
    results = await asyncio.gather(*asked.values(), return_exceptions=True)
    for name, result in zip(asked, results, strict=True):
        if isinstance(result, Unavailable):
            missed[name] = result
        elif isinstance(result, BaseException):
            raise result
        else:
            found[name] = result
    return found


async def joined_export(
    parts: Sequence[AsyncIterator[bytes]], format: str | None
) -> AsyncIterator[bytes]:
    """The exports of several indexes as one file."""
    if format == "parquet" and parts[1:]:
        parts = [_joined_parquet(parts)]
    for number, chunks in enumerate(parts):
        in_header = bool(number) and format == "csv"
        async for chunk in chunks:
            if in_header:
                _, ended, chunk = chunk.partition(b"\n")
                in_header = not ended
            yield chunk


async def _joined_parquet(parts: Sequence[AsyncIterator[bytes]]) -> AsyncIterator[bytes]:
    """A Parquet file is read from its end, so each part goes through a temporary file."""
    check_extra("parquet")
    from indexer_service.search.parquet import joined_chunks

    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in parts]
        for file, chunks in zip(files, parts, strict=True):
            async for chunk in chunks:
                file.write(chunk)
        async for chunk in iterate_in_thread(joined_chunks(files), seconds=0.1):
            yield chunk


async def _leading(search: SearchRequest, ask: Search) -> SearchResults:
    """One index's results, with every hit that could be on the merged page or before it."""
    wanted = search.offset + search.limit
    results = await ask(replace(search, offset=0, limit=min(wanted, MAX_LIMIT)))
    while results.next and (lacking := wanted - len(results.hits)) > 0:
        page = replace(search, offset=0, cursor=results.next, limit=min(lacking, MAX_LIMIT))
        more = await ask(replace(page, facets=False, histogram=False))
        results.hits, results.next = results.hits + more.hits, more.next
    return results


async def _recounted(
    search: SearchRequest, facets: Facets, part: SearchResults, ask: Search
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
                own.append(replace(bucket, count=(await ask(counting)).total))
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
    end = search.offset + search.limit
    has_more = len(distinct) > end or any(part.next for part in parts)
    return SearchResults(
        total=total,
        hits=distinct[search.offset : end],
        next=f"merged-{end}" if has_more and search.limit and end <= MAX_OFFSET else None,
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
