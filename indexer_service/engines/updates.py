"""The entries that bring an engine up to date: new documents, and duplicates that they change.

Each copy's entry is tagged with whatever tells the copies apart. For a query that names none of
that, all the copies match or none does, so the tag `SPARE` alone says which ones to leave out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from indexer_service.analysis import keys
from indexer_service.analysis.copies import CopyKeys, by_row, groups_of, spare_rows
from indexer_service.analysis.keys import COPY_COLUMNS, KEY_COLUMNS, tag
from indexer_service.engines.base import EngineSnapshot
from indexer_service.engines.entries import IndexEntry, entry_for
from indexer_service.engines.query_tree import Node, RowsQuery, TagQuery, all_of
from indexer_service.storage.store import DocumentStore, StoredRow, document_in
from sheaf import process_pool
from sheaf.database import UNDECODABLE, DamagedDatabase
from sheaf.iterables import batched

T = TypeVar("T")
_ANALYSED_AT_ONCE = 100
"""Few, so that the engine indexes these while the next are analysed."""
_LOOKED_UP_AT_ONCE = 10_000
_MOST_COMPARED = 8
"""A new copy has the others indexed again, so the copies of a larger group are not compared."""
_MOST_DIFFERENCES = 1000


class EntryUpdate(NamedTuple, Generic[T]):
    row: int
    encoded: T
    replaces: bool
    """Whether the engine has been given an entry for this row before."""


def updates_for(
    store: DocumentStore,
    written: Iterable[StoredRow],
    removed: Sequence[int],
    held: EngineSnapshot | None,
    encode: Callable[[IndexEntry], T],
) -> Iterator[EntryUpdate[T]]:
    """The entries to add to `held` once `removed` is deleted. `encode` may run in any process."""
    new: dict[int, CopyKeys] = {}
    try:
        batches = batched(written, _ANALYSED_AT_ONCE)
        for analysed in process_pool.imap(partial(_analysed, encode), batches):
            for row, its_keys, encoded in analysed:
                new[row] = its_keys
                yield EntryUpdate(row, encoded, False)
        groups = batched(_changed_groups(new, removed, held), _ANALYSED_AT_ONCE // 2)
        stored = ([(store.bodies(rows), is_whole) for rows, is_whole in some] for some in groups)
        for compared in process_pool.imap(partial(_compared, encode), stored):
            yield from (EntryUpdate(row, encoded, True) for row, encoded in compared)
    except UNDECODABLE as error:
        raise DamagedDatabase(store.path) from error


def _analysed(
    encode: Callable[[IndexEntry], T], stored: Sequence[StoredRow]
) -> list[tuple[int, CopyKeys, T]]:
    entries = (entry_for(row, document_in(body)) for row, body in stored)
    return [(entry.numbers["row"], _copy_keys(entry), encode(entry)) for entry in entries]


def _changed_groups(
    new: dict[int, CopyKeys], removed: Sequence[int], held: EngineSnapshot | None
) -> Iterator[tuple[list[int], bool]]:
    """The rows to index again, each list with whether it is a whole group of copies."""
    known, bereft, uncompared = dict(new), set[int](), set[int]()
    if held:
        gone, duplicates = set(removed), TagQuery((keys.DUPLICATE,))
        lost = _numbers(held, lambda some: all_of(duplicates, RowsQuery(some)), removed)
        bereft = _numbers(held, _with_keys, _keys_of(lost)).keys() - gone
        asked: set[int] = set()
        wanted = _keys_of(new) | _keys_of(lost)
        while wanted:
            asked |= wanted
            found = _numbers(held, _with_keys, wanted)
            known |= {row: its for row, its in found.items() if row not in gone}
            wanted = _keys_of(found) - asked
    groups = groups_of(known)
    if held and (large := [row for rows in groups if rows[_MOST_COMPARED:] for row in rows]):
        tagged = TagQuery((keys.UNCOMPARED,))
        uncompared = {*_numbers(held, lambda some: all_of(tagged, RowsQuery(some)), large)}
    for rows in groups:
        if not rows[_MOST_COMPARED:]:
            yield rows, True
        else:
            yield from (([row], False) for row in rows if row not in uncompared)
    yield from (([row], True) for row in bereft.difference(*groups))


def _compared(
    encode: Callable[[IndexEntry], T], groups: Sequence[tuple[list[StoredRow], bool]]
) -> list[tuple[int, T]]:
    found = []
    for stored, is_whole in groups:
        entries = {row: entry_for(row, document_in(body)) for row, body in stored}
        if len(entries) > 1 or not is_whole:
            tags = _differences([*entries.values()]) if is_whole else [keys.UNCOMPARED]
            spare = spare_rows({row: _copy_keys(entry) for row, entry in entries.items()})
            if len({entries[row].numbers["origin"] for row in entries}) < max(len(entries), 2):
                tags.append(keys.WITHIN_A_SOURCE)
            for row, entry in entries.items():
                entry.tags += [keys.DUPLICATE, *tags, *[keys.SPARE] * (row in spare)]
                entry.summary.needs_document = True
        found += [(row, encode(entry)) for row, entry in entries.items()]
    return found


def _differences(entries: list[IndexEntry]) -> list[str]:
    """Tags for the terms and tags that some copies lack, and for the columns that are unequal."""
    values = _unshared([set(entry.tags) for entry in entries])
    columns = set()
    for name in {name for entry in entries for name in entry.texts}:
        texts = [entry.texts.get(name, "").split() for entry in entries]
        if any(text != texts[0] for text in texts):
            columns.add(name)
            # Nothing that merges duplicates looks among the notices, in which lists differ.
            values |= _unshared([*map(set, texts)]) if name != "notices" else set()
    for name in keys.COMPARED_NUMBERS:
        numbers = {entry.numbers.get(name, -1) for entry in entries}
        if len({*map(keys.seconds_of, numbers)} if name == "newest" else numbers) > 1:
            columns.add(name)
    if len(values) > _MOST_DIFFERENCES:
        return [keys.UNCOMPARED]
    return [*map(keys.unshared_tag, sorted(values)), *map(keys.unequal_tag, sorted(columns))]


def _unshared(sets: list[set[str]]) -> set[str]:
    return set.union(*sets) - set.intersection(*sets)


def _copy_keys(entry: IndexEntry) -> CopyKeys:
    numbers = entry.numbers
    return CopyKeys(numbers["origin"], (*(numbers[one] for one in KEY_COLUMNS if one in numbers),))


def _keys_of(rows: dict[int, CopyKeys]) -> set[int]:
    return {*chain.from_iterable(its.keys for its in rows.values())}


def _with_keys(wanted: tuple[int, ...]) -> Node:
    return TagQuery(tuple(tag("key", key) for key in wanted))


def _numbers(
    held: EngineSnapshot, query: Callable[[tuple[int, ...]], Node], values: Iterable[int]
) -> dict[int, CopyKeys]:
    batches = batched(values, _LOOKED_UP_AT_ONCE)
    return by_row(one for some in batches for one in held.numbers(query(some), COPY_COLUMNS))
