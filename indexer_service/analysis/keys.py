"""The tags and numbers under which a document is indexed. Indexing and querying both use them."""

import re
from hashlib import blake2b
from typing import Any

from indexer_service.analysis.tokens import label
from sheaf import dates
from sheaf.document import Document
from sheaf.fields import IDENTIFIERS
from sheaf.identifiers import SCHEMES

RESTRICTED = "restricted"
"""The tag of a document that is not public, whatever its source's record says."""
WITH_FILES = "files"
HIDDEN = "hidden"
DUPLICATE = "twin"
"""The tag of a document that has a copy."""
SPARE = "spare"
"""The tag of a copy that a search leaves out if it finds all the copies."""
UNCOMPARED = "uncompared"
"""The tag of copies that are too many or too unlike to be tagged with their differences."""
WITHIN_A_SOURCE = "twin in its source"
"""The tag of copies of which several may be in one source."""
KEY_COLUMNS = ("key1", "key2", "key3")
COPY_COLUMNS = ("row", "origin", *KEY_COLUMNS)
EDGES = ("west", "south", "east", "north")
COMPARED_NUMBERS = ("newest", *EDGES)
DEGREE = 10**6
LAST_ORDER = 2**63 - 1
_LONGEST_TAG = 200
_TIE_BITS = 24
_YEAR_ZERO = -62_167_219_200
_STAND_IN = re.compile(r"([0-7][0-9a-f]{15})@masked\.invalid")
"""What a visitor is shown for a Message-ID: its key."""
_DUNDER = re.compile(r"__(?<!\w__)[A-Za-z]\w{0,60}?__(?!\w)")
_LINK_START = re.compile(r"^(?:[a-z]+://)?(?:www\.)?")
_LINK_BREAK = re.compile(r"[/?#&;]+")


def number_for(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest()) >> 1


def tag(name: str, value: str | int) -> str:
    """The term `name:value`. Engines limit its length, so a long one is cut and ends in a hash."""
    whole = f"{name}:{value}"
    return whole if len(whole) <= _LONGEST_TAG else f"{whole[:_LONGEST_TAG]}{number_for(whole)}"


def value_tag(field: str, value: str) -> str:
    """The tag of a field's whole value. Its `=` keeps a plugin's field apart from other tags."""
    return tag(f"={field}", value)


def unshared_tag(value: str) -> str:
    """The tag of copies of which only some have this term or tag."""
    return tag("unshared", value)


def unequal_tag(column: str) -> str:
    """The tag of copies that differ in this column."""
    return tag("unequal", column)


def bare_id(message_id: str) -> str:
    return message_id.strip().strip("<>")


def message_key(message_id: str) -> int:
    """The number of a Message-ID. It is odd and a record's is even, as their rules differ."""
    stand_in = _STAND_IN.fullmatch(bare := bare_id(message_id))
    return (int(stand_in[1], 16) if stand_in else number_for(bare)) | 1


def duplicate_keys(document: Document) -> list[int]:
    keys = [message_key(document.message_id)] if bare_id(document.message_id) else []
    if IDENTIFIERS.is_in(document):
        names = sorted({label(one) for one in IDENTIFIERS.values(document)})
        by_scheme = [[name for name in names if name.startswith(one)] for one in SCHEMES]
        ordered = [name for same in by_scheme for name in same[:1]]
        ordered += [name for same in by_scheme for name in same[1:]]
        keys += [number_for(name) & ~1 for name in ordered]
    return keys[: len(KEY_COLUMNS)]


def dunder_tags(text: str) -> set[str]:
    """Tags for names such as `__call__`, whose terms do not tell them from ordinary words."""
    return {tag("name", name.lower()) for name in _DUNDER.findall(text)} if "__" in text else set()


def link_key(url: str) -> str:
    """A URL as `link:` compares it. Each part ends in a slash, so `12/` is no prefix of `123/`."""
    bare = _LINK_START.sub("", url.lower().lstrip("<(").rstrip(".,;:!?)]>'\""))
    return _LINK_BREAK.sub("/", f"{bare}/")


def order_at(seconds: int) -> int:
    """The lowest `newest` number of that second."""
    return (seconds - _YEAR_ZERO) << _TIE_BITS


def seconds_of(newest: int) -> int:
    return (newest >> _TIE_BITS) + _YEAR_ZERO


def orders(document: Document) -> tuple[int, int]:
    """The sort numbers `newest` and `oldest`: highest first, undated last, ties by id."""
    tie = number_for(document.id) % 2**_TIE_BITS
    if not document.date:
        return tie, tie
    newest = order_at(dates.timestamp(document.date)) + tie
    return newest, LAST_ORDER - newest


FIRST_DATED = 2**_TIE_BITS


def box(edges: Any) -> tuple[int, ...] | None:
    """West, south, east and north in microdegrees. East may pass 180 at the date line."""
    match edges:
        case [int() | float(), int() | float(), int() | float(), int() | float()]:
            west, south, east, north = edges
        case _:
            return None
    if not (abs(west) <= 360 and abs(east) <= 360 and -90 <= south <= north <= 90):
        return None
    return tuple(round(one * DEGREE) for one in (west, south, east + 360 * (east < west), north))
