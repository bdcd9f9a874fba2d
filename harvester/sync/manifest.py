"""A task's record of each item of its source, and of the hash that the index confirmed for it.

It is a cache, which a run can rebuild. Only the named transitions of `Manifest` change an item.
"""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from harvester.spider import Failure, IndexedFile, Listed
from harvester.sync.items import (
    Absence,
    DateRange,
    Draft,
    ErasureStage,
    FromListing,
    FromPage,
    ManifestEntry,
    Origin,
    PostHashes,
    VolumeState,
    time_of,
)
from harvester.sync.results import RunProblem
from harvester.visit import PriorityLevel
from sheaf.database import compact, delete_database, open_database, transaction
from sheaf.document import EMPTY_DIGEST, Document, add_hashes, canonical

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
_LISTED = f"coalesce(absence, {Absence.GONE}) = {Absence.GONE}"
_UNREAD = f"due IS NOT NULL AND listed IS NOT NULL AND struck IS NULL AND {_LISTED}"
_ENTRIES = f"SELECT {', '.join(ManifestEntry._fields)} FROM items WHERE "
_JSON_VALUES = [f"SELECT * FROM {table}" for table in ("facts", "volumes", "items")]
_CLEARED = (
    *("key", "listed", "hash", "validators", "due", "struck", "counter", "reason", "moved"),
    *("message_id", "preview", "replacement", "file"),
)
_ENTRY = _ENTRIES + "id = ?"
_NO_PROBLEM = dict.fromkeys(("counter", "reason", "struck", "absence", "erased"))


@cache
def _upsert(*columns: str) -> str:
    return (
        f"INSERT INTO items (id, {', '.join(columns)}) VALUES (?{', ?' * len(columns)}) "
        f"ON CONFLICT DO UPDATE SET {', '.join(f'{n} = excluded.{n}' for n in columns)}"
    )


def row_hash(item: Listed) -> str:
    return hashlib.sha256(item.row.encode(errors="replace")).hexdigest()[:24]


def pack(value: Mapping[str, str] | Listed) -> bytes:
    return msgspec.json.encode(value)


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

    @contextmanager
    def changing(self) -> Iterator[None]:
        """A transaction that also updates the digest. Every change to a hash must be in one."""
        self._gained, self._lost = [], []
        with transaction(self._database):
            yield
            if self._gained or self._lost:
                self.note("digest", add_hashes([self.digest, *self._gained], minus=self._lost))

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
        query = f"SELECT 1 FROM items WHERE id = ? AND url = ? AND row IS ? AND {_LISTED}"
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

    def files(self) -> dict[str, IndexedFile]:
        """By path, the files of which no item has changed or gone since `mark_file`."""
        keys: dict[str, list[str]] = {}
        query = f"SELECT file, key FROM items WHERE file IS NOT NULL AND {_LISTED}"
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
            self._count(f"counter IS NOT NULL AND listed IS NULL AND post IS NULL AND {_LISTED}")
        )

    def unread(self) -> list[ManifestEntry]:
        return self._entries(_UNREAD)

    def holds_message(self, message_id: str) -> bool:
        query = "SELECT 1 FROM items WHERE message_id = ? AND hash IS NOT NULL"
        return bool(self._execute(query, (message_id,)).fetchone())

    def ids_in(self, volume: str | None) -> set[str]:
        query = f"SELECT id FROM items WHERE volume IS ? AND {_LISTED}"
        return {id for (id,) in self._execute(query, (volume,))}

    def due(
        self, level: PriorityLevel, date_range: DateRange, volume: str | None = None
    ) -> list[str]:
        """The ids that are due at this level, newest first."""
        query = (
            f"SELECT id FROM items INDEXED BY by_due WHERE due = ?1 AND {_LISTED} "
            f"AND {date_range.sql_or_undated} "
            f"AND {'?2 IS NULL' if volume is None else 'volume = ?2'} ORDER BY time DESC, rowid"
        )
        return [id for (id,) in self._execute(query, (level, volume))]

    def count_due(self, date_range: DateRange, up_to: PriorityLevel) -> int:
        return self._count(f"due <= {up_to} AND {_LISTED} AND {date_range.sql}")

    def awaits_retry(self, date_range: DateRange) -> bool:
        """Whether an item is still unread. One that answered 404 has nothing to be read."""
        unsettled = f"{_UNREAD} AND {date_range.sql}"
        return bool(self._count(f"{unsettled} AND (counter IS NOT NULL OR preview IS NULL)"))

    def has_unread_content(self, date_range: DateRange) -> bool:
        """Whether an item was not read, other than a by-product or one that answered 404."""
        unread = "counter NOT IN ('ignored', 'does_not_validate') AND struck IS NULL"
        return bool(self._count(f"{unread} AND {_LISTED} AND {date_range.sql}"))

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
        """Whether it has removals or replacements pending, which a new listing might cancel."""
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
        """The erased items of which more than hashes is left."""
        return self._entries(
            f"erased = {ErasureStage.REFUSED} OR (id IN (SELECT value FROM json_each(?)) "
            "AND (hash IS NOT NULL OR preview))",
            msgspec.json.encode(erased_ids).decode(),
        )

    def count_documents(self) -> int:
        return self._count("hash IS NOT NULL")

    # Transitions. One that takes the entry of a fetched item goes through `_set_if_current`.

    def mark_listed(
        self, id: str, entry: ManifestEntry | None, volume: str, item: Listed, due: PriorityLevel
    ) -> bool:
        """Save a listing's row, and make a new or changed item due. Gives whether it differs."""
        row = row_hash(item)
        if (
            entry
            and entry.is_listed
            and (entry.volume, entry.row) == (volume, row)
            and (entry.url == item.url or (entry.erased and not entry.url))
        ):
            return False
        columns: dict[str, object] = {"listed": pack(item), "validators": None, **_NO_PROBLEM}
        if not entry or item.time is not None:
            columns["time"] = item.time
        if entry and entry.hash and entry.url not in ("", item.url):
            columns["moved"] = 1
        if not entry or not entry.hash or entry.row != row or entry.struck:
            columns["due"] = due
        self._set(id, volume=volume, key=item.key, url=item.url, row=row, **columns)
        return True

    def mark_file(self, ids: list[str], file: IndexedFile) -> None:
        """Save which file and version the items came from. Any later write to one undoes it."""
        described = json.dumps([file.path, file.version, len(ids), file.validators])
        query = "UPDATE items SET file = ?, key = ? WHERE id = ? AND erased IS NULL"
        for id, key in zip(ids, file.keys, strict=True):
            with suppress(UnicodeEncodeError):  # A refused record's key. Its file is read again.
                self._execute(query, (described, key, id))

    def forget_files(self, volume: str) -> None:
        self._execute("UPDATE items SET file = NULL WHERE volume = ? AND file NOT NULL", (volume,))

    def mark_due(self, id: str, level: int) -> None:
        self._set(id, due=level)

    def mark_indexed(self, draft: Draft, hash: str) -> None:
        self._set_draft(draft, hash=hash, draft=None if draft.document.preview else draft.hash)

    def mark_unchanged(self, id: str, origin: Origin, message_id: str) -> None:
        self._set(id, **self._received(origin, message_id=message_id or None, replacement=None))

    def mark_invalid(self, id: str, origin: Origin, reason: str) -> None:
        problem = {"counter": "does_not_validate", "reason": reason}
        self._set(id, **self._received(origin, **problem, validators=None, draft=None), file=None)

    def set_replacement_aside(self, draft: Draft) -> None:
        """Keep a replacement here until the end of the run, which knows how many there are."""
        self._set_draft(draft, replacement=canonical(draft.document), draft=None)

    def drop_replacement(self, id: str) -> None:
        self._set(id, replacement=None)

    def mark_erased(self, draft: Draft) -> None:
        """The index refused the draft as erased. For a preview, the page is still tried."""
        if draft.document.preview:
            self._set_draft(draft, hash=None)
        else:
            if isinstance(draft.origin, FromPage):
                draft = draft._replace(origin=draft.origin._replace(awaits_files=False))
            self._set_draft(draft, hash=None, draft=draft.hash, erased=ErasureStage.REFUSED)

    def mark_still_erased(self, id: str, volume: str) -> None:
        self._set(id, volume=volume, absence=None)

    def mark_not_modified(self, entry: ManifestEntry) -> None:
        self._set_if_current(entry, due=None, checked=int(time.time()), **_NO_PROBLEM)

    def mark_dated(self, entry: ManifestEntry, time: int | None) -> None:
        self._set_if_current(entry, time=time)

    def mark_presumed(self, entry: ManifestEntry) -> None:
        """In a dry run: treat an item as indexed that was never fetched."""
        self._set_if_current(entry, due=None, hash="0")

    def mark_read_failed(self, entry: ManifestEntry, failure: Failure) -> None:
        """The last good copy stays. The item stays due, unless a retry would not help."""
        problem = {"counter": failure.counter, "reason": failure.reason, "struck": None}
        due = {"due": None} if failure.lasting else {}
        self._set_if_current(entry, **problem, **due, validators=None)

    def mark_listed_as_failed(self, id: str, volume: str, failure: Failure) -> None:
        problem = {"counter": failure.counter, "reason": failure.reason, "struck": None}
        self._set(id, **problem, volume=volume, url=failure.url, absence=None, file=None)

    def mark_gone(
        self, entry: ManifestEntry, reason: str, run: str, is_absent: bool, give_up: bool
    ) -> None:
        """The item's page answered 404 or 410 in this run."""
        columns: dict[str, object] = {"struck": entry.struck or run, "validators": None}
        if is_absent:
            columns["absence"] = Absence.GONE
        if give_up:
            columns["due"] = None
        self._set_if_current(entry, counter="unretrievable", reason=reason, **columns)

    def mark_absent(self, entry: ManifestEntry, absence: Absence) -> None:
        if entry.hash:
            self._set(entry.id, absence=absence)
        else:
            self.delete(entry.id)

    def mark_removed(self, entry: ManifestEntry) -> None:
        """The index has removed the document. An item that is still listed keeps its entry."""
        if entry.absence == Absence.GONE:
            self._set(entry.id, hash=None, absence=None, replacement=None, due=None)
        else:
            self.delete(entry.id)

    def mark_kept(self, entry: ManifestEntry) -> None:
        """The owner keeps the document. If it is unlisted, it belongs to no volume any more."""
        gone = () if entry.is_listed else ("volume", "key", "listed", "file", *_NO_PROBLEM)
        self._set(entry.id, **dict.fromkeys((*gone, "absence", "replacement", "due")))

    def mark_unindexed(self, id: str) -> None:
        self._set(id, hash=None, preview=None)

    def mark_mended(self, entries: Iterable[ManifestEntry]) -> None:
        """The index has the new URLs of these moved items, but for any that has moved again."""
        with self.changing():
            for entry in entries:
                query = "UPDATE items SET moved = NULL WHERE id = ? AND url = ?"
                self._execute(query, (entry.id, entry.url))

    def identify(self, id: str, hashes: PostHashes, indexed: Document | None = None) -> None:
        """Save which post an item is, and with the index's copy also its URL and date."""
        place = {"url": indexed.url, "time": time_of(indexed)} if indexed else {}
        self._set(id, post=hashes.post, body=hashes.body, **place)

    def attach_page(self, id: str, page: ManifestEntry) -> None:
        """Give a post the page that another entry had, and make it due."""
        place = {name: getattr(page, name) for name in ("key", "volume", "url", "row", "listed")}
        cleared = dict.fromkeys(("absence", "validators", "struck", "counter", "reason"))
        self._set(id, **place, **cleared, due=page.due or PriorityLevel.BACKFILL)

    def detach_page(self, entry: ManifestEntry) -> None:
        """Make a post absent until another page shows it. An unread page's entry is deleted."""
        if entry.post or entry.hash:
            self._set(entry.id, key=None, due=None, absence=Absence.UNLISTED)
        else:
            self.delete(entry.id)

    def clear(self, entries: Iterable[ManifestEntry]) -> None:
        """Keep only hashes of these erased items, by which later listings pass over them."""
        with self.changing():
            for entry in entries:
                blank = {**dict.fromkeys(_CLEARED), "url": "", "erased": ErasureStage.CLEARED}
                if entry.post and entry.listed:  # Its page's number may pass to another post.
                    page = pack(Listed(entry.item.key, entry.url))
                    blank |= {"url": entry.url, "key": entry.key, "listed": page}
                self._set(entry.id, **blank)
        compact(self._database)

    def delete(self, id: str) -> None:
        self._forget_hash(id)
        self._execute("DELETE FROM items WHERE id = ?", (id,))

    def adopt(self, indexed: Mapping[str, str]) -> None:
        """Take over the index's ids and hashes, and have each item that differed read again."""
        with self.changing():
            ours = self.hashes()
            for id in ours.keys() | indexed.keys():
                if ours.get(id) == (hash := indexed.get(id)):
                    continue
                entry = self.entry(id)
                if entry and not hash and (entry.absence or entry.volume is None):
                    self.delete(id)
                else:
                    post = {"post": None} if hash else {}
                    self._set(id, hash=hash, validators=None, draft=None, replacement=None, **post)
                if entry and entry.listed:
                    backfill = PriorityLevel.BACKFILL
                    self.mark_due(id, min(entry.due or backfill, backfill))
                elif entry and entry.volume is not None:
                    self.forget_volume_state(entry.volume)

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

    def fetch_again(self, id: str) -> None:
        self._set(id, validators=None, due=PriorityLevel.REVALIDATION)

    def fetch_all_again(self) -> None:
        """Have every page fetched without a condition, though it may give the same document."""
        self._execute("UPDATE items SET validators = NULL")
        self.revalidate(DateRange(), 1)
        self.forget_volume_states()
        self.forget("index")

    def void_validators(self, *, is_upgrade: bool) -> None:
        """Have every item parsed again. After an upgrade, no change counts as a replacement."""
        draft = "iif(? AND replacement IS NULL, '', NULL)"
        self._execute(f"UPDATE items SET validators = NULL, draft = {draft}", (is_upgrade,))

    def _set(self, id: str, **columns: object) -> None:
        """Set columns of an item, which need not exist yet."""
        if "hash" in columns:
            self._forget_hash(id)
            self._gained += [str(columns["hash"])] if columns["hash"] else []
        if columns:
            self._execute(_upsert(*columns), (id, *columns.values()))

    def _set_if_current(self, entry: ManifestEntry, **columns: object) -> None:
        self._set(entry.id, **self._if_current(entry, columns))

    def _set_draft(self, written: Draft, **columns: object) -> None:
        document = written.document
        if origin := written.origin:
            message_id = document.message_id or None
            columns = self._received(origin, message_id=message_id, replacement=None) | columns
        self._set(document.id, file=None, **columns)

    def _received(self, origin: Origin, **more: object) -> dict[str, object]:
        """The columns that change when a document arrives from this origin."""
        if isinstance(origin, FromListing):
            place = {"volume": origin.volume, "key": origin.key, "row": origin.holder}
            found = {"url": origin.url, "time": origin.time, "listed": None}
            return {**place, **found, **_NO_PROBLEM, **more}
        columns: dict[str, object] = {"due": PriorityLevel.REPLACEMENT, "preview": 1}
        if isinstance(origin, FromPage):
            columns = {"due": None, "preview": None, "moved": None, **_NO_PROBLEM}
            columns |= {"validators": pack(origin.validators), "checked": int(time.time())}
            if origin.awaits_files:
                columns["due"] = PriorityLevel.ATTACHMENT
            if origin.time is not None:
                columns["time"] = origin.time
        return self._if_current(origin.entry, columns | more)

    def _if_current(self, entry: ManifestEntry, columns: dict[str, object]) -> dict[str, object]:
        """Drop the outcome of a fetch if the item was listed otherwise meanwhile, and retry it."""
        if self.is_current(entry):
            return columns
        now = self.entry(entry.id)
        return {"due": now.due or PriorityLevel.NEW} if now and now.listed else {}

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


def confirmed_hashes(path: Path, indexed: Mapping[str, str]) -> dict[str, str]:
    """A manifest's ids and hashes. A damaged or lost one is rebuilt from the index's."""
    with closing(Manifest(path)) as manifest:
        if not (manifest.is_damaged() or manifest.is_blank()):
            return manifest.hashes()
    delete_database(path)
    with closing(Manifest(path)) as manifest:
        manifest.adopt(indexed)
        return manifest.hashes()
