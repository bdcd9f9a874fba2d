"""The common form of a metadata record in any schema, and its conversion to a document."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from harvester.parsing.dates import ParsedDate
from harvester.parsing.escaped_html import plain_text
from harvester.records import values
from sheaf import fields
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
    date: ParsedDate | None = None
    modified: str = ""
    links: list[str] = []
    """Candidates for the landing page, the best first."""
    identifiers: list[str] = []
    publisher: str = ""
    bbox: list[float] | None = None
    types: list[str] = []
    languages: list[str] = []
    rights: list[str] = []
    is_withdrawn: bool = False
    """The source sent a notice in place of the record."""

    @property
    def is_blank(self) -> bool:
        words = [self.title, *self.abstract, *self.notes, *self.creators, *self.subjects]
        return not any([*words, *self.identifiers, *self.links, self.id])

    def document(self, raw: str, url: str) -> Document:
        """The record as a document. `url` is used if the record names no landing page."""
        identifiers = _distinct(map(values.identifier, _distinct(self.identifiers)))
        rights = [*map(plain_text, self.rights)]
        statements = [one for one in rights if len(one) > _MAX_FACET]
        texts = [*map(plain_text, self.abstract + self.notes), *statements]
        extra: dict[str, Any] = {
            fields.SCHEMA.name: self.schema,
            fields.IDENTIFIERS.name: identifiers,
            fields.PUBLISHER.name: " ".join(plain_text(self.publisher).split()),
            fields.BBOX.name: self.bbox,
            fields.TYPE.name: _facet(map(values.resource_type, self.types)),
            fields.LANGUAGE.name: _facet(map(values.language, self.languages)),
            fields.RIGHTS.name: _facet(rights),
        }
        if self.date and self.date.precision in fields.PERIOD_LENGTHS:
            extra[fields.DATE_PRECISION.name] = self.date.precision
        if len(raw) * 4 <= MAX_RAW or len(raw.encode()) <= MAX_RAW:
            extra[fields.RAW.name], extra[fields.RAW_TYPE.name] = raw, "application/xml"
        return Document(
            url=values.landing_page(self.links, identifiers) or url,
            title=plain_text(self.title),
            text="\n\n".join(dict.fromkeys(filter(None, texts))),
            author="; ".join(_distinct(map(plain_text, self.creators))),
            keywords=_distinct(map(plain_text, self.subjects)),
            date=self.date.iso if self.date else None,
            extra={name: value for name, value in extra.items() if value},
        )


def _distinct(texts: Iterable[str]) -> list[str]:
    return list({" ".join(text.split()): None for text in texts if text})


def _facet(texts: Iterable[str]) -> list[str]:
    return [text for text in _distinct(texts) if len(text) <= _MAX_FACET]
