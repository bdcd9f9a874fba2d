"""Narrows `from:nick word` to the conversations in which that nick said the word."""

from collections.abc import Collection, Sequence

from indexer_service.analysis.chats import SPOKEN, speaker_prefix, speech_in
from indexer_service.analysis.identities import IDENTITY
from indexer_service.analysis.tokens import label
from indexer_service.engines.query_tree import (
    AllOf,
    AnyOf,
    Node,
    PhraseQuery,
    TagQuery,
    TermQuery,
    all_of,
    any_of,
    without,
)
from indexer_service.search.authors import is_named
from indexer_service.search.parser import TextClause
from indexer_service.search.snippets import Highlighter
from indexer_service.search.view import View

_SPOKEN = TagQuery((SPOKEN,))
_COLUMNS = {"text_stems": "said_stems", "own": "said"}
_EVERY = 60_000
_MOST_NICKS = 30
"""Each repeats the query's words. A filter that names more matches whole conversations."""


def nicks_named(
    view: View, filters: Sequence[TextClause], aliases: Collection[int], query: Node
) -> list[str]:
    """The nicks that `from:` filters or their aliases name, among the query's speakers."""
    if not view.might_hold([SPOKEN], ["tag"]):
        return []
    counts = view.term_counts(all_of(_SPOKEN, query), IDENTITY, _EVERY)
    nicks = {
        speaker.written.shown_name
        for speaker in view.persons.identities(int(key) for key, _ in counts)
        if speaker.key in aliases or any(is_named(one, speaker.written) for one in filters)
    }
    return sorted(nicks) if len(nicks) <= _MOST_NICKS else []


def unsaid(nicks: Sequence[str], words: Node) -> Node:
    """Matches the conversations in which none of the nicks said the words."""
    return without(_SPOKEN, any_of(_said(speaker_prefix(nick), words) for nick in nicks))


def lines_of(text: str, nicks: Collection[str]) -> str:
    """A conversation with only what the nicks said, and its other lines empty. No nick is all."""
    if not (wanted := {*map(label, nicks)}):
        return text
    return "\n".join(one if label(speech_in(one)[0]) in wanted else "" for one in text.split("\n"))


def best_line(text: str, highlighter: Highlighter) -> int | None:
    """The index of the first line with the most distinct matches."""
    lines: dict[int, set[str]] = {}
    for start, end in highlighter.spans(text):
        lines.setdefault(text.count("\n", 0, start), set()).add(text[start:end].lower())
    return max(lines, key=lambda line: len(lines[line]), default=None)


def _said(prefix: str, node: Node) -> Node:
    """The query with its words looked for among those of one speaker."""
    match node:
        case TermQuery(places):
            kept = [(_COLUMNS[at], prefix + term, 1.0) for at, term, _ in places if at in _COLUMNS]
            return TermQuery(tuple(kept)) if kept else node
        case PhraseQuery(found, fields, open_ended) if "own" in dict(fields):
            return PhraseQuery(tuple(prefix + term for term in found), (("said", 1),), open_ended)
        case AllOf(required, excluded):
            return AllOf(tuple(_said(prefix, one) for one in required), excluded)
        case AnyOf(options):
            return any_of(_said(prefix, one) for one in options)
    return node
