"""Ties ids to posts in archives whose page numbers pass from post to post in a rebuild.

A manifest entry is a post, and its `key` is the page that shows it. A page that has not been read
has a provisional entry. A post that has lost its page is absent until another page shows it.
"""

import hashlib
import re
from collections.abc import Iterable
from itertools import count

from harvester.spider import Spider
from harvester.sync.manifest import Absence, Manifest, ManifestEntry
from harvester.visit import PriorityLevel
from indexer_service.index import Index
from sheaf import dates
from sheaf.document import Document

# What archivers make up for a mail without a Message-ID. A rebuild may make up another.
_MADE_UP = re.compile(r"@(?:NO-ID-FOUND\.mhonarc\.org|hypermail\.dummy)$", re.I)
_LOOKUP = 500


class PostMatcher:
    def __init__(self, spider: Spider, manifest: Manifest) -> None:
        self._spider, self._manifest = spider, manifest
        self._matched: set[str] = set()
        """The posts that this run has seen on their page."""
        self.shifted: set[str] = set()
        """The volumes in which this run has met a post that changed its page."""

    async def learn(self, index: Index) -> None:
        """Note which post each indexed document is, so that it keeps its id however it got it."""
        while ids := self._manifest.unidentified(_LOOKUP):
            documents = {one.id: one for one in await index.documents(ids)}
            with self._manifest.changing():
                for id in ids:
                    if one := documents.get(id):
                        self._manifest.save(id, url=one.url, time=_time(one), **_marks(one))
                    else:
                        self._manifest.save(id, hash=None)

    def id_at(self, key: str) -> str:
        entry = self._manifest.entry_with(key)
        return entry.id if entry else self._provisional_id(key)

    def vacate(self, entry: ManifestEntry) -> str:
        """Part a post from its page, which may show another now. Gives the page's new id."""
        assert entry.key
        if entry.post or entry.hash:
            self._manifest.save(entry.id, key=None, due=None, absence=Absence.UNLISTED)
        else:
            self._manifest.delete(entry.id)
        return self._provisional_id(entry.key)

    def rivals(self, entry: ManifestEntry, document: Document) -> list[ManifestEntry]:
        """The other pages that had this post. Each must be read to tell a move from a twin."""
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
        marks, manifest = _marks(document), self._manifest
        vacant = {(one.id, one.key) for one in (entry, *left)}
        free = [
            one
            for one in self._candidates(entry, document)
            if (one.id, one.key) in vacant or not _has_page(one)
        ]
        post = entry if self._is_own(entry, document) else next(iter(free), None)
        is_reparsed = entry.draft == "" and entry.time == _time(document)
        if not post and is_reparsed and (entry.post == marks["post"] or not _message_id(document)):
            post = entry  # A new parser may read its headers and text otherwise.
        id = post.id if post else self._new_id(document)
        with manifest.changing():
            if id != entry.id:
                self._move(entry, id, post)
            manifest.save(id, **marks)
        self._matched.add(id)
        matched = manifest.entry(id)
        assert matched
        return matched

    def stays(self, rival: ManifestEntry, shown: Document, elsewhere: Document) -> bool:
        """Whether a rival's page, which has `shown` now, still has the rival's post."""
        is_alike = rival.post == _marks(shown)["post"]
        return self._is_own(rival, shown) or (is_alike and not self._is_own(rival, elsewhere))

    def unaccounted(self, losses: list[ManifestEntry], *, read_all: bool) -> set[str]:
        """Those absent posts that may be on a page that could not be listed or read."""
        absent = [one for one in losses if one.absence == Absence.UNLISTED]
        unread = self._manifest.unread() if absent else []
        read_all = read_all and not self._manifest.lacks_index_pages()
        rows, urls = {one.row for one in unread}, {one.url for one in unread}
        return {
            one.id
            for one in absent
            if not read_all or one.row in rows or one.url in urls or (unread and not one.row)
        }

    def _is_own(self, entry: ManifestEntry, document: Document) -> bool:
        marks = _marks(document)
        return (entry.post, entry.body) == (marks["post"], marks["body"])

    def _candidates(self, page: ManifestEntry, document: Document) -> list[ManifestEntry]:
        """The known posts that the document may be, the likeliest first."""
        marks = _marks(document)
        named = self._manifest.entries_of(marks["post"])
        alike = [one for one in named if one.body == marks["body"]]
        # An edited post is known by its headers, unless others have the same.
        if not alike and len(named) == 1:
            alike = [one for one in named if one.url == page.url or one.time == _time(document)]
        return sorted(alike, key=lambda one: (one.url != page.url, _has_page(one), not one.hash))

    def _move(self, page: ManifestEntry, id: str, post: ManifestEntry | None) -> None:
        if post and _has_page(post):
            self._place(self.vacate(post), post)
        self.vacate(page)
        self._place(id, page)
        if page.post or (post and post.url != page.url):
            self._doubt(page.volume)

    def _place(self, id: str, page: ManifestEntry) -> None:
        columns = {name: getattr(page, name) for name in ("key", "volume", "url", "row", "listed")}
        cleared = dict.fromkeys(("absence", "validators", "struck", "counter", "reason"))
        self._manifest.save(id, **columns, **cleared, due=page.due or PriorityLevel.BACKFILL)

    def _doubt(self, volume: str | None) -> None:
        """Posts with one subject and sender have equal rows, so any page may have changed."""
        if volume is not None and volume not in self.shifted:
            self.shifted.add(volume)
            for entry in self._manifest.listed_in(volume):
                if not entry.due and entry.id not in self._matched:
                    self._manifest.save(entry.id, due=PriorityLevel.BACKFILL)

    def _new_id(self, document: Document) -> str:
        """Distinct posts can share every header, and then their words tell them apart."""
        marks = _marks(document)
        key = f"post\n{marks['post']}\n{document.date}"
        id, ranks = self._spider.id_of(key), count()
        while self._manifest.entry(id):
            id = self._spider.id_of(f"{key}\n{marks['body']}\n{next(ranks)}")
        return id

    def _provisional_id(self, key: str) -> str:
        return self._spider.id_of(f"page\n{key}")


def _has_page(entry: ManifestEntry) -> bool:
    return bool(entry.key and entry.listed and entry.is_listed)


def _message_id(document: Document) -> str:
    return "" if _MADE_UP.search(document.message_id) else document.message_id


def _time(document: Document) -> int | None:
    return dates.timestamp(document.date) if document.date else None


def _marks(document: Document) -> dict[str, str]:
    """Equal for a document as a spider reports it and as the index holds it."""
    headers = [str(_time(document)), document.author, *document.title.split()]
    return {
        "post": _hash(_message_id(document) or " ".join(headers)),
        "body": _hash(" ".join([*headers, *document.text[:100_000].split()])),
    }


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
