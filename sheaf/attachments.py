"""Where a post holds the text of its attachments: after its body, each under a marker and a name.

So the text is searched, masked, hidden and erased as the rest of the post is.
"""

import re
from collections.abc import Iterable

from sheaf.document import Document

MARKER = "-------------- attachment --------------"
PROBLEMS = {
    "pending": "has not been fetched yet",
    "missing": "is not in the archive",
    "forbidden": "may not be fetched",
    "oversized": "is too large to be kept",
    "damaged": "is damaged, so its text is not read",
    "encrypted": "is encrypted, so its text is not read",
    "costly": "takes too much time or memory, so its text is not read",
    "erased": "quoted an erased post, and was erased with it",
    "cut": "is so long that only its start is searched",
}
"""By each value of `Attachment.problem`: the end of a sentence about the file."""
_CONTROL = re.compile(rb"[\x00-\x06\x10-\x19\x1c-\x1f]")
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")


def is_binary(data: bytes) -> bool:
    """Whether a file begins with more control characters than stray into a text."""
    return not data.startswith(_UTF_16) and len(_CONTROL.findall(data, 0, 4096)) > 2


def joined(body: str, texts: Iterable[tuple[str, str]]) -> str:
    """A post's text, from its body and the names and texts of its attachments."""
    parts = (f"{MARKER}\n{name}\n{text}".rstrip() for name, text in texts)
    return "\n\n".join(filter(None, [body, *parts]))


def split_text(post: Document) -> tuple[str, dict[int, str]]:
    """A post's body, and the text of each attachment that has some, by its number from 1."""
    if not post.attachments or MARKER not in post.text:
        return post.text, {}
    waiting = {n: one.name for n, one in enumerate(post.attachments, 1) if not one.is_body}
    first, *parts = f"\n{post.text}".split(f"\n{MARKER}\n")
    texts, current = {0: first[1:]}, 0
    for part in parts:
        name, _, text = part.partition("\n")
        if number := next((n for n in waiting if n > current and waiting[n] == name), 0):
            texts[current := number] = text
        else:
            texts[current] += f"\n{MARKER}\n{part}"
    body = texts.pop(0).removesuffix("\n") if current else texts.pop(0)
    return body, {number: kept for number, text in texts.items() if (kept := text.rstrip())}


def body_of(post: Document) -> str:
    return split_text(post)[0]
