"""Keyword extraction. A document's keywords depend on its own text alone."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import chain, compress, filterfalse, pairwise

import stopwordsiso

from indexer_service.analysis.masking import masked
from sheaf.mailtext import split_own

VERSION = 1
MOST = 8
READ = 48_000
"""How many characters of a text are read."""
_OWN = 6000
_NOISE = re.compile(r"://\S+|www\.\S+|@\S+")
# Words, and the punctuation that no phrase spans.
_TOKENS = r"""({0}{1}*+(?:[.'’-]{1}++)*+(?:\+\+|#)?+|[.,;:!?()\[\]{{}}="]|\n\n|\d++) *+"""
_TOKEN = re.compile(_TOKENS.format(r"[^\W\d_]", r"\w"))
_ASCII_TOKEN = re.compile(_TOKENS.format("[a-z]", "[a-z0-9_]"))  # It is a third quicker.
_PREFIXES = re.compile(r"^(?:\s*(?:\[[^\]]*\]|\w{2,3}\s?:))+")
_STUB = re.compile(r"^.*\.\.\.\n(?:[^\n:]{1,30}: .*\n){0,5}?U[Rr][Ll] ?: .*/attachments/.*$", re.M)
_CHATTER = {"http", "https", "mailto", "wrote", "cheers", "regards", "hey", "dear", "thx", "lot"}


def keywords_of(title: str, text: str, author: str = "") -> list[str]:
    own = split_own(text[:READ])[0][:_OWN]
    if "/attachments/" in own:
        own = _STUB.sub("", own)
    heading = _tokens_in(_PREFIXES.sub("", masked(title[:300])))
    tokens = [*heading, ".", *_tokens_in(_NOISE.sub(" .", masked(own)))]
    counts = Counter(tokens)
    scores = {
        word: counts[word] * (length if length < 10 else 10)
        for word in _without_stop_words(counts)
        if 2 < (length := len(word)) < 40 and word[0].isalpha()
    }
    for word in author.lower().split():
        scores.pop(word, None)
    for word in scores.keys() & heading:
        scores[word] *= 2
    repeated = {word for word in scores if counts[word] > 1}
    begun = compress(pairwise(tokens), map(repeated.__contains__, tokens))
    pairs = Counter(filter(repeated.issuperset, begun)) if len(repeated) > 1 else {}
    for (first, second), count in pairs.items():
        if count > 1 and first != second:
            share = count / counts[first] * scores[first] + count / counts[second] * scores[second]
            scores[f"{first} {second}"] = round(share)
    return _best(scores)


def _tokens_in(text: str) -> list[str]:
    return (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(text.lower())


def _best(scores: dict[str, int]) -> list[str]:
    chosen: list[str] = []
    covered: set[str] = set()
    for phrase in sorted(scores, key=scores.__getitem__, reverse=True):
        words = phrase.split()
        if not covered.issuperset(words):
            chosen.append(phrase)
            covered.update(words)
            if len(chosen) == MOST:
                break
    return chosen


def _without_stop_words(counts: Counter[str]) -> Iterable[str]:
    """Leave out those of the text's likeliest language, and of English, which all lists mix in."""
    words = [*filterfalse(_stop_words("en").__contains__, counts)]
    # In this order, the text's words are iterated, and not the much longer stop list.
    foreign = _foreign_words().intersection(words)
    if not foreign or len(foreign) * 5 < len(counts) - len(words):
        return words
    votes = Counter(chain.from_iterable(map(_languages().__getitem__, sorted(foreign))))
    return filterfalse(_stop_words(votes.most_common(1)[0][0]).__contains__, words)


@cache
def _stop_words(language: str) -> frozenset[str]:
    words = stopwordsiso.stopwords([language, "en"]) | _CHATTER
    return frozenset(words | {word.replace("'", "’") for word in words})


@cache
def _foreign_words() -> frozenset[str]:
    return frozenset(_languages())


@cache
def _languages() -> dict[str, list[str]]:
    """For each stop word that English lacks, the languages that have it."""
    languages: dict[str, list[str]] = {}
    for language in sorted(stopwordsiso.langs()):
        for word in stopwordsiso.stopwords(language) - _stop_words("en"):
            if len(word) > 1 and word.isalpha():
                languages.setdefault(word, []).append(language)
    return languages
