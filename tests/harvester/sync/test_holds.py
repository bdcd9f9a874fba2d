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
def harvested(harvester, archive):
    harvester.harvest(archive.fill(4, 10).url, retries=0)
    return archive


def shrink(archive, count):
    del archive.posts[:count]
    return archive.publish().url


def scheduled(harvester):
    async def start():
        task = harvester.admin.task_store.task("keepers")
        return harvester.admin.runner.start(task, RunOptions(full=True), "schedule")

    return harvester.result(harvester.do(start()).result.id)


def park(archive, posts):
    for post in posts:
        post.text = PARKED
    return archive.publish().url


def test_a_mass_replacement_is_held_and_a_few_are_not(harvester, harvested):
    few = harvester.full(park(harvested, harvested.posts[:2]))
    assert (few.status, few.updated, len(harvester.documents("dream"))) == ("complete", 2, 2)
    before = harvester.documents()
    for result in (harvester.full(park(harvested, harvested.posts)), harvester.harvest("keepers")):
        assert (result.status, result.held, result.updated) == ("held", 38, 0)
        assert all(step.replaced for step in result.plan)
    assert harvester.documents() == before
    result = harvester.harvest("keepers", CONFIRM)
    assert (result.status, result.updated, len(harvester.documents("dream"))) == (
        "complete",
        38,
        40,
    )
    assert harvester.full("keepers").updated == 0


def test_a_confirmation_looks_again_at_what_was_replaced(harvester, harvested):
    before, texts = harvester.documents(), [post.text for post in harvested.posts]
    assert harvester.full(park(harvested, harvested.posts)).held == 40
    for post, text in zip(harvested.posts, texts, strict=True):
        post.text = text
    result = harvester.harvest(harvested.publish().url, CONFIRM)
    assert (result.status, result.updated, harvester.documents()) == ("complete", 0, before)


def test_a_lost_manifest_lets_no_mass_replacement_through(harvester, harvested):
    shutil.rmtree(harvester.folder.part("harvest") / "manifests")
    assert harvester.harvest(park(harvested, harvested.posts)).held == 40


def test_mass_edits_and_a_new_parser_are_not_held(harvester, harvested, monkeypatch):
    for post in harvested.posts:
        post.text += " A new footer."
    assert harvester.full(harvested.publish().url).updated == 40
    monkeypatch.setattr(PipermailSpider, "version", 1000)
    result = harvester.harvest(park(harvested, harvested.posts))
    assert (result.status, result.updated) == ("complete", 40)


def test_records_that_come_with_their_listing_are_held_unless_they_close(harvester, tmp_path):
    def write(text, front=""):
        for number in range(8):
            (folder / f"{number}.md").write_text(f"---\ntitle: Note\n{front}---\n{text} {number}\n")

    (folder := tmp_path / "notes").mkdir()
    write("The lantern of the north station is lit")
    harvester.harvest(folder)
    write(PARKED)
    assert [harvester.harvest(folder).held for _ in range(2)] == [8, 8]
    write("The lantern of the north station is lit")
    assert harvester.harvest(folder).status == "complete"
    write(PARKED)
    assert harvester.harvest(folder).held == 8
    assert harvester.harvest(folder, CONFIRM).updated == 8
    write("Withdrawn", "published: false\n")
    assert harvester.harvest(folder).updated == 8


@pytest.mark.parametrize("more", [2, 20])
def test_a_confirmation_covers_only_the_run_that_it_names(harvester, harvested, more):
    shown = harvester.full(shrink(harvested, 8))
    assert harvester.full(shrink(harvested, more)).held == 8 + more
    result = harvester.harvest("keepers", RunOptions(confirm=True, shown=shown.id))
    assert (result.status, result.removed, result.held) == ("held", 8, more)
    assert harvester.harvest("keepers").held == more
    assert harvester.harvest("keepers", CONFIRM).removed == more


def test_a_confirmation_does_not_cover_what_a_schedule_has_added_since(harvester, harvested):
    shrink(harvested, 8)
    assert scheduled(harvester).held == 8
    shrink(harvested, 20)
    assert scheduled(harvester).held == 28
    assert [harvester.harvest("keepers", CONFIRM).removed for _ in range(2)] == [8, 20]


def test_a_hold_lapses_once_most_have_returned(harvester, harvested):
    posts = harvested.posts[:]
    assert harvester.full(shrink(harvested, 20)).held == 20
    harvested.posts = posts[1:]
    result = harvester.harvest(harvested.publish().url)
    assert (result.status, result.removed) == ("complete", 1)


@pytest.mark.parametrize("kind", ["cancelled", "failed", "partial", "bounded", "no manifest"])
def test_no_run_hides_a_hold(harvester, harvested, host, kind):
    dates = sorted(one.date for one in harvester.documents().values())[:8]
    held = harvester.full(shrink(harvested, 8))
    with Host() as webhook:
        webhook.fault = lambda _: Answer("")
        harvester.admin.runner.after_run.append(
            Notifier(harvester.admin.task_store, webhook.url).after_run
        )
        if kind == "no manifest":
            shutil.rmtree(harvester.folder.part("harvest") / "manifests")
        if kind == "cancelled":
            host.fault = lambda _: time.sleep(0.1)
            run = harvester.do(harvester.admin.start("keepers", RunOptions(full=True)))
            harvester.do(harvester.admin.cancel("keepers"))
            result = harvester.result(run.id)
        elif kind == "bounded":
            result = harvester.harvest("keepers", RunOptions(since=dates[-3]))
        else:
            broken = "/keepers/" if kind == "failed" else "March/thread.html"
            host.fault = lambda visit: visit.path.endswith(broken) and Answer("", 400)
            result = harvester.full("keepers")
    assert result.status == (kind if kind in ("cancelled", "failed") else "held")
    assert {step.id for step in result.plan} == {step.id for step in held.plan}
    assert harvester.do(harvester.admin.task("keepers"))["trouble"].startswith(
        "8 removals are held"
    )
    assert [json.loads(visit.body)["event"] for visit in webhook.log] == ["held"]
    host.fault = lambda _: None
    assert harvester.harvest("keepers", CONFIRM).removed == 8


@pytest.mark.parametrize("volume", ["2015-February", "2015-March"])
@pytest.mark.parametrize("returns", [True, False])
def test_a_volume_that_stays_404_is_held(harvester, archive, host, volume, returns):
    harvester.harvest(archive.fill(3, 2).url)
    del host.pages[f"{archive.root}{volume}/thread.html"]
    results = [
        harvester.full("keepers"),
        harvester.harvest("keepers"),
        harvester.harvest("keepers"),
    ]
    assert [(one.status, one.held) for one in results] == [("partial", 0), *[("held", 2)] * 2]
    if returns:
        archive.publish()
    result = harvester.harvest("keepers", CONFIRM)
    assert (result.status, len(harvester.urls())) == ("complete", 6 if returns else 4)
    last = harvester.harvest("keepers")
    assert (last.status, last.unretrievable) == ("complete", not returns)
    archive.publish()
    assert (harvester.harvest("keepers").status, len(harvester.urls())) == ("complete", 6)
