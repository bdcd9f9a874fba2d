"""Pipermail fills fixed templates and escapes all content, so patterns suffice to read it."""

import html
import re

from harvester.decoding import decode_words

# Old versions leave a "<" unescaped in the links that they make.
_TAG = re.compile(r'<A HREF="[^"\n]{0,2000}">|</?[A-Za-z][^<>]*>')
_ENDING = re.compile(r"</body>|</html>", re.I)


def plain(markup: str) -> str:
    return html.unescape(_TAG.sub("", markup))


def one_line(markup: str) -> str:
    return decode_words(html.unescape(markup))


def is_whole(page: str) -> bool:
    """Pipermail rewrites its pages in place, so a reader can meet half of one."""
    return bool(_ENDING.search(page, max(0, len(page) - 20_000)))
