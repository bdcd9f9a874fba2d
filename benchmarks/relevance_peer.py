"""OpenSearch, as the peer of the relevance benchmark."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.relevance_trials import RelevanceTrial
from tests.support.command import eventually, free_port

# OpenSearch is given each of these, and Sheaf is compared with the best.
PEER_QUERIES = {
    "best_fields": {"fields": ["title", "text"]},
    "most_fields": {"fields": ["title", "text"], "type": "most_fields"},
    "cross_fields": {"fields": ["title", "text"], "type": "cross_fields", "tie_breaker": 0.3},
    "title^2": {"fields": ["title^2", "text"], "tie_breaker": 0.3},
}


def peer_rankings(
    peer: httpx.Client, trial: RelevanceTrial, language: str
) -> Iterator[tuple[str, list[list[str]]]]:
    def post(path: str, lines: Iterator[object]) -> dict:
        body = "".join(json.dumps(line) + "\n" for line in lines)
        headers = {"Content-Type": "application/x-ndjson"}
        return peer.post(path, content=body, headers=headers).raise_for_status().json()

    field = {"type": "text", "analyzer": language}
    mappings = {"properties": {"title": field, "text": field}}
    peer.put("/relevance", json={"mappings": mappings}).raise_for_status()
    try:
        for start in range(0, len(trial.documents), 2000):
            pairs = (
                ({"index": {"_id": one.id}}, {"title": one.title, "text": one.text})
                for one in trial.documents[start : start + 2000]
            )
            assert not post("/relevance/_bulk", (line for pair in pairs for line in pair))["errors"]
        peer.post("/relevance/_refresh").raise_for_status()
        for name, options in PEER_QUERIES.items():
            bodies = (
                {"_source": False, "query": {"multi_match": {"query": text, **options}}}
                for text, _ in trial.queries
            )
            answers = post("/relevance/_msearch", (line for one in bodies for line in ({}, one)))
            yield (
                name,
                [[hit["_id"] for hit in one["hits"]["hits"]] for one in answers["responses"]],
            )
    finally:
        peer.delete("/relevance")


@contextmanager
def opensearch() -> Iterator[httpx.Client]:
    port, script = free_port(), Path(__file__).parents[1] / "scripts" / "opensearch"
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([script, str(port), folder], stdout=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300) as client,
    ):

        def is_ready() -> bool:
            assert server.poll() is None, "OpenSearch stopped"
            with suppress(httpx.TransportError):
                return client.get("/_cluster/health?wait_for_status=yellow").is_success
            return False

        try:
            eventually(is_ready, 600)
            yield client
        finally:
            server.terminate()
