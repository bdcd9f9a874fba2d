"""A TCP relay whose connections can be cut, or made to lose all that is sent."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self.loses_answers = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def cut(self):
        for sock in list(self._sockets):
            _shut(sock)
        self.loses_answers = False

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            self._sockets.add(near)
            back = threading.Thread(target=self._copy, args=(far, near, True), daemon=True)
            back.start()
            self._copy(near, far, False)
            back.join()
        self._sockets.discard(near)

    def _copy(self, source, sink, is_answer):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if is_answer and self.loses_answers:
                    # A stream cannot go on past a hole.
                    while source.recv(2**16):
                        pass
                    break
                sink.sendall(data)
        _shut(source)
        _shut(sink)


def _shut(sock):
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
