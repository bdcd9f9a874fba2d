"""A busy server searches in several processes, and nobody can tell from the answers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from sheaf.concurrency import CORES
from tests.support.command import Sheaf, eventually

pytestmark = pytest.mark.skipif(CORES < 2, reason="one core needs no workers")
ASKED = {"q": "fog signals", "facets": True, "histogram": True, "limit": 100}


def post(id, **fields):
    text = f"The fog signal of post {id} goes to north@example.org. " * 20
    return {"id": id, "url": f"https://example.org/{id}", "text": text, **fields}


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [one for one in children if one.status() != psutil.STATUS_ZOMBIE]


def busy(server):
    """The workers, once one of them has the index open."""

    def search(_):
        server.anonymous.get("/v1/search", params=ASKED).raise_for_status()

    def at_work():
        with ThreadPoolExecutor(8) as visitors:
            list(visitors.map(search, range(16)))
        workers = workers_of(server)
        files = [file.path for one in workers for file in one.open_files()]
        return any(path.endswith("store.db") for path in files) and workers

    return eventually(at_work, 90)


@pytest.fixture
def server(tmp_path):
    with Sheaf(tmp_path).serve("indexer", "--multicast", "off") as server:
        server.add(*(post(f"open{n}", date="2004-03-27") for n in range(100)))
        server.add(post("closed", published=False))
        yield server


def test_workers_answer_as_the_server_does_and_see_every_acknowledged_write(server):
    def answers():
        return [
            (response.status_code, response.json())
            for client in (server.anonymous, server.owner)
            for asked in (ASKED, {"q": "fogg"}, {"q": "after:never"})
            for response in [client.get("/v1/search", params=asked)]
        ]

    alone = answers()
    assert not workers_of(server)
    assert [status for status, _ in alone] == [200, 200, 400] * 2
    assert [alone[0][1]["total"], alone[3][1]["total"]] == [100, 101]
    busy(server)
    assert answers() == alone
    for number in range(1, 11):
        server.add(post(f"new{number}", title="lantern"))
        assert server.total("lantern") == number
    server.add(post("new1", title="lantern", published=False), {"remove": "new2"})
    assert (server.total("lantern"), server.total("lantern", server.owner)) == (8, 9)


def test_dead_workers_lose_no_search_and_a_dead_server_leaves_no_worker(server):
    killed = busy(server)
    for worker in killed:
        worker.kill()
    assert [server.total("fog") for _ in range(5)] == [100] * 5
    # They must be reaped. A server that has been busy may already have started others.
    eventually(lambda: not any(worker.is_running() for worker in killed))
    workers = busy(server)
    server.process.kill()

    def is_gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(lambda: all(map(is_gone, workers)))


def test_a_worker_that_goes_on_after_its_client_left_is_ended(server):
    stuck = busy(server)
    for worker in stuck:
        worker.suspend()  # As deaf as in one long call to the engine.
    try:
        with pytest.raises(httpx.ReadTimeout):
            server.anonymous.get("/v1/search", params=ASKED, timeout=1)
        eventually(lambda: not all(worker.is_running() for worker in stuck), 10)
    finally:
        for worker in stuck:
            with suppress(psutil.NoSuchProcess):
                worker.resume()
    assert server.total("fog") == 100
