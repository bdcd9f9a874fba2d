"""Clears erased documents from what a harvester keeps. No run of the task may be under way."""

import asyncio
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from harvester.originals.clearing import clear_originals
from harvester.sync.manifest import Manifest
from harvester.task_store import TaskStore
from indexer_service.index import Index
from indexer_service.storage.originals import OriginalStore
from sheaf.database import delete_database


async def clear_task(
    index: Index,
    originals: OriginalStore,
    tasks_path: Path,
    task: str,
    manifest_path: Path,
    since: float,
) -> None:
    """Clear the originals, manifest and history. `since` is the start of a run that has ended."""
    ids = await index.erased_ids(task)
    try:
        if originals.has(task):  # First, since it may need the manifest's entries.
            parts = (await index.redactions()).get(task, {})
            await asyncio.to_thread(
                clear_originals, originals, task, manifest_path, ids, parts, since
            )
    finally:
        if ids:
            await asyncio.to_thread(clear_erased, tasks_path, task, manifest_path, ids)


def clear_erased(
    tasks_path: Path, task: str, manifest_path: Path, erased_ids: Sequence[str]
) -> None:
    """Take erased documents out of a task's manifest and history."""
    if not (erased_ids and manifest_path.exists()):
        return
    try:
        with closing(Manifest(manifest_path)) as manifest:
            if entries := manifest.uncleared(erased_ids):
                # The history first: only the manifest knows which URLs to look for there.
                with closing(TaskStore(tasks_path)) as task_store:
                    task_store.drop_items(
                        task, {one.id for one in entries}, {one.url for one in entries}
                    )
                manifest.clear(entries)
    except sqlite3.DatabaseError:
        delete_database(manifest_path)  # A damaged one may hold the words anywhere.
