"""Dublin Core, simple and qualified, as in oai_dc and csw:Record."""

import re
from collections import defaultdict

from harvester.records import values
from harvester.records.record import MetadataRecord
from harvester.records.xml import Element, first, name_of, text_of

NAMESPACES = ("http://purl.org/dc/elements/1.1/", "http://purl.org/dc/terms/")
_LIMITS = [
    re.compile(rf"{side}limit\s*=\s*([-+\d.]+)") for side in ("west", "south", "east", "north")
]
_EPRINT = re.compile(r"https?://[^/]+/(?:id/eprint/)?\d+/")
_GEONETWORK_CRS = "urn:ogc:def:crs:EPSG:6.6:4326"
_GEOGRAPHIC = re.compile(r"(?:^|\D)(?:4326|4258|4269|84)$|^$")


def read(element: Element) -> MetadataRecord:
    said: defaultdict[str, list[str]] = defaultdict(list)
    boxes = []
    for child in element:
        name = name_of(child)
        if name in ("BoundingBox", "WGS84BoundingBox"):
            boxes.append(_corners(child))
        elif text := text_of(child):
            said[name].append(text)
    places = said["coverage"] + said["spatial"]
    boxes += [_limits(place) for place in places if "limit" in place]
    titles, identifiers = said["title"] or [""], said["identifier"]
    return MetadataRecord(
        schema="dc",
        id=identifiers[0] if identifiers else "",
        title=titles[0],
        abstract=said["abstract"] + said["description"],
        notes=titles[1:] + said["alternative"] + said["contributor"] + said["source"] + places,
        creators=said["creator"],
        subjects=said["subject"],
        # Repositories add the day of deposit to the day of publication, and label neither.
        date=values.earliest(said["issued"], said["date"], said["created"], said["modified"]),
        modified=max(said["modified"], default=""),
        links=identifiers + _pages_of(identifiers, said["relation"]) + said["uri"],
        identifiers=identifiers,
        publisher=said["publisher"][0] if said["publisher"] else "",
        bbox=values.around(boxes),
        types=said["type"],
        languages=said["language"],
        rights=said["rights"] + said["license"] + said["accessRights"],
        # Dryad's "Item is not available".
        is_withdrawn={name for name in said if said[name]} == {"status"},
    )


def _pages_of(identifiers: list[str], relations: list[str]) -> list[str]:
    """The relations that are landing pages. EPrints gives the file itself as the identifier."""
    files = identifiers[:20]
    above = [page for page in relations if any(file.startswith(page) for file in files)]
    return above or [page for page in relations if _EPRINT.fullmatch(page)]


def _limits(text: str) -> list[float] | None:
    """Read a bounding box in the DCMI Box encoding."""
    return values.box(*(match[1] for limit in _LIMITS if (match := limit.search(text))))


def _corners(element: Element) -> list[float] | None:
    crs = element.get("crs", "")
    lower, upper = (first(element, name).split() for name in ("LowerCorner", "UpperCorner"))
    if len(lower) != 2:
        return None
    as_written = values.box(*lower, *upper)
    if as_written and _is_east_first(crs, as_written[0], as_written[2]):
        return values.box(upper[0], lower[1], lower[0], upper[1])
    if not _GEOGRAPHIC.search(crs):
        return None
    # An EPSG URN or URI puts the latitude first. The other order serves if the numbers demand it.
    swapped = values.box(*lower[::-1], *upper[::-1])
    is_epsg = "EPSG" in crs.upper() and crs.startswith(("urn:", "http://www.opengis.net/def"))
    return (swapped or as_written) if is_epsg else (as_written or swapped)


def _is_east_first(crs: str, lower: float, upper: float) -> bool:
    """Whether the corners are east-south and west-north, as GeoNetwork wrote them until 2021.

    It gave degrees whatever the `crs`, which it spelled AUTHORITY::CODE after the data's own.
    """
    if crs == _GEONETWORK_CRS and lower < -90 and upper > 90 and upper - lower < 358:
        return True  # Across the antimeridian.
    return lower > upper and (crs == _GEONETWORK_CRS or ("::" in crs and "CRS84" not in crs))
