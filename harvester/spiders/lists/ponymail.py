"""Apache Pony Mail (Foal), through its monthly mbox, and its API for what the mbox omits."""

import hashlib
import re
from collections import Counter
from collections.abc import AsyncIterator
from urllib.parse import quote, unquote, urlencode

from msgspec import Struct, field

from harvester.links import json_in, not_a
from harvester.mail import headers
from harvester.mail.mbox import key_of
from harvester.mail.message import document_of
from harvester.parsing.attachments import AttachedFile, attach
from harvester.spider import End, Failure, Found, Rejected, Report, Spider, Volume
from harvester.spiders.lists.mailbox import MboxListing
from harvester.spiders.lists.months import is_in
from harvester.visit import Gone, Probe, Visit
from sheaf import dates
from sheaf.document import Document

_LIST = re.compile(r"(https?://[^?]*/)list(?:\.html)?\?([\w.+-]+)@([\w.-]+)")
_MAX_HITS = 5000
"""Foal's default for `max_hits`. A search stops at one hit more, without saying so."""
_DAY = 86400
_ANSWER = "an answer from Pony Mail (Foal)"


class _FoalAttachment(Struct):
    filename: str | None = None
    content_type: str | None = None
    hash: str = ""


class _FoalEmail(Struct):
    mid: str
    epoch: int
    message_id: str = field(default="", name="message-id")
    sender: str = field(default="", name="from")
    subject: str | None = None
    body: str | None = None
    in_reply_to: str | None = field(default=None, name="in-reply-to")
    references: str | None = None
    attachments: list[_FoalAttachment] = []

    @property
    def bare_id(self) -> str:
        return next(iter(headers.ids_in(self.message_id)), "")


class _ListStats(Struct):
    active_months: dict[str, int]
    """The counts include mail that an admin has hidden."""


class _FoalSearch(Struct):
    emails: list[_FoalEmail]


class _MonthSoFar:
    """The mail of one month that has been reported."""

    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.ids: Counter[str] = Counter()
        self._contents: set[int] = set()

    def add(self, found: Found) -> Found:
        self.keys.add(found.key)
        self.ids[found.document.message_id] += 1
        self._contents.add(self._content(found.document))
        return found

    def __contains__(self, document: Document) -> bool:
        return self._content(document) in self._contents

    def _content(self, document: Document) -> int:
        return hash((document.message_id, document.title, document.text.strip()))


class PonyMailSpider(Spider):
    kind = "ponymail"
    version = 2
    rank = 23

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        named = _LIST.match(unquote(probe.url))
        if named and (page := await probe.page()) and re.search(rb"(?i)pony ?mail", page.body):
            return f"{named[1]}list.html?{named[2]}@{named[3]}"
        return None

    async def volumes(self, visit: Visit) -> list[Volume]:
        page = await visit.get(self._api("stats", "lte=1d") + "&quick=true")
        counts = json_in(page, _ListStats, _ANSWER).active_months
        months = sorted(
            filter(re.compile(r"(?!0000|9999)[0-9]{4}-(0[1-9]|1[0-2])").fullmatch, counts)
        )
        if not months:
            raise Rejected(f"{self.url} shows no public mail.")
        return [
            Volume(month, self.url, str(counts[month]), *dates.period(month), counts[month])
            for month in reversed(months)
        ]

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        if state == volume.row:
            yield End(whole=False, state=state)
            return
        page = await visit.get(self._api("mbox", volume.key), to_file=True)
        mailbox = MboxListing(
            page, self._permalink, f"{volume.key}/", volume.start, keeps_mail=visit.keeps_originals
        )
        month = _MonthSoFar()
        if page.file and page.file.stat().st_size:
            async for found in mailbox.found():
                self._link_files(found.document)
                yield month.add(found)
        if mailbox.count < volume.size:
            async for report in self._omitted(volume, month, visit):
                yield report
        yield End(state=volume.row)

    async def _omitted(
        self, volume: Volume, month: _MonthSoFar, visit: Visit
    ) -> AsyncIterator[Report]:
        """Public mail that the mbox lacks: an admin has edited it, or the mbox ended early."""
        emails = await self._search(volume.key, visit)
        hits, unlisted = len(emails), month.ids.keys() - {one.bare_id for one in emails.values()}
        if hits < volume.size and (hits > _MAX_HITS or unlisted - {""}):
            days = [await self._search(period, visit) for period in _day_pairs(volume.key)]
            emails |= {
                id: one for day in days for id, one in day.items() if is_in(volume, one.epoch)
            }
            if len(emails) < volume.size and max(map(len, days)) >= hits > 0:
                yield Failure(
                    self._api("stats", volume.key),
                    f"{self.url} lists only {len(emails):,} of the {volume.size:,} messages of "
                    f"{volume.key}: its admin can raise Pony Mail's max_hits.",
                )
        lacking = Counter(one.bare_id for one in emails.values()) - month.ids
        for email in sorted(emails.values(), key=lambda one: (-one.epoch, one.mid)):
            if email.bare_id not in lacking:
                continue
            visit.bound.expect(2)
            document, is_edited = await self._single(email, volume, visit)
            if document in month:
                continue
            document.url = self._permalink(email.bare_id)
            self._link_files(document)
            # As in an mbox, messages that share a Message-ID take consecutive keys.
            number = int(key_of(email.bare_id or email.mid), 16)
            while (key := f"{volume.key}/{number:x}") in month.keys:
                number += 1
            yield month.add(Found(key, document, lacks_headers=is_edited))

    async def _search(self, period: str, visit: Visit) -> dict[str, _FoalEmail]:
        page = await visit.get(self._api("stats", period) + "&emailsOnly=true")
        return {email.mid: email for email in json_in(page, _FoalSearch, _ANSWER).emails}

    async def _single(
        self, email: _FoalEmail, volume: Volume, visit: Visit
    ) -> tuple[Document, bool]:
        """One mail, and whether its source is withheld."""
        root, query = self._parts[0], urlencode({"id": email.mid})
        try:
            source = await visit.get(f"{root}api/source.lua?{query}")
        except Gone:  # Foal withholds the source of a mail that was edited.
            page = await visit.get(f"{root}api/email.lua?{query}")
            return _document(json_in(page, _FoalEmail, _ANSWER), root), True
        if not headers.count_known(source.body):
            raise not_a("a mail", source)
        return document_of(source.body, "", volume.start), False

    def _link_files(self, post: Document) -> None:
        """Foal names a file by its SHA-256, and by a mail id that the mbox does not tell."""
        for file in post.attachments:
            if isinstance(file, AttachedFile) and file.data is not None:
                file.url = _file_url(self._parts[0], "*", hashlib.sha256(file.data).hexdigest())

    def _api(self, name: str, period: str) -> str:
        root, list_name, domain = self._parts
        query = urlencode({"list": list_name, "domain": domain, "d": period})
        return f"{root}api/{name}.lua?{query}"

    def _permalink(self, message_id: str) -> str:
        root, name, domain = self._parts
        return f"{root}thread/{quote(f'<{message_id}>', safe='')}?{quote(f'<{name}.{domain}>')}"

    @property
    def _parts(self) -> tuple[str, ...]:
        if not (named := _LIST.match(self.url)):
            raise Rejected(f"{self.url} does not end as list.html?dev@example.org does.")
        return named.groups()


def _day_pairs(month: str) -> list[str]:
    """Periods of two days that cover a month. They overlap, as each omits its outermost seconds."""
    start, end = dates.period(month)
    return [
        f"dfr={dates.iso_at(day - _DAY)[:10]}|dto={dates.iso_at(day)[:10]}"
        for day in range(start, end + 1, _DAY)
    ]


def _file_url(root: str, id: str, hash: str) -> str:
    return f"{root}api/email.lua?attachment=true&id={quote(id, safe='*')}&file={quote(hash)}"


def _document(email: _FoalEmail, root: str) -> Document:
    """The address is left out, since Foal shows only its first letters."""
    text = (email.body or "").strip("\n")
    parents = headers.ids_in(email.references or ""), headers.ids_in(email.in_reply_to or "")
    post = Document(
        url="",
        title=email.subject or "",
        text=text,
        author=headers.sender_in(email.sender)[0],
        date=dates.iso_at(email.epoch),
        message_id=email.bare_id,
        references=headers.references_of(*parents, email.bare_id),
        hidden=headers.declines_archiving(text),
    )
    files = [
        AttachedFile(
            one.filename or "attachment",
            one.content_type or "",
            url=_file_url(root, email.mid, one.hash),
        )
        for one in email.attachments
    ]
    return attach(post, files)
