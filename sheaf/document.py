"""The document: what every source becomes and every search returns."""

import base64
import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from sheaf import dates
from sheaf.errors import BadInput, TooLarge

PUBLIC = "public"
# Leaves room for the envelope in an event of 900 KiB.
MAX_BYTES = 896 * 1024
MAX_ID_LENGTH = 1024
MAX_URL_LENGTH = 16 * 1024
MAX_EXTRA_DEPTH = 16


class HarvestedLinks(msgspec.Struct, forbid_unknown_fields=True):
    """A post's `thread` and `parent` as they are stored, before threads are resolved."""

    thread: str = ""
    parent: str = ""


class Attachment(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A file that came with a post. docs/attachments.md describes its fields."""

    name: str = ""
    media_type: str = ""
    size: int = 0
    sha256: str = ""
    """Names its bytes among the originals. Empty if they could not be had."""
    url: str = ""
    """Where the archive served it. A `*` stands for a part that the archive did not tell."""
    problem: str = ""
    is_body: bool = False
    """It is a signature, or a copy of what the post's body says, and so is not searched."""


class Document(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One post, conversation, record or file. docs/api.md describes its fields."""

    id: str = ""
    url: str
    keywords: list[str] = []
    title: str = ""
    text: str = ""
    author: str = ""
    address: str = ""
    to: list[str] = []
    cc: list[str] = []
    """Each as `Name <address>`, or as a bare address. Visitors see neither list."""
    date: str | None = None
    utc_offset: str = ""
    """The sender's time zone, as +02:00. `date` is in UTC."""
    source: str = ""
    kind: str = ""
    message_id: str = ""
    references: list[str] = []
    thread: str = ""
    parent: str = ""
    categories: list[str] = []
    audience: list[str] = []
    published: bool = True
    hidden: bool = False
    """Kept from all but the owner, by `sheaf hide` or at its sender's request."""
    restricted_to: list[str] | None = None
    """In an export: the groups that saw its closed source. It is never stored."""
    as_harvested: HarvestedLinks | None = None
    """In an answer to the owner: what a write stores as `thread` and `parent`. It is not stored."""
    person_id: str = ""
    """In an export for others than the owner: the pseudonym of each author. It is not stored."""
    preview: bool = False
    attachments: list[Attachment] = []
    extra: dict[str, Any] = {}

    @property
    def is_post(self) -> bool:
        return bool(self.message_id or self.thread or self.parent or self.references)

    @property
    def is_open(self) -> bool:
        """Whether everyone may see it who may see its source."""
        return self.published and not self.hidden and PUBLIC in (self.audience or [PUBLIC])

    @property
    def authors(self) -> list[str]:
        """The names in `author`. A post has one sender, whose name may hold a semicolon."""
        return [*filter(None, [self.author] if self.is_post else self.author.split("; "))]


canonical = msgspec.json.Encoder(order="sorted").encode


def content_hash(canonical_json: bytes) -> str:
    return hashlib.sha256(canonical_json).hexdigest()


def add_hashes(hashes: Iterable[str], minus: Iterable[str] = ()) -> str:
    """A digest: the sum of hashes, which no order of writes changes."""
    total = sum(int(one, 16) for one in hashes) - sum(int(one, 16) for one in minus)
    return f"{total % 2**256:064x}"


EMPTY_DIGEST = add_hashes([])


def harvested_id(source: str, key: str) -> str:
    digest = hashlib.sha256(f"{source}\n{key}".encode(errors="backslashreplace")).digest()
    # Base 32 never starts with a dash, which a command line would take for an option.
    return base64.b32encode(digest[:15]).decode().lower()


def id_of_url(url: str) -> str:
    return hashlib.md5(url.encode(), usedforsecurity=False).hexdigest().upper()


def checked(document: Document, spare: int = 0) -> tuple[Document, bool]:
    """The document as an index stores it, and whether its text was cut to leave `spare` bytes."""
    if not document.url.strip() or len(document.url) > MAX_URL_LENGTH:
        raise BadInput(f"A document needs a url of 1 to {MAX_URL_LENGTH} characters.")
    if len(document.id) > MAX_ID_LENGTH:
        raise BadInput(f"An id has at most {MAX_ID_LENGTH} characters.")
    _check_depth(document.extra, MAX_EXTRA_DEPTH)
    document = unresolved(document)
    if document.restricted_to is not None:
        document = _narrowed(document, document.restricted_to)
    try:
        return _fitted(
            replace(
                document,
                id=document.id or id_of_url(document.url),
                title=" ".join(document.title.split()),
                person_id="",
                date=_utc(document.date) if document.date else None,
            ),
            MAX_BYTES - spare,
        )
    except UnicodeEncodeError:
        raise BadInput("The document holds half of a Unicode surrogate pair.") from None


def unresolved(document: Document) -> Document:
    """An exported post with the `thread` and `parent` that were stored."""
    if not (links := document.as_harvested):
        return document
    return replace(document, thread=links.thread, parent=links.parent, as_harvested=None)


def _narrowed(document: Document, groups: list[str]) -> Document:
    """Limit the audience to the groups that it shares with `groups`, or else unpublish."""
    if document.audience and PUBLIC not in document.audience:
        groups = [group for group in groups if group in document.audience]
    if not groups:
        return replace(document, restricted_to=None, published=False)
    return replace(document, restricted_to=None, audience=groups)


def _utc(date: str) -> str:
    try:
        return dates.iso(datetime.fromisoformat(date))
    except (ValueError, OverflowError):
        raise BadInput(
            f"The date {date[:40]!r} is not ISO 8601, as 2004-03-27T14:00Z is."
        ) from None


def _check_depth(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth == 0:
            raise BadInput(f"The field extra nests deeper than {MAX_EXTRA_DEPTH} levels.")
        for inner in value.values() if isinstance(value, dict) else value:
            if not isinstance(inner, str):
                _check_depth(inner, depth - 1)


def _fitted(document: Document, most: int) -> tuple[Document, bool]:
    if len(canonical(document)) <= most:
        return document, False
    room = most - len(canonical(replace(document, text=" ")))
    if room < 0:
        raise TooLarge(f"Even without its text the document is over {MAX_BYTES // 1024} KiB.")
    text = document.text[:room]
    while (size := len(canonical(text)) - 2) > room:
        text = text[: len(text) * room // size]
    return replace(document, text=text), True
