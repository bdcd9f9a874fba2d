"""Replaces the contents of a data folder with a backup."""

import asyncio
import shutil
import sqlite3
import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from harvester.runs.erasure import clear_erased
from harvester.sync.manifest import Manifest
from harvester.task_store import TaskStore
from indexer_service.cluster import snapshot
from indexer_service.events import DescribeSource, LogEvent, Operation
from indexer_service.index import IndexStatus
from indexer_service.local import open_replica
from indexer_service.storage import state_machine
from indexer_service.storage.rule_file import NAME, RuleList, save_copy
from indexer_service.storage.store import DocumentStore
from sheaf.database import connect, delete_database, transaction
from sheaf.errors import Conflict, SheafError
from sheaf.folder import DataFolder, sync_path
from sheaf_cli.backup import container, originals
from sheaf_cli.backup.closing import AccessFilter
from sheaf_cli.backup.salvage import FolderState
from sheaf_cli.backup.taking import BACKED_UP, MANIFESTS, STORE, TASKS
from sheaf_cli.terminal import say


async def restore(folder: DataFolder, source: Path, later: Path | None, force: bool) -> IndexStatus:
    """Verify and restore a backup. `later` is a file of rules that were made after it."""
    own = [path for path in [folder.path / NAME] if path.exists()]
    rules = RuleList.read(*filter(None, [later]), *own)
    await asyncio.to_thread(container.verify, source)
    with folder.own("harvest"):
        with folder.own("index"), folder.staging() as stage:
            present = FolderState(folder)
            if not (force or present.is_empty):
                raise Conflict(f"{folder.path} holds documents or tasks: --force replaces them.")
            access = None if present.is_new else AccessFilter(present)
            await asyncio.to_thread(container.unpack, source, stage)
            rules.erasures.update(present.erasures)
            rules.hidings = present.hidings | rules.hidings
            await asyncio.to_thread(_prepare, stage, rules, access)
            # Not in a thread, so that Ctrl-C cannot leave only some files replaced.
            _install(stage, folder, present.damaged)
            originals.install(stage, folder)
        _report(present, access)
        async with open_replica(folder) as replica:
            save_copy(replica.store)
            with closing(TaskStore(folder.path / TASKS)) as task_store:
                tasks = task_store.tasks()
            await asyncio.to_thread(originals.clear, replica, tasks, folder.path / MANIFESTS)
            position, totals = replica.store.summary()
    return IndexStatus(totals.documents, position, totals.digest)


def _prepare(stage: Path, rules: RuleList, access: AccessFilter | None) -> None:
    """Migrate the unpacked databases, and apply the present restrictions and rules to them."""
    for path in (stage / MANIFESTS).glob("*.db"):
        Manifest(path).close()
    with (
        closing(TaskStore(stage / TASKS)) as task_store,
        closing(DocumentStore(stage / STORE)) as store,
    ):
        operations: list[Operation] = []
        if access:
            access.close_tasks(task_store)
            operations += access.store_operations(store, task_store)
        operations += [
            DescribeSource(task.record(hidden=task_store.task_state(task.name).hidden))
            for task in task_store.tasks()
            if store.source(task.name)
        ]
        operations += rules.lacking_in(store)
        position = store.state().position + 1
        event = LogEvent(operation_id=uuid4().hex, operations=operations, time=int(time.time()))
        state_machine.apply(store, [(position, event)], 0)
        with transaction(store.database):
            state_machine.purge(store, position)
            # The store now differs from its log, so a replica's backup becomes a standalone index.
            store.database.execute("UPDATE state SET log = ''")
        snapshot.adopt(store, "")
        for task in task_store.tasks():
            manifest = stage / MANIFESTS / f"{task.uuid}.db"
            clear_erased(task_store.path, task.name, manifest, store.erased_ids(task.name))


def _install(stage: Path, folder: DataFolder, damaged: Collection[str]) -> None:
    shutil.rmtree(folder.path / MANIFESTS, ignore_errors=True)
    for name in (STORE, TASKS):
        _replace(stage / name, folder.path / name, name in damaged)
    if (stage / MANIFESTS).exists():
        (stage / MANIFESTS).rename(folder.path / MANIFESTS)
    (folder.path / BACKED_UP).touch()


def _replace(source: Path, target: Path, is_damaged: bool) -> None:
    """Replace a database: in one transaction if it is sound, since a search may have it open."""
    if target.exists() and not is_damaged:
        try:
            with closing(connect(source)) as new, closing(connect(target)) as old:
                old.execute("PRAGMA fullfsync = ON")
                new.backup(old)
                old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.DatabaseError as error:
            raise SheafError(f"Cannot replace {target}: {error}.") from error
        return
    sync_path(source)
    delete_database(target)
    source.replace(target)
    sync_path(target.parent)


def _report(present: FolderState, access: AccessFilter | None) -> None:
    if present.damaged:
        say(f"Replaced the damaged {' and '.join(sorted(present.damaged))}.")
    if access and access.closed:
        names = ", ".join(sorted(access.closed))
        say(f"Kept closed, as this folder did not show them to be open: {names}.")
        say("To open one, use 'sheaf tasks change TASK' with --public or --group.")
    if access and access.revoked:
        names = ", ".join(sorted(access.revoked))
        say(f"Left out the tokens that this folder did not show to be valid: {names}.")
