"""A store as it was at one position, for building an index while its writer goes on."""

from collections.abc import Iterator
from pathlib import Path

from indexer_service.events import SourceRecord
from indexer_service.storage.store import DocumentStore, DocumentTotals, StoredRow, StoreState
from sheaf.errors import Unavailable

_PAGE = 500


class FrozenStore(DocumentStore):
    """A view of the store at one position. It needs no open transaction, as purges are paused."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.is_abandoned = False
        """Set from another thread, to end a build."""
        self.advance()

    def advance(self) -> None:
        with self.database as database:
            database.execute("BEGIN")
            self._frozen = super().state(), super().summary(), super().sources()

    def state(self) -> StoreState:
        return self._frozen[0]

    def latest_state(self) -> StoreState:
        return super().state()

    def summary(self) -> tuple[int, DocumentTotals]:
        return self._frozen[1]

    def sources(self) -> list[SourceRecord]:
        return self._frozen[2]

    def bodies_after(self, position: int) -> Iterator[StoredRow]:
        for rows in self.rows_after(position, _PAGE):
            yield from sorted(self.bodies(rows))

    def retired_after(self, position: int) -> list[int]:
        query = "SELECT row FROM documents WHERE retired > ? AND retired <= ?"
        return [row for (row,) in self.database.execute(query, (position, self.state().position))]

    def rows_after(self, position: int, size: int) -> Iterator[list[int]]:
        """Pages of the rows that were written after `position` and are live in this view."""
        execute = self.database.execute
        first = execute(
            "SELECT row FROM documents WHERE position > ? ORDER BY position, row LIMIT 1",
            (position,),
        ).fetchone()
        query = (
            "SELECT row FROM documents WHERE row >= :start AND +position <= :frozen "
            "AND coalesce(retired > :frozen, true) ORDER BY row LIMIT :size"
        )
        values = {"start": first and first[0], "frozen": self.state().position, "size": size}
        while rows := [row for (row,) in execute(query, values)]:
            if self.is_abandoned:
                raise Unavailable("The reindex was stopped.")
            yield rows
            values["start"] = rows[-1] + 1
