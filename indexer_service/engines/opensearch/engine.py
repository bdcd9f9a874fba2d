"""An OpenSearch index that one store feeds: that of a lone indexer, or one being built."""

import threading
import time
from contextlib import suppress

import msgspec

from indexer_service.engines.base import EngineCheckpoint, EngineDown
from indexer_service.engines.entries import FORMAT
from indexer_service.engines.opensearch.client import IndexMissing
from indexer_service.engines.opensearch.feed import ADD, OpenSearchFeed
from indexer_service.engines.opensearch.indexes import MARK, OpenSearchIndexes
from indexer_service.engines.opensearch.snapshot import (
    CommitMark,
    OpenSearchSnapshot,
    PointInTimeExpired,
)
from indexer_service.engines.query_tree import EVERYTHING
from indexer_service.engines.settings import IndexLocation
from indexer_service.storage.store import DocumentStore

_OPENING_PAUSES = (0.02, 0.1, 0.3)


class OpenSearchEngine:
    def __init__(self, location: IndexLocation, *, live: bool) -> None:
        self._indexes = OpenSearchIndexes(location)
        self._client = self._indexes.client
        self._alias = self._indexes.live_alias if live else self._indexes.own_alias
        self._snapshot: OpenSearchSnapshot | None = None
        self._is_writer = False
        self._feed = OpenSearchFeed(self._client)
        self._opening = threading.Lock()

    @property
    def position(self) -> int:
        return self._snapshot.checkpoint.position if self._snapshot else 0

    def is_current(self, store: DocumentStore) -> bool:
        self._feed.release()
        found = self._read(self._alias)
        return bool(found and found[1:] == (mark := mark_of(store), mark.documents))

    def catch_up(self, store: DocumentStore) -> None:
        self._is_writer = True
        try:
            is_current = self._continue(store)
        except PointInTimeExpired:  # An idle point in time runs out, which is no reason to rebuild.
            is_current = self._continue(store)
        if not is_current:
            self.rebuild(store)

    def rebuild(self, store: DocumentStore) -> None:
        """Build a new index, while searches go on in the old one."""
        self._is_writer = True
        self._indexes.discard(*self._indexes.behind(self._alias))
        index, mark = self._indexes.create(FORMAT), mark_of(store)
        self._feed.fill(index, store, mark)
        snapshot = self._commit(index, mark)
        self._indexes.point(self._alias, index)
        self._snapshot = snapshot
        self._indexes.discard(index)

    def snapshot(self) -> OpenSearchSnapshot:
        snapshot = self._snapshot
        if snapshot and self._is_writer and not snapshot.is_expired:
            return snapshot
        with self._opening:
            for pause in _OPENING_PAUSES:
                with suppress(IndexMissing, PointInTimeExpired):
                    if opened := self._reopened():
                        return opened
                time.sleep(pause)
        raise EngineDown(f"The search index at {self._client.url} is being built: try again soon.")

    def close(self) -> None:
        self._is_writer, self._snapshot = False, None
        self._feed.release()

    def _continue(self, store: DocumentStore) -> bool:
        """Apply the store's new changes. False if the index must be rebuilt instead."""
        if not (found := self._read(self._alias)):
            return False
        (index, old, count), new = found, mark_of(store)
        position = old.checkpoint.position
        if old.checkpoint.identity != new.checkpoint.identity or position < store.state().purged:
            return False
        held = self._snapshot
        if not held or held.is_expired or (held.index, held.mark) != (index, old):
            held = self._feed.at_this_point(index, old)
        if position >= new.checkpoint.position:
            if is_current := (old, count) == (new, new.documents):
                self._snapshot = held
            return is_current
        self._feed.update(index, store, held, new)
        self._snapshot = snapshot = self._commit(index, new)
        return snapshot.count(EVERYTHING) == new.documents

    def _commit(self, index: str, mark: CommitMark) -> OpenSearchSnapshot:
        """Write the commit mark and refresh. Call it only once every entry is confirmed."""
        body = msgspec.json.encode({MARK: msgspec.json.encode(mark).decode()})
        self._client.bulk(index, [ADD % (MARK.encode(), mark.checkpoint.position + 1, body)])
        return self._feed.refreshed(index, mark)

    def _reopened(self) -> OpenSearchSnapshot | None:
        """A snapshot of the latest commit, or None while the visible entries differ from it."""
        before = self._snapshot
        if not (found := self._read(self._alias)):
            return None
        index, mark, _ = found
        if before and not before.is_expired and (before.index, before.mark) == (index, mark):
            return before
        snapshot = self._feed.at_this_point(index, mark)
        if snapshot.count(EVERYTHING) != mark.documents or self._read(index) != found:
            return None
        if self._snapshot is before:
            self._snapshot = snapshot
        return snapshot

    def _read(self, name: str) -> tuple[str, CommitMark, int] | None:
        """The index behind a name, its mark, and how many entries it has."""
        body = {"query": {"ids": {"values": [MARK]}}}
        strictly = {"allow_partial_search_results": "false"}
        try:
            [hit] = self._client.call("POST", f"/{name}/_search", body, **strictly)["hits"]["hits"]
            mark = msgspec.json.decode(hit["_source"][MARK], type=CommitMark)
            counting = {"size": 0, "track_total_hits": True}
            counted = self._client.call("POST", f"/{hit['_index']}/_search", counting, **strictly)
        except (IndexMissing, ValueError, KeyError, TypeError):
            return None
        entries = counted["hits"]["total"]["value"] - 1
        return (hit["_index"], mark, entries) if mark.checkpoint.format == FORMAT else None


def mark_of(store: DocumentStore) -> CommitMark:
    state = store.state()
    checkpoint = EngineCheckpoint(FORMAT, state.identity, state.position, tuple(store.sources()))
    return CommitMark(checkpoint, state.operation_id, store.summary()[1].documents)
