"""One `Index` over all the indexes that a rendezvous lists. It asks one replica of each."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from indexer_service import events
from indexer_service.cluster import merging
from indexer_service.cluster.directory import IndexDirectory
from indexer_service.events import (
    Operation,
    Outcome,
    ReaderAccount,
    SourceRecord,
    WriteReceipt,
    WriteRequest,
)
from indexer_service.index import IndexStatus, SourceStatus
from indexer_service.remote import RemoteIndex
from indexer_service.rules import AffectedDocument, RulePlan, RuleRequest, RuleSet
from indexer_service.search.counts import summed_counts
from indexer_service.search.model import (
    MAX_ROWS,
    CountRequest,
    Format,
    MatchCounts,
    SearchRequest,
    SearchResults,
)
from indexer_service.storage.redacted import Redactions
from sheaf.document import Document, add_hashes
from sheaf.errors import Unavailable

T = TypeVar("T")
Question = Callable[[RemoteIndex], Awaitable[T]]
WRITERS_PATIENCE = 60
"""Seconds for which a write is retried: long enough for a broker to restart."""
_PAUSE = 0.5
log = logging.getLogger(__name__)


class ClusterIndex:
    def __init__(self, directory: IndexDirectory, patience: float = 0) -> None:
        self.directory, self._patience = directory, patience
        self._homes: dict[str, str] = {}
        self._keepers: dict[str, str] = {}

    async def write(self, write: WriteRequest) -> WriteReceipt:
        shares: dict[str, list[int]] = {}
        names = await self._names()
        for number, operation in enumerate(write.operations):
            source = write.claim.source if write.claim else _source_of(operation)
            takers = names if source is None else [await self._home(source)]
            if isinstance(operation, events.ShareValue):
                takers = [await self._keeper(operation.key)]
            for name in takers:
                shares.setdefault(name, []).append(number)
        outcomes: list[Outcome] = ["missing"] * len(write.operations)
        position = 0
        for name, numbers in shares.items():
            share = replace(write, operations=[write.operations[number] for number in numbers])
            receipt = await self._ask(name, partial(RemoteIndex.write_once, write=share))
            position += receipt.position
            for number, outcome in zip(numbers, receipt.outcomes, strict=True):
                if outcome != "missing":
                    outcomes[number] = outcome
        return WriteReceipt(position, outcomes)

    async def status(self) -> IndexStatus:
        parts = await self._ask_all(RemoteIndex.status)
        digest = add_hashes(part.digest for part in parts)
        return IndexStatus(sum(p.documents for p in parts), sum(p.position for p in parts), digest)

    async def source_status(self, source: str) -> SourceStatus:
        return await self._ask(await self._home(source), lambda index: index.source_status(source))

    async def hashes(self, source: str) -> list[tuple[str, str]]:
        return await self._ask(await self._home(source), lambda index: index.hashes(source))

    async def documents(self, ids: Sequence[str]) -> list[Document]:
        parts = await self._ask_all(lambda index: index.documents(ids))
        return list({one.id: one for part in parts for one in part}.values())

    async def readers(self) -> list[ReaderAccount]:
        parts = await self._ask_all(RemoteIndex.readers)
        return sorted({one for part in parts for one in part}, key=lambda reader: reader.name)

    async def records(self) -> list[SourceRecord]:
        return [one for part in await self._ask_all(RemoteIndex.records) for one in part]

    async def shared_values(self, prefix: str) -> dict[str, str]:
        return await self._ask(await self._keeper(prefix), lambda one: one.shared_values(prefix))

    async def plan_rules(self, request: RuleRequest) -> RulePlan:
        """Merge the plans of all indexes, since any of them may hold a copy of a post."""
        plans = await self._ask_all(lambda index: index.plan_rules(request))
        rules = RuleSet(
            action=request.action,
            marks=sorted({mark for plan in plans for mark in plan.rules.marks}),
            tags=sorted({tag for plan in plans for tag in plan.rules.tags}),
        )
        return RulePlan(
            rules=rules,
            unmatched=sorted(set.intersection(*(set(plan.unmatched) for plan in plans))),
            aliases=sum((Counter(plan.aliases) for plan in plans), Counter()),
            namesakes=sum((Counter(plan.namesakes) for plan in plans), Counter()),
            replies=[reply for plan in plans for reply in plan.replies],
        )

    async def apply_rules(self, rules: RuleSet, *, dry_run: bool) -> list[AffectedDocument]:
        parts = await self._ask_all(lambda index: index.apply_rules(rules, dry_run=dry_run))
        return [one for part in parts for one in part]

    async def erased_counts(self) -> dict[str, int]:
        return sum(map(Counter, await self._ask_all(RemoteIndex.erased_counts)), Counter())

    async def erased_ids(self, source: str) -> list[str]:
        return await self._ask(await self._home(source), lambda index: index.erased_ids(source))

    async def redactions(self) -> Redactions:
        parts = await self._ask_all(RemoteIndex.redactions)
        return {source: ids for part in parts for source, ids in part.items()}

    async def search(self, search: SearchRequest) -> SearchResults:
        if len(names := await self._names()) == 1:
            return await self._ask(names[0], lambda index: index.search(search))
        missed: dict[str, Unavailable] = {}
        indexes = {name: partial(self._search_in, name) for name in names}
        results = await merging.search_all(search, indexes, missed)
        if missed:
            raise next(iter(missed.values()))
        return results

    async def _search_in(self, name: str, search: SearchRequest) -> SearchResults:
        return await self._ask(name, lambda index: index.search(search))

    async def count(self, asked: CountRequest) -> MatchCounts:
        if len(names := await self._names()) == 1:
            return await self._ask(names[0], lambda index: index.count(asked))
        whole = replace(asked, offset=0, limit=MAX_ROWS)
        return summed_counts(asked, await self._ask_all(lambda index: index.count(whole)))

    async def mailmap(self) -> str:
        """Every index is given the mailmap, but one that came later has none."""
        return max(await self._ask_all(RemoteIndex.mailmap), key=len)

    async def export(self, query: str) -> AsyncIterator[Document]:
        for name in await self._names():
            async for document in self._stream(name, lambda index: index.export(query)):
                yield document

    async def download(
        self, query: str, format: Format, *, threads: bool = False, lines: bool = False
    ) -> AsyncIterator[bytes]:
        download = partial(RemoteIndex.download, query=query, format=format)
        asked = partial(download, threads=threads, lines=lines)
        parts = [self._stream(name, asked) for name in await self._names()]
        async for chunk in merging.joined_export(parts, format):
            yield chunk

    async def _stream(
        self, name: str, source: Callable[[RemoteIndex], AsyncIterator[T]]
    ) -> AsyncIterator[T]:
        """Stream from one replica. Failover ends at the first item, or items would repeat."""

        async def begin(index: RemoteIndex) -> tuple[T | None, AsyncIterator[T]]:
            items = source(index)
            return await anext(items, None), items

        first, rest = await self._ask(name, begin)
        if first is not None:
            yield first
            async for item in rest:
                yield item

    async def _names(self) -> list[str]:
        async def attempt() -> list[str]:
            if not (indexes := await self.directory.recent()):
                raise Unavailable("No indexer is registered with the rendezvous.")
            return sorted(indexes)

        # A rendezvous that cannot be found is reported at once, but indexers may be starting.
        return sorted(await self.directory.recent()) or await self._with_retries(attempt)

    async def _home(self, source: str) -> str:
        if self._homes.get(source) not in await self._names():
            self._homes[source] = await self._with_retries(partial(self._choose_home, source))
        return self._homes[source]

    async def _choose_home(self, source: str) -> str:
        """Choose the index for a source: the one that has it, or else the smallest."""

        async def rank(index: RemoteIndex) -> tuple[bool, int, int]:
            status = await index.source_status(source)
            return not status.record, -status.documents, (await index.status()).documents

        ranks, outage = {}, None
        for name in await self._names():
            try:
                ranks[name] = await self._ask_once(name, rank)
            except Unavailable as error:
                outage = error
        # An unreachable index may have the source, which must not be harvested into a second.
        if outage and all(is_new for is_new, _, _ in ranks.values()):
            raise outage
        return min(ranks, key=ranks.__getitem__)

    async def _keeper(self, key: str) -> str:
        """The index that has the shared values with this key's first segment, or else the first."""
        prefix, names = key.partition("/")[0] + "/", await self._names()
        if self._keepers.get(prefix) in names:
            return self._keepers[prefix]
        question = partial(RemoteIndex.shared_values, prefix=prefix)
        asked = (self._ask(name, question) for name in names)
        answers = await asyncio.gather(*asked, return_exceptions=True)
        for name, answer in zip(names, answers, strict=True):
            if answer and isinstance(answer, dict):
                self._keepers[prefix] = name
                return name
        if outage := next((one for one in answers if isinstance(one, BaseException)), None):
            raise outage
        return names[0]

    async def _ask_all(self, question: Question[T]) -> list[T]:
        return await asyncio.gather(*(self._ask(name, question) for name in await self._names()))

    async def _ask(self, name: str, question: Question[T]) -> T:
        return await self._with_retries(partial(self._ask_once, name, question))

    async def _ask_once(self, name: str, question: Question[T]) -> T:
        replicas = (await self.directory.recent()).get(name, [])
        try:
            return await self.directory.ask(replicas, lambda client: question(RemoteIndex(client)))
        except Unavailable as error:
            raise Unavailable(f"The index {name} is out of reach. {error}") from error

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        deadline = None
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                if not deadline and self._patience:
                    deadline = time.monotonic() + self._patience
                    log.warning("%s Trying again for %d s.", error, self._patience)
                if not deadline or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(_PAUSE)


def _source_of(operation: Operation) -> str | None:
    """The source that an operation concerns, or None if every index must get the operation."""
    match operation:
        case events.PutDocument(document) | events.AddDocument(document):
            return document.source
        case events.DescribeSource(source):
            return source.name
        case events.TakeOverSource(claim):
            return claim.source
        case events.DropSource(name):
            return name
        case _:
            return None
