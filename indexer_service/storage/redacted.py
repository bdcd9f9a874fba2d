"""Finds the stored documents of which a rule has erased a part."""

from msgspec.structs import replace

from indexer_service.storage.store import DocumentStore
from sheaf.document import Document, canonical, content_hash

Redactions = dict[str, dict[str, list[str]]]
"""By source and id: the hashes of the attachments that such a document has left."""


class RedactedDocuments:
    """Harvesters ask every few seconds, so the answer is kept until a rule alters a document."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._known: tuple[object, Redactions] = None, {}

    def by_source(self) -> Redactions:
        execute = self._store.database.execute
        last = "SELECT stored FROM altered ORDER BY rowid DESC LIMIT 1"
        version = execute(f"SELECT erased, (SELECT count(*) FROM altered), ({last}) FROM state")
        if (now := version.fetchone()) != self._known[0]:
            found: Redactions = {}
            for (id,) in execute("SELECT id FROM altered").fetchall():
                for one in filter(self.includes, self._store.by_ids([id])):
                    found.setdefault(one.source, {})[id] = [x.sha256 for x in one.attachments]
            self._known = now, found
        return self._known[1]

    def includes(self, stored: Document) -> bool:
        query = "SELECT written FROM altered WHERE id = ?"
        if not (row := self._store.database.execute(query, (stored.id,)).fetchone()):
            return False
        # The only other change that a rule makes is to hide or show.
        unruled = replace(stored, hidden=not stored.hidden)
        return bool(content_hash(canonical(unruled)) != row[0].hex())
