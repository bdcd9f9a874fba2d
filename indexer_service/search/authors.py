"""Persons in a search: whom `from:` names, and the facet of authors."""

from collections import Counter

from indexer_service.analysis.identities import IDENTITY, Identity
from indexer_service.analysis.masking import masked, masked_address, masked_name
from indexer_service.analysis.tokens import terms
from indexer_service.engines.query_tree import Node, all_of
from indexer_service.search.model import MAX_ROWS, FacetBucket
from indexer_service.search.parser import TextClause, filter_for
from indexer_service.search.persons import Person, written_by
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
    proper = (
        one.key
        for one in persons.corrected
        if is_named(filter, _proper(one.identity, one.written, sees), sees_addresses=sees)
    )
    found = persons.of([*named, *proper]).values()
    return sorted({key for person in found for key in person.keys} - named)


def is_named(filter: TextClause, identity: Identity, *, sees_addresses: bool = False) -> bool:
    value = filter.value
    if filter.whole:
        names = [masked(value), masked_name(value, value), *masked(value).split("; ")]
        return identity.shown_name in names
    if sees_addresses:
        texts = [*identity]
    else:
        value, texts = masked(value), [identity.shown_name, masked_address(identity.address)]
    wanted = " ".join(terms(value)) + ("" if filter.open_ended else " ")
    return any(f" {wanted}" in f" {' '.join(terms(text))} " for text in texts if text)


def leading_authors(view: View, query: Node, limit: int) -> list[FacetBucket]:
    """The persons with the most matches. Only the likeliest are looked up, and then recounted."""
    counts, floor = _commonest(view, query, min(limit * CANDIDATES, _EVERY))
    # A person whose identities all lie below the floor may still have more in sum.
    if floor * _SURE_LEAD > _last_place(counts, limit) and limit * CANDIDATES < _EVERY:
        counts, floor = _commonest(view, query, _EVERY)
    if floor and (joined := [person for person in counts if person.keys[1:]]):
        again = view.term_counts(all_of(query, written_by(joined)), IDENTITY, _EVERY)
        exact = _by_person(view, again)
        counts |= Counter({person: exact[person] for person in joined})
    last_place = _last_place(counts, limit)
    for person, count in counts.items():
        if person.may_count_twice and count >= last_place:
            counts[person] = view.count(all_of(query, written_by([person])))
    best = sorted(counts, key=lambda one: (-counts[one], one.name, one.pseudonym))[:limit]
    return [FacetBucket(one.name, counts[one], _filter_for(view, one)) for one in best]


def _commonest(view: View, query: Node, size: int) -> tuple[Counter[Person], int]:
    """Matches by person from the commonest identities, and the most that any other one has."""
    found = view.term_counts(query, IDENTITY, size)
    floor = found[-1][1] if len(found) == size else 0
    # Without the ties for last place, so that index order decides nothing.
    return _by_person(view, [one for one in found if one[1] > floor or size == _EVERY]), floor


def _last_place(counts: Counter[Person], limit: int) -> int:
    return counts.most_common(limit)[-1][1] if len(counts) >= limit else 0


def _by_person(view: View, found: list[tuple[str, int]]) -> Counter[Person]:
    persons, counts = view.persons.of(int(key) for key, _ in found), Counter[Person]()
    for key, count in found:
        if (person := persons.get(int(key))) and person.name:
            counts[person] += count
    return counts


def _filter_for(view: View, person: Person) -> str:
    """The person's name, or their pseudonym if somebody else has used that name."""
    if view.persons.with_name(person.name).issubset(person.keys):
        return filter_for("from", person.name, whole=True)
    return filter_for("person", person.pseudonym)


def _proper(corrected: Identity, written: Identity, sees_addresses: bool) -> Identity:
    """An address that only the mailmap has is none of a visitor's business, even masked."""
    return corrected if sees_addresses else Identity(corrected.shown_name, written.address)
