"""Sends a run's writes in batches, and tells the manifest of each once it is confirmed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from harvester.parsing.keywords import READ, keywords_of
from harvester.sync.manifest import Manifest
from indexer_service.events import (
    DescribeSource,
    Operation,
    Outcome,
    PutDocument,
    SourceClaim,
    SourceRecord,
    TakeOverSource,
)
from indexer_service.index import Index, perform
from sheaf import process_pool
from sheaf.document import Document, canonical
from sheaf.errors import Conflict

LINGER = 0.25
"""How long a write that is not urgent waits for others to share its commit."""
BULK_LINGER = 1.0
"""After a large batch. Many small commits leave the index more to merge."""
MAX_WAITING = 2000
MAX_WAITING_BYTES = 6 * 2**20
_LARGE = 100

Confirmed = Callable[[Outcome], None]


class DraftPut(PutDocument):
    """A document that may still lack its keywords, which are made a batch at a time."""

    decide: Callable[[Document | None], Operation | None]
    """Gets the document that the index holds under the id, if `compares`."""
    compares: bool


async def describe(index: Index, source: SourceRecord) -> None:
    if await perform(index, [DescribeSource(source)]) != ["done"]:
        raise Conflict(f"The index has another source named {source.name}: use another --name.")


class Outbox:
    def __init__(
        self,
        index: Index,
        manifest: Manifest,
        claim: SourceClaim | None,
        record: Callable[[], SourceRecord],
    ) -> None:
        """Without a claim, every write is taken for done."""
        self._index = index
        self._manifest = manifest
        self._claim = claim
        self._record = record
        self._claimed = False
        self._waiting: list[tuple[Operation | None, Confirmed]] = []
        self._bytes = 0
        self._keywords = _KeywordBatch()
        self._hurry = asyncio.Event()
        self._taken = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    async def send(self, operation: Operation | None, confirmed: Confirmed, urgent: bool) -> None:
        """With no operation, `confirmed` only keeps its place behind the earlier writes."""
        self._waiting.append((operation, confirmed))
        if isinstance(operation, DraftPut):
            self._bytes += len(canonical(operation.document))
            self._keywords.add(operation.document)
        if self._sender and self._sender.done():
            self._sender.result()
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        full = len(self._waiting) >= MAX_WAITING or self._bytes >= MAX_WAITING_BYTES
        if urgent or full:
            self._hurry.set()
        if full:
            self._taken.clear()
            await self._taken.wait()

    async def drain(self) -> None:
        """Wait until all that was sent before is confirmed."""
        if self._sender and not self._sender.done():
            reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            await self.send(None, lambda _: reached.set_result(None), urgent=True)
            await asyncio.wait([reached, self._sender], return_when=asyncio.FIRST_COMPLETED)
        if self._sender and self._sender.done():
            self._sender.result()

    def abandon(self) -> None:
        if self._sender:
            self._sender.cancel()

    async def _send_all(self) -> None:
        try:
            linger = LINGER
            while self._waiting:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._hurry.wait(), linger)
                self._hurry.clear()
                batch, self._waiting, self._bytes = self._waiting, [], 0
                self._taken.set()
                linger = BULK_LINGER if len(batch) > _LARGE else LINGER
                await self._keywords.made()
                operations = await _decided(self._index, [one for one, _ in batch])
                outcomes = iter(await self._write([one for one in operations if one]))
                with self._manifest.changing():
                    for operation, (_, confirmed) in zip(operations, batch, strict=True):
                        confirmed(next(outcomes) if operation else "unchanged")
        finally:
            self._taken.set()

    async def _write(self, operations: list[Operation]) -> list[Outcome]:
        if not (self._claim and operations):
            return ["done"] * len(operations)
        if not self._claimed:
            await describe(self._index, self._record())
            await perform(self._index, [TakeOverSource(self._claim)])
            self._claimed = True
        outcomes = await perform(self._index, operations, self._claim)
        if "refused" in outcomes:
            raise Conflict(
                f"The index no longer takes this run's writes to {self._claim.source}: "
                "another harvester has claimed the source, or the index was replaced."
            )
        return outcomes


async def _decided(index: Index, drafts: list[Operation | None]) -> list[Operation | None]:
    ids = [one.document.id for one in drafts if isinstance(one, DraftPut) and one.compares]
    former: dict[str, Document] = {}
    for start in range(0, len(ids), _LARGE):
        former |= {one.id: one for one in await index.documents(ids[start : start + _LARGE])}
    operations = []
    for number, one in enumerate(drafts, 1):
        operations.append(
            one.decide(former.get(one.document.id)) if isinstance(one, DraftPut) else one
        )
        if number % _LARGE == 0:
            await asyncio.sleep(0)  # The event loop also serves searches.
    return operations


class _KeywordBatch:
    """Made on a spare core while the batch before theirs is being indexed."""

    def __init__(self) -> None:
        self._lacking: list[Document] = []
        self._begun: list[asyncio.Task[None]] = []
        # With no core to spare they are made in threads, and many of those would slow searches.
        self._turns = asyncio.Semaphore(process_pool.WORKERS + 1)

    def add(self, document: Document) -> None:
        if not document.keywords:
            self._lacking.append(document)
        if len(self._lacking) == process_pool.WORTH_A_PROCESS:
            self._begin()

    async def made(self) -> None:
        """Wait for those of the documents added so far."""
        self._begin()
        begun, self._begun = self._begun, []
        await asyncio.gather(*begun)

    def _begin(self) -> None:
        if self._lacking:
            self._begun.append(asyncio.create_task(self._add_to(self._lacking)))
            self._lacking = []

    async def _add_to(self, documents: list[Document]) -> None:
        calls = [(one.title, one.text[:READ], one.author) for one in documents]
        async with self._turns:
            made = await process_pool.starmap(keywords_of, calls)
        for document, keywords in zip(documents, made, strict=True):
            document.keywords = keywords
