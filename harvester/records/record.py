"""What every schema is mapped to, and the document that it becomes."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from harvester.records import values
from sheaf.document import Document

MAX_RAW = 600 * 1024
"""A longer original is left out, since it would crowd the text out of the document."""
_MAX_FACET = 200


class MetadataRecord(Struct, kw_only=True):
    schema: str
    id: str = ""
    """What the record calls itself."""
    title: str = ""
    abstract: list[str] = []
    notes: list[str] = []
    """Whatever else should be found: other titles, contributors, places."""
    creators: list[str] = []
    subjects: list[str] = []
    date: str | None = None
    modified: str = ""
    links: list[str] = []
    """Candidates for the landing page, the best first."""
    identifiers: list[str] = []
    publisher: str = ""
    bbox: list[float] | None = None
    types: list[str] = []
    languages: list[str] = []
    rights: list[str] = []

    def document(self, raw: str, url: str) -> Document:
        """`url` serves if the record names no landing page."""
        identifiers = _distinct(map(values.identifier, self.identifiers))
        statements = [one for one in self.rights if len(one) > _MAX_FACET]
        extra: dict[str, Any] = {
            "schema": self.schema,
            "identifiers": identifiers,
            "publisher": " ".join(self.publisher.split()),
            "bbox": self.bbox,
            "type": _facet(map(values.resource_type, self.types)),
            "language": _facet(map(values.language, self.languages)),
            "rights": _facet(self.rights),
        }
        if len(raw) * 4 <= MAX_RAW or len(raw.encode()) <= MAX_RAW:
            extra["raw"], extra["raw_type"] = raw, "application/xml"
        return Document(
            url=values.landing_page(self.links, identifiers) or url,
            title=self.title,
            text="\n\n".join(dict.fromkeys([*self.abstract, *self.notes, *statements])),
            author="; ".join(_distinct(self.creators)),
            keywords=_distinct(self.subjects),
            date=self.date,
            extra={name: value for name, value in extra.items() if value},
        )


def _distinct(texts: Iterable[str]) -> list[str]:
    return list({" ".join(text.split()): None for text in texts if text})


def _facet(texts: Iterable[str]) -> list[str]:
    return [text for text in _distinct(texts) if len(text) <= _MAX_FACET]
