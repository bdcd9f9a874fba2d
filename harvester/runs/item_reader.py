"""Has a spider read listed items or their previews, and hands the documents to the aligner."""

from collections import Counter
from collections.abc import Mapping

from harvester.fetch.replay import NotCaptured, ReplayFetcher
from harvester.runs.attachments import AttachmentStage, page_validators
from harvester.runs.capture_search import CaptureSearch
from harvester.runs.crawler import Crawler
from harvester.spider import Failure, Mismatch, Spider, Volume
from harvester.sync.aligner import Aligner
from harvester.sync.items import DateRange, ManifestEntry, time_of
from harvester.sync.keeper import DocumentOriginals
from harvester.sync.manifest import Manifest, unpack
from harvester.sync.posts import PostMatcher
from harvester.visit import (
    Disallowed,
    Fetcher,
    Gone,
    HostDown,
    PriorityLevel,
    RequestPriority,
    Unchanged,
    Visit,
)
from sheaf.document import Document

MAX_FAILURES_IN_A_ROW = 100
_MAX_FRUITLESS_RELISTS = 3
_MIN_PREVIEWS = 3


class ItemReader:
    """Where a page disagrees with its listing, it has the crawler list the volume again."""

    def __init__(
        self,
        crawler: Crawler,
        spider: Spider,
        fetcher: Fetcher,
        manifest: Manifest,
        aligner: Aligner,
        date_range: DateRange,
        files: AttachmentStage,
    ) -> None:
        self._crawler, self._spider, self._fetcher = crawler, spider, fetcher
        self._manifest, self._aligner, self._keeper = manifest, aligner, aligner.keeper
        self._date_range, self._files = date_range, files
        self._search = (
            CaptureSearch(spider, fetcher, aligner.keeper)
            if isinstance(fetcher, ReplayFetcher)
            else None
        )
        self._attempts: dict[str, int] = {}
        self._odd_pages: Counter[str] = Counter()
        self._failures_in_a_row = 0
        self.has_fresh_failures = False
        """An item failed that had not failed before."""

    async def read(self, id: str, priority: RequestPriority, *, dry_run: bool = False) -> None:
        """Fetch an item if it is due, at most once for each row that it is listed with."""
        entry = self._manifest.entry(id)
        is_due = entry and entry.due and entry.listed and entry.is_listed
        is_last = priority.level == PriorityLevel.ATTACHMENT
        if entry and is_due and is_last and (post := self._files.resume(entry)):
            await self._with_files(entry, post, {}, priority)
            return
        if not (entry and is_due and self._is_first_attempt(entry)):
            return
        if id in self._aligner.untouched:
            await self._aligner.not_modified(entry)
            return
        self._crawler.done += 1
        item, posts = entry.item, self._aligner.posts
        # Where pages are renumbered, only a new page itself tells whether its post is new.
        may_be_known = (
            dry_run and posts and (posts.shifted or self._manifest.has_unlisted_documents())
        )
        if dry_run and not (entry.hash or entry.counter or may_be_known):
            await self._aligner.presume_added(entry)
            return
        recording = self._keeper.item_recording(self._fetcher)
        validators = page_validators(unpack(entry.validators))
        with Visit(recording, priority, validators, self._keeper.keeps) as visit:
            try:
                if self._search:
                    volume = next(
                        (one for one in self._crawler.volumes if one.key == entry.volume), None
                    )
                    document = await self._search.read(id, item, volume, visit, recording)
                else:
                    document = await self._spider.read(item, visit)
            except NotCaptured as error:
                if self._keeper.is_reparse and entry.struck and not entry.hash:
                    await self._aligner.gone(entry, f"The host lacked {entry.url}.", False)
                else:
                    await self._aligner.read_failed(entry, Failure(entry.url, str(error)))
                return
            except Unchanged:
                await self._aligner.not_modified(entry)
                return
            except Gone as error:
                await self._item_gone(entry, error, priority)
                return
            except Mismatch as mismatch:
                if not await self._row_stands(entry, priority):
                    await self._try_new_row(entry, priority)
                    return
                document = mismatch.document
            except Exception as error:
                self._keeper.unparsed(entry.id, entry.volume, recording)
                await self._item_failed(entry, error)
                return
        self._failures_in_a_row = 0
        if posts and not (entry := await self._match(posts, entry, document, priority)):
            return
        if entry.time is None and time_of(document) not in self._date_range:
            await self._aligner.postpone(entry, document)
            return
        self._crawler.on_document(document)
        made_from = DocumentOriginals(entry.volume, recording.time, "", recording.pages, visit.mail)
        self._keeper.offer(entry.id, made_from)
        if document.attachments:
            await self._with_files(entry, document, visit.validators, priority)
            return
        await self._aligner.read(
            entry, document, visit.validators, priority.level == PriorityLevel.KICK
        )

    async def previews(self, volume: Volume, ids: list[str]) -> set[str]:
        """Index previews for those of the items that have no document yet. Gives their ids."""
        entries = {entry.id: entry for entry in self._manifest.listed_in(volume.key)}
        wanted = {
            id
            for id in ids
            if not (entries[id].hash or entries[id].counter or id in self._attempts)
            and self._fetcher.allows(entries[id].url)
        }
        if len(wanted) < _MIN_PREVIEWS or volume.key in self._crawler.problems:
            return set()
        recording = self._keeper.listing_recording(self._fetcher, volume)
        with Visit(recording, RequestPriority(PriorityLevel.BACKFILL)) as visit:
            try:
                # All rows take part, or a mail could be paired with its duplicate's row.
                items = [entry.item for entry in entries.values()]
                previews = await self._spider.previews(volume, items, visit)
            except Exception as error:
                await self._keeper.conclude(recording, volume, is_sound=False)
                await self._crawler.failure(error, volume.bulk_url)
                return set()  # Nothing is lost: the pages are read instead.
        await self._keeper.conclude(recording, volume, is_sound=True)
        documents = {self._spider.id_of(found.key): found.document for found in previews}
        previewed = [id for id in ids if id in wanted and id in documents]
        for id in previewed:
            await self._aligner.preview(entries[id], documents[id])
        self._crawler.done += len(previewed)
        return set(previewed)

    def allow_retry(self, ids: list[str]) -> None:
        for id in ids:
            self._attempts.pop(id, None)

    async def _with_files(
        self,
        entry: ManifestEntry,
        post: Document,
        validators: Mapping[str, str],
        priority: RequestPriority,
    ) -> None:
        """Index a post with its attachments. Those on a host wait until all pages are read."""
        is_last = priority.level == PriorityLevel.ATTACHMENT
        fetches = is_last or self._crawler.is_replay or self._spider.task.is_local
        saved = unpack(entry.validators)
        done = await self._files.complete(entry.id, post, validators, saved, fetches=fetches)
        is_urgent = priority.level == PriorityLevel.KICK
        await self._aligner.read(entry, done.document, done.validators, is_urgent, done.is_waiting)
        if done.is_waiting and not fetches:
            self._files.put_off(entry, post)
        elif done.is_waiting:
            await self._crawler.index(
                RequestPriority(PriorityLevel.KICK)
            )  # Is it this file, or the host?

    async def _match(
        self, posts: PostMatcher, page: ManifestEntry, document: Document, priority: RequestPriority
    ) -> ManifestEntry | None:
        """The entry of the post that a page shows. None if that cannot be told in this run."""
        left = []
        for rival in posts.rivals(page, document):
            with Visit(self._fetcher, priority) as visit:
                try:
                    if posts.stays(rival, await self._spider.read(rival.item, visit), document):
                        continue
                except Gone:
                    pass
                except Exception as error:
                    await self._item_failed(page, error)
                    return None
            left.append(rival)
        async with self._crawler.locks[page.volume or ""]:
            now = self._manifest.entry_with(page.key or "")
            if not (now and now.is_listed and (now.url, now.row) == (page.url, page.row)):
                return None
            entry = posts.match(now, document, left)
        self._is_first_attempt(entry)
        if posts.shifted and entry.id != page.id:
            self._crawler.news += 1
            await self._crawler.relist_others(entry.volume or "")
        return entry

    def _is_first_attempt(self, entry: ManifestEntry) -> bool:
        attempt = hash((entry.url, entry.row))
        is_first = self._attempts.get(entry.id) != attempt
        self._attempts[entry.id] = attempt
        return is_first

    async def _row_stands(self, entry: ManifestEntry, priority: RequestPriority) -> bool:
        """List the item's volume again. Gives whether its row is unchanged, so no rebuild ran."""
        volume = next((one for one in self._crawler.volumes if one.key == entry.volume), None)
        if not volume:
            return False
        if (
            self._manifest.is_current(entry)
            and self._odd_pages[volume.key] < _MAX_FRUITLESS_RELISTS
        ):
            await self._crawler.listing(volume, priority, PriorityLevel.BACKFILL, anew=True)
        stands = volume.key not in self._crawler.problems and self._manifest.is_current(entry)
        self._odd_pages[volume.key] += stands
        return stands

    async def _try_new_row(self, entry: ManifestEntry, priority: RequestPriority) -> None:
        if self._manifest.is_current(entry):
            reason = f"{entry.url} is not what its listing says, and that could not be read again."
            await self._aligner.read_failed(entry, Failure(entry.url, reason))
        else:
            await self.read(entry.id, priority)

    async def _item_gone(
        self, entry: ManifestEntry, error: Gone, priority: RequestPriority
    ) -> None:
        """Take an item's 404. Renumbering causes those too, so removal needs a sound listing."""
        if entry.preview and not await self._row_stands(entry, priority):
            await self._try_new_row(entry, priority)
        else:
            entry = await self._without_preview(entry)
            await self._aligner.gone(entry, str(error), entry.volume in self._crawler.sound)

    async def _without_preview(self, entry: ManifestEntry) -> ManifestEntry:
        if not entry.preview:
            return entry
        await self._aligner.withdraw(entry)
        return entry._replace(hash=None, preview=None)

    async def _item_failed(self, entry: ManifestEntry, error: Exception) -> None:
        if isinstance(error, Disallowed):
            entry = await self._without_preview(entry)
        failure = await self._crawler.failure(error, entry.url)
        await self._aligner.read_failed(entry, failure)
        # Items that failed before do not count, or they could block the rest for ever.
        if not (entry.counter or failure.lasting or isinstance(error, Disallowed)):
            self._failures_in_a_row += 1
            self.has_fresh_failures = True
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise HostDown(f"{MAX_FAILURES_IN_A_ROW} items failed in a row. The last: {error}")
