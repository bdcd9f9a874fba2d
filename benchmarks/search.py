"""Indexing and searching in one process, on queries drawn from the documents themselves.

sheaf export > all.jsonl
python -m benchmarks.search all.jsonl [--copies 10] [--first 100]
"""

import argparse
import asyncio
import math
import random
import re
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from indexer_service.events import Put
from indexer_service.index import perform
from indexer_service.local import LocalIndex, open_for_writing
from indexer_service.search import workers
from indexer_service.search.finder import Finder
from indexer_service.search.model import Search
from indexer_service.search.visibility import ANONYMOUS, OWNER
from indexer_service.soap import envelope
from sheaf.document import Document
from sheaf.folder import DataFolder

SECONDS_EACH = 3
_WORD = re.compile(r"\b[^\W\d_]{5,20}\b")


def another(document: Document, copy: int) -> Document:
    """The same words as a post of another list, not as a duplicate."""
    names = ("id", "url", "source", "message_id", "thread", "parent")
    renamed = {
        name: getattr(document, name) and f"{getattr(document, name)}{copy}" for name in names
    }
    return replace(document, references=[f"{one}{copy}" for one in document.references], **renamed)


def queries_from(texts: Sequence[str], count: int = 2) -> Iterator[str]:
    """Words from the start of one text. No query comes twice, unless the texts are very few."""
    chance, given = random.Random(0), set[str]()
    choices = [found for text in texts if len(found := _WORD.findall(text[:600])) >= count]

    def draw() -> str:
        for _ in range(100):
            if (query := " ".join(chance.sample(chance.choice(choices), count))) not in given:
                break
        given.add(query)
        return query

    return iter(draw, None)


async def load(index: LocalIndex, documents: list[Document], copies: int) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    for copy in range(copies):
        for start in range(0, len(documents), 10_000):
            await perform(index, [Put(another(one, copy)) for one in documents[start:][:10_000]])
    # Merges belong to the load, and would otherwise be charged to the first searches.
    await index.replica.exclusively(index.replica.engine.close)
    count = len(documents) * copies
    rate, each = count / (time.perf_counter() - wall), (time.process_time() - cpu) / count
    print(f"{count:,} documents: {rate:,.0f} a second, {each * 1e6:.0f} µs of CPU each")


async def measure(name: str, ask: Callable[[], Awaitable[object]]) -> None:
    """`ask` may give the number of documents in its answer."""
    times: list[float] = []
    cpu = time.process_time()
    while sum(times) < SECONDS_EACH:
        start = time.perf_counter()
        size = await ask()
        times.append(time.perf_counter() - start)
    each = (time.process_time() - cpu) / len(times)
    median, p95 = statistics.median(times), sorted(times)[len(times) * 95 // 100]
    print(
        f"{name:28} median {median * 1e3:8.2f}  p95 {p95 * 1e3:8.2f}  CPU {each * 1e3:8.2f} ms"
        + (f", {each / size * 1e6:.0f} µs a document" if isinstance(size, int) and size else "")
    )


async def measure_all(finder: Finder, documents: list[Document]) -> None:
    chance, texts = random.Random(0), [document.text for document in documents]
    word, words = queries_from(texts, 1).__next__, queries_from(texts).__next__

    def search(q: str, **options: object) -> Awaitable[object]:
        return finder.search(Search(q=q, **options), ANONYMOUS)

    async def export(q: str) -> int:
        return sum([chunk.count(b"\n") async for chunk in await finder.download(q, "jsonl", OWNER)])

    async def procurar(q: str) -> int:
        return len(await finder.urls_with(q, ANONYMOUS))

    async def soap(q: str) -> int:
        urls = await finder.urls_with(q, ANONYMOUS)
        envelope.message(None, "procurarResponse", "return", urls)
        return len(urls)

    counted = {"facets": True, "histogram": True}
    for name, ask in {
        "two words": lambda: search(words(), snippets=False),
        "with snippets": lambda: search(words()),
        "with facets and histogram": lambda: search(words(), **counted),
        "grouped by thread": lambda: search(words(), group=True),
        "a prefix": lambda: search(f"{word()[:4]}*"),
        "did you mean": lambda: search(f"{word()}q"),
        "everything, with facets": lambda: search("", **counted),
        "the thousandth page": lambda: search("the", offset=9990),
        "a thread": lambda: finder.thread(f"{chance.choice(documents).id}0", ANONYMOUS),
        "procurar, most posts": lambda: procurar("the"),
        "the same for SOAP": lambda: soap("the"),
        "export of all": lambda: export(""),
    }.items():
        await measure(name, ask)


async def run(documents: list[Document], copies: int, data: Path) -> None:
    async with open_for_writing(DataFolder(data)) as index:
        await load(index, documents, copies)
        await measure_all(index.finder, documents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="JSON Lines from `sheaf export`")
    parser.add_argument("--copies", type=int, default=1, help="load it so many times")
    parser.add_argument("--first", type=int, help="load only so many documents")
    options = parser.parse_args()
    documents = msgspec.json.Decoder(Document).decode_lines(options.export.read_bytes())
    workers.WORTH_STARTING = math.inf  # Their CPU time would go uncounted.
    with tempfile.TemporaryDirectory() as data:
        asyncio.run(run(documents[: options.first], options.copies, Path(data)))


if __name__ == "__main__":
    main()
