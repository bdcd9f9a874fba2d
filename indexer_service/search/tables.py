"""Documents as rows of flat, typed columns, for CSV and Parquet."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from indexer_service.analysis.boilerplate import without_notices
from indexer_service.analysis.chats import is_chat, speech_in
from indexer_service.analysis.identities import Identity, identities_of
from indexer_service.search.persons import Person
from indexer_service.search.threads import ThreadPlace
from indexer_service.search.view import View
from sheaf import dates
from sheaf.attachments import body_of
from sheaf.document import Document
from sheaf.fields import ANCHORS, ATTACHMENTS, TIMES, date_precision, fields_with
from sheaf.mailtext import split_own

Row = tuple[Any, ...]
"""A date is ISO 8601 text. Only a date or a number may be None."""

_OWN_FIELDS = "id,url,date,source,kind,author,address,title,keywords,categories,message_id,text"
_EXPORTED = fields_with("exported")
COLUMNS: dict[str, type] = dict.fromkeys(_OWN_FIELDS.split(","), str) | {
    "date": datetime,
    "date_precision": str,
    "utc_offset_minutes": int,
    "thread_id": str,
    "parent_id": str,
    "thread_depth": int,
    "person_id": str,
    "person_name": str,
    "own_text": str,
    "attachment_count": int,
    "attachment_names": str,
    "line_number": int,
}
"""By name, the type of each. No plugin's field has an underscore, so new names have one."""
COLUMNS |= {f"{one.name}_" if one.name in COLUMNS else one.name: str for one in _EXPORTED}
_join = "; ".join


def rows_of(
    view: View, page: dict[int, Document], places: dict[int, ThreadPlace], *, lines: bool
) -> Iterator[Row]:
    """A row for each document, or with `lines` one for each line of a chat."""
    for (row, stored), persons in zip(page.items(), persons_of(view, page), strict=True):
        shown = view.shown(stored)
        if not (stored.extra and is_chat(stored)):
            yield _row(shown, _own_text(shown), persons, places.get(row))
        elif lines:
            yield from _line_rows(stored, shown, persons)
        else:
            own = "\n".join(speech_in(line)[1] for line in shown.text.split("\n"))
            yield _row(shown, own, persons)


def persons_of(view: View, page: dict[int, Document]) -> list[dict[Identity, Person]]:
    """The persons who wrote each document."""
    writers = [{one: one.key for one in identities_of(document)} for document in page.values()]
    persons = view.persons.of(key for its in writers for key in its.values())
    return [{one: persons[key] for one, key in its.items() if key in persons} for its in writers]


def _own_text(document: Document) -> str:
    """A post's own words. Any other document has no quotes, whatever its lines start with."""
    if not document.is_post:
        return document.text
    # Most notices lie in quotes and footers, so the slow search for them comes second.
    own, notices = without_notices(split_own(body_of(document))[0])
    return split_own(own)[0] if notices else own


def _row(
    one: Document,
    own: str,
    persons: dict[Identity, Person],
    place: ThreadPlace | None = None,
    line: int | None = None,
) -> Row:
    parent = place and place.parent_in(one.source)
    attachments = ATTACHMENTS.values(one) if one.extra else []
    names = {person.pseudonym: person.name for person in persons.values()}
    row = (
        one.id,
        one.url,
        one.date,
        one.source,
        one.kind,
        one.author,
        one.address,
        one.title,
        _join(one.keywords),
        _join(one.categories),
        one.message_id,
        one.text,
        date_precision(one),
        _minutes(one.utc_offset),
        place.root.id if place else "",
        parent.id if parent else "",
        place.message.depth if place else None,
        _join(names),
        _join(names.values()),
        own,
        len(attachments),
        _join(attachments),
        line,
    )
    return (*row, *(_join(field.values(one)) for field in _EXPORTED)) if _EXPORTED else row


def _line_rows(stored: Document, shown: Document, persons: dict[Identity, Person]) -> Iterator[Row]:
    anchors, times = dict(enumerate(ANCHORS.values(shown))), dict(enumerate(TIMES.values(shown)))
    nicks = (Identity(speech_in(line)[0], "") for line in stored.text.split("\n"))
    for at, (line, nick) in enumerate(zip(shown.text.split("\n"), nicks, strict=False)):
        author, words = speech_in(line)
        one = replace(shown, author=author, text=line, keywords=[])
        one.date = _later(shown.date, times.get(0, ""), times.get(at, ""))
        if anchor := anchors.get(at, "").lstrip("#"):
            one.url = f"{shown.url.partition('#')[0]}#{quote(anchor, safe='%:/+@')}"
        yield _row(one, words, {nick: persons[nick]} if nick in persons else {}, line=at + 1)


def _later(start: str | None, first_clock: str, clock: str) -> str | None:
    """A line's date, from its conversation's and the log's clock. Without a clock, the former."""
    try:
        first, now = (datetime.fromisoformat(f"2000-01-01T{one}") for one in (first_clock, clock))
        # The clock may pass midnight, or be set back a little.
        passed = (now - first + timedelta(hours=2)) % timedelta(days=1) - timedelta(hours=2)
        return start and dates.iso(datetime.fromisoformat(start) + passed)
    except (ValueError, TypeError, OverflowError):
        return start


@lru_cache(2**7)
def _minutes(utc_offset: str) -> int | None:
    try:
        offset = datetime.strptime(utc_offset, "%z").utcoffset()
    except ValueError:
        return None
    return None if offset is None else offset // timedelta(minutes=1)
