"""HyperKitty, the archiver of Mailman 3: read from its monthly export, or else from its API."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import quote, unquote

from harvester.links import not_a, text_of
from harvester.mail import headers
from harvester.mail.mbox import key_of
from harvester.parsing.attachments import AttachedFile, attach, is_signature
from harvester.parsing.dates import first_date, time_in
from harvester.spider import End, Found, Listed, Rejected, Report, Spider, Volume
from harvester.spiders.lists.hyperkitty_api import (
    ApiEmail,
    TrueIds,
    as_exported,
    email_named,
    emails_at,
    hash_of,
)
from harvester.spiders.lists.mailbox import MboxListing, NotMail
from harvester.spiders.lists.months import is_in, month_of, months_between
from harvester.visit import Denied, Disallowed, FetchFailed, Gone, Probe, Unanswered, Visit
from sheaf import dates
from sheaf.document import Document

_LIST = re.compile(r"(https?://[^?]*/)list/([^/?]+(?:@|%40)[^/?]+)")
_MONTH = re.compile(r'/list/[^/"]+/([0-9]{4})/(0?[1-9]|1[0-2])/"')
_VERSION = re.compile(r">HyperKitty</a>[^<>0-9]{0,50}([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})")
_PAGED_SINCE = (1, 3, 8)
"""The version that gave the API pages, and the list's overview a link to the export."""
_MAX_UNPAGED = 2000
"""Messages. An API without pages takes too long over a larger list to be asked in each run."""
_CLOSED = (Gone, Denied, Disallowed)
_RECENT = 20
_API = "api"


class HyperKittySpider(Spider):
    kind = "hyperkitty"
    version = 3
    rank = 20
    _true_ids: TrueIds | None = None

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = await probe.page()
        if not (inside := _LIST.match(page.url if page else probe.url)):
            return None
        url = f"{inside[1]}list/{inside[2].replace('%40', '@')}/"
        page = page if page and b"hyperkitty" in page.body.lower() else await probe.page(url)
        return url if page and b"hyperkitty" in page.body.lower() else None

    def scope(self) -> list[str]:
        return [self.url, self._api]

    async def volumes(self, visit: Visit) -> list[Volume]:
        page = await visit.get(self.url)
        text = text_of(page)
        months = [f"{year}-{month:0>2}" for year, month in _MONTH.findall(text)]
        if not months or "</html>" not in text:
            raise not_a("a list's page in HyperKitty", page)
        shown = _VERSION.findall(text)
        is_old = bool(shown) and tuple(map(int, shown[-1])) < _PAGED_SINCE
        plain = months_between(min(months), max(months), self.url, {})
        if "/export/" not in text and ((shown and not is_old) or not await self._exports(visit)):
            if await self._holds_over(0, plain):
                await emails_at(self._api, visit, 0, 1)  # Give up the months only if the API works.
            return [Volume(_API, self._api)]
        if is_old and await self._holds_over(_MAX_UNPAGED, plain):
            return plain
        try:
            recent = await emails_at(self._api, visit, 0, _RECENT)
        except FetchFailed as error:
            # Exports work with the API closed, or with an old one that fails on a large list.
            is_overtaxed = isinstance(error, Unanswered) or type(error) is FetchFailed
            if isinstance(error, _CLOSED) or (is_old and is_overtaxed):
                return plain
            raise
        self._true_ids = self._true_ids or TrueIds(self._api, recent)
        self._true_ids.learn(recent)
        rows: dict[str, str] = {}
        for email in recent.results:
            rows.setdefault(month_of(time_in(email.date) or 0), email.message_id_hash)
        rows[max(months)] = f"{rows.get(max(months), '')} of {recent.count}"
        return months_between(min(months), max(months), self.url, rows)

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        """A month's state is its row. If its export broke, "|" and the API's state follow."""
        row, _, api_state = state.partition("|")
        if volume.key == _API:
            reports = self._listed(volume, visit, state)
        elif row and row == volume.row:
            yield End(whole=False, state=state)
            return
        elif api_state:
            reports = self._listed(volume, visit, api_state)
        else:
            reports = self._month(volume, visit)
        async for report in reports:
            yield report

    async def read(self, item: Listed, visit: Visit) -> Document:
        hashed = _last_part(item.url)
        if item.context.get("exports"):
            # The export has the text of attachments. It fails only for the mail that broke it.
            with suppress(Unanswered, Rejected):
                async for found in self._exported("message", f"message={hashed}", visit):
                    visit.mail = found.mail
                    return _linked(found.document, item.context["message_id"], self.url)
        email = await email_named(self._api, visit, hashed)
        sender = email.sender.address if email.sender else ""
        author, address = headers.sender_in(f"{email.sender_name or ''} <{sender}>")
        post = Document(
            url=item.url,
            title=email.subject,
            text=email.content.strip("\n"),
            author=author,
            address=address,
            date=first_date(email.date),
            message_id=email.message_id,
            references=item.context["references"],
            hidden=headers.declines_archiving(email.content),
        )
        files = [
            AttachedFile(
                one.name,
                one.content_type,
                url=f"{item.url}attachment/{one.counter}/{quote(one.name)}",
                is_body=is_signature(one.content_type)
                or (one.name == "attachment.html" and bool(post.text.strip())),
            )
            for one in email.attachments
        ]
        return attach(post, files)

    async def _exports(self, visit: Visit) -> bool:
        """Ask for an empty export. HyperKitty answers 400 if exports are turned off."""
        try:
            async for _ in self._exported("none", "start=2000-01-01&end=2000-01-01", visit):
                pass
        except FetchFailed as error:
            if type(error) in (FetchFailed, *_CLOSED):
                return False
            raise
        return True

    async def _holds_over(self, count: int, months: list[Volume]) -> bool:
        """Whether more than `count` documents of these months are indexed already."""
        known: set[str] = set()
        for month in months:
            known.update(await self.recall(month.key))
            if len(known) > count:
                return True
        return False

    async def _month(self, volume: Volume, visit: Visit) -> AsyncIterator[Report]:
        limits = {"start": volume.start, "end": volume.end}
        query = "&".join(f"{name}={dates.iso_at(at)[:10]}" for name, at in limits.items() if at)
        try:
            async for found in self._exported(volume.key, query, visit):
                id = found.document.message_id
                true_id = await self._true_ids.of(id, visit) if id and self._true_ids else id
                _linked(found.document, true_id, self.url, found.key)
                yield found
        except NotMail:
            raise
        except (Unanswered, Rejected) as error:
            # One mail can break the export off, as one with U+2028 in its subject does.
            try:
                async for report in self._listed(volume, visit, ""):
                    yield report
            except _CLOSED as refusal:
                raise Rejected(
                    f"{error} The API would give that month's mail, but {refusal}"
                ) from None
        else:
            yield End(state=volume.row)

    async def _exported(self, name: str, query: str, visit: Visit) -> AsyncIterator[Found]:
        page = await visit.get(f"{self.url}export/{name}.mbox.gz?{query}", to_file=True)
        async for found in MboxListing(page, str, keeps_mail=visit.keeps_originals).found():
            yield found

    async def _listed(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        """List mail through the API. Fail if the total changes, since that shifts the offsets."""
        page = await emails_at(self._api, visit, 0)
        count, emails = page.count, {one.message_id_hash: one for one in page.results}
        now = f"{count} {next(iter(emails), '')}"
        known_count, _, known = state.partition(" ")
        offset = len(page.results)
        while page.results and offset < count and page.count == count:
            # Stop at the last run's newest mail, if the total shows that none was deleted.
            has_come = any(one.message_id_hash == known for one in page.results)
            if has_come and list(emails).index(known) == count - int(known_count):
                emails = dict(list(emails.items())[: count - int(known_count)])
                break
            page = await emails_at(self._api, visit, offset)
            offset += len(page.results)
            emails |= {one.message_id_hash: one for one in page.results}
        else:
            if len(emails) != count or page.count != count:
                raise Rejected(f"The list at {self.url} changed while it was being read.")
        is_month = volume.key != _API
        for hashed, email in emails.items():
            id, time = email.message_id, time_in(email.date)
            if not is_in(volume, time or 0):
                continue
            parent = await self._parent_id(email, emails, visit)
            context: dict[str, object] = {"references": [parent] if parent else []}
            if is_month:
                context |= {"exports": True, "message_id": id}
            key = key_of(as_exported(id) if is_month else id)
            yield Listed(key, f"{self.url}message/{hashed}/", parent, time, context)
        yield End(whole=len(emails) == count, state=f"{volume.row}|{now}" if is_month else now)

    async def _parent_id(self, email: ApiEmail, known: dict[str, ApiEmail], visit: Visit) -> str:
        if not (hashed := _last_part(email.parent or "")):
            return ""
        if hashed in known:
            return known[hashed].message_id
        visit.bound.expect(1)
        return (await email_named(self._api, visit, hashed)).message_id

    @property
    def _api(self) -> str:
        root, _, name = self.url.rpartition("/list/")
        return f"{root}/api/list/{name}"


def _linked(document: Document, true_id: str, list_url: str, key: str = "") -> Document:
    """Give an exported mail its permalink, and the Message-ID with which it was archived."""
    if true_id != document.message_id:
        document.message_id = next(iter(headers.ids_in(true_id)), true_id)
    document.url = f"{list_url}message/{hash_of(true_id or key)}/"
    for file in document.attachments:  # The export does not tell the number in a file's URL.
        file.url = f"{document.url}attachment/*/{quote(file.name)}"
    return document


def _last_part(url: str) -> str:
    return unquote(url.partition("?")[0].rstrip("/").rpartition("/")[2])
