"""Template filters, which make harvested text safe and readable in pages and feeds."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from urllib.parse import quote

from markupsafe import Markup, escape

from indexer_service.search.model import FacetBucket, SearchHit, Span
from indexer_service.search.narrowing import WrittenFilter
from indexer_service.search.parser import TextClause
from sheaf.fields import date_precision, period_of

# What XML forbids, and what would turn the text around it backwards.
_CONTROLS = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_WEB_URL = re.compile(r"https?://[^\s/\\][^\x00-\x1f\x7f]*", re.I)
_URL_IN_TEXT = re.compile(r"\bhttps?://\w[^\s<>\"…]*")
_WRAPPED_PROSE = re.compile(r"^\S.{54,80}(?<![:;{}])\n(?=[\w('\"])", re.M)
_LONG_GAP = 8


def printable(value: object) -> object:
    """Replace control characters in whatever a template prints. Markup has none left."""
    if value is None:
        return ""
    return _CONTROLS.sub("\ufffd", value) if type(value) is str else value


def web_url(url: str) -> str:
    """The URL if it may become a link, or else nothing."""
    return url if _WEB_URL.fullmatch(url) else ""


def segment(text: str) -> str:
    return quote(text, safe="@", errors="replace")


def marked(text: str, spans: Sequence[Span]) -> Markup:
    parts, done = [], 0
    for start, end in spans:
        parts += [_text(text[done:start]), f"<mark>{_text(text[max(start, done) : end])}</mark>"]
        done = max(done, end)
    return Markup("".join(parts) + _text(text[done:]))


def linked(text: str) -> Markup:
    parts, done = [], 0
    for match in _URL_IN_TEXT.finditer(text):
        url = match[0].rstrip(".,;:!?']*" + ("" if "(" in match[0] else ")"))
        shown = _text(url)
        parts += [_text(text[done : match.start()]), f'<a href="{shown}" rel="nofollow ugc">']
        parts += [shown, "</a>"]
        done = match.start() + len(url)
    return Markup("".join(parts) + _text(text[done:]))


def flowing(text: str) -> Markup:
    """Marks the line breaks that a mail program put into prose, for a narrow screen to undo."""
    pieces, done = [], 0
    for line in _WRAPPED_PROSE.finditer(text):
        pieces.append(linked(text[done : line.end() - 1]))
        done = line.end()
    return Markup('<span class="wrap">\n</span>').join([*pieces, linked(text[done:])])


def _text(text: str) -> str:
    return str(escape(printable(text)))


def day(date: str) -> str:
    moment = datetime.fromisoformat(date)
    return f"{moment.day} {moment:%b} {moment.year}"


def minute(date: str) -> str:
    return f"{day(date)}, {date[11:16]} UTC"


def period(value: str) -> str:
    """A year, month or day, given as 2004, 2004-03 or 2004-03-27."""
    if len(value) == len("2004-03"):
        return day(f"{value}-01").removeprefix("1 ")
    return value if value.isdigit() else day(value)


def without_gaps(buckets: Sequence[FacetBucket]) -> Iterator[FacetBucket | None]:
    """The buckets, with None for each long empty run, such as one wrong clock makes."""
    for is_empty, group in groupby(buckets, lambda bucket: not bucket.count):
        stretch = list(group)
        yield from [None] if is_empty and len(stretch) >= _LONG_GAP else stretch


def by_subject(hits: Sequence[SearchHit]) -> list[list[SearchHit]]:
    """A page's hits, grouped by source and title."""
    alike: dict[tuple[str, str], list[SearchHit]] = {}
    for hit in hits:
        alike.setdefault((hit.source, hit.title or hit.id), []).append(hit)
    return list(alike.values())


def folded(hits: Sequence[SearchHit]) -> list[list[SearchHit]]:
    """A page's hits by subject, or each by itself if that would hide more than half of them."""
    groups = by_subject(hits)
    return groups if len(groups) * 2 >= len(hits) else [[hit] for hit in hits]


def filter_label(filter: WrittenFilter) -> str:
    """A filter without its quotes, or as it was written if it is more than a field and value."""
    if isinstance(clause := filter.clause, TextClause):
        return f"{clause.field}: {clause.value}{'*' * clause.open_ended}"
    return filter.text


def counted(count: int, noun: str = "", plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 or not noun else plural or f'{noun}s'}".rstrip()


FILTERS = (
    *(web_url, segment, marked, linked, flowing),
    *(day, minute, period, period_of, date_precision, counted, without_gaps, by_subject),
    *(folded, filter_label),
)
