"""The only code that decides add, update, unchanged or remove, for every kind of source."""

import asyncio
import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harvester.spider import Closed, Failure, Found, Listed, Report, Spider
from harvester.sync.holds import named_in, to_hold
from harvester.sync.manifest import Absence, DateRange, Manifest, ManifestEntry, VolumeState, pack
from harvester.sync.outbox import Outbox
from harvester.sync.pending import PendingWrites, hash_of
from harvester.sync.posts import PostMatcher
from harvester.sync.results import PlannedStep, RunProblem, RunResult
from harvester.visit import PriorityLevel
from indexer_service.events import Outcome
from indexer_service.index import Index
from indexer_service.search.disclosure import without_keys_of
from sheaf import dates
from sheaf.database import delete_database
from sheaf.document import MAX_BYTES, Document, checked
from sheaf.errors import BadInput, TooLarge

_LOOKUP = 500
_ROOM_FOR_KEYWORDS = 4096
_SOUND = dict.fromkeys(("counter", "reason", "struck", "absence", "erased"))


class Aligner:
    def __init__(
        self,
        spider: Spider,
        manifest: Manifest,
        index: Index,
        outbox: Outbox,
        result: RunResult,
        *,
        dry_run: bool,
    ) -> None:
        self._spider = spider
        self._manifest = manifest
        self._index = index
        self._outbox = outbox
        self._result = result
        self._pending = PendingWrites(manifest, outbox, result, dry_run)
        self.posts = PostMatcher(spider, manifest) if spider.is_renumbered else None
        self._documents = 0
        """How many the source had before this run."""
        self._unclaimed: dict[str, int | None] | None = None
        spider.recall = self._recall

    async def begin(self) -> None:
        self._documents = self._manifest.count_documents()
        if self.posts:
            await self.posts.learn(self._index)

    def id_of(self, report: Report, key: str) -> str:
        if self.posts and isinstance(report, Listed):
            return self.posts.id_at(key)
        return self._spider.id_of(key)

    async def reload(self) -> None:
        """Believe the index, and read again whatever it holds otherwise than we thought."""
        held = dict(await self._index.hashes(self._spider.task.name))
        await asyncio.to_thread(adopt, self._manifest, held)

    def listed(
        self, volume: str, items: Iterable[Listed], due: PriorityLevel, trusted: bool
    ) -> int:
        """Note a listing's rows, and make the new and changed ones due. Gives how many differ."""
        changes = 0
        with self._manifest.changing():
            for item in items:
                id = self.id_of(item, item.key)
                entry = self._manifest.entry(id)
                if entry and entry.volume is not None and not trusted:
                    continue
                if self.posts and entry and entry.row != _row_of(item):
                    id, entry = self.posts.vacate(entry), None
                if columns := _news(entry, volume, item, due):
                    self._manifest.save(id, **columns)
                    changes += 1
        return changes

    async def mend_urls(self) -> None:
        """Give moved documents their new URLs without fetching them."""
        while entries := self._manifest.moved(_LOOKUP):
            await self._outbox.drain()
            documents = {
                one.id: one for one in await self._index.documents([e.id for e in entries])
            }
            for id in (entry.id for entry in entries):
                entry, document = self._manifest.entry(id), documents.get(id)
                # Unless its page has been read meanwhile.
                if not (entry and document) or id in self._pending:
                    continue
                if entry.hash == hash_of(document):
                    await self._pending.put(replace(document, url=entry.url), {}, urgent=False)
                elif document.url != entry.url:  # A rule has altered the index's copy.
                    self._manifest.save(id, due=entry.due or PriorityLevel.BACKFILL)
            await self._outbox.drain()
            with self._manifest.changing():
                for entry in entries:
                    if (now := self._manifest.entry(entry.id)) and now.url == entry.url:
                        self._manifest.save(entry.id, moved=None)

    async def found(self, volume: str, found: Found, urgent: bool) -> bool:
        """Take a document that came with its listing. Gives whether it is news."""
        id, document = self._spider.id_of(found.key), found.document
        columns = {"volume": volume, "url": document.url, "time": time_of(document), "listed": None}
        columns["row"] = self._spider.id_of(found.holder) if found.holder else None
        return await self._take(id, document, {**columns, "key": found.key, **_SOUND}, None, urgent)

    async def read(
        self, entry: ManifestEntry, document: Document, validators: Mapping[str, str], urgent: bool
    ) -> None:
        columns = {"validators": pack(validators), "due": None, **_checked_now()}
        columns |= {"moved": None, "preview": None}
        if entry.time is None:
            columns["time"] = time_of(document)
        await self._take(entry.id, document, columns, entry, urgent)

    async def preview(self, entry: ManifestEntry, document: Document) -> None:
        document.preview = True
        await self._take(
            entry.id, document, {"due": PriorityLevel.REPLACEMENT, "preview": 1}, entry, False
        )

    async def withdraw(self, entry: ManifestEntry) -> None:
        """A preview whose page cannot be had has no last good copy to be."""
        await self._pending.withdraw(entry)

    async def postpone(self, entry: ManifestEntry, document: Document) -> None:
        """Only its page could tell that it lies outside this run's bounds. It stays due."""
        await self._pending.settle(entry.id, {"time": time_of(document)}, entry)

    async def unchanged(self, entry: ManifestEntry) -> None:
        await self._pending.settle(entry.id, {"due": None, **_checked_now()}, entry)

    async def presume_added(self, entry: ManifestEntry) -> None:
        """A dry run need not fetch a new item to know what would become of it."""
        self._pending.count("added", entry.id, entry.url)
        await self._pending.settle(entry.id, {"due": None, "hash": "0"}, entry)

    async def failed(
        self, id: str, failure: Failure, volume: str, entry: ManifestEntry | None
    ) -> None:
        """The last good copy stays."""
        columns: dict[str, Any] = {
            "counter": failure.counter,
            "reason": failure.reason,
            "struck": None,
        }
        if not entry:
            columns |= {"volume": volume, "url": failure.url, "absence": None}
        elif failure.lasting:
            columns |= {"due": None, "validators": None}
        else:
            columns |= {"validators": None}
        await self._pending.settle(id, columns, entry)

    async def gone(self, entry: ManifestEntry, reason: str, is_row_fresh: bool) -> None:
        """404 or 410. It takes two runs to remove a document, or to give up on a new post."""
        columns: dict[str, Any] = {"counter": "unretrievable", "reason": reason, "validators": None}
        again = entry.struck not in (None, self._result.id)
        if not entry.struck:
            columns["struck"] = self._result.id
        if entry.hash and again and is_row_fresh:
            columns["absence"] = Absence.GONE
        elif entry.hash and entry.volume is not None:
            await self.leave_open(entry.volume)
        elif not entry.hash and (again or entry.due != PriorityLevel.NEW):
            columns["due"] = None
        await self._pending.settle(entry.id, columns, entry)

    async def close(self, closed: Closed) -> None:
        """Unpublish last good copies. Unlike a removal, this is never held."""
        await self._outbox.drain()
        id_of = self._spider.id_of
        ids = sorted(self._manifest.under(map(id_of, closed.keys)) - {*map(id_of, closed.current)})
        for start in range(0, len(ids), _LOOKUP):
            for document in await self._index.documents(ids[start : start + _LOOKUP]):
                if document.published:
                    closed_copy = replace(document, published=False)
                    await self._pending.put(closed_copy, {"replacement": None}, urgent=False)

    async def _recall(self, volume: str) -> dict[str, int | None]:
        """With those that only the index knows of, as after the loss of the manifest."""
        if self._unclaimed is None:
            ids, times = sorted(self._manifest.ids_in(None)), dict[str, int | None]()
            for start in range(0, len(ids), _LOOKUP):
                documents = await self._index.documents(ids[start : start + _LOOKUP])
                times |= {document.id: time_of(document) for document in documents}
            self._unclaimed = times
        return self._unclaimed | self._manifest.times_in(volume)

    async def spared(self, unseen: set[str]) -> set[str]:
        """Those that a listing lacks because it could not use the file that held them."""
        if unseen:
            await self._outbox.drain()
        holders = self._manifest.failed_holders(unseen)
        return {id for id, holder in holders.items() if holder not in unseen}

    async def absent(self, ids: Iterable[str], absence: Absence, volume: str | None) -> None:
        def mark(ids: list[str], _: Outcome) -> None:
            if self.posts and volume is not None and absence == Absence.UNLISTED:
                self._manifest.doubt_rows_like(ids, volume)  # They may have moved there.
            for entry in filter(None, map(self._manifest.entry, ids)):
                if absence == Absence.UNLISTED and entry.volume != volume:
                    continue  # It has moved to another.
                if entry.hash:
                    self._manifest.save(entry.id, absence=absence)
                else:
                    self._manifest.delete(entry.id)

        await self._outbox.send(None, partial(mark, list(ids)), urgent=False)

    async def save_volume_state(self, volume: str, volume_state: VolumeState) -> None:
        """Takes effect once all that was reported before it is confirmed."""
        await self._outbox.send(
            None, lambda _: self._manifest.save_volume_state(volume, volume_state), False
        )

    async def leave_open(self, volume: str) -> None:
        """The next run lists the volume again, from its last checkpoint."""

        def reopen(_: Outcome) -> None:
            known = self._manifest.volume_state(volume)
            self._manifest.save_volume_state(
                volume, VolumeState(None, None, known.state if known else "")
            )

        await self._outbox.send(None, reopen, urgent=False)

    async def settled(self) -> None:
        """Wait until the manifest reflects all that has been reported so far."""
        await self._outbox.drain()

    async def settle_losses(
        self,
        date_range: DateRange,
        pending: Sequence[PlannedStep],
        shown: Sequence[PlannedStep],
        *,
        read_all: bool,
    ) -> None:
        """Remove and replace documents, unless they are so many that someone should look first.

        `pending` is what the last run held, and `shown` what the owner has confirmed.
        """
        await self._outbox.drain()
        losses = self._manifest.losses()
        unsure = {entry.id for entry in losses if entry.time not in date_range}
        if self.posts:
            unsure |= self.posts.unaccounted(losses, read_all=read_all)
        # What this run could not judge stays as it was: held, or left for a later run.
        unclaimed = self._manifest.ids_in(None).intersection(step.id for step in pending)
        unlisted = filter(None, map(self._manifest.entry, unclaimed))
        unjudged = [entry._replace(absence=Absence.UNLISTED) for entry in unlisted]
        unjudged += [entry for entry in losses if entry.id in unsure]
        was_held = named_in(pending, unjudged)
        held = [entry for entry in unjudged if entry.hash and entry.id in was_held]
        losses = [entry for entry in losses if entry.id not in unsure]
        with self._manifest.changing():
            for entry in losses:
                if not entry.hash:
                    self._manifest.delete(entry.id)
        losses = [entry for entry in losses if entry.hash]
        held += to_hold(losses, self._documents, pending, shown, unjudged=len(held))
        kept = {entry.id for entry in held}
        for entry in losses:
            if entry.id not in kept:
                await (self._pending.remove(entry) if entry.absence else self._replace(entry))
        await self._outbox.drain()
        self._result.held = len(held)
        urls = {step.id: step.url for step in pending}  # A new manifest lacks them.
        self._result.plan += [
            PlannedStep(
                "held", one.url or urls.get(one.id, one.id), one.id, replaced=not one.absence
            )
            for one in held
        ]

    async def _replace(self, entry: ManifestEntry) -> None:
        document = replace(self._manifest.replacement(entry.id), url=entry.url)
        await self._pending.put(document, {"replacement": None}, urgent=False)

    async def _take(
        self,
        id: str,
        document: Document,
        columns: dict[str, Any],
        read: ManifestEntry | None,
        urgent: bool,
    ) -> bool:
        document.id, document.source = id, self._spider.task.name
        document.kind = document.kind or self._spider.kind
        document = without_keys_of(self._spider.task.address, document)
        try:
            document, cut = checked(document, spare=_ROOM_FOR_KEYWORDS)
        except (BadInput, TooLarge) as error:
            problem = {"counter": "does_not_validate", "reason": str(error), "validators": None}
            await self._pending.settle(id, columns | problem | {"draft": None}, read)
            return False
        if cut:
            reason = f"The text was cut to fit {MAX_BYTES // 1024} KiB."
            self._result.errors.append(RunProblem(document.url, reason))
        elif document.extra.get("truncated") is True:
            reason = "The mail is too large to be read whole, so its text may lack something."
            self._result.errors.append(RunProblem(document.url, reason))
        # Keywords follow from the rest, so an equal draft needs none to be known as unchanged.
        draft = hash_of(document)
        columns |= {"message_id": document.message_id or None, "replacement": None}
        known = read or self._manifest.entry(id)
        if known and known.erased and known.draft == draft and not read:
            await self._pending.settle(id, {"volume": columns["volume"], "absence": None}, None)
            return False
        if known and known.hash and known.draft == draft and id not in self._pending:
            await self._pending.settle(id, columns, read)
            return False
        compares = bool(known and known.hash and known.draft != "" and not known.preview)
        await self._pending.put(document, columns, urgent, read, draft, compares=compares)
        return True


def adopt(manifest: Manifest, held: Mapping[str, str]) -> None:
    """Make a manifest agree with the ids and hashes that an index holds."""
    with manifest.changing():
        ours = manifest.hashes()
        for id in ours.keys() | held.keys():
            if ours.get(id) == held.get(id):
                continue
            entry = manifest.entry(id)
            if entry and id not in held and (entry.absence or entry.volume is None):
                manifest.delete(id)
            else:
                manifest.save(id, hash=held.get(id), validators=None, draft=None, replacement=None)
                if id in held:
                    manifest.save(id, post=None)
            if entry and entry.listed:
                manifest.save(
                    id, due=min(entry.due or PriorityLevel.BACKFILL, PriorityLevel.BACKFILL)
                )
            elif entry and entry.volume is not None:
                manifest.forget_volume_state(entry.volume)


def confirmed_hashes(path: Path, held: Mapping[str, str]) -> dict[str, str]:
    """A manifest's ids and hashes. A damaged or lost one starts again from the index's."""
    with closing(Manifest(path)) as manifest:
        if not (manifest.is_damaged() or manifest.is_blank()):
            return manifest.hashes()
    delete_database(path)
    with closing(Manifest(path)) as manifest:
        adopt(manifest, held)
        return manifest.hashes()


def time_of(document: Document) -> int | None:
    with suppress(ValueError, OverflowError):
        return dates.timestamp(document.date or "")
    return None


def _row_of(item: Listed) -> str:
    return hashlib.sha256(item.row.encode(errors="replace")).hexdigest()[:24]


def _news(
    entry: ManifestEntry | None, volume: str, item: Listed, due: PriorityLevel
) -> dict[str, Any]:
    """The columns that a listing's row changes."""
    row = _row_of(item)
    if (
        entry
        and entry.is_listed
        and (entry.volume, entry.row) == (volume, row)
        and (entry.url == item.url or (entry.erased and not entry.url))
    ):
        return {}
    columns = {"volume": volume, "url": item.url, "time": item.time, "row": row, **_SOUND}
    columns |= {"listed": pack(item), "key": item.key, "validators": None}
    if entry and item.time is None:
        del columns["time"]
    if entry and entry.hash and entry.url not in ("", item.url):
        columns["moved"] = 1
    if not entry or not entry.hash or entry.row != row or entry.struck:
        columns["due"] = due
    return columns


def _checked_now() -> dict[str, Any]:
    return {"checked": int(time.time()), **_SOUND}
