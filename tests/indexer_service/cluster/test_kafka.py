import asyncio
import json
import shutil
import signal
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trustme

from indexer_service.cluster import snapshot
from indexer_service.cluster.kafka import migration
from indexer_service.cluster.kafka.cursor import TopicDiverged
from indexer_service.cluster.kafka.log import open_kafka_log
from indexer_service.cluster.kafka.topic import KafkaSettings, topic_settings
from indexer_service.events import (
    AddDocument,
    AdmitReader,
    DescribeSource,
    ForgetMarks,
    PutDocument,
    ReaderAccount,
    SourceClaim,
    SourceRecord,
    TakeOverSource,
    WriteRequest,
)
from indexer_service.index import perform
from indexer_service.local import open_for_writing
from indexer_service.storage.erasure import author_mark
from sheaf.document import Document
from sheaf.errors import BadInput, Conflict, SheafError
from sheaf.folder import DataFolder
from sheaf_cli.options.cluster import KafkaOptions
from tests.indexer_service.cluster.broker import Broker
from tests.indexer_service.cluster.rig import ClusterRig, agreed_status
from tests.support.command import Sheaf, eventually, free_port

LEASE = 3
IDLE = 6
"""Seconds after which the broker closes a silent connection: by default, ten minutes."""
LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule required user_sheaf=secret;"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder, authority, secure = tmp_path_factory.mktemp("kafka"), trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    identity = authority.issue_cert("127.0.0.1")
    (folder / "broker.pem").write_bytes(pkcs8(identity) + identity.cert_chain_pems[0].bytes())
    broker = Broker(folder)
    broker.secure = f"127.0.0.1:{secure}"
    broker.settings += [
        f"listeners=PLAINTEXT://{broker.address},SASL_SSL://{broker.secure},"
        f"CONTROLLER://127.0.0.1:{broker.controller}",
        "sasl.enabled.mechanisms=PLAIN",
        f"connections.max.idle.ms={IDLE * 1000}",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={LOGIN}",
        "log.retention.check.interval.ms=1000",
        "log.initial.task.delay.ms=0",
        "log.segment.delete.delay.ms=0",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'broker.pem'}",
    ]
    with broker:
        yield broker


def pkcs8(identity):
    from cryptography.hazmat.primitives import serialization as s

    key = s.load_pem_private_key(identity.private_key_pem.bytes(), None)
    return key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())


@pytest.fixture(scope="module")
def cluster(broker, tmp_path_factory):
    with ClusterRig(tmp_path_factory.mktemp("cluster")) as rig:
        rig.start_rendezvous("--lease", LEASE)
        rig.replicas = [rig.start("indexer", "--kafka", broker.address) for _ in range(3)]
        rig.await_listed(*rig.replicas)
        yield rig


@pytest.fixture
def kafka(broker, tmp_path):
    return KafkaSettings(broker.address, tmp_path.name)


@asynccontextmanager
async def replica(folder, kafka):
    async with open_for_writing(DataFolder(folder), partial(open_kafka_log, kafka, None)) as index:
        await index.log.ready()
        yield index


async def put(index, *ids):
    for id in ids:
        await perform(index, [PutDocument(Document(id=id, url=f"http://example.org/{id}"))])


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 120))


def test_of_concurrent_adds_exactly_one_wins(cluster):
    def add(id, replica):
        body = {"url": replica.url, "keywords": [id]}
        return replica.owner.post(f"/v1/indexador/{id}", json=body).status_code

    with ThreadPoolExecutor(3) as pool:
        for id in (f"race{number}" for number in range(10)):
            statuses = list(pool.map(partial(add, id), cluster.replicas))
            assert sorted(statuses) == [204, 409, 409]
            winner = cluster.replicas[statuses.index(204)].url
            assert [replica.find(id) for replica in cluster.replicas] == [[winner]] * 3


def test_a_harvest_outlives_the_indexer_that_it_used(cluster, archive):
    archive.fill(months=3, each=12)
    before = agreed_status(cluster.replicas)["documents"]
    survivor, *victims = cluster.replicas
    # With the survivor out of the list, the harvest must begin with one of those that will die.
    survivor.pause()
    eventually(lambda: survivor.url not in cluster.listed())
    killed = threading.Event()

    def hold_the_oldest(visit):
        if visit.path.endswith(archive.posts[0].path):
            killed.wait(90)

    archive.host.fault = hold_the_oldest
    with cluster.client.start("harvest", archive.url, "--delay", 0, "--json") as harvest:
        try:
            eventually(lambda: victims[0].status()["documents"] > before, 90)
            for victim in victims:
                victim.kill()
            killed.set()
            leases = cluster.rendezvous.owner.get("/v1/leases").json()
            assert all(lease["seconds_left"] <= LEASE for lease in leases)
            time.sleep(LEASE)
            assert not cluster.listed()
            assert harvest.poll() is None
        finally:
            killed.set()
            survivor.resume()
        result = json.loads(harvest.communicate()[0])
    assert (result["status"], result["added"]) == ("complete", 36)
    assert set(survivor.find("lantern")) == archive.urls
    for victim in victims:
        victim.start()
    cluster.await_listed(*cluster.replicas)
    assert agreed_status(cluster.replicas)["documents"] == before + 36
    views = survivor.owner.get("/v1/replicas").json()
    assert [(view["lag"], view["error"]) for view in views] == [(0, "")] * 3
    assert cluster.client.json("search", "lantern")["total"] == 36


def test_without_kafka_searches_work_and_writes_are_refused(cluster, broker):
    first = cluster.replicas[0]
    first.add({"url": "http://example.org/kept", "text": "steadfast"})
    broker.process.send_signal(signal.SIGSTOP)
    try:
        refusal = first.owner.post("/v1/indexador/late", json={"url": "late"})
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert first.total("steadfast") == 1
    finally:
        broker.process.send_signal(signal.SIGCONT)
    eventually(
        lambda: first.owner.post("/v1/indexador/later", json={"url": "u"}).status_code != 503
    )
    agreed_status(cluster.replicas)


def test_erased_text_leaves_the_topic_and_the_brokers_disk(cluster, broker):
    first, *_, late = sorted(cluster.replicas, key=lambda replica: replica.url)
    erased = {"url": "http://example.org/regret", "text": "a regrettable remark"}
    settings = run(broker.settings_of("INDEXADOR"))

    def is_on_disk():
        files = (broker.folder / "logs").glob("INDEXADOR-0/*")
        with suppress(FileNotFoundError):
            return any(b"regrettable" in path.read_bytes() for path in files)
        return True

    first.add(erased)
    assert is_on_disk()
    late.kill()
    shutil.copytree(late.sheaf.data / "index", late.sheaf.data / "stale")
    cluster.client.run("forget", erased["url"], "--yes")
    time.sleep(LEASE + 2)
    assert is_on_disk(), "the topic was cut under a replica that had only just left"
    late.start()
    eventually(lambda: not is_on_disk(), 60)
    assert first.add(erased)[0]["status"] == "erased"
    eventually(lambda: not is_on_disk(), 60)
    assert run(broker.settings_of("INDEXADOR")) == settings

    # As if it had been away for longer than the others wait.
    late.kill()
    shutil.rmtree(late.sheaf.data / "index")
    (late.sheaf.data / "stale").rename(late.sheaf.data / "index")
    late.start()
    cluster.await_listed(*cluster.replicas)
    agreed_status(cluster.replicas)
    assert late.total("regrettable", late.owner) == 0


def test_a_new_replica_copies_a_peer_where_the_topic_is_cut(cluster, broker):
    first = cluster.replicas[0]
    first.add({"url": "http://example.org/old", "text": "ancient"})
    reader = {"type": "admit", "reader": {"name": "r", "fingerprint": "f", "groups": ["g"]}}
    write = {"operation_id": "before the cut", "operations": [reader]}
    receipt = first.owner.post("/v1/operations", json=write).raise_for_status().json()
    run(broker.drop_before("INDEXADOR", receipt["position"] - 1))
    new = cluster.start("indexer", "--kafka", broker.address).wait()
    assert new.find("ancient") == ["http://example.org/old"]
    assert new.owner.get("/v1/readers").json() == [reader["reader"]]
    assert new.owner.post("/v1/operations", json=write).json() == receipt
    assert new.anonymous.get("/v1/snapshot").status_code == 401
    cluster.await_listed(*cluster.replicas, new)
    agreed_status([*cluster.replicas, new])

    run(broker.produce("INDEXADOR", b'{"version": 99, "operations": [{"type": "new"}]}'))
    for member in (*cluster.replicas, new):
        assert member.process.wait(60) == 1
        assert "written by a newer Sheaf" in member.log.read_text()


def test_a_restart_resumes_and_a_retry_is_applied_once(kafka, broker, tmp_path):
    async def scenario():
        write = WriteRequest(
            operation_id="once", operations=[AddDocument(Document(id="a", url="u"))]
        )
        async with replica(tmp_path / "1", kafka) as one:
            receipt = await one.write(write)
        async with replica(tmp_path / "2", kafka) as other:
            assert await other.write(write) == receipt
            large = [PutDocument(Document(url=f"u{n}", text=f"{n} " * 400_000)) for n in range(3)]
            assert await perform(other, large) == ["added"] * 3
            status = await other.status()
        await broker.drop_before(kafka.topic, receipt.position)
        async with replica(tmp_path / "1", kafka) as one:
            assert await one.status() == status
        assert topic_settings(1)[1].items() <= (await broker.settings_of(kafka.topic)).items()

    run(scenario())


@pytest.mark.parametrize(
    ("brokers", "copies", "acks"), [(1, 1, 1), (2, 2, 2), (3, 3, 2), (9, 3, 2)]
)
def test_a_topic_has_up_to_three_copies_and_a_majority_acknowledges(brokers, copies, acks):
    made, settings = topic_settings(brokers)
    assert (made, settings["min.insync.replicas"]) == (copies, str(acks))


async def gap(broker, kafka, other):
    async with replica(other, kafka) as index:
        await put(index, "x", "y")
    await broker.drop_before(kafka.topic, 5)


async def lost_tail(broker, kafka, other):
    await broker.keep_only(kafka.topic, 3)


async def lost_tail_written_over(broker, kafka, other):
    await broker.keep_only(kafka.topic, 3)
    async with replica(other, kafka) as index:
        await put(index, "x", "y")


async def recreated(broker, kafka, other):
    await broker.delete(kafka.topic)
    async with replica(other, kafka) as index:
        await put(index, *"vwxyz")


async def recreated_and_cut(broker, kafka, other):
    await recreated(broker, kafka, other)
    await broker.drop_before(kafka.topic, 4)


async def deleted(broker, kafka, other):
    await broker.delete(kafka.topic)


async def foreign_record(broker, kafka, other):
    await broker.produce(kafka.topic, b"\xff not JSON")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (gap, "has a gap"),
        (lost_tail, "ends at position 3, but this replica has reached 4"),
        (lost_tail_written_over, "Position 4 .* lost its tail"),
        (recreated, "Position 4 .* was recreated"),
        (recreated_and_cut, "Position 5 .* was recreated"),
        (deleted, "has no topic"),
        (foreign_record, "not a Sheaf event"),
    ],
)
def test_a_replica_stops_rather_than_skip(kafka, broker, tmp_path, damage, message):
    async def scenario():
        async with replica(tmp_path / "1", kafka) as index:
            await put(index, "a", "b", "c")
            status = await index.status()
        await damage(broker, kafka, tmp_path / "2")
        opened = open_for_writing(DataFolder(tmp_path / "1"), partial(open_kafka_log, kafka, None))
        async with opened as index:
            with pytest.raises(TopicDiverged, match=message):
                await index.log.failure()
            assert await index.status() == status

    run(scenario())


def test_only_a_replica_that_has_caught_up_serves_without_kafka(kafka, tmp_path):
    async def scenario():
        async with replica(tmp_path / "old", kafka) as index:
            await put(index, "a")
        away = KafkaSettings(f"127.0.0.1:{free_port()}", kafka.topic)
        async with replica(tmp_path / "old", away) as index:
            assert (await index.status()).documents == 1
        opened = open_for_writing(DataFolder(tmp_path / "new"), partial(open_kafka_log, away, None))
        async with opened as index:
            while not index.log.error:
                await asyncio.sleep(0.01)
            with pytest.raises(SheafError, match="catching up"):
                index.log.check_ready()

    run(scenario())


def test_an_embedded_index_moves_with_all_its_rules(kafka, tmp_path):
    source = SourceRecord(name="s", task="t", address="a", groups=("staff",))
    erased = Document(url="gone", author="South Station")
    rules = [
        DescribeSource(source),
        TakeOverSource(SourceClaim("s", "run")),
        AdmitReader(ReaderAccount("r", "f", ("staff",))),
        ForgetMarks([author_mark(erased.author)]),
    ]
    folder, former = DataFolder(tmp_path / "1"), ["http://example.org/1", "http://example.org/2"]
    moves = [Document(id="m", url=url, source="s", text="moved") for url in (*former, "u")]

    async def fill():
        async with open_for_writing(folder) as index:
            await perform(index, [*rules, *map(PutDocument, moves)])
            status = await index.status()
        with pytest.raises(Conflict, match="sheaf migrate"):
            async with replica(folder.path, kafka):
                pass
        return status

    async def check(digest):
        # The copy stands for a folder whose move was cut short just before its last step.
        shutil.copytree(tmp_path / "copy", tmp_path / "stale")
        assert (await migration.migrate(DataFolder(tmp_path / "copy"), kafka)).digest == digest
        with pytest.raises(Conflict, match="already"):
            await migration.migrate(folder, kafka)
        async with replica(folder.path, kafka) as old, replica(tmp_path / "2", kafka) as new:
            for index in (old, new):
                assert (await index.status()).digest == digest
                assert [one.url async for one in index.export("moved")] == ["u"]
                assert index.store.former_urls("m") == former
                assert index.store.sources() == [source]
                assert await index.readers() == [rules[2].reader]
                assert await perform(index, [PutDocument(erased)], SourceClaim("s", "run")) == [
                    "erased"
                ]
        with pytest.raises(Conflict, match="takes writes only from Kafka"):
            async with open_for_writing(folder):
                pass
        with pytest.raises(Conflict, match="in use"):
            await migration.migrate(DataFolder(tmp_path / "stale"), kafka)

    digest = run(fill()).digest
    shutil.copytree(folder.path, tmp_path / "copy")
    moved = Sheaf(folder.path).json("migrate", "--kafka", kafka.servers, "--topic", kafka.topic)
    assert moved["digest"] == digest
    run(check(digest))


def test_a_damaged_snapshot_changes_nothing(tmp_path):
    async def scenario():
        async with open_for_writing(DataFolder(tmp_path / "1")) as index:
            await put(index, "a")
            with snapshot.take(index.store) as file:
                whole = file.read()
            for damaged in (whole[: len(whole) // 2], b"", b"not a database"):
                (tmp_path / "snapshot").write_bytes(damaged)
                with pytest.raises(SheafError):
                    await snapshot.install(index.replica, tmp_path / "snapshot")
            assert (await index.status()).documents == 1

    run(scenario())


def test_tls_and_sasl(broker, tmp_path):
    async def attempt(**changes):
        options = {
            "kafka_ca_file": broker.folder / "ca.pem",
            "kafka_sasl": "PLAIN",
            "kafka_user": "sheaf",
            "kafka_password": "secret",
        }
        kafka = KafkaOptions(broker.secure, "secure", **options | changes).settings()
        assert kafka.tls.verify_mode == ssl.CERT_REQUIRED
        async with replica(tmp_path / "-".join(["with", *changes]), kafka) as index:
            await put(index, "a")
            return (await index.status()).documents

    assert run(attempt()) == 1
    with pytest.raises(SheafError, match="SASL_AUTHENTICATION_FAILED"):
        run(attempt(kafka_password="wrong"))
    with pytest.raises(SheafError, match="certificate verify failed"):
        run(attempt(kafka_ca_file=None, kafka_tls=True))


@pytest.mark.parametrize(
    "options",
    [
        {"kafka": ""},
        {"kafka": "http://127.0.0.1:9092"},
        {"kafka": "127.0.0.1:99999"},
        {"topic": "a/b"},
        {"kafka_user": "alone"},
        {"kafka_ca_file": "absent.pem"},
        {"kafka_cert_file": __file__},
    ],
)
def test_bad_kafka_options_are_named(options):
    with pytest.raises(BadInput):
        KafkaOptions(**{"kafka": "127.0.0.1:9092"} | options).settings()


def test_a_replica_that_was_idle_still_answers_a_harvester(kafka, tmp_path):
    async def scenario():
        async with replica(tmp_path, kafka) as index:
            await put(index, "a")
            await asyncio.sleep(IDLE + 3)
            return (await index.source_status("")).documents

    assert run(scenario()) == 1
