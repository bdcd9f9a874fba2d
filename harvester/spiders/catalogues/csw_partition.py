"""Splits a CSW query that matches more records than the catalogue will page through or count."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from harvester.spiders.catalogues import filters
from harvester.spiders.catalogues.csw_protocol import CswRefusal

COUNT_CAP = 10_000
"""Elasticsearch stops counting here unless told otherwise, and GeoNetwork 4.0 does not tell it."""
_END_OF_TIME = 2**32


@dataclass(frozen=True)
class CswQuery:
    """The task's conditions, narrowed to a period of modification and to an identifier prefix."""

    base: tuple[str, ...]
    start: int = 0
    end: int = _END_OF_TIME
    """In Unix seconds. The first and the last period are open-ended."""
    prefix: str = ""
    excluded: tuple[str, ...] = ()
    """Prefixes that belong to other parts."""

    @property
    def conditions(self) -> list[str]:
        conditions = [*self.base]
        for operator, moment in ((">=", self.start), ("<", self.end)):
            if 0 < moment < _END_OF_TIME:
                time = f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S}"
                conditions.append(filters.comparison("dct:modified", operator, time))
        if self.prefix:
            conditions.append(_identifier_starts(self.prefix))
        return conditions + [
            f"<ogc:Not>{_identifier_starts(one)}</ogc:Not>" for one in self.excluded
        ]

    def splits(self, ids: list[str]) -> Iterator[tuple["CswQuery", "CswQuery"]]:
        """Ways to cut the query in two: by time, then by the next character of one of its `ids`.

        Identifier ranges would be simpler, but later versions of GeoNetwork 4 fail on them.
        """
        if self.end - self.start > 1 and not (self.prefix or self.excluded):
            middle = (self.start + self.end) // 2
            yield replace(self, start=middle), replace(self, end=middle)
        longest = max(ids, key=len, default="")
        # GeoNetwork 4.0 takes punctuation for query syntax, so a wildcard stands in for it.
        prefix = re.sub(r"\W", "_", longest[: len(self.prefix) + 1])
        if len(prefix) > len(self.prefix) and prefix not in self.excluded:
            yield replace(self, prefix=prefix), replace(self, excluded=(*self.excluded, prefix))


@dataclass
class CswPart:
    query: CswQuery
    matched: int
    ids: list[str]
    """Of its first few records."""


Sampler = Callable[[CswQuery], Awaitable[CswPart]]


async def parts_of(whole: CswPart, window: int | None, sample: Sampler) -> AsyncIterator[CswPart]:
    """Parts that are counted truly and fit the `window`, or that cannot be split further."""
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        is_large = part.matched == COUNT_CAP or part.matched > (window or part.matched)
        if is_large and (halves := await _halves(part, sample)):
            waiting += reversed(halves)
        elif part.matched:
            yield part


async def _halves(part: CswPart, sample: Sampler) -> list[CswPart]:
    """The split that loses the fewest records. A split by time loses those without a date."""
    best: list[CswPart] = []
    for queries in part.query.splits(part.ids):
        try:
            first, second = [await sample(query) for query in queries]
        except CswRefusal:
            continue
        # A catalogue that ignores the conditions answers both halves alike.
        is_ignored = first.matched == second.matched and first.ids == second.ids
        if not is_ignored and first.matched + second.matched > _total(best):
            best = [first, second]
        if _total(best) >= part.matched:
            break
    return best


def _identifier_starts(prefix: str) -> str:
    return filters.comparison("dc:identifier", "like", f"{prefix}%")


def _total(parts: list[CswPart]) -> int:
    return sum(part.matched for part in parts)
