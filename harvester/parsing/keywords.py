"""Keyword extraction. A document's keywords depend on its own text alone."""

import re
from collections import Counter
from functools import cache
from itertools import chain, pairwise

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
_TOKEN = re.compile(r"[^\W\d_]\w*(?:[.'’-]\w+)*(?:\+\+|#)?|[.,;:!?()\[\]{}=\"]|\n\n|\d+")
_PREFIXES = re.compile(r"^(?:\s*(?:\[[^\]]*\]|\w{2,3}\s?:))+")
_STUB = re.compile(r"^.*\.\.\.\n(?:[^\n:]{1,30}: .*\n){0,5}?U[Rr][Ll] ?: .*/attachments/.*$", re.M)
_CHATTER = {"http", "https", "mailto", "wrote", "cheers", "regards", "hey", "dear", "thx", "lot"}


def keywords_of(title: str, text: str, author: str = "") -> list[str]:
    own = split_own(text[:READ])[0][:_OWN]
    if "/attachments/" in own:
        own = _STUB.sub("", own)
    heading = _TOKEN.findall(_PREFIXES.sub("", masked(title[:300])).lower())
    tokens = [*heading, ".", *_TOKEN.findall(_NOISE.sub(" .", masked(own)).lower())]
    counts = Counter(tokens)
    stop, name = _stop_words_for(counts), author.lower().split()
    scores = {
        word: count * min(len(word), 10)
        for word, count in counts.items()
        if 2 < len(word) < 40 and word not in stop and word[0].isalpha() and word not in name
    }
    for word in scores.keys() & heading:
        scores[word] *= 2
    repeated = {word for word in scores if counts[word] > 1}
    pairs = Counter(filter(repeated.issuperset, pairwise(tokens))) if len(repeated) > 1 else {}
    for (first, second), count in pairs.items():
        if count > 1 and first != second:
            share = count / counts[first] * scores[first] + count / counts[second] * scores[second]
            scores[f"{first} {second}"] = round(share)
    return _best(scores)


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


def _stop_words_for(counts: Counter[str]) -> frozenset[str]:
    """The stop words of the text's likeliest language, and of English, which all lists mix in."""
    english = _stop_words("en")
    # In this order, the text's words are iterated, and not the much longer stop list.
    foreign = _foreign_words().intersection(counts)
    if len(foreign) * 5 < len(english.intersection(counts)):
        return english
    votes = Counter(chain.from_iterable(map(_languages().__getitem__, sorted(foreign))))
    return _stop_words(votes.most_common(1)[0][0]) if votes else english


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
