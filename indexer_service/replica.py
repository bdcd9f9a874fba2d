"""One copy of an index: a store, and an engine that is kept level with it."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from indexer_service import machine
from indexer_service.events import Event, Forget, Receipt
from indexer_service.search.engine import Engine, EngineDown
from indexer_service.store import Store
from sheaf.database import transaction
from sheaf.errors import Unavailable

T = TypeVar("T")
log = logging.getLogger(__name__)


class Replica:
    def __init__(self, store: Store, engine: Engine) -> None:
        self.store = store
        self.engine = engine
        self.trouble = ""
        """Why the engine is behind the store, if it is."""
        self.is_reindexing: Callable[[], bool] = lambda: False
        """A reindex has yet to learn which rows were retired, so none is purged meanwhile."""
        self._erasing = store.path.with_name("erasing")
        """Exists while erased words may be on disk, so that a crash does not leave them there."""
        self._writer = ThreadPoolExecutor(1, "writer")

    async def exclusively(self, work: Callable[[], T]) -> T:
        """Do work on the one thread that writes."""
        return await asyncio.wrap_future(self._writer.submit(work))

    async def catch_up(self) -> None:
        await self.exclusively(self._catch_up)

    async def apply(self, entries: Sequence[tuple[int, Event]]) -> list[Receipt]:
        """Apply what the log delivered. It is then durable, and searchable but for `trouble`."""
        return await self.exclusively(lambda: self._apply(entries))

    def use(self, engine: Engine) -> None:
        """On the writer's thread. Searches that have begun end in the old engine."""
        old, self.engine = self.engine, engine
        old.close()
        self._level()

    def heal(self) -> None:
        """On the writer's thread: make up for an outage, or for an index that was tampered with."""
        try:
            if self.trouble or not self.engine.is_level(self.store):
                self._level()
        except EngineDown as error:
            self._report(str(error))

    async def follow(self, log: str) -> None:
        """Note which log the positions count in."""
        await self.exclusively(lambda: self._note("log = ?", log))

    async def join(self) -> None:
        await self.exclusively(lambda: self._note("joined = ?", True))

    async def close(self) -> None:
        await self.exclusively(self.engine.close)
        self._writer.shutdown()
        self.store.close()

    def _note(self, assignment: str, value: object) -> None:
        with transaction(self.store.database):
            self.store.database.execute(f"UPDATE state SET {assignment}", (value,))

    def _apply(self, entries: Sequence[tuple[int, Event]]) -> list[Receipt]:
        purge_to = 0 if self.is_reindexing() else self.engine.position
        if any(isinstance(one, Forget) for _, event in entries for one in event.operations):
            self._note_erasure()
        receipts = machine.apply(self.store, entries, purge_to=purge_to)
        self._level()
        return receipts

    def _note_erasure(self) -> None:
        try:
            self._erasing.touch()
        except OSError as error:
            raise Unavailable(f"Cannot write to the data folder: {error.strerror}.") from error

    def _level(self) -> None:
        try:
            self._catch_up()
        except EngineDown as error:
            self._report(str(error))
        else:
            self._report("")

    def _catch_up(self) -> None:
        if not self._erasing.exists():
            return self.engine.catch_up(self.store)
        try:
            self.engine.catch_up(self.store)
        finally:
            self._scrub_store()
        self.engine.rebuild(self.store)
        return self._erasing.unlink()

    def _scrub_store(self) -> None:
        """Take erased words off the disk now, not whenever their pages are next reused."""
        with transaction(self.store.database):
            machine.purge(self.store, self.store.state().position)
        self.store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _report(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("%s", trouble or "The search index is in service again.")
        self.trouble = trouble
