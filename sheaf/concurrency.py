"""Long work in a thread, a little at a time, so that other requests go on and it can be stopped."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Executor
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")
CLIENT_HAS_LEFT: ContextVar[Callable[[], bool]] = ContextVar("client_has_left", default=bool)
"""Within a request, it tells any thread whether the client has closed the connection."""
_MOST = 2000


async def in_turns(
    work: Iterator[T], seconds: float, threads: Executor | None = None
) -> AsyncIterator[T]:
    loop, has_more = asyncio.get_running_loop(), True
    while has_more:
        turn = loop.run_in_executor(threads, copy_context().run, _some, work, seconds)
        try:
            batch, has_more = await asyncio.shield(turn)
        except asyncio.CancelledError:
            # Nobody is left to hear of its error.
            turn.add_done_callback(lambda done: done.exception())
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
