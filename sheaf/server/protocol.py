"""uvicorn's httptools protocol, with limits on the size of headers and the wait for them.

uvicorn has no public hook for this, so its version is pinned (sheaf/pinned_libraries.py).
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_HEAD = 256 * 1024
HEAD_SECONDS = 30
EXCHANGE = "sheaf.exchange"
"""The key of a request's `HttpExchange` in its ASGI scope."""


@dataclass(eq=False)
class HttpExchange:
    """The connection's state during one request, which ASGI does not expose."""

    _cycle: RequestResponseCycle

    @property
    def peer(self) -> str:
        """The address at the other end of the connection, whatever the headers say."""
        return str((self._cycle.transport.get_extra_info("peername") or ["unknown"])[0])

    def client_has_left(self) -> bool:
        return self._cycle.disconnected

    @property
    def waits_for_client(self) -> bool:
        """Whether the client has yet to send the rest of the body, or to read the answer."""
        return self._cycle.more_body or self._cycle.flow.write_paused

    async def delivered(self) -> None:
        """Wait until the client has read the answer, which takes up memory until then."""
        if self._cycle.flow.write_paused:
            await self._cycle.flow.drain()

    def abort(self) -> None:
        self._cycle.transport.abort()


class BoundedProtocol(HttpToolsProtocol):
    _head: int | None = 0
    """Bytes of headers received so far; None once the headers are complete."""
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        for cycle in self._unanswered:  # Of pipelined requests, uvicorn tells only the last.
            cycle.disconnected = not cycle.response_complete
            cycle.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._head is not None:
            self._head += len(data)
        super().data_received(data)
        if self.transport.is_closing():
            return
        if self._head is not None and self._head > MAX_HEAD:
            self.send_400_response(f"The request's headers are over {MAX_HEAD // 1024} KiB.")
        elif not self.cycle or self.cycle.response_complete:
            # Any byte cancels uvicorn's own timer, even a blank line.
            self._await_head()

    def on_message_begin(self) -> None:
        self._head = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head = None
        self._stop_waiting()
        super().on_headers_complete()
        while self._unanswered and self._unanswered[0].response_complete:
            self._unanswered.popleft()
        self._unanswered.append(self.cycle)
        cast(dict[str, Any], self.scope)[EXCHANGE] = HttpExchange(self.cycle)

    def _await_head(self) -> None:
        if not self._head_timer:
            self._head_timer = self.loop.call_later(HEAD_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
