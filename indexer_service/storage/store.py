"""The authoritative copy of every document, and the log position that it reflects, in SQLite."""

import json
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

import msgspec

from indexer_service.events import ReaderAccount, SourceClaim, SourceRecord
from sheaf.compression import zstd
from sheaf.database import UNDECODABLE, DamagedDatabase, open_database
from sheaf.document import EMPTY_DIGEST, Document, add_hashes

MIGRATIONS = [
    """
    CREATE TABLE state (
        identity TEXT NOT NULL, position INTEGER NOT NULL, purged INTEGER NOT NULL,
        operation_id TEXT NOT NULL, log TEXT NOT NULL, joined INTEGER NOT NULL);
    INSERT INTO state VALUES (lower(hex(randomblob(16))), 0, 0, '', '', 0);
    CREATE TABLE documents (
        row INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, source TEXT NOT NULL,
        hash BLOB NOT NULL, position INTEGER NOT NULL, retired INTEGER, body BLOB NOT NULL);
    CREATE UNIQUE INDEX live_by_id ON documents (id) WHERE retired IS NULL;
    CREATE INDEX live_by_source ON documents (source) WHERE retired IS NULL;
    CREATE INDEX by_position ON documents (position);
    CREATE INDEX by_retirement ON documents (retired) WHERE retired IS NOT NULL;
    CREATE TABLE tallies (
        source TEXT PRIMARY KEY, documents INTEGER NOT NULL, digest TEXT NOT NULL);
    CREATE TABLE sources (name TEXT PRIMARY KEY, record BLOB NOT NULL, run TEXT);
    CREATE TABLE readers (name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, record BLOB NOT NULL);
    CREATE TABLE erasures (mark TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE receipts (
        position INTEGER PRIMARY KEY, operation_id TEXT NOT NULL UNIQUE, outcomes BLOB NOT NULL)
    """,
    """
    ALTER TABLE state ADD erased INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE state ADD cleared INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE state ADD unchecked INTEGER NOT NULL DEFAULT 0;
    UPDATE state SET unchecked = EXISTS (SELECT 1 FROM erasures);
    CREATE TABLE hidings (
        number INTEGER PRIMARY KEY, mark TEXT NOT NULL UNIQUE, hidden INTEGER NOT NULL);
    CREATE TABLE erased (source TEXT, id TEXT, PRIMARY KEY (source, id)) WITHOUT ROWID;
    CREATE TABLE altered (
        id TEXT PRIMARY KEY, source TEXT NOT NULL, written BLOB NOT NULL, stored BLOB NOT NULL);
    CREATE INDEX altered_by_source ON altered (source)
    """,
    """
    CREATE TABLE former_urls (
        id TEXT, page INTEGER, url TEXT NOT NULL, PRIMARY KEY (id, page)) WITHOUT ROWID;
    CREATE INDEX former_by_page ON former_urls (page)
    """,
    """
    CREATE TABLE changes (
        key BLOB PRIMARY KEY, id TEXT, source TEXT, format TEXT,
        changed INTEGER, deleted INTEGER, shown_in TEXT, shown_as TEXT) WITHOUT ROWID;
    CREATE INDEX changes_by_time ON changes (changed) WHERE changed IS NOT NULL;
    CREATE INDEX changes_by_source ON changes (shown_in, changed) WHERE changed IS NOT NULL;
    CREATE INDEX changes_by_format ON changes (shown_as, changed) WHERE shown_as != 'oai_dc';
    CREATE INDEX undated_deletions ON changes (changed, deleted) WHERE changed = 0 AND deleted;
    CREATE TABLE shared (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    ALTER TABLE state ADD unwanted INTEGER NOT NULL DEFAULT 0;
    UPDATE state SET unwanted = position WHERE EXISTS (SELECT 1 FROM erasures);
    CREATE TABLE identities (
        key INTEGER, source TEXT, audience TEXT, documents INTEGER, since INTEGER, pseudonym TEXT,
        name TEXT, address TEXT, proper_name TEXT, proper_address TEXT,
        mailbox INTEGER, full_name INTEGER, shown_name INTEGER);
    CREATE UNIQUE INDEX identities_by_key ON identities (key, source, audience);
    CREATE INDEX identities_by_pseudonym ON identities (pseudonym);
    CREATE INDEX identities_by_mailbox ON identities (mailbox) WHERE mailbox IS NOT NULL;
    CREATE INDEX identities_by_full_name ON identities (full_name) WHERE full_name IS NOT NULL;
    CREATE INDEX identities_by_shown_name ON identities (shown_name);
    CREATE INDEX corrected_identities ON identities (key) WHERE proper_name || proper_address != '';
    CREATE TABLE mailmap AS SELECT '' AS text;
    CREATE TABLE unlisted AS SELECT 1 AS pending FROM documents LIMIT 1
    """,
]
T = TypeVar("T")
_PAGE = 500
_SCRATCH = "scratch-"
_decode_document = msgspec.json.Decoder(Document).decode
StoredRow = tuple[int, bytes]
"""A row's number, and its document as `document_in` takes it."""


def document_in(body: bytes) -> Document:
    return _decode_document(zstd.decompress(body))


class StoreState(msgspec.Struct, frozen=True):
    identity: str
    """A random id. An engine's row numbers are valid only for the store with this id."""
    position: int
    purged: int
    """Rows retired up to this position are gone, so an engine behind it must be rebuilt."""
    operation_id: str
    """The id of the last applied event."""
    log: str
    """The name of the log that this store follows; empty for the embedded log."""
    joined: bool
    """Whether the store has ever caught up with that log. If so, it may be stale but is whole."""
    erased: int
    """The last position at which a rule erased stored words."""
    cleared: int
    """The words erased up to this position are in no file of this replica."""
    unchecked: bool
    """Whether the store has rules of format 1, which missed lines of chat and co-authors."""
    unwanted: int
    """The log may hold erased text up to this position, also in writes that a rule refused."""

    @property
    def holds_erased_words(self) -> bool:
        return self.cleared < self.erased


class DocumentTotals(msgspec.Struct, frozen=True):
    documents: int = 0
    digest: str = EMPTY_DIGEST


class DocumentStore:
    """Reads the store, from any thread. Only the state machine writes.

    A replaced or removed version is first retired, and purged once the engine has caught up.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        self._connections: list[Connection] = []

    @property
    def database(self) -> Connection:
        """The calling thread's own connection."""
        if not hasattr(self._local, "database"):
            self._local.database = open_database(self.path, MIGRATIONS)
            self._connections.append(self._local.database)
        database: Connection = self._local.database
        return database

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()

    def state(self) -> StoreState:
        return StoreState(*self.database.execute("SELECT * FROM state").fetchone())

    def identity_and_position(self) -> tuple[str, int]:
        """The part of `state` that each search checks."""
        found: tuple[str, int] = self._one("SELECT identity, position FROM state")
        return found

    def summary(self) -> tuple[int, DocumentTotals]:
        """The log position, and the count and digest of all documents at that position."""
        rows = self.database.execute(
            "SELECT position, documents, digest FROM state LEFT JOIN tallies ON true"
        ).fetchall()
        digest = add_hashes(row[2] for row in rows if row[2])
        return rows[0][0], DocumentTotals(sum(row[1] or 0 for row in rows), digest)

    def source_totals(self, source: str) -> DocumentTotals:
        found = self._one("SELECT documents, digest FROM tallies WHERE source = ?", source)
        return DocumentTotals(*found) if found else DocumentTotals()

    def source(self, name: str) -> SourceRecord | None:
        found = self._one("SELECT record FROM sources WHERE name = ?", name)
        return self._record(found[0], SourceRecord) if found else None

    def sources(self) -> list[SourceRecord]:
        rows = self.database.execute("SELECT record FROM sources ORDER BY name")
        return [self._record(record, SourceRecord) for (record,) in rows]

    def reader(self, fingerprint: str) -> ReaderAccount | None:
        found = self._one("SELECT record FROM readers WHERE fingerprint = ?", fingerprint)
        return self._record(found[0], ReaderAccount) if found else None

    def readers(self) -> list[ReaderAccount]:
        rows = self.database.execute("SELECT record FROM readers ORDER BY name")
        return [self._record(record, ReaderAccount) for (record,) in rows]

    def claims(self) -> list[SourceClaim]:
        rows = self.database.execute("SELECT name, run FROM sources WHERE run IS NOT NULL")
        return [SourceClaim(*row) for row in rows]

    def shared_values(self, prefix: str) -> dict[str, str]:
        query = "SELECT key, value FROM shared WHERE key >= ?1 AND key < ?1 || char(1114111)"
        return dict(self.database.execute(query, (prefix,)))

    def erasures(self) -> list[str]:
        return [mark for (mark,) in self.database.execute("SELECT mark FROM erasures")]

    def barred(self, marks: Iterable[str]) -> set[str]:
        """Those of the marks that have an erasure rule."""
        query = "SELECT mark FROM erasures WHERE mark IN (SELECT value FROM json_each(?))"
        return {mark for (mark,) in self.database.execute(query, (json.dumps([*marks]),))}

    def hidings(self) -> dict[str, bool]:
        """Whether each mark hides or shows its documents, the latest rule last."""
        rows = self.database.execute("SELECT mark, hidden FROM hidings ORDER BY number")
        return {mark: bool(hidden) for mark, hidden in rows}

    def hiding(self, marks: Sequence[str]) -> bool | None:
        """Whether the latest rule on any of the marks hides, or None if there is no such rule."""
        query = "SELECT hidden FROM hidings WHERE mark IN (SELECT value FROM json_each(?))"
        found = self._one(f"{query} ORDER BY number DESC", json.dumps(marks))
        return bool(found[0]) if found else None

    def erased_counts(self) -> dict[str, int]:
        return dict(self.database.execute("SELECT source, count(*) FROM erased GROUP BY source"))

    def erased_ids(self, source: str) -> list[str]:
        rows = self.database.execute("SELECT id FROM erased WHERE source = ?", (source,))
        return [id for (id,) in rows]

    def former_urls(self, id: str) -> list[str]:
        query = "SELECT DISTINCT url FROM former_urls WHERE id = ? ORDER BY url"
        return [url for (url,) in self.database.execute(query, (id,))]

    def formerly_at(self, page: int, limit: int) -> list[tuple[str, str]]:
        """The id and former URL of documents that the page with this key once showed or listed."""
        query = "SELECT id, url FROM former_urls WHERE page = ? ORDER BY id LIMIT ?"
        return self.database.execute(query, (page, limit)).fetchall()

    def by_rows(self, rows: Sequence[int]) -> dict[int, Document]:
        """The documents in these rows, except any that have been purged."""
        return {row: self.decoded(body) for row, body in self.bodies(rows)}

    def bodies(self, rows: Sequence[int]) -> list[StoredRow]:
        query = "SELECT row, body FROM documents WHERE row IN (SELECT value FROM json_each(?))"
        return self.database.execute(query, (json.dumps(rows),)).fetchall()

    def live_among(self, rows: Sequence[int]) -> list[int]:
        query = "SELECT row FROM documents WHERE row IN (SELECT value FROM json_each(?))"
        found = self.database.execute(f"{query} AND retired IS NULL", (json.dumps(rows),))
        return [row for (row,) in found]

    def by_ids(self, ids: Sequence[str]) -> list[Document]:
        query = "SELECT body FROM documents WHERE id = ? AND retired IS NULL"
        return [self.decoded(found[0]) for id in ids if (found := self._one(query, id))]

    def hashes(self, source: str) -> list[tuple[str, str]]:
        """The ids of a source's documents, with their hashes before any rule altered them."""
        return self.database.execute(
            "SELECT id, lower(hex(coalesce(written, hash))) FROM documents "
            "LEFT JOIN altered USING (id) WHERE documents.source = ? AND retired IS NULL",
            (source,),
        ).fetchall()

    def written_totals(self, source: str) -> DocumentTotals:
        """A source's totals as its harvester wrote them, before any rule altered a document."""
        query = "SELECT hex(written), hex(stored) FROM altered WHERE source = ?"
        with self.database as database:
            database.execute("BEGIN")
            totals = self.source_totals(source)
            altered = database.execute(query, (source,)).fetchall()
        gained, lost = [one[0] for one in altered], [one[1] for one in altered]
        return DocumentTotals(totals.documents, add_hashes([totals.digest, *gained], minus=lost))

    def written_after(self, position: int) -> Iterator[tuple[int, Document]]:
        """The live documents written after a position, with their rows, in the order written."""
        return ((row, self.decoded(body)) for row, body in self.bodies_after(position))

    def bodies_after(self, position: int) -> Iterator[StoredRow]:
        first = self._one(
            "SELECT row FROM documents WHERE position > ? ORDER BY position, row LIMIT 1", position
        )
        if not first:
            return
        row = first[0] - 1
        query = "SELECT row, body FROM documents WHERE row > ? AND retired IS NULL ORDER BY row"
        while page := self.database.execute(f"{query} LIMIT {_PAGE}", (row,)).fetchall():
            yield from page
            row = page[-1][0]

    def retired_after(self, position: int) -> list[int]:
        rows = self.database.execute("SELECT row FROM documents WHERE retired > ?", (position,))
        return [row for (row,) in rows]

    def _one(self, query: str, *values: object) -> Any:
        return self.database.execute(query, values).fetchone()

    def decoded(self, body: bytes) -> Document:
        try:
            return document_in(body)
        except UNDECODABLE as error:
            raise DamagedDatabase(self.path) from error

    def _record(self, stored: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(stored, type=kind)
        except UNDECODABLE as error:
            raise DamagedDatabase(self.path) from error


@contextmanager
def scratch_folder(store: DocumentStore) -> Iterator[Path]:
    """A temporary folder beside the store, where there is room and other users cannot read."""
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=store.path.parent) as folder:
        yield Path(folder)


def clear_scratch(store: DocumentStore) -> None:
    """Delete the temporary folders left by a crash, which may hold erased documents."""
    for folder in store.path.parent.glob(f"{_SCRATCH}*"):
        shutil.rmtree(folder, ignore_errors=True)
