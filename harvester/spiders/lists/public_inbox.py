"""public-inbox over HTTP: a search for each month of arrival, or all mail if it has no search."""

import re
import time
from collections.abc import AsyncIterator
from urllib.parse import unquote, urljoin

from harvester.links import not_a, text_of
from harvester.parsing.attachments import AttachedFile
from harvester.parsing.dates import time_in
from harvester.spider import End, Found, Report, Spider, Volume
from harvester.spiders.lists.feed_formats import FeedEntry, feed_in
from harvester.spiders.lists.mailbox import MboxListing, quoted
from harvester.spiders.lists.months import month_of, months_between
from harvester.visit import Gone, Page, Probe, Request, Visit
from sheaf.document import Document

_HELP = re.compile(r'href="([^"]*)_/text/help/?"')
_SEARCH_BOX = re.compile(r"<input\s+name=q\b")
_SERVED_NAME = re.compile(r"(?!attachment\.)[a-z0-9][\w.-]+[a-z0-9]", re.I | re.A)
_ALL = "all"
_MAX_RECENT = 1000


class PublicInboxSpider(Spider):
    kind = "public-inbox"
    version = 2
    rank = 21
    _gap = range(0)
    """A span of time in which the inbox is known to have received nothing."""

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = None if probe.task.is_local else await probe.page()
        link = _HELP.search(text_of(page)) if page else None
        return urljoin(page.url, link[1] or ".") if page and link else None

    async def volumes(self, visit: Visit) -> list[Volume]:
        self._gap = range(0)
        front = await visit.get(self.url)
        if not _HELP.search(text := text_of(front)):
            raise not_a("the page of a public-inbox", front)
        recent = await self._feed(visit, "new.atom")
        if not (recent and _SEARCH_BOX.search(text)):
            return [Volume(_ALL, self.url, "".join(map(_named, recent)))]
        rows: dict[str, str] = {}
        for entry in recent:
            month = month_of(_arrival(entry))
            rows[month] = rows.get(month, "") + _named(entry)
        oldest = await self._feed(visit, "?q=rt:00000..&x=A&l=1&o=-1")
        first = min([*rows, *(month_of(_arrival(entry)) for entry in oldest)])
        return months_between(first, min(max(rows), month_of(int(time.time()))), self.url, rows)

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        named, known = _ids_in(volume.row), set(_ids_in(state))
        # Where the feed reaches back to what is known, it shows all that is new.
        is_whole = not (state and (state == volume.row or (named[-1:] and named[-1] in known)))
        if is_whole:
            known = set()
            async for found in self._found(await self._export(volume, visit), volume, visit):
                known.add(found.document.message_id)
                yield found
        # The search lags behind the feed by up to half a minute.
        for id in (id for id in named if id not in known):
            page = await visit.get(f"{self.url}{quoted(id)}/raw", to_file=True)
            async for found in self._found(page, volume, visit):
                yield found
        yield End(whole=is_whole, state=volume.row)

    async def _found(self, page: Page | None, volume: Volume, visit: Visit) -> AsyncIterator[Found]:
        if page:
            mailbox = MboxListing(page, lambda id: f"{self.url}{quoted(id)}/", f"{volume.key}/")
            mailbox.keeps_mail = visit.keeps_originals
            async for found in mailbox.found():
                link_files(found.document)
                yield found

    async def _export(self, volume: Volume, visit: Visit) -> Page | None:
        """Download a volume's mail as an mbox, or return None if it has none."""
        if volume.key == _ALL:
            return await visit.get(f"{self.url}all.mbox.gz", to_file=True) if volume.row else None
        start, last = volume.start or 0, (volume.end or 2**40) - 1
        if start in self._gap and last in self._gap:
            return None
        url = f"{self.url}?q=rt:{start:05}..{last}&x=m"
        try:
            return await visit.send(Request(url, "POST", to_file=True))
        except Gone:
            # An empty search and a fault both give 404. The newest earlier mail shows which.
            before = await self._feed(visit, f"?q=rt:00000..{last}&x=A&l=1")
            if not before or _arrival(before[0]) >= start:
                raise
            self._gap = range(_arrival(before[0]) + 1, last + 1)
            return None

    async def _feed(self, visit: Visit, query: str) -> list[FeedEntry]:
        page = await visit.get(self.url + query)
        if not (feed := feed_in(page)):
            raise not_a("the feed of a public-inbox", page)
        return feed.entries[:_MAX_RECENT]


def link_files(post: Document) -> None:
    """Give attachments the URLs under which public-inbox serves them, below their post's."""
    for file in post.attachments:
        if isinstance(file, AttachedFile) and file.part:
            plain = "a.txt" if file.media_type == "text/plain" else "a.bin"
            name = file.name if _SERVED_NAME.fullmatch(file.name) else plain
            file.url = f"{post.url}{file.part}-{name}"


def _named(entry: FeedEntry) -> str:
    return f"<{entry.link.rstrip('/').rpartition('/')[2]}>"


def _ids_in(row: str) -> list[str]:
    """The Message-IDs that the feed shows for a volume, newest first."""
    return [unquote(id) for id in re.findall(r"<([^<>]+)>", row)]


def _arrival(entry: FeedEntry) -> int:
    return (entry.date and time_in(entry.date.iso)) or 0
