"""What originals cost a Pipermail crawl, and how fast they are parsed again. Needs nginx.

CORPORA=folder python -m benchmarks.originals [LIST] [ROUNDS]
"""

import json
import resource
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.compare import alternate, measured, report, served
from tests.support.command import SHEAF
from tests.support.needs import unpack_corpus


def main(name: str = "twisted-web", rounds: str = "3") -> None:
    with tempfile.TemporaryDirectory() as root, served(unpack_corpus(name, Path(root))) as host:
        peaks, posts = {}, []

        def rate(what: str, data: Path, *arguments: object) -> float:
            before = _processor_seconds()
            usage = measured([SHEAF, *arguments, "--data", data, "--json"], check=False)
            peaks[what] = usage.megabytes
            posts.append(json.loads(usage.output)["total"])
            return posts[-1] / (_processor_seconds() - before)

        def crawl(originals: str) -> float:
            shutil.rmtree(data := Path(root, originals), ignore_errors=True)
            options = ["--delay", 0, "--no-preview", "--originals", originals]
            return rate(f"crawl, {originals}", data, "harvest", f"{host}/{name}/", *options)

        contenders = {
            "Crawl without originals": lambda: crawl("never"),
            "Crawl with originals": lambda: crawl("auto"),
            "Reparse": lambda: rate("reparse", Path(root, "auto"), "reparse", name),
        }
        report("Posts for each second of processor time", "", alternate(contenders, int(rounds)))
        used = sum(file.stat().st_blocks * 512 for file in Path(root, "auto/originals").iterdir())
        print(f"Originals on disk: {used / posts[-1]:.0f} bytes a post")
        print("Peak memory:", ", ".join(f"{what} {peak:.0f} MB" for what, peak in peaks.items()))


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main(*sys.argv[1:])
