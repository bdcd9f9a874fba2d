"""Where typed words are looked for, and how much each place counts."""

import re
from itertools import pairwise

from indexer_service.analysis.keys import tag
from indexer_service.analysis.masking import masked, without_addresses
from indexer_service.analysis.stemming import other_forms
from indexer_service.analysis.tokens import UNSPACED, label, terms
from indexer_service.engines.query_tree import (
    Fields,
    Node,
    PhraseQuery,
    TagQuery,
    TermQuery,
    all_of,
    any_of,
)
from indexer_service.search.parser import TextClause
from sheaf.fields import all_fields

# Tuned with benchmarks/relevance.py.
WEIGHTS = {"title": 1.2, "own": 1.0, "quoted": 0.1, "keywords": 0.2, "parts": 0.2, "people": 0.8}
OTHER_FORM = 0.7
ADJACENT = 0.5
PIECE = 0.6

_LONGEST_PREFIX = 100
_LONGEST_PHRASE = 32
_WHOLE_WORDS: Fields = (("title", 1), ("own", 1), ("quoted", 1), ("keywords", 1))
# The plain interface splits on plus signs, but those of C++ are the word's own.
_PLAIN_WORD = re.compile(r"[A-Za-z]\+\+(?![^\s+])|[^\s+]+")


def text_node(text: TextClause, *, sees_addresses: bool) -> Node | None:
    """The query for a word or phrase, with addresses masked as indexed. None for punctuation."""
    shown, addresses = without_addresses(text.value)
    if not (found := terms(shown)):
        return None
    fields = _fields(text)
    if not sees_addresses:
        return _sequence(found, fields, text)
    secret: Fields = (("sender", 0.3),)
    if text.field != "from":
        secret += (("addresses", 0.3),)
    if addresses:
        whole = [exactly(terms(address), secret) for address in addresses]
        return all_of(_sequence(found, fields, text), *whole)
    return _sequence(found, fields + secret if text.field in ("", "from") else fields, text)


def pieces(text: TextClause) -> list[Node]:
    """Queries for the parts of `twisted.web.client` or of a Chinese sentence, to match any."""
    found = terms(without_addresses(text.value)[0])
    if len(found) < 2 or text.quoted or text.open_ended:
        return []
    fields = tuple((name, weight * PIECE) for name, weight in WEIGHTS.items())
    pairs = [pair for pair in pairwise(found) if UNSPACED.match(pair[0])]
    spaced = [term for term in found if not UNSPACED.match(term)]
    return [exactly(one, fields) for one in [*map(list, pairs), *([term] for term in spaced)]]


def together(texts: list[TextClause]) -> Node | None:
    """A phrase query that favours documents with the words in their typed order."""
    found = terms(without_addresses(" ".join(text.value for text in texts))[0])
    fields = tuple((name, WEIGHTS[name] * ADJACENT) for name in ("title", "own"))
    return PhraseQuery(tuple(found[:_LONGEST_PHRASE]), fields) if len(found) > 1 else None


def whole_words(typed: str, *, sees_addresses: bool) -> Node:
    """Matches all the words unstemmed in keywords, title or text, or one whole keyword."""

    def posted(word: str) -> Node:
        return TagQuery((tag("keyword", label(word) if sees_addresses else masked(label(word))),))

    def written(word: str) -> Node:
        found = terms(word)
        fields = (*_WHOLE_WORDS, ("addresses", 1)) if sees_addresses else _WHOLE_WORDS
        return any_of([exactly(found, fields), posted(word)] if found else [posted(word)])

    words = dict.fromkeys(_PLAIN_WORD.findall(typed if sees_addresses else masked(typed)))
    as_keyword = [posted(typed)] if typed.strip() else []
    return any_of([all_of(*map(written, words)), *as_keyword] if words else as_keyword)


def exactly(found: list[str], fields: Fields) -> Node:
    if len(found) > _LONGEST_PHRASE:
        # In overlapping stretches, so that one word repeated a thousand times is asked for once.
        starts = range(0, len(found) - 1, _LONGEST_PHRASE - 1)
        stretches = (exactly(found[start : start + _LONGEST_PHRASE], fields) for start in starts)
        return all_of(*dict.fromkeys(stretches))
    return (
        PhraseQuery(tuple(found), fields) if len(found) > 1 else TermQuery(((found[0], 1),), fields)
    )


def is_ranked(text: TextClause) -> bool:
    """Whether a clause holds words that are stemmed, scored and highlighted."""
    return not text.field or all_fields()[text.field].match == "words"


def _fields(text: TextClause) -> Fields:
    if not text.field:
        return tuple(WEIGHTS.items())
    column = all_fields()[text.field].column or f"{text.field}_words"
    return ((column, WEIGHTS.get(column, 1) if is_ranked(text) else 0),)


def _sequence(found: list[str], fields: Fields, text: TextClause) -> Node:
    if text.open_ended and len(found[-1]) <= _LONGEST_PREFIX:
        if len(found) > 1 and (len(found[-1]) < 3 or len("".join(found)) > _LONGEST_PREFIX):
            # Engines refuse a phrase with that many endings, so the prefix may be anywhere.
            return all_of(exactly(found[:-1], fields), PhraseQuery((found[-1],), fields, True))
        return PhraseQuery(tuple(found), fields, open_ended=True)
    if len(found) > 1 or text.quoted or not is_ranked(text):
        return exactly(found, fields)
    others = ((form, OTHER_FORM) for form in other_forms(found[0]))
    return TermQuery(((found[0], 1), *others), fields)
