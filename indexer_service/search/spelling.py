"""Did you mean: a query with its unknown words respelled, from what the viewer may see."""

import string

from indexer_service.analysis.tokens import terms
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.parser import TextClause
from indexer_service.search.ranking import exactly
from indexer_service.search.view import View

_FIELDS = ("own", "title", "keywords")
_MOST_WORDS = 8
_RARE = 100
_FAR_COMMONER = 10
_LENGTHS = range(3, 31)


def suggestion_for(view: View, compiler: QueryCompiler) -> str | None:
    if len(compiler.words) > _MOST_WORDS:
        return None
    slips = [(text, *found) for text in compiler.words if (found := _correction(view, text))]
    # Others have made most slips before, so rare words are respelled if unknown ones do not help.
    for chosen in ([slip for slip in slips if not slip[2]], slips):
        respelled = compiler.typed
        for text, word, _ in reversed(chosen):
            respelled = respelled[: text.start] + word + respelled[text.start + len(text.value) :]
        if chosen and view.count(QueryCompiler(view, respelled, compiler.match).node):
            return respelled
    return None


def _correction(view: View, text: TextClause) -> tuple[str, int] | None:
    """A far commoner word that is one edit away, and how many documents have the typed one."""
    found = terms(text.value)
    if len(found) != 1 or text.quoted or text.open_ended or len(found[0]) not in _LENGTHS:
        return None
    as_typed = view.count(QueryCompiler(view, found[0]).node)
    if as_typed > _RARE:
        return None
    fields = tuple((name, 1.0) for name in _FIELDS)
    candidates = view.might_hold(sorted(_slips(found[0])), _FIELDS)
    counts = {one: view.count(exactly([one], fields)) for one in candidates}
    if max(counts.values(), default=0) <= as_typed * _FAR_COMMONER:
        return None
    return max(counts, key=counts.__getitem__), as_typed


def _slips(word: str) -> set[str]:
    letters = {*string.ascii_lowercase, *word}
    slips = set()
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        slips |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        slips |= {head + letter + rest for letter in letters for rest in (tail, tail[1:])}
    return slips - {word}
