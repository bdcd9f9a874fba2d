"""Finds the post that a reply answers by what the reply quotes."""

import re
from collections.abc import Iterable
from typing import TypeVar

from sheaf.mailtext import split_own

T = TypeVar("T")
# Outlook and its kin put the answered mail below such a line, without quote marks.
ORIGINAL = re.compile(r"^ ?-{3,} ?[^\s-][^\n-]{5,40} ?-{3,} ?\n+(?=\*?\w{2,8} ?:.*@|From: )", re.M)
_FIRST_LEVEL = re.compile(r"^[ \t]{0,8}(?:[A-Za-z]{0,12}>|\|)(?![ \t]{0,4}[>|])(.+)", re.M)
_UNMARKED = re.compile(r"^(?![ \t]{0,8}>).+", re.M)
# Only ASCII is compared, since archives and mailers lose accents.
_NOT_COMPARED = bytes(code for code in range(128) if not chr(code).isalnum())
_LONGEST_TEXT = 50_000
_SHORTEST_LINE = 12
_MOST_LINES = 60


def quoted_lines(text: str) -> list[bytes]:
    """The letters of each line that a post quotes at the first level."""
    written, *originals = ORIGINAL.split(text[:_LONGEST_TEXT], maxsplit=2)
    lines = _FIRST_LEVEL.findall(written) or _UNMARKED.findall("".join(originals[:1]))
    return [*dict.fromkeys(filter(None, map(_letters, lines)))][:_MOST_LINES]


def own_letters(text: str) -> bytes:
    """The letters of a post's own words. Without spaces, they match however a quote is wrapped."""
    return _letters(split_own(text[:_LONGEST_TEXT])[0])


def most_quoted(lines: list[bytes], candidates: Iterable[tuple[T, bytes]]) -> T | None:
    """The candidate whose own letters hold the most of the lines, if that is clear enough."""
    scores = [(_quoted_of(own, lines), one) for one, own in candidates]
    scores.sort(key=lambda score: -score[0])
    best, second = [*(score for score, _ in scores), 0, 0][:2]
    is_clear = best > second * 1.5 and best >= sum(map(len, lines)) * 0.1
    return scores[0][1] if is_clear else None


def _quoted_of(own: bytes, lines: list[bytes]) -> int:
    """How many letters of the lines are a post's. A short line could be anyone's."""
    return sum(
        len(line) for line in lines if (line in own if len(line) >= _SHORTEST_LINE else line == own)
    )


def _letters(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(None, _NOT_COMPARED)
