"""Puts a backup in the place of what a data folder holds."""

import asyncio
import re
import shutil
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from harvester.book import Book
from harvester.manifest import Manifest
from indexer_service import machine
from indexer_service.cluster import snapshot
from indexer_service.events import Describe, Event, Forget, Operation
from indexer_service.index import Status
from indexer_service.local import open_replica
from indexer_service.store import Store
from sheaf.database import transaction
from sheaf.errors import BadInput, Conflict
from sheaf.folder import DataFolder
from sheaf_cli.backup import container
from sheaf_cli.backup.taking import MANIFESTS, STORE, TASKS, staging


async def restore(folder: DataFolder, source: Path, marks: Collection[str], force: bool) -> Status:
    await asyncio.to_thread(container.verify, source)
    with (
        folder.own("harvest"),
        staging(folder) as stage,
        closing(Book(folder.path / TASKS)) as book,
    ):
        async with open_replica(folder) as replica:
            if not force and (replica.store.summary()[1].documents or book.tasks()):
                raise Conflict(f"{folder.path} holds documents or tasks: --force replaces them.")
            await asyncio.to_thread(container.unpack, source, stage)
            await asyncio.to_thread(_prepare, stage, {*marks, *replica.store.erasures()})
            await snapshot.install(replica, stage / STORE)
            book.replace_with(stage / TASKS)
            shutil.rmtree(folder.path / MANIFESTS, ignore_errors=True)
            if (stage / MANIFESTS).exists():
                (stage / MANIFESTS).rename(folder.path / MANIFESTS)
            position, tally = replica.store.summary()
    return Status(tally.documents, position, tally.digest)


def marks_in(path: Path) -> list[str]:
    """What `sheaf forget --list` printed."""
    marks = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if (mark := line.strip().lower()) and not mark.startswith("#"):
            if not re.fullmatch(r"[0-9a-f]{32}", mark):
                raise BadInput(f"Line {number} of {path} is not from 'sheaf forget --list'.")
            marks.append(mark)
    return marks


def _prepare(stage: Path, marks: set[str]) -> None:
    """Opening each database refuses a newer format, and migrates an older one."""
    for path in (stage / MANIFESTS).glob("*.db"):
        Manifest(path).close()
    with closing(Book(stage / TASKS)) as book, closing(Store(stage / STORE)) as store:
        operations: list[Operation] = [
            Describe(task.record(hidden=book.standing(task.name).hidden))
            for task in book.tasks()
            if store.source(task.name)
        ]
        if later := sorted(marks.difference(store.erasures())):
            operations.append(Forget(later))
        position = store.state().position + 1
        machine.apply(
            store, [(position, Event(operation_id=uuid4().hex, operations=operations))], 0
        )
        with transaction(store.database):
            machine.purge(store, position)
            # It has left its log's order, so a replica's backup becomes an index of its own.
            store.database.execute("UPDATE state SET log = ''")
