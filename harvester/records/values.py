"""Normal forms of the identifiers, dates, languages and bounding boxes in records."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from harvester.parsing.dates import ParsedDate, date_in
from sheaf.identifiers import SCHEMES, normal_identifier, resolver_url
from sheaf.vocabularies import languages

EDGES = ("westBoundLongitude", "southBoundLatitude", "eastBoundLongitude", "northBoundLatitude")
_WEB = re.compile(r"https?://[^\s/]\S{0,2000}", re.I)
_FILE = re.compile(r"\.(?:pdf|docx?|xlsx?|pptx?|zip|gz|jpe?g|png|gif|tiff?|mp[34]|csv|txt)$", re.I)
_FRONT_PAGE = re.compile(r"https?://[^/]+/?", re.I)


def identifier(text: str) -> str:
    """An identifier as `doi:...`, `hdl:...`, `uuid:...` or as given, and "" for a citation."""
    if len(text) > 500:
        return ""
    if normal := normal_identifier(text):
        return normal
    too_wordy = len(text) > 40 and " " in text
    return "" if too_wordy or text.lower().startswith(SCHEMES) else text


def is_web(url: str) -> bool:
    return bool(_WEB.fullmatch(url))


def landing_page(links: Sequence[str], identifiers: Sequence[str]) -> str:
    """A record's best link: a page about the resource, its DOI or handle, or else its file."""
    links = [link for link in links if is_web(link) and "//orcid.org/" not in link]
    for link in links:
        if not (_FILE.search(link) or _FRONT_PAGE.fullmatch(link)):
            return link
    urls = (resolver_url(one) for name in SCHEMES for one in identifiers if one.startswith(name))
    return next(filter(None, [*urls, *links]), "")


def earliest(*choices: Iterable[str]) -> ParsedDate | None:
    """The earliest date of the first choice that has any."""
    for texts in choices:
        if found := [one for text in texts if (one := date_in(text[:100]))]:
            return min(found)
    return None


@lru_cache(1024)
def language(text: str) -> str:
    name = text.lower().replace("_", "-").rpartition("/")[2]
    return languages.code(name) or name


def resource_type(text: str) -> str:
    """A type as a lower-case word. Some vocabularies write it as a URI that ends in the word."""
    return (text.rpartition("/")[2] if text.startswith(("http", "info:")) else text).lower()


def box(*edges: str) -> list[float] | None:
    """West, south, east and north. West exceeds east in a box that crosses the antimeridian."""
    try:
        west, south, east, north = (float(edge.replace(",", ".")) for edge in edges)
    except ValueError:
        return None
    if all(abs(x) <= 180 for x in (west, east)) and all(abs(y) <= 90 for y in (south, north)):
        return [west, min(south, north), east, max(south, north)]
    return None


def around(boxes: Iterable[list[float] | None]) -> list[float] | None:
    found = [one for one in boxes if one]
    if len(found) < 2:
        return found[0] if found else None
    wests, souths, easts, norths = zip(*found, strict=True)
    if any(west > east for west, _, east, _ in found):
        return [-180.0, min(souths), 180.0, max(norths)]
    return [min(wests), min(souths), max(easts), max(norths)]
