"""Template filters, which make harvested text safe and readable in pages and feeds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from urllib.parse import quote, urlencode

from markupsafe import Markup, escape

from indexer_service.search.listings import UNDATED
from indexer_service.search.model import FacetBucket, SearchHit, Span
from indexer_service.search.narrowing import WrittenFilter
from indexer_service.search.parser import TextClause
from indexer_service.web.pages.mail_layout import soft_breaks
from sheaf.fields import date_precision, period_of

# What XML forbids, and what would turn the text around it backwards.
_CONTROLS = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_WEB_URL = re.compile(r"https?://[^\s/\\][^\x00-\x1f\x7f]*", re.I)
_URL_IN_TEXT = re.compile(r"\bhttps?://\w[^\s<>\"…]*")
_LONGEST_MARKING = 1000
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
    return text if text.isascii() and text.isalnum() else quote(text, safe="@", errors="replace")


def marked(text: str, spans: Sequence[Span]) -> Markup:
    parts, done = [], 0
    for start, end in spans:
        parts += [_text(text[done:start]), f"<mark>{_text(text[max(start, done) : end])}</mark>"]
        done = max(done, end)
    return Markup("".join(parts) + _text(text[done:]))


def linked(text: str, spans: Sequence[Span] = ()) -> Markup:
    """The text with its URLs as links, and the spans marked."""
    return _linked_between(text, 0, len(text), spans)


def flowing(text: str, spans: Sequence[Span] = ()) -> Markup:
    """Marks the line breaks that a mail program put into prose, for a narrow screen to undo."""
    pieces = pairwise([-1, *soft_breaks(text), len(text)])
    return Markup('<span class="wrap">\n</span>').join(
        _linked_between(text, start + 1, end, spans) for start, end in pieces
    )


def _linked_between(text: str, done: int, end: int, spans: Sequence[Span]) -> Markup:
    def piece(low: int, high: int) -> str:
        inside = [(max(a, low) - low, min(b, high) - low) for a, b in spans if a < high and b > low]
        return marked(text[low:high], inside)

    parts = []
    for match in _URL_IN_TEXT.finditer(text, done, end):
        url = match[0].rstrip(".,;:!?']*" + ("" if "(" in match[0] else ")"))
        parts += [piece(done, match.start()), f'<a href="{_text(url)}" rel="nofollow ugc">']
        done = match.start() + len(url)
        parts += [piece(match.start(), done), "</a>"]
    return Markup("".join([*parts, piece(done, end)]))


def marking(query: str) -> str:
    """The end of a link by which a page marks a query's words. A long one loses its last words."""
    while len(encoded := urlencode({"q": query}, errors="replace")) > _LONGEST_MARKING:
        query = query[: len(query) * 3 // 4]
    return f"?{encoded}" if query.strip() else ""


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


def month_name(month: str) -> str:
    if month == UNDATED:
        return "Without a date"
    return f"{month}, month unknown" if month.isdigit() else period(month)


def month_path(source: str, month: str, page: int = 1) -> str:
    path = "/".join(filter(None, ["/sources", segment(source), month]))
    return f"{path}?page={page}" if page > 1 else path


def years_among(months: Iterable[str]) -> list[str]:
    return sorted({month[:4] for month in months if month != UNDATED}, reverse=True)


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
    *(marking, month_name, month_path, years_among),
    *(folded, filter_label),
)
