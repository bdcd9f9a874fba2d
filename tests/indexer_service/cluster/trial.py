"""Clients that write and record, while faults drawn from a seed hit the cluster."""

import asyncio
import json
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
from aiokafka.errors import KafkaError

from tests.indexer_service.cluster.history import Call
from tests.support.command import eventually

CLIENTS = 4
CONTESTED_IDS = 5
FAULTS = (
    "kill_feeder",
    "pause_replica",
    "kill_broker",
    "kill_opensearch_node",
    "kill_rendezvous",
    "cut_connections",
    "lose_answers",
)
MORE_FAULTS = ("kill_replica", "pause_feeder", "kill_scheduler", "pause_scheduler")


@dataclass
class TrialParts:
    replicas: list
    brokers: list = ()
    nodes: list = ()
    """Of OpenSearch."""
    schedulers: list = ()
    rendezvous: list = ()


class FaultTrial:
    """Each fault lasts until the clients have got on without its victim.

    Unless it `revives` them, the servers that take long to start stay dead: so each dies once.
    """

    def __init__(self, parts, seed, revives=False):
        self.parts, self.replicas, self._revives = parts, parts.replicas, revives
        self.seed, self.random = seed, random.Random(seed)
        self.history, self.retries = [], 0
        self.outages = defaultdict(list)
        """By fault, the seconds until the others had taken over."""
        self._over = threading.Event()

    def run(self, faults, calls_between=25):
        """Gives the history, which ends with a read of every id on every replica."""
        with ThreadPoolExecutor(CLIENTS) as pool:
            self._clients = [pool.submit(self._client, f"c{n}") for n in range(CLIENTS)]
            try:
                for fault in self.random.sample(faults, len(faults)):
                    self._await_calls(calls_between)
                    getattr(self, fault)()
                self._await_calls(calls_between)
            finally:
                self._over.set()
        for client in self._clients:
            client.result()
        self._read_everything()
        return self.history

    def kill_replica(self, victim=None):
        victim = victim or self.random.choice(self.replicas)
        with self._outage("feeder" if victim is self._feeder() else "replica"):
            victim.kill()
        victim.start()
        victim.wait()

    def kill_feeder(self):
        self.kill_replica(self._feeder())

    def pause_replica(self):
        victim = self.random.choice(self.replicas)
        victim.pause()
        time.sleep(self.random.uniform(2, 4))
        victim.resume()

    def pause_feeder(self):
        victim = self._feeder()
        with self._outage("hung feeder"):
            victim.pause()
        victim.resume()

    def kill_broker(self):
        """The leader of the topic, or when they are revived, sometimes another."""
        brokers = self.parts.brokers
        leader = brokers[self._partition()["leader"]]
        victim = self.random.choice([leader, leader, *brokers]) if self._revives else leader
        with self._outage("leading broker" if victim is leader else "broker"):
            victim.kill()
        if self._revives:
            victim.start()
            victim.wait()
            eventually(lambda: len(self._partition()["isr"]) == 3, 120)

    def kill_opensearch_node(self):
        """Of only two nodes one has the vote, and nothing can be written until that one is back."""
        nodes = self.parts.nodes
        state = nodes[0].http.get("/_cluster/state/metadata,nodes").json()
        voters = state["metadata"]["cluster_coordination"]["last_committed_config"]
        needed = state["nodes"][voters[0]]["name"] if len(voters) == 1 else None
        victim = self.random.choice([n for n in nodes if self._revives or n.name != needed])
        self._await_green()
        with self._outage("sole voter, restarted" if victim.name == needed else "OpenSearch node"):
            victim.kill()
            if victim.name == needed:
                victim.start()
        if self._revives and victim.name != needed:
            victim.start()

    def kill_scheduler(self):
        victim = self._leading_scheduler()
        victim.kill()
        if self._revives:
            self._await_other_scheduler(victim, "scheduler")
            victim.start()
            victim.wait()

    def pause_scheduler(self):
        victim = self._leading_scheduler()
        victim.pause()
        self._await_other_scheduler(victim, "hung scheduler")
        victim.resume()

    def kill_rendezvous(self):
        victim = self.random.choice(self.parts.rendezvous)
        with self._outage("rendezvous"):
            victim.kill()
        victim.start()
        victim.wait()

    def cut_connections(self):
        for _ in range(3):
            for broker in self.parts.brokers:
                broker.relay.cut()
            self._await_calls(5)

    def lose_answers(self):
        """Kafka takes the writes, and no replica hears of it."""
        relay = self.parts.brokers[self._partition()["leader"]].relay
        relay.loses_answers = True
        time.sleep(self.random.uniform(0.5, 2))
        relay.cut()

    @contextmanager
    def _outage(self, name):
        """Ends with the answer to a write that began after the fault."""
        began = time.monotonic()
        yield
        dice, key = random.Random(self.random.random()), f"probe{len(self.history)}"
        self._write(dice, key, key, None)
        self.outages[name].append(round(time.monotonic() - began, 1))
        self._await_calls(10)

    def _feeder(self):
        return max(self.replicas, key=lambda one: _last_said(one, "feeds the search index"))

    def _leading_scheduler(self):
        return max(self.parts.schedulers, key=lambda one: _last_said(one, "leads the group"))

    def _await_other_scheduler(self, victim, name):
        began = time.monotonic()
        eventually(lambda: self._leading_scheduler() is not victim, 60)
        self.outages[name].append(round(time.monotonic() - began, 1))

    def _partition(self):
        alive = next(one for one in self.parts.brokers if one.process.poll() is None)

        def led():
            with suppress(KafkaError, TimeoutError):
                [topic] = asyncio.run(alive.admin("describe_topics", ["INDEXADOR"]))
                return topic["partitions"][0]["leader"] >= 0 and topic["partitions"][0]

        return eventually(led, 90)

    def _await_green(self):
        path = f"/_cluster/health?wait_for_status=green&wait_for_nodes={len(self.parts.nodes)}"
        eventually(lambda: self.parts.nodes[0].http.get(path).is_success, 120)

    def _await_calls(self, count):
        goal = len(self.history) + count
        eventually(lambda: len(self.history) >= goal or any(c.done() for c in self._clients), 150)

    def _client(self, name):
        dice, number = random.Random(f"{self.seed}/{name}"), 0
        while not self._over.wait(dice.uniform(0, 0.15)):
            number += 1
            key = f"{name}n{number}"
            # An id that is written once shows a loss even if it happens long afterwards.
            id = key if dice.random() < 0.2 else f"id{dice.randrange(CONTESTED_IDS)}"
            url = f"http://example.org/{key}" if id == key or dice.random() < 0.5 else None
            start = time.monotonic()
            replica, status = self._write(random.Random(dice.random()), key, id, url)
            kind = "add" if url else "remove"
            self.history.append(Call(name, kind, id, url, status, start, time.monotonic()))
            try:
                found = self._read(replica, id, timeout=1.5)
            except httpx.HTTPError:
                continue
            # A replica may lag, but never behind a write that it has acknowledged itself.
            self.history.append(Call(name, "read", id, found, 200, start, time.monotonic()))

    def _write(self, dice, key, id, url):
        """Sends it to one replica after another until the outcome is known."""
        method, body = ("POST", {"url": url, "keywords": [id]}) if url else ("DELETE", None)
        deadline = time.monotonic() + 200
        while time.monotonic() < deadline:
            replica = dice.choice(self.replicas)
            try:
                status = replica.owner.request(
                    method,
                    f"/v1/indexador/{id}",
                    json=body,
                    headers={"Idempotency-Key": key},
                    timeout=1.5 + dice.expovariate(1),
                ).status_code
            except httpx.TransportError:
                status = 503
            is_lost_on_its_way_back = dice.random() < 0.15
            if status != 503 and not is_lost_on_its_way_back:
                return replica, status
            self.retries += 1
            time.sleep(0.1)
        raise AssertionError(f"No replica took {key}.")

    def _read(self, replica, id, timeout=60):
        response = replica.owner.get(f"/v1/indexador/procurar?pesquisa={id}", timeout=timeout)
        return " and ".join(response.raise_for_status().json()) or None

    def _read_everything(self):
        for replica in self.replicas:
            replica.wait()
        ids = {call.id for call in self.history}
        for number, replica in enumerate(self.replicas):
            # Promise 3: after a write of its own, the replica shows all earlier ones.
            eventually(
                lambda r=replica, n=number: (
                    r.owner.delete(f"/v1/indexador/end{n}").status_code == 404
                ),
                60,
            )
            for id in ids:
                now, found = time.monotonic(), self._read(replica, id)
                self.history.append(Call(replica.url, "read", id, found, 200, now, now))


def _last_said(member, words):
    """When a member that logs JSON last said this."""
    lines = [line for line in member.log.read_text().splitlines() if words in line]
    return json.loads(lines[-1])["time"] if lines else ""
