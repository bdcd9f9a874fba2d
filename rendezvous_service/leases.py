"""The contact list. It lives in memory, since its members fill it again within a second."""

import time
from collections.abc import Callable

from rendezvous_service.contact import Contact, Lease
from sheaf.errors import Conflict, NotFound, TooLarge

MAX_CONTACTS = 1000


class Leases:
    def __init__(
        self,
        seconds: float,
        clock: Callable[[], float] = time.monotonic,
        host: Contact | None = None,
    ) -> None:
        """`host` is an indexer in the same process, which needs no lease."""
        self.host = host
        self.seconds = seconds
        self._clock = clock
        self._started = clock()
        self._held: dict[str, tuple[Contact, float]] = {}

    @property
    def uptime(self) -> float:
        return self._clock() - self._started

    def current(self) -> list[Lease]:
        now = self._expire()
        leases = [Lease(contact, end - now) for contact, end in self._held.values()]
        return [Lease(self.host, self.seconds), *leases] if self.host else leases

    def register(self, id: str, contact: Contact) -> None:
        now = self._expire()
        if id in self._held:
            self._held[id] = self._held[id][0], now + self.seconds
            raise Conflict("A contact with that id is registered; its lease has been renewed.")
        if len(self._held) >= MAX_CONTACTS:
            raise TooLarge(f"The list is full: it holds at most {MAX_CONTACTS} contacts.")
        self._held[id] = contact, now + self.seconds

    def renew(self, id: str) -> None:
        contact = self._find(id)
        self._held[id] = contact, self._clock() + self.seconds

    def deregister(self, id: str) -> None:
        self._find(id)
        del self._held[id]

    def _find(self, id: str) -> Contact:
        self._expire()
        if id not in self._held:
            raise NotFound("No contact has that id.")
        return self._held[id][0]

    def _expire(self) -> float:
        now = self._clock()
        self._held = {id: held for id, held in self._held.items() if held[1] > now}
        return now
