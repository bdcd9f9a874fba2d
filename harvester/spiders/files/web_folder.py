"""Folders on the web: WebDAV, and the listings that web servers generate."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from typing import ClassVar

from harvester.links import is_listing, not_a
from harvester.spider import IndexedFile, Rejected
from harvester.spiders.files import listings
from harvester.spiders.files.formats import WEB_PAGES, suffix_of
from harvester.spiders.files.listings import FolderRow
from harvester.spiders.files.tree import Entries, FileReading, FileTreeSpider
from harvester.visit import (
    Disallowed,
    FetchFailed,
    HostDown,
    Page,
    Probe,
    Request,
    Unanswered,
    Visit,
)

_DAV = re.compile(r"(?<![a-z])(?:web|wsgi|sabre/?)?dav(?![a-z])", re.I)
_WEB_PAGE = re.compile(rb"\s*<(?:!doctype\s+html|html)", re.I)


class _RemoteTreeSpider(FileTreeSpider):
    precision: ClassVar[int]
    """The seconds within which two changes to a file can leave it the same version."""

    @abstractmethod
    async def rows(self, url: str, visit: Visit) -> list[FolderRow]: ...

    async def entries(self, folder: str, visit: Visit) -> Entries:
        found: Entries = {}
        for name, is_folder, version in await self.rows(self.link(folder), visit):
            visit.bound.meet(folder + name + version, is_item=not is_folder)
            if is_folder and self.selection.enters(name, folder + name):
                found[f"{name}/"] = ""
            elif not is_folder and self.selection.takes(name, folder + name):
                found[name] = version
        return found

    async def readings(
        self, versions: Mapping[str, str], known: Mapping[str, IndexedFile], visit: Visit
    ) -> AsyncIterator[FileReading]:
        for path in sorted(versions):
            visit.bound.expect(1)
            copy = known.get(path)
            validators = copy.validators if copy and not versions[path] else None
            try:
                reading = await self._read(path, versions[path], validators, visit)
            except (FetchFailed, Rejected) as error:
                if isinstance(error, HostDown):
                    raise
                if isinstance(error, Unanswered):
                    visit.bound.expect(1)
                    await self.rows(self.url, visit)  # Is it this file, or the host?
                reading = self.unread(path, str(error))
            yield reading

    async def _read(
        self, path: str, version: str, validators: Mapping[str, str] | None, visit: Visit
    ) -> FileReading:
        page = await visit.send(Request(self.link(path), headers=dict(validators or {})))
        if page.status == 304 and validators:
            return FileReading(path, is_unchanged=True)
        if not self._is_the_file(page, path):
            raise not_a("the file that was listed", page)
        content_type = page.headers.get("content-type", "")
        reading = await asyncio.to_thread(self.parsed, path, page.body, content_type)
        if page.age is None or abs(page.age) > self.precision:
            reading.version, reading.validators = version, None if version else page.validators()
        return reading

    def _is_the_file(self, page: Page, path: str) -> bool:
        """Whether a page is the file, and no login form or bot check, which has no date or tag."""
        is_labelled = "last-modified" in page.headers or "etag" in page.headers
        is_html = "html" in page.headers.get("content-type", "")
        if suffix_of(path) in WEB_PAGES:
            return page.status == 200 and is_labelled
        return page.status == 200 and not (
            is_html and (_WEB_PAGE.match(page.body) or not page.body)
        )


class WebDavSpider(_RemoteTreeSpider):
    kind = "webdav"
    rank = 80
    precision = 2

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if probe.task.is_local or not (probe.task.kind or await _may_be_dav(probe)):
            return None
        try:
            url = probe.url.partition("?")[0].rstrip("/") + "/"
            page = await probe.visit.send(listings.propfind(url, 0))
            listings.dav_rows(page)
        except (FetchFailed, Rejected) as error:
            if isinstance(error, HostDown):
                raise
            if probe.task.kind and isinstance(error, FetchFailed):
                probe.answers[probe.url] = error
            return None
        return page.url

    async def rows(self, url: str, visit: Visit) -> list[FolderRow]:
        """List one level, since servers refuse or choke on an infinite depth."""
        return await asyncio.to_thread(
            listings.dav_rows, await visit.send(listings.propfind(url, 1))
        )


class WebFolderSpider(_RemoteTreeSpider):
    kind = "web-folder"
    rank = 85
    precision = 61

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = None if probe.task.is_local else await probe.page()
        return page.url.partition("?")[0].rstrip("/") + "/" if page and is_listing(page) else None

    async def rows(self, url: str, visit: Visit) -> list[FolderRow]:
        return await asyncio.to_thread(listings.html_rows, await visit.get(url))


async def _may_be_dav(probe: Probe) -> bool:
    """GET on a collection gives an error, a listing, or a page that speaks of WebDAV."""
    if not (page := await probe.page()):
        return not isinstance(probe.answers[probe.url], Disallowed | Unanswered)
    said = f"{page.url} {page.headers.get('server', '')} {page.body[:2048].decode('latin-1')}"
    return "dav" in page.headers or is_listing(page) or bool(_DAV.search(said))
