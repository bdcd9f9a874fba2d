"""Decides add, update, unchanged, replace or remove, for every kind of source.

A reported document becomes a draft (`_take`), and gets its keywords in the queue of pending
changes. `BatchWriter` then decides on a batch, sends the writes, and updates the manifest.
Removals and replacements wait for the end of the run (`settle_losses`), which may hold them.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from harvester.spider import Closed, Failure, Found, IndexedFile, Listed, Report, Spider
from harvester.sync.batch_writer import LOOKUP_SIZE, BatchWriter, indexed_documents
from harvester.sync.holds import named_in, to_hold
from harvester.sync.items import (
    Absence,
    DateRange,
    Draft,
    FromListing,
    FromPage,
    FromPreview,
    ManifestEntry,
    Origin,
    VolumeState,
    time_of,
)
from harvester.sync.keeper import DocumentOriginals, OriginalKeeper
from harvester.sync.manifest import Manifest, row_hash
from harvester.sync.outbox import Outbox
from harvester.sync.pending import PendingChanges, Removal
from harvester.sync.posts import PostMatcher
from harvester.sync.results import PlannedStep, RunProblem, RunResult
from harvester.visit import PriorityLevel
from indexer_service.index import Index
from indexer_service.search.disclosure import without_keys_of
from sheaf.document import MAX_BYTES, Document, canonical, checked, content_hash
from sheaf.errors import BadInput, TooLarge
from sheaf.fields import TRUNCATED

_ROOM_FOR_KEYWORDS = 4096


class Aligner:
    """Brings the index and the manifest into line with what one run's spider reports."""

    def __init__(
        self,
        spider: Spider,
        manifest: Manifest,
        index: Index,
        outbox: Outbox,
        result: RunResult,
        keeper: OriginalKeeper,
        *,
        dry_run: bool,
    ) -> None:
        self.keeper = keeper
        self.removes = not (spider.task.replay or keeper.is_reparse)
        """What captures and originals lack may well exist."""
        self.untouched: set[str] = set()
        """The ids that a reparse leaves as they are."""
        self.reparsed = 0
        """The number of indexed documents that a reparse has made again."""
        self._spider, self._manifest, self._index = spider, manifest, index
        self._result, is_replay = result, bool(spider.task.replay)
        self._writer = BatchWriter(
            manifest, index, outbox, result, keeper, is_replay=is_replay, dry_run=dry_run
        )
        self.pending = PendingChanges(self._writer.write)
        self.posts = PostMatcher(spider, manifest) if spider.is_renumbered else None
        self._documents_before = 0
        self._unclaimed: dict[str, int | None] | None = None
        spider.recall, spider.recall_files = self._recall, self._recall_files

    async def begin(self, *, reload: bool) -> None:
        """Prepare the manifest. With `reload`, it first adopts the index's ids and hashes."""
        if reload:
            hashes = dict(await self._index.hashes(self._spider.task.name))
            await asyncio.to_thread(self._manifest.adopt, hashes)
        self._documents_before = self._manifest.count_documents()
        if self.posts:
            await self.posts.learn(self._index)

    def id_of(self, report: Report, key: str) -> str:
        if self.posts and isinstance(report, Listed):
            return self.posts.id_at(key)
        return self._spider.id_of(key)

    def listed(
        self, volume: str, items: Iterable[Listed], due: PriorityLevel, trusted: bool
    ) -> int:
        """Save a listing's rows, and make the new and changed ones due. Gives how many differ."""
        changes = 0
        with self._manifest.changing():
            for item in items:
                id = self.id_of(item, item.key)
                entry = self._manifest.entry(id)
                if id in self.untouched:
                    continue
                if id in self.keeper.erased or (entry and entry.erased):
                    self.keeper.listed_though_erased(id, volume, item)
                if entry and entry.volume is not None and not trusted:
                    continue
                if self.posts and entry and entry.row != row_hash(item):
                    id, entry = self.posts.vacate(entry), None
                changes += self._manifest.mark_listed(id, entry, volume, item, due)
        return changes

    async def found(self, volume: str, found: Found, urgent: bool) -> bool:
        """Take a document that came with its listing. Gives whether it may be new or changed."""
        id_of, document = self._spider.id_of, found.document
        if found.lacks_headers:
            async for indexed in indexed_documents(self._index, [id_of(found.key)]):
                document.hidden |= indexed.hidden
        holder = id_of(found.holder) if found.holder else None
        origin = FromListing(volume, found.key, holder, document.url, time_of(document))
        return await self._take(id_of(found.key), document, origin, urgent)

    async def read(
        self,
        entry: ManifestEntry,
        document: Document,
        validators: Mapping[str, str],
        urgent: bool,
        awaits_files: bool = False,
    ) -> None:
        time = time_of(document) if entry.time is None else None
        await self._take(
            entry.id, document, FromPage(entry, validators, time, awaits_files), urgent
        )

    async def indexed(self, id: str) -> Document | None:
        """The index's copy of a document."""
        return (
            await anext(indexed_documents(self._index, [id]), None)
            if self._manifest.hash_of(id)
            else None
        )

    async def preview(self, entry: ManifestEntry, document: Document) -> None:
        document.preview = True
        self.keeper.offer(entry.id, DocumentOriginals(entry.volume, 0))
        await self._take(entry.id, document, FromPreview(entry), False)

    async def withdraw(self, entry: ManifestEntry) -> None:
        """Remove a preview whose page is missing. Only a page's document outlasts a failure."""
        await self.pending.add(Removal(entry, is_withdrawn_preview=True))

    async def postpone(self, entry: ManifestEntry, document: Document) -> None:
        """Save the date of an item that proved to lie outside the run's dates. It stays due."""
        await self.pending.add(partial(self._manifest.mark_dated, entry, time_of(document)))

    async def not_modified(self, entry: ManifestEntry) -> None:
        await self.pending.add(partial(self._manifest.mark_not_modified, entry))

    async def presume_added(self, entry: ManifestEntry) -> None:
        """Count a new item as added without fetching it, which is enough for a dry run."""
        self._writer.count("added", entry.id, entry.url)
        await self.pending.add(partial(self._manifest.mark_presumed, entry))

    async def read_failed(self, entry: ManifestEntry, failure: Failure) -> None:
        await self.pending.add(partial(self._manifest.mark_read_failed, entry, failure))

    async def listed_as_failed(self, id: str, volume: str, failure: Failure) -> None:
        await self.pending.add(partial(self._manifest.mark_listed_as_failed, id, volume, failure))

    async def gone(self, entry: ManifestEntry, reason: str, is_row_fresh: bool) -> None:
        """Take a 404 or 410. It takes two runs to remove a document, or to give up a new item."""
        again = entry.struck not in (None, self._result.id)
        is_absent = bool(entry.hash and again and is_row_fresh)
        give_up = not entry.hash and (again or entry.due != PriorityLevel.NEW)
        if entry.hash and not is_absent and entry.volume is not None:
            await self.leave_open(entry.volume)
        await self.pending.add(
            partial(self._manifest.mark_gone, entry, reason, self._result.id, is_absent, give_up)
        )

    async def absent(self, ids: Iterable[str], absence: Absence, volume: str | None) -> None:
        """Mark items as missing from the source. `settle_losses` removes their documents."""
        if self.removes:
            await self.pending.add(partial(self._mark_absent, list(ids), absence, volume))

    async def spared(self, unseen: set[str]) -> set[str]:
        """Those of the unseen ids that a listing lacks only because their file has failed."""
        if unseen:
            await self.pending.drain()
        holders = self._manifest.failed_holders(unseen)
        return {id for id, holder in holders.items() if holder not in unseen}

    async def save_file(self, file: IndexedFile) -> None:
        ids = [self._spider.id_of(key) for key in file.keys]
        await self.pending.add(partial(self._manifest.mark_file, ids, file))

    async def save_volume_state(self, volume: str, volume_state: VolumeState) -> None:
        await self.pending.add(partial(self._manifest.save_volume_state, volume, volume_state))

    async def leave_open(self, volume: str) -> None:
        await self.pending.add(partial(self._manifest.reopen_volume, volume))

    async def close(self, closed: Closed) -> None:
        """Unpublish last good copies. Unlike a removal, this is never held."""
        await self.pending.drain()
        id_of = self._spider.id_of
        ids = sorted(self._manifest.under(map(id_of, closed.keys)) - {*map(id_of, closed.current)})
        async for document in indexed_documents(self._index, ids):
            if document.published:
                await self.pending.add(partial(self._manifest.drop_replacement, document.id))
                await self._correct(replace(document, published=False))

    async def mend_urls(self) -> None:
        """Give moved documents their new URLs without fetching them."""
        while entries := self._manifest.moved(LOOKUP_SIZE):
            await self.pending.drain()
            async for document in indexed_documents(self._index, [entry.id for entry in entries]):
                entry = self._manifest.entry(document.id)
                if not entry or entry.id in self.pending.drafts:  # Its page was read meanwhile.
                    continue
                if entry.hash == content_hash(canonical(document)):
                    await self._correct(replace(document, url=entry.url))
                elif document.url != entry.url:  # A rule has altered the index's copy.
                    self._manifest.mark_due(entry.id, entry.due or PriorityLevel.BACKFILL)
            await self.pending.drain()
            self._manifest.mark_mended(entries)

    async def settle_losses(
        self,
        date_range: DateRange,
        pending: Sequence[PlannedStep],
        shown: Sequence[PlannedStep],
        kept: Sequence[PlannedStep],
        *,
        read_all: bool,
    ) -> None:
        """Remove and replace documents, unless they are so many that the owner must confirm it.

        `pending` is what the last run held. The owner has confirmed `shown`, and keeps `kept`.
        """
        await self.pending.drain()
        losses = self._manifest.losses()
        refused = named_in(kept, losses)
        losses = [entry for entry in losses if not (entry.hash and entry.id in refused)]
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
        held += to_hold(losses, self._documents_before, pending, shown, unjudged=len(held))
        waiting = {entry.id for entry in held}
        for entry in (one for one in losses if one.id not in waiting):
            if entry.absence:
                await self.pending.add(Removal(entry))
            else:
                self.keeper.replaced(entry.id)
                await self._correct(replace(self._manifest.replacement(entry.id), url=entry.url))
                await self.pending.add(partial(self._manifest.drop_replacement, entry.id))
        await self.pending.drain()
        self._result.held = len(held)
        urls = {step.id: step.url for step in pending}  # A new manifest lacks them.
        self._result.plan += [
            PlannedStep(
                "held", one.url or urls.get(one.id, one.id), one.id, replaced=not one.absence
            )
            for one in held
        ]

    async def _take(self, id: str, document: Document, origin: Origin, urgent: bool) -> bool:
        """Validate a document, and queue it as a draft unless the index has it already."""
        manifest, made_from = self._manifest, self.keeper.offered(id)
        if self.keeper.is_reparse:
            if id in self.untouched or (made_from and self.keeper.is_outdated(id, made_from)):
                return False
            self.reparsed += bool(made_from and manifest.hash_of(id))
        document.id, document.source = id, self._spider.task.name
        document.kind = document.kind or self._spider.kind
        document = without_keys_of(self._spider.task.address, document)
        try:
            document, cut = checked(document, spare=_ROOM_FOR_KEYWORDS)
        except (BadInput, TooLarge) as error:
            await self.pending.add(partial(manifest.mark_invalid, id, origin, str(error)))
            return False
        if cut:
            reason = f"The text was cut to fit {MAX_BYTES // 1024} KiB."
            self._result.errors.append(RunProblem(document.url, reason))
        elif document.extra.get(TRUNCATED.name) is True:
            reason = "The mail is too large to be read whole, so its text may lack something."
            self._result.errors.append(RunProblem(document.url, reason))
        encoded = canonical(document)
        hash = content_hash(encoded)
        known = manifest.entry(id) if isinstance(origin, FromListing) else origin.entry
        # Keywords follow from the rest, so an equal draft is unchanged without making them.
        if known and known.draft == hash:
            self.keeper.unchanged(document, made_from)
            await self.keeper.make_room()
            if known.erased and isinstance(origin, FromListing):
                await self.pending.add(partial(manifest.mark_still_erased, id, origin.volume))
                return False
            if known.hash and id not in self.pending.drafts:
                await self.pending.add(
                    partial(manifest.mark_unchanged, id, origin, document.message_id)
                )
                return False
        may_replace = bool(known and known.hash and known.draft != "" and not known.preview)
        may_replace &= not self.keeper.is_reparse  # The source has not changed.
        size = max(len(encoded), made_from.size // 4 if made_from else 0)
        draft = Draft(document, size, hash, origin, may_replace, made_from, bool(document.keywords))
        await self.pending.add(draft, urgent)
        return True

    async def _correct(self, document: Document) -> None:
        """Queue a changed copy of a document that did not come from the spider just now."""
        await self.pending.add(Draft(document, len(canonical(document))))

    def _mark_absent(self, ids: list[str], absence: Absence, volume: str | None) -> None:
        if self.posts and volume is not None and absence == Absence.UNLISTED:
            self.posts.reread_rows_like(ids, volume)
        for entry in filter(None, map(self._manifest.entry, ids)):
            if absence != Absence.UNLISTED or entry.volume == volume:  # Else it has only moved.
                self._manifest.mark_absent(entry, absence)

    async def _recall_files(self) -> dict[str, IndexedFile]:
        await self.pending.drain()
        return await asyncio.to_thread(self._manifest.files)

    async def _recall(self, volume: str) -> dict[str, int | None]:
        """The times of a volume's documents by id, and of those that no listing has claimed."""
        if self._unclaimed is None:
            ids = sorted(self._manifest.ids_in(None))
            self._unclaimed = {
                one.id: time_of(one) async for one in indexed_documents(self._index, ids)
            }
        return self._unclaimed | self._manifest.times_in(volume)
