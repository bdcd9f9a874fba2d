"""Apache Pony Mail (Foal), through its monthly mbox."""

import re
from collections.abc import AsyncIterator
from urllib.parse import quote, unquote, urlencode

from msgspec import Struct

from harvester.links import json_in
from harvester.spider import End, Failure, Rejected, Report, Spider, Volume
from harvester.spiders.lists.mailbox import MboxListing
from harvester.visit import Probe, Visit
from sheaf import dates

_LIST = re.compile(r"(https?://[^?]*/)list(?:\.html)?\?([\w.+-]+)@([\w.-]+)")


class _ListStats(Struct):
    active_months: dict[str, int]
    hits: int = 0


class PonyMailSpider(Spider):
    kind = "ponymail"
    version = 2
    rank = 23

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        named = _LIST.match(unquote(probe.url))
        if named and (page := await probe.page()) and re.search(rb"(?i)pony ?mail", page.body):
            return f"{named[1]}list.html?{named[2]}@{named[3]}"
        return None

    async def volumes(self, visit: Visit) -> list[Volume]:
        counts = (await self._stats(visit, "lte=1d")).active_months
        months = sorted(
            filter(re.compile(r"(?!0000|9999)[0-9]{4}-(0[1-9]|1[0-2])").fullmatch, counts)
        )
        if not months:
            raise Rejected(f"{self.url} shows no public mail.")
        return [
            Volume(month, self.url, str(counts[month]), *dates.period(month), counts[month])
            for month in reversed(months)
        ]

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        if state == volume.row:
            yield End(whole=False, state=state)
            return
        url = self._api("mbox", volume.key)
        page = await visit.get(url, to_file=True)
        mailbox = MboxListing(page, self._permalink, f"{volume.key}/", volume.start)
        if page.file and page.file.stat().st_size:
            async for found in mailbox.found():
                yield found
        # The export can be cut short silently. `hits` omits hidden mail; the month's size does not.
        if mailbox.count < volume.size and mailbox.count < (
            hits := (await self._stats(visit, volume.key)).hits
        ):
            yield Failure(url, f"{url} gave {mailbox.count} of {hits} messages.")
        yield End(state=volume.row)

    async def _stats(self, visit: Visit, period: str) -> _ListStats:
        page = await visit.get(self._api("stats", period) + "&quick=true")
        return json_in(page, _ListStats, "an answer from Pony Mail (Foal)")

    def _api(self, name: str, period: str) -> str:
        root, list_name, domain = self._parts
        query = urlencode({"list": list_name, "domain": domain, "d": period})
        return f"{root}api/{name}.lua?{query}"

    def _permalink(self, message_id: str) -> str:
        root, name, domain = self._parts
        return f"{root}thread/{quote(f'<{message_id}>', safe='')}?{quote(f'<{name}.{domain}>')}"

    @property
    def _parts(self) -> tuple[str, ...]:
        if not (named := _LIST.match(self.url)):
            raise Rejected(f"{self.url} does not end as list.html?dev@example.org does.")
        return named.groups()
