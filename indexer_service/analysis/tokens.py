"""Text into terms. An engine only splits the result on spaces, so all engines agree.

Whole texts pass through byte tables and patterns: nothing here runs once per ordinary word.
"""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

GAP = "|"
"""A term that no query holds. It keeps a phrase from running from one value into the next."""

# Scripts that do not put spaces between words. Each character is a term, and a word a phrase.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af]"
)
# Normalising a run of combining marks takes the square of its length.
_LONGEST_RUN = 1000
# The first character stands alone, since only then does the scan skip ahead to it.
_FOREIGN = re.compile(rf"([^\x00-\x7f][^\x00-\x7f]{{0,{_LONGEST_RUN - 1}}})")
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U000323af]")
# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel points, and variation selectors.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]")
_STROKED = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})
# In C++, C# and .NET the signs are letters. They cross the byte table as bytes that UTF-8 lacks.
_SIGNED = [
    ("+", re.compile(rb"\+\+(?<=[A-Za-z]..)(?<![0-9A-Za-z]...)"), b"\xf8\xf8 "),
    ("#", re.compile(rb"#(?<=[CFJcfj].)(?<![0-9A-Za-z/]..)"), b"\xf9 "),
    (
        ".",
        re.compile(
            rb"\.(?=net(?![0-9a-z]))(?:(?<![0-9a-z.].)|(?<=\basp.)|(?<=\bado.)|(?<=\bvb.))", re.I
        ),
        b" \xfa",
    ),
]
_HUMP = re.compile(rb"A(?:(?<=[a0]A)(?=a)|(?<=aA)|(?<=AA)(?=aa))[^ ]*")
_PART = re.compile(r"[A-Z]+(?=[A-Z][a-z]{2})|[A-Z]*[^A-Z]+|[A-Z]+")
_LONGEST_NAME = 48


def _table(*pairs: tuple[bytes, bytes]) -> bytes:
    table = bytearray(b" " * 128 + bytes(range(128, 256)))
    for sources, targets in pairs:
        for source, target in zip(sources, targets, strict=True):
            table[source] = target
    return bytes(table)


_LOWER, _UPPER = string.ascii_lowercase.encode(), string.ascii_uppercase.encode()
_DIGITS = string.digits.encode()
_TERMS = _table((_LOWER + _UPPER + _DIGITS + b"\xf8\xf9\xfa\xfb", _LOWER * 2 + _DIGITS + b"+#.|"))
_SHAPES = _table((_LOWER + _UPPER + _DIGITS + b"\xfa", b"a" * 26 + b"A" * 26 + b"0" * 10 + b" "))


def terms(text: str) -> list[str]:
    return analysed(text).split()


def analysed(text: str) -> str:
    return _spelled(text).translate(_TERMS).decode()


def written_words(text: str) -> list[str]:
    """The terms of a text with their accents, which a stemmer needs."""
    return _spelled(text, _WRITTEN_RUNS).translate(_TERMS).decode().split()


def analysed_with_parts(*values: str) -> tuple[str, list[str]]:
    """The terms of the values, and the parts of camel-case names: `get page` for `getPage`."""
    joined = "\0".join([value.replace("\0", " ") for value in values])
    spelled = _spelled(joined).replace(b"\0", b" \xfb ")
    shapes = spelled.translate(_SHAPES)
    names = [
        spelled[shapes.rfind(b" ", 0, hump.start()) + 1 : hump.end()]
        for hump in _HUMP.finditer(shapes)
    ]
    parts = [_parts(name) for name in names if len(name) <= _LONGEST_NAME and name.isascii()]
    return spelled.translate(_TERMS).decode(), parts


def apart(analysed_values: Iterable[str]) -> str:
    return f" {GAP} ".join(analysed_values)


def label(value: str) -> str:
    """A whole value, such as a category, with its case and spacing normalised for comparison."""
    composed = unicodedata.normalize("NFC", value) if len(value) < _LONGEST_RUN else value
    return " ".join(composed.casefold().split())


def shadow(text: str) -> str:
    """The text folded as terms are, with each character left at its offset, for highlighting."""
    if not text.isascii():
        text = _with_runs(text, _SHADOW_RUNS)
    return text.lower()


@lru_cache(2**14)
def _parts(name: bytes) -> str:
    return " ".join(_PART.findall(name.decode())).lower()


def _spelled(text: str, runs: "_NonAsciiRuns | None" = None) -> bytes:
    if not text.isascii():
        text = _with_runs(text, _FOLDED_RUNS if runs is None else runs)
    spelled = text.encode()
    for sign, pattern, replacement in _SIGNED:
        if sign in text:
            spelled = pattern.sub(replacement, spelled)
    return spelled


def _with_runs(text: str, table: "_NonAsciiRuns") -> str:
    pieces = _FOREIGN.split(text)
    pieces[1::2] = map(table.__getitem__, pieces[1::2])
    return "".join(pieces)


class _NonAsciiRuns(dict[str, str]):
    """A cache of the replacements for runs of non-ASCII characters, mostly single letters."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, run: str) -> str:
        value = self._rule(run)
        if len(run) < 4 and len(self) < 2**14:
            self[run] = value
        return value


def _folded_run(run: str) -> str:
    return unicodedata.normalize("NFKC", run.translate(_LETTERS)).translate(_FOLDED)


def _written_run(run: str) -> str:
    letters = unicodedata.normalize("NFKC", run.translate(_LETTERS)).translate(_LETTERS)
    return UNSPACED.sub(r" \g<0> ", letters.replace("İ", "i").lower())


@cache
def _simplifier() -> Any:
    from opencc import OpenCC  # Only Chinese and Japanese text needs it.

    return OpenCC("t2s")


class _CharacterTable(dict[int, str]):
    """A table for `str.translate` that is filled in as characters turn up."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        value = self[code] = self._rule(chr(code))
        return value


def _letter(character: str) -> str:
    if character in "\xad\u200c\u200d\u2060":  # Invisible within a word.
        return ""
    return character if unicodedata.category(character)[0] in "LMN" else " "


def _folded(character: str) -> str:
    if UNSPACED.match(character):
        simplified = _simplifier().convert(character) if _HAN.match(character) else character
        return f" {simplified.translate(_LETTERS)} "
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", character.casefold()))
    folded = unicodedata.normalize("NFC", bare).casefold().translate(_STROKED).translate(_LETTERS)
    # A capital stays one, or camel case would see a hump after it.
    return folded.upper() if character.isupper() and folded.isascii() else folded


def _shadow(character: str) -> str:
    folded = analysed(character).strip()
    return folded if len(folded) == 1 else "\ufffd" if folded else " "


_LETTERS, _FOLDED, _SHADOWS = (
    _CharacterTable(_letter),
    _CharacterTable(_folded),
    _CharacterTable(_shadow),
)
_FOLDED_RUNS, _SHADOW_RUNS = (
    _NonAsciiRuns(_folded_run),
    _NonAsciiRuns(lambda run: run.translate(_SHADOWS)),
)
_WRITTEN_RUNS = _NonAsciiRuns(_written_run)
