"""Marks: hashes that recognise a post, a person or a line without holding their words.

Rules are stored as marks for good, so the way in which a mark is made must never change.
"""

import hashlib
import re
from urllib.parse import unquote

from indexer_service.analysis.keys import bare_id, duplicate_keys, number_for, tag
from sheaf.document import Document
from sheaf.fields import ANCHORS, SPEAKERS

_NO_LETTERS = re.compile(r"\bat\b|[\W_]+")
_SUBJECT_PREFIXES = re.compile(r"^(?:\s*(?:\[[^\]]*\]|\w{2,4}\s?:))+")
_QUOTE_PREFIXES = re.compile(r"^(?:\s*(?:[A-Za-z]{0,12}>|\|))+")
_SPEAKER = re.compile(r"<([^<>]+)>|\* (\S+)")
_OPENING, _SHORTEST_OPENING = 200, 20


def mark(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:32]


HAS_QUOTE_RULES = mark("quotes")
"""Stored with every rule on quotes. While it is absent, quoted lines need no hashing."""


def is_chat(document: Document) -> bool:
    return SPEAKERS.is_in(document)


def letters(text: str) -> str:
    """The text without case, spacing, punctuation or the "at" that archivers write for @."""
    return _NO_LETTERS.sub("", text.casefold())


def message_mark(message_id: str) -> str:
    return mark("message", bare_id(message_id))


def author_mark(name_or_address: str) -> str:
    spelled = " ".join(name_or_address.casefold().split())
    return mark("author", re.sub(r"^(\S+) at (\S+\.\S+)$", r"\1@\2", spelled))


def unaddressed_mark(name: str) -> str:
    """A mark that matches an author's name only in documents that have no address."""
    return mark("unaddressed", author_mark(name))


def preview_author_mark(name: str) -> str:
    """A mark that blocks an author's previews without an address, until their pages are read."""
    return mark("preview by", author_mark(name))


def text_mark(document: Document) -> str:
    """A mark that matches a file's text under any name, date or heading."""
    return mark("text", *document.text.removeprefix(document.title).split())


def format_1_marks(document: Document) -> list[str]:
    """The marks that a document had under version 1 of the log events."""
    people = (document.author, document.address)
    authors = [author_mark(person) for person in people if person]
    return [_slot_mark(document), *_copy_marks(document), *authors]


def document_marks(document: Document) -> list[str]:
    """Every mark that makes a rule apply to the whole of this document."""
    marks = [_slot_mark(document), *_copy_marks(document)]
    if is_chat(document):
        return marks
    if document.is_post:
        likely = [*_likely_marks(document), _header_mark("page", document)]
        marks += likely if document.message_id else [*likely, *map(_unnamed, likely)]
        return [*marks, _header_mark("preview", document)] if document.preview else marks
    # An id that comes from an entry's position in a file passes to the next entry on deletion.
    if document.source and not re.search(r"#\d+$", document.url):
        marks.append(mark("id", document.id))
    if document.text.strip():
        marks += [text_mark(document), mark("titled text", document.title, text_mark(document))]
    return marks + [mark("record", str(key)) for key in duplicate_keys(document)]


def rule_marks(document: Document) -> list[str]:
    """The marks that a rule stores to recognise this document, its edits and its copies."""
    if not document.is_post:
        return document_marks(document)
    # A preview's text may differ from its page's, so a preview is also matched by its headers.
    likely = _likely_marks(document) + [_header_mark("page", document)] * document.preview
    # A post with another Message-ID is another post, however alike the two are.
    certain = [*map(_unnamed, likely)] if document.message_id else likely
    return [*_copy_marks(document), *certain, _header_mark("preview", document)]


def people_in(document: Document) -> list[str]:
    """The speakers of a chat, the co-authors of a record, or the one author of a post."""
    return SPEAKERS.values(document) if is_chat(document) else document.authors


def recipients_of(document: Document) -> dict[str, list[str]]:
    """Each entry of `to` and `cc`, with its address and any name."""
    return {
        one: [part for part in one.removesuffix(">").rsplit(" <", 1) if part]
        for one in (*document.to, *document.cc)
    }


def person_marks(name: str, document: Document) -> list[str]:
    if document.address:
        return [author_mark(name)]
    marks = [author_mark(name), unaddressed_mark(name)]
    return [*marks, preview_author_mark(name)] if document.preview else marks


def speaker_of(line: str) -> str:
    return (found[1] or found[2]) if (found := _SPEAKER.match(line)) else ""


def chat_lines(document: Document) -> list[tuple[str, str]]:
    """Each line of a chat with its anchor, which may be empty."""
    lines, anchors = document.text.split("\n"), ANCHORS.values(document)
    return list(zip(lines, anchors + [""] * len(lines), strict=False))


def line_mark(document: Document, line: str, anchor: str = "") -> str:
    """A mark that matches a line of chat in any copy of its log."""
    return mark("line", document.date or document.id, anchor, line)


def unquoted(line: str) -> str:
    return letters(_QUOTE_PREFIXES.sub("", line))


def quote_mark(document: Document, line: str) -> str:
    """A mark that matches a quoted line at any depth, in the posts with the same subject."""
    return mark("quote", _subject(document), unquoted(line))


def person_tag(name_or_address: str) -> str:
    return tag("person", author_mark(name_or_address)[:16])


def url_tag(url: str) -> str:
    return tag("url", number_for(unquote(url)))


def text_tag(document: Document) -> str:
    return tag("text", text_mark(document)[:16])


def copy_tags(document: Document) -> list[str]:
    """Index tags that a document shares with its copies, and with few others."""
    tags = [tag("second", document.date)] if document.date else []
    if is_chat(document):
        tags.append(url_tag(document.url.partition("#")[0]))
    elif not document.is_post and document.text.strip():
        tags.append(text_tag(document))
    return tags


def _slot_mark(document: Document) -> str:
    # An id alone could pass to a neighbour with the same time once the post is taken down.
    return mark("post", document.id, document.author, document.title)


def _header_mark(kind: str, document: Document) -> str:
    return mark(kind, document.date or "", letters(document.title), letters(document.author))


def _likely_marks(post: Document) -> list[str]:
    """Marks that need no Message-ID: by id and headers, and by time, subject and opening words."""
    opening = letters(post.text[: _OPENING * 3])[:_OPENING]
    if not post.date or len(opening) < _SHORTEST_OPENING:
        return [_slot_mark(post)]
    return [_slot_mark(post), mark("opening", post.date, _subject(post), opening)]


def _unnamed(likely: str) -> str:
    return mark("without a Message-ID", likely)


def _copy_marks(document: Document) -> list[str]:
    marks = [message_mark(document.message_id)] if document.message_id else []
    if document.date and document.text.strip():
        marks.append(mark("copy", document.date, document.title, *document.text.split()))
    return marks


def _subject(document: Document) -> str:
    return letters(_SUBJECT_PREFIXES.sub("", document.title[:1000]))
