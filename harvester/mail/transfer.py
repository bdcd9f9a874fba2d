"""The encodings in which a part's bytes travel: base64, quoted-printable, uuencode and S/MIME."""

import binascii
import re
from email.message import Message

_NAME = re.compile(r"base-?64|quoted|uue", re.I)
_FOOTER = re.compile(rb"^(?:[-_*]|\S++[ \t]++\S)", re.M)
_CHUNK = re.compile(rb"[^=]{2,}")
_NOT_BASE64 = bytes(byte for byte in range(256) if not re.match(rb"[A-Za-z0-9+/=]", bytes([byte])))
_SIGNED_DATA = bytes.fromhex("06092a864886f70d010702")
_DATA = bytes.fromhex("06092a864886f70d010701")
_OCTETS, _CONSTRUCTED, _LONG = 0x04, 0x20, 0x80


def is_encoded(encoding: str) -> bool:
    return bool(_NAME.search(encoding))


def decoded(body: bytes, encoding: str) -> bytes:
    """A body's bytes, by its Content-Transfer-Encoding."""
    if not (name := _NAME.search(encoding)):
        return body
    if name[0].lower().startswith("base"):
        return _from_base64(body)
    part = Message()
    part["Content-Transfer-Encoding"] = "uue" if name[0].lower() == "uue" else "quoted-printable"
    part.set_payload(body.decode("ascii", "surrogateescape"))
    data = part.get_payload(decode=True)
    assert isinstance(data, bytes)
    return data


def _from_base64(body: bytes) -> bytes:
    """The library stops at the first padding, and decodes a list's plain footer into noise."""
    end = footer.start() if (footer := _FOOTER.search(body)) else len(body)
    data = bytearray()
    for chunk in _CHUNK.finditer(body[:end].translate(None, _NOT_BASE64)):
        data += binascii.a2b_base64((chunk[0][:-1] if len(chunk[0]) % 4 == 1 else chunk[0]) + b"==")
    return bytes(data + (b"\n" if data and footer else b"") + body[end:])


def signed_content(data: bytes) -> bytes:
    """The MIME entity inside an S/MIME signature (RFC 5652), or nothing if it is encrypted."""
    place = data.find(_DATA, 0, 200) + len(_DATA)
    if _SIGNED_DATA not in data[:20] or place < len(_DATA) or data[place : place + 1] != b"\xa0":
        return b""
    content, first = bytearray(), place
    # The content is a string of octets, whole or in pieces, within a wrapper.
    while place + 1 < len(data) and (place == first or data[place] & ~_CONSTRUCTED == _OCTETS):
        tag, length, place = data[place], data[place + 1], place + 2
        if length & _LONG:
            digits = data[place : place + length - _LONG]
            length, place = int.from_bytes(digits), place + len(digits)
        if tag == _OCTETS:
            content += data[place : place + length]
            place += length
    return bytes(content)
