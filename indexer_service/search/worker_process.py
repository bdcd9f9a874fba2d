"""A process that searches an index for the server at the other end of its standard input."""

import gc
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from msgspec import msgpack

from indexer_service.engines.base import SearchEngine
from indexer_service.engines.config import FollowingEngine
from indexer_service.engines.deadline import QueryDeadline
from indexer_service.search.results import results_of
from indexer_service.search.view import View, with_view
from indexer_service.search.workers import IDLE_SECONDS, SearchJob
from indexer_service.storage.store import DocumentStore


def main(home: Path) -> None:
    """Answer searches until the pipe closes, as it does even when the server is killed."""
    store, engine = DocumentStore(home / "store.db"), FollowingEngine(home)
    gc.freeze()
    with Connection(sys.stdin.fileno()) as server, suppress(EOFError, OSError):
        server.send_bytes(b"")
        while server.poll(IDLE_SECONDS):
            server.send_bytes(_answer(store, engine, server.recv()))
    # The last to close the store rewrites its files, which must not happen after the server's end.
    os._exit(0)


def _answer(store: DocumentStore, engine: SearchEngine, job: SearchJob) -> bytes:
    """Encoded results. Nothing if the worker is behind or fails: the server then searches."""

    def encoded(view: View) -> bytes:
        is_behind = view.checkpoint.position < job.position
        return b"" if is_behind else msgpack.encode(results_of(view, job.search))

    try:
        return QueryDeadline(job.seconds).run(
            lambda: with_view(store, engine.snapshot, job.viewer, encoded)
        )
    except Exception:
        return b""


if __name__ == "__main__":
    main(Path(sys.argv[1]))
