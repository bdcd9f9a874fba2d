"""Long work in a thread, a little at a time, so that other requests go on and it can be stopped."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import TypeVar

T = TypeVar("T")
_MOST = 2000


async def in_turns(work: Iterator[T], seconds: float) -> AsyncIterator[T]:
    has_more = True
    while has_more:
        turn = asyncio.ensure_future(asyncio.to_thread(_some, work, seconds))
        try:
            batch, has_more = await asyncio.shield(turn)
        except asyncio.CancelledError:
            await asyncio.wait([turn])  # Its files must not be closed under it.
            raise
        for one in batch:
            yield one


def _some(work: Iterator[T], seconds: float) -> tuple[list[T], bool]:
    batch, deadline = [], time.monotonic() + seconds
    for one in work:
        batch.append(one)
        if len(batch) == _MOST or time.monotonic() > deadline:
            return batch, True
    return batch, False
