"""HyperKitty, the archiver of Mailman 3: read from its monthly export, or else from its API."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import unquote

from harvester.links import not_a, text_of
from harvester.mail import headers
from harvester.mail.mbox import key_of
from harvester.parsing.dates import first_date, time_in
from harvester.spider import End, Found, Listed, Rejected, Report, Spider, Volume
from harvester.spiders.lists.hyperkitty_api import (
    ApiEmail,
    TrueIds,
    email_named,
    emails_at,
    hash_of,
)
from harvester.spiders.lists.mailbox import MboxListing
from harvester.spiders.lists.months import month_of, months_between
from harvester.visit import Denied, Disallowed, Gone, Probe, Visit
from sheaf import dates
from sheaf.document import Document
from sheaf.fields import ATTACHMENTS

_LIST = re.compile(r"(https?://[^?]*/)list/([^/?]+(?:@|%40)[^/?]+)")
_MONTH = re.compile(r'/list/[^/"]+/([0-9]{4})/(0?[1-9]|1[0-2])/"')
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
        if "/export/" not in text:
            return [Volume(_API, self._api)]
        rows: dict[str, str] = {}
        with suppress(Gone, Denied, Disallowed):  # Exports work with the API closed.
            recent = await emails_at(self._api, visit, 0, _RECENT)
            self._true_ids = self._true_ids or TrueIds(self._api, recent)
            self._true_ids.learn(recent)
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
            async for found in MboxListing(page, str).found():
                yield await self._with_permalink(found, visit)
            yield End(state=volume.row)

    async def read(self, item: Listed, visit: Visit) -> Document:
        email = await email_named(self._api, visit, _last_part(item.url))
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
            hidden=headers.declines_archiving(email.content),
            extra={ATTACHMENTS.name: names} if names else {},
        )

    async def _listed(self, visit: Visit, state: str) -> AsyncIterator[Report]:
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
        for hashed, email in emails.items():
            parent = await self._parent_id(email, emails, visit)
            context = {"references": [parent] if parent else []}
            url = f"{self.url}message/{hashed}/"
            yield Listed(key_of(email.message_id), url, parent, time_in(email.date), context)
        yield End(whole=len(emails) == count, state=now)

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

    async def _with_permalink(self, found: Found, visit: Visit) -> Found:
        document = found.document
        id = document.message_id
        if (
            id
            and self._true_ids
            and (id := await self._true_ids.of(id, visit)) != document.message_id
        ):
            document.message_id = next(iter(headers.ids_in(id)), id)
        document.url = f"{self.url}message/{hash_of(id or found.key)}/"
        return found


def _last_part(url: str) -> str:
    return unquote(url.partition("?")[0].rstrip("/").rpartition("/")[2])
