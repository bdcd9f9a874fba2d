"""Refuses a query that would keep a core busy for long, since no engine can be interrupted."""

from collections.abc import Iterator

from indexer_service.engines.query_tree import AllOf, AnyOf, Node, PhraseQuery, TermQuery
from indexer_service.search.view import View
from sheaf.errors import BadInput

MAX_COST = 500_000_000
"""Documents to look at, word by word. It is about ten seconds' work."""
_PHRASE = 4
_FEWEST = 2**13
_FIELDS = ("own", "quoted", "title", "keywords", "own_stems", "text_stems")
_ALWAYS_AFFORDABLE = 200


def check_cost(view: View, typed: str, query: Node) -> None:
    """Refuse a costly query. A word costs its frequency, and a phrase that of its rarest word."""
    if len(typed) <= _ALWAYS_AFFORDABLE:
        return
    costly, cost, times = [*_words_in(query)], 0, _FEWEST
    while costly:
        common = {*view.might_hold([*{word for one in costly for word in one}], _FIELDS, times)}
        costly = [words for words in costly if common.issuperset(words)]
        cost += times * sum(_PHRASE if words[1:] else 1 for words in costly)
        times *= 2
    if cost > MAX_COST:
        raise BadInput("The query has too many common words for an index this large: shorten it.")


def _words_in(node: Node) -> Iterator[tuple[str, ...]]:
    match node:
        case TermQuery(places):
            yield (places[0][1],)
        case PhraseQuery(terms, _, open_ended):
            yield terms[:-1] if open_ended and terms[1:] else terms
        case AllOf(required, excluded, preferred):
            for inner in (*required, *excluded, *preferred):
                yield from _words_in(inner)
        case AnyOf(options):
            for inner in options:
                yield from _words_in(inner)
