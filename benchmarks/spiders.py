"""Each kind of source through the command line: a first run and a repeat, at two sizes.

python -m benchmarks.spiders [ITEMS] [KIND...]

The sources are the conformance suite's, with ITEMS and ten times as many. Times are the command's
CPU seconds, so that the source's server does not count. Growth is that of the time beyond a
source of one item: 10 is in step with the job.
"""

import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.catalogues import timed
from harvester.registry import spider_classes
from tests.conformance.sample import Sample, samples
from tests.support.command import SHEAF
from tests.support.host import Host
from tests.support.mail import mbox_of

NOISE = 0.3
"""Seconds. A smaller difference says nothing of growth."""


class Archives(Sample):
    """A host, which the conformance suite leaves out since it has no documents of its own."""

    kind = "host"
    is_local = True

    def publish(self) -> None:
        self.address = str(self.folder)
        starts = range(0, len(self.items), self.page_size)
        self.serve(
            {f"list-{at}/mail.mbox": mbox_of(self.items[at : at + self.page_size]) for at in starts}
        )


def runs(sample: type[Sample], size: int, count: int) -> list[float]:
    with tempfile.TemporaryDirectory() as name, Host() as host:
        (folder := Path(name, "source")).mkdir()
        source = sample(host, folder)
        source.page_size, source.id_step = 100, 1
        # Lines of IRC that are close in time would share a document.
        step = timedelta(hours=1) if source.kind == "irc" else timedelta(days=360) / size
        for number in range(size):
            at = datetime.fromisoformat("2015-01-01") + step * number
            source.add(at.isoformat(timespec="seconds"))
        source.publish()
        if source.kind == "folder" and count > 1:
            time.sleep(2.1)  # Files as fresh as these would be read once more.
        command = [SHEAF, "harvest", source.address, "--data", f"{name}/data", "--delay", 0]
        seconds = []
        for repeat in range(count):
            _, used, results = timed([*command, "--json", "--no-preview"])
            total, added = (sum(one[name] for one in results) for name in ("total", "added"))
            assert (total, added) == (size, 0 if repeat else size), results[-1]
            seconds.append(used)
        return seconds


def growth(start: float, small: float, large: float) -> str:
    return f"{(large - start) / (small - start):.1f}" if small - start > NOISE else "-"


def main(items: str = "100", *wanted: str) -> None:
    chosen = {one.kind: one for one in reversed([*samples(), Archives])}
    assert chosen.keys() >= spider_classes().keys()
    size = int(items)
    columns = "1 item", f"{size:,}", f"{size * 10:,}", "growth", "repeat", "repeat", "growth"
    print(f"{'':16}{''.join(f'{one:>9}' for one in columns)}")
    for kind in wanted or sorted(chosen):
        [start] = runs(chosen[kind], 1, 1)
        row = f"{kind:16}{start:9.2f}"
        for small, large in zip(*(runs(chosen[kind], size * n, 2) for n in (1, 10)), strict=True):
            row += f"{small:9.2f}{large:9.2f}{growth(start, small, large):>9}"
        print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
