"""Identities: each pair of a name and an address under which somebody wrote."""

from functools import lru_cache
from typing import NamedTuple

from indexer_service.analysis.keys import number_for, tag
from indexer_service.analysis.masking import masked_name
from sheaf.document import Document
from sheaf.fields import SPEAKERS

IDENTITY = "identity"
"""The name of the facet and of the tag that hold a document's identities, by key."""
_LONGEST_NAME = 1000


class Identity(NamedTuple):
    name: str
    address: str
    """In lower case. Empty for a nick, a co-author, or a sender whose archive gives none."""

    @property
    def key(self) -> int:
        return _key(self)

    @property
    def shown_name(self) -> str:
        """The name without any address that it spells."""
        return masked_name(self.name, self.address)[:_LONGEST_NAME]


def identities_of(document: Document) -> list[Identity]:
    """A post's sender, a chat's speakers or a record's authors."""
    speakers = SPEAKERS.values(document) if document.extra else []
    names = speakers or document.authors
    if speakers or len(names) > 1:
        return [Identity(name, "") for name in dict.fromkeys(names) if name]
    if not (names or document.address):
        return []
    return [Identity(names[0] if names else "", document.address.lower())]


def identity_tag(key: int) -> str:
    return tag(IDENTITY, key)


@lru_cache(2**12)
def _key(identity: Identity) -> int:
    return number_for(f"{len(identity.name)} {identity.name}{identity.address}")
