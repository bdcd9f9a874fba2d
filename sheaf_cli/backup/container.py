"""A backup's file: a tar archive, then one line with the format's number and a checksum of it."""

import hashlib
import os
import re
import shutil
import tarfile
from pathlib import Path
from typing import BinaryIO

from sheaf.errors import SheafError

FORMAT = 1
_TRAILER = re.compile(rb"sheaf backup (\d{4}) sha256 ([0-9a-f]{64})\n")
_TRAILER_SIZE = 90
_MEMBER = re.compile(r"index/store\.db|harvest/tasks\.db|harvest/manifests/[0-9a-f-]{36}\.db")


def pack(folder: Path, target: Path) -> None:
    """The target appears whole or not at all. It holds credentials, so only its owner may read."""
    draft = target.with_name(f".{target.name}.part")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with draft.open("r+b") as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for path in sorted(folder.rglob("*.db")):
                    archive.add(path, path.relative_to(folder).as_posix())
            checksum = _checksum(file, file.tell())
            file.write(f"sheaf backup {FORMAT:04} sha256 {checksum}\n".encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def verify(source: Path) -> None:
    with source.open("rb") as file:
        size = file.seek(max(0, source.stat().st_size - _TRAILER_SIZE))
        if not (trailer := _TRAILER.fullmatch(file.read())):
            raise SheafError(f"{source} is no Sheaf backup, or its end is damaged or cut off.")
        if int(trailer[1]) != FORMAT:
            raise SheafError(f"{source} was written by a newer Sheaf: upgrade to restore it.")
        if _checksum(file, size) != trailer[2].decode():
            raise SheafError(f"{source} is damaged: its checksum does not match.")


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
