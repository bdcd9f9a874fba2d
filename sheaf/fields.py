"""The table of fields, which drives indexing, queries, facets, exports and pages."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct, convert
from msgspec.structs import asdict

from sheaf.document import Document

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

    def is_in(self, document: Document) -> bool:
        return (self.key or self.name) in document.extra


# fmt: off
BUILT_IN = (
    SPEAKERS := Field("from", "names", '"north station"', "An author, or a speaker in a chat",
                      "Speakers", "speakers", aliases=("author",), column="people"),
    Field("subject", "words", "release", "A word in the subject or title",
          aliases=("title",), column="title"),
    Field("own", "words", "patch", "A word that the author wrote, and did not quote", column="own"),
    Field("source", "custom", "announce", "One list, channel or catalogue"),
    Field("kind", "value", "pipermail", "One kind of source", read=lambda one: [one.kind]),
    CATEGORY := Field("category", "value", "maps", "A category", "Categories",
                      read=lambda one: one.categories, facet=True),
    Field("keyword", "names", "tides", "A keyword", "Keywords",
          read=lambda one: one.keywords, column="keywords"),
    PUBLISHER := Field("publisher", heading="Publisher", searched=True),
    TYPE := Field("type", "value", "dataset", "Records of a type", "Type", facet=True),
    LANGUAGE := Field("language", "value", "en", "Records in a language", "Language", facet=True),
    RIGHTS := Field("rights", "value", "cc*", "Records by their rights", "Rights", facet=True),
    BBOX := Field("bbox", "custom", "-10,36,-6,42",
                  "Records that overlap an area: west, south, east, north"),
    Field("after", "custom", "2004", "From the start of a year, month or day"),
    Field("before", "custom", "2006-03", "Up to the start of a year, month or day"),
    Field("date", "custom", "2004-03", "One year, month or day"),
    Field("mid", "custom", "1@example.org", "A post by its Message-ID"),
    Field("link", "custom", "example.org/a", "Posts that link to an address"),
    Field("thread", "custom", "ID", "The thread of the post with that id"),
    IDENTIFIERS := Field("identifiers", heading="Identifiers", searched=True),
    ATTACHMENTS := Field("attachments", heading="Attachments", searched=True),
    SCHEMA := Field("schema", heading="Schema"),
    SETS := Field("sets"),
    ANCHORS := Field("anchors"),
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
            convert(asdict(field) | {"read": None}, Field)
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
