"""The index of this process's data folder."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from indexer_service.engines.config import FollowingEngine
from indexer_service.events import (
    AddDocument,
    ForgetMarks,
    HideMarks,
    LogEvent,
    Operation,
    PutDocument,
    ReaderAccount,
    SourceRecord,
    UnhideMarks,
    WriteReceipt,
    WriteRequest,
    events_for,
    rule_operations,
)
from indexer_service.index import IndexStatus, SourceStatus, perform
from indexer_service.log import EmbeddedLog, EventLog
from indexer_service.replica import Replica, replica_of
from indexer_service.rules import AffectedDocument, RulePlan, RuleRequest, RuleSet
from indexer_service.search.model import (
    CountRequest,
    Format,
    MatchCounts,
    SearchRequest,
    SearchResults,
)
from indexer_service.search.searcher import Searcher
from indexer_service.search.visibility import OWNER
from indexer_service.storage import rule_file
from indexer_service.storage.identities import mailmap_of
from indexer_service.storage.redacted import Redactions
from indexer_service.storage.store import DocumentStore, clear_scratch
from sheaf.document import Document, checked
from sheaf.errors import Conflict
from sheaf.folder import DataFolder

OpenLog = Callable[[Replica], Awaitable[EventLog]]
_FEW = 100
"""A write with more operations is encoded in a thread, so as not to block the event loop."""
_RULES: dict[str, type[ForgetMarks | HideMarks | UnhideMarks]] = {
    "forget": ForgetMarks,
    "hide": HideMarks,
    "unhide": UnhideMarks,
}


class LocalIndex:
    """An `Index` over a replica in this process. Without a log, it is read-only."""

    def __init__(self, replica: Replica, log: EventLog | None) -> None:
        self.replica = replica
        self.store = replica.store
        self.log = log
        self.searcher = Searcher(replica)

    @property
    def name(self) -> str:
        """The name that identifies this index, shared by all its replicas."""
        state = self.store.state()
        return state.log or state.identity

    async def write(self, write: WriteRequest, *, is_checked: bool = False) -> WriteReceipt:
        """Log and apply a write. `is_checked` skips validation that the caller has done."""
        assert self.log, "the index was opened for reading"
        if not write.operations:
            return WriteReceipt(self.store.state().position, [])

        def events() -> list[LogEvent]:
            operations = write.operations if is_checked else [*map(_checked, write.operations)]
            return events_for(replace(write, operations=operations))

        is_long = len(write.operations) > _FEW
        receipts = await self.log.append(await asyncio.to_thread(events) if is_long else events())
        position = max(receipt.position for receipt in receipts)
        await self.replica.searchable(position)
        outcomes = [outcome for receipt in receipts for outcome in receipt.outcomes]
        return WriteReceipt(position, outcomes)

    async def status(self) -> IndexStatus:
        position, totals = self.store.summary()
        return IndexStatus(totals.documents, position, totals.digest)

    async def source_status(self, source: str) -> SourceStatus:
        await self._settle()
        totals = self.store.written_totals(source)
        return SourceStatus(self.store.source(source), totals.documents, totals.digest)

    async def hashes(self, source: str) -> list[tuple[str, str]]:
        await self._settle()
        return await asyncio.to_thread(self.store.hashes, source)

    async def documents(self, ids: Sequence[str]) -> list[Document]:
        return await asyncio.to_thread(self.store.by_ids, ids)

    async def readers(self) -> list[ReaderAccount]:
        return self.store.readers()

    async def records(self) -> list[SourceRecord]:
        await self._settle()
        return self.store.sources()

    async def shared_values(self, prefix: str) -> dict[str, str]:
        await self._settle()
        return self.store.shared_values(prefix)

    async def plan_rules(self, request: RuleRequest) -> RulePlan:
        from indexer_service.search.rules import plan_for  # Late, for a quicker start.

        await self._settle()
        await self.replica.searchable(self.store.state().position)
        return await self.searcher.ask(
            OWNER, lambda view: plan_for(view, self.store, request), unlimited=True
        )

    async def apply_rules(self, rules: RuleSet, *, dry_run: bool) -> list[AffectedDocument]:
        from indexer_service.search.rules import affected_by

        affected, position = await self.searcher.ask(
            OWNER, lambda view: (affected_by(view, rules), view.checkpoint.position), unlimited=True
        )
        if rules.marks and not dry_run:
            ids = [one.id for one in affected]
            await perform(self, rule_operations(_RULES[rules.action], rules.marks, ids, position))
        return affected

    async def erased_counts(self) -> dict[str, int]:
        return self.store.erased_counts()

    async def erased_ids(self, source: str) -> list[str]:
        await self._settle()
        return self.store.erased_ids(source)

    async def redactions(self) -> Redactions:
        return await asyncio.to_thread(self.replica.redacted.by_source)

    async def restore_rules(self) -> None:
        """Apply any rules that are in the rule file but not in the store, which may be new."""
        assert self.log
        await self.log.ready()
        await self.replica.exclusively(lambda: rule_file.save_copy(self.store))
        await perform(self, rule_file.read_copy(self.store).lacking_in(self.store))

    async def search(self, search: SearchRequest) -> SearchResults:
        return await self.searcher.search(search, OWNER)

    async def count(self, asked: CountRequest) -> MatchCounts:
        return await self.searcher.count(asked, OWNER)

    async def mailmap(self) -> str:
        await self._settle()
        return mailmap_of(self.store)

    def export(self, query: str) -> AsyncIterator[Document]:
        return self.searcher.export(query, OWNER)

    async def download(
        self, query: str, format: Format, *, threads: bool = False, lines: bool = False
    ) -> AsyncIterator[bytes]:
        chunks = await self.searcher.download(query, format, OWNER, threads=threads, lines=lines)
        async for chunk in chunks:
            yield chunk

    async def _settle(self) -> None:
        """Catch up with the log, so that a harvester that failed over sees its own writes."""
        if self.log:
            await self.log.settle()


def _checked(operation: Operation) -> Operation:
    if isinstance(operation, PutDocument | AddDocument):
        return type(operation)(checked(operation.document)[0])
    return operation


async def open_embedded_log(replica: Replica) -> EventLog:
    return EmbeddedLog(replica)


@asynccontextmanager
async def open_replica(folder: DataFolder) -> AsyncIterator[Replica]:
    """Open the folder's replica as its only writer."""
    # Late, for a quicker start.
    from indexer_service.meaning.background import embedding_in_background
    from indexer_service.reindex.switch import watching_engine

    with folder.own("index"):
        replica = replica_of(folder)
        try:
            clear_scratch(replica.store)
            async with watching_engine(replica), embedding_in_background(replica.store):
                yield replica
        finally:
            await replica.close()


@asynccontextmanager
async def open_for_writing(
    folder: DataFolder, open_log: OpenLog = open_embedded_log
) -> AsyncIterator[LocalIndex]:
    async with open_replica(folder) as replica:
        log = await open_log(replica)
        index = LocalIndex(replica, log)
        restoring = asyncio.create_task(index.restore_rules())
        try:
            if isinstance(log, EmbeddedLog):  # A Kafka replica must catch up first.
                await restoring
            yield index
        finally:
            restoring.cancel()
            await asyncio.gather(restoring, return_exceptions=True)
            await log.close()


@asynccontextmanager
async def open_for_reading(folder: DataFolder) -> AsyncIterator[LocalIndex]:
    """Open the index read-only. It sees all that a writer in another process has acknowledged."""
    path = folder.part("index")
    replica = Replica(DocumentStore(path / "store.db"), FollowingEngine(path))
    try:
        if not replica.engine.is_current(replica.store):
            # Either a writer died, or a live one is in the middle of a commit.
            with suppress(Conflict), folder.own("index", wait=0):
                await replica.catch_up()
                await replica.exclusively(replica.engine.close)
        yield LocalIndex(replica, None)
    finally:
        await replica.close()
