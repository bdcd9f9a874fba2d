"""Decides which scheduler leads, by conditional writes to the index's log.

A standby that loses sight of the leader logs a challenge, and takes over if that stands for a
lease. The leader may fetch only for a lease after it has cleared any challenge. So two never fetch
at once, whatever their clocks say, and a leader that is idle writes nothing.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from secrets import token_hex

from indexer_service.events import Operation, ShareValue, WriteRequest
from indexer_service.index import Index
from rendezvous_service.challenge import challenge
from sheaf.errors import SheafError, Unavailable

LEASE = 12
SILENCE = 3
"""Seconds without an answer from the leader, after which a standby challenges it."""
TICK = 1
log = logging.getLogger(__name__)


class SchedulerElection:
    def __init__(self, index: Index, group: str, url: str, token: str) -> None:
        self._index, self._token = index, token
        self._prefix = f"{group}/election/"
        self._leader, self._challenge = self._prefix + "leader", self._prefix + "challenge"
        self._name = f"{url} {token_hex(8)}"
        self._url = url
        self._leased_until = 0.0
        self._renewing = asyncio.Lock()
        self.leader_url = ""
        """The leader, while it is another scheduler that answers."""

    @property
    def fence(self) -> dict[str, str]:
        """As a write's `expected`, it has the write refused once another scheduler leads."""
        return {self._leader: self._name}

    async def is_founded(self) -> bool:
        return bool(await self._index.shared_values(self._prefix))

    async def found(self, operations: Sequence[Operation]) -> bool:
        """Begin the group with these shared values, unless another scheduler has been quicker."""
        leading = ShareValue(self._leader, self._name)
        return await self.write([*operations, leading], {self._leader: "unfounded"})

    async def win(self) -> None:
        """Stand by until this scheduler leads."""
        answered_at, standing = time.monotonic(), ("", 0.0)
        while True:
            with suppress(Unavailable):
                leader, challenged = await self._read()
                if leader == self._name:
                    self.leader_url = ""
                    return
                if challenged != standing[0]:
                    standing = challenged, time.monotonic()
                seen = {self._leader: leader, self._challenge: challenged}
                if not leader or (challenged and time.monotonic() - standing[1] > LEASE):
                    await self._set({self._leader: self._name, self._challenge: ""}, seen)
                    continue
                if await self._answers(leader.partition(" ")[0]):
                    answered_at = time.monotonic()
                elif not challenged and time.monotonic() - answered_at > SILENCE:
                    log.warning("The leading scheduler at %s does not answer.", leader.split()[0])
                    await self._set({self._challenge: token_hex(8)}, seen)
                    answered_at = time.monotonic() + LEASE
                    continue
            await asyncio.sleep(TICK)

    async def lose(self) -> None:
        """Clear each challenge, until another scheduler leads."""
        while True:
            with suppress(Unavailable):
                leader, challenged = await self._read()
                if leader != self._name:
                    return
                if challenged:
                    await self._renew()
            await asyncio.sleep(TICK)

    async def hold_lease(self) -> None:
        """Return once it is certain that no other scheduler fetches for the next seconds."""
        async with self._renewing:
            while self._leased_until - time.monotonic() < LEASE / 4:
                with suppress(Unavailable):
                    if await self._renew():
                        continue
                await asyncio.sleep(TICK)

    async def resign(self) -> None:
        """Let a standby take over at once. Call it only when nothing is fetched any more."""
        with suppress(SheafError, TimeoutError):
            async with asyncio.timeout(3):
                await self._set({self._leader: ""}, self.fence)

    async def write(self, operations: Sequence[Operation], expected: dict[str, str]) -> bool:
        write = WriteRequest(
            operation_id=token_hex(16), operations=[*operations], expected=expected
        )
        return "refused" not in (await self._index.write(write)).outcomes

    async def _renew(self) -> bool:
        began = time.monotonic()
        if is_leading := await self._set({self._challenge: ""}, self.fence):
            self._leased_until = began + LEASE
        return is_leading

    async def _set(self, values: Mapping[str, str], expected: dict[str, str]) -> bool:
        return await self.write([ShareValue(*pair) for pair in values.items()], expected)

    async def _read(self) -> tuple[str, str]:
        values = await self._index.shared_values(self._prefix)
        return values.get(self._leader, ""), values.get(self._challenge, "")

    async def _answers(self, url: str) -> bool:
        try:
            if url == self._url:  # This scheduler led before its restart.
                raise Unavailable
            await challenge(url, self._token)
        except Unavailable:
            url = ""
        self.leader_url = url
        return bool(url)
