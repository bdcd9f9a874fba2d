"""Which schema an element is in."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from harvester.records import datacite, dublin_core, iso, marc, mods
from harvester.records.record import MetadataRecord
from harvester.records.xml import Element, name_of, namespace_of
from harvester.spider import Rejected

Mapping = Callable[[Element], MetadataRecord]

_MAX_WRAPPERS = 6
_ROOTS: dict[str, Mapping] = {
    r"\{http://www.openarchives.org/OAI/2.0/oai_dc/?\}dc": dublin_core.read,
    r"\{http://www.opengis.net/cat/csw/[\d.]+\}(Brief|Summary)?Record": dublin_core.read,
    r"\{https?://(www|standards|schemas).iso(tc211)?.org/.*\}M[DI]_Metadata": iso.read,
    r"\{http://(datacite.org/schema/kernel|namespace.openaire.eu/schema/oaire).*\}resource": (
        datacite.read
    ),
    r"(\{http://www.loc.gov/mods/v3\})?mods": mods.read,
    r"\{(http://www.loc.gov/MARC21/slim|info:lc/xmlns/marcxchange-v\d)\}record": marc.read,
}
_DUBLIN_CORE_TITLES = [f"{{{namespace}}}title" for namespace in dublin_core.NAMESPACES]


def records_in(root: Element, most: int | None = None) -> list[tuple[Element, MetadataRecord]]:
    """The root itself, or the records that it wraps, as a collection or an envelope does."""
    if found := list(islice(_search(root, _MAX_WRAPPERS), most)):
        return found
    inner = next(root.iterchildren("{*}*"), root) if name_of(root) == "metadata" else root
    raise Rejected(
        f"There is no mapping for the schema {namespace_of(inner) or str(inner.tag)!r:.200}.",
        "unknown_schema",
        lasting=True,
    )


def _search(element: Element, depth: int) -> Iterator[tuple[Element, MetadataRecord]]:
    if mapping := _by_name(str(element.tag)) or _by_content(element):
        yield element, mapping(element)
    elif depth:
        for child in element.iterchildren("{*}*"):
            yield from _search(child, depth - 1)


@lru_cache(256)
def _by_name(tag: str) -> Mapping | None:
    return next((read for root, read in _ROOTS.items() if re.fullmatch(root, tag)), None)


def _by_content(element: Element) -> Mapping | None:
    """Dublin Core has no fixed root, ISO's profiles rename it, and MARC may lack a namespace."""
    if next(element.iterchildren(*_DUBLIN_CORE_TITLES), None) is not None:
        return dublin_core.read
    if element.find("{*}identificationInfo") is not None or any(
        name.endswith("}isoType") and value.endswith("MD_Metadata")
        for name, value in element.items()
    ):
        return iso.read
    return marc.read if element.find("datafield") is not None else None
