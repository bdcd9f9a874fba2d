"""Sheaf beside OpenSearch: loading, searching, one write, memory and start. Needs wrk.

sheaf export > all.jsonl
python -m benchmarks.side_by_side all.jsonl [--rounds 3] [--warm-up 60]

With CORPORA set, benchmarks.crawl follows.
"""

import json
import os
import subprocess
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, tee
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks import crawl
from benchmarks.compare import alternate, report
from benchmarks.posts import queries_from, questions_from
from benchmarks.servers import (
    KINDS,
    PLAIN,
    MeasuredOpenSearch,
    MeasuredServer,
    MeasuredSheaf,
    SearchKind,
)

BATCH = 2000
WRITERS = 2
CONNECTIONS = 8
SECONDS = 2
MOST_A_SECOND = 8000
WRITES = 40
_SCRIPT = Path(__file__).with_name("peers") / "queries.lua"

Figures = dict[tuple[str, str], float]
"""By what was measured, and its unit."""


def compare(
    servers: Sequence[MeasuredServer], work: Callable[[MeasuredServer], Figures], rounds: int
) -> None:
    taken = alternate({server.name: partial(work, server) for server in servers}, rounds)
    for key in taken[MeasuredSheaf.name][0]:
        report(*key, {name: [one[key] for one in figures] for name, figures in taken.items()})


def load(lines: list[bytes], server: MeasuredServer) -> Figures:
    batches = (lines[start : start + BATCH] for start in range(0, len(lines), BATCH))
    *bodies, last = map(server.body_for, batches)
    server.empty()
    started, cpu = time.perf_counter(), server.cpu_seconds()
    with ThreadPoolExecutor(WRITERS) as writers:
        list(writers.map(partial(server.write, is_last=False), bodies))
    server.write(last, is_last=True)
    return {
        ("Bulk load", "documents/s"): len(lines) / (time.perf_counter() - started),
        ("Bulk load, CPU", "µs each"): (server.cpu_seconds() - cpu) / len(lines) * 1e6,
    }


def reindex(documents: int, server: MeasuredServer) -> Figures:
    started = time.perf_counter()
    server.reindex()
    return {("Reindex", "documents/s"): documents / (time.perf_counter() - started)}


def search(
    queries: dict[str, Iterator[str]], kind: SearchKind, seconds: int, server: MeasuredServer
) -> Figures:
    """Each server goes through the same queries, and never sees one twice."""
    with tempfile.NamedTemporaryFile("w") as file:
        for words in islice(queries[server.name], MOST_A_SECOND * seconds):
            print(*server.request_for(words, kind), sep="\t", file=file)
        file.flush()
        cpu = server.cpu_seconds()
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout=60", "-s", _SCRIPT]
        output = subprocess.check_output(["wrk", *options, server.url, "--", file.name], text=True)
    rate, p99, failed = map(float, output.splitlines()[-1].split())
    assert not failed, f"{server.name} failed {failed:.0f} searches"
    work = kind.name
    return {
        (work, "searches/s"): rate,
        (f"{work}, p99", "ms"): p99,
        (f"{work}, CPU", "µs each"): (server.cpu_seconds() - cpu) / rate / seconds * 1e6,
    }


def write_singly(lines: list[bytes], server: MeasuredServer) -> Figures:
    times = []
    for line in lines[:: max(1, len(lines) // WRITES)]:
        word = uuid4().hex
        document = {**json.loads(line), "id": word, "message_id": word, "title": word}
        body = server.body_for([json.dumps(document).encode()])
        started = time.perf_counter()
        server.write(body, is_last=True)
        times.append(time.perf_counter() - started)
        assert server.total(word) == 1
    return {("One write until searchable", "ms"): median(times) * 1e3}


def memory(server: MeasuredServer) -> Figures:
    """Resident in all its processes, with each page that they share counted once."""
    size = sum(one.memory_full_info().pss for one in server.processes())
    return {("Memory while serving", "MB"): size / 2**20}


def restart(words: str, server: MeasuredServer) -> Figures:
    server.stop()
    started = time.perf_counter()
    server.start()
    answer = server.first_answer(*server.request_for(words, PLAIN))
    assert server.total_in(answer.json())
    seconds = time.perf_counter() - started
    server.stop()
    return {("Start until first answer", "ms"): seconds * 1e3}


def compare_searches(
    servers: Sequence[MeasuredServer], lines: list[bytes], options: Namespace
) -> str:
    """Gives a query that has matches."""
    texts = [json.loads(line).get("text", "") for line in lines]
    drawn, questions = queries_from(texts), questions_from(texts)
    for server in reversed(servers):
        # A JVM is several times slower until it has compiled the code that it runs.
        seconds = options.warm_up // len(KINDS) if isinstance(server, MeasuredOpenSearch) else 2
        for kind in reversed(KINDS):
            search({server.name: questions if kind.is_question else drawn}, kind, seconds, server)
    for kind in KINDS:
        each = tee(questions if kind.is_question else drawn, len(servers))
        queries = dict(zip((server.name for server in servers), each, strict=True))
        compare(servers, partial(search, queries, kind, SECONDS), options.rounds)
    return next(words for words in drawn if all(server.total(words) for server in servers))


def run(servers: Sequence[MeasuredServer], options: Namespace) -> None:
    lines = options.export.read_bytes().splitlines()
    slow_rounds = min(2, options.rounds)
    load(lines, servers[-1])  # To warm the JVM.
    compare(servers, partial(load, lines), slow_rounds)
    compare(servers, partial(reindex, len(lines)), 1)
    words = compare_searches(servers, lines, options)
    compare(servers, memory, 1)
    compare(servers, partial(write_singly, lines), options.rounds)
    for server in servers:
        server.stop()
    compare(servers, partial(restart, words), slow_rounds)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="JSON Lines from `sheaf export`")
    parser.add_argument("--rounds", type=int, default=3, help="loads and starts get two")
    parser.add_argument("--warm-up", type=int, default=60, help="seconds of searches for the JVM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        servers = [MeasuredSheaf(Path(ours) / "data"), MeasuredOpenSearch(Path(theirs))]
        try:
            run(servers, options)
        finally:
            for server in servers:
                server.stop()
    if "CORPORA" in os.environ:
        crawl.main(rounds=str(options.rounds))


if __name__ == "__main__":
    main()
