"""The record by which the replicas of a log share one index: who feeds it, and how far it is."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from indexer_service.engines.base import EngineDown
from indexer_service.engines.opensearch.client import IndexMissing, OpenSearchClient, WriteConflict
from indexer_service.engines.opensearch.snapshot import CommitMark

LEASE = 5
"""Seconds after which a silent feeder is replaced. Only speed depends on it, and not safety."""
_MISSING = ("", "index_not_found_exception")
_CONTROL_INDEX = {
    "settings": {"number_of_shards": 1, "auto_expand_replicas": "0-2"},
    "mappings": {"enabled": False},
}


class UnknownRecord(EngineDown):
    pass


class SharedCommit(Struct, frozen=True):
    """It is published only once all its changes can be searched on every shard."""

    index: str
    shards: int
    mark: CommitMark
    last_row: tuple[int, str]
    """The highest row and its document's hash, which show that a store numbers its rows alike."""
    cleared: int
    """The index never held words that were erased up to this position."""

    @property
    def position(self) -> int:
        return self.mark.checkpoint.position


class ControlRecord(Struct, frozen=True):
    feeder: str = ""
    beat: int = 0
    idle_at: int | None = None
    """The feeder's log position, while it has nothing to send."""
    commit: SharedCommit | None = None
    target: int = 0
    """The index may hold changes up to this position, so a feeder must have reached it."""
    spare: tuple[str, ...] = ()
    """Indexes to delete: replaced ones, and one that is being built."""
    format: Literal[1] = 1


class ControlIndex:
    """A small index with a record for each format of entries. Every write is a compare-and-set."""

    def __init__(self, client: OpenSearchClient, log: str, format: int) -> None:
        self.prefix = f"sheaf-{hashlib.sha256(log.encode()).hexdigest()[:12]}"
        self.name = f"{self.prefix}-control"
        self._client, self._id = client, str(format)
        self._lock = threading.RLock()
        self._version: dict[str, str] = {}
        self._others: dict[str, tuple[ControlRecord, float]] = {}
        self.record = ControlRecord()
        """As it was last read or written."""

    def read(self) -> ControlRecord:
        with self._lock:
            [found] = self._client.call("POST", f"/{self.name}/_mget", {"ids": [self._id]})["docs"]
            if (cause := found.get("error", {}).get("type", "")) not in _MISSING:
                raise EngineDown(f"OpenSearch at {self._client.url} cannot be read ({cause}).")
            self._note(found, self._decoded(found) if found.get("found") else ControlRecord())
            return self.record

    def change(self, is_allowed: Callable[[ControlRecord], bool], **changes: Any) -> bool:
        """Change the record if it allows that. A change may be a function of the record."""
        with self._lock:
            for attempt in range(3):
                if attempt or not self._version:
                    self.read()
                if not is_allowed(old := self.record):
                    return False
                values = {name: one(old) if callable(one) else one for name, one in changes.items()}
                with suppress(WriteConflict):
                    self._write(replace(old, beat=old.beat + 1, **values))
                    return True
            return False

    def delete_spares(self, names: set[str]) -> None:
        for name in names:
            with suppress(IndexMissing):
                self._client.call("DELETE", f"/{name}")

    def delete_if_abandoned(self) -> None:
        """Delete the record with its indexes, unless a replica feeds them within a lease or two."""
        before = self.read()
        time.sleep(2 * LEASE)
        if before.beat and self.read() == before:
            self._delete(self._id, before)

    def delete_other_formats(self, silence: float) -> None:
        """Delete what replicas of another version have not fed for so many seconds."""
        hits = self._client.call("POST", f"/{self.name}/_search")["hits"]["hits"]
        for hit in (hit for hit in hits if hit["_id"] != self._id):
            with suppress(UnknownRecord):
                record = self._decoded(hit)
                if record != self._others.get(hit["_id"], [None])[0]:
                    self._others[hit["_id"]] = record, time.monotonic()
                elif time.monotonic() - self._others[hit["_id"]][1] > silence:
                    self._delete(hit["_id"], record)

    def _delete(self, id: str, record: ControlRecord) -> None:
        self.delete_spares({*record.spare, *([record.commit.index] if record.commit else [])})
        self._client.call("DELETE", f"/{self.name}/_doc/{id}")

    def _write(self, record: ControlRecord) -> None:
        if not self._version:
            with suppress(WriteConflict):
                self._client.call("PUT", f"/{self.name}", _CONTROL_INDEX)
        condition, self._version = self._version or {"op_type": "create"}, {}
        body = {"record": msgspec.json.encode(record).decode()}
        answer = self._client.call("PUT", f"/{self.name}/_doc/{self._id}", body, **condition)
        self._note(answer, record)

    def _note(self, answer: Any, record: ControlRecord) -> None:
        names = ("_seq_no", "_primary_term")
        self.record = record
        self._version = {f"if{name}": str(answer[name]) for name in names if name in answer}

    def _decoded(self, found: Any) -> ControlRecord:
        try:
            return msgspec.json.decode(found["_source"]["record"], type=ControlRecord)
        except (KeyError, TypeError, msgspec.DecodeError):
            raise UnknownRecord(f"{self.name} is damaged, or from a newer Sheaf.") from None
