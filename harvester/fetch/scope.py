"""Which URLs belong to the source that the user named."""

from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}"


def is_within(url: str, prefixes: Sequence[str]) -> bool:
    """A prefix such as `.example.org` is that domain and its subdomains, on the usual ports."""
    try:
        return any(_is_under(url, prefix) for prefix in prefixes)
    except ValueError:
        return False


def _is_under(url: str, prefix: str) -> bool:
    inner, outer = urlsplit(url), urlsplit(prefix)
    if inner.scheme not in _PORTS or "@" in inner.netloc:
        return False
    if prefix.startswith("."):
        return f".{inner.hostname}".endswith(prefix) and inner.port in (None, _PORTS[inner.scheme])
    if (inner.scheme, inner.netloc) != (outer.scheme, outer.netloc):
        ports = [parts.port or _PORTS[parts.scheme] for parts in (outer, inner)]
        same = inner.scheme == outer.scheme and ports[0] == ports[1]
        upgraded = (outer.scheme, inner.scheme, ports) == ("http", "https", [80, 443])
        if inner.hostname != outer.hostname or not (same or upgraded):
            return False
    path = unquote(inner.path).replace("\\", "/") or "/"
    return ".." not in path.split("/") and path.startswith(unquote(outer.path))
