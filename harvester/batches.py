"""Long work in a thread, a little at a time, so that searches go on and a run can be stopped."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
_SECONDS = 0.1
_SMALL = 2**16
_MOST = 2000


async def in_thread(work: Iterator[T]) -> AsyncIterator[T]:
    while True:
        turn = asyncio.ensure_future(asyncio.to_thread(_some, work))
        try:
            batch = await asyncio.shield(turn)
        except asyncio.CancelledError:
            await asyncio.wait([turn])  # Its files must not be closed under it.
            raise
        if not batch:
            return
        for one in batch:
            yield one


async def aside(size: int, parse: Callable[..., T], *arguments: object) -> T:
    """A thread costs more than parsing a few kilobytes does."""
    return await asyncio.to_thread(parse, *arguments) if size > _SMALL else parse(*arguments)


def _some(work: Iterator[T]) -> list[T]:
    batch, deadline = [], time.monotonic() + _SECONDS
    for one in work:
        batch.append(one)
        if len(batch) == _MOST or time.monotonic() > deadline:
            break
    return batch
