"""Writes a store's entries to an index, and opens points in time of it."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from indexer_service.engines.base import EngineDown
from indexer_service.engines.entries import IndexEntry
from indexer_service.engines.opensearch.client import OpenSearchClient
from indexer_service.engines.opensearch.snapshot import KEEP_ALIVE, CommitMark, OpenSearchSnapshot
from indexer_service.engines.progress import reported
from indexer_service.engines.updates import EntryUpdate, updates_for
from indexer_service.storage.store import DocumentStore

_REBUILT_AT_ONCE = 200_000
# The version is the log position, so a request that arrives late can undo nothing.
ADD = b'{"index":{"_id":"%b","version":%d,"version_type":"external_gte"}}\n%b\n'
_REMOVE = b'{"delete":{"_id":"%d","version":%d,"version_type":"external_gte"}}\n'


class OpenSearchFeed:
    def __init__(self, client: OpenSearchClient) -> None:
        self._client = client
        self._unused_points: list[str] = []

    def fill(self, name: str, store: DocumentStore, mark: CommitMark) -> None:
        """Send all of a store to an empty index."""
        written, held = reported(store.bodies_after(0), mark.documents), None
        for first in written:
            batch = chain([first], islice(written, _REBUILT_AT_ONCE))
            self._client.bulk(name, _additions(updates_for(store, batch, [], held, _encoded), mark))
            held = self.refreshed(name, mark)

    def update(
        self, name: str, store: DocumentStore, held: OpenSearchSnapshot, mark: CommitMark
    ) -> None:
        """Send the changes since `held`. Removals go last, so that a repeat finds their copies."""
        position = held.checkpoint.position
        removed = store.retired_after(position)
        removals = (_REMOVE % (row, mark.checkpoint.position) for row in removed)
        updates = updates_for(store, store.bodies_after(position), removed, held, _encoded)
        self._client.bulk(name, chain(_additions(updates, mark), removals))

    def refreshed(self, index: str, mark: CommitMark) -> OpenSearchSnapshot:
        if self._client.call("POST", f"/{index}/_refresh")["_shards"]["failed"]:
            raise EngineDown(f"Some shards of {index} at {self._client.url} are out of service.")
        return self.at_this_point(index, mark)

    def at_this_point(self, index: str, mark: CommitMark) -> OpenSearchSnapshot:
        self.release()
        options = {"keep_alive": KEEP_ALIVE, "allow_partial_pit_creation": "false"}
        opened = self._client.call("POST", f"/{index}/_search/point_in_time", **options)
        point, shards = opened["pit_id"], opened["_shards"]["total"]
        snapshot = OpenSearchSnapshot(self._client, index, shards, point, mark)
        weakref.finalize(snapshot, self._unused_points.append, point)
        return snapshot

    def release(self) -> None:
        """Close the unused points in time, since a node allows only 300."""
        points = []
        with suppress(IndexError):
            while True:
                points.append(self._unused_points.pop())
        if points:
            with suppress(EngineDown):  # Those of a node that is gone cannot be closed.
                self._client.call("DELETE", "/_search/point_in_time", {"pit_id": points})


def _encoded(entry: IndexEntry) -> bytes:
    return msgspec.json.encode(entry.fields())


def _additions(updates: Iterable[EntryUpdate[bytes]], mark: CommitMark) -> Iterator[bytes]:
    return (ADD % (b"%d" % row, mark.checkpoint.position, encoded) for row, encoded, _ in updates)
