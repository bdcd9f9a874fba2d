"""Serves a file or folder on disk to spiders as a web server would."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from harvester.task import Task
from harvester.visit import (
    MAX_PAGE,
    Disallowed,
    FetchFailed,
    Gone,
    Page,
    Request,
    RequestPriority,
    location_of,
)


class DiskFetcher:
    requests = 0
    pace = 0.0

    def __init__(self, task: Task) -> None:
        self._root = Path(task.address).resolve()
        self._url = location_of(task)

    def path_of(self, url: str) -> Path:
        rest = url.partition("#")[0].removeprefix(self._url)
        path = (self._root / unquote(rest, errors="surrogateescape").replace("\0", "")).resolve()
        if not (url.startswith(self._url) and path.is_relative_to(self._root)):
            raise Disallowed(f"{url} lies outside the source, {self._root}.")
        return path

    def allows(self, url: str) -> bool:
        return url.startswith(self._url)

    async def fetch(self, request: Request, priority: RequestPriority) -> Page:
        path = self.path_of(request.url)
        try:
            if not path.is_dir():
                return self._file(request, path)
            if (path / "index.html").is_file():
                return self._file(request, self.path_of(request.url.rstrip("/") + "/index.html"))
            return Page(request.url, 200, {"content-type": "text/html"}, _folder_listing(path))
        except OSError as error:
            # If the whole source is missing, it may be unmounted: no file counts as gone.
            gone = isinstance(error, FileNotFoundError) and self._root.exists()
            raise (Gone if gone else FetchFailed)(
                f"Cannot read {path}: {error.strerror}."
            ) from None

    def _file(self, request: Request, path: Path) -> Page:
        status = path.stat()
        if not path.is_file():
            raise FetchFailed(f"{path} is not a regular file.")
        headers = {"etag": f"{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_size}"}
        if request.headers.get("If-None-Match") == headers["etag"]:
            return Page(request.url, 304, headers)
        if request.to_file:
            return Page(request.url, 200, headers, file=path)
        wanted = re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))
        start = int(wanted[1]) if wanted else 0
        if wanted and start >= status.st_size:
            return Page(request.url, 416, headers)
        if status.st_size - start > MAX_PAGE:
            raise FetchFailed(f"{path} is over the limit of {MAX_PAGE // 2**20} MiB for a page.")
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(status.st_size - start)  # It may be growing.
        if wanted:
            headers["content-range"] = f"bytes {start}-{start + len(body) - 1}/{start + len(body)}"
        return Page(request.url, 206 if wanted else 200, headers, body)


def is_made_private(task: Task) -> bool:
    """Whether Mailman has dropped a source's link from public/, and keeps it in private/."""
    path = Path(task.address)
    return task.is_local and any(
        one.parent.name == "public"
        and not os.path.lexists(one)
        and os.path.lexists(one.parent.resolve().with_name("private") / one.name)
        for one in (path, *path.parents)
    )


def _folder_listing(path: Path) -> bytes:
    rows = []
    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
        if not entry.name.startswith(".") and (entry.is_dir() or entry.is_file()):
            name = quote(entry.name, errors="surrogateescape") + ("/" if entry.is_dir() else "")
            status = entry.stat()
            rows.append(f'<a href="{name}">{name}</a> {status.st_mtime_ns} {status.st_size}\n')
    return f"<html><title>Index of /</title><pre>{''.join(rows)}</pre></html>".encode()
