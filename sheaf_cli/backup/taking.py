"""Copies a data folder's databases while they are in use."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from indexer_service import machine
from indexer_service.index import Status
from indexer_service.store import Store
from sheaf.database import transaction
from sheaf.errors import SheafError
from sheaf.folder import DataFolder
from sheaf_cli.backup import container

STORE, TASKS, MANIFESTS = "index/store.db", "harvest/tasks.db", "harvest/manifests"


def back_up(folder: DataFolder, target: Path) -> Status:
    if not any((folder.path / name).exists() for name in (STORE, TASKS)):
        raise SheafError(f"There is nothing to back up in {folder.path}.")
    with staging(folder) as stage:
        # A manifest may lag behind the store, as after a crash. A task's privacy must not.
        manifests = [f"{MANIFESTS}/{one.name}" for one in (folder.path / MANIFESTS).glob("*.db")]
        for name in (*manifests, STORE, TASKS):
            if (folder.path / name).exists():
                _copy(folder.path / name, stage / name)
        with closing(Store(stage / STORE)) as store:
            position, tally = store.summary()
            with transaction(store.database):
                machine.purge(store, position)
        container.pack(stage, target)
    return Status(tally.documents, position, tally.digest)


@contextmanager
def staging(folder: DataFolder) -> Iterator[Path]:
    """Room in the data folder. What a killed process has left there is cleared first."""
    with folder.own("staging"):
        stage = folder.part("staging") / "files"
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(
            sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True, timeout=30)
        ) as database:
            database.execute("VACUUM INTO ?", (str(target),))
    except sqlite3.DatabaseError as error:
        raise SheafError(f"Cannot copy {source}: {error}.") from None
