"""Keeps a server answering: it limits each visitor's rate, and sheds what it has no room for."""

import ipaddress
import math
import time
from collections import Counter
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sheaf import web
from sheaf.protocol import EXCHANGE, Exchange
from sheaf.tokens import same_token

BURST_SECONDS = 10
"""A visitor may use this many seconds' worth of requests at once."""
MAX_VISITORS_AT_ONCE = 128
MAX_BODIES_AT_ONCE = 128 * 2**20
MAX_QUERY_STRING = 64 * 1024
_MAX_REMEMBERED = 100_000


class Guard:
    def __init__(self, app: ASGIApp, server: web.Server, rate: float) -> None:
        """`rate` is in requests a second for each address without the token. 0 lifts it."""
        self._app = app
        self._rate = rate
        self._token = server.token
        self._own_name = urlsplit(server.url).hostname
        self._spent_until: dict[str, float] = {}
        self._visitors: dict[Exchange, None] = {}
        self._body_bytes = 0
        self.answers: Counter[int] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.answers[message["status"]] += 1
            await send(message)

        headers = dict(scope["headers"])
        token = web.bearer(HTTPConnection(scope))
        is_visitor = not (token and same_token(token, self._token))
        size = min(int(headers.get(b"content-length", 0)), MAX_BODIES_AT_ONCE) * (not is_visitor)
        if refusal := self._refusal(scope, headers, is_visitor, size):
            response = web.answer({"detail": refusal[1]}, refusal[0])
            if b"text/html" in headers.get(b"accept", b"") and not scope["path"].startswith("/v1/"):
                response = PlainTextResponse(refusal[1], refusal[0])
            if refusal[0] in (429, 503):
                response.headers["Retry-After"] = "1"
            return await response(scope, receive, counted)
        exchange: Exchange = scope[EXCHANGE]
        if is_visitor:
            self._visitors[exchange] = None
        self._body_bytes += size
        try:
            await self._app(scope, receive, counted)
            return await exchange.delivered()
        finally:
            self._visitors.pop(exchange, None)
            self._body_bytes -= size

    def _refusal(
        self, scope: Scope, headers: dict[bytes, bytes], is_visitor: bool, size: int
    ) -> tuple[int, str] | None:
        if len(scope["query_string"]) > MAX_QUERY_STRING:
            return 414, f"The query string is over {MAX_QUERY_STRING // 1024} KiB."
        if self._body_bytes + size > MAX_BODIES_AT_ONCE:
            return 503, "The server is busy with other writes: try again shortly."
        if not is_visitor or scope["path"] == "/healthz":
            return None
        if scope["path"].startswith("/admin") and not self._is_own(headers.get(b"host", b"")):
            return 421, "This server does not go by that name: if it should, set --public-url."
        if self._rate and scope["client"] and not self._has_budget(scope["client"][0]):
            return 429, f"Please stay under {self._rate:g} requests a second."
        if len(self._visitors) >= MAX_VISITORS_AT_ONCE and not self._make_room():
            return 503, "The server is busy: try again shortly."
        return None

    def _make_room(self) -> bool:
        """Drop the oldest request that only waits for its client, so that no place can be held."""
        if slow := next((one for one in self._visitors if one.waits_for_client), None):
            del self._visitors[slow]
            slow.abort()
        return bool(slow)

    def _is_own(self, host: bytes) -> bool:
        """A page that rebinds its own name to our address still has to send that name."""
        name = host.decode("latin-1").lower()
        name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
        return name in ("localhost", self._own_name) or bool(_address(name))

    def _has_budget(self, client: str) -> bool:
        address = _address(client)
        if address and address.is_loopback:  # Behind a trusted proxy this is the visitor's own.
            return True
        if isinstance(address, ipaddress.IPv6Address):
            client = str(address.ipv4_mapped or int(address) >> 64)  # One visitor has a whole /64.
        now = time.monotonic()
        spent_until = max(now, self._spent_until.pop(client, -math.inf))
        has_budget = spent_until - now < BURST_SECONDS
        self._spent_until[client] = spent_until + has_budget / self._rate
        if len(self._spent_until) > _MAX_REMEMBERED:
            del self._spent_until[next(iter(self._spent_until))]
        return has_budget


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
