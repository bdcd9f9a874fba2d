"""GeoNetwork 3.2 and later, through its own search, which also tells each record's categories."""

import asyncio
import re
from collections.abc import AsyncIterator
from urllib.parse import quote

from harvester.links import not_a
from harvester.parsing.dates import time_in
from harvester.records import xml
from harvester.records.schemas import records_in
from harvester.records.validation import RecordSettings, RecordValidator
from harvester.spider import End, Failure, Listed, Rejected, Report, Spider, Volume
from harvester.spiders.catalogues import geonetwork_api
from harvester.spiders.catalogues.geonetwork_api import GeoNetworkHit, GeoNetworkHits
from harvester.task import Task
from harvester.visit import FetchFailed, HostDown, Page, Probe, Visit
from sheaf.document import Document

_INSIDE = re.compile(r"(https?://[^/]+(?:/.*?)?/[^/]+/)(?:[a-z]{3}/catalog\.\w+|api/records).*")
_MAIN_PORTAL = re.compile(r"(https?://[^/]+(?:/.*?)?/srv)(?:/.*)?")
_APPLICATION = re.compile(r"https?://[^/]+/(?:.*/)?geonetwork/?", re.I)


class GeoNetworkSettings(RecordSettings):
    search: str = ""


class GeoNetworkSpider(Spider):
    """The source's URL is that of a portal, such as https://example.org/geonetwork/srv/."""

    kind = "geonetwork"
    version = 2
    rank = 60
    Settings = GeoNetworkSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._validator = RecordValidator(task)

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if probe.task.is_local or not (portal := await _portal_of(probe)):
            return None
        try:
            page = await probe.visit.get(f"{portal}api/site", headers=geonetwork_api.JSON)
            geonetwork_api.version_in(page)
        except HostDown:
            raise
        except (FetchFailed, Rejected):
            return None
        return page.url.removesuffix("api/site")

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        site = await visit.get(f"{self.url}api/site", headers=geonetwork_api.JSON)
        version, seen, found = geonetwork_api.version_in(site), set[str](), GeoNetworkHits(0, [])
        totals, read = set[int](), 0
        while not totals or len(seen) < found.total:
            found = await self._search(version, read, found, visit)
            totals.add(found.total)
            read += len(found.hits)
            fresh = {hit.uuid: hit for hit in found.hits if hit.uuid and hit.uuid not in seen}
            seen.update(fresh)
            for hit in fresh.values():
                yield self._listed(hit)
            if not fresh or read >= found.total:
                break
        if len(seen) < found.total or len(totals) > 1:
            reason = f"The catalogue counts {max(totals)} records but listed {len(seen)}"
            yield Failure(self.url, f"{reason}: it may have changed meanwhile, so try again.")
        yield End()

    async def read(self, item: Listed, visit: Visit) -> Document:
        url = f"{item.url}/formatters/xml?increasePopularity=false"
        page = await visit.get(url, if_changed=True, headers={"Accept": "application/xml"})
        document = await asyncio.to_thread(self._document, page, item)
        document.url, document.categories = item.url, item.context["categories"]
        return document

    async def _search(
        self, version: int, read: int, last: GeoNetworkHits, visit: Visit
    ) -> GeoNetworkHits:
        text = self.settings(GeoNetworkSettings).search
        if version < 4:
            return geonetwork_api.hits_3(
                await visit.send(geonetwork_api.search_3(self.url, text, read))
            )
        return geonetwork_api.hits_4(
            await visit.send(geonetwork_api.search_4(self.url, text, last.after))
        )

    def _listed(self, hit: GeoNetworkHit) -> Listed:
        categories, changed = sorted(hit.categories), time_in(hit.changed.upper())
        return Listed(
            hit.uuid,
            f"{self.url}api/records/{quote(hit.uuid, safe='')}",
            "\n".join([hit.changed, *categories]),
            changed,
            {"categories": categories},
        )

    def _document(self, page: Page, item: Listed) -> Document:
        root = xml.parse(page.body)
        if xml.name_of(root).lower() in ("html", "error", "apierror"):
            raise not_a(geonetwork_api.ANSWER, page)
        element, record = records_in(root)[0]
        record.identifiers.append(item.key)
        return self._validator.document(element, record, item.url)


async def _portal_of(probe: Probe) -> str | None:
    url = probe.url.partition("?")[0]
    if portal := _portal_in(url):
        return portal
    if not (probe.task.kind or _APPLICATION.fullmatch(url)):
        page = await probe.page()
        # GeoNetwork's front page leads to the search application.
        if not (page and (_portal_in(page.url) or b"/catalog.search" in page.body[:2048])):
            return None
        return _portal_in(page.url.partition("?")[0]) or f"{url.rstrip('/')}/srv/"
    return f"{url.rstrip('/')}/srv/"


def _portal_in(url: str) -> str | None:
    inside = _MAIN_PORTAL.fullmatch(url) or _INSIDE.fullmatch(url)
    return f"{inside[1].rstrip('/')}/" if inside else None
