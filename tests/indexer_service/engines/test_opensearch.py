"""All that needs real OpenSearch is in this one file, so that one server is enough."""

import asyncio
import json
import os
import sqlite3
import ssl
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import closing
from itertools import pairwise, product

import pytest
import trustme

from indexer_service.engines.config import engine_config_of
from indexer_service.engines.opensearch import engine
from indexer_service.events import ForgetMarks, RemoveDocument
from indexer_service.search.visibility import OWNER
from indexer_service.storage.erasure import message_mark
from indexer_service.storage.store import DocumentStore
from sheaf.errors import Unavailable
from tests.indexer_service.cluster.broker import Broker
from tests.indexer_service.cluster.rig import ClusterRig, agreed_status
from tests.indexer_service.engines.agreement import compared
from tests.indexer_service.search.test_fields import SHIPS, check_plugin_rebuilds
from tests.indexer_service.search.traffic import Traffic, note
from tests.support.command import Sheaf, eventually
from tests.support.host import Answer, Host
from tests.support.index_fixture import IndexFixture, post
from tests.support.needs import unpack_corpus
from tests.support.opensearch import running_opensearch

CONTRACT = [
    "language",
    "results",
    "privacy",
    "suggestions",
    "properties",
    "interfaces",
    "long_threads",
]
ALONE = ("--multicast", "off")
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def opensearch():
    with running_opensearch() as server:
        yield server


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def remote(opensearch, tmp_path):
    with IndexFixture(tmp_path / "remote", opensearch.url) as indexer:
        yield indexer


def alias_of(sheaf):
    return engine_config_of(sheaf.data / "index").alias


def relay(host, opensearch):
    """Whatever the host's `fault` lets pass goes on to OpenSearch."""

    def forward(visit):
        headers = {"Content-Type": "application/json"}
        answer = opensearch.http.request(
            visit.method, visit.path, params=visit.query, content=visit.body, headers=headers
        )
        return Answer(answer.content, answer.status_code)

    plain = host._server.RequestHandlerClass
    methods = {"do_PUT": plain.respond, "do_DELETE": plain.respond}
    host._server.RequestHandlerClass = type("Handler", (plain,), methods)
    host.fault = forward
    return forward


def test_the_contract_of_search_holds(opensearch, tmp_path):
    files = [f"tests/indexer_service/search/test_{name}.py" for name in CONTRACT]
    files.append(
        "tests/indexer_service/meaning/test_meaning.py::test_pages_hold_each_visible_match_once"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={tmp_path}/t", *files],
        env={**os.environ, "TEST_OPENSEARCH": opensearch.url},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert opensearch.indexes("sheaf")


def test_both_engines_match_the_same_documents(opensearch, sheaf, host, tmp_path):
    host.folders["/pipermail/divunal-devel/"] = (
        unpack_corpus("divunal-devel", tmp_path) / "divunal-devel"
    )
    sheaf.harvest(f"{host.url}/pipermail/divunal-devel/")
    with IndexFixture(sheaf.data) as indexer:
        answers = list(compared(indexer.index.replica, opensearch.url, 1000))
    assert [query for query, ours, theirs in answers if ours != theirs] == []
    assert sum(bool(ours) for _, ours, _ in answers) > 800


def test_the_longest_queries_match_alike_on_a_default_cluster(remote, tmp_path):
    words = [
        "".join(letters) + "p" for letters in product("bcdfghjklmnprstvw", "aeiou", "bcdfglmnrst")
    ]
    signs = [chr(0x4E00 + number) for number in range(8000)]
    texts = {"all": words + signs, "most": words[:-1], "ends": [words[0], words[-1]], "none": []}
    posts = [post(id, " ".join(text), date="2004-03-27") for id, text in texts.items()]
    nested = "".join(f"({' '.join(words[n::16])} OR " for n in range(16)) + "x"
    queries = [
        (" ".join(words), "all", {"all"}),
        (" ".join(words[:-1]), "all", {"all", "most"}),
        (" ".join(words[1:-1]), "any", {"all", "most"}),
        (" OR ".join(words[1:]), "all", {"all", "most", "ends"}),
        (" ".join(f"-{word}" for word in words[1:]), "all", {"none"}),
        (f"{words[0]} -({' '.join(words)})", "all", {"most", "ends"}),
        (" ".join(f'"{a} {b}"' for a, b in pairwise(words)), "all", {"all"}),
        (" ".join(f'"{" ".join(words[n : n + 19])}"*' for n in range(32)), "all", {"all", "most"}),
        (" ".join(f"bbox:{n}.0,0,90,9" for n in range(80)), "all", set()),
        (" OR ".join(f"date:{year}" for year in range(1000, 2200)), "all", {*texts}),
        (nested, "all", {"all", "most"}),
        (" ".join(signs), "all", {"all"}),
        ("".join(signs + signs[::-1]), "any", {"all"}),
    ]
    with IndexFixture(tmp_path / "embedded", None) as embedded:
        for indexer in (embedded, remote):
            indexer.write(*posts)
            for number, (query, match, ids) in enumerate(queries):
                assert indexer.ids(query, OWNER, match=match, snippets=False) == ids, number
            assert indexer.ranked(" ".join(words), match="any", facets=True)[-1] == "ends"
            assert indexer.plain(" ".join(words)) == {"all"}


def test_moving_between_engines_under_writes_and_searches(opensearch, sheaf):
    with sheaf.serve("indexer", *ALONE) as server, Traffic(server).flowing() as traffic:
        seen = []
        for options in ["--opensearch", opensearch.url], ["--opensearch-shards", 2], ["--embedded"]:
            sheaf.run("reindex", *options)
            traffic.await_more()
            seen.append(opensearch.indexes(alias_of(sheaf)))
            aliased = opensearch.http.get(f"/{alias_of(sheaf)}/_settings?ignore_unavailable=true")
            assert [*aliased.json()] == seen[-1]
            assert len([*sheaf.data.glob("index/tantivy*")]) + len(seen[-1]) == 1
    assert [*map(len, seen)] == [1, 1, 0]
    assert seen[0] != seen[1]


@pytest.mark.parametrize("harm", ["deleted", "replaced", "thinned"])
def test_an_index_that_was_tampered_with_is_rebuilt(opensearch, remote, harm):
    remote.write(post("a", "valve"), post("b", "valve"))
    [old], http = opensearch.indexes(remote.alias), opensearch.http
    http.delete(f"/{old}/_doc/1?refresh" if harm == "thinned" else f"/{old}").raise_for_status()
    if harm == "replaced":
        http.post(f"/{remote.alias}/_doc?refresh", json={"own": "valve"}).raise_for_status()

    def is_rebuilt():
        remote.do(asyncio.sleep(0.2))
        return remote.index.replica.engine.snapshot().index != old

    eventually(lambda: _unless_unavailable(is_rebuilt), 90)
    assert remote.ids("valve") == {"a", "b"}


def _unless_unavailable(check):
    try:
        return check()
    except Unavailable:
        return False


def test_an_erasure_or_another_format_makes_a_new_index(opensearch, remote, monkeypatch):
    remote.write(post("a", "quixotic", message_id="m@x"), post("b", "valve"))
    [first] = opensearch.indexes(remote.alias)
    remote.write(ForgetMarks([message_mark("m@x")]))
    [second] = opensearch.indexes(remote.alias)
    remote.close()
    remote.open()
    assert opensearch.indexes(remote.alias) == [second] != [first]
    remote.close()
    monkeypatch.setattr(engine, "FORMAT", 999)
    remote.open()
    [third] = opensearch.indexes(remote.alias)
    assert "-v999-" in third
    assert remote.ids() == {"b"}


def test_a_plugins_field_makes_a_new_index(opensearch, sheaf, tmp_path):
    with IndexFixture(sheaf.data, opensearch.url) as indexer:
        indexer.write(*SHIPS)
    check_plugin_rebuilds(sheaf, tmp_path)
    assert len(opensearch.indexes(indexer.alias)) == 1


def test_commands_without_a_server_use_the_folders_engine(opensearch, sheaf, archive, tmp_path):
    def entries():
        return opensearch.http.get(f"/{indexer.alias}/_count?q=tag:document").json()["count"]

    with IndexFixture(sheaf.data, opensearch.url) as indexer:
        indexer.write(post("a", "valve"))
    sheaf.run("backup", tmp_path / "backup")
    sheaf.harvest(archive.fill(months=1, each=2).url)
    assert entries() == 3
    sheaf.run("restore", tmp_path / "backup", "--force")
    assert (entries(), [*sheaf.data.glob("index/tantivy*")]) == (1, [])


def test_points_in_time_are_given_back_and_may_run_out(opensearch, remote):
    path = "/_search/point_in_time/_all"
    opensearch.http.delete(path)
    for number in range(15):
        remote.write(post(f"p{number}", "valve"))
        remote.search("valve", group=True, facets=True)
    assert len(opensearch.http.get(path).json()["pits"]) < 5
    index = opensearch.indexes(remote.alias)
    opensearch.http.delete(path)
    assert remote.search("valve").total == 15
    opensearch.http.delete(path)
    remote.write(post("last", "valve", message_id="m@x"))
    assert (remote.search("valve").total, opensearch.indexes(remote.alias)) == (16, index)


def test_each_item_is_checked_and_a_late_request_undoes_nothing(opensearch, host, tmp_path):
    forward, bulks = relay(host, opensearch), []

    def item(status):
        result = {"status": status, "error": {"type": "trouble"}}
        return Answer(json.dumps({"errors": True, "items": [{"index": result}]}))

    def faulty(visit):
        if not visit.path.endswith("_bulk"):
            return forward(visit)
        bulks.append(visit)
        return faults.pop(0) if faults else forward(visit)

    with IndexFixture(tmp_path / "shelf", host.url) as indexer:
        host.fault, faults = faulty, [Answer("{}", 429), item(429)]
        indexer.write(post("a", "valve"))
        assert indexer.ids() == {"a"}
        indexer.write(RemoveDocument("a"))
        forward(bulks[0])
        faults.append(item(400))
        with pytest.raises(Unavailable, match="refused a document"):
            indexer.write(post("b", "pump"))
        index = opensearch.indexes(indexer.alias)
        indexer.write(post("c", "tap"))
        assert (indexer.ids(), opensearch.indexes(indexer.alias)) == ({"b", "c"}, index)


def test_tls_and_a_login_that_is_never_shown(opensearch, sheaf, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with IndexFixture(sheaf.data) as indexer:
        indexer.write(post("a", "valve"))
    with Host(tls=tls) as host:
        forward, login = relay(host, opensearch), f"Basic {b64encode(b'sheaf:s3same').decode()}"
        host.fault = lambda visit: (
            forward(visit) if visit.headers["Authorization"] == login else Answer("", 401)
        )
        move = ["reindex", "--opensearch", host.url, "--opensearch-user", "sheaf"]
        trusting = [*move, "--opensearch-ca-file", tmp_path / "ca.pem"]
        for password, arguments, status, said in [
            ("", ["reindex", "--opensearch", "https://sheaf:s3same@127.0.0.1:1"], 2, "no login"),
            ("", trusting, 2, "Set SHEAF_OPENSEARCH_PASSWORD"),
            ("s3same", move, 1, "certificate"),
            ("s3same!", trusting, 1, "refused access"),
            ("s3same", trusting, 0, "Reindexed 1"),
        ]:
            sheaf.environment["SHEAF_OPENSEARCH_PASSWORD"] = password
            complaint = sheaf.run(*arguments, status=status).stderr
            assert said in complaint and "s3same" not in complaint
        asked = len(host.log)
        assert sheaf.json("search", "valve")["total"] == 1
        assert len(host.log) > asked
    assert not any(b"s3same" in p.read_bytes() for p in sheaf.data.rglob("*") if p.is_file())
    assert sheaf.json("reindex", "--embedded")["documents"] == 1


def test_replicas_share_one_index(opensearch, broker, host, tmp_path):
    def indexes():
        return [name for name in opensearch.indexes("sheaf") if not name.endswith("-control")]

    def totals(query, members=None):
        return [one.total(query) for one in members or replicas]

    opensearch.http.delete("/sheaf-*")
    forward = relay(host, opensearch)
    with ClusterRig(tmp_path) as rig:
        rig.start_rendezvous()
        common = ["indexer", "--kafka", broker.address, "--topic", "shared", "--opensearch"]
        first = rig.start(*common, host.url).wait()
        first.add(note("gone", "buoy"), note("shut", "buoy"), note("erased", "quixotic"))
        [late_bulk] = [visit for visit in host.log if b"quixotic" in visit.body]
        replicas = _, second, third = first, *(rig.start(*common, opensearch.url) for _ in "23")
        rig.await_listed(*replicas)
        [index] = indexes()
        assert totals("buoy") == [2, 2, 2]
        for number, replica in enumerate(replicas * 3, 1):
            replica.add(note(f"n{number}", "tide"))
            assert replica.total("tide") == number
        assert ["feeds the" in one.log.read_text() for one in replicas] == [True, False, False]

        # A replica whose store is held up stays at its own position, behind the index.
        eventually(lambda: totals("tide") == [9, 9, 9])
        with closing(sqlite3.connect(third.sheaf.data / "index/store.db")) as lock:
            lock.execute("BEGIN IMMEDIATE")
            second.add(note("n1", "ebb"), {**note("secret", "tide"), "audience": ["staff"]})
            time.sleep(1)
            assert totals("tide") == [8, 8, 9]
            assert len(third.anonymous.get("/v1/search?q=tide").json()["hits"]) == 9
        eventually(lambda: totals("tide") == [8, 8, 8])

        # The feeder hangs, and its old request arrives once OpenSearch has forgotten the removal.
        first.pause()
        opensearch.http.put(f"/{index}/_settings", json={"gc_deletes": "0s"}).raise_for_status()
        second.add({"remove": "gone"}, {**note("shut", "buoy"), "audience": ["staff"]})
        assert second.total("buoy") == 0
        forward(late_bulk)
        first.resume()
        first.add(note("n10", "tide"))
        assert (totals("buoy"), indexes()) == ([0, 0, 0], [index])

        with Traffic(second).flowing() as traffic:
            first.sheaf.run("reindex", "--opensearch-shards", 2)
            eventually(lambda: len(indexes()) == 1 and totals("tide") == [9, 9, 9])
            traffic.await_more()
        [index] = indexes()
        settings = opensearch.http.get(f"/{index}/_settings").json()[index]["settings"]
        assert settings["index"]["number_of_shards"] == "2"

        third.sheaf.run("forget", "http://example.org/erased", "--yes")
        assert third.total("quixotic", third.owner) == 0
        for replica in replicas:
            with closing(DocumentStore(replica.sheaf.data / "index/store.db")) as store:
                eventually(lambda: 0 < store.state().erased == store.state().cleared)
        assert index not in indexes() and len(indexes()) == 1

        opensearch.http.delete(f"/{indexes()[0]}").raise_for_status()
        eventually(lambda: indexes() and all(one.is_ready() for one in replicas), 60)
        assert totals("tide") == [9, 9, 9]
        [index] = indexes()
        third.sheaf.run("reindex", "--embedded")
        third.sheaf.run("reindex", "--opensearch", opensearch.url, "--opensearch-shards", 2)
        assert (totals("tide"), indexes()) == ([9, 9, 9], [index])
        agreed_status(replicas)

        with closing(sqlite3.connect(third.sheaf.data / "index/store.db")) as store, store:
            store.execute("UPDATE sqlite_sequence SET seq = seq + 1")
        first.add(note("astray", "tide"), note("further", "tide"))
        eventually(lambda: "store differs" in third.anonymous.get("/v1/search?q=tide").text)


def test_an_outage_during_a_harvest_loses_nothing(opensearch, broker, sheaf, archive, tmp_path):
    """The indexer is a Kafka replica, which must outlive it."""
    opensearch.http.delete("/sheaf-*")
    archive.fill(months=3, each=20)
    harvester, last = Sheaf(tmp_path / "harvester"), archive.root + archive.posts[30].path
    options = ["--kafka", broker.address, "--opensearch", opensearch.url, *ALONE]
    with sheaf.serve("indexer", *options) as server:
        server.add(note("early", "buoy"))
        archive.host.fault = lambda visit: (visit.path == last and opensearch.kill()) or None
        harvest = [archive.url, "--server", server.url]
        assert harvester.harvest(*harvest, status=1)["status"] != "complete"
        archive.host.fault = lambda visit: None
        for refused in (
            server.owner.post("/v1/documents", content=json.dumps(note("late", "buoy"))),
            server.anonymous.get("/v1/search?q=buoy"),
        ):
            assert refused.status_code == 503
            assert "Cannot reach OpenSearch" in refused.json()["detail"]
        opensearch.start()
        eventually(lambda: server.owner.get("/v1/search?q=buoy").json().get("total") == 2, 90)
        assert harvester.harvest(*harvest)["status"] == "complete"
        found = server.owner.get("/v1/search?q=lantern&limit=100").json()["hits"]
        assert sorted(hit["url"] for hit in found) == sorted(archive.urls)
        assert opensearch.http.get("/sheaf-*/_count?q=tag:document").json()["count"] == 62
