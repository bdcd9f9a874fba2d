"""Pipermail's markup as text. Patterns suffice: its templates are fixed and escape all content."""

import re

from harvester.parsing.charsets import decode_words
from harvester.parsing.html import unescape

# Old versions leave a "<" unescaped in the links that they make.
_TAG = re.compile(r'<A HREF="[^"\n]{0,2000}">|</?[A-Za-z][^<>]*>')


def plain(markup: str) -> str:
    return unescape(_TAG.sub("", markup))


def one_line(markup: str) -> str:
    return decode_words(unescape(markup))
