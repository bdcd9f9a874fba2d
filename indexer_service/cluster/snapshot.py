"""A whole store as one file, for a new replica that the topic can no longer bring up to date."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import BinaryIO

from indexer_service.cluster.directory import IndexDirectory
from indexer_service.remote import RemoteIndex
from indexer_service.replica import Replica
from indexer_service.storage.store import DocumentStore, scratch_folder
from sheaf.client import ServerClient
from sheaf.database import DamagedDatabase, transaction
from sheaf.document import add_hashes, canonical, content_hash
from sheaf.errors import SheafError, Unavailable

PEER_PATIENCE = 15
SQLITE = "application/vnd.sqlite3"
_CHUNK = 2**20
log = logging.getLogger(__name__)


def take(store: DocumentStore) -> BinaryIO:
    """Copy the store at one position into an unlinked file, while writes go on."""
    with scratch_folder(store) as folder:
        path = folder / "store.db"
        try:
            store.database.execute("VACUUM INTO ?", (str(path),))
        except sqlite3.OperationalError as error:
            raise Unavailable(f"Cannot write a snapshot: {error}.") from error
        return path.open("rb")


def chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, _CHUNK), b"")


async def download(peer: ServerClient, route: str, path: Path) -> None:
    async with peer.open("GET", route) as response:
        with path.open("wb") as file:
            async for chunk in response.content.iter_chunked(_CHUNK):
                file.write(chunk)


async def copy_peer(
    directory: IndexDirectory | None, replica: Replica, log_prefix: str, start: int
) -> None:
    """Copy a replica that has reached the position at which the topic starts."""
    deadline = time.monotonic() + PEER_PATIENCE
    problem = "There is no rendezvous to ask."
    while directory and time.monotonic() < deadline:
        try:
            indexes = await directory.current()
            peers = [
                one for name in indexes if name.startswith(log_prefix) for one in indexes[name]
            ]
            return await directory.ask(peers, partial(_copy, replica, log_prefix, start))
        except Unavailable as error:
            problem = str(error)
        await asyncio.sleep(1)
    raise SheafError(
        f"The topic has a gap at its start, so this replica must copy a running one. {problem}"
    )


async def _copy(replica: Replica, log_prefix: str, start: int, peer: ServerClient) -> None:
    if (await RemoteIndex(peer).status()).position < start:
        raise Unavailable("It is behind the topic's start as well.")
    log.info("The topic no longer reaches back far enough: copying %s.", peer.url)
    with scratch_folder(replica.store) as folder:
        path = folder / "store.db"
        await download(peer.patient(), "/v1/snapshot", path)
        await install(replica, path, log_prefix)


async def install(replica: Replica, path: Path, log_prefix: str = "") -> None:
    """Replace a replica's store with a snapshot, in one transaction."""

    def work() -> None:
        with closing(DocumentStore(path)) as snapshot:
            adopt(snapshot, log_prefix)
            snapshot.database.backup(replica.store.database)
        replica.store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    await replica.exclusively(work)
    await replica.catch_up()


def adopt(snapshot: DocumentStore, log_prefix: str) -> None:
    """Check a snapshot and give it an identity of its own, so that engines are rebuilt from it."""
    check(snapshot, log_prefix)
    with transaction(snapshot.database):
        snapshot.database.execute(
            "UPDATE state SET identity = lower(hex(randomblob(16))), joined = 0"
        )


def check(snapshot: DocumentStore, log_prefix: str) -> None:
    state = snapshot.state() if is_sound(snapshot) else None
    if not (state and state.position > 0 and state.log.startswith(log_prefix)):
        raise Unavailable("The snapshot is damaged, or is of another index.")


def is_sound(store: DocumentStore) -> bool:
    """Check a store's integrity and recompute its digest, so that damage is never copied."""
    try:
        hashes = (content_hash(canonical(document)) for _, document in store.written_after(0))
        store.state()
        store.sources()
        store.readers()
        return bool(
            store.database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            and add_hashes(hashes) == store.summary()[1].digest
        )
    except DamagedDatabase:
        return False
    except SheafError:
        raise
    except Exception:  # Damage can show as an error of SQLite, of zstd or of any decoder.
        return False
