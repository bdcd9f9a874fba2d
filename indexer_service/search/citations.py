"""A document's citation as text, BibTeX, RIS, CSL-JSON and the tags of a page's head."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from msgspec import Struct

from indexer_service.analysis.masking import masked
from sheaf import fields
from sheaf.document import Document
from sheaf.identifiers import resolver_url
from sheaf.record_details import HOST, RecordDetails
from sheaf.vocabularies import languages

CitationFormat = Literal["text", "bibtex", "ris", "csl-json"]

MOST_NAMED = 10
"""Authors that the text names. The other formats name all."""
# By the label of a resource type: its type in CSL, BibTeX and RIS.
_TYPES = {
    "doctoral thesis": ("thesis", "phdthesis", "THES"),
    "master thesis": ("thesis", "mastersthesis", "THES"),
    "thesis": ("thesis", "phdthesis", "THES"),
    "journal article": ("article-journal", "article", "JOUR"),
    "conference paper": ("paper-conference", "inproceedings", "CPAPER"),
    "book part": ("chapter", "incollection", "CHAP"),
    "book": ("book", "book", "BOOK"),
    "report": ("report", "techreport", "RPRT"),
    "working paper": ("report", "techreport", "RPRT"),
    "preprint": ("article", "misc", "UNPB"),
    "dataset": ("dataset", "misc", "DATA"),
    "software": ("software", "misc", "COMP"),
    "map": ("map", "misc", "MAP"),
    "moving image": ("motion_picture", "misc", "VIDEO"),
    "image": ("graphic", "misc", "ART"),
    "sound": ("song", "misc", "SOUND"),
    "manuscript": ("manuscript", "misc", "MANSCPT"),
    "post": ("post", "misc", "ICOMM"),
    "chat": ("post", "misc", "ICOMM"),
    "": ("document", "misc", "GEN"),
}
_CONTAINERS = {"article": "journal", "inproceedings": "booktitle", "incollection": "booktitle"}
_PUBLISHERS = {"phdthesis": "school", "mastersthesis": "school", "techreport": "institution"}
_INSTITUTION_TAGS = {"THES": "dissertation_institution", "RPRT": "technical_report_institution"}
_CONTAINER_TAGS = {"JOUR": "journal_title", "CPAPER": "conference_title", "CHAP": "inbook_title"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}"}
)
_NAMED_BRACES = str.maketrans({"{": r"\textbraceleft{}", "}": r"\textbraceright{}"})
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_CSL_MARKUP = re.compile(r"<(?=/?(?:i|b|sc|su[bp]|span)\b)")
_LIFE_DATES = re.compile(r",? \(?\d{4}\??-(?:\d{4})?\)?\.?$")


class CitedName(NamedTuple):
    family: str
    """Or the whole name, if it is not written "Family, Given"."""
    given: str = ""
    suffix: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


class Citation(Struct, kw_only=True):
    """What a citation says. Each text is on one line."""

    key: str
    type: str
    title: str
    authors: list[CitedName]
    editors: list[CitedName]
    translators: list[CitedName]
    date: str
    container: str
    publisher: str
    genre: str
    language: str
    doi: str
    url: str
    note: str


def shown_details(document: Document, sees_addresses: bool) -> RecordDetails:
    """A record's details. They are masked once more, since XML may escape part of an address."""
    details = fields.details_of(document)
    return details if sees_addresses else details.changed(masked)


def citation_of(document: Document, details: RecordDetails, site_url: str) -> Citation:
    """The citation of a document, which must already be masked for its viewer."""
    permalink = f"{site_url}/documents/{quote(document.id, safe='')}"
    url = document.url if re.match("https?://", document.url, re.I) else permalink
    is_chat = fields.SPEAKERS.is_in(document)
    is_message = is_chat or document.is_post
    types = fields.TYPE.standard_values(document)
    type = next((one for one in _TYPES if one in types and one not in ("post", "chat")), "")
    type = "chat" if is_chat else "post" if is_message else type
    editors, translators = (
        [name for role, name in details.contributors if role == wanted]
        for wanted in ("Editor", "Translator")
    )
    # MARC lists editors and translators among the authors.
    names = fields.SPEAKERS.values(document) or document.authors
    names = [name for name in names if name not in editors + translators]
    authors = [CitedName(_line(name)) for name in names] if is_message else _names(names)
    dois = (one[4:] for one in fields.IDENTIFIERS.values(document) if one.startswith("doi:"))
    host = _first(target for kind, target in details.relations if kind == HOST)
    genre = {"post": "Post", "chat": "Chat log"}.get(type, "")
    date = fields.period_of(document)
    first_word = _ascii(authors[0].family.partition(" ")[0] if authors else "")[:20]
    return Citation(
        key=f"{first_word}{date[:4]}-{_ascii(document.id)[:8]}".strip("-") or "document",
        type=type,
        title=_line(document.title) or "Untitled",
        authors=[name for name in authors if name.family],
        editors=_names(editors),
        translators=_names(translators),
        date=date,
        container=_line(document.source) if is_message else host,
        publisher=_first(fields.PUBLISHER.values(document)),
        genre=type.capitalize() if type.endswith("thesis") else genre,
        language=_first(map(languages.code, fields.LANGUAGE.values(document))),
        doi=_first(dois),
        url=_link(url),
        note=f"Archived at {permalink}" if is_message and url != permalink else "",
    )


def as_text(one: Citation) -> str:
    names = "; ".join(map(str, (one.authors or one.editors)[:MOST_NAMED]))
    names += "; et al." if len(one.authors or one.editors) > MOST_NAMED else ""
    names += ", ed." if one.editors and not one.authors else ""
    lead = f"{names or one.title} ({one.date or 'n.d.'})"
    parts = [lead, one.title if names else "", one.genre, one.container, one.publisher]
    sentences = [part if part[-1] in ".?!" else f"{part}." for part in parts if part]
    link = resolver_url(f"doi:{one.doi}") if one.doi else one.url
    return " ".join([*sentences, link, *([f"({one.note})"] if one.note else [])]) + "\n"


def as_bibtex(one: Citation) -> str:
    type = _TYPES[one.type][1]
    type = "misc" if type in _CONTAINERS and not one.container else type
    texts = {
        _CONTAINERS.get(type, "howpublished"): one.container,
        _PUBLISHERS.get(type, "publisher"): one.publisher,
        "type": one.genre,
        "year": one.date[:4],
        "date": one.date,
        "language": one.language,
        "note": one.note,
    }
    values = {
        "author": " and ".join(map(_bibtex_name, one.authors)),
        "editor": " and ".join(map(_bibtex_name, one.editors)),
        "translator": " and ".join(map(_bibtex_name, one.translators)),
        "title": f"{{{_tex(one.title)}}}",  # The second braces keep its capitals.
        **{name: _tex(text) for name, text in texts.items()},
        "doi": re.sub(r"[{}\\]", lambda sign: quote(sign[0]), one.doi),
        "url": one.url,
    }
    lines = [f"  {name} = {{{value}}}" for name, value in values.items() if value]
    lines += [f"  month = {_MONTHS[int(one.date[5:7]) - 1]}"] if one.date[5:] else []
    return ",\n".join([f"@{type}{{{one.key}", *lines]) + "\n}\n"


def as_ris(one: Citation) -> str:
    tags = [
        ("TY", _TYPES[one.type][2]),
        *(("AU", str(name)) for name in one.authors),
        *(("ED", str(name)) for name in one.editors),
        *(("A4", str(name)) for name in one.translators),
        ("TI", one.title),
        ("T2", one.container),
        ("PY", one.date[:4]),
        ("DA", "/".join([*one.date.split("-"), "", "", ""][:4]) if one.date else ""),
        ("PB", one.publisher),
        ("M3", one.genre),
        ("LA", one.language),
        ("DO", one.doi),
        ("UR", one.url),
        ("N1", one.note),
    ]
    return "".join(f"{tag}  - {value}\r\n" for tag, value in tags if value) + "ER  - \r\n"


def as_csl_json(one: Citation) -> str:
    item: dict[str, Any] = {
        "id": one.key,
        "type": _TYPES[one.type][0],
        "title": _csl_text(one.title),
        "author": [*map(_csl_name, one.authors)],
        "editor": [*map(_csl_name, one.editors)],
        "translator": [*map(_csl_name, one.translators)],
        "issued": one.date and {"date-parts": [[*map(int, one.date.split("-"))]]},
        "container-title": _csl_text(one.container),
        "publisher": _csl_text(one.publisher),
        "genre": one.genre,
        "language": one.language,
        "DOI": one.doi,
        "URL": one.url,
        "note": one.note,
    }
    given = {name: value for name, value in item.items() if value}
    return json.dumps([given], ensure_ascii=False, indent=2) + "\n"


def head_tags(one: Citation) -> list[tuple[str, str]]:
    """The Highwire Press tags, which Google Scholar and reference managers read."""
    type = _TYPES[one.type][2]
    tags = [
        ("title", one.title),
        *(("author", str(name)) for name in one.authors),
        *(("editor", str(name)) for name in one.editors),
        ("publication_date", one.date.replace("-", "/")),
        (_CONTAINER_TAGS.get(type, ""), one.container),
        (_INSTITUTION_TAGS.get(type, "publisher"), one.publisher),
        ("language", one.language),
        ("doi", one.doi),
        ("public_url", one.url),
    ]
    return [(f"citation_{name}", value) for name, value in tags if name and value]


WRITERS: dict[CitationFormat, tuple[Callable[[Citation], str], str, str]] = {
    "text": (as_text, "text/plain", "txt"),
    "bibtex": (as_bibtex, "application/x-bibtex", "bib"),
    "ris": (as_ris, "application/x-research-info-systems", "ris"),
    "csl-json": (as_csl_json, "application/vnd.citationstyles.csl+json", "json"),
}
"""Each format's writer, media type and file ending."""


def _line(text: str) -> str:
    return " ".join(_CONTROLS.sub(" ", text).split())


def _first(texts: Iterable[str]) -> str:
    return next(filter(None, map(_line, texts)), "")


def _ascii(text: str) -> str:
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", text).lower())


def _link(url: str) -> str:
    return quote(url, safe="%/:?#[]@!$&'()*+,;=")


def _names(written: Iterable[str]) -> list[CitedName]:
    names = []
    for name in filter(None, map(_line, written)):
        parts = [part.strip() for part in _LIFE_DATES.sub("", name).split(",")]
        has_suffix = len(parts) == 3 and re.fullmatch(r"[JS]r\.?|I{2,3}|IV", parts[2])
        is_inverted = all(parts) and (len(parts) == 2 or has_suffix)
        names.append(CitedName(*parts) if is_inverted else CitedName(name))
    return names


def _tex(text: str) -> str:
    # BibTeX counts a brace even after a backslash, but not every reader knows the braces' names.
    depths = [0, *accumulate(1 if one == "{" else -1 for one in re.findall("[{}]", text))]
    table = _TEX if min(depths) == depths[-1] == 0 else _TEX | _NAMED_BRACES
    return re.sub("-(?=-)", "-{}", text.translate(table))  # TeX would join two hyphens.


def _bibtex_name(name: CitedName) -> str:
    if not name.given:
        return f"{{{_tex(name.family)}}}"
    parts = (_tex(part) for part in (name.family, name.suffix, name.given) if part)
    return ", ".join(re.sub(r"(?i)\band\b", r"{\g<0>}", part) for part in parts)


def _csl_text(text: str) -> str:
    """CSL has tags such as <i> and no way to escape them, so a word joiner breaks each."""
    return _CSL_MARKUP.sub("<\u2060", text)


def _csl_name(name: CitedName) -> dict[str, str]:
    parts = name._asdict() if name.given else {"literal": name.family}
    return {part: _csl_text(text) for part, text in parts.items() if text}
