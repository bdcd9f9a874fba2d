"""The file that names a data folder's search index. Replacing it switches the index."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from indexer_service.engines.base import EngineSnapshot, SearchEngine
from indexer_service.engines.entries import FORMAT
from indexer_service.engines.settings import IndexLocation
from indexer_service.engines.tantivy.engine import TantivyEngine
from indexer_service.storage.store import DocumentStore
from sheaf.errors import SheafError
from sheaf.folder import write_atomically

if TYPE_CHECKING:
    from indexer_service.engines.opensearch.control import ControlIndex, SharedCommit

T = TypeVar("T")
CONFIG_FILE = "engine.json"


class EngineConfig(IndexLocation, frozen=True):
    format: Literal[1] = 1

    def open(self, home: Path, *, live: bool) -> SearchEngine:
        if not self.opensearch:
            return TantivyEngine(self._folder(home))
        from indexer_service.engines.opensearch.engine import OpenSearchEngine
        from indexer_service.engines.opensearch.shared import SharedOpenSearchEngine

        if live and self.log:
            return SharedOpenSearchEngine(self, home)
        return OpenSearchEngine(self, live=live)

    def promote(self) -> None:
        """Point OpenSearch's live alias at this index. Doing so twice does no harm."""
        if self.opensearch and not self.log:
            from indexer_service.engines.opensearch.indexes import OpenSearchIndexes

            with OpenSearchIndexes(self) as indexes:
                indexes.promote()

    def shared_commit(self) -> "SharedCommit | None":
        """The last commit of the index that the log's replicas share, if there is one."""
        return self._control().read().commit if self.log else None

    def discard(self, live: "EngineConfig") -> None:
        """Delete this generation's indexes. A shared one goes only if no replica uses it."""
        if self.opensearch:
            from indexer_service.engines.opensearch.indexes import OpenSearchIndexes

            shared, used = self.shared_commit(), live.shared_commit()
            with OpenSearchIndexes(self) as indexes:
                indexes.discard(*(one.index for one in (shared, used) if one))
            if shared and not (used and used.index == shared.index):
                self._control().delete_if_abandoned()

    def _control(self) -> "ControlIndex":
        from indexer_service.engines.opensearch.client import OpenSearchClient
        from indexer_service.engines.opensearch.control import ControlIndex

        assert self.opensearch
        return ControlIndex(OpenSearchClient(self.opensearch), self.log, FORMAT)

    def discard_other_folders(self, home: Path) -> None:
        """Delete every other Tantivy folder, whose words would outlive an erasure."""
        for folder in home.glob("tantivy*"):
            if self.opensearch or folder.stem != self._folder(home).name:
                shutil.rmtree(folder, ignore_errors=True)

    def _folder(self, home: Path) -> Path:
        return home / (f"tantivy-{self.generation}" if self.generation else "tantivy")


def engine_config_of(home: Path) -> EngineConfig:
    return load(home / CONFIG_FILE, EngineConfig) or EngineConfig()


def shared_for(home: Path, log: str) -> EngineConfig | None:
    """Give a folder in OpenSearch the index of its log. None if it has the right one already."""
    if not (old := engine_config_of(home)).opensearch or old.log == log:
        return None
    old.discard(new := replace(old, log=log))
    save(home / CONFIG_FILE, new)
    return new


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        raise SheafError(
            f"{path} is damaged, or from a newer Sheaf: delete it, and run `sheaf reindex`."
        ) from None


def save(path: Path, value: Struct) -> None:
    write_atomically(path, msgspec.json.encode(value).decode())


class FollowingEngine:
    """A reader's engine, which reopens when another process switches the folder's index."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._config = engine_config_of(home)
        self._engine = self._config.open(home, live=True)

    @property
    def position(self) -> int:
        return self._current().position

    def is_current(self, store: DocumentStore) -> bool:
        return self._current().is_current(store)

    def catch_up(self, store: DocumentStore) -> None:
        self._current().catch_up(store)

    def rebuild(self, store: DocumentStore) -> None:
        self._current().rebuild(store)

    def snapshot(self) -> EngineSnapshot:
        return self._current().snapshot()

    def close(self) -> None:
        self._engine.close()

    def _current(self) -> SearchEngine:
        if (config := engine_config_of(self._home)) != self._config:
            self._engine, self._config = config.open(self._home, live=True), config
        return self._engine
