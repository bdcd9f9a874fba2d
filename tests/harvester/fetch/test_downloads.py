"""Downloads and decompression: where they stop, and what they leave behind."""

import asyncio
import gzip
import os
import shutil
import tempfile
import time
from itertools import chain, repeat
from pathlib import Path
from types import SimpleNamespace

import pytest

from harvester.sync.results import RunOptions
from tests.harvester.spiders.lists.test_mailboxes import CLEAN
from tests.support.command import eventually
from tests.support.host import Answer

MIB = 2**20


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def task(harvester, host):
    host.pages["/keepers.mbox"] = CLEAN
    harvester.harvest(f"{host.url}/keepers.mbox", name="keepers")
    host.log.clear()
    return "keepers"


def endless(pause=0, status=200):
    line = b"wick\n" * (1 if pause else 2**14)
    lines = (time.sleep(pause) or line for _ in repeat(None))
    return Answer(status=status, stream=chain([CLEAN], lines))


def unnamed_files():
    """The sizes of those that this process holds open, but for pytest's own."""
    sizes = []
    for number in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        try:
            status = os.fstat(number)
        except OSError:
            continue
        if status.st_nlink == 0 and status.st_size and os.pread(number, 5, 0) == b"From ":
            sizes.append(status.st_size)
    return sizes


def assert_refused_once(result, host, reason):
    assert (result.status, result.removed) == ("failed", 0)
    assert reason in result.errors[0].reason
    assert host.paths.count("/keepers.mbox") == 1
    assert unnamed_files() == []


@pytest.fixture
def nearly_full(monkeypatch):
    disk = SimpleNamespace(total=2**40, free=100 * MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    monkeypatch.setattr("harvester.fetch.downloader.MAX_DOWNLOAD", 64 * MIB)


@pytest.mark.parametrize(
    "answer",
    [endless, lambda: CLEAN + b"\n" * 2 * MIB, lambda: gzip.compress(CLEAN + b"\n" * 4 * MIB)],
    ids=["endless", "announced", "compressed"],
)
def test_a_nearly_full_disk_is_not_filled(harvester, host, task, nearly_full, answer):
    host.pages["/keepers.mbox"] = answer()
    assert_refused_once(harvester.harvest(task), host, "the disk is nearly full")


def test_a_source_on_disk_does_not_fill_it_either(harvester, tmp_path, nearly_full):
    (file := tmp_path / "keepers.mbox.gz").write_bytes(gzip.compress(CLEAN + b"\n" * 4 * MIB))
    assert "the disk is nearly full" in harvester.harvest(file).errors[0].reason
    assert unnamed_files() == []


def test_a_failed_write_is_not_retried(sheaf, host):
    host.pages["/keepers.mbox"] = CLEAN
    sheaf.harvest(f"{host.url}/keepers.mbox", "--name", "keepers")
    host.pages["/keepers.mbox"] = lambda _: endless()
    host.log.clear()
    program, sheaf.program = sheaf.program, "sh"
    limited = sheaf.run("-c", 'ulimit -f 32768; exec "$0" harvest keepers', program, status=1)
    assert "set TMPDIR" in limited.stdout + limited.stderr
    assert host.paths.count("/keepers.mbox") == 1


def test_a_download_past_its_size_or_time_is_not_retried(harvester, host, task, monkeypatch):
    monkeypatch.setattr("harvester.fetch.downloader.MAX_DOWNLOAD", MIB)
    host.pages["/keepers.mbox"] = lambda _: endless()
    assert_refused_once(harvester.harvest(task), host, "over the limit of 1 MiB")
    monkeypatch.setattr("harvester.fetch.downloader.DOWNLOAD_PATIENCE", 0.02)
    host.pages["/keepers.mbox"] = lambda _: endless(0.01)
    host.log.clear()
    assert_refused_once(harvester.harvest(task), host, "did not end within")


def test_the_body_of_an_error_is_not_downloaded(harvester, host, task, nearly_full):
    host.pages["/keepers.mbox"] = lambda _: endless(status=400)
    assert_refused_once(harvester.harvest(task), host, "answered 400")


def test_a_cut_off_download_is_retried_and_leaves_nothing(harvester, host, task):
    answers = iter([Answer(CLEAN, cut_off=True), CLEAN.replace(b"leo1", b"leoX")])
    host.pages["/keepers.mbox"] = lambda _: next(answers)
    assert (harvester.harvest(task).updated, unnamed_files()) == (1, [])


def test_a_cancelled_download_leaves_nothing(harvester, host, task):
    host.pages["/keepers.mbox"] = lambda _: endless(0.01)
    run = harvester.do(harvester.admin.start(task, RunOptions()))
    eventually(lambda: harvester.do(asyncio.sleep(0.02)) or unnamed_files())
    harvester.do(harvester.admin.cancel(task))
    assert (harvester.result(run.id).status, unnamed_files()) == ("cancelled", [])


def test_a_killed_download_leaves_no_file(sheaf, host, temporary):
    def drip():
        yield CLEAN
        sent.append(True)
        yield from endless(0.01).stream

    sent, host.pages["/keepers.mbox"] = [], CLEAN
    sheaf.harvest(f"{host.url}/keepers.mbox", "--name", "keepers")
    host.pages["/keepers.mbox"] = Answer(stream=drip())
    sheaf.environment["TMPDIR"] = str(temporary)
    with sheaf.start("harvest", "keepers") as process:
        try:
            eventually(lambda: sent)
        finally:
            process.kill()
    assert list(temporary.iterdir()) == []


def test_a_kick_does_not_download_it_again_for_each_look(
    harvester, host, task, nearly_full, monkeypatch
):
    monkeypatch.setattr("harvester.runs.kicks.PATIENCE_WITHOUT_CONTEXT", 1.5)
    host.pages["/keepers.mbox"] = lambda _: endless()
    assert_refused_once(harvester.kick(task), host, "the disk is nearly full")
