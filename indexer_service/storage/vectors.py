"""The vectors of documents, by store row. They are derived from the store, and can be made anew."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import Connection, DatabaseError

from msgspec import Struct

from indexer_service.storage.store import DocumentStore
from sheaf.database import delete_database, open_database, transaction, truncate_journal
from sheaf.errors import SheafError

# A slot is only appended or overwritten. Deleting makes SQLite move others, which leaves copies.
MIGRATIONS = [
    """
    CREATE TABLE state (identity TEXT NOT NULL, model TEXT NOT NULL, queued INTEGER NOT NULL);
    INSERT INTO state VALUES ('', '', 0);
    CREATE TABLE documents (row INTEGER PRIMARY KEY, date TEXT, slot INTEGER);
    CREATE INDEX waiting ON documents (date) WHERE slot IS NULL;
    CREATE TABLE slots (slot INTEGER PRIMARY KEY, vector BLOB NOT NULL);
    CREATE TABLE free_slots (slot INTEGER PRIMARY KEY)
    """
]
_AMONG = "row IN (SELECT value FROM json_each(?))"
log = logging.getLogger(__name__)


class VectorBasis(Struct, frozen=True):
    """What vectors are valid for: one store's row numbers, and one model."""

    identity: str = ""
    model: str = ""


class VectorsOutdated(Exception):
    """The store or the model was replaced while vectors were being made."""


class VectorStore:
    """The vectors, and the queue of documents that wait for one."""

    def __init__(self, database: Connection, store: DocumentStore) -> None:
        self._database, self._execute, self._store = database, database.execute, store

    def basis(self) -> VectorBasis:
        return VectorBasis(*self._execute("SELECT identity, model FROM state").fetchone())

    def queued(self) -> int:
        """The log position up to which documents have been queued."""
        return int(self._execute("SELECT queued FROM state").fetchone()[0])

    def counts(self) -> tuple[int, int]:
        """How many documents have a vector, and how many wait for one."""
        done, total = self._execute("SELECT count(slot), count(*) FROM documents").fetchone()
        return done, total - done

    def waiting(self, limit: int) -> list[int]:
        """The rows of the newest documents that wait for a vector."""
        query = "SELECT row FROM documents WHERE slot IS NULL ORDER BY date DESC LIMIT ?"
        return [row for (row,) in self._execute(query, (limit,))]

    def by_rows(self, basis: VectorBasis, rows: Sequence[int]) -> dict[int, bytes]:
        query = (
            "SELECT row, vector FROM state, documents JOIN slots USING (slot) "
            f"WHERE identity = ? AND model = ? AND {_AMONG}"
        )
        return dict(self._execute(query, (basis.identity, basis.model, json.dumps(rows))))

    def reset(self, basis: VectorBasis) -> None:
        """Delete the vectors of any other basis."""
        with transaction(self._database):
            if self.basis() == basis:
                return
            for table in ("documents", "slots", "free_slots"):
                self._execute(f"DELETE FROM {table}")
            values = (basis.identity, basis.model)
            self._execute("UPDATE state SET identity = ?, model = ?, queued = 0", values)
        truncate_journal(self._database)

    def enqueue(self, basis: VectorBasis, dates: dict[int, str | None]) -> None:
        with self._writing(basis):
            live = [(row, dates[row]) for row in self._store.live_among([*dates])]
            self._database.executemany("INSERT OR IGNORE INTO documents VALUES (?, ?, NULL)", live)

    def note_queued(self, basis: VectorBasis, position: int) -> None:
        with self._writing(basis):
            self._execute("UPDATE state SET queued = ?", (position,))

    def fill(self, basis: VectorBasis, rows: Sequence[int], vectors: dict[int, bytes]) -> None:
        """Store the vectors of waiting rows. A row that was retired meanwhile leaves the queue."""
        with self._writing(basis):
            live = self._store.live_among(rows)
            self._drop(set(rows).difference(live))
            for row in live:
                free = self._execute("SELECT min(slot) FROM free_slots").fetchone()[0]
                self._execute("DELETE FROM free_slots WHERE slot = ?", (free,))
                slot = self._execute(
                    "INSERT INTO slots VALUES (?, ?) "
                    "ON CONFLICT DO UPDATE SET vector = excluded.vector RETURNING slot",
                    (free, vectors[row]),
                ).fetchall()[0][0]
                self._execute("UPDATE documents SET slot = ? WHERE row = ?", (slot, row))

    def drop(self, rows: Iterable[int], *, is_erasure: bool) -> None:
        with transaction(self._database):
            self._drop(rows)
        if is_erasure:  # Otherwise the journal goes with the last connection, which is soon.
            truncate_journal(self._database)

    def _drop(self, rows: Iterable[int]) -> None:
        query = f"DELETE FROM documents WHERE {_AMONG} RETURNING slot"
        slots = [one for one in self._execute(query, (json.dumps([*rows]),)) if one[0]]
        self._database.executemany(
            "UPDATE slots SET vector = zeroblob(length(vector)) WHERE slot = ?", slots
        )
        self._database.executemany("INSERT INTO free_slots VALUES (?)", slots)

    @contextmanager
    def _writing(self, basis: VectorBasis) -> Iterator[None]:
        """`drop` takes this lock after a row is retired, so no vector outlives its row."""
        with transaction(self._database):
            if self.basis() != basis or self._store.state().identity != basis.identity:
                raise VectorsOutdated
            yield


def vectors_path(store: DocumentStore) -> Path:
    return store.path.with_name("vectors.db")


@contextmanager
def open_vectors(store: DocumentStore) -> Iterator[VectorStore]:
    """Open the vectors for a moment, so that no reader keeps their journal for long."""
    with closing(open_database(vectors_path(store), MIGRATIONS, durable=False)) as database:
        database.execute("PRAGMA secure_delete = ON")
        yield VectorStore(database, store)


def drop_retired_vectors(store: DocumentStore, position: int) -> None:
    """Clear the vectors of rows retired after a position, and all those of a replaced store."""
    if not vectors_path(store).exists():
        return
    state = store.state()
    try:
        with open_vectors(store) as vectors:
            if vectors.basis().identity not in ("", state.identity):
                vectors.reset(VectorBasis())
            elif rows := store.retired_after(position):
                vectors.drop(rows, is_erasure=state.erased > position)
    except (SheafError, DatabaseError):
        # The write must not fail, and the vectors must not stay.
        log.warning("The file of vectors cannot be changed, so it will be made again.")
        delete_database(vectors_path(store))
