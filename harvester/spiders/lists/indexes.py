"""Archives of one page for each message, with indexes: flat, or in a folder for each period."""

import asyncio
import hashlib
import re
from abc import abstractmethod
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import ClassVar

import msgspec

from harvester import links
from harvester.batches import offload_if_large
from harvester.links import Link, folder_of, is_listing, is_whole, not_a
from harvester.parsing.dated_paths import by_period, has_year, is_period
from harvester.spider import End, Failure, Listed, Rejected, Report, Spider, Volume
from harvester.unpacking import unpacked
from harvester.visit import MAX_PAGE, Denied, Gone, Page, Probe, Request, Visit
from sheaf.document import Document

PAGE_SUFFIX = r"\.(?:[psx]?html?|php\d?|aspx?|jsp|cfm)(?:\.gz)?"
_BY_DATE = re.compile(rf"(?:maillist|mail|date|index)[-_]?\d*{PAGE_SUFFIX}|maillist\.\w+", re.I)
_BY_THREAD = re.compile(rf"(?:threads?|thrd)[-_]?\d*{PAGE_SUFFIX}|threads\.\w+", re.I)
_NUMBERED = re.compile(r"(.*?)(\d*)(\.\w+(?:\.gz)?)", re.S)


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
    files: dict[str, Link] = {}
    """By URL: the messages that the folder's own listing shows."""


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
    def messages_in(cls, page: Page, entries: dict[str, Link]) -> list[Link]:
        """The messages that an index or a folder's listing names, given its links by name."""
        return [link for name, link in entries.items() if cls.message_name.fullmatch(name)]

    async def is_cut_short(self, messages: list[Link], visit: Visit) -> bool:
        """Whether an index of one page leaves older messages out."""
        return False

    async def message_page(self, url: str, visit: Visit) -> Page:
        return await plain(await visit.get(url, if_changed=True))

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
            try:
                page = await plain(page)
            except Rejected:
                break
            if cls.signature.search(page.body) and not is_listing(page):
                return await cls._start_of(probe, root, page)
            entries = await asyncio.to_thread(links.entries_in, page)
            inner = cls.messages_in(page, entries)[:1]
            inner += [one for name, one in entries.items() if name.startswith("maillist.")]
            inner += [Link(volume.url, "") for volume in cls._periods(page)]
            page = await probe.page(inner[0].url) if inner else None
        return None

    @classmethod
    async def _start_of(cls, probe: Probe, root: str, page: Page) -> str:
        """The archive's folder, or the index that the user named if nothing else leads to it."""
        name = page.url.removeprefix(root)
        is_first_page = (parts := _NUMBERED.fullmatch(name)) and not parts[2]
        if page.url == probe.url and is_first_page and name not in cls.front_pages:
            for other in ("", *cls.front_pages):
                if await probe.page(root + other):
                    return root
            return page.url
        return root

    async def volumes(self, visit: Visit) -> list[Volume]:
        errors: list[Exception] = []
        for name in ("", *self.front_pages):
            try:
                url = folder_of(self.url) + name if name else self.url
                page = await plain(await visit.get(url, if_changed=not name))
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
        is_short = len(index.marks.keys() - {index.root}) == 1 and await self.is_cut_short(
            list(index.links.values()), visit
        )
        if is_short:
            index.links = index.files | index.links
        paths = {volume.key + url.removeprefix(index.root): one for url, one in index.links.items()}
        for path in sorted(paths, key=_by_number, reverse=True):
            yield Listed(
                path.removesuffix(".gz").rpartition(".")[0], paths[path].url, paths[path].row
            )
        has_all = not index.dead
        if index.files and not index.links:
            reason = "The index names none of the messages in its folder: have it written anew."
            yield Failure(volume.url, reason, "bad_format")
        elif is_short and not index.files:
            has_all = False
            reason = "The index names only the newest messages: have it written with -multipg."
            yield Failure(volume.url, reason, "unread", volume.url, lasting=True)
        for url in index.dead:
            yield Failure(url, f"The index page {url} is missing.", key=url, lasting=True)
        marks = {url: index.marks[url] for url in _ends(list(index.marks))}
        yield End(whole=has_all, state=msgspec.json.encode(marks).decode())

    async def read(self, item: Listed, visit: Visit) -> Document:
        page = await self.message_page(item.url, visit)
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
        entries = links.entries_in(page)
        names = entries.keys() - {"index.html"}
        periods = self._periods(page)
        is_flat = self.messages_in(page, entries) or (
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
            page = await plain(page)
            messages, more = await asyncio.to_thread(self._index_in, page, bool(volume.key))
            if is_listing(page) and any(folder_of(one) == folder_of(page.url) for one in more):
                # A file that no index links to was withdrawn.
                index.files, messages = {link.url: link for link in messages}, []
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
        messages = self.messages_in(page, entries)
        more = [link.url for name, link in entries.items() if _BY_DATE.fullmatch(name)]
        own_name = page.url.rpartition("/")[2].removesuffix(".gz")
        if messages and own_name in ("date.html", "maillist.html"):
            more = [url for url in more if not url.endswith("/index.html")]  # It is by thread.
        is_threaded = _BY_THREAD.fullmatch(own_name)
        if not more and (is_threaded or is_listing(page) or not messages):
            more = [link.url for name, link in entries.items() if _BY_THREAD.fullmatch(name)]
        if not is_listing(page):
            more += _next_pages(own_name, entries) if messages else []
        elif messages and all(map(_is_numbered, more)):
            more = []  # The index's first page has a name of its own, so the files must do.
        if page.url.endswith(".gz"):  # MHonArc leaves the suffix to the server, unless told.
            messages = [replace(link, url=_gzipped(link.url)) for link in messages]
            more = list(map(_gzipped, more))
        if descends and not messages:
            more += [volume.url for volume in self._periods(page)]
        is_index = messages or more or is_listing(page) or self.signature.search(page.body)
        if not (is_index and _is_complete(page)):
            raise not_a("a whole index of messages", page)
        return messages, more


async def plain(page: Page) -> Page:
    """A page without the compression that an archiver has stored it with."""
    if not page.url.endswith(".gz"):
        return page
    async with unpacked(page) as file:
        body = file.read(MAX_PAGE + 1)
    if len(body) > MAX_PAGE:
        raise Rejected(f"{page.url} is over the limit of {MAX_PAGE // 2**20} MiB for a page.")
    return replace(page, body=body)


def _gzipped(url: str) -> str:
    return url.removesuffix(".gz") + ".gz"


def _is_numbered(url: str) -> bool:
    return bool(re.search(r"\d\.\w+(?:\.gz)?$", url))


def _next_pages(name: str, entries: dict[str, Link]) -> list[str]:
    """The links to the next page of an index, whose prefix is the archive's own choice."""
    own = _NUMBERED.fullmatch(name or "index.html")
    numbers = {"2", str(int(own[2][-9:] or 1) + 1)} if own else {"2"}
    return [
        link.url
        for other, link in entries.items()
        if (parts := _NUMBERED.fullmatch(other))
        and parts[2] in numbers
        and (re.fullmatch(PAGE_SUFFIX, parts[3]) or name.endswith(parts[3].removesuffix(".gz")))
    ]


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
    numbered = list(filter(_is_numbered, urls))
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
