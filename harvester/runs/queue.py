"""The items that a run is about to read, by priority."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence

from harvester.fetch.gate import CONNECTIONS
from harvester.visit import PriorityLevel

WORKERS = CONNECTIONS + 2


class ItemQueue:
    """A queue and workers for each priority, so that the gate always sees the most urgent item."""

    def __init__(
        self, read: Callable[[str, PriorityLevel], Awaitable[None]], group: asyncio.TaskGroup
    ) -> None:
        self._read = read
        self._group = group
        self._lanes: dict[PriorityLevel, deque[str]] = {level: deque() for level in PriorityLevel}
        self._workers: Counter[PriorityLevel] = Counter()
        self._moved_on = asyncio.Event()

    def push(self, ids: Sequence[str], level: PriorityLevel, *, first: bool = False) -> None:
        """Queue items. One that is being read may be queued again, which `read` must allow."""
        lane = self._lanes[level]
        waiting = dict.fromkeys([*ids, *lane] if first else [*lane, *ids])
        lane.clear()
        lane.extend(waiting)
        for _ in range(min(len(ids), WORKERS - self._workers[level])):
            self._workers[level] += 1
            self._group.create_task(self._work(level))

    async def taken(self) -> None:
        """Wait until every item is at least under way."""
        await self._until(lambda: not any(self._lanes.values()))

    async def done(self, up_to: PriorityLevel = PriorityLevel.ATTACHMENT) -> None:
        await self._until(
            lambda: not any(self._workers[one] for one in PriorityLevel if one <= up_to)
        )

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._moved_on.clear()
            await self._moved_on.wait()

    async def _work(self, level: PriorityLevel) -> None:
        lane = self._lanes[level]
        while lane:
            id = lane.popleft()
            if not lane:
                self._moved_on.set()
            await self._read(id, level)
        self._workers[level] -= 1
        self._moved_on.set()
