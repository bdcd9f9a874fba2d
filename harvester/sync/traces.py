"""Hashes by which a document is found in kept pages, even after its words have been erased."""

import struct
from enum import IntEnum
from hashlib import blake2b
from typing import NamedTuple, Self

from indexer_service.analysis.keys import bare_id
from sheaf.document import Document
from sheaf.fields import SPEAKERS

_NO_LETTERS = bytes(code for code in range(256) if not 97 <= code <= 122)
_OPENING, _SHORTEST_OPENING = 80, 30
_PACKED = struct.Struct("B6Q")


class Packaging(IntEnum):
    """How a source delivers a document."""

    OWN_PAGE = 0
    IN_LISTING = 1
    CHAT = 2


class Traces(NamedTuple):
    """Each hash is 0 where the document lacks the value. They are stored, so none may change."""

    packaging: int
    key: int
    message_id: int
    title: int
    author: int
    address: int
    opening: int

    @classmethod
    def of(cls, document: Document, key: str = "") -> Self:
        """`key` is that of a document which came with its listing."""
        one, packaging = document, Packaging.IN_LISTING if key else Packaging.OWN_PAGE
        words = key, bare_id(one.message_id), one.title, one.author, one.address
        packaging = Packaging.CHAT if key and SPEAKERS.is_in(one) else packaging
        return cls._make((packaging, *map(trace_of, words), opening_trace(one.text)))

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls._make(_PACKED.unpack(packed))

    def pack(self) -> bytes:
        return _PACKED.pack(*self)


def trace_of(text: str) -> int:
    return _hash(" ".join(text.casefold().split()).encode(errors="replace"))


def opening_trace(text: str) -> int:
    """Of a text's first ASCII letters, which an archive's lossy copies have too.

    Of a text with few such letters, it is that of its start.
    """
    letters = text[: _OPENING * 5].encode("ascii", "ignore").lower().translate(None, _NO_LETTERS)
    is_long = len(letters) >= _SHORTEST_OPENING
    return _hash(letters[:_OPENING]) if is_long else trace_of(text.lstrip()[:_OPENING])


def url_trace(url: str) -> str:
    """Of a URL's page, under either scheme. It ends in a space, so that several can be joined."""
    return f"{trace_of(url.partition('#')[0].partition(':')[2]):x} "


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest()) if data else 0
