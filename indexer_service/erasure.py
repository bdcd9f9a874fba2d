"""Marks: hashes that recognise an erased post or author without holding their words."""

import hashlib
import re

from indexer_service.search.keys import bare_id
from sheaf.document import Document


def post_marks(document: Document) -> list[str]:
    """They match the post after an edit, and its twins in any volume or source."""
    # An id alone could pass to a neighbour with the same time once the post is taken down.
    marks = [_mark("post", document.id, document.author, document.title)]
    if document.message_id:
        marks.append(message_mark(document.message_id))
    if document.date and document.text.strip():
        marks.append(_mark("copy", document.date, document.title, *document.text.split()))
    return marks


def message_mark(message_id: str) -> str:
    return _mark("message", bare_id(message_id))


def author_mark(name_or_address: str) -> str:
    spelled = " ".join(name_or_address.casefold().split())
    return _mark("author", re.sub(r"^(\S+) at (\S+\.\S+)$", r"\1@\2", spelled))


def marks_of(document: Document) -> list[str]:
    people = (document.author, document.address)
    return post_marks(document) + [author_mark(person) for person in people if person]


def _mark(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:32]
