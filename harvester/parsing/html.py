"""HTML as the text that a reader sees."""

import html
import io
import re
from collections.abc import Callable, Mapping
from typing import Any

from lxml import etree

_UNSEEN = {"script", "style", "head", "title"}
_LINES = {"div", "li", "tr", "dt", "dd", "hr", "address", "aside", "blockquote", "pre"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "ul", "ol"}
_BLOCKS = _UNSEEN | _LINES | _PARAGRAPHS
_SPACE = re.compile(r"[\t\r\n][ \t\r\n]*| [ \t\r\n]+")
_MAX_QUOTE_DEPTH = 10
_MAX_DEPTH = 1000
_PIECE = re.compile(r".{1,8192}[^<]*", re.S)
_TAG = re.compile(r"<(?!meta\b)[^<>]*>", re.I)
# No character has such a number, and Python refuses to read a very long one.
_HUGE_NUMBER = re.compile(r"&#[0-9]{20,}")


def replaced(pattern: re.Pattern[str], new: Callable[[re.Match[str]], str] | str, text: str) -> str:
    """As `pattern.sub`, but without the 60 bytes that it keeps for each match in a large text."""
    if len(text) < 2**20:
        return pattern.sub(new, text)
    result, position = io.StringIO(), 0
    for match in pattern.finditer(text):
        result.write(text[position : match.start()] + (new(match) if callable(new) else new))
        position = match.end()
    return result.getvalue() + text[position:]


def unescape(markup: str) -> str:
    if "&" not in markup:
        return markup
    # Quoted mail is full of these three, and the library calls back into Python for each.
    markup = markup.replace("&gt;", ">").replace("&lt;", "<").replace("&quot;", '"')
    return html.unescape(_HUGE_NUMBER.sub("&#0", markup))


def text_of_html(markup: str) -> str:
    """HTML as plain text. Quoted blocks get the "> " marks that plain mail has."""
    return _written(markup, _TextWriter())


def page_in(markup: str) -> tuple[str, str, list[tuple[str, str]]]:
    """A page's title, text and meta tags. No tree is built: many attributes make that slow."""
    writer = _PageWriter()
    text = _written(markup, writer)
    titles = ("".join(writer.titles.get(tag, ())).strip() for tag in ("title", "h1"))
    return next(filter(None, titles), ""), text, writer.metas


def _written(markup: str, writer: Any) -> str:
    parser = etree.HTMLParser(target=writer, no_network=True, huge_tree=True)
    parser.feed("<div>")
    for piece in _PIECE.findall(markup.replace("\0", "")):
        # The parser slows with every open tag.
        parser.feed(_TAG.sub(" ", piece) if writer.depth > _MAX_DEPTH else piece)
    return re.sub(r"\n{3,}", "\n\n", parser.close()).strip("\n")


class _TextWriter:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._waiting: list[str] = []
        self._depths = dict.fromkeys([*_UNSEEN, "pre", "blockquote"], 0)
        self._is_seen = True
        self.depth = 0
        self.data: Callable[[str], None] = self._waiting.append

    def start(self, tag: str, attrib: Mapping[str, str]) -> None:
        if tag == "br":
            self._end_line(even_empty=True)
        self._pass(tag, 1)

    def end(self, tag: str) -> None:
        self._pass(tag, -1)

    def close(self) -> str:
        self._end_line()
        return "\n".join(self._lines)

    def _pass(self, tag: str, step: int) -> None:
        self.depth += step
        if tag in _BLOCKS:
            self._end_line()
            if tag in _PARAGRAPHS and not self._depths["blockquote"]:
                self._lines.append("")
            if tag in self._depths:
                self._depths[tag] += step
                self._is_seen = not any(self._depths[unseen] for unseen in _UNSEEN)
        elif tag in ("td", "th"):
            self.data(" ")

    def _end_line(self, even_empty: bool = False) -> None:
        text = "".join(self._waiting)
        self._waiting.clear()
        if self._depths["pre"]:
            lines = text.removesuffix("\n").split("\n")
        else:
            lines = [text := replaced(_SPACE, " ", text).strip(" ")]
        if self._is_seen and (text or even_empty):
            marks = "> " * min(self._depths["blockquote"], _MAX_QUOTE_DEPTH)
            self._lines += [(marks + line.replace("\xa0", " ")).rstrip() for line in lines]


class _PageWriter(_TextWriter):
    def __init__(self) -> None:
        super().__init__()
        self.metas: list[tuple[str, str]] = []
        self.titles: dict[str, list[str]] = {}
        self._open = ""
        self.data = self._note

    def start(self, tag: str, attrib: Mapping[str, str]) -> None:
        if tag == "meta":
            name = attrib.get("name", attrib.get("property", "")).strip().lower()
            bare = "true" if name == "draft" else ""
            self.metas.append((name, attrib.get("content", attrib.get("value", bare))))
        elif tag in ("title", "h1") and tag not in self.titles:
            self.titles[tag], self._open = [], tag
        super().start(tag, attrib)

    def end(self, tag: str) -> None:
        self._open = "" if tag == self._open else self._open
        super().end(tag)

    def _note(self, text: str) -> None:
        self._waiting.append(text)
        if self._open:
            self.titles[self._open].append(text)
