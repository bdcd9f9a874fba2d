"""How long each kind of page takes to arrive, with the corpora loaded.

python -m benchmarks.pages               harvests the Pipermail archives in $CORPORA from disk
python -m benchmarks.pages --data DIR    uses a data folder that is already filled
"""

import argparse
import ctypes
import os
import random
import re
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import quote, urlencode

import httpx

from tests.support.command import Server, Sheaf
from tests.support.needs import unpack_corpus

CORPORA = ("divunal-devel", "twisted-web", "twisted-python")
SAMPLES = 60
GOAL_MS = 50


def harvest(sheaf: Sheaf, scratch: Path) -> None:
    for name in CORPORA:
        unpack_corpus(name, scratch)
        sheaf.harvest(scratch / name, "--public", "--period", "never", "--no-preview")


def sample(client: httpx.Client) -> list[dict]:
    """Posts drawn at random, the same ones each time."""
    hits, cursor = [], ""
    while cursor is not None:
        asked = {"limit": 1000, "snippets": "false", "cursor": cursor}
        page = client.get("/v1/search", params=asked).raise_for_status().json()
        hits, cursor = hits + page["hits"], page.get("next")
    chosen = random.Random(0).sample(sorted(hits, key=lambda hit: hit["id"]), SAMPLES)
    return [client.get(f"/v1/documents/{hit['id']}").json()["document"] for hit in chosen]


def pages_for(post: dict, number: int) -> dict[str, str]:
    subject = re.sub(r"^(?:Re: *|\[.*?\] *)+", "", post.get("title", ""))
    words = subject.split() or ["list"]
    source = post["source"]
    queries = {
        "one word": max(words, key=len),
        "a whole subject": subject,
        "a pasted passage": " ".join(post.get("text", "").split()[:60]),
        "a word in most posts": ("the", "to", "is")[number % 3],
        "no match": max(words, key=len) + "qz",
        "a month of a source": f"source:{source} date:{post.get('date', '2004-03')[:7]}",
        "everything": "",
    }
    return {
        "front page": "/",
        **{f"search: {name}": "/?" + urlencode({"q": q}) for name, q in queries.items()},
        "search: page 50": "/?q=the&offset=980",
        "search: one word, by thread": "/?group=true&" + urlencode({"q": queries["one word"]}),
        "document": f"/documents/{post['id']}",
        "thread": f"/threads/{post['id']}",
        "source": f"/sources/{quote(source)}",
        "feed": "/feed.atom?" + urlencode({"q": queries["one word"]}),
        "admin: tasks": "/admin",
        "admin: history": "/admin/runs",
        "admin: replicas": "/admin/replicas",
    }


def cpu_clock_of(pid: int) -> int:
    """Finer than the 10 ms ticks of /proc."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return clock.value


def measure(server: Server) -> None:
    paths = [pages_for(post, number) for number, post in enumerate(sample(server.owner))]
    clock = cpu_clock_of(server.process.pid)
    documents = server.owner.get("/v1/status").json()["documents"]
    print(f"{documents} documents, {SAMPLES} requests each, load {os.getloadavg()[0]:.1f}")
    print(f"{'page':32}{'median ms':>10}{'p95 ms':>8}{'CPU p95 ms':>12}")
    for name in paths[0]:
        client = server.owner if name.startswith("admin") else server.anonymous
        client.get(paths[0][name])  # Compiles the template.
        times, cpu = [], []
        for pages in paths:
            began, spent = time.perf_counter(), time.clock_gettime(clock)
            client.get(pages[name]).raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
            cpu.append((time.clock_gettime(clock) - spent) * 1000)
        p95, cpu_p95 = (statistics.quantiles(one, n=20)[-1] for one in (times, cpu))
        verdict = "" if p95 < GOAL_MS else f"  over {GOAL_MS} ms"
        print(f"{name:32}{statistics.median(times):10.1f}{p95:8.1f}{cpu_p95:12.1f}{verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        sheaf = Sheaf(data or Path(scratch, "data"))
        if not data:
            harvest(sheaf, Path(scratch))
        with sheaf.serve("up") as server:
            measure(server)


if __name__ == "__main__":
    main()
