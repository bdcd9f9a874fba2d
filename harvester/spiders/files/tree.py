"""A tree of files as one volume, of which only the files with a new version are read."""

import asyncio
import hashlib
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from msgspec.structs import replace

from harvester.by_products import is_by_product, is_image
from harvester.records.validation import RecordValidator
from harvester.spider import (
    Cause,
    Checkpoint,
    Closed,
    End,
    Failure,
    Found,
    IndexedFile,
    Kept,
    Rejected,
    Report,
    Spider,
    Tombstone,
    Volume,
)
from harvester.spiders.files.formats import READERS, SourceFile, printable, reports_in, suffix_of
from harvester.spiders.files.front_matter import UnreadableFrontMatter
from harvester.spiders.folders import walk
from harvester.spiders.selection import MAX_DEPTH, FileSelection, FolderSettings
from harvester.task import Task
from harvester.visit import Unchanged, Visit

HOLD_SECONDS = 30
HOLD_BYTES = 64 * 2**20
"""Documents wait this long for a second file with their id, which would keep both out."""
_REPORT_BYTES = 256
"""The size that each report adds to its file's, since a small file can hold very many."""
_REPORTS_PER_TURN = 2000
_UNFINISHED = "unfinished"
"""The state of a listing whose next reading cannot be skipped."""
_OTHER_TYPE = (
    "Sheaf does not read this type of file: convert it to text, PDF, JSON or XML, harvest it on "
    "its own if it is mail or a log, or name it in the setting exclude."
)
_LINK = (
    "It is a link, which is never followed: harvest its target on its own, or name the link in "
    "the setting exclude."
)

Entries = dict[str, str | None]
"""The versions of files: empty where nothing shows a change, and None for a link or device."""


@dataclass
class FileReading:
    """What came of reading one file."""

    path: str
    reports: list[Found | Failure] = field(default_factory=list)
    fault: Failure | None = None
    """The file could not be read, so nobody knows which ids it holds."""
    size: int = 0
    version: str = ""
    """Empty for a file so fresh that it could change again under the same version."""
    validators: Mapping[str, str] | None = None
    is_unchanged: bool = False
    closed: list[str] = field(default_factory=list)
    """The keys and holders under which no earlier copy may stay public."""


class FileTreeSpider(Spider):
    """Reads a folder of documents and records. Subclasses list its folders and fetch its files."""

    version = 3
    Settings = FolderSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        settings = self.settings(FolderSettings)
        self.selection = FileSelection(settings.include, settings.exclude)
        self._validator = RecordValidator(task)

    @abstractmethod
    async def entries(self, folder: str, visit: Visit) -> Entries:
        """The selected entries of one folder, by name. A subfolder's name ends in a slash."""

    async def scan(self, visit: Visit, faults: dict[str, str]) -> Entries:
        """All selected files, by path. Subfolders that cannot be listed go into `faults`."""
        return await walk(lambda folder: self.entries(folder, visit), MAX_DEPTH, faults)

    @abstractmethod
    def readings(
        self, versions: Mapping[str, str], known: Mapping[str, IndexedFile], visit: Visit
    ) -> AsyncIterator[FileReading]:
        """Read the files that `versions` names, in the order of their paths."""

    def link(self, path: str) -> str:
        return self.url + quote(path, errors="surrogateescape")

    def leads_outside(self, path: str) -> bool:
        """Whether an entry is a link to something that the tree does not hold."""
        return False

    def parsed(self, path: str, data: bytes, content_type: str = "") -> FileReading:
        base_url = self.url if self.url.startswith("http") else ""
        file = SourceFile(path, self.link(path), base_url, data, self._validator, content_type)
        try:
            reports = [
                replace(one, holder=_file_key(path)) if isinstance(one, Found) else one
                for one in reports_in(file)
            ]
        except Rejected as error:
            closed, reason = [], str(error)
            if isinstance(error, UnreadableFrontMatter) or file.names_a_restriction:
                closed = [_file_key(path), file.key("")]
                reason += " Until it is mended, only the owner sees an earlier copy."
            cause = error.counter
            if cause == "unknown_schema" and is_by_product(path):
                cause = "ignored"
            elif cause == "unknown_schema":
                reason += " If it is no part of the source, name it in the setting exclude."
            fault = Failure(file.link, reason, cause, _file_key(path), error.lasting)
            if error.lasting:
                return FileReading(path, [fault], closed=closed)
            return FileReading(path, fault=fault, closed=closed)
        # The file's document may have had another id, whose removal could be held.
        is_closed = file.restricted and {one.key for one in reports} <= {
            *file.restricted,
            f"doubt:{file.key('')}",
        }
        closed = file.restricted + ([_file_key(path), file.key("")] if is_closed else [])
        return FileReading(
            path, reports, size=len(data) + _REPORT_BYTES * len(reports), closed=closed
        )

    def unread(self, path: str, reason: str, start: bytes = b"") -> FileReading:
        """The reading of a file that failed. `start` is as much of it as could be read."""
        file = SourceFile(path, self.link(path), "", start, self._validator)
        closed = [_file_key(path), file.key("")] if start and file.names_a_restriction else []
        return FileReading(
            path, fault=Failure(file.link, reason, key=_file_key(path)), closed=closed
        )

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        faults: dict[str, str] = {}
        files = await self.scan(visit, faults)
        digest = await asyncio.to_thread(_digest, files)
        if state == digest and not faults:
            raise Unchanged
        known = await self.recall_files()
        changes = await asyncio.to_thread(_FolderChanges, self, files, known, faults)
        yield Checkpoint(_UNFINISHED)
        due, size = time.monotonic() + HOLD_SECONDS, 0
        async for reading in self.readings(changes.changed, known, visit):
            changes.hold(reading)
            size += reading.size
            if size > HOLD_BYTES or time.monotonic() > due:
                async for report in _in_turns(changes.release()):
                    yield report
                due, size = time.monotonic() + HOLD_SECONDS, 0
        async for report in _in_turns(changes.release(), changes.unchanged(), changes.failures()):
            yield report
        yield End(changes.is_whole, digest if changes.are_versions_sure else _UNFINISHED)


class _FolderChanges:
    """Turns one scan's files into reports, and keeps out every id that two files claim."""

    def __init__(
        self,
        spider: FileTreeSpider,
        files: Entries,
        known: Mapping[str, IndexedFile],
        faults: Mapping[str, str],
    ) -> None:
        self._link, self._known, self._faults = spider.link, known, faults
        self.changed: dict[str, str] = {}
        """By path: the versions of the files that must be read."""
        self.are_versions_sure = not faults
        """Whether an equal scan will prove that nothing has changed."""
        self._kept: list[IndexedFile] = []
        self._skipped: dict[str, tuple[str, Cause]] = {}
        has_documents = any(suffix_of(path) in READERS for path in files)
        for path, version in files.items():
            if version is None and spider.leads_outside(path) and not is_by_product(path):
                self._skipped[path] = _LINK, "unread"
            elif version is None:
                self._skipped[path] = (
                    "It is a link or a device, which is never followed.",
                    "ignored",
                )
            elif suffix_of(path) not in READERS:
                # Images that illustrate nothing are the content.
                if is_by_product(path) and (has_documents or not is_image(path)):
                    self._skipped[path] = "Sheaf does not read this type of file.", "ignored"
                else:
                    self._skipped[path] = _OTHER_TYPE, "unread"
            elif version and path in known and known[path].version == version:
                self._kept.append(known[path])
            else:
                self.changed[path] = version
        self._owners = {key: file.path for file in self._kept for key in file.keys}
        self._rivals: dict[str, list[str]] = {}
        self._held: list[FileReading] = []
        self._unread: dict[str, Failure] = {}
        self._closed: list[str] = []

    @property
    def is_whole(self) -> bool:
        return not (self._unread or self._faults)

    def hold(self, reading: FileReading) -> None:
        path = reading.path
        self._closed += reading.closed
        self.are_versions_sure &= "" != reading.version == self.changed[path]
        if reading.fault:
            self._unread[path] = reading.fault
            return
        if reading.is_unchanged:
            self._kept.append(self._known[path])
        else:
            self._held.append(reading)
        for key in self._known[path].keys if reading.is_unchanged else _keys(reading):
            if key in self._owners:
                self._rivals.setdefault(key, [self._owners[key]]).append(path)
            self._owners.setdefault(key, path)

    def release(self) -> Iterator[Report]:
        """Report the held files. One with a disputed id is not saved, and so is read again."""
        held, self._held = self._held, []
        closed, self._closed, current = self._closed, [], list[str]()
        for reading in held:
            reports = [report for report in reading.reports if report.key not in self._rivals]
            yield from reports
            current += (one.key for one in reports if reading.closed and isinstance(one, Found))
        for reading in held:  # After all the documents, whose batches would otherwise be halved.
            if self._rivals.keys().isdisjoint(keys := _keys(reading)):
                yield IndexedFile(reading.path, reading.version, keys, reading.validators)
        if closed:
            yield Closed(closed, current)

    def unchanged(self) -> Iterator[Report]:
        for file in self._kept:
            yield from map(Kept, file.keys)
        for path, (reason, cause) in self._skipped.items():
            yield Failure(self._link(path), reason, cause, _file_key(path), lasting=True)

    def failures(self) -> Iterator[Report]:
        for key, paths in self._rivals.items():
            names = " and ".join(map(printable, sorted(set(paths))[:10]))
            reason = f"The id {key.partition(':')[2][:200]!r} occurs more than once, in {names}."
            yield Failure(self._link(paths[-1]), reason, "does_not_validate", key)
        yield from self._unread.values()
        for path, reason in self._faults.items():
            yield Failure(self._link(path), reason, key=_file_key(path))
        if not self.is_whole:
            # No absence counts in this run, so the failures that are over must be named.
            mended = (_file_key(path) for path in self.changed if path not in self._unread)
            yield from (Tombstone(key) for key in mended if key not in self._owners)


def _digest(files: Entries) -> str:
    listed = "\0".join(f"{path}\0{files[path]}" for path in sorted(files))
    return hashlib.sha256(listed.encode(errors="backslashreplace")).hexdigest()


def _keys(reading: FileReading) -> list[str]:
    return [report.key or "" for report in reading.reports]


def _file_key(path: str) -> str:
    return f"trouble:{printable(path)}"


async def _in_turns(*sources: Iterator[Report]) -> AsyncIterator[Report]:
    """Yield the reports, and let the event loop serve searches in between."""
    for source in sources:
        for number, report in enumerate(source, 1):
            yield report
            if number % _REPORTS_PER_TURN == 0:
                await asyncio.sleep(0)
