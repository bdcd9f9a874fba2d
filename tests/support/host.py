"""A web host on loopback that serves what a test gives it, and keeps a log."""

import re
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Answer:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_off: bool = False
    """Promise the whole body, send half of it and hang up."""
    stream: object = None
    """Chunks to send in the body's place, for as long as the client listens."""


@dataclass
class LoggedRequest:
    time: float
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    query_string: str = ""
    status: int = 0


class Host:
    """`pages` maps a path to text, bytes, an `Answer`, or a function of the `LoggedRequest`.

    `fault` is asked first, and may answer in a page's place. `folders` maps a prefix to a folder.
    """

    def __init__(self, address="127.0.0.1", tls=None, port=0):
        self.pages = {}
        self.folders = {}
        self.fault = lambda visit: None
        self.latency = 0
        self.etags = True
        self.log = []
        self._server = _HostServer((address, port), _HostHandler)
        self._server.host = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{address}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def paths(self):
        return [visit.path for visit in self.log]

    def answer(self, visit):
        page = self.fault(visit) or self._page(visit.path)
        page = page(visit) if callable(page) else page
        answer = page if isinstance(page, Answer) else Answer(page)
        if answer.stream:
            return answer
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        headers = {"Content-Type": "text/html", **answer.headers}
        if answer.status == 200 and self.etags and not answer.cut_off:
            headers.setdefault("ETag", f'"{zlib.crc32(body):x}-{len(body)}"')
            if visit.headers.get("If-None-Match") == headers["ETag"]:
                return Answer(b"", 304, headers)
            if wanted := re.fullmatch(r"bytes=(\d+)-", visit.headers.get("Range", "")):
                if int(wanted[1]) >= len(body):
                    return Answer(b"", 416, {"Content-Range": f"bytes */{len(body)}"})
                headers["Content-Range"] = f"bytes {wanted[1]}-{len(body) - 1}/{len(body)}"
                return Answer(body[int(wanted[1]) :], 206, headers)
        return Answer(body, answer.status, headers, answer.cut_off)

    def _page(self, path):
        for candidate in (path, path + "index.html") if path.endswith("/") else (path,):
            if candidate in self.pages:
                return self.pages[candidate]
            for prefix, folder in self.folders.items():
                file = Path(folder, candidate.removeprefix(prefix))
                if candidate.startswith(prefix) and file.is_file():
                    return file.read_bytes()
        if not path.endswith("/") and self._page(path + "/") != _NOT_FOUND:
            return Answer("", 301, {"Location": path + "/"})
        return _NOT_FOUND


_NOT_FOUND = Answer("<html>Not found</html>", 404)


class _HostServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _HostHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def respond(self):
        host, url = self.server.host, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        visit = LoggedRequest(
            time.monotonic(), self.command, unquote(url.path), query, self.headers, body, url.query
        )
        host.log.append(visit)
        time.sleep(host.latency)
        answer = host.answer(visit)
        visit.status = answer.status
        self.send_response(answer.status)
        if answer.stream:
            self.end_headers()
            self.close_connection = True
            for chunk in answer.stream:
                self.wfile.write(chunk)
                self.wfile.flush()
            return
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer.body[: len(answer.body) // 2] if answer.cut_off else answer.body)
        self.close_connection = answer.cut_off

    do_GET = do_POST = do_PROPFIND = respond

    def log_message(self, *_):
        pass
