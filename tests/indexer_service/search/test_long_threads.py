"""Threads of any length and shape are found whole, in few calls to the engine."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from indexer_service.search import threads
from indexer_service.search.view import View
from indexer_service.search.visibility import ANONYMOUS
from tests.support.index_fixture import post

LENGTH = 2500
SHAPES = {
    "star": lambda n: {"message_id": f"{n}@x", "references": ["0@x"]},
    "archiver's star": lambda n: {"thread": "p0"},
    "chain": lambda n: {"message_id": f"{n}@x", "references": [f"{n - 1}@x"]},
    "renamed chain": lambda n: {"parent": f"p{n - 1}", "title": f"Part {n}"},
    "shuffled chain": lambda n: {"parent": f"p{n - 1}", "title": "Tides"},
    "subject": lambda n: {"message_id": f"{n}@x", "title": "Re: Tides"},
}


def dated(id, minute, **fields):
    date = (datetime(2004, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)).isoformat()
    return post(id, "valve", date=date, **fields)


@pytest.fixture
def calls(monkeypatch):
    made = []
    for name in ("find", "numbers"):

        def counted(*arguments, method=getattr(View, name), **options):  # noqa: B008
            made.append(method)
            assert len(made) < 1000, "The search takes a query for each post."
            return method(*arguments, **options)

        monkeypatch.setattr(View, name, counted)
    return made


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_thread_is_one_hit_and_is_exported_whole(indexer, calls, shape):
    posts = [dated(f"p{n}", n, **SHAPES[shape](n)) for n in range(LENGTH)]
    if "shuffled" in shape:
        random.Random(1).shuffle(posts)
    indexer.write(dated("before", -1), *posts[:1200], dated("amid", 9), *posts[1200:])
    for sort in ("relevance", "oldest"):
        hits = indexer.search("valve", group=True, sort=sort).hits
        assert sorted(hit.in_thread for hit in hits) == [1, 1, LENGTH]
    assert len(calls) < 200
    assert indexer.paged("valve", group=True, sort="oldest", limit=1) == ["before", "p0", "amid"]
    assert indexer.search("thread:p2000").total == LENGTH
    assert indexer.download("thread:p7").count(b"\n") == LENGTH
    shown = indexer.do(indexer.searcher.thread("p7", ANONYMOUS))
    assert (len(shown.posts), shown.cut) == (threads.MAX_POSTS, True)


def test_reading_ahead_joins_no_threads_and_crosses_no_private_post(indexer):
    chains = [
        dated(f"{name}{n}", n, parent=f"{name}{n - 1}", title="Tides", published=n != 60)
        for n in range(100)
        for name in "ab"
    ]
    indexer.write(*chains)
    assert indexer.ids("thread:a0") == {f"a{n}" for n in range(60)}
    assert indexer.ids("thread:b99") == {f"b{n}" for n in range(61, 100)}
    assert sorted(hit.in_thread for hit in indexer.search(group=True).hits) == [39, 39, 60, 60]
