"""A document's text, split into passages or chat lines for its page."""

from collections.abc import Iterator
from itertools import chain, groupby, repeat
from typing import Literal, NamedTuple

from sheaf import fields
from sheaf.document import Document
from sheaf.mailtext import is_quote

LONGEST_OPEN_QUOTE = 4
_OF_RECORDS = (fields.SCHEMA, fields.IDENTIFIERS, fields.BBOX, fields.PUBLISHER)


class TextPassage(NamedTuple):
    text: str
    quoted: int
    """How many lines it quotes."""

    @property
    def is_folded(self) -> bool:
        return self.quoted > LONGEST_OPEN_QUOTE


class ChatLine(NamedTuple):
    text: str
    anchor: str
    is_first: bool
    """Anchors repeat, and only the first line that has one can be its target."""


def shape(document: Document) -> Literal["chat", "record", "mail"]:
    if fields.SPEAKERS.is_in(document) or fields.ANCHORS.is_in(document):
        return "chat"
    return "record" if any(field.is_in(document) for field in _OF_RECORDS) else "mail"


def passages(text: str) -> Iterator[TextPassage]:
    """Split a text into quoted and unquoted passages. A blank line splits no quote."""
    quoting = False

    def is_quoted(line: str) -> bool:
        nonlocal quoting
        quoting = is_quote(line) if line.strip() else quoting
        return quoting

    for quoted, group in groupby(text.split("\n"), is_quoted):
        if passage := "\n".join(group).rstrip().lstrip("\n"):
            yield TextPassage(passage, passage.count("\n") + 1 if quoted else 0)


def lines(document: Document) -> Iterator[ChatLine]:
    seen = {""}
    anchors = chain(fields.ANCHORS.values(document), repeat(""))
    for text, anchor in zip(document.text.split("\n"), anchors, strict=False):
        yield ChatLine(text, anchor, anchor not in seen)
        seen.add(anchor)
