"""A manifest's SQLite file: its schema, its facts and volumes, and the queries on its items."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from harvester.spider import IndexedFile
from harvester.sync.items import (
    Absence,
    DateRange,
    ErasureStage,
    ManifestEntry,
    VolumeState,
)
from harvester.sync.results import RunProblem
from harvester.visit import PriorityLevel
from sheaf.database import open_database
from sheaf.document import EMPTY_DIGEST, Document, add_hashes

MIGRATIONS = [
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE volumes (
        key TEXT PRIMARY KEY, row TEXT, validators BLOB, state TEXT NOT NULL DEFAULT '');
    CREATE TABLE items (
        id TEXT PRIMARY KEY, volume TEXT, url TEXT NOT NULL DEFAULT '', time INTEGER,
        row TEXT, listed BLOB, hash TEXT, validators BLOB, due INTEGER, absence INTEGER,
        struck TEXT, counter TEXT, moved INTEGER, held INTEGER, reason TEXT, message_id TEXT,
        key TEXT, draft TEXT, preview INTEGER, checked INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX by_volume ON items (volume);
    CREATE INDEX by_due ON items (due, volume) WHERE due IS NOT NULL;
    CREATE INDEX by_absence ON items (volume) WHERE absence IS NOT NULL;
    CREATE INDEX by_move ON items (volume) WHERE moved;
    CREATE INDEX by_counter ON items (counter) WHERE counter IS NOT NULL
    """,
    """
    ALTER TABLE items ADD COLUMN post TEXT;
    ALTER TABLE items ADD COLUMN body TEXT;
    ALTER TABLE items ADD COLUMN replacement BLOB;
    ALTER TABLE items ADD COLUMN erased INTEGER;
    ALTER TABLE items ADD COLUMN file TEXT;
    UPDATE items SET due = 2 WHERE reason LIKE '% sheaf forget.' AND listed IS NOT NULL;
    DELETE FROM volumes WHERE key IN (SELECT volume FROM items WHERE reason LIKE '% sheaf forget.');
    CREATE INDEX by_erasure ON items (erased) WHERE erased IS NOT NULL;
    CREATE INDEX by_post ON items (post) WHERE post IS NOT NULL;
    CREATE INDEX by_page ON items (key) WHERE listed IS NOT NULL;
    CREATE INDEX by_replacement ON items (volume) WHERE replacement IS NOT NULL
    """,
]
T = TypeVar("T")
IS_LISTED = f"coalesce(absence, {Absence.GONE}) = {Absence.GONE}"
_UNREAD = f"due IS NOT NULL AND listed IS NOT NULL AND struck IS NULL AND {IS_LISTED}"
_ENTRIES = f"SELECT {', '.join(ManifestEntry._fields)} FROM items WHERE "
_JSON_VALUES = [f"SELECT * FROM {table}" for table in ("facts", "volumes", "items")]
_ENTRY = _ENTRIES + "id = ?"


class ManifestDatabase:
    def __init__(self, path: Path | None, *, scratch: bool = False) -> None:
        """Changes to a `scratch` manifest, or to one without a path, are not kept."""
        if scratch or not path:
            self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            if not (path and path.exists() and self._copy(path)):
                self._database.executescript(";".join(MIGRATIONS))
        else:
            self._database = open_database(path, MIGRATIONS, durable=False)
        self._execute = self._database.execute

    def is_blank(self) -> bool:
        return not self._execute("SELECT 1 FROM facts").fetchone()

    def is_damaged(self) -> bool:
        """Check the whole file: its structure, and also its values, which SQLite does not."""
        try:
            if self._execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return True
            add_hashes([self.digest, *self.hashes().values()])
            for query in _JSON_VALUES:
                for row in self._execute(query):
                    for value in row:
                        if isinstance(value, bytes):
                            msgspec.json.decode(value)
        except (sqlite3.DatabaseError, ValueError, TypeError):
            return True
        return False

    def close(self) -> None:
        self._database.close()

    @property
    def digest(self) -> str:
        """The sum of all hashes. It equals the index's digest while the manifest is right."""
        return self.fact("digest", str) or EMPTY_DIGEST

    def fact(self, name: str, kind: type[T]) -> T | None:
        found = self._execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return msgspec.json.decode(found[0], type=kind) if found else None

    def note(self, name: str, value: Any) -> None:
        self._execute("REPLACE INTO facts VALUES (?, ?)", (name, msgspec.json.encode(value)))

    def forget(self, name: str) -> None:
        self._execute("DELETE FROM facts WHERE name = ?", (name,))

    def volume_state(self, volume: str) -> VolumeState | None:
        query = "SELECT row, validators, state FROM volumes WHERE key = ?"
        found = self._execute(query, (volume,)).fetchone()
        return VolumeState(*found) if found else None

    def save_volume_state(self, volume: str, volume_state: VolumeState) -> None:
        self._execute("REPLACE INTO volumes VALUES (?, ?, ?, ?)", (volume, *volume_state))

    def reopen_volume(self, volume: str) -> None:
        """Have the next run list the volume again, from its last checkpoint."""
        known = self.volume_state(volume)
        self.save_volume_state(volume, VolumeState(None, None, known.state if known else ""))

    def forget_volume_state(self, volume: str) -> None:
        self._execute(
            "UPDATE volumes SET row = NULL, validators = NULL, state = '' WHERE key = ?", (volume,)
        )

    def forget_volume_states(self) -> None:
        self._execute("UPDATE volumes SET row = NULL, validators = NULL, state = ''")
        self.forget("index")

    def volumes(self) -> set[str]:
        return {key for (key,) in self._execute("SELECT key FROM volumes")}

    def volumes_with_items(self) -> set[str]:
        """The volumes that items name. After a crash, some have no saved state."""
        query = "SELECT DISTINCT volume FROM items WHERE volume IS NOT NULL"
        return {key for (key,) in self._execute(query)}

    def drop_volume(self, volume: str) -> None:
        self._execute("DELETE FROM volumes WHERE key = ?", (volume,))

    def entry(self, id: str) -> ManifestEntry | None:
        found = self._execute(_ENTRY, (id,)).fetchone()
        return ManifestEntry._make(found) if found else None

    def is_current(self, entry: ManifestEntry) -> bool:
        """Whether the item is still listed as it was when `entry` was looked up."""
        query = f"SELECT 1 FROM items WHERE id = ? AND url = ? AND row IS ? AND {IS_LISTED}"
        return bool(self._execute(query, (entry.id, entry.url, entry.row)).fetchone())

    def hash_of(self, id: str) -> str | None:
        found = self._execute("SELECT hash FROM items WHERE id = ?", (id,)).fetchone()
        return str(found[0]) if found and found[0] else None

    def hashes_of(self, ids: list[str]) -> dict[str, str]:
        query = "SELECT id, hash FROM items WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self._execute(f"{query} AND hash != ''", (json.dumps(ids),)))

    def keys_of(self, ids: Iterable[str]) -> list[str]:
        query = "SELECT key FROM items WHERE id = ? AND key IS NOT NULL AND hash IS NOT NULL"
        return sorted(key for id in ids for (key,) in self._execute(query, (id,)))

    def failed_holders(self, ids: Iterable[str]) -> dict[str, str]:
        query = (
            "SELECT id FROM items WHERE id = (SELECT row FROM items WHERE id = ?) "
            f"AND counter IS NOT NULL AND {IS_LISTED}"
        )
        return {id: holder for id in ids for (holder,) in self._execute(query, (id,))}

    def under(self, ids: Iterable[str]) -> set[str]:
        """The documents that have one of the ids, or whose holder has."""
        query = (
            "WITH named AS (SELECT value FROM json_each(?)) "
            "SELECT id FROM items WHERE hash IS NOT NULL AND (id IN named OR row IN named)"
        )
        return {id for (id,) in self._execute(query, (msgspec.json.encode([*ids]).decode(),))}

    def files(self) -> dict[str, IndexedFile]:
        """By path, the files of which no item has changed or gone since `mark_file`."""
        keys: dict[str, list[str]] = {}
        query = f"SELECT file, key FROM items WHERE file IS NOT NULL AND {IS_LISTED}"
        for file, key in self._execute(query).fetchall():
            keys.setdefault(file, []).append(key)
        described = zip(json.loads(f"[{','.join(keys)}]"), keys.values(), strict=True)
        return {
            path: IndexedFile(path, version, left, validators)
            for (path, version, count, validators), left in described
            if len(left) == count
        }

    def times_in(self, volume: str) -> dict[str, int | None]:
        return dict(self._execute("SELECT id, time FROM items WHERE volume = ?", (volume,)))

    def entry_at(self, url: str) -> ManifestEntry | None:
        return next(iter(self._entries("url = ? AND absence IS NULL", url)), None)

    def entry_with(self, key: str) -> ManifestEntry | None:
        return next(iter(self._entries("key = ? AND listed IS NOT NULL", key)), None)

    def entries_of(self, post: str) -> list[ManifestEntry]:
        return self._entries("post = ?", post)

    def unidentified(self, most: int) -> list[str]:
        return [one.id for one in self._entries("post IS NULL AND hash IS NOT NULL LIMIT ?", most)]

    def has_unlisted_documents(self) -> bool:
        return any(
            self._execute(f"SELECT 1 FROM items WHERE {condition}").fetchone()
            for condition in ("absence IS NOT NULL", "volume IS NULL")
        )

    def has_failed_index_pages(self) -> bool:
        """Whether a failure belongs to no listed item, and so to a page of a listing."""
        return bool(
            self._count(f"counter IS NOT NULL AND listed IS NULL AND post IS NULL AND {IS_LISTED}")
        )

    def unread(self) -> list[ManifestEntry]:
        return self._entries(_UNREAD)

    def holds_message(self, message_id: str) -> bool:
        query = "SELECT 1 FROM items WHERE message_id = ? AND hash IS NOT NULL"
        return bool(self._execute(query, (message_id,)).fetchone())

    def ids_in(self, volume: str | None) -> set[str]:
        query = f"SELECT id FROM items WHERE volume IS ? AND {IS_LISTED}"
        return {id for (id,) in self._execute(query, (volume,))}

    def due(
        self, level: PriorityLevel, date_range: DateRange, volume: str | None = None
    ) -> list[str]:
        """The ids that are due at this level, newest first."""
        query = (
            f"SELECT id FROM items INDEXED BY by_due WHERE due = ?1 AND {IS_LISTED} "
            f"AND {date_range.sql_or_undated} "
            f"AND {'?2 IS NULL' if volume is None else 'volume = ?2'} ORDER BY time DESC, rowid"
        )
        return [id for (id,) in self._execute(query, (level, volume))]

    def count_due(self, date_range: DateRange, up_to: PriorityLevel) -> int:
        return self._count(f"due <= {up_to} AND {IS_LISTED} AND {date_range.sql}")

    def awaits_retry(self, date_range: DateRange) -> bool:
        """Whether an item is still unread. One that answered 404 has nothing to be read."""
        unsettled = f"{_UNREAD} AND {date_range.sql}"
        return bool(self._count(f"{unsettled} AND (counter IS NOT NULL OR preview IS NULL)"))

    def has_unread_content(self, date_range: DateRange) -> bool:
        """Whether an item was not read, other than a by-product or one that answered 404."""
        unread = "counter NOT IN ('ignored', 'does_not_validate') AND struck IS NULL"
        return bool(self._count(f"{unread} AND {IS_LISTED} AND {date_range.sql}"))

    def count_items(self) -> int:
        return self._count("true")

    def listed_in(self, volume: str) -> list[ManifestEntry]:
        return self._entries(f"volume = ? AND listed IS NOT NULL AND {IS_LISTED}", volume)

    def moved(self, most: int) -> list[ManifestEntry]:
        return self._entries("moved AND hash IS NOT NULL LIMIT ?", most)

    def losses(self) -> list[ManifestEntry]:
        """The documents that are absent, or that another is to replace."""
        absent = self._entries("absence IS NOT NULL")
        return absent + self._entries("replacement IS NOT NULL AND absence IS NULL")

    def replacement(self, id: str) -> Document:
        query = "SELECT replacement FROM items WHERE id = ?"
        return msgspec.json.decode(self._execute(query, (id,)).fetchone()[0], type=Document)

    def revalidate_replaced(self) -> None:
        self._execute(
            "UPDATE items SET due = coalesce(due, ?) "
            "WHERE replacement IS NOT NULL AND listed IS NOT NULL",
            (PriorityLevel.REVALIDATION,),
        )

    def is_in_doubt(self, volume: str) -> bool:
        """Whether it has removals or replacements pending, which a new listing might cancel."""
        query = (
            "SELECT 1 FROM items INDEXED BY by_absence WHERE volume = ?1 AND absence IS NOT NULL "
            f"AND NOT {IS_LISTED} UNION ALL SELECT 1 FROM items INDEXED BY by_replacement "
            "WHERE volume = ?1 AND replacement IS NOT NULL"
        )
        return bool(self._execute(query, (volume,)).fetchone())

    def hashes(self) -> dict[str, str]:
        return dict(self._execute("SELECT id, hash FROM items WHERE hash IS NOT NULL"))

    def problems(self, date_range: DateRange) -> list[RunProblem]:
        query = (
            "SELECT url, reason, counter FROM items WHERE counter IS NOT NULL "
            f"AND {IS_LISTED} AND {date_range.sql} ORDER BY time DESC"
        )
        return [RunProblem(*row) for row in self._execute(query)]

    def census(self, date_range: DateRange) -> tuple[int, int]:
        """How many items are listed, and how many of them are indexed without a problem."""
        listed, sound = self._execute(
            "SELECT count(*), count(hash) FILTER (WHERE counter IS NULL) FROM items "
            f"WHERE volume IS NOT NULL AND {IS_LISTED} AND {date_range.sql}"
        ).fetchone()
        return listed, sound

    def count_erased(self, date_range: DateRange) -> int:
        return self._count(f"erased IS NOT NULL AND {IS_LISTED} AND {date_range.sql}")

    def uncleared(self, erased_ids: Sequence[str]) -> list[ManifestEntry]:
        """The erased items of which more than hashes is left."""
        return self._entries(
            f"erased = {ErasureStage.REFUSED} OR (id IN (SELECT value FROM json_each(?)) "
            "AND (hash IS NOT NULL OR preview))",
            msgspec.json.encode(erased_ids).decode(),
        )

    def count_documents(self) -> int:
        return self._count("hash IS NOT NULL")

    def _copy(self, path: Path) -> bool:
        with (
            suppress(sqlite3.DatabaseError),
            closing(open_database(path, MIGRATIONS, durable=False)) as stored,
        ):
            stored.backup(self._database)
            return True
        return False

    def _entries(self, condition: str, *values: object) -> list[ManifestEntry]:
        return [ManifestEntry(*row) for row in self._execute(_ENTRIES + condition, values)]

    def _count(self, condition: str) -> int:
        return int(self._execute(f"SELECT count(*) FROM items WHERE {condition}").fetchone()[0])
