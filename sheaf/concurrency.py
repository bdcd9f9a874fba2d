"""The number of cores, long work offloaded to a thread, and jobs that end together."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Executor
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
T = TypeVar("T")
CLIENT_HAS_LEFT: ContextVar[Callable[[], bool]] = ContextVar("client_has_left", default=bool)
"""Within a request, a function that tells any thread whether the client has disconnected."""
_MAX_BATCH = 2000


async def iterate_in_thread(
    work: Iterator[T], seconds: float, threads: Executor | None = None
) -> AsyncIterator[T]:
    loop, has_more = asyncio.get_running_loop(), True
    while has_more:
        turn = loop.run_in_executor(threads, copy_context().run, _next_batch, work, seconds)
        try:
            batch, has_more = await asyncio.shield(turn)
        except asyncio.CancelledError:
            # Retrieve any error, so that asyncio does not log it.
            turn.add_done_callback(lambda done: done.exception())
            await asyncio.wait([turn])  # The caller may close files that the thread is using.
            raise
        for one in batch:
            yield one


def _next_batch(work: Iterator[T], seconds: float) -> tuple[list[T], bool]:
    batch, deadline = [], time.monotonic() + seconds
    for one in work:
        batch.append(one)
        if len(batch) == _MAX_BATCH or time.monotonic() > deadline:
            return batch, True
    return batch, False


async def first_completed(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run coroutines until one ends. Unlike a task group, raise its error unwrapped."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
        next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
