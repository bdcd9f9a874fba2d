"""What a task knows of its source, and what the index has confirmed of it. Only a cache."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from harvester.spider import Listed
from harvester.sync.results import RunProblem
from harvester.visit import PriorityLevel
from sheaf.database import compact, open_database, transaction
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
    UPDATE items SET due = 2 WHERE reason LIKE '% sheaf forget.' AND listed IS NOT NULL;
    DELETE FROM volumes WHERE key IN (SELECT volume FROM items WHERE reason LIKE '% sheaf forget.');
    CREATE INDEX by_erasure ON items (erased) WHERE erased IS NOT NULL;
    CREATE INDEX by_post ON items (post) WHERE post IS NOT NULL;
    CREATE INDEX by_page ON items (key) WHERE listed IS NOT NULL;
    CREATE INDEX by_replacement ON items (volume) WHERE replacement IS NOT NULL
    """,
]
T = TypeVar("T")


class Absence(IntEnum):
    UNLISTED = 1
    """Missing from a listing that was read whole."""
    DELETED = 2
    """By a tombstone."""
    GONE = 3
    """Still listed, but 404 or 410 in two runs."""
    VOLUME_GONE = 4
    """Its volume's listing was 404 or 410 in two runs. Such a removal is always held."""


class ErasureStage(IntEnum):
    REFUSED = 1
    """The index refused it, and the manifest still has its row."""
    CLEARED = 2


class ManifestEntry(NamedTuple):
    id: str
    volume: str | None
    """None for a document of the index that no listing has claimed yet."""
    url: str
    time: int | None
    row: str | None
    """A hash of its row, or for a document that came with its listing the id of its holder."""
    listed: bytes | None
    """None for a document that came with its listing."""
    hash: str | None
    validators: bytes | None
    due: int | None
    absence: int | None
    struck: str | None
    """The run in which it first answered 404 or 410."""
    counter: str | None
    draft: str | None
    """The hash of the indexed document without its keywords. Empty if an older parser made it."""
    preview: int | None
    key: str | None
    post: str | None
    body: str | None
    """Where pages are renumbered: hashes of what names the post, and of its words."""
    erased: int | None

    @property
    def is_listed(self) -> bool:
        return self.absence in (None, Absence.GONE)

    @property
    def item(self) -> Listed:
        return msgspec.json.decode(self.listed or b"", type=Listed)


class VolumeState(NamedTuple):
    row: str | None
    """The volume's row in the index when it was last read to its end; None if it must be read."""
    validators: bytes | None
    state: str


@dataclass(frozen=True)
class DateRange:
    since: int = -(2**62)
    until: int = 2**62
    """The first second that lies outside."""

    def __contains__(self, time: int | None) -> bool:
        return self == DateRange() if time is None else self.since <= time < self.until

    @property
    def sql(self) -> str:
        return "true" if self == DateRange() else f"time >= {self.since} AND time < {self.until}"

    @property
    def sql_or_undated(self) -> str:
        return f"(time IS NULL OR {self.sql})"


_LISTED = f"coalesce(absence, {Absence.GONE}) = {Absence.GONE}"
_UNREAD = f"due IS NOT NULL AND listed IS NOT NULL AND struck IS NULL AND {_LISTED}"
_ENTRIES = f"SELECT {', '.join(ManifestEntry._fields)} FROM items WHERE "
_JSON_VALUES = [f"SELECT * FROM {table}" for table in ("facts", "volumes", "items")]
_CLEARED = (
    *("key", "listed", "hash", "validators", "due", "struck", "counter", "reason", "moved"),
    *("message_id", "preview", "replacement"),
)
_ENTRY = _ENTRIES + "id = ?"


@cache
def _upsert(*columns: str) -> str:
    return (
        f"INSERT INTO items (id, {', '.join(columns)}) VALUES (?{', ?' * len(columns)}) "
        f"ON CONFLICT DO UPDATE SET {', '.join(f'{n} = excluded.{n}' for n in columns)}"
    )


def unpack(validators: bytes | None) -> dict[str, str]:
    return msgspec.json.decode(validators or b"{}", type=dict[str, str])


class Manifest:
    def __init__(self, path: Path | None, *, scratch: bool = False) -> None:
        """Changes to a `scratch` manifest, or to one without a path, are not kept."""
        if scratch or not path:
            self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            if not (path and path.exists() and self._copy(path)):
                self._database.executescript(";".join(MIGRATIONS))
        else:
            self._database = open_database(path, MIGRATIONS, durable=False)
        self._execute = self._database.execute
        self._gained: list[str] = []
        self._lost: list[str] = []

    def is_blank(self) -> bool:
        return not self._execute("SELECT 1 FROM facts").fetchone()

    def is_damaged(self) -> bool:
        """Reads all of it. SQLite checks its own structure, and not the values."""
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

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One transaction, which every change to a hash must be in."""
        self._gained, self._lost = [], []
        with transaction(self._database):
            yield
            if self._gained or self._lost:
                self.note("digest", add_hashes([self.digest, *self._gained], minus=self._lost))

    @property
    def digest(self) -> str:
        """Equals the index's digest of the source for as long as the manifest is right."""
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
        """After a crash, some may never have been covered."""
        query = "SELECT DISTINCT volume FROM items WHERE volume IS NOT NULL"
        return {key for (key,) in self._execute(query)}

    def drop_volume(self, volume: str) -> None:
        self._execute("DELETE FROM volumes WHERE key = ?", (volume,))

    def entry(self, id: str) -> ManifestEntry | None:
        found = self._execute(_ENTRY, (id,)).fetchone()
        return ManifestEntry._make(found) if found else None

    def hash_of(self, id: str) -> str | None:
        found = self._execute("SELECT hash FROM items WHERE id = ?", (id,)).fetchone()
        return str(found[0]) if found and found[0] else None

    def keys_of(self, ids: Iterable[str]) -> list[str]:
        query = "SELECT key FROM items WHERE id = ? AND key IS NOT NULL AND hash IS NOT NULL"
        return sorted(key for id in ids for (key,) in self._execute(query, (id,)))

    def failed_holders(self, ids: Iterable[str]) -> dict[str, str]:
        query = (
            "SELECT id FROM items WHERE id = (SELECT row FROM items WHERE id = ?) "
            f"AND counter IS NOT NULL AND {_LISTED}"
        )
        return {id: holder for id in ids for (holder,) in self._execute(query, (id,))}

    def under(self, ids: Iterable[str]) -> set[str]:
        """The documents that have one of the ids, or whose holder has."""
        query = (
            "WITH named AS (SELECT value FROM json_each(?)) "
            "SELECT id FROM items WHERE hash IS NOT NULL AND (id IN named OR row IN named)"
        )
        return {id for (id,) in self._execute(query, (msgspec.json.encode([*ids]).decode(),))}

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

    def lacks_documents(self) -> bool:
        """Whether a document is in no listing."""
        return any(
            self._execute(f"SELECT 1 FROM items WHERE {condition}").fetchone()
            for condition in ("absence IS NOT NULL", "volume IS NULL")
        )

    def lacks_index_pages(self) -> bool:
        """Whether a failure stands that is no listed item's."""
        return bool(
            self._count(f"counter IS NOT NULL AND listed IS NULL AND post IS NULL AND {_LISTED}")
        )

    def unread(self) -> list[ManifestEntry]:
        return self._entries(_UNREAD)

    def doubt_rows_like(self, ids: Iterable[str], volume: str) -> None:
        """Make the volume's items due whose row equals that of one of these."""
        rows = {entry.row for entry in map(self.entry, ids) if entry}
        for entry in self.listed_in(volume) if rows else []:
            if entry.row in rows and not entry.due:
                self.save(entry.id, due=PriorityLevel.BACKFILL)

    def holds_message(self, message_id: str) -> bool:
        query = "SELECT 1 FROM items WHERE message_id = ? AND hash IS NOT NULL"
        return bool(self._execute(query, (message_id,)).fetchone())

    def ids_in(self, volume: str | None) -> set[str]:
        query = f"SELECT id FROM items WHERE volume IS ? AND {_LISTED}"
        return {id for (id,) in self._execute(query, (volume,))}

    def due(
        self, level: PriorityLevel, date_range: DateRange, volume: str | None = None
    ) -> list[str]:
        """Newest first."""
        query = (
            f"SELECT id FROM items INDEXED BY by_due WHERE due = ?1 AND {_LISTED} "
            f"AND {date_range.sql_or_undated} "
            f"AND {'?2 IS NULL' if volume is None else 'volume = ?2'} ORDER BY time DESC, rowid"
        )
        return [id for (id,) in self._execute(query, (level, volume))]

    def count_due(self, date_range: DateRange, up_to: PriorityLevel) -> int:
        return self._count(f"due <= {up_to} AND {_LISTED} AND {date_range.sql}")

    def awaits_retry(self, date_range: DateRange) -> bool:
        """A 404 does not count: as far as anyone knows, nothing is missing there."""
        unsettled = f"{_UNREAD} AND {date_range.sql}"
        return bool(self._count(f"{unsettled} AND (counter IS NOT NULL OR preview IS NULL)"))

    def count_items(self) -> int:
        return self._count("true")

    def listed_in(self, volume: str) -> list[ManifestEntry]:
        return self._entries(f"volume = ? AND listed IS NOT NULL AND {_LISTED}", volume)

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
        """Whether losses await that another look at its listing might call off."""
        query = (
            "SELECT 1 FROM items INDEXED BY by_absence WHERE volume = ?1 AND absence IS NOT NULL "
            f"AND NOT {_LISTED} UNION ALL SELECT 1 FROM items INDEXED BY by_replacement "
            "WHERE volume = ?1 AND replacement IS NOT NULL"
        )
        return bool(self._execute(query, (volume,)).fetchone())

    def hashes(self) -> dict[str, str]:
        return dict(self._execute("SELECT id, hash FROM items WHERE hash IS NOT NULL"))

    def problems(self, date_range: DateRange) -> list[RunProblem]:
        query = (
            "SELECT url, reason, counter FROM items WHERE counter IS NOT NULL "
            f"AND {_LISTED} AND {date_range.sql} ORDER BY time DESC"
        )
        return [RunProblem(*row) for row in self._execute(query)]

    def census(self, date_range: DateRange) -> tuple[int, int]:
        """How many items are listed, and how many of them are indexed without a problem."""
        listed, sound = self._execute(
            "SELECT count(*), count(hash) FILTER (WHERE counter IS NULL) FROM items "
            f"WHERE volume IS NOT NULL AND {_LISTED} AND {date_range.sql}"
        ).fetchone()
        return listed, sound

    def count_erased(self, date_range: DateRange) -> int:
        return self._count(f"erased IS NOT NULL AND {_LISTED} AND {date_range.sql}")

    def uncleared(self, erased_ids: Sequence[str]) -> list[ManifestEntry]:
        """The erased items that still have their row. One that is due may be another post now."""
        return self._entries(
            f"erased = {ErasureStage.REFUSED} OR (id IN (SELECT value FROM json_each(?)) "
            "AND (hash IS NOT NULL OR preview))",
            msgspec.json.encode(erased_ids).decode(),
        )

    def clear(self, entries: Iterable[ManifestEntry]) -> None:
        """Keep only hashes of these items, by which later listings pass over them."""
        with self.changing():
            for entry in entries:
                blank = {**dict.fromkeys(_CLEARED), "url": "", "erased": ErasureStage.CLEARED}
                if entry.post and entry.listed:  # Its page's number may pass to another post.
                    page = pack(Listed(entry.item.key, entry.url))
                    blank |= {"url": entry.url, "key": entry.key, "listed": page}
                self.save(entry.id, **blank)
        compact(self._database)

    def count_documents(self) -> int:
        return self._count("hash IS NOT NULL")

    def save(self, id: str, **columns: Any) -> None:
        """Set columns of an item, which need not exist yet."""
        if "hash" in columns:
            self._forget_hash(id)
            self._gained += filter(None, [columns["hash"]])
        self._execute(_upsert(*columns), (id, *columns.values()))

    def delete(self, id: str) -> None:
        self._forget_hash(id)
        self._execute("DELETE FROM items WHERE id = ?", (id,))

    def revalidate(self, date_range: DateRange, share: float) -> None:
        """Make the share of items due that has gone longest without a check, and all failures."""
        ours = (
            f"listed IS NOT NULL AND coalesce(due, erased) IS NULL AND {_LISTED} AND "
            f"{date_range.sql}"
        )
        most = int(self._count(ours) * share) + 1
        self._execute(
            f"UPDATE items SET due = ? WHERE {ours} AND (counter IS NOT NULL OR id IN "
            f"(SELECT id FROM items WHERE {ours} ORDER BY checked <= ?, checked LIMIT ?))",
            (PriorityLevel.REVALIDATION, time.time(), most),  # A wrong clock dates a check ahead.
        )

    def void_validators(self, *, is_upgrade: bool) -> None:
        """After an upgrade of the parser or its settings, no change counts as a replacement."""
        draft = "iif(? AND replacement IS NULL, '', NULL)"
        self._execute(f"UPDATE items SET validators = NULL, draft = {draft}", (is_upgrade,))

    def _copy(self, path: Path) -> bool:
        with (
            suppress(sqlite3.DatabaseError),
            closing(open_database(path, MIGRATIONS, durable=False)) as stored,
        ):
            stored.backup(self._database)
            return True
        return False

    def _forget_hash(self, id: str) -> None:
        self._lost += filter(None, [self.hash_of(id)])

    def _entries(self, condition: str, *values: object) -> list[ManifestEntry]:
        return [ManifestEntry(*row) for row in self._execute(_ENTRIES + condition, values)]

    def _count(self, condition: str) -> int:
        return int(self._execute(f"SELECT count(*) FROM items WHERE {condition}").fetchone()[0])


def pack(value: Mapping[str, str] | Listed) -> bytes:
    return msgspec.json.encode(value)
