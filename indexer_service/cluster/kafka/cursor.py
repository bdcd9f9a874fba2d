"""A replica's position in the topic, and the checks that keep it from skipping an event."""

from dataclasses import dataclass
from secrets import token_hex

import msgspec

from indexer_service.cluster.kafka.topic import KafkaRecord, KafkaTopic
from indexer_service.events import EVENT_VERSION, LogEvent
from sheaf.errors import SheafError

RECOVERY = (
    "To go on, run `sheaf migrate` with a new --topic on the replica that has the highest position."
)
_decode = msgspec.json.Decoder(LogEvent).decode


class TopicDiverged(SheafError):
    """The topic does not continue what this replica has applied."""


class TopicGap(TopicDiverged):
    """The topic no longer holds the next event."""


class _VersionedEvent(msgspec.Struct):
    version: int


def first_event() -> bytes:
    """An empty event whose random id names the log, so that a recreated topic gets a new name."""
    return msgspec.json.encode(LogEvent(operation_id=token_hex(6), operations=[]))


def name_prefix(topic: KafkaTopic) -> str:
    return f"{topic.name}/{topic.cluster[:8]}/"


@dataclass
class TopicCursor:
    """The last applied event. Its position counts from 1, and so is the next offset to read."""

    log: str
    position: int
    operation_id: str

    async def verify(self, topic: KafkaTopic, start: int, end: int) -> None:
        """Check that the topic still has the last applied event: Kafka reuses lost offsets."""
        if self.position and not self.log.startswith(name_prefix(topic)):
            raise TopicDiverged(
                f"This data folder is a replica of {self.log}, but --kafka and --topic name "
                f"another log, {name_prefix(topic)}: they are wrong, or Kafka was recreated. "
                + RECOVERY
            )
        if end < self.position:
            raise TopicDiverged(
                f"The topic {topic.name} ends at position {end}, but this replica has reached "
                f"{self.position}: it was recreated, or Kafka lost its tail. {RECOVERY}"
            )
        if start > self.position:
            raise self._gap(topic, start)
        if start < self.position:
            while not (records := await topic.read(self.position - 1, 1)):
                pass
            if _event(topic, records[0]).operation_id != self.operation_id:
                raise self._replaced(topic, self.position)

    def advance(self, topic: KafkaTopic, record: KafkaRecord) -> LogEvent:
        if record.offset != self.position:
            raise self._gap(topic, record.offset)
        event = _event(topic, record)
        if not self.position:
            self.log = name_prefix(topic) + event.operation_id
        if record.log != self.log and (record.log or event.operations):
            raise self._replaced(topic, record.offset + 1)
        self.position, self.operation_id = record.offset + 1, event.operation_id
        return event

    def _gap(self, topic: KafkaTopic, offset: int) -> TopicGap:
        return TopicGap(
            f"The topic {topic.name} has a gap: it goes on at position {offset + 1}, but this "
            f"replica needs {self.position + 1}. Start it with a rendezvous while another "
            "replica runs, and it copies that one."
        )

    def _replaced(self, topic: KafkaTopic, position: int) -> TopicDiverged:
        return TopicDiverged(
            f"Position {position} of the topic {topic.name} is not from the log that this replica "
            f"has followed: the topic was recreated, or Kafka lost its tail. {RECOVERY}"
        )


def _event(topic: KafkaTopic, record: KafkaRecord) -> LogEvent:
    where = f"Position {record.offset + 1} of the topic {topic.name}"
    try:
        try:
            event = _decode(record.value)
            if event.version <= EVENT_VERSION:
                return event
        except msgspec.ValidationError:
            if msgspec.json.decode(record.value, type=_VersionedEvent).version <= EVENT_VERSION:
                raise
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise TopicDiverged(
            f"{where} is not a Sheaf event: another program writes to the topic. {RECOVERY}"
        ) from None
    raise TopicDiverged(f"{where} was written by a newer Sheaf: upgrade this replica.")
