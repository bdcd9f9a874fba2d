"""Compares people's names, and tells rare names from common ones."""

import re
from functools import lru_cache

from indexer_service.analysis.common_names import GIVEN_NAMES, NOT_NAMES, SURNAMES
from indexer_service.analysis.masking import MASK
from indexer_service.analysis.tokens import UNSPACED, terms

Words = tuple[str, ...]
VIA = re.compile(r"\svia\s.*", re.I | re.S)
"""What a list adds to the name when it replaces a sender's address with its own."""
_ASIDE = re.compile(r"(?<=\S)\s*(?:\([^()]*\)|\[[^\[\]]*\])")
_MOST_WORDS = 8
_STEM = 3
"""Forms of one given name share this many letters, as Steve and Stephen do."""


@lru_cache(2**12)
def words_of(shown_name: str) -> Words:
    """A masked name's words, given name first. None if the name is only an address."""
    if shown_name.endswith(MASK) and " " not in shown_name:
        return ()
    last, _, first = VIA.sub("", shown_name).partition(",")
    return tuple(terms(f"{first} {last}"))


def core_of(shown_name: str) -> Words:
    """A name's words without a remark in brackets, which a whole firm or tracker may share."""
    words = words_of(_ASIDE.sub("", shown_name))
    return ("".join(words),) if UNSPACED.search(shown_name) else words[:_MOST_WORDS]


def rare_name(shown_name: str) -> str:
    """The words of a full name that few people have. Empty for any other name."""
    whole = [word for word in core_of(shown_name) if len(word) > 1]
    is_rare = (
        len(whole) > 1
        and (" " in shown_name or "," in shown_name)
        and SURNAMES.isdisjoint(whole)
        and NOT_NAMES.isdisjoint(whole)
        and any(len(word) > 3 and word not in GIVEN_NAMES for word in whole[1:])
    )
    return " ".join(words_of(shown_name)) if is_rare else ""


def are_alike(one: Words, other: Words) -> bool:
    """Whether two names could be forms of one: shortened, reordered or run together."""
    short, long = sorted([one, other], key=lambda words: (len(words), len("".join(words))))
    if {*short} <= {*long} or "".join(short) in ("".join(long), _initials(long)):
        return True
    if len(short) == 1:
        return _is_form_of(short[0], long[0]) or short[0] == long[0][0] + long[-1]
    if short[-1] == long[-1]:
        return _is_form_of(short[0], long[0]) or short[0] == _initials(long[:-1])
    return short[0] == long[0] and short[-1] == long[-1][0] and short[-1].isalpha()


def _is_form_of(one: str, other: str) -> bool:
    """Whether one given name is the initial or a short form of another. Mark is none of Mary."""
    short, long = sorted([one, other], key=len)
    if not (short + long).isalpha():
        return short == long
    return long.startswith(short) or (short[:_STEM] == long[:_STEM] and len(long) > len(short) + 1)


def _initials(words: Words) -> str:
    return "".join(word[0] for word in words)
