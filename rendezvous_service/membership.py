"""Keeps an indexer registered with the rendezvous for as long as it runs."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from rendezvous_service.challenge import UntrustedServer
from rendezvous_service.client import RendezvousClient
from rendezvous_service.contact import RENEWAL, Contact
from sheaf.errors import NotFound, SheafError
from sheaf.tokens import fingerprint

log = logging.getLogger(__name__)


class Membership:
    def __init__(self, rendezvous: RendezvousClient, contact: Contact) -> None:
        self._rendezvous = rendezvous
        self._contact = contact
        self._id = fingerprint(contact.server)[:32]
        self._lease: float | None = None
        self._complaint = ""

    async def keep(self, will_be_missed: Callable[[], bool]) -> None:
        """Register and renew until cancelled, and then deregister."""
        try:
            while True:
                await self._renew_or_complain()
                await asyncio.sleep(min(RENEWAL, self._lease / 3) if self._lease else RENEWAL / 2)
        finally:
            if self._lease:
                with suppress(SheafError, TimeoutError):
                    async with asyncio.timeout(2):
                        await self._rendezvous.deregister(self._id, returning=will_be_missed())

    async def _renew_or_complain(self) -> None:
        try:
            await self._renew()
            self._complaint = ""
        except SheafError as error:
            matters = self._rendezvous.is_expected or isinstance(error, UntrustedServer)
            if matters and not self._complaint:
                self._complaint = str(error)
                log.warning("%s This indexer keeps trying to register.", error)

    async def _renew(self) -> None:
        if self._lease:
            with suppress(NotFound):
                return await self._rendezvous.renew(self._id)
        self._lease = await self._rendezvous.register(self._id, self._contact)
        return log.info("Registered with the rendezvous as %s.", self._contact.url)
