"""Clears erased documents and removed sources from the originals."""

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from harvester.sync.keeper import PARTLY, SET_ASIDE, WHOLLY, note_erased_row
from harvester.sync.manifest import Manifest
from harvester.sync.traces import Traces
from indexer_service.storage.originals import Original, OriginalLost, OriginalStore
from sheaf.database import compact, truncate_journal

_AT_ONCE = 500


def clear_originals(
    store: OriginalStore,
    source: str,
    manifest: Path,
    whole: Sequence[str],
    parts: Mapping[str, Sequence[str]],
    since: float = math.inf,
) -> None:
    """Take erased documents out of all that is kept, and out of what was fetched since last time.

    `whole` and `parts` are the ids of the documents that are erased wholly and in part, the
    latter with the hashes of the attachments that they have left.
    `since` is the start of the run that has just ended, if one has.
    """
    known = store.erased_in(source)
    erased = dict.fromkeys(parts, PARTLY) | dict.fromkeys(whole, WHOLLY)
    if fresh := {id: level for id, level in erased.items() if known.get(id) != level}:
        _mark(store, source, manifest, fresh, since)
    files = (store.find("document = ? AND role = 'attachment'", id) for id in parts)
    if quoting := [one for own in files for one in own if one.hash not in parts[one.document]]:
        with store.changing() as database:
            for one in quoting:
                store.drop("number = ?", one.number)
            if any(one.time < since for one in quoting):
                database.execute("UPDATE sources SET is_compact = 0 WHERE name = ?", (source,))
        with store.alone() as database:
            truncate_journal(database)
    if known or fresh:
        _screen(store, source)


def drop_source(store: OriginalStore, source: str) -> None:
    if store.has(source):
        with store.changing() as database:
            store.drop("source = ?", source)
            database.execute("DELETE FROM documents WHERE source = ?", (source,))
            database.execute("DELETE FROM sources WHERE name = ?", (source,))
        with store.alone() as database:
            compact(database)


def originals_of(
    store: OriginalStore, source: str, condition: str = "true", after: int = 0
) -> Iterator[Original]:
    """A source's originals that meet a condition in SQL, without any that are added meanwhile."""
    last = store.rows("SELECT coalesce(max(number), 0) FROM originals")
    for start in range(after, last[0][0] if last else 0, _AT_ONCE):
        span = "number > ? AND number <= ? AND +source = ?"
        end = min(start + _AT_ONCE, last[0][0])
        yield from store.find(f"{span} AND {condition}", start, end, source)


def _mark(
    store: OriginalStore, source: str, manifest: Path, erased: dict[str, int], since: float
) -> None:
    untraced = [id for id in erased if not store.rows("SELECT 1 FROM documents WHERE id = ?", id)]
    entries = []
    if untraced and manifest.exists():
        with suppress(sqlite3.DatabaseError), closing(Manifest(manifest)) as opened:
            entries = [one for one in map(opened.entry, untraced) if one and one.url]
    if not entries and len(untraced) == len(erased):
        return
    with store.changing() as database:
        # These were harvested before originals were kept, and have not been read since.
        for entry in entries:
            if entry.listed:
                note_erased_row(store, source, entry.id, entry.volume or "", entry.item)
            else:
                store.drop("source = ? AND volume = ? AND document = ''", source, entry.volume)
        for id, level in erased.items():
            statement = "UPDATE documents SET erased = ? WHERE id IN (?, ?)"
            database.execute(statement, (level, id, SET_ASIDE + id))
        _drop_own(store, erased)
        # A run that has only met an erased author again need not rewrite the whole file.
        query = "SELECT 1 FROM documents WHERE id = ? AND time < ?"
        is_old = any(store.rows(query, id, since) for id in erased)
        statement = "UPDATE sources SET screened = 0, is_compact = is_compact AND ? WHERE name = ?"
        database.execute(statement, (not is_old, source))


def _drop_own(store: OriginalStore, erased: dict[str, int]) -> None:
    for id, level in erased.items():
        store.drop("document = ? AND (? OR role != 'attachment')", id, level == WHOLLY)
        store.drop("document = ?", SET_ASIDE + id)


def _screen(store: OriginalStore, source: str) -> None:
    query = "SELECT screened, is_compact FROM sources WHERE name = ?"
    screened, is_compact = store.rows(query, source)[0]
    newest = "SELECT coalesce(max(number), 0) FROM originals"
    query = "SELECT 1 FROM originals WHERE number > ? AND +source = ? LIMIT 1"
    if is_compact and not store.rows(query, screened, source):
        return
    from harvester.originals.screening import UNCHANGED, ClosedDocument, PageScreen  # Needs lxml.

    query = "SELECT volume, urls, traces, erased FROM documents WHERE source = ? AND erased > 0"
    others = "SELECT urls, traces FROM documents WHERE source = ? AND erased = 0"
    screen = PageScreen(
        (
            ClosedDocument(volume, urls, Traces.unpack(traces), erased == WHOLLY)
            for volume, urls, traces, erased in store.rows(query, source)
        ),
        lambda: store.database.execute(others, (source,)),
    )
    with store.changing():
        _drop_own(store, store.erased_in(source))
    for one in originals_of(store, source, "role = 'page' AND status < 300", screened):
        if one.document and one.volume not in screen.volumes:
            continue
        try:
            with screen.screened(store, one) as left:
                if left is not UNCHANGED:
                    with store.changing():
                        store.drop("number = ?", one.number)
                        if left:
                            store.add(one, left)
        except OriginalLost:
            with store.changing():
                store.drop("number = ?", one.number)
    with store.alone() as database:
        # Deleted bytes are overwritten, but SQLite may have left copies where it moved them.
        if not is_compact:
            compact(database)
        is_clear = truncate_journal(database)
        statement = f"UPDATE sources SET screened = ({newest}), is_compact = ? WHERE name = ?"
        database.execute(statement, (is_clear, source))
