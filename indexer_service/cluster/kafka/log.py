"""Kafka as the log: a write is published, applied when Kafka delivers it, and then answered."""

import asyncio
import logging
import ssl
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import TypeVar

from aiokafka import errors

from indexer_service.cluster import snapshot
from indexer_service.cluster.directory import IndexDirectory
from indexer_service.cluster.kafka.cursor import (
    RECOVERY,
    TopicCursor,
    TopicDiverged,
    TopicGap,
    first_event,
    name_prefix,
)
from indexer_service.cluster.kafka.incoming import IncomingEvents
from indexer_service.cluster.kafka.outgoing import OutgoingEvents
from indexer_service.cluster.kafka.topic import KAFKA_ERRORS, KafkaSettings, KafkaTopic, open_topic
from indexer_service.events import LogEvent, WriteReceipt
from indexer_service.replica import Replica
from sheaf.client import cause_of
from sheaf.concurrency import first_completed
from sheaf.errors import Conflict, SheafError, Unavailable

STALL_TIMEOUT = 7
"""Seconds without progress in the log after which a write fails."""
_PAUSE = 0.25
_KEEPALIVE = 3
# Just after a topic is made, some brokers may not have heard of it.
_ABSENCES = 20
_REFUSALS = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
    ssl.SSLCertVerificationError,
)
T = TypeVar("T")
log = logging.getLogger(__name__)


class KafkaLog:
    """An `EventLog` on a Kafka topic. It reconnects, and never skips an event."""

    def __init__(
        self, replica: Replica, kafka: KafkaSettings, directory: IndexDirectory | None
    ) -> None:
        state = replica.store.state()
        if state.position and not state.log:
            raise Conflict(
                "This data folder holds an embedded index: move it into the cluster with "
                "`sheaf migrate`, or choose an empty folder with --data."
            )
        self._replica, self.kafka, self._directory = replica, kafka, directory
        self._cursor = TopicCursor(state.log, state.position, state.operation_id)
        self._joined = bool(state.joined)
        self.unwanted_at_start = state.unwanted
        self._outgoing = OutgoingEvents()
        self._incoming = IncomingEvents(replica, self._outgoing.applied)
        self._topic: KafkaTopic | None = None
        self._ready, self._connected = asyncio.Event(), asyncio.Event()
        self._was_connected = False
        self._published_at = 0.0
        self._down_since: float | None = None
        self._absences = 0
        self.error = ""
        """Why Kafka was last out of reach."""
        self._running = asyncio.create_task(
            first_completed(self._stay_connected(), self._incoming.apply_forever())
        )

    async def append(self, events: Sequence[LogEvent]) -> list[WriteReceipt]:
        self._check_reachable()
        with self._outgoing.holding(events) as outcomes:
            receipts = [await self._await_log(asyncio.shield(outcome)) for outcome in outcomes]
        if refusal := next((one for one in receipts if isinstance(one, str)), None):
            raise Unavailable(refusal)
        return [one for one in receipts if isinstance(one, WriteReceipt)]

    async def settle(self) -> None:
        self._check_reachable()
        await self._await_log(self._reach_end())

    def check_ready(self) -> None:
        if self._running.done():
            raise Unavailable("The replica has stopped.")
        if not self._ready.is_set():
            raise Unavailable("The replica is catching up with the log.")

    async def ready(self) -> None:
        await first_completed(self._ready.wait(), self.failure())

    async def failure(self) -> None:
        await asyncio.shield(self._running)

    async def close(self) -> None:
        self._outgoing.refuse_all("The indexer is shutting down.")
        self._running.cancel()
        await asyncio.gather(self._running, return_exceptions=True)

    def _check_reachable(self) -> None:
        self.check_ready()
        if self._down_since and time.monotonic() - self._down_since > STALL_TIMEOUT:
            raise Unavailable(self.error)

    async def _await_log(self, awaitable: Awaitable[T]) -> T:
        work, began = asyncio.ensure_future(awaitable), time.monotonic()
        try:
            while not work.done():
                moved_at = max(began, self._published_at, self._incoming.moved_at)
                left = moved_at + STALL_TIMEOUT - time.monotonic()
                if left <= 0 or self._running.done():
                    raise Unavailable(self.error or "Kafka did not answer in time.")
                await asyncio.wait(
                    [work, self._running], timeout=left, return_when="FIRST_COMPLETED"
                )
            return work.result()
        finally:
            work.cancel()

    async def _reach_end(self) -> None:
        while True:
            await self._connected.wait()
            assert self._topic
            try:
                return await self._incoming.reach(await self._topic.end())
            except KAFKA_ERRORS:
                await asyncio.sleep(_PAUSE)

    async def _stay_connected(self) -> None:
        while True:
            try:
                async with open_topic(self.kafka, create=not self._cursor.position) as topic:
                    self._absences = 0
                    await self._follow(topic)
            except KAFKA_ERRORS as error:
                self._connected.clear()
                self._lost(error)
            await asyncio.sleep(_PAUSE)

    def _lost(self, error: Exception) -> None:
        kafka, cause = self.kafka, kafka_cause(error)
        if isinstance(error, errors.UnknownTopicOrPartitionError):
            self._absences += 1
            if self._absences < _ABSENCES:
                return
            if self._cursor.position:
                raise TopicDiverged(
                    f"Kafka has no topic {kafka.topic}, as it had before. {RECOVERY}"
                )
        if isinstance(error, _REFUSALS) and not self._was_connected:
            raise SheafError(f"Cannot use {kafka.topic} on Kafka at {kafka.servers}: {cause}.")
        self.error = f"Cannot reach Kafka at {kafka.servers}: {cause}."
        if not self._down_since:
            self._down_since = time.monotonic()
            log.warning("%s Writes are refused until it is back.", self.error)
        if self._joined:
            self._ready.set()  # A stale index is still whole, so searches may go on.

    async def _follow(self, topic: KafkaTopic) -> None:
        end = await self._resume(topic)
        if self._down_since:
            log.info("Reached Kafka at %s.", self.kafka.servers)
        self._topic, self._down_since, self.error, self._was_connected = topic, None, "", True
        self._connected.set()
        self._outgoing.send_again()
        await first_completed(self._read(topic), self._publish(topic), self._open_at(end))

    async def _resume(self, topic: KafkaTopic) -> int:
        """Verify the cursor, or copy a peer if needed. Return the position to catch up to."""
        while True:
            start, end = await topic.start(), await topic.end()
            try:
                await self._cursor.verify(topic, start, end)
                break
            except TopicGap:
                if self._joined and not self._directory:
                    raise
            await self._start_from_peer(topic, start, end)
        if not end:
            await topic.write("", [first_event()])
        return max(end, 1)

    async def _start_from_peer(self, topic: KafkaTopic, start: int, end: int) -> None:
        await self._incoming.reach(self._cursor.position)
        records = await topic.read(start, 1) if start < end else []
        name = (records[0].log if records else "") or name_prefix(topic)
        await snapshot.copy_peer(self._directory, self._replica, self._cursor.log or name, start)
        state, self._joined = self._replica.store.state(), False
        self._cursor = TopicCursor(state.log, state.position, state.operation_id)
        self._incoming.position = state.position

    async def _open_at(self, position: int) -> None:
        await self._incoming.reach(position)
        if not self._joined:
            await self._replica.join()
            self._joined = True
        with suppress(Unavailable):  # Then `/healthz` gives the cause.
            await self._replica.searchable(position)
        if not self._ready.is_set():
            log.info("Caught up with %s at position %d.", self._cursor.log, position)
        self._ready.set()
        await asyncio.Future()

    async def _read(self, topic: KafkaTopic) -> None:
        while True:
            await self._incoming.room()
            try:
                for record in await topic.read(self._cursor.position):
                    event = self._cursor.advance(topic, record)
                    size = len(record.value)
                    self._incoming.add(self._cursor.log, record.offset + 1, event, size)
            except TopicDiverged:
                await self._incoming.reach(self._cursor.position)
                raise
            await self._incoming.announce()

    async def _publish(self, topic: KafkaTopic) -> None:
        while True:
            if not (batch := await self._outgoing.next_batch(_KEEPALIVE)):
                await topic.end()  # Brokers and firewalls close a connection that stays silent.
                continue
            try:
                await topic.write(self._cursor.log, batch)
                self._published_at = time.monotonic()
            except errors.BrokerResponseError as error:
                if error.retriable:
                    raise
                self._outgoing.refuse_all(f"Kafka refused the write: {kafka_cause(error)}.")


async def open_kafka_log(
    kafka: KafkaSettings, directory: IndexDirectory | None, replica: Replica
) -> KafkaLog:
    return KafkaLog(replica, kafka, directory)


def kafka_cause(error: Exception) -> str:
    if isinstance(error, errors.BrokerResponseError):
        return f"it answered {error.message or type(error).__name__}"
    if isinstance(error, errors.KafkaConnectionError):
        return "the connection closed"
    return (getattr(error, "strerror", None) or cause_of(error)).rstrip(".")
