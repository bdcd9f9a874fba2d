import json
import shutil
from contextlib import AsyncExitStack

import pytest

from indexer_service.engines.tantivy import engine
from indexer_service.events import ForgetMarks
from indexer_service.local import open_for_reading
from indexer_service.search import paging
from indexer_service.search.model import SearchRequest
from indexer_service.search.visibility import OWNER
from indexer_service.storage.erasure import message_mark
from tests.support.index_fixture import IndexFixture, post


def files_of(shelf):
    return shelf.folder.part("index") / "tantivy"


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
def test_damaged_files_are_rebuilt(shelf, damage):
    shelf.write(post("a", "leaking valve"))
    shelf.close()
    DAMAGE[damage](files_of(shelf))
    shelf.open()
    assert shelf.ids('"leaking valve"') == {"a"}


def test_another_format_is_rebuilt(shelf, monkeypatch):
    shelf.write(post("a", "valve"))
    shelf.close()
    monkeypatch.setattr(engine, "FORMAT", 999)
    shelf.open()
    assert shelf.index.replica.engine.snapshot().checkpoint.format == 999
    assert shelf.ids("valve") == {"a"}


def test_the_files_of_another_store_are_rebuilt(shelf, tmp_path):
    shelf.write(post("a", "valve"))
    shelf.close()
    with IndexFixture(tmp_path / "other") as other:
        other.write(post("b", "pump"))
    shutil.rmtree(files_of(shelf))
    shutil.copytree(files_of(other), files_of(shelf))
    shelf.open()
    assert (shelf.ids("valve"), shelf.ids("pump")) == ({"a"}, set())


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_no_erased_word_stays_on_disk(shelf, monkeypatch, is_interrupted):
    def holds_it():
        paths = files_of(shelf).parent.rglob("*")
        return any(b"quixotic" in path.read_bytes() for path in paths if path.is_file())

    shelf.write(post("a", "quixotic", author="quixotic", message_id="m@x"), post("b", "valve"))
    assert holds_it()
    if is_interrupted:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(engine, "_fill", lambda *_: 1 / 0)
            shelf.write(ForgetMarks([message_mark("m@x")]))
        shelf.close()
        shelf.open()
    else:
        shelf.write(ForgetMarks([message_mark("m@x")]))
    assert not holds_it()
    assert shelf.ids() == {"b"}


def rebuilding(number=0):
    """An erasure has a small index rebuilt."""
    return [post("x", message_id=f"{number}@x"), ForgetMarks([message_mark(f"{number}@x")])]


def test_duplicates_are_found_across_the_steps_of_a_rebuild(shelf, monkeypatch):
    monkeypatch.setattr(engine, "_REBUILT_AT_ONCE", 1)
    shelf.write(*(post(f"p{n}", source=f"s{n // 3}", message_id=f"m{n % 3}") for n in range(6)))
    shelf.write(*rebuilding())
    assert shelf.search().total == 3


def test_a_reader_follows_the_writer_through_commits_and_rebuilds(shelf):
    stack = AsyncExitStack()
    reader = shelf.do(stack.enter_async_context(open_for_reading(shelf.folder)))
    for number in range(12):
        shelf.write(post("a", f"version{number}"), *rebuilding(number) * (number % 5 == 4))
        [hit] = shelf.do(reader.search(SearchRequest(q="version*"))).hits
        assert hit.snippet == f"version{number}"
    shelf.do(stack.aclose())


def test_an_export_misses_nothing_that_is_replaced_meanwhile(shelf, monkeypatch):
    monkeypatch.setattr(paging, "_STREAMED_AT_ONCE", 2)
    shelf.write(*(post(f"p{n}", "old") for n in range(5)))
    chunks = shelf.do(shelf.finder.download("", "jsonl", OWNER))
    shelf.write(post("p1", "new"))
    shelf.write(post("p2", "new"))
    lines = map(json.loads, shelf.drain(chunks).splitlines())
    assert sorted(line["id"] for line in lines) == [f"p{n}" for n in range(5)]


def test_sound_files_are_kept(shelf):
    shelf.write(post("a", "valve"))
    shelf.close()
    before = sorted(files_of(shelf).iterdir())
    shelf.open()
    assert sorted(files_of(shelf).iterdir()) == before


def test_a_commit_that_died_before_its_list_of_files_is_repeated(shelf, tmp_path, monkeypatch):
    shelf.write(post("a", "valve"), post("b", "valve"))
    shelf.close()
    before = shutil.copytree(files_of(shelf), tmp_path / "before")
    (before / ".managed.json").unlink()
    shelf.open()
    shelf.write(post("a", "pump"))
    shelf.close()
    shutil.copytree(before, files_of(shelf), dirs_exist_ok=True)
    monkeypatch.delattr(engine, "_fill")  # A rebuild would hide the fault.
    shelf.open()
    assert (shelf.ids("valve"), shelf.ids("pump")) == ({"b"}, {"a"})


def test_files_that_take_no_commit_are_rebuilt(shelf):
    shelf.write(post("a", "valve"))
    shelf.close()
    shelf.open()
    (files_of(shelf) / ".managed.json").write_text("[")
    shelf.write(post("b", "valve"))
    assert shelf.ids("valve") == {"a", "b"}
