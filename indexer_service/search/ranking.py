"""Where typed words are looked for, and how much each place counts."""

import re

from msgspec.structs import replace

from indexer_service.analysis.keys import dunder_tags, tag
from indexer_service.analysis.masking import masked, without_addresses
from indexer_service.analysis.stemming import folded, stems_of
from indexer_service.analysis.tokens import label, terms, written_words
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
from indexer_service.search.view import View
from sheaf.fields import all_fields

# Tuned with benchmarks/relevance.py.
WEIGHTS = {"title": 1.2, "own": 1.0, "quoted": 0.1, "keywords": 0.2, "parts": 0.2, "people": 0.8}
STEM_WEIGHTS = {"title_stems": 1.1, "own_stems": 0.3, "text_stems": 0.7}
SAME_FORM, ASKED_FORM = 0.2, 0.5
"""The bonus for a keyword, and for a question's word, in its typed form."""
NAMED_AUTHOR = 1.2
ADJACENT = 0.5
NEAR, NEAR_SLOP = 0.45, 3

_SAME_FORM: Fields = tuple((name, WEIGHTS[name] * SAME_FORM) for name in ("title", "own"))
_ADJACENT: Fields = tuple((name, WEIGHTS[name] * ADJACENT) for name in ("title", "own"))
_LONGEST_PREFIX = 100
_LONGEST_PHRASE = 32
_WHOLE_WORDS: Fields = tuple(
    (name, 1) for name in ("title", "own", "quoted", "keywords", "notices")
)
# The plain interface splits on plus signs, but those of C++ are the word's own.
_PLAIN_WORD = re.compile(r"[A-Za-z]\+\+(?![^\s+])|[^\s+]+")


def text_node(view: View, text: TextClause) -> Node | None:
    """The query for a word or phrase, with addresses masked as indexed. None for punctuation."""
    return view.remembered(_text_node, replace(text, start=0), view.viewer.is_known)


def _text_node(view: View, text: TextClause, sees_addresses: bool) -> Node | None:
    shown, addresses = without_addresses(text.value)
    if not (found := terms(shown)):
        return None
    secret: Fields = (("sender", 0.3),) if sees_addresses else ()
    if sees_addresses and text.field != "from":
        secret += (("addresses", 0.3),)
    extra = secret if text.field in ("", "from") and not addresses else ()
    if len(found) > 1 or text.quoted or text.open_ended or not is_ranked(text):
        node = _sequence(found, _fields(text) + extra, text)
    else:
        node = _inflected(view, "".join(written_words(shown)), text, extra)
    whole = [exactly(terms(address), secret) for address in addresses if secret]
    names = [TagQuery((name,)) for name in sorted(dunder_tags(shown)) if text.quoted]
    return all_of(node, *whole, *names)


def word_node(view: View, word: str, weight: float) -> Node:
    """The query for a question's word in any form, or for two characters of an unspaced script."""
    if " " in word:
        return exactly(terms(word), tuple((name, its * weight) for name, its in WEIGHTS.items()))
    stems, fields = view.stems_of(word), STEM_WEIGHTS.items()
    places = [(name, stem, its * weight) for name, its in fields for stem in stems]
    return TermQuery((*places, ("people", folded(word), NAMED_AUTHOR * weight)))


def same_form(term: str, weight: float) -> Node:
    places = ((name, term, WEIGHTS[name] * ASKED_FORM * weight) for name in ("title", "own"))
    return TermQuery(tuple(places))


def near(pair: tuple[str, str], weight: float, slop: int = NEAR_SLOP) -> Node:
    fields = tuple((name, WEIGHTS[name] * NEAR * weight) for name in ("title", "own"))
    return PhraseQuery(tuple(map(folded, pair)), fields, slop=slop)


def together(texts: list[TextClause]) -> Node | None:
    """A phrase query that favours documents with the words in their typed order."""
    found = terms(masked(" ".join([text.value for text in texts])))
    return PhraseQuery(tuple(found[:_LONGEST_PHRASE]), _ADJACENT) if len(found) > 1 else None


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
    if len(found) > 1:
        return PhraseQuery(tuple(found), fields)
    return TermQuery(tuple((name, found[0], weight) for name, weight in fields))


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
    return exactly(found, fields)


def _inflected(view: View, word: str, text: TextClause, extra: Fields) -> Node:
    """Matches any form of a keyword. The typed form counts a little more."""
    if text.field:
        [(column, weight)] = _fields(text)
        stemmed, exact = {f"{column}_stems": weight}, [(column, weight * SAME_FORM)]
    else:
        stemmed, exact = STEM_WEIGHTS, [*_SAME_FORM, ("people", WEIGHTS["people"]), *extra]
    stems = stems_of(word, view.languages) if text.field else view.stems_of(word)
    places = [(name, stem, weight) for name, weight in stemmed.items() for stem in stems]
    return TermQuery((*places, *((name, folded(word), weight) for name, weight in exact)))
