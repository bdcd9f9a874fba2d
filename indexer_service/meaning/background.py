"""Starts a process that embeds what a folder's writer has written.

The process ends when nothing waits, so it may outlive a short command.
"""

import asyncio
import logging
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from sqlite3 import DatabaseError

from filelock import Timeout

from indexer_service.meaning import embedding
from indexer_service.meaning.config import check_extra, config_path, meaning_config_of
from indexer_service.meaning.similarity import warn_once
from indexer_service.storage.store import DocumentStore
from sheaf.errors import SheafError

_TICK = 5
_RETRY_SECONDS = 300
log = logging.getLogger(__name__)


class EmbeddingProcess:
    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._process: subprocess.Popen[bytes] | None = None
        self._not_before = 0.0

    def start_if_due(self) -> None:
        if self._process and self._process.poll() is None:
            return
        if self._process and self._process.returncode:
            log.warning("Embedding failed: 'sheaf meaning update' will say why.")
            self._not_before = time.monotonic() + _RETRY_SECONDS
        self._process = None
        try:
            if time.monotonic() >= self._not_before and self._is_due():
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", embedding.__name__, self._store.path],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except (SheafError, OSError, DatabaseError) as error:
            warn_once(str(error))

    def _is_due(self) -> bool:
        if config := meaning_config_of(self._store):
            check_extra()
            with suppress(Timeout), embedding.embedding_lock(self._store):
                return embedding.is_embedding_due(self._store, config)
        return False


@asynccontextmanager
async def embedding_in_background(store: DocumentStore) -> AsyncIterator[None]:
    process, closing = EmbeddingProcess(store), asyncio.Event()

    async def watch() -> None:
        is_last = False
        while not is_last:
            with suppress(TimeoutError):
                is_last = await asyncio.wait_for(closing.wait(), _TICK)
            if config_path(store).exists():
                await asyncio.to_thread(process.start_if_due)

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        closing.set()
        await watching
