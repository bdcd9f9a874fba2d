"""Steady writes and searches against a server, which note whatever goes wrong."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from tests.support.command import eventually


def note(id, text):
    return {"id": id, "url": f"http://example.org/{id}", "text": text}


class Traffic:
    """Each write adds one document, and replaces the only one with the word `beacon`."""

    def __init__(self, server):
        self.written = self.searched = 0
        self._server, self._stop = server, Event()

    @contextmanager
    def flowing(self):
        with ThreadPoolExecutor() as pool:
            self._write_once()
            loops = [pool.submit(self._repeat, one) for one in (self._write_once, self._search)]
            self._loops = loops
            try:
                yield self
            finally:
                self._stop.set()
            for loop in loops:
                loop.result()
        assert self._server.total("steady") == self.written

    def await_more(self):
        written, searched = self.written + 2, self.searched + 2
        eventually(
            lambda: (
                (self.written > written and self.searched > searched)
                or any(loop.done() for loop in self._loops)
            ),
            90,
        )

    def _repeat(self, step):
        while not self._stop.wait(0.05):
            step()

    def _write_once(self):
        self._server.add(note(f"s{self.written}", "steady"), note("b", f"beacon {self.written}"))
        self.written += 1

    def _search(self):
        acknowledged = self.written
        assert self._server.total("steady", self._server.owner) >= acknowledged
        assert self._server.total("beacon", self._server.owner) == 1
        self.searched += 1
