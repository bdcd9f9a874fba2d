"""Alternates contenders on the same cores, and prints ratios with their spread."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

import psutil

from tests.support.command import free_port
from tests.support.proxy import nginx

T = TypeVar("T")


@dataclass
class Usage:
    seconds: float
    megabytes: float
    """The peak, summed over the process and its children."""
    output: str


def measured(command: Sequence[object], check: bool = True) -> Usage:
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - started
        assert not (check and process.returncode), f"{command} failed"
        output.seek(0)
        return Usage(seconds, peak / 2**20, output.read())


def resident_bytes(process: psutil.Process) -> int:
    try:
        return sum(one.memory_info().rss for one in (process, *process.children(recursive=True)))
    except psutil.Error:
        return 0


def alternate(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    figures: dict[str, list[T]] = {name: [] for name in contenders}
    for round in range(rounds):
        for name in list(contenders)[:: -1 if round % 2 else 1]:
            figures[name].append(contenders[name]())
    return figures


def report(work: str, unit: str, figures: Mapping[str, Sequence[float]]) -> None:
    """The first contender is Sheaf. Each ratio is its figure over a peer's in the same round."""
    (name, ours), *peers = figures.items()
    print(f"{work}\n  {name:34}{median(ours):12,.1f} {unit}", flush=True)
    for name, theirs in peers:
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        spread = f"ratio {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"  {name:34}{median(theirs):12,.1f} {unit}   {spread}", flush=True)


@contextmanager
def served(root: Path) -> Iterator[str]:
    """Serves a folder on loopback, at a cost that hardly counts. Gives its URL."""
    port = free_port()
    with nginx(f"server {{ listen 127.0.0.1:{port}; root {root}; }}", port):
        yield f"http://127.0.0.1:{port}"
