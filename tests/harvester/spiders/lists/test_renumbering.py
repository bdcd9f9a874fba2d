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


def posts(station):
    """The number of each id's post."""
    return {id: int(one.text.split("marker")[1][:-1]) for id, one in station.documents().items()}


def without(posts, *numbers):
    return {id: number for id, number in posts.items() if number not in numbers}


def assert_links_are_right(station):
    for document in station.documents().values():
        assert document.text.split()[-1] in httpx.get(document.url).text


def lose_manifest(station):
    shutil.rmtree(station.folder.part("harvest") / "manifests")


def test_a_rebuild_keeps_each_id_with_its_post(station, archiver, host):
    station.harvest(archiver.build(range(1, 13)))
    before = posts(station)
    url = archiver.build([1, 2, *range(4, 13)])
    plan = station.harvest(url, RunOptions(dry_run=True, full=True))
    assert (plan.added, plan.removed, plan.held) == (0, 1, 0)
    result = station.harvest(url)
    assert (result.status, result.added, result.removed) == ("complete", 0, 1)
    assert posts(station) == without(before, 3)
    assert_links_are_right(station)

    result = station.harvest(archiver.build(range(13)))
    assert (result.status, result.added, result.removed, result.total) == ("complete", 2, 0, 13)
    assert without(posts(station), 0) == before
    assert_links_are_right(station)


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("same", [{}, {"Date": "Thu, 01 Jan 2015 12:00:00 +0000"}])
def test_a_rebuild_that_no_row_shows_is_found_by_a_quick_run(station, mhonarc, host, ids, same):
    station.harvest(mhonarc.build(range(1, 9), ids=ids, Subject="Commit", **same))
    before = posts(station)
    assert sorted(before.values()) == [*range(1, 9)]
    result = station.harvest(mhonarc.build([1, *range(3, 9)], ids=ids, Subject="Commit", **same))
    assert (result.status, posts(station)) == ("complete", without(before, 2))
    result = station.harvest(mhonarc.build([0, 1, *range(3, 9)], ids=ids, Subject="Commit", **same))
    assert (result.status, without(posts(station), 0)) == ("complete", without(before, 2))
    assert 0 in posts(station).values()
    assert_links_are_right(station)


def test_posts_with_one_message_id_and_exact_twins_stay_apart(station, mhonarc):
    url = mhonarc.build(range(4))
    first = (mhonarc.folder / "msg00000.html").read_text()
    (mhonarc.folder / "msg00001.html").write_text(first.replace("marker0x", "marker1x"))
    (mhonarc.folder / "msg00002.html").write_text(first)
    assert station.harvest(url).added == 4
    before = station.documents()
    assert sorted(posts(station).values()) == [0, 0, 1, 3]
    lose_manifest(station)
    assert (station.full(url).status, station.documents()) == ("complete", before)


def test_a_neighbour_inherits_no_erasure(station, mhonarc):
    station.harvest(mhonarc.build(range(8), Subject="Same"))
    before, [erased] = posts(station), station.documents("marker3x").values()
    station.do(perform(station.index, [ForgetMarks(document_marks(erased))]))
    station.full(mhonarc.build([0, 1, 2, 4, 5, 6, 7], Subject="Same"))
    assert posts(station) == without(before, 3)


@pytest.mark.parametrize("manifest", ["kept", "lost"])
def test_ids_that_were_made_from_page_numbers_are_kept(station, archiver, host, manifest):
    with patch.object(IndexedArchiveSpider, "is_renumbered", False):
        station.harvest(archiver.build(range(12)))
    before = posts(station)
    if manifest == "lost":
        lose_manifest(station)
    result = station.harvest(archiver.build(range(1, 13)))
    assert (result.status, result.added, result.removed) == ("complete", 1, 1)
    assert without(posts(station), 12) == without(before, 0)
    assert_links_are_right(station)


@pytest.mark.parametrize("old", [3, 12])
def test_an_archive_that_starts_again_overwrites_nothing(station, archiver, old):
    station.harvest(archiver.build(range(old)))
    before = station.documents()
    url = archiver.build(range(20, 34))
    for _ in range(2):
        result = station.harvest(url)
        assert (result.status, result.held, result.updated) == ("held", old, 0)
    assert station.documents().items() >= before.items()
    assert station.harvest(url, RunOptions(confirm=True)).removed == old
    assert sorted(posts(station).values()) == [*range(20, 34)]


def test_a_post_whose_new_page_fails_is_not_removed(station, mhonarc, host):
    station.harvest(mhonarc.build(range(10)), retries=0)
    before = posts(station)
    host.fault = lambda visit: visit.path.endswith("msg00004.html") and Answer("", 500)
    url = mhonarc.build(range(1, 10))
    for _ in range(2):
        assert station.harvest(url).status == "partial"
        assert 5 in posts(station).values()
    host.fault = lambda _: None
    assert (station.harvest(url).status, posts(station)) == ("complete", without(before, 0))


def test_a_post_that_moved_to_a_missing_index_page_is_not_removed(station, mhonarc):
    mhonarc.options = ["-multipg", "-idxsize", "3"]
    station.harvest(mhonarc.build(range(1, 9)))
    before = posts(station)
    url = mhonarc.build(range(9))
    (mhonarc.folder / "mail3.html").unlink()
    for _ in range(2):
        assert station.harvest(url).removed == 0
    assert without(posts(station), 0) == before


def test_a_sender_can_decline_to_be_archived(station, mhonarc, tmp_path):
    (tmp_path / "rc").write_text("<EXCS override>\n</EXCS>\n")  # By default no X- header shows.
    mhonarc.options = ["-rcfile", tmp_path / "rc"]
    station.harvest(mhonarc.build([1], X_No_Archive="yes"))
    assert [one.hidden for one in station.documents().values()] == [True]
