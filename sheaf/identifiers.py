"""The schemes of the persistent identifiers that records carry."""

import re
from urllib.parse import quote, unquote

_RESOLVERS = {"doi:": "https://doi.org/", "hdl:": "https://hdl.handle.net/", "uuid:": ""}
SCHEMES = tuple(_RESOLVERS)
"""Records that share an identifier in one of these are duplicates. The most telling is first."""
_IDENTIFIER = re.compile(
    r"(?:doi:?\s*|info:doi/|urn:doi:)?(?:(?:https?://)?(?:dx\.|www\.)?doi\.org/)?"
    r"(?P<doi>10\.\d{4,9}/\S+)"
    r"|(?:hdl:\s*|info:hdl/|https?://hdl\.handle\.net/|https?://\S+/handle/(?=[\d.]{4}))"
    r"(?P<hdl>\d[\d.]*/[^\s?#]+)"
    r"|(?:urn:)?(?:uuid:)?\{?(?P<uuid>[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})\}?",
    re.I,
)
# Every DSpace that has registered no prefix of its own uses this one.
_PLACEHOLDERS = ("hdl:123456789/", "uuid:00000000-0000-0000-0000-000000000000")


def normal_identifier(text: str) -> str:
    """A DOI, handle or UUID in any spelling as `doi:...`, `hdl:...` or `uuid:...`, or else ""."""
    if not ((match := _IDENTIFIER.fullmatch(text[:2000])) and (kind := match.lastgroup)):
        return ""
    normal = f"{kind}:{unquote(match[kind]).lower()}"
    return "" if normal.startswith(_PLACEHOLDERS) else normal


def resolver_url(identifier: str) -> str:
    """The web address of a `doi:` or `hdl:` identifier, and "" for any other."""
    scheme, colon, name = identifier.partition(":")
    resolver = _RESOLVERS.get(scheme + colon)
    return resolver + quote(name, safe="/:;()") if resolver else ""
