"""Reads a data folder's access settings and rules, from databases that may be damaged."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, TypeVar

import msgspec
import zstandard

from harvester import task_store
from harvester.task import Task
from harvester.task_store import KickToken, TaskState
from indexer_service.events import ReaderAccount, SourceRecord
from indexer_service.storage import store
from sheaf.database import UNDECODABLE, DamagedDatabase, connect, open_database
from sheaf.document import Document
from sheaf.folder import DataFolder
from sheaf_cli.backup.taking import BACKED_UP, MANIFESTS, STORE, TASKS

T = TypeVar("T")


class FolderState:
    """The folder as it is before a restore. What cannot be read is left out."""

    def __init__(self, folder: DataFolder) -> None:
        self._path = folder.path
        self.damaged: set[str] = set()
        self._open(STORE, store.MIGRATIONS)
        self._open(TASKS, task_store.MIGRATIONS)
        self.sources = self._records(STORE, "record FROM sources", SourceRecord)
        self.readers = self._records(STORE, "record FROM readers", ReaderAccount)
        self.erasures = [str(mark) for (mark,) in self._rows(STORE, "mark FROM erasures")]
        hidings = self._rows(STORE, "mark, hidden FROM hidings ORDER BY number")
        self.hidings = {str(mark): bool(hidden) for mark, hidden in hidings}
        self.tasks = [
            (task, task_state)
            for stored_task, stored_state in self._rows(TASKS, "task, standing FROM tasks")
            for task in self._decoded(TASKS, stored_task, Task)
            for task_state in self._decoded(TASKS, stored_state, TaskState)
        ]
        self.kick_tokens = [
            (fingerprint, token)
            for fingerprint, record in self._rows(TASKS, "fingerprint, record FROM kick_tokens")
            for token in self._decoded(TASKS, record, KickToken)
        ]
        documents = list(self._rows(STORE, "1 FROM tallies LIMIT 1"))
        self.is_empty = not (documents or self.tasks or self.damaged)
        self.is_new = self.is_empty and not self._was_used()
        """Whether the folder was never used, and so has no restrictions to keep."""

    def restricted_documents(self) -> Iterator[Document]:
        """The documents that are unpublished or have an audience."""
        decompress = zstandard.ZstdDecompressor().decompress
        for (body,) in self._rows(STORE, "body FROM documents WHERE retired IS NULL"):
            try:
                document = msgspec.json.decode(decompress(body), type=Document)
            except (*UNDECODABLE, TypeError):
                self.damaged.add(STORE)
                continue
            if document.audience or not document.published:
                yield document

    def _was_used(self) -> bool:
        """Whether the folder has held anything, even if its databases are lost or empty now."""
        return bool(
            (self._path / BACKED_UP).exists()
            or self.kick_tokens
            or list(self._rows(STORE, "1 FROM state WHERE position > 0"))
            or any((self._path / MANIFESTS).glob("*.db"))
            or (any(self._path.glob("index/tantivy*")) and not (self._path / STORE).exists())
        )

    def _open(self, name: str, migrations: list[str]) -> None:
        """Migrate a database or note it as damaged. One in a newer format raises an error."""
        try:
            if (self._path / name).exists():
                open_database(self._path / name, migrations).close()
        except DamagedDatabase:
            self.damaged.add(name)

    def _records(self, name: str, selection: str, kind: type[T]) -> list[T]:
        rows = self._rows(name, selection)
        return [one for (record,) in rows for one in self._decoded(name, record, kind)]

    def _decoded(self, name: str, record: Any, kind: type[T]) -> Iterator[T]:
        try:
            yield msgspec.json.decode(record, type=kind)
        except (*UNDECODABLE, TypeError):
            self.damaged.add(name)

    def _rows(self, name: str, selection: str) -> Iterator[Any]:
        """The rows before the first bad page."""
        if not (path := self._path / name).exists():
            return
        try:
            with closing(connect(path)) as database:
                # With this, SQLite reads a file that is shorter than its header says.
                database.execute("PRAGMA writable_schema = ON")
                yield from database.execute(f"SELECT {selection}")
        except DamagedDatabase:
            self.damaged.add(name)
