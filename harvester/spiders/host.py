"""A host of many archives, each of which becomes a task of its own."""

import re
from collections.abc import AsyncIterator
from itertools import count
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from harvester.fetch.disk import DiskFetcher
from harvester.links import entries_in, is_listing, links_in, not_a
from harvester.parsing.dated_paths import by_period
from harvester.registry import recognised_by, spider_classes
from harvester.spider import End, Report, Spider, Volume
from harvester.spiders.folders import folder_named
from harvester.task import Task
from harvester.visit import FetchFailed, Page, Probe, RequestPriority, Visit

_LAST_ARCHIVE_RANK = 49
_SAMPLES = 3
_OVERVIEW = re.compile(r"/listinfo(?:\.cgi)?/?$")
_MAILMAN_LIST = re.compile(r"/listinfo(?:\.cgi)?/[^/?]+/?$")
_HYPERKITTY_LIST = re.compile(r"/list/(?!PLACEHOLDER)(?=[^/?]+?(?:@|%40)[^/?])[^/?]++/$")
_TITLE = re.compile(rb"<title>[^<]{0,200}(?:archiv|lists|logs)", re.I)


class MemberSettings(Struct):
    """Accepts any settings. Each member takes those that its kind has."""


class HostSpider(Spider):
    kind = "host"
    rank = 70
    Settings = MemberSettings

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if probe.task.is_local:
            return probe.url if await _archives_on_disk(probe.task, most=1) else None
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
            return await _archives_on_disk(self.task)
        members = _lists_in(page) or _folders_in(page)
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


async def _archives_on_disk(task: Task, most: int | None = None) -> list[str]:
    root, found = Path(task.address), list[str]()
    names = [path.name for path in root.glob("[!.]*") if path.is_dir() and _belongs(path, root)]
    for name in _without_duplicates(names):
        base_url = task.base_url and f"{task.base_url.rstrip('/')}/{quote(name)}"
        inner = replace(task, address=str(root / name), kind="", base_url=base_url)
        if await _is_archive(Probe(inner, Visit(DiskFetcher(inner), RequestPriority()))):
            found.append(inner.address)
        if len(found) == most:
            break
    return found


def _belongs(path: Path, root: Path) -> bool:
    """Whether a folder is no link, or is one of those from Mailman's public/ to private/."""
    mailman = root.resolve().parent / "private" / path.name
    return not path.is_symlink() or (root.name == "public" and path.resolve() == mailman)


async def _is_archive(probe: Probe) -> bool:
    for kind in spider_classes().values():
        if kind.rank <= _LAST_ARCHIVE_RANK and await recognised_by(kind, probe):
            return True
    return False
