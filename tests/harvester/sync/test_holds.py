"""What is held, for how long, and what a confirmation covers."""

import json
import shutil
import time

import pytest

from harvester.spiders.pipermail.spider import PipermailSpider
from harvester.sync.results import RunOptions
from schedules.notifier import Notifier
from tests.support.host import Answer, Host

CONFIRM = RunOptions(confirm=True)
PARKED = "This domain is for sale: buy it today, and build your dream website with us."


@pytest.fixture
def harvested(station, archive):
    station.harvest(archive.fill(4, 10).url, retries=0)
    return archive


def shrink(archive, count):
    del archive.posts[:count]
    return archive.publish().url


def scheduled(station):
    async def start():
        task = station.admin.book.task("keepers")
        return station.admin.runner.start(task, RunOptions(full=True), "schedule")

    return station.result(station.do(start()).result.id)


def park(archive, posts):
    for post in posts:
        post.text = PARKED
    return archive.publish().url


def test_a_mass_replacement_is_held_and_a_few_are_not(station, harvested):
    few = station.full(park(harvested, harvested.posts[:2]))
    assert (few.status, few.updated, len(station.documents("dream"))) == ("complete", 2, 2)
    before = station.documents()
    for result in (station.full(park(harvested, harvested.posts)), station.harvest("keepers")):
        assert (result.status, result.held, result.updated) == ("held", 38, 0)
        assert all(step.replaced for step in result.plan)
    assert station.documents() == before
    result = station.harvest("keepers", CONFIRM)
    assert (result.status, result.updated, len(station.documents("dream"))) == ("complete", 38, 40)
    assert station.full("keepers").updated == 0


def test_a_confirmation_looks_again_at_what_was_replaced(station, harvested):
    before, texts = station.documents(), [post.text for post in harvested.posts]
    assert station.full(park(harvested, harvested.posts)).held == 40
    for post, text in zip(harvested.posts, texts, strict=True):
        post.text = text
    result = station.harvest(harvested.publish().url, CONFIRM)
    assert (result.status, result.updated, station.documents()) == ("complete", 0, before)


def test_a_lost_manifest_lets_no_mass_replacement_through(station, harvested):
    shutil.rmtree(station.folder.part("harvest") / "manifests")
    assert station.harvest(park(harvested, harvested.posts)).held == 40


def test_mass_edits_and_a_new_parser_are_not_held(station, harvested, monkeypatch):
    for post in harvested.posts:
        post.text += " A new footer."
    assert station.full(harvested.publish().url).updated == 40
    monkeypatch.setattr(PipermailSpider, "version", 1000)
    result = station.harvest(park(harvested, harvested.posts))
    assert (result.status, result.updated) == ("complete", 40)


def test_records_that_come_with_their_listing_are_held_unless_they_close(station, tmp_path):
    def write(text, front=""):
        for number in range(8):
            (folder / f"{number}.md").write_text(f"---\ntitle: Note\n{front}---\n{text} {number}\n")

    (folder := tmp_path / "notes").mkdir()
    write("The lantern of the north station is lit")
    station.harvest(folder)
    write(PARKED)
    assert [station.harvest(folder).held for _ in range(2)] == [8, 8]
    write("The lantern of the north station is lit")
    assert station.harvest(folder).status == "complete"
    write(PARKED)
    assert station.harvest(folder).held == 8
    assert station.harvest(folder, CONFIRM).updated == 8
    write("Withdrawn", "published: false\n")
    assert station.harvest(folder).updated == 8


@pytest.mark.parametrize("more", [2, 20])
def test_a_confirmation_covers_only_the_run_that_it_names(station, harvested, more):
    shown = station.full(shrink(harvested, 8))
    assert station.full(shrink(harvested, more)).held == 8 + more
    result = station.harvest("keepers", RunOptions(confirm=True, shown=shown.id))
    assert (result.status, result.removed, result.held) == ("held", 8, more)
    assert station.harvest("keepers").held == more
    assert station.harvest("keepers", CONFIRM).removed == more


def test_a_confirmation_does_not_cover_what_a_schedule_has_added_since(station, harvested):
    shrink(harvested, 8)
    assert scheduled(station).held == 8
    shrink(harvested, 20)
    assert scheduled(station).held == 28
    assert [station.harvest("keepers", CONFIRM).removed for _ in range(2)] == [8, 20]


def test_a_hold_lapses_once_most_have_returned(station, harvested):
    posts = harvested.posts[:]
    assert station.full(shrink(harvested, 20)).held == 20
    harvested.posts = posts[1:]
    result = station.harvest(harvested.publish().url)
    assert (result.status, result.removed) == ("complete", 1)


@pytest.mark.parametrize("kind", ["cancelled", "failed", "partial", "bounded", "no manifest"])
def test_no_run_hides_a_hold(station, harvested, host, kind):
    dates = sorted(one.date for one in station.documents().values())[:8]
    held = station.full(shrink(harvested, 8))
    with Host() as webhook:
        webhook.fault = lambda _: Answer("")
        station.admin.runner.after_run.append(Notifier(station.admin.book, webhook.url).after_run)
        if kind == "no manifest":
            shutil.rmtree(station.folder.part("harvest") / "manifests")
        if kind == "cancelled":
            host.fault = lambda _: time.sleep(0.1)
            run = station.do(station.admin.start("keepers", RunOptions(full=True)))
            station.do(station.admin.cancel("keepers"))
            result = station.result(run.id)
        elif kind == "bounded":
            result = station.harvest("keepers", RunOptions(since=dates[-3]))
        else:
            broken = "/keepers/" if kind == "failed" else "March/thread.html"
            host.fault = lambda visit: visit.path.endswith(broken) and Answer("", 400)
            result = station.full("keepers")
    assert result.status == (kind if kind in ("cancelled", "failed") else "held")
    assert {step.id for step in result.plan} == {step.id for step in held.plan}
    assert station.do(station.admin.task("keepers"))["trouble"].startswith("8 removals are held")
    assert [json.loads(visit.body)["event"] for visit in webhook.log] == ["held"]
    host.fault = lambda _: None
    assert station.harvest("keepers", CONFIRM).removed == 8


@pytest.mark.parametrize("volume", ["2015-February", "2015-March"])
@pytest.mark.parametrize("returns", [True, False])
def test_a_volume_that_stays_404_is_held(station, archive, host, volume, returns):
    station.harvest(archive.fill(3, 2).url)
    del host.pages[f"{archive.root}{volume}/thread.html"]
    results = [station.full("keepers"), station.harvest("keepers"), station.harvest("keepers")]
    assert [(one.status, one.held) for one in results] == [("partial", 0), *[("held", 2)] * 2]
    if returns:
        archive.publish()
    result = station.harvest("keepers", CONFIRM)
    assert (result.status, len(station.urls())) == ("complete", 6 if returns else 4)
    last = station.harvest("keepers")
    assert (last.status, last.unretrievable) == ("complete", not returns)
    archive.publish()
    assert (station.harvest("keepers").status, len(station.urls())) == ("complete", 6)
