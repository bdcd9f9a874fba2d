import asyncio
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from indexer_service.events import ForgetMarks
from indexer_service.index import perform
from indexer_service.remote import RemoteIndex
from sheaf.client import ServerClient
from tests.support.command import TOKEN, Sheaf


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Sheaf(tmp_path_factory.mktemp("indexer")).serve("indexer") as server:
        yield server


def find(server, words):
    return server.anonymous.get(f"/v1/indexador/procurar?pesquisa={words}").json()


def test_indexador_status_codes(server):
    document = {"url": "http://a.test/1", "keywords": ["Alpha", "beta"]}
    assert server.owner.post("/v1/indexador/one", json=document).status_code == 204
    assert server.owner.post("/v1/indexador/one", json=document).status_code == 409
    assert find(server, "alpha+BETA") == find(server, "alpha%2Bbeta") == ["http://a.test/1"]
    assert find(server, "alpha+gamma") == find(server, "alph") == find(server, "") == []
    assert server.owner.delete("/v1/indexador/one").status_code == 204
    assert server.owner.delete("/v1/indexador/one").status_code == 404
    assert find(server, "alpha") == []


def test_procurar_gives_every_url(server):
    server.add(*({"url": f"http://many.test/{n}", "text": "plenty"} for n in range(1500)))
    assert len(set(find(server, "plenty"))) == 1500


def test_a_long_answer_is_streamed_with_each_url_once(server):
    urls = [f"http://long.test/{n}/{'é' * 1000}" for n in range(700)]
    server.add(*({"id": f"{n}", "url": url, "text": "lengthy"} for n, url in enumerate(urls * 2)))
    answer = server.anonymous.get("/v1/indexador/procurar?pesquisa=lengthy")
    assert sorted(answer.json()) == sorted(urls) and "content-length" not in answer.headers
    assert "content-length" in server.anonymous.get("/v1/indexador/procurar?pesquisa=zz").headers


def test_an_erasure_may_outlast_the_clients_timeout(server):
    async def erase(store):
        asyncio.get_running_loop().call_later(1.5, store.rollback)
        async with ServerClient(server.url, TOKEN, timeout=0.5) as client:
            return await perform(RemoteIndex(client), [ForgetMarks(["0" * 32])])

    before = server.owner.get("/v1/status").json()["position"]
    with closing(sqlite3.connect(server.log.parent / "index/store.db")) as store:
        store.execute("BEGIN IMMEDIATE")
        assert asyncio.run(erase(store)) == ["done"]
    assert server.owner.get("/v1/status").json()["position"] == before + 1


def test_writes_and_status_need_the_token(server):
    for client in (server.anonymous, server.client("wrong")):
        assert client.post("/v1/indexador/x", json={"url": "u"}).status_code == 401
        assert client.delete("/v1/indexador/x").status_code == 401
        for path in ("documents", "operations", "lookup"):
            assert client.post(f"/v1/{path}", content="{}").status_code == 401
        for path in ("status", "hashes?source=", "holding?source=", "readers"):
            assert client.get(f"/v1/{path}").status_code == 401


def test_no_auth_opens_only_the_plain_interface(sheaf):
    with sheaf.serve("indexer", "--no-auth") as server:
        assert server.anonymous.post("/v1/indexador/x", json={"url": "u"}).status_code == 204
        assert server.anonymous.post("/v1/documents", json={"url": "u"}).status_code == 401


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b"\xff\xfe",
        b'{"url": "\xff"}',
        b'{"keywords": ["no url"]}',
        b'{"url": 5}',
        b'{"url": " "}',
        b'{"url": "u", "publised": false}',
        b'{"url": "u", "date": "yesterday"}',
        b'{"url": "u", "date": "0001-01-01T00:00+10:00"}',
        b'{"url": "u", "text": "\\ud800"}',
        b'{"url": "u", "extra": {"a": ' + b"[" * 50 + b"]" * 50 + b"}}",
        b'{"url": "u", "extra": {"a": ' + b"[" * 50_000 + b"]" * 50_000 + b"}}",
    ],
    ids=lambda body: str(body[:40]),
)
@pytest.mark.parametrize("path", ["/v1/indexador/bad", "/v1/documents", "/v1/operations"])
def test_malformed_json_is_refused_with_a_reason(server, path, body):
    before = server.owner.get("/v1/status").json()
    response = server.owner.post(path, content=body)
    assert response.status_code == 400
    assert response.json()["detail"]
    assert server.owner.get("/v1/status").json() == before


def test_each_line_has_its_result(server):
    lines = [
        '{"id": "b1", "url": "u1"}',
        "",
        "{oops",
        '{"id": "b1", "url": "u1"}',
        '{"id": "b1", "url": "u2"}',
        '{"remove": "b1"}',
        '{"remove": "b1"}',
    ]
    body = b"\xef\xbb\xbf" + "\r\n".join(lines).encode()
    results = server.owner.post("/v1/documents", content=body).json()["results"]
    assert [(result["line"], result["status"]) for result in results] == [
        (1, "added"),
        (3, "invalid"),
        (4, "unchanged"),
        (5, "updated"),
        (6, "removed"),
        (7, "missing"),
    ]


def test_a_long_text_is_cut_and_reported(server):
    [result] = server.add({"id": "long", "url": "u", "text": "beginning " + 'é"\n' * 400_000})
    assert (result["status"], result["cut"]) == ("added", True)
    [stored] = server.owner.post("/v1/lookup", json=["long"]).json()
    assert 800 * 1024 < len(json.dumps(stored, ensure_ascii=False).encode()) < 900 * 1024
    assert server.total("beginning") == 1


def test_a_retry_is_applied_once(server):
    def post(text, key):
        document = {"id": "retried", "url": "u", "text": text}
        response = server.owner.post(
            "/v1/documents", json=document, headers={"Idempotency-Key": key}
        )
        return response.json()["results"][0]["status"]

    assert [post("earlier", "a"), post("later", "b"), post("earlier", "a")] == [
        "added",
        "updated",
        "added",
    ]
    assert server.owner.post("/v1/lookup", json=["retried"]).json()[0]["text"] == "later"
    assert post("other", "a") == "updated"


def test_of_concurrent_adds_one_wins(server):
    def add(number):
        return server.owner.post("/v1/indexador/raced", json={"url": f"u{number}"}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(add, range(8))) == [204] + [409] * 7


def test_the_digest_depends_on_the_documents_alone(server):
    before = server.owner.get("/v1/status").json()
    server.add({"id": "d", "url": "u"}, {"id": "d", "url": "v", "date": "2004-03-27T15:00+01:00"})
    during = server.owner.get("/v1/status").json()
    same = {"date": "2004-03-27T14:00:00Z", "url": "v", "id": "d", "published": True}
    assert server.add(same)[0]["status"] == "unchanged"
    server.add({"remove": "d"})
    after = server.owner.get("/v1/status").json()
    assert before["digest"] == after["digest"] != during["digest"]
    assert before["documents"] == after["documents"] == during["documents"] - 1
    assert before["position"] < during["position"] < after["position"]


def test_unpublished_and_staff_documents_are_for_those_entitled(server):
    server.add(
        {"url": "open", "text": "rota"},
        {"url": "draft", "text": "rota", "published": False},
        {"url": "staff", "text": "rota", "audience": ["staff"]},
    )
    assert find(server, "rota") == ["open"]
    assert (server.total("rota"), server.total("rota", server.owner)) == (1, 3)


def test_an_acknowledged_write_survives_a_kill(sheaf):
    with sheaf.serve("indexer") as server:
        server.add({"url": "u", "text": "durable"})
        server.process.kill()
    assert sheaf.json("search", "durable")["total"] == 1
