"""Ties ids to posts in archives whose page numbers pass from post to post in a rebuild.

A manifest entry is a post, and its `key` is the page that shows it. A page that has not been read
has a provisional entry. A post that has lost its page is absent until another page shows it.
"""

import hashlib
import re
from collections.abc import Iterable
from itertools import count

from harvester.spider import Spider
from harvester.sync.items import Absence, ManifestEntry, PostHashes, time_of
from harvester.sync.manifest import Manifest
from harvester.visit import PriorityLevel
from indexer_service.index import Index
from sheaf.attachments import body_of
from sheaf.document import Document

# What archivers make up for a mail without a Message-ID. A rebuild may make up another.
_MADE_UP = re.compile(r"@(?:NO-ID-FOUND\.mhonarc\.org|hypermail\.dummy)$", re.I)
_LOOKUP = 500


class PostMatcher:
    """Tells which known post a page shows, so that the post keeps its id."""

    def __init__(self, spider: Spider, manifest: Manifest) -> None:
        self._spider, self._manifest = spider, manifest
        self._matched: set[str] = set()
        """The posts that this run has seen on their page."""
        self.shifted: set[str] = set()
        """The volumes in which this run has met a post that changed its page."""

    async def learn(self, index: Index) -> None:
        """Hash the indexed posts that the manifest cannot identify, so that they keep their ids."""
        while ids := self._manifest.unidentified(_LOOKUP):
            documents = {one.id: one for one in await index.documents(ids)}
            with self._manifest.changing():
                for id in ids:
                    if one := documents.get(id):
                        self._manifest.identify(id, _hashes(one), one)
                    else:
                        self._manifest.mark_unindexed(id)

    def id_at(self, key: str) -> str:
        entry = self._manifest.entry_with(key)
        return entry.id if entry else self._provisional_id(key)

    def vacate(self, entry: ManifestEntry) -> str:
        """Detach a post from its page, which may show another now. Gives the page's new id."""
        assert entry.key
        self._manifest.detach_page(entry)
        return self._provisional_id(entry.key)

    def rivals(self, entry: ManifestEntry, document: Document) -> list[ManifestEntry]:
        """Other pages that showed this post. Reading them tells a move from a duplicate."""
        if self._is_own(entry, document):
            return []
        rivals = [
            one
            for one in self._candidates(entry, document)
            if one.id != entry.id and _has_page(one) and one.id not in self._matched
        ]
        return rivals[:1]

    def match(
        self, entry: ManifestEntry, document: Document, left: Iterable[ManifestEntry]
    ) -> ManifestEntry:
        """Give the entry's page to the document's post. `left` are rivals that have moved."""
        hashes, manifest = _hashes(document), self._manifest
        vacant = {(one.id, one.key) for one in (entry, *left)}
        free = [
            one
            for one in self._candidates(entry, document)
            if (one.id, one.key) in vacant or not _has_page(one)
        ]
        post = entry if self._is_own(entry, document) else next(iter(free), None)
        is_reparsed = entry.draft == "" and entry.time == time_of(document)
        if not post and is_reparsed and (entry.post == hashes.post or not _message_id(document)):
            post = entry  # A new parser may read its headers and text otherwise.
        id = post.id if post else self._new_id(document)
        with manifest.changing():
            if id != entry.id:
                self._move(entry, id, post)
            manifest.identify(id, hashes)
        self._matched.add(id)
        matched = manifest.entry(id)
        assert matched
        return matched

    def stays(self, rival: ManifestEntry, shown: Document, elsewhere: Document) -> bool:
        """Whether `shown`, which is on the rival's page now, is still the rival's post."""
        is_alike = rival.post == _hashes(shown).post
        return self._is_own(rival, shown) or (is_alike and not self._is_own(rival, elsewhere))

    def unaccounted(self, losses: list[ManifestEntry], *, read_all: bool) -> set[str]:
        """Those absent posts that may be on a page that could not be listed or read."""
        absent = [one for one in losses if one.absence == Absence.UNLISTED]
        unread = self._manifest.unread() if absent else []
        read_all = read_all and not self._manifest.has_failed_index_pages()
        rows, urls = {one.row for one in unread}, {one.url for one in unread}
        return {
            one.id
            for one in absent
            if not read_all or one.row in rows or one.url in urls or (unread and not one.row)
        }

    def reread_rows_like(self, ids: Iterable[str], volume: str) -> None:
        """Make the pages due whose row equals a missing post's, as the post may be there now."""
        rows = {entry.row for entry in map(self._manifest.entry, ids) if entry}
        for entry in self._manifest.listed_in(volume) if rows else []:
            if entry.row in rows and not entry.due:
                self._manifest.mark_due(entry.id, PriorityLevel.BACKFILL)

    def _is_own(self, entry: ManifestEntry, document: Document) -> bool:
        return (entry.post, entry.body) == _hashes(document)

    def _candidates(self, page: ManifestEntry, document: Document) -> list[ManifestEntry]:
        """The known posts that the document may be, the likeliest first."""
        hashes = _hashes(document)
        named = self._manifest.entries_of(hashes.post)
        alike = [one for one in named if one.body == hashes.body]
        # An edited post is known by its headers, unless others have the same.
        if not alike and len(named) == 1:
            alike = [one for one in named if one.url == page.url or one.time == time_of(document)]
        return sorted(alike, key=lambda one: (one.url != page.url, _has_page(one), not one.hash))

    def _move(self, page: ManifestEntry, id: str, post: ManifestEntry | None) -> None:
        if post and _has_page(post):
            self._manifest.attach_page(self.vacate(post), post)
        self.vacate(page)
        self._manifest.attach_page(id, page)
        if page.post or (post and post.url != page.url):
            self._reread_volume(page.volume)

    def _reread_volume(self, volume: str | None) -> None:
        """Make a shifted volume's pages due: an unchanged row may stand for another post."""
        if volume is not None and volume not in self.shifted:
            self.shifted.add(volume)
            for entry in self._manifest.listed_in(volume):
                if not entry.due and entry.id not in self._matched:
                    self._manifest.mark_due(entry.id, PriorityLevel.BACKFILL)

    def _new_id(self, document: Document) -> str:
        """An unused id from the post's headers, and from its words if another has those."""
        hashes = _hashes(document)
        key = f"post\n{hashes.post}\n{document.date}"
        id, ranks = self._spider.id_of(key), count()
        while self._manifest.entry(id):
            id = self._spider.id_of(f"{key}\n{hashes.body}\n{next(ranks)}")
        return id

    def _provisional_id(self, key: str) -> str:
        return self._spider.id_of(f"page\n{key}")


def _has_page(entry: ManifestEntry) -> bool:
    return bool(entry.key and entry.listed and entry.is_listed)


def _message_id(document: Document) -> str:
    return "" if _MADE_UP.search(document.message_id) else document.message_id


def _hashes(document: Document) -> PostHashes:
    """The same for a document as a spider reports it and as the index holds it."""
    headers = [str(time_of(document)), document.author, *document.title.split()]
    words = [*headers, *body_of(document)[:100_000].split()]
    return PostHashes(_hash(_message_id(document) or " ".join(headers)), _hash(" ".join(words)))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
