"""One Kafka partition, over connections that do not reconnect by themselves.

aiokafka's consumer reconnects silently, and its producer retries forever. A replica must see each
break, since the topic may have been recreated, so this uses aiokafka's lower protocol layer.
"""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.admin import (
    CreateTopicsRequest,
    DeleteRecordsRequest,
    DescribeConfigsRequest,
)
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from indexer_service.cluster.kafka.protocol import TOPIC, AlterSettingRequest

MAX_BATCH = 1_000_000
"""Bytes of events in one request. A broker takes 1 MiB by default."""
KAFKA_ERRORS = (errors.KafkaError, OSError, TimeoutError)
_MAX_COPIES = 3
_FETCH_BYTES = 2 * 2**20
_POLL_MS = 2000
_REQUEST_MS = 10_000
_HEADER = "sheaf-log"
_SET_ON_TOPIC = 1
_EARLIEST, _LATEST = -2, -1
log = logging.getLogger(__name__)
# aiokafka logs every handshake and disconnection. `KafkaLog` logs those that matter.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class KafkaSettings:
    servers: str
    topic: str
    tls: ssl.SSLContext | None = None
    mechanism: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class KafkaRecord:
    offset: int
    log: str
    """The name of the log that the record's writer was following."""
    value: bytes


class KafkaTopic:
    def __init__(self, name: str, cluster: str, reading: Any, writing: Any) -> None:
        self.name, self.cluster = name, cluster
        # A broker answers each connection in order, so long polls get a connection of their own.
        self._reading, self._writing = reading, writing

    async def start(self) -> int:
        return await self._offset(_EARLIEST)

    async def end(self) -> int:
        """The offset after the last committed record. No clean change of leader lowers it."""
        return await self._offset(_LATEST)

    async def read(self, offset: int, size: int = _FETCH_BYTES) -> list[KafkaRecord]:
        """The records from this offset on. If there are none yet, wait briefly for some."""
        request = FetchRequest(_POLL_MS, 1, size, 0, [(self.name, [(0, offset, size)])])
        batches = _partition(await self._reading.send(request))[-1]
        return [record for record in _records(batches or b"") if record.offset >= offset]

    async def write(self, log_name: str, values: Sequence[bytes]) -> None:
        large = sum(map(len, values)) > 4096
        codec = DefaultRecordBatch.CODEC_ZSTD if large else DefaultRecordBatch.CODEC_NONE
        batch = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 2**30)
        for number, value in enumerate(values):
            # Without a key, a compacted topic refuses the record instead of dropping it later.
            batch.append(number, None, None, value, [(_HEADER, log_name.encode())])
        partitions = [(0, bytes(await asyncio.to_thread(batch.build) if large else batch.build()))]
        request = ProduceRequest(None, -1, _REQUEST_MS, [(self.name, partitions)])
        _partition(await self._writing.send(request))

    async def drop_before(self, offset: int) -> None:
        request = DeleteRecordsRequest([(self.name, [(0, offset)])], _REQUEST_MS)
        _check((await self._writing.send(request)).topics[0][1][0][2])

    async def setting(self, name: str) -> str | None:
        """The topic's own value of a setting, or None if it has the broker's."""
        answer = await self._writing.send(DescribeConfigsRequest([(TOPIC, self.name, [name])]))
        _check(answer.resources[0][0])
        _, value, _, source, *_ = answer.resources[0][4][0]
        return str(value) if source == _SET_ON_TOPIC else None

    async def alter(self, name: str, value: str | None) -> None:
        answer = await self._writing.send(AlterSettingRequest(self.name, name, value))
        _check(answer.resources[0][0])

    async def _offset(self, which: int) -> int:
        request = OffsetRequest(-1, 0, [(self.name, [(0, which)])])
        return int(_partition(await self._writing.send(request))[3])


@asynccontextmanager
async def open_topic(kafka: KafkaSettings, *, create: bool) -> AsyncIterator[KafkaTopic]:
    async with AsyncExitStack() as stack:
        async with _any_broker(kafka) as broker:
            metadata = await broker.send(MetadataRequest([kafka.topic], False))
            code, _, _, partitions = metadata.topics[0]
            if create and code == errors.UnknownTopicOrPartitionError.errno:
                await _create(broker, kafka.topic, len(metadata.brokers))
        _check(code)
        leader = next(partition[2] for partition in partitions if partition[1] == 0)
        address = next((one[1:3] for one in metadata.brokers if one[0] == leader), None)
        if not address:
            raise errors.LeaderNotAvailableError
        reading = await stack.enter_async_context(_connected(kafka, *address))
        writing = await stack.enter_async_context(_connected(kafka, *address))
        yield KafkaTopic(kafka.topic, metadata.cluster_id, reading, writing)


def topic_settings(brokers: int) -> tuple[int, dict[str, str]]:
    """The replication factor and configuration of a new topic."""
    copies = min(brokers, _MAX_COPIES)
    settings = {
        "min.insync.replicas": str(copies // 2 + 1),
        "unclean.leader.election.enable": "false",
        "cleanup.policy": "delete",
        "retention.ms": "-1",
        "retention.bytes": "-1",
        "max.message.bytes": str(2 * MAX_BATCH),
    }
    # A single broker must flush each write, since no other copy survives a power cut.
    return copies, settings | ({"flush.messages": "1"} if copies == 1 else {})


async def _create(broker: Any, name: str, brokers: int) -> None:
    copies, settings = topic_settings(brokers)
    wanted: list[Any] = [(name, 1, copies, [], list(settings.items()))]
    answer = await broker.send(CreateTopicsRequest(wanted, _REQUEST_MS, False))
    code = answer.topic_errors[0][1]
    if code != errors.TopicAlreadyExistsError.errno:
        _check(code)
        log.info("Created the topic %s on %d of Kafka's brokers.", name, copies)


@asynccontextmanager
async def _any_broker(kafka: KafkaSettings) -> AsyncIterator[Any]:
    async with AsyncExitStack() as stack:
        hosts = collect_hosts(kafka.servers)
        for number, (host, port, _) in enumerate(hosts, 1):
            try:
                async with asyncio.timeout(3 if number < len(hosts) else None):
                    broker = await stack.enter_async_context(_connected(kafka, host, port))
                break
            except KAFKA_ERRORS:
                if number == len(hosts):
                    raise
        yield broker


@asynccontextmanager
async def _connected(kafka: KafkaSettings, host: str, port: int) -> AsyncIterator[Any]:
    protocol = ("SASL_" if kafka.mechanism else "") + ("SSL" if kafka.tls else "PLAINTEXT")
    connection = await create_conn(
        host,
        port,
        client_id="sheaf",
        request_timeout_ms=_REQUEST_MS,
        security_protocol=protocol,
        ssl_context=kafka.tls,
        sasl_mechanism=kafka.mechanism,
        sasl_plain_username=kafka.user,
        sasl_plain_password=kafka.password,
    )
    try:
        yield connection
    finally:
        connection.close()


def _partition(response: Any) -> Any:
    partition = response.topics[0][1][0]
    _check(partition[1])
    return partition


def _check(code: int) -> None:
    if code:
        raise errors.for_code(code)


def _records(data: bytes) -> Iterator[KafkaRecord]:
    batches = MemoryRecords(data)
    while batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise errors.CorruptRecordException
        for record in batch:
            name = dict(record.headers).get(_HEADER) or b""
            yield KafkaRecord(record.offset, name.decode(errors="replace"), record.value or b"")
