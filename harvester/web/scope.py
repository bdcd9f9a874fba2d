"""Which URLs belong to the source that the user named."""

import asyncio
import ipaddress
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}"


def is_within(url: str, prefixes: Sequence[str]) -> bool:
    try:
        return any(_is_under(url, prefix) for prefix in prefixes)
    except ValueError:
        return False


def _is_under(url: str, prefix: str) -> bool:
    inner, outer = urlsplit(url), urlsplit(prefix)
    if inner.scheme not in _PORTS or "@" in inner.netloc:
        return False
    if (inner.scheme, inner.netloc) != (outer.scheme, outer.netloc):
        ports = [parts.port or _PORTS[parts.scheme] for parts in (outer, inner)]
        same = inner.scheme == outer.scheme and ports[0] == ports[1]
        upgraded = (outer.scheme, inner.scheme, ports) == ("http", "https", [80, 443])
        if inner.hostname != outer.hostname or not (same or upgraded):
            return False
    path = unquote(inner.path).replace("\\", "/") or "/"
    return ".." not in path.split("/") and path.startswith(unquote(outer.path))


async def may_follow_for_robots(url: str, target: str) -> bool:
    """RFC 9309 has robots.txt followed across hosts, but another host must be a public one."""
    parts = urlsplit(target)
    if parts.scheme not in _PORTS or not parts.hostname:
        return False
    if parts.hostname == urlsplit(url).hostname:
        return True
    try:
        found = await asyncio.get_running_loop().getaddrinfo(parts.hostname, None)
    except (OSError, UnicodeError):
        return False
    return all(ipaddress.ip_address(address[4][0]).is_global for address in found)
