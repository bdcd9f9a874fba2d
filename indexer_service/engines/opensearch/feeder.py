"""The one replica that writes to a shared index, and the rules by which another takes over.

A replaced feeder can undo nothing. Its writes to the control record fail their compare-and-set, its
entries go to an alias that its successor has removed, and those under way have older versions.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from secrets import token_hex
from typing import Any

from indexer_service.engines.base import EngineDown
from indexer_service.engines.entries import FORMAT
from indexer_service.engines.opensearch.client import IndexMissing
from indexer_service.engines.opensearch.control import (
    LEASE,
    ControlIndex,
    ControlRecord,
    SharedCommit,
)
from indexer_service.engines.opensearch.engine import mark_of
from indexer_service.engines.opensearch.feed import OpenSearchFeed
from indexer_service.engines.opensearch.indexes import OpenSearchIndexes
from indexer_service.engines.opensearch.snapshot import OpenSearchSnapshot, PointInTimeExpired
from indexer_service.engines.query_tree import EVERYTHING, RangeQuery
from indexer_service.storage.store import DocumentStore

_BEAT = 1
_GRACE = 2
"""Seconds for the other replicas to leave an index that was replaced."""
_BEFORE_REBUILDING = 30
"""Seconds that a replica which could only rebuild the index leaves to one that can continue it."""
_OTHER_FORMATS = 30
_LAST_ROW = 2**62
log = logging.getLogger(__name__)


class FeederReplaced(EngineDown):
    def __init__(self) -> None:
        super().__init__("Another replica feeds the search index now.")


class IndexFeeder:
    def __init__(
        self,
        indexes: OpenSearchIndexes,
        feed: OpenSearchFeed,
        control: ControlIndex,
        hold: Callable[[SharedCommit, OpenSearchSnapshot], None],
    ) -> None:
        """`hold` is given each commit that this feeder makes."""
        self._indexes, self._feed, self._control, self._hold = indexes, feed, control, hold
        self._term, self._fenced = token_hex(6), ""
        self._is_busy, self._building = False, ""
        self._beaten_at = self._swept_at = 0.0
        self._seen: dict[str, tuple[object, float]] = {}

    @property
    def is_leading(self) -> bool:
        return self._is_mine(self._control.record)

    def is_due(self, store: DocumentStore) -> bool:
        """Whether the feeder has left, is silent, or gets no events that this replica has."""
        record, state = self._control.record, store.state()
        silence = self._age("beat", record.beat)
        is_behind = record.idle_at is not None and record.idle_at < state.position
        stall = self._age("stall", (record.feeder, record.idle_at, is_behind)) * is_behind
        if not state.joined or state.position < record.target:
            return False
        if record.commit and state.purged > record.commit.position:
            return max(silence, stall) > _BEFORE_REBUILDING
        if record.commit and not rows_agree(store, record.commit):
            return False
        return not record.feeder or silence > LEASE or stall > 2 * LEASE

    def take_over_if_due(self, store: DocumentStore) -> bool:
        seen = self._control.record
        return self.is_due(store) and self._begin_term(lambda record: record == seen)

    def take_over(self, store: DocumentStore) -> bool:
        """Take over with an index of one's own. False while that would set searches back."""
        position = store.state().position
        return self._begin_term(lambda one: not one.commit or one.commit.position <= position)

    def resign(self) -> None:
        if self.is_leading:
            self._control.change(self._is_mine, feeder="")

    def forget_silence(self) -> None:
        """After an outage of OpenSearch, the feeder gets a whole lease again."""
        self._seen = {}

    def is_current(self, store: DocumentStore) -> bool:
        if not (commit := self._control.record.commit) or commit.position < store.state().position:
            return False
        body = {"size": 0, "track_total_hits": True, "query": {"term": {"tag": "document"}}}
        try:
            path, strictly = f"/{commit.index}/_search", {"allow_partial_search_results": "false"}
            found = self._indexes.client.call("POST", path, body, **strictly)
        except IndexMissing:
            return False
        return bool(found["hits"]["total"]["value"] == commit.mark.documents)

    def catch_up(self, store: DocumentStore, held: OpenSearchSnapshot | None) -> None:
        with suppress(FeederReplaced), self.busy():
            try:
                is_whole = self._continue(store, held)
            except PointInTimeExpired:  # An idle point in time runs out.
                is_whole = self._continue(store, None)
            if not is_whole:
                self._rebuild(store)

    def rebuild(self, store: DocumentStore) -> None:
        with suppress(FeederReplaced), self.busy():
            self._rebuild(store)

    def publish(self, store: DocumentStore, index: str, cleared: int) -> None:
        """Make a new index, which holds what the store does, the one that all replicas search."""
        if not self._commit(store, index, cleared):
            raise EngineDown("The new search index differs from the store, so the old one stays.")

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        except EngineDown:
            self._fenced = ""
            if self._is_mine(self._control.read()):
                raise
            raise FeederReplaced from None
        finally:
            self._is_busy = False

    def keep_up_lease(self, store: DocumentStore) -> None:
        """On another thread than the writer's: show a sign of life, and delete unused indexes."""
        record, now = self._control.record, time.monotonic()
        if not self._is_mine(record) or now - self._beaten_at < _BEAT:
            return
        gone = {*record.spare} - {self._building}
        gone = gone if self._age("spare", record.spare) > _GRACE else set()
        self._control.delete_spares(gone)
        self._beaten_at = now
        self._control.change(
            self._is_mine,
            idle_at=None if self._is_busy else store.state().position,
            spare=lambda old: tuple(name for name in old.spare if name not in gone),
        )
        if now - self._swept_at > _OTHER_FORMATS:
            self._swept_at = now
            self._control.delete_other_formats(silence=2 * _OTHER_FORMATS)

    def _begin_term(self, is_allowed: Callable[[ControlRecord], bool]) -> bool:
        self._term, self._fenced = token_hex(6), ""
        if is_leading := self._control.change(is_allowed, feeder=self._term, idle_at=None):
            log.info("This replica feeds the search index.")
        return is_leading

    def _continue(self, store: DocumentStore, held: OpenSearchSnapshot | None) -> bool:
        """Send the store's new changes. False if the index must be rebuilt instead."""
        commit, mark = self._control.record.commit, mark_of(store)
        if not commit or store.state().purged > commit.position:
            return False
        if commit.position == mark.checkpoint.position:
            return self.is_current(store)
        if self._fenced != commit.index and not self._indexes.behind(commit.index):
            return False
        alias = self._alias_for(commit.index)
        self._change(target=mark.checkpoint.position, idle_at=None)
        if not held or held.is_expired or (held.index, held.mark) != (commit.index, commit.mark):
            held = self._feed.at_this_point(commit.index, commit.mark)
        self._feed.update(alias, store, held, mark)
        return self._commit(store, commit.index, commit.cleared)

    def _rebuild(self, store: DocumentStore) -> None:
        commit = self._control.record.commit
        name = self._building = f"{self._control.prefix}-v{FORMAT}-{token_hex(3)}"
        try:
            self._change(spare=lambda old: (*old.spare, name), idle_at=None)
            self._indexes.create_named(name, commit.shards if commit else self._indexes.shards)
            self._feed.fill(self._alias_for(name), store, mark_of(store))
            self.publish(store, name, store.state().erased)
        finally:
            self._building = ""

    def _commit(self, store: DocumentStore, index: str, cleared: int) -> bool:
        mark = mark_of(store)
        for _ in range(2):  # A shard that has just recovered gets a second chance.
            snapshot = self._feed.refreshed(index, mark)
            commit = SharedCommit(index, snapshot.shards, mark, _last_row(store), cleared)
            if is_exact(snapshot, commit):
                break
        else:
            return False

        def spare(old: ControlRecord) -> tuple[str, ...]:
            return tuple(sorted({*old.spare, old.commit.index if old.commit else index} - {index}))

        self._change(commit=commit, target=commit.position, spare=spare)
        self._hold(commit, snapshot)
        return True

    def _alias_for(self, index: str) -> str:
        """This term's name for an index. No index can have capitals, so no late write makes one."""
        alias = f"{index}-FEED-{self._term}"
        if self._fenced != index:
            self._indexes.replace_aliases(index, alias)
            self._fenced = index
        return alias

    def _change(self, **changes: Any) -> None:
        if not self._control.change(self._is_mine, **changes):
            raise FeederReplaced

    def _is_mine(self, record: ControlRecord) -> bool:
        return record.feeder == self._term

    def _age(self, name: str, value: object) -> float:
        """For how many seconds this replica has seen a value unchanged."""
        if not (seen := self._seen.get(name)) or seen[0] != value:
            seen = self._seen[name] = value, time.monotonic()
        return time.monotonic() - seen[1]


def is_exact(snapshot: OpenSearchSnapshot, commit: SharedCommit) -> bool:
    """Whether a snapshot that has all of a commit's changes has no later ones. Rows only rise."""
    later = RangeQuery("row", commit.last_row[0] + 1, _LAST_ROW)
    return snapshot.count(EVERYTHING) == commit.mark.documents and not snapshot.count(later)


def rows_agree(store: DocumentStore, commit: SharedCommit) -> bool:
    """Whether a store that has reached a commit has its last document in the same row."""
    row, hash = commit.last_row
    query = "SELECT hex(hash) FROM documents WHERE row = ?"
    found = store.database.execute(query, (row,)).fetchone()
    return found == (hash,) if found else not row or store.state().purged > commit.position


def _last_row(store: DocumentStore) -> tuple[int, str]:
    query = "SELECT row, hex(hash) FROM documents WHERE +retired IS NULL ORDER BY row DESC LIMIT 1"
    return store.database.execute(query).fetchone() or (0, "")
