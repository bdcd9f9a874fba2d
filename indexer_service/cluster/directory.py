"""Finds indexers through the rendezvous, and calls those that pass the challenge."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Self, TypeVar

from rendezvous_service.challenge import UntrustedServer, challenge
from rendezvous_service.client import RendezvousClient
from rendezvous_service.contact import RENEWAL, Contact
from sheaf.client import ServerClient
from sheaf.errors import SheafError, Unavailable
from sheaf.tokens import MEMBER_HEADER, member_proof

T = TypeVar("T")
Indexes = dict[str, list[Contact]]
_TRUSTED_FOR = 5
_HEARTBEAT = 2


class IndexDirectory:
    """The live replicas of each index, with a client for each and failover between them."""

    def __init__(self, rendezvous: RendezvousClient) -> None:
        self.rendezvous = rendezvous
        self.known: Indexes = {}
        """The indexes as the rendezvous last listed them."""
        self.error = ""
        """Why the last request to the rendezvous failed, if it did."""
        self._answering: set[str] = set()
        self._listed_at = -RENEWAL
        self._clients: dict[str, ServerClient] = {}
        self._proven_at: dict[str, float] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._clients.values():
            await client.close()
        await self.rendezvous.close()

    async def current(self) -> Indexes:
        try:
            contacts = await self.rendezvous.contacts()
        except SheafError as error:
            self.error = str(error)
            raise
        self.error = ""
        # A server that is listed twice counts once, under the index that it names.
        contacts.sort(key=lambda contact: ("index" in contact.attributes, not contact.is_absent))
        self.known = {}
        for contact in {contact.server: contact for contact in contacts}.values():
            self.known.setdefault(contact.index, []).append(contact)
        self._listed_at = time.monotonic()
        return self.known

    async def recent(self) -> Indexes:
        """The cached list of indexes, refreshed when stale unless the rendezvous is down."""
        if not self.known or time.monotonic() - self._listed_at > RENEWAL:
            try:
                await self.current()
            except Unavailable:
                if not self.known:
                    raise
                self._listed_at = time.monotonic() + _TRUSTED_FOR
        return self.known

    async def ask(
        self, replicas: Sequence[Contact], question: Callable[[ServerClient], Awaitable[T]]
    ) -> T:
        """Try the replicas in turn, starting with the last to answer, which has our writes."""
        replicas = random.sample(replicas, len(replicas))
        failures = []
        for replica in sorted(replicas, key=lambda one: one.server not in self._answering):
            try:
                answer = await self._ask_at(replica.server, question)
            except Unavailable as error:
                self._answering.discard(replica.server)
                failures.append(_explained(replica, error))
            else:
                self._answering.add(replica.server)
                return answer
        if not failures:
            raise Unavailable("The rendezvous lists no replica of the index.")
        untrusted = all(isinstance(one, UntrustedServer) for one in failures)
        raise (UntrustedServer if untrusted else Unavailable)(" ".join(map(str, failures)))

    async def _ask_at(self, url: str, question: Callable[[ServerClient], Awaitable[T]]) -> T:
        """Ask one server. Repeating the challenge meanwhile tells a slow server from a dead one."""
        if url not in self._proven_at or time.monotonic() - self._proven_at[url] > _TRUSTED_FOR:
            await self._prove(url)
        if url not in self._clients:
            token = self.rendezvous.token
            client = ServerClient(url, token, timeout=900)
            self._clients[url] = client.sending({MEMBER_HEADER: member_proof(token)})
        answer = asyncio.ensure_future(question(self._clients[url]))
        try:
            while not (await asyncio.wait([answer], timeout=_HEARTBEAT))[0]:
                await self._prove(url)
            return answer.result()
        except Unavailable:
            self._proven_at.pop(url, None)
            if answer.done():
                return answer.result()
            raise
        finally:
            answer.cancel()

    async def _prove(self, url: str) -> None:
        await challenge(url, self.rendezvous.token)
        self._proven_at[url] = time.monotonic()


def absence_of(replica: Contact) -> Unavailable:
    return Unavailable(
        f"The indexer at {replica.server} is absent: start it, or give up its documents with "
        f"`sheaf replicas --retire {replica.server}`."
    )


def _explained(replica: Contact, error: Unavailable) -> Unavailable:
    if replica.is_absent:
        return absence_of(replica)
    return error if replica.server in str(error) else Unavailable(f"{replica.server}: {error}")
