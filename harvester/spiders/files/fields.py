"""The fields of an edited document, as JSON, front matter and meta tags give them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin

from harvester.parsing.dates import ParsedDate, date_in, parse_date
from harvester.records import values
from harvester.spider import Rejected
from sheaf.document import MAX_BYTES, PUBLIC, Document
from sheaf.fields import DATE_PRECISION

_YES = {"true", "yes", "y", "on", "1", "published"}
_NO = {"false", "no", "n", "off", "0", "draft", "unpublished"}
# Terminal colours, control characters, and halves of surrogate pairs, which JSON can spell.
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\ud800-\udfff]")
_OWN = ("docid", "id", "title", "body", "text", "content")
_RESTRICTIONS = ("audience", "audiences", "published", "draft")
_TABLES = ("<<", "params", "extra", "meta", "metadata")
"""Where YAML merges fields from, and where site generators keep those that are not theirs."""
_LOOSE = re.compile(
    r"""(?:^|[{,]|<!--)[ \t"':#%-]*+(audiences?|published|draft)["' \t]*+[:=]\s*+"""
    r"(\[[^\[\]]{0,500}+|[^\n,}]{0,500}+)",
    re.M | re.I,
)
_MAX_RESTRICTIONS = 100
_MAX_TEXT = 4 * MAX_BYTES

Pairs = list[tuple[Any, Any]]


@dataclass
class EditedDocument:
    id: str
    document: Document
    doubts: list[str] = field(default_factory=list)
    """Values that could not be read. The document is indexed all the same, but never too openly."""


class DocumentFields:
    """A document's fields by name, in any letter case or spacing: doc_id, docId, "Doc ID"."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        self._given: dict[str, Any] = {}
        self._restrictions: list[tuple[str, Any]] = []
        self.fall_back_on(given)

    def fall_back_on(self, given: Mapping[Any, Any]) -> None:
        for name, value in given.items():
            self._given.setdefault(_plain(name), value)
        self.restrict(given.items())

    def restrict(self, pairs: Iterable[tuple[Any, Any]], depth: int = 3) -> None:
        """Record the fields that say who may see the document. The strictest one applies."""
        for name, value in pairs:
            if len(self._restrictions) > _MAX_RESTRICTIONS:
                raise Rejected(f"It says over {_MAX_RESTRICTIONS} times who may see it.")
            if (plain := _plain(name)) in _RESTRICTIONS:
                self._restrictions.append((plain, value))
            elif plain in _TABLES and depth:
                for table in value if isinstance(value, list) else [value]:
                    self.restrict(table.items() if isinstance(table, dict) else (), depth - 1)

    @property
    def id(self) -> str:
        return self.text("docid", "id")

    @property
    def is_document(self) -> bool:
        return any(name in self._given for name in _OWN)

    def text(self, *names: str) -> str:
        return next((text for name in names if (text := _text(name, self._given.get(name)))), "")

    def several(self, *names: str) -> list[str]:
        return _several((name, self._given.get(name)) for name in names)

    def edited(
        self, link: str, base_url: str, title: str = "", text: str = "", day: str = ""
    ) -> EditedDocument:
        """Build the document. `link`, `title`, `text` and `day` are defaults for missing fields."""
        doubts: list[str] = []
        body = _UNPRINTABLE.sub("", text) or self._paragraphs("body", "text", "content")
        audience = self._audience(doubts)
        document = Document(
            url=_url(self.text("url", "permalink", "link"), base_url) or link,
            title=self.text("title") or title,
            text="\n\n".join(filter(None, [self._paragraphs("summary", "description"), body])),
            author="; ".join(self._names("author", "authors")),
            keywords=self.several("tags", "keywords"),
            categories=self.several("categories", "category"),
            audience=audience,
            published=self._is_published(doubts),
        )
        if date := self._date(doubts, day):
            document.date = date.iso
            if date.precision in ("year", "month"):  # Any other midnight is read as a day.
                document.extra[DATE_PRECISION.name] = date.precision
        return EditedDocument(self.id, document, doubts)

    def _first(self, *names: str) -> Any:
        return next(filter(None, map(self._given.get, names)), None)

    def _paragraphs(self, *names: str) -> str:
        found = self._first(*names)
        parts = found if isinstance(found, list) else [found]
        return "\n\n".join(_text(names[0], part) for part in parts).replace("\r\n", "\n")

    def _names(self, *names: str) -> list[str]:
        found = self._first(*names) or []
        people = found if isinstance(found, list) else [found]
        return [
            _text("author", one.get("name") if isinstance(one, dict) else one) for one in people
        ]

    def _audience(self, doubts: list[str]) -> list[str]:
        named = [pair for pair in self._restrictions if pair[0].startswith("audience")]
        lists = [
            [PUBLIC if group.lower() == PUBLIC else group for group in _several([pair])]
            for pair in named
        ]
        closed = [groups for groups in lists if groups and PUBLIC not in groups]
        if len(set(map(frozenset, closed))) > 1:
            doubts.append("It is hidden because it has several audience fields that differ")
        return next(filter(None, closed + lists), [])

    def _is_published(self, doubts: list[str]) -> bool:
        """Whether the document is published. An unclear value here or in `doubts` hides it."""
        is_open = True
        for name, value in dict.fromkeys(
            (name, _text(name, value).lower())
            for name, value in self._restrictions
            if name in ("published", "draft")
        ):
            is_dated = name == "published" and len(value) > 5 and date_in(value)
            if value in _YES | _NO:
                is_open &= value in (
                    _YES if name == "published" else _NO - {"draft", "unpublished"}
                )
            elif value and not is_dated:
                doubts.append(f"It is hidden because {name} is {value[:40]!r}, not true or false")
        return is_open and not doubts

    def _date(self, doubts: list[str], day: str) -> ParsedDate | None:
        published = self.text("published")
        text = self.text("date") or (published if len(published) > 5 and date_in(published) else "")
        text = text or day or self.text("updatedat", "updated")
        if not text:
            return None
        if not (date := parse_date(text)):
            doubts.append(
                f"It has no date because {text[:40]!r} is unclear: write it as 2004-03-27"
            )
        return date


def mapping_of(pairs: Pairs) -> dict[Any, Any]:
    """As `dict`, but a restriction that is given twice is kept twice, as if it were merged in."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        repeated = [{name: one} for name, one in pairs if _plain(name) in (*_RESTRICTIONS, "<<")]
        mapping["<< "] = repeated
    return mapping


def restrictions_in(text: str) -> Iterator[tuple[str, str]]:
    """Find audience, published and draft restrictions in text that cannot be parsed."""
    for match in _LOOSE.finditer(text):
        name, value = match[1].lower(), re.sub(r"""["'\[]|-->.*| #.*""", "", match[2]).strip()
        if name == "published":
            restricts = value.lower() in _NO
        elif name == "draft":
            restricts = value.lower() in _YES
        else:
            restricts = value.lower() not in ("", "null", PUBLIC)
        if restricts:
            yield name, value


def _plain(name: Any) -> str:
    return re.sub(r"[\s_\ufeff\u200b-]", "", str(name)[:200]).lower()


def _text(name: str, value: Any) -> str:
    if isinstance(value, dict | list):
        raise Rejected(f"Its field {name} holds a structure where text belongs.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else _UNPRINTABLE.sub("", str(value)[:_MAX_TEXT]).strip()


def _several(pairs: Iterable[tuple[str, Any]]) -> list[str]:
    found: list[str] = []
    for name, value in pairs:
        parts = value if isinstance(value, list) else re.split("[,;]", _text(name, value))
        found += (_text(name, part) for part in parts)
    return list(dict.fromkeys(filter(None, found)))


def _url(typed: str, base_url: str) -> str:
    if values.is_web(typed.replace(" ", "%20")):
        return typed
    if not typed or ":" in typed.partition("/")[0]:
        return ""
    try:
        return urljoin(base_url, typed)
    except ValueError:
        return ""
