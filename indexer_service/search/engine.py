"""What is asked of a search engine: a projection of the store that can always be rebuilt."""

from collections.abc import Sequence
from typing import Protocol

from indexer_service.search.visibility import Restriction
from indexer_service.store import Store


class Engine(Protocol):
    @property
    def position(self) -> int:
        """The log position that searches reflect."""

    def is_level(self, store: Store) -> bool: ...

    def catch_up(self, store: Store) -> None:
        """Make all that the store holds searchable. Only the store's writer calls this."""

    def rebuild(self, store: Store) -> None:
        """Start again from the store, leaving no word of a removed document behind."""

    def find(
        self, words: Sequence[str], restriction: Restriction | None, limit: int | None, offset: int
    ) -> tuple[int, list[int]]:
        """How many documents hold all the words, and the best ones' rows."""

    def close(self) -> None:
        """Stop writing. Searches still work."""
