"""OpenSearch as the engine. Rows belong to one store, so each store feeds an index of its own."""

import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from indexer_service.engines.base import EngineCheckpoint, EngineDown
from indexer_service.engines.entries import FORMAT, IndexEntry
from indexer_service.engines.opensearch.client import IndexMissing
from indexer_service.engines.opensearch.indexes import MARK, OpenSearchIndexes
from indexer_service.engines.opensearch.snapshot import (
    KEEP_ALIVE,
    CommitMark,
    OpenSearchSnapshot,
    PointInTimeExpired,
)
from indexer_service.engines.progress import reported
from indexer_service.engines.query_tree import EVERYTHING
from indexer_service.engines.settings import IndexLocation
from indexer_service.engines.updates import EntryUpdate, updates_for
from indexer_service.storage.store import DocumentStore

_REBUILT_AT_ONCE = 200_000
_OPENING_PAUSES = (0.02, 0.1, 0.3)
# The version is the log position, so a request that arrives late can undo nothing.
_ADD = b'{"index":{"_id":"%d","version":%d,"version_type":"external_gte"}}\n%b\n'
_REMOVE = b'{"delete":{"_id":"%d","version":%d,"version_type":"external_gte"}}\n'
_MARK = b'{"index":{"_id":"%b","version":%d,"version_type":"external_gte"}}\n%b\n'


class OpenSearchEngine:
    def __init__(self, location: IndexLocation, *, live: bool) -> None:
        self._indexes = OpenSearchIndexes(location)
        self._client = self._indexes.client
        self._alias = self._indexes.live_alias if live else self._indexes.own_alias
        self._snapshot: OpenSearchSnapshot | None = None
        self._is_writer = False
        self._unused_points: list[str] = []
        self._opening = threading.Lock()

    @property
    def position(self) -> int:
        return self._snapshot.checkpoint.position if self._snapshot else 0

    def is_current(self, store: DocumentStore) -> bool:
        self._release()
        found = self._read(self._alias)
        return bool(found and found[1:] == (mark := _mark_of(store), mark.documents))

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
        index, mark = self._indexes.create(FORMAT), _mark_of(store)
        written, held = reported(store.bodies_after(0), mark.documents), None
        for first in written:
            batch = chain([first], islice(written, _REBUILT_AT_ONCE))
            self._client.bulk(
                index, _additions(updates_for(store, batch, [], held, _encoded), mark)
            )
            held = self._refreshed(index, mark)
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
        with suppress(EngineDown):
            self._release()

    def _continue(self, store: DocumentStore) -> bool:
        """Apply the store's new changes. False if the index must be rebuilt instead."""
        if not (found := self._read(self._alias)):
            return False
        (index, old, count), new = found, _mark_of(store)
        position = old.checkpoint.position
        if old.checkpoint.identity != new.checkpoint.identity or position < store.state().purged:
            return False
        held = self._snapshot
        if not held or held.is_expired or (held.index, held.mark) != (index, old):
            held = self._at_this_point(index, old)
        if position >= new.checkpoint.position:
            if is_current := (old, count) == (new, new.documents):
                self._snapshot = held
            return is_current
        removed = store.retired_after(position)
        removals = (_REMOVE % (row, new.checkpoint.position) for row in removed)
        updates = updates_for(store, store.bodies_after(position), removed, held, _encoded)
        self._client.bulk(index, chain(removals, _additions(updates, new)))
        self._snapshot = snapshot = self._commit(index, new)
        return snapshot.count(EVERYTHING) == new.documents

    def _commit(self, index: str, mark: CommitMark) -> OpenSearchSnapshot:
        """Write the commit mark and refresh. Call it only once every entry is confirmed."""
        body = msgspec.json.encode({MARK: msgspec.json.encode(mark).decode()})
        self._client.bulk(index, [_MARK % (MARK.encode(), mark.checkpoint.position + 1, body)])
        return self._refreshed(index, mark)

    def _refreshed(self, index: str, mark: CommitMark) -> OpenSearchSnapshot:
        if self._client.call("POST", f"/{index}/_refresh")["_shards"]["failed"]:
            raise EngineDown(f"Some shards of {index} at {self._client.url} are out of service.")
        return self._at_this_point(index, mark)

    def _reopened(self) -> OpenSearchSnapshot | None:
        """A snapshot of the latest commit, or None while the visible entries differ from it."""
        before = self._snapshot
        if not (found := self._read(self._alias)):
            return None
        index, mark, _ = found
        if before and not before.is_expired and (before.index, before.mark) == (index, mark):
            return before
        snapshot = self._at_this_point(index, mark)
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

    def _at_this_point(self, index: str, mark: CommitMark) -> OpenSearchSnapshot:
        self._release()
        options = {"keep_alive": KEEP_ALIVE, "allow_partial_pit_creation": "false"}
        path = f"/{index}/_search/point_in_time"
        point = self._client.call("POST", path, **options)["pit_id"]
        snapshot = OpenSearchSnapshot(self._indexes, index, point, mark)
        weakref.finalize(snapshot, self._unused_points.append, point)
        return snapshot

    def _release(self) -> None:
        """Close the unused points in time, since a node allows only 300."""
        if points := self._unused_points[:]:
            del self._unused_points[: len(points)]
            with suppress(IndexMissing):
                self._client.call("DELETE", "/_search/point_in_time", {"pit_id": points})


def _mark_of(store: DocumentStore) -> CommitMark:
    state = store.state()
    checkpoint = EngineCheckpoint(FORMAT, state.identity, state.position, tuple(store.sources()))
    return CommitMark(checkpoint, state.operation_id, store.summary()[1].documents)


def _encoded(entry: IndexEntry) -> bytes:
    return msgspec.json.encode(entry.fields())


def _additions(updates: Iterable[EntryUpdate[bytes]], mark: CommitMark) -> Iterator[bytes]:
    return (_ADD % (row, mark.checkpoint.position, encoded) for row, encoded, _ in updates)
