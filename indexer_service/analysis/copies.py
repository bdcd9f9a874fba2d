"""Which documents are copies of one message or record, and which of the copies give way."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from indexer_service.analysis.thread_tree import DisjointSets


class CopyKeys(NamedTuple):
    origin: int
    """A hash of the document's source."""
    keys: tuple[int, ...]
    """As `threading.copy_keys` gives them. A message's are odd, and a record's even."""


def groups_of(rows: Mapping[int, CopyKeys]) -> list[list[int]]:
    """The sets of rows that are copies of each other. A row without a copy is in none."""
    groups, members = DisjointSets(), defaultdict(list)
    for key, holders in _holders(rows).items():
        if key % 2 == 0 or len({rows[row].origin for row in holders}) > 1:
            for row in holders[1:]:
                groups.join(holders[0], row)
    for row in [*groups]:
        members[groups.first(row)].append(row)
    return [[first, *others] for first, others in members.items()]


def spare_rows(rows: Mapping[int, CopyKeys]) -> set[int]:
    """The rows that a search leaves out if all these match."""
    spare: set[int] = set()
    records = DisjointSets()
    for key, holders in _holders(rows).items():
        identified = {row for row in holders if rows[row].keys[1:2] == (key,)}
        if key % 2 and identified:
            # A likeness, as the key after a Message-ID's. Only the copies without an id give way.
            origins = {rows[row].origin for row in identified}
            spare.update(row for row in holders if rows[row].origin not in origins)
        elif key % 2:
            # Distinct posts of one source can share an id, and they must all stay.
            [(kept, _)] = Counter(rows[row].origin for row in holders).most_common(1)
            spare.update(row for row in holders if rows[row].origin != kept)
        else:
            for row in holders[1:]:
                records.join(holders[0], row)
    return spare | records.keys()


def by_row(numbers: Iterable[tuple[int, ...]]) -> dict[int, CopyKeys]:
    """Read what an engine gives for the columns `keys.COPY_COLUMNS`."""
    return {row: CopyKeys(origin, (*filter(None, its),)) for row, origin, *its in numbers}


def _holders(rows: Mapping[int, CopyKeys]) -> dict[int, list[int]]:
    """The rows of each shared key, lowest first."""
    holders = defaultdict(list)
    for row in sorted(rows):
        for key in rows[row].keys:
            holders[key].append(row)
    return {key: its for key, its in holders.items() if its[1:]}
