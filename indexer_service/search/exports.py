"""Exports of documents. Harvested text stays plain text in the program that opens them."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from email.header import Header
from email.utils import format_datetime
from itertools import starmap
from urllib.parse import quote

import msgspec
from msgspec.structs import asdict

from indexer_service.analysis.keys import bare_id
from indexer_service.analysis.thread_tree import ThreadMessage
from indexer_service.portable import with_restriction
from indexer_service.replica import Replica
from indexer_service.search.disclosure import shown_message_id, shown_reference
from indexer_service.search.model import Format
from indexer_service.search.originals import original_in_mbox
from indexer_service.search.streaming import Pages
from indexer_service.search.tables import COLUMNS, persons_of, rows_of
from indexer_service.search.threads import ExportPlaces, ThreadPlace, shown_in_place
from indexer_service.search.view import View
from sheaf.document import Document
from sheaf.errors import BadInput
from sheaf.extras import check_extra
from sheaf.fields import RAW, RAW_TYPE

MEDIA_TYPES: dict[Format, str] = {
    "jsonl": "application/x-ndjson",
    "mbox": "application/mbox",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "raw": "text/plain; charset=utf-8",
}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# One pattern for each first byte, which a scan then skips ahead to.
_UNESCAPED = [rb"\x7f", rb"\xc2[\x80-\x9f]", rb"\xe2(?:\x80[\xa8-\xae]|\x81[\xa6-\xa9])"]
_ASCII_PLAIN = bytes(32 if _CONTROLS.match(chr(code)) else code for code in range(256))
_XML_PARTS = re.compile(r"(<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z))", re.S)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_SEPARATOR = re.compile(r"^(?=>*From )", re.M)
_ADDRESS = re.compile(r"[\w.+=/'-]{1,64}@[\w.-]{1,255}", re.A)
_LONGEST_CELL = 32_000  # A spreadsheet spills what is over 32,767 characters into new cells.
_CHUNK = 2**20
_ID_SIGNS = "!#$%&'*+/=?^`{|}~@[]:"


def check_format(format: Format, *, lines: bool) -> None:
    if lines and format not in ("csv", "parquet"):
        raise BadInput("Only csv and parquet have a row for each line of chat.")
    if format == "parquet":
        check_extra("parquet")


def chunks_of(
    replica: Replica, pages: Pages, format: Format, *, lines: bool = False
) -> Iterator[bytes]:
    """A file with the pages' documents, as a chunk for each page."""
    threads = ExportPlaces()
    placed = ((view, page, threads.of_page(view, page)) for view, page in pages)
    tables = ([*rows_of(*one, lines=lines)] for one in placed)
    if format == "parquet":
        from indexer_service.search.parquet import parquet_chunks  # Slow to load, and an extra.

        yield from parquet_chunks(tables)
    elif format == "csv":
        # Without the byte order mark, Excel reads UTF-8 as the local code page.
        yield b"\xef\xbb\xbf" + _csv([COLUMNS])
        yield from (_csv(map(_cell, row) for row in rows) for rows in tables)
    elif format == "raw":
        yield from (_records(map(view.shown, page.values())) for view, page in pages)
    elif format == "mbox":
        yield from (chunk for one in placed for chunk in _mails(replica, *one))
    else:
        yield from starmap(_json_lines, placed)


def _records(documents: Iterable[Document]) -> bytes:
    records = (escaped_record(raw, one) for one in documents for raw in RAW.values(one))
    return "".join(f"{record.rstrip()}\n" for record in records).encode()


def _pseudonyms(view: View, page: dict[int, Document]) -> list[str]:
    """Each document's persons. The owner's export stays as the documents are stored."""
    if view.viewer.is_owner:
        return [""] * len(page)
    return [
        "; ".join({one.pseudonym: 0 for one in persons.values()})
        for persons in persons_of(view, page)
    ]


def escaped_record(raw: str, document: Document) -> str:
    """An original record, with its control characters escaped as its format allows."""
    if not _CONTROLS.search(raw):
        return raw
    # To XML and JSON alike, a carriage return is a line break.
    raw = raw.replace("\r\n", "\n").replace("\r", "\n")
    media_type = "".join(RAW_TYPE.values(document)).partition(";")[0].strip()
    if media_type.endswith("json"):
        return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", raw)
    if media_type.endswith("xml"):
        return "".join(map(_escaped_xml, _XML_PARTS.split(raw)))
    return _plain(raw)


def _escaped_xml(part: str) -> str:
    """Escape controls as character references, outside CDATA. ASCII controls become spaces."""
    form = "]]>&#x{:x};<![CDATA[" if part.startswith("<![CDATA[") else "&#x{:x};"
    return _CONTROLS.sub(lambda found: " " if found[0] < " " else form.format(ord(found[0])), part)


def _json_lines(view: View, page: dict[int, Document], places: dict[int, ThreadPlace]) -> bytes:
    """Documents as JSON Lines, with every field, and with control characters escaped."""
    shown = (shown_in_place(view, one, places.get(row)) for row, one in page.items())
    objects = [asdict(with_restriction(one, view.records.get(one.source))) for one in shown]
    for fields, person in zip(objects, _pseudonyms(view, page), strict=True):
        fields["person_id"] = person
        # A server that does not know these two then refuses just the documents that they close.
        if not fields["hidden"]:
            del fields["hidden"]
        if fields["restricted_to"] is None:
            del fields["restricted_to"]
        for name in ("as_harvested", "person_id", "to", "cc", "utc_offset", "attachments"):
            if not fields[name]:
                del fields[name]
    lines = msgspec.json.Encoder().encode_lines(objects)
    for pattern in _UNESCAPED:
        lines = re.sub(pattern, lambda found: b"\\u%04x" % ord(found[0].decode()), lines)
    return lines


def _plain(text: str) -> str:
    if text.isprintable():
        return text
    text = text.replace("\r\n", "\n")
    if text.isascii():  # A table is several times as quick as a pattern.
        return text.encode().translate(_ASCII_PLAIN).decode()
    return _CONTROLS.sub(" ", text)


def _cell(value: str | int | None) -> str:
    if not (value and isinstance(value, str)):
        return "" if value is None else str(value)  # A negative number is no formula.
    text = _plain(value)
    if len(text) > _LONGEST_CELL:
        text = f"{text[:_LONGEST_CELL]} [{len(text) - _LONGEST_CELL:,} more characters]"
    return f"'{text}" if _FORMULA.match(text) else text


def _csv(rows: Iterable[Iterable[str]]) -> bytes:
    """Rows with every cell quoted. The module `csv` takes seven times as long."""
    lines = ('","'.join([cell.replace('"', '""') for cell in row]) for row in rows)
    return b"".join(f'"{line}"\r\n'.encode() for line in lines)


def _ancestors(view: View, post: Document, place: ThreadPlace | None) -> list[str]:
    """The Message-IDs from which a mail reader rebuilds the post's place, oldest first."""
    own = [_bracketed(shown_reference(view, one)) for one in post.references if bare_id(one)]
    if not place:
        return own
    if (parent := place.message.parent) is not None:
        if (id := _shown_id(view, place.thread[parent])) in own:
            return own[: own.index(id) + 1]
        above = place.thread[parent].parent
        return [id] if above is None else [_shown_id(view, place.thread[above]), id]
    # Posts that share a thread but no ancestor become siblings under one that does not exist.
    if place.is_one_of_several_roots:
        return [_bracketed(f"thread.{place.root.id}@sheaf.invalid")]
    return own


def _shown_id(view: View, message: ThreadMessage) -> str:
    """One Message-ID for all copies of a message, so that a mail reader shows it once."""
    first = message.copies[0]
    return _message_id(shown_message_id(view, first.message_id), first.id)


def _message_id(message_id: str, id: str) -> str:
    return _bracketed(bare_id(message_id) or f"{id}@sheaf.invalid")


def _bracketed(message_id: str) -> str:
    return f"<{quote(bare_id(message_id), safe=_ID_SIGNS)}>"


def _mails(
    replica: Replica, view: View, page: dict[int, Document], places: dict[int, ThreadPlace]
) -> Iterator[bytes]:
    """A page of posts in several chunks if need be, since an original mail may be large."""
    chunk = bytearray()
    for (row, post), person in zip(page.items(), _pseudonyms(view, page), strict=True):
        original = original_in_mbox(replica, view, post)
        chunk += original or _mail(view, post, places.get(row), person).encode()
        if len(chunk) > _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _mail(view: View, stored: Document, place: ThreadPlace | None, person: str) -> str:
    """A post in mboxrd, where `From ` and `>From ` both gain a `>` that readers remove."""
    post, ancestors = view.shown(stored), _ancestors(view, stored, place)
    own_id = _shown_id(view, place.message) if place else _message_id(post.message_id, post.id)
    moment = datetime.fromisoformat(post.date) if post.date else None
    link = "" if post.url.startswith("/") else f"<{quote(post.url, safe=_ID_SIGNS + ',;()')}>"
    headers = {
        "From": _sender(post),
        "Date": format_datetime(moment) if moment else "",
        "Subject": _encoded(post.title),
        "Message-ID": own_id,
        "In-Reply-To": "".join(ancestors[-1:]),
        "References": "\n ".join(ancestors),
        "Archived-At": link,
        "X-No-Archive": "" if post.is_open else "yes",
        "X-Sheaf-Person": person.replace("; ", ";\n "),
        "MIME-Version": "1.0",
        "Content-Type": "text/plain; charset=utf-8",
        "Content-Transfer-Encoding": "8bit",
    }
    head = "".join(f"{name}: {value}\n" for name, value in headers.items() if value)
    body = _plain(post.text).removesuffix("\n")
    body = _SEPARATOR.sub(">", body) if "From " in body else body
    return f"From sheaf {(moment or datetime.fromtimestamp(0, UTC)).ctime()}\n{head}\n{body}\n\n"


def _sender(post: Document) -> str:
    address = post.address.replace("@…", "@masked.invalid")
    address = address if _ADDRESS.fullmatch(address) else "unknown@sheaf.invalid"
    name = _encoded(post.author)
    if not name.startswith("=?"):
        name = '"{}"'.format(re.sub(r'(["\\])', r"\\\1", name))
    return f"{name} <{address}>"


def _encoded(text: str) -> str:
    line = " ".join(_plain(text).split())
    if line.isascii() and "=?" not in line and len(line) < 900:
        return line
    return Header(line, "utf-8", maxlinelen=64).encode()
