"""The boundaries and keys of the messages in an mbox or a LISTSERV log."""

import hashlib
import io
import os
import re
import zlib
from array import array
from collections.abc import Iterator
from typing import IO

from harvester.mail import deletion, emlx, headers
from harvester.mail.message import MAX_MESSAGE
from harvester.unpacking import CHUNK

_LOOK = 4096
_ENVELOPE = re.compile(rb"From [^\n]{0,500}\n")
_UNLIKE_PROSE = re.compile(rb"\d:\d\d.* \d{4}|\d{4}.*\d:\d\d|\AFrom [-\s]*\Z")
_PATCH = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")
_ESCAPED = re.compile(rb"\n>(?=>*From )")
_PIECE = re.compile(rb".{1,65536}[^\n]*", re.S)
_FIRST = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|\n)(?=From |%b)" % headers.LISTSERV_RULE)
_CONTENT = re.compile(rb"\n(?:\r?\n|(?:from|date|subject|message-id) ?:)", re.I)
_ID = re.compile(rb"^message-id ?:\s*<?([^<>\n]*(?:\n[ \t][^<>\n]*)*)", re.I | re.M)
_NAMING = re.compile(rb"^(?:from|date|subject) ?:([^\r\n]*)", re.I | re.M)


def first_message(start: bytes) -> int | None:
    """The offset of the first envelope line in the start of a file. A title may precede it."""
    places = (match.end() for match in _FIRST.finditer(start, 0, _LOOK))
    place = next((place for place in places if _opens(start[place:])), None)
    return None if place is None or headers.count_known(start[:place]) else place


def holds_several(raw: bytes) -> bool:
    """Whether a file is a mailbox with more than one message."""
    if (start := first_message(raw[: _LOOK * 4])) is None:
        return False
    places = (
        match.end() for match in _FIRST.finditer(raw, headers.head_span(raw[start:])[1] + start)
    )
    looks = (raw[place : place + _LOOK] for place in places if raw[place] == raw[start])
    return any(_opens(look) and not _PATCH.match(look) for look in looks)


def key_of(message_id: str) -> str:
    """The key of the first message that has this Message-ID."""
    return f"{_number(message_id.encode()):x}"


class MboxFile:
    """An index of an mbox, at 24 bytes a message, so that any file can be read newest first."""

    def __init__(self, file: IO[bytes], has_flags: bool = False) -> None:
        """`has_flags` is false for an archive's export, whose status headers are the senders'."""
        self._has_flags = has_flags
        self._file = file.fileno()
        self.size = os.fstat(self._file).st_size
        self.count = 0
        """The number of messages, including the exact copies that the index leaves out."""
        self.starts, self.ends, self._keys = array("Q"), array("Q"), array("Q")
        self.flagged: set[int] = set()
        """The numbers of the messages that are marked as deleted."""
        self.deleted: set[str] = set()
        """The keys that only such messages have."""
        start = self._read(0, _LOOK * 4)
        self._first = first_message(start) or 0
        self._is_log = start.startswith(headers.LISTSERV_RULE, self._first)
        self._is_emlx = not self._first and emlx.is_emlx(start)

    def scan(self) -> Iterator[None]:
        """Build the index. It yields after each message, so that the caller can cancel it."""
        firsts: dict[int, int] = {}
        ranks: dict[int, dict[int, int]] = {}
        for start, end in self.spans():
            self.count += 1
            head = headers.split_head(self._read(start, min(end, start + _LOOK * 16)))[0]
            key, is_flagged = _identity(head), self._has_flags and self._is_flagged(head)
            if (first := firsts.setdefault(key, len(self.starts))) < len(self.starts):
                if key not in ranks:
                    ranks[key] = {_fingerprint(self.message(first)): 0}
                versions, count = ranks[key], len(ranks[key])
                key += versions.setdefault(_fingerprint(self._message(start, end)), count)
                if len(versions) == count and (is_flagged or f"{key:x}" not in self.deleted):
                    continue
                self.deleted.discard(f"{key:x}")
            if is_flagged:
                self.flagged.add(len(self.starts))
                self.deleted.add(f"{key:x}")
            self.starts.append(start)
            self.ends.append(end)
            self._keys.append(key)
            yield

    def key(self, number: int) -> str:
        return f"{self._keys[number]:x}"

    def message(self, number: int) -> bytes:
        return self._message(self.starts[number], self.ends[number])

    def checksum(self, start: int, end: int, so_far: int = 0) -> int:
        for place in range(start, end, CHUNK):
            so_far = zlib.crc32(self._read(place, min(end, place + CHUNK)), so_far)
        return so_far

    def _is_flagged(self, head: bytes) -> bool:
        if self._is_emlx:
            last = max(0, self.size - emlx.MAX_PROPERTIES)
            return deletion.is_flagged_by_apple(self._read(last, self.size))
        return not self._is_log and deletion.is_flagged(head)

    def _message(self, start: int, end: int) -> bytes:
        raw = self._read(start, min(end, start + MAX_MESSAGE))
        if self._is_log or self._is_emlx or b">From " not in raw:
            return raw
        # In pieces, since a substitution keeps several objects for each match.
        unescaped = io.BytesIO()
        unescaped.write(raw[: (head := headers.head_span(raw)[0])])
        for piece in _PIECE.finditer(raw, head):
            unescaped.write(_ESCAPED.sub(b"\n", piece[0]))
        if len(raw) == MAX_MESSAGE:  # Its length shows that it is cut.
            unescaped.write(b"\n" * (MAX_MESSAGE - unescaped.tell()))
        return unescaped.getvalue()

    def spans(self) -> Iterator[tuple[int, int]]:
        """Where each message starts and ends, exact copies too."""
        start, opening = self._first, self._read(self._first, self._first + _LOOK)
        # Unescaped in a mail, a patch from git looks like a message of its own.
        holds_patches = _PATCH.match(opening)
        for place in () if self._is_emlx else self._separators(start):
            look = self._read(place, place + _LOOK)
            is_second_envelope = place - start < _LOOK and not _CONTENT.search(
                opening, 0, place - start
            )
            if (
                _opens(look)
                and not is_second_envelope
                and (holds_patches or not _PATCH.match(look))
            ):
                yield start, place
                start, opening = place, look
        if opening.strip():
            yield start, self.size

    def _separators(self, start: int) -> Iterator[int]:
        sign = headers.LISTSERV_RULE if self._is_log else b"From "
        for offset in range(start, self.size, CHUNK):
            chunk, place = self._read(offset, offset + CHUNK + len(sign)), -1
            while (place := chunk.find(b"\n" + sign, place + 1)) >= 0:
                yield offset + place + 1

    def _read(self, start: int, end: int) -> bytes:
        return os.pread(self._file, min(end, self.size) - start, start)


def _opens(look: bytes) -> bool:
    """Whether a message starts here. Headers must follow, as bodies hold "From " lines too."""
    if look.startswith(headers.LISTSERV_RULE):
        return headers.count_known(look) > 1
    envelope = _ENVELOPE.match(look)
    least = 1 if envelope and _UNLIKE_PROSE.search(envelope[0]) else 3
    return bool(envelope and headers.count_known(look) >= least)


def _identity(head: bytes) -> int:
    found = _ID.search(head)
    named = b"".join(found[1].split()) if found else b""
    return _number(named or re.sub(rb"\W", b"", b"".join(_NAMING.findall(head))))


def _fingerprint(raw: bytes) -> int:
    start, end = headers.head_span(raw)
    naming = _NAMING.findall(raw, start, min(end, start + _LOOK * 16))
    body = _number(raw[end:].replace(b"\r", b"").strip())
    return _number(b"\n".join([*naming, b"%d" % body]))


def _number(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1
