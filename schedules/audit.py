"""Compares a task's manifest with the index, and checks its originals."""

import asyncio

from harvester.originals.audit import damaged_originals, fetch_again
from harvester.runs.runner import TaskRunner
from harvester.sync.manifest import confirmed_hashes
from harvester.sync.results import RunOptions
from harvester.task_store import TaskStore
from indexer_service.index import Index
from schedules.model import (
    AuditResult,
)
from sheaf.errors import Conflict
from sheaf.urlkeys import with_keys_hidden


async def audit_task(
    task_store: TaskStore, runner: TaskRunner, index: Index, name: str, *, repair: bool
) -> AuditResult:
    task = task_store.task(name)
    if runner.active(name):
        raise Conflict(f"The task {name} is running: audit it afterwards, or cancel the run.")
    async with runner.turn(name):
        held = dict(await index.hashes(name))
        erased = set(await index.erased_ids(name))
        path = runner.manifest_path(task)
        confirmed = await asyncio.to_thread(confirmed_hashes, path, held)
        originals = runner.originals
        kept, damaged = await asyncio.to_thread(damaged_originals, originals, name)
        if repair and damaged and task.state != "frozen":
            await asyncio.to_thread(fetch_again, originals, damaged, path)
    confirmed = {id: hash for id, hash in confirmed.items() if id not in erased}
    audit = AuditResult(
        name,
        documents=len(held),
        missing=sorted(confirmed.keys() - held.keys()),
        different=sorted(id for id in held if confirmed.get(id, held[id]) != held[id]),
        unknown=sorted(held.keys() - confirmed.keys()),
        originals=kept,
        damaged=sorted(with_keys_hidden(one.url) or one.document for one in damaged),
    )
    if repair and (confirmed != held or damaged):
        # Any run refetches missing documents, but only a full run can remove unknown ones.
        options = RunOptions(full=bool(audit.unknown))
        audit.repair = runner.start(task_store.task(name), options, "manual").result.id
    return audit
