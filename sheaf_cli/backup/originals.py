"""The originals in a backup. It holds their bytes even if they lie in a bucket."""

from contextlib import closing
from pathlib import Path

from harvester.originals.clearing import clear_originals, drop_source
from harvester.task import Task
from indexer_service.replica import Replica
from indexer_service.storage.originals import NAME, OriginalStore
from indexer_service.storage.publishing import publish, publish_anew, recall
from sheaf.database import DamagedDatabase, delete_database
from sheaf.errors import Unavailable
from sheaf.folder import DataFolder, sync_path
from sheaf_cli.terminal import say

ORIGINALS = f"originals/{NAME}"


def complete_copy(folder: DataFolder, stage: Path) -> None:
    """Fill a copy of the folder's originals with what only the bucket holds."""
    with closing(OriginalStore(folder)) as live, closing(OriginalStore(DataFolder(stage))) as copy:
        if lost := recall(copy, live.bucket):
            say(f"{lost} originals are missing from the bucket, and so from the backup.")


def install(stage: Path, folder: DataFolder) -> None:
    """Put a backup's originals in place. If it has none, the folder's own stay."""
    with closing(OriginalStore(folder)) as present:
        try:
            former = present.identity if present.path.exists() else ""
        except DamagedDatabase:
            former = ""
            delete_database(present.path)
    if (stage / ORIGINALS).exists():
        with closing(OriginalStore(DataFolder(stage))) as restored:
            publish_anew(restored, former)
        sync_path(stage / ORIGINALS)
        delete_database(folder.part("originals") / NAME)
        (stage / ORIGINALS).replace(folder.path / ORIGINALS)
        sync_path(folder.path / "originals")


def clear(replica: Replica, tasks: list[Task], manifests: Path) -> None:
    """Apply the restored index's erasures to the originals, and drop those that have no task."""
    store, paths = replica.originals, {one.name: manifests / f"{one.uuid}.db" for one in tasks}
    for (name,) in store.rows("SELECT name FROM sources"):
        if name in paths:
            parts = replica.redacted.by_source().get(name, {})
            clear_originals(store, name, paths[name], replica.store.erased_ids(name), parts)
        else:
            drop_source(store, name)
    try:
        publish(store)
    except Unavailable as error:
        say(f"{error} The next harvest brings it up to date.")
