"""An RSS or Atom feed, and its older pages."""

import asyncio
from collections.abc import AsyncIterator
from urllib.parse import quote, urljoin

import msgspec

from harvester.links import not_a
from harvester.spider import End, Failure, Found, Report, Spider, Tombstone, Volume
from harvester.spiders.lists.feed_formats import FeedEntry, feed_in
from harvester.spiders.lists.feed_keys import FeedKeys
from harvester.visit import Gone, Probe, Visit
from sheaf.document import Document
from sheaf.fields import DATE_PRECISION, PERIOD_LENGTHS


class FeedSpider(Spider):
    kind = "feed"
    version = 3
    rank = 28

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = await probe.page()
        feed = await asyncio.to_thread(feed_in, page) if page else None
        return page.url if page and feed else None

    def scope(self) -> list[str]:
        return [urljoin(self.url, "/")]

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        """List the entries as a partial listing, so that one that scrolls off is not removed."""
        known = set(msgspec.json.decode(state or "[]", type=list[str]))
        urls, seen, newest = [self.url], set[str](), list[str]()
        keys = FeedKeys(await self.recall(volume.key), self.id_of)
        visit.bound.meet(self.url, is_item=False)
        for url in urls:
            try:
                page = await visit.get(url, if_changed=url == self.url)
            except Gone:
                if url == self.url:
                    raise
                break  # Some feeds link to a page after their last.
            if not (feed := await asyncio.to_thread(feed_in, page)):
                raise not_a("a whole RSS or Atom feed", page)
            if feed.flaw:
                reason = f"Part of {url} was not read, as {feed.flaw}: ask its owner to mend it."
                yield Failure(url, reason, "bad_format")
            entries = await asyncio.to_thread(keys.of_page, feed.entries)
            ids = list(entries)
            newest = newest or ids
            is_new = not seen.issuperset(ids) and ids[-1] not in known
            for key, entry in entries.items():
                if key not in seen:
                    seen.add(key)
                    yield Found(key, self._document(key, entry))
            for id in set(feed.deleted) - seen:
                seen.add(id)
                yield Tombstone(id)
            goes_on = feed.older and (is_new or not ids)
            if goes_on and visit.bound.meet(feed.older, is_item=False):
                urls.append(feed.older)
        yield End(whole=False, state=msgspec.json.encode(newest).decode())

    def _document(self, key: str, entry: FeedEntry) -> Document:
        precision = entry.date.precision if entry.date else ""
        return Document(
            url=entry.link or f"{self.url}#{quote(key, safe='')}",
            title=entry.title,
            text=entry.text,
            author=entry.author,
            address=entry.address,
            date=entry.date.iso if entry.date else None,
            parent=entry.parent and self.id_of(entry.parent),
            extra={DATE_PRECISION.name: precision} if precision in PERIOD_LENGTHS else {},
        )
