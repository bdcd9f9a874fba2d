"""What any engine indexes for a document. A change here needs a new FORMAT."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec import Struct

from indexer_service.analysis import keys, threading
from indexer_service.analysis.keys import KEY_COLUMNS, strings, tag
from indexer_service.analysis.masking import masked, masked_address, masked_name, without_addresses
from indexer_service.analysis.tokens import analysed, analysed_with_parts, apart, label
from indexer_service.engines.base import EngineSnapshot
from indexer_service.engines.query_tree import TagQuery
from indexer_service.storage import erasure
from sheaf.document import PUBLIC, Document
from sheaf.mailtext import split_own

FORMAT = 6
# Every text is masked. Whole addresses are only in the last two, which anonymous queries omit.
TEXTS = ("title", "own", "quoted", "keywords", "parts", "people", "sender", "addresses")
RECORD_FACETS = ("type", "language", "rights")
FACETS = ("source", "author", "category", *RECORD_FACETS)
NUMBERS = (
    "row",
    "newest",
    "oldest",
    "month",
    "day",
    "topic",
    "reach",
    "origin",
    *KEY_COLUMNS,
    *keys.EDGES,
)
_LINK = re.compile(r"://[^\s<>\"]+")
OPENER_WEIGHT = 1.25
"""A post that opens a thread says what it is about; a reply takes that for granted."""
_LONGEST_FACET = 1000


class IndexEntry(Struct):
    texts: dict[str, str]
    """Terms between spaces."""
    tags: list[str]
    facets: list[tuple[str, str]]
    numbers: dict[str, int]
    weight: float = 1
    """Multiplies its score. It is never below 1."""

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {name: text for name, text in self.texts.items() if text}
        fields.update(self.numbers, tag=self.tags, weight=self.weight)
        for name, value in self.facets:
            fields.setdefault(name, []).append(value)
        return fields


def entries_for(
    written: Iterable[tuple[int, Document]], held: EngineSnapshot | None, at_once: int = 1000
) -> Iterator[IndexEntry]:
    """`held` is what the engine has so far. Of two duplicates, the later is tagged as a twin."""
    origins: dict[int, int | None] = {}
    written = iter(written)
    while batch := [entry_for(row, document) for row, document in islice(written, at_once)]:
        if held:
            wanted = tuple(tag("key", key) for entry in batch for key in _keys(entry))
            for origin, *its_keys in held.numbers(TagQuery(wanted), ("origin", *KEY_COLUMNS)):
                _note(origins, origin, its_keys)
        for entry in batch:
            if _note(origins, entry.numbers["origin"], _keys(entry)):
                entry.tags.append(keys.DUPLICATE)
        yield from batch


def entry_for(row: int, document: Document) -> IndexEntry:
    entry = IndexEntry({}, ["document"], [], {"row": row, "origin": _origin(document.source)})
    _add_texts(entry, document)
    _add_people(entry, document)
    _add_labels(entry, document)
    _add_numbers(entry, document)
    _add_relations(entry, document)
    entry.tags += [erasure.url_tag(document.url), *erasure.copy_tags(document)]
    entry.tags += map(_person_tag, filter(None, [document.address, *erasure.people_in(document)]))
    if document.hidden:
        entry.tags.append(keys.HIDDEN)
    if document.hidden or not document.published:
        entry.tags.append(keys.RESTRICTED)
    elif document.audience and PUBLIC not in document.audience:
        entry.tags += [keys.RESTRICTED, *(tag("audience", group) for group in document.audience)]
    return entry


def _keys(entry: IndexEntry) -> list[int]:
    return [entry.numbers[name] for name in KEY_COLUMNS if name in entry.numbers]


def _note(origins: dict[int, int | None], origin: int | None, found: Iterable[int | None]) -> bool:
    """Keep each key's source, or None once it has several. Tell whether any key was taken."""
    taken = False
    for key in filter(None, found):
        if key in origins and (origins[key] != origin or key % 2 == 0):
            origins[key], taken = None, True
        else:
            origins[key] = origin
    return taken


_person_tag = lru_cache(2**10)(erasure.person_tag)


@lru_cache(2**10)
def _origin(source: str) -> int:
    return keys.number_for(source)


def _add_texts(entry: IndexEntry, document: Document) -> None:
    text, addresses = without_addresses(document.text)
    own, quoted = split_own(text)
    title, more = without_addresses(document.title)
    keywords = document.keywords
    if "." in (joined := " ".join(keywords)) and (most := without_addresses(joined)[1]):
        keywords, more = [*map(masked, keywords)], more + most
    parts: list[str] = []
    fields = {"title": [title], "own": [own], "quoted": [quoted], "keywords": keywords}
    for name, values in fields.items():
        entry.texts[name], found = analysed_with_parts(*values)
        parts += found
    if document.extra:
        for name in ("publisher", "identifiers", "attachments"):
            parts += [analysed(masked(value)) for value in strings(document, name)]
    entry.texts["parts"] = apart(dict.fromkeys(parts))
    entry.texts["addresses"] = apart(map(analysed, dict.fromkeys(addresses + more)))
    entry.tags += {tag("link", keys.link_key(url[3:])) for url in _LINK.findall(text)}
    whole = [label(one) for one in document.keywords if not one.isalnum()]
    entry.tags += {tag("keyword", one) for one in (*whole, *map(masked, whole))}


def _add_people(entry: IndexEntry, document: Document) -> None:
    speakers = tuple(strings(document, "speakers"))
    names, people, sender = _people(document.author, document.address, speakers)
    entry.texts["people"], entry.texts["sender"] = people, sender
    entry.facets += [("author", name) for name in names]
    entry.tags += [tag("author", name) for name in names]


@lru_cache(2**10)
def _people(author: str, address: str, speakers: tuple[str, ...]) -> tuple[list[str], str, str]:
    shown = [*map(masked, speakers), masked_name(author, address)]
    names = [name[:_LONGEST_FACET] for name in dict.fromkeys(shown[:-1] or shown) if name]
    people = apart(map(analysed, [*shown, masked_address(address)]))
    return names, people, apart(map(analysed, [author, address, *speakers]))


def _add_labels(entry: IndexEntry, document: Document) -> None:
    entry.tags += [tag("source", document.source), tag("kind", label(document.kind))]
    if document.source:
        entry.facets.append(("source", document.source[:_LONGEST_FACET]))
    labelled = [("category", one) for one in document.categories]
    if document.extra:
        labelled += [(name, one) for name in RECORD_FACETS for one in strings(document, name)]
    shown = {tag(name, label(masked(one))): (name, masked(one)) for name, one in labelled}
    entry.tags += shown
    entry.facets += [(name, one) for name, one in shown.values() if 0 < len(one) < _LONGEST_FACET]


def _add_numbers(entry: IndexEntry, document: Document) -> None:
    numbers = entry.numbers
    numbers["newest"], numbers["oldest"] = keys.orders(document)
    if document.date:
        numbers["day"] = int(document.date[:10].replace("-", ""))
        numbers["month"] = numbers["day"] // 100
    if document.extra and (box := keys.box(document.extra.get("bbox"))):
        numbers.update(zip(keys.EDGES, box, strict=True))


def _add_relations(entry: IndexEntry, document: Document) -> None:
    for name, key in zip(KEY_COLUMNS, keys.duplicate_keys(document), strict=False):
        entry.numbers[name] = key
        entry.tags.append(tag("key", key))
    entry.tags += [tag("id", document.id), *threading.names_of(document)]
    entry.weight = 1 if threading.is_reply(document) else OPENER_WEIGHT
    if topic := threading.topic_of(document):
        entry.tags.append(tag("topic", topic))
        entry.numbers["topic"] = topic
        entry.numbers["reach"] = threading.reach_of(document)
