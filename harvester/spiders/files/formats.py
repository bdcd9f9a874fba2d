"""From a file's bytes to its documents."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from harvester.parsing import office
from harvester.parsing.charsets import charsets_of, to_text
from harvester.parsing.dates import parse_date
from harvester.parsing.file_text import text_of_file
from harvester.parsing.html import page_in, replaced
from harvester.records import values, xml
from harvester.records.schemas import records_in
from harvester.records.validation import RecordValidator, refusal
from harvester.spider import Failure, Found, Rejected
from harvester.spiders.files import front_matter
from harvester.spiders.files.fields import (
    DocumentFields,
    EditedDocument,
    mapping_of,
    restrictions_in,
)
from sheaf.attachments import PROBLEMS
from sheaf.document import PUBLIC
from sheaf.fields import RAW
from sheaf.identifiers import SCHEMES

MAX_DOCUMENTS = 250_000
MAX_YIELD = 256 * 2**20
"""Bytes, of a file's documents together. Each XML record gets a copy of the namespaces above it."""
MAX_JSON_VALUES = 3_000_000
MAX_HTML_PARTS = 1_000_000
WEB_PAGES = (".html", ".htm", ".xhtml")
_SOURCE_CODE = (
    *(".patch", ".diff", ".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".go", ".rs", ".java", ".kt"),
    *(".py", ".rb", ".pl", ".lua", ".sh", ".el", ".hs", ".tex"),
)
_HEADING = re.compile(r"\A\s*+(?:#+[ \t]+(.+)|(.+)\n=+[ \t]*$)", re.M)
_MARKUP = re.compile(r"(?<=\])\([^()\s]{0,2000}\)|^#+[ \t]+", re.M)
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_TRAILING_SPACE = re.compile(r"(?<![ \t])[ \t]++$", re.M)
_JSON_VALUE = re.compile(r""""(?:[^"\\]++|\\.)*+"?|[\[{]|[^\s,:"\[\]{}]++""", re.S)
_DAY = re.compile(r"\d{4}-\d\d-\d\d(?!\d)")
_RESTRICTING_META = re.compile(r"""name\s*=[\s"']*+(?:draft|published|audience)""", re.I)
_TOO_MANY = f"It holds over {MAX_DOCUMENTS:,} entries: split it."
_EMPTY = "It is empty: any document that it held stays until the file is deleted."
_METAS = ("doc_id", "author", "keywords", "tags", "description", "published", "date")

Reports = Iterator[Found | Failure]


@dataclass
class SourceFile:
    path: str
    """Below the source, with slashes."""
    link: str
    base_url: str
    data: bytes
    validator: RecordValidator
    content_type: str = ""
    restricted: list[str] = field(default_factory=list)
    """The keys of the entries read so far that are not for the public, valid or not."""

    @cached_property
    def text(self) -> str:
        own = charsets_of(self.data) if suffix_of(self.path) in WEB_PAGES else []
        text = to_text(self.data, own, charsets_of(b"", self.content_type))
        text = text.lstrip("\ufeff").rstrip("\x1a")
        return replaced(_TRAILING_SPACE, "", text.replace("\r\n", "\n").replace("\r", "\n"))

    @property
    def names_a_restriction(self) -> bool:
        """Whether the file seems to restrict who sees it. Asked of a file that fails to parse."""
        if READERS[suffix_of(self.path)] in (_xml, _source_code, _office):
            return False
        text = self.text.replace("\0", "")
        return any(restrictions_in(text)) or bool(_RESTRICTING_META.search(text))

    @property
    def day(self) -> str:
        """The date that the file's name begins with, as in a blog's posts, or ""."""
        return day[0] if (day := _DAY.match(self.stem)) and parse_date(day[0]) else ""

    @property
    def stem(self) -> str:
        return PurePosixPath(printable(self.path)).stem

    def place(self, id: str, number: int) -> str:
        """The link to one entry of the file. It uses the id, which outlasts a change of order."""
        return f"{self.link}#{quote(id[:200], safe=':/') or number}" if number else self.link

    def key(self, id: str, number: int = 0) -> str:
        """An entry's key: its id, which survives a move of the file, or else its path."""
        return (
            f"id:{id}"
            if id
            else f"file:{quote(self.path, errors='surrogateescape')}"
            + (f"#{number}" if number else "")
        )


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()


def printable(path: str) -> str:
    """A path as valid text, which a file name need not be."""
    return path.encode(errors="surrogateescape").decode(errors="replace")


def reports_in(file: SourceFile) -> list[Found | Failure]:
    """A file's documents and failures. Raises `Rejected` if it cannot be read to its end."""
    reports, size = [], 0
    try:
        for report in READERS[suffix_of(file.path)](file):
            reports.append(report)
            size += _size_of(report)
            if size > MAX_YIELD:
                raise Rejected(f"Its documents are over {MAX_YIELD // 2**20} MiB together.")
        return reports
    except RecursionError:
        raise Rejected(front_matter.TOO_DEEP) from None
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise Rejected(f"It could not be parsed: {error!r:.300}.") from None


def _size_of(report: Found | Failure) -> int:
    if isinstance(report, Failure):
        return len(report.url)
    return len(report.document.url) + len(report.document.extra.get(RAW.name, ""))


def _xml(file: SourceFile) -> Reports:
    records = records_in(root := xml.parse(file.data), MAX_DOCUMENTS + 1)
    if len(records) > MAX_DOCUMENTS:
        raise Rejected(_TOO_MANY)
    for number, (element, record) in enumerate(records, records[0][0] is not root):
        if record.is_withdrawn:
            continue
        id = values.identifier(record.id)
        # The first identifier in Dublin Core can be an ISSN, which many records share.
        if record.schema != "dc" or xml.name_of(element) == "Record":
            id = id or record.id
        elif not id.startswith(SCHEMES):
            id = ""
        yield file.validator.report(file.key(id, number), element, record, file.place(id, number))


def _json(file: SourceFile) -> Reports:
    """Read one document, a list of them, or one a line, whatever the file's suffix."""
    text, objects, position = file.text, list[Any](), 0
    if len(text) > MAX_JSON_VALUES and any(
        islice(_JSON_VALUE.finditer(text), MAX_JSON_VALUES, None)
    ):
        raise Rejected(f"It holds over {MAX_JSON_VALUES:,} names and values: split it.")
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=mapping_of)
    try:
        while (start := _NOT_BLANK.search(text, position)) or not objects:
            value, position = decoder.raw_decode(text, start.start() if start else position)
            objects += value if isinstance(value, list) and value else [value]
            if len(objects) > MAX_DOCUMENTS:
                raise Rejected(_TOO_MANY)
    except ValueError as error:
        raise Rejected(f"It is not JSON: {str(error)[:200]}.") from None
    if not any(isinstance(one, dict) and DocumentFields(one).is_document for one in objects):
        raise Rejected("It has no doc_id, title or body.", "unknown_schema", lasting=True)
    for number, one in enumerate(objects, len(objects) > 1):
        fields = DocumentFields(one if isinstance(one, dict) else {})
        link = file.place(fields.id, number)
        if not fields.is_document:
            stray = Rejected(f"Entry {number} has no doc_id, title or body.", "unknown_schema")
            yield refusal(file.key("", number), link, stray)
            continue
        edited = fields.edited(link, file.base_url)
        if number and not edited.id and edited.document.url != link:
            edited.id = edited.document.url
        yield from _checked(file, edited, number)


def _markdown(file: SourceFile) -> Reports:
    fields, body = _front_matter(file.text)
    heading = _HEADING.search(body[:2000])
    title = (heading[1] or heading[2]).rstrip("# \t") if heading else ""
    return _page(file, fields, title, replaced(_MARKUP, "", body).strip())


def _plain(file: SourceFile) -> Reports:
    fields, body = _front_matter(file.text)
    return _page(file, fields, "", body.strip())


def _html(file: SourceFile) -> Reports:
    fields, markup = _front_matter(file.text)
    if max(markup.count("<"), markup.count("\n")) > MAX_HTML_PARTS:
        raise Rejected(f"It has over {MAX_HTML_PARTS:,} tags or lines: split it.")
    title, text, metas = page_in(markup)
    fields.fall_back_on({name: value for name, value in metas if name in _METAS})
    fields.restrict(metas)
    return _page(file, fields, title, text)


def _source_code(file: SourceFile) -> Reports:
    """Read a patch or a source file, whose first lines are no front matter."""
    if "\0" in file.text:
        raise Rejected("It is no text file: it holds a NUL.")
    if not _NOT_BLANK.search(file.text):
        raise Rejected(_EMPTY, "ignored", lasting=True)
    return _page(file, DocumentFields({}), PurePosixPath(printable(file.path)).name, file.text)


def _office(file: SourceFile) -> Reports:
    try:
        if text := text_of_file(file.data, file.path):
            return _page(file, DocumentFields({}), "", text)
        problem = "holds no text, and scanned pages are not read"
    except office.UnreadableFile as error:
        problem = PROBLEMS[error.args[0]]
    reason = f"It {problem}: replace it, or name it in the setting exclude."
    raise Rejected(reason, "unread", lasting=True)


def _front_matter(text: str) -> tuple[DocumentFields, str]:
    if "\0" in text:
        raise Rejected("It is no text file: it holds a NUL.")
    if not _NOT_BLANK.search(text):
        raise Rejected(_EMPTY, "ignored", lasting=True)
    return front_matter.split(text)


def _page(file: SourceFile, fields: DocumentFields, title: str, text: str) -> Reports:
    try:
        edited = fields.edited(file.link, file.base_url, title or file.stem, text, file.day)
    except Rejected as error:
        raise front_matter.UnreadableFrontMatter(str(error)) from None
    return _checked(file, edited)


def _checked(file: SourceFile, edited: EditedDocument, number: int = 0) -> Reports:
    key, document = file.key(edited.id, number), edited.document
    if not document.published or PUBLIC not in (document.audience or [PUBLIC]):
        file.restricted.append(key)
    try:
        file.validator.require(title=document.title, body=document.text)
    except Rejected as error:
        yield refusal(key, file.link, error)
        return
    yield Found(key, document)
    if edited.doubts:
        doubt = Rejected(f"{'. '.join(edited.doubts)}.", "does_not_validate")
        yield refusal(f"doubt:{file.key('', number)}", file.link, doubt)


READERS: dict[str, Callable[[SourceFile], Reports]] = {
    **dict.fromkeys((".xml", ".rdf", ".mods", ".marcxml"), _xml),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _json),
    **dict.fromkeys((".md", ".markdown"), _markdown),
    **dict.fromkeys(WEB_PAGES, _html),
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
    **dict.fromkeys(_SOURCE_CODE, _source_code),
    **dict.fromkeys(office.SUFFIXES, _office),
}
