"""The embedded engine. Its files hold terms, row numbers and what hits show."""

import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count, islice
from pathlib import Path

import msgspec
import tantivy

from indexer_service.engines.base import EngineCheckpoint
from indexer_service.engines.entries import FORMAT, IndexEntry
from indexer_service.engines.progress import reported
from indexer_service.engines.tantivy.files import is_intact, open_snapshot, segment_sizes, stamp_of
from indexer_service.engines.tantivy.schema import CHECKPOINT, SCHEMA, SUMMARY
from indexer_service.engines.tantivy.snapshot import TantivySnapshot
from indexer_service.engines.updates import EntryUpdate, updates_for
from indexer_service.storage.store import DocumentStore
from sheaf.errors import Unavailable

_HEAP = 96_000_000
_REBUILT_AT_ONCE = 200_000
_OLD_CHECKPOINTS = 32
_SMALL, _MERGED_AT_ONCE = 10_000, 8
"""Tantivy merges its segments of up to so many entries once it has so many of them."""
_WORTH_MERGING = 1000
_SYSTEMS_FAULT = re.compile(r"os error|Os \{|Errno")
"""Such as a full disk, which a rebuild would not cure."""


class TantivyEngine:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: _TantivyWriter | None = None
        self._snapshot: TantivySnapshot | None = None
        self._stamp: tuple[int, int] | None = None
        self._is_checked = False
        self._is_idle = False
        self._opening = threading.Lock()
        self._reopen()

    @property
    def position(self) -> int:
        return self._snapshot.checkpoint.position if self._snapshot else 0

    def is_current(self, store: DocumentStore) -> bool:
        return self._continues(store) and self.position == store.state().position

    def catch_up(self, store: DocumentStore) -> None:
        if not self._writer:
            self._reopen()
        if not self._is_checked and not is_intact(self._path):
            self._snapshot = None
        self._is_checked = True
        if not self._continues(store):
            self.rebuild(store)
        elif self.position < store.state().position:
            is_first = not self._writer
            try:
                self._commit_changes(store)
            except Unavailable as error:
                if not is_first or _SYSTEMS_FAULT.search(str(error)):
                    raise
                self.rebuild(store)

    def rebuild(self, store: DocumentStore) -> None:
        """Build the index in a new folder, since Tantivy keeps deleted terms. Searches go on."""
        self.close()
        fresh, stale = (self._path.with_name(f"{self._path.name}.{end}") for end in ("new", "old"))
        with self._writing():
            for leftover in (fresh, stale):
                shutil.rmtree(leftover, ignore_errors=True)
            fresh.mkdir(parents=True)
            _fill(fresh, store)
            with self._opening:
                with suppress(FileNotFoundError):
                    self._path.rename(stale)
                fresh.rename(self._path)
                self._snapshot, self._stamp = (
                    open_snapshot(self._path, FORMAT),
                    stamp_of(self._path),
                )
            shutil.rmtree(stale, ignore_errors=True)

    def merge_if_idle(self) -> None:
        """After a bulk write, merge its small segments, since each one costs every search time.

        The binding cannot ask for a merge, so empty commits make up the number that starts one.
        """
        if not (self._writer and self._snapshot):
            return
        was_idle, self._is_idle = self._is_idle, True
        if not was_idle or (stamp := stamp_of(self._path)) == self._stamp:
            return
        with self._writing():
            checkpoint, self._stamp = self._snapshot.checkpoint, stamp
            small = sorted(size for size in segment_sizes(self._path) if size <= _SMALL)
            if sum(small[:-1]) >= _WORTH_MERGING:
                for _ in range(_MERGED_AT_ONCE - len(small)):
                    self._writer.commit(checkpoint)
            self._snapshot = self._writer.snapshot(checkpoint)

    def snapshot(self) -> TantivySnapshot:
        if not self._writer:
            self._reopen()
        if not self._snapshot:
            raise Unavailable("The search index is being built.")
        return self._snapshot

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _commit_changes(self, store: DocumentStore) -> None:
        with self._writing():
            writer = self._writer = self._writer or _TantivyWriter(
                tantivy.Index.open(str(self._path))
            )
            written, removed = store.bodies_after(self.position), store.retired_after(self.position)
            self._is_idle = False
            writer.remove(removed)
            writer.add(updates_for(store, written, removed, self._snapshot, _encoded))
            self._snapshot = writer.commit(_checkpoint(store))

    def _continues(self, store: DocumentStore) -> bool:
        """Whether the store's later changes are all that the index lacks."""
        if not self._snapshot or not (self._writer or self._stamp == stamp_of(self._path)):
            return False
        state, checkpoint = store.state(), self._snapshot.checkpoint
        return (
            checkpoint.identity == state.identity
            and state.purged <= checkpoint.position <= state.position
        )

    def _reopen(self) -> None:
        if stamp_of(self._path) == self._stamp:
            return
        with self._opening:
            # Absent or damaged files are the writer's to rebuild. But a writer's merge also
            # deletes files under a reader, and then there is a newer list of them.
            tried = self._stamp
            while (stamp := stamp_of(self._path)) != tried:
                tried = stamp
                with suppress(ValueError, OSError, Unavailable):
                    self._snapshot, self._stamp = open_snapshot(self._path, FORMAT), stamp
                    return

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()  # What was added must not slip into the next commit.
            if isinstance(error, ValueError | OSError):
                raise Unavailable(f"Cannot write the search index: {error}.") from error
            raise


class _TantivyWriter:
    def __init__(self, index: tantivy.Index) -> None:
        index.config_reader("manual")
        self._index = index
        self._writer = index.writer(_HEAP, 1)
        self._commits = count()
        # A commit that died left files under the very names that its repetition needs.
        self._writer.garbage_collect_files()

    def remove(self, rows: Iterable[int]) -> None:
        for row in rows:
            self._writer.delete_documents_by_term("row", row)

    def add(self, updates: Iterable[EntryUpdate[str]]) -> None:
        for row, encoded, replaces in updates:
            if replaces:
                self.remove([row])
            self._writer.add_json(encoded)

    def commit(self, checkpoint: EngineCheckpoint) -> TantivySnapshot:
        """Commit, with the checkpoint in a document of its own: Tantivy has no commit payload."""
        if next(self._commits) % _OLD_CHECKPOINTS == 0:  # A deletion opens every segment.
            self._writer.delete_documents_by_term("tag", CHECKPOINT)
        document = tantivy.Document(tag=CHECKPOINT, weight=float(checkpoint.position))
        document.add_bytes(CHECKPOINT, msgspec.json.encode(checkpoint))
        self._writer.add_document(document)
        self._writer.commit()
        return self.snapshot(checkpoint)

    def snapshot(self, checkpoint: EngineCheckpoint) -> TantivySnapshot:
        self._index.reload()
        return TantivySnapshot(self._index.searcher(), checkpoint)

    def close(self) -> None:
        with suppress(ValueError):
            self._writer.wait_merging_threads()


def _encoded(entry: IndexEntry) -> str:
    fields = entry.fields()
    fields["weight"] = 2.0**entry.weight - 2  # Tantivy takes log2(2 + this).
    fields[SUMMARY] = msgspec.msgpack.encode(entry.summary)
    return msgspec.json.encode(fields).decode()


def _checkpoint(store: DocumentStore) -> EngineCheckpoint:
    state = store.state()
    return EngineCheckpoint(FORMAT, state.identity, state.position, tuple(store.sources()))


def _fill(path: Path, store: DocumentStore) -> None:
    writer = _TantivyWriter(tantivy.Index(SCHEMA, str(path)))
    try:
        written, held = reported(store.bodies_after(0), store.summary()[1].documents), None
        for first in written:
            batch = chain([first], islice(written, _REBUILT_AT_ONCE))
            writer.add(updates_for(store, batch, [], held, _encoded))
            held = writer.commit(_checkpoint(store))
        if not held:
            writer.commit(_checkpoint(store))
    finally:
        writer.close()
