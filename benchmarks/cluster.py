"""Writes through Kafka, side by side with the embedded log.

python -m benchmarks.cluster [DOCUMENTS.jsonl]

Without a file from `sheaf export`, it makes up 20,000 posts.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from statistics import median, quantiles

import psutil

from tests.indexer_service.cluster.broker import SCRIPT, Broker
from tests.indexer_service.cluster.rig import ClusterMember, ClusterRig, agreed_status

SINGLE_WRITES = 100
REQUEST_BYTES = 16 * 2**20


def invented(count: int = 20_000) -> list[bytes]:
    dice = random.Random(1)
    words = ["".join(dice.choices("aeioulnrstdm", k=dice.randint(3, 9))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length: int) -> str:
        return " ".join(dice.choices(words, cum_weights=weights, k=length))

    posts = (
        {"url": f"http://example.org/{number}", "title": text(6), "text": text(250)}
        for number in range(count)
    )
    return [json.dumps(post).encode() + b"\n" for post in posts]


def cpu(member: ClusterMember) -> float:
    return sum(psutil.Process(member.process.pid).cpu_times()[:2])


def bulk_load(member: ClusterMember, lines: list[bytes]) -> tuple[float, float]:
    step = max(1, REQUEST_BYTES * len(lines) // sum(map(len, lines)))
    bodies = [b"".join(lines[start : start + step]) for start in range(0, len(lines), step)]
    began, used = time.perf_counter(), cpu(member)
    for body in bodies:
        member.owner.post("/v1/documents", content=body).raise_for_status()
    return time.perf_counter() - began, cpu(member) - used


def single_write(member: ClusterMember, word: str) -> float:
    """Milliseconds from sending an add to having found it."""
    began = time.perf_counter()
    member.owner.post(f"/v1/indexador/{word}", json={"url": word, "keywords": [word]})
    found = member.find(word)
    elapsed = time.perf_counter() - began
    assert found == [word]
    return 1000 * elapsed


def single_writes(label: str, members: dict[str, ClusterMember]) -> None:
    """In turns, so that whatever else the machine does slows each alike."""
    times: dict[str, list[float]] = {name: [] for name in members}
    used = {name: cpu(member) for name, member in members.items()}
    for number in range(SINGLE_WRITES):
        for name, member in members.items():
            times[name].append(single_write(member, f"{label.replace(' ', '')}{number}"))
            time.sleep(0.02)
    for name, taken in times.items():
        middle, slow = median(taken), quantiles(taken, n=20)[-1]
        each = 1000 * (cpu(members[name]) - used[name]) / SINGLE_WRITES
        print(
            f"write and find, {label}, {name}: median {middle:.1f} ms, p95 {slow:.1f} ms, "
            f"least {min(taken):.1f} ms (indexer's CPU {each:.1f} ms)"
        )


def catch_up(rig: ClusterRig, broker: Broker) -> tuple[ClusterMember, tuple[float, float]]:
    """From the start of the process."""
    began = time.perf_counter()
    member = rig.start("indexer", "--kafka", broker.address)
    while "Caught up" not in member.log.read_text():
        assert member.process.poll() is None, member.log.read_text()
        time.sleep(0.05)
    return member, (time.perf_counter() - began, cpu(member))


def measure(rig: ClusterRig, broker: Broker, lines: list[bytes]) -> None:
    embedded = rig.start("indexer").wait()
    first = rig.start("indexer", "--kafka", broker.address).wait()
    both = {"embedded": embedded, "Kafka": first}
    single_writes("empty index", both)
    loads = {f"bulk load, {name}": bulk_load(member, lines) for name, member in both.items()}
    second, loads["catch-up of a new replica"] = catch_up(rig, broker)
    assert agreed_status([first, second])["digest"] == embedded.status()["digest"]
    for name, (seconds, used) in loads.items():
        share = loads["bulk load, embedded"][0] / seconds
        print(
            f"{name}: {len(lines) / seconds:,.0f} documents/s, {share:.0%} of embedded "
            f"({seconds:.1f} s, indexer's CPU {used:.1f} s)"
        )
    second.kill()
    single_writes("full index", both)
    second.start()
    third, _ = catch_up(rig, broker)
    agreed_status([first, second.wait(), third])
    single_writes("full index on three replicas", {"Kafka": first})


def main() -> None:
    lines = Path(sys.argv[1]).read_bytes().splitlines(keepends=True) if sys.argv[1:] else invented()
    subprocess.run([SCRIPT, "--fetch"], check=True)
    load = psutil.getloadavg()[0]
    print(f"{len(lines):,} documents; {psutil.cpu_count()} cores, with a load of {load:.1f}")
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder, "kafka")) as broker,
        ClusterRig(folder) as rig,
    ):
        measure(rig, broker, lines)


if __name__ == "__main__":
    main()
