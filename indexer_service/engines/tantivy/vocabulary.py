"""The terms of a Tantivy snapshot that a mistyped word may stand for.

A fuzzy query would not tell which terms it matched. So each slip in the first letters is looked
up, and for the later ones the terms that start alike are listed.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import tantivy

from indexer_service.analysis.slips import early_respellings

_START = 3
_MOST_ALIKE = 1000
_COMMONEST = 30_000
_DOCUMENTS_A_QUESTION = 500
"""Listing the commonest terms takes as long as one question for so many documents."""


class CommonTerms:
    """The commonest terms of some fields, each with no less than its summed frequency."""

    def __init__(self, searcher: tantivy.Searcher, fields: Sequence[str]) -> None:
        self.ceiling = 0
        """No other term has a higher sum."""
        above: Counter[str] = Counter()
        for field in fields:
            listed = searcher.terms_with_prefix(field, "", limit=_COMMONEST)
            floor = min(count for _, count in listed) if len(listed) == _COMMONEST else 0
            above.update({term: count - floor for term, count in listed if count > floor})
            self.ceiling += floor
        self.by_start: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for term, count in above.items():
            self.by_start[term[:_START]][term] = count + self.ceiling


class SnapshotVocabulary:
    def __init__(self, searcher: tantivy.Searcher) -> None:
        self._searcher = searcher
        self._asked: Counter[tuple[str, ...]] = Counter()
        self._common: dict[tuple[str, ...], CommonTerms] = {}

    def similar(
        self, term: str, fields: tuple[str, ...], slips: int, fewest: int
    ) -> dict[str, int]:
        starts = {term[:_START]}
        if slips > 1:
            starts |= {term[:at] + term[at + 1 : _START + 1] for at in range(_START)}
            starts |= {term[1] + term[0] + term[2], term[0] + term[2] + term[1]}
        early = early_respellings(term, _START)
        if (common := self._common_terms(fields)) and common.ceiling < fewest:
            listed, none = common.by_start.get, dict[str, int]()
            found = {one: count for one in early if (count := listed(one[:_START], none).get(one))}
            for start in starts:
                found |= listed(start, none)
            return found
        summed: Counter[str] = Counter()
        for field in fields:
            found = {one: count for one in early if (count := self._searcher.doc_freq(field, one))}
            for start in starts:
                found.update(self._searcher.terms_with_prefix(field, start, limit=_MOST_ALIKE))
            summed.update(found)
        return summed

    def _common_terms(self, fields: tuple[str, ...]) -> CommonTerms | None:
        """They are listed once this snapshot has spent as long on looking terms up."""
        self._asked[fields] += 1
        if self._asked[fields] == 2 + self._searcher.num_docs // _DOCUMENTS_A_QUESTION:
            self._common[fields] = CommonTerms(self._searcher, fields)
        return self._common.get(fields)
