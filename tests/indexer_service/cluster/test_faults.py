"""FAULT_SEED and FAULT_ROUNDS make this a longer test. Each round has every fault once."""

import os
from pprint import pformat

import pytest

from tests.indexer_service.cluster.broker import Broker
from tests.indexer_service.cluster.history import Call, violations
from tests.indexer_service.cluster.relay import Relay
from tests.indexer_service.cluster.rig import ClusterRig
from tests.indexer_service.cluster.trial import FAULTS, FaultTrial
from tests.support.command import free_port

SEED = int(os.environ.get("FAULT_SEED", 1))
ROUNDS = int(os.environ.get("FAULT_ROUNDS", 1))


@pytest.fixture(scope="module")
def relayed_broker(tmp_path_factory):
    port = free_port()
    with Relay(port) as relay:
        advertised = f"advertised.listeners=PLAINTEXT://127.0.0.1:{relay.port}"
        with Broker(tmp_path_factory.mktemp("kafka"), advertised, port=port) as broker:
            yield broker, relay


@pytest.mark.timeout(600 * ROUNDS)
def test_every_answer_fits_one_order_whatever_fails(relayed_broker, tmp_path):
    broker, relay = relayed_broker
    with ClusterRig(tmp_path) as rig:
        rig.start_rendezvous("--lease", 3)
        replicas = [rig.start("indexer", "--kafka", broker.address) for _ in range(3)]
        rig.await_listed(*replicas)
        trial = FaultTrial(rig, replicas, broker, relay, SEED)
        history = trial.run(FAULTS * ROUNDS)
        print(f"seed {SEED}: {len(history)} calls, {trial.retries} retries, {trial.status}")
        assert not (found := violations(history)), pformat(found)
        assert {call.status for call in history} == {200, 204, 404, 409}
        rig.await_listed(*replicas)


@pytest.mark.parametrize("bug", ["forgetful", "presumptuous"])
def test_a_planted_bug_is_caught(relayed_broker, tmp_path, bug):
    broker, relay = relayed_broker
    with ClusterRig(tmp_path) as rig:
        replica = rig.start("indexer", "--kafka", broker.address, "--topic", bug, bug=bug).wait()
        history = FaultTrial(rig, [replica], broker, relay, SEED).run([], calls_between=200)
        assert violations(history)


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
