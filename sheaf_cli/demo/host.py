"""Serves the demo's archive on loopback."""

import threading
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files

from sheaf_cli.demo.render import DemoPost, render

NAME = "lighthouse-keepers"
_ROOT = f"/pipermail/{NAME}/"


def demo_posts() -> list[DemoPost]:
    posts: list[DemoPost] = []
    threads = tomllib.loads(files(__package__).joinpath("posts.toml").read_text("utf-8"))["thread"]
    for thread in threads:
        parent = ""
        for written in thread["post"]:
            station, number = written["from"], len(posts)
            address = f"{station.lower().replace(' ', '-')}@example.org"
            subject, id = f"[keepers] {thread['subject']}", f"post-{number}@example.org"
            text = f"{written['text'].strip()}\n\n-- \n{station}"
            posts.append(
                DemoPost(number, written["at"], subject, station, address, text, id, parent)
            )
            parent = id
    return posts


@contextmanager
def demo_archive() -> Iterator[str]:
    """Serve the archive until the block ends, and yield its URL."""
    pages = {_ROOT + path: page.encode() for path, page in render(NAME, demo_posts()).items()}
    pages[_ROOT] = pages[f"{_ROOT}index.html"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path not in pages:
                return self.send_error(404)
            self.send_response(200)
            kind = "plain" if self.path.endswith(".txt") else "html"
            self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(pages[self.path])))
            self.end_headers()
            self.wfile.write(pages[self.path])
            return None

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{_ROOT}"
        finally:
            server.shutdown()
