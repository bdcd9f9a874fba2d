"""The data folder: its files, its token, and who is writing to it."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from sheaf.errors import BadInput, Conflict, SheafError
from sheaf.tokens import new_token

FAILOVER_FILE = "failover"
"""In `harvest/`, it names the group of schedulers whose tasks the folder has a copy of."""
Part = Literal["index", "harvest", "originals", "staging"]


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = expanded(path).absolute()

    def part(self, part: Part) -> Path:
        """Create a part's subfolder, readable only by this user even if the data folder is not."""
        if part != "staging":
            self.clear_staging()
        return self._made(self._made(self.path) / part)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder for copies of the databases, deleted afterwards.

        A link named `draft` beside it may point at one more file to delete.
        """
        with self.own("staging"):
            self._empty_staging()
            stage = self.part("staging") / "files"
            stage.mkdir()
            try:
                yield stage
            finally:
                self._empty_staging()

    def clear_staging(self) -> None:
        """Delete the copies left by a killed backup or restore, which may hold erased text."""
        with suppress(Conflict, OSError):
            if (self.path / "staging/files").exists():
                with self.own("staging", wait=0):
                    self._empty_staging()

    def _empty_staging(self) -> None:
        link = self.path / "staging/draft"
        with suppress(OSError):
            link.readlink().unlink()
        link.unlink(missing_ok=True)
        shutil.rmtree(self.path / "staging/files", ignore_errors=True)

    def _made(self, path: Path) -> Path:
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SheafError(
                f"Cannot use {self.path} as the data folder: {error.strerror}."
            ) from None
        return path

    @cached_property
    def token(self) -> str:
        token = os.environ.get("SHEAF_TOKEN", "").strip() or self._stored_token()
        if not (token and token.isascii() and token.isprintable()):
            raise BadInput("The token must be one line of printable ASCII characters.")
        return token

    def _stored_token(self) -> str:
        path = self._made(self.path) / "token"
        if not path.exists():
            with self._lock(self.path / "token.lock", wait=10):
                if not path.exists():
                    write_atomically(path, new_token() + "\n")
        return path.read_text().strip()

    @contextmanager
    def own(self, part: Part, wait: float = 1) -> Iterator[None]:
        """Hold a part's write lock. The system frees the lock if the process dies."""
        with self._lock(self.part(part) / "lock", wait):
            announcement = self.part(part) / "server"
            announcement.unlink(missing_ok=True)
            try:
                yield
            finally:
                announcement.unlink(missing_ok=True)

    def check_own_tasks(self) -> None:
        """Refuse to change or run tasks that a group of schedulers shares."""
        if (marker := self.path / "harvest" / FAILOVER_FILE).exists():
            raise Conflict(
                f"This data folder's tasks belong to a group: start `sheaf scheduler --failover "
                f"{marker.read_text()}`, or leave the group by deleting {marker}."
            )

    def announce(self, part: Part, url: str) -> None:
        write_atomically(self.part(part) / "server", url)

    def server(self, part: Part) -> str | None:
        """The URL of the live server that owns a part, if there is one."""
        announcement = self.part(part) / "server"
        try:
            url = announcement.read_text()
            with self.own(part, wait=0):
                return None
        except FileNotFoundError:
            return None
        except Conflict:
            return url

    @contextmanager
    def _lock(self, path: Path, wait: float) -> Iterator[None]:
        from filelock import FileLock, Timeout  # Late, for a quicker start.

        lock = FileLock(path, thread_local=False)
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            raise Conflict(
                f"Another Sheaf process is writing to {self.path}: "
                "wait for it to end, or choose another folder with --data."
            ) from None
        try:
            yield
        finally:
            lock.release()


def expanded(path: Path | str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def write_atomically(path: Path, text: str) -> None:
    """Replace a file whole, readable by its owner alone."""
    draft = path.with_name(path.name + ".new")
    draft.touch(mode=0o600)
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        sync(file.fileno())
    draft.replace(path)
    sync_path(path.parent)


def sync(descriptor: int) -> None:
    """Wait until a file is on the disk. On macOS, fsync stops at the drive's cache."""
    if command := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # Network file systems refuse it.
            fcntl.fcntl(descriptor, command)
            return
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    """Sync a file, or a folder so that a new name in it survives a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
