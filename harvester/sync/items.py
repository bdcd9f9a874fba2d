"""The values that describe a source's items and volumes, as a manifest holds them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import msgspec

from harvester.spider import Listed
from harvester.sync.keeper import DocumentOriginals
from sheaf import dates
from sheaf.document import Document


class Absence(IntEnum):
    """Why an item counts as missing from its source."""

    UNLISTED = 1
    """Missing from a listing that was read whole."""
    DELETED = 2
    """By a tombstone."""
    GONE = 3
    """Still listed, but 404 or 410 in two runs."""
    VOLUME_GONE = 4
    """Its volume's listing was 404 or 410 in two runs. Such a removal is always held."""


class ErasureStage(IntEnum):
    REFUSED = 1
    """The index refused it, and the manifest still has its row."""
    CLEARED = 2
    """Only hashes of it are left."""


class ManifestEntry(NamedTuple):
    """One item of a source, as it was when it was looked up."""

    id: str
    volume: str | None
    """None for a document of the index that no listing has claimed yet."""
    url: str
    time: int | None
    row: str | None
    """A hash of its row in the listing. For a `Found` document, the id of its holder."""
    listed: bytes | None
    """Its `Listed` report as JSON. None for a `Found` document."""
    hash: str | None
    validators: bytes | None
    due: int | None
    """The `PriorityLevel` at which it is to be fetched."""
    absence: int | None
    struck: str | None
    """The run in which it first answered 404 or 410."""
    counter: str | None
    """The kind of its failure, if it has failed."""
    draft: str | None
    """The hash of the indexed document without its keywords. Empty if an older parser made it."""
    preview: int | None
    key: str | None
    post: str | None
    body: str | None
    """With `post`, its `PostHashes`, in a source whose pages are renumbered."""
    erased: int | None

    @property
    def is_listed(self) -> bool:
        return self.absence in (None, Absence.GONE)

    @property
    def item(self) -> Listed:
        return msgspec.json.decode(self.listed or b"", type=Listed)


class FromListing(NamedTuple):
    """The origin of a document that came with its listing."""

    volume: str
    key: str
    holder: str | None
    url: str
    time: int | None


class FromPage(NamedTuple):
    """The origin of a document that was read from its own page."""

    entry: ManifestEntry
    validators: Mapping[str, str]
    time: int | None
    """Its date, if the listing gave none."""
    awaits_files: bool = False
    """Some of its attachments are still to be fetched."""


class FromPreview(NamedTuple):
    """The origin of a stand-in from a volume's bulk file."""

    entry: ManifestEntry


Origin = FromListing | FromPage | FromPreview


class Draft(NamedTuple):
    """A valid document on which the aligner has yet to decide."""

    document: Document
    size: int
    hash: str | None = None
    """Of the document before the keyword stage."""
    origin: Origin | None = None
    """None for a correction of an indexed document."""
    may_replace: bool = False
    """It must be compared with the indexed document, to tell an edit from a replacement."""
    made_from: DocumentOriginals | None = None
    has_own_keywords: bool = False
    """The keyword stage leaves it as it is, so that `hash` stays right."""


class PostHashes(NamedTuple):
    """What identifies a mail: a hash of its Message-ID or headers, and one of its words."""

    post: str
    body: str


class VolumeState(NamedTuple):
    """How far a volume's listing was read. `state` is the spider's own."""

    row: str | None
    """The volume's row in the index when it was last read to its end; None if it must be read."""
    validators: bytes | None
    state: str


@dataclass(frozen=True)
class DateRange:
    """The period that a run covers, in Unix seconds."""

    since: int = -(2**62)
    until: int = 2**62
    """The first second that lies outside."""

    def __contains__(self, time: int | None) -> bool:
        return self == DateRange() if time is None else self.since <= time < self.until

    @property
    def sql(self) -> str:
        return "true" if self == DateRange() else f"time >= {self.since} AND time < {self.until}"

    @property
    def sql_or_undated(self) -> str:
        return f"(time IS NULL OR {self.sql})"


def time_of(document: Document) -> int | None:
    with suppress(ValueError, OverflowError):
        return dates.timestamp(document.date or "")
    return None
