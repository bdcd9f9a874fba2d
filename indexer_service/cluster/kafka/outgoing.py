"""Events that this replica has accepted from clients, until Kafka delivers them back."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec

from indexer_service.cluster.kafka.topic import MAX_BATCH
from indexer_service.events import LogEvent, WriteReceipt

_RECORD_OVERHEAD = 400


@dataclass
class _PendingEvent:
    value: bytes
    outcome: asyncio.Future[WriteReceipt | str]
    clients: int = 0
    sent: bool = False


class OutgoingEvents:
    def __init__(self) -> None:
        self._pending: dict[str, _PendingEvent] = {}
        self._added = asyncio.Event()

    @contextmanager
    def holding(
        self, events: Sequence[LogEvent]
    ) -> Iterator[list[asyncio.Future[WriteReceipt | str]]]:
        """Queue the events until the block ends. Yield futures of their receipts or refusals."""
        loop = asyncio.get_running_loop()
        for event in events:
            if event.operation_id not in self._pending:
                value = msgspec.json.encode(event)
                self._pending[event.operation_id] = _PendingEvent(value, loop.create_future())
            self._pending[event.operation_id].clients += 1
        self._added.set()
        try:
            yield [self._pending[event.operation_id].outcome for event in events]
        finally:
            for event in events:
                self._pending[event.operation_id].clients -= 1
                if not self._pending[event.operation_id].clients:
                    del self._pending[event.operation_id]

    async def next_batch(self, wait: float) -> list[bytes]:
        """The unsent events in order, as one batch. Empty if none arrives within `wait`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while not (batch := self._take()):
                    self._added.clear()
                    await self._added.wait()
        return batch

    def send_again(self) -> None:
        """Requeue all events after a reconnection. One that is logged twice is applied once."""
        for pending in self._pending.values():
            pending.sent = False

    def applied(self, event: LogEvent, receipt: WriteReceipt) -> None:
        if (pending := self._pending.get(event.operation_id)) and not pending.outcome.done():
            pending.outcome.set_result(receipt)

    def refuse_all(self, reason: str) -> None:
        for pending in self._pending.values():
            if not pending.outcome.done():
                pending.outcome.set_result(reason)

    def _take(self) -> list[bytes]:
        batch: list[bytes] = []
        size = 0
        for pending in self._pending.values():
            if not (pending.sent or pending.outcome.done()):
                size += len(pending.value) + _RECORD_OVERHEAD
                if batch and size > MAX_BATCH:
                    break
                pending.sent = True
                batch.append(pending.value)
        return batch
