"""What the tools read: an index in this process or a server's REST API, as one viewer."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar
from urllib.parse import quote

from msgspec.structs import asdict

from indexer_service.search.listings import LogExtract
from indexer_service.search.model import (
    CountRequest,
    DocumentThread,
    FoundDocument,
    MatchCounts,
    SearchRequest,
    SearchResults,
    SourceSummary,
)
from indexer_service.search.searcher import Searcher
from indexer_service.search.visibility import Viewer
from sheaf.client import ServerClient
from sheaf.document import Document

T = TypeVar("T")


class ReadableArchive(Protocol):
    @property
    def url(self) -> str:
        """The address of the site that has the documents' pages. Empty without a server."""

    async def search(self, search: SearchRequest) -> SearchResults: ...

    async def count(self, asked: CountRequest) -> MatchCounts: ...

    async def document(self, id: str) -> Document: ...

    async def conversation(self, id: str) -> LogExtract: ...

    async def thread(self, id: str, offset: int, limit: int) -> DocumentThread: ...

    async def sources(self) -> list[SourceSummary]: ...

    async def run(self, work: Callable[[], T]) -> T:
        """Do slow work off the event loop."""


@dataclass
class LocalArchive:
    searcher: Searcher
    viewer: Viewer
    url: str = ""

    async def search(self, search: SearchRequest) -> SearchResults:
        return await self.searcher.search(search, self.viewer)

    async def count(self, asked: CountRequest) -> MatchCounts:
        return await self.searcher.count(asked, self.viewer)

    async def conversation(self, id: str) -> LogExtract:
        return await self.searcher.conversation(id, self.viewer)

    async def document(self, id: str) -> Document:
        return (await self.searcher.document(id, self.viewer)).document

    async def thread(self, id: str, offset: int, limit: int) -> DocumentThread:
        return await self.searcher.thread(id, self.viewer, offset, limit)

    async def sources(self) -> list[SourceSummary]:
        return await self.searcher.sources(self.viewer)

    async def run(self, work: Callable[[], T]) -> T:
        return await self.searcher.run(self.viewer, work)


@dataclass
class RemoteArchive:
    client: ServerClient

    @property
    def url(self) -> str:
        return self.client.url

    async def search(self, search: SearchRequest) -> SearchResults:
        return await self.client.call("GET", "/v1/search", SearchResults, **asdict(search))

    async def count(self, asked: CountRequest) -> MatchCounts:
        return await self.client.call("GET", "/v1/count", MatchCounts, **asdict(asked))

    async def conversation(self, id: str) -> LogExtract:
        return await self.client.call("GET", f"/v1/conversations/{quote(id, safe='')}", LogExtract)

    async def document(self, id: str) -> Document:
        path = f"/v1/documents/{quote(id, safe='')}"
        return (await self.client.call("GET", path, FoundDocument)).document

    async def thread(self, id: str, offset: int, limit: int) -> DocumentThread:
        path = f"/v1/threads/{quote(id, safe='')}"
        return await self.client.call("GET", path, DocumentThread, offset=offset, limit=limit)

    async def sources(self) -> list[SourceSummary]:
        return await self.client.call("GET", "/v1/sources", list[SourceSummary])

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)
