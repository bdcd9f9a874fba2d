"""The queue in which a run's changes gather into batches, in the order of their reports."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from harvester.sync.items import Draft, ManifestEntry
from harvester.sync.keywords import KeywordStage

LINGER = 0.25
"""Seconds that a change which is not urgent waits for others to share its commit."""
BULK_LINGER = 1.0
"""The same after a large batch. Many small commits leave the index more to merge."""
MAX_WAITING = 2000
MAX_WAITING_BYTES = 6 * 2**20
_LARGE = 100


class Removal(NamedTuple):
    """A document that is to leave the index: an absent one, or a preview without a page."""

    entry: ManifestEntry
    is_withdrawn_preview: bool = False


Change = Draft | Removal | Callable[[], object]
"""A callable updates the manifest alone, once the index has confirmed all changes before it."""


class PendingChanges:
    """Passes drafts through the keyword stage, and hands one batch at a time to `align`."""

    def __init__(self, align: Callable[[list[Change]], Awaitable[None]]) -> None:
        self._align = align
        self._keywords = KeywordStage()
        self._hurry, self._taken = asyncio.Event(), asyncio.Event()
        self._worker: asyncio.Task[None] | None = None
        self._bytes = 0
        self.waiting: list[Change] = []
        self.drafts: Counter[str] = Counter()
        """By id: the drafts that are waiting or being written."""

    async def add(self, change: Change, urgent: bool = False) -> None:
        """Queue a change. Waits while the queue is full, and raises if a batch has failed."""
        self.waiting.append(change)
        if isinstance(change, Draft):
            self.drafts[change.document.id] += 1
            self._bytes += change.size
            self._keywords.add(change.document)
        if self._worker and self._worker.done():
            self._worker.result()
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        full = len(self.waiting) >= MAX_WAITING or self._bytes >= MAX_WAITING_BYTES
        if urgent or full:
            self._hurry.set()
        if full:
            self._taken.clear()
            await self._taken.wait()

    async def drain(self) -> None:
        """Wait until the index and the manifest hold all changes added so far."""
        if self._worker and not self._worker.done():
            reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            await self.add(lambda: reached.set_result(None), urgent=True)
            await asyncio.wait([reached, self._worker], return_when=asyncio.FIRST_COMPLETED)
        if self._worker and self._worker.done():
            self._worker.result()

    def abandon(self) -> None:
        if self._worker:
            self._worker.cancel()

    async def _work(self) -> None:
        try:
            linger = LINGER
            while self.waiting:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._hurry.wait(), linger)
                self._hurry.clear()
                batch, self.waiting, self._bytes = self.waiting, [], 0
                self._taken.set()
                linger = BULK_LINGER if len(batch) > _LARGE else LINGER
                await self._keywords.finish()
                await self._align(batch)
                self.drafts -= Counter(one.document.id for one in batch if isinstance(one, Draft))
        finally:
            self._taken.set()
