"""One copy of an index: a store, and an engine that is kept up to date with it."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from indexer_service.engines.base import EngineDown, SearchEngine, SharedEngine
from indexer_service.engines.config import engine_config_of, shared_for
from indexer_service.engines.tantivy.engine import TantivyEngine
from indexer_service.events import (
    LogEvent,
    RuleOperation,
    WriteReceipt,
)
from indexer_service.storage import rule_file, state_machine
from indexer_service.storage.changes import list_migrated
from indexer_service.storage.originals import OriginalStore
from indexer_service.storage.redacted import RedactedDocuments
from indexer_service.storage.store import DocumentStore
from indexer_service.storage.vectors import drop_retired_vectors
from sheaf.database import transaction, truncate_journal
from sheaf.errors import SheafError, Unavailable
from sheaf.folder import DataFolder

T = TypeVar("T")
CLEARED_AT_ONCE = 1000
"""An index up to this size is cleared of erased words before the erasure is acknowledged."""
_FEEDER_PATIENCE = 45
log = logging.getLogger(__name__)


class Replica:
    def __init__(self, store: DocumentStore, engine: SearchEngine) -> None:
        self.store = store
        self.engine = engine
        self.originals = OriginalStore(DataFolder(store.path.parent.parent))
        self.redacted = RedactedDocuments(store)
        self.error = ""
        """Why the engine is behind the store, if it is."""
        self.is_reindexing: Callable[[], bool] = lambda: False
        """Whether a reindex is running. It needs the retired rows, so they are not purged."""
        self._journal_holds_erased_words = False
        self._vectors_dropped_to = 0
        self._engine_log: str | None = None
        self._writer = ThreadPoolExecutor(1, "writer")

    async def exclusively(self, work: Callable[[], T]) -> T:
        """Do work on the one thread that writes."""
        return await asyncio.wrap_future(self._writer.submit(work))

    async def catch_up(self) -> None:
        await self.exclusively(self._catch_up)

    async def apply(self, entries: Sequence[tuple[int, LogEvent]]) -> list[WriteReceipt]:
        """Apply log events. They are then durable, and also searchable unless `error` is set."""
        return await self.exclusively(lambda: self._apply(entries))

    async def searchable(self, position: int) -> None:
        """Wait until searches show an applied position, which another replica may have to feed."""
        deadline = time.monotonic() + _FEEDER_PATIENCE
        while not self.error and self.shared and self.engine.position < position:
            if time.monotonic() > deadline:
                raise Unavailable("The search index is behind the documents: try again shortly.")
            await asyncio.sleep(0.005)
        if self.error:
            raise Unavailable(self.error)

    @property
    def shared(self) -> SharedEngine | None:
        return self.engine if isinstance(self.engine, SharedEngine) else None

    def must_clear(self) -> bool:
        """Whether it falls to this replica to rebuild a search index that holds erased words."""
        state, shared = self.store.state(), self.shared
        is_ours = not shared or (shared.is_feeder and shared.cleared < state.erased)
        return state.holds_erased_words and is_ours

    def use(self, engine: SearchEngine) -> None:
        """On the writer's thread: switch engines. Running searches finish in the old one."""
        old, self.engine, self._engine_log = self.engine, engine, None
        old.close()
        self._sync_engine()

    def heal(self) -> None:
        """On the writer's thread: repair the engine after an outage or an outside change."""
        try:
            awaits_clearing = self.shared and self.store.state().holds_erased_words
            if self.error or awaits_clearing or not self.engine.is_current(self.store):
                self._sync_engine()
        except EngineDown as error:
            self._report(str(error))

    def merge_if_idle(self) -> None:
        """On the writer's thread, twice a second."""
        if isinstance(self.engine, TantivyEngine):
            self.engine.merge_if_idle()

    def note_cleared(self, position: int) -> None:
        """On the writer's thread: record that the engine has no words erased up to `position`."""
        self._note("cleared = ?", position)
        DataFolder(self.store.path.parent.parent).clear_staging()
        self._journal_holds_erased_words = True
        self.empty_journal()

    def empty_journal(self) -> None:
        """On the writer's thread: drop erased words from SQLite's WAL, unless a reader has it."""
        if self._journal_holds_erased_words:
            self._journal_holds_erased_words = not truncate_journal(self.store.database)

    async def follow(self, log: str) -> None:
        """Record the name of the log that this replica follows."""
        await self.exclusively(lambda: self._note("log = ?", log))

    async def join(self) -> None:
        await self.exclusively(lambda: self._note("joined = ?", True))
        await self.exclusively(self._sync_engine)

    async def close(self) -> None:
        await self.exclusively(self.engine.close)
        self._writer.shutdown()
        self.store.close()
        self.originals.close()

    def _note(self, assignment: str, value: object) -> None:
        with transaction(self.store.database):
            self.store.database.execute(f"UPDATE state SET {assignment}", (value,))

    def _apply(self, entries: Sequence[tuple[int, LogEvent]]) -> list[WriteReceipt]:
        purge_to = 0 if self.is_reindexing() else self.engine.position
        receipts = state_machine.apply(self.store, entries, purge_to=purge_to)
        self._sync_engine()
        if any(isinstance(one, RuleOperation) for _, event in entries for one in event.operations):
            try:
                rule_file.save_copy(self.store)
            except (OSError, SheafError) as error:
                log.warning("Cannot keep a copy of the rules: %s", error)
        return receipts

    def _sync_engine(self) -> None:
        try:
            self._catch_up()
        except EngineDown as error:
            self._report(str(error))
        else:
            self._report("")

    def _catch_up(self) -> None:
        list_migrated(self.store)
        drop_retired_vectors(self.store, self._vectors_dropped_to)
        self._vectors_dropped_to = self.store.state().position
        self._share_engine()
        self.engine.catch_up(self.store)
        if not (state := self.store.state()).holds_erased_words:
            return
        if self.engine.position < state.erased:
            return
        if state.purged < state.erased:
            with transaction(self.store.database):
                state_machine.purge(self.store, self.engine.position)
        if self.must_clear() and self.store.summary()[1].documents <= CLEARED_AT_ONCE:
            self.engine.rebuild(self.store)
            if not self.shared:
                self.note_cleared(state.erased)
        if (shared := self.shared) and shared.cleared >= state.erased and not shared.has_spares:
            self.note_cleared(state.erased)

    def _share_engine(self) -> None:
        """Once the store follows a log, use the OpenSearch index of that log's replicas."""
        home, followed = self.store.path.parent, self.store.state().log
        if followed != self._engine_log and (config := shared_for(home, followed)):
            old, self.engine = self.engine, config.open(home, live=True)
            old.close()
        self._engine_log = followed

    def _report(self, problem: str) -> None:
        if problem != self.error:
            log.warning("%s", problem or "The search index is in service again.")
        self.error = problem


def replica_of(folder: DataFolder) -> Replica:
    path = folder.part("index")
    return Replica(DocumentStore(path / "store.db"), engine_config_of(path).open(path, live=True))
