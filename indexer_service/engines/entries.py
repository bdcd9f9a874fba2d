"""The texts, tags and numbers that engines index for a document. Raise _VERSION with any change."""

import re
import zlib
from functools import lru_cache
from typing import Any

from msgspec import Struct

from indexer_service.analysis import chats, keys, threading
from indexer_service.analysis.addresses import archive_pages
from indexer_service.analysis.identities import IDENTITY, identities_of, identity_tag
from indexer_service.analysis.keys import KEY_COLUMNS, tag, value_tag
from indexer_service.analysis.languages import ENGLISH
from indexer_service.analysis.masking import masked, masked_address, masked_name, without_addresses
from indexer_service.analysis.stemming import stemmed
from indexer_service.analysis.summary import DocumentSummary, MaskedParts, summary_of
from indexer_service.analysis.tokens import (
    analysed,
    analysed_with_parts,
    apart,
    label,
    written_words,
)
from indexer_service.storage import erasure
from sheaf.document import PUBLIC, Document
from sheaf.fields import BBOX, SPEAKERS, fields_with, period_of

_VERSION = 17
_FIELDS = fields_with("match", "facet", "searched")
_SHAPES = [(f.name, f.match, f.key, f.column, f.facet, f.searched, f.version) for f in _FIELDS]
FORMAT = zlib.crc32(repr((_VERSION, _SHAPES)).encode())
"""Changes with the table of fields. An engine rebuilds an index of any other format."""
_WORDED = [field for field in _FIELDS if field.match in ("words", "names") and not field.column]
_TAGGED = [field for field in _FIELDS if field.match == "value" or field.facet]
_SEARCHED = fields_with("searched")
# Only `sender` and `addresses` hold unmasked addresses, and anonymous queries omit those two.
_TEXTS = ("title", "own", "quoted", "keywords", "parts", "people", "sender", "addresses")
TEXTS = (*_TEXTS, "notices", "said", *(f"{field.name}_words" for field in _WORDED))
_STEMMED = ("title", "own", *(f"{field.name}_words" for field in _WORDED if field.match == "words"))
STEMS = (*(f"{name}_stems" for name in _STEMMED), "said_stems", "text_stems")
"""Text columns without positions. The last holds the whole text, quotes and keywords too."""
FACETS = ("source", IDENTITY, *(f"{field.name}_facet" for field in fields_with("facet")))
NUMBERS = (
    "row",
    "newest",
    "oldest",
    "month",
    "day",
    "topic",
    "reach",
    "discussion",
    "origin",
    *KEY_COLUMNS,
    *keys.EDGES,
)
_LINK = re.compile(r"://[^\s<>\"]+")
OPENER_WEIGHT = 1.25
"""The score factor of a thread's first post, which states the topic that replies assume."""
_LONGEST_FACET = 1000
_MOST_PARTS = 7


class IndexEntry(Struct):
    texts: dict[str, str]
    """Terms between spaces."""
    tags: list[str]
    facets: list[tuple[str, str]]
    numbers: dict[str, int]
    summary: DocumentSummary
    weight: float = 1
    """Multiplies its score. It is never below 1."""

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {name: text for name, text in self.texts.items() if text}
        fields.update(self.numbers, tag=self.tags, weight=self.weight)
        for name, value in self.facets:
            fields.setdefault(name, []).append(value)
        return fields


def entry_for(row: int, document: Document) -> IndexEntry:
    parts = MaskedParts(document)
    numbers = {"row": row, "origin": _origin(document.source)}
    entry = IndexEntry({}, ["document"], [], numbers, summary_of(document, parts))
    _add_texts(entry, document, parts)
    _add_people(entry, document)
    _add_labels(entry, document)
    _add_numbers(entry, document)
    _add_relations(entry, document)
    entry.tags += [erasure.url_tag(document.url), *erasure.copy_tags(document)]
    entry.tags += [tag("page", address.key) for _, address in archive_pages(document)]
    entry.tags += map(_person_tag, filter(None, [document.address, *erasure.people_in(document)]))
    if document.to or document.cc:
        entry.tags += [
            _person_tag(x) for one in erasure.recipients_of(document).values() for x in one
        ]
    if document.attachments:
        entry.tags.append(keys.WITH_FILES)
    if document.hidden:
        entry.tags.append(keys.HIDDEN)
    if document.hidden or not document.published:
        entry.tags.append(keys.RESTRICTED)
    elif document.audience and PUBLIC not in document.audience:
        entry.tags += [keys.RESTRICTED, *(tag("audience", group) for group in document.audience)]
    return entry


_person_tag = lru_cache(2**10)(erasure.person_tag)


@lru_cache(2**10)
def _origin(source: str) -> int:
    return keys.number_for(source)


def _add_texts(entry: IndexEntry, document: Document, split: MaskedParts) -> None:
    text, language, addresses = split.text, split.language, split.addresses
    entry.texts["notices"] = apart(map(analysed, split.notices))
    keywords = document.keywords
    if "." in (joined := " ".join(keywords)) and (most := without_addresses(joined)[1]):
        keywords, addresses = [*map(masked, keywords)], addresses + most
    parts: list[str] = []
    fields = {"title": split.titles, "own": [split.own], "quoted": [split.quoted]}
    fields["keywords"] = keywords
    for name, values in fields.items():
        entry.texts[name], found = analysed_with_parts(*values)
        parts += found
    compounds = [*map(_compounds, dict.fromkeys(parts))]
    for field in _SEARCHED:
        if document.extra or field.read:
            parts += [analysed(masked(value)) for value in field.values(document)]
    for field in _WORDED:
        values = fields[f"{field.name}_words"] = [*map(masked, field.values(document))]
        entry.texts[f"{field.name}_words"] = apart(map(analysed, values))
    entry.texts["parts"] = apart(dict.fromkeys(parts))
    _add_stems(entry, fields, compounds, language)
    if SPEAKERS.is_in(document) and (said := chats.said_texts(text, language))["said_stems"]:
        entry.texts |= said
        entry.tags.append(chats.SPOKEN)
    entry.tags += keys.dunder_tags(f"{split.titles[0]} {split.written}")
    entry.texts["addresses"] = apart(map(analysed, dict.fromkeys(addresses)))
    entry.tags += {tag("link", keys.link_key(url[3:])) for url in _LINK.findall(text)}
    whole = [label(one) for one in document.keywords if not one.isalnum()]
    entry.tags += {tag("keyword", one) for one in (*whole, *map(masked, whole))}


def _add_stems(
    entry: IndexEntry, written: dict[str, list[str]], compounds: list[str], language: str
) -> None:
    texts = entry.texts
    lesser = f"{texts['quoted']} {texts['keywords']} {texts['parts']} {' '.join(compounds)}".split()
    if language == ENGLISH:
        texts |= {f"{name}_stems": stemmed(texts[name].split()) for name in _STEMMED}
        texts["text_stems"] = f"{texts['own_stems']} {stemmed(lesser)}"
        return
    entry.tags.append(tag("stemmed", language))
    for name in _STEMMED:
        texts[f"{name}_stems"] = stemmed(written_words(" ".join(written[name])), language)
    # English stems as well: for the English in it, and for a query that has other accents.
    english = stemmed({*lesser, *texts["title"].split(), *texts["own"].split()})
    others = stemmed(written_words(" ".join(written["quoted"] + written["keywords"])), language)
    # The title's too, so that this column tells which stems of a language the index has.
    texts["text_stems"] = f"{texts['title_stems']} {texts['own_stems']} {others} {english}"


@lru_cache(2**14)
def _compounds(name: str) -> str:
    """The shorter names inside a camel-case one: `clientfactory` in `ReconnectingClientFactory`."""
    parts = name.split()[:_MOST_PARTS]
    starts = (
        (start, size) for size in range(2, len(parts)) for start in range(len(parts) - size + 1)
    )
    return " ".join("".join(parts[start : start + size]) for start, size in starts)


def _add_people(entry: IndexEntry, document: Document) -> None:
    speakers, authors = tuple(SPEAKERS.values(document)), tuple(document.authors)
    names, people, sender = _people(authors, document.address, speakers)
    entry.texts["people"], entry.texts["sender"] = people, sender
    for key in (one.key for one in identities_of(document)):
        entry.facets.append((IDENTITY, str(key)))
        entry.tags.append(identity_tag(key))
    entry.tags += [tag("author", name) for name in names]


@lru_cache(2**10)
def _people(
    authors: tuple[str, ...], address: str, speakers: tuple[str, ...]
) -> tuple[list[str], str, str]:
    """The whole names, the masked words for `from:`, and the unmasked ones."""
    shown = [*map(masked, speakers), *(masked_name(one, address) for one in authors)]
    names = [one[:_LONGEST_FACET] for one in dict.fromkeys(shown[: len(speakers)] or shown) if one]
    people = apart(map(analysed, [*shown, masked_address(address)]))
    return names, people, apart(map(analysed, [*authors, address, *speakers]))


def _add_labels(entry: IndexEntry, document: Document) -> None:
    entry.tags.append(tag("source", document.source))
    if document.source:
        entry.facets.append(("source", document.source[:_LONGEST_FACET]))
    for field in _TAGGED:
        if (document.extra or field.read) and (values := field.standard_values(document)):
            shown = dict(_tagged(field.name, one) for one in values)
            given = field.values(document) if field.terms else ()
            entry.tags += {*shown, *(_tagged(field.name, one)[0] for one in given)}
            counted = (one for one in shown.values() if 0 < len(one) < _LONGEST_FACET)
            entry.facets += [(f"{field.name}_facet", one) for one in counted] if field.facet else []


@lru_cache(2**10)
def _tagged(field: str, value: str) -> tuple[str, str]:
    return value_tag(field, label(shown := masked(value))), shown


def _add_numbers(entry: IndexEntry, document: Document) -> None:
    numbers = entry.numbers
    numbers["newest"], numbers["oldest"] = keys.orders(document)
    if period := period_of(document):
        numbers["day"] = int(period.replace("-", "").ljust(8, "0"))  # An unknown part is 00.
        numbers["month"] = numbers["day"] // 100
        if not numbers["day"] % 100:
            entry.tags.append(tag("period", period))
    if document.extra and (box := keys.box(document.extra.get(BBOX.name))):
        numbers.update(zip(keys.EDGES, box, strict=True))


def _add_relations(entry: IndexEntry, document: Document) -> None:
    for name, key in zip(KEY_COLUMNS, threading.copy_keys(document), strict=False):
        entry.numbers[name] = key
        entry.tags.append(tag("key", key))
    entry.tags += [tag("id", document.id), *threading.names_of(document)]
    if chats.is_chat(document):
        place = chats.log_place(document)
        entry.tags += [place.channel_tag, place.day_tag]
    entry.weight = 1 if threading.is_reply(document) else OPENER_WEIGHT
    entry.numbers["discussion"] = threading.discussion_of(document)
    if topic := threading.topic_of(document):
        entry.tags.append(tag("topic", topic))
        entry.numbers["topic"] = topic
        entry.numbers["reach"] = threading.reach_of(document)
