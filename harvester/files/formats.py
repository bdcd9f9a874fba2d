"""From a file's bytes to its documents."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import yaml

from harvester.decoding import charsets_of, to_text
from harvester.files.fields import Edited, Fields
from harvester.htmltext import page_in
from harvester.records import values, xml
from harvester.records.schemas import records_in
from harvester.records.validation import Validator, refusal
from harvester.spider import Failure, Found, Rejected

MAX_FRONT_MATTER = 2**16
MAX_ALIASES = 100
WEB_PAGES = (".html", ".htm", ".xhtml")
_MAX_LEAD = 4096
_OPENING = re.compile(
    r"^[ \t]*+(---|\+\+\+)-*+\n(?=\s*+(?:#.*+\s*+)*+(?:\{|[\"']?[\w -]++[\"']?\s*+[:=]))", re.M
)
_CLOSING = re.compile(r"^[ \t]*+(?:---+|\+\+\+|\.\.\.)$", re.M)
_RESTRICTION = re.compile(r"^[ \t\"']*+(?:audience|published|draft)[\"' ]*+[:=]", re.M | re.I)
_HEADING = re.compile(r"\A\s*+(?:#+[ \t]+(.+)|(.+)\n=+[ \t]*$)", re.M)
_MARKUP = re.compile(r"(?<=\])\([^()\s]{0,2000}\)|^#+[ \t]+", re.M)
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
# The TOML library takes quadratic time and memory for a key of many parts.
_DEEP_KEY = re.compile(
    r"""(?:^|[{,\[])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){32}""", re.M
)
_TOO_DEEP = "It nests too deeply."
_EMPTY = "It is empty: any document that it held stays until the file is deleted."
_METAS = ("doc_id", "author", "keywords", "tags", "description", "audience", "published", "date")

Reports = Iterator[Found | Failure]


@dataclass
class File:
    path: str
    """Below the source, with slashes."""
    link: str
    base_url: str
    data: bytes
    validator: Validator
    content_type: str = ""

    @property
    def text(self) -> str:
        is_html = suffix_of(self.path) in WEB_PAGES
        declared = charsets_of(self.data if is_html else b"", self.content_type)
        text = to_text(self.data, declared).lstrip("\ufeff").rstrip("\x1a")
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        return "\n".join(line.rstrip(" \t") for line in lines)

    @property
    def stem(self) -> str:
        return PurePosixPath(printable(self.path)).stem

    def place(self, id: str, number: int) -> str:
        """The link to one of a file's several entries. By id, so that its neighbours may go."""
        return f"{self.link}#{quote(id[:200], safe=':/') or number}" if number else self.link

    def key(self, id: str, number: int = 0) -> str:
        """An id survives a move of the file. Without one, the file's place is the id."""
        return (
            f"id:{id}"
            if id
            else f"file:{quote(self.path, errors='surrogateescape')}"
            + (f"#{number}" if number else "")
        )


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()


def printable(path: str) -> str:
    """A file name need not be valid UTF-8."""
    return path.encode(errors="surrogateescape").decode(errors="replace")


def reports_in(file: File) -> list[Found | Failure]:
    """Raises `Rejected` for a file that cannot be read to its end."""
    try:
        return list(READERS[suffix_of(file.path)](file))
    except RecursionError:
        raise Rejected(_TOO_DEEP) from None
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise Rejected(f"It could not be parsed: {error!r:.300}.") from None


def _xml(file: File) -> Reports:
    records = records_in(root := xml.parse(file.data))
    for number, (element, record) in enumerate(records, records[0][0] is not root):
        id = values.identifier(record.id)
        # The first identifier in Dublin Core can be an ISSN, which many records share.
        if record.schema != "dc" or xml.name_of(element) == "Record":
            id = id or record.id
        elif not id.startswith(values.SHARED):
            id = ""
        yield file.validator.report(file.key(id, number), element, record, file.place(id, number))


def _json(file: File) -> Reports:
    """One document, a list of them, or one a line, whichever the file's name says."""
    text, decoder, objects = file.text, json.JSONDecoder(strict=False), list[Any]()
    position = 0
    try:
        while (start := _NOT_BLANK.search(text, position)) or not objects:
            value, position = decoder.raw_decode(text, start.start() if start else position)
            objects += value if isinstance(value, list) and value else [value]
    except ValueError as error:
        raise Rejected(f"It is not JSON: {str(error)[:200]}.") from None
    found = [Fields(one if isinstance(one, dict) else {}) for one in objects]
    if not any(fields.is_document for fields in found):
        raise Rejected("It has no doc_id, title or body.", "unknown_schema", lasting=True)
    for number, fields in enumerate(found, len(found) > 1):
        link = file.place(fields.id, number)
        if not fields.is_document:
            stray = Rejected(f"Entry {number} has no doc_id, title or body.", "unknown_schema")
            yield refusal(file.key("", number), link, stray)
            continue
        edited = fields.edited(link, file.base_url)
        if number and not edited.id and edited.document.url != link:
            edited.id = edited.document.url
        yield from _checked(file, edited, number)


def _markdown(file: File) -> Reports:
    fields, body = _front_matter(file.text)
    heading = _HEADING.search(body[:2000])
    title = (heading[1] or heading[2]).rstrip("# \t") if heading else file.stem
    yield from _checked(
        file, fields.edited(file.link, file.base_url, title, _MARKUP.sub("", body).strip())
    )


def _plain(file: File) -> Reports:
    fields, body = _front_matter(file.text)
    yield from _checked(file, fields.edited(file.link, file.base_url, file.stem, body.strip()))


def _html(file: File) -> Reports:
    fields, markup = _front_matter(file.text)
    title, text, metas = page_in(markup)
    fields.fall_back_on({name: metas[name] for name in _METAS if name in metas})
    yield from _checked(file, fields.edited(file.link, file.base_url, title or file.stem, text))


def _front_matter(text: str) -> tuple[Fields, str]:
    if "\0" in text:
        raise Rejected("It is no text file: it holds a NUL.")
    if not (text := text.lstrip()):
        raise Rejected(_EMPTY, "ignored", lasting=True)
    opening = _OPENING.search(text, 0, _MAX_LEAD)
    closing = opening and _CLOSING.search(text, opening.end(), MAX_FRONT_MATTER)
    if opening and not opening.start() and not closing:
        raise Rejected(f"Its front matter has no closing {opening[1]} in its first 64 KiB.")
    if not (opening and closing):
        return Fields({}), text
    lead, matter = text[: opening.start()], text[opening.end() : closing.start()]
    # Below a title line it could be mere text, but what hides a document must never be missed.
    if lead and (lead.strip().count("\n") > 1 or "```" in lead or not _RESTRICTION.search(matter)):
        return Fields({}), text
    return Fields(_settings_in(matter, is_toml=opening[1] == "+++")), lead + text[closing.end() :]


def _settings_in(matter: str, is_toml: bool) -> dict[Any, Any]:
    if len(re.findall(r"(?<!\w)\*[\w-]", matter)) > MAX_ALIASES:
        raise Rejected(f"Its front matter has over {MAX_ALIASES} aliases.")
    if is_toml and _DEEP_KEY.search(matter):
        raise Rejected(_TOO_DEEP)
    try:
        # The base loader makes only text, so the id 007 and the tag "no" stay as typed.
        given = tomllib.loads(matter) if is_toml else yaml.load(matter, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise Rejected(f"Its front matter is faulty: {cause}.") from None
    if not isinstance(given, dict):
        raise Rejected("Its front matter is faulty: each field needs a name, a colon and a space.")
    return {name: None if value in ("null", "~") else value for name, value in given.items()}


def _checked(file: File, edited: Edited, number: int = 0) -> Reports:
    key, document = file.key(edited.id, number), edited.document
    try:
        file.validator.require(title=document.title, body=document.text)
    except Rejected as error:
        yield refusal(key, file.link, error)
        return
    yield Found(key, document)
    if edited.doubts:
        doubt = Rejected(f"{'. '.join(edited.doubts)}.", "does_not_validate")
        yield refusal(f"doubt:{file.key('', number)}", file.link, doubt)


READERS: dict[str, Callable[[File], Reports]] = {
    **dict.fromkeys((".xml", ".rdf", ".mods", ".marcxml"), _xml),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _json),
    **dict.fromkeys((".md", ".markdown"), _markdown),
    **dict.fromkeys(WEB_PAGES, _html),
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
}
