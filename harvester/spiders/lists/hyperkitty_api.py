"""HyperKitty's REST API: pages of a list's mail, single messages and original Message-IDs."""

import base64
import hashlib
import re

from msgspec import Struct

from harvester.links import json_in
from harvester.visit import Visit

PAGE = 200
_DROPPED = re.compile(r"[\s<>()]")
"""The characters that the export removes from a Message-ID."""


class _ApiSender(Struct):
    address: str = ""


class _ApiAttachment(Struct):
    name: str = ""
    counter: int = 0
    content_type: str = ""


class ApiEmail(Struct):
    message_id: str
    message_id_hash: str
    date: str
    subject: str = ""
    sender_name: str | None = None
    sender: _ApiSender | None = None
    thread: str = ""
    parent: str | None = None
    content: str = ""
    attachments: list[_ApiAttachment] = []


class ApiEmailPage(Struct):
    """One page of a list's mail, most recently archived first, whatever the mail's dates."""

    count: int
    results: list[ApiEmail]


async def emails_at(api: str, visit: Visit, offset: int, limit: int = PAGE) -> ApiEmailPage:
    page = await visit.get(f"{api}emails/?format=json&limit={limit}&offset={offset}")
    what = "an answer from HyperKitty's API"
    if page.body.startswith(b"["):  # Before 1.3.8 the API has no pages, and sends all mail.
        everything = json_in(page, list[ApiEmail], what)
        emails = ApiEmailPage(len(everything), everything[offset:])
    else:
        emails = json_in(page, ApiEmailPage, what)
    for email in emails.results:
        email.content, email.subject, email.attachments = "", "", []  # Keep listings small.
        visit.bound.meet(repr(email))
    return emails


async def email_named(api: str, visit: Visit, hashed: str) -> ApiEmail:
    page = await visit.get(f"{api}email/{hashed}/?format=json")
    return json_in(page, ApiEmail, "a message from HyperKitty's API")


def as_exported(message_id: str) -> str:
    return _DROPPED.sub("", message_id)


def hash_of(message_id: str) -> str:
    """The Message-ID hash, which is the last part of a message's permalink."""
    digest = hashlib.sha1(message_id.encode(), usedforsecurity=False).digest()
    return base64.b32encode(digest).decode()


class TrueIds:
    """Maps the export's altered Message-IDs to the archived ones, which permalinks are made of.

    The API's pages are read only as far back as needed, and once for all volumes.
    """

    def __init__(self, api: str, recent: ApiEmailPage) -> None:
        self._api, self._count, self._offset = api, recent.count, len(recent.results)
        self._known: set[int] = set()
        self._altered: dict[str, str] = {}
        self.learn(recent)

    def learn(self, emails: ApiEmailPage) -> None:
        for id in (email.message_id for email in emails.results):
            self._known.add(hash(id))
            if _DROPPED.search(id):
                self._altered[as_exported(id)] = id

    async def of(self, exported: str, visit: Visit) -> str:
        goes_on = True
        while hash(exported) not in self._known:
            if id := self._altered.get(exported):
                return id
            if not goes_on:
                break
            goes_on = await self._read_on(visit)
        return exported

    async def _read_on(self, visit: Visit) -> bool:
        offset = self._offset
        self.learn(emails := await emails_at(self._api, visit, offset))
        grown, self._count = emails.count - self._count, emails.count
        # New mail comes in at the top, and a deletion moves the rest up past the offset.
        top = 0
        while top < min(grown, offset):
            self.learn(newest := await emails_at(self._api, visit, top))
            top += len(newest.results) or grown
        self._offset = max(0, offset + (len(emails.results) if grown >= 0 else grown))
        return bool(emails.results or grown < 0)
