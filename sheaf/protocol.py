"""uvicorn's quick HTTP parser, which on its own would buffer a request's head without end."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD = 256 * 1024


class BoundedProtocol(HttpToolsProtocol):
    _head: int | None = None
    """The bytes that have come since an unfinished head began."""

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            self._head += len(data)
        super().data_received(data)
        if self._head is not None and self._head > MAX_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are over {MAX_HEAD // 1024} KiB.")

    def on_message_begin(self) -> None:
        self._head = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()
