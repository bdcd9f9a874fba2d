"""A process pool for pure functions. The processes start on demand, and end when idle."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

from sheaf.concurrency import CORES
from sheaf.errors import Unavailable

WORTH_A_PROCESS = 200
"""Fewer calls than this take less time than starting a process does."""
_IDLE_SECONDS = 20
WORKERS = min(4, CORES - 1)
T = TypeVar("T")


class _ProcessPool:
    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        self._users = 0
        self._idle: asyncio.TimerHandle | None = None

    async def starmap(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
        """Map a function over argument tuples. The function, arguments and results must pickle."""
        if len(calls) < 8:
            return _starmap(function, calls)
        if not WORKERS or (not self._executor and len(calls) < WORTH_A_PROCESS):
            return await asyncio.to_thread(_starmap, function, calls)
        return await self._spread(function, calls)

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Make one long call: in the pool if it is already running, and otherwise in a thread."""
        if not self._executor:
            return await asyncio.to_thread(function, *arguments)
        return (await self._spread(function, [arguments]))[0]

    async def _spread(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
        loop, size = asyncio.get_running_loop(), -(-len(calls) // WORKERS)
        executor = self._executor = self._executor or ProcessPoolExecutor(
            WORKERS, multiprocessing.get_context("spawn"), _bind_to_parent
        )
        self._users += 1
        try:
            chunks = [calls[start : start + size] for start in range(0, len(calls), size)]
            work = [loop.run_in_executor(executor, _starmap, function, chunk) for chunk in chunks]
            return [result for results in await asyncio.gather(*work) for result in results]
        except BrokenExecutor:
            self._executor = None
            raise Unavailable("A parsing process died: the machine may be out of memory.") from None
        finally:
            self._users -= 1
            if self._idle:
                self._idle.cancel()
            self._idle = loop.call_later(_IDLE_SECONDS, self._stop_if_idle)

    def _stop_if_idle(self) -> None:
        if self._executor and not self._users:
            self._executor.shutdown(wait=False)
            self._executor = None


def _starmap(function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
    return [function(*arguments) for arguments in calls]


def _bind_to_parent() -> None:
    """Make a worker ignore signals and exit with its parent, even if the parent is killed."""

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


_pool = _ProcessPool()
starmap, call = _pool.starmap, _pool.call
