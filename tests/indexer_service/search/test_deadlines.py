"""A query's work ends at its deadline or when its client leaves, and starves nothing meanwhile."""

import asyncio
import socket
import threading
from contextlib import ExitStack

import httpx
import pytest

from indexer_service.engines.query_tree import EVERYTHING
from indexer_service.search import compiler, searcher, streaming
from indexer_service.search.visibility import ANONYMOUS, OWNER
from indexer_service.web.app import serving_alone
from sheaf.errors import Unavailable
from sheaf.server.rate_limit import AT_A_TIME
from sheaf_cli import terminal
from sheaf_cli.serving.listener import ListenOptions
from sheaf_cli.serving.site import SiteOptions
from tests.support.command import eventually
from tests.support.index_fixture import post

SOAP = (
    '<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>'
    '<n:procurar xmlns:n="http://soap.api/"><arg0>endless</arg0></n:procurar></Body></Envelope>'
)
REQUESTS = [
    ("GET", "/v1/search?q=endless", ""),
    ("GET", "/?q=endless&group=true", ""),
    ("GET", "/feed.atom?q=endless", ""),
    ("GET", "/v1/export?q=endless", ""),
    ("GET", "/v1/indexador/procurar?pesquisa=endless", ""),
    ("POST", "/indexer", SOAP),
]


@pytest.fixture
def running(monkeypatch):
    """The threads that work on the query `endless`, which asks the engine for ever."""
    threads, over = set(), threading.Event()

    def work(view, typed, query):
        threads.add(threading.get_ident())
        try:
            while typed == "endless" and not over.wait(0.01):
                view.count(EVERYTHING)
        finally:
            threads.remove(threading.get_ident())

    for module in (searcher, compiler):
        monkeypatch.setattr(module, "check_cost", work)
    monkeypatch.setattr(searcher, "VISITOR_SECONDS", 600)
    monkeypatch.setattr("indexer_service.search.workers._COUNT", 0)
    yield threads
    over.set()


@pytest.fixture
def client(indexer, monkeypatch):
    """Of a server in this process."""
    monkeypatch.setattr(terminal, "log_as", lambda json: None)
    indexer.write(post("a", "tide"))
    stop = threading.Event()

    async def serve(listener):
        async with serving_alone(listener.app, indexer.index):
            SiteOptions().open(listener, has_tasks=False)
            async with listener.serving():
                while not stop.is_set():
                    await asyncio.sleep(0.01)

    with ListenOptions(port=0).bound(indexer.folder) as listener:
        server = threading.Thread(target=indexer.do, args=[serve(listener)])
        server.start()
        with httpx.Client(base_url=listener.url, timeout=30, verify=False) as client:
            yield client
        stop.set()
        server.join()


def sent(client, method, path, body, header="Accept: */*"):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), 30)
    head = f"{method} {path} HTTP/1.1\r\nHost: {client.base_url.netloc.decode()}\r\n{header}\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return connection


def test_every_interface_stops_at_the_deadline(client, running, monkeypatch):
    monkeypatch.setattr(searcher, "VISITOR_SECONDS", 0.2)
    for method, path, body in REQUESTS:
        answer = client.request(method, path, content=body)
        assert answer.is_server_error and "stopped after 0.2 s" in answer.text, path
        eventually(lambda: not running)


@pytest.mark.parametrize("is_owner", [False, True])
def test_every_interface_stops_when_the_client_leaves(indexer, client, running, is_owner, caplog):
    header = f"Authorization: Bearer {indexer.folder.token * is_owner}"
    with ExitStack() as stack:
        for request in REQUESTS:
            stack.enter_context(sent(client, *request, header))
        eventually(lambda: len(running) == len(REQUESTS))
    eventually(lambda: not running)
    assert client.get("/v1/search?q=tide").json()["total"] == 1
    assert not caplog.messages


def test_one_visitor_leaves_threads_for_the_others(client, running):
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(sent(client, *REQUESTS[0], "X-Forwarded-For: 192.0.2.1"))
        eventually(lambda: len(running) >= AT_A_TIME)
        other = client.get("/v1/search?q=tide", headers={"X-Forwarded-For": "192.0.2.2"})
        assert (other.json()["total"], len(running)) == (1, AT_A_TIME)
    eventually(lambda: not running)


def test_when_visitors_hold_every_thread_the_owner_works_on_and_health_fails(
    indexer, client, running, monkeypatch
):
    owner = {"Authorization": f"Bearer {indexer.folder.token}"}
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(sent(client, *REQUESTS[0]))
        eventually(lambda: len(running) == searcher.VISITOR_THREADS)
        client.post("/v1/documents", json={"url": "u", "text": "tide"}, headers=owner)
        assert client.get("/v1/search?q=tide", headers=owner).json()["total"] == 2
        with monkeypatch.context() as impatient:
            impatient.setattr(searcher, "HEALTH_SECONDS", 0.2)
            health = client.get("/healthz")
        assert (health.status_code, health.json()["detail"]) == (
            503,
            "Searches wait for over 0.2 s.",
        )
    eventually(lambda: not running)
    assert client.get("/healthz").status_code == 200


def test_an_export_outlasts_the_deadline_of_its_steps(indexer, monkeypatch):
    indexer.write(*(post(f"p{n}") for n in range(3)))
    monkeypatch.setattr(streaming, "_PAGE", 1)
    monkeypatch.setattr(searcher, "_TURN", 0)
    monkeypatch.setattr(searcher, "VISITOR_SECONDS", 1)

    async def read_slowly():
        ids = []
        async for document in indexer.searcher.export("", ANONYMOUS):
            ids.append(document.id)
            await asyncio.sleep(0.6)
        return ids

    assert len(indexer.do(read_slowly())) == 3


def test_the_owners_exports_and_plans_have_no_deadline(indexer, monkeypatch):
    indexer.write(post("a"))
    monkeypatch.setattr(searcher, "OWNER_SECONDS", 0)
    with pytest.raises(Unavailable, match="stopped after 0 s"):
        indexer.search("", OWNER)
    assert indexer.download("", viewer=OWNER).count(b"\n") == 1
    plan = indexer.searcher.ask(OWNER, lambda view: view.count(EVERYTHING), unlimited=True)
    assert indexer.do(plan) == 1


def test_a_cancelled_query_stops(indexer, running):
    async def give_up():
        search = asyncio.create_task(
            indexer.searcher.ask(OWNER, lambda view: compiler.QueryCompiler(view, "endless"))
        )
        await asyncio.to_thread(eventually, lambda: running)
        search.cancel()
        await asyncio.wait([search])

    indexer.do(give_up())
    eventually(lambda: not running)
