"""A small client for scripts and notebooks. It blocks, so it also works inside an event loop."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any, cast
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from sheaf.errors import BadInput, SheafError, Unavailable, error_for

Json = dict[str, Any]
_TRIES = 20
"""How often a request is sent while the server says that it exceeds the rate limit."""


class SearchClient:
    """Reads one server. Answers are the API's JSON, and failures are `SheafError`s."""

    def __init__(self, url: str, token: str = "", timeout: float = 60) -> None:
        if not url.startswith(("http://", "https://")):
            raise BadInput(f"A server's address starts with http:// or https://; {url!r} does not.")
        self.url = url.rstrip("/")
        self._token = token
        self._timeout = timeout

    def search(self, query: str = "", **options: Any) -> Json:
        """One page of results. The options are the parameters of /v1/search."""
        return cast(Json, self._get("/v1/search", q=query, **options))

    def hits(self, query: str = "", **options: Any) -> Iterator[Json]:
        """Every hit in order, fetched a page at a time."""
        options = {"limit": 100, **options}
        while True:
            page = self.search(query, **options)
            yield from page["hits"]
            if not page.get("next"):
                return
            options |= {"cursor": page["next"], "offset": 0}

    def count(self, query: str = "", by: str = "", **options: Any) -> Json:
        """One page of counts. The options are the parameters of /v1/count."""
        return cast(Json, self._get("/v1/count", q=query, by=by, **options))

    def count_rows(self, query: str, by: str, **options: Any) -> Iterator[Json]:
        """Every row of a count in order, fetched a page at a time."""
        options = {"offset": 0, **options}
        while options["offset"] is not None:
            page = self.count(query, by, **options)
            yield from page["rows"]
            options["offset"] = page["next"]

    def documents(self, query: str = "") -> Iterator[Json]:
        """Every document that has all the words, whole and oldest first, as a stream."""
        with self._open("/v1/export", q=query) as response:
            rest = b""
            # Not `readline`, which takes a broken connection for the end of a chunked answer.
            while chunk := response.read1(2**16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from map(json.loads, lines)

    def document(self, id: str) -> Json:
        return cast(Json, self._get(f"/v1/documents/{quote(id, safe='')}")["document"])

    def thread(self, id: str) -> Iterator[Json]:
        """Every post of a post's thread in reading order, as `{document, depth, parent}`."""
        offset = 0
        while offset is not None:
            page = self._get(f"/v1/threads/{quote(id, safe='')}", offset=offset)
            yield from page["posts"]
            offset = page["next"]

    def sources(self) -> list[Json]:
        return cast(list[Json], self._get("/v1/sources"))

    def _get(self, path: str, /, **query: Any) -> Any:
        with self._open(path, **query) as response:
            return json.load(response)

    @contextmanager
    def _open(self, path: str, /, **query: Any) -> Iterator[HTTPResponse]:
        given = {name: value for name, value in query.items() if value is not None}
        request = Request(f"{self.url}{path}?{urlencode(given)}")
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with self._send(request) as response:
                yield response
                if response.length:  # `read1` does not notice this.
                    raise HTTPException("the answer was cut off")
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise Unavailable(f"Cannot read from the server at {self.url}: {cause}.") from error
        except json.JSONDecodeError:
            raise SheafError(f"{self.url} does not answer as a Sheaf server does.") from None

    def _send(self, request: Request, tries: int = _TRIES) -> HTTPResponse:
        try:
            return cast(HTTPResponse, urlopen(request, timeout=self._timeout))
        except HTTPError as error:
            with error:
                if error.code != 429 or tries == 1:
                    raise error_for(error.code, self._message(error)) from None
        time.sleep(1)
        return self._send(request, tries - 1)

    def _message(self, error: HTTPError) -> str:
        try:
            return str(json.load(error)["detail"])
        except (ValueError, KeyError, TypeError):
            return f"{self.url} answered {error.code} {error.reason}."
