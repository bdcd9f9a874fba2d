"""1,000 tasks on 100 loopback hosts, of which one hangs and one is down, with the default delay.

python -m benchmarks.many_tasks [PERIOD_SECONDS] [PERIODS]
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from statistics import median

import psutil

from benchmarks.compare import resident_bytes
from sheaf.dates import timestamp
from tests.support.archive import Archive
from tests.support.command import Sheaf
from tests.support.host import Host


def main(period: int = 60, periods: int = 4) -> None:
    with ExitStack() as stack:
        sheaf = Sheaf(stack.enter_context(tempfile.TemporaryDirectory()))
        hanging, *hosts = [stack.enter_context(Host(f"127.0.1.{n}")) for n in range(1, 100)]
        hanging.latency = 3600
        urls = [
            Archive(host, f"list{n}").fill(1, 1).url
            for host in (hanging, *hosts)
            for n in range(10)
        ]
        urls += [f"http://127.0.1.100:1/pipermail/list{n}/" for n in range(10)]
        tables = (
            f'[tasks.t{n}]\naddress = "{url}"\nperiod = {period}\n' for n, url in enumerate(urls)
        )
        (sheaf.data / "sheaf.toml").write_text("".join(tables))
        server = stack.enter_context(sheaf.serve("up"))
        process, peak = psutil.Process(server.process.pid), 0
        for _ in range(period * periods):
            peak = max(peak, resident_bytes(process))
            time.sleep(1)
        starts: dict[str, list[int]] = {f"t{n}": [] for n in range(10, 990)}
        for run in reversed(server.owner.get("/v1/runs?limit=10000").json()):
            if run["status"] == "complete":
                starts[run["task"]].append(timestamp(run["started"]))
        # After its first run a task moves to its own phase, and from then on keeps the period.
        drift = [abs(b - a - period) for times in starts.values() for a, b in pairwise(times[1:])]
        step = min(b.time - a.time for host in hosts for a, b in pairwise(host.log))
        print(
            f"Complete runs for each task on a live host: at least {min(map(len, starts.values()))}"
        )
        print(f"Off their period by: median {median(drift)} s, worst {max(drift)} s")
        print(f"Least time between two requests to a host: {step:.3f} s")
        print(
            f"Peak memory: {peak / 2**20:.0f} MB; processor: {sum(process.cpu_times()[:2]):.0f} s"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
