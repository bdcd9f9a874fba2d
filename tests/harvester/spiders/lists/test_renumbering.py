"""MHonArc and Hypermail give a page's number to another post, and ids stay with the posts."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import httpx
import pytest

from harvester.spiders.lists.indexes import IndexedArchiveSpider
from harvester.sync.results import RunOptions
from indexer_service.events import ForgetMarks
from indexer_service.index import perform
from indexer_service.storage.erasure import document_marks
from tests.conformance.kinds.indexed import HypermailSample
from tests.conformance.sample import SampleItem
from tests.support.host import Answer
from tests.support.mail import mail_of
from tests.support.needs import need

START = datetime(2015, 1, 1, tzinfo=UTC)


class RealMHonArc:
    options = ()

    def __init__(self, host, folder):
        need(shutil.which("mhonarc"), "MHonArc is missing: run .ci/setup/archivers.sh")
        self.host, self.folder, self.url = host, folder, f"{host.url}/keepers/"
        host.folders["/keepers/"] = folder

    def build(self, numbers, *, ids=True, **headers):
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        mails = [mail_of(item(number), **headers) for number in numbers]
        if not ids:
            mails = [mail.replace("Message-ID:", "X-Serial:") for mail in mails]
        envelope = "From north@example.org Thu Jan  1 12:00:00 2015\n"
        (self.folder / "mbox").write_text("".join(f"{envelope}{mail}\n" for mail in mails))
        command = ["mhonarc", "-quiet", *self.options, "-outdir", self.folder, self.folder / "mbox"]
        subprocess.run(command, check=True)
        return self.url


class ImitatedHypermail:
    """Its pages give neither a Message-ID nor a sender."""

    def __init__(self, host, folder):
        self.sample = HypermailSample(host, folder)

    def build(self, numbers):
        class Post(SampleItem):
            subject = property(lambda self: f"Report {self.word}")

        posts = map(item, numbers)
        self.sample.items = [Post(page, one.time, one.word) for page, one in enumerate(posts)]
        self.sample.publish()
        return self.sample.address


def item(number):
    return SampleItem(number, START + timedelta(days=4 * number), f"marker{number}x")


@pytest.fixture
def mhonarc(host, tmp_path):
    (tmp_path / "pages").mkdir()
    return RealMHonArc(host, tmp_path / "pages")


@pytest.fixture(params=["mhonarc", "hypermail"])
def archiver(request, host, tmp_path):
    if request.param == "mhonarc":
        return request.getfixturevalue("mhonarc")
    return ImitatedHypermail(host, tmp_path)


def posts(harvester):
    """The number of each id's post."""
    return {id: int(one.text.split("marker")[1][:-1]) for id, one in harvester.documents().items()}


def without(posts, *numbers):
    return {id: number for id, number in posts.items() if number not in numbers}


def assert_links_are_right(harvester):
    for document in harvester.documents().values():
        assert document.text.split()[-1] in httpx.get(document.url).text


def lose_manifest(harvester):
    shutil.rmtree(harvester.folder.part("harvest") / "manifests")


def test_a_rebuild_keeps_each_id_with_its_post(harvester, archiver, host):
    harvester.harvest(archiver.build(range(1, 13)))
    before = posts(harvester)
    url = archiver.build([1, 2, *range(4, 13)])
    plan = harvester.harvest(url, RunOptions(dry_run=True, full=True))
    assert (plan.added, plan.removed, plan.held) == (0, 1, 0)
    result = harvester.harvest(url)
    assert (result.status, result.added, result.removed) == ("complete", 0, 1)
    assert posts(harvester) == without(before, 3)
    assert_links_are_right(harvester)

    result = harvester.harvest(archiver.build(range(13)))
    assert (result.status, result.added, result.removed, result.total) == ("complete", 2, 0, 13)
    assert without(posts(harvester), 0) == before
    assert_links_are_right(harvester)


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("same", [{}, {"Date": "Thu, 01 Jan 2015 12:00:00 +0000"}])
def test_a_rebuild_that_no_row_shows_is_found_by_a_quick_run(harvester, mhonarc, host, ids, same):
    harvester.harvest(mhonarc.build(range(1, 9), ids=ids, Subject="Commit", **same))
    before = posts(harvester)
    assert sorted(before.values()) == [*range(1, 9)]
    result = harvester.harvest(mhonarc.build([1, *range(3, 9)], ids=ids, Subject="Commit", **same))
    assert (result.status, posts(harvester)) == ("complete", without(before, 2))
    result = harvester.harvest(
        mhonarc.build([0, 1, *range(3, 9)], ids=ids, Subject="Commit", **same)
    )
    assert (result.status, without(posts(harvester), 0)) == ("complete", without(before, 2))
    assert 0 in posts(harvester).values()
    assert_links_are_right(harvester)


def test_posts_with_one_message_id_and_exact_twins_stay_apart(harvester, mhonarc):
    url = mhonarc.build(range(4))
    first = (mhonarc.folder / "msg00000.html").read_text()
    (mhonarc.folder / "msg00001.html").write_text(first.replace("marker0x", "marker1x"))
    (mhonarc.folder / "msg00002.html").write_text(first)
    assert harvester.harvest(url).added == 4
    before = harvester.documents()
    assert sorted(posts(harvester).values()) == [0, 0, 1, 3]
    lose_manifest(harvester)
    assert (harvester.full(url).status, harvester.documents()) == ("complete", before)


def test_a_neighbour_inherits_no_erasure(harvester, mhonarc):
    harvester.harvest(mhonarc.build(range(8), Subject="Same"))
    before, [erased] = posts(harvester), harvester.documents("marker3x").values()
    harvester.do(perform(harvester.index, [ForgetMarks(document_marks(erased))]))
    harvester.full(mhonarc.build([0, 1, 2, 4, 5, 6, 7], Subject="Same"))
    assert posts(harvester) == without(before, 3)


@pytest.mark.parametrize("manifest", ["kept", "lost"])
def test_ids_that_were_made_from_page_numbers_are_kept(harvester, archiver, host, manifest):
    with patch.object(IndexedArchiveSpider, "is_renumbered", False):
        harvester.harvest(archiver.build(range(12)))
    before = posts(harvester)
    if manifest == "lost":
        lose_manifest(harvester)
    result = harvester.harvest(archiver.build(range(1, 13)))
    assert (result.status, result.added, result.removed) == ("complete", 1, 1)
    assert without(posts(harvester), 12) == without(before, 0)
    assert_links_are_right(harvester)


@pytest.mark.parametrize("old", [3, 12])
def test_an_archive_that_starts_again_overwrites_nothing(harvester, archiver, old):
    harvester.harvest(archiver.build(range(old)))
    before = harvester.documents()
    url = archiver.build(range(20, 34))
    for _ in range(2):
        result = harvester.harvest(url)
        assert (result.status, result.held, result.updated) == ("held", old, 0)
    assert harvester.documents().items() >= before.items()
    assert harvester.harvest(url, RunOptions(confirm=True)).removed == old
    assert sorted(posts(harvester).values()) == [*range(20, 34)]


def test_a_post_whose_new_page_fails_is_not_removed(harvester, mhonarc, host):
    harvester.harvest(mhonarc.build(range(10)), retries=0)
    before = posts(harvester)
    host.fault = lambda visit: visit.path.endswith("msg00004.html") and Answer("", 500)
    url = mhonarc.build(range(1, 10))
    for _ in range(2):
        assert harvester.harvest(url).status == "partial"
        assert 5 in posts(harvester).values()
    host.fault = lambda _: None
    assert (harvester.harvest(url).status, posts(harvester)) == ("complete", without(before, 0))


def test_a_post_that_moved_to_a_missing_index_page_is_not_removed(harvester, mhonarc):
    mhonarc.options = ["-multipg", "-idxsize", "3"]
    harvester.harvest(mhonarc.build(range(1, 9)))
    before = posts(harvester)
    url = mhonarc.build(range(9))
    (mhonarc.folder / "mail3.html").unlink()
    for _ in range(2):
        assert harvester.harvest(url).removed == 0
    assert without(posts(harvester), 0) == before


def test_a_sender_can_decline_to_be_archived(harvester, mhonarc, tmp_path):
    (tmp_path / "rc").write_text("<EXCS override>\n</EXCS>\n")  # By default no X- header shows.
    mhonarc.options = ["-rcfile", tmp_path / "rc"]
    harvester.harvest(mhonarc.build([1], X_No_Archive="yes"))
    assert [one.hidden for one in harvester.documents().values()] == [True]
