"""When each document last changed for visitors, and which ones they can no longer see.

A row of `changes` has a hash of the document's id as its key. Its `id` and `source` are set while
the document itself is public, even in a closed source. The other columns say what visitors last
saw, and stay null until they see something. So a deletion keeps no word of its document.
"""

import hashlib
from typing import NamedTuple

from indexer_service.events import SourceRecord
from indexer_service.storage.identities import IdentityRecorder
from indexer_service.storage.record_formats import DUBLIN_CORE, original_of
from indexer_service.storage.store import DocumentStore
from sheaf.database import transaction
from sheaf.document import PUBLIC, Document

_SELECT = """
    SELECT changed, key, shown_in, shown_as,
        (SELECT row FROM documents WHERE id = changes.id AND retired IS NULL AND NOT deleted)
    FROM changes WHERE changed IS NOT NULL"""
_SHOW = "UPDATE changes SET changed = ?, deleted = 0, shown_in = source, shown_as = format"
_WITHDRAW = "UPDATE changes SET changed = ?, deleted = 1 WHERE deleted = 0"


class PublicChange(NamedTuple):
    time: int
    """In Unix seconds. 0 is before times were kept."""
    key: bytes
    source: str
    format: str
    row: int | None
    """The document's row in the store, or None if it is deleted."""


class ChangeRecorder:
    """Records the net effect of one event, since nobody sees the steps within it."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._execute = store.database.execute
        self._documents: dict[str, Document | None] = {}
        self._was_open: dict[str, bool] = {}

    def note_document(self, id: str, document: Document | None) -> None:
        self._documents[id] = document

    def note_source(self, name: str) -> None:
        """Call this before the source's record changes."""
        self._was_open.setdefault(name, _is_open(self._store.source(name)))

    def save(self, time: int) -> None:
        if not (self._documents or self._was_open):
            return
        # Times never go back, whatever the clocks of the writers say.
        latest = self._execute("SELECT max(changed) FROM changes WHERE changed IS NOT NULL")
        time = max(time, latest.fetchone()[0] or 0)
        names = {one.source for one in self._documents.values() if one} | self._was_open.keys()
        is_open = {name: _is_open(self._store.source(name)) for name in names}
        for id, document in self._documents.items():
            public = document if document and _is_public(document) else None
            self._save_document(_key(id), public, bool(public and is_open[public.source]), time)
        for name, was_open in self._was_open.items():
            if is_open[name] and not was_open:
                self._execute(f"{_SHOW} WHERE source = ?", (time, name))
            elif was_open and not is_open[name]:
                self._execute(f"{_WITHDRAW} AND source = ?", (time, name))
        if not time:  # A replica that replays old events must equal one that was migrated.
            self._execute("DELETE FROM changes WHERE changed = 0 AND deleted AND id IS NULL")
            self._execute(
                "UPDATE changes SET (changed, deleted, shown_in, shown_as) = "
                "(NULL, NULL, NULL, NULL) WHERE changed = 0 AND deleted"
            )
        self._documents, self._was_open = {}, {}

    def _save_document(self, key: bytes, public: Document | None, shown: bool, time: int) -> None:
        if public:
            original = original_of(public)
            self._execute(
                "INSERT INTO changes (key, id, source, format) VALUES (?, ?, ?, ?) ON CONFLICT DO "
                "UPDATE SET id = excluded.id, source = excluded.source, format = excluded.format",
                (key, public.id, public.source, original[0] if original else DUBLIN_CORE),
            )
        else:
            self._execute("DELETE FROM changes WHERE key = ? AND changed IS NULL", (key,))
            self._execute(
                "UPDATE changes SET id = NULL, source = NULL, format = NULL WHERE key = ?", (key,)
            )
        statement = f"{_SHOW} WHERE key = ?" if shown else f"{_WITHDRAW} AND key = ?"
        self._execute(statement, (time, key))


def list_migrated(store: DocumentStore) -> None:
    """Add the documents of a store that was migrated, whose bodies SQL cannot read."""
    if not store.database.execute("SELECT 1 FROM unlisted").fetchone():
        return
    with transaction(store.database):
        store.database.execute("PRAGMA secure_delete = ON")
        recorder, identities = ChangeRecorder(store), IdentityRecorder(store)
        for count, (_, document) in enumerate(store.written_after(-1), 1):
            recorder.note_document(document.id, document)
            identities.note_added(document)
            if count % 500 == 0:
                recorder.save(0)
                identities.save(0)
        recorder.save(0)
        identities.save(0)
        store.database.execute("DELETE FROM unlisted")


def change_of(store: DocumentStore, key: bytes) -> PublicChange | None:
    found = store.database.execute(f"{_SELECT} AND key = ?", (key,)).fetchone()
    return PublicChange(*found) if found else None


def changes_after(
    store: DocumentStore,
    after: tuple[int, bytes],
    until: int,
    source: str | None,
    format: str,
    limit: int,
) -> list[PublicChange]:
    """The changes that follow a time and key, in that order. Every document has Dublin Core."""
    query, values = f"{_SELECT} AND (changed, key) > (?, ?) AND changed <= ?", [*after, until]
    if source is not None:
        query, values = f"{query} AND shown_in = ?", [*values, source]
    if format != DUBLIN_CORE:
        query, values = f"{query} AND shown_as = ? AND shown_as != 'oai_dc'", [*values, format]
    rows = store.database.execute(f"{query} ORDER BY changed, key LIMIT ?", [*values, limit])
    return [PublicChange(*row) for row in rows]


def shown_sources(store: DocumentStore) -> list[str]:
    """The sources that have a public or deleted document."""
    query = "SELECT min(shown_in) FROM changes WHERE changed IS NOT NULL AND shown_in > ?"
    names = [""]
    while name := store.database.execute(query, names[-1:]).fetchone()[0]:
        names.append(name)
    return names[1:]


def _key(id: str) -> bytes:
    return hashlib.sha256(id.encode()).digest()[:16]


def _is_open(source: SourceRecord | None) -> bool:
    return not source or (PUBLIC in source.groups and not source.hidden)


def _is_public(document: Document) -> bool:
    is_for_all = not document.audience or PUBLIC in document.audience
    return is_for_all and document.published and not document.hidden
