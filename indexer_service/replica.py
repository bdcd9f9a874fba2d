"""One copy of an index: a store, and an engine that is kept level with it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from indexer_service import machine
from indexer_service.events import Event, Forget, Receipt
from indexer_service.search.engine import Engine
from indexer_service.store import Store
from sheaf.database import transaction

T = TypeVar("T")


class Replica:
    def __init__(self, store: Store, engine: Engine) -> None:
        self.store = store
        self.engine = engine
        self._writer = ThreadPoolExecutor(1, "writer")

    async def exclusively(self, work: Callable[[], T]) -> T:
        """Do work on the one thread that writes."""
        return await asyncio.wrap_future(self._writer.submit(work))

    async def catch_up(self) -> None:
        await self.exclusively(lambda: self.engine.catch_up(self.store))

    async def apply(self, entries: Sequence[tuple[int, Event]]) -> list[Receipt]:
        """Apply what the log delivered. On return it is durable and searchable."""
        return await self.exclusively(lambda: self._apply(entries))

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
        receipts = machine.apply(self.store, entries, purge_to=self.engine.position)
        self.engine.catch_up(self.store)
        if any(isinstance(one, Forget) for _, event in entries for one in event.operations):
            self._scrub()
        return receipts

    def _scrub(self) -> None:
        """Take erased words off the disk now, not whenever their pages are next reused."""
        with transaction(self.store.database):
            machine.purge(self.store, self.engine.position)
        self.store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.engine.rebuild(self.store)
