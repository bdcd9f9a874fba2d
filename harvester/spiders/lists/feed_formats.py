"""The parser of RSS 0.9 to 2.0 and Atom."""

import base64
import hashlib
import html
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin

from lxml import etree

from harvester.mail.headers import sender_in
from harvester.parsing.charsets import to_text
from harvester.parsing.dates import ParsedDate, parse_date, time_in
from harvester.parsing.escaped_html import plain_text
from harvester.parsing.html import text_of_html
from harvester.records.xml import Element, is_crowded, name_of, namespace_of, repaired, text_of
from harvester.task import is_url
from harvester.visit import Page

_ENDING = re.compile(rb"</(?:\w+:)?(?:rss|feed|RDF)\s*>")
_FIELD = re.compile(
    rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
    rb"|(<(title|description|summary|content(?::encoded)?|author|dc:creator)(?:\s[^<>]*+)?(?<!/)>)"
    rb"(.*?)(?=</\2>|</(?:item|entry)>|\Z)",
    re.S,
)
# Their titles and descriptions are of an attachment, or shortened for a player.
_ATTACHMENT = re.compile(r"mrss|itunes|podcast|^(?:media|googleplay):", re.I)
_BRACKETED = re.compile(r"\(([^\s()@]++@[^\s()]++)\)$")
_BODIES = ("encoded", "fullitem", "body", "content", "description", "summary", "abstract")
_HISTORY = range(1000, 1969)
_DATES = (
    *("published", "pubdate", "issued", "date", "publicationdate", "coverdate", "created"),
    *("updated", "modified"),
)


@dataclass(frozen=True)
class FeedEntry:
    id: str
    """Its guid, or else a hash of its link and title, which other entries may share."""
    link: str
    title: str
    text: str
    author: str
    address: str
    date: ParsedDate | None
    parent: str
    is_identified: bool
    """It has a guid or a link."""


@dataclass
class ParsedFeed:
    entries: list[FeedEntry]
    deleted: list[str]
    older: str
    """The URL of the next page (RFC 5005)."""
    flaw: str
    """Why a part of it could not be read, if so."""


class _Fields:
    """An element's children that have text, by their names in lower case."""

    def __init__(self, element: Element) -> None:
        self._children: dict[tuple[str, bool], list[Element]] = {}
        self._add(element)
        for same in self._children.values():  # An extension may use one of the format's names.
            same.sort(key=lambda child: namespace_of(child) != namespace_of(element))

    def all(self, *names: str, of_attachment: bool = False) -> list[Element]:
        return [one for name in names for one in self._children.get((name, of_attachment), ())]

    def then_attachments(self, *names: str) -> list[Element]:
        return self.all(*names) + self.all(*names, of_attachment=True)

    def _add(self, element: Element) -> None:
        for child in filter(text_of, element.iterchildren(etree.Element)):
            name = name_of(child).rpartition(":")[2].lower()  # The prefix may be undeclared.
            is_attachment = bool(_ATTACHMENT.search(namespace_of(child) or name_of(child)))
            if is_attachment and name in ("group", "content"):
                self._add(child)
            else:
                self._children.setdefault((name, is_attachment), []).append(child)


def feed_in(page: Page) -> ParsedFeed | None:
    """The feed in a page, or None if it is no feed or is cut off. Faulty XML is repaired."""
    data = repaired(page.body, page.headers.get("content-type", ""))
    if not _ENDING.search(data, max(0, len(data) - 4096)):
        return None
    root, flaw = _parsed(data, page.url)
    if flaw:
        root, flaw = _parsed(_FIELD.sub(_escaped, data), page.url)
    if root is None:
        return None
    channel = next(iter(root.findall("{*}channel")), root)
    author = _author(_Fields(channel)) or ("", "")
    entries = [
        _entry(item, author) for item in _items(root) if len(item) or item.attrib or text_of(item)
    ]
    readable = [
        one
        for one in entries
        if one.title or one.text or one.author or one.date or one.is_identified
    ]
    if blank := len(entries) - len(readable):
        flaw = flaw or f"there is no title, text or link in {blank:,} of its entries"
    return ParsedFeed(
        readable,
        [one.get("ref", "") for one in root.findall("{*}deleted-entry")],
        _link(channel, "next") or _link(channel, "prev-archive"),
        flaw,
    )


def _parsed(data: bytes, url: str) -> tuple[Element | None, str]:
    """A feed's root, and the first fault at which the parser may have dropped something."""
    parser = etree.XMLParser(recover=True, resolve_entities=False, no_network=True)
    try:
        root = etree.fromstring(data, parser, base_url=url)
    except etree.XMLSyntaxError:
        return None, ""
    name = "" if root is None else name_of(root)
    is_feed = name == "feed" or (
        name in ("rss", "RDF") and bool([*root.iterchildren("{*}channel", "{*}item")])
    )
    if not is_feed or is_crowded(root):
        return None, ""
    faults = (one for one in parser.error_log if one.level_name == "FATAL")
    return root, next((f"its XML is broken ({one.message.strip()[:200]})" for one in faults), "")


def _escaped(field: re.Match[bytes]) -> bytes:
    """A field whose HTML was pasted in unescaped, with that HTML escaped."""
    if not field[1] or b"<" not in field[3] or b"]]>" in field[3]:
        return field[0]
    if field[2] == b"author" and b"<name" in field[3]:
        return field[0]
    return field[1] + field[3].replace(b"<", b"&lt;")


def _items(parent: Element) -> Iterator[Element]:
    """The entries. Atom repeats the id and link for an earlier revision, which is left out."""
    seen = set()
    for child in parent.iterchildren(etree.Element):
        name = name_of(child).lower()
        if name == "entry" and (id := text_of(child.find("{*}id"))):
            if (revised := (id, _link(child, "alternate"))) in seen:
                continue
            seen.add(revised)
        if name in ("item", "entry"):
            yield child
        elif name in ("channel", "items"):
            yield from _items(child)


def _entry(item: Element, feeds_author: tuple[str, str]) -> FeedEntry:
    fields, is_atom = _Fields(item), name_of(item) == "entry"
    guid = next(iter(fields.all("guid")), None)
    permalink = text_of(guid) if guid is not None and guid.get("isPermaLink") != "false" else ""
    link = _link(item, "alternate") or _resolved(item, _first(fields.all("link")))
    link = link or (permalink if is_url(permalink) else "")
    ids = (text_of(one) for name in ("guid", "id") for one in item.findall(f"{{*}}{name}"))
    id = next(filter(None, ids), "")
    about = item.get("{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about", "")
    bodies = fields.all(*_BODIES) + fields.all(*_BODIES, "text", "subtitle", of_attachment=True)
    titles = fields.then_attachments("title")
    sources = (_author(_Fields(source)) for source in fields.all("source"))
    parent = item.find("{*}in-reply-to")
    return FeedEntry(
        id or _hash_of(item, link),
        link or (about if is_url(about) else ""),
        next(filter(None, (_readable(one, is_atom) for one in titles)), ""),
        next(filter(None, (_readable(one, is_atom, is_body=True) for one in bodies)), ""),
        *(_author(fields) or next(filter(None, sources), feeds_author)),
        next(filter(None, map(_date, fields.all(*_DATES))), None),
        "" if parent is None else parent.get("ref", ""),
        bool(id or link or about),
    )


def _hash_of(item: Element, link: str) -> str:
    """The key of an entry without a guid. It is stored, so it must not follow better readings."""

    def written(kind: str, *names: str) -> str:
        for child in (one for name in names for one in item.findall(f"{{*}}{name}")):
            if text_of(child) and not namespace_of(child).startswith(
                "http://search.yahoo.com/mrss"
            ):
                return _rendered(child) if "html" in child.get("type", kind) else text_of(child)
        return ""

    kind = "text" if name_of(item) == "entry" else "html"
    words = written("text", "title") or written(
        kind, "encoded", "content", "description", "summary"
    )
    return hashlib.sha256(f"{link}\n{words}".encode()).hexdigest()


def _author(fields: _Fields) -> tuple[str, str] | None:
    """The names of all authors, and the first one's address."""
    creators, authors = (
        [person for one in fields.all(name) for person in _people(one)]
        for name in ("creator", "author")
    )
    people = creators or authors
    if not people:
        players = fields.all("author", of_attachment=True)
        people = [person for one in players for person in _people(one)]
    if not people:
        return None
    name, address = people[0]
    address = address or next((mail for other, mail in authors if other == name), "")
    return "; ".join(dict.fromkeys(name for name, _ in people if name)), address


def _people(element: Element) -> list[tuple[str, str]]:
    if members := element.findall("*/{*}li"):
        return [person for member in members for person in _people(member)]
    name, address = (text_of(element.find(f".//{{*}}{part}")) for part in ("name", "email"))
    if name:
        return [(plain_text(name), address)]
    if element.find("{*}uri") is not None and not address:
        return []
    written = _BRACKETED.sub(r"<\1>", address or plain_text(text_of(element)))
    return [sender_in(written) if "@" in written[1:] else (written, "")] if written else []


def _date(element: Element) -> ParsedDate | None:
    """The date, unless it is that of a clock that was never set. An archive's may be far older."""
    date = parse_date(text_of(element))
    return date if date and (time_in(date.iso) or date.start.year in _HISTORY) else None


def _first(elements: list[Element]) -> str:
    return text_of(elements[0]) if elements else ""


def _readable(element: Element, is_atom: bool, is_body: bool = False) -> str:
    """A field as text. Atom says which fields hold HTML. In RSS any may, and a body does."""
    kind, text = element.get("type", "").lower(), text_of(element)
    is_binary = "/" in kind and not re.search(r"^text/|xml|multipart", kind)
    if element.get("mode") == "base64" or (is_binary and not element.get("mode")):
        if kind.startswith(("image/", "audio/", "video/", "application/pdf")):
            return ""
        with suppress(ValueError):
            text = to_text(base64.b64decode(text), context=["utf-8"]).strip()
        return text_of_html(text) if "html" in kind else plain_text(text)
    if _ATTACHMENT.search(namespace_of(element)) and "html" not in kind:
        return plain_text(text)
    if "html" in kind or (is_body and not kind and (not is_atom or name_of(element) == "encoded")):
        return _rendered(element)
    if len(element) and is_body:
        return _rendered(element)
    return text if is_atom else plain_text(text)


def _rendered(element: Element) -> str:
    inner = [etree.tostring(child, encoding="unicode") for child in element]
    if not inner:
        return text_of_html(text_of(element))
    markup = html.escape(element.text or "") + "".join(inner)
    return text_of_html(re.sub(r"<(/?)\w+:", r"<\1", markup))


def _link(element: Element, relation: str) -> str:
    links = (one for one in element.findall("{*}link") if one.get("rel", "alternate") == relation)
    return next((_resolved(one, one.get("href", "")) for one in links if one.get("href")), "")


def _resolved(element: Element, target: str) -> str:
    try:
        url = urljoin(element.base or "", target.strip()) if target else ""
    except ValueError:
        return ""
    return url if is_url(url) else ""
