"""A process that searches an index for the server at the other end of its standard input."""

import gc
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from msgspec import json, msgpack

from indexer_service.engines.base import EngineSnapshot
from indexer_service.engines.config import FollowingEngine
from indexer_service.engines.deadline import QueryDeadline
from indexer_service.search.results import results_of
from indexer_service.search.view import View, with_view
from indexer_service.search.workers import IDLE_SECONDS, SearchJob, receive_message, send_message
from indexer_service.storage.store import DocumentStore

_FRESH_SECONDS = 0.1
_YOUNG_OBJECTS = 20_000
"""Searches make few cycles, and the collector's default would walk the caches too often."""


class SearchWorker:
    def __init__(self, home: Path) -> None:
        self._store, self._engine = DocumentStore(home / "store.db"), FollowingEngine(home)
        self._latest: tuple[EngineSnapshot, float] | None = None

    def answer(self, job: SearchJob) -> bytes:
        """The results as JSON, or nothing if the worker is behind or fails."""

        def encoded(view: View) -> bytes:
            is_behind = view.checkpoint.position < job.position
            return b"" if is_behind else json.encode(results_of(view, job.search))

        try:
            return QueryDeadline(job.seconds).run(
                lambda: with_view(self._store, lambda: self._snapshot(job), job.viewer, encoded)
            )
        except Exception:
            return b""

    def _snapshot(self, job: SearchJob) -> EngineSnapshot:
        """The latest snapshot. If the server's has the same position, the files need no look."""
        now, latest = time.monotonic(), self._latest
        if not latest or latest[0].checkpoint.position != job.position or now > latest[1]:
            latest = self._latest = self._engine.snapshot(), now + _FRESH_SECONDS
        return latest[0]


def main(home: Path) -> None:
    """Answer searches until the pipe closes, as it does even when the server is killed."""
    worker, decode = SearchWorker(home), msgpack.Decoder(SearchJob).decode
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    with socket.socket(fileno=sys.stdin.fileno()) as server, suppress(EOFError, OSError):
        server.settimeout(IDLE_SECONDS)
        send_message(server, b"")
        while True:
            send_message(server, worker.answer(decode(receive_message(server))))
    # The last to close the store rewrites its files, which must not happen after the server's end.
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
