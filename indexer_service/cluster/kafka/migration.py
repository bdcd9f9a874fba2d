"""Moving an index into a topic, as ordinary events that any new replica can replay."""

import asyncio
from collections.abc import Iterator
from functools import partial
from itertools import groupby, starmap

from msgspec.structs import replace

from indexer_service.cluster import snapshot
from indexer_service.cluster.kafka.log import STALL_TIMEOUT, KafkaLog, open_kafka_log
from indexer_service.cluster.kafka.topic import KafkaSettings
from indexer_service.events import (
    AdmitReader,
    DescribeSource,
    ForgetMarks,
    HideMarks,
    Operation,
    PutDocument,
    SetMailmap,
    ShareValue,
    TakeOverSource,
    UnhideMarks,
    WriteRequest,
    rule_operations,
)
from indexer_service.index import IndexStatus
from indexer_service.local import LocalIndex, open_for_writing, open_replica
from indexer_service.storage.identities import mailmap_of
from indexer_service.storage.store import DocumentStore, scratch_folder
from sheaf.document import canonical
from sheaf.errors import Conflict, SheafError, Unavailable
from sheaf.folder import DataFolder

_STEP_BYTES = 16 * 2**20


async def migrate(folder: DataFolder, kafka: KafkaSettings) -> IndexStatus:
    """Make the folder the topic's first replica. Only the last step changes the folder."""
    async with open_replica(folder) as old:
        if not old.store.state().position:
            raise Conflict(f"There is no index in {folder.path} to move.")
        with scratch_folder(old.store) as scratch:
            open_log = partial(open_kafka_log, kafka, None)
            async with open_for_writing(DataFolder(scratch), open_log) as new:
                await _publish(old.store, new, kafka.topic)
                status = await new.status()
            await snapshot.install(old, new.store.path)
            await old.join()
        return status


async def _publish(old: DocumentStore, new: LocalIndex, topic: str) -> None:
    assert isinstance(new.log, KafkaLog)
    await _caught_up(new.log)
    state = old.state()
    if state.log == new.name:
        raise Conflict(f"This data folder is a replica of the topic {topic} already.")
    # The ids are deterministic, so a restarted migration applies nothing twice.
    move = f"move-{state.identity}-{state.position}"
    _check_unused(new.store, move, topic)
    operations = _operations(old)
    while step := await asyncio.to_thread(_next_step, operations):
        await new.write(WriteRequest(operation_id=move, operations=step), is_checked=True)
    _check_unused(new.store, move, topic)
    if new.store.summary()[1] != old.summary()[1]:
        raise SheafError(f"The digest of {topic} is not this index's: the folder stays as it was.")


async def _caught_up(log: KafkaLog) -> None:
    while True:
        try:
            return await asyncio.wait_for(log.ready(), STALL_TIMEOUT)
        except TimeoutError:
            if log.error:
                raise Unavailable(log.error) from None


def _check_unused(store: DocumentStore, move: str, topic: str) -> None:
    """Refuse a topic that has other writes: the migration would undo their removals."""
    query = "SELECT 1 FROM receipts WHERE operation_id LIKE '%/%' AND operation_id NOT LIKE ?"
    if store.database.execute(query, (f"{move}/%",)).fetchone():
        raise Conflict(f"The topic {topic} is in use by an index: choose a new one with --topic.")


def _next_step(operations: Iterator[Operation]) -> list[Operation]:
    step, size = [], 0
    for operation in operations:
        step.append(operation)
        if (size := size + len(canonical(operation))) > _STEP_BYTES:
            break
    return step


def _operations(store: DocumentStore) -> Iterator[Operation]:
    """The store as operations. Access rules come first, so no document is public by mistake."""
    yield from rule_operations(ForgetMarks, store.erasures())
    for hides, rules in groupby(store.hidings().items(), lambda rule: rule[1]):
        yield from rule_operations(HideMarks if hides else UnhideMarks, [mark for mark, _ in rules])
    yield from map(DescribeSource, store.sources())
    yield from map(TakeOverSource, store.claims())
    yield from map(AdmitReader, store.readers())
    yield from starmap(ShareValue, store.shared_values("").items())
    yield from map(SetMailmap, filter(None, [mailmap_of(store)]))
    for _, document in store.written_after(0):
        for url in store.former_urls(document.id):  # A store learns these only by a move.
            yield PutDocument(replace(document, url=url, preview=False))
        yield PutDocument(document)
