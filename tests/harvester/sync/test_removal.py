"""A failure is never a deletion, and nothing is dropped in silence."""

import time

import pytest

from harvester.sync.manifest import Manifest
from harvester.sync.results import RunOptions
from tests.support.host import Answer

LOGIN = '<html><title>Private Archives</title><form><input type="password"></form></html>'
CHALLENGE = "<html><title>Just a moment</title><body>Checking your browser</body></html>"


def slow(page):
    time.sleep(1.5)
    return Answer(page)


FAULTS = {
    "500": lambda page: Answer("", 500),
    "403": lambda page: Answer("", 403),
    "time-out": slow,
    "hang-up": lambda page: Answer(page, cut_off=True),
    "half a page": lambda page: Answer(page[: len(page) * 2 // 3]),
    "empty": lambda page: Answer(""),
    "login": lambda page: Answer(LOGIN),
    "challenge": lambda page: Answer(CHALLENGE),
}


@pytest.fixture
def harvested(harvester, archive):
    harvester.harvest(archive.fill(4, 5).url, retries=0)
    return archive


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("page", ["index.html", "2015-March/thread.html", "2015-March/000012.html"])
def test_no_fault_removes_a_document(harvester, harvested, host, fault, page):
    before, path = harvester.status().digest, harvested.root + page
    good = host.pages[path]
    host.pages[path] = lambda _: FAULTS[fault](good)
    for _ in range(2):
        result = harvester.full("keepers", timeout=1 if fault == "time-out" else 60)
        assert result.status == ("failed" if page == "index.html" else "partial")
        assert any(
            page.removesuffix("index.html") in one.url and one.reason for one in result.errors
        )
    assert harvester.status().digest == before
    host.pages[path] = good
    assert harvester.harvest("keepers", timeout=60).status == "complete"


def test_a_post_that_left_its_listing_goes(harvester, harvested):
    harvested.posts.pop()
    assert harvester.harvest(harvested.publish().url).removed == 1
    assert harvester.urls() == harvested.urls


@pytest.mark.parametrize("status", [404, 410])
def test_a_page_that_is_gone_in_two_runs_goes_and_may_return(harvester, harvested, host, status):
    host.pages[harvested.root + harvested.posts[3].path] = Answer("", status)
    first, second = harvester.full("keepers"), harvester.harvest("keepers")
    assert (first.status, first.removed, first.unretrievable) == ("complete", 0, 1)
    assert (second.status, second.removed, second.unretrievable) == ("complete", 1, 1)
    harvested.publish()
    assert harvester.full("keepers").added == 1


def test_404s_from_a_renumbering_that_no_listing_could_show_remove_nothing(
    harvester, harvested, host
):
    for post in harvested.posts[:5]:
        post.number += 100
    harvested.publish().host.pages[harvested.root + "2015-January/thread.html"] = Answer("", 500)
    assert [harvester.full("keepers").removed for _ in range(3)] == [0, 0, 0]
    harvester.harvest(harvested.publish().url)
    assert harvester.urls() == harvested.urls


def test_a_volume_that_vanishes_before_it_was_ever_covered_takes_its_posts_along(
    harvester, harvested
):
    manifest = Manifest(
        harvester.admin.runner.manifest_path(harvester.admin.task_store.task("keepers"))
    )
    manifest.drop_volume("2015-January")
    manifest.close()
    del harvested.posts[:5]
    assert harvester.harvest(harvested.publish().url).removed == 5


def test_one_404_is_forgiven(harvester, harvested, host):
    for _ in range(2):
        del host.pages[harvested.root + harvested.posts[3].path]
        assert harvester.full("keepers").removed == 0
        assert harvester.harvest(harvested.publish().url).unretrievable == 0


def test_a_mass_removal_is_held_until_confirmed(harvester, harvested):
    del harvested.posts[:8]
    harvested.publish()
    for result in (harvester.full("keepers"), harvester.harvest("keepers")):
        assert (result.status, result.held, result.removed) == ("held", 8, 0)
    harvested.posts.pop()
    harvested.publish()
    result = harvester.harvest("keepers", RunOptions(confirm=True))
    assert (result.status, result.removed, harvester.urls()) == ("complete", 9, harvested.urls)


def test_a_confirmation_does_not_cover_a_later_mass_removal(harvester, harvested):
    del harvested.posts[:6]
    harvester.full(harvested.publish().url)
    harvested.posts.clear()
    result = harvester.harvest(harvested.publish().url, RunOptions(confirm=True))
    assert (result.status, result.removed, result.held) == ("held", 6, 14)


@pytest.mark.parametrize("each", [1, 9])
def test_an_empty_source_is_held_and_its_return_costs_no_page(harvester, archive, host, each):
    harvester.harvest(archive.fill(2, each).url)
    posts, archive.posts = archive.posts, []
    assert harvester.harvest(archive.publish().url).status == "held"
    archive.posts, host.log[:] = posts, []
    result = harvester.harvest(archive.publish().url, RunOptions(confirm=True))
    assert (result.status, result.removed, result.unchanged) == ("complete", 0, 2 * each)
    text_files = [one for one in host.log if one.path.endswith(".txt") and "robots" not in one.path]
    assert (len(text_files), len(host.log)) == (2, 6)


def test_a_host_that_dies_ends_the_run_and_the_next_resumes(harvester, archive, host):
    archive.fill(10, 10)
    host.fault = lambda _: len(host.log) > 40 and Answer("", 502)
    first = harvester.harvest(archive.url, RunOptions(preview="never"))
    assert first.status == "partial" and 0 < first.added < 40 and len(host.log) < 90
    host.fault = lambda _: None
    second = harvester.harvest(archive.url, RunOptions(preview="never"))
    assert (second.status, first.added + second.added) == ("complete", 100)


def test_a_few_broken_pages_do_not_block_the_rest(harvester, archive, host):
    archive.fill(2, 10)
    for post in archive.posts[-8:]:
        host.pages[archive.root + post.path] = Answer("", 500)
    result = harvester.harvest(archive.url, RunOptions(preview="never"), retries=1)
    assert (result.status, result.added, result.unretrievable, result.total) == (
        "partial",
        12,
        8,
        20,
    )
