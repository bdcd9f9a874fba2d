"""A task's record of each item of its source, and of the hash that the index confirmed for it.

It is a cache, which a run can rebuild. Only the named transitions of `Manifest` change an item.
"""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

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
    time_of,
)
from harvester.sync.manifest_database import IS_LISTED, ManifestDatabase
from harvester.visit import PriorityLevel
from sheaf.database import compact, delete_database, transaction
from sheaf.document import Document, add_hashes, canonical

_CLEARED = (
    *("key", "listed", "hash", "validators", "due", "struck", "counter", "reason", "moved"),
    *("message_id", "preview", "replacement", "file"),
)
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


class Manifest(ManifestDatabase):
    """A transition that takes the entry of a fetched item goes through `_set_if_current`."""

    def __init__(self, path: Path | None, *, scratch: bool = False) -> None:
        super().__init__(path, scratch=scratch)
        self._gained: list[str] = []
        self._lost: list[str] = []

    @contextmanager
    def changing(self) -> Iterator[None]:
        """A transaction that also updates the digest. Every change to a hash must be in one."""
        self._gained, self._lost = [], []
        with transaction(self._database):
            yield
            if self._gained or self._lost:
                self.note("digest", add_hashes([self.digest, *self._gained], minus=self._lost))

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
            f"listed IS NOT NULL AND coalesce(due, erased) IS NULL AND {IS_LISTED} AND "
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

    def _forget_hash(self, id: str) -> None:
        self._lost += filter(None, [self.hash_of(id)])


def confirmed_hashes(path: Path, indexed: Mapping[str, str]) -> dict[str, str]:
    """A manifest's ids and hashes. A damaged or lost one is rebuilt from the index's."""
    with closing(Manifest(path)) as manifest:
        if not (manifest.is_damaged() or manifest.is_blank()):
            return manifest.hashes()
    delete_database(path)
    with closing(Manifest(path)) as manifest:
        manifest.adopt(indexed)
        return manifest.hashes()
