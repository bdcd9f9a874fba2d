"""Restricts an unpacked backup, so that a restore gives back no access that was withdrawn."""

import time

from msgspec.structs import replace

from harvester.runs.runner import HIDE_AFTER
from harvester.task_store import TaskStore
from indexer_service.events import (
    DescribeSource,
    DismissReader,
    Operation,
    PutDocument,
    SourceRecord,
)
from indexer_service.storage.store import DocumentStore
from schedules.access import is_part_of, narrowed, narrowed_task
from sheaf_cli.backup.salvage import FolderState


class AccessFilter:
    """Narrows each source to the strictest of its records, in the backup and the present folder."""

    def __init__(self, present: FolderState) -> None:
        self._present = present
        of_tasks = [task.record(hidden=task_state.hidden) for task, task_state in present.tasks]
        self._records = [*present.sources, *of_tasks]
        self.closed: set[str] = set()
        """The names of the sources that are now more restricted than in the backup."""
        self.revoked: set[str] = set()

    def close_tasks(self, task_store: TaskStore) -> None:
        members = {task.uuid: task_state.members for task, task_state in self._present.tasks}
        gone = {address for addresses in members.values() for address in addresses}
        gone -= {one for task, task_state in self._present.tasks for one in task_state.aliases}
        for task in task_store.tasks():
            task_state = task_store.task_state(task.name)
            record = self._narrowed(task.record(hidden=task_state.hidden))
            if record.hidden:
                task_state.hidden, task_state.denied_since = True, time.time() - HIDE_AFTER
                task.state = "paused" if task.state == "frozen" else task.state
            # A list that was removed from a whole host must not be added again.
            removed = gone.intersection(members.get(task.uuid, ())).difference(task_state.members)
            task_state.members += sorted(removed)
            task_store.save(narrowed_task(task, record.groups), task_state)
        valid = [
            token for one, token in self._present.kick_tokens if task_store.kick_token(one) == token
        ]
        for token in task_store.kick_tokens():
            if token not in valid:
                task_store.revoke_kick_token(token.name)
                self.revoked.add(token.name)

    def store_operations(self, store: DocumentStore, task_store: TaskStore) -> list[Operation]:
        records = [self._narrowed(one) for one in store.sources()]
        # Keep the records of lists newer than the backup, or their host would add them as public.
        hosts = [task for task in task_store.tasks() if task.kind == "host"]
        later = {
            one.name: self._strictest(one)
            for one in self._records
            if not store.source(one.name)
            and one.name not in task_store
            and any(is_part_of(one.address, host) for host in hosts)
        }
        revoked = [one.name for one in store.readers() if one not in self._present.readers]
        self.revoked.update(revoked)
        # A document that was restricted after the backup keeps its present version.
        withdrawn = [
            PutDocument(document)
            for document in self._present.restricted_documents()
            for old in store.by_ids([document.id])
            if (old.published, old.audience) != (document.published, document.audience)
        ]
        return [
            *map(DescribeSource, [*records, *later.values()]),
            *map(DismissReader, revoked),
            *withdrawn,
        ]

    def _narrowed(self, record: SourceRecord) -> SourceRecord:
        if (strictest := self._strictest(record)) != record:
            self.closed.add(record.name)
        return strictest

    def _strictest(self, record: SourceRecord) -> SourceRecord:
        """Narrow a record by the folder's. A source that the folder lacks is for the owner only."""
        known = [
            one
            for one in self._records
            if one.name == record.name
            and (one.task == record.task or one.address == record.address)
        ]
        groups = record.groups if known else ()
        for one in known:
            groups = narrowed(groups, one.groups)
        return replace(record, groups=groups, hidden=any(one.hidden for one in [record, *known]))
