"""Identifies the visitor whose rate limit a request counts against, also behind a proxy."""

import ipaddress
import logging
import re
import socket
import time
from functools import cache, lru_cache

from starlette.types import Scope

DOUBT_SECONDS = 300
"""How long an address header is distrusted after a proxy omitted it: visitors could forge it."""
_ADDRESS_HEADERS = (b"x-forwarded-for", b"x-real-ip", b"forwarded")
_PROXY_HEADERS = {*_ADDRESS_HEADERS, b"via", b"x-forwarded-host", b"x-forwarded-proto"}
_LAST_FOR = re.compile(r'(?:.*[,; ])?for="?(?:\[([^\]]*)|([\d.]+))', re.I)
_MOST_DOUBTS = 300
log = logging.getLogger(__name__)


class VisitorResolver:
    def __init__(self, public_authority: str) -> None:
        """`public_authority` is the host and port of --public-url, if that is set."""
        self._public_authority = public_authority
        self._lacked: dict[tuple[str, bytes], float] = {}

    def name(self, scope: Scope, peer: str) -> str:
        """The visitor's key: empty for a local program, shared if a proxy gives no address."""
        # Uvicorn has put a trusted proxy's X-Forwarded-For here.
        client = str(scope["client"][0]) if scope["client"] else peer
        if not _is_loopback(peer):
            return _network(client) or peer
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        host, port = headers.get(b"host"), scope["server"][1]
        # Unlike ApacheBench, nginx says "close" in HTTP/1.0.
        is_nginx = scope["http_version"] == "1.0" and headers.get(b"connection") == "close"
        if is_nginx or _PROXY_HEADERS & headers.keys() or (host and not _is_direct(host, port)):
            if visitor := _network(self._forwarded(headers, client)):
                return visitor
        elif not self._public_authority or _is_direct(self._public_authority, port):
            return ""
        return peer

    def _forwarded(self, headers: dict[bytes, str], client: str) -> str:
        """The address in the first header that the proxy sends with every request."""
        now, host = time.monotonic(), headers.get(b"host", "")[:300]
        for name in _ADDRESS_HEADERS:
            if name not in headers:
                self._lacked.pop((host, name), None)
                self._lacked[host, name] = now
                if len(self._lacked) > _MOST_DOUBTS:
                    del self._lacked[next(iter(self._lacked))]
            elif now - self._lacked.get((host, name), -DOUBT_SECONDS) >= DOUBT_SECONDS:
                if name == b"forwarded":
                    found = _LAST_FOR.match(headers[name][-300:])
                    return found[1] or found[2] or "" if found else ""
                return headers[name] if name == b"x-real-ip" else client
        _warn_once()
        return ""


@cache
def _warn_once() -> None:
    log.warning("A proxy sends no X-Forwarded-For, so all its visitors share one rate limit.")


def _network(text: str) -> str:
    """The key for an IPv4 address, or for the /64 of an IPv6 address. Empty for other text."""
    address = address_in(text)
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or int(address) >> 64)
    return str(address or "")


@lru_cache(16)
def _is_direct(authority: str, port: int) -> bool:
    """Whether a host and port name this very socket."""
    name = host_in(authority)
    is_here = name in ("localhost", "0.0.0.0", "::", socket.gethostname().lower())
    has_port = authority.endswith(f":{port}") or (port == 80 and authority.strip("[]") == name)
    return has_port and (is_here or _is_loopback(name))


def _is_loopback(text: str) -> bool:
    return text == "127.0.0.1" or bool((address := address_in(text)) and address.is_loopback)


def host_in(authority: str) -> str:
    name = authority.lower()
    return name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]


def address_in(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
