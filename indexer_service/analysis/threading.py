"""What a single post says about the thread that it belongs to."""

import re
from functools import lru_cache

from indexer_service.analysis.keys import bare_id, message_key, number_for, tag
from indexer_service.analysis.masking import masked
from indexer_service.analysis.tokens import label
from sheaf.document import Document

_DAY = 86_400
_REPLY = r"(?:re|aw|sv|odp|res|antw)(?:\[\d+\])? ?:"
_LEADERS = re.compile(rf"(?: ?(?:\[[^\]]{{0,40}}\]|{_REPLY}))* ?")
_IS_REPLY = re.compile(rf"(?:\[[^\]]{{0,40}}\] ?)?{_REPLY}", re.I)
_NO_SUBJECT = {"", "no subject", "(no subject)", "none"}


def names_of(document: Document) -> list[str]:
    """The tags that link a post to its replies and to the posts that it answers."""
    names = [tag("post", id) for id in {document.id, document.thread, document.parent} if id]
    references = document.references
    for reference in {*references[:1], *references[-3:]}:
        if bare_id(reference):
            names.append(tag("reference", message_key(reference)))
    return names


def topic_of(document: Document) -> int | None:
    """A hash that the posts of one source on one subject share."""
    has_topic = document.is_post and document.date
    return _topic(document.source, document.title[:300]) if has_topic else None


def discussion_of(document: Document) -> int:
    """A hash that the posts of a discussion share, as far as one post can tell."""
    root = document.thread or bare_id("".join(document.references[:1]) or document.message_id)
    return topic_of(document) or number_for(root or document.id)


def reach_of(document: Document) -> int:
    """The most seconds after an earlier post on its subject for a post to count as a reply.

    Pipermail threads each volume alone, and tells a post's own id or its parent's but never both.
    """
    if document.parent or (document.message_id and document.references):
        return 0
    if is_reply(document):
        return 90 * _DAY
    # The archiver may have dropped a "Re:", but this may as well be a weekly report.
    return 3 * _DAY if document.thread else 0


def is_reply(document: Document) -> bool:
    if document.parent or document.references or _IS_REPLY.match(document.title):
        return True
    return bool(document.thread) and ("\n>" in document.text or document.text[:1] == ">")


@lru_cache(2**10)
def _topic(source: str, title: str) -> int | None:
    subject = _LEADERS.sub("", label(masked(title)), count=1)
    return None if subject in _NO_SUBJECT else number_for(f"{source}\n{subject}")
