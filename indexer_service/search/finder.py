"""Answers queries for one viewer: the engine finds rows, the store supplies their documents."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence

from indexer_service.replica import Replica
from indexer_service.search.model import Format, Found, Hit, Results, Search, SourceSummary, Thread
from indexer_service.search.visibility import Viewer, restriction_for
from sheaf.document import Document

_PAGE = 500
_SNIPPET = 200


class Finder:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    async def search(self, search: Search, viewer: Viewer) -> Results:
        words = search.q.split()
        total, rows = await self._find(words, viewer, search.limit, search.offset)
        hits = [
            Hit(
                id=one.id,
                url=one.url,
                title=one.title,
                author=one.author,
                date=one.date,
                source=one.source,
                score=0,
                snippet=_snippet(one.text, words) if search.snippets else None,
            )
            async for one in self._documents(rows)
        ]
        return Results(total, hits)

    async def export(self, query: str, viewer: Viewer) -> AsyncIterator[Document]:
        _, rows = await self._find(query.split(), viewer)
        async for document in self._documents(sorted(rows)):
            yield document

    async def document(self, id: str, viewer: Viewer) -> Found:
        raise NotImplementedError

    async def message(self, message_id: str, viewer: Viewer) -> Found:
        raise NotImplementedError

    async def thread(self, id: str, viewer: Viewer) -> Thread:
        raise NotImplementedError

    async def sources(self, viewer: Viewer) -> list[SourceSummary]:
        raise NotImplementedError

    async def download(self, query: str, format: Format, viewer: Viewer) -> AsyncIterator[bytes]:
        raise NotImplementedError

    async def urls_with(self, typed: str, viewer: Viewer) -> list[str]:
        """Every URL whose keywords, title or text hold all the words, split on + and space."""
        if not (words := typed.replace("+", " ").split()):
            return []
        _, rows = await self._find(words, viewer)
        return list(dict.fromkeys([one.url async for one in self._documents(rows)]))

    async def _find(
        self, words: Sequence[str], viewer: Viewer, limit: int | None = None, offset: int = 0
    ) -> tuple[int, list[int]]:
        restriction = restriction_for(viewer, self._replica.store.sources())
        return await asyncio.to_thread(self._replica.engine.find, words, restriction, limit, offset)

    async def _documents(self, rows: list[int]) -> AsyncIterator[Document]:
        for start in range(0, len(rows), _PAGE):
            page = rows[start : start + _PAGE]
            found = await asyncio.to_thread(self._replica.store.by_rows, page)
            for row in page:
                if row in found:
                    yield found[row]


def _snippet(text: str, words: Sequence[str]) -> str:
    first = re.search("|".join(map(re.escape, words)), text, re.I)
    start = max(0, first.start() - _SNIPPET // 4) if first else 0
    return " ".join(text[start : start + _SNIPPET].split())
