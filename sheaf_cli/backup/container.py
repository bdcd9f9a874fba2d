"""A backup's file: a tar archive, then one line with the format's number and a checksum of it."""

import hashlib
import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sheaf.errors import Conflict, SheafError
from sheaf.folder import sync, sync_path

FORMAT = 1
_TRAILER = re.compile(rb"sheaf backup (\d{4}) sha256 ([0-9a-f]{64})\n")
_TRAILER_SIZE = 90
_DESCRIPTORS = Path("/proc/self/fd")
_MEMBER = re.compile(
    r"index/store\.db|originals/originals\.db|harvest/tasks\.db|harvest/manifests/[0-9a-f-]{36}\.db"
)


def check_target(target: Path) -> None:
    """Refuse to replace anything but a backup or an empty file."""
    if target.exists() and not (
        target.is_file() and (not target.stat().st_size or _trailer(target))
    ):
        raise Conflict(f"{target} exists and is no whole Sheaf backup: choose another name.")


def draft_of(target: Path) -> Path:
    return target.absolute().with_name(f".{target.name}.part")


def pack(folder: Path, target: Path) -> None:
    """Write a backup atomically. It holds credentials, so only its owner may read it."""
    draft = draft_of(target)
    draft.unlink(missing_ok=True)
    try:
        with _writing(draft) as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for path in sorted(folder.rglob("*.db")):
                    archive.add(path, path.relative_to(folder).as_posix())
            checksum = _checksum(file, file.tell())
            file.write(f"sheaf backup {FORMAT:04} sha256 {checksum}\n".encode())
            file.flush()
            sync(file.fileno())
        check_target(target)
        draft.replace(target)
        sync_path(draft.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that is linked at `path` only once written, so that a kill leaves nothing.

    Without O_TMPFILE, as on macOS and NFS, the file is at `path` from the start.
    """
    with ExitStack() as stack:
        parent = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, parent)
        nameless = None
        if (flag := getattr(os, "O_TMPFILE", 0)) and _DESCRIPTORS.is_dir():
            with suppress(OSError):
                nameless = os.open(path.parent, flag | os.O_RDWR, 0o600)
        descriptor = nameless or os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        yield stack.enter_context(os.fdopen(descriptor, "r+b"))
        if nameless:
            # Given a folder's descriptor, Python calls linkat, which follows the link.
            os.link(_DESCRIPTORS / str(nameless), path.name, dst_dir_fd=parent)


def verify(source: Path) -> None:
    if not (trailer := _trailer(source)):
        raise SheafError(f"{source} is no Sheaf backup, or its end is damaged or cut off.")
    if int(trailer[1]) != FORMAT:
        raise SheafError(f"{source} was written by a newer Sheaf: upgrade to restore it.")
    with source.open("rb") as file:
        if _checksum(file, source.stat().st_size - _TRAILER_SIZE) != trailer[2].decode():
            raise SheafError(f"{source} is damaged: its checksum does not match.")


def _trailer(path: Path) -> re.Match[bytes] | None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TRAILER_SIZE))
        return _TRAILER.fullmatch(file.read(_TRAILER_SIZE + 1))


def unpack(source: Path, folder: Path) -> None:
    try:
        with tarfile.open(source, "r:") as archive:
            for member in archive:
                content = member.isreg() and archive.extractfile(member)
                if not (content and _MEMBER.fullmatch(member.name)):
                    raise tarfile.TarError(f"it holds {member.name!r}")
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / member.name).open("wb") as file:
                    shutil.copyfileobj(content, file)
    except tarfile.TarError as error:
        raise SheafError(f"{source} is no Sheaf backup: {error}.") from None


def _checksum(file: BinaryIO, size: int) -> str:
    checksum = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(min(2**20, size - file.tell())):
        checksum.update(chunk)
    return checksum.hexdigest()
