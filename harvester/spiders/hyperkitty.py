"""HyperKitty, the archiver of Mailman 3: by its monthly export, or by its API if that is off."""

import base64
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import unquote

from msgspec import Struct

from harvester.links import json_in, not_a, text_of
from harvester.mail import headers
from harvester.mail.mailbox import Mailbox
from harvester.mail.mbox import key_of
from harvester.mail.months import month_of, months_between
from harvester.mail.times import first_date, time_in
from harvester.spider import End, Listed, Rejected, Report, Spider, Volume
from harvester.visit import Denied, Disallowed, Gone, Probe, Visit
from sheaf import dates
from sheaf.document import Document

_LIST = re.compile(r"(https?://[^?]*/)list/([^/?]+(?:@|%40)[^/?]+)")
_MONTH = re.compile(r'/list/[^/"]+/(\d{4})/(\d\d?)/"')
_RECENT, _PAGE = 20, 200
_API = "api"


class _Sender(Struct):
    address: str = ""


class _Attachment(Struct):
    name: str = ""


class _Email(Struct):
    message_id: str
    message_id_hash: str
    date: str
    subject: str = ""
    sender_name: str | None = None
    sender: _Sender | None = None
    thread: str = ""
    parent: str | None = None
    content: str = ""
    attachments: list[_Attachment] = []


class _Emails(Struct):
    """The latest to be archived come first, whatever their dates."""

    count: int
    results: list[_Email]


class HyperKitty(Spider):
    kind = "hyperkitty"
    rank = 20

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
        if "/export/" not in text:
            return [Volume(_API, self._api)]
        rows: dict[str, str] = {}
        with suppress(Gone, Denied, Disallowed):  # The API only tells which months have changed.
            recent = await self._emails(visit, 0, _RECENT)
            for email in recent.results:
                rows.setdefault(month_of(time_in(email.date) or 0), email.message_id_hash)
            rows[max(months)] = f"{rows.get(max(months), '')} of {recent.count}"
        return months_between(min(months), max(months), self.url, rows)

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        if volume.key == _API:
            async for report in self._listed(visit, state):
                yield report
        elif state and state == volume.row:
            yield End(whole=False, state=state)
        else:
            limits = {"start": volume.start, "end": volume.end}
            query = "&".join(f"{name}={dates.iso_at(at)[:10]}" for name, at in limits.items() if at)
            page = await visit.get(f"{self.url}export/{volume.key}.mbox.gz?{query}", to_file=True)
            async for found in Mailbox(page, self._permalink).found():
                yield found
            yield End(state=volume.row)

    async def read(self, item: Listed, visit: Visit) -> Document:
        page = await visit.get(f"{self._api}email/{_last_part(item.url)}/?format=json")
        email = json_in(page, _Email, "a message from HyperKitty's API")
        sender = email.sender.address if email.sender else ""
        author, address = headers.sender_in(f"{email.sender_name or ''} <{sender}>")
        names = [attachment.name for attachment in email.attachments]
        return Document(
            url=item.url,
            title=email.subject,
            text="\n\n".join([email.content.strip("\n"), *names]),
            author=author,
            address=address,
            date=first_date(email.date),
            message_id=email.message_id,
            references=item.context["references"],
            extra={"attachments": names} if names else {},
        )

    async def _listed(self, visit: Visit, state: str) -> AsyncIterator[Report]:
        """Offsets shift when mail comes or goes meanwhile, so only a steady count is whole."""
        page = await self._emails(visit, 0, _PAGE)
        count, emails = page.count, {one.message_id_hash: one for one in page.results}
        now = f"{count} {next(iter(emails), '')}"
        known_count, _, known = state.partition(" ")
        offset = len(page.results)
        while page.results and offset < count and page.count == count:
            # All that is new has been seen, and nothing has gone.
            if known in emails and list(emails).index(known) == count - int(known_count):
                emails = dict(list(emails.items())[: count - int(known_count)])
                break
            page = await self._emails(visit, offset, _PAGE)
            offset += len(page.results)
            emails |= {one.message_id_hash: one for one in page.results}
        else:
            if len(emails) != count or page.count != count:
                raise Rejected(f"The list at {self.url} changed while it was being read.")
        for hashed, email in emails.items():
            parent = await self._parent_id(email, emails, visit)
            context = {"references": [parent] if parent else []}
            url = f"{self.url}message/{hashed}/"
            yield Listed(key_of(email.message_id), url, parent, time_in(email.date), context)
        yield End(whole=len(emails) == count, state=now)

    async def _parent_id(self, email: _Email, known: dict[str, _Email], visit: Visit) -> str:
        if not (hashed := _last_part(email.parent or "")):
            return ""
        if hashed in known:
            return known[hashed].message_id
        page = await visit.get(f"{self._api}email/{hashed}/?format=json")
        return json_in(page, _Email, "a message from HyperKitty's API").message_id

    async def _emails(self, visit: Visit, offset: int, limit: int) -> _Emails:
        page = await visit.get(f"{self._api}emails/?format=json&limit={limit}&offset={offset}")
        return json_in(page, _Emails, "an answer from HyperKitty's API")

    @property
    def _api(self) -> str:
        root, _, name = self.url.rpartition("/list/")
        return f"{root}/api/list/{name}"

    def _permalink(self, message_id: str) -> str:
        digest = hashlib.sha1(message_id.encode(), usedforsecurity=False).digest()
        return f"{self.url}message/{base64.b32encode(digest).decode()}/"


def _last_part(url: str) -> str:
    return unquote(url.partition("?")[0].rstrip("/").rpartition("/")[2])
