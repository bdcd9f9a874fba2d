import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from itertools import count
from types import SimpleNamespace

import httpx
import pytest
import uvloop

from indexer_service.engines import progress
from indexer_service.engines.tantivy.engine import TantivyEngine
from indexer_service.events import ForgetMarks, RemoveDocument
from indexer_service.index import perform
from indexer_service.reindex import build as reindexing
from indexer_service.storage.erasure import message_mark
from indexer_service.storage.frozen_store import FrozenStore
from sheaf.errors import Conflict, SheafError
from sheaf.folder import DataFolder
from sheaf_cli import terminal
from sheaf_cli.serving import startup
from sheaf_cli.serving.listener import ListenOptions
from tests.indexer_service.search.traffic import Traffic, note
from tests.support.command import eventually
from tests.support.index_fixture import IndexFixture, post


def indexes_in(data):
    return sorted(path.name for path in data.glob("index/tantivy*"))


def reindex_beside(indexer):
    """The shelf's loop runs only when it is asked to, and must, to make the switch."""
    return indexer.do(asyncio.to_thread(asyncio.run, reindexing.reindex(indexer.folder, None)))


def after_the_first_build(monkeypatch, interlude):
    rebuild, pending = TantivyEngine.rebuild, [interlude]

    def interrupted(engine, store):
        rebuild(engine, store)
        if isinstance(store, FrozenStore) and pending:
            pending.pop()()

    monkeypatch.setattr(TantivyEngine, "rebuild", interrupted)


def writing(indexer, *batches):
    loop = indexer.do(_running_loop())
    return lambda: [
        asyncio.run_coroutine_threadsafe(perform(indexer.index, batch), loop).result()
        for batch in batches
    ]


async def _running_loop():
    return asyncio.get_running_loop()


def test_no_request_fails_during_a_reindex_or_after_a_killed_one(sheaf):
    with sheaf.serve("indexer", "--multicast", "off") as server:
        server.add(*(note(f"n{n}", f"ballast number{n} " * 20) for n in range(4000)))
        with Traffic(server).flowing() as traffic:
            with sheaf.start("reindex") as doomed:
                eventually(lambda: len(indexes_in(sheaf.data)) > 1, 90)
                doomed.kill()
            eventually(lambda: not (sheaf.data / "index/reindex.json").exists())
            [before] = indexes_in(sheaf.data)
            assert sheaf.json("reindex")["engine"] == "embedded"
            traffic.await_more()
        [after] = indexes_in(sheaf.data)
        assert after != before
        assert server.total("ballast") == 4000


def test_without_a_server(sheaf, host):
    assert "holds no index" in sheaf.run("reindex", status=2).stderr
    with IndexFixture(sheaf.data) as indexer:
        indexer.write(post("a", "valve"))
    refusal = sheaf.run("reindex", "--opensearch", host.url, status=1).stderr
    assert refusal == f"{host.url} does not answer as OpenSearch does.\n"
    assert sheaf.json("reindex")["documents"] == 1
    assert sheaf.json("search", "valve")["total"] == 1
    assert len(indexes_in(sheaf.data)) == 1


def test_removals_during_the_build_are_caught_up_without_another(indexer, monkeypatch):
    indexer.write(*(post(id, "valve") for id in "abc"))
    after_the_first_build(monkeypatch, writing(indexer, *([RemoveDocument(id)] for id in "abx")))
    reindex_beside(indexer)
    assert indexer.index.store.state().purged == 0
    assert indexer.ids("valve") == {"c"}


@pytest.mark.parametrize("moment", ["building", "built"])
def test_an_erasure_during_a_reindex_leaves_no_word(indexer, monkeypatch, moment):
    indexer.write(post("a", "quixotic", message_id="m@x"), post("b", "valve"))
    erase = writing(indexer, [ForgetMarks([message_mark("m@x")])])
    if moment == "building":
        after_the_first_build(monkeypatch, erase)
    else:
        build = reindexing._build
        monkeypatch.setattr(reindexing, "_build", lambda *given: (build(*given), erase())[0])
    reindex_beside(indexer)
    files = [path for path in indexer.folder.path.rglob("*") if path.is_file()]
    assert not any(b"quixotic" in path.read_bytes() for path in files)
    assert indexer.ids() == {"b"}


def test_an_index_that_lacks_a_document_is_not_switched_to(indexer, monkeypatch):
    indexer.write(post("a", "valve"), post("b", "valve"))
    whole = FrozenStore.bodies_after
    monkeypatch.setattr(FrozenStore, "bodies_after", lambda *given: iter([*whole(*given)][1:]))
    with pytest.raises(SheafError, match="differs from the store"):
        reindex_beside(indexer)
    assert (indexes_in(indexer.folder.path), indexer.ids()) == (["tantivy"], {"a", "b"})


def test_a_cancelled_reindex_clears_up_at_once(indexer, monkeypatch):
    indexer.write(post("a", "valve"))

    async def cancelled():
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        after_the_first_build(monkeypatch, lambda: loop.call_soon_threadsafe(task.cancel))
        with pytest.raises(asyncio.CancelledError):
            await reindexing.reindex(indexer.folder, None)

    asyncio.run(cancelled())
    assert (indexes_in(indexer.folder.path), indexer.ids()) == (["tantivy"], {"a"})


def test_one_reindex_at_a_time(indexer, monkeypatch):
    def second():
        with ThreadPoolExecutor() as pool, pytest.raises(Conflict, match="Another reindex"):
            pool.submit(asyncio.run, reindexing.reindex(indexer.folder, None)).result()

    after_the_first_build(monkeypatch, second)
    reindex_beside(indexer)
    assert indexes_in(indexer.folder.path) != ["tantivy"]


def test_a_long_build_tells_its_progress(monkeypatch, caplog):
    clock = count(0, 0.5)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with caplog.at_level("INFO"):
        assert [*progress.reported(range(30), 30)] == [*range(30)]
    assert caplog.messages == [
        "Building the search index: 4 of 30 documents, 0:00:13 left.",
        "Building the search index: 24 of 30 documents, 0:00:03 left.",
    ]


def test_a_server_says_why_it_is_not_serving_yet(tmp_path, monkeypatch):
    monkeypatch.setattr(startup, "BRIEF", 0)
    monkeypatch.setattr(terminal, "log_as", lambda json: None)

    async def statuses(listener, client):
        @asynccontextmanager
        async def slow_index():
            yield await client.get("/docs")

        async with startup.opening(listener, slow_index()) as early, listener.serving():
            await client.aclose()
            return early, await asyncio.to_thread(httpx.get, f"{listener.url}/docs", timeout=60)

    with ListenOptions(port=0).bound(DataFolder(tmp_path)) as listener:
        client = httpx.AsyncClient(base_url=listener.url, timeout=60)
        early, late = uvloop.run(statuses(listener, client))
    assert (early.status_code, late.status_code) == (503, 200)
    assert "search index up to date" in early.json()["detail"]
