"""Gives documents their vectors, the newest first. Run as a program, it does so at low priority."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from indexer_service.meaning.config import MeaningConfig, meaning_config_of
from indexer_service.meaning.similarity import model_of
from indexer_service.meaning.texts import needs_vector, text_of
from indexer_service.storage.store import DocumentStore
from indexer_service.storage.vectors import VectorBasis, VectorsOutdated, open_vectors, vectors_path
from sheaf.database import delete_database

_QUEUED_AT_ONCE = 500
_EMBEDDED_AT_ONCE = 32


def embedding_lock(store: DocumentStore) -> BaseFileLock:
    """Held by the one process that embeds."""
    return FileLock(store.path.with_name("meaning.lock"), timeout=0)


def is_embedding_due(store: DocumentStore, config: MeaningConfig) -> bool:
    with open_vectors(store) as vectors:
        if vectors.basis() != config.basis(store) or vectors.waiting(1):
            return True
        return any(store.written_after(vectors.queued()))


def embedding_steps(store: DocumentStore) -> Iterator[None]:
    """Embed in short steps, until nothing waits or the feature is off. Hold the lock for this."""
    while (config := meaning_config_of(store)) and is_embedding_due(store, config):
        basis = config.basis(store)
        with open_vectors(store) as vectors:
            vectors.reset(basis)
        with suppress(VectorsOutdated):
            yield from _queue_new(store, config, basis)
            _embed_newest(store, config, basis)
        yield
    if not config:  # It may have been turned off in the middle of a step.
        delete_database(vectors_path(store))


def _queue_new(store: DocumentStore, config: MeaningConfig, basis: VectorBasis) -> Iterator[None]:
    position = store.state().position
    with open_vectors(store) as vectors:
        written = store.written_after(vectors.queued())
    while page := [*islice(written, _QUEUED_AT_ONCE)]:
        dates = {row: one.date for row, one in page if needs_vector(config, one)}
        with open_vectors(store) as vectors:
            vectors.enqueue(basis, dates)
        yield
    with open_vectors(store) as vectors:
        vectors.note_queued(basis, position)


def _embed_newest(store: DocumentStore, config: MeaningConfig, basis: VectorBasis) -> None:
    with open_vectors(store) as vectors:
        rows = vectors.waiting(_EMBEDDED_AT_ONCE)
    if rows:
        model = model_of(store, config)
        made = {row: model.vector(text_of(one)) for row, one in store.by_rows(rows).items()}
        with open_vectors(store) as vectors:
            vectors.fill(basis, rows, made)


def main(path: Path) -> None:
    os.nice(10)
    store = DocumentStore(path)
    with suppress(Timeout), embedding_lock(store):
        for _ in embedding_steps(store):
            pass
    # The last to close the store rewrites its files, which must not happen after the server's end.
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
