"""The state machine. Equal events in equal order leave equal stores and equal outcomes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, assert_never

import msgspec
import zstandard

from indexer_service import events
from indexer_service.erasure import marks_of
from indexer_service.events import Event, Operation, Outcome, Receipt, Source
from indexer_service.store import Store
from sheaf.database import transaction
from sheaf.document import Document, add_hashes, canonical, content_hash

# A retry is recognised for this many positions after the original.
REMEMBERED_EVENTS = 100_000


def apply(store: Store, entries: Sequence[tuple[int, Event]], purge_to: int) -> list[Receipt]:
    """Apply events at their positions, in one transaction."""
    with transaction(store.database):
        purge(store, purge_to)
        machine = _Machine(store)
        receipts = [machine.apply(position, event) for position, event in entries]
        machine.save_tallies()
    return receipts


def purge(store: Store, position: int) -> None:
    store.database.execute("PRAGMA secure_delete = ON")
    store.database.execute("DELETE FROM documents WHERE retired <= ?", (position,))
    store.database.execute("UPDATE state SET purged = max(purged, ?)", (position,))


class _Machine:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._execute = store.database.execute
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._position = 0
        self._erasing = bool(self._one("SELECT 1 FROM erasures"))
        self._gained: defaultdict[str, list[str]] = defaultdict(list)
        self._lost: defaultdict[str, list[str]] = defaultdict(list)

    def apply(self, position: int, event: Event) -> Receipt:
        self._position = position
        self._execute(
            "UPDATE state SET position = ?, operation_id = ?", (position, event.operation_id)
        )
        self._execute("DELETE FROM receipts WHERE position < ?", (position - REMEMBERED_EVENTS,))
        query = "SELECT position, outcomes FROM receipts WHERE operation_id = ?"
        if earlier := self._one(query, event.operation_id):
            return Receipt(earlier[0], msgspec.json.decode(zstandard.decompress(earlier[1])))
        allowed = not event.claim or self._one(
            "SELECT 1 FROM sources WHERE name = ? AND run = ?", event.claim.source, event.claim.run
        )
        outcomes: list[Outcome] = [
            self._perform(operation) if allowed else "refused" for operation in event.operations
        ]
        self._execute(
            "INSERT INTO receipts VALUES (?, ?, ?)",
            (position, event.operation_id, self._compress(canonical(outcomes))),
        )
        return Receipt(position, outcomes)

    def save_tallies(self) -> None:
        for source in self._gained.keys() | self._lost.keys():
            before, gained, lost = (
                self._store.tally(source),
                self._gained[source],
                self._lost[source],
            )
            count = before.documents + len(gained) - len(lost)
            digest = add_hashes([before.digest, *gained], minus=lost)
            self._execute("REPLACE INTO tallies VALUES (?, ?, ?)", (source, count, digest))
            self._execute("DELETE FROM tallies WHERE source = ? AND documents = 0", (source,))

    def _perform(self, operation: Operation) -> Outcome:
        match operation:
            case events.Put(document):
                return self._write(document, replacing=True)
            case events.Add(document):
                return self._write(document, replacing=False)
            case events.Remove(id):
                return "removed" if self._retire(id) else "missing"
            case events.Describe(source):
                return self._describe(source)
            case events.TakeOver(claim):
                return self._change(
                    "UPDATE sources SET run = ? WHERE name = ?", claim.run, claim.source
                )
            case events.Drop(name, task):
                return self._drop(name, task)
            case events.Forget(marks):
                return self._forget(marks)
            case events.Admit(reader):
                values = (reader.name, reader.fingerprint, canonical(reader))
                return self._change("REPLACE INTO readers VALUES (?, ?, ?)", *values)
            case events.Dismiss(name):
                return self._change("DELETE FROM readers WHERE name = ?", name)
            case _:
                assert_never(operation)

    def _write(self, document: Document, *, replacing: bool) -> Outcome:
        body = canonical(document)
        new_hash = content_hash(body)
        old = self._one("SELECT hash FROM documents WHERE id = ? AND retired IS NULL", document.id)
        if old and not replacing:
            return "exists"
        if old and old[0].hex() == new_hash:
            return "unchanged"
        if old:
            self._retire(document.id)
        if self._is_erased(document):
            return "erased"
        self._execute(
            "INSERT INTO documents (id, source, hash, position, body) VALUES (?, ?, ?, ?, ?)",
            (
                document.id,
                document.source,
                bytes.fromhex(new_hash),
                self._position,
                self._compress(body),
            ),
        )
        self._gained[document.source].append(new_hash)
        return "updated" if old else "added"

    def _retire(self, id: str) -> bool:
        retired = self._execute(
            "UPDATE documents SET retired = ? WHERE id = ? AND retired IS NULL "
            "RETURNING source, hash",
            (self._position, id),
        ).fetchall()
        for source, old_hash in retired:
            self._lost[source].append(old_hash.hex())
        return bool(retired)

    def _describe(self, source: Source) -> Outcome:
        known = self._store.source(source.name)
        if known and known.task != source.task and known.address != source.address:
            return "refused"
        return self._change(
            "INSERT INTO sources (name, record) VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET record = excluded.record",
            source.name,
            canonical(source),
        )

    def _drop(self, name: str, task: str) -> Outcome:
        known = self._store.source(name)
        if not known or known.task != task:
            return "missing"
        for id, _ in self._store.hashes(name):
            self._retire(id)
        return self._change("DELETE FROM sources WHERE name = ?", name)

    def _forget(self, marks: list[str]) -> Outcome:
        for mark in marks:
            self._execute("INSERT OR IGNORE INTO erasures VALUES (?)", (mark,))
        self._erasing = True
        wanted = set(marks)
        for _, document in self._store.written_after(0):
            if not wanted.isdisjoint(marks_of(document)):
                self._retire(document.id)
        return "done"

    def _is_erased(self, document: Document) -> bool:
        query = "SELECT 1 FROM erasures WHERE mark = ?"
        return self._erasing and any(self._one(query, mark) for mark in marks_of(document))

    def _change(self, statement: str, *values: object) -> Outcome:
        return "done" if self._execute(statement, values).rowcount else "missing"

    def _one(self, query: str, *values: object) -> Any:
        return self._execute(query, values).fetchone()
