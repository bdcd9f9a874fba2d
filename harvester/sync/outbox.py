"""Sends a run's writes to the index, under the run's claim on its source."""

from collections.abc import Callable

from indexer_service.events import (
    DescribeSource,
    Operation,
    Outcome,
    SourceClaim,
    SourceRecord,
    TakeOverSource,
)
from indexer_service.index import Index, perform
from sheaf.errors import Conflict


async def describe(index: Index, source: SourceRecord) -> None:
    if await perform(index, [DescribeSource(source)]) != ["done"]:
        raise Conflict(f"The index has another source named {source.name}: use another --name.")


class Outbox:
    """Claims the source before the first write. A dry run has no claim, and sends nothing."""

    def __init__(
        self, index: Index, claim: SourceClaim | None, record: Callable[[], SourceRecord]
    ) -> None:
        self._index, self._claim, self._record = index, claim, record
        self._claimed = False

    async def send(self, operations: list[Operation]) -> list[Outcome]:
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
