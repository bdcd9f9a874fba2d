"""Apple Mail's .emlx file: a line with a length, a message, and a property list."""

import re

LENGTH = rb"\d{1,12}[ \t]*\r?\n"
MAX_PROPERTIES = 2**16
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*" + LENGTH)
_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")


def is_emlx(raw: bytes) -> bool:
    return bool(_START.match(raw))


def without_properties(raw: bytes) -> bytes:
    """A file up to the end of its message. The length is wrong once line ends are converted."""
    return raw[: _properties_at(raw)] if is_emlx(raw) else raw


def flags_of(end: bytes) -> int:
    flags = _FLAGS.search(end, _properties_at(end))
    return int(flags[1]) if flags else 0


def _properties_at(raw: bytes) -> int:
    place = raw.rfind(b"<?xml", -MAX_PROPERTIES)
    return place if place >= 0 and b"<plist" in raw[place : place + 300] else len(raw)
