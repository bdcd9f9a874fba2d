"""The other forms of an English word.

The index holds words as written, and a query asks for each form. So a text is indexed once, and
phrases, prefixes and whole-word searches stay exact.
"""

import re
from functools import lru_cache

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

_STEMMER = TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stemmer("english")).build()
_INFLECTABLE = re.compile("[a-z]{3,30}")
_SHORT_SYLLABLE = re.compile("(?:[^aeiou]|qu)[aeiou][bdglmnprt]$")
_ENDINGS = {"ies": ["y"], "ied": ["y"], "es": [""], "s": [""], "ed": ["", "e"], "ing": ["", "e"]}


@lru_cache(2**14)
def other_forms(word: str) -> tuple[str, ...]:
    """The word's inflections: spelling rules propose them, and the stemmer confirms them."""
    if not _INFLECTABLE.fullmatch(word):
        return ()
    proposed = sorted({form for base in _bases(word) for form in _forms(base)} - {word})
    stem, *stems = _STEMMER.analyze(" ".join([word, *proposed]))
    return tuple(form for form, its in zip(proposed, stems, strict=True) if its == stem)


def _bases(word: str) -> list[str]:
    bases = [
        word.removesuffix(ending) + restored
        for ending, restorations in _ENDINGS.items()
        if word.endswith(ending)
        for restored in restorations
    ]
    bases += [base[:-1] for base in bases if base[-1:] == base[-2:-1]]
    return [base for base in [word, *bases] if len(base) > 2]


def _forms(base: str) -> list[str]:
    if base.endswith("e"):
        return [base, f"{base}s", f"{base}d", f"{base[:-1]}ing", f"{base}ing"]
    if base.endswith("y") and base[-2] not in "aeiou":
        return [base, f"{base[:-1]}ies", f"{base[:-1]}ied", f"{base}ing"]
    plural = "es" if base.endswith(("s", "x", "z", "ch", "sh")) else "s"
    stems = [base, base + base[-1]] if _SHORT_SYLLABLE.search(base) else [base]
    return [base, base + plural, *(stem + ending for stem in stems for ending in ("ed", "ing"))]
