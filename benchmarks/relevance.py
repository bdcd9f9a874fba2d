"""How well Sheaf and OpenSearch find a thread, on queries that its own posters wrote.

    sheaf export source:twisted-python > posts.jsonl
    python -m benchmarks.relevance posts.jsonl --source twisted-python

The archive's own threading says which answer is right. Both engines take any word of a query.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import msgspec
from msgspec.structs import replace

from harvester.keywords import keywords_of
from indexer_service.events import Put
from indexer_service.index import perform
from indexer_service.local import open_for_writing
from indexer_service.search.model import Search
from sheaf.document import Document
from sheaf.folder import DataFolder
from sheaf.mailtext import split_own
from tests.support.command import eventually, free_port

# OpenSearch is given each of these, and Sheaf is compared with the best.
PEER_QUERIES = {
    "best_fields": {"fields": ["title", "text"]},
    "most_fields": {"fields": ["title", "text"], "type": "most_fields"},
    "cross_fields": {"fields": ["title", "text"], "type": "cross_fields", "tie_breaker": 0.3},
    "title^2": {"fields": ["title^2", "text"], "tie_breaker": 0.3},
}
LEADERS = re.compile(r"^(?:\s*(?:\[[^\]]*\]|re:|fwd?:))+", re.I)


@dataclass
class Trial:
    name: str
    documents: list[Document]
    queries: list[tuple[str, str]]
    """Each with the thread that it must find."""

    def reciprocal_ranks(self, rankings: list[list[str]]) -> list[float]:
        thread_of = {one.id: one.thread or one.id for one in self.documents}
        return [
            next((1 / rank for rank, id in enumerate(ids, 1) if thread_of[id] == thread), 0)
            for ids, (_, thread) in zip(rankings, self.queries, strict=True)
        ]


def trials(posts: list[Document], size: int) -> Iterator[Trial]:
    def sample(queries: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return random.Random(0).sample(sorted(queries), min(size, len(queries)))

    starts = {one.id: one for one in posts if not one.parent and not quotes(one)}
    openings = [(opening(one.text), one.thread) for one in posts if one.parent in starts]
    asked = [
        (text, thread) for text, thread in openings if thread in starts and text.count(" ") > 6
    ]
    yield Trial("a reply finds its thread", list(starts.values()), sample(asked))

    subjects = defaultdict(list)
    for start in starts.values():
        subjects[as_words(LEADERS.sub("", start.title)).lower()].append(start.thread or start.id)
    asked = [(text, ids[0]) for text, ids in subjects.items() if len(ids) == 1 and " " in text]
    # Keywords are drawn from the subject too, so they are made again without it.
    untitled = [replace(one, title="", keywords=keywords_of("", one.text)) for one in posts]
    yield Trial("a subject finds its thread", untitled, sample(asked))


def quotes(post: Document) -> bool:
    """Then it answers a post of an earlier volume, and starts nothing."""
    return bool(post.references or re.search(r"^> ", post.text, re.M))


def opening(text: str) -> str:
    sentences = re.split(r"(?<=[.?!])\s+", " ".join(split_own(text)[0].split()))
    return " ".join(as_words(" ".join(sentences[:2])).split()[:40])


def as_words(text: str) -> str:
    """Without what only one of the two would read as syntax."""
    return " ".join(re.sub(r'["()*:]|(?<!\w)-|\b(?:OR|AND)\b', " ", text).split())


async def sheaf_rankings(trial: Trial) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as data:
        async with open_for_writing(DataFolder(Path(data))) as index:
            await perform(index, [Put(one) for one in trial.documents])
            searches = [Search(q=text, match="any", snippets=False) for text, _ in trial.queries]
            return [[hit.id for hit in (await index.search(one)).hits] for one in searches]


def peer_rankings(peer: httpx.Client, trial: Trial) -> Iterator[tuple[str, list[list[str]]]]:
    def post(path: str, lines: Iterator[object]) -> dict:
        body = "".join(json.dumps(line) + "\n" for line in lines)
        headers = {"Content-Type": "application/x-ndjson"}
        return peer.post(path, content=body, headers=headers).raise_for_status().json()

    english = {"type": "text", "analyzer": "english"}
    mappings = {"properties": {"title": english, "text": english}}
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


def read_posts(export: Path, source: str) -> list[Document]:
    posts = msgspec.json.Decoder(Document).decode_lines(export.read_bytes())
    return sorted((one for one in posts if one.source == source), key=lambda one: one.id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="JSON Lines from `sheaf export`")
    parser.add_argument("--source", default="twisted-python")
    parser.add_argument("--queries", type=int, default=1500, help="for each trial")
    options = parser.parse_args()
    if not (posts := read_posts(options.export, options.source)):
        parser.error(f"the export holds nothing from the source {options.source}")
    with opensearch() as peer:
        print("OpenSearch", peer.get("/").json()["version"]["number"])
        for trial in trials(posts, options.queries):
            print(f"{trial.name}: {len(trial.queries)} queries, {len(trial.documents)} posts")
            theirs = {name: trial.reciprocal_ranks(ids) for name, ids in peer_rankings(peer, trial)}
            ours = trial.reciprocal_ranks(asyncio.run(sheaf_rankings(trial)))
            for name, ranks in [*theirs.items(), ("Sheaf", ours)]:
                print(f"  {name:14} MRR@10 {statistics.mean(ranks):.3f}")
            gains = [a - b for a, b in zip(ours, max(theirs.values(), key=sum), strict=True)]
            margin = 1.96 * statistics.stdev(gains) / len(gains) ** 0.5
            print(
                f"  over the best  {statistics.mean(gains):+.3f} ± {margin:.3f} (95%)", flush=True
            )


if __name__ == "__main__":
    main()
