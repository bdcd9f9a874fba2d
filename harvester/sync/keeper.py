"""Keeps the originals of one run, in step with what the index confirms."""

import asyncio
import re
import tempfile
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

from msgspec.structs import replace

from harvester.fetch.kept import KeptPage, PageRecording, key_of
from harvester.spider import Listed, Volume
from harvester.sync.traces import Traces, url_trace
from harvester.visit import Fetcher, Page
from indexer_service.storage.originals import Original, OriginalLost, OriginalStore
from indexer_service.storage.publishing import publish
from sheaf.document import Document
from sheaf.errors import Unavailable

PARTLY, WHOLLY = 1, 2
"""How much of a document was erased."""
SET_ASIDE = "~"
"""Precedes the id in the originals of a replacement that is not yet in the index."""
_MAX_WAITING_BYTES = 4 * 2**20
_BYTES_A_WRITE = 2000
_SHARED = "source = ?1 AND volume IS ?2 AND document = ''"
_HAS_TWIN = (
    "EXISTS (SELECT 1 FROM originals AS twin WHERE twin.key = originals.key AND twin.source = ?1 "
    "AND twin.document = '' AND {})"
)
_ADD_URL = "urls = iif(instr(urls, excluded.urls), urls, urls || excluded.urls)"


class DocumentOriginals(NamedTuple):
    """What a document was made from."""

    volume: str | None
    time: float
    """When that was fetched."""
    key: str = ""
    """Set for a document that came with its listing."""
    pages: Collection[KeptPage] = ()
    mail: bytes = b""

    @property
    def size(self) -> int:
        return len(self.mail) + sum(len(page.body) for _, page in self.pages)


class OriginalKeeper:
    def __init__(
        self, store: OriginalStore, source: str, *, keeps: bool, is_dry: bool, is_reparse: bool
    ) -> None:
        self._store, self._source, self.is_reparse = store, source, is_reparse
        self.keeps = keeps and not is_dry
        # What was kept before the setting was turned off must still follow its documents.
        self._follows = self.keeps or (store.has(source) and not is_dry)
        self._writes: list[Callable[[], object]] = []
        self._after_removals: list[Callable[[], object]] = []
        self._offers: dict[str, DocumentOriginals] = {}
        self._bytes = 0
        self._saving = asyncio.Lock()
        self._publishing: Future[None] | None = None
        self.erased = store.erased_in(source)
        """By id: whether a document was erased `PARTLY` or `WHOLLY`."""
        query = "SELECT substr(id, 2) FROM documents WHERE id > ? AND +source = ?"
        self._set_aside = {id for (id,) in store.rows(query, SET_ASIDE, source)}

    @property
    def identity(self) -> str:
        """Changes when the store is made anew. Empty if nothing is kept."""
        return self._store.identity if self.keeps else ""

    def item_recording(self, fetcher: Fetcher) -> PageRecording:
        return PageRecording(fetcher, None if self._records else _ignore)

    def listing_recording(self, fetcher: Fetcher, volume: Volume | None) -> PageRecording:
        """Its pages are saved as they come. `conclude` then chooses between them and older ones."""
        on_page = partial(self._keep_shared, volume.key if volume else None)
        return PageRecording(fetcher, on_page if self._records else _ignore)

    async def conclude(
        self,
        recording: PageRecording,
        volume: Volume | None,
        *,
        is_sound: bool,
        is_whole: bool = False,
        has_losses: bool = False,
    ) -> None:
        """Let a sound listing's pages replace older ones. An error page replaces nothing."""
        if not (self._records and recording.has_pages):
            return
        values = self._source, volume.key if volume else None, recording.time
        if is_sound:
            twin = "twin.time = ?3 AND (twin.status < 400 OR originals.status >= 400)"
            condition = f"time < ?3 AND ({_HAS_TWIN.format(twin)} OR (?4 AND url != ?5))"
            values += is_whole, volume.bulk_url if volume else ""  # type: ignore[assignment]
        else:
            condition = f"time = ?3 AND {_HAS_TWIN.format('twin.time < ?3')}"
        drop = partial(self._store.drop, f"{_SHARED} AND {condition}", *values)
        if has_losses:
            self._after_removals.append(drop)
        else:
            await self._queue(drop)

    async def attach(self, id: str, data: bytes, url: str = "", media_type: str = "") -> None:
        """Keep an attachment for as long as its document names its hash."""
        if self.keeps and self.erased.get(id) != WHOLLY:
            original = Original(
                source=self._source, document=id, role="attachment", url=url, time=time.time()
            )
            original.key = key_of(url) if url else 0
            original.headers = {"content-type": media_type} if media_type else {}
            await self._queue(partial(self._attach, original, data), len(data))

    def offer(self, id: str, made_from: DocumentOriginals) -> None:
        """Say what the document that the aligner gets next under this id was made from."""
        self._offers[id] = made_from

    def offered(self, id: str) -> DocumentOriginals | None:
        return self._offers.pop(id, None)

    def written(self, document: Document, made_from: DocumentOriginals | None) -> None:
        """The index has taken a document. `made_from` is None for an amended copy."""
        self._add(self._note, document, made_from, True)
        if made_from:
            self._add(self._tie, document.id, made_from)
        elif not document.published:
            self.outdated(document.id)
        self._add(self._drop_unnamed, document)

    def unchanged(self, document: Document, made_from: DocumentOriginals | None) -> None:
        """The spider has reported a document again, which may have been erased since."""
        if made_from and self._records:
            self._add(self._note, document, made_from, False)
            if document.id not in self.erased:
                self._add(self._tie, document.id, made_from)
                self._bytes += made_from.size + _BYTES_A_WRITE

    def refused(self, document: Document, made_from: DocumentOriginals | None) -> None:
        """The index has refused a document as erased. Only its traces are kept."""
        self._add(self._note, document, made_from, False)

    def unparsed(self, id: str, volume: str | None, recording: PageRecording) -> None:
        """Keep a page that gave no document for a later parser, unless the item has a good one."""
        if recording.pages and id not in self.erased and not self.first_url(id):
            self._add(self._tie, id, DocumentOriginals(volume, recording.time, "", recording.pages))

    def set_aside(self, document: Document, made_from: DocumentOriginals | None) -> None:
        if made_from:
            self._add(self._note, replace(document, id=SET_ASIDE + document.id), made_from, True)
            self._add(self._tie, SET_ASIDE + document.id, made_from)

    def replaced(self, id: str) -> None:
        """The replacement that was set aside is on its way to the index."""
        self._add(self._take_replacement, id)

    def outdated(self, id: str) -> None:
        """The kept listings no longer give this document as it should be."""
        self._add(self._execute, "UPDATE documents SET time = ? WHERE id = ?", time.time(), id)

    def removed(self, id: str) -> None:
        self.outdated(id)
        self._add(self._store.drop, "document = ?", id)
        self._add(self._drop_replacement, id)

    def listed_though_erased(self, id: str, volume: str, item: Listed) -> None:
        self._add(note_erased_row, self._store, self._source, id, volume, item)

    def is_outdated(self, id: str, made_from: DocumentOriginals) -> bool:
        """Whether the index has had a later version of a document than a kept listing shows."""
        query = "SELECT 1 FROM documents WHERE id = ? AND time > ?"
        return bool(made_from.key and self._store.rows(query, id, made_from.time))

    def first_url(self, id: str) -> str:
        """The URL from which a document's page was kept. The document may have moved since."""
        found = self._store.find("document = ? AND role = 'page'", id)
        return found[0].url if found else ""

    async def make_room(self) -> None:
        if self._bytes > _MAX_WAITING_BYTES:
            await self.save()

    async def save(self) -> None:
        async with self._saving:
            writes, self._writes, self._bytes = self._writes, [], 0
            if writes:
                # Shielded, since the manifest may come to say that these are kept.
                written = self._store.writer.submit(self._write, writes)
                await asyncio.shield(asyncio.wrap_future(written))
                if not self._publishing or self._publishing.done():
                    # If it fails, the end of the run tries again and reports that.
                    self._publishing = self._store.publisher.submit(publish, self._store)

    async def finish(self, *, has_removed: bool) -> None:
        """Save what waits. A listing that lost items replaces the older only once they are gone."""
        self._writes += self._after_removals if has_removed else []
        await self.save()

    @property
    def _records(self) -> bool:
        return self.keeps and not self.is_reparse

    def _add(self, write: Callable[..., object], *arguments: object) -> None:
        if self._follows:
            self._writes.append(partial(write, *arguments))

    async def _queue(self, write: Callable[[], object], size: int = 0) -> None:
        self._writes.append(write)
        self._bytes += size + _BYTES_A_WRITE
        await self.make_room()

    async def _keep_shared(self, volume: str | None, original: Original, page: Page) -> None:
        original.source, original.volume = self._source, volume
        if page.status == 206:
            if start := re.match(r"bytes (\d+)-", page.headers.get("content-range", "")):
                await self._queue(partial(self._extend, original, int(start[1]), page.body))
        elif page.file:
            await self._queue(partial(self._add_file, original, page.file.open("rb")))
            await self.save()
        else:
            await self._queue(partial(self._store.add, original, page.body), len(page.body))

    # The rest runs in a thread, inside a transaction.

    def _write(self, writes: list[Callable[[], object]]) -> None:
        with self._store.changing():
            self._execute("INSERT OR IGNORE INTO sources (name) VALUES (?)", self._source)
            for write in writes:
                write()

    def _execute(self, statement: str, *values: object) -> None:
        self._store.database.execute(statement, values)

    def _add_file(self, original: Original, file: IO[bytes]) -> None:
        with file:
            self._store.add(original, file)
            file.seek(0)  # On macOS, the spider's reader shares the position.

    def _extend(self, original: Original, start: int, end: bytes) -> None:
        """Keep a file whole, of which only the new end was fetched."""
        same = "key = ? AND source = ? AND status = 200 AND size >= ?"
        for earlier in self._store.find(same, original.key, self._source, start)[-1:]:
            with tempfile.TemporaryFile() as file, suppress(OriginalLost, Unavailable):
                file.writelines(self._store.read(earlier))
                file.truncate(file.seek(start))
                file.write(end)
                original.status = 200
                self._store.add(original, file)

    def _attach(self, original: Original, data: bytes) -> None:
        number = self._store.add(original, data)
        same = "SELECT document, role, url, blob FROM originals WHERE number = ?1"
        self._store.drop(f"(document, role, url, blob) = ({same}) AND number < ?1", number)

    def _note(self, document: Document, made_from: DocumentOriginals | None, is_new: bool) -> None:
        if not made_from:
            urls = url_trace(document.url)
            statement = (
                "UPDATE documents SET urls = urls || ?1 WHERE id = ?2 AND NOT instr(urls, ?1)"
            )
            return self._execute(statement, urls, document.id)
        changes = "time = excluded.time, erased = 0, " if is_new else ""
        return self._execute(
            "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET "
            f"{changes}volume = excluded.volume, traces = excluded.traces, {_ADD_URL}",
            document.id,
            self._source,
            made_from.volume,
            made_from.time,
            url_trace(document.url),
            Traces.of(document, made_from.key).pack(),
        )

    def _tie(self, id: str, made_from: DocumentOriginals) -> None:
        """Replace a document's own pages and mail."""
        if self.is_reparse and self._store.find("document = ? AND role != 'attachment'", id):
            return
        if id in self._set_aside and not self.is_reparse:  # The source has taken it back.
            self._drop_replacement(id)
        parts = [(original, page.body) for original, page in made_from.pages]
        if made_from.mail and self.keeps:
            parts.append((Original(source="", role="mail", time=made_from.time), made_from.mail))
        numbers = [2**62]
        for original, content in parts:
            original.source, original.volume, original.document = self._source, made_from.volume, id
            numbers.append(self._store.add(original, content))
        self._store.drop("document = ? AND role != 'attachment' AND number < ?", id, min(numbers))

    def _drop_unnamed(self, document: Document) -> None:
        named = [bytes.fromhex(one.sha256) for one in document.attachments]
        self._store.drop(
            "document = ? AND role = 'attachment' AND blob NOT IN "
            f"(SELECT blob FROM blobs WHERE hash IN ({', '.join('?' * len(named))}))",
            document.id,
            *named,
        )

    def _drop_replacement(self, id: str) -> None:
        self._store.drop("document = ?", SET_ASIDE + id)
        self._execute("DELETE FROM documents WHERE id = ?", SET_ASIDE + id)

    def _take_replacement(self, id: str) -> None:
        if self._store.rows("SELECT 1 FROM documents WHERE id = ?", SET_ASIDE + id):
            self._store.drop("document = ? AND role != 'attachment'", id)
            for table, column in (("documents", "id"), ("originals", "document")):
                statement = f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?"
                self._execute(statement, id, SET_ASIDE + id)
            self._store.republish(id)


def note_erased_row(store: OriginalStore, source: str, id: str, volume: str, item: Listed) -> None:
    """Note the URL that a listing gives an erased item, and what else it shows if that is new."""
    said = item.context
    document = Document(
        url=item.url,
        title=str(said.get("subject", "")),
        author=str(said.get("author", "")),
        message_id=str(said.get("message_id") or said.get("headers", [""])[0]),
    )
    store.database.execute(
        f"INSERT INTO documents VALUES (?, ?, ?, 0, ?, ?, 0) ON CONFLICT DO UPDATE SET {_ADD_URL}",
        (id, source, volume, url_trace(item.url), Traces.of(document).pack()),
    )


async def _ignore(original: Original, page: Page) -> None:
    pass
