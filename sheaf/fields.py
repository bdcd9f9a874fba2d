"""The table of fields, which drives indexing, queries, facets, exports and pages."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, convert
from msgspec.structs import asdict

from sheaf.document import Document
from sheaf.vocabularies import languages, resource_types, rights

if TYPE_CHECKING:
    from sheaf.record_details import RecordDetails

PERIOD_LENGTHS = {"year": len("2004"), "month": len("2004-03"), "day": len("2004-03-27")}
log = logging.getLogger(__name__)


class Field(Struct, frozen=True):
    """One property of documents, and its uses. docs/extending.md describes each attribute."""

    name: str
    match: Literal["", "value", "words", "names", "custom"] = ""
    example: str = ""
    help: str = ""
    heading: str = ""
    key: str = ""
    read: Callable[[Document], list[str]] | None = None
    facet: bool = False
    searched: bool = False
    exported: bool = False
    aliases: tuple[str, ...] = ()
    column: str = ""
    """The built-in text column that holds its words. Without one, it gets a column of its own."""
    version: int = 1
    facet_name: str = ""
    terms: Callable[[str], tuple[str, ...]] | None = None
    """Gives the standard terms for a value, the narrowest first."""
    synonym: Callable[[str], str] | None = None
    """Gives the standard term that a filter's value means."""

    def values(self, document: Document) -> list[str]:
        """Its strings in a document. A client may have posted any JSON in `extra`."""
        try:
            found = self.read(document) if self.read else document.extra.get(self.key or self.name)
        except Exception as error:  # A plugin's fault must not stop the indexing.
            log.warning("Cannot read the field %s of %s: %r.", self.name, document.id, error)
            return []
        if isinstance(found, list):
            return [one for one in found if isinstance(one, str)]
        return [found] if isinstance(found, str) else []

    def standard_values(self, document: Document) -> list[str]:
        """Its values in standard terms. A value that has no term stays as it is."""
        values = self.values(document)
        if not (terms := self.terms):
            return values
        found = [term for value in values for term in terms(value) or [value]]
        if self is RIGHTS:
            found += [term for one in details_of(document).rights for term in terms(one)]
        return list(dict.fromkeys(found))

    def is_in(self, document: Document) -> bool:
        return (self.key or self.name) in document.extra


def details_of(document: Document) -> "RecordDetails":
    from sheaf.record_details import read_details  # Importing lxml would slow every search.

    return read_details("".join(SCHEMA.values(document)), "".join(RAW.values(document)))


def _subjects(document: Document) -> list[str]:
    is_given = SCHEMA.is_in(document) and details_of(document).has_subjects
    return document.keywords if is_given else []


def _of_record(read: Callable[["RecordDetails"], Iterable[str]]) -> Callable[[Document], list[str]]:
    return lambda one: list(dict.fromkeys(read(details_of(one)))) if SCHEMA.is_in(one) else []


def _sets(document: Document) -> list[str]:
    """A record's OAI sets. One in the set `a:b` is also in `a`."""
    specs = (one.split(":", 16) for one in SETS.values(document))
    return [":".join(parts[: size + 1]) for parts in specs for size in range(len(parts))]


# fmt: off
BUILT_IN = (
    SPEAKERS := Field("from", "names", '"north station"', "An author, or a speaker in a chat",
                      "Speakers", "speakers", aliases=("author",), column="people"),
    Field("person", "custom", "PSEUDONYM", "One person, by the pseudonym that exports give"),
    Field("subject", "words", "release", "A word in the subject or title",
          aliases=("title",), column="title"),
    Field("own", "words", "patch", "A word that the author wrote, and did not quote", column="own"),
    Field("source", "custom", "announce", "One list, channel or catalogue"),
    Field("kind", "value", "pipermail", "One kind of source", read=lambda one: [one.kind]),
    CATEGORY := Field("category", "value", "maps", "A category", "Categories",
                      read=lambda one: one.categories, facet=True),
    Field("keyword", "names", "tides", "A keyword", "Keywords",
          read=lambda one: one.keywords, column="keywords"),
    TITLES := Field("titles", read=_of_record(lambda details: details.titles)),
    Field("contributor", "names", "pier", "An editor, adviser or other contributor to a record",
          read=_of_record(lambda details: (name for _, name in details.contributors))),
    Field("relations", searched=True,
          read=_of_record(lambda details: (target for _, target in details.relations))),
    TYPE := Field("type", "value", "thesis", "Records of a type", "Type", facet=True,
                  terms=resource_types.terms, synonym=resource_types.synonym),
    TOPIC := Field("topic", "value", '"tide tables"', "Records with a subject heading",
                   read=_subjects, facet=True, facet_name="subject"),
    PUBLISHER := Field("publisher", "value", "harbour*", "Records by their publisher", "Publisher",
                       facet=True, searched=True),
    LANGUAGE := Field("language", "value", "en", "Records in a language", "Language", facet=True,
                      terms=languages.terms, synonym=languages.code),
    RIGHTS := Field("rights", "value", '"CC BY"', "Records by their licence or rights", "Rights",
                    facet=True, terms=rights.terms, synonym=rights.synonym),
    Field("set", "value", "theses", "Records in an OAI set", "Sets", read=_sets, facet=True),
    BBOX := Field("bbox", "custom", "-10,36,-6,42",
                  "Records that overlap an area: west, south, east, north"),
    Field("after", "custom", "2004", "From the start of a year, month or day"),
    Field("before", "custom", "2006-03", "Up to the start of a year, month or day"),
    Field("date", "custom", "2004-03", "One year, month or day"),
    Field("mid", "custom", "1@example.org", "A post by its Message-ID"),
    Field("link", "custom", "example.org/a", "Posts that link to an address"),
    Field("thread", "custom", "ID", "The thread of the post with that id"),
    Field("has", "value", "attachment", "Posts with an attachment", key="attachments",
          terms=lambda name: ("attachment",), synonym=lambda value: value.removesuffix("s")),
    Field("filename", "names", "lamp.patch", "An attachment's name, or a part such as pdf",
          key="attachments"),
    IDENTIFIERS := Field("identifiers", heading="Identifiers", searched=True),
    ATTACHMENTS := Field("attachments", heading="Attachments", searched=True),
    SCHEMA := Field("schema", heading="Schema"),
    SETS := Field("sets"),
    ANCHORS := Field("anchors"),
    TIMES := Field("times"),
    TRUNCATED := Field("truncated"),
    RAW := Field("raw"),
    RAW_TYPE := Field("raw_type"),
    DATE_PRECISION := Field("date_precision"),
)
# fmt: on


@cache
def all_fields() -> dict[str, Field]:
    """The built-in fields and those of plugins, by name and alias. A faulty plugin is skipped."""
    table = {name: field for field in BUILT_IN for name in (field.name, *field.aliases)}
    for plugin, load in _plugins():
        try:
            if not isinstance(field := load(), Field) or field.match == "custom" or field.column:
                raise ValueError("it is no Field, or uses what only built-in fields may")
            convert(asdict(field) | dict.fromkeys(("read", "terms", "synonym")), Field)
            for name in (names := (field.name, *field.aliases)):
                if name in (*table, "year") or not re.fullmatch("[a-z]+", name):
                    raise ValueError(f"the name {name!r} is taken, or is not made of a to z")
            table |= dict.fromkeys(names, field)
        except Exception as error:
            log.warning("The field plugin %s is left out: %s.", plugin, error)
    return table


def fields_with(*attributes: str) -> list[Field]:
    """The fields that set any of these attributes, in the table's order."""
    distinct = (field for name, field in all_fields().items() if name == field.name)
    return [field for field in distinct if any(getattr(field, one) for one in attributes)]


def _plugins() -> Iterator[tuple[str, Callable[[], object]]]:
    # Importing importlib.metadata would slow every search, so look for the group's name first.
    files = (one for top in sys.path for one in Path(top).glob("*-info/entry_points.txt"))
    if any(b"[sheaf.fields]" in one.read_bytes() for one in files):
        from importlib.metadata import entry_points

        for point in sorted(entry_points(group="sheaf.fields"), key=lambda one: one.name):
            yield f"{point.name} ({point.value})", point.load


def date_precision(document: Document) -> str:
    """Gives "year", "month" or "day" for a date that names no time, and otherwise empty.

    Where none is stated, a record's first of a month counts only if its original spells it.
    """
    if not (date := document.date) or not date.endswith("T00:00:00Z"):
        return ""
    if (stated := str(document.extra.get(DATE_PRECISION.name))) in PERIOD_LENGTHS:
        return stated
    if document.is_post or SPEAKERS.is_in(document):
        return ""
    raw = "".join(RAW.values(document))
    if date[8:10] != "01" or not SCHEMA.is_in(document) or f">{date[:10]}" in raw:
        return "day"
    return "month" if date[5:7] != "01" or f">{date[:7]}<" in raw else "year"


def period_of(document: Document) -> str:
    """The known part of a document's day, as 2004, 2004-03 or 2004-03-27."""
    return (document.date or "")[: PERIOD_LENGTHS[date_precision(document) or "day"]]
