"""A real Apache Kafka, started by the project's own script."""

import asyncio
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from indexer_service.cluster.kafka.topic import KAFKA_ERRORS, KafkaSettings, open_topic
from tests.indexer_service.cluster.relay import Relay
from tests.support.command import eventually, kept_port
from tests.support.needs import need

SCRIPT = Path(__file__).parents[3] / "scripts" / "kafka"


class Broker:
    def __init__(self, folder, *settings, port=None, cluster=""):
        cache = Path(os.environ.get("KAFKA_CACHE", SCRIPT.parents[1] / ".cache" / "kafka"))
        fetched = any(cache.glob("*/kafka_*.jar"))
        need(fetched and shutil.which("java"), "install Java 17 and run scripts/kafka --fetch")
        self.folder, self.port, self.controller = Path(folder), port or kept_port(), kept_port()
        self._cluster = cluster
        self.address = f"127.0.0.1:{self.port}"
        # A broker that was killed may register again once its session has run out.
        self.settings = [
            "broker.session.timeout.ms=3000",
            "broker.heartbeat.interval.ms=500",
            *settings,
        ]

    def __enter__(self):
        self.start()
        try:
            self.wait()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "output").open("a") as output:
            self.process = subprocess.Popen(
                [SCRIPT, str(self.port), self.folder, *self.settings],
                env={
                    **os.environ,
                    "CONTROLLER_PORT": str(self.controller),
                    "KAFKA_CLUSTER_ID": self._cluster,
                },
                stdout=output,
                stderr=output,
            )

    def wait(self):
        def listens():
            assert self.process.poll() is None, (self.folder / "output").read_text()
            with socket.socket() as sock:
                return sock.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(listens, 150)

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def admin(self, method, *arguments):
        client = AIOKafkaAdminClient(bootstrap_servers=self.address)
        await client.start()
        try:
            return await getattr(client, method)(*arguments)
        finally:
            await client.close()

    async def settings_of(self, topic):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        (answer,) = await self.admin("describe_configs", [resource])
        return {entry[0]: entry[1] for entry in answer.resources[0][4]}

    async def drop_before(self, topic, offset):
        await self.admin("delete_records", {TopicPartition(topic, 0): RecordsToDelete(offset)})

    async def produce(self, topic, value):
        async with AIOKafkaProducer(bootstrap_servers=self.address) as producer:
            await producer.send_and_wait(topic, value)

    async def delete(self, topic):
        await self.admin("delete_topics", [topic])
        while topic in await self.admin("list_topics"):
            await asyncio.sleep(0.05)

    async def keep_only(self, topic, count):
        """What clients see of a broker that has lost its tail."""
        kafka = KafkaSettings(self.address, topic)
        async with open_topic(kafka, create=False) as old:
            records = (await old.read(0))[:count]
        await self.delete(topic)
        while records:
            try:
                async with open_topic(kafka, create=True) as new:
                    while records:
                        await new.write(records[0].log, [records[0].value])
                        del records[0]
            except KAFKA_ERRORS:
                await asyncio.sleep(0.05)


@contextmanager
def three_brokers(folder):
    """One Kafka cluster. Each broker is a controller too, and is reached through its `relay`."""
    brokers = [Broker(Path(folder, str(n)), cluster="ThreeBrokersOfOneTestA") for n in range(3)]
    voters = ",".join(f"{n}@127.0.0.1:{one.controller}" for n, one in enumerate(brokers))
    with ExitStack() as stack:
        for number, broker in enumerate(brokers):
            broker.relay = stack.enter_context(Relay(broker.port))
            broker.settings += [
                f"node.id={number}",
                f"controller.quorum.voters={voters}",
                f"advertised.listeners=PLAINTEXT://127.0.0.1:{broker.relay.port}",
            ]
            broker.start()
            stack.callback(broker.kill)
        for broker in brokers:
            broker.wait()
        described = partial(brokers[0].admin, "describe_cluster")
        eventually(lambda: len(asyncio.run(described())["brokers"]) == 3, 60)
        yield brokers
