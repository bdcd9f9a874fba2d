"""A folder of records and documents on disk, or one such file."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path

from harvester.batches import in_thread
from harvester.spider import IndexedFile
from harvester.spiders.files.formats import READERS, suffix_of
from harvester.spiders.files.tree import Entries, FileReading, FileTreeSpider
from harvester.task import Task
from harvester.visit import MAX_PAGE, FetchFailed, Probe, Visit

_FRESH_NS = 2 * 10**9
"""A file this new may change again within one tick of the coarsest file system, FAT."""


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

    def leads_outside(self, path: str) -> bool:
        return not Path(os.path.realpath(self._root / path)).is_relative_to(self._root)

    async def scan(self, visit: Visit, faults: dict[str, str]) -> Entries:
        # One thread walks the whole tree, as a switch of threads costs more than a small folder.
        return await asyncio.to_thread(asyncio.run, super().scan(visit, faults))

    async def entries(self, folder: str, visit: Visit) -> Entries:
        found: Entries = {}
        try:
            if self._is_file:
                return {self._root.name: _version(self._root.stat())}
            with os.scandir(self._root / folder) as entries:
                for entry in entries:
                    name, path = entry.name, folder + entry.name
                    if entry.is_dir(follow_symlinks=False):
                        found |= {f"{name}/": ""} if self.selection.enters(name, path) else {}
                    elif self.selection.takes(name, path):
                        found[name] = _version_of(entry)
        except OSError as error:
            what = "list the folder" if folder else f"read {self.task.address}"
            raise FetchFailed(f"Cannot {what}: {error.strerror}.") from None
        return found

    async def readings(
        self, versions: Mapping[str, str], known: Mapping[str, IndexedFile], visit: Visit
    ) -> AsyncIterator[FileReading]:
        async for reading in in_thread(map(self._read, sorted(versions))):
            if visit.keeps_originals and reading.size:
                with suppress(FetchFailed):  # What a visit fetches is kept.
                    await visit.get(self.link(reading.path))
            yield reading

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


def _version_of(entry: os.DirEntry[str]) -> str | None:
    if not entry.is_file(follow_symlinks=False):
        return None
    try:
        return _version(entry.stat(follow_symlinks=False))
    except OSError:
        return ""  # Reading it will name the cause.


def _version(status: os.stat_result) -> str:
    """A file's size and times. Copying tools restore the mtime, but cannot set the ctime."""
    return f"{status.st_mtime_ns:x} {status.st_ctime_ns:x} {status.st_size:x}"
