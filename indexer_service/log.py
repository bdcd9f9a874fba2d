"""The log, which puts all writes to an index in one order."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from indexer_service.events import LogEvent, WriteReceipt
from indexer_service.replica import Replica
from sheaf.errors import Conflict, Unavailable


class EventLog(Protocol):
    async def append(self, events: Sequence[LogEvent]) -> list[WriteReceipt]:
        """Add events in their order, and answer once this replica has applied them."""

    def check_ready(self) -> None:
        """Raise `Unavailable` while the replica must take no traffic."""

    async def ready(self) -> None:
        """Wait until the replica may take traffic."""

    async def settle(self) -> None:
        """Wait until this replica has applied all that any replica has acknowledged."""

    async def failure(self) -> None:
        """Wait for whatever stops the replica, and raise it."""

    async def close(self) -> None: ...


class EmbeddedLog:
    """The log of a single process: store transactions set the order, with group commit."""

    def __init__(self, replica: Replica) -> None:
        if followed := replica.store.state().log:
            raise Conflict(
                f"This data folder is a replica of {followed}, and takes writes only from Kafka: "
                "start it with `sheaf indexer --kafka`."
            )
        self._replica = replica
        self._waiting: list[tuple[Sequence[LogEvent], asyncio.Future[list[WriteReceipt]]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._closed = False

    async def append(self, events: Sequence[LogEvent]) -> list[WriteReceipt]:
        self.check_ready()
        answer: asyncio.Future[list[WriteReceipt]] = asyncio.get_running_loop().create_future()
        self._waiting.append((events, answer))
        if not self._committing or self._committing.done():
            self._committing = asyncio.create_task(self._commit_waiting())
        return await asyncio.shield(answer)

    def check_ready(self) -> None:
        if self._closed:
            raise Unavailable("The indexer is shutting down.")

    async def ready(self) -> None:
        self.check_ready()

    async def settle(self) -> None:
        """Return at once, since there is no other replica."""

    async def failure(self) -> None:
        """Never return, since a failed write does not stop an embedded log."""
        await asyncio.Future()

    async def close(self) -> None:
        self._closed = True
        if self._committing:
            await self._committing

    async def _commit_waiting(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            ordered = [event for events, _ in group for event in events]
            try:
                first = self._replica.store.state().position + 1
                receipts = iter(await self._replica.apply(list(enumerate(ordered, first))))
            except Exception as error:
                for _, answer in group:
                    answer.set_exception(error)
            else:
                for events, answer in group:
                    answer.set_result([next(receipts) for _ in events])
