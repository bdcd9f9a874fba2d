"""Snippets: the part of a text that shows best why it matched."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from os.path import commonprefix

from indexer_service.analysis.languages import ENGLISH
from indexer_service.analysis.masking import masked
from indexer_service.analysis.stemming import stems_of
from indexer_service.analysis.tokens import UNSPACED, shadow, terms, written_words
from indexer_service.search.model import Span
from indexer_service.search.parser import TextClause

LENGTH = 220
_LEAD = 60
_MOST_WORDS = 40
_MOST_MATCHES = 200
_QUOTE_MARKS = re.compile(r"^[> ]+", re.M)
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LONGEST_PART = 30
_REMEMBERED_FORMS = 50
_REST_OF_WORD = re.compile(r"[^\W_]*").match
_CHANGED_AT_THE_START = {"ar", "de", "fa", "ga", "id", "nl", "sr"}
"""Languages whose stemmers take off prefixes, or respell a word's first letters."""
_remembered_stems = lru_cache(2**14)(stems_of)


class Highlighter:
    """Finds a query's words in a text of one language, and picks the snippet around them."""

    def __init__(self, words: Sequence[TextClause], language: str = ENGLISH) -> None:
        finders = [
            _finder(word.value, word.quoted, word.open_ended, language)
            for word in words[:_MOST_WORDS]
        ]
        self._finders = [*dict.fromkeys(filter(None, finders))]

    def spans(self, text: str) -> list[Span]:
        folded = shadow(text) if self._finders else ""
        found: list[Span] = []
        kinds = 0
        for finder in self._finders:
            if finder.start in folded:
                found += finder.spans(text, folded)
                kinds += 1
        return _without_overlaps(found)[:_MOST_MATCHES] if kinds > 1 else found

    def snippet(self, own: str, quoted: str) -> tuple[str, list[Span]]:
        """A highlighted excerpt, from the author's own words unless only the rest matches."""
        place = self.best_place(own)
        if place is None and (not own or self.spans(quoted)):
            own = _QUOTE_MARKS.sub("", quoted)
            place = self.best_place(own)
        snippet = _excerpt(own, place or 0)
        return snippet, self.spans(snippet)

    def best_place(self, text: str) -> int | None:
        """The offset at which the most distinct matches lie close together."""
        spans = self.spans(text)
        if len(spans) < 2 or spans[-1][0] < spans[0][0] + LENGTH - _LEAD:
            return spans[0][0] if spans else None
        words = [text[start:end].lower() for start, end in spans]
        best, place, last, most = 0, 0, 0, len(set(words))
        for first, (start, _) in enumerate(spans):
            while last < len(spans) and spans[last][0] < start + LENGTH - _LEAD:
                last += 1
            if (variety := len(set(words[first:last]))) > best:
                best, place = variety, start
                if best == most:
                    break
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


class _PhraseFinder:
    def __init__(self, found: list[str], is_open_ended: bool) -> None:
        self.start = found[0]
        ending = r"[^\W_]*" if is_open_ended and not UNSPACED.match(found[-1]) else ""
        self._pattern = re.compile(r"[\W_]{0,20}".join(map(re.escape, found)) + ending)

    def spans(self, text: str, folded: str) -> list[Span]:
        spans = (match.span() for match in self._pattern.finditer(folded))
        whole = (span for span in spans if _is_edge(text, span[0]) and _is_edge(text, span[1]))
        return [*islice(whole, _MOST_MATCHES)]


class _FormFinder:
    """Finds a word in any form, by looking for the start that all its forms share."""

    def __init__(self, word: str, term: str, language: str) -> None:
        self._languages = (language,)
        self._stems = frozenset(stems_of(word, self._languages))
        self._has_endings = term.isalnum()
        self._lengths: dict[str, int] = {}
        # A stem's last letter may differ from the word's, as in `copi` and `copy`.
        shared = commonprefix([term, *(stem.rpartition(":")[2] for stem in self._stems)])  # noqa: RUF071
        self.start = shared[: max(len(shared) - shared.endswith(("i", "y", "e")), 1)]
        if language in _CHANGED_AT_THE_START or not self._has_endings:
            self.start = "" if self._has_endings else term

    def spans(self, text: str, folded: str) -> list[Span]:
        found: list[Span] = []
        start, at = self.start, folded.find(self.start)
        while 0 <= at < len(text) and len(found) < _MOST_MATCHES:
            end = at + len(start)
            if self._has_endings:
                end = _REST_OF_WORD(folded, end).end()  # type: ignore[union-attr]
            if not (at and text[at - 1].isalnum()) or _is_edge(text, at):
                if (length := self._lengths.get(word := text[at:end])) is None:
                    length = self._matching_length(word)
                if length:
                    found.append((at, at + length))
            at = folded.find(start, max(end, at + 1))
        return found

    def _matching_length(self, word: str) -> int:
        """How much of a word matches: of a camel-case name, it may be the first parts."""
        is_short = len(word) <= _LONGEST_PART
        stems = _remembered_stems if is_short else stems_of
        humps = () if word[1:].islower() else range(min(len(word) - 1, _LONGEST_PART), 0, -1)
        for length in (len(word), *(at for at in humps if _is_edge(word, at)), 0):
            if not self._stems.isdisjoint(stems(word[:length].lower(), self._languages)):
                break
        if len(self._lengths) < _REMEMBERED_FORMS and is_short:
            self._lengths[word] = length
        return length


@lru_cache(2**13)
def _finder(
    value: str, is_quoted: bool, is_open_ended: bool, language: str
) -> _PhraseFinder | _FormFinder | None:
    if not (found := terms(value := masked(value))[:_MOST_WORDS]):
        return None
    if len(found) > 1 or is_quoted or is_open_ended or UNSPACED.match(found[0]):
        return _PhraseFinder(found, is_open_ended)
    return _FormFinder("".join(written_words(value)), found[0], language)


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
    if not (words := " ".join(text[start:end].split())).isprintable():
        words = " ".join(_CONTROLS.sub(" ", words).split())
    return "… " * bool(start) + words + " …" * (end < len(text))
