"""One OpenSearch index for all replicas of a log, which have the same rows at the same position.

Each replica searches a point in time of its own, at a commit that its store has reached.
"""

import threading
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from indexer_service.engines.base import EngineDown, SharedEngine
from indexer_service.engines.entries import FORMAT
from indexer_service.engines.opensearch.control import ControlIndex, SharedCommit
from indexer_service.engines.opensearch.engine import OpenSearchEngine
from indexer_service.engines.opensearch.feed import OpenSearchFeed
from indexer_service.engines.opensearch.feeder import IndexFeeder, is_exact, rows_agree
from indexer_service.engines.opensearch.indexes import OpenSearchIndexes
from indexer_service.engines.opensearch.snapshot import OpenSearchSnapshot
from indexer_service.engines.settings import IndexLocation
from indexer_service.storage.store import DocumentStore
from sheaf.errors import SheafError

_IDLE, _BEHIND = 0.5, 0.015
"""Seconds between looks at the control record."""
_OPENING = 3
_Held = tuple[SharedCommit, OpenSearchSnapshot]


class SharedOpenSearchEngine(SharedEngine):
    def __init__(self, location: IndexLocation, home: Path) -> None:
        self._location, self._indexes = location, OpenSearchIndexes(location)
        self._feed = OpenSearchFeed(self._indexes.client)
        self._control = ControlIndex(self._indexes.client, location.log, FORMAT)
        self._feeder = IndexFeeder(self._indexes, self._feed, self._control, self._hold)
        self._store = DocumentStore(home / "store.db")
        self._held: _Held | None = None
        self._ahead: _Held | None = None
        """A commit that the store has yet to reach."""
        self._floor = self._store.state().position
        """No search goes back behind this position."""
        self._error = ""
        self._looking, self._holding = threading.Lock(), threading.Lock()
        self._woken = threading.Event()
        self._watcher: threading.Thread | None = None

    @property
    def position(self) -> int:
        return held[0].position if (held := self._held) else 0

    @property
    def is_feeder(self) -> bool:
        return self._feeder.is_leading

    @property
    def cleared(self) -> int:
        return commit.cleared if (commit := self._control.record.commit) else 0

    @property
    def has_spares(self) -> bool:
        return bool(self._control.record.spare)

    @property
    def shards(self) -> int:
        return commit.shards if (commit := self._control.record.commit) else self._indexes.shards

    def is_current(self, store: DocumentStore) -> bool:
        if not self._watcher:
            self._look()
            return self.position == store.state().position and bool(self._held)
        if self._error:
            return False
        return self._feeder.is_current(store) if self.is_feeder else not self._feeder.is_due(store)

    def catch_up(self, store: DocumentStore) -> None:
        """Feed the index if that is this replica's turn. Otherwise the watcher follows it."""
        self._watch()
        if self.is_feeder or self._feeder.take_over_if_due(store):
            held = self._held
            self._feeder.catch_up(store, held[1] if held else None)
        self._woken.set()
        if self._error:
            raise EngineDown(self._error)

    def rebuild(self, store: DocumentStore) -> None:
        self._feeder.rebuild(store)

    def adopt_built(self, store: DocumentStore, cleared: int) -> bool:
        self._watch()
        if not self._indexes.behind(self._indexes.own_alias):
            return True
        if not self._feeder.take_over(store):
            return False
        builder = OpenSearchEngine(self._location, live=False)
        with self._feeder.busy():
            builder.catch_up(store)
            self._feeder.publish(store, builder.snapshot().index, cleared)
        builder.close()
        return True

    def snapshot(self) -> OpenSearchSnapshot:
        deadline = time.monotonic() + _OPENING
        if not self._watcher or self._error:
            self._look()
        while not (held := self._usable()):
            self._look()
            if time.monotonic() > deadline:
                raise EngineDown(
                    "This replica has yet to reach the shared search index: try again soon."
                    if self._ahead
                    else f"The search index at {self._indexes.client.url} is being built or fed: "
                    "try again soon."
                )
            time.sleep(0 if self._usable() else 0.1)
        return held

    def close(self) -> None:
        watcher, self._watcher = self._watcher, None
        self._woken.set()
        if watcher:
            watcher.join()
        self._held = self._ahead = None
        with suppress(EngineDown):
            self._feeder.resign()
        self._feed.release()

    def _watch(self) -> None:
        if not self._watcher:
            self._control.read()
            self._watcher = threading.Thread(target=self._keep_looking, name="index", daemon=True)
            self._watcher.start()

    def _keep_looking(self) -> None:
        while self._watcher is threading.current_thread():
            self._woken.clear()
            try:
                self._look()
                self._feeder.keep_up_lease(self._store)
            except Exception as error:  # If this thread ended, searches would grow stale unseen.
                is_known = isinstance(error, SheafError)
                self._error = str(error) if is_known else f"The search index failed: {error!r}."
                self._feeder.forget_silence()
            lag = self._store.state().position - self.position
            is_awaited = lag > 0 and self._held and not (self._error or self.is_feeder)
            self._woken.wait(_BEHIND if is_awaited else _IDLE)

    def _look(self) -> None:
        """Open the latest commit, and search it once the store has reached it."""
        with self._looking:
            commit = self._control.read().commit
            if (ahead := self._ahead) and (not commit or commit.index != ahead[0].index):
                self._ahead = None
            self._hold_if_reached()
            held = self._held
            is_held = held and held[0] == commit and self._usable()
            if commit and commit.position >= self._floor and not (self._ahead or is_held):
                snapshot = self._feed.at_this_point(commit.index, commit.mark)
                # If a later commit shows already, its record is about to follow.
                self._ahead = (commit, snapshot) if is_exact(snapshot, commit) else None
                self._hold_if_reached()
            self._error = ""

    def _hold_if_reached(self) -> None:
        if (ahead := self._ahead) and self._store.state().position >= ahead[0].position:
            self._ahead = None
            if not rows_agree(self._store, ahead[0]):
                raise EngineDown(
                    "This replica's store differs from the one that fed the search index: "
                    "start it on an empty data folder."
                )
            self._hold(*ahead)

    def _hold(self, commit: SharedCommit, snapshot: OpenSearchSnapshot) -> None:
        snapshot.checkpoint = replace(snapshot.checkpoint, identity=self._store.state().identity)
        with self._holding:
            if commit.position >= self._floor:
                self._held, self._floor = (commit, snapshot), commit.position

    def _usable(self) -> OpenSearchSnapshot | None:
        if not (held := self._held) or held[1].is_expired:
            return None
        identity, _ = self._store.identity_and_position()
        return held[1] if held[1].checkpoint.identity == identity else None
