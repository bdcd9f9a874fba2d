"""Each feature through the CLI, REST, SOAP, OAI-PMH and the pages, at several sizes.

sheaf export > all.jsonl
python -m benchmarks.features all.jsonl [100 200000 2000000]

Nine tenths of the posts are posted. The rest are harvested from an mbox, while searches go on.
"""

import html
import re
import subprocess
import tempfile
import threading
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from pathlib import Path
from statistics import median, quantiles

import httpx
import msgspec
import psutil

from benchmarks.asking import Request, huge_requests, requests_about
from benchmarks.posts import Posts, queries_from
from sheaf import dates
from sheaf.document import Document
from tests.support.command import RunningServer, Sheaf

SAMPLES = 40
BATCH = 10_000
_TOKEN = re.compile(r"<resumptionToken[^>/]*>([^<]+)<")
_encode = msgspec.json.Encoder().encode_lines


def tell(work: str, times: list[float], more: str = "") -> None:
    p95 = f"p95 {quantiles(times, n=20, method='inclusive')[-1] * 1e3:,.1f}" if times[1:] else ""
    print(f"  {work:38}{median(times) * 1e3:12,.1f} ms  {p95}{more}", flush=True)


def timed(client: httpx.Client, request: Request) -> float:
    (path, body), began = request, time.perf_counter()
    with client.stream("POST" if body else "GET", path, content=body, timeout=None) as response:
        for _ in response.raise_for_status().iter_raw():
            pass
    return time.perf_counter() - began


@contextmanager
def watched(work: str, process: psutil.Process) -> Iterator[None]:
    """Tells the time, and the peak of the process's own memory, without mapped files."""
    began, done, peak = time.perf_counter(), threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.05):
            try:
                memory = process.memory_info()
            except psutil.Error:
                return
            peak[0] = max(peak[0], memory.rss - memory.shared)

    threading.Thread(target=watch).start()
    try:
        yield
    finally:
        done.set()
    tell(work, [time.perf_counter() - began], f"{peak[0] / 2**20:,.0f} MB")


def command(work: str, sheaf: Sheaf, *arguments: object) -> None:
    process = sheaf.start(*arguments, stdout=subprocess.DEVNULL)
    with watched(f"CLI: {work}", psutil.Process(process.pid)):
        complaint = process.communicate()[1]
    assert not process.returncode, complaint


def write_mbox(path: Path, posts: Iterator[Document]) -> None:
    with path.open("w") as file:
        for post in posts:
            date = formatdate(dates.timestamp(post.date or "2004-03-27"))
            body = f"\n{post.text}".replace("\nFrom ", "\n>From ")
            file.write(
                f"From list@example.org Thu Jan  1 12:00:00 2015\nFrom: {post.address}\n"
                f"Date: {date}\nSubject: {post.title}\nMessage-ID: <{post.id}@example.org>\n"
                f"Content-Type: text/plain; charset=utf-8\n{body}\n\n"
            )


def fill(
    sheaf: Sheaf, server: RunningServer, posts: Posts, posted: int, words: Iterator[str]
) -> None:
    with watched("REST: loading nine tenths", psutil.Process(server.process.pid)):
        for start in range(0, posted, BATCH):
            lines = _encode([posts[one] for one in range(start, min(posted, start + BATCH))])
            timed(server.owner, ("/v1/documents", lines))
    write_mbox(sheaf.data / "mbox", map(posts.__getitem__, range(posted, len(posts))))
    began, times = time.perf_counter(), []
    harvest = sheaf.start("harvest", "mbox", "--public", stderr=subprocess.DEVNULL)
    while harvest.poll() is None:
        times.append(timed(server.anonymous, (f"/v1/search?q={next(words)}", None)))
        time.sleep(0.1)
    assert not harvest.returncode
    tell("CLI: harvesting a tenth", [time.perf_counter() - began])
    tell("REST: two words, meanwhile", times)


def ask(server: RunningServer, sample: list[Document]) -> None:
    asked = [*map(requests_about, sample)]
    for work in asked[0]:
        tell(work, [timed(server.anonymous, requests[work]) for requests in asked])
    tell("Page: admin", [timed(server.owner, ("/admin", None)) for _ in sample])
    news = (_encode([Document(url=f"{post.url}#new", text=post.text)]) for post in sample)
    tell("REST: one write", [timed(server.owner, ("/v1/documents", one)) for one in news])
    for work, request in huge_requests().items():
        with watched(work, psutil.Process(server.process.pid)):
            timed(server.owner, request)
    with watched("OAI-PMH: every record", psutil.Process(server.process.pid)):
        harvest_oai(server.owner)


def harvest_oai(client: httpx.Client) -> None:
    arguments = {"metadataPrefix": "oai_dc"}
    while True:
        page = client.get("/oai", params={"verb": "ListRecords", **arguments}).raise_for_status()
        assert "<record>" in page.text, page.text
        if not (token := _TOKEN.search(page.text[-2000:])):
            return
        arguments = {"resumptionToken": html.unescape(token[1])}


def run(posts: Posts, scratch: Path) -> None:
    sheaf, posted = Sheaf(scratch / "data"), len(posts) * 9 // 10
    sample = posts.sample(50 * SAMPLES, posted)
    words = queries_from([post.text for post in sample])
    with sheaf.serve("up") as server:
        fill(sheaf, server, posts, posted, words)
        ask(server, sample[:SAMPLES])
        command("search, with a server", sheaf, "search", next(words))
        command("audit of the tenth", sheaf, "audit")
        command("backup", sheaf, "backup", scratch / "backup")
        command("reindex", sheaf, "reindex")
        command("hide a thread", sheaf, "hide", f"thread:{sample[1].id}")
        command("forget a post", sheaf, "forget", sample[2].url)
    command("--help", sheaf, "--help")
    command("search", sheaf, "search", next(words))
    command("search --facets --threads", sheaf, "search", next(words), "--facets", "--threads")
    command("export of all", sheaf, "export")
    command("export of all as Parquet", sheaf, "export", "--format", "parquet")
    command("count --by author", sheaf, "count", "--by", "author")
    command("forget --dry-run", sheaf, "forget", sample[0].url, "--dry-run")
    began = time.perf_counter()
    with sheaf.serve("up"):
        tell("Start until ready", [time.perf_counter() - began])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="JSON Lines from `sheaf export`")
    parser.add_argument("sizes", type=int, nargs="*", default=[100, 20_000])
    options = parser.parse_args()
    for size in options.sizes:
        print(f"{size:,} posts")
        with tempfile.TemporaryDirectory() as scratch:
            run(Posts(options.export, size), Path(scratch))


if __name__ == "__main__":
    main()
