"""Searches on every core: processes that start when there is work for them, and end when idle.

They only save time. Whatever they leave unanswered, the server answers itself.
"""

import asyncio
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, msgpack

from indexer_service.engines.deadline import QueryDeadline
from indexer_service.search.model import SearchRequest, SearchResults
from indexer_service.search.visibility import Viewer
from sheaf.concurrency import CORES

WORTH_STARTING = 1.0
"""Seconds that the server has spent on searches, with no long pause between them."""
IDLE_SECONDS = 60
_PATIENCE = 0.25
"""A quick search waits no longer than this behind slow ones."""
_GRACE = 0.5
"""A process may finish a search that nobody waits for within this time, and is then killed."""
_COUNT = min(4, CORES) if CORES > 1 else 0
_decode = msgpack.Decoder(SearchResults).decode


class SearchJob(Struct):
    """A search that is sent to a worker process."""

    search: SearchRequest
    viewer: Viewer
    position: int
    """The answer must reflect every write up to here."""
    seconds: float
    """How long the search may take, even if the server dies meanwhile."""


class SearchWorkers:
    """The pool of worker processes."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._all: set[_WorkerProcess] = set()
        self._free: list[_WorkerProcess] = []
        self._waiting: deque[tuple[SearchJob, asyncio.Future[bytes], asyncio.TimerHandle]] = deque()
        self._spent = 0.0
        self._last_used = 0.0

    async def answer(self, job: SearchJob, deadline: QueryDeadline) -> SearchResults | None:
        now = time.monotonic()
        if now - self._last_used > IDLE_SECONDS:
            self._spent = 0
        self._last_used = now
        if self._spent > WORTH_STARTING:
            self._start()
        if not self._free and not any(worker.reply for worker in self._all):
            return None
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[bytes] = loop.create_future()
        self._waiting.append((job, reply, loop.call_later(_PATIENCE, _settle, reply, b"")))
        self._hand_out()
        return _decode(encoded) if (encoded := await deadline.wait(reply)) else None

    def note_own_work(self, seconds: float) -> None:
        self._spent += seconds

    def _start(self) -> None:
        self._spent = 0
        with suppress(OSError):
            while len(self._all) < _COUNT:
                self._all.add(worker := _WorkerProcess(self._home))
                asyncio.get_running_loop().add_reader(worker.pipe.fileno(), self._hear, worker)

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            job, reply, impatience = self._waiting.popleft()
            impatience.cancel()
            if not reply.done():
                worker = self._free.pop()
                worker.reply = reply
                reply.add_done_callback(worker.stop_if_unwanted)
                with suppress(OSError):  # `_hear` notices that the worker has died.
                    worker.pipe.send(job)

    def _hear(self, worker: "_WorkerProcess") -> None:
        """Read a worker's message. Any message, its greeting too, means that the worker is free."""
        reply, worker.reply, encoded = worker.reply, None, b""
        try:
            encoded = worker.pipe.recv_bytes()
            self._free.append(worker)
        except (EOFError, OSError):
            self._forget(worker)
        if reply:
            _settle(reply, encoded)
        self._hand_out()

    def _forget(self, worker: "_WorkerProcess") -> None:
        asyncio.get_running_loop().remove_reader(worker.pipe.fileno())
        worker.pipe.close()
        self._all.remove(worker)
        self._free = [one for one in self._free if one is not worker]


class _WorkerProcess:
    def __init__(self, home: Path) -> None:
        from multiprocessing import Pipe  # A single search starts sooner without it.

        self.reply: asyncio.Future[bytes] | None = None
        self.pipe, theirs = Pipe()
        with theirs:
            # In a session of its own, it hears no Ctrl-C while the server drains.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "indexer_service.search.worker_process", home],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        threading.Thread(target=self._process.wait, daemon=True).start()

    def stop_if_unwanted(self, reply: asyncio.Future[bytes]) -> None:
        """Kill the worker if nobody awaits its reply, as engine calls cannot be interrupted."""

        def stop() -> None:
            if self.reply is reply:
                self._process.kill()

        if reply.cancelled():
            reply.get_loop().call_later(_GRACE, stop)


def _settle(reply: asyncio.Future[bytes], encoded: bytes) -> None:
    if not reply.done():
        reply.set_result(encoded)
