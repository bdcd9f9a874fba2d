"""The schemes of the persistent identifiers that records carry."""

from urllib.parse import quote

_RESOLVERS = {"doi:": "https://doi.org/", "hdl:": "https://hdl.handle.net/", "uuid:": ""}
SCHEMES = tuple(_RESOLVERS)
"""Records that share an identifier in one of these are duplicates. The most telling is first."""


def resolver_url(identifier: str) -> str:
    """The web address of a `doi:` or `hdl:` identifier, and "" for any other."""
    scheme, colon, name = identifier.partition(":")
    resolver = _RESOLVERS.get(scheme + colon)
    return resolver + quote(name, safe="/:;()") if resolver else ""
