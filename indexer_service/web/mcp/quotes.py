"""Leaves out of a thread's posts the quotes and footers that repeat an earlier post."""

import re
from collections.abc import Iterator

from sheaf.mailtext import split_own

LEFT_OUT = "[…]"
_RUN = 3
"""A line is repeated if each run of this many words is, so wrapping it anew changes nothing."""
_INITIALS = re.compile(r"[\s>]*[A-Za-z]{1,12}> ")


class RepeatedQuotes:
    def __init__(self) -> None:
        self._seen: set[tuple[str, ...]] = set()

    def note(self, text: str) -> None:
        """Remember a post's words, which later posts may quote."""
        words = [word for line in text.split("\n") for word in _words(line)]
        for length in range(1, _RUN + 1):
            self._seen.update(_runs(words, length))

    def left_out_of(self, text: str) -> str:
        """The text with a mark for each repeated passage. The author's own words all stay."""
        own, rest = (set(map(str.strip, part.split("\n"))) for part in split_own(text))
        borrowed = rest - own
        kept: list[str] = []
        for line in text.split("\n"):
            is_borrowed, words = line.strip() in borrowed, _words(line)
            follows_mark = kept[-1:] == [LEFT_OUT]
            if is_borrowed and words and self._seen.issuperset(_runs(words, _RUN)):
                kept += [] if follows_mark else [LEFT_OUT]
            elif words or not follows_mark or (line.strip("|> \t\r") and not is_borrowed):
                kept.append(line)
        return "\n".join(kept).strip()


def _words(line: str) -> list[str]:
    initials = _INITIALS.match(line)
    return re.findall(r"\w+", line[initials.end() if initials else 0 :])


def _runs(words: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(min(length, len(words)))), strict=False)
