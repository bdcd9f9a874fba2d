"""Several rendezvous as one. They know nothing of each other: every indexer registers with each."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from rendezvous_service.client import RendezvousClient
from rendezvous_service.contact import Contact, Lease
from sheaf.errors import NotFound, SheafError, Unavailable

T = TypeVar("T")
_GRACE = 0.5
"""Seconds that the others get once one rendezvous has answered, so a dead one delays little."""


class RendezvousGroup(RendezvousClient):
    def __init__(self, token: str, urls: Sequence[str]) -> None:
        super().__init__(token, urls[0])
        self._members = [RendezvousClient(token, url) for url in urls]

    @property
    def members(self) -> Sequence[RendezvousClient]:
        return self._members

    async def close(self) -> None:
        for member in self._members:
            await member.close()
        await super().close()

    async def contacts(self) -> list[Contact]:
        answers = await self._ask_each(RendezvousClient.contacts)
        leases = _united([Lease(contact, 0) for answer in answers for contact in answer])
        return [lease.contact for lease in leases]

    async def leases(self) -> list[Lease]:
        answers = await self._ask_each(RendezvousClient.leases)
        return _united([lease for answer in answers for lease in answer])

    async def retire(self, url: str) -> None:
        retiring = (member.retire(url) for member in self._members)
        errors = await asyncio.gather(*retiring, return_exceptions=True)
        for error in filter(None, errors):
            if isinstance(error, Unavailable):
                raise Unavailable(f"{error} Retire the indexer again once that one is back.")
            if all(errors) or not isinstance(error, NotFound):
                raise error

    async def _ask_each(self, question: Callable[[RendezvousClient], Awaitable[T]]) -> list[T]:
        asked = [asyncio.ensure_future(question(member)) for member in self._members]
        errors: list[SheafError] = []
        try:
            for answer in asyncio.as_completed(asked):
                try:
                    await answer
                except SheafError as error:
                    errors.append(error)
                else:
                    done, _ = await asyncio.wait(asked, timeout=_GRACE)
                    return [one.result() for one in done if not one.exception()]
        finally:
            for one in asked:
                one.cancel()
            await asyncio.gather(*asked, return_exceptions=True)
        raise type(errors[0])(" ".join(map(str, errors)))


def _united(leases: list[Lease]) -> list[Lease]:
    """One lease for each server. An index is absent only if no rendezvous lists it as alive."""
    alive = [one for one in leases if not one.contact.is_absent]
    present = {one.contact.index for one in alive}
    absent = [one for one in leases if one.contact.index not in present]
    return [*{(one.contact.server, one.contact.index): one for one in absent + alive}.values()]
