"""Bytes and mail encodings to text."""

import binascii
import io
import logging
import re
from collections.abc import Sequence
from itertools import filterfalse

from bs4 import UnicodeDammit

_CHARSET = re.compile(rb"<meta[^<>]+charset\s*=\s*[\"']?([\w.:-]+)", re.I)
_XML_CHARSET = re.compile(rb"<\?xml[^<>]+encoding\s*=\s*[\"']([\w.:-]+)")
# Python knows these, but they take quadratic time or can give half of a surrogate pair.
_NO_CHARSET = re.compile(r"puny|idna|escape|u(?:tf)?[\W_]*7", re.I)
_MAX_DECLARED = 4
_WORD = r"=\?([\w.:-]*)(?:\*\w+)?\?([bq])\?([^?]*)\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*", re.I)

# It warns of every replaced byte, without saying where.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def to_text(data: bytes, declared: Sequence[str] = ()) -> str:
    """Valid UTF-8 is hardly ever anything else, so it outranks what is declared."""
    first = [] if b"\x1b$" in data or b"\0" in data else ["utf-8"]
    likely = [*filterfalse(_NO_CHARSET.search, declared), "utf-8", "windows-1252"]
    return UnicodeDammit(data, first, user_encodings=likely).unicode_markup or ""


def replaced(pattern: re.Pattern[str], new: str, text: str) -> str:
    """As `pattern.sub`, which takes some 60 bytes for each match, however many there are."""
    if len(text) < 2**20:
        return pattern.sub(new, text)
    result, position = io.StringIO(), 0
    for match in pattern.finditer(text):
        result.write(text[position : match.start()] + new)
        position = match.end()
    return result.getvalue() + text[position:]


def charsets_of(page: bytes, content_type: str = "") -> list[str]:
    """Those that a page declares, the most specific first."""
    in_page = [name.decode() for name in _CHARSET.findall(page)[-_MAX_DECLARED:]]
    return [*reversed(in_page), *re.findall(r"charset=\"?([\w.:-]+)", content_type)]


def xml_charsets_of(page: bytes) -> list[str]:
    return [name.decode() for name in _XML_CHARSET.findall(page[:200])]


def decode_words(header: str) -> str:
    """A header with its RFC 2047 words decoded and its white space collapsed."""
    if "=?" in header:
        header = _ENCODED_WORDS.sub(_decode_adjacent_words, header)
    return " ".join(header.split())


def _decode_adjacent_words(match: re.Match[str]) -> str:
    # Mailers split words in the middle of a character, so their bytes are joined first.
    runs: list[tuple[str, bytearray]] = []
    for charset, encoding, content in re.findall(_WORD, match[0], re.I):
        if not runs or runs[-1][0] != charset:
            runs.append((charset, bytearray()))
        try:
            if encoding in "bB":
                runs[-1][1].extend(binascii.a2b_base64(content + "=="))
            else:
                runs[-1][1].extend(binascii.a2b_qp(content, header=True))
        except ValueError:
            return match[0]
    return "".join(to_text(bytes(data), [charset]) for charset, data in runs)
