"""A document's text, split into passages or chat lines for its page."""

import re
from collections.abc import Container, Iterator
from itertools import chain, groupby, repeat
from typing import Literal, NamedTuple

from indexer_service.analysis.chats import is_chat
from indexer_service.search.model import Span
from indexer_service.search.old_links import download_path
from indexer_service.search.snippets import Highlighter
from indexer_service.web.pages.mail_layout import patch_kinds
from indexer_service.web.pages.template_filters import web_url
from sheaf import fields
from sheaf.attachments import PROBLEMS, split_text
from sheaf.document import Document
from sheaf.mailtext import is_quote

LONGEST_OPEN_QUOTE = 4
_TIME = re.compile(r"\d\d:\d\d:\d\d")
_OF_RECORDS = (fields.SCHEMA, fields.IDENTIFIERS, fields.BBOX, fields.PUBLISHER)


class TextPassage(NamedTuple):
    text: str
    quoted: int
    """How many lines it quotes."""
    spans: list[Span]
    """Where the searched words are."""
    patch: list[str]
    """In a patch, the kind of each line."""

    @property
    def is_folded(self) -> bool:
        return self.quoted > LONGEST_OPEN_QUOTE


class ChatLine(NamedTuple):
    text: str
    time: str
    anchor: str
    is_first: bool
    """Anchors repeat, and only the first line that has one can be its target."""


class ShownFile(NamedTuple):
    name: str
    size: int
    path: str
    """Of its download, if it is kept."""
    note: str
    text: str


def with_files(post: Document, kept: Container[int]) -> tuple[str, list[ShownFile]]:
    """A post's body, and its attachments. A version of the body is listed only if it is kept."""
    body, texts = split_text(post)
    return body, [
        ShownFile(
            file.name,
            file.size,
            download_path(post.id, number) if number in kept else "",
            f"It {PROBLEMS[file.problem]}." if file.problem in PROBLEMS else "",
            texts.get(number, ""),
        )
        for number, file in enumerate(post.attachments, 1)
        if number in kept or not file.is_body
    ]


def shape(document: Document) -> Literal["chat", "record", "mail"]:
    if is_chat(document):
        return "chat"
    return "record" if any(field.is_in(document) for field in _OF_RECORDS) else "mail"


def original_url(document: Document) -> str:
    """The URL of the web page that holds this document and no other, or else nothing."""
    return (
        ""
        if document.preview or is_chat(document) or "#" in document.url
        else web_url(document.url)
    )


def passages(text: str, highlighter: Highlighter) -> list[TextPassage]:
    """Split a text into patches, quotes and the rest. A blank line splits no quote."""
    quoting, found, rows = False, [], text.split("\n")

    def role(row: tuple[str, str]) -> str:
        nonlocal quoting
        line, kind = row
        quoting = not kind and (is_quote(line) if line.strip() else quoting)
        return "patch" if kind else "quote" if quoting else "own"

    for name, group in groupby(zip(rows, patch_kinds(rows), strict=True), role):
        texts, kinds = zip(*group, strict=True)
        if passage := "\n".join(texts).rstrip().lstrip("\n"):
            quoted = passage.count("\n") + 1 if name == "quote" else 0
            found.append(
                TextPassage(passage, quoted, highlighter.spans(passage), [*filter(None, kinds)])
            )
    return found


def lines(document: Document) -> Iterator[ChatLine]:
    anchors, times = fields.ANCHORS.values(document), fields.TIMES.values(document)
    # A conversation that was stored without times may have them in irclog2html's anchors.
    times = times or [found[0] if (found := _TIME.search(one)) else "" for one in anchors]
    if all(one.endswith(":00") for one in times if one):
        times = [one[:5] for one in times]
    seen = {""}
    padded = (chain(values, repeat("")) for values in (times, anchors))
    for text, time, anchor in zip(document.text.split("\n"), *padded, strict=False):
        yield ChatLine(text, time, anchor, anchor not in seen)
        seen.add(anchor)
