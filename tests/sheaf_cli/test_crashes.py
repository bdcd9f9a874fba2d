"""kill -9 at seeded random points. CRASHES sets their number."""

import os
import random
import threading
import time
from contextlib import suppress
from itertools import count

import httpx
import pytest

from harvester.sync.results import RunOptions
from indexer_service.events import PutDocument
from indexer_service.index import perform
from indexer_service.search.model import SearchRequest
from sheaf.document import Document
from sheaf_cli.backup import container
from tests.support.command import eventually
from tests.support.harvester_fixture import HarvesterFixture

CRASHES = int(os.environ.get("CRASHES", 8))
BALLAST = 3000


class Crashes:
    def __init__(self, sheaf, archive):
        self.sheaf, self.archive = sheaf, archive
        self.random = random.Random(2027)
        self.acknowledged = {f"ballast{n}": "0" for n in range(BALLAST)}
        self.versions = count(1)
        self.hits = 0
        with HarvesterFixture(sheaf.data) as harvester:
            harvester.task(archive.fill(6, 20).url)
            text = "ballast keeps each reindex and backup busy " * 20
            puts = [
                PutDocument(Document(id=id, url="u", title="0", text=text))
                for id in self.acknowledged
            ]
            harvester.do(perform(harvester.index, puts))

    def kill(self, *command, once, within):
        with self.sheaf.start(*command) as process:
            eventually(lambda: once() or process.poll() is not None, 120)
            time.sleep(self.random.uniform(0, within))
            self.hits += process.poll() is None
            process.kill()
            assert process.wait() in (0, -9), process.stderr.read()

    def harvesting(self):
        for _ in range(10):
            self.archive.post()
        self.random.choice(self.archive.posts).text += " edited"
        if self.random.random() < 0.3:
            self.archive.rebuild(self.random.randrange(1, 9))
        log = self.archive.publish().host.log
        point = len(log) + self.random.randrange(1, len(self.archive.posts))
        self.kill("harvest", "keepers", "--full", once=lambda: len(log) >= point, within=0.02)

    def committing(self):
        def write():
            with suppress(httpx.TransportError):
                while True:
                    version = str(next(self.versions))
                    ids = [f"ballast{int(version) * n % BALLAST}" for n in range(1, 30)]
                    server.add(
                        *({"id": id, "url": "u", "title": version, "text": "ballast"} for id in ids)
                    )
                    self.acknowledged |= dict.fromkeys(ids, version)

        with self.sheaf.serve("indexer", "--multicast", "off") as server:
            writer = threading.Thread(target=write)
            writer.start()
            time.sleep(self.random.uniform(0.05, 0.4))
            server.process.kill()
            writer.join()
            self.hits += 1

    def reindexing(self):
        folder = self.sheaf.data / "index"
        started = time.time()

        def has_begun():
            with suppress(FileNotFoundError):
                return any(
                    one.is_dir() and one.stat().st_mtime > started for one in folder.iterdir()
                )

        self.kill("reindex", once=has_begun, within=0.3)

    def backing_up(self):
        file, stage = self.sheaf.data / "sheaf.backup", self.sheaf.data / "staging/files"
        started = time.time()

        def has_begun():
            with suppress(FileNotFoundError):
                return stage.stat().st_mtime > started

        self.kill("backup", file, once=has_begun, within=0.03)
        if file.exists():
            container.verify(file)

    def check(self):
        with HarvesterFixture(self.sheaf.data) as harvester:
            documents = harvester.documents()
            assert len(documents) == harvester.status().documents
            assert harvester.do(harvester.index.search(SearchRequest(q="ballast"))).total == BALLAST
        for id, version in self.acknowledged.items():
            assert int(documents[id].title) >= int(version)


@pytest.mark.timeout(300 + 30 * CRASHES)
def test_no_acknowledged_write_is_lost_and_no_repair_is_needed(sheaf, archive, tmp_path):
    crashes = Crashes(sheaf, archive)
    activities = [crashes.harvesting, crashes.committing, crashes.reindexing, crashes.backing_up]
    for number in range(CRASHES):
        activities[number % len(activities)]()
        crashes.check()
    print(f"{crashes.hits} of {CRASHES} kills met a live process")
    sheaf.run("backup", tmp_path / "last.backup")
    with (
        HarvesterFixture(sheaf.data) as harvester,
        HarvesterFixture(tmp_path / "undisturbed") as undisturbed,
    ):
        assert harvester.harvest("keepers", RunOptions(full=True)).status == "complete"
        undisturbed.harvest(archive.url)
        assert harvester.documents("source:keepers") == undisturbed.documents()
