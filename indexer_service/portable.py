"""Adds a source's restriction to an exported document, and removes it on import to the same index.

Anywhere else, `checked` narrows the document's audience to it.
"""

from msgspec.structs import replace

from indexer_service.events import SourceRecord
from indexer_service.storage.store import DocumentStore
from sheaf.document import PUBLIC, Document, unresolved


def with_restriction(document: Document, source: SourceRecord | None) -> Document:
    """The document as it is exported."""
    groups = _groups_of(source)
    return document if PUBLIC in groups else replace(document, restricted_to=groups)


def as_stored(document: Document, store: DocumentStore) -> Document:
    """The document less its restriction, if its source enforces that or it is already stored so."""
    if document.restricted_to is None:
        return document
    bare = replace(unresolved(document), restricted_to=None)
    is_enforced = set(_groups_of(store.source(document.source))) <= set(document.restricted_to)
    return bare if is_enforced or store.by_ids([document.id]) == [bare] else document


def _groups_of(source: SourceRecord | None) -> list[str]:
    if not source:
        return [PUBLIC]
    return [] if source.hidden else list(source.groups)
