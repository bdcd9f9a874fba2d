"""The rules that join identities into persons. Where a rule cannot tell, it joins nothing.

Each rule divides one group: the identities at one mailbox, or those with one rare name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from msgspec import Struct

from indexer_service.analysis.identities import Identity
from indexer_service.analysis.keys import number_for
from indexer_service.analysis.mailmap import Correction
from indexer_service.analysis.names import VIA, Words, are_alike, core_of, rare_name, words_of
from indexer_service.analysis.thread_tree import DisjointSets
from indexer_service.analysis.tokens import label, terms

_ROLE = re.compile(
    r"(?:^|[._-])(?:no[._-]?reply|do[._-]?not[._-]?reply|reply|notifications?|bugs?|bugzilla|issues?"
    r"|trac|tracker|jira|reports?|roundup|gerrit|gitlab|commits?|bounces?|daemon|nobody|anonymous"
    r"|unknown|forum|dev|devel|users?|discuss|announce|support|info)(?:$|[._-])"
)
_WHOLE_ADDRESS = re.compile(r"([^\s@…]+)@(?!x+(?:\.|$))[\w-]+(?:\.[\w-]+)*")
_MOST_NAMES = 30
"""A mailbox with more is shared, whatever its names are."""
_FEW_PEOPLE = 3
_OWNERS_SHARE = 0.9


class KnownIdentity(Struct):
    """An identity with what one viewer may see of its documents."""

    key: int
    written: Identity
    corrected: Correction
    mailbox: int | None
    full_name: int | None
    """With `mailbox`, the keys of the two groups that it may be joined in."""
    pseudonym: tuple[int, str]
    """The log position of its first document, and the pseudonym made from that document."""
    documents: int
    sources: set[str]

    @property
    def identity(self) -> Identity:
        return _with_correction(self.written, self.corrected)


Part = list[KnownIdentity]


def group_keys(written: Identity, corrected: Correction) -> tuple[int | None, int | None]:
    """The keys of an identity's mailbox and full name, or None for one that says nothing."""
    identity = _with_correction(written, corrected)
    name, box = identity.shown_name, _mailbox(identity.address)
    if box and not _is_moved(written, corrected) and _is_for_many(box, identity.name):
        # Only the mailmap, or the same name, shows one writer at such an address.
        box = f"{box} {' '.join(words_of(name))}"
    elif box and _is_for_many(box, ""):
        box = f"{box} {' '.join(words_of(name)) if corrected.name else ''}"
    full_name = "" if corrected.address else rare_name(name) or label(corrected.name)
    return number_for(box) if box else None, number_for(full_name) if full_name else None


def parts_of_mailbox(group: Sequence[KnownIdentity]) -> list[Part]:
    """Divide the identities at one mailbox into persons."""
    moved = [one for one in group if _is_moved(one.written, one.corrected)]
    by_name: defaultdict[Words, Part] = defaultdict(list)
    for one in group:
        if not _is_moved(one.written, one.corrected):
            by_name[core_of(one.identity.shown_name)].append(one)
    local = tuple(terms(group[0].identity.address.partition("@")[0].partition("+")[0]))
    is_a_list = any(local == tuple(terms(name)) for one in group for name in one.sources)
    if len(by_name) > _MOST_NAMES or (is_a_list and len(by_name) > 1):
        parts = [*by_name.values()]
    else:
        parts = [
            [one for name in names for one in by_name[name]] for names in _people(by_name, local)
        ]
    if moved:
        parts.sort(key=lambda part: (_documents(part), part[0].key))
        parts.append([*(parts.pop() if parts else []), *moved])
    return parts


def parts_of_full_name(group: Sequence[KnownIdentity]) -> list[Part]:
    """Divide the identities with one rare name: they also need a source or half an address."""
    sets, first = DisjointSets(), dict[tuple[str, str], int]()
    for number, one in enumerate(group):
        local, _, domain = one.identity.address.partition("@")
        signs = [("source", name) for name in one.sources] + [("local", local), ("domain", domain)]
        for sign in [*signs, ("mailmap", label(one.corrected.name))]:
            if sign[1]:
                sets.join(first.setdefault(sign, number), number)
    parts: defaultdict[int, Part] = defaultdict(list)
    for number, one in enumerate(group):
        parts[sets.first(number)].append(one)
    return [*parts.values()]


def _people(by_name: dict[Words, Part], local: Words) -> list[list[Words]]:
    """Divide a mailbox's names. A short name needs just one full name that it can belong to."""
    handles = [name for name in by_name if not name or (len(name) == 1 and name == local)]
    people = _alike(name for name in by_name if len(name) > 1)
    strangers = []
    for names in _alike(name for name in by_name if len(name) == 1 and name not in handles):
        fitting = [one for one in people if any(are_alike(a, b) for a in names for b in one)]
        if len(fitting) == 1:
            fitting[0] += names
        else:
            strangers.append(names)
    sizes = [sum(_documents(by_name[name]) for name in one) for one in people or strangers]
    if not sizes:
        return [handles] * bool(handles)
    if max(sizes) < _OWNERS_SHARE * sum(sizes):
        everyone = people + strangers + [handles] * bool(handles)
        return everyone if len(sizes) <= _FEW_PEOPLE else [[name] for name in by_name]
    # Spam forges addresses, so a mailbox with a clear owner may have a few other names.
    owner = (people or strangers)[sizes.index(max(sizes))]
    if len(people) == len(strangers) == 1 and any(are_alike(local, one) for one in owner if local):
        owner += strangers.pop()
    owner += handles
    return people + strangers


def _alike(names: Iterable[Words]) -> list[list[Words]]:
    """Group names. One that fits two names that do not fit each other stays alone."""
    ordered, sets = sorted(names), DisjointSets()
    pairs = [
        (one, other)
        for one, other in combinations(range(len(ordered)), 2)
        if are_alike(ordered[one], ordered[other])
    ]
    vague = {
        number
        for number, name in enumerate(ordered)
        if min(map(len, name)) == 1
        for near in [[sum(pair) - number for pair in pairs if number in pair]]
        if not {*combinations(sorted(near), 2)} <= {*pairs}
    }
    for pair in pairs:
        if vague.isdisjoint(pair):
            sets.join(*pair)
    groups: defaultdict[int, list[Words]] = defaultdict(list)
    for number, name in enumerate(ordered):
        groups[sets.first(number)].append(name)
    return [*groups.values()]


def _documents(part: Part) -> int:
    return sum(one.documents for one in part)


def _with_correction(written: Identity, corrected: Correction) -> Identity:
    return Identity(corrected.name or written.name, corrected.address or written.address)


def _is_moved(written: Identity, corrected: Correction) -> bool:
    return corrected.address not in ("", written.address)


def _mailbox(address: str) -> str:
    """An address without its `+tag`. Empty for one that its archive has masked."""
    if not (whole := _WHOLE_ADDRESS.fullmatch(address)) or ".." in address:
        return ""
    return whole[1].partition("+")[0] + address[whole.end(1) :]


def _is_for_many(mailbox: str, name: str) -> bool:
    return bool(_ROLE.search(mailbox.partition("@")[0]) or VIA.search(name))
