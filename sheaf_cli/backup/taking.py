"""Copies a data folder's databases while they are in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from harvester.task_store import TaskStore
from indexer_service.cluster.snapshot import is_sound
from indexer_service.index import IndexStatus
from indexer_service.storage import state_machine
from indexer_service.storage.store import DocumentStore
from sheaf.database import UNDECODABLE, DamagedDatabase, connect, delete_database, transaction
from sheaf.errors import SheafError
from sheaf.folder import DataFolder
from sheaf_cli.backup import container
from sheaf_cli.backup.originals import ORIGINALS, complete_copy

STORE, TASKS, MANIFESTS = "index/store.db", "harvest/tasks.db", "harvest/manifests"
BACKED_UP = "backed-up"
"""An empty file that tells a restore that the folder is not new, even if all else is lost."""


def back_up(folder: DataFolder, target: Path) -> IndexStatus:
    if not any((folder.path / name).exists() for name in (STORE, TASKS)):
        raise SheafError(f"There is nothing to back up in {folder.path}.")
    container.check_target(target)
    with folder.staging() as stage:
        # Manifests first: they may be older than the store, but a task's privacy may not.
        for path in (folder.path / MANIFESTS).glob("*.db"):
            try:
                _copy(path, stage / MANIFESTS / path.name)
            except SheafError:  # It is only a cache.
                delete_database(stage / MANIFESTS / path.name)
        for name in (ORIGINALS, STORE, TASKS):
            if (folder.path / name).exists():
                _copy(folder.path / name, stage / name)
        # Check the copies, so that a backup that cannot be restored never replaces a good one.
        _check_tasks(stage / TASKS)
        with closing(DocumentStore(stage / STORE)) as store:
            if not is_sound(store):
                raise DamagedDatabase(store.path)
            position, totals = store.summary()
            with transaction(store.database):
                state_machine.purge(store, position)
        complete_copy(folder, stage)
        (folder.path / BACKED_UP).touch()
        stage.with_name("draft").symlink_to(container.draft_of(target))
        container.pack(stage, target)
    return IndexStatus(totals.documents, position, totals.digest)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(connect(source)) as database:
            database.execute("VACUUM INTO ?", (str(target),))
    except DamagedDatabase:
        raise
    except sqlite3.IntegrityError as error:
        raise DamagedDatabase(source) from error
    except sqlite3.DatabaseError as error:
        raise SheafError(f"Cannot copy {source}: {error}.") from None


def _check_tasks(path: Path) -> None:
    with closing(TaskStore(path)) as task_store:
        try:
            task_store.kick_tokens()
            for task in task_store.tasks():
                task_store.task_state(task.name)
        except UNDECODABLE as error:
            raise DamagedDatabase(path) from error
