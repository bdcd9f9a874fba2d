"""Persons in a search: whom `from:` names, and the facet of authors."""

from collections import Counter

from indexer_service.analysis.identities import IDENTITY, Identity
from indexer_service.analysis.masking import masked, masked_address, masked_name
from indexer_service.analysis.tokens import terms
from indexer_service.engines.query_tree import Node, all_of
from indexer_service.search.model import MAX_ROWS, FacetBucket
from indexer_service.search.parser import TextClause, filter_for
from indexer_service.search.persons import Person, PersonDirectory, written_by
from indexer_service.search.view import View

_MOST_NAMED = 500
"""A filter that names more identities, as `from:gmail` may, asks for no one person."""
_MOST_WRITERS = 10 * _MOST_NAMED
"""Of the documents that a filter matches, with their co-authors and other speakers."""
CANDIDATES = 20
"""How many values of a facet are counted for each row that is wanted."""
_SURE_LEAD = 4
_EVERY = MAX_ROWS + 1


def aliases_of(view: View, filter: TextClause, matches: Node) -> list[int]:
    """The keys of the identities that belong to the persons whom a `from:` filter names.

    Those that the filter's own `matches` cover are left out.
    """
    persons, sees = view.persons, view.viewer.is_known
    writers = view.term_counts(matches, IDENTITY, _MOST_WRITERS + 1)
    if len(writers) > _MOST_WRITERS:
        return []
    # A document with an address has one writer. In any other, the filter may name somebody else.
    named = {
        one.key
        for one in persons.identities(int(key) for key, _ in writers)
        if one.written.address or is_named(filter, one.written, sees_addresses=sees)
    }
    if len(named) > _MOST_NAMED:
        return []
    if filter.whole:
        proper = [key for name in _whole_names(filter) for key in persons.with_name(name)]
    else:
        wanted, corrected = _wanted(filter, sees), view.remembered(_corrected, persons, sees)
        proper = [key for key, words in corrected if wanted in words]
    found = persons.of([*named, *proper]).values()
    return sorted({key for person in found for key in person.keys} - named)


def is_named(filter: TextClause, identity: Identity, *, sees_addresses: bool = False) -> bool:
    if filter.whole:
        return identity.shown_name in _whole_names(filter)
    return _wanted(filter, sees_addresses) in _words(identity, sees_addresses)


def leading_authors(view: View, query: Node, limit: int) -> list[FacetBucket]:
    """The persons with the most matches.

    Looking a person up is slow, so one whose identities are all far behind is passed over.
    """
    size = min(limit * CANDIDATES, _EVERY)
    found, floor = _commonest(view, query, size)
    likely = _sums(view, [*found][: 3 * limit], found)
    bar = _last_place(likely, limit) // max(_SURE_LEAD, limit // 2)
    if floor > bar and size < _EVERY:
        found, floor = _commonest(view, query, _EVERY)
    counts = _sums(view, [key for key, count in found.items() if count > bar], found)
    if floor and (joined := [person for person in counts if person.keys[1:]]):
        found |= _commonest(view, all_of(query, written_by(joined)), _EVERY)[0]
        counts = _sums(view, [person.keys[0] for person in counts], found)
    last_place = _last_place(counts, limit)
    for person, count in counts.items():
        if person.may_count_twice and count >= last_place:
            counts[person] = view.count(all_of(query, written_by([person])))
    best = sorted(counts, key=lambda one: (-counts[one], one.name, one.pseudonym))[:limit]
    return [FacetBucket(one.name, counts[one], _filter_for(view, one)) for one in best]


def _commonest(view: View, query: Node, size: int) -> tuple[dict[int, int], int]:
    """Matches by identity, the most first, and the most that any other identity has."""
    found = view.term_counts(query, IDENTITY, size)
    floor = found[-1][1] if len(found) == size else 0
    # Without the ties for last place, so that index order decides nothing.
    kept = [(-count, int(key)) for key, count in found if count > floor or size == _EVERY]
    return {key: -count for count, key in sorted(kept)}, floor


def _sums(view: View, keys: list[int], found: dict[int, int]) -> Counter[Person]:
    """The matches of these identities' persons, but for those without a name."""
    persons = {person for person in view.persons.of(keys).values() if person.name}
    return Counter({one: sum([found.get(key, 0) for key in one.keys]) for one in persons})


def _last_place(counts: Counter[Person], limit: int) -> int:
    return counts.most_common(limit)[-1][1] if len(counts) >= limit else 0


def _filter_for(view: View, person: Person) -> str:
    """The person's name, or their pseudonym if somebody else has used that name."""
    if view.persons.with_name(person.name).issubset(person.keys):
        return filter_for("from", person.name, whole=True)
    return filter_for("person", person.pseudonym)


def _corrected(view: View, persons: PersonDirectory, sees_addresses: bool) -> list[tuple[int, str]]:
    """The words of what the mailmap says. Its addresses are not for visitors, even masked."""
    if sees_addresses:
        return [(one.key, _words(one.identity, True)) for one in persons.corrected]
    return [
        (one.key, _words(Identity(one.identity.shown_name, ""), False)) for one in persons.corrected
    ]


def _whole_names(filter: TextClause) -> set[str]:
    value = filter.value
    return {masked(value), masked_name(value, value), *masked(value).split("; ")}


def _wanted(filter: TextClause, sees_addresses: bool) -> str:
    words = " ".join(terms(filter.value if sees_addresses else masked(filter.value)))
    return f" {words}" if filter.open_ended else f" {words} "


def _words(identity: Identity, sees_addresses: bool) -> str:
    """The terms of a name and of an address, each between spaces."""
    texts = identity if sees_addresses else (identity.shown_name, masked_address(identity.address))
    return "|".join(f" {' '.join(words)} " for words in map(terms, texts) if words)
