"""The queue between the Kafka reader and the store."""

import asyncio
import time
from collections.abc import Callable

from indexer_service.events import LogEvent, WriteReceipt
from indexer_service.replica import Replica

MAX_BYTES = 48 * 2**20


class IncomingEvents:
    """Delivered events that await a commit. Those that arrive during one share the next."""

    def __init__(self, replica: Replica, applied: Callable[[LogEvent, WriteReceipt], None]) -> None:
        self._replica, self._applied = replica, applied
        self._entries: list[tuple[int, LogEvent]] = []
        self._log, self._bytes = "", 0
        self._changed = asyncio.Condition()
        self._busy = False
        self._idle_since = time.monotonic()
        self.position = replica.store.state().position

    @property
    def moved_at(self) -> float:
        return time.monotonic() if self._busy else self._idle_since

    async def room(self) -> None:
        await self._until(lambda: self._bytes < MAX_BYTES)

    def add(self, log: str, position: int, event: LogEvent, size: int) -> None:
        self._entries.append((position, event))
        self._log = log
        self._bytes += size

    async def announce(self) -> None:
        async with self._changed:
            self._changed.notify_all()

    async def reach(self, position: int) -> None:
        await self.announce()
        await self._until(lambda: self.position >= position)

    async def apply_forever(self) -> None:
        while True:
            await self._until(lambda: bool(self._entries))
            entries, self._entries, self._bytes = self._entries, [], 0
            self._busy = True
            await self.announce()
            if not self.position:
                await self._replica.follow(self._log)
            receipts = await self._replica.apply(entries)
            self.position = entries[-1][0]
            self._busy, self._idle_since = False, time.monotonic()
            for (_, event), receipt in zip(entries, receipts, strict=True):
                self._applied(event, receipt)
            await self.announce()

    async def _until(self, holds: Callable[[], bool]) -> None:
        async with self._changed:
            await self._changed.wait_for(holds)
