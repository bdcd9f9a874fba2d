"""A process pool for pure functions. The processes start on demand, and end when idle."""

import asyncio
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, TypeVar

from sheaf.concurrency import CORES
from sheaf.errors import Unavailable

WORTH_A_PROCESS = 200
"""Fewer calls than this take less time than starting a process does."""
_WORTH_STARTING = 1.0
"""Seconds of recent work by `imap`, after which it starts the processes."""
_IDLE_SECONDS = 10
_NICENESS = 5
"""Searches go first."""
WORKERS = min(4, CORES) if CORES > 1 else 0
A = TypeVar("A")
T = TypeVar("T")


class _ProcessPool:
    def __init__(self) -> None:
        self._executor: Executor | None = None
        self._lock = threading.Lock()
        self._users = 0
        self._last_used = 0.0
        self._own_work = 0.0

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

    def imap(self, function: Callable[[A], T], batches: Iterable[A]) -> Iterator[T]:
        """Map a function over batches of work in order, a few ahead of a thread that may block.

        The thread itself does a lone batch, the first batches, and any that a process fails at.
        """
        batches = iter(batches)
        if time.monotonic() - self._last_used > _IDLE_SECONDS:
            self._own_work = 0
        for batch in batches:
            is_worthwhile = self._executor or (WORKERS and self._own_work > _WORTH_STARTING)
            if is_worthwhile and (second := [*islice(batches, 1)]):
                yield from self._ahead(function, chain([batch], second, batches))
                return
            began = time.monotonic()
            result = function(batch)
            self._last_used = time.monotonic()
            self._own_work += self._last_used - began
            yield result

    def _ahead(self, function: Callable[[A], T], batches: Iterator[A]) -> Iterator[T]:
        started: deque[tuple[A, Future[T]]] = deque()
        with self._using() as executor:
            while True:
                for batch in islice(batches, 3 * WORKERS - len(started)):
                    future: Future[T] = Future()
                    try:
                        future = executor.submit(function, batch)
                    except (BrokenExecutor, OSError, RuntimeError) as error:
                        future.set_exception(error)
                    started.append((batch, future))
                if not started:
                    return
                batch, future = started.popleft()
                if isinstance(future.exception(), BrokenExecutor):
                    self._discard(executor)
                yield function(batch) if future.exception() else future.result()

    async def _spread(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
        loop, size = asyncio.get_running_loop(), -(-len(calls) // WORKERS)
        with self._using() as executor:
            try:
                chunks = [calls[start : start + size] for start in range(0, len(calls), size)]
                work = [loop.run_in_executor(executor, _starmap, function, one) for one in chunks]
                return [result for results in await asyncio.gather(*work) for result in results]
            except BrokenExecutor:
                self._discard(executor)
                raise Unavailable(
                    "A parsing process died: the machine may be out of memory."
                ) from None

    @contextmanager
    def _using(self) -> Iterator[Executor]:
        # Late, for a quicker start.
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        with self._lock:
            self._users += 1
            if not (executor := self._executor):
                executor = self._executor = ProcessPoolExecutor(
                    WORKERS, multiprocessing.get_context("spawn"), bind_to_parent
                )
                threading.Thread(target=self._stop_when_idle, args=[executor], daemon=True).start()
        try:
            yield executor
        finally:
            with self._lock:
                self._users, self._last_used = self._users - 1, time.monotonic()

    def _stop_when_idle(self, executor: Executor) -> None:
        while self._executor is executor:
            time.sleep(1)
            with self._lock:
                if not self._users and time.monotonic() - self._last_used > _IDLE_SECONDS:
                    self._discard(executor)

    def _discard(self, executor: Executor) -> None:
        if self._executor is executor:
            self._executor = None
            executor.shutdown(wait=False)


def _starmap(function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
    return [function(*arguments) for arguments in calls]


def bind_to_parent() -> None:
    """Make a worker ignore signals and exit with its parent, even if the parent is killed."""
    import multiprocessing

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):
        os.nice(_NICENESS)
    threading.Thread(target=leave_with_parent, daemon=True).start()


_pool = _ProcessPool()
starmap, call, imap = _pool.starmap, _pool.call, _pool.imap
