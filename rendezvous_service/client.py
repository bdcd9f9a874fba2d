"""The client of a rendezvous, which is at a given URL or is found by multicast."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rendezvous_service import multicast
from rendezvous_service.challenge import UntrustedServer, challenge
from rendezvous_service.contact import (
    CONTACTS_PATH,
    LEASE_HEADER,
    RENEWAL,
    UPTIME_HEADER,
    Contact,
    Lease,
)
from rendezvous_service.leases import LeaseTable
from sheaf import wire
from sheaf.client import ServerClient
from sheaf.errors import BadInput, Conflict, NotFound, SheafError, Unavailable
from sheaf.tokens import fingerprint

_LISTENING = 0.5
_MAX_ANSWERS = 32
_WARM_UP = 2 * RENEWAL + _LISTENING
"""Seconds after its start in which a rendezvous may not have heard from every member."""
_ANSWER = re.compile(rf"(https?://[!-~]{{1,500}}){CONTACTS_PATH}")
log = logging.getLogger(__name__)


class RendezvousClient:
    def __init__(self, token: str, where: str | multicast.MulticastGroup) -> None:
        self.token = token
        self._where = where
        self._client: ServerClient | None = None
        self._finding: asyncio.Task[None] | None = None
        self._was_found = False
        if isinstance(where, str):
            url = where.rstrip("/").removesuffix(CONTACTS_PATH)
            self._client = ServerClient(url, token, timeout=5)

    @property
    def is_expected(self) -> bool:
        """Whether a rendezvous is known to exist: its URL was given, or it was found before."""
        return self._was_found or isinstance(self._where, str)

    @property
    def members(self) -> Sequence["RendezvousClient"]:
        """Each rendezvous that an indexer must register with."""
        return [self]

    async def close(self) -> None:
        if self._finding:
            self._finding.cancel()
            await asyncio.gather(self._finding, return_exceptions=True)
        if self._client:
            await self._client.close()

    async def contacts(self) -> list[Contact]:
        """All contacts, absent ones too. After a restart, wait until members have registered."""
        body, headers = await self._call("GET", CONTACTS_PATH, absent=True)
        if (early := _WARM_UP - float(headers.get(UPTIME_HEADER, _WARM_UP))) > 0:
            await asyncio.sleep(early)
            body, _ = await self._call("GET", CONTACTS_PATH, absent=True)
        return wire.decode(body, list[Contact])

    async def leases(self) -> list[Lease]:
        return wire.decode((await self._call("GET", "/v1/leases", absent=True))[0], list[Lease])

    async def retire(self, url: str) -> None:
        await self._call("DELETE", "/v1/leases", url=url)

    async def register(self, id: str, contact: Contact) -> float:
        """Register a contact, replacing any with this id. Return the lease in seconds."""
        path = f"{CONTACTS_PATH}/{id}"
        try:
            _, headers = await self._call("POST", path, contact)
        except Conflict:
            await self.deregister(id)
            _, headers = await self._call("POST", path, contact)
        return float(headers.get(LEASE_HEADER, 3 * RENEWAL))

    async def renew(self, id: str) -> None:
        await self._call("PUT", f"{CONTACTS_PATH}/{id}")

    async def deregister(self, id: str, *, returning: bool = False) -> None:
        with suppress(NotFound):
            await self._call("DELETE", f"{CONTACTS_PATH}/{id}", returning=returning)

    async def _call(
        self, method: str, path: str, body: Any = None, **query: Any
    ) -> tuple[bytes, Mapping[str, str]]:
        client = await self._found()
        try:
            async with client.open(method, path, body, **query) as response:
                return await response.read(), response.headers
        except Unavailable:
            # Discover again: the next server at that address must pass its own challenge.
            if client is self._client and not isinstance(self._where, str):
                self._client = None
                await client.close()
            raise
        except NotFound:
            if method in ("PUT", "DELETE"):
                raise
            raise BadInput(f"The server at {client.url} is not a rendezvous.") from None

    async def _found(self) -> ServerClient:
        """The client, after discovery if needed. Concurrent callers share one discovery."""
        while not self._client:
            if not self._finding or self._finding.done():
                self._finding = asyncio.create_task(self._find())
            await asyncio.shield(self._finding)
        return self._client

    async def _find(self) -> None:
        assert not isinstance(self._where, str)
        self._client = ServerClient(await discover(self._where, self.token), self.token, timeout=5)
        self._was_found = True


class HostedRendezvous(RendezvousClient):
    """The rendezvous inside `sheaf up`. It is used only while it lists another indexer."""

    def __init__(self, token: str, url: str, leases: LeaseTable) -> None:
        super().__init__(token, url)
        self._leases = leases

    @property
    def is_expected(self) -> bool:
        return len(self._leases.current(absent=True)) > 1

    async def contacts(self) -> list[Contact]:
        return [lease.contact for lease in await self.leases()]

    async def leases(self) -> list[Lease]:
        return self._leases.current(absent=True)


async def discover(group: multicast.MulticastGroup, token: str) -> str:
    """The URL of the first server that answers the multicast and passes the challenge."""
    found: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    trials: dict[str, asyncio.Task[None]] = {}
    failures: list[Unavailable] = []

    async def try_challenge(url: str) -> None:
        try:
            await challenge(url, token)
        except Unavailable as error:
            failures.append(error)
        else:
            if not found.done():
                found.set_result(url)

    def heard(answer: str) -> None:
        match = _ANSWER.fullmatch(answer)
        if match and match[1] not in trials and len(trials) < _MAX_ANSWERS:
            trials[match[1]] = asyncio.create_task(try_challenge(match[1]))

    try:
        async with multicast.asking(group, heard):
            await asyncio.wait([found], timeout=_LISTENING)
        for trial in asyncio.as_completed([] if found.done() else trials.values()):
            await trial
            if found.done():
                break
    finally:
        for task in trials.values():
            task.cancel()
    if found.done():
        return found.result()
    untrusted = (error for error in failures if isinstance(error, UntrustedServer))
    raise next(untrusted, Unavailable(f"No rendezvous answers on {group} from {group.interface}."))


class Membership:
    """Keeps an indexer registered with the rendezvous for as long as it runs."""

    def __init__(self, rendezvous: RendezvousClient, contact: Contact) -> None:
        self._rendezvous = rendezvous
        self._contact = contact
        self._id = fingerprint(contact.server)[:32]
        self._lease: float | None = None
        self._error = ""

    async def keep(self, will_be_missed: Callable[[], bool]) -> None:
        """Register and renew until cancelled, and then deregister."""
        try:
            while True:
                await self._renew_or_warn()
                await asyncio.sleep(min(RENEWAL, self._lease / 3) if self._lease else RENEWAL / 2)
        finally:
            if self._lease:
                with suppress(SheafError, TimeoutError):
                    async with asyncio.timeout(2):
                        await self._rendezvous.deregister(self._id, returning=will_be_missed())

    async def _renew_or_warn(self) -> None:
        try:
            await self._renew()
            self._error = ""
        except SheafError as error:
            matters = self._rendezvous.is_expected or isinstance(error, UntrustedServer)
            if matters and not self._error:
                self._error = str(error)
                log.warning("%s This indexer keeps trying to register.", error)

    async def _renew(self) -> None:
        if self._lease:
            with suppress(NotFound):
                return await self._rendezvous.renew(self._id)
        self._lease = await self._rendezvous.register(self._id, self._contact)
        return log.info("Registered with the rendezvous as %s.", self._contact.url)
