"""Disk, memory and latency of both engines, on short posts recombined from real ones.

sheaf export > all.jsonl
python -m benchmarks.engines all.jsonl [--documents 2000000] [--cpu-minutes 12] [--minutes 20]
"""

import argparse
import asyncio
import itertools
import random
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import psutil

from benchmarks.features import tell
from indexer_service.engines.config import EngineConfig
from indexer_service.engines.settings import OpenSearchSettings
from indexer_service.events import PutDocument
from indexer_service.index import perform
from indexer_service.local import open_for_writing
from indexer_service.replica import Replica
from indexer_service.search.model import SearchRequest
from indexer_service.search.searcher import Searcher
from indexer_service.search.visibility import ANONYMOUS
from sheaf.document import Document
from sheaf.folder import DataFolder
from tests.support.command import Sheaf
from tests.support.opensearch import OpenSearch, running_opensearch

STEP = 20_000
SECONDS_EACH = 3
TITLE_WORDS, TEXT_WORDS = 3, 12


def posts(words: list[str], authors: list[str]) -> Iterator[Document]:
    """Runs of real words, in threads of four, in 100 lists."""
    chance = random.Random(0)

    def run(length: int) -> str:
        start = chance.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    for thread in itertools.count(0, 4):
        title, day = run(TITLE_WORDS), time.gmtime(chance.randrange(9 * 10**8, 17 * 10**8))
        for number in range(thread, thread + 4):
            yield Document(
                id=f"p{number:09}",
                url=f"https://example.org/{number}",
                source=f"list{thread // 4 % 100}",
                title=title,
                text=run(TEXT_WORDS),
                author=chance.choice(authors),
                date=time.strftime("%Y-%m-%dT%H:%M:%SZ", day),
                thread=f"p{thread:09}",
            )


async def latencies(replica: Replica, words: list[str]) -> None:
    chance, searcher = random.Random(1), Searcher(replica)
    long = [word for word in words if len(word) > 4]

    def two() -> str:
        start = chance.randrange(len(long) - 2)
        return " ".join(long[start : start + 2])

    def search(q: str, **options: bool) -> object:
        return searcher.search(SearchRequest(q=q, **options), ANONYMOUS)

    for name, ask in {
        "warming up": lambda: search(two()),
        "two words": lambda: search(two()),
        "with facets and histogram": lambda: search(two(), facets=True, histogram=True),
        "everything, with facets": lambda: search("", facets=True, histogram=True),
    }.items():
        times: list[float] = []
        while sum(times) < SECONDS_EACH:
            began = time.perf_counter()
            await ask()
            times.append(time.perf_counter() - began)
        tell(name, times)


async def run(options: argparse.Namespace, data: Path, server: OpenSearch) -> None:
    real = msgspec.json.Decoder(Document).decode_lines(options.export.read_bytes())
    words = [word for one in real for word in re.findall(r"\w{1,20}", one.text[:400])]
    stream = posts(words, sorted({one.author for one in real}))
    del real
    java = psutil.Process(server.process.pid)
    remote = EngineConfig("g", OpenSearchSettings(server.url), "capacity").open(data, live=True)
    spent = dict.fromkeys(["store and Tantivy", "feeding OpenSearch", "OpenSearch"], 0.0)
    count, characters, began, java_before = 0, 0, time.monotonic(), sum(java.cpu_times()[:2])
    async with open_for_writing(DataFolder(data)) as index:
        while (
            count < options.documents
            and sum(spent.values()) < options.cpu_minutes * 60
            and time.monotonic() - began < options.minutes * 60
        ):
            batch = [*itertools.islice(stream, STEP)]
            count, characters = count + STEP, characters + sum(len(one.text) for one in batch)
            first = time.process_time()
            await perform(index, [*map(PutDocument, batch)])
            second = time.process_time()
            remote.catch_up(index.store)
            spent["store and Tantivy"] += second - first
            spent["feeding OpenSearch"] += time.process_time() - second
            spent["OpenSearch"] = sum(java.cpu_times()[:2]) - java_before
            print(f"{count:,} documents, CPU seconds:", {k: round(v) for k, v in spent.items()})
        await index.replica.exclusively(index.replica.engine.close)
        print(f"{characters / count:.0f} characters of text each, {time.monotonic() - began:.0f} s")
        sizes(data / "index", server, java)
        for name, replica in (
            ("Tantivy", index.replica),
            ("OpenSearch", Replica(index.store, remote)),
        ):
            total = (await Searcher(replica).search(SearchRequest(), ANONYMOUS)).total
            print(f"{name} finds {total:,}")
            await latencies(replica, words)


def sizes(home: Path, server: OpenSearch, java: psutil.Process) -> None:
    statistics = server.http.get("/capacity/_stats/store").json()["_all"]["primaries"]
    for name, size in {
        "store": (home / "store.db").stat().st_size,
        "Tantivy": sum(path.stat().st_size for path in home.glob("tantivy/*")),
        "OpenSearch": statistics["store"]["size_in_bytes"],
        "OpenSearch's memory": java.memory_info().rss,
    }.items():
        print(f"{name}: {size / 1e6:,.0f} MB")


def server_memory(data: Path) -> None:
    """Of a server on the embedded engine, mapped files included."""
    with Sheaf(data).serve("indexer", "--multicast", "off", "--rate-limit", 1000) as server:
        for query in ("", "python", "error message", "twisted web"):
            server.owner.get("/v1/search", params={"q": query, "facets": True}).raise_for_status()
        memory = psutil.Process(server.process.pid).memory_info()
    print(f"server's memory: {memory.rss / 1e6:.0f} MB, {memory.shared / 1e6:.0f} of them files")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="JSON Lines from `sheaf export`")
    parser.add_argument("--documents", type=int, default=40_000)
    parser.add_argument("--cpu-minutes", type=float, default=60, help="stop loading after so many")
    parser.add_argument("--minutes", type=float, default=60, help="the same, by the clock")
    with running_opensearch("-Xms1g -Xmx1g") as server, tempfile.TemporaryDirectory() as data:
        asyncio.run(run(parser.parse_args(), Path(data), server))
        server_memory(Path(data))


if __name__ == "__main__":
    main()
