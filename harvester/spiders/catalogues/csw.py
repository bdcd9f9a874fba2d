"""CSW 2.0.2, the catalogue service of the Open Geospatial Consortium."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from harvester.records import xml
from harvester.records.schemas import records_in
from harvester.records.validation import RecordSettings, RecordValidator, refusal
from harvester.spider import End, Failure, Found, Rejected, Report, Volume
from harvester.spiders.catalogues import csw_protocol, filters
from harvester.spiders.catalogues.csw_protocol import CswDialect, CswRefusal, CswResults
from harvester.spiders.catalogues.endpoint import EndpointSpider, without
from harvester.task import Task
from harvester.visit import FetchFailed, Gone, HostDown, Probe, Visit

MAX_IDLE_PAGES = 3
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
    withheld: int
    """How many more records the catalogue counts than it sends."""


@dataclass
class _PagedSearch:
    """The keys, count and latest date seen so far in one paged search."""

    keys: set[str] = field(default_factory=set)
    matched: int = 0
    has_shifted: bool = False
    newest: str = ""
    yesterday: str = ""

    @property
    def since(self) -> str:
        """The next run's start date. Yesterday at the latest, as records can be dated ahead."""
        return min(self.newest, self.yesterday)


class CswSpider(EndpointSpider):
    kind = "csw"
    rank = 55
    shape, sign = _ENDPOINT, _SIGN
    Settings = CswSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._settings = self.settings(CswSettings)
        self._conditions = filters.conditions_in(self._settings.filter)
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
        for key in (key for key in keys if not key.startswith((_NAMELESS, _WITHHELD))):
            for record in await self._by_id(key, visit):
                report = self._report(record, _PagedSearch())
                if report.key == key:
                    yield report
                elif isinstance(report, Failure):
                    yield replace(report, key=key)

    async def _changes(self, known: _CswState, visit: Visit) -> AsyncIterator[Report]:
        """Report the recently modified records, and `End` if they explain the total count."""
        sweep = _PagedSearch(newest=known.since)
        recent = [*self._conditions, filters.comparison("dct:modified", ">=", known.since)]
        async for report in self._search(recent, sweep, visit):
            yield report
        keys = known.keys | sweep.keys
        total = (await self._page(self._conditions, 1, 0, visit)).matched
        if total == len(keys) + known.withheld and not sweep.has_shifted:
            yield self._end(False, sweep.since, keys, known.withheld)

    async def _everything(self, visit: Visit) -> AsyncIterator[Report]:
        page = await visit.get(csw_protocol.capabilities_url(self.url))
        self._dialects = csw_protocol.dialects_in(page, self._settings.schema)
        if method := self._settings.method.upper():
            schema = self._dialects[0].schema
            self._dialects = [CswDialect(schema, method, is_sorted) for is_sorted in (True, False)]
        sweep = _PagedSearch()
        async for report in self._search(self._conditions, sweep, visit):
            yield report
        withheld = sweep.matched - len(sweep.keys)
        if withheld > 0:
            reason = f"The catalogue counts {sweep.matched} records but sent {len(sweep.keys)}"
            reason += ": its pages shift as they are read." if sweep.has_shifted else "."
            yield Failure(self.url, reason, key=_WITHHELD, lasting=not sweep.has_shifted)
        yield self._end(True, sweep.since, sweep.keys, withheld)

    def _end(self, whole: bool, since: str, keys: set[str], withheld: int) -> End:
        state = _CswState(self._dialects[0], since, keys, withheld)
        return End(whole, msgspec.json.encode(state).decode())

    async def _search(
        self, conditions: Sequence[str], sweep: _PagedSearch, visit: Visit
    ) -> AsyncIterator[Report]:
        start, idle = 1, 0
        while idle < MAX_IDLE_PAGES:
            results = await self._page(conditions, start, self._settings.page_size, visit)
            reports = await asyncio.to_thread(self._reports, results, sweep)
            fresh = {report.key or "" for report in reports} - sweep.keys
            sweep.has_shifted |= len(fresh) < len(reports)
            sweep.has_shifted |= start > 1 and results.matched != sweep.matched
            sweep.keys |= fresh
            sweep.matched = results.matched
            if results.time and not sweep.yesterday:
                sweep.yesterday = (results.time - timedelta(days=1)).date().isoformat()
            for report in reports:
                yield report
            # nextRecord may be 0 too early, past the end, or back at 1: only a step ahead counts.
            is_step = start < results.next <= start + self._settings.page_size
            start = results.next if is_step else start + len(reports)
            if start > results.matched:
                return
            idle = 0 if fresh else idle + 1
            if not (reports or is_step):
                break
        sweep.has_shifted = True

    async def _page(
        self, conditions: Sequence[str], start: int, size: int, visit: Visit
    ) -> CswResults:
        """Fetch one page of results, trying each dialect until one works. That one is kept."""
        while True:
            try:
                page = await visit.send(
                    csw_protocol.search(self.url, self._dialects[0], conditions, start, size)
                )
                results = await asyncio.to_thread(csw_protocol.results_in, page)
            except (FetchFailed, Rejected) as error:
                if isinstance(error, HostDown) or len(self._dialects) == 1:
                    raise
                del self._dialects[0]
            else:
                del self._dialects[1:]
                return results

    async def _by_id(self, key: str, visit: Visit) -> list[xml.Element]:
        # GetRecordById knows nothing of the task's filter, and splits its ids at commas.
        if self._conditions or "," in key:
            wanted = [*self._conditions, filters.comparison("dc:identifier", "=", key)]
            return (await self._page(wanted, 1, 10, visit)).records
        try:
            return csw_protocol.records_by_id(await visit.get(self._url_of(key)))
        except Gone:
            return []

    def _reports(self, results: CswResults, sweep: _PagedSearch) -> list[Found | Failure]:
        error = Rejected("The record is not well-formed XML.")
        broken = [refusal(id or _NAMELESS, self._url_of(id), error) for id in results.broken]
        return [*(self._report(record, sweep) for record in results.records), *broken]

    def _report(self, element: xml.Element, sweep: _PagedSearch) -> Found | Failure:
        try:
            element, record = records_in(element)[0]
            if not record.id:
                raise Rejected(f"The record {record.title[:80]!r} has no identifier.")
        except Rejected as error:
            return refusal(_NAMELESS + xml.fingerprint(element), self.url, error)
        if re.match(r"\d{4}-\d\d-\d\d", record.modified):
            sweep.newest = max(sweep.newest, record.modified[:19])
        return self._validator.report(record.id, element, record, self._url_of(record.id))

    def _url_of(self, id: str) -> str:
        return csw_protocol.record_url(self.url, id, self._dialects[0].schema)
