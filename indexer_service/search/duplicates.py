"""Finds the copies of a message or record in several sources, among what the viewer may see."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from indexer_service.analysis.keys import DUPLICATE, KEY_COLUMNS, bare_id, tag
from indexer_service.analysis.thread_tree import DisjointSets
from indexer_service.analysis.threading import copy_keys
from indexer_service.engines.query_tree import Node, RowsQuery, TagQuery, all_of, without
from indexer_service.search.disclosure import shown_url
from indexer_service.search.model import DuplicateCopy
from indexer_service.search.view import View
from sheaf.document import Document

_MOST_COPIES = 50
_DUPLICATES = TagQuery((DUPLICATE,))


def once_each(view: View, query: Node) -> Node:
    """The query without matches that duplicate another match. Only duplicates cost work."""
    if not view.has_duplicates:
        return query
    duplicates = view.numbers(all_of(_DUPLICATES, query), "row", *KEY_COLUMNS)
    if not duplicates:
        return query
    sharing = _with_keys(key for duplicate in duplicates for key in duplicate[1:])
    spare = _spare_rows(view.numbers(all_of(sharing, query), "row", "origin", *KEY_COLUMNS))
    if not spare:
        return query
    # Nearly every tagged duplicate is left out, so the tag less exceptions is the shorter query.
    rows = {duplicate[0] for duplicate in duplicates}
    return without(
        query, without(_DUPLICATES, RowsQuery(tuple(rows - spare))), RowsQuery(tuple(spare - rows))
    )


def copies_of(view: View, document: Document) -> list[DuplicateCopy]:
    if not view.has_duplicates or not (its_keys := copy_keys(document)):
        return []
    shared = view.might_hold([tag("key", key) for key in its_keys], ["tag"], 2)
    others = view.tagged(*shared, limit=_MOST_COPIES).values() if shared else []
    record_keys = {key for key in its_keys if key % 2 == 0}
    return [
        DuplicateCopy(other.id, other.source, shown_url(view, other))
        for other in others
        if other.id != document.id
        and (other.source != document.source or record_keys.intersection(copy_keys(other)))
        and len({bare_id(other.message_id), bare_id(document.message_id)} - {""}) < 2
    ]


def _with_keys(found: Iterable[int | None]) -> TagQuery:
    return TagQuery(tuple({tag("key", key) for key in found if key}))


def _spare_rows(matches: Sequence[tuple[Any, ...]]) -> set[int]:
    identified: set[tuple[int, int]] = set()
    sharing: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for row, origin, *its_keys in sorted(matches):
        for key in filter(None, its_keys):
            sharing[key].append((row, origin))
        identified.add((row, its_keys[1]))
    spare: set[int] = set()
    records = DisjointSets()
    for key, holders in sharing.items():
        if key % 2 and (origins := {origin for row, origin in holders if (row, key) in identified}):
            # A likeness, as the key after a Message-ID's. Only the copies without an id give way.
            others = (row for row, origin in holders if origin not in origins)
            spare.update(row for row in others if (row, key) not in identified)
        elif key % 2:
            # Distinct posts of one source can share an id, and they must all stay.
            kept = holders[0][1]
            if len(holders) > 2:
                [(kept, _)] = Counter(origin for _, origin in holders).most_common(1)
            spare.update([row for row, origin in holders if origin != kept])
        else:
            for row, _ in holders[1:]:
                records.join(holders[0][0], row)
    return spare | records.keys()
