"""The folder walker, and helpers for sources that are one file or a folder of such files."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from harvester.by_products import is_by_product
from harvester.links import Link, entries_in, is_listing, not_a
from harvester.parsing.dated_paths import MONTHS, by_period, has_year, is_period
from harvester.spider import Rejected, Spider, Volume
from harvester.spiders.selection import FileSelection
from harvester.unpacking import peek
from harvester.visit import FetchFailed, HostDown, Probe, Visit

T = TypeVar("T")
MAX_DEPTH = 8
_SAMPLED_DEPTH = 4
_OTHER_TYPE = (
    "This kind of source has no such files: unpack it, harvest it on its own, or name it in the "
    "setting exclude."
)
_DATE_PART = re.compile(rf"\d|(?:{'|'.join(MONTHS)})[a-z]*", re.I)


async def walk(
    entries_of: Callable[[str], Awaitable[Mapping[str, T]]],
    max_depth: int,
    faults: dict[str, str] | None = None,
) -> dict[str, T]:
    """The files of a tree, by path. `entries_of` lists a folder, with a slash after subfolders.

    A subfolder that cannot be listed goes into `faults`, if given, and otherwise ends the walk.
    """
    files: dict[str, T] = {}
    folders = [""]
    while folders:
        folder = folders.pop()  # Depth first, which soon reaches files or the limit.
        try:
            if folder.count("/") > max_depth:
                name = quote(folder, errors="surrogateescape")
                raise Rejected(f"{name} lies more than {max_depth} folders deep.")
            entries = await entries_of(folder)
        except (FetchFailed, Rejected) as error:
            if faults is None or not folder or isinstance(error, HostDown):
                raise
            faults[folder] = str(error)
            continue
        files |= {folder + name: one for name, one in entries.items() if not name.endswith("/")}
        # Maildir moves mail from new/ to cur/, so new/ must be taken first.
        folders += sorted(folder + name for name in entries if name.endswith("/"))
    return files


async def files_of(
    spider: Spider,
    visit: Visit,
    wanted: Callable[[str], object],
    skips: Callable[[str], bool] | None = None,
) -> dict[str, Link]:
    """A source's files by path, newest first as far as names tell. A lone file's path is empty."""
    url, task = spider.url, spider.task
    if not url.endswith("/"):
        if task.is_local and not Path(task.address).is_file():  # It may have been a folder.
            raise Rejected(f"{task.address} is not there.")
        return {"": Link(url, "")}
    files = await files_below(visit, url, wanted, skips)
    selection = FileSelection(task.settings.get("include", ""), "")
    for other in [one for one in visit.unread if not selection.includes(unquote(one[len(url) :]))]:
        del visit.unread[other]
    if not files:
        raise Rejected(f"{unquote(url)} holds no files of this kind.")
    return {path: files[path] for path in sorted(files, key=by_period, reverse=True)}


async def files_below(
    visit: Visit,
    root: str,
    wanted: Callable[[str], object],
    skips: Callable[[str], bool] | None = None,
) -> dict[str, Link]:
    """The files with wanted names below a folder, by path, less the subfolders that it skips.

    Other files go into `visit.unread`, unless they are by-products or skipped.
    """
    urls = {"": root}

    async def entries_of(folder: str) -> dict[str, Link]:
        page = await visit.get(urls.pop(folder))
        entries = await asyncio.to_thread(entries_in, page)
        for name, link in entries.items():
            visit.bound.meet(link.url + link.row, is_item=not name.endswith("/"))
            is_content = not (name.endswith("/") or is_by_product(name))
            if is_content and not (wanted(name) or (skips and skips(folder + name))):
                visit.unread[link.url] = _OTHER_TYPE
        entries = {name: one for name, one in entries.items() if name.endswith("/") or wanted(name)}
        # A page that is no listing says nothing of what the folder holds.
        if not (entries or is_listing(page) or (folder and root.startswith("file:"))):
            raise not_a("the listing of a folder", page)
        for name in [name for name in entries if name.endswith("/")]:
            if skips and skips(folder + name.rstrip("/")):
                del entries[name]
            else:
                urls[folder + name] = entries[name].url
        return entries

    return await walk(entries_of, MAX_DEPTH)


def series_of(path: str) -> str:
    """A path without its date, which is the same for all files of one list or channel."""
    return _DATE_PART.sub("", path)


def volumes_of(files: dict[str, Link]) -> list[Volume]:
    """A volume for each file. The newest of a series is live, as it may grow unannounced."""
    volumes, series = [], set[str]()
    for key, link in files.items():
        name = series_of(key)
        # Its row changes when another follows it, so that its last lines are fetched too.
        row = link.row if name in series else f"{link.row} (newest)"
        volumes.append(Volume(key, link.url, row, is_live=name not in series))
        series.add(name)
    return volumes


async def folder_named(probe: Probe) -> str | None:
    """The URL of the folder that the user named, directly or by its index.html."""
    page = await probe.page()
    url = page.url.removesuffix("index.html") if page else ""
    return url if url.endswith("/") and (url == probe.url or not probe.task.is_local) else None


async def samples_in(
    probe: Probe,
    wanted: Callable[[str], object],
    descends: Callable[[str], object] = is_period,
    folder: str | None = None,
) -> list[Link]:
    """Some files of the named folder, or else of its newest subfolder."""
    page = await probe.page(folder)
    for _ in range(_SAMPLED_DEPTH):
        entries = await asyncio.to_thread(entries_in, page) if page else {}
        names = sorted(entries, key=by_period, reverse=True)
        files = [name for name in names if not name.endswith("/") and wanted(name)]
        folders = [name for name in names if name.endswith("/") and descends(name)]
        if files and (not folders or any(map(str.isdigit, "".join(files)))):
            # Files that are no part of it, such as a README, seldom have a number in their name.
            files.sort(key=lambda name: not has_year(name))
            return [entries[name] for name in files[: 50 if probe.task.is_local else 2]]
        if not folders:
            break
        page = await probe.page(entries[folders[0]].url)
    return []


async def are_typical(
    probe: Probe, samples: list[Link], fits: Callable[[bytes, str], bool]
) -> bool:
    """Whether a third of the files fit. One mail or log among documents makes no archive."""
    count = 0
    for link in samples:
        count += fits(await peek(probe, link.url), link.name)
        if count * 3 >= len(samples):
            return True
    return False
