"""Typing slips: a letter left out, added, mistyped or swapped with the next."""

import string
from collections.abc import Iterator
from functools import cache

from indexer_service.analysis.tokens import terms

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_KEYS = {key: (row, at) for row, keys in enumerate(_KEYBOARD) for at, key in enumerate(keys)}
_SOUND_ALIKE = ("aeiouy", "csz", "ck", "mn", "аеиоуыэя", "εηιυ", "οω")
_CLOSE, _FAR = 3, 15
_SECOND = 10


def unlikelihood(typed: str, meant: str, most: int) -> int:
    """How many times less likely the slips are than a usual one. 0 if over `most` are needed."""
    if abs(len(typed) - len(meant)) > most or len(set(typed).difference(meant)) > most:
        return 0
    at, costs = shared_start(typed, meant), []
    for wrong, right, cost in _explanations(typed, meant, at):
        cost *= 1 if at or wrong == 2 else 3  # People seldom get the first letter wrong.
        rest, wanted = typed[at + wrong :], meant[at + right :]
        if rest == wanted:
            costs.append(cost)
        elif most > 1:
            before = meant[: at + right]
            costs.append(cost * _SECOND * unlikelihood(before + rest, before + wanted, most - 1))
    return min(filter(None, costs), default=0)


def shared_start(one: str, other: str) -> int:
    """How many letters two words have in common at their start."""
    at, shorter = 0, min(len(one), len(other))
    while at < shorter and one[at] == other[at]:
        at += 1
    return at


def early_respellings(word: str, letters: int) -> set[str]:
    """The words that differ by one slip within the first few letters."""
    alphabet = _alphabet(ord(max(word)) // 128)
    found = set()
    for at in range(letters):
        head, tail = word[:at], word[at:]
        found |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        found |= {head + letter + rest for letter in alphabet for rest in (tail, tail[1:])}
    return found - {word}


def _explanations(typed: str, meant: str, at: int) -> Iterator[tuple[int, int, int]]:
    """Each slip that fits a first difference: the letters typed and meant, and its unlikelihood."""
    wrong, right = typed[at : at + 1], meant[at : at + 1]
    if right:
        yield 0, 1, 1
    if wrong:
        beside = typed[max(at - 1, 0) : at] + typed[at + 1 : at + 2]
        is_close = any(_are_close(wrong, one) for one in beside)
        yield 1, 0, 1 if wrong in beside else _CLOSE if is_close else _FAR
    if wrong and right:
        yield 1, 1, _CLOSE if _are_close(wrong, right) else _FAR
        if typed[at + 1 : at + 2] == right and meant[at + 1 : at + 2] == wrong:
            yield 2, 2, 1


@cache
def _are_close(one: str, other: str) -> bool:
    if any(one in group and other in group for group in _SOUND_ALIKE):
        return True
    if one not in _KEYS or other not in _KEYS:
        return False
    (row, at), (its_row, its_at) = _KEYS[one], _KEYS[other]
    return abs(row - its_row) <= 1 and abs(at - its_at + (row - its_row) / 2) <= 1


@cache
def _alphabet(block: int) -> str:
    """The letters that terms have in one block of 128 code points, which is about a script."""
    if block < 5:
        return string.ascii_lowercase
    characters = map(chr, range(block * 128, block * 128 + 128))
    return "".join(one for one in characters if terms(one) == [one])
