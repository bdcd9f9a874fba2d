"""A tree of files as one volume, of which only the files with a new stamp are read."""

import asyncio
import json
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from harvester.records.validation import RecordValidator
from harvester.spider import (
    Checkpoint,
    Closed,
    End,
    Failure,
    Found,
    Kept,
    Rejected,
    Report,
    Spider,
    Tombstone,
    Volume,
)
from harvester.spiders.files.formats import READERS, SourceFile, printable, reports_in, suffix_of
from harvester.spiders.files.front_matter import UnreadableFrontMatter
from harvester.spiders.files.selection import FileSelection, FolderSettings
from harvester.task import Task
from harvester.visit import Unchanged, Visit

HOLD_SECONDS = 30
HOLD_BYTES = 64 * 2**20
"""Documents wait this long for a second file with their id, which would keep both out."""
_REPORT_BYTES = 256
"""What a report counts as, since a small file can hold very many."""
_BREATH = 2000


@dataclass
class FolderScan:
    versions: dict[str, str] = field(default_factory=dict)
    """By path. A stamp changes with its file, and is empty where nothing tells."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By path, with the reason."""
    faults: dict[str, str] = field(default_factory=dict)
    """The folders that could not be listed, with the reason."""

    def add(self, path: str, version: str) -> None:
        if suffix_of(path) in READERS:
            self.versions[path] = version
        else:
            self.skipped[path] = "Sheaf does not read this type of file."


class IndexedFile(NamedTuple):
    """What the index holds of a file."""

    version: str
    keys: list[str]
    validators: Mapping[str, str] | None = None


@dataclass
class FileReading:
    path: str
    reports: list[Found | Failure] = field(default_factory=list)
    fault: Failure | None = None
    """The file could not be read, so nobody knows which ids it holds."""
    size: int = 0
    version: str = ""
    """Empty for a file so fresh that it could change again under the same stamp."""
    validators: Mapping[str, str] | None = None
    is_unchanged: bool = False
    closed: list[str] = field(default_factory=list)
    """The keys and holders under which no earlier copy may stay public."""


class FileTreeSpider(Spider):
    version = 3
    Settings = FolderSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        settings = self.settings(FolderSettings)
        self.selection = FileSelection(settings.include, settings.exclude)
        self._validator = RecordValidator(task)

    @abstractmethod
    async def scan(self, visit: Visit) -> FolderScan:
        """Raises if the top folder cannot be listed."""

    @abstractmethod
    def readings(
        self, versions: Mapping[str, str], known: Mapping[str, IndexedFile], visit: Visit
    ) -> AsyncIterator[FileReading]:
        """One for each path, in their order."""

    def link(self, path: str) -> str:
        return self.url + quote(path, errors="surrogateescape")

    def parsed(self, path: str, data: bytes, content_type: str = "") -> FileReading:
        base_url = self.url if self.url.startswith("http") else ""
        file = SourceFile(path, self.link(path), base_url, data, self._validator, content_type)
        try:
            reports = [
                replace(one, holder=_error(path)) if isinstance(one, Found) else one
                for one in reports_in(file)
            ]
        except Rejected as error:
            closed, reason = [], str(error)
            if isinstance(error, UnreadableFrontMatter) or file.names_a_restriction:
                closed = [_error(path), file.key("")]
                reason += " Until it is mended, only the owner sees an earlier copy."
            fault = Failure(file.link, reason, error.counter, _error(path), error.lasting)
            if error.lasting:
                return FileReading(path, [fault], closed=closed)
            return FileReading(path, fault=fault, closed=closed)
        # The file's document may have had another id, whose removal could be held.
        is_closed = file.restricted and {one.key for one in reports} <= {
            *file.restricted,
            f"doubt:{file.key('')}",
        }
        closed = file.restricted + ([_error(path), file.key("")] if is_closed else [])
        return FileReading(
            path, reports, size=len(data) + _REPORT_BYTES * len(reports), closed=closed
        )

    def unread(self, path: str, reason: str, start: bytes = b"") -> FileReading:
        """`start` is as much of the file as could be read."""
        file = SourceFile(path, self.link(path), "", start, self._validator)
        closed = [_error(path), file.key("")] if start and file.names_a_restriction else []
        return FileReading(path, fault=Failure(file.link, reason, key=_error(path)), closed=closed)

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        scan = await self.scan(visit)
        manifest = await asyncio.to_thread(_FileManifest, self, scan, state)
        if manifest.is_as_it_was:
            raise Unchanged
        # Whatever becomes of this run, no stamp of a file that changed or went may be trusted.
        yield Checkpoint(await asyncio.to_thread(manifest.state))
        due, size = time.monotonic() + HOLD_SECONDS, 0
        async for reading in self.readings(manifest.changed, manifest.known, visit):
            manifest.hold(reading)
            size += reading.size
            if size > HOLD_BYTES or time.monotonic() > due:
                async for report in _breathing(manifest.release()):
                    yield report
                yield Checkpoint(await asyncio.to_thread(manifest.state))
                due, size = time.monotonic() + HOLD_SECONDS, 0
        async for report in _breathing(manifest.release(), manifest.unchanged()):
            yield report
        if faults := list(manifest.faults()):
            yield Checkpoint(await asyncio.to_thread(manifest.state))
            async for report in _breathing(iter(faults)):
                yield report
        yield End(manifest.is_whole, await asyncio.to_thread(manifest.state, is_final=True))


class _FileManifest:
    """Which file holds which id."""

    def __init__(self, tree: FileTreeSpider, scan: FolderScan, state: str) -> None:
        self._tree, self._folder_scan = tree, scan
        saved = json.loads(state) if state else {"files": {}, "skipped": None}
        self.known = {path: IndexedFile(*copy) for path, copy in saved["files"].items()}
        self._copies: dict[str, IndexedFile] = {}
        self.changed: dict[str, str] = {}
        for path, version in scan.versions.items():
            if version and (copy := self.known.get(path)) and copy.version == version:
                self._copies[path] = copy
            else:
                self.changed[path] = version
        self.is_as_it_was = (
            not (self.changed or scan.faults)
            and len(self._copies) == len(self.known)
            and saved["skipped"] == scan.skipped
        )
        self._kept = {} if self.is_as_it_was else dict(self._copies)
        self._owners = {key: path for path, copy in self._kept.items() for key in copy.keys}
        self._rivals: dict[str, list[str]] = {}
        self._held: list[FileReading] = []
        self._unread: dict[str, Failure] = {}
        self._closed: list[str] = []

    @property
    def is_whole(self) -> bool:
        return not (self._unread or self._folder_scan.faults)

    def state(self, is_final: bool = False) -> str:
        """Files that are in dispute are left out, and so read again."""
        disputed = {path for paths in self._rivals.values() for path in paths}
        files = {path: copy for path, copy in self._copies.items() if path not in disputed}
        # Only a listing that ended well may let the next one be skipped.
        skipped = self._folder_scan.skipped if is_final else None
        return json.dumps({"files": files, "skipped": skipped}, separators=(",", ":"))

    def hold(self, reading: FileReading) -> None:
        path = reading.path
        self._closed += reading.closed
        if reading.fault:
            self._unread[path] = reading.fault
            return
        if reading.is_unchanged:
            self._copies[path] = self._kept[path] = self.known[path]
        else:
            self._held.append(reading)
        for key in self.known[path].keys if reading.is_unchanged else _keys(reading):
            if key in self._owners:
                self._rivals.setdefault(key, [self._owners[key]]).append(path)
            self._owners.setdefault(key, path)

    def release(self) -> Iterator[Report]:
        held, self._held = self._held, []
        closed, self._closed, current = self._closed, [], list[str]()
        for reading in held:
            reports = [report for report in reading.reports if report.key not in self._rivals]
            yield from reports
            current += (one.key for one in reports if reading.closed and isinstance(one, Found))
            self._copies[reading.path] = IndexedFile(
                reading.version, _keys(reading), reading.validators
            )
        if closed:
            yield Closed(closed, current)

    def unchanged(self) -> Iterator[Report]:
        for copy in self._kept.values():
            yield from map(Kept, copy.keys)
        for path, reason in self._folder_scan.skipped.items():
            yield Failure(self._tree.link(path), reason, "ignored", _error(path), lasting=True)

    def faults(self) -> Iterator[Report]:
        for key, paths in self._rivals.items():
            names = " and ".join(map(printable, sorted(set(paths))[:10]))
            reason = f"The id {key.partition(':')[2][:200]!r} occurs more than once, in {names}."
            yield Failure(self._tree.link(paths[-1]), reason, "does_not_validate", key)
        yield from self._unread.values()
        for path, reason in self._folder_scan.faults.items():
            yield Failure(self._tree.link(path), reason, key=_error(path))
        if not self.is_whole:
            # No absence counts in this run, so the troubles that are over must be named.
            mended = (_error(path) for path in self.changed if path not in self._unread)
            yield from (Tombstone(key) for key in mended if key not in self._owners)


def _keys(reading: FileReading) -> list[str]:
    return [report.key or "" for report in reading.reports]


def _error(path: str) -> str:
    return f"trouble:{printable(path)}"


async def _breathing(*sources: Iterator[Report]) -> AsyncIterator[Report]:
    """The same process serves searches."""
    for source in sources:
        for number, report in enumerate(source, 1):
            yield report
            if number % _BREATH == 0:
                await asyncio.sleep(0)
