"""Requests to OpenSearch, with each failure as one sentence that holds no credentials."""

import logging
import os
import random
import ssl
import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from opensearchpy import Urllib3HttpConnection, exceptions
from yarl import URL

from indexer_service.engines.base import EngineDown
from indexer_service.engines.settings import OpenSearchSettings
from sheaf.errors import BadInput

PASSWORD = "SHEAF_OPENSEARCH_PASSWORD"
BUSY_PAUSES = (0.05, 0.2, 0.5, 1, 2, 4, 8)
_TIMEOUT = 30
_BULK_BYTES = 4 * 2**20

# The library logs whole requests, and with them the words of private documents.
for _name in ("opensearch", "opensearchpy.trace"):
    logging.getLogger(_name).disabled = True


class IndexMissing(EngineDown):
    """The index, or the point in time, is not there."""


class WriteConflict(EngineDown):
    """The index or document exists already, or is not at the version that was named."""


class OpenSearchClient:
    """Asks one of the nodes, and goes on to the next when that one cannot be reached."""

    def __init__(self, settings: OpenSearchSettings) -> None:
        self.url = settings.url
        password = os.environ.get(PASSWORD)
        if settings.user and not password:
            raise BadInput(f"Set {PASSWORD} to the password of {settings.user} at {self.url}.")
        self._nodes = [
            Urllib3HttpConnection(
                host=url.raw_host or "",
                port=url.port,
                url_prefix=url.raw_path.rstrip("/"),
                use_ssl=url.scheme == "https",
                ssl_context=_tls(settings.ca_file) if url.scheme == "https" else None,
                http_auth=(settings.user, password) if settings.user else None,
                timeout=_TIMEOUT,
                pool_maxsize=32,
            )
            for url in map(URL, settings.url.split(","))
        ]
        random.shuffle(self._nodes)

    def close(self) -> None:
        for node in self._nodes:
            node.close()

    def call(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        pauses = iter(BUSY_PAUSES)
        while True:
            try:
                return msgspec.json.decode(self._request(method, path, query, data))
            except msgspec.DecodeError:
                raise EngineDown(f"{self.url} does not answer as OpenSearch does.") from None
            except exceptions.TransportError as error:
                if error.status_code != 429 or not (pause := next(pauses, 0)):
                    raise self._explained(error) from None
            time.sleep(pause)

    def bulk(self, index: str, actions: Iterable[bytes]) -> None:
        """Send bulk actions and check each item, since OpenSearch answers 200 even if some fail."""
        for batch in _batches(actions):
            pauses = iter(BUSY_PAUSES)
            while batch := self._turned_away(index, batch):
                if not (pause := next(pauses, 0)):
                    raise EngineDown(f"OpenSearch at {self.url} is too busy, or its disk is full.")
                time.sleep(pause)

    def _request(self, method: str, path: str, query: dict[str, str], data: bytes | None) -> str:
        *first, last = nodes = self._nodes
        for number, node in enumerate(first, 1):
            try:
                return str(node.perform_request(method, path, query, data)[2])
            except exceptions.ConnectionError:
                self._nodes = nodes[number:] + nodes[:number]
        return str(last.perform_request(method, path, query, data)[2])

    def _turned_away(self, index: str, batch: list[bytes]) -> list[bytes]:
        wanted = "errors,items.*.status,items.*.error.type"
        answer = self.call("POST", f"/{index}/_bulk", b"".join(batch), filter_path=wanted)
        again = []
        for action, item in zip(batch, answer["items"], strict=True):
            [result] = item.values()
            if result["status"] == 429:
                again.append(action)
            # A conflict means that a later version is there already.
            elif "error" in result and result["status"] != 409:
                raise EngineDown(
                    f"OpenSearch at {self.url} refused a document: {result['error']['type']}."
                )
        return again

    def _explained(self, error: exceptions.TransportError) -> Exception:
        there = f"OpenSearch at {self.url}"
        if isinstance(error, exceptions.SSLError):
            return EngineDown(f"TLS with {there} failed: check its certificate and the CA file.")
        if isinstance(error, exceptions.ConnectionError):
            return EngineDown(f"Cannot reach {there}: try again when it is back.")
        if error.status_code in (401, 403):
            return EngineDown(f"{there} refused access: check the user and {PASSWORD}.")
        details = f"{error.error} {error.info}"  # Which holds the body depends on its media type.
        if error.status_code == 409 or "resource_already_exists" in details:
            return WriteConflict(f"{there} has a later version.")
        if "too_many_clauses" in details or "too_many_nested_clauses" in details:
            return BadInput("This cluster's max_clause_count is under 1024: use fewer words.")
        if error.status_code == 404 and not ("_exception" in details or "pits" in details):
            return EngineDown(f"{self.url} does not answer as OpenSearch does.")
        if error.status_code == 404 or "search_context_missing" in details:
            return IndexMissing(f"{there} lacks the search index, which is being rebuilt.")
        kind = f" ({error.error})" if str(error.error).isidentifier() else ""
        return EngineDown(f"{there} answered {error.status_code}{kind}.")


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise BadInput(f"Cannot read {ca_file} as certificates in PEM.") from None


def _batches(actions: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for action in actions:
        batch.append(action)
        if (size := size + len(action)) > _BULK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
