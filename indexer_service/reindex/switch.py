"""Switches a folder's writer to a rebuilt index, through one plan file and two locks."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from indexer_service.engines.base import SharedEngine
from indexer_service.engines.config import CONFIG_FILE, EngineConfig, engine_config_of, load, save
from indexer_service.engines.query_tree import EVERYTHING
from indexer_service.reindex.clearing import ClearingProcess
from indexer_service.replica import Replica
from indexer_service.storage.store import DocumentStore
from sheaf.errors import Conflict, SheafError, Unavailable

_TICK = 0.5
_TICKS_BETWEEN_CHECKS = 4
_ATTEMPTS = 60
log = logging.getLogger(__name__)


class ReindexPlan(Struct, frozen=True):
    """The state of a reindex, which the building process and the writer share in a file."""

    old: EngineConfig
    new: EngineConfig
    stage: Literal["building", "built", "switched", "failed"] = "building"
    erasures: int = 0
    """The position of the store's last erasure when the new index was begun."""
    error: str = ""
    attempts: int = 0
    """How often the writer has found its store behind a shared index."""
    format: Literal[1] = 1


class ReindexSwitch:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._path = home / "reindex.json"

    def is_planned(self) -> bool:
        return self._path.exists()

    def plan(self) -> ReindexPlan | None:
        return load(self._path, ReindexPlan)

    def is_at(self, stage: str) -> bool:
        return bool((plan := self.plan()) and plan.stage == stage)

    def announce(self, plan: ReindexPlan) -> None:
        save(self._path, plan)

    @contextmanager
    def building(self, wait: float) -> Iterator[None]:
        """Hold the reindex lock. If it is free while a plan exists, the reindex has died."""
        try:
            held = FileLock(self._home / "reindex.lock").acquire(timeout=wait)
        except Timeout:
            raise Conflict("Another reindex is running on this data folder.") from None
        with held:
            yield

    def poll(self, replica: Replica) -> None:
        """On the writer's thread: switch to a built index, or clean up after a dead reindex."""
        try:
            with self.building(wait=0):
                self.clear()
        except Conflict:
            with self._switch_lock():
                if (plan := self.plan()) and plan.stage == "built":
                    self.announce(self._switch(replica, plan))

    def clear(self) -> None:
        """Delete whichever of the two indexes is not in use. Hold the `building` lock for this."""
        with self._switch_lock():
            live = engine_config_of(self._home)
            live.discard_other_folders(self._home)
            if not (plan := self.plan()):
                return
            try:
                live.promote()
            except Unavailable as error:
                log.warning("%s", error)
            spare = plan.old if live.generation == plan.new.generation else plan.new
            try:
                spare.discard(live)
            except SheafError as error:
                names = f"{spare.alias}-{spare.generation}-*"
                log.warning("%s Delete any indexes %s there yourself.", error, names)
            self._path.unlink()

    def _switch_lock(self) -> AbstractContextManager[object]:
        return FileLock(self._home / "switch.lock")

    def _switch(self, replica: Replica, plan: ReindexPlan) -> ReindexPlan:
        is_live = engine_config_of(self._home) == plan.new  # Only after a crash in mid-switch.
        if not is_live and replica.store.state().erased != plan.erasures:
            return replace(plan, stage="building")
        if plan.new.log:
            return self._switch_all(replica, plan)
        try:
            if not is_live:
                self._finish(plan, replica.store)
                save(self._home / CONFIG_FILE, plan.new)
        except (SheafError, OSError) as error:
            return replace(plan, stage="failed", error=str(error))
        try:
            plan.new.promote()
        finally:
            replica.use(plan.new.open(self._home, live=True))
        replica.note_cleared(plan.erasures)
        log.info("Switched to the new search index.")
        return replace(plan, stage="switched")

    def _switch_all(self, replica: Replica, plan: ReindexPlan) -> ReindexPlan:
        """Switch every replica of a log. This one becomes their feeder."""
        engine = plan.new.open(self._home, live=True)
        assert isinstance(engine, SharedEngine)
        try:
            if not engine.adopt_built(replica.store, plan.erasures):
                engine.close()
                if plan.attempts < _ATTEMPTS:
                    return replace(plan, attempts=plan.attempts + 1)
                raise SheafError("This replica is behind the others: reindex on one that runs.")
            save(self._home / CONFIG_FILE, plan.new)
        except (SheafError, OSError) as error:
            engine.close()
            return replace(plan, stage="failed", error=str(error))
        replica.use(engine)
        log.info("Switched to the new search index.")
        return replace(plan, stage="switched")

    def _finish(self, plan: ReindexPlan, store: DocumentStore) -> None:
        """Apply the last writes to the new index, and check its count. Writes wait meanwhile."""
        engine = plan.new.open(self._home, live=False)
        try:
            engine.catch_up(store)
            if engine.snapshot().count(EVERYTHING) != store.summary()[1].documents:
                raise SheafError("The new index lacks documents, so the old one stays in use.")
        finally:
            engine.close()


@asynccontextmanager
async def watching_engine(replica: Replica) -> AsyncIterator[None]:
    """Catch the engine up, then handle reindexes, erasures and outages in the background."""
    switch = ReindexSwitch(replica.store.path.parent)
    replica.is_reindexing = switch.is_planned
    await replica.exclusively(lambda: switch.poll(replica))
    await replica.catch_up()
    clearing = ClearingProcess(replica)
    keeping = asyncio.create_task(_watch(replica, switch, clearing))
    try:
        yield
    finally:
        keeping.cancel()
        await asyncio.gather(keeping, return_exceptions=True)
        if not switch.is_planned():
            clearing.start_if_due()


async def _watch(replica: Replica, switch: ReindexSwitch, clearing: ClearingProcess) -> None:
    home = replica.store.path.parent
    for tick in count(1):
        await asyncio.sleep(_TICK)
        try:
            if switch.is_planned():
                await replica.exclusively(lambda: switch.poll(replica))
            elif not replica.error:
                await replica.exclusively(clearing.start_if_due)
            await replica.exclusively(replica.empty_journal)
            await replica.exclusively(replica.merge_if_idle)
            is_due = replica.error or tick % _TICKS_BETWEEN_CHECKS == 0
            if (shared := replica.shared) and not switch.is_planned():
                _note_shards(home, shared.shards)
            if (shared and not shared.is_feeder) or (is_due and engine_config_of(home).opensearch):
                await replica.exclusively(replica.heal)
        except (SheafError, OSError) as error:
            log.warning("%s", error)


def _note_shards(home: Path, shards: int) -> None:
    """Another replica's reindex may have changed the number, which this one's must then keep."""
    if (config := engine_config_of(home)).opensearch and config.opensearch.shards != shards:
        settings = replace(config.opensearch, shards=shards)
        save(home / CONFIG_FILE, replace(config, opensearch=settings))
