"""CSW 2.0.2, the catalogue service of the Open Geospatial Consortium."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from harvester.records import xml
from harvester.records.schemas import records_in
from harvester.records.validation import RecordSettings, RecordValidator, refusal
from harvester.spider import End, Failure, Found, Rejected, Report, Volume
from harvester.spiders.catalogues import csw_partition, csw_protocol, filters
from harvester.spiders.catalogues.csw_partition import CswPart, CswQuery
from harvester.spiders.catalogues.csw_protocol import SCHEMAS, CswDialect, CswRefusal, CswResults
from harvester.spiders.catalogues.endpoint import EndpointSpider, answer_to, without
from harvester.task import Task
from harvester.visit import FetchFailed, Gone, HostDown, Probe, Visit

MAX_IDLE_PAGES = 3
_SAMPLE_SIZE = 3
_ENDPOINT = re.compile(r"[/=](?:py)?csw(?:-\w+)?(?:\.\w+)?/?(?:$|[?&])", re.I)
_SIGN = re.compile(rb"ExceptionReport|opengis\.net/cat/csw")
_OF_ONE_REQUEST = {
    *("service", "version", "request", "acceptversions", "acceptformats", "sections", "id"),
    *("typenames", "elementsetname", "resulttype", "outputschema", "startposition", "maxrecords"),
}
_NAMELESS, _WITHHELD = "\nnameless", "\nwithheld"


class CswSettings(RecordSettings):
    filter: str = ""
    schema: Literal["", "iso", "dc"] = ""
    method: Literal["", "get", "post", "GET", "POST"] = ""
    page_size: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        filters.conditions_in(self.filter)


class _CswState(msgspec.Struct):
    dialect: CswDialect
    since: str
    keys: set[str]


@dataclass
class _Paging:
    """What the pages of one query have shown."""

    keys: set[str] = field(default_factory=set)
    matched: int = 0
    window: int | None = None
    """The position beyond which the catalogue refused to page."""

    @property
    def is_cut(self) -> bool:
        return bool(self.window) or self.matched == csw_partition.COUNT_CAP


@dataclass
class _PagedSearch:
    """The keys, count and latest date seen so far in one search, over all of its parts."""

    keys: set[str] = field(default_factory=set)
    matched: int = 0
    has_shifted: bool = False
    is_cut: bool = False
    newest: str = ""
    yesterday: str = ""

    @property
    def since(self) -> str:
        """The next run's start date. Yesterday at the latest, as records can be dated ahead."""
        return min(self.newest, self.yesterday)

    @property
    def shortfall(self) -> str:
        """What was left unread and what would help, or nothing."""
        if self.is_cut:
            return (
                f"The catalogue stops after {len(self.keys)} records of {self.matched} or more, "
                "and its query cannot be split: harvest it in parts, with --setting filter=..."
            )
        if len(self.keys) >= self.matched:
            return ""
        advice = "Its pages shift as they are read, or it" if self.has_shifted else "It"
        return (
            f"The catalogue counts {self.matched} records but sent {len(self.keys)}. {advice} "
            "withholds some: try again, or with another --setting schema or page_size."
        )


class CswSpider(EndpointSpider):
    kind = "csw"
    version = 2
    rank = 55
    shape, sign = _ENDPOINT, _SIGN
    Settings = CswSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._settings = self.settings(CswSettings)
        self._conditions = tuple(filters.conditions_in(self._settings.filter))
        self._validator = RecordValidator(task)
        self._dialects: list[CswDialect] = []

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if not await cls.is_worth_asking(probe):
            return None
        page = await probe.page(csw_protocol.capabilities_url(without(probe.url, _OF_ONE_REQUEST)))
        return (
            without(page.url, _OF_ONE_REQUEST)
            if page and csw_protocol.is_capabilities(page)
            else None
        )

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        known = msgspec.json.decode(state, type=_CswState) if state else None
        if known and known.since:
            self._dialects = [known.dialect]
            try:
                async for report in self._changes(known, visit):
                    yield report
                    if isinstance(report, End):
                        return
            except HostDown:
                raise
            except (CswRefusal, FetchFailed):
                pass  # A catalogue that cannot filter by date is read whole.
        async for report in self._everything(visit):
            yield report

    async def recheck(self, keys: list[str], visit: Visit) -> AsyncIterator[Report]:
        for key in keys:
            reports = [one async for one in self._by_key(key, visit)]
            if not reports and self._fallback:
                with suppress(CswRefusal):
                    reports = [one async for one in self._by_key(key, visit, self._fallback)]
            for report in reports:
                yield report

    async def _changes(self, known: _CswState, visit: Visit) -> AsyncIterator[Report]:
        """Report the recently modified records, and `End` if they explain the total count."""
        sweep = _PagedSearch(newest=known.since)
        recent = (*self._conditions, filters.comparison("dct:modified", ">=", known.since))
        async for report in self._search(CswQuery(recent), sweep, visit):
            yield report
        keys = known.keys | sweep.keys
        if not sweep.shortfall and await self._count(visit) == len(keys):
            yield self._end(False, sweep.since, keys)

    async def _everything(self, visit: Visit) -> AsyncIterator[Report]:
        page = await visit.get(csw_protocol.capabilities_url(self.url))
        self._dialects = csw_protocol.dialects_in(page, self._settings.schema)
        if method := self._settings.method.upper():
            schema = self._dialects[0].schema
            self._dialects = [CswDialect(schema, method, is_sorted) for is_sorted in (True, False)]
        sweep = _PagedSearch()
        async for report in self._search(CswQuery(self._conditions), sweep, visit):
            yield report
        if sweep.shortfall:
            yield Failure(self.url, sweep.shortfall, key=_WITHHELD)
        yield self._end(True, sweep.since, sweep.keys)

    def _end(self, whole: bool, since: str, keys: set[str]) -> End:
        return End(whole, msgspec.json.encode(_CswState(self._dialects[0], since, keys)).decode())

    async def _count(self, visit: Visit) -> int:
        query = CswQuery(self._conditions)
        whole = CswPart(query, (await self._page(query.conditions, 1, 0, visit)).matched, [])
        if whole.matched == csw_partition.COUNT_CAP:
            whole = await self._sample(query, visit)
        parts = csw_partition.parts_of(whole, None, partial(self._sample, visit=visit))
        return sum([part.matched async for part in parts])

    async def _search(
        self, query: CswQuery, sweep: _PagedSearch, visit: Visit
    ) -> AsyncIterator[Report]:
        """Report a query's records. If the catalogue cuts it short, ask again in parts."""
        whole = _Paging()
        async for report in self._records(query, whole, sweep, visit):
            yield report
        sweep.matched, sweep.is_cut = whole.matched, whole.is_cut
        if not whole.is_cut:
            return
        sample = partial(self._sample, visit=visit)
        counted, sweep.is_cut = 0, False
        async for part in csw_partition.parts_of(await sample(query), whole.window, sample):
            paging = whole
            if part.query != query or part.matched < whole.matched:
                async for report in self._records(part.query, paging := _Paging(), sweep, visit):
                    yield report
            counted += paging.matched
            sweep.is_cut |= paging.is_cut
        sweep.matched = max(sweep.matched, counted)

    async def _records(
        self, query: CswQuery, paging: _Paging, sweep: _PagedSearch, visit: Visit
    ) -> AsyncIterator[Report]:
        """GeoNetwork counts records that it cannot turn into ISO, but sends them only as DC."""
        async for report in self._pages(query, paging, sweep, visit):
            yield report
        if len(paging.keys) >= paging.matched or paging.is_cut or not self._fallback:
            return
        with suppress(CswRefusal):
            async for report in self._pages(query, _Paging(), sweep, visit, self._fallback):
                # The ISO record is the richer one, if shifting pages were all that hid it.
                richer = [one async for one in self._by_key(report.key or "", visit)]
                yield richer[0] if richer else report

    @property
    def _fallback(self) -> str:
        is_open = not self._settings.schema and self._dialects[0].schema != SCHEMAS["dc"]
        return SCHEMAS["dc"] if is_open else ""

    async def _pages(
        self, query: CswQuery, paging: _Paging, sweep: _PagedSearch, visit: Visit, schema: str = ""
    ) -> AsyncIterator[Found | Failure]:
        """Page through one query, and report the records that the `sweep` has not met."""
        start, idle, size = 1, 0, self._settings.page_size
        while idle < MAX_IDLE_PAGES:
            try:
                results = await self._page(query.conditions, start, size, visit, schema)
            except CswRefusal:
                if start == 1:
                    raise
                paging.window = start - 1
                return
            reports = await asyncio.to_thread(self._reports, results, sweep, schema)
            fresh = {report.key or "" for report in reports} - paging.keys
            sweep.has_shifted |= len(fresh) < len(reports)
            sweep.has_shifted |= start > 1 and results.matched != paging.matched
            paging.keys |= fresh
            paging.matched = results.matched
            visit.announced = max(visit.announced, results.matched)
            if results.time and not sweep.yesterday:
                sweep.yesterday = (results.time - timedelta(days=1)).date().isoformat()
            for report in reports:
                if (key := report.key or "") not in sweep.keys:
                    sweep.keys.add(key)
                    yield report
            # nextRecord may be 0 too early, past the end, or back at 1: only a step ahead counts.
            is_step = start < results.next <= start + size
            start = results.next if is_step else start + (len(reports) or size)
            if start > results.matched:
                return
            idle = 0 if fresh else idle + 1
            size = min(size, results.matched - start + 1)  # More could reach past the window.

    async def _sample(self, query: CswQuery, visit: Visit) -> CswPart:
        results = await self._page(query.conditions, 1, _SAMPLE_SIZE, visit)
        keys = [report.key or "" for report in self._reports(results, _PagedSearch())]
        return CswPart(query, results.matched, [key for key in keys if not key.startswith("\n")])

    async def _page(
        self, conditions: Sequence[str], start: int, size: int, visit: Visit, schema: str = ""
    ) -> CswResults:
        """Fetch one page of results, trying each dialect until one works. That one is kept."""
        while True:
            dialect = replace(self._dialects[0], schema=schema or self._dialects[0].schema)
            try:
                request = csw_protocol.search(self.url, dialect, conditions, start, size)
                page = await answer_to(request, visit, csw_protocol.EXCEPTION)
                results = await asyncio.to_thread(csw_protocol.results_in, page)
            except (FetchFailed, Rejected) as error:
                if isinstance(error, HostDown) or len(self._dialects) == 1:
                    raise
                del self._dialects[0]
            else:
                del self._dialects[1:]
                return results

    async def _by_key(self, key: str, visit: Visit, schema: str = "") -> AsyncIterator[Report]:
        if key.startswith((_NAMELESS, _WITHHELD)):
            return
        for record in await self._by_id(key, visit, schema):
            report = self._report(record, _PagedSearch(), schema)
            if report.key == key:
                yield report
            elif isinstance(report, Failure):
                yield replace(report, key=key)

    async def _by_id(self, key: str, visit: Visit, schema: str) -> list[xml.Element]:
        # GetRecordById knows nothing of the task's filter, and splits its ids at commas.
        if self._conditions or "," in key:
            wanted = [*self._conditions, filters.comparison("dc:identifier", "=", key)]
            return (await self._page(wanted, 1, 10, visit, schema)).records
        try:
            return csw_protocol.records_by_id(await visit.get(self._url_of(key, schema)))
        except Gone:
            return []

    def _reports(
        self, results: CswResults, sweep: _PagedSearch, schema: str = ""
    ) -> list[Found | Failure]:
        error = Rejected("The record is not well-formed XML.")
        broken = [
            refusal(id or _NAMELESS, self._url_of(id, schema), error) for id in results.broken
        ]
        return [*(self._report(record, sweep, schema) for record in results.records), *broken]

    def _report(self, element: xml.Element, sweep: _PagedSearch, schema: str) -> Found | Failure:
        try:
            element, record = records_in(element)[0]
            if not record.id:
                raise Rejected(f"The record {record.title[:80]!r} has no identifier.")
        except Rejected as error:
            return refusal(_NAMELESS + xml.fingerprint(element), self.url, error)
        if re.match(r"\d{4}-\d\d-\d\d", record.modified):
            sweep.newest = max(sweep.newest, record.modified[:19])
        return self._validator.report(record.id, element, record, self._url_of(record.id, schema))

    def _url_of(self, id: str, schema: str) -> str:
        return csw_protocol.record_url(self.url, id, schema or self._dialects[0].schema)
