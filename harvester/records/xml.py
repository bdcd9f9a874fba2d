"""Parsing and repair of harvested XML. No entity, DTD or schema that it names is fetched."""

import hashlib
import html
import re
from collections.abc import Iterable
from html.entities import html5
from itertools import accumulate, pairwise
from typing import TypeAlias

from lxml import etree

from harvester.links import not_a
from harvester.parsing.charsets import charsets_of, to_text, xml_charsets_of
from harvester.parsing.html import replaced, unescape
from harvester.spider import Rejected
from harvester.visit import Page

Element: TypeAlias = etree._Element

MAX_ATTRIBUTES = 200
MAX_NODES = 2_000_000
"""Elements and attributes. Each takes up to 400 bytes."""
_MARKUP_ENTITY = re.compile(
    rb"""<!ENTITY[^"'<]*+(["'])(?:(?!\1)[^<&]|&(?!#x?0*+(?:60|3c|38|26);))*+[<&]""", re.I
)
_MAX_EXPANDED = 2**20
"""Bytes of a document with markup in its entities, which libxml2 lets grow fivefold."""
_MAX_ENVELOPES = 2**26
"""Bytes, over all the copies of a page's envelope."""
# What PHP prints for a warning, in plain text or HTML, and the declaration.
_PREAMBLE = re.compile(
    r"(?:[^<]++|</?(?:[abip]|[bh]r|h\d|div|pre|font|span|small|strong|table|t[rdh])(?:[\s/][^<>]*+)?>"
    r"|<\?xml\s[^<>]*+>)*+"
)
_ROOT = re.compile(r"(?:[^<]++|<!--.*?-->|<[?!](?!--))*+<([\w:.-]{1,200})", re.S)
_AMPERSAND = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt);)(#?\w{1,32};)?", re.S)
_FORBIDDEN = re.compile(
    r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?:[0-8bcef]|1[\da-f]|fff[ef]));",
    re.I,
)


def parser() -> etree.XMLParser:
    return etree.XMLParser(resolve_entities="internal", no_network=True, load_dtd=False)


def strict(data: bytes) -> Element | None:
    _check_size(data)
    try:
        return etree.fromstring(data, parser())
    except etree.XMLSyntaxError:
        return None


def parse(data: bytes) -> Element:
    """The root element, after repairs if need be. A broken or cut-off structure is rejected."""
    if (root := strict(data)) is not None:
        return _uncrowded(root)
    try:
        root = etree.fromstring(repaired(data), parser())
    except etree.XMLSyntaxError as error:
        raise Rejected(f"It is not well-formed XML: {error.msg[:200]}.") from None
    return _uncrowded(root)


def repaired(data: bytes, content_type: str = "") -> bytes:
    """A document as UTF-8, without the faults that leave its structure whole.

    Those are invalid bytes, control characters, bare ampersands, HTML's entities, and a server's
    warnings before or after the root element.
    """
    labels = [*xml_charsets_of(data), *charsets_of(b"", content_type), "utf-8"]
    text = to_text(data, context=labels)
    text = replaced(_FORBIDDEN, " ", _PREAMBLE.sub("", text, count=1))
    if (root := _ROOT.match(text)) and (end := text.rfind(closing := f"</{root[1]}>")) > 0:
        # A second document is no warning: dropping it would lose records in silence.
        text = text if "xmlns" in text[end:] else text[:end] + closing
    own = {f"{name};" for name in re.findall(r"<!ENTITY\s+(\w+)", root[0] if root else "")}

    def escaped(match: re.Match[str]) -> str:
        name = match[1] or ""
        if match[0].startswith("<") or name in own:
            return match[0]
        is_reference = name.startswith("#") or name in html5
        return html.escape(unescape(match[0]) if is_reference else match[0])

    return replaced(_AMPERSAND, escaped, text).encode()


def _check_size(data: bytes) -> None:
    if len(data) <= _MAX_EXPANDED:
        return
    data = data.replace(b"\0", b"")  # As in UTF-16.
    if _MARKUP_ENTITY.search(data):
        raise Rejected("It is over 1 MiB and has markup in an entity: expand its entities.")
    if data.count(b"<") - data.count(b"</") + data.count(b"=") > MAX_NODES:
        raise Rejected(f"It has over {MAX_NODES:,} elements and attributes: split it.")


def root_of(page: Page, what: str) -> Element:
    try:
        return parse(page.body)
    except Rejected:
        raise not_a(what, page) from None


def is_crowded(root: Element) -> bool:
    """Whether an element has too many attributes or namespaces: libxml2 slows with each."""
    changes = etree.iterwalk(root, events=("start-ns", "end-ns"))
    namespaces = accumulate(1 if event == "start-ns" else -1 for event, _ in changes)
    return max(namespaces, default=0) > MAX_ATTRIBUTES or bool(
        root.xpath(f"boolean(//@*[{MAX_ATTRIBUTES + 1}])")
    )


def _uncrowded(root: Element) -> Element:
    if is_crowded(root):
        raise Rejected(f"An element of it has over {MAX_ATTRIBUTES} attributes or namespaces.")
    return root


def parse_page(
    data: bytes, opening: re.Pattern[bytes], closing: re.Pattern[bytes]
) -> tuple[Element, list[Element], list[bytes]]:
    """A page of records: its envelope, the trees that hold its sound records, and the broken ones.

    A page that is not well-formed is read one record at a time, each in the page's envelope.
    """
    if (root := strict(data)) is not None:
        return _uncrowded(root), [root], []
    starts = [match.start() for match in opening.finditer(data)]
    end = max((match.end() for match in closing.finditer(data)), default=0)
    head, tail = data[: starts[0] if starts else 0], data[end:]
    is_costly = len(starts) * len(head + tail) > _MAX_ENVELOPES or b"<!ENTITY" in head
    if not starts or end < starts[-1] or is_costly:
        root = parse(data)
        return root, [root], []
    envelope, trees, broken = parse(head + tail), [], []
    for start, stop in pairwise([*starts, end]):
        try:
            trees.append(parse(head + data[start:stop] + tail))
        except Rejected:
            broken.append(data[start:stop])
    return envelope, trees, broken


def make_out(pattern: re.Pattern[bytes], broken: bytes) -> str:
    """Find a value by pattern in a record that is not well-formed."""
    match = pattern.search(broken)
    return unescape(match[1].decode(errors="replace")).strip() if match else ""


def fingerprint(element: Element) -> str:
    return hashlib.sha256(etree.tostring(element, with_tail=False)).hexdigest()[:24]


def name_of(element: Element) -> str:
    """An element's name without its namespace, or "" for a comment."""
    tag = element.tag
    return tag[tag.rfind("}") + 1 :] if isinstance(tag, str) else ""


def namespace_of(element: Element) -> str:
    return element.tag.rpartition("}")[0][1:] if isinstance(element.tag, str) else ""


def text_of(element: Element | None) -> str:
    if element is None:
        return ""
    return ("".join(element.itertext()) if len(element) else element.text or "").strip()


def find(element: Element, path: str) -> list[Element]:
    """The elements at a path, in any namespace: versions of a schema differ in little else."""
    steps = (step if step in ("", ".", "*") else "{*}" + step for step in path.split("/"))
    return element.findall("/".join(steps))


def texts(element: Element, *paths: str) -> list[str]:
    return [text for path in paths for one in find(element, path) if (text := text_of(one))]


def first(element: Element, *paths: str) -> str:
    return next(iter(texts(element, *paths)), "")


def whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*[0-9]{1,18}\s*", text) else None


def joined(parts: Iterable[str], separator: str = " ") -> str:
    return separator.join(filter(None, parts))
