"""Reads one OAI-PMH list to its end, recovering from expired and looping resumption tokens."""

import asyncio
from collections.abc import AsyncIterator
from urllib.parse import quote

from msgspec import Struct

from harvester.spider import Rejected
from harvester.spiders.catalogues.endpoint import answer_to, with_query
from harvester.spiders.catalogues.oai_protocol import ERROR, OaiItem, OaiResponse, answer_in
from harvester.visit import Denied, Disallowed, FetchFailed, HostDown, Request, Unanswered, Visit

MAX_IDLE_PAGES = 100
"""A list is given up after this many pages in a row with a token but no new record."""
MAX_RESTARTS = 2
_DAY = len("2004-03-27")


class ListPosition(Struct):
    """How far a list has been read. Saved, so that the next run can continue there."""

    start: str = ""
    """The list's `from`."""
    token: str = ""
    is_ordered: bool = True
    """Whether the datestamps have only risen so far."""
    latest: str = ""
    before: int = 0
    """The records read whose datestamp is earlier than `latest`."""
    count: int = 0

    def pass_over(self, item: OaiItem) -> None:
        if item.datestamp > self.latest:
            self.latest, self.before = item.datestamp, self.count
        elif item.datestamp < self.latest and not item.is_broken:
            self.is_ordered = False
        self.count += 1


class _TokenExpired(Exception):
    pass


class OaiRepository:
    def __init__(self, url: str, prefix: str, visit: Visit) -> None:
        self._url, self._prefix, self.visit = url, prefix, visit
        self._spelling = 0

    async def ask(self, verb: str, parameters: dict[str, str] | None = None) -> OaiResponse:
        asked = {} if parameters is None else {"metadataPrefix": self._prefix, **parameters}
        return await self._get(with_query(self._url, {"verb": verb, **asked}), verb)

    async def has_seconds(self) -> bool:
        """Whether the server takes times in seconds. If Identify fails, days are safe."""
        try:
            return (await self.ask("Identify")).has_seconds
        except (HostDown, Unanswered):
            raise
        except (FetchFailed, Rejected):
            return False

    async def resume(self, verb: str, token: str) -> OaiResponse:
        """Fetch a token's page: by the standard URL, then by those that some servers need."""
        base = with_query(self._url, {"verb": verb})
        proper = with_query(base, {"resumptionToken": token})
        spellings = [
            proper,
            f"{base}&resumptionToken={quote(token, safe='%')}",  # Already percent-encoded.
            with_query(proper, {"metadataPrefix": self._prefix}),  # pycsw 2
        ]
        reason = ""
        for url in dict.fromkeys([spellings[self._spelling], *spellings]):
            if url == spellings[2] and self._spelling != 2 and reason != "badArgument":
                continue
            try:
                answer = await self._get(url, verb)
            except (HostDown, Unanswered, Denied, Disallowed):
                raise
            except FetchFailed as error:
                reason = str(error).rstrip(".")
                continue
            if answer.error in ("", "noRecordsMatch"):
                self._spelling = spellings.index(url)
                return answer
            reason = answer.error
        raise _TokenExpired(reason)

    async def _get(self, url: str, verb: str) -> OaiResponse:
        page = await answer_to(Request(url), self.visit, ERROR)
        return await asyncio.to_thread(answer_in, page, verb)


class RecordList:
    def __init__(self, repository: OaiRepository, set_spec: str, place: ListPosition) -> None:
        self._repository, self._set = repository, set_spec
        self.place = place
        self.is_whole = not (place.start or place.token)
        self.is_short = False
        """Whether the list had fewer records than the server announced."""
        self._start, self._is_resumed = place.start, bool(place.token)
        self._seen: set[str] = set()
        self._size: int | None = None

    async def pages(self) -> AsyncIterator[OaiResponse]:
        """Yield the list's pages. `place` has already moved past each page that is yielded."""
        restarts = 0
        while True:
            try:
                async for answer in self._follow():
                    yield answer
                return
            except _TokenExpired as error:
                leaps = await self._is_covered_to_latest()
                self.place = ListPosition(self.place.latest if leaps else self.place.start)
                restarts += not leaps
                if restarts > MAX_RESTARTS:
                    raise Rejected(
                        f"The server keeps refusing its own resumption tokens ({error}).",
                        "unretrievable",
                    ) from None

    @property
    def shortfall(self) -> str:
        return f"The server announced {self._size} records but sent {len(self._seen)}"

    async def omitted(self) -> list[OaiItem] | None:
        """The headers that ListIdentifiers has beyond a short list, or None if it will not say.

        They tell a wrong `completeListSize`, which is common, from a list that ended too early.
        """
        if not self.is_short or self._is_resumed:
            return []
        headers: dict[str, OaiItem] = {}
        try:
            answer = await self._begin("ListIdentifiers", self._start)
            while not answer.error:
                known = len(headers)
                headers |= {one.identifier: one for one in answer.items}
                if not answer.token or answer.token == "0":
                    return [one for id, one in headers.items() if id not in self._seen]
                if len(headers) == known:
                    break
                answer = await self._repository.resume("ListIdentifiers", answer.token)
        except (HostDown, Unanswered):
            raise
        except (FetchFailed, Rejected, _TokenExpired):
            pass
        return None

    async def _follow(self) -> AsyncIterator[OaiResponse]:
        tokens: set[str] = set()
        met: set[str] = set()
        idle, answer = 0, await self._first()
        while not answer.error:
            known = len(met)
            for item in answer.items:
                if item.identifier not in met:
                    met.add(item.identifier)
                    self.place.pass_over(item)
            self._seen.update(item.identifier for item in answer.items)
            self._size = self._size or answer.size
            self._repository.visit.announced = self._size or 0
            self.is_short = len(self._seen) < (self._size or 0)
            idle = 0 if len(met) > known else idle + 1
            # pycsw 2 ends a list with the token 0.
            is_last = not answer.token or (answer.token == "0" and self._size is not None)
            is_loop = answer.token in tokens or (idle >= MAX_IDLE_PAGES and bool(answer.items))
            self.place.token = "" if is_last or is_loop else answer.token
            if is_last or is_loop or idle >= MAX_IDLE_PAGES:
                yield answer
                if is_last:
                    return
                raise Rejected(
                    "The server's resumption tokens go round in a loop.", "unretrievable"
                )
            tokens.add(answer.token)
            # The server prepares the next page while this one is indexed.
            following = asyncio.create_task(self._repository.resume("ListRecords", answer.token))
            following.add_done_callback(lambda done: done.cancelled() or done.exception())
            try:
                yield answer
                answer = await following
            finally:
                following.cancel()
        self._end_on(answer)
        yield answer

    def _end_on(self, answer: OaiResponse) -> None:
        if answer.error != "noRecordsMatch":
            raise Rejected(
                f"The server answered {answer.error}: {answer.message}.", "unretrievable"
            )
        # Servers also say this when their database is away, so it proves no absence.
        self.is_whole = False
        if self.place.token and self.place.count < (answer.size or self._size or 0):
            raise _TokenExpired(answer.error)

    async def _first(self) -> OaiResponse:
        if self.place.token:
            try:
                answer = await self._repository.resume("ListRecords", self.place.token)
            except (Rejected, Unanswered) as error:
                raise _TokenExpired(str(error).rstrip(".")) from None
            if answer.error:
                raise _TokenExpired(answer.error)
            return answer
        self.place = ListPosition(self.place.start)
        answer = await self._begin("ListRecords", self.place.start)
        if answer.error == "badArgument" and len(self.place.start) > _DAY:
            self.place.start = self.place.start[:_DAY]  # Every server must take days.
            answer = await self._begin("ListRecords", self.place.start)
        return answer

    async def _begin(self, verb: str, start: str, until: str = "") -> OaiResponse:
        if start and until and len(start) != len(until):
            start, until = start[:_DAY], until[:_DAY]
        return await self._repository.ask(verb, {"set": self._set, "from": start, "until": until})

    async def _is_covered_to_latest(self) -> bool:
        """Whether all records older than `place.latest` were read, so a restart can skip them."""
        place, earlier = self.place, set[str]()
        if not (place.is_ordered and place.before):
            return False
        try:
            answer = await self._begin("ListIdentifiers", place.start, place.latest)
            for _ in range(place.count + MAX_IDLE_PAGES):
                earlier.update(
                    one.identifier
                    for one in answer.items
                    if place.start <= one.datestamp < place.latest
                )
                if answer.error or len(earlier) > place.before:
                    return False
                if not answer.token:
                    return True
                answer = await self._repository.resume("ListIdentifiers", answer.token)
        except _TokenExpired:
            self.is_whole = False
            return True  # No token lasts, so the order is all there is to go by.
        except HostDown:
            raise
        except (FetchFailed, Rejected):
            pass
        return False
