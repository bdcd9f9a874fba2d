"""IRC logs: one file, or a folder of them."""

import io
import re
import zlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from harvester.batches import in_thread
from harvester.folders import are_typical, files_of, folder_named, samples_in, series_of, volumes_of
from harvester.irc.days import DAY, day_in_path
from harvester.irc.log import Log, Place, lines_in
from harvester.links import entries_in, not_a
from harvester.periods import is_period
from harvester.spider import End, Report, Spider, Volume
from harvester.unpacking import SUFFIX, is_markup, passed_over, peek, start_of, unpacked
from harvester.visit import Page, Probe, Visit

_LOG = re.compile(r"\.(?:log|weechatlog|txt)$|^#[^.]*$|(?:\d{4}-?\d\d-?\d\d|\.log)\.html$", re.I)
_ALIAS = re.compile(r"(?:latest|today|yesterday|current)\.", re.I)
_MADE_BY_IRCLOG2HTML = re.compile(rb"(?:irclog|logs)2html")
_LOCAL_TAIL = 4 * 2**20
"""On disk, a log up to this size is read whole, which also shows a change in its middle."""


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    timezone: str = "UTC"
    encoding: str = ""
    """Of the lines that are not UTF-8."""

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (LookupError, ValueError, OSError):
            raise ValueError(f"{self.timezone!r} is no time zone, as Europe/Lisbon is") from None
        try:
            "".encode(self.encoding or "ascii")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is no encoding, as big5 is") from None


class Irc(Spider):
    kind = "irc"
    rank = 44
    Settings = Settings

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = await probe.page()
        if not (page and (folder := await folder_named(probe))):
            return probe.url if _is_log(await peek(probe)) else None
        if _MADE_BY_IRCLOG2HTML.search(page.body) and any(map(_is_wanted, entries_in(page))):
            return folder
        if await _holds_logs(probe, None):
            return folder
        # With anything else among its folders, it is a host of several archives.
        inner = [link.url for name, link in entries_in(page).items() if name.endswith("/")]
        if not probe.task.is_local:
            inner = inner[:1] if probe.task.kind else []
        for url in inner:
            if not await _holds_logs(probe, url):
                return None
        return folder if inner else None

    async def volumes(self, visit: Visit) -> list[Volume]:
        files = await files_of(self, visit, _is_wanted)
        # Of a day's several forms, only the page has anchors.
        best = {_key_of(path): path for path in sorted(files, key=lambda one: ".htm" in one)}
        paths = set(best.values())
        chosen = {_key_of(path): link for path, link in files.items() if path in paths}
        volumes, ends = [], dict[str, int]()
        for volume in volumes_of(chosen):
            # A log may run on for days, until the next one begins.
            if day := day_in_path(volume.key):
                series = series_of(volume.key)
                volume = replace(volume, start=day * DAY, end=ends.get(series, 2**40))
                ends[series] = (day + 1) * DAY
            volumes.append(volume)
        return volumes

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        settings = self.settings(Settings)
        log = Log(volume.url, volume.key, ZoneInfo(settings.timezone), settings.encoding)
        place = msgspec.json.decode(state or "null", type=Place | None)
        page = None
        if place and place.start > (_LOCAL_TAIL if self.task.is_local else 0):
            wanted = {"Range": f"bytes={place.start}-"}
            page = await visit.get(volume.url, if_changed=True, headers=wanted)
        if place and page and _has_only_grown(page, place):
            async for found in in_thread(log.found(io.BytesIO(page.body), place)):
                yield found
            yield End(whole=False, state=_state(log.place, page))
            return
        if page and page.status == 200 and not SUFFIX.search(volume.url):
            async for report in _whole(log, io.BytesIO(page.body), page, can_grow=True):
                yield report
            return
        if page:
            visit.validators = {}
        page = await visit.get(volume.url, if_changed=True, to_file=True)
        async with unpacked(page) as file:
            can_grow = Path(str(file.name)) == page.file
            async for report in _whole(log, file, page, can_grow):
                yield report


async def _holds_logs(probe: Probe, folder: str | None) -> bool:
    samples = await samples_in(probe, _is_wanted, _is_inner, folder)
    return await are_typical(probe, samples, lambda start, _: _is_log(start))


async def _whole(log: Log, file: IO[bytes], page: Page, can_grow: bool) -> AsyncIterator[Report]:
    start = start_of(file)
    if is_markup(start):
        file.seek(max(0, file.seek(0, io.SEEK_END) - 4096))
        is_closed = b"</html>" in file.read().lower()
        if not (is_closed and (_MADE_BY_IRCLOG2HTML.search(start) or _is_log(start))):
            raise not_a("a whole IRC log", page)
        file.seek(0)
    count = 0
    async for found in in_thread(log.found(file)):
        count += 1
        yield found
    if count or is_markup(start) or _has_times(start):
        place = log.place if can_grow else None
        yield End(state=_state(place, page))
    else:
        for report in passed_over(log.url, "holds no lines of an IRC log"):
            yield report


def _state(place: Place | None, page: Page) -> str:
    return msgspec.json.encode(place and replace(place, validators=page.validators())).decode()


def _has_only_grown(page: Page, place: Place) -> bool:
    """A log that has changed without growing was rewritten, and so is one that differs earlier."""
    size = place.start + len(page.body)
    return (
        page.status == 206
        and page.headers.get("content-range", "").startswith(f"bytes {place.start}-")
        and zlib.crc32(page.body[: place.end - place.start]) == place.checksum
        and (size > place.size or (size, page.validators()) == (place.size, place.validators))
        and (not place.is_markup or b"</html>" in page.body[-4096:].lower())
    )


def _is_log(start: bytes) -> bool:
    """Mail may quote a log, so a fair share of the lines must have times."""
    markup = is_markup(start)
    if markup and _MADE_BY_IRCLOG2HTML.search(start) and b'class="irclog"' in start:
        return True
    if start.lstrip().startswith((b"<", b"{")) and b"<html" not in start[:1000].lower():
        return False
    lines = [line for *_, line in lines_in(io.BytesIO(start), 0, markup)]
    timed = [line for line in lines if line.stamp]
    spoken = [line for line in timed if line.nick]
    is_busy = re.search(rb"has (?:joined|quit)|\*\*\* (?:Joins|Quits)|^--- Log opened", start)
    return bool(spoken or is_busy) and 0 < len(timed) >= sum(bool(one.text) for one in lines) / 4


def _has_times(start: bytes) -> bool:
    return any(line.stamp for *_, line in lines_in(io.BytesIO(start), 0, markup=False))


def _is_wanted(name: str) -> bool:
    return bool(_LOG.search(SUFFIX.sub("", name))) and not _ALIAS.match(name)


def _is_inner(folder: str) -> bool:
    return is_period(folder) or folder.startswith("#")


def _key_of(path: str) -> str:
    return re.sub(r"(?:\.(?:log|txt|html)){1,8}$", "", SUFFIX.sub("", path))
