"""Adds filters to a typed query and removes them, and keeps the meaning of all the rest."""

import re
from collections.abc import Collection

from msgspec import Struct

from indexer_service.analysis.masking import with_at_signs
from indexer_service.search.model import Match
from indexer_service.search.parser import (
    Clause,
    NotClause,
    TextClause,
    is_pasted,
    parse,
    spans_of,
    wanted_texts,
)


def narrowed(typed: str, filter: str) -> str:
    """The query with the filter at its end, or at its start if it might be misread there."""
    typed = typed.strip()
    clause, after = parse(typed), f"{typed} {filter}".strip()
    # Pasted text honours only leading filters, and a question with quotes may be read as pasted.
    is_text = is_pasted(typed) or any(one.quoted and not one.field for one in wanted_texts(clause))
    # An open bracket, a stray quote or a last OR would swallow what comes after it.
    if not is_text and parse(after).clauses[:-1] == clause.clauses:
        return after
    return f"{filter} " + re.sub(r"^(?=(OR|AND)\s)", r"\\", typed)


class WrittenFilter(Struct, frozen=True):
    text: str
    clause: Clause
    start: int
    is_alternative: bool
    """Whether OR joins it to the filter before it."""


class FilteredQuery:
    """A typed query, with the filters in it that can be removed one by one."""

    def __init__(self, typed: str, match: Match) -> None:
        self._typed = typed = with_at_signs(typed)
        self._runs = spans_of(typed, as_text=match != "all" and is_pasted(typed))
        self.filters = [
            WrittenFilter(typed[start:end], clause, start, is_alternative=bool(number))
            for run in self._runs
            if all(_is_filter(clause) for clause, _, _ in run)
            for number, (clause, start, end) in enumerate(run)
        ]
        self.has_several_words = sum(_is_word(run[0][0]) for run in self._runs if not run[1:]) > 1

    def without(self, filters: Collection[WrittenFilter]) -> str:
        """The query without those filters, and without the operators that joined them."""
        if not filters:
            return self._typed
        starts = {one.start for one in filters}
        pieces, done, is_cut = [], 0, False
        for run in self._runs:
            joint = " "
            for _, start, end in run:
                if start in starts:
                    is_cut = True
                    continue
                gap = self._typed[done:start]
                pieces += [joint + "\n" * ("\n" in gap) if is_cut else gap, self._typed[start:end]]
                done, is_cut, joint = end, False, " OR "
        return "".join(pieces).strip()


def _is_filter(clause: Clause) -> bool:
    if isinstance(clause, TextClause):
        return bool(clause.field)
    inner = [clause.clause] if isinstance(clause, NotClause) else clause.clauses
    return bool(inner) and all(map(_is_filter, inner))


def _is_word(clause: Clause) -> bool:
    return isinstance(clause, TextClause) and not (clause.field or clause.quoted)
