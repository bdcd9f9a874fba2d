"""How much of a data folder's disk each source uses."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import get_args

from msgspec import Struct

from indexer_service.storage.originals import OriginalStore
from indexer_service.storage.store import DocumentStore
from sheaf.folder import DataFolder, Part


class SourceUsage(Struct):
    """Sizes are in bytes."""

    name: str
    documents: int = 0
    stored: int = 0
    indexed: int = 0
    """Its share of the search index, by the size of its documents."""
    originals: int = 0
    manifest: int = 0

    @property
    def total(self) -> int:
        return self.stored + self.indexed + self.originals + self.manifest


class DiskUsage(Struct):
    sources: list[SourceUsage]
    total: int
    free: int


def disk_usage(
    folder: DataFolder, store: DocumentStore | None, manifests: Mapping[str, Path]
) -> DiskUsage:
    """Measure the sources, the largest first. It reads the whole store, so use a thread."""
    sources = {
        name: SourceUsage(name, manifest=_size(path.parent.glob(f"{path.name}*")))
        for name, path in manifests.items()
    }
    if store:
        query = "SELECT source, count(*), sum(length(body)) FROM documents WHERE retired IS NULL"
        rows = store.database.execute(f"{query} GROUP BY source").fetchall()
        engine = _size(store.path.parent.glob("*/**/*"))
        for name, documents, stored in rows:
            usage = sources.setdefault(name, SourceUsage(name))
            usage.documents, usage.stored = documents, stored
            usage.indexed = engine * stored // sum(row[2] for row in rows)
    with closing(OriginalStore(folder)) as originals:
        for name, stored in originals.usage().items():
            sources.setdefault(name, SourceUsage(name)).originals = stored
    ordered = sorted(sources.values(), key=lambda one: -one.total)
    files = (path for part in get_args(Part) for path in (folder.path / part).rglob("*"))
    return DiskUsage(ordered, _size(files), shutil.disk_usage(folder.path).free)


def _size(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):  # The engine merges its files meanwhile.
            total += path.stat().st_size if path.is_file() else 0
    return total
