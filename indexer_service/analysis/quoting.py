"""Finds the post that a reply answers by what the reply quotes."""

import re
from collections.abc import Iterable

from sheaf.mailtext import split_own

# Outlook and its kin put the answered mail below such a line, without quote marks.
ORIGINAL = re.compile(r"^ ?-{3,} ?[^\s-][^\n-]{5,40} ?-{3,} ?\n+(?=\*?\w{2,8} ?:.*@|From: )", re.M)
_FIRST_LEVEL = re.compile(r"^[ \t]{0,8}(?:[A-Za-z]{0,12}>|\|(?= ))(?![ \t]{0,4}[>|])(.+)", re.M)
_UNMARKED = re.compile(r"^(?![ \t]{0,8}>).+", re.M)
# Only ASCII is compared, since archives and mailers lose accents.
_NOT_COMPARED = bytes(code for code in range(128) if not chr(code).isalnum())
_LONGEST_TEXT = 50_000
_SHORTEST_LINE = 12
_MOST_LINES = 60
_LEAST_SHARE = 0.2
_CLEAR_LEAD = 1.5
_TELLING_LETTERS = 24


def own_letters(text: str) -> bytes:
    """The letters of a post's own words. Without spaces, they match however a quote is wrapped."""
    return _letters(split_own(text[:_LONGEST_TEXT])[0])


def most_quoted(text: str, candidates: Iterable[bytes]) -> tuple[int, bool] | None:
    """Which of some posts' own letters, oldest first, a reply quotes most, and if that is clear."""
    text = text[:_LONGEST_TEXT]
    if not (lines := _lines(_first_level(text), _MOST_LINES)):
        return None
    owns = [*candidates]
    scores = [_quoted_of(own, lines) for own in owns]
    most, second = [*sorted(scores, reverse=True), 0, 0][:2]
    if most < sum(map(len, lines)) * _LEAST_SHARE:
        return None
    best = scores.index(most)
    # Mailers lose quote marks, which makes a grandparent look like the parent. Then the reply
    # also holds words of a later post.
    later = owns[best + 1 :]
    every = _lines(text.split("\n") if later else [], 4 * _MOST_LINES)
    others = [line for line in every if line not in owns[best]]
    has_later = any(_quoted_of(own, others) >= _TELLING_LETTERS for own in later)
    return best, most > second * _CLEAR_LEAD and not has_later


def _first_level(text: str) -> list[str]:
    """The lines that a post quotes from the post that it answers."""
    written, *originals = ORIGINAL.split(text, maxsplit=2)
    original = "".join(originals[:1]).partition("\n\n")[2].lstrip()
    below = _FIRST_LEVEL if original.startswith(">") else _UNMARKED
    return _FIRST_LEVEL.findall(written) or below.findall(original)


def _lines(lines: list[str], most: int) -> list[bytes]:
    return [*dict.fromkeys(filter(None, map(_letters, lines)))][:most]


def _quoted_of(own: bytes, lines: list[bytes]) -> int:
    """How many letters of the lines are a post's. A short line could be anyone's."""
    return sum(
        len(line) for line in lines if (line in own if len(line) >= _SHORTEST_LINE else line == own)
    )


def _letters(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(None, _NOT_COMPARED)
