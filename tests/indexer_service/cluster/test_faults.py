"""FAULT_SEED, FAULT_ROUNDS and FAULT_WITNESSES make this a longer test: see docs/cluster.md."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import cycle, pairwise
from pathlib import Path
from pprint import pformat

import httpx
import pytest

from tests.indexer_service.cluster.broker import three_brokers
from tests.indexer_service.cluster.history import Call, violations
from tests.indexer_service.cluster.rig import ClusterRig, agreed_status
from tests.indexer_service.cluster.trial import FAULTS, MORE_FAULTS, FaultTrial, TrialParts
from tests.support.command import eventually
from tests.support.opensearch import opensearch_cluster

SEED = int(os.environ.get("FAULT_SEED", 1))
ROUNDS = int(os.environ.get("FAULT_ROUNDS", 0))
WITNESSES = int(os.environ.get("FAULT_WITNESSES", 0))
DELAY = 0.3
EARLY = 4
"""Posts that are harvested before the first fault."""


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with three_brokers(tmp_path_factory.mktemp("kafka")) as brokers:
        yield brokers


@pytest.mark.parametrize("bug", ["forgetful", "presumptuous"])
def test_a_planted_bug_is_caught(brokers, tmp_path, bug):
    with ClusterRig(tmp_path) as rig:
        replica = rig.start("indexer", "--kafka", servers_of(brokers), "--topic", bug, bug=bug)
        history = FaultTrial(TrialParts([replica.wait()]), SEED).run([], calls_between=200)
        assert violations(history)


@pytest.mark.timeout(600 * (ROUNDS + 1))
def test_every_answer_fits_one_order_whatever_fails(brokers, archive, tmp_path):
    with opensearch_cluster(witnesses=WITNESSES) as nodes, ClusterRig(tmp_path) as rig:
        rendezvous = [rig.start_rendezvous("--lease", 3) for _ in range(2)]
        member = ["--rendezvous", ",".join(one.url for one in rendezvous), "--log-json"]
        for node in nodes:
            node.wait()
        engine = ["--opensearch", f"{nodes[0].url},{nodes[1].url}", "--opensearch-shards", 2]
        indexer = ["indexer", "--kafka", servers_of(brokers), *engine, *member]
        replicas = [rig.start(*indexer) for _ in range(3)]
        rig.await_listed(*replicas)
        schedulers = [rig.start("scheduler", "--failover", "all", *member) for _ in range(2)]
        parts = TrialParts(replicas, brokers, nodes, [one.wait() for one in schedulers], rendezvous)
        trial = FaultTrial(parts, SEED, revives=bool(ROUNDS))
        with harvesting(archive, schedulers, replicas):
            if not ROUNDS:  # The other faults fill the time that the takeover needs.
                trial.kill_scheduler()
            history = trial.run((FAULTS + MORE_FAULTS) * ROUNDS or FAULTS, 25 if ROUNDS else 10)
        status = agreed_status(replicas)
        print(f"seed {SEED}: {len(history)} calls, {trial.retries} retries, {status}")
        print("Seconds until the others had taken over:", pformat(dict(trial.outages)))
        assert not (found := violations(history)), pformat(found)
        assert {call.status for call in history} == {200, 204, 404, 409}
        rig.await_listed(*replicas)

        alive = next(node for node in nodes if node.process.poll() is None)
        assert len(alive.indexes("sheaf")) == 2  # With the control index.
        visits = archive.host.log
        assert min(after.time - one.time for one, after in pairwise(visits)) >= DELAY
        pages = Counter(v.path for v in visits if archive.host.url + v.path in archive.urls)
        print(f"{len(pages)} posts took {pages.total()} requests")
        assert {pages[archive.root + post.path] for post in archive.posts[:EARLY]} == {1}


def servers_of(brokers):
    return ",".join(broker.address for broker in brokers)


def knows_early_posts(scheduler):
    """Reads a copy of its manifest, which a standby may replace at any moment."""
    with tempfile.TemporaryDirectory() as folder, suppress(OSError, sqlite3.Error):
        for path in scheduler.sheaf.data.glob("harvest/manifests/*"):
            shutil.copy(path, folder)
        for path in Path(folder).glob("*.db"):
            with closing(sqlite3.connect(path)) as manifest:
                read = "SELECT count(*) FROM items WHERE hash IS NOT NULL AND due IS NULL"
                return manifest.execute(read).fetchone() == (EARLY,)
    return False


@contextmanager
def harvesting(archive, schedulers, replicas):
    """The archive grows and is harvested meanwhile. At the end every replica has all its posts."""
    over, turns = threading.Event(), cycle(schedulers)

    def asked(path, **fields):
        with suppress(httpx.TransportError):
            return next(turns).owner.post(path, json=fields, timeout=5).status_code < 500

    def grow():
        while not over.wait(3):
            archive.post()
            archive.publish()
            asked("/v1/tasks/keepers/runs")

    def is_whole():
        return all(set(replica.find("lantern")) == archive.urls for replica in replicas)

    archive.fill(months=1, each=EARLY)
    eventually(lambda: asked("/v1/tasks", address=archive.url, delay=DELAY), 60)
    eventually(is_whole, 90)
    eventually(lambda: all(map(knows_early_posts, schedulers)), 90)
    with ThreadPoolExecutor(1) as pool:
        growing = pool.submit(grow)
        try:
            yield
        finally:
            over.set()
        growing.result()
    eventually(lambda: asked("/v1/tasks/keepers/runs"), 60)
    eventually(is_whole, 90)


def calls(*lines):
    """Each line is: client, kind, url, status, start, end."""
    return [
        Call(client, kind, "id", None if url == "-" else url, int(status), int(start), int(end))
        for client, kind, url, status, start, end in map(str.split, lines)
    ]


@pytest.mark.parametrize(
    "history",
    [
        calls("a add x 204 0 1", "b read - 200 2 3"),
        calls("a add x 204 0 3", "b add y 204 1 2"),
        calls("a add x 409 0 1"),
        calls("a add x 204 0 1", "b remove - 204 2 3", "b read x 200 4 5"),
        calls("a remove - 204 0 1", "b add x 204 2 3"),
        calls("a add x 204 0 1", "a read - 200 0 2"),
    ],
    ids=[
        "lost",
        "two winners",
        "no winner",
        "applied again",
        "from the future",
        "own write unseen",
    ],
)
def test_the_checker_refuses(history):
    assert violations(history)


def test_the_checker_allows_either_order_of_overlapping_calls():
    for status, found in ((204, "-"), (404, "x")):
        history = calls("a add x 204 0 3", f"b remove - {status} 1 2", f"c read {found} 200 4 5")
        assert not violations(history)
