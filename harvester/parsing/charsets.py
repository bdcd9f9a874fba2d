"""Decoding of bytes, and of the encoded words in mail headers."""

import binascii
import codecs
import re
from collections.abc import Sequence
from functools import lru_cache

import chardetng_py  # type: ignore[import-untyped]
import webencodings

_META_CHARSET = re.compile(rb"<meta[^<>]+charset\s*=\s*[\"']?(?!utf-16)([\w.:-]+)", re.I)
_XML_CHARSET = re.compile(rb"<\?xml[^<>]+encoding\s*=\s*[\"'](?!utf-16)([\w.:-]+)", re.I)
_PARAMETER = re.compile(r"charset\s*=\s*[\"']?([\w.:-]+)", re.I)
_MAX_DECLARED = 4
_WORD = r"=\?([\w.:-]*)(?:\*\w+)?\?([bq])\?([^?]*)\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*", re.I)
# ASCII is the default of mailers, and says nothing of other bytes. The rest are Python's own
# codecs, which take quadratic time or can give half of a surrogate pair.
_IGNORED = re.compile(r"ascii|puny|idna|escape|u(?:tf)?[\W_]*7", re.I)
# Python's codecs of these names read less than the WHATWG standard's.
_SUPERSETS = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}


def to_text(data: bytes, declared: Sequence[str] = (), context: Sequence[str] = ()) -> str:
    """Decode by the byte order mark, the first known label, or else Firefox's detector.

    Invalid bytes become U+FFFD. `context` has labels that belong to the surroundings, such as a
    list's or a channel's, and so apply only to bytes that are not UTF-8.
    """
    encoding = next(filter(None, map(_encoding, declared)), None)
    if not encoding and b"\x1b$" not in data:  # ISO-2022 would pass for UTF-8.
        try:
            return data.decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            if data.decode(errors="ignore").isascii():  # Not one character of it is UTF-8.
                context = [label for label in context if _encoding(label) != webencodings.UTF8]
    # The domain makes Western European the answer where a few signs are all the evidence.
    encoding = (
        encoding
        or next(filter(None, map(_encoding, context)), None)
        or _encoding(chardetng_py.detect(data, allow_utf8=True, tld=b"uk"))
    )
    return webencodings.decode(data, encoding or webencodings.UTF8, "replace")[0]


@lru_cache(256)
def _encoding(label: str) -> webencodings.Encoding | None:
    """From the WHATWG table, or from Python's for the charsets of mail that browsers lack."""
    if _IGNORED.search(label):
        return None
    known = webencodings.lookup(label := re.sub(r"(?i)^win-?(?=\d)", "windows-", label))
    if known and known.name not in (*_SUPERSETS, "replacement"):
        return known
    try:
        "".encode(name := _SUPERSETS.get(known.name, label) if known else label)
    except (LookupError, ValueError):
        return None
    return webencodings.Encoding(name, codecs.lookup(name))


def charsets_of(page: bytes, content_type: str = "") -> list[str]:
    """The labels in a page's meta tags, the last first, and then the one in its Content-Type."""
    in_page = [name.decode() for name in _META_CHARSET.findall(page)[-_MAX_DECLARED:]]
    return [*reversed(in_page), *_PARAMETER.findall(content_type)[:1]]


def xml_charsets_of(page: bytes) -> list[str]:
    return [name.decode() for name in _XML_CHARSET.findall(page[:4096])[:1]]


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
