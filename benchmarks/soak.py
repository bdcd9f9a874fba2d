"""Harvests, kicks and searches against one server, whose memory and file handles must stay flat.

python -m benchmarks.soak [MINUTES]
"""

import random
import sys
import tempfile
import time
from collections import Counter
from statistics import median

import psutil

from benchmarks.compare import resident_bytes
from tests.support.archive import Archive
from tests.support.command import Sheaf
from tests.support.host import Host

PARTS = 6


def main(minutes: float = 30) -> None:
    draw, statuses, samples = random.Random(1), Counter(), []
    with tempfile.TemporaryDirectory() as data, Host() as host:
        archives = [Archive(host, f"list{number}").fill(6, 30) for number in range(4)]
        options = ["--delay", 0.02, "--period", "20s", "--full-period", "2m"]
        with Sheaf(data).serve("up", *(one.url for one in archives), *options) as server:
            process, end = psutil.Process(server.process.pid), time.monotonic() + minutes * 60
            time.sleep(5)
            while time.monotonic() < end:
                # One post comes and one goes, so that the index itself does not grow.
                archive = draw.choice(archives)
                post = archive.post()
                archive.posts.pop(-draw.randrange(2, 30))
                archive.publish()
                kick = {"message_id": post.message_id}
                statuses[
                    server.owner.post(f"/v1/tasks/{archive.name}/kick", json=kick).status_code
                ] += 1
                for path in [
                    "/v1/search?facets=true&q=",
                    "/?q=",
                    "/v1/indexador/procurar?pesquisa=",
                ] * 5:
                    word = draw.choice(["lantern", f"marker{draw.randrange(999)}"])
                    statuses[server.anonymous.get(path + word).status_code] += 1
                host.log.clear()
                samples.append((resident_bytes(process) / 2**20, process.num_fds()))
                time.sleep(1)
            runs = Counter(run["status"] for run in server.owner.get("/v1/runs?limit=200").json())
    print(f"Answers: {dict(statuses)}; the last runs: {dict(runs)}")
    for part in range(PARTS):
        megabytes, handles = zip(
            *samples[part * len(samples) // PARTS : (part + 1) * len(samples) // PARTS], strict=True
        )
        print(f"Part {part + 1}: median {median(megabytes):.0f} MB, {median(handles):.0f} handles")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
