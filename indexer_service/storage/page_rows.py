"""Blanks what an archiver's page says of other posts: rows of an index, and links to neighbours."""

import re
from collections.abc import Callable
from html import unescape
from urllib.parse import urljoin

_TARGET = rb"""href\s*=\s*["']?(?!\w+:|[#/])([^"'<>\s#]{0,500}\d[^"'<>\s#]{0,500})"""
_LINK = re.compile(rb"<(a|link)\s[^<>]{0,500}?%b[^<>]{0,4000}>" % _TARGET, re.I)
_ROW_END = re.compile(
    rb"</(?:li|tr|ul|pre|p|body)>|<(?:hr|!--)|<a\s[^<>]{0,500}?href\s*=\s*(?![\"']?mailto:)", re.I
)
_WORDS = re.compile(rb"""(?<=>)\s*[^<>\s][^<>]*|(?<=title=")[^"]+|(?<=mailto:)[^"'>]+""", re.I)
# Pipermail's comment before a row ends in the post's time and Message-ID.
_OWN_ID = re.compile(rb"(?<=\d{10})/[^/\n]{1,1000}-(?= -->\s*<LI>\s*\Z)", re.I)
_LONGEST_ROW = 4000


def without_rows(page: bytes, url: str, is_closed: Callable[[str, list[str]], bool]) -> bytes:
    """The page, less the words in and after each relative link that `is_closed`.

    That is asked with the link's URL and the row's texts. The links stay, since they carry the
    threads of the other posts.
    """
    pieces, done = [], 0
    for link in _LINK.finditer(page):
        start, end = link.span()
        if start < done:
            continue
        if link[1].lower() == b"a":
            ending = _ROW_END.search(page, end, end + _LONGEST_ROW)
            end = ending.start() if ending else end + _LONGEST_ROW
        row = page[start:end]
        texts = [unescape(one.decode(errors="replace")) for one in _WORDS.findall(row)]
        if is_closed(urljoin(url, unescape(link[2].decode("latin-1"))), texts):
            before = page[done:start]
            own_id = _OWN_ID.search(before, max(0, len(before) - _LONGEST_ROW))
            if own_id and page.count(own_id[0]) == 1:  # Else its replies name it, and keep it.
                before = before[: own_id.start()] + b"-" + before[own_id.end() :]
            pieces += [before, _WORDS.sub(b"[removed]", row)]
            done = end
    return b"".join([*pieces, page[done:]])
