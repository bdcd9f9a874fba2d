"""From a kick to a searchable post, with the default delay.

python -m benchmarks.kicks
"""

import tempfile
import time
from statistics import median, quantiles

from tests.support.archive import Archive
from tests.support.command import Sheaf, eventually
from tests.support.host import Host

KICKS = 20


def seconds_until_searchable(server, archive, posts, context=True):
    """Until the kicked post is, or without a context until all are."""
    before = server.total("fresh")
    new = [archive.post(f"fresh word{len(archive.posts)}x") for _ in range(posts)]
    archive.publish()
    started = time.perf_counter()
    body = {"message_id": new[-1].message_id} if context else {}
    server.owner.post("/v1/tasks/keepers/kick", json=body).raise_for_status()
    eventually(
        lambda: server.total(new[-1].text) if context else server.total("fresh") == before + posts,
        300,
    )
    return time.perf_counter() - started


def scene(name, *, kicks=1, posts=1, latency=0.0, backfill=False, future=False, context=True):
    with tempfile.TemporaryDirectory() as data, Host() as host:
        archive, sheaf = Archive(host).fill(24, 20), Sheaf(data)
        if future:
            archive.post(at="2099-01-01T00:00")
        sheaf.harvest(archive.publish().url, *(["--since", "2016-12"] if backfill else []))
        host.latency = latency
        with sheaf.serve("up", "keepers", "--delay", 1) as server:
            time.sleep(5)
            times = []
            for _ in range(kicks):
                times.append(seconds_until_searchable(server, archive, posts, context))
                time.sleep(1)
    p95 = f", p95 {quantiles(times, n=20, method='inclusive')[-1]:.2f} s" if kicks > 1 else ""
    print(f"{name}: {median(times):.2f} s{p95}", flush=True)


if __name__ == "__main__":
    scene(f"One post ({KICKS} kicks)", kicks=KICKS)
    hard = {"posts": 100, "latency": 0.2, "backfill": True, "future": True}
    name = "100 posts waiting, 200 ms an answer, during a backfill, a future volume on top"
    scene(f"{name}: the kicked post", **hard)
    scene(f"{name}: all 100, kicked without a context", context=False, **hard)
