"""Starts a process that embeds what a folder's writer has written.

The process ends when nothing waits, so it may outlive a short command.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from sqlite3 import DatabaseError

from filelock import Timeout

from indexer_service.meaning import embedding
from indexer_service.meaning.config import config_path, meaning_config_of
from indexer_service.meaning.similarity import warn_once
from indexer_service.storage.background import BackgroundProcess
from indexer_service.storage.store import DocumentStore
from sheaf.errors import SheafError
from sheaf.extras import check_extra

_TICK = 5
_RETRY_SECONDS = 300


class EmbeddingProcess:
    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        failure = "Embedding failed: 'sheaf meaning update' will say why."
        self._process = BackgroundProcess(embedding.__name__, store.path, _RETRY_SECONDS, failure)

    def start_if_due(self) -> None:
        try:
            self._process.start_if(self._is_due)
        except (SheafError, OSError, DatabaseError) as error:
            warn_once(str(error))

    def _is_due(self) -> bool:
        if config := meaning_config_of(self._store):
            check_extra("meaning")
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
