"""What a kind of source implements, and what it may report.

A source has up to three levels: an index of volumes, a listing for each, and the listed items.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any, ClassVar, Literal, TypeVar

from msgspec import Struct

from harvester.task import Task
from harvester.visit import Probe, Visit, location_of
from sheaf import wire
from sheaf.document import Document, harvested_id

S = TypeVar("S")
# An id is asked for several times in a row: for the row, the document and each reply.
_recent_id = lru_cache(4096)(harvested_id)

Counter = Literal["unretrievable", "bad_format", "unknown_schema", "does_not_validate", "ignored"]
Cause = Counter | Literal["unread"]
"""Why an item has no document. Content that Sheaf has no means to read is `unread`: it is
counted as `ignored`, but keeps the run from being complete."""


class Volume(Struct, frozen=True):
    """A part of a source that has a listing of its own, such as one month of a list."""

    key: str
    url: str
    row: str = ""
    """Its row in the source's index. A volume whose row changes is listed again."""
    start: int | None = None
    end: int | None = None
    """The period that it covers, in Unix seconds, where that is known."""
    size: int = 1
    """In any unit: it only serves to estimate the time left."""
    is_live: bool = False
    """It can change without its row showing it, so every run and kick lists it."""
    bulk_url: str = ""
    """The URL of one file with all of its items, for `Spider.previews`."""


class Listed(Struct, frozen=True):
    """An item that `Spider.read` fetches when it is new or its row has changed."""

    key: str
    """Unique in the source and stable for life. Never a URL that may change."""
    url: str
    row: str = ""
    time: int | None = None
    context: dict[str, Any] = {}
    """Whatever else `Spider.read` needs from the listing, as JSON values."""


class Found(Struct, frozen=True):
    """A document that came with the listing."""

    key: str
    document: Document
    holder: str = ""
    """The key of its file. While a `Failure` is reported under that key, the document stays."""
    lacks_headers: bool = False
    """A mail whose `X-No-Archive` header cannot be seen. If it was hidden, it stays so."""
    mail: bytes = b""
    """The mail that it was parsed from, if the source gave it whole."""


class Kept(Struct, frozen=True):
    """An item that is exactly as it was `Found` before the listing's state was saved."""

    key: str


class Tombstone(Struct, frozen=True):
    """An item that the source reports as deleted."""

    key: str


class Failure(Struct, frozen=True):
    """An item that could not be read, whose last good copy stays, or without a key the listing.

    After a failure without a key nothing counts as missing, and later `Listed` rows cannot
    overrule known ones.
    """

    url: str
    reason: str
    counter: Cause = "unretrievable"
    key: str | None = None
    lasting: bool = False
    """Trying again would not help until the source changes."""


class Closed(Struct, frozen=True):
    """Last good copies that may no longer be public. They stay, for the owner alone."""

    keys: list[str]
    """Of documents, or of their holders."""
    current: list[str] = []
    """The keys of those documents that this listing has `Found`, which are left as they are."""


class IndexedFile(Struct, frozen=True):
    """The items that were just reported from one file. `Spider.recall_files` gives it back."""

    path: str
    version: str
    keys: list[str]
    validators: Mapping[str, str] | None = None


class Checkpoint(Struct, frozen=True):
    """A state for the next `Spider.listing`, saved once all reported before it is indexed."""

    state: str


class End(Struct, frozen=True):
    """The last report of a listing that was read without fault."""

    whole: bool = True
    """Every item of the volume was reported, so any other is gone."""
    state: str = ""
    repeat: bool = False
    """The next run lists the volume again, even if its row is unchanged."""


Report = Listed | Found | Kept | Tombstone | Failure | Closed | IndexedFile | Checkpoint | End


class Rejected(Exception):
    """Raised by a spider for content that it cannot use."""

    def __init__(self, reason: str, counter: Cause = "bad_format", lasting: bool = False) -> None:
        super().__init__(reason)
        self.counter = counter
        self.lasting = lasting


class Mismatch(Exception):
    """An item's page disagrees with its row, so the source may have been rebuilt meanwhile."""

    def __init__(self, document: Document) -> None:
        self.document = document


class NoSettings(Struct, forbid_unknown_fields=True):
    pass


class Spider(ABC):
    """Recognises one kind of source, and reports what such a source holds."""

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the same bytes give another document: every item is then read again."""
    Settings: ClassVar[type[Struct]] = NoSettings
    rank: ClassVar[int] = 50
    """Kinds are asked to recognise a source in order of rank, the lowest first."""
    obeys_disallow: ClassVar[bool] = True
    """False only for protocol endpoints, which exist to be harvested."""
    is_renumbered: ClassVar[bool] = False
    """True if the key of a `Listed` mail can pass to another. Ids then follow the mail itself."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.url = location_of(task)
        self.recall: Callable[[str], Awaitable[dict[str, int | None]]] = _no_documents
        """Set by a run: the times of a volume's known documents, by id."""
        self.recall_files: Callable[[], Awaitable[dict[str, IndexedFile]]] = _no_files
        """Set by a run: by path, the files whose items are all as they were reported."""

    @classmethod
    @abstractmethod
    async def recognise(cls, probe: Probe) -> str | None:
        """The URL of the source that `probe.url` belongs to, if it is of this kind."""

    @classmethod
    def is_endpoint(cls, url: str) -> bool:
        """Whether a URL's shape alone shows that Disallow need not be obeyed to recognise it."""
        return False

    def scope(self) -> list[str]:
        """The URL prefixes that may be fetched, all on the source's own host."""
        return [self.url.partition("?")[0].rpartition("/")[0] + "/"]

    async def volumes(self, visit: Visit) -> list[Volume]:
        """The parts of the source, newest first."""
        return [Volume("", self.url)]

    @abstractmethod
    def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        """Report a volume's items, newest first if possible. An empty `state` asks for all."""

    async def read(self, item: Listed, visit: Visit) -> Document:
        raise NotImplementedError("a spider that reports Listed items must read them")

    async def recheck(self, keys: list[str], visit: Visit) -> AsyncIterator[Report]:
        """Given the keys that a whole listing lacked, report those that are there after all."""
        nothing: tuple[Report, ...] = ()
        for report in nothing:
            yield report

    async def previews(self, volume: Volume, items: list[Listed], visit: Visit) -> list[Found]:
        """Stand-ins from the volume's `bulk_url`, for those of its items that are certain."""
        return []

    async def members(self, visit: Visit) -> list[str]:
        """For a host of many sources: their URLs or paths. Each becomes a task of its own."""
        return []

    def settings(self, kind: type[S]) -> S:
        return wire.convert(self.task.settings, kind)

    def id_of(self, key: str) -> str:
        return _recent_id(self.task.name, key)


async def _no_documents(volume: str) -> dict[str, int | None]:
    return {}


async def _no_files() -> dict[str, IndexedFile]:
    return {}
