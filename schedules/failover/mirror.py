"""Copies the leader's gate, history, manifests and originals to a standby.

A copy that is some seconds old costs only what was fetched in those seconds.
"""

import asyncio
import logging
import re
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from indexer_service.cluster.snapshot import SQLITE, chunks, download
from indexer_service.storage.originals import NAME as ORIGINALS
from schedules.failover.election import TICK
from sheaf.client import ServerClient
from sheaf.database import connect, delete_database
from sheaf.errors import NotFound, SheafError, Unavailable
from sheaf.folder import sync_path
from sheaf.server import app as web
from sheaf.server.openapi import file_answer, json_answer

_PATTERNS = ("gate.db", "tasks.db", "manifests/*.db")
_MIRRORED = re.compile(r"(gate|tasks|originals|manifests/[\w-]+)\.db")
_BYTES_A_SECOND = 5 * 2**20
"""For each file on average, so a large one is copied less often."""
log = logging.getLogger(__name__)

router = APIRouter(prefix="/v1/mirror", tags=["cluster"], dependencies=web.OWNER)


class HarvestMirror:
    def __init__(self, home: Path) -> None:
        self._home, self._scratch = home, home / "copying"
        shutil.rmtree(self._scratch, ignore_errors=True)  # A crash may have left erased text.
        self._scratch.mkdir()
        (home / "manifests").mkdir(exist_ok=True)

    def versions(self) -> dict[str, str]:
        """By the name of each database, a text that changes when it does."""
        found = {}
        paths = (path for pattern in _PATTERNS for path in self._home.glob(pattern))
        for name in [*(str(path.relative_to(self._home)) for path in paths), ORIGINALS]:
            if (path := self._path_of(name)).exists():
                found[name] = _version(path) + _version(Path(f"{path}-wal"))
        return found

    def copy_of(self, name: str) -> BinaryIO:
        """A database at one moment, as an unlinked file."""
        if not (_MIRRORED.fullmatch(name) and self._path_of(name).exists()):
            raise NotFound("The scheduler has no such file.")
        path = self._scratch / token_hex(8)
        try:
            with (
                closing(connect(self._path_of(name))) as source,
                closing(connect(path, create=True)) as copy,
            ):
                copy.execute("PRAGMA synchronous = OFF")
                source.backup(copy)
            return path.open("rb")
        except sqlite3.Error as error:
            raise Unavailable(f"Cannot copy {name}: {error}.") from error
        finally:
            delete_database(path)

    async def follow(self, leader_url: Callable[[], str], token: str) -> None:
        copied: dict[str, str] = {}
        rests_until: dict[str, float] = {}
        while True:
            with suppress(SheafError, OSError):
                if url := leader_url():
                    async with ServerClient(url, token) as leader:
                        await self._copy_changes(leader, copied, rests_until)
            await asyncio.sleep(TICK)

    async def _copy_changes(
        self, leader: ServerClient, copied: dict[str, str], rests_until: dict[str, float]
    ) -> None:
        wanted = await leader.call("GET", router.prefix, dict[str, str])
        for name in self.versions().keys() - wanted.keys() - {ORIGINALS}:
            delete_database(self._home / name)
        for name in filter(_MIRRORED.fullmatch, wanted):
            began, draft, path = time.monotonic(), self._scratch / "draft", self._path_of(name)
            if copied.get(name) == wanted[name] or began < rests_until.get(name, 0):
                continue
            try:
                await download(leader, f"{router.prefix}/{name}", draft)
                await asyncio.to_thread(sync_path, draft)
                size = draft.stat().st_size
                if name != ORIGINALS or _may_replace(path, draft):
                    for suffix in ("-wal", "-shm"):
                        Path(f"{path}{suffix}").unlink(missing_ok=True)
                    path.parent.mkdir(0o700, exist_ok=True)
                    draft.replace(path)
                copied[name] = wanted[name]
            except (NotFound, Unavailable):
                continue  # One damaged file must not hold up the others.
            finally:
                draft.unlink(missing_ok=True)
            rests_until[name] = began + size / _BYTES_A_SECOND

    def _path_of(self, name: str) -> Path:
        return (self._home.with_name("originals") if name == ORIGINALS else self._home) / name


@router.get("", responses=json_answer(dict[str, str]))
async def mirrored_files(request: Request) -> Response:
    """The databases that a standby copies, each with its version."""
    return web.answer(await asyncio.to_thread(web.app_of(request).part(HarvestMirror).versions))


@router.get("/{name:path}", responses=file_answer(SQLITE))
async def mirrored_file(request: Request, name: str) -> Response:
    """One of those databases."""
    file = await asyncio.to_thread(web.app_of(request).part(HarvestMirror).copy_of, name)
    return StreamingResponse(chunks(file), media_type=SQLITE)


def _may_replace(path: Path, draft: Path) -> bool:
    """Originals are no cache, so only a copy of the same store may take their place."""
    if not path.exists():
        return True
    query = "SELECT identity FROM state"
    with closing(connect(path)) as own, closing(connect(draft)) as copy:
        is_same = own.execute(query).fetchone() == copy.execute(query).fetchone()
    if not is_same:
        log.warning("%s is not a copy of the leader's, so no erasure reaches it here.", path)
    return bool(is_same)


def _version(path: Path) -> str:
    with suppress(FileNotFoundError):
        if (status := path.stat()).st_size:
            return f"{status.st_mtime_ns}/{status.st_size};"
    return ""
