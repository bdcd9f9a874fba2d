import json
import shutil
from contextlib import AsyncExitStack

import pytest

from indexer_service.engines.tantivy import engine
from indexer_service.engines.tantivy.engine import TantivyEngine
from indexer_service.engines.tantivy.files import segment_sizes
from indexer_service.events import ForgetMarks
from indexer_service.local import open_for_reading
from indexer_service.search import paging
from indexer_service.search.model import SearchRequest
from indexer_service.search.visibility import OWNER
from indexer_service.storage.erasure import message_mark
from tests.support.command import eventually
from tests.support.index_fixture import IndexFixture, post


def files_of(indexer):
    return indexer.folder.part("index") / "tantivy"


def remove(pattern):
    return lambda folder: [path.unlink() for path in folder.glob(pattern)]


def rewrite(pattern, change):
    return lambda folder: [
        path.write_bytes(change(path.read_bytes())) for path in folder.glob(pattern)
    ]


DAMAGE = {
    "no folder": shutil.rmtree,
    "no list of files": remove("meta.json"),
    "no positions": remove("*.pos"),
    "a cut list": rewrite("meta.json", lambda data: data[:40]),
    "another list": rewrite("meta.json", lambda data: b"[]"),
    "a cut file": rewrite("*.idx", lambda data: data[:-9]),
    "an empty file": rewrite("*.fast", lambda data: b""),
    "a lost start": rewrite("*.term", lambda data: data[60:]),
    "zeroes within": rewrite("*.idx", lambda data: bytes(20) + data[20:]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_are_rebuilt(indexer, damage):
    indexer.write(post("a", "leaking valve"))
    indexer.close()
    DAMAGE[damage](files_of(indexer))
    indexer.open()
    assert indexer.ids('"leaking valve"') == {"a"}


def test_another_format_is_rebuilt(indexer, monkeypatch):
    indexer.write(post("a", "valve"))
    indexer.close()
    monkeypatch.setattr(engine, "FORMAT", 999)
    indexer.open()
    assert indexer.index.replica.engine.snapshot().checkpoint.format == 999
    assert indexer.ids("valve") == {"a"}


def test_the_files_of_another_store_are_rebuilt(indexer, tmp_path):
    indexer.write(post("a", "valve"))
    indexer.close()
    with IndexFixture(tmp_path / "other") as other:
        other.write(post("b", "pump"))
    shutil.rmtree(files_of(indexer))
    shutil.copytree(files_of(other), files_of(indexer))
    indexer.open()
    assert (indexer.ids("valve"), indexer.ids("pump")) == ({"a"}, set())


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_no_erased_word_stays_on_disk(indexer, monkeypatch, is_interrupted):
    def holds_it():
        paths = files_of(indexer).parent.rglob("*")
        return any(b"quixotic" in path.read_bytes() for path in paths if path.is_file())

    indexer.write(post("a", "quixotic", author="quixotic", message_id="m@x"), post("b", "valve"))
    assert holds_it()
    if is_interrupted:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(engine, "_fill", lambda *_: 1 / 0)
            indexer.write(ForgetMarks([message_mark("m@x")]))
        indexer.close()
        indexer.open()
    else:
        indexer.write(ForgetMarks([message_mark("m@x")]))
    assert not holds_it()
    assert indexer.ids() == {"b"}


def rebuilding(number=0):
    """An erasure has a small index rebuilt."""
    return [post("x", message_id=f"{number}@x"), ForgetMarks([message_mark(f"{number}@x")])]


def test_duplicates_are_found_across_the_steps_of_a_rebuild(indexer, monkeypatch):
    monkeypatch.setattr(engine, "_REBUILT_AT_ONCE", 1)
    indexer.write(*(post(f"p{n}", source=f"s{n // 3}", message_id=f"m{n % 3}") for n in range(6)))
    indexer.write(*rebuilding())
    assert indexer.search().total == 3


def test_a_reader_follows_the_writer_through_commits_and_rebuilds(indexer):
    stack = AsyncExitStack()
    reader = indexer.do(stack.enter_async_context(open_for_reading(indexer.folder)))
    for number in range(12):
        indexer.write(post("a", f"version{number}"), *rebuilding(number) * (number % 5 == 4))
        [hit] = indexer.do(reader.search(SearchRequest(q="version*"))).hits
        assert hit.snippet == f"version{number}"
    indexer.do(stack.aclose())


def test_an_export_misses_nothing_that_is_replaced_meanwhile(indexer, monkeypatch):
    monkeypatch.setattr(paging, "_STREAMED_AT_ONCE", 2)
    indexer.write(*(post(f"p{n}", "old") for n in range(5)))
    chunks = indexer.do(indexer.searcher.download("", "jsonl", OWNER))
    indexer.write(post("p1", "new"))
    indexer.write(post("p2", "new"))
    lines = map(json.loads, indexer.drain(chunks).splitlines())
    assert sorted(line["id"] for line in lines) == [f"p{n}" for n in range(5)]


def test_sound_files_are_kept(indexer):
    indexer.write(post("a", "valve"))
    indexer.close()
    before = sorted(files_of(indexer).iterdir())
    indexer.open()
    assert sorted(files_of(indexer).iterdir()) == before


def test_a_commit_that_died_before_its_list_of_files_is_repeated(indexer, tmp_path, monkeypatch):
    indexer.write(post("a", "valve"), post("b", "valve"))
    indexer.close()
    before = shutil.copytree(files_of(indexer), tmp_path / "before")
    (before / ".managed.json").unlink()
    indexer.open()
    indexer.write(post("a", "pump"))
    indexer.close()
    shutil.copytree(before, files_of(indexer), dirs_exist_ok=True)
    monkeypatch.delattr(engine, "_fill")  # A rebuild would hide the fault.
    indexer.open()
    assert (indexer.ids("valve"), indexer.ids("pump")) == ({"b"}, {"a"})


def test_files_that_take_no_commit_are_rebuilt(indexer):
    indexer.write(post("a", "valve"))
    indexer.close()
    indexer.open()
    (files_of(indexer) / ".managed.json").write_text("[")
    indexer.write(post("b", "valve"))
    assert indexer.ids("valve") == {"a", "b"}


def test_an_idle_index_merges_the_segments_of_a_bulk_write(indexer, monkeypatch):
    if not isinstance(engine := indexer.index.replica.engine, TantivyEngine):
        pytest.skip("OpenSearch merges by itself")
    monkeypatch.setattr("indexer_service.engines.tantivy.engine._WORTH_MERGING", 10)
    for batch in range(3):
        indexer.write(*(post(f"{batch}/{n}", "fog") for n in range(10)))
    folder = indexer.index.store.path.with_name("tantivy")

    def is_merged():
        indexer.do(indexer.index.replica.exclusively(engine.merge_if_idle))
        return sum(size > 1 for size in segment_sizes(folder)) == 1

    eventually(is_merged)
    indexer.write(post("later", "fog"))
    assert indexer.search("fog").total == 31
