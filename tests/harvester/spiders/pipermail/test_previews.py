import gzip
import re

import pytest

from harvester.sync.results import RunOptions
from tests.support.harvester_fixture import HarvesterFixture
from tests.support.host import Answer
from tests.support.needs import unpack_corpus

ONLY = RunOptions(preview="only")


def previews(harvester):
    return {one.url: one.text for one in harvester.documents().values() if one.preview}


def test_previews_come_first_and_the_end_is_as_without_them(harvester, archive, host, tmp_path):
    archive.fill(3, 5)
    result = harvester.harvest(archive.url, delay=0.01)
    assert (result.status, result.added, result.updated) == ("complete", 15, 0)
    assert [path[-4:] for path in host.paths[3:9]] == ["html", ".txt"] * 3
    with HarvesterFixture(tmp_path / "plain") as plain:
        plain.harvest(archive.url, RunOptions(preview="never"))
        assert harvester.documents() == plain.documents()


def test_preview_only_stops_early_and_a_later_run_replaces_them(harvester, archive):
    result = harvester.harvest(archive.fill(3, 5).url, ONLY)
    assert (result.status, result.added, result.requests) == ("complete", 15, 9)
    assert previews(harvester) == {archive.url_of(post): post.text for post in archive.posts}
    assert harvester.harvest(archive.url).updated == 15
    assert previews(harvester) == {}


def test_a_preview_never_replaces_a_page(harvester, archive):
    harvester.harvest(archive.fill(1, 5).url)
    for post in archive.posts:
        post.subject += " renamed"
    assert harvester.harvest(archive.publish().url, ONLY).updated == 5
    assert previews(harvester) == {}


def test_a_lossy_file_gives_only_certain_pairs(harvester, archive, host):
    archive.fill(1, 3)
    twins = [archive.post(at="2015-01-09T10:00", subject="Commit") for _ in range(2)]
    weekly = [archive.post(at=f"2015-01-{day}T06:00", subject="Summary") for day in (10, 17)]
    quoting = archive.post(
        "Look:\n\nFrom here to there it took 1:00:00 in 2015\nFrom: the pier\n\nEnd"
    )
    unlisted = archive.post("withdrawn")
    path = archive.publish().root + "2015-January.txt"
    text = host.pages[path].replace("\n\nFrom north", "From north")
    archive.posts.remove(unlisted)
    archive.publish().host.pages[path] = gzip.compress((text * 2).replace("\n", "\r\n").encode())
    assert harvester.harvest(archive.url, ONLY).added == 8
    certain = [post for post in archive.posts if post not in twins]
    assert all(post in certain for post in [*weekly, quoting])
    assert previews(harvester) == {archive.url_of(post): post.text for post in certain}


@pytest.mark.parametrize("status", [404, 410])
@pytest.mark.parametrize("same_run", [True, False])
def test_a_preview_whose_page_is_not_to_be_had_goes(harvester, archive, host, status, same_run):
    archive.fill(1, 12)
    for post in archive.posts[:8]:
        host.pages[archive.root + post.path] = Answer("", status)
    if not same_run:
        harvester.harvest(archive.url, ONLY)
    result = harvester.harvest(archive.url, delay=0.01)
    assert (result.added, result.removed) == ((4, 0) if same_run else (0, 8))
    assert (result.unretrievable, len(harvester.urls())) == (8, 4)


@pytest.mark.parametrize(("rule", "previewed"), [("/*.txt", 0), ("/*/000002.html", 4)])
def test_robots_txt_must_allow_both_file_and_page(harvester, archive, host, rule, previewed):
    host.pages["/robots.txt"] = f"User-agent: *\nDisallow: {rule}"
    harvester.harvest(archive.fill(1, 5).url, ONLY)
    assert (len(previews(harvester)), len(harvester.urls())) == (previewed, previewed or 5)


@pytest.mark.parametrize("file", [Answer("", 404), b"\x1f\x8bnot gzip", "<html>Log in</html>"])
def test_without_a_usable_file_the_pages_are_read(harvester, archive, host, file):
    archive.fill(1, 5).host.pages[archive.root + "2015-January.txt"] = file
    assert (harvester.harvest(archive.url, ONLY).status, len(harvester.urls())) == ("complete", 5)


@pytest.mark.parametrize("answer", [Answer("", 403), Answer("", 500), '<input type="password">'])
def test_no_other_failure_removes_a_preview(harvester, archive, host, answer):
    harvester.harvest(archive.fill(1, 5).url, ONLY)
    host.pages[archive.root + archive.posts[0].path] = answer
    assert harvester.harvest(archive.url, retries=0).status == "partial"
    assert (len(previews(harvester)), len(harvester.urls())) == (1, 5)


@pytest.mark.parametrize(
    ("sender", "address"),
    [
        ("north at example.org (North Station)", "north@example.org"),
        ("north na example.org (North (upper) Station)", "north@example.org"),
        ("north@example.org (North Station)", "north@example.org"),
        ("North Station north@example.org", "north@example.org"),
        ("North (upper) Station north at example.org", "north@example.org"),
        ("south@example.org north@example.org", "north@example.org"),
        ('"Station, North" <north at example.org>', "north@example.org"),
        ("North Station <north@example.org>", "north@example.org"),
        ("north@example.org", "north@example.org"),
        ("bogus@does.not.exist.com ()", ""),
    ],
)
def test_a_preview_has_its_authors_address(harvester, archive, host, sender, address):
    path = archive.fill(1, 5).root + "2015-January.txt"
    host.pages[path] = re.sub("(?m)^From: .*", f"From: {sender}", host.pages[path])
    harvester.harvest(archive.url, ONLY)
    assert {(one.preview, one.address) for one in harvester.documents().values()} == {
        (True, address)
    }


def test_real_previews_have_the_addresses_of_their_pages(harvester, host, tmp_path):
    host.folders["/divunal-devel/"] = unpack_corpus("divunal-devel", tmp_path) / "divunal-devel"
    harvester.harvest(f"{host.url}/divunal-devel/", ONLY)
    previewed = {id: one.address for id, one in harvester.documents().items() if one.preview}
    harvester.harvest("divunal-devel")
    assert len(previewed) > 100
    assert (
        previewed.items() <= {id: one.address for id, one in harvester.documents().items()}.items()
    )


def test_the_page_of_a_huge_post_is_read_in_part_and_reported(harvester, archive, monkeypatch):
    monkeypatch.setattr("harvester.spiders.pipermail.post.MAX_PART", 1000)
    post = archive.post("wick " * 1000)
    [problem] = harvester.harvest(archive.publish().url).errors
    [document] = harvester.documents().values()
    assert (problem.url, document.extra) == (archive.url_of(post), {"truncated": True})
    assert 900 < len(document.text) <= 1000
