"""What every kind of source must do. To run one kind's share: pytest tests/conformance -k NAME."""

import gzip
import re
from itertools import repeat

import pytest

from harvester import unpacking
from harvester.fetch import downloader
from harvester.runs.estimate import estimate
from harvester.sync.outbox import Outbox
from harvester.sync.results import RunOptions
from indexer_service.events import PutDocument
from tests.conformance.sample import samples
from tests.support.harvester_fixture import HarvesterFixture
from tests.support.host import Answer

BOT_CHECK = "<html><head><title>One moment</title></head><body>Are you human?</body></html>"


def each(condition=lambda _: True):
    chosen = [one for one in samples() if condition(one)]
    return pytest.mark.parametrize("source", chosen, indirect=True, ids=lambda one: one.__name__)


@pytest.fixture
def written(monkeypatch):
    """The items' words, in the order in which they are sent to the index."""
    words, send = [], Outbox.send

    async def watched(self, operations):
        for operation in operations:
            if isinstance(operation, PutDocument):
                words.extend(words_in([operation.document]))
        return await send(self, operations)

    monkeypatch.setattr(Outbox, "send", watched)
    return words


def words_in(documents):
    return sorted(word for one in documents for word in set(re.findall(r"marker\w+", one.text)))


def assert_holds(harvester, items):
    assert words_in(harvester.documents().values()) == sorted(item.word for item in items)


def assert_equals_a_fresh_run(harvester, source):
    with HarvesterFixture(source.folder.with_name("fresh")) as fresh:
        assert fresh.full(source.address, name="sample", **source.fields).status == "complete"
        assert harvester.documents() == fresh.documents()


@each()
def test_it_is_recognised_and_read_newest_first_and_a_repeat_is_cheap(
    source, harvester, task, written
):
    first = harvester.harvest(task)
    assert harvester.do(harvester.admin.task(task))["kind"] == source.kind
    assert (first.status, first.added, first.errors) == ("complete", len(source.items), [])
    assert_holds(harvester, source.items)
    if source.is_newest_first:
        assert written.index(source.items[-1].word) < written.index(source.items[0].word)

    written.clear()
    source.host.log.clear()
    again = harvester.harvest(task)
    assert (again.status, again.unchanged, written) == ("complete", len(source.items), [])
    assert len(source.host.log) <= source.repeat_requests, source.host.paths


@each()
def test_any_history_ends_as_a_fresh_full_run_does(source, harvester, task):
    harvester.harvest(task)
    source.add("2015-03-27T12:00")
    source.add("2015-04-02T12:00")
    source.publish()
    quick = harvester.harvest(task)
    assert (quick.status, quick.added, quick.removed) == ("complete", 2, 0)

    source.add("2015-04-09T12:00")
    source.publish()
    newest = harvester.kick(task)
    assert (newest.status, newest.trigger, newest.added) == ("complete", "kick", 1)
    assert_holds(harvester, source.items)

    source.items[5].word = "markeredited"
    if source.shows_removals:
        del source.items[2]
    source.publish()
    assert harvester.full(task).status == "complete"
    assert_holds(harvester, source.items)
    assert_equals_a_fresh_run(harvester, source)


@each(lambda sample: not sample.is_local)
def test_a_run_that_breaks_off_is_resumed(source, harvester, task):
    with HarvesterFixture(source.folder.with_name("trial")) as trial:
        name = trial.task(source.address, **source.fields)
        source.host.log.clear()
        trial.harvest(name)
    paths = [path for path in source.host.paths if path != "/robots.txt"]
    answers = iter(range(len(paths) * 2 // 3))
    source.host.fault = lambda visit: (
        visit.path != "/robots.txt" and next(answers, None) is None and Answer("", 400)
    )
    assert harvester.harvest(task).status in ("partial", "failed")
    indexed = len(harvester.documents())

    source.host.fault = lambda visit: None
    resumed = harvester.harvest(task)
    assert (resumed.status, resumed.added) == ("complete", len(source.items) - indexed)
    assert_equals_a_fresh_run(harvester, source)


@each(lambda sample: not sample.is_local)
def test_a_fault_deletes_nothing(source, harvester, task):
    harvester.harvest(task)
    before = harvester.documents()
    for fault in (Answer(BOT_CHECK), Answer(""), Answer("", 403), Answer("", 400)):
        for spared in (0, 1, 2):
            answers, met = iter(range(spared)), []

            def fail(visit, fault=fault, answers=answers, met=met):
                if visit.path != "/robots.txt" and next(answers, None) is None:
                    met.append(visit)
                    return fault
                return None

            source.host.fault = fail
            result = harvester.full(task)
            assert (result.removed, result.held) == (0, 0), (fault, spared)
            assert result.errors or not met, (fault, spared)
            assert harvester.documents() == before, (fault, spared)
    source.host.fault = lambda visit: None
    assert harvester.harvest(task).status == "complete"
    assert harvester.documents() == before


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
MISBEHAVIOUR = {
    "endless": lambda _: Answer(stream=repeat(b"x" * 2**18)),
    "bomb": lambda _: Answer(gzip.compress(bytes(2**22)), headers={"Content-Encoding": "gzip"}),
    "packed bomb": lambda _: Answer(gzip.compress(b"From a 1:00 2015\nTo: b\n\n" + bytes(2**22))),
    "loop": lambda visit: Answer("", 302, {"Location": visit.path}),
    "entities": lambda _: f'<!DOCTYPE a [<!ENTITY e0 "x">{LAUGHS}]><html a="&e12;">&e12;</html>',
    "nested markup": lambda _: "<html>" + "<div>" * 20_000 + "</div>" * 20_000 + "</html>",
    "nested JSON": lambda _: '{"a":' * 20_000 + "1" + "}" * 20_000,
}


@each(lambda sample: not sample.is_local)
def test_misbehaviour_is_counted_and_deletes_nothing(source, harvester, monkeypatch):
    monkeypatch.setattr(downloader, "MAX_PAGE", 2**20)
    monkeypatch.setattr(downloader, "MAX_DOWNLOAD", 2**20)
    monkeypatch.setattr(unpacking, "MAX_SMALL", 2**20)
    task = harvester.task(source.address, retries=0, **source.fields)
    harvester.harvest(task)
    source.host.log.clear()
    harvester.full(task)
    paths = [one.path for one in source.host.log if one.status != 404]
    before = harvester.documents()
    for name, fault in MISBEHAVIOUR.items():
        for path in {paths[0], paths[-1]}:
            if path.endswith(".md") and name in ("entities", "nested JSON", "packed bomb"):
                continue  # It is as good a text as any.
            source.host.fault = lambda visit, path=path, fault=fault: visit.path == path and fault
            result = harvester.full(task)
            assert (result.removed, result.held) == (0, 0), (name, path)
            assert result.errors, (name, path)
            assert not any("could not be parsed" in one.reason for one in result.errors)
    assert harvester.documents() == before


@each(lambda sample: sample.is_local)
def test_a_disk_that_is_away_deletes_nothing(source, harvester, task):
    harvester.harvest(task)
    before = harvester.documents()
    away = source.folder.rename(source.folder.with_name("away"))
    for _ in range(2):
        result = harvester.full(task)
        assert (result.status, result.removed, result.held) == ("failed", 0, 0)
    away.rename(source.folder)
    assert harvester.harvest(task).status == "complete"
    assert harvester.documents() == before


@each(lambda sample: sample.kind in ("pipermail", "oai-pmh", "maildir"))
def test_kept_documents_outlast_their_hold_until_they_return(source, harvester, task):
    found = harvester.do(
        estimate(*harvester.admin.sources.open(harvester.admin.task_store.task(task)))
    )
    assert 12 / 2 <= found.items <= 12 * 2 or (found.is_minimum and found.items)
    harvester.harvest(task)
    before, everything = harvester.documents(), [*source.items]
    del source.items[1:9]
    source.publish()
    harvester.full(task)
    assert harvester.full(task).held >= 8
    kept = harvester.harvest(task, RunOptions(keep=True))
    for run in (kept, harvester.full(task)):
        assert (run.status, run.held, run.removed) == ("complete", 0, 0)
    assert_holds(harvester, everything)
    assert harvester.harvest(task, RunOptions(release=True)).held >= 8

    harvester.harvest(task, RunOptions(keep=True))
    source.items = everything
    source.publish()
    assert harvester.full(task).status == "complete"
    assert harvester.documents().keys() == before.keys()
    assert harvester.do(harvester.admin.task(task))["kept"] == 0
