"""An exported document carries its source's restriction, and sheds it on coming home.

The restriction is put into `audience` and `published`, which every server obeys. A note in `extra`
lets the server that has the source itself give the document its own values back.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from indexer_service.events import Source
from sheaf.document import PUBLIC, Document

_NOTE = "exported"


class _ExportNote(Struct):
    task: str
    groups: list[str]
    """Those that saw the source."""
    audience: list[str]
    published: bool


def with_restriction(document: Document, source: Source | None) -> Document:
    """The document as it is exported."""
    if not source or (PUBLIC in source.groups and not source.hidden):
        return document
    groups = [] if source.hidden else list(source.groups)
    note = _ExportNote(source.task, groups, document.audience, document.published)
    audience, published = _narrowed(note)
    extra = document.extra | {_NOTE: msgspec.to_builtins(note)}
    return replace(document, audience=audience, published=published, extra=extra)


def as_stored(document: Document, source_named: Callable[[str], Source | None]) -> Document:
    """Undo `with_restriction`, if the same task has the source here and nobody edited the two."""
    if _NOTE not in document.extra:
        return document
    try:
        note = msgspec.convert(document.extra[_NOTE], _ExportNote)
    except msgspec.ValidationError:
        return document
    source = source_named(document.source)
    is_unedited = _narrowed(note) == (document.audience, document.published)
    if not (source and source.task == note.task and is_unedited):
        return document
    extra = {key: value for key, value in document.extra.items() if key != _NOTE}
    return replace(document, audience=note.audience, published=note.published, extra=extra)


def _narrowed(note: _ExportNote) -> tuple[list[str], bool]:
    """One list cannot ask for two groups at once, so only a group that both name may see it."""
    is_for_all = not note.audience or PUBLIC in note.audience
    groups = [group for group in note.groups if is_for_all or group in note.audience]
    return (groups, note.published) if groups else (note.audience, False)
