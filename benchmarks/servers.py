"""Sheaf and OpenSearch, each asked for the same work in its own words."""

import json
import os
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import httpx
import psutil

from tests.support.command import SHEAF, TOKEN, free_port

FIELDS = ["id", "url", "title", "author", "date", "source"]
SEARCHED = ["title", "text", "keywords", "author"]


class SearchKind(NamedTuple):
    name: str
    snippets: bool = False
    facets: bool = False
    """Sources, authors, categories, and a histogram of months."""
    is_question: bool = False
    """Any of the words makes a match."""


PLAIN = SearchKind("Top ten")
KINDS = (
    PLAIN,
    SearchKind("Top ten with snippets", snippets=True),
    SearchKind("A question", snippets=True, is_question=True),
    SearchKind("With facets and histogram", snippets=True, facets=True),
)


class MeasuredServer(ABC):
    name: str

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Content-Type": "application/json"}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=300, verify=False)
        self.process: psutil.Popen | None = None

    @abstractmethod
    def command(self) -> list[object]: ...

    @abstractmethod
    def empty(self) -> None:
        """Leave it running, with no documents."""

    @abstractmethod
    def body_for(self, lines: Sequence[bytes]) -> bytes: ...

    @abstractmethod
    def write(self, body: bytes, *, is_last: bool) -> None:
        """Durably. After the last write, all are searchable."""

    @abstractmethod
    def reindex(self) -> None:
        """Build the search index again from the stored documents."""

    @abstractmethod
    def request_for(self, words: str, kind: SearchKind) -> tuple[str, str]:
        """The path and the body, if any, that ask for the top ten and an exact total."""

    @abstractmethod
    def total_in(self, answer: Any) -> int: ...

    def total(self, words: str) -> int:
        path, body = self.request_for(words, PLAIN)
        response = self.client.request("POST" if body else "GET", path, content=body)
        return self.total_in(response.raise_for_status().json())

    def start(self) -> None:
        self.process = psutil.Popen(
            list(map(str, self.command())),
            # An installed package has its bytecode.
            env={**os.environ, "SHEAF_TOKEN": TOKEN, "PYTHONDONTWRITEBYTECODE": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def first_answer(self, path: str, body: str = "") -> httpx.Response:
        while True:
            assert self.process and self.process.poll() is None, f"{self.name} did not start"
            with suppress(httpx.HTTPError):
                method = "POST" if body else "GET"
                return self.client.request(method, path, content=body).raise_for_status()
            time.sleep(0.02)

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.process.wait()

    def processes(self) -> list[psutil.Process]:
        assert self.process
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return sum(sum(one.cpu_times()[:4]) for one in self.processes())


class MeasuredSheaf(MeasuredServer):
    name = "Sheaf"

    def command(self) -> list[object]:
        return [SHEAF, "up", "--data", self.folder, "--port", self.port]

    def empty(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.start()
        self.first_answer("/healthz")

    def body_for(self, lines: Sequence[bytes]) -> bytes:
        return b"\n".join(lines)

    def write(self, body: bytes, *, is_last: bool) -> None:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        response = self.client.post("/v1/documents", content=body, headers=headers)
        assert not response.raise_for_status().json()["invalid"]

    def reindex(self) -> None:
        subprocess.run([SHEAF, "reindex", "--data", self.folder], check=True, capture_output=True)

    def request_for(self, words: str, kind: SearchKind) -> tuple[str, str]:
        asked = {"q": words, "snippets": str(kind.snippets).lower()}
        asked |= {"facets": "true", "histogram": "true"} if kind.facets else {}
        return "/v1/search?" + urlencode(asked), ""

    def total_in(self, answer: Any) -> int:
        return answer["total"]


class MeasuredOpenSearch(MeasuredServer):
    name = "OpenSearch"

    def command(self) -> list[object]:
        # The heap that OpenSearch ships with.
        script = Path(__file__).parents[1] / "scripts/opensearch"
        return ["env", "OPENSEARCH_JAVA_OPTS=-Xms1g -Xmx1g", script, self.port, self.folder]

    def empty(self) -> None:
        if not self.process:
            self.start()
        self.first_answer("/_cluster/health?wait_for_status=yellow")
        self._create("posts")

    def reindex(self) -> None:
        self._create("again")
        body = {"source": {"index": "posts"}, "dest": {"index": "again"}}
        done = self.client.post("/_reindex", json=body, params={"refresh": True})
        assert not done.raise_for_status().json()["failures"]
        self.client.delete("/again")

    def _create(self, index: str) -> None:
        self.client.delete(f"/{index}")
        words = {"tokenizer": "standard", "filter": ["lowercase", "asciifolding", "kstem"]}
        settings = {
            "number_of_replicas": 0,
            "queries.cache.enabled": False,
            "requests.cache.enable": False,
            "analysis": {"analyzer": {"default": words}},
        }
        properties = {
            **{name: {"type": "text"} for name in SEARCHED},
            **{name: {"type": "keyword"} for name in ("source", "message_id", "thread", "parent")},
            "author": {"type": "text", "fields": {"whole": {"type": "keyword"}}},
            "categories": {"type": "keyword"},
            "date": {"type": "date"},
        }
        mappings = {"dynamic": False, "properties": properties}
        created = self.client.put(f"/{index}", json={"settings": settings, "mappings": mappings})
        created.raise_for_status()

    def body_for(self, lines: Sequence[bytes]) -> bytes:
        actions = (json.dumps({"index": {"_id": json.loads(line)["id"]}}) for line in lines)
        pairs = zip(actions, lines, strict=True)
        return b"".join(b"%b\n%b\n" % (action.encode(), line) for action, line in pairs)

    def write(self, body: bytes, *, is_last: bool) -> None:
        response = self.client.post("/posts/_bulk", content=body, params={"refresh": is_last})
        assert not response.raise_for_status().json()["errors"]

    def request_for(self, words: str, kind: SearchKind) -> tuple[str, str]:
        operator = "or" if kind.is_question else "and"
        match = {"query": words, "fields": SEARCHED, "type": "cross_fields", "operator": operator}
        body = {"query": {"multi_match": match}, "_source": FIELDS, "track_total_hits": True}
        if kind.facets:
            counted = ("source", "author.whole", "categories")
            months = {"field": "date", "calendar_interval": "month", "min_doc_count": 1}
            body["aggs"] = {name: {"terms": {"field": name}} for name in counted}
            body["aggs"]["months"] = {"date_histogram": months}
        if kind.snippets:
            excerpt = {"fragment_size": 220, "number_of_fragments": 1, "no_match_size": 220}
            body["highlight"] = {"fields": {"text": excerpt, "title": {"number_of_fragments": 0}}}
        return "/posts/_search", json.dumps(body)

    def total_in(self, answer: Any) -> int:
        return answer["hits"]["total"]["value"]
