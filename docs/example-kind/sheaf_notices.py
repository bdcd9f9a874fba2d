"""A notice board that publishes all of its notices in one JSON file."""

from collections.abc import AsyncIterator

from msgspec import Struct

from harvester.links import json_in
from harvester.spider import End, Found, Report, Spider, Volume
from harvester.visit import Probe, Visit
from sheaf.document import Document


class Notice(Struct):
    id: int
    url: str
    title: str
    text: str
    date: str | None = None


class Board(Struct):
    notices: list[Notice]


class Notices(Spider):
    kind = "notices"

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = await probe.page()
        return page.url if page and b'"notices"' in page.body[:100] else None

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        page = await visit.get(volume.url, if_changed=True)
        for notice in json_in(page, Board, "a notice board").notices:
            document = Document(url=notice.url, title=notice.title, text=notice.text)
            document.date = notice.date
            yield Found(str(notice.id), document)
        yield End()
