"""Applies log events to the store. The same events always give the same store and outcomes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, assert_never

import msgspec
from msgspec.structs import replace

from indexer_service import events
from indexer_service.analysis.addresses import archive_pages, web_address
from indexer_service.events import LogEvent, Operation, Outcome, SourceRecord, WriteReceipt
from indexer_service.storage.changes import ChangeRecorder, list_migrated
from indexer_service.storage.erasure import format_1_marks
from indexer_service.storage.identities import IdentityRecorder, mailmap_of, rewrite_identities
from indexer_service.storage.redaction import hiding_marks, redacted
from indexer_service.storage.store import DocumentStore
from sheaf.compression import zstd
from sheaf.database import transaction
from sheaf.document import Document, add_hashes, canonical, content_hash
from sheaf.urlkeys import without_keys

# A retry is recognised for this many positions after the original.
REMEMBERED_EVENTS = 100_000


def apply(
    store: DocumentStore, entries: Sequence[tuple[int, LogEvent]], purge_to: int
) -> list[WriteReceipt]:
    """Apply events at their positions, in one transaction."""
    list_migrated(store)
    with transaction(store.database):
        purge(store, purge_to)
        machine = _StateMachine(store)
        receipts = [machine.apply(position, event) for position, event in entries]
        machine.save_totals()
    return receipts


def purge(store: DocumentStore, position: int) -> None:
    store.database.execute("PRAGMA secure_delete = ON")
    store.database.execute("DELETE FROM documents WHERE retired <= ?", (position,))
    if (state := store.state()).purged < state.erased <= position:
        rewrite_identities(store)
    store.database.execute("UPDATE state SET purged = max(purged, ?)", (position,))


class _StateMachine:
    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._execute = store.database.execute
        self._compress = zstd.compress
        self._position, self._version = 0, 0
        self._changes = ChangeRecorder(store)
        self._identities = IdentityRecorder(store)
        self._erasing = bool(self._one("SELECT 1 FROM erasures"))
        self._hiding = bool(self._one("SELECT 1 FROM hidings"))
        self._gained: defaultdict[str, list[str]] = defaultdict(list)
        self._lost: defaultdict[str, list[str]] = defaultdict(list)

    def apply(self, position: int, event: LogEvent) -> WriteReceipt:
        self._position, self._version = position, event.version
        self._execute(
            "UPDATE state SET position = ?, operation_id = ?", (position, event.operation_id)
        )
        self._execute("DELETE FROM receipts WHERE position < ?", (position - REMEMBERED_EVENTS,))
        query = "SELECT position, outcomes FROM receipts WHERE operation_id = ?"
        if earlier := self._one(query, event.operation_id):
            return WriteReceipt(earlier[0], msgspec.json.decode(zstd.decompress(earlier[1])))
        allowed = not event.claim or self._one(
            "SELECT 1 FROM sources WHERE name = ? AND run = ?", event.claim.source, event.claim.run
        )
        for expected in event.expected.items():
            if self._one("SELECT 1 FROM shared WHERE key = ? AND value != ?", *expected):
                allowed = False
        if self._erasing and not allowed and event.claim:
            self._note_unwanted()
        outcomes: list[Outcome] = [
            self._perform(operation) if allowed else "refused" for operation in event.operations
        ]
        self._changes.save(event.time)
        self._identities.save(position if event.time else 0)
        self._execute(
            "INSERT INTO receipts VALUES (?, ?, ?)",
            (position, event.operation_id, self._compress(canonical(outcomes))),
        )
        return WriteReceipt(position, outcomes)

    def save_totals(self) -> None:
        for source in self._gained.keys() | self._lost.keys():
            before = self._store.source_totals(source)
            gained, lost = self._gained[source], self._lost[source]
            count = before.documents + len(gained) - len(lost)
            digest = add_hashes([before.digest, *gained], minus=lost)
            self._execute("REPLACE INTO tallies VALUES (?, ?, ?)", (source, count, digest))
            self._execute("DELETE FROM tallies WHERE source = ? AND documents = 0", (source,))

    def _perform(self, operation: Operation) -> Outcome:
        match operation:
            case events.PutDocument(document):
                return self._write(document, replacing=True)
            case events.AddDocument(document):
                return self._write(document, replacing=False)
            case events.RemoveDocument(id):
                return "removed" if self._remove(id) else "missing"
            case events.DescribeSource(source):
                return self._describe(source)
            case events.TakeOverSource(claim):
                return self._change(
                    "UPDATE sources SET run = ? WHERE name = ?", claim.run, claim.source
                )
            case events.DropSource(name, task):
                return self._drop(name, task)
            case events.ForgetMarks() | events.HideMarks() | events.UnhideMarks():
                return self._enforce(operation)
            case events.AdmitReader(reader):
                values = (reader.name, reader.fingerprint, canonical(reader))
                return self._change("REPLACE INTO readers VALUES (?, ?, ?)", *values)
            case events.DismissReader(name):
                return self._change("DELETE FROM readers WHERE name = ?", name)
            case events.ShareValue(key, None):
                return self._change("DELETE FROM shared WHERE key = ?", key)
            case events.ShareValue(key, value):
                return self._change("REPLACE INTO shared VALUES (?, ?)", key, value)
            case events.SetMailmap(text):
                if not self._identities.set_mailmap(text):
                    self._note_unwanted()
                return "done"
            case _:
                assert_never(operation)

    def _write(self, document: Document, *, replacing: bool) -> Outcome:
        old = self._one("SELECT hash FROM documents WHERE id = ? AND retired IS NULL", document.id)
        if old and not replacing:
            self._without_erased(document)  # The log has its text all the same.
            return "exists"
        if not (ruled := self._with_hiding(self._without_erased(document))):
            self._erase(document)
            return "erased"
        body = canonical(ruled)
        new_hash = content_hash(body)
        is_unchanged = bool(old) and old[0].hex() == new_hash
        if old and not is_unchanged:
            self._note_move(ruled)
            self._retire(document.id)
        if not is_unchanged:
            self._insert(ruled, body, new_hash)
        if ruled is not document:
            self._note_altered(ruled, content_hash(canonical(document)), new_hash)
        elif is_unchanged:
            self._execute("DELETE FROM altered WHERE id = ?", (document.id,))
        return "unchanged" if is_unchanged else "updated" if old else "added"

    def _insert(self, document: Document, body: bytes, hash: str) -> None:
        id, source = document.id, document.source
        self._execute(
            "INSERT INTO documents (id, source, hash, position, body) VALUES (?, ?, ?, ?, ?)",
            (id, source, bytes.fromhex(hash), self._position, self._compress(body)),
        )
        self._gained[source].append(hash)
        self._changes.note_document(id, document)
        self._identities.note_added(document)
        if self._erasing:
            self._execute("DELETE FROM erased WHERE source = ? AND id = ?", (source, id))

    def _note_move(self, document: Document) -> None:
        """Keep the URL that a new version of a document leaves, so that old links still work."""
        for old in self._store.by_ids([document.id]):
            if old.url != document.url and web_address(old.url) and not old.preview:
                record = self._store.source(old.source)
                old.url = without_keys(old.url, record.address if record else "")
                rows = [(old.id, address.key, old.url) for _, address in archive_pages(old)]
                self._store.database.executemany("REPLACE INTO former_urls VALUES (?, ?, ?)", rows)

    def _remove(self, id: str) -> bool:
        self._execute("DELETE FROM former_urls WHERE id = ?", (id,))
        return self._retire(id)

    def _retire(self, id: str) -> bool:
        retired = self._execute(
            "UPDATE documents SET retired = ? WHERE id = ? AND retired IS NULL "
            "RETURNING source, hash, body",
            (self._position, id),
        ).fetchall()
        for source, old_hash, body in retired:
            self._identities.note_removed(self._store.decoded(body))
            self._lost[source].append(old_hash.hex())
            self._changes.note_document(id, None)
            self._execute("DELETE FROM altered WHERE id = ?", (id,))
        return bool(retired)

    def _describe(self, source: SourceRecord) -> Outcome:
        known = self._store.source(source.name)
        if known and known.task != source.task and known.address != source.address:
            return "refused"
        self._changes.note_source(source.name)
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
            self._remove(id)
        self._execute("DELETE FROM erased WHERE source = ?", (name,))
        return self._change("DELETE FROM sources WHERE name = ?", name)

    def _enforce(self, rule: events.RuleOperation) -> Outcome:
        if isinstance(rule, events.ForgetMarks):
            statement = "INSERT OR IGNORE INTO erasures VALUES (?)"
            self._erasing = True
            self._note_unwanted()
        else:
            hidden = isinstance(rule, events.HideMarks)
            statement = f"REPLACE INTO hidings (mark, hidden) VALUES (?, {hidden})"
            self._hiding = True
        self._store.database.executemany(statement, zip(rule.marks))
        if rule.marks and not self._identities.set_mailmap(mailmap_of(self._store)):
            self._execute("UPDATE state SET erased = ?", (self._position,))
        later = () if rule.since is None else self._store.written_after(rule.since)
        for document in chain(self._store.by_ids(rule.ids), (one for _, one in later)):
            self._review(document)
        if rule.since == 0:
            self._execute("UPDATE state SET unchecked = ?", (self._version == 1 and self._erasing,))
        return "done"

    def _review(self, document: Document) -> None:
        """Apply the rules to a document that is in the store."""
        left = self._without_erased(document)
        if not (ruled := self._with_hiding(left)):
            return self._erase(document)
        if left is not document:
            self._execute("DELETE FROM former_urls WHERE id = ?", (document.id,))
            self._execute("UPDATE state SET erased = ?", (self._position,))
        if ruled is not document:
            earlier = self._one("SELECT written FROM altered WHERE id = ?", document.id)
            written = earlier[0].hex() if earlier else content_hash(canonical(document))
            body = canonical(ruled)
            self._retire(document.id)
            self._insert(ruled, body, content_hash(body))
            self._note_altered(ruled, written, content_hash(body))
        return None

    def _without_erased(self, document: Document) -> Document | None:
        if not self._erasing:
            return document
        if self._version == 1:  # A new replica must replay old events as the others applied them.
            left = None if self._store.barred(format_1_marks(document)) else document
        else:
            left = redacted(document, self._store.barred)
        if left is not document:
            self._note_unwanted()
        return left

    def _note_unwanted(self) -> None:
        self._execute("UPDATE state SET unwanted = ?", (self._position,))

    def _with_hiding(self, document: Document | None) -> Document | None:
        if not (document and self._hiding):
            return document
        hidden = self._store.hiding(hiding_marks(document))
        return document if hidden in (None, document.hidden) else replace(document, hidden=hidden)

    def _erase(self, document: Document) -> None:
        if self._remove(document.id):
            self._execute("UPDATE state SET erased = ?", (self._position,))
        # A preview that is blocked only on suspicion is not recorded as erased: its page decides.
        if not (document.preview and self._without_erased(replace(document, preview=False))):
            self._execute(
                "INSERT OR IGNORE INTO erased SELECT name, ? FROM sources WHERE name = ?",
                (document.id, document.source),
            )

    def _note_altered(self, document: Document, written: str, stored: str) -> None:
        values = (document.id, document.source, bytes.fromhex(written), bytes.fromhex(stored))
        self._execute("REPLACE INTO altered VALUES (?, ?, ?, ?)", values)

    def _change(self, statement: str, *values: object) -> Outcome:
        return "done" if self._execute(statement, values).rowcount else "missing"

    def _one(self, query: str, *values: object) -> Any:
        return self._execute(query, values).fetchone()
