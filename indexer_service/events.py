"""What the log holds: events, their operations, and what became of each."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from sheaf.document import MAX_BYTES, Document, canonical
from sheaf.errors import TooLarge

EVENT_VERSION = 2
MAX_OPERATION_ID = 200
_MARKS_AT_ONCE, _IDS_AT_ONCE = 20_000, 100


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


class Rule(Struct):
    """Acts on every document that has one of these marks, now and whenever it is written again.

    Of the documents held now it looks only at `ids`, and at those written after the position
    `since`. The sender finds the ids in the search index, which spares a pass over the store.
    """

    marks: list[str]
    ids: list[str] = []
    since: int | None = 0


class Forget(Rule, tag="forget"):
    pass


class Hide(Rule, tag="hide"):
    pass


class Unhide(Rule, tag="unhide"):
    pass


class Admit(Struct, tag="admit"):
    reader: Reader


class Dismiss(Struct, tag="dismiss"):
    reader: str


Operation = (
    Put | Add | Remove | Describe | TakeOver | Drop | Forget | Hide | Unhide | Admit | Dismiss
)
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


def rule_operations(
    kind: type[Forget | Hide | Unhide],
    marks: Sequence[str],
    ids: Sequence[str] = (),
    since: int | None = None,
) -> list[Operation]:
    """A rule of any size, as operations that fit the log."""
    mark_starts, id_starts = range(0, len(marks), _MARKS_AT_ONCE), range(0, len(ids), _IDS_AT_ONCE)
    return [
        *(kind([*marks[at : at + _MARKS_AT_ONCE]], since=None) for at in mark_starts),
        *(kind([], [*ids[at : at + _IDS_AT_ONCE]], None) for at in id_starts),
        *([] if since is None else [kind([], since=since)]),
    ]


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
