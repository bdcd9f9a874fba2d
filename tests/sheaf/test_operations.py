import asyncio
import json
import resource
import signal
import socket
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psutil
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from starlette.responses import Response
from uvicorn.server import ServerState

from sheaf.server import protocol
from sheaf.server.admission import MAX_VISITORS_AT_ONCE
from tests.support.command import TOKEN, Sheaf, eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sheaf = Sheaf(tmp_path_factory.mktemp("up"))
    with sheaf.serve("up", "--rate-limit", 0.5, "--no-auth") as server:
        yield server


def connect(server):
    return socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 60)


def local(server, request):
    """With the Host that a program on this machine sends."""
    return request.replace(b"Host: a", b"Host: " + httpx.URL(server.url).netloc)


def test_the_rate_limit_goes_by_the_address_that_the_proxy_adds(server):
    def statuses(client, forwarded):
        answers = (
            client.get("/v1/search?q=a", headers={"X-Forwarded-For": forwarded(n)})
            for n in range(30)
        )
        return Counter(answer.status_code for answer in answers)

    limited = statuses(server.anonymous, lambda n: f"198.51.100.{n}, 192.0.2.1")
    assert limited[200] >= 5 and limited[429] >= 10
    assert statuses(server.anonymous, lambda n: f"2001:db8::{n}")[429] >= 10
    assert statuses(server.anonymous, lambda n: f"203.0.113.{n}") == {200: 30}
    assert statuses(server.owner, lambda n: "192.0.2.1") == {200: 30}


def test_slow_requests_use_up_the_rate_limit(server):
    def status(method, path):
        headers = {"X-Forwarded-For": "192.0.2.77"}
        return server.anonymous.request(method, path, headers=headers).status_code

    with closing(sqlite3.connect(server.log.parent / "index/store.db")) as store:
        store.execute("BEGIN IMMEDIATE")  # No write can end.
        with ThreadPoolExecutor(4) as visitor:
            answers = visitor.map(status, ["DELETE"] * 4, ["/v1/indexador/none"] * 4)
            time.sleep(6)
            store.rollback()
    assert [*answers, status("GET", "/v1/search")] == [404, 404, 404, 404, 429]


def test_oversized_requests_are_refused(server):
    with connect(server) as client:
        client.sendall(
            f"POST /v1/documents HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
        )
        client.sendall(b"Content-Length: 99999999999\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    with connect(server) as client, pytest.raises(ConnectionError):
        client.sendall(b"GET / HTTP/1.1\r\n")
        for _ in range(2000):
            client.sendall(b"X-Filler: " + b"a" * 50_000 + b"\r\n")
    assert server.anonymous.get("/v1/search", params={"q": "a " * 20_000}).status_code == 400


def test_overload_sheds_visitors_and_not_the_owner(server):
    request = b'POST /v1/indexador/a HTTP/1.1\r\nHost: a\r\nContent-Length: 11\r\n\r\n{"url":"u"}'
    with closing(sqlite3.connect(server.log.parent / "index/store.db")) as store:
        store.execute("BEGIN IMMEDIATE")  # No write can end.
        with ExitStack() as stack:
            for _ in range(MAX_VISITORS_AT_ONCE * 2):
                stack.enter_context(connect(server)).sendall(local(server, request))
            eventually(lambda: server.anonymous.get("/v1/search?q=a").status_code == 503)
            assert server.owner.get("/v1/search?q=a").is_success and server.is_ready()
    eventually(lambda: server.anonymous.get("/v1/search?q=a").is_success)


@pytest.mark.parametrize(
    "slow_request",
    [
        b"POST /v1/indexador/a HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n",
        b"GET /v1/documents/long HTTP/1.1\r\nHost: a\r\n\r\n" * 20,
    ],
    ids=["sending", "reading"],
)
def test_slow_visitors_give_up_their_places(server, slow_request):
    server.add({"id": "long", "url": "long", "text": "-" * 800_000})
    with ExitStack() as stack:
        slow = [stack.enter_context(connect(server)) for _ in range(MAX_VISITORS_AT_ONCE)]
        for client in slow:
            client.sendall(local(server, slow_request))

        def dropped():
            held = {one.raddr for one in psutil.Process(server.process.pid).net_connections()}
            return sum(client.getsockname() not in held for client in slow)

        # A new connection is accepted after the slow ones.
        eventually(lambda: httpx.get(server.url, verify=False).is_success and dropped(), 60)
        assert dropped() < len(slow)
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    "start", [b"", b"GET / HTTP/1.1\r\nHost:", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"]
)
def test_a_connection_that_finishes_no_head_is_closed(monkeypatch, start):
    async def drip():
        config = uvicorn.Config(Response(), http=protocol.BoundedProtocol, interface="asgi3")
        listening = await asyncio.get_running_loop().create_server(
            lambda: protocol.BoundedProtocol(config, ServerState(), {}), "127.0.0.1"
        )
        async with listening:
            reader, writer = await asyncio.open_connection(*listening.sockets[0].getsockname())
            writer.write(start)
            ended = asyncio.create_task(reader.read())
            while not (await asyncio.wait([ended], timeout=0.05))[0]:
                writer.write(b" " if start.endswith(b":") else b"\r\n")
            writer.close()
            return ended.exception() or ended.result()

    monkeypatch.setattr(protocol, "HEAD_SECONDS", 0.3)
    assert "400" not in str(asyncio.run(asyncio.wait_for(drip(), 30)))


def test_a_foreign_page_reaches_neither_the_admin_nor_an_open_interface(server):
    assert server.anonymous.get("/admin", headers={"Host": "rebound.test"}).status_code == 421
    response = server.anonymous.post(
        "/v1/indexador/b", json={"url": "u"}, headers={"Origin": "http://foreign.test"}
    )
    assert response.status_code == 401


def test_metrics_and_structured_logs(sheaf, archive):
    archive.fill(1, 9)
    with sheaf.serve("up", archive.url, "--delay", 0, "--log-json") as server:

        def metric(name):
            families = text_string_to_metric_families(server.owner.get("/metrics").text)
            return sum(
                one.value for family in families for one in family.samples if one.name == name
            )

        eventually(lambda: server.owner.get("/v1/runs").json())
        archive.post()
        del archive.posts[:8]
        archive.publish()
        server.owner.post("/v1/tasks/keepers/kick")
        eventually(lambda: metric("sheaf_task_held_removals") == 8)
        assert (metric("sheaf_kick_seconds_count"), metric("sheaf_replica_documents")) == (1, 10)
        assert metric("sheaf_task_complete_age_seconds") > 0 == metric("sheaf_replica_lag")
        assert server.anonymous.get("/metrics").status_code == 401
    entries = list(map(json.loads, server.log.read_text().splitlines()))
    assert any(entry["message"].startswith("Serving at ") for entry in entries)
    assert [entry["status"] for entry in entries if "task" in entry] == ["complete", "held"]
    assert TOKEN not in server.log.read_text()


def test_sigterm_drains(sheaf):
    body = b'{"url": "u", "text": "last"}'
    with sheaf.serve("up") as server, connect(server) as client:
        head = f"POST /v1/documents HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n"
        client.sendall(
            f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        )
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        client.sendall(body)
        assert client.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0
    assert sheaf.json("search", "last")["total"] == 1


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs prlimit")
def test_a_full_disk_gives_a_clear_error_and_work_resumes(sheaf, archive):
    """A limit on file sizes makes writes fail as a full disk does, and can be lifted."""
    archive.fill(2, 5)
    with sheaf.serve("up", archive.url, "--delay", 0) as server:
        eventually(lambda: server.owner.get("/v1/runs").json())
        process = psutil.Process(server.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        response = server.owner.post("/v1/documents", json={"url": "u", "text": "lantern"})
        assert response.status_code == 503 and "may be full" in response.json()["detail"]
        archive.post()
        run = server.owner.post(f"/v1/tasks/{archive.publish().name}/runs").json()["id"]
        result = server.owner.get(f"/v1/runs/{run}?wait=30").json()
        assert result["status"] == "failed" and "may be full" in result["errors"][0]["reason"]
        assert server.total("lantern") == 10
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        server.add({"url": "u", "text": "lantern"})
        assert sheaf.harvest("keepers")["added"] == 1
        assert server.total("lantern") == 12
