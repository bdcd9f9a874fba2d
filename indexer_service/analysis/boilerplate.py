"""What list software adds to a post: the subject's tag, the footer, and notices of attachments."""

import re

from sheaf.document import Document

_TAG = re.compile(r"\[([^\[\]]{1,40})\] ?")
_WORD = re.compile(r"[^\W_]+")
_QUOTE = r"[> \t]{0,20}+"
# Notices are translated, so only their shape is relied on.
_NOTICE = re.compile(
    rf"^{_QUOTE}(?:-{{8,15}} ?[^\s-][^\n-]{{2,40}} ?-{{8,15}} ?\n{_QUOTE})?"
    r"(?:[^\n]{1,100}(?:\.\.\.|…) ?\n"
    rf"(?:{_QUOTE}[^\n:]{{1,30}}: ?[^\n]*\n){{0,6}}?"
    rf"{_QUOTE}(?i:url) ?: ?(?:\n{_QUOTE})?\S*/attachments/\S*"
    r"|Skipped content of type [\w/.+-]+)",
    re.M,
)
_PART_MARKER = re.compile(r"-{14} ?next part ?-{14}")
_FILE_NAME = re.compile(r"^[> \t]*[^\n:]{1,30}: ?([^\s/]+\.\w{1,8}) ?$", re.M)
_FOOTER = re.compile(r"_{40}_*+ ?\n(?:[^\n]{0,120}\n){1,3}?[^\n]{0,120}/listinfo/[\w.@+-]+")


def without_list_tags(post: Document, title: str) -> str:
    """The title without tags that name the post's list. `[PATCH]` is its author's, and stays."""
    if "[" not in title:
        return title
    names = set(_WORD.findall(f"{post.source} {post.url.partition('#')[0]}".casefold()))

    def kept(tag: re.Match[str]) -> str:
        first = _WORD.search(tag[1].casefold())
        return "" if first and first[0] in names and not first[0].isdigit() else tag[0]

    return _TAG.sub(kept, title)


def without_notices(text: str) -> tuple[str, list[str]]:
    """The text without footers and notices, and those. An attachment's name stays."""
    removed: list[str] = []

    def taken(notice: re.Match[str]) -> str:
        removed.append(notice[0])
        names = _FILE_NAME.findall(notice[0]) if notice.re is _NOTICE else []
        # Like a signature's, this line ends the author's own words.
        return "\n".join(["-- ", *names]) if notice[0].startswith(("---", "___")) or names else ""

    if "/attachments/" in text or "Skipped content" in text:
        text = _NOTICE.sub(taken, text)
    if "/listinfo/" in text:
        text = _FOOTER.sub(taken, text)
    return text, removed
