"""The mailmap: the owner's corrections to names and addresses, in the format of git's."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from indexer_service.analysis.identities import Identity
from indexer_service.analysis.tokens import label
from sheaf.errors import BadInput, TooLarge

MAX_MAILMAP = 400 * 1024
"""Bytes. Even with every quote escaped, it fits one log event."""
_LINE = re.compile(r"([^<>#]*)<([^<>]+)>(?:([^<>#]*)<([^<>]*)>)?\s*(?:#.*)?")
_NAME_AND_ADDRESS = re.compile(r"(?:^|(?<=[>#]))([^<>#]*)<([^<>]*)>")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Correction(NamedTuple):
    """The proper name and address. An empty one stays as it was written."""

    name: str = ""
    address: str = ""


class Mailmap:
    """Skips lines that it cannot read, since an event in the log cannot be refused."""

    def __init__(self, text: str) -> None:
        self._entries: dict[tuple[str, str], Correction] = {}
        for found in filter(None, map(_LINE.fullmatch, text.split("\n"))):
            name, address = " ".join(found[1].split()), found[2].strip().lower()
            if found[4] is None:
                key, address = ("", address), ""
            else:
                key = label(found[3]), found[4].strip().lower()
            earlier = Correction() if key[0] else self._entries.get(key, Correction())
            if any(key):
                self._entries[key] = Correction(name or earlier.name, address or earlier.address)

    def correction(self, identity: Identity) -> Correction:
        """What the line for the name and the address says, or else the line for the address."""
        name, address = identity
        by_name = self._entries.get((label(name), address)) if self._entries else None
        return by_name or self._entries.get(("", address), Correction())


parsed_mailmap = lru_cache(2)(Mailmap)


def checked_mailmap(text: str) -> str:
    """The text with plain line ends. Raises for a line that git would skip in silence."""
    if len(text.encode(errors="replace")) > MAX_MAILMAP:
        raise TooLarge(f"A mailmap has at most {MAX_MAILMAP // 1024} KiB.")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    for number, line in enumerate(text.split("\n"), 1):
        is_read = line.strip()[:1] in ("", "#") or _LINE.fullmatch(line)
        if not is_read or _CONTROL.search(line):
            raise BadInput(
                f"Line {number} of the mailmap is neither 'Name <address>' "
                "nor 'Name <address> Old Name <old address>'."
            )
    return text


def identities_in(line: str) -> Iterator[Identity]:
    """Each name and address on a line, in its comment too."""
    return (Identity(name.strip(), one.strip()) for name, one in _NAME_AND_ADDRESS.findall(line))
