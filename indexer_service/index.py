"""The owner's interface to an index, whether it is local, remote or a cluster."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol
from uuid import uuid4

from msgspec import Struct

from indexer_service.analysis.mailmap import checked_mailmap
from indexer_service.events import (
    AdmitReader,
    DismissReader,
    Operation,
    Outcome,
    ReaderAccount,
    SetMailmap,
    SourceClaim,
    SourceRecord,
    WriteReceipt,
    WriteRequest,
)
from indexer_service.rules import AffectedDocument, RulePlan, RuleRequest, RuleSet
from indexer_service.search.model import (
    CountRequest,
    Format,
    MatchCounts,
    SearchRequest,
    SearchResults,
)
from indexer_service.storage.redacted import Redactions
from sheaf.document import Document
from sheaf.errors import BadInput, NotFound
from sheaf.tokens import fingerprint, new_token


class IndexStatus(Struct):
    documents: int
    position: int
    digest: str


class SourceStatus(Struct):
    """What an index holds under one source name."""

    record: SourceRecord | None
    documents: int
    digest: str


class Index(Protocol):
    async def write(self, write: WriteRequest) -> WriteReceipt: ...

    async def status(self) -> IndexStatus: ...

    async def source_status(self, source: str) -> SourceStatus: ...

    async def hashes(self, source: str) -> list[tuple[str, str]]:
        """The id and content hash of each of a source's documents."""

    async def documents(self, ids: Sequence[str]) -> list[Document]:
        """The documents with these ids. Unknown ids are skipped."""

    async def readers(self) -> list[ReaderAccount]: ...

    async def records(self) -> list[SourceRecord]:
        """The record of every source."""

    async def shared_values(self, prefix: str) -> dict[str, str]:
        """The schedulers' values whose keys start so, with every acknowledged change."""

    async def plan_rules(self, request: RuleRequest) -> RulePlan: ...

    async def apply_rules(self, rules: RuleSet, *, dry_run: bool) -> list[AffectedDocument]: ...

    async def erased_counts(self) -> dict[str, int]:
        """How many documents were erased from each source that lost any."""

    async def erased_ids(self, source: str) -> list[str]: ...

    async def redactions(self) -> Redactions:
        """The documents of which lines or names were erased."""

    async def search(self, search: SearchRequest) -> SearchResults: ...

    async def count(self, asked: CountRequest) -> MatchCounts: ...

    async def mailmap(self) -> str: ...

    def export(self, query: str) -> AsyncIterator[Document]:
        """Every match; every document for an empty query."""

    def download(
        self, query: str, format: Format, *, threads: bool = False, lines: bool = False
    ) -> AsyncIterator[bytes]:
        """Every match, as the bytes of a file. `threads` adds the rest of their threads.

        With `lines`, a table has a row for each line of a chat.
        """


async def perform(
    index: Index, operations: Sequence[Operation], claim: SourceClaim | None = None
) -> list[Outcome]:
    write = WriteRequest(operation_id=uuid4().hex, operations=list(operations), claim=claim)
    return (await index.write(write)).outcomes


async def admit_reader(index: Index, name: str, groups: Sequence[str]) -> str:
    """Make a reader token for the groups, by default the one called `name`, and give it."""
    if not name.isprintable() or not name:
        raise BadInput("A token needs a printable name.")
    token = new_token()
    reader = ReaderAccount(name, fingerprint(token), tuple(groups or [name]))
    await perform(index, [AdmitReader(reader)])
    return token


async def dismiss_reader(index: Index, name: str) -> None:
    if await perform(index, [DismissReader(name)]) != ["done"]:
        raise NotFound(f"There is no reader token named {name!r}.")


async def set_mailmap(index: Index, text: str) -> None:
    await perform(index, [SetMailmap(checked_mailmap(text))])
