"""Clients that write and record, while faults drawn from a seed hit the cluster."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.indexer_service.cluster.history import Call
from tests.indexer_service.cluster.rig import agreed_status
from tests.support.command import eventually

CLIENTS = 4
CONTESTED_IDS = 5
FAULTS = (
    "kill_replica",
    "pause_replica",
    "restart_broker",
    "restart_rendezvous",
    "cut_connections",
    "lose_answers",
)


class FaultTrial:
    def __init__(self, rig, replicas, broker, relay, seed):
        self.rig, self.replicas, self.broker, self.relay = rig, replicas, broker, relay
        self.seed, self.random = seed, random.Random(seed)
        self.history, self.retries = [], 0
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

    def kill_replica(self):
        victim = self.random.choice(self.replicas)
        victim.kill()
        self._await_calls(10)
        victim.start()
        victim.wait()

    def pause_replica(self):
        victim = self.random.choice(self.replicas)
        victim.pause()
        time.sleep(self.random.uniform(2, 4))
        victim.resume()

    def restart_broker(self):
        self.broker.kill()
        self.broker.start()
        self.broker.wait()

    def restart_rendezvous(self):
        self.rig.rendezvous.kill()
        self._await_calls(10)
        self.rig.rendezvous.start()

    def cut_connections(self):
        for _ in range(3):
            self.relay.cut()
            self._await_calls(5)

    def lose_answers(self):
        """Kafka takes the writes, and no replica hears of it."""
        self.relay.loses_answers = True
        time.sleep(self.random.uniform(0.5, 2))
        self.relay.cut()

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
        self.status = agreed_status([replica.wait() for replica in self.replicas])
        ids = {call.id for call in self.history}
        for replica in self.replicas:
            for id in ids:
                now, found = time.monotonic(), self._read(replica, id)
                self.history.append(Call(replica.url, "read", id, found, 200, now, now))
