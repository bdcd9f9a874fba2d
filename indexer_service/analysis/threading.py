"""What a single post says about the thread that it belongs to."""

import re
from functools import lru_cache

from msgspec import Struct

from indexer_service.analysis import keys
from indexer_service.analysis.keys import bare_id, message_key, number_for, tag
from indexer_service.analysis.masking import masked
from indexer_service.analysis.quoting import ORIGINAL
from indexer_service.analysis.tokens import label
from sheaf.document import Document

_DAY = 86_400
_REPLY_REACH = 90 * _DAY
_QUOTING_REACH = 14 * _DAY
_SUBJECT_REACH = 3 * _DAY
_NOT_LETTERS = re.compile(r"[\W_]+")
# Importers trim quotes, and the lines that introduce them.
_FIRST_WORDS = re.compile(r"^(?!On |.{0,200}: ?$)\w.{0,80}", re.M)
_REPLY = r"(?:re|aw|sv|odp|res|antw)(?:\[\d+\])? ?:"
_LEADERS = re.compile(rf"(?: ?(?:\[[^\]]{{0,40}}\]|{_REPLY}))* ?")
_IS_REPLY = re.compile(rf"(?:\[[^\]]{{0,40}}\] ?)?{_REPLY}", re.I)
_NO_SUBJECT = {"", "no subject", "(no subject)", "none"}


class PostLinks(Struct, gc=False):
    """What threading needs of a post, without its text."""

    row: int
    id: str
    source: str
    author: str
    order: int
    """Ascends by date, with the undated last."""
    seconds: int
    message_id: str
    key: int
    likeness: int
    references: tuple[int, ...]
    last_reference: str
    parent: str
    thread: str
    names: tuple[str, ...]
    """The tags that lead to its ancestors, its replies and its copies."""
    topic: int | None
    reach: int
    says_reply: bool

    def continues(self, previous: "PostLinks") -> bool:
        """Whether its subject alone puts it in the thread of the previous post on that subject."""
        if self.key and self.references:
            return False
        if self.says_reply:
            return True
        # The archiver may have dropped a "Re:". But one sender's series is a recurring report.
        reach = _QUOTING_REACH if self.reach == _REPLY_REACH else _SUBJECT_REACH
        return self.seconds - previous.seconds <= reach and (
            not self.author or self.author != previous.author
        )


def links_of(row: int, post: Document, *, has_copies: bool = True) -> PostLinks:
    """A post's links. Where no post has a copy, `has_copies` saves the work of finding them."""
    cited = [*filter(bare_id, post.references)]
    references = tuple(map(message_key, cited))
    key = message_key(post.message_id) if bare_id(post.message_id) else 0
    names = [tag("post", id) for id in {post.id, post.thread, post.parent} if id]
    for one in {key, *references[:1], *references[-3:]} - {0}:
        names += (f"key:{one}", f"reference:{one}")
    newest, oldest = keys.orders(post)
    topic = topic_of(post)
    return PostLinks(
        row=row,
        id=post.id,
        source=post.source,
        author=post.author,
        order=-oldest,
        seconds=keys.seconds_of(newest),
        message_id=post.message_id,
        key=key,
        likeness=likeness_of(post) if has_copies else 0,
        references=references,
        last_reference="".join(cited[-1:]),
        parent=post.parent,
        thread=post.thread,
        names=tuple(names),
        topic=topic,
        reach=reach_of(post) if topic else 0,
        says_reply=bool(_IS_REPLY.match(post.title)),
    )


def names_of(document: Document) -> list[str]:
    """The tags that link a post to its replies and to the posts that it answers."""
    names = [tag("post", id) for id in {document.id, document.thread, document.parent} if id]
    cited = [*filter(bare_id, document.references)]
    return names + [tag("reference", message_key(one)) for one in {*cited[:1], *cited[-3:]}]


def topic_of(document: Document) -> int | None:
    """A hash that the posts of one source on one subject share."""
    has_topic = document.is_post and document.date
    return _topic(document.source, document.title[:300]) if has_topic else None


def discussion_of(document: Document) -> int:
    """A hash that the posts of a discussion share, as far as one post can tell."""
    root = document.thread or bare_id("".join(document.references[:1]) or document.message_id)
    return topic_of(document) or number_for(root or document.id)


def reach_of(document: Document) -> int:
    """The most seconds between a post and an earlier one on its subject that it may answer."""
    if document.parent:
        return 0
    if is_reply(document) or (document.thread and ORIGINAL.search(document.text)):
        return _REPLY_REACH
    return _SUBJECT_REACH if document.thread else 0


def likeness_of(document: Document) -> int:
    """A key for a post's subject, second and first words, which an imported copy keeps.

    It is odd, like a Message-ID's. A post whose time of day is unknown has none.
    """
    if not (document.is_post and document.date) or "T00:00:00" in document.date:
        return 0
    first = _FIRST_WORDS.search(document.text, 0, 20_000)
    words = letters_of(" ".join(first[0].split()[:2])) if first else ""
    return number_for(f"{_subject(document.title[:300])}\n{document.date}\n{words}") | 1


def copy_keys(document: Document) -> list[int]:
    """The keys that a document shares with its copies. A Message-ID's is the first."""
    return [*filter(None, [*keys.duplicate_keys(document), likeness_of(document)])]


def letters_of(text: str) -> str:
    return _NOT_LETTERS.sub("", text)


def is_reply(document: Document) -> bool:
    if document.parent or document.references or _IS_REPLY.match(document.title):
        return True
    return bool(document.thread) and ("\n>" in document.text or document.text[:1] == ">")


@lru_cache(2**10)
def _topic(source: str, title: str) -> int | None:
    subject = _subject(title)
    return None if subject in _NO_SUBJECT else number_for(f"{source}\n{subject}")


@lru_cache(2**10)
def _subject(title: str) -> str:
    return _LEADERS.sub("", label(masked(title)), count=1)
