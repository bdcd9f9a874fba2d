"""Words as stems, by Snowball.

A document is stemmed in its own language, and its stems carry that language's code. A query asks
for a word's stem in each language of the index. So no language's rules reach another's documents.
"""

from collections.abc import Iterable
from functools import cache

import Stemmer

from indexer_service.analysis.languages import ENGLISH
from indexer_service.analysis.tokens import UNSPACED, analysed

_OTHER_SCRIPTS = {"ar", "el", "fa", "hi", "hy", "ne", "ru", "ta", "yi"}
_LONGEST_WORD = 40
_REMEMBERED = 60_000


class _StemTable(dict[str, str]):
    """Maps words to their terms in one language. A look-up is ten times as quick as stemming."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._stem = Stemmer.Stemmer(language, 0).stemWord

    def __missing__(self, word: str) -> str:
        if len(word) > _LONGEST_WORD:
            return word
        if len(self) > _REMEMBERED:
            self.clear()
        term = self[word] = self.term(word)
        return term

    def term(self, word: str) -> str:
        if self._language == ENGLISH:
            return str(self._stem(word))
        is_english = word.isascii() and (self._language in _OTHER_SCRIPTS or not word.isalpha())
        if is_english or UNSPACED.match(word):
            return _table(ENGLISH)[folded(word)]
        return f"{self._language}:{folded(self._stem(word))}"


_table = cache(_StemTable)


def folded(word: str) -> str:
    return word if word.isascii() else analysed(word).replace(" ", "")


def stemmed(words: Iterable[str], language: str = ENGLISH) -> str:
    """English takes words without their accents. Other languages need them, to find endings."""
    return " ".join(map(_table(language).__getitem__, words))


def stems_of(word: str, languages: tuple[str, ...]) -> tuple[str, ...]:
    """The terms that stand for any form of a word, as it is written with or without accents.

    The English one is first.
    """
    plain = folded(word)
    stems = [_table(ENGLISH)[plain]]
    for form in dict.fromkeys([word, plain]) if len(word) <= _LONGEST_WORD else ():
        stems += [_table(one).term(form) for one in languages if one != ENGLISH]
    return tuple(dict.fromkeys(stems))
