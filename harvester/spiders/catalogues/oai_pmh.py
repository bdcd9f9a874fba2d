"""OAI-PMH 2.0, the protocol of institutional repositories and libraries."""

import asyncio
import re
from collections.abc import AsyncIterator
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import msgspec

from harvester.records import values
from harvester.records.schemas import records_in
from harvester.records.validation import RecordSettings, RecordValidator, refusal
from harvester.spider import (
    Checkpoint,
    End,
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
_NAMELESS = "\nnameless"


class OaiSettings(RecordSettings):
    set: str | list[str] = ""
    prefix: str = ""


class _OaiState(msgspec.Struct):
    has_seconds: bool = False
    since: str = ""
    """The `from` of the lists being read."""
    next_since: str = ""
    sets_done: int = 0
    place: ListPosition | None = None

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class OaiPmhSpider(EndpointSpider):
    kind = "oai-pmh"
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
            if (page := await probe.page(url)) and _ROOT.search(page.body[:4096]):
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
                known.next_since = known.next_since or _since(answer, known.has_seconds)
                for report in await asyncio.to_thread(self._reports, answer):
                    yield report
                known.place = records.place
                yield Checkpoint(str(known))
            is_whole &= records.is_whole
            self._is_short |= records.is_short
            known.sets_done, known.place = known.sets_done + 1, None
        following = _OaiState(known.has_seconds, known.next_since or known.since)
        yield End(is_whole and not self._has_nameless, str(following))

    async def recheck(self, keys: list[str], visit: Visit) -> AsyncIterator[Report]:
        """Ask GetRecord for each missing record: a change can push a record off its page.

        If GetRecord gives no clear answer, the record is removed only if the list had the size
        that the server announced.
        """
        repository = OaiRepository(self._endpoint, self._prefix, visit)
        for key in (key for key in keys if not key.startswith(_NAMELESS)):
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
            is_denied = answer.items or answer.error in (
                "idDoesNotExist",
                "cannotDisseminateFormat",
            )
            if self._is_short and not is_denied:
                yield Kept(key)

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
        asked = {"verb": "GetRecord", "metadataPrefix": self._prefix, "identifier": key}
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
            document = self._validator.document(*records_in(item.metadata)[0], "")
        except Rejected as error:
            return refusal(key, with_query(self._endpoint, asked), error)
        if not document.url:
            document.url = key if values.is_web(key) else with_query(self._endpoint, asked)
        if item.sets:
            document.extra[SETS.name] = sorted(item.sets)
        return Found(key, document)


def _since(answer: OaiResponse, has_seconds: bool) -> str:
    """The next run's `from`: the server's time, less one unit of its granularity."""
    if not answer.time:
        return ""
    if has_seconds:
        return dates.iso(answer.time - timedelta(seconds=1))
    return (answer.time - timedelta(days=1)).date().isoformat()
