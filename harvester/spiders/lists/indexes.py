"""Archives of one page for each message, with indexes: flat, or in a folder for each period."""

import asyncio
import hashlib
import re
from abc import abstractmethod
from collections.abc import AsyncIterator
from typing import ClassVar

import msgspec

from harvester import links
from harvester.batches import offload_if_large
from harvester.links import Link, folder_of, is_listing, is_whole, not_a
from harvester.parsing.dated_paths import by_period, has_year, is_period
from harvester.spider import End, Failure, Listed, Report, Spider, Volume
from harvester.visit import Denied, Gone, Page, Probe, Request, Visit
from sheaf.document import Document

_BY_DATE = re.compile(r"(?:maillist|mail|date|index)[-_]?(\d*)\.(?:s?html?|php)", re.I)
_BY_THREAD = re.compile(r"(?:threads?|thrd)[-_]?(\d*)\.(?:s?html?|php)", re.I)


class _IndexPageState(msgspec.Struct, array_like=True):
    """The validators and digest of an index page, to tell whether it has changed."""

    validators: dict[str, str]
    digest: str


class _VolumeIndex(msgspec.Struct):
    """The links and page states collected from one volume's index."""

    root: str = ""
    links: dict[str, Link] = {}
    marks: dict[str, _IndexPageState] = {}
    dead: list[str] = []
    """The pages that are linked to and are not there."""


class IndexedArchiveSpider(Spider):
    is_renumbered = True
    message_name: ClassVar[re.Pattern[str]]
    signature: ClassVar[re.Pattern[bytes]]
    """What the archiver leaves in its pages."""
    front_pages: ClassVar[tuple[str, ...]]
    """The pages to try when the folder's own URL gives no index."""

    @abstractmethod
    def document_in(self, text: str, url: str) -> Document | None:
        """The message on a page, or None if the page is no message or is cut off."""

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = await probe.page()
        if probe.task.is_local and not probe.url.endswith("/"):
            return None
        if (
            not page
            and probe.url.endswith("/")
            and isinstance(probe.answers[probe.url], Gone | Denied)
        ):
            page = await probe.page(probe.url + cls.front_pages[0])
        root = folder_of(page.url) if page else ""
        for _ in range(4):
            if not page:
                break
            entries = await asyncio.to_thread(links.entries_in, page)
            messages = [link for name, link in entries.items() if cls.message_name.fullmatch(name)]
            if cls.signature.search(page.body) and not is_listing(page):
                return root
            inner = [
                *messages[:1],
                *(one for one in entries.values() if one.name == "maillist.html"),
            ]
            inner += [Link(volume.url, "") for volume in cls._periods(page)]
            page = await probe.page(inner[0].url) if inner else None
        return None

    async def volumes(self, visit: Visit) -> list[Volume]:
        errors: list[Exception] = []
        for name in ("", *self.front_pages):
            try:
                page = await visit.get(self.url + name, if_changed=not name)
            except (Gone, Denied) as error:
                errors.append(error)
            else:
                if volumes := await asyncio.to_thread(self._volumes_in, page):
                    return volumes
                errors.append(not_a("an index of messages", page))
            visit.validators = {}
        raise errors[0]

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        fetched: dict[str, Page] = {}
        if state and await _is_as_before(visit, state, fetched):
            yield End(whole=False, state=state)
            return
        index = await self._index(volume, visit, fetched)
        paths = {volume.key + url.removeprefix(index.root): one for url, one in index.links.items()}
        for path in sorted(paths, key=_by_number, reverse=True):
            yield Listed(path.rpartition(".")[0], paths[path].url, paths[path].row)
        for url in index.dead:
            yield Failure(url, f"The index page {url} is missing.", key=url, lasting=True)
        marks = {url: index.marks[url] for url in _ends(list(index.marks))}
        yield End(whole=not index.dead, state=msgspec.json.encode(marks).decode())

    async def read(self, item: Listed, visit: Visit) -> Document:
        page = await visit.get(item.url, if_changed=True)
        document = await offload_if_large(
            len(page.body), self.document_in, links.text_of(page), item.url
        )
        if not document:
            raise not_a("a whole message", page)
        return document

    @classmethod
    def _periods(cls, page: Page) -> list[Volume]:
        """The period folders that a page links to, newest first, each with its best index page."""
        periods: dict[str, Link] = {}
        for path, link in links.links_below(page).items():
            folder, name = path[: path.rfind("/") + 1], path.rpartition("/")[2]
            if cls.message_name.fullmatch(name) and is_period(
                folder[folder.rfind("/", 0, -1) + 1 :]
            ):
                name, link = "", Link(folder_of(link.url), "")
            is_index = not name or _BY_DATE.fullmatch(name) or _BY_THREAD.fullmatch(name)
            is_dated = any(is_period(f"{part}/") for part in folder.split("/"))
            is_better = folder not in periods or _BY_THREAD.fullmatch(periods[folder].name)
            if folder and is_index and (is_dated or name not in ("", "index.html")) and is_better:
                periods[folder] = link
        # A year's page lists its months, and is not needed where they are listed already.
        outer = {folder[: folder.rstrip("/").rfind("/") + 1] for folder in periods}
        keys = sorted(periods.keys() - outer, key=by_period, reverse=True)
        # Where names such as 9912/ and 0001/ do not tell, the newest is at one end of the page.
        ends = {key for key in [*periods][:1] + [*periods][-1:] if not has_year(key)}
        return [
            Volume(key, periods[key].url, periods[key].row, is_live=key in ends) for key in keys
        ]

    def _volumes_in(self, page: Page) -> list[Volume]:
        if not _is_complete(page):
            return []
        names = links.entries_in(page).keys() - {"index.html"}
        periods = self._periods(page)
        is_flat = any(map(self.message_name.fullmatch, names)) or (
            not periods and any(_BY_DATE.fullmatch(n) or _BY_THREAD.fullmatch(n) for n in names)
        )
        return [Volume("", page.url), *periods] if is_flat else periods

    async def _index(self, volume: Volume, visit: Visit, fetched: dict[str, Page]) -> _VolumeIndex:
        index, queue, queued = _VolumeIndex(), [volume.url], {volume.url}
        for url in queue:
            try:
                page = fetched.pop(url, None) or await visit.get(url)
            except Gone:
                if url == volume.url:
                    raise
                index.dead.append(url)
                continue
            index.root, index.marks[url] = index.root or folder_of(page.url), _mark_of(page)
            messages, more = await asyncio.to_thread(self._index_in, page, bool(volume.key))
            for link in messages:
                if index.links.setdefault(link.url, link) is link:
                    visit.bound.meet(link.url + link.row)
            for one in more:
                if one not in queued and one != f"{url}index.html":
                    visit.bound.meet(one, is_item=False)
                    queued.add(one)
                    queue.append(one)
        return index

    def _index_in(self, page: Page, descends: bool) -> tuple[list[Link], list[str]]:
        """An index page's links to messages, and to further pages: thread indexes omit some."""
        entries = links.entries_in(page)
        messages = [link for name, link in entries.items() if self.message_name.fullmatch(name)]
        more = [link.url for name, link in entries.items() if _BY_DATE.fullmatch(name)]
        own_name = page.url.rpartition("/")[2]
        if messages and own_name in ("date.html", "maillist.html"):
            more = [url for url in more if not url.endswith("/index.html")]  # It is by thread.
        is_threaded = _BY_THREAD.fullmatch(own_name)
        if not more and (is_threaded or is_listing(page) or not messages):
            more = [link.url for name, link in entries.items() if _BY_THREAD.fullmatch(name)]
        if is_listing(page) and more:
            messages = []  # A file that no index links to was withdrawn.
        if descends and not messages:
            more += [volume.url for volume in self._periods(page)]
        is_index = messages or more or is_listing(page) or self.signature.search(page.body)
        if not (is_index and _is_complete(page)):
            raise not_a("a whole index of messages", page)
        return messages, more


async def _is_as_before(visit: Visit, state: str, fetched: dict[str, Page]) -> bool:
    """Whether the index is unchanged. The first page and any changed one go into `fetched`."""
    for url, mark in msgspec.json.decode(state, type=dict[str, _IndexPageState]).items():
        visit.bound.expect(1)
        try:
            page = await visit.send(Request(url, headers=mark.validators))
        except Gone:
            return False
        differs = page.status != 304 and _mark_of(page).digest != mark.digest
        if differs or (page.status != 304 and not fetched):
            fetched[url] = page
        if differs:
            return False
    return True


def _ends(urls: list[str]) -> list[str]:
    """The index pages worth checking: any new or removed message changes the first or last."""
    numbered = [url for url in urls if re.search(r"\d\.\w+$", url)]
    last = max(numbered, key=_by_number, default=None)
    return [url for url in urls if url == last or url not in numbered]


def _mark_of(page: Page) -> _IndexPageState:
    return _IndexPageState(page.validators(), hashlib.sha256(page.body).hexdigest()[:24])


def _is_complete(page: Page) -> bool:
    """Whether a page is not cut off. A custom template may have no <html> tags at all."""
    closed = is_whole(page) or page.body.rstrip().endswith(b"-->")
    return closed or not re.search(rb"<html|<body", page.body, re.I)


def _by_number(path: str) -> tuple[object, ...]:
    folder, _, name = path.rpartition("/")
    return by_period(folder), len(name), name
