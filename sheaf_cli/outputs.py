"""The files and folders that exports write. One that fails leaves nothing behind."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sheaf.errors import BadInput

_ESCAPED_SEPARATOR = re.compile(rb"^>(?=>*From )", re.M)


@contextmanager
def output_file(path: Path | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that replaces `path` once it is whole."""
    if not path:
        yield sys.stdout.buffer
    elif path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"--output must name a file in a folder that exists, and {path} is none.")
    elif path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
    else:
        path = path.resolve()
        descriptor, draft = tempfile.mkstemp(prefix=".sheaf-", dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
            if path.exists():
                shutil.copymode(path, draft)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)


@contextmanager
def output_folder(path: Path) -> Iterator[Path]:
    """A new or empty folder. An earlier export could hold posts that have since been erased."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise BadInput(f"--output must name a new or empty folder, and {path} is neither.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield path
    except BaseException:
        empty(path)
        raise


def empty(folder: Path) -> None:
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


async def write_maildir(mbox: AsyncIterator[bytes], folder: Path) -> int:
    """Write each mail of an mboxrd stream as a file of a Maildir, and count them."""
    for name in ("cur", "new", "tmp"):
        (folder / name).mkdir(0o700)
    count = 0
    async for mail in _mails(mbox):
        count += 1
        content = _ESCAPED_SEPARATOR.sub(b"", mail.partition(b"\n")[2])
        (folder / "cur" / f"{count:09}.sheaf:2,").write_bytes(content)
    return count


async def _mails(mbox: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in mbox:
        *whole, rest = re.split(rb"\n(?=From )", rest + chunk)
        for mail in whole:
            yield mail
    if rest:
        yield rest.removesuffix(b"\n")
