"""Snippets: the part of a text that shows best why it matched."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, islice
from os.path import commonprefix

from indexer_service.analysis.boilerplate import without_notices
from indexer_service.analysis.languages import ENGLISH
from indexer_service.analysis.masking import masked
from indexer_service.analysis.stemming import stems_of
from indexer_service.analysis.tokens import UNSPACED, shadow, terms, written_words
from indexer_service.search.model import Span
from indexer_service.search.parser import TextClause
from sheaf.mailtext import split_own

LENGTH = 220
_LEAD = 60
_MOST_WORDS = 40
_MOST_MATCHES = 200
_QUOTE_MARKS = re.compile(r"^[> ]+", re.M)
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LONGEST_PART = 30
_CHANGED_AT_THE_START = {"ar", "de", "fa", "ga", "id", "nl", "sr"}
"""Languages whose stemmers take off prefixes, or respell a word's first letters."""


class Highlighter:
    """Finds a query's words in a text of one language, and picks the snippet around them."""

    def __init__(self, words: Sequence[TextClause], language: str = ENGLISH) -> None:
        self._languages = (language,)
        patterns = (_pattern(word, language) for word in words[:_MOST_WORDS])
        self._patterns = [*dict.fromkeys(filter(None, patterns))]

    def spans(self, text: str) -> list[Span]:
        folded = shadow(text) if self._patterns else ""
        found: list[Span] = []
        for start, pattern, stems in self._patterns:
            if start in folded:
                matches = (one for one in pattern.finditer(folded) if _is_edge(text, one.start()))
                spans = (self._form_at(text, *match.span(), stems) for match in matches)
                found += islice(filter(None, spans), _MOST_MATCHES)
        return _without_overlaps(found)[:_MOST_MATCHES] if len(found) > 1 else found

    def _form_at(self, text: str, start: int, end: int, stems: frozenset[str]) -> Span | None:
        """The span of a word with one of the stems. It may be a part of a camel-case name."""
        if not stems:
            return (start, end) if _is_edge(text, end) else None
        word = text[start:end]
        humps = () if word[1:].islower() else range(min(end - 1, start + _LONGEST_PART), start, -1)
        for edge in chain([end], (at for at in humps if _is_edge(text, at))):
            if not stems.isdisjoint(stems_of(text[start:edge].lower(), self._languages)):
                return start, edge
        return None

    def snippet(self, text: str) -> tuple[str, list[Span]]:
        """A highlighted excerpt, from the author's own words unless only the rest matches."""
        own, rest = split_own(without_notices(text)[0])
        place = self.best_place(own)
        if place is None:
            rest = _QUOTE_MARKS.sub("", rest)
            place = self.best_place(rest)
            own = own if own and place is None else rest
        snippet = _excerpt(own, place or 0)
        return snippet, self.spans(snippet)

    def best_place(self, text: str) -> int | None:
        """The offset at which the most distinct matches lie close together."""
        spans = self.spans(text)
        if len(spans) < 2:
            return spans[0][0] if spans else None
        words = [text[start:end].lower() for start, end in spans]
        best, place, last = 0, 0, 0
        for first, (start, _) in enumerate(spans):
            while last < len(spans) and spans[last][0] < start + LENGTH - _LEAD:
                last += 1
            if (variety := len(set(words[first:last]))) > best:
                best, place = variety, start
        return place


def _without_overlaps(spans: list[Span]) -> list[Span]:
    """Drop overlapping spans, keeping the earliest and then the longest."""
    kept: list[Span] = []
    for span in sorted(spans):
        if kept and span[0] == kept[-1][0]:
            kept[-1] = span
        elif not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


@lru_cache(2**12)
def _pattern(text: TextClause, language: str) -> tuple[str, re.Pattern[str], frozenset[str]] | None:
    """How a clause's matches start, a pattern for them, and the stems that each must have."""
    if not (found := terms(value := masked(text.value))[:_MOST_WORDS]):
        return None
    if len(found) > 1 or text.quoted or text.open_ended or UNSPACED.match(found[0]):
        phrase = r"[\W_]{0,20}".join(map(re.escape, found))
        ending = r"[^\W_]*" if text.open_ended and not UNSPACED.match(found[-1]) else ""
        return found[0], re.compile(phrase + ending), frozenset()
    stems = stems_of("".join(written_words(value)), (language,))
    if language in _CHANGED_AT_THE_START:
        return "", re.compile(r"[^\W_]+"), frozenset(stems)
    # A stem's last letter may differ from the word's, as in `copi` and `copy`.
    bare = [stem.rpartition(":")[2] for stem in stems]
    shared = commonprefix([found[0], *bare])  # noqa: RUF071
    start = shared[: max(len(shared) - shared.endswith(("i", "y", "e")), 1)]
    ending = r"[^\W_]*" if found[0].isalnum() else ""
    return start, re.compile(re.escape(start if ending else found[0]) + ending), frozenset(stems)


def _is_edge(text: str, at: int) -> bool:
    """Whether an offset is at the edge of a word, or of a part of a camel-case name."""
    pair = text[at - 1 : at + 1] if at else ""
    if len(pair) < 2 or not pair.isalnum() or UNSPACED.search(pair):
        return True
    return pair[1].isupper() and (not pair[0].isupper() or text[at + 1 : at + 2].islower())


def _excerpt(text: str, place: int) -> str:
    start = max(0, place - _LEAD)
    if start and (space := text.find(" ", start, place)) >= 0:
        start = space + 1
    end = start + LENGTH
    if end < len(text) and (space := text.rfind(" ", end - 30, end)) >= 0:
        end = space
    words = " ".join(_CONTROLS.sub(" ", text[start:end]).split())
    return "… " * bool(start) + words + " …" * (end < len(text))
