"""OAI-PMH against Sickle, and the check of an unchanged folder.

CORPORA=FOLDER python -m benchmarks.catalogues [oai] [folder], after .ci/setup/catalogues.sh
"""

import json
import re
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.compare import alternate, measured, report
from tests.harvester.spiders.catalogues.providers import oai_page
from tests.harvester.spiders.catalogues.servers import program
from tests.support.command import SHEAF
from tests.support.host import Host
from tests.support.needs import unpack_corpus

RECORDS, PAGE, FILES = 10_000, 100, 100_000


def timed(command: Sequence[object]) -> tuple[float, float, list[Any]]:
    """Seconds, seconds of CPU, and each line of JSON that it prints."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    usage = measured(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (
        usage.seconds,
        sum(after[:2]) - sum(before[:2]),
        [*map(json.loads, usage.output.splitlines())],
    )


def pages_from_corpus(folder: Path) -> list[bytes]:
    """Real records, repeated under new identifiers."""
    metadata = [
        match
        for path in sorted(unpack_corpus("oai-responses", folder).glob("responses/*/*.xml"))
        for match in re.findall(
            r"<metadata>\s*<oai_dc:dc[^>]+xmlns:xsi.*?</metadata>", path.read_text(), re.S
        )
        if "xmlns:dc=" in match and "xmlns:oai_dc=" in match
    ]
    pages = []
    for start in range(0, RECORDS, PAGE):
        records = "".join(
            f"<record><header><identifier>oai:example.org:{number}</identifier><datestamp>"
            f"2015-01-01</datestamp></header>{metadata[number % len(metadata)]}</record>"
            for number in range(start, start + PAGE)
        )
        token = len(pages) + 1 if start + PAGE < RECORDS else ""
        body = f"<ListRecords>{records}<resumptionToken>{token}</resumptionToken></ListRecords>"
        pages.append(oai_page(body).body.encode())
    return pages


def oai(scratch: Path, latency: float, rounds: int) -> None:
    pages = pages_from_corpus(scratch)
    cpu: dict[str, list[float]] = {"sheaf harvest": [], "Sickle": []}
    with Host() as host:
        host.etags, host.latency, url = False, latency, f"{host.url}/oai"
        host.pages["/oai"] = lambda visit: (
            pages[int(visit.query.get("resumptionToken", 0))]
            if visit.query.get("verb") == "ListRecords"
            else oai_page("<Identify/>")
        )

        def sheaf() -> float:
            data = tempfile.mkdtemp(dir=scratch)
            seconds, used, [result] = timed(
                [SHEAF, "harvest", url, "--data", data, "--delay", 0, "--json"]
            )
            assert result["added"] == RECORDS, result
            cpu["sheaf harvest"].append(RECORDS / used)
            return RECORDS / seconds

        def sickle() -> float:
            peer = Path(__file__).with_name("peers") / "sickle_harvest.py"
            seconds, used, [count] = timed([program("python"), "-P", peer, url])
            assert count == RECORDS
            cpu["Sickle"].append(RECORDS / used)
            return RECORDS / seconds

        rates = alternate({"sheaf harvest": sheaf, "Sickle": sickle}, rounds)
    report(f"{RECORDS:,} records, {latency * 1000:g} ms for each page", "records/s", rates)
    report("The same, by CPU time", "records/s", cpu)


def folder(scratch: Path) -> None:
    root = scratch / "library"
    for number in range(FILES):
        file = root / f"{number // 500}" / f"{number}.json"
        if number % 500 == 0:
            file.parent.mkdir(parents=True)
        article = {"doc_id": number, "title": f"Report {number}", "body": "Calm.", "tags": ["sea"]}
        file.write_text(json.dumps(article))
    time.sleep(2.1)  # Files as fresh as these would be read once more.
    print(f"A folder of {FILES:,} files")
    for work, news in (("first run", FILES), ("unchanged", 0), ("unchanged", 0), ("one new", 1)):
        if news == 1:
            (root / "new.md").write_text("# New")
        seconds, used, [result] = timed(
            [SHEAF, "harvest", root, "--data", scratch / "data", "--json"]
        )
        assert (result["added"], result["unchanged"]) == (news, FILES * (news < FILES)), result
        print(f"  {work:34}{seconds:12.1f} s   {used:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["oai", "folder"]
    with tempfile.TemporaryDirectory() as temporary:
        if "oai" in wanted:
            oai(Path(temporary), latency=0, rounds=3)
            oai(Path(temporary), latency=0.1, rounds=1)
        if "folder" in wanted:
            folder(Path(temporary))
