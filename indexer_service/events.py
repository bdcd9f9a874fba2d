"""What the log holds: events, their operations, and what became of each."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from sheaf.document import MAX_BYTES, Document, canonical
from sheaf.errors import TooLarge

EVENT_VERSION = 2
MAX_OPERATION_ID = 200
_MAX_EXPECTED = 2000
_MARKS_AT_ONCE, _IDS_AT_ONCE = 20_000, 100


class SourceRecord(Struct, frozen=True, kw_only=True):
    """Who may see a source's documents, and under which categories. Applied at query time."""

    name: str
    task: str
    """The uuid of the task that harvests it."""
    address: str
    groups: tuple[str, ...]
    categories: tuple[str, ...] = ()
    logo: str = ""
    hidden: bool = False
    frozen: bool = False
    """The source is gone, so its documents are no longer at their URLs."""
    base_url: str = ""
    """Where what was harvested under `address` is published."""


class SourceClaim(Struct, frozen=True):
    source: str
    run: str


class ReaderAccount(Struct, frozen=True):
    name: str
    fingerprint: str
    groups: tuple[str, ...]


class PutDocument(Struct, tag="put"):
    document: Document


class AddDocument(Struct, tag="add"):
    """Unlike `PutDocument`, it leaves a document with the same id alone."""

    document: Document


class RemoveDocument(Struct, tag="remove"):
    id: str


class DescribeSource(Struct, tag="describe"):
    source: SourceRecord


class TakeOverSource(Struct, tag="take_over"):
    """From here on, events under any other claim on the source are refused."""

    claim: SourceClaim


class DropSource(Struct, tag="drop"):
    """Remove a source's record together with its documents."""

    source: str
    task: str


class RuleOperation(Struct):
    """Acts on every document that has one of these marks, now and whenever it is written again.

    Of the documents held now it looks only at `ids`, and at those written after the position
    `since`. The sender finds the ids in the search index, which spares a pass over the store.
    """

    marks: list[str]
    ids: list[str] = []
    since: int | None = 0


class ForgetMarks(RuleOperation, tag="forget"):
    pass


class HideMarks(RuleOperation, tag="hide"):
    pass


class UnhideMarks(RuleOperation, tag="unhide"):
    pass


class AdmitReader(Struct, tag="admit"):
    reader: ReaderAccount


class DismissReader(Struct, tag="dismiss"):
    reader: str


class ShareValue(Struct, tag="share"):
    """Set a value that schedulers share. None deletes it."""

    key: str
    value: str | None


class SetMailmap(Struct, tag="mailmap"):
    """Replace the corrections to authors' names and addresses."""

    text: str


Operation = (
    PutDocument
    | AddDocument
    | RemoveDocument
    | DescribeSource
    | TakeOverSource
    | DropSource
    | ForgetMarks
    | HideMarks
    | UnhideMarks
    | AdmitReader
    | DismissReader
    | ShareValue
    | SetMailmap
)
Outcome = Literal[
    "added", "updated", "unchanged", "removed", "exists", "missing", "erased", "refused", "done"
]


class WriteRequest(Struct, kw_only=True):
    """A client's request. Sent again with the same id and operations, it is applied once."""

    operation_id: str
    operations: list[Operation]
    claim: SourceClaim | None = None
    expected: dict[str, str] = {}
    """Shared values by key. If the index has another under one of the keys, it refuses all."""


class LogEvent(WriteRequest, kw_only=True):
    version: int = EVENT_VERSION
    time: int = 0
    """When it was sent, in Unix seconds, so that every replica dates its changes alike."""


class WriteReceipt(Struct):
    position: int
    outcomes: list[Outcome]


def rule_operations(
    kind: type[ForgetMarks | HideMarks | UnhideMarks],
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


def events_for(write: WriteRequest) -> list[LogEvent]:
    """Split a write into events that fit the log."""
    if max(len(write.operation_id), len(canonical(write.claim)) // 4) > MAX_OPERATION_ID:
        raise TooLarge(f"An operation id or a claim has at most {MAX_OPERATION_ID} characters.")
    if len(canonical(write.expected)) > _MAX_EXPECTED:
        raise TooLarge(f"The expected values of a write have at most {_MAX_EXPECTED} bytes.")
    return [
        # The checksum keeps a reused id from answering for other operations.
        LogEvent(
            operation_id=f"{write.operation_id}/{number}/{checksum}",
            operations=operations,
            claim=write.claim,
            expected=write.expected,
            time=int(time.time()),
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
