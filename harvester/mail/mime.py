"""A mail's parts (RFC 2046), as places in its bytes.

The library's parser keeps an object for every line, which takes up to thirty times a mail's size.
"""

import re
from collections.abc import Iterator
from email.message import Message
from email.policy import Compat32

from harvester.mail.headers import FIELD, count_known, head_span
from harvester.mail.transfer import is_encoded

MAX_PARTS = 10_000
MAX_DEPTH = 50
"""A message with more parts, or more levels of them, is read as plain text."""
_MAX_HEADER = 2**15
_MAX_PARAMETERS = 2**12
"""Bytes of a Content- header that are read. The library parses parameters in quadratic time."""
# A line that was wrapped without indentation belongs to the header above it too.
_USED_FIELD = re.compile(
    rb"^(from|sender|to|cc|subject|date|received|message-id|references|in-reply-to"
    rb"|x-(?:no-)?archive|content-(?:type|transfer-encoding|disposition))"
    rb"[ \t]?:[ \t]*+(.*+(?:\n(?!%b|>?From ).++)*+)" % FIELD,
    re.I | re.M,
)
_UNINDENTED = re.compile(rb"\n(?![ \t])")
_MEDIA_TYPE = re.compile(rb"""\A[\s"']*([\w.+-]+/[\w.+-]+)["']?\s*(?:\([^()]*\)\s*)?[;,]?""")
_BARE_EQUALS = re.compile(rb"=(?![0-9A-F]{2}|[ \t]*\n|.?\Z)")
_TO_LAST_FIELD = re.compile(rb"(?s:.*)^%b.*+(?:\n[ \t].*+)*+" % FIELD, re.M)
_PART_HEAD = re.compile(rb"(?:(?:>?From |[!-9;-~]*+:|[ \t]).*+\n?)*+\n?")


class _VerbatimPolicy(Compat32):
    """An email policy that keeps a header's raw bytes, which the parser decodes later."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


_VERBATIM = _VerbatimPolicy()


class MimeEntity:
    """A mail or one of its parts, with the first of each header that documents are made from."""

    def __init__(self, raw: bytes, head: tuple[int, int], body: tuple[int, int]) -> None:
        self.fields = Message(_VERBATIM)
        self.raw = raw
        self.start, self.end = body
        self.parts: list[MimeEntity] = []
        self.number = ""
        """Its place among the mail's parts, such as 2.1."""
        seen = set()
        for field in _USED_FIELD.finditer(raw, *head):
            if (name := field[1].lower()) not in seen:
                seen.add(name)
                most = _MAX_PARAMETERS if name.startswith(b"content-") else _MAX_HEADER
                value = raw[field.start(2) : min(field.end(2), field.start(2) + most)]
                folded = _UNINDENTED.sub(b"\n ", value)
                if name == b"content-type":  # Mailers quote the type, or omit the semicolon.
                    folded = _MEDIA_TYPE.sub(rb"\1;", folded)
                self.fields[name.decode()] = folded.decode("ascii", "surrogateescape")

    @property
    def encoding(self) -> str:
        return self.fields.get("Content-Transfer-Encoding", "")


def outermost(raw: bytes) -> MimeEntity:
    """A mail's top-level entity, without parts. The blank line before its body may be missing."""
    start, blank = head_span(raw)
    fields = _TO_LAST_FIELD.match(raw, start, blank)
    end = fields.end() if fields else start
    body = blank + 2 if end == blank else end + bool(fields)
    return MimeEntity(raw, (start, end), (body, len(raw)))


def find_parts(mail: MimeEntity) -> None:
    """Fill in `parts` at every level. Raises ValueError past `MAX_PARTS` or `MAX_DEPTH`."""
    pending, count, raw = [(mail, 1)], 0, mail.raw
    while pending:
        entity, depth = pending.pop()
        for start, end in _spans(raw, entity):
            if (count := count + 1) > MAX_PARTS or depth > MAX_DEPTH:
                raise ValueError("too many parts")
            head = _PART_HEAD.match(raw, start, end)
            assert head
            part = MimeEntity(raw, head.span(), (head.end(), end))
            if entity.fields.get_content_type() == "multipart/digest":
                part.fields.set_default_type("message/rfc822")
            entity.parts.append(part)
            part.number = f"{entity.number}.{len(entity.parts)}".lstrip(".")
            pending.append((part, depth + 1))


def _is_encoded_message(entity: MimeEntity) -> bool:
    """Some mailers encode a message that they attach, and others only label it so."""
    start = entity.raw[entity.start : min(entity.end, entity.start + 4000)]
    may_be_quoted = "quoted" in entity.encoding.lower() and not _BARE_EQUALS.search(start)
    return is_encoded(entity.encoding) and (may_be_quoted or not count_known(start))


def _spans(raw: bytes, entity: MimeEntity) -> Iterator[tuple[int, int]]:
    kind = entity.fields.get_content_maintype()
    if kind == "message" and not _is_encoded_message(entity):
        yield entity.start, entity.end
    if kind != "multipart" or (boundary := entity.fields.get_boundary()) is None:
        return
    delimiter = rb"\n--%b(--)?[ \t]*+$" % re.escape(boundary.encode(errors="surrogateescape"))
    start = None
    for line in re.compile(delimiter, re.M).finditer(raw, entity.start - 1, entity.end):
        if start is not None:
            yield start, max(start, line.start())
        if line[1]:
            return
        start = min(line.end() + 1, entity.end)
    if start is not None:
        yield start, entity.end
