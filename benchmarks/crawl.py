"""From a Pipermail URL to searchable, beside other crawlers. Needs nginx, wget and omindex.

CORPORA=folder python -m benchmarks.crawl [LIST] [ROUNDS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.compare import alternate, measured, report, served
from tests.support.command import SHEAF
from tests.support.needs import unpack_corpus

PEERS = Path(__file__).with_name("peers")
PERCEVAL = Path(".cache/perceval")


def main(name: str = "twisted-python", rounds: str = "3") -> None:
    if not (PERCEVAL / "bin/perceval").exists():
        subprocess.run([sys.executable, "-m", "venv", PERCEVAL], check=True)
        subprocess.run([PERCEVAL / "bin/pip", "install", "--quiet", "perceval"], check=True)
    with tempfile.TemporaryDirectory() as root, served(unpack_corpus(name, Path(root))) as host:
        url, peaks = f"{host}/{name}/", []

        def sheaf(option: str) -> float:
            with tempfile.TemporaryDirectory() as data:
                usage = measured(
                    [SHEAF, "harvest", url, "--delay", 0, "--data", data, "--json", option]
                )
            peaks.append(usage.megabytes)
            return json.loads(usage.output)["added"] / usage.seconds

        def scrapy() -> float:
            usage = measured([sys.executable, PEERS / "stock_scrapy.py", url])
            return int(usage.output) / usage.seconds

        def wget_and_omindex() -> float:
            with tempfile.TemporaryDirectory() as folder:
                wanted = r"/(thread|[0-9]+)\.html$"
                options = ["-q", "-r", "-l2", "-np", "-erobots=off", "--accept-regex", wanted]
                seconds = measured(["wget", *options, "-P", f"{folder}/pages", url], False).seconds
                seconds += measured(
                    ["omindex", "--db", f"{folder}/db", "--url", "/", f"{folder}/pages"]
                ).seconds
                return len(list(Path(folder).rglob("[0-9]*.html"))) / seconds

        def perceval() -> float:
            with tempfile.TemporaryDirectory() as folder:
                usage = measured(
                    [PERCEVAL / "bin/python", PEERS / "perceval_pipermail.py", url, folder]
                )
            return int(usage.output) / usage.seconds

        pages = {
            "Sheaf": lambda: sheaf("--no-preview"),
            "Scrapy with Beautiful Soup, no index": scrapy,
            "wget, then omindex": wget_and_omindex,
        }
        report("Page crawl to searchable", "posts/s", alternate(pages, int(rounds)))
        files = {"Sheaf": lambda: sheaf("--preview-only"), "Perceval, no index": perceval}
        report("Text files to searchable", "posts/s", alternate(files, int(rounds)))
        print(f"Sheaf's peak memory, with its parsing process: {max(peaks):.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
