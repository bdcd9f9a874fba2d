"""How well a visitor's search finds the answer, beside OpenSearch.

    sheaf export > posts.jsonl
    python -m benchmarks.relevance posts.jsonl --source twisted-python
    python -m benchmarks.relevance posts.jsonl --source jelix --language french
    python -m benchmarks.relevance posts.jsonl --questions
    python -m benchmarks.relevance --cisi FOLDER
    python -m benchmarks.relevance --cisi FOLDER --meaning

Sheaf has its default settings. OpenSearch takes any word of a query.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import httpx
import msgspec
from msgspec.structs import replace

from benchmarks.relevance_peer import opensearch, peer_rankings
from benchmarks.relevance_trials import RelevanceTrial, cisi_trial, question_trial, thread_trials
from indexer_service.events import PutDocument
from indexer_service.index import perform
from indexer_service.local import LocalIndex, open_for_writing
from indexer_service.meaning.embedding import embedding_lock, embedding_steps
from indexer_service.meaning.switch import DEFAULT_MODEL, turn_on
from indexer_service.search.model import SearchRequest
from indexer_service.search.visibility import ANONYMOUS
from sheaf.document import Document
from sheaf.errors import BadInput
from sheaf.folder import DataFolder


@asynccontextmanager
async def index_of(trial: RelevanceTrial) -> AsyncIterator[LocalIndex]:
    with tempfile.TemporaryDirectory() as data:
        async with open_for_writing(DataFolder(Path(data))) as index:
            await perform(index, [PutDocument(one) for one in trial.documents])
            yield index


def embed(index: LocalIndex, model: str) -> None:
    with embedding_lock(index.store):
        turn_on(index.store, model)
        started = time.process_time()
        for _ in embedding_steps(index.store):
            pass
    print(f"  embedding      {time.process_time() - started:.0f} s of CPU")


async def ranking_of(index: LocalIndex, search: SearchRequest) -> list[str]:
    """The ids that a visitor gets. A refused query finds nothing."""
    try:
        return [hit.id for hit in (await index.searcher.search(search, ANONYMOUS)).hits]
    except BadInput:
        return []


async def whole_threads(index: LocalIndex, ids: set[str]) -> set[str]:
    threads = [await index.searcher.thread(id, ANONYMOUS) for id in ids]
    return {post.document.id for thread in threads for post in thread.posts}


async def report(
    trial: RelevanceTrial,
    search: SearchRequest,
    peer: httpx.Client | None,
    options: argparse.Namespace,
) -> None:
    print(f"{trial.name}: {len(trial.queries)} queries, {len(trial.documents)} documents")
    rankings, seconds = [], []
    async with index_of(trial) as index:
        if options.meaning:
            embed(index, options.meaning)
        if trial.measure == "top five":
            trial.queries = [(text, await whole_threads(index, ids)) for text, ids in trial.queries]
        for text, _ in trial.queries:
            started = time.perf_counter()
            rankings.append(await ranking_of(index, replace(search, q=text)))
            seconds.append(time.perf_counter() - started)
    ours = trial.scores(rankings)
    peers = peer_rankings(peer, trial, options.language) if peer else []
    theirs = {name: trial.scores(ids) for name, ids in peers}
    for name, scores in [*theirs.items(), ("Sheaf", ours)]:
        print(f"  {name:14} {trial.measure} {statistics.mean(scores):.3f}")
    if theirs:
        gains = [a - b for a, b in zip(ours, max(theirs.values(), key=sum), strict=True)]
        margin = 1.96 * statistics.stdev(gains) / len(gains) ** 0.5
        print(f"  over the best  {statistics.mean(gains):+.3f} ± {margin:.3f} (95%)")
    print(f"  find nothing   {rankings.count([]) / len(rankings):.1%}")
    print(f"  median time    {statistics.median(seconds) * 1000:.1f} ms", flush=True)
    if options.misses:
        for (text, _), score in zip(trial.queries, ours, strict=True):
            if not score:
                print(f"  missed: {text!r}")


def chosen_trials(options: argparse.Namespace) -> list[RelevanceTrial]:
    if options.cisi:
        return [cisi_trial(options.cisi)]
    posts = msgspec.json.Decoder(Document).decode_lines(options.export.read_bytes())
    posts.sort(key=lambda one: one.id)
    if options.questions:
        return [question_trial(posts)]
    posts = [one for one in posts if one.source == options.source]
    return [one for one in thread_trials(posts, options.queries) if len(one.queries) > 1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    corpus = parser.add_mutually_exclusive_group(required=True)
    corpus.add_argument("export", type=Path, nargs="?", help="JSON Lines from `sheaf export`")
    corpus.add_argument("--cisi", type=Path, help="the folder of CISI.ALL, CISI.QRY and CISI.REL")
    parser.add_argument("--source", default="twisted-python", help="for the thread trials")
    parser.add_argument("--queries", type=int, default=1500, help="for each thread trial")
    parser.add_argument(
        "--questions",
        action="store_true",
        help="ask questions.toml of the whole export, which holds twisted-python and twisted-web",
    )
    parser.add_argument(
        "--language",
        choices=["english", "czech", "portuguese", "french"],
        default="english",
        help="OpenSearch's analyser",
    )
    parser.add_argument(
        "--match", choices=["auto", "all", "any"], help="in place of Sheaf's default"
    )
    parser.add_argument(
        "--meaning", nargs="?", const=DEFAULT_MODEL, metavar="MODEL", help="search by meaning too"
    )
    parser.add_argument("--no-peer", action="store_true", help="skip OpenSearch")
    parser.add_argument("--misses", action="store_true", help="list the queries that score 0")
    options = parser.parse_args()
    if not (trials := chosen_trials(options)):
        parser.error(f"the export holds too few threads from the source {options.source}")
    search = SearchRequest(match=options.match) if options.match else SearchRequest()
    with nullcontext() if options.no_peer else opensearch() as peer:
        if peer:
            print("OpenSearch", peer.get("/").json()["version"]["number"])
        for trial in trials:
            asyncio.run(report(trial, search, peer, options))


if __name__ == "__main__":
    main()
