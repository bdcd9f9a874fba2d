"""The data folder: its files, its token, and who is writing to it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from sheaf.errors import BadInput, Conflict, SheafError
from sheaf.tokens import new_token

Part = Literal["index", "harvest", "staging"]


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = expanded(path).absolute()

    def part(self, part: Part) -> Path:
        """The subfolder of a part. It is closed to other users even if the data folder is not."""
        return self._made(self._made(self.path) / part)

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
        """Be the only writer of a part. The system frees the lock if the process dies."""
        with self._lock(self.part(part) / "lock", wait):
            announcement = self.part(part) / "server"
            announcement.unlink(missing_ok=True)
            try:
                yield
            finally:
                announcement.unlink(missing_ok=True)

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
        from filelock import FileLock, Timeout  # A search needs no lock, and starts sooner.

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
        os.fsync(file.fileno())
    draft.replace(path)
