"""The mail parser: a message's bytes to a document. A damaged message is still indexed."""

import re
from collections.abc import Iterator

from harvester.mail import emlx, headers, mime, transfer
from harvester.mail.enriched import text_of_enriched
from harvester.mail.mime import MimeEntity
from harvester.parsing.attachments import MAX_FILE, AttachedFile, attach, is_signature
from harvester.parsing.charsets import charsets_of, decode_words, to_text
from harvester.parsing.dates import first_date, utc_offset_in
from harvester.parsing.file_text import without_stump
from harvester.parsing.html import text_of_html
from sheaf.document import MAX_BYTES, Document
from sheaf.fields import TRUNCATED

MAX_MESSAGE = 64 * 2**20
"""Bytes of a mail that are read."""
MAX_PART = 3 * 2**20
"""Bytes of one part that are decoded. In any encoding, they hold more than a document can."""
_INLINE_IMAGE = re.compile(rb";base64,[A-Za-z0-9+/=\n]{1000,}+")
_BODY_TYPE = re.compile(r"text/|message/|multipart/|application/(?:xhtml\+xml|pgp)$")
_SUFFIX = re.compile(r"/(?:x-)?([a-z]{2,5})$")
_UUENCODED = re.compile(r"^begin [0-7]{3,4} (.{1,255})\n(?:[ -`]{0,90}\n)++end$", re.M)
_MAX_STUB = 400
"""Characters of a plain version that may only tell the reader to look at the HTML."""


def document_of(raw: bytes, url: str = "", period_start: int | None = None) -> Document:
    """`raw` may begin with an mbox's envelope line or a LISTSERV rule, or be an .emlx file.

    Its attachments come with their bytes, and their text is not read yet.
    `extra` has `truncated` if some of the mail lay past a limit, and was not decoded.
    """
    reader = _TextReader(raw)
    mail, parts = reader.read()
    charsets = _charsets_of(mail)

    def header(name: str) -> str:
        return _text(mail.fields.get(name, ""), charsets)

    author, address = headers.sender_in(header("From") or header("Sender"))
    message_id = next(iter(headers.ids_in(header("Message-ID"))), "")
    envelope = re.match(rb"\W*From \S+(?: at \S+)? ([^\n]*)", reader.raw[:1000])
    text = "\n\n".join(part for part in parts if part and isinstance(part, str))
    post = Document(
        url=url,
        title=decode_words(header("Subject")[: headers.MAX_LINE * 4]),
        text=text,
        author=author,
        address=address,
        to=headers.recipients_in(header("To")),
        cc=headers.recipients_in(header("Cc")),
        date=first_date(
            header("Date"),
            header("Received").rpartition(";")[2],
            envelope[1].decode("latin-1") if envelope else "",
            otherwise=period_start,
        ),
        utc_offset=utc_offset_in(header("Date")),
        message_id=message_id,
        references=headers.references_of(
            headers.ids_in(header("References")), headers.ids_in(header("In-Reply-To")), message_id
        ),
        hidden=headers.declines_archiving(text, dict(mail.fields.items())),
        extra={TRUNCATED.name: True} if reader.is_truncated else {},
    )
    files = [part for part in parts if not isinstance(part, str)]
    return attach(post, files) if files else post


class _TextReader:
    """Decodes one part at a time, and keeps little more text than a document can hold."""

    def __init__(self, raw: bytes) -> None:
        self._is_emlx, raw = emlx.is_emlx(raw), emlx.without_properties(raw)
        self.is_truncated = len(raw) >= MAX_MESSAGE
        self.raw = _with_line_feeds(raw)
        self._is_cut, self._room = self.is_truncated, MAX_BYTES
        self._attached = 0
        self._unwrapped = 0
        """Bytes of the encoded messages within this one that were decoded."""

    def read(self) -> tuple[MimeEntity, list[str | AttachedFile]]:
        mail = mime.outermost(self.raw)
        try:
            mime.find_parts(mail)
            return mail, list(self._parts_of(mail, with_body=True))
        except (ValueError, LookupError, TypeError, RecursionError):
            mail.parts, self.is_truncated = [], True
            return mail, [self._kept(to_text(self._start_of(mail)))]

    def _parts_of(self, entity: MimeEntity, with_body: bool) -> Iterator[str | AttachedFile]:
        kind = entity.fields.get_content_type()
        if kind.endswith("/delivery-status"):
            return
        if not entity.parts:
            yield from self._leaf(entity, kind, with_body)
        elif kind == "multipart/alternative":
            for one in sorted(entity.parts, key=_is_not_plain):
                version = list(self._parts_of(one, with_body))
                is_read = any(
                    isinstance(it, str) and it and not _is_stub(one, it) for it in version
                )
                with_body = with_body and not is_read
                yield from version
        else:
            if kind.startswith("message/") and not _declines(entity.parts[0]):
                yield from self._forwarded_file(entity)
            for one in entity.parts:
                read = self._enclosed if kind.startswith("message/") else self._parts_of
                yield from read(one, with_body)

    def _enclosed(self, mail: MimeEntity, with_body: bool) -> Iterator[str | AttachedFile]:
        """The sender, subject and text of a forwarded message, or of one in a digest."""
        if _declines(mail):
            return
        if with_body and self._room > 0:
            sender, subject = (
                _text(mail.fields.get(name, ""), _charsets_of(mail)) for name in ("From", "Subject")
            )
            author, address = headers.sender_in(sender)
            line = f"From: {author} <{address}>" if address else author and f"From: {author}"
            yield self._kept(f"{line}\n{decode_words(subject)}")
        yield from self._parts_of(mail, with_body)

    def _leaf(self, part: MimeEntity, kind: str, with_body: bool) -> Iterator[str | AttachedFile]:
        name = _name_of(part)
        if inner := with_body and self._unwrap(part, kind, name):
            yield from () if _declines(inner) else self._forwarded_file(part)
            yield from self._enclosed(inner, with_body)
        elif name or not (_BODY_TYPE.match(kind) or is_signature(kind)):
            # HyperKitty exports the HTML version of a body as a file of this name.
            is_version = (name, kind) == ("attachment.html", "text/html") and self._room < MAX_BYTES
            yield self._file(part, name, is_body=is_version or is_signature(kind))
        elif with_body and self._room > 0 and not is_signature(kind):
            data, charsets = (
                transfer.decoded(self._start_of(part), part.encoding),
                _charsets_of(part),
            )
            if part.end - part.start > MAX_PART and self.is_truncated:
                data = without_stump(data)
            if kind in ("text/html", "application/xhtml+xml"):
                yield self._kept(text_of_html(to_text(data, [*charsets, *charsets_of(data)])))
            else:
                yield from self._plain(part, to_text(data, charsets).replace("\r\n", "\n"))

    def _forwarded_file(self, part: MimeEntity) -> Iterator[AttachedFile]:
        """A message that was attached under a name. Its text is read as part of the body."""
        if (name := _name_of(part)) and not part.fields.get_content_type().endswith("pkcs7-mime"):
            yield self._file(part, name, is_body=True)

    def _file(self, part: MimeEntity, name: str, *, is_body: bool) -> AttachedFile:
        kind = part.fields.get_content_type()
        name = name or f"attachment.{suffix[1] if (suffix := _SUFFIX.search(kind)) else 'bin'}"
        file = AttachedFile(name, kind, is_body=is_body, charsets=_charsets_of(part))
        file.part = part.number or "1"
        # Base64 takes a third more room, and nested messages hold the same bytes again.
        self._attached += (size := part.end - part.start)
        is_cut = self._is_cut and part.raw is self.raw and part.end == len(self.raw)
        if is_cut or size > MAX_FILE * 1.4 or self._attached > 2 * MAX_MESSAGE:
            file.problem = "oversized"
        elif self._is_emlx and size < 3:  # Apple Mail keeps the file outside the message.
            file.problem = "missing"
        else:
            file.data = transfer.decoded(part.raw[part.start : part.end], part.encoding)
        return file

    def _plain(self, part: MimeEntity, text: str) -> Iterator[str | AttachedFile]:
        if part.fields.get_content_subtype() in ("enriched", "richtext"):
            text = text_of_enriched(text)
        if str(part.fields.get_param("delsp")).lower() == "yes":
            text = re.sub(r"(?<!^--) \n(?=[^>\n])", "", text, flags=re.M)
        if "begin " in text:
            for file in _UUENCODED.finditer(text):
                yield AttachedFile(file[1], data=transfer.decoded(f"{file[0]}\n".encode(), "uue"))
            text = _UUENCODED.sub("", text)
        yield self._kept(text.replace("\0", ""))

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
        return without_stump(start)

    def _kept(self, text: str) -> str:
        """Count a part's text against the size limit, past which no more parts are decoded."""
        text = text.rstrip().lstrip("\n")
        self._room -= len(text)
        return text


def _with_line_feeds(raw: bytes) -> bytes:
    return raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw


def _declines(mail: MimeEntity) -> bool:
    return headers.declines_archiving("", dict(mail.fields.items()))


def _name_of(part: MimeEntity) -> str:
    return decode_words(_text(part.fields.get_filename(""), _charsets_of(part)))


def _is_stub(version: MimeEntity, text: str) -> bool:
    """Whether a plain version only says that the message is in HTML."""
    is_short = len(text) <= _MAX_STUB and not _is_not_plain(version)
    return is_short and bool(re.search(r"(?<![\w./])HTML\b", text, re.I))


def _is_not_plain(part: MimeEntity) -> bool:
    return part.fields.get_content_type() != "text/plain"


def _charsets_of(entity: MimeEntity) -> list[str]:
    while entity.parts:
        entity = entity.parts[0]
    return charsets_of(b"", entity.fields.get("Content-Type", ""))


def _text(header: str, charsets: list[str]) -> str:
    if header.isascii() and "\x1b" not in header:
        return header
    return to_text(header.encode(errors="surrogateescape"), context=charsets)
