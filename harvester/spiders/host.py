"""A host of many archives, each of which becomes a task of its own."""

import os
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from itertools import count
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from harvester.by_products import is_by_product
from harvester.fetch.disk import DiskFetcher
from harvester.links import entries_in, is_listing, links_in, not_a
from harvester.parsing.dated_paths import by_period
from harvester.registry import recognised_by, spider_classes
from harvester.spider import End, Report, Spider, Volume
from harvester.spiders.files.formats import READERS, suffix_of
from harvester.spiders.folders import folder_named
from harvester.spiders.selection import FileSelection, Patterns
from harvester.task import Task
from harvester.visit import FetchFailed, Page, Probe, RequestPriority, Visit
from sheaf import wire

_LAST_ARCHIVE_RANK = 49
_SAMPLES = 3
_MAX_STRAY_DOCUMENTS = 20
_NO_ARCHIVE = (
    "It is in none of the archives of this folder: harvest it on its own, or name it in the "
    "setting exclude."
)
_OVERVIEW = re.compile(r"/listinfo(?:\.cgi)?/?$")
_MAILMAN_LIST = re.compile(r"/listinfo(?:\.cgi)?/[^/?]+/?$")
_HYPERKITTY_LIST = re.compile(r"/list/(?!PLACEHOLDER)(?=[^/?]+?(?:@|%40)[^/?])[^/?]++/$")
_TITLE = re.compile(rb"<title>[^<]{0,200}(?:archiv|lists|logs)", re.I)


class MemberSettings(Struct):
    """Accepts any settings. Each member takes those that its kind has."""

    exclude: Patterns = ""


class HostSpider(Spider):
    kind = "host"
    rank = 70
    Settings = MemberSettings

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if probe.task.is_local:
            return probe.url if await _is_host_on_disk(probe.task) else None
        page = await probe.page()
        if page and _lists_in(page):
            return page.url.partition("?")[0]
        folder = await folder_named(probe)
        if page and folder and (is_listing(page) or _TITLE.search(page.body)):
            for url in _folders_in(page)[:_SAMPLES]:
                inner = Probe(replace(probe.task, address=url, kind=""), probe.visit)
                if await _is_archive(inner):
                    return folder
        return None

    async def volumes(self, visit: Visit) -> list[Volume]:
        return []

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        yield End()

    async def members(self, visit: Visit) -> list[str]:
        page = await visit.get(self.url)
        if self.task.is_local:
            return await self._archives_on_disk(visit)
        members = _lists_in(page) or self._archives_in(page, visit)
        if not members:
            raise FetchFailed(str(not_a("a list of archives", page)))
        if _is_hyperkitty(page) and _has_page(page, 2):
            # Its usual order is by popularity, which changes between pages.
            for number in count(1):
                page = await visit.get(f"{self.url}?sort=name&count=200&page={number}")
                members += filter(visit.bound.meet, _lists_in(page))
                if not _has_page(page, number + 1):
                    break
        return list(dict.fromkeys(members))

    async def _archives_on_disk(self, visit: Visit) -> list[str]:
        archives = []
        async for path, is_archive in _contents(self.task):
            if is_archive:
                archives.append(str(path))
            else:
                relative = os.fsencode(path.relative_to(self.task.address).as_posix())
                visit.unread[self.url + quote(relative)] = _NO_ARCHIVE
        return archives

    def _archives_in(self, page: Page, visit: Visit) -> list[str]:
        """The subfolders that a page links to. Files are content only in a folder's listing."""
        entries, selection = entries_in(page), _selection_of(self.task)
        names = [one for one in _without_duplicates(list(entries)) if selection.enters(one, one)]
        for name in names if is_listing(page) else ():
            if not (name.endswith("/") or is_by_product(name)):
                visit.unread[entries[name].url] = _NO_ARCHIVE
        return [entries[name].url for name in names if name.endswith("/")]


def _lists_in(page: Page) -> list[str]:
    """The lists that Mailman's overview or HyperKitty's front page names on its own host."""
    parts = urlsplit(page.url)
    if not (_OVERVIEW.search(parts.path) or _is_hyperkitty(page)):
        return []
    pattern = _HYPERKITTY_LIST if _is_hyperkitty(page) else _MAILMAN_LIST
    urls = [urlsplit(link.url) for link in links_in(page) if pattern.search(link.url)]
    return [
        url.geturl() for url in urls if url.netloc == parts.netloc and url.scheme == parts.scheme
    ]


def _is_hyperkitty(page: Page) -> bool:
    return b"hyperkitty/" in page.body and "/list/" not in page.url


def _has_page(page: Page, number: int) -> bool:
    return any(re.search(rf"[?&]page={number}\b", link.url) for link in links_in(page))


def _folders_in(page: Page) -> list[str]:
    entries = entries_in(page)
    return [entries[name].url for name in _without_duplicates(list(entries)) if name.endswith("/")]


def _without_duplicates(names: list[str]) -> list[str]:
    """Drop the .mbox folder beside a Mailman archive, which still has posts taken down."""
    archives = {name.rstrip("/") + ".mbox" for name in names}
    return sorted((name for name in names if name.rstrip("/") not in archives), key=by_period)


async def _is_host_on_disk(task: Task) -> bool:
    """Whether a subfolder is an archive, or deeper archives are as many as the documents."""
    archives = documents = 0
    async with aclosing(_contents(task)) as contents:
        async for path, is_archive in contents:
            if is_archive and path.parent == Path(task.address):
                return True
            archives += is_archive
            documents += not is_archive and suffix_of(path.name) in READERS
            if documents > archives + _MAX_STRAY_DOCUMENTS:
                break
    return archives >= max(1, documents)


async def _contents(task: Task) -> AsyncGenerator[tuple[Path, bool]]:
    """The archives below a folder and any other content, level by level, each with which it is."""
    root = Path(task.address)
    selection, folders = _selection_of(task), [root]
    for folder in folders:
        try:
            paths = {path.name: path for path in folder.iterdir()}
        except OSError:
            yield folder, False
            continue
        others = []
        for name in _without_duplicates(list(paths)):
            path, relative = paths[name], paths[name].relative_to(root).as_posix()
            if not selection.enters(name, relative):
                continue
            if not (os.path.isdir(path) and _belongs(path, root)):  # noqa: PTH112
                others.append(path)
                continue
            base_url = (
                task.base_url and f"{task.base_url.rstrip('/')}/{quote(os.fsencode(relative))}"
            )
            inner = replace(task, address=str(path), kind="", base_url=base_url)
            if await _is_archive(Probe(inner, Visit(DiskFetcher(inner), RequestPriority()))):
                yield path, True
            else:
                folders.append(path)
        for path in others:
            is_alias = path.is_symlink() and _leads_into(path, root)
            if not (is_alias or is_by_product(path.name)):
                yield path, False


def _selection_of(task: Task) -> FileSelection:
    return FileSelection("", wire.convert(task.settings, MemberSettings).exclude)


def _leads_into(link: Path, root: Path) -> bool:
    return Path(os.path.realpath(link)).is_relative_to(root.resolve())


def _belongs(path: Path, root: Path) -> bool:
    """Whether a folder is no link, or is one of those from Mailman's public/ to private/."""
    mailman = root.resolve().parent / "private" / path.name
    return not path.is_symlink() or (
        root.name == "public" and path.parent == root and path.resolve() == mailman
    )


async def _is_archive(probe: Probe) -> bool:
    for kind in spider_classes().values():
        if kind.rank <= _LAST_ARCHIVE_RANK and await recognised_by(kind, probe):
            return True
    return False
