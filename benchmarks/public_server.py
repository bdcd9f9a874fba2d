"""Twelve lists backfill at the default delay while visitors search, all on one core, behind nginx.

CORPORA=folder python -m benchmarks.public_server [SECONDS]
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.compare import served
from tests.support.command import Sheaf, free_port
from tests.support.needs import unpack_corpus
from tests.support.proxy import public_proxy

WORDS = ["deferred", "reactor thread", "import error", "ssl", "unicode", '"connection lost"']


def main(seconds: int = 90) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        unpack_corpus("twisted-python", folder)
        urls = [f"{stack.enter_context(served(folder))}/twisted-python/" for _ in range(12)]
        sheaf, port = Sheaf(folder / "data"), free_port()
        tables = (f'[tasks.list{n}]\naddress = "{url}"\n' for n, url in enumerate(urls))
        (sheaf.data / "sheaf.toml").write_text("".join(tables))
        public_url = f"https://127.0.0.1:{port}/search"
        server = stack.enter_context(sheaf.serve("up", "--public-url", public_url))
        visitor = stack.enter_context(public_proxy(port, server.url))
        process, peak, own_peak, times = psutil.Process(server.process.pid), 0, 0, []
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            answer = visitor.get("/search/", params={"q": WORDS[len(times) % len(WORDS)]})
            times.append(answer.raise_for_status().elapsed.total_seconds() * 1000)
            memory = process.memory_info()  # On one core it starts no other process.
            peak, own_peak = max(peak, memory.rss), max(own_peak, memory.rss - memory.shared)
            time.sleep(0.2)
        documents = server.owner.get("/v1/status").json()["documents"]
    print(f"{documents} documents in {seconds} s")
    print(f"Peak memory: {peak / 2**20:.0f} MB; {own_peak / 2**20:.0f} without mapped files")
    print(f"Search pages: median {median(times):.0f} ms, p95 {quantiles(times, n=20)[-1]:.0f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
