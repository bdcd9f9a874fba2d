"""What the log holds: events, their operations, and what became of each."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from sheaf.document import MAX_BYTES, Document, canonical
from sheaf.errors import TooLarge

EVENT_VERSION = 1
MAX_OPERATION_ID = 200


class Source(Struct, frozen=True, kw_only=True):
    """Who may see a source's documents, and under which categories. Applied at query time."""

    name: str
    task: str
    """The uuid of the task that harvests it."""
    address: str
    groups: tuple[str, ...]
    categories: tuple[str, ...] = ()
    logo: str = ""
    hidden: bool = False


class Claim(Struct, frozen=True):
    source: str
    run: str


class Reader(Struct, frozen=True):
    name: str
    fingerprint: str
    groups: tuple[str, ...]


class Put(Struct, tag="put"):
    document: Document


class Add(Struct, tag="add"):
    """Unlike `Put`, it leaves a document with the same id alone."""

    document: Document


class Remove(Struct, tag="remove"):
    id: str


class Describe(Struct, tag="describe"):
    source: Source


class TakeOver(Struct, tag="take_over"):
    """From here on, events under any other claim on the source are refused."""

    claim: Claim


class Drop(Struct, tag="drop"):
    """Remove a source's record together with its documents."""

    source: str
    task: str


class Forget(Struct, tag="forget"):
    """Erase every document that has one of these marks, now and whenever it is written again."""

    marks: list[str]


class Admit(Struct, tag="admit"):
    reader: Reader


class Dismiss(Struct, tag="dismiss"):
    reader: str


Operation = Put | Add | Remove | Describe | TakeOver | Drop | Forget | Admit | Dismiss
Outcome = Literal[
    "added", "updated", "unchanged", "removed", "exists", "missing", "erased", "refused", "done"
]


class Write(Struct, kw_only=True):
    """A client's request. Sent again with the same id and operations, it is applied once."""

    operation_id: str
    operations: list[Operation]
    claim: Claim | None = None


class Event(Write, kw_only=True):
    version: int = EVENT_VERSION


class Receipt(Struct):
    position: int
    outcomes: list[Outcome]


def events_for(write: Write) -> list[Event]:
    """Split a write into events that fit the log."""
    if max(len(write.operation_id), len(canonical(write.claim)) // 4) > MAX_OPERATION_ID:
        raise TooLarge(f"An operation id or a claim has at most {MAX_OPERATION_ID} characters.")
    return [
        # The checksum keeps a reused id from answering for other operations.
        Event(
            operation_id=f"{write.operation_id}/{number}/{checksum}",
            operations=operations,
            claim=write.claim,
        )
        for number, (operations, checksum) in enumerate(_batches(write.operations))
    ]


def _batches(operations: Sequence[Operation]) -> Iterator[tuple[list[Operation], str]]:
    limit = MAX_BYTES + 64
    batch: list[Operation] = []
    size, checksum = 0, hashlib.sha256()
    for operation in operations:
        encoded = msgspec.json.encode(operation)
        if len(encoded) >= limit:
            raise TooLarge(f"An operation is over {MAX_BYTES // 1024} KiB.")
        if size + len(encoded) >= limit:
            yield batch, checksum.hexdigest()[:16]
            batch, size, checksum = [], 0, hashlib.sha256()
        batch.append(operation)
        checksum.update(encoded)
        size += len(encoded) + 1
    if batch:
        yield batch, checksum.hexdigest()[:16]
