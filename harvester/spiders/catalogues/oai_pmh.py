"""OAI-PMH 2.0, the protocol of institutional repositories and libraries."""

import asyncio
import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import msgspec

from harvester.parsing.dates import time_in
from harvester.records import values
from harvester.records.schemas import records_in
from harvester.records.validation import RecordSettings, RecordValidator, refusal
from harvester.spider import (
    Checkpoint,
    End,
    Failure,
    Found,
    Kept,
    Rejected,
    Report,
    Tombstone,
    Volume,
)
from harvester.spiders.catalogues.endpoint import EndpointSpider, with_query, without
from harvester.spiders.catalogues.oai_list import ListPosition, OaiRepository, RecordList
from harvester.spiders.catalogues.oai_protocol import OaiItem, OaiResponse
from harvester.task import Task
from harvester.visit import FetchFailed, HostDown, Probe, Unanswered, Visit
from sheaf import dates
from sheaf.fields import SETS

_ENDPOINT = re.compile(
    r"[/_.=-]oai(?:[-_]?(?:pmh|provider|handler|repository))?[-_]?(?:[12](?:d|\.0)?)?(?:\.\w+)?"
    r"(?:/(?:request|driver|openaire\d*|repository|provider))?/?(?:$|[?&])|[?&]verb=",
    re.I,
)
_ROOT = re.compile(rb"<(?:\w+:)?OAI-PMH[\s>]")
_OF_ONE_REQUEST = {
    "verb",
    "set",
    "metadataprefix",
    "from",
    "until",
    "resumptiontoken",
    "identifier",
}
_NAMELESS, _WITHHELD = "\nnameless", "\nwithheld"
_DENIALS = ("idDoesNotExist", "cannotDisseminateFormat")
_DAY = 86_400


class OaiSettings(RecordSettings):
    set: str | list[str] = ""
    prefix: str = ""


class _OaiState(msgspec.Struct):
    has_seconds: bool = False
    since: str = ""
    """The `from` of the lists being read."""
    mark: int | None = None
    """How far the server's index had got at the last run. Times are in Unix seconds."""
    clock: int | None = None
    """The server's time at the start of this run."""
    newest: int | None = None
    """The latest datestamp of this run."""
    sets_done: int = 0
    place: ListPosition | None = None

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    def note(self, answer: OaiResponse) -> None:
        if self.clock is None and answer.time:
            self.clock = int(answer.time.timestamp())
        if answer.items:
            # pycsw 2 sends no legible datestamps.
            newest = time_in(max(item.datestamp for item in answer.items)) or self.clock
            self.newest = max(self.newest or 0, newest or 0)

    def following(self) -> "_OaiState":
        """The next run's state. It starts from the datestamps seen, not from the server's clock.

        DSpace fills its index nightly, with the earlier times at which its items changed. As that
        can happen in the middle of a run, the next run also covers this run's period again.
        """
        mark, unit = self.mark, 1 if self.has_seconds else _DAY
        if self.clock and self.newest:
            mark = max(mark or 0, min(self.newest + unit, self.clock - unit))
        if mark is None or self.clock is None:
            return _OaiState(self.has_seconds, self.since, mark)
        start = datetime.fromtimestamp(self.mark or min(mark, self.clock - _DAY), UTC)
        since = dates.iso(start) if self.has_seconds else start.date().isoformat()
        return _OaiState(self.has_seconds, since, mark)


class OaiPmhSpider(EndpointSpider):
    kind = "oai-pmh"
    version = 2
    rank = 50
    shape, sign = _ENDPOINT, _ROOT
    Settings = OaiSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        settings, typed = self.settings(OaiSettings), dict(parse_qsl(urlsplit(self.url).query))
        sets = settings.set or typed.get("set", "")
        self._sets = [one.strip() for one in (sets.split(",") if isinstance(sets, str) else sets)]
        self._prefix = settings.prefix or typed.get("metadataPrefix", "oai_dc")
        self._endpoint = without(self.url, _OF_ONE_REQUEST)
        self._validator = RecordValidator(task)
        self._is_short = self._has_nameless = False

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if not await cls.is_worth_asking(probe):
            return None
        chosen = {
            name: value
            for name, value in parse_qsl(urlsplit(probe.url).query)
            if name in ("set", "metadataPrefix") and value != "oai_dc"
        }
        endpoint = without(probe.url, _OF_ONE_REQUEST)
        for url in (with_query(endpoint, {"verb": "Identify"}), probe.url):
            if (page := await probe.page(url)) and _ROOT.search(page.body):
                moved = without(page.url, _OF_ONE_REQUEST)
                return with_query(moved, chosen)
        return None

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        repository = OaiRepository(self._endpoint, self._prefix, visit)
        known = msgspec.json.decode(state or "{}", type=_OaiState)
        if not state:
            known.has_seconds = await repository.has_seconds()
        is_whole = not known.sets_done
        for set_spec in self._sets[known.sets_done :]:
            records = RecordList(repository, set_spec, known.place or ListPosition(known.since))
            async for answer in records.pages():
                known.note(answer)
                for report in await asyncio.to_thread(self._reports, answer):
                    yield report
                known.place = records.place
                yield Checkpoint(str(known))
            async for report in self._omitted(records, set_spec, repository):
                yield report
            is_whole &= records.is_whole
            self._is_short |= records.is_short
            known.sets_done, known.place = known.sets_done + 1, None
        yield End(is_whole and not self._has_nameless, str(known.following()))

    async def recheck(self, keys: list[str], visit: Visit) -> AsyncIterator[Report]:
        """Ask GetRecord for each missing record: a change can push a record off its page.

        If GetRecord gives no clear answer, the record is removed only if the list had the size
        that the server announced.
        """
        repository = OaiRepository(self._endpoint, self._prefix, visit)
        for key in (key for key in keys if not key.startswith((_NAMELESS, _WITHHELD))):
            try:
                answer = await repository.ask("GetRecord", {"identifier": key})
            except (HostDown, Unanswered):
                raise
            except (FetchFailed, Rejected):
                if self._is_short:
                    yield Kept(key)
                continue
            for item in answer.items:
                if item.identifier == key and self._is_wanted(item):
                    yield self._report(item)
            if self._is_short and not (answer.items or answer.error in _DENIALS):
                yield Kept(key)

    async def _omitted(
        self, records: RecordList, set_spec: str, repository: OaiRepository
    ) -> AsyncIterator[Report]:
        """Fetch, one by one, the records that a list left out."""
        if (headers := await records.omitted()) is None:
            reason = f"{records.shortfall}, and lists no identifiers to check: ask its admin."
            yield Failure(self.url, reason, key=_WITHHELD + set_spec, lasting=True)
        for header in headers or ():
            key = header.identifier
            if header.is_deleted or not key:
                yield self._report(header)
                continue
            try:
                answer = await repository.ask("GetRecord", {"identifier": key})
            except HostDown:
                raise
            except (FetchFailed, Rejected):
                answer = None
            if answer and answer.items:
                yield self._report(answer.items[0])
            elif not answer or answer.error not in _DENIALS:
                reason = "The server names this record but does not send it: ask its admin."
                yield Failure(self._url_of(key), reason, key=key)

    def _url_of(self, key: str) -> str:
        asked = {"verb": "GetRecord", "metadataPrefix": self._prefix, "identifier": key}
        return with_query(self._endpoint, asked)

    def _is_wanted(self, item: OaiItem) -> bool:
        """Whether the item is in one of the task's sets, or in a subset of one."""
        specs = [f"{spec}:" for spec in item.sets]
        return any(
            not one or any(spec.startswith(f"{one}:") for spec in specs) for one in self._sets
        )

    def _reports(self, answer: OaiResponse) -> list[Report]:
        return [self._report(item) for item in answer.items]

    def _report(self, item: OaiItem) -> Report:
        key = item.identifier
        if not key:
            self._has_nameless = True
            error = Rejected(f"A record of {item.datestamp or 'the list'} has no identifier.")
            return refusal(_NAMELESS + item.datestamp, self._endpoint, error)
        if item.is_deleted:
            return Tombstone(key)
        try:
            if item.is_broken:
                raise Rejected("The record is not well-formed XML.")
            if item.metadata is None or not len(item.metadata):
                raise Rejected("The server lists the record without its metadata.", "ignored")
            element, record = records_in(item.metadata)[0]
            if record.is_withdrawn:
                return Tombstone(key)
            document = self._validator.document(element, record, "")
        except Rejected as error:
            return refusal(key, self._url_of(key), error)
        if not document.url:
            document.url = key if values.is_web(key) else self._url_of(key)
        if item.sets:
            document.extra[SETS.name] = sorted(item.sets)
        return Found(key, document)
