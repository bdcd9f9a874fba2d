"""What a request covers: the server's own index, or with --all-indexes every listed one."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar, cast

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from msgspec import json, structs
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indexer_service.cluster import merging
from indexer_service.cluster.directory import IndexDirectory, Indexes, absence_of
from indexer_service.remote import RemoteIndex
from indexer_service.search.counts import summed_counts
from indexer_service.search.model import (
    MAX_ROWS,
    CountRequest,
    MatchCounts,
    SearchRequest,
    SearchResults,
    SourceSummary,
)
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.relay import as_client_of, relayed
from sheaf.client import ServerClient
from sheaf.errors import NotFound, SheafError, Unavailable
from sheaf.server import app as web

T = TypeVar("T")
_OF_ONE_INDEX = re.compile(
    r"/go$|(/v1)?/(documents|messages|threads|days|conversations"
    r"|sources|originals|citations|attachments)/."
)
"""The paths that show one document or source, which any index may have."""


class AllIndexes:
    """The part of an app whose searches and pages cover every index."""

    def __init__(self, directory: IndexDirectory) -> None:
        self.directory = directory


class RequestCoverage:
    """The indexes that answer one request, each for the request's own viewer."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._index, self._viewer = index_of(request), viewer_of(request)
        part = None if self._viewer.is_relayed else web.app_of(request).optional_part(AllIndexes)
        self._directory = part.directory if part else None
        self._listed: Indexes = {}
        self._is_list_missing = False
        self._missed: dict[str, Unavailable] = {}

    @property
    def notices(self) -> list[str]:
        """A sentence for each index that could not be asked. Visitors learn no addresses."""
        notices = [
            f"The index {name} is out of reach, so its documents are left out."
            + f" {error}" * self._viewer.is_owner
            for name, error in self._missed.items()
        ]
        unlisted = "The rendezvous is out of reach, so other indexes may be left out."
        return notices + [unlisted] * self._is_list_missing

    async def search_as_json(self, search: SearchRequest) -> bytes:
        if self._directory:
            return json.encode(await self.search(search))
        return await self._index.searcher.search_as_json(search, self._viewer)

    async def search(self, search: SearchRequest) -> SearchResults:
        searcher = self._index.searcher
        if others := await self._others():
            own = partial(searcher.search, viewer=replace(self._viewer, is_relayed=True))
            indexes: dict[str, merging.Search] = {self._index.name: own}
            indexes |= {name: partial(self._search_in, name) for name in others}
            results = await merging.search_all(search, indexes, self._missed)
            for hit in () if self._viewer.is_owner else results.hits:
                hit.score = 0
        else:
            results = await searcher.search(search, self._viewer)
        if notices := self.notices:
            return structs.replace(
                results, hints=notices + results.hints, unreachable=sorted(self._missed)
            )
        return results

    async def sources(self) -> list[SourceSummary]:
        own = await self._index.searcher.sources(self._viewer)
        asked = {
            name: self._ask(name, lambda one: one.call("GET", "/v1/sources", list[SourceSummary]))
            for name in await self._others()
        }
        theirs = (await merging.answers(asked, self._missed)).values()
        return sorted(chain(own, *theirs), key=lambda source: source.name)

    async def export(self, own: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """An export of one index after the other. It is refused if one is out of reach."""
        others = await self._others()
        asked = {
            name: self._ask(name, lambda one: one.call("GET", "/healthz", dict)) for name in others
        }
        await merging.answers(asked, self._missed)
        self._require_all()
        parts = [own, *map(self._export_of, others)]
        async for chunk in merging.joined_export(parts, self._request.query_params.get("format")):
            yield chunk

    async def _export_of(self, name: str) -> AsyncIterator[bytes]:
        response = await self._relay(name)
        if not isinstance(response, StreamingResponse):
            raise Unavailable(f"The index {name} answered {response.status_code}.")
        async for chunk in cast(AsyncIterator[bytes], response.body_iterator):
            yield chunk

    async def count(self, asked: CountRequest) -> MatchCounts:
        """Counts over every index. It is refused if one is out of reach."""
        others, searcher = await self._others(), self._index.searcher
        whole = structs.replace(asked, offset=0, limit=MAX_ROWS) if others else asked
        own = await searcher.count(whole, self._viewer)
        theirs = {
            name: self._ask(name, lambda one: RemoteIndex(one).count(whole)) for name in others
        }
        parts = (await merging.answers(theirs, self._missed)).values()
        self._require_all()
        return summed_counts(asked, [own, *parts]) if others else own

    async def elsewhere(self) -> Response | None:
        """The answer of the first other index that has what the request names."""
        for name in await self._others():
            try:
                if (response := await self._relay(name)).status_code != NotFound.status:
                    return response
            except Unavailable as error:
                self._missed[name] = error
        self._require_all()
        return None

    def _require_all(self) -> None:
        if notices := self.notices:
            raise Unavailable(" ".join(notices))

    async def _others(self) -> list[str]:
        if (directory := self._directory) and directory.rendezvous.is_expected:
            if not (directory.known or directory.error):  # The indexer keeps the list fresh.
                with suppress(SheafError):
                    await directory.current()
            self._listed = directory.known
            self._is_list_missing = bool(directory.error and not directory.known)
        return sorted(name for name in self._listed if name != self._index.name)

    async def _search_in(self, name: str, search: SearchRequest) -> SearchResults:
        return await self._ask(name, lambda client: RemoteIndex(client).search(search))

    async def _relay(self, name: str) -> Response:
        async def ask(client: ServerClient) -> Response:
            if (response := await relayed(self._request, client)).status_code == Unavailable.status:
                raise Unavailable("It answered 503.")
            return response

        return await self._ask(name, ask)

    async def _ask(self, name: str, question: Callable[[ServerClient], Awaitable[T]]) -> T:
        assert self._directory
        if not (alive := [one for one in self._listed[name] if not one.is_absent]):
            raise absence_of(self._listed[name][0])  # Asking would hold up every search.
        return await self._directory.ask(
            alive, lambda client: question(as_client_of(self._request, client))
        )


class OtherIndexesMiddleware:
    """Asks the other indexes for a document or a source that this one answers with 404."""

    def __init__(self, app: ASGIApp, refusal: Callable[[Request, SheafError], Response]) -> None:
        self._app, self._refusal = app, refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("GET", "HEAD") or not _OF_ONE_INDEX.match(scope["path"]):
            return await self._app(scope, receive, send)
        instead: Response | None = None

        async def unless_found_elsewhere(message: Message) -> None:
            nonlocal instead
            if message.get("status") == NotFound.status:
                try:
                    instead = await RequestCoverage(Request(scope)).elsewhere()
                except SheafError as error:
                    instead = self._refusal(Request(scope), error)
            if not instead:
                await send(message)

        await self._app(scope, receive, unless_found_elsewhere)
        return await instead(scope, receive, send) if instead else None
