"""Builds a new search index beside the live one, checks it, and has the writer switch to it."""

import asyncio
import logging
import secrets
import time
from contextlib import closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from indexer_service.engines.base import EngineSnapshot, SearchEngine
from indexer_service.engines.config import CONFIG_FILE, EngineConfig, engine_config_of, save
from indexer_service.engines.query_tree import EVERYTHING, RangeQuery
from indexer_service.engines.settings import OpenSearchSettings
from indexer_service.reindex.switch import ReindexPlan, ReindexSwitch
from indexer_service.replica import replica_of
from indexer_service.storage.frozen_store import FrozenStore
from indexer_service.storage.store import DocumentStore
from sheaf.errors import Conflict, SheafError
from sheaf.folder import DataFolder

_ROUNDS = 10
_BRIEF = 1
"""Catching up ends once a round takes fewer seconds than this. The writer does the rest."""
_GRACE = 2
"""Seconds for running searches to finish before the old OpenSearch index is deleted."""
_CHECKED_AT_ONCE = 50_000
log = logging.getLogger(__name__)


class ReindexResult(Struct):
    documents: int
    engine: str
    seconds: float


async def reindex(folder: DataFolder, opensearch: OpenSearchSettings | None) -> ReindexResult:
    home, began = folder.part("index"), time.monotonic()
    switch = ReindexSwitch(home)
    with switch.building(wait=2), closing(DocumentStore(home / "store.db")) as store:
        switch.clear()
        old = engine_config_of(home)
        alias = old.alias or f"sheaf-{secrets.token_hex(6)}"
        followed = store.state().log if opensearch else ""
        new = EngineConfig(secrets.token_hex(4), opensearch, alias, followed)
        with closing(new.open(home, live=False)) as engine:
            engine.is_current(store)  # A wrong address fails here, before anything needs cleanup.
            try:
                switch.announce(plan := ReindexPlan(old, new))
                if _joins(old, new):
                    switch.announce(replace(plan, stage="built", erasures=store.state().erased))
                    await _await_switch(folder, switch)
                # The writer asks for a new build if an erasure came after this one began.
                while switch.is_at("building"):
                    with closing(FrozenStore(store.path)) as frozen:
                        erasures = await _build_until_cancelled(engine, frozen)
                    switch.announce(replace(plan, stage="built", erasures=erasures))
                    await _await_switch(folder, switch)
                if old.opensearch and folder.server("index"):
                    await asyncio.sleep(_GRACE)
            finally:
                switch.clear()
        name = opensearch.url if opensearch else "embedded"
        return ReindexResult(store.summary()[1].documents, name, round(time.monotonic() - began, 1))


async def move_to(folder: DataFolder, wanted: OpenSearchSettings) -> None:
    """Move the index to OpenSearch before a server starts. A new login needs no reindex."""
    home = folder.part("index")
    with folder.own("index"):
        config = engine_config_of(home)
        if (used := config.opensearch) and (used.url, used.shards) == (wanted.url, wanted.shards):
            return save(home / CONFIG_FILE, replace(config, opensearch=wanted))
    log.info("Moving the search index to %s.", wanted.url)
    await reindex(folder, wanted)
    return None


def _joins(old: EngineConfig, new: EngineConfig) -> bool:
    """Whether a replica moves to an index that another has built already."""
    commit = new.shared_commit() if old.opensearch != new.opensearch else None
    return bool(commit and new.opensearch and commit.shards == new.opensearch.shards)


async def _build_until_cancelled(engine: SearchEngine, store: FrozenStore) -> int:
    building = asyncio.create_task(asyncio.to_thread(_build, engine, store))
    try:
        return await asyncio.shield(building)
    finally:
        store.is_abandoned = True
        await asyncio.gather(building, return_exceptions=True)
        engine.close()


def _build(engine: SearchEngine, store: FrozenStore) -> int:
    """Build the index, restarting after each erasure. Return the last erasure's position."""
    while True:
        store.advance()
        erasures = store.state().erased
        engine.rebuild(store)
        _catch_up(engine, store)
        is_whole = _holds_exactly(engine.snapshot(), store)
        if store.latest_state().erased == erasures and _is_undisturbed(store):
            if not is_whole:
                raise SheafError("The new index differs from the store, so the old one stays.")
            _catch_up(engine, store)
            return erasures


def _catch_up(engine: SearchEngine, store: FrozenStore) -> None:
    for _ in range(_ROUNDS):
        began = time.monotonic()
        store.advance()
        engine.catch_up(store)
        if time.monotonic() - began < _BRIEF:
            return


def _is_undisturbed(store: FrozenStore) -> bool:
    latest, frozen = store.latest_state(), store.state()
    return latest.identity == frozen.identity and latest.purged <= frozen.position


def _holds_exactly(snapshot: EngineSnapshot, store: FrozenStore) -> bool:
    return snapshot.count(EVERYTHING) == store.summary()[1].documents and all(
        sorted(snapshot.numbers(RangeQuery("row", rows[0], rows[-1]), ["row"])) == [*zip(rows)]
        for rows in store.rows_after(0, _CHECKED_AT_ONCE)
    )


async def _await_switch(folder: DataFolder, switch: ReindexSwitch) -> None:
    """Wait for the folder's writer to switch indexes. If there is none, do the switch here."""
    while (plan := switch.plan()) and plan.stage == "built":
        with suppress(Conflict), folder.own("index", wait=0):
            replica = replica_of(folder)
            try:
                switch.poll(replica)
            finally:
                await replica.close()
        await asyncio.sleep(0.1)
    if plan and plan.stage == "failed":
        raise SheafError(plan.error)
