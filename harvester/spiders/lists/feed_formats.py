"""The parser of RSS 0.9 to 2.0 and Atom."""

import hashlib
import html
import re
from dataclasses import dataclass
from urllib.parse import urljoin

from lxml import etree

from harvester.mail.headers import sender_in
from harvester.parsing.dates import first_date
from harvester.parsing.html import text_of_html
from harvester.records.xml import is_crowded, repaired
from harvester.task import is_url
from harvester.visit import Page

_ENDING = re.compile(rb"</(?:\w+:)?(?:rss|feed|RDF)\s*>")
_MEDIA = "{http://search.yahoo.com/mrss"


@dataclass
class FeedEntry:
    id: str
    link: str
    title: str
    text: str
    author: str
    address: str
    date: str | None
    parent: str


@dataclass
class ParsedFeed:
    entries: list[FeedEntry]
    deleted: list[str]
    older: str
    """The URL of the next page (RFC 5005)."""


def feed_in(page: Page) -> ParsedFeed | None:
    """The feed in a page, or None if it is no feed or is cut off. Faulty XML is repaired."""
    if (root := _root_of(page)) is None:
        return None
    channel = next(iter(root.findall("{*}channel")), root)
    items = [*root.findall("{*}entry"), *root.findall("{*}item"), *root.findall("*/{*}item")]
    author = _author(channel) or ("", "")
    return ParsedFeed(
        [_entry(item, author) for item in items],
        [one.get("ref", "") for one in root.findall("{*}deleted-entry")],
        _link(channel, "next") or _link(channel, "prev-archive"),
    )


def _root_of(page: Page) -> etree._Element | None:
    data = repaired(page.body, page.headers.get("content-type", ""))
    if not _ENDING.search(data, max(0, len(data) - 4096)):
        return None
    parser = etree.XMLParser(recover=True, resolve_entities=False, no_network=True)
    try:
        root = etree.fromstring(data, parser, base_url=page.url)
    except etree.XMLSyntaxError:
        return None
    name = str(getattr(root, "tag", "")).rpartition("}")[2]
    is_feed = name == "feed" or (name in ("rss", "RDF") and root.find("{*}channel") is not None)
    return root if is_feed and not is_crowded(root) else None


def _entry(item: etree._Element, feeds_author: tuple[str, str]) -> FeedEntry:
    guid = _child(item, "guid")
    permalink = _plain(guid) if guid is not None and guid.get("isPermaLink") != "false" else ""
    link = _link(item, "alternate") or _resolved(item, _plain(_child(item, "link")))
    link = link or (permalink if is_url(permalink) else "")
    title = _readable(_child(item, "title"), "text")
    body = _child(item, "encoded", "content", "description", "summary")
    text = _readable(body, "text" if str(item.tag).endswith("entry") else "html")
    author, address = _author(item) or feeds_author
    parent = item.find("{*}in-reply-to")
    times = (_plain(_child(item, name)) for name in ("published", "pubDate", "date", "updated"))
    return FeedEntry(
        _plain(guid)
        or _plain(_child(item, "id"))
        or hashlib.sha256(f"{link}\n{title or text}".encode()).hexdigest(),
        link,
        title,
        text,
        author,
        address,
        first_date(*times),
        "" if parent is None else parent.get("ref", ""),
    )


def _author(element: etree._Element) -> tuple[str, str] | None:
    if (author := _child(element, "creator", "author")) is None:
        return None
    if (name := _child(author, "name")) is not None:
        return _plain(name), _plain(_child(author, "email"))
    return sender_in(_plain(author)) if "@" in _plain(author) else (_plain(author), "")


def _child(element: etree._Element, *names: str) -> etree._Element | None:
    """The first child that has one of the names and any text."""
    children = (child for name in names for child in element.findall(f"{{*}}{name}"))
    return next((c for c in children if _plain(c) and not str(c.tag).startswith(_MEDIA)), None)


def _plain(element: etree._Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def _readable(element: etree._Element | None, default_type: str) -> str:
    if element is None:
        return ""
    if "html" not in element.get("type", default_type):
        return _plain(element)
    inner = [etree.tostring(child, encoding="unicode") for child in element]
    if not inner:
        return text_of_html(_plain(element))
    markup = html.escape(element.text or "") + "".join(inner)
    return text_of_html(re.sub(r"<(/?)\w+:", r"<\1", markup))


def _link(element: etree._Element, relation: str) -> str:
    links = (one for one in element.findall("{*}link") if one.get("rel", "alternate") == relation)
    return next((_resolved(one, one.get("href", "")) for one in links if one.get("href")), "")


def _resolved(element: etree._Element, target: str) -> str:
    try:
        url = urljoin(element.base or "", target.strip()) if target else ""
    except ValueError:
        return ""
    return url if is_url(url) else ""
