"""A mail's bytes to a document. No damage to them loses the message."""

import re
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from typing import Any, NamedTuple

from harvester.decoding import charsets_of, decode_words, to_text
from harvester.htmltext import text_of_html
from harvester.mail import headers
from harvester.mail.times import first_date
from sheaf.document import Document

MAX_MESSAGE = 64 * 2**20
"""What lies beyond is not read."""
MAX_ATTACHMENT = 256 * 2**10
MAX_PARTS = 10_000
MAX_DEPTH = 50
"""A message with more parts, or more levels of them, is read as plain text."""
ATTACHMENT_MARKER = "-------------- attachment --------------"
_MAX_HEADER = 2**15
_MAX_PARAMETERS = 2**12
"""The library takes quadratic time for those of a Content- header."""
_MAX_ENCODED = 2 * 2**20
_BASE64 = re.compile(rb"(?:\n[A-Za-z0-9+/]{60,}+){100,}+")
_FIELD = re.compile(headers.FIELD)
_TEXT_NAME = re.compile(r"\.(?:txt|patch|diff|log|md|rst|csv|py|[ch]|sh|conf|ini|ya?ml)$", re.I)
_TEXT_TYPE = re.compile(r"text/|message/|multipart/|application/(?:x-)?(?:patch|diff|sh|json|pgp)$")
_CHARSETS = {"windows-874": "cp874", "iso-8859-8-i": "iso-8859-8", "gb2312": "gb18030"}


class _Verbatim(Compat32):
    """Leaves the raw bytes of a header in it, for the message's own charset to decode."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value[: _MAX_PARAMETERS if name.lower().startswith("content-") else _MAX_HEADER]


class _Shallow(Message):
    """The parser compares each line with the boundary of every part around it."""

    depth = 0

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > MAX_DEPTH:
            raise RecursionError
        super().attach(payload)


class _Part(NamedTuple):
    name: str
    text: str


_PARSER = BytesParser(_Shallow, policy=_Verbatim())


def document_of(raw: bytes, url: str = "", period_start: int | None = None) -> Document:
    """`raw` may begin with an mbox's envelope line."""
    raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw
    message, parts = _parsed(raw)
    charsets = _charsets_of(message)

    def header(name: str) -> str:
        return _text(message.get(name, ""), charsets)

    author, address = headers.sender_in(header("From") or header("Sender"))
    message_id = next(iter(headers.ids_in(header("Message-ID"))), "")
    envelope = re.match(rb"\W*From \S+(?: at \S+)? ([^\n]*)", raw[:1000])
    names = [part.name for part in parts if part.name]
    text = _joined(parts).encode(errors="replace").decode()
    return Document(
        url=url,
        title=decode_words(header("Subject")[: headers.MAX_LINE * 4]),
        text=text,
        author=author,
        address=address,
        date=first_date(
            header("Date"),
            header("Received").rpartition(";")[2],
            envelope[1].decode("latin-1") if envelope else "",
            otherwise=period_start,
        ),
        message_id=message_id,
        references=headers.references_of(
            headers.ids_in(header("References")), headers.ids_in(header("In-Reply-To")), message_id
        ),
        hidden=headers.declines_archiving(text, {k.lower(): v for k, v in message.items()}),
        extra={"attachments": names} if names else {},
    )


def _parsed(raw: bytes) -> tuple[Message, list[_Part]]:
    if len(raw) > _MAX_ENCODED:
        # The parser takes many times a large attachment's size, and only its name is wanted.
        raw = _BASE64.sub(lambda run: run[0][: run[0].rfind(b"\n", 0, _MAX_ENCODED) or None], raw)
    head, body = headers.split_head(raw)
    head, unheaded = _mended(head)
    body = unheaded + body if unheaded else body[2:]
    message = _PARSER.parsebytes(head, headersonly=True)
    try:
        if message.get_content_maintype() not in ("multipart", "message"):
            # Far quicker than the parser, which goes line by line.
            message.set_payload(body.decode("ascii", "surrogateescape"))
            return message, list(_parts_of(message))
        if body.count(b"\n--") < MAX_PARTS:
            whole = _PARSER.parsebytes(head + b"\n" + body)
            return whole, list(_parts_of(whole))
    except (RecursionError, ValueError, LookupError, TypeError):
        pass
    return message, [_Part("", to_text(body[:_MAX_ENCODED]))]


def _mended(head: bytes) -> tuple[bytes, bytes]:
    """The headers, and any of the body that follows them without a blank line.

    A line that was wrapped without indentation would hide every header after it.
    """
    lines = head.split(b"\n")
    last = max((n for n, line in enumerate(lines) if _FIELD.match(line)), default=-1)
    for number, line in enumerate(lines[: last + 1]):
        if not (field := _FIELD.match(line)):
            lines[number] = line if line[:1] in b" \t" else b" " + line
        elif field[0][-2] in b" \t":
            lines[number] = field[0][:-2] + line[field.end() - 1 :]
    while 0 < last + 1 < len(lines) and lines[last + 1][:1] in (b" ", b"\t"):
        last += 1
    return b"\n".join([*lines[: last + 1], b""]), b"\n".join(lines[last + 1 :])


def _parts_of(part: Message) -> Iterator[_Part]:
    kind = part.get_content_type()
    if not part.is_multipart():
        if not kind.endswith("-signature"):
            yield _leaf(part, kind)
        return
    inner = [one for one in part.get_payload() if isinstance(one, Message)]
    if kind == "multipart/alternative":
        inner.sort(key=lambda one: one.get_content_type() != "text/plain")
        versions = [list(_parts_of(one)) for one in inner]
        said = next((one for one in versions if any(text.strip() for _, text in one)), [])
        yield from said
        yield from (one for other in versions if other is not said for one in other if one.name)
        return
    for one in inner:
        if subject := kind == "message/rfc822" and one.get("Subject"):
            yield _Part("", decode_words(_text(subject, _charsets_of(one))))
        yield from _parts_of(one)


def _leaf(part: Message, kind: str) -> _Part:
    charsets = _charsets_of(part)
    name = decode_words(_text(part.get_filename(""), charsets))[:255]
    if not (_TEXT_TYPE.match(kind) or _TEXT_NAME.search(name)):
        return _Part(name, "")
    if encoding := part.get("Content-Transfer-Encoding"):
        part.replace_header("Content-Transfer-Encoding", encoding.strip(' \t\n";'))
    data = part.get_payload(decode=True)
    if not isinstance(data, bytes) or (name and len(data) > MAX_ATTACHMENT):
        return _Part(name, "")
    if kind == "text/html":
        return _Part(name, text_of_html(to_text(data, [*charsets, *charsets_of(data)])))
    text = to_text(data, charsets).replace("\r\n", "\n")
    if str(part.get_param("delsp")).lower() == "yes":
        text = re.sub(r"(?<!^--) \n(?=[^>\n])", "", text, flags=re.M)
    return _Part(name, "" if name and "\0" in text else text.replace("\0", ""))


def _joined(parts: list[_Part]) -> str:
    body = [text for name, text in parts if not name]
    attached = [f"{ATTACHMENT_MARKER}\n{name}\n{text}" for name, text in parts if name]
    return "\n\n".join(filter(None, (text.rstrip().lstrip("\n") for text in body + attached)))


def _charsets_of(message: Message) -> list[str]:
    part = message
    while part.is_multipart() and (inner := part.get_payload()):
        part = inner[0]  # type: ignore[assignment, index]
    declared = re.search(r"charset\s*=\s*[\"']?([\w.:-]+)", part.get("Content-Type", ""), re.I)
    return [_CHARSETS.get(declared[1].lower(), declared[1])] if declared else []


def _text(header: str, charsets: list[str]) -> str:
    if header.isascii() and "\x1b" not in header:
        return header
    return to_text(header.encode(errors="surrogateescape"), charsets)
