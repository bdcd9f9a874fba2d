"""The only code that decides add, update, unchanged or remove, for every kind of source."""

import asyncio
import hashlib
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from harvester.manifest import Absence, Bounds, Coverage, Entry, Manifest, pack
from harvester.outbox import Outbox
from harvester.results import Problem, RunResult, Step
from harvester.spider import Failure, Found, Listed, Spider
from harvester.visit import Urgency
from harvester.writes import Writes, hash_of
from indexer_service.events import Outcome
from indexer_service.index import Index
from sheaf import dates
from sheaf.document import MAX_BYTES, Document, checked
from sheaf.errors import BadInput, TooLarge

HANDFUL = 5
HELD_SHARE = 0.1
_LOOKUP = 500
_ROOM_FOR_KEYWORDS = 4096
_SOUND = dict.fromkeys(("counter", "reason", "struck", "absence", "held"))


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
        self._writes = Writes(manifest, outbox, result, dry_run)

    async def reload(self) -> None:
        """Believe the index, and read again whatever it holds otherwise than we thought."""
        held = dict(await self._index.hashes(self._spider.task.name))
        await asyncio.to_thread(adopt, self._manifest, held)

    def listed(self, volume: str, items: Iterable[Listed], due: Urgency, trusted: bool) -> int:
        """Note a listing's rows, and make the new and changed ones due. Gives how many differ."""
        changes = 0
        with self._manifest.changing():
            for item in items:
                id = self._spider.id_of(item.key)
                entry = self._manifest.entry(id)
                if entry and entry.volume is not None and not trusted:
                    continue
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
                if (
                    entry
                    and document
                    and id not in self._writes
                    and entry.hash == hash_of(document)
                ):
                    await self._writes.put(replace(document, url=entry.url), {}, urgent=False)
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
        self, entry: Entry, document: Document, validators: Mapping[str, str], urgent: bool
    ) -> None:
        columns = {"validators": pack(validators), "due": None, **_checked_now()}
        columns |= {"moved": None, "preview": None}
        if entry.time is None:
            columns["time"] = time_of(document)
        await self._take(entry.id, document, columns, entry, urgent)

    async def preview(self, entry: Entry, document: Document) -> None:
        document.preview = True
        await self._take(
            entry.id, document, {"due": Urgency.REPLACEMENT, "preview": 1}, entry, False
        )

    async def withdraw(self, entry: Entry) -> None:
        """A preview whose page cannot be had has no last good copy to be."""
        await self._writes.withdraw(entry)

    async def postpone(self, entry: Entry, document: Document) -> None:
        """Only its page could tell that it lies outside this run's bounds. It stays due."""
        await self._writes.settle(entry.id, {"time": time_of(document)}, entry)

    async def unchanged(self, entry: Entry) -> None:
        await self._writes.settle(entry.id, {"due": None, **_checked_now()}, entry)

    async def presume_added(self, entry: Entry) -> None:
        """A dry run need not fetch a new item to know what would become of it."""
        self._writes.count("added", entry.id, entry.url)
        await self._writes.settle(entry.id, {"due": None, "hash": "0"}, entry)

    async def failed(self, id: str, failure: Failure, volume: str, entry: Entry | None) -> None:
        """The last good copy stays."""
        columns: dict[str, Any] = {
            "counter": failure.counter,
            "reason": failure.reason,
            "struck": None,
        }
        if not entry:
            columns |= {"volume": volume, "url": failure.url, "absence": None, "held": None}
        elif failure.lasting:
            columns |= {"due": None, "validators": None}
        else:
            columns |= {"validators": None}
        await self._writes.settle(id, columns, entry)

    async def gone(self, entry: Entry, reason: str, is_row_fresh: bool) -> None:
        """404 or 410. It takes two runs to remove a document, or to give up on a new post."""
        columns: dict[str, Any] = {"counter": "unretrievable", "reason": reason, "validators": None}
        again = entry.struck not in (None, self._result.id)
        if not entry.struck:
            columns["struck"] = self._result.id
        if entry.hash and again and is_row_fresh:
            columns["absence"] = Absence.GONE
        elif entry.hash and entry.volume is not None:
            await self.leave_open(entry.volume)
        elif not entry.hash and (again or entry.due != Urgency.NEW):
            columns["due"] = None
        await self._writes.settle(entry.id, columns, entry)

    async def spared(self, unseen: set[str]) -> set[str]:
        """Those that a listing lacks because it could not use the file that held them."""
        if unseen:
            await self._outbox.drain()
        holders = self._manifest.failed_holders(unseen)
        return {id for id, holder in holders.items() if holder not in unseen}

    async def absent(self, ids: Iterable[str], absence: Absence, volume: str | None) -> None:
        def mark(ids: list[str], _: Outcome) -> None:
            for entry in filter(None, map(self._manifest.entry, ids)):
                if absence == Absence.UNLISTED and entry.volume != volume:
                    continue  # It has moved to another.
                if entry.hash:
                    self._manifest.save(entry.id, absence=absence)
                else:
                    self._manifest.delete(entry.id)

        await self._outbox.send(None, partial(mark, list(ids)), urgent=False)

    async def cover(self, volume: str, coverage: Coverage) -> None:
        """Takes effect once all that was reported before it is confirmed."""
        await self._outbox.send(None, lambda _: self._manifest.cover(volume, coverage), False)

    async def leave_open(self, volume: str) -> None:
        """The next run lists the volume again, from its last checkpoint."""

        def reopen(_: Outcome) -> None:
            known = self._manifest.coverage(volume)
            self._manifest.cover(volume, Coverage(None, None, known.state if known else ""))

        await self._outbox.send(None, reopen, urgent=False)

    async def settled(self) -> None:
        """Wait until the manifest reflects all that has been reported so far."""
        await self._outbox.drain()

    async def remove(self, bounds: Bounds, *, confirmed: bool) -> None:
        """Remove what is absent, unless it is so much that someone should look first."""
        await self._outbox.drain()
        agreed = self._manifest.absent(bounds, held=True)
        doubted = self._manifest.absent(bounds, held=False)
        if not confirmed:
            agreed, doubted = [], agreed + doubted
        documents = self._manifest.count_documents() if doubted else 0
        if len(doubted) < documents and len(doubted) <= max(HANDFUL, documents * HELD_SHARE):
            agreed, doubted = agreed + doubted, []
        with self._manifest.changing():
            for entry in doubted:
                self._manifest.save(entry.id, held=1)
        self._result.held = len(doubted)
        self._result.plan += [Step("held", entry.url or entry.id) for entry in doubted]
        for entry in agreed:
            await self._writes.remove(entry)
        await self._outbox.drain()

    async def _take(
        self, id: str, document: Document, columns: dict[str, Any], read: Entry | None, urgent: bool
    ) -> bool:
        document.id, document.source = id, self._spider.task.name
        document.kind = document.kind or self._spider.kind
        try:
            document, cut = checked(document, spare=_ROOM_FOR_KEYWORDS)
        except (BadInput, TooLarge) as error:
            problem = {"counter": "does_not_validate", "reason": str(error), "validators": None}
            await self._writes.settle(id, columns | problem | {"draft": None}, read)
            return False
        if cut:
            reason = f"The text was cut to fit {MAX_BYTES // 1024} KiB."
            self._result.errors.append(Problem(document.url, reason))
        # Keywords follow from the rest, so an equal draft needs none to be known as unchanged.
        draft = hash_of(document)
        columns["message_id"] = document.message_id or None
        known = read or self._manifest.entry(id)
        if known and known.hash and known.draft == draft and id not in self._writes:
            await self._writes.settle(id, columns, read)
            return False
        await self._writes.put(document, columns, urgent, read, draft)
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
                manifest.save(id, hash=held.get(id), validators=None, draft=None)
            if entry and entry.listed:
                manifest.save(id, due=min(entry.due or Urgency.BACKFILL, Urgency.BACKFILL))
            elif entry and entry.volume is not None:
                manifest.uncover(entry.volume)


def time_of(document: Document) -> int | None:
    with suppress(ValueError, OverflowError):
        return dates.timestamp(document.date or "")
    return None


def _news(entry: Entry | None, volume: str, item: Listed, due: Urgency) -> dict[str, Any]:
    """The columns that a listing's row changes."""
    row = hashlib.sha256(item.row.encode(errors="replace")).hexdigest()[:24]
    if (
        entry
        and entry.is_listed
        and (entry.volume, entry.url, entry.row) == (volume, item.url, row)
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
