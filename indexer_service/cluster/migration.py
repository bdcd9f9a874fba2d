"""Moving an index into a topic, as ordinary events that any new replica can replay."""

import asyncio
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import islice
from uuid import uuid4

from indexer_service.cluster import snapshot
from indexer_service.cluster.kafka_log import PATIENCE, KafkaLog, open_kafka_log
from indexer_service.cluster.topic import Kafka
from indexer_service.events import Admit, Describe, Forget, Operation, Put, TakeOver, Write
from indexer_service.index import Status
from indexer_service.local import LocalIndex, open_for_writing, open_replica
from indexer_service.store import Store
from sheaf.errors import Conflict, Unavailable
from sheaf.folder import DataFolder

_STEP = 4000
_MARKS_IN_AN_EVENT = 20_000


async def migrate(folder: DataFolder, kafka: Kafka) -> Status:
    """The folder becomes the topic's first replica. Until the last step it stays as it was."""
    async with open_replica(folder) as old:
        if not old.store.state().position:
            raise Conflict(f"There is no index in {folder.path} to move.")
        scratch = folder.part("index") / "migrating"
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            open_log = partial(open_kafka_log, kafka, None)
            async with open_for_writing(DataFolder(scratch), open_log) as new:
                await _publish(old.store, new, kafka.topic)
                status = await new.status()
            await snapshot.install(old, new.store.path)
            await old.join()
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return status


async def _publish(old: Store, new: LocalIndex, topic: str) -> None:
    assert isinstance(new.log, KafkaLog)
    await _caught_up(new.log)
    # An interrupted move has left a part of this index, and that alone may be written over.
    if not await asyncio.to_thread(_is_part_of, new.store, old):
        raise Conflict(f"The topic {topic} holds another index: choose a new one with --topic.")
    operations = _operations(old)
    while step := await asyncio.to_thread(lambda: list(islice(operations, _STEP))):
        await new.write_checked(Write(operation_id=uuid4().hex, operations=step))
    if new.store.summary()[1] != old.summary()[1]:
        raise Conflict(f"Something else wrote to {topic} during the move: choose a new --topic.")


async def _caught_up(log: KafkaLog) -> None:
    while True:
        try:
            return await asyncio.wait_for(log.ready(), PATIENCE)
        except TimeoutError:
            if log.trouble:
                raise Unavailable(log.trouble) from None


def _is_part_of(part: Store, whole: Store) -> bool:
    query = "SELECT id, hash FROM documents WHERE retired IS NULL"
    held = "SELECT 1 FROM documents WHERE id = ? AND hash = ? AND retired IS NULL"
    return (
        all(whole.database.execute(held, row).fetchone() for row in part.database.execute(query))
        and set(part.sources()) <= set(whole.sources())
        and set(part.readers()) <= set(whole.readers())
        and set(part.erasures()) <= set(whole.erasures())
    )


def _operations(store: Store) -> Iterator[Operation]:
    """Who may see a document comes before it, so that none is ever public by mistake."""
    marks = store.erasures()
    for start in range(0, len(marks), _MARKS_IN_AN_EVENT):
        yield Forget(marks[start : start + _MARKS_IN_AN_EVENT])
    yield from map(Describe, store.sources())
    yield from map(TakeOver, store.claims())
    yield from map(Admit, store.readers())
    for _, document in store.written_after(0):
        yield Put(document)
