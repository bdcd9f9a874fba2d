"""Persons: the identities that one viewer may see, joined as they are asked for."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from indexer_service.analysis.identities import identity_tag
from indexer_service.analysis.joining import (
    KnownIdentity,
    Part,
    parts_of_full_name,
    parts_of_mailbox,
)
from indexer_service.analysis.keys import number_for
from indexer_service.analysis.names import words_of
from indexer_service.engines.deadline import check_deadline
from indexer_service.engines.query_tree import TagQuery
from indexer_service.search.visibility import VisibilityFilter
from indexer_service.storage.identities import Column, corrected_identities, identities_with
from indexer_service.storage.store import DocumentStore

_RULES: dict[Column, Callable[[Sequence[KnownIdentity]], list[Part]]] = {
    "mailbox": parts_of_mailbox,
    "full_name": parts_of_full_name,
}


class Person(Struct, frozen=True, cache_hash=True):
    pseudonym: str
    name: str
    """Masked. It may be empty."""
    keys: tuple[int, ...]
    """Of the person's identities."""
    may_count_twice: bool
    """Whether two of them have no address, and so could be in one chat or record."""


class PersonDirectory:
    """Looks persons up in the store, and remembers them. Threads may share it."""

    def __init__(self, store: DocumentStore, restriction: VisibilityFilter | None) -> None:
        self._store, self._restriction = store, restriction
        self._persons: dict[int, Person] = {}
        self._namesakes: dict[str, set[int]] = {}

    def of(self, keys: Iterable[int]) -> dict[int, Person]:
        """The person of each identity. One whose last document has just gone is left out."""
        keys, persons = set(keys), self._persons
        if unknown := [key for key in keys if key not in persons]:
            self._join(self.identities(unknown))
        return {key: persons[key] for key in keys if key in persons}

    def identities(self, keys: Iterable[int]) -> list[KnownIdentity]:
        return self._with("key", keys)

    def with_pseudonym(self, pseudonym: str) -> list[Person]:
        """The person who has this pseudonym, or had it before being joined with another."""
        return [*self.of(one.key for one in self._with("pseudonym", [pseudonym])).values()]

    def with_name(self, name: str) -> set[int]:
        """The identities that have this whole name, as written or as corrected."""
        if (keys := self._namesakes.get(name)) is None:
            keys = {one.key for one in self._with("shown_name", [number_for(name)])}
            keys.update(self._corrected_by_name.get(name, ()))
            self._namesakes[name] = keys
        return keys

    @cached_property
    def corrected(self) -> list[KnownIdentity]:
        """The identities that the mailmap corrects."""
        return corrected_identities(self._store, self._admits)

    @cached_property
    def _corrected_by_name(self) -> dict[str, list[int]]:
        keys: dict[str, list[int]] = {}
        for one in self.corrected:
            keys.setdefault(one.identity.shown_name, []).append(one.key)
        return keys

    def _join(self, start: list[KnownIdentity]) -> None:
        """Follow the identities' groups outwards, with one query for each step and rule."""
        parts: dict[tuple[Column, int], Part] = {}
        edge, reached = start, {one.key for one in start}
        while edge:
            for column, rule in _RULES.items():
                wanted = {getattr(one, column) for one in edge if (column, one.key) not in parts}
                groups: dict[int, Part] = {}
                for one in self._with(column, wanted - {None}):
                    groups.setdefault(getattr(one, column), []).append(one)
                for group in groups.values():
                    for part in rule(group) if len(group) > 1 else [group]:
                        parts.update({(column, one.key): part for one in part})
            near = {other.key: other for one in edge for other in _neighbours(parts, one)}
            edge = [one for key, one in near.items() if key not in reached]
            reached.update(near)
        for first in start:
            if first.key not in self._persons:
                members, queue = {first.key: first}, [first]
                for one in queue:
                    fresh = {o.key: o for o in _neighbours(parts, one) if o.key not in members}
                    members |= fresh
                    queue += fresh.values()
                self._persons.update(dict.fromkeys(members, _person_of(queue)))

    def _with(self, column: Column, values: Iterable[int | str]) -> list[KnownIdentity]:
        check_deadline()
        values = [*values]
        return identities_with(self._store, self._admits, column, values) if values else []

    def _admits(self, source: str, audience: list[str]) -> bool:
        if not (restriction := self._restriction):
            return True
        is_closed = source in restriction.closed_sources
        return not (is_closed or restriction.groups.isdisjoint(audience))


def written_by(persons: Iterable[Person]) -> TagQuery:
    return TagQuery(tuple({identity_tag(key): 0 for one in persons for key in one.keys}))


def _neighbours(parts: dict[tuple[Column, int], Part], one: KnownIdentity) -> Part:
    return [other for column in _RULES for other in parts.get((column, one.key), ())]


def _person_of(members: Part) -> Person:
    """The person is named by the mailmap, or else by their most used full name."""
    uses: Counter[tuple[bool, int, str]] = Counter()
    for one in members:
        name = one.identity.shown_name
        fullness = min(len(words_of(name)), 2) + bool(name) if members[1:] else 0
        uses[bool(one.corrected.name), fullness, name] += one.documents
    *_, name = max(uses, key=lambda one: (one[:2], uses[one], one[2]))
    keys = tuple(sorted(one.key for one in members))
    unaddressed = sum(not one.written.address for one in members)
    return Person(min(one.pseudonym for one in members)[1], name, keys, unaddressed > 1)
