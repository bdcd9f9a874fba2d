"""Loads posts of real length through Kafka into a sharded OpenSearch, and reports as it goes.

sheaf export > all.jsonl
python -m benchmarks.capacity all.jsonl [--documents 5000000] [--every 1000000]

Everything is kept in the temporary folder, which TMPDIR moves, and is deleted at the end.
"""

import argparse
import itertools
import os
import random
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

import msgspec
import psutil

from benchmarks.features import tell
from sheaf.document import Document
from tests.indexer_service.cluster.broker import Broker
from tests.indexer_service.cluster.rig import ClusterMember, ClusterRig
from tests.support.opensearch import OpenSearch, running_opensearch

REQUEST = 5000
AT_ONCE = 2
SECONDS_EACH, LEAST_TIMES = 5, 5
SPARE_DISK = 5 * 10**9
_NEIGHBOURS = 200


def posts(real: list[Document]) -> Iterator[Document]:
    """Each joins halves of two real posts of like length. Threads have four, in 100 lists."""
    chance, real = random.Random(0), sorted(real, key=lambda one: len(one.text))
    for thread in itertools.count(0, 4):
        title, began = chance.choice(real).title, chance.randrange(9 * 10**8, 17 * 10**8)
        for number in range(thread, thread + 4):
            one = real[place := chance.randrange(len(real))]
            other = real[max(0, place - chance.randrange(_NEIGHBOURS))].text
            # Its number is a word that no other post has, as real archives keep gaining words.
            text = f"{one.text[: len(one.text) // 2]} w{number:x} {other[len(other) // 2 :]}"
            yield Document(
                id=f"p{number:09}",
                url=f"https://lists.example.org/pipermail/list{thread // 4 % 100}/{number}.html",
                source=f"list{thread // 4 % 100}",
                title=f"Re: {title}" if number > thread else title,
                text=text,
                keywords=one.keywords,
                author=one.author,
                address=one.address,
                date=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began + number % 4 * 3600)),
                message_id=f"{number}@example.org",
                references=[f"{earlier}@example.org" for earlier in range(thread, number)],
            )


def send(replica: ClusterMember, body: bytes) -> None:
    """Write as a harvester does: again with the same key, until the outcome is known."""
    key = {"Idempotency-Key": uuid4().hex}
    for _ in range(30):
        answer = replica.owner.post("/v1/documents", content=body, headers=key, timeout=None)
        if answer.status_code != 503:
            break
        print(f"  503: {answer.json()['detail']}", flush=True)
        time.sleep(10)
    assert not answer.raise_for_status().json()["invalid"]


def load(replica: ClusterMember, stream: Iterator[Document], count: int) -> int:
    """Gives the bytes sent."""
    sent, sending = 0, []
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for start in range(0, count, REQUEST):
            if shutil.disk_usage(tempfile.gettempdir()).free < SPARE_DISK:
                raise SystemExit("The disk is nearly full.")
            batch = [*itertools.islice(stream, min(REQUEST, count - start))]
            body = msgspec.json.Encoder().encode_lines(batch)
            if len(sending) == AT_ONCE:
                sending.pop(0).result()
            sending.append(pool.submit(send, replica, body))
            sent += len(body)
    for request in sending:
        request.result()
    return sent


def usage(pid: int) -> tuple[float, int]:
    """The CPU seconds and resident bytes of a process with its children."""
    process = psutil.Process(pid)
    seconds, memory = sum(process.cpu_times()[:4]), process.memory_info().rss
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds, memory = seconds + sum(child.cpu_times()[:4]), memory + child.memory_info().rss
    return seconds, memory


def size_of(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # A merge has just deleted it.
            size += path.stat().st_blocks * 512
    return size


def latencies(replica: ClusterMember, words: list[str]) -> None:
    chance = random.Random(1)

    def two() -> str:
        start = chance.randrange(len(words) - 2)
        return " ".join(words[start : start + 2])

    def get(path: str, **params: object) -> None:
        replica.anonymous.get(path, params=params).raise_for_status()

    def write() -> None:
        word = uuid4().hex
        replica.add({"url": word, "text": word})
        assert replica.total(word) == 1

    search = partial(get, "/v1/search")
    works: dict[str, Callable[[], None]] = {
        "warming up": lambda: search(q=two()),
        "two words": lambda: search(q=two()),
        "a phrase": lambda: search(q=f'"{two()}"'),
        "two words in one list": lambda: search(q=f"{two()} source:list7"),
        "with facets and histogram": lambda: search(q=two(), facets=True, histogram=True),
        # The exclusion keeps the answer out of the caches.
        "everything, with facets": lambda: search(q=f"-{uuid4().hex}", facets=True, histogram=True),
        "a thread's page": lambda: get(f"/threads/p{chance.randrange(1000):09}"),
        "a write, until it is found": write,
    }
    for name, work in works.items():
        times: list[float] = []
        try:
            while sum(times) < SECONDS_EACH or len(times) < LEAST_TIMES:
                began = time.perf_counter()
                work()
                times.append(time.perf_counter() - began)
        except Exception as error:  # One that is too slow is a result, and must not end the run.
            print(f"  {name}: {str(error).splitlines()[0]}", flush=True)
        else:
            tell(name, times, f"  ({len(times)} times)")


def measure(
    options: argparse.Namespace, replicas: list[ClusterMember], broker: Broker, server: OpenSearch
) -> None:
    lines = msgspec.json.Decoder(Document).decode_lines(options.export.read_bytes())
    real = [one for one in lines if one.is_post]
    words = [word for one in real[::10] for word in re.findall(r"[a-z]{5,20}", one.text[:400])]
    print(f"Real posts have {sum(len(one.text) for one in real) / len(real):,.0f} characters.")
    parts = {
        "feeding replica": (replicas[0].process.pid, replicas[0].sheaf.data),
        "Kafka": (broker.process.pid, broker.folder / "logs"),
        "OpenSearch": (server.process.pid, server.folder / "data"),
    }
    if replicas[1:]:
        parts["other replica"] = replicas[1].process.pid, replicas[1].sheaf.data
    stream = posts(real)
    for done in range(0, options.documents, options.every):
        count = min(options.every, options.documents - done)
        before, began = {name: usage(pid)[0] for name, (pid, _) in parts.items()}, time.monotonic()
        sent, seconds = load(replicas[0], stream, count), time.monotonic() - began
        print(
            f"{done + count:,} posts. The last {count:,}, of {sent / count:,.0f} bytes each, took "
            f"{seconds:,.0f} s: {count / seconds:,.0f} a second. Load: {os.getloadavg()[0]:.1f}"
        )
        for name, (pid, folder) in parts.items():
            used, memory = usage(pid)
            print(
                f"  {name:16}{size_of(folder) / 1e6:10,.0f} MB of disk{memory / 1e6:8,.0f} MB "
                f"resident{(used - before[name]) / count * 1e6:8,.0f} µs of CPU a post"
            )
        [node] = server.http.get("/_nodes/stats/jvm,indices").json()["nodes"].values()
        print(
            f"  OpenSearch has {node['indices']['store']['size_in_bytes'] / 1e6:,.0f} MB of index, "
            f"{node['indices']['segments']['count']} segments and "
            f"{node['jvm']['mem']['heap_used_in_bytes'] / 1e6:,.0f} MB of heap in use",
            flush=True,
        )
        assert replicas[0].total("source:list0") == len(range(0, done + count, 400)) * 4
        latencies(replicas[-1], words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="JSON Lines from `sheaf export`")
    parser.add_argument("--documents", type=int, default=5_000_000)
    parser.add_argument("--every", type=int, default=1_000_000, help="report after so many")
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--replicas", type=int, choices=[1, 2], default=1)
    parser.add_argument("--heap", default="4g", help="OpenSearch's")
    options = parser.parse_args()
    if options.documents % 4 or options.every % 4:
        parser.error("--documents and --every are multiples of 4, the posts of a thread")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    os.environ.setdefault("KAFKA_JAVA_OPTIONS", "-Xmx512m")
    with (
        tempfile.TemporaryDirectory() as folder,
        running_opensearch(f"-Xms{options.heap} -Xmx{options.heap}") as server,
        Broker(Path(folder, "kafka"), "broker.session.timeout.ms=60000") as broker,
        ClusterRig(folder) as rig,
    ):
        engine = ["--opensearch", server.url, "--opensearch-shards", options.shards]
        start = partial(rig.start, "indexer", "--kafka", broker.address, *engine)
        replicas = [start().wait() for _ in range(options.replicas)]
        measure(options, replicas, broker, server)


if __name__ == "__main__":
    main()
