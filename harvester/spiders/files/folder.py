"""A folder of records and documents on disk, or one such file."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from harvester.batches import in_thread
from harvester.spiders.files.formats import READERS, suffix_of
from harvester.spiders.files.selection import MAX_DEPTH
from harvester.spiders.files.tree import FileReading, FileTreeSpider, FolderScan, IndexedFile
from harvester.task import Task
from harvester.visit import MAX_PAGE, FetchFailed, Probe, Visit

_FRESH_NS = 2 * 10**9
"""The coarsest clock of a file system, which is FAT's."""


class FolderSpider(FileTreeSpider):
    kind = "folder"
    rank = 99

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._root = Path(task.address).resolve()
        self._is_file = self._root.is_file()

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        address = probe.task.address
        is_ours = probe.task.is_local and (Path(address).is_dir() or suffix_of(address) in READERS)
        return probe.url if is_ours else None

    def link(self, path: str) -> str:
        is_own_url = self._is_file and not self.url.endswith("/")
        return self.url if is_own_url else super().link(path)

    async def scan(self, visit: Visit) -> FolderScan:
        try:
            return await asyncio.to_thread(self._walk)
        except OSError as error:
            raise FetchFailed(f"Cannot read {self.task.address}: {error.strerror}.") from None

    async def readings(
        self, versions: Mapping[str, str], known: Mapping[str, IndexedFile], visit: Visit
    ) -> AsyncIterator[FileReading]:
        async for reading in in_thread(map(self._read, sorted(versions))):
            yield reading

    def _walk(self) -> FolderScan:
        scan = FolderScan()
        if self._is_file:
            scan.add(self._root.name, _version(self._root.stat()))
            return scan
        folders = self._scan("", scan)
        while folders:
            folder = folders.pop()
            try:
                if folder.count("/") > MAX_DEPTH:
                    scan.faults[folder] = f"It lies more than {MAX_DEPTH} folders deep."
                else:
                    folders += self._scan(folder, scan)
            except OSError as error:
                scan.faults[folder] = f"Cannot list the folder: {error.strerror}."
        return scan

    def _scan(self, folder: str, scan: FolderScan) -> list[str]:
        """Notes its files, and gives the folders in it."""
        folders = []
        with os.scandir(self._root / folder) as entries:
            for entry in entries:
                name, path = entry.name, folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders += [f"{path}/"] if self.selection.enters(name, path) else []
                elif not self.selection.takes(name, path):
                    continue
                elif entry.is_file(follow_symlinks=False):
                    scan.add(path, _version_of(entry))
                else:
                    scan.skipped[path] = "It is a link or a device, which is never followed."
        return folders

    def _read(self, path: str) -> FileReading:
        place, now = self._root if self._is_file else self._root / path, time.time_ns()
        try:
            # It may have become a link or a pipe since the folder was listed.
            with os.fdopen(
                os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb"
            ) as file:
                status = os.fstat(file.fileno())
                if status.st_size > MAX_PAGE:
                    limit = f"It is over the limit of {MAX_PAGE // 2**20} MiB: split or exclude it."
                    return self.unread(path, limit, file.read(2**16))
                data = file.read() or b""
        except OSError as error:
            return self.unread(path, f"Cannot read the file: {error.strerror}.")
        reading = self.parsed(path, data)
        reading.version = _version(status) if abs(now - status.st_ctime_ns) > _FRESH_NS else ""
        return reading


def _version_of(entry: os.DirEntry[str]) -> str:
    try:
        return _version(entry.stat(follow_symlinks=False))
    except OSError:
        return ""  # Reading it will name the cause.


def _version(status: os.stat_result) -> str:
    """Tools that copy files restore the time of modification, but cannot set the time of change."""
    return f"{status.st_mtime_ns:x} {status.st_ctime_ns:x} {status.st_size:x}"
