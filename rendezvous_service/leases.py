"""The contact list. It lives in memory, since its members fill it again within a second."""

import time
from collections.abc import Callable

from rendezvous_service.contact import ABSENT, Contact, Lease
from rendezvous_service.known_indexes import KnownIndexes
from sheaf.errors import Conflict, NotFound, TooLarge

MAX_CONTACTS = 1000


class LeaseTable:
    """The registered contacts, each of which expires unless its lease is renewed."""

    def __init__(
        self,
        seconds: float,
        clock: Callable[[], float] = time.monotonic,
        host: Contact | None = None,
        known_indexes: KnownIndexes | None = None,
    ) -> None:
        """`host` is an indexer in the same process, which needs no lease."""
        self.seconds = seconds
        self._hosted = [Lease(host, seconds)] if host else []
        self._known_indexes = known_indexes or KnownIndexes()
        self._clock = clock
        self._started = clock()
        self._held: dict[str, tuple[Contact, float]] = {}

    @property
    def uptime(self) -> float:
        return self._clock() - self._started

    def current(self, *, absent: bool = False) -> list[Lease]:
        """The live leases. With `absent`, also the last contact of each index that has none."""
        now = self._expire()
        leases = self._hosted + [Lease(contact, end - now) for contact, end in self._held.values()]
        present = {lease.contact.index for lease in leases}
        return leases + [
            Lease(Contact(one.url, {**one.attributes, ABSENT: True}), 0)
            for one in self._known_indexes.contacts
            if absent and one.index not in present
        ]

    def register(self, id: str, contact: Contact) -> None:
        now = self._expire()
        if id in self._held:
            self.renew(id)
            raise Conflict("A contact with that id is registered; its lease has been renewed.")
        if len(self.current(absent=True)) >= MAX_CONTACTS:
            raise TooLarge(f"The list is full: it holds at most {MAX_CONTACTS} contacts.")
        self._held[id] = contact, now + self.seconds
        self._known_indexes.enter(contact)

    def renew(self, id: str) -> None:
        self._held[id] = self._find(id), self._clock() + self.seconds

    def deregister(self, id: str, *, returning: bool = False) -> None:
        contact = self._find(id)
        del self._held[id]
        if not returning:
            self._known_indexes.remove(contact.server)
            for other, _ in self._held.values():
                if other.index == contact.index:
                    self._known_indexes.enter(other)

    def retire(self, server: str) -> None:
        leases = self.current(absent=True)
        if not any(one.contact.is_absent and one.contact.server == server for one in leases):
            raise NotFound("No absent indexer has that URL: `sheaf replicas` shows them.")
        self._known_indexes.remove(server)

    def _find(self, id: str) -> Contact:
        self._expire()
        if id not in self._held:
            raise NotFound("No contact has that id.")
        return self._held[id][0]

    def _expire(self) -> float:
        now = self._clock()
        self._held = {id: held for id, held in self._held.items() if held[1] > now}
        return now
