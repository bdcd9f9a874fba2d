"""ASGI middleware that limits each visitor's rate, and refuses requests under overload."""

import time
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sheaf.concurrency import CLIENT_HAS_LEFT
from sheaf.server import app as web
from sheaf.server.protocol import EXCHANGE, HttpExchange
from sheaf.server.rate_limit import RateLimiter
from sheaf.server.visitors import VisitorResolver, address_in, host_in
from sheaf.tokens import same_token

MAX_VISITORS_AT_ONCE = 128
MAX_BODIES_AT_ONCE = 128 * 2**20
MAX_QUERY_STRING = 64 * 1024
_WAIT_FOR_SOURCES = ("/admin", "/v1/kick", "/v1/tasks")


class AdmissionControl:
    def __init__(
        self, app: ASGIApp, server: web.ServerSettings, rate: float, public_url: str | None
    ) -> None:
        self._app = app
        self._rate_limiter = RateLimiter(rate)
        self._names = VisitorResolver(urlsplit(public_url or "").netloc)
        self._token = server.token
        self._own_name = urlsplit(server.url).hostname
        self._visitors: dict[HttpExchange, None] = {}
        self._body_bytes = 0
        self.answers: Counter[int] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.answers[message["status"]] += 1
                if timed:
                    timed.close()
            await send(message)

        exchange: HttpExchange = scope.pop(EXCHANGE)  # Left there, it would be a reference cycle.
        timed: ExitStack | None = None
        headers = dict(scope["headers"])
        token = web.bearer(HTTPConnection(scope)) if b"authorization" in headers else ""
        is_visitor = not (token and same_token(token, self._token))
        is_limited = is_visitor and self._rate_limiter.rate and scope["path"] != "/healthz"
        if is_limited and b"sheaf-member" in headers:  # The first server has limited the visitor.
            is_limited = not web.is_relayed(HTTPConnection(scope), self._token)
        limited = self._names.name(scope, exchange.peer) if is_limited else ""
        size = min(int(headers.get(b"content-length", 0)), MAX_BODIES_AT_ONCE) * (not is_visitor)
        if refusal := self._refusal(scope, headers, is_visitor, limited, size):
            response = web.answer({"detail": refusal[1]}, refusal[0])
            if b"text/html" in headers.get(b"accept", b"") and not scope["path"].startswith("/v1/"):
                response = PlainTextResponse(refusal[1], refusal[0])
            if refusal[0] in (429, 503):
                response.headers["Retry-After"] = "1"
            return await response(scope, receive, counted)
        if is_visitor:
            self._visitors[exchange] = None
        self._body_bytes += size
        context = CLIENT_HAS_LEFT.set(exchange.client_has_left)
        try:
            if limited and not scope["path"].startswith(_WAIT_FOR_SOURCES):
                with ExitStack() as timed:
                    await self._take_place(limited, timed)
                    await self._app(scope, receive, counted)
            else:
                await self._app(scope, receive, counted)
            return await exchange.delivered()
        finally:
            CLIENT_HAS_LEFT.reset(context)
            self._visitors.pop(exchange, None)
            self._body_bytes -= size

    async def _take_place(self, visitor: str, until: ExitStack) -> None:
        """Count a request among the visitor's concurrent ones until `until` closes, and time it."""
        places = self._rate_limiter.places(visitor)
        await places.acquire()
        began = time.monotonic()
        until.callback(places.release)
        until.callback(lambda: self._rate_limiter.note(visitor, time.monotonic() - began))

    def _refusal(
        self, scope: Scope, headers: dict[bytes, bytes], is_visitor: bool, limited: str, size: int
    ) -> tuple[int, str] | None:
        if len(scope["query_string"]) > MAX_QUERY_STRING:
            return 414, f"The query string is over {MAX_QUERY_STRING // 1024} KiB."
        if self._body_bytes + size > MAX_BODIES_AT_ONCE:
            return 503, "The server is busy with other writes: try again shortly."
        if not is_visitor or scope["path"] == "/healthz":
            return None
        if scope["path"].startswith("/admin") and not self._is_own(headers.get(b"host", b"")):
            return 421, "This server does not go by that name: if it should, set --public-url."
        if limited and not self._rate_limiter.admits(limited):
            rate = self._rate_limiter.rate
            return 429, f"Please stay under {rate:g} requests a second, and fewer slow ones."
        if len(self._visitors) >= MAX_VISITORS_AT_ONCE and not self._make_room():
            return 503, "The server is busy: try again shortly."
        return None

    def _make_room(self) -> bool:
        """Abort the oldest request that waits for its client, so that slow clients block nobody."""
        if slow := next((one for one in self._visitors if one.waits_for_client), None):
            del self._visitors[slow]
            slow.abort()
        return bool(slow)

    def _is_own(self, host: bytes) -> bool:
        """Whether a Host header names this server. After DNS rebinding, it names another site."""
        name = host_in(host.decode("latin-1"))
        return name in ("localhost", self._own_name) or bool(address_in(name))
