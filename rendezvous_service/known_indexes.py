"""The indexes that have joined and not left, saved so that a missing one is noticed."""

import logging
from pathlib import Path
from typing import Literal

import msgspec

from rendezvous_service.contact import Contact
from sheaf.errors import SheafError
from sheaf.folder import write_atomically

log = logging.getLogger(__name__)


class _StoredIndexes(msgspec.Struct):
    contacts: list[Contact]
    format: Literal[1] = 1


class KnownIndexes:
    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.contacts: list[Contact] = []
        if path and path.exists():
            try:
                self.contacts = msgspec.json.decode(path.read_bytes(), type=_StoredIndexes).contacts
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise SheafError(f"{path} is damaged, or from a newer Sheaf: delete it.") from None

    def enter(self, contact: Contact) -> None:
        """Record a contact, replacing any earlier one for the same server or the same index."""
        if "index" in contact.attributes and contact not in self.contacts:
            others = (one for one in self.contacts if one.server != contact.server)
            self._save([*(one for one in others if one.index != contact.index), contact])

    def remove(self, server: str) -> None:
        self._save([one for one in self.contacts if one.server != server])

    def _save(self, contacts: list[Contact]) -> None:
        is_new, self.contacts = contacts != self.contacts, contacts
        try:
            if is_new and self._path:
                write_atomically(self._path, msgspec.json.encode(_StoredIndexes(contacts)).decode())
        except OSError as error:
            log.warning("Cannot write %s: %s.", self._path, error.strerror)
