"""IRC logs: one file, or a folder of them."""

import asyncio
import io
import re
import zlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from harvester.batches import in_thread
from harvester.links import Link, entries_in, folder_of, not_a
from harvester.parsing.dated_paths import is_period
from harvester.spider import Closed, End, Failure, Kept, Rejected, Report, Spider, Volume
from harvester.spiders.folders import (
    are_typical,
    files_of,
    folder_named,
    samples_in,
    series_of,
    volumes_of,
)
from harvester.spiders.irc.days import DAY, day_in_path, time_of_session
from harvester.spiders.irc.keys import ConversationKeys
from harvester.spiders.irc.log import IrcLog, LogPosition, lines_in, name_in
from harvester.spiders.irc.privacy import (
    LogOrigin,
    PrivacyScreen,
    is_kept_by_client,
    names_a_period,
    window_in,
)
from harvester.spiders.irc.rotation import COMPRESSED, by_age, is_rotated, unrotated
from harvester.spiders.selection import FileSelection, Patterns, compiled
from harvester.task import Task
from harvester.unpacking import SUFFIX, is_markup, passed_over, peek, start_of, unpacked
from harvester.visit import Page, Probe, Visit
from sheaf import dates

_LOG = re.compile(r"\.(?:log|weechatlog|txt)$|^#[^.]*$|(?:\d{4}-?\d\d-?\d\d|\.log)\.html$", re.I)
_ALIAS = re.compile(r"(?:latest|today|yesterday|current)\.", re.I)
_MADE_BY_IRCLOG2HTML = re.compile(rb"(?:irclog|logs)2html")
_JOINS = re.compile(
    rb"has (?:joined|quit)|\) joined #|joined the channel|\*\*\* (?:Joins|Quits)|^--- Log opened"
)
_LOCAL_TAIL = 4 * 2**20
"""On disk, a log up to this size is read whole, which also shows a change in its middle."""


class IrcSettings(msgspec.Struct, forbid_unknown_fields=True):
    timezone: str = "UTC"
    encoding: str = ""
    """The encoding of the lines that are not UTF-8."""
    include: Patterns = ""
    exclude: Patterns = ""
    channels: Patterns = ""
    """Logs that are a channel's, whatever their names and lines show."""

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (LookupError, ValueError, OSError):
            raise ValueError(f"{self.timezone!r} is no time zone, as Europe/Lisbon is") from None
        try:
            "".encode(self.encoding or "ascii")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is no encoding, as big5 is") from None


class IrcSpider(Spider):
    kind = "irc"
    rank = 44
    version = 2
    Settings = IrcSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._settings = self.settings(IrcSettings)
        self._selection = FileSelection(self._settings.include, self._settings.exclude)
        self._files: dict[str, dict[str, Link]] = {}
        """By volume and path: a log's files, the oldest first."""
        self._origins: dict[str, LogOrigin] = {}
        self._scrolled_off: set[str] = set()
        """The ids of the conversations that were rotated out of a source of one file."""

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
        files = await files_of(self, visit, _is_wanted, self._selection.excludes)
        self._files = self._logs_among(files)
        self._origins = await asyncio.to_thread(self._origins_among, list(files))
        chosen = {}
        for key, parts in self._files.items():
            newest = [*parts.values()][-1]
            chosen[key] = Link(newest.url, f"{newest.row} {self._context(key)}")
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
        *older, _ = self._files[volume.key].values()
        position = msgspec.json.decode(state or "null", type=LogPosition | None)
        page = None
        if position and (older or position.start > (_LOCAL_TAIL if self.task.is_local else 0)):
            wanted = {"Range": f"bytes={position.start}-"}
            page = await visit.get(volume.url, if_changed=True, headers=wanted)
        if position and page and _has_only_grown(page, position):
            screen = PrivacyScreen(self._origins[volume.key], position.evidence)
            log = self._log(volume.url, await self._keys(volume), screen)
            file = io.BytesIO(page.body)
            await _screen(log, file, position.offset - position.start)
            if position.context == f"{self._context(volume.key)} {screen.is_channel}":
                async for found in in_thread(log.found(file, position)):
                    yield found
                for failure in log.unread.failures(volume.url, f"{volume.key}/unread"):
                    yield failure
                yield End(whole=False, state=self._state(volume, log, page))
                return
        if not (page and page.status == 200 and not SUFFIX.search(volume.url)):
            if page:
                visit.validators = {}
            page = await visit.get(volume.url, if_changed=True, to_file=True)
        async for report in self._whole(volume, page, older, visit):
            yield report

    async def recheck(self, keys: list[str], visit: Visit) -> AsyncIterator[Report]:
        """Confirm that conversations are gone. Rotation may have moved them to another file."""
        volume = keys[0].rsplit("/", 2)[0]
        if not self.url.endswith("/"):
            kept = [key for key in keys if self.id_of(key) in self._scrolled_off]
            for key in kept:
                yield Kept(key)
            screen = PrivacyScreen(self._origins[""])
            if kept and screen.goes_by_name and not screen.is_channel:
                yield Closed(kept)
        elif parts := self._files.get(volume):
            path, link = next(iter(parts.items()))
            folder = path[: path.rfind("/") + 1]
            entries = await asyncio.to_thread(entries_in, await visit.get(folder_of(link.url)))
            files = {folder + name: one for name, one in entries.items() if _is_wanted(name)}
            if _older_files(self._logs_among(files).get(volume, {})) != _older_files(parts):
                raise Rejected(f"{link.url} was rotated while it was read.", "unretrievable")

    async def _whole(
        self, volume: Volume, page: Page, older: list[Link], visit: Visit
    ) -> AsyncIterator[Report]:
        """List all the files of a log as one volume, since rotation moves lines between them."""
        keys, origin = await self._keys(volume), self._origins[volume.key]
        first, withheld, is_log, is_public = 2**62, [], False, True
        unread: list[Failure] = []
        async with unpacked(page) as newest:
            starts = [start_of(newest)]
            for link in [*older, None]:
                async with AsyncExitStack() as stack:
                    part, file = page, newest
                    if link:
                        part = await visit.get(link.url, to_file=True)
                        file = await stack.enter_async_context(unpacked(part))
                        # A rotation copies a file before it empties or removes it.
                        if any(one.startswith(start_of(file)) for one in starts):
                            continue
                        starts[1:] = [start_of(file)]
                    log = self._log(link.url if link else volume.url, keys, PrivacyScreen(origin))
                    is_log |= _check(file, part)
                    await _screen(log, file)
                    async for found in in_thread(log.found(file)):
                        is_log, is_public = True, is_public and found.document.published
                        if found.document.date:
                            first = min(first, dates.timestamp(found.document.date))
                        yield found
                    withheld += log.withheld
                    unread += log.unread.failures(log.url, f"{volume.key}/unread")
            if page.file and Path(str(newest.name)) != page.file:
                log.position = None  # It was unpacked, so it cannot be read from the middle.
        if unread:
            yield replace(unread[0], reason=" ".join(one.reason for one in unread[:3]))
        elif not is_log:
            for report in passed_over(volume.url, "holds no lines of an IRC log", starts[0]):
                yield report
            return
        if withheld:
            yield Closed(withheld)
        if not is_public and (self.task.is_public or self.task.groups):
            reason = (
                "Only the owner sees this log, as nothing shows that it is a channel's: "
                "if it is one, name it in the setting channels."
            )
            yield Failure(volume.url, reason, "ignored", f"{volume.key}/private", lasting=True)
        if not self.url.endswith("/") and await asyncio.to_thread(self._may_be_rotated):
            known = await self.recall(volume.key)
            self._scrolled_off = {id for id, time in known.items() if time and time < first}
        yield End(whole=is_log, state=self._state(volume, log, page))

    def _logs_among(self, files: dict[str, Link]) -> dict[str, dict[str, Link]]:
        logs: dict[str, dict[str, Link]] = {}
        for path, link in files.items():
            names = (path, unrotated(path))
            if not path or (
                any(map(self._selection.includes, names))
                and not any(map(self._selection.excludes, names))
            ):
                logs.setdefault(_key_of(path), {})[path] = link
        for key, parts in logs.items():
            # Of a day's several forms, only the page has anchors.
            forms = [unrotated(path) for path in parts if not is_rotated(path)]
            best = sorted(forms, key=lambda form: ".htm" in form)[-1:]
            paths = [path for path in parts if is_rotated(path) or unrotated(path) in best]
            logs[key] = {path: parts[path] for path in sorted(paths, key=by_age)}
        return logs

    def _origins_among(self, paths: list[str]) -> dict[str, LogOrigin]:
        task, declared = self.task, compiled(self._settings.channels)
        root = task.address if task.is_local else unquote(urlsplit(self.url).path)
        has_windows, has_neighbours = is_kept_by_client(paths), False
        if task.is_local:
            with suppress(OSError):
                has_neighbours = is_kept_by_client(_neighbours(Path(root)))
        origins = {}
        for key, parts in self._files.items():
            path = [*parts][-1]
            is_named = bool(window_in(path))
            origins[key] = LogOrigin(
                f"{root.rstrip('/')}/{path}".rstrip("/"),
                bool(declared and declared.match(f"{unrotated(path or root.rpartition('/')[2])}/")),
                has_windows if is_named else has_neighbours,
                not (task.is_local and is_named) or bool(task.base_url),
            )
        return origins

    def _may_be_rotated(self) -> bool:
        """Whether a source of one file may have older parts beside it."""
        path = Path(self.task.address)
        with suppress(OSError):
            if self.task.is_local:
                others = (one.name for one in path.parent.iterdir() if one != path)
                return path.name in map(unrotated, others)
        return True

    def _context(self, key: str) -> str:
        facts = (
            _older_files(self._files[key]),
            self._origins[key],
            self.task.record(hidden=False).groups,
        )
        return f"{zlib.crc32(ascii(facts).encode()):x}"

    async def _keys(self, volume: Volume) -> ConversationKeys:
        has_day = bool(day_in_path(name_in(volume.url)))
        return ConversationKeys(volume.key, has_day, await self.recall(volume.key), self.id_of)

    def _log(self, url: str, keys: ConversationKeys, screen: PrivacyScreen) -> IrcLog:
        return IrcLog(url, keys, ZoneInfo(self._settings.timezone), self._settings.encoding, screen)

    def _state(self, volume: Volume, log: IrcLog, page: Page) -> str:
        if position := log.position:
            position.validators, position.evidence = page.validators(), log.screen.evidence
            position.context = f"{self._context(volume.key)} {log.screen.is_channel}"
        return msgspec.json.encode(position).decode()


async def _holds_logs(probe: Probe, folder: str | None) -> bool:
    samples = await samples_in(probe, _is_wanted, _is_inner, folder)
    return await are_typical(probe, samples, lambda start, _: _is_log(start))


async def _screen(log: IrcLog, file: IO[bytes], offset: int = 0) -> None:
    async for _ in in_thread(log.screened(file, offset)):
        pass


def _check(file: IO[bytes], page: Page) -> bool:
    """Whether a file is a log, even one in which nobody speaks. Raises if it is damaged."""
    start = start_of(file)
    if COMPRESSED.search(page.url) and b"\0" in start:
        raise Rejected(f"{page.url} cannot be decompressed: use gzip, bzip2, xz or zstd.")
    if not is_markup(start):
        return _has_times(start)
    file.seek(max(0, file.seek(0, io.SEEK_END) - 4096))
    is_closed = b"</html>" in file.read().lower()
    if not (is_closed and (_MADE_BY_IRCLOG2HTML.search(start) or _is_log(start))):
        raise not_a("a whole IRC log", page)
    return True


def _older_files(parts: dict[str, Link]) -> list[Link]:
    return [*parts.values()][:-1]


def _neighbours(root: Path) -> list[str]:
    """The names of the channel folders beside a log's own. ZNC keeps one for each window."""
    folder = root if root.is_dir() else root.parent
    while names_a_period(folder.name, folder.parent.name):
        folder = folder.parent
    return [one.name for one in folder.parent.iterdir() if one.name[0] in "#*" and one.is_dir()]


def _has_only_grown(page: Page, position: LogPosition) -> bool:
    """Whether a log was only appended to since `position`, and not rewritten."""
    size = position.start + len(page.body)
    return (
        page.status == 206
        and page.headers.get("content-range", "").startswith(f"bytes {position.start}-")
        and zlib.crc32(page.body[: position.end - position.start]) == position.checksum
        and (
            size > position.size
            or (size, page.validators()) == (position.size, position.validators)
        )
        and (not position.is_markup or b"</html>" in page.body[-4096:].lower())
    )


def _is_log(start: bytes) -> bool:
    """Whether bytes begin an IRC log. A quarter of the lines need times, as mail quotes logs."""
    markup = is_markup(start)
    if markup and _MADE_BY_IRCLOG2HTML.search(start) and b'class="irclog"' in start:
        return True
    if start.lstrip().startswith((b"<", b"{")) and b"<html" not in start[:1000].lower():
        return False
    lines = [line for *_, line in lines_in(io.BytesIO(start), 0, markup)]
    if any(time_of_session(line.text) for line in lines[:3]):
        return True
    timed = [line for line in lines if line.stamp]
    spoken = [line for line in timed if line.nick]
    written = len(spoken) + sum(bool(one.text) for one in lines if not one.stamp)
    is_busy = _JOINS.search(start)
    return bool(spoken or is_busy) and 0 < len(timed) >= written / 4


def _has_times(start: bytes) -> bool:
    lines = lines_in(io.BytesIO(start), 0, markup=False)
    return any(line.stamp or time_of_session(line.text) for *_, line in lines)


def _is_wanted(name: str) -> bool:
    return bool(_LOG.search(unrotated(name))) and not _ALIAS.match(name)


def _is_inner(folder: str) -> bool:
    return is_period(folder) or folder.startswith("#")


def _key_of(path: str) -> str:
    return re.sub(r"(?:\.(?:log|txt|html)){1,8}$", "", unrotated(path))
