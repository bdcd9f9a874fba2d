"""Snippets: the part of a text that shows best why it matched."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from indexer_service.analysis.masking import masked
from indexer_service.analysis.stemming import other_forms
from indexer_service.analysis.tokens import UNSPACED, shadow, terms
from indexer_service.search.model import Span
from indexer_service.search.parser import TextClause
from sheaf.mailtext import split_own

LENGTH = 220
_LEAD = 60
_MOST_WORDS = 40
_MOST_MATCHES = 200
_QUOTE_MARKS = re.compile(r"^[> ]+", re.M)
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_compiled = lru_cache(2**12)(re.compile)


class Highlighter:
    """Finds a query's words in a text, and picks the snippet around them."""

    def __init__(self, words: Sequence[TextClause]) -> None:
        # One pattern a word: its forms share a literal start, which is quick to scan for.
        self._patterns = [*dict.fromkeys(filter(None, map(_pattern, words[:_MOST_WORDS])))]

    def spans(self, text: str) -> list[Span]:
        folded = shadow(text) if self._patterns else ""
        found: list[Span] = []
        for pattern in self._patterns:
            if first := pattern.search(folded):
                spans = map(re.Match.span, pattern.finditer(folded, first.start()))
                whole = (at for at in spans if _is_edge(text, at[0]) and _is_edge(text, at[1]))
                found += islice(whole, _MOST_MATCHES)
        return _without_overlaps(found)[:_MOST_MATCHES] if len(found) > 1 else found

    def snippet(self, text: str) -> tuple[str, list[Span]]:
        """A highlighted excerpt, from the author's own words unless only the rest matches."""
        own, rest = split_own(text)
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


def _pattern(text: TextClause) -> re.Pattern[str] | None:
    options = sorted(_spellings(text), key=len, reverse=True)
    return _compiled("|".join(options)) if options else None


def _spellings(text: TextClause) -> list[str]:
    found = terms(masked(text.value))[:_MOST_WORDS]
    if not found:
        return []
    phrase = r"[\W_]{0,20}".join(map(re.escape, found))
    if text.open_ended:
        return [phrase if UNSPACED.match(found[-1]) else rf"{phrase}[^\W_]*"]
    return [phrase] if len(found) > 1 or text.quoted else [phrase, *other_forms(found[0])]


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
