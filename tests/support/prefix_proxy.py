"""A reverse proxy on loopback that strips a path prefix, as nginx does."""

import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class PrefixProxy(ThreadingHTTPServer):
    def __init__(self, prefix, port):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.prefix, self.behind = prefix, port
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.strays = []
        """Requests outside the prefix."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _ProxyHandler(BaseHTTPRequestHandler):
    def relay(self):
        if not self.path.startswith(self.server.prefix + "/"):
            self.server.strays += [self.path] * (self.path != "/favicon.ico")
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        with closing(HTTPConnection("127.0.0.1", self.server.behind)) as behind:
            behind.request(self.command, self.path.removeprefix(self.server.prefix), body, headers)
            answer = behind.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(answer.read())

    do_GET = do_POST = relay

    def log_message(self, *_):
        pass
