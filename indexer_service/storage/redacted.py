"""Finds the stored documents of which a rule has erased a part."""

from collections import defaultdict

from msgspec.structs import replace

from indexer_service.storage.store import DocumentStore
from sheaf.document import canonical, content_hash


class RedactedDocuments:
    """Harvesters ask every few seconds, so the answer is kept until a rule alters a document."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._known: tuple[object, dict[str, list[str]]] = None, {}

    def by_source(self) -> dict[str, list[str]]:
        execute = self._store.database.execute
        last = "SELECT stored FROM altered ORDER BY rowid DESC LIMIT 1"
        version = execute(f"SELECT erased, (SELECT count(*) FROM altered), ({last}) FROM state")
        if (now := version.fetchone()) != self._known[0]:
            found = defaultdict(list)
            for id, written in execute("SELECT id, written FROM altered").fetchall():
                for one in self._store.by_ids([id]):
                    # The only other change that a rule makes is to hide or show.
                    unruled = replace(one, hidden=not one.hidden)
                    if content_hash(canonical(unruled)) != written.hex():
                        found[one.source].append(id)
            self._known = now, dict(found)
        return self._known[1]
