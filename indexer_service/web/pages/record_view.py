"""What a document's page shows beside its text: its facts, its area and its citation."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from indexer_service.search import citations
from indexer_service.search.parser import filter_for
from indexer_service.web.pages.area_map import area_map
from indexer_service.web.pages.template_filters import web_url
from sheaf import fields
from sheaf.document import Document
from sheaf.identifiers import normal_identifier, resolver_url
from sheaf.vocabularies import languages

# Records that an earlier release harvested may still hold these tags as text.
_BREAK = re.compile(r"\n\s*\n|(?:^|(?<=[.\n]))[ \t]?<p>|</p>(?:\s*<p>)?|<br ?/?>", re.I)
_WRAPPED = re.compile(r"^(.{54,80})\n(?![-*•] |\d+[.)] )(?=\S)", re.M)
"""A line that was broken at a fixed width, and not before an item of a list."""
_DOI = re.compile(r"\b10\.\d{4,9}/\S*[^\s.,;]")
_HEADED = fields.fields_with("heading")


class FactValue(NamedTuple):
    text: str
    filter: str = ""
    """The search that it links to."""
    url: str = ""
    original: str = ""
    """The source's own words, where `text` is a standard term."""


class RecordView:
    """Made from a document that is already masked for its viewer."""

    def __init__(self, document: Document, site_url: str, sees_addresses: bool) -> None:
        self._document = document
        self._details = citations.shown_details(document, sees_addresses)
        citation = citations.citation_of(document, self._details, site_url)
        self.citation = citations.as_text(citation).strip()
        self.head_tags = citations.head_tags(citation)
        self.titles = [one for one in self._details.titles if one != document.title]
        self.area = area_map(document)

    @cached_property
    def paragraphs(self) -> list[str]:
        """A record's text, less the titles and names that the page shows elsewhere."""
        shown = {"", *self.titles, *(name for _, name in self._details.contributors)}
        pieces = (piece.strip() for piece in _BREAK.split(self._document.text))
        return [_WRAPPED.sub(r"\1 ", one) for one in pieces if " ".join(one.split()) not in shown]

    def facts(self) -> dict[str, list[FactValue]]:
        """The values under each heading. No heading is without one."""
        facts: dict[str, list[FactValue]] = {}
        for heading, value in self._facts():
            if value.text.strip():
                facts.setdefault(heading, []).append(value)
        return facts

    def _facts(self) -> Iterator[tuple[str, FactValue]]:
        for role, name in self._details.contributors:
            yield role, FactValue(name, filter_for("contributor", name))
        for field in _HEADED:
            yield from ((field.heading, value) for value in _values(field, self._document))
        for kind, target in self._details.relations:
            yield kind, FactValue(target, url=_url_of(target))


def _values(field: fields.Field, document: Document) -> Iterable[FactValue]:
    values = field.values(document)
    if not values and not field.terms:
        return []
    if field is fields.ATTACHMENTS and document.attachments:
        return []  # They are listed below the text.
    if field is fields.IDENTIFIERS:
        return [FactValue(one, url=resolver_url(one) or web_url(one)) for one in values]
    if not (field.match or field.facet):
        return map(FactValue, values)
    if not (terms := field.terms):
        return [FactValue(one, filter_for(field.name, one)) for one in values]
    originals: dict[str, list[str]] = {}
    for one in values:
        originals.setdefault(next(iter(terms(one)), one), []).append(one)
    covered = {term for one in values for term in terms(one) or [one]}
    for term in field.standard_values(document):
        if term not in covered:
            originals[term] = []
            covered |= {term, *terms(term)}
    names = languages.NAMES if field is fields.LANGUAGE else {}
    return [
        FactValue(
            names.get(term, term),
            filter_for(field.name, term),
            original="; ".join(one for one in given if one.lower() != term.lower()),
        )
        for term, given in originals.items()
    ]


def _url_of(relation: str) -> str:
    """The address of a relation that is a URL, a DOI or a handle, or that cites a DOI."""
    if " " not in relation and web_url(relation):
        return relation
    cited = _DOI.search(relation)
    return resolver_url(normal_identifier(cited[0] if cited else relation))
