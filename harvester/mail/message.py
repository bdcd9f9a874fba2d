"""The mail parser: a message's bytes to a document. A damaged message is still indexed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from harvester.mail import emlx, headers, mime, transfer
from harvester.mail.enriched import text_of_enriched
from harvester.mail.mime import MimeEntity
from harvester.parsing.charsets import charsets_of, decode_words, to_text
from harvester.parsing.dates import first_date
from harvester.parsing.html import text_of_html
from sheaf.document import MAX_BYTES, Document
from sheaf.fields import ATTACHMENTS, TRUNCATED

MAX_MESSAGE = 64 * 2**20
"""Bytes of a mail that are read."""
MAX_PART = 3 * 2**20
"""Bytes of one part that are decoded. In any encoding, they hold more than a document can."""
MAX_ATTACHMENT = 256 * 2**10
ATTACHMENT_MARKER = "-------------- attachment --------------"
_INLINE_IMAGE = re.compile(rb";base64,[A-Za-z0-9+/=\n]{1000,}+")
_TEXT_NAME = re.compile(r"\.(?:txt|patch|diff|log|md|rst|csv|py|[ch]|sh|conf|ini|ya?ml)$", re.I)
_TEXT_TYPE = re.compile(r"text/|message/|multipart/|application/(?:x-)?(?:patch|diff|sh|json|pgp)$")
_HTML_NAME = re.compile(r"\.x?html?$", re.I)
_UUENCODED = re.compile(r"^begin [0-7]{3,4} (.{1,255})\n(?:[ -`]{0,90}\n)++end$", re.M)
_MAX_STUB = 400
"""Characters of a plain version that may only tell the reader to look at the HTML."""


class _TextPart(NamedTuple):
    name: str
    text: str


def document_of(raw: bytes, url: str = "", period_start: int | None = None) -> Document:
    """`raw` may begin with an mbox's envelope line or a LISTSERV rule, or be an .emlx file.

    `extra` has `truncated` if some of the mail lay past a limit, and was not decoded.
    """
    reader = _TextReader(emlx.without_properties(raw))
    mail, parts = reader.read()
    charsets = _charsets_of(mail)

    def header(name: str) -> str:
        return _text(mail.fields.get(name, ""), charsets)

    author, address = headers.sender_in(header("From") or header("Sender"))
    message_id = next(iter(headers.ids_in(header("Message-ID"))), "")
    envelope = re.match(rb"\W*From \S+(?: at \S+)? ([^\n]*)", reader.raw[:1000])
    names = [part.name for part in parts if part.name]
    extra = {ATTACHMENTS.name: names, TRUNCATED.name: reader.is_truncated}
    text = _joined(parts)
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
        hidden=headers.declines_archiving(text, dict(mail.fields.items())),
        extra={name: value for name, value in extra.items() if value},
    )


class _TextReader:
    """Decodes one part at a time, and keeps little more text than a document can hold."""

    def __init__(self, raw: bytes) -> None:
        self.is_truncated = len(raw) >= MAX_MESSAGE
        self.raw = _with_line_feeds(raw)
        # Attachments have room of their own, or they could crowd out a body that follows them.
        self._room = {"body": MAX_BYTES, "attachments": MAX_BYTES}
        self._unwrapped = 0
        """Bytes of the encoded messages within this one that were decoded."""

    def read(self) -> tuple[MimeEntity, list[_TextPart]]:
        mail = mime.outermost(self.raw)
        try:
            mime.find_parts(mail)
            return mail, list(self._parts_of(mail, with_body=True))
        except (ValueError, LookupError, TypeError, RecursionError):
            mail.parts, self.is_truncated = [], True
            return mail, [_TextPart("", to_text(self._start_of(mail)))]

    def _parts_of(self, entity: MimeEntity, with_body: bool) -> Iterator[_TextPart]:
        kind = entity.fields.get_content_type()
        if kind.endswith(("-signature", "/delivery-status")):
            return
        if not entity.parts:
            yield from self._leaf(entity, kind, with_body)
        elif kind == "multipart/alternative":
            for one in sorted(entity.parts, key=_is_not_plain):
                version = list(self._parts_of(one, with_body))
                is_read = any(part.text and not _is_stub(one, part.text) for part in version)
                with_body = with_body and not is_read
                yield from version
        else:
            for one in entity.parts:
                read = self._enclosed if kind.startswith("message/") else self._parts_of
                yield from read(one, with_body)

    def _enclosed(self, mail: MimeEntity, with_body: bool) -> Iterator[_TextPart]:
        """The sender, subject and text of a forwarded message, or of one in a digest."""
        if headers.declines_archiving("", dict(mail.fields.items())):
            return
        if with_body and self._room["body"] > 0:
            sender, subject = (
                _text(mail.fields.get(name, ""), _charsets_of(mail)) for name in ("From", "Subject")
            )
            author, address = headers.sender_in(sender)
            line = f"From: {author} <{address}>" if address else author and f"From: {author}"
            yield self._kept("", f"{line}\n{decode_words(subject)}")
        yield from self._parts_of(mail, with_body)

    def _leaf(self, part: MimeEntity, kind: str, with_body: bool) -> Iterator[_TextPart]:
        charsets = _charsets_of(part)
        name = decode_words(_text(part.fields.get_filename(""), charsets))[:255]
        if inner := with_body and self._unwrap(part, kind, name):
            yield from self._enclosed(inner, with_body)
            return
        is_wanted = part.end - part.start <= MAX_PART if name else with_body
        is_text = _TEXT_TYPE.match(kind) or _TEXT_NAME.search(name)
        is_html = kind in ("text/html", "application/xhtml+xml") or _HTML_NAME.search(name)
        if not (is_wanted and (is_text or is_html) and self._room[_share(name)] > 0):
            yield _TextPart(name, "")
            return
        data = transfer.decoded(self._start_of(part), part.encoding)
        if part.end - part.start > MAX_PART and self.is_truncated:
            data = _without_stump(data)
        if name and len(data) > MAX_ATTACHMENT:
            yield _TextPart(name, "")
        elif is_html and kind != "text/plain":
            yield self._kept(name, text_of_html(to_text(data, [*charsets, *charsets_of(data)])))
        else:
            yield from self._plain(part, name, to_text(data, charsets).replace("\r\n", "\n"))

    def _plain(self, part: MimeEntity, name: str, text: str) -> Iterator[_TextPart]:
        if part.fields.get_content_subtype() in ("enriched", "richtext"):
            text = text_of_enriched(text)
        if str(part.fields.get_param("delsp")).lower() == "yes":
            text = re.sub(r"(?<!^--) \n(?=[^>\n])", "", text, flags=re.M)
        if not name and "begin " in text:
            for file in _UUENCODED.finditer(text):
                data = transfer.decoded(f"{file[0]}\n".encode(), "uuencode")
                is_text = _TEXT_NAME.search(file[1]) and b"\0" not in data
                is_wanted = is_text and len(data) <= MAX_ATTACHMENT
                yield self._kept(file[1], to_text(data) if is_wanted else "")
            text = _UUENCODED.sub("", text)
        yield self._kept(name, "" if name and "\0" in text else text.replace("\0", ""))

    def _unwrap(self, part: MimeEntity, kind: str, name: str) -> MimeEntity | None:
        """The message in a part that is encoded, attached as a file, or inside a signature."""
        is_signed = kind.endswith("pkcs7-mime")
        is_multipart = kind.startswith("multipart/") and transfer.is_encoded(part.encoding)
        is_message = kind.startswith("message/") or name.lower().endswith(".eml")
        if not (is_signed or is_multipart or is_message):
            return None
        if self._unwrapped > MAX_PART:
            self.is_truncated = True
            return None
        raw = transfer.decoded(self._start_of(part), part.encoding)
        self._unwrapped += len(raw) + MAX_PART // mime.MAX_PARTS
        if is_signed:
            raw = transfer.signed_content(raw)
        elif is_multipart:
            raw = f"Content-Type: {part.fields['Content-Type']}\n\n".encode(errors="ignore") + raw
        if not headers.count_known(raw := _with_line_feeds(raw)):
            return None
        mime.find_parts(inner := mime.outermost(raw))
        return inner

    def _start_of(self, part: MimeEntity) -> bytes:
        body: bytes | memoryview = memoryview(part.raw)[part.start : part.end]
        if len(body) > MAX_PART and part.fields.get_content_type() == "text/html":
            body = _INLINE_IMAGE.sub(b"", body)
        start = bytes(body[:MAX_PART])
        if len(body) <= MAX_PART:
            return start
        self.is_truncated = True
        return _without_stump(start)

    def _kept(self, name: str, text: str) -> _TextPart:
        """Count a part's text against the size limit, past which no more parts are decoded."""
        text = text.rstrip() if name else text.rstrip().lstrip("\n")
        self._room[_share(name)] -= len(text)
        return _TextPart(name, text)


def _without_stump(cut: bytes) -> bytes:
    """Drop the unfinished line or character at the end of a cut part, so that it decodes."""
    if line_end := cut.rfind(b"\n", -1000) + 1:
        return cut[:line_end]
    return cut[:-4] + re.sub(rb"[\xc0-\xff][\x80-\xbf]*\Z", b"", cut[-4:])


def _with_line_feeds(raw: bytes) -> bytes:
    return raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw


def _is_stub(version: MimeEntity, text: str) -> bool:
    """Whether a plain version only says that the message is in HTML."""
    is_short = len(text) <= _MAX_STUB and not _is_not_plain(version)
    return is_short and bool(re.search(r"(?<![\w./])HTML\b", text, re.I))


def _share(name: str) -> str:
    return "attachments" if name else "body"


def _is_not_plain(part: MimeEntity) -> bool:
    return part.fields.get_content_type() != "text/plain"


def _joined(parts: list[_TextPart]) -> str:
    body = [text for name, text in parts if not name]
    attached = [f"{ATTACHMENT_MARKER}\n{name}\n{text}" for name, text in parts if name]
    return "\n\n".join(filter(None, (text.rstrip().lstrip("\n") for text in body + attached)))


def _charsets_of(entity: MimeEntity) -> list[str]:
    while entity.parts:
        entity = entity.parts[0]
    return charsets_of(b"", entity.fields.get("Content-Type", ""))


def _text(header: str, charsets: list[str]) -> str:
    if header.isascii() and "\x1b" not in header:
        return header
    return to_text(header.encode(errors="surrogateescape"), context=charsets)
