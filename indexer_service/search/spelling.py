"""Did you mean: a query with its unknown words respelled, from what the viewer may see."""

import string

from indexer_service.search.analysis import terms
from indexer_service.search.meaning import Meaning
from indexer_service.search.view import View
from indexer_service.search.words import exactly

_FIELDS = ("own", "title", "keywords")
_MOST_WORDS = 8
_LENGTHS = range(3, 31)


def suggestion_for(view: View, meaning: Meaning) -> str | None:
    if len(meaning.words) > _MOST_WORDS:
        return None
    respelled = meaning.typed
    for text in reversed(meaning.words):
        found = terms(text.value)
        if len(found) != 1 or text.quoted or text.open_ended or len(found[0]) not in _LENGTHS:
            continue
        if not view.count(Meaning(view, found[0]).node) and (word := _nearest(view, found[0])):
            respelled = respelled[: text.start] + word + respelled[text.start + len(text.value) :]
    if respelled != meaning.typed and view.count(Meaning(view, respelled).node):
        return respelled
    return None


def _nearest(view: View, word: str) -> str | None:
    """The commonest word that is one slip away."""
    fields = tuple((name, 1.0) for name in _FIELDS)
    candidates = view.might_hold(sorted(_slips(word)), _FIELDS)
    counts = {one: view.count(exactly([one], fields)) for one in candidates}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _slips(word: str) -> set[str]:
    letters = {*string.ascii_lowercase, *word}
    slips = set()
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        slips |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        slips |= {head + letter + rest for letter in letters for rest in (tail, tail[1:])}
    return slips - {word}
