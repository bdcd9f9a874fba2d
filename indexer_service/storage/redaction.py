"""Applies erasure rules to a document, removing all of it or only some lines or names."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

from msgspec.structs import replace

from indexer_service.storage import erasure
from indexer_service.storage.erasure import (
    author_mark,
    letters,
    line_mark,
    person_marks,
    quote_mark,
)
from sheaf.attachments import MARKER, split_text
from sheaf.document import Document
from sheaf.fields import ANCHORS, RAW, RAW_TYPE, SPEAKERS, TIMES
from sheaf.mailtext import is_quote, split_own

Barred = Callable[[Iterable[str]], set[str]]
"""Given some marks, returns those that have an erasure rule."""

_ORIGINAL = (RAW.name, RAW_TYPE.name)


def redacted(document: Document, barred: Barred) -> Document | None:
    """The document less its erased parts: the same object if none, and None if nothing is left."""
    whole = erasure.document_marks(document)
    if not erasure.is_chat(document):
        whole += [author_mark(one) for one in (document.author, document.address) if one]
    people = {name: person_marks(name, document) for name in erasure.people_in(document)}
    recipients = {
        one: [*map(author_mark, parts)] for one, parts in erasure.recipients_of(document).items()
    }
    found = barred(chain(whole, *people.values(), *recipients.values(), [erasure.HAS_QUOTE_RULES]))
    erased = {name for name, marks in people.items() if not found.isdisjoint(marks)}
    if not found.isdisjoint(whole):
        return None
    if gone := {one for one, marks in recipients.items() if not found.isdisjoint(marks)}:
        to, cc = ([one for one in its if one not in gone] for its in (document.to, document.cc))
        document = replace(document, to=to, cc=cc)
    if erasure.is_chat(document):
        return _without_lines(document, erased, barred)
    if erased:
        return _without_names(document, [name for name in people if name not in erased], erased)
    return _without_quotes(document, barred) if erasure.HAS_QUOTE_RULES in found else document


def hiding_marks(document: Document) -> list[str]:
    """The marks by which a rule can hide a document. A growing chat keeps its id and first line."""
    if not erasure.is_chat(document):
        return erasure.document_marks(document)
    first_line = document.text.partition("\n")[0]
    return [erasure.mark("chat", document.id), line_mark(document, first_line)]


def quoted_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not the author's own words, with their numbers."""
    own = set(split_own(text)[0].split("\n"))
    for number, (above, line) in enumerate(pairwise(["", *text.split("\n")])):
        is_heading = MARKER in (above, line)  # It begins an attachment's text.
        if (is_quote(line) or line not in own) and not is_heading and erasure.unquoted(line):
            yield number, line


def _without_lines(document: Document, speakers: set[str], barred: Barred) -> Document | None:
    lines = erasure.chat_lines(document)
    marks = [{line_mark(document, *one), line_mark(document, one[0])} for one in lines]
    found = barred(set[str]().union(*marks))
    kept = {
        at: line
        for at, ((line, _), its) in enumerate(zip(lines, marks, strict=True))
        if found.isdisjoint(its) and erasure.speaker_of(line) not in speakers
    }
    if len(kept) in (0, len(lines)):
        return document if kept else None
    left = list(dict.fromkeys(map(erasure.speaker_of, kept.values())))
    extra = document.extra | {SPEAKERS.key: left}
    for field in (ANCHORS, TIMES):
        if field.is_in(document):
            values = field.values(document) + [""] * len(lines)
            extra[field.name] = [values[at] for at in kept]
    return _with_text(replace(document, author=left[0], extra=extra), [*kept.values()])


def _without_quotes(document: Document, barred: Barred) -> Document:
    marks = {number: quote_mark(document, line) for number, line in quoted_lines(document.text)}
    if not (marks and (found := barred(marks.values()))):
        return document
    lines = enumerate(document.text.split("\n"))
    left = _with_text(document, [line for number, line in lines if marks.get(number) not in found])
    before, after = split_text(document)[1], split_text(left)[1]
    # A file cannot lose lines, and the HTML version of a body quotes what the body does.
    left.attachments = [
        replace(file, sha256="", size=0, problem="erased")
        if file.is_body or before.get(number) != after.get(number)
        else file
        for number, file in enumerate(document.attachments, 1)
    ]
    return left


def _with_text(document: Document, lines: list[str]) -> Document:
    """Replace a document's text, and drop the keywords that only the removed lines had."""
    text = "\n".join(lines)
    before, after = (letters(f"{document.title} {one}") for one in (document.text, text))
    keywords = [
        one for one in document.keywords if letters(one) in after or letters(one) not in before
    ]
    return replace(document, text=text, keywords=keywords)


def _without_names(document: Document, others: list[str], names: set[str]) -> Document | None:
    if not others:
        return None
    pattern = re.compile("|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names), re.I)

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [one for one in map(cleaned, value) if one != ""]
        return pattern.sub("", value) if isinstance(value, str) else value

    # Drop the original record too: it may spell the name in parts, or give an identifier.
    extra = {key: value for key, value in document.extra.items() if key not in _ORIGINAL}
    return replace(
        document,
        author="; ".join(others),
        text=cleaned(document.text),
        keywords=cleaned(document.keywords),
        extra=cleaned(extra),
    )
