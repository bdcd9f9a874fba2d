"""Searches on every core: processes that start when there is work for them, and end when idle.

They only save time. Whatever they leave unanswered, the server answers itself.
"""

import asyncio
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, msgpack

from indexer_service.engines.deadline import POLL_SECONDS, QueryDeadline
from indexer_service.search.model import SearchRequest
from indexer_service.search.visibility import Viewer
from sheaf.concurrency import CORES
from sheaf.errors import SheafError

WORTH_STARTING = 1.0
"""Seconds that the server has spent on searches, with no long pause between them."""
IDLE_SECONDS = 60
_PATIENCE = 0.25
"""A quick search waits no longer than this behind slow ones."""
_GRACE = 0.5
"""A process may finish a search that nobody waits for within this time, and is then killed."""
_COUNT = min(4, CORES) if CORES > 1 else 0
_PREFIX = 4
_USUALLY_ENOUGH = 2**16


class SearchJob(Struct):
    """A search that is sent to a worker process."""

    search: SearchRequest
    viewer: Viewer
    position: int
    """The answer must reflect every write up to here."""
    seconds: float
    """How long the search may take, even if the server dies meanwhile."""


def send_message(connection: socket.socket, message: bytes) -> None:
    connection.sendall(len(message).to_bytes(_PREFIX) + message)


def receive_message(connection: socket.socket) -> bytes:
    """Read a message that follows its length. The other side sends no more until it is answered."""
    pieces = [connection.recv(_USUALLY_ENOUGH)]
    lacking = _PREFIX + int.from_bytes(pieces[0][:_PREFIX]) - len(pieces[0])
    while pieces[-1] and lacking:
        pieces.append(connection.recv(lacking))
        lacking -= len(pieces[-1])
    if lacking:
        raise EOFError
    return b"".join(pieces)[_PREFIX:]


class _PendingSearch(Struct, gc=False):
    job: bytes
    deadline: QueryDeadline
    reply: asyncio.Future[bytes]
    since: float
    """When it was asked, or when a worker was last seen at it for somebody."""


class SearchWorkers:
    """The pool of worker processes. One timer watches all searches, since most are over at once."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._all: set[_WorkerProcess] = set()
        self._free: list[_WorkerProcess] = []
        self._busy: dict[_WorkerProcess, _PendingSearch] = {}
        self._waiting: deque[_PendingSearch] = deque()
        self._is_watching = False
        self._spent = 0.0
        self._last_used = 0.0

    async def answer(self, job: SearchJob, deadline: QueryDeadline) -> bytes:
        """The results as JSON, or nothing if the server must search by itself."""
        now = time.monotonic()
        if now - self._last_used > IDLE_SECONDS:
            self._spent = 0
        self._last_used = now
        if self._spent > WORTH_STARTING:
            self._start()
        if not (self._free or self._busy):
            return b""
        loop = asyncio.get_running_loop()
        try:
            pending = _PendingSearch(msgpack.encode(job), deadline, loop.create_future(), now)
        except UnicodeEncodeError:  # Half of a surrogate pair, which a search reads as a "?".
            return b""
        self._waiting.append(pending)
        self._hand_out()
        if not self._is_watching:
            self._is_watching = True
            loop.call_later(POLL_SECONDS, self._watch)
        return await pending.reply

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
            if not (pending := self._waiting.popleft()).reply.done():
                self._busy[worker := self._free.pop()] = pending
                try:
                    send_message(worker.pipe, pending.job)
                except OSError:
                    worker.kill()  # `_hear` then notices that it has died.

    def _hear(self, worker: "_WorkerProcess") -> None:
        """Read a worker's message. Any message, its greeting too, means that the worker is free."""
        pending, encoded = self._busy.pop(worker, None), b""
        try:
            encoded = receive_message(worker.pipe)
            self._free.append(worker)
        except (EOFError, OSError):
            self._forget(worker)
        self._hand_out()
        if pending and not pending.reply.done():
            pending.reply.set_result(encoded)

    def _watch(self) -> None:
        now = time.monotonic()
        while self._waiting and now - self._waiting[0].since > _PATIENCE:
            if not (reply := self._waiting.popleft().reply).done():
                reply.set_result(b"")
        for worker, pending in self._busy.items():
            if not pending.reply.done():
                pending.since = now
                try:
                    pending.deadline.check()
                except SheafError as error:
                    pending.reply.set_exception(error)
            elif now - pending.since > _GRACE:
                worker.kill()  # An engine's call cannot be interrupted.
        self._is_watching = bool(self._waiting or self._busy)
        if self._is_watching:
            asyncio.get_running_loop().call_later(POLL_SECONDS, self._watch)

    def _forget(self, worker: "_WorkerProcess") -> None:
        asyncio.get_running_loop().remove_reader(worker.pipe.fileno())
        worker.pipe.close()
        self._all.remove(worker)
        self._free = [one for one in self._free if one is not worker]


class _WorkerProcess:
    def __init__(self, home: Path) -> None:
        self.pipe, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, it hears no Ctrl-C while the server drains.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "indexer_service.search.worker_process", home],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.kill = process.kill
        threading.Thread(target=process.wait, daemon=True).start()
