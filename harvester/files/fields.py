"""The fields of an edited document, as JSON, front matter and meta tags give them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin

from harvester.records import values
from harvester.spider import Rejected
from sheaf.document import PUBLIC, Document

_YES = {"true", "yes", "y", "on", "1", "published"}
_NO = {"false", "no", "n", "off", "0", "draft", "unpublished"}
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?:[ T,]+(\d\d?:\d\d(?::\d\d)?))?")
# Terminal colours, control characters, and halves of surrogate pairs, which JSON can spell.
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\ud800-\udfff]")
_OWN = ("docid", "id", "title", "body", "text", "content")


@dataclass
class Edited:
    id: str
    document: Document
    doubts: list[str] = field(default_factory=list)
    """Values that could not be read. The document is indexed all the same, but never too openly."""


class Fields:
    """Names match in any letter case, with or without separators: doc_id, docId, "Doc ID"."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        self._given: dict[str, Any] = {}
        for name, value in given.items():
            plain = re.sub(r"[\s_-]", "", str(name)).lower()
            first = self._given.setdefault(plain, value)
            if plain in ("audience", "published") and _flat(plain, first) != _flat(plain, value):
                raise Rejected(f"It has the field {plain} twice.")

    def fall_back_on(self, given: Mapping[str, str]) -> None:
        self._given = Fields(given)._given | self._given

    @property
    def id(self) -> str:
        return self.text("docid", "id")

    @property
    def is_document(self) -> bool:
        return any(name in self._given for name in _OWN)

    def text(self, *names: str) -> str:
        return next((text for name in names if (text := _text(name, self._given.get(name)))), "")

    def several(self, *names: str, separators: str = ",;") -> list[str]:
        found: list[str] = []
        for name in names:
            value = self._given.get(name)
            parts = (
                value
                if isinstance(value, list)
                else re.split(f"[{separators}]", _text(name, value))
            )
            found += (_text(name, part) for part in parts)
        return list(dict.fromkeys(filter(None, found)))

    def edited(self, link: str, base_url: str, title: str = "", text: str = "") -> Edited:
        """`link`, `title` and `text` serve where no field gives them."""
        doubts: list[str] = []
        body = text or self._paragraphs("body", "text", "content")
        audience = self.several("audience", "audiences")
        document = Document(
            url=_url(self.text("url", "permalink", "link"), base_url) or link,
            title=self.text("title") or title,
            text="\n\n".join(filter(None, [self._paragraphs("summary", "description"), body])),
            author="; ".join(self._names("author", "authors")),
            keywords=self.several("tags", "keywords"),
            categories=self.several("categories", "category"),
            audience=[PUBLIC if group.lower() == PUBLIC else group for group in audience],
            published=self._is_published(doubts),
            date=self._date(doubts),
        )
        return Edited(self.id, document, doubts)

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

    def _is_published(self, doubts: list[str]) -> bool:
        published, draft = self.text("published").lower(), self.text("draft").lower()
        is_dated = len(published) > 5 and values.date(published)
        if published not in _YES | _NO | {""} and not is_dated:
            doubts.append(
                f"It is hidden because published is {published[:40]!r}, not true or false"
            )
            return False
        return published not in _NO and draft in _NO | {""}

    def _date(self, doubts: list[str]) -> str | None:
        published = self.text("published")
        text = self.text("date") or (
            published if len(published) > 5 and values.date(published) else ""
        )
        text = text or self.text("updatedat", "updated")
        if not text:
            return None
        if not (date := values.exact_date(_year_first(text))):
            doubts.append(
                f"It has no date because {text[:40]!r} is unclear: write it as 2004-03-27"
            )
        return date


def _text(name: str, value: Any) -> str:
    if isinstance(value, dict | list):
        raise Rejected(f"Its field {name} holds a structure where text belongs.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else _UNPRINTABLE.sub("", str(value)).strip()


def _flat(name: str, value: Any) -> list[str]:
    return [_text(name, one) for one in (value if isinstance(value, list) else [value])]


def _url(typed: str, base_url: str) -> str:
    if values.is_web(typed.replace(" ", "%20")):
        return typed
    if not typed or ":" in typed.partition("/")[0]:
        return ""
    try:
        return urljoin(base_url, typed)
    except ValueError:
        return ""


def _year_first(text: str) -> str:
    """27/03/2004 and 03/27/2004 can be told apart, and dots put the day first. 01/02/2004 stays."""
    if not (match := _DAY_OR_MONTH_FIRST.fullmatch(text)):
        return re.sub(r"^(\d{4})[/.](\d\d)[/.](\d\d)\b", r"\1-\2-\3", text).replace(" UTC", "Z")
    day, month = int(match[1]), int(match[3])
    if month > 12:
        day, month = month, day
    elif day <= 12 and day != month and match[2] != ".":
        return text
    clock = f"T{match[5]:0>{5 if match[5].count(':') == 1 else 8}}" if match[5] else ""
    return f"{match[4]}-{month:02}-{day:02}{clock}"
