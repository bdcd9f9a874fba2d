"""Takes what a task knows of erased documents out of its manifest and its history."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from harvester.sync.manifest import Manifest
from harvester.task_store import TaskStore
from sheaf.database import delete_database


def clear_erased(
    book_path: Path, task: str, manifest_path: Path, erased_ids: Sequence[str]
) -> None:
    """No run of the task may be under way."""
    if not (erased_ids and manifest_path.exists()):
        return
    try:
        with closing(Manifest(manifest_path)) as manifest:
            if entries := manifest.uncleared(erased_ids):
                # The history first: only the manifest knows which URLs to look for there.
                with closing(TaskStore(book_path)) as task_store:
                    task_store.drop_items(
                        task, {one.id for one in entries}, {one.url for one in entries}
                    )
                manifest.clear(entries)
    except sqlite3.DatabaseError:
        delete_database(manifest_path)  # A damaged one may hold the words anywhere.
