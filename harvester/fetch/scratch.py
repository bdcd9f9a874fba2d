"""Temporary files for downloads and decompression."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harvester.visit import Oversized

RESERVE = 512 * 2**20
"""Bytes to leave free on the disk, or a tenth of the disk if that is less."""
_CHECK_EVERY = 2**20


class ScratchFile:
    """A file without a name, so that nothing is left of it however the process ends."""

    def __init__(self, url: str, limit: int, excess: str) -> None:
        """Writing over `limit` bytes raises `Oversized`, with `url` and `excess` as its message."""
        self._url, self._limit, self._excess = url, limit, excess
        self.size = self._checked_at = 0
        with self._explaining():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.path = Path(f"/dev/fd/{self._file.fileno()}")
        self.close = weakref.finalize(self, self._file.close)

    def expect(self, more: int) -> None:
        """Raises `Oversized` if so many more bytes would pass the limit or nearly fill the disk."""
        if self.size + more > self._limit:
            raise Oversized(f"{self._url} {self._excess}.")
        if self.size + more - self._checked_at > _CHECK_EVERY:
            self._checked_at = self.size
            with self._explaining():
                disk = shutil.disk_usage(tempfile.gettempdir())
            if disk.free - more < min(RESERVE, disk.total // 10):
                raise self._no_room("the disk is nearly full")

    def write(self, chunk: bytes) -> None:
        self.expect(len(chunk))
        with self._explaining():
            while chunk:
                written = self._file.write(chunk)
                self.size += written
                chunk = chunk[written:]

    def rewind(self) -> None:
        """Seek to the start, since on macOS a reader of `path` shares this file's position."""
        self._file.seek(0)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._no_room(error.strerror) from None

    def _no_room(self, cause: str | None) -> Oversized:
        return Oversized(
            f"{self._url} does not fit among the temporary files ({cause}): "
            "free some space, or set TMPDIR to a larger disk."
        )
