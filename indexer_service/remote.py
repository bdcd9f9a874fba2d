"""The index behind one indexer's URL."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import asdict

from indexer_service.events import (
    DropSource,
    ReaderAccount,
    RuleOperation,
    SourceRecord,
    WriteReceipt,
    WriteRequest,
)
from indexer_service.index import IndexStatus, SourceStatus
from indexer_service.rules import AffectedDocument, RulePlan, RuleRequest, RuleSet
from indexer_service.search.model import (
    CountRequest,
    Format,
    MatchCounts,
    SearchRequest,
    SearchResults,
)
from indexer_service.storage.redacted import Redactions
from sheaf.client import ServerClient
from sheaf.document import Document, unresolved
from sheaf.errors import Unavailable

_RETRY_PAUSES = (0.2, 1, 2, 4)


class RemoteIndex:
    def __init__(self, client: ServerClient) -> None:
        self._client = client

    async def write(self, write: WriteRequest) -> WriteReceipt:
        # These can take minutes on a large index, and a retry would only queue behind them.
        is_slow = any(isinstance(one, RuleOperation | DropSource) for one in write.operations)
        index = RemoteIndex(self._client.patient()) if is_slow else self
        for pause in _RETRY_PAUSES:
            try:
                return await index.write_once(write)
            except Unavailable:
                await asyncio.sleep(pause)
        return await index.write_once(write)

    async def write_once(self, write: WriteRequest) -> WriteReceipt:
        return await self._client.call("POST", "/v1/operations", WriteReceipt, write)

    async def status(self) -> IndexStatus:
        return await self._client.call("GET", "/v1/status", IndexStatus)

    async def source_status(self, source: str) -> SourceStatus:
        return await self._client.call("GET", "/v1/holding", SourceStatus, source=source)

    async def hashes(self, source: str) -> list[tuple[str, str]]:
        return await self._client.call("GET", "/v1/hashes", list[tuple[str, str]], source=source)

    async def documents(self, ids: Sequence[str]) -> list[Document]:
        return await self._client.call("POST", "/v1/lookup", list[Document], ids)

    async def readers(self) -> list[ReaderAccount]:
        return await self._client.call("GET", "/v1/readers", list[ReaderAccount])

    async def records(self) -> list[SourceRecord]:
        return await self._client.call("GET", "/v1/records", list[SourceRecord])

    async def shared_values(self, prefix: str) -> dict[str, str]:
        return await self._client.call("GET", "/v1/shared", dict[str, str], prefix=prefix)

    async def plan_rules(self, request: RuleRequest) -> RulePlan:
        return await self._client.patient().call("POST", "/v1/rules/plan", RulePlan, request)

    async def apply_rules(self, rules: RuleSet, *, dry_run: bool) -> list[AffectedDocument]:
        call = self._client.patient().call
        return await call("POST", "/v1/rules", list[AffectedDocument], rules, dry_run=dry_run)

    async def erased_counts(self) -> dict[str, int]:
        return await self._client.call("GET", "/v1/erased", dict[str, int])

    async def erased_ids(self, source: str) -> list[str]:
        return await self._client.call("GET", "/v1/erased/ids", list[str], source=source)

    async def redactions(self) -> Redactions:
        return await self._client.call("GET", "/v1/erased/parts", Redactions)

    async def search(self, search: SearchRequest) -> SearchResults:
        return await self._client.call("GET", "/v1/search", SearchResults, **asdict(search))

    async def count(self, asked: CountRequest) -> MatchCounts:
        return await self._client.call("GET", "/v1/count", MatchCounts, **asdict(asked))

    async def mailmap(self) -> str:
        return (await self._client.call("GET", "/v1/mailmap", dict[str, str]))["text"]

    async def export(self, query: str) -> AsyncIterator[Document]:
        async for document in self._client.lines("/v1/export", Document, q=query):
            yield unresolved(document)

    async def download(
        self, query: str, format: Format, *, threads: bool = False, lines: bool = False
    ) -> AsyncIterator[bytes]:
        asked = {"q": query, "format": format, "threads": int(threads), "lines": int(lines)}
        async with self._client.open("GET", "/v1/export", **asked) as response:
            async for chunk in response.content.iter_any():
                yield chunk
