"""Archives that MHonArc itself has written, with the options that change their layout."""

import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from tests.conformance.sample import SampleItem
from tests.support.mail import mail_of
from tests.support.needs import need

PAGED = "-multipg -idxsize 2"
FRAMES = """<DefineDerived>
frm$MSGNUM$.html
<html><frameset><frame src="nav$MSGNUM$.html"><frame src="$MSG$"></frameset></html>
</DefineDerived>
<DefineDerived>
nav$MSGNUM$.html
<html><a href="maillist.html">Index</a></html>
</DefineDerived>
<LiTemplate>
<li><a href="frm$MSGNUM$.html">$SUBJECTNA$</a></li>
</LiTemplate>
"""
BLOG = """<NoThread>
<IdxFname>
index.shtml
</IdxFname>
<LiTemplate>
<!--#include virtual="$MSG$" -->
</LiTemplate>
"""
LAYOUTS = [
    "-msgprefix post",
    f"-msgprefix 2015- {PAGED}",
    f"-idxprefix chrono -tidxprefix tree {PAGED}",
    f"-idxfname all.html -tidxfname talk.html {PAGED}",
    f"-idxfname index.html -idxprefix page -reverse {PAGED}",
    f"-nomain -tidxprefix tree {PAGED}",
    "-nomain -nothread -msgprefix post",
    "-noprintxcomments",
    f"-gzipfiles {PAGED}",
    f"-gzipfiles -gziplinks -msgprefix m -idxprefix p {PAGED}",
    f"-htmlext xhtml {PAGED}",
    f"-htmlext page {PAGED}",
    "-idxsize 2",
    "-rcfile frames",
    "-rcfile blog",
]


@pytest.fixture
def write(tmp_path):
    need(shutil.which("mhonarc"), "MHonArc is missing: run .ci/setup/archivers.sh")
    (tmp_path / "frames").write_text(FRAMES)
    (tmp_path / "blog").write_text(BLOG)
    (tmp_path / "keepers").mkdir()

    def write(options, numbers=range(5)):
        mails = [
            mail_of(
                SampleItem(number, datetime(2015, 3, number + 1, tzinfo=UTC), f"marker{number}x"),
                Subject=f"=?utf-8?q?=C3=93leo_--_<{number}>?=",
                **({"In_Reply_To": "<0.keepers@example.org>"} if number == 1 else {}),
            )
            for number in numbers
        ]
        envelope = "From north@example.org Thu Jan  1 12:00:00 2015\n"
        (tmp_path / "mbox").write_text("".join(f"{envelope}{mail}\n" for mail in mails))
        command = ["mhonarc", "-quiet", "-outdir", tmp_path / "keepers", *options.split(), "mbox"]
        subprocess.run(command, check=True, cwd=tmp_path)
        return tmp_path / "keepers"

    return write


def assert_holds(harvester, count):
    documents = sorted(harvester.documents().values(), key=lambda one: one.date)
    assert [(one.title, one.author, one.text) for one in documents] == [
        (f"Óleo -- <{number}>", "North Station", f"The lantern is lit. marker{number}x")
        for number in range(count)
    ]
    assert documents[1].references == ["0.keepers@example.org"]


@pytest.mark.parametrize("options", LAYOUTS)
def test_every_layout_is_read_whole_and_grows(write, harvester, options):
    task = harvester.task(write(options))
    first = harvester.harvest(task)
    assert (first.status, first.errors) == ("complete", [])
    assert_holds(harvester, 5)
    write(f"{options} -add", [5, 6])
    later = harvester.harvest(task)
    assert (later.status, later.added, later.updated, later.removed) == ("complete", 2, 0, 0)
    assert_holds(harvester, 7)


@pytest.mark.parametrize(
    ("options", "page"),
    [
        (f"-idxfname all.html -tidxfname talk.html -idxprefix p {PAGED}", "all.html"),
        (f"-gzipfiles {PAGED}", "maillist.html.gz"),
        (f"-htmlext xhtml {PAGED}", "maillist.xhtml"),
        ("-msgprefix post", "post00003.html"),
        ("-rcfile frames", ""),
    ],
)
def test_a_server_that_lists_no_folders(write, harvester, host, options, page):
    host.pages.update(
        {f"/keepers/{one.name}": one.read_bytes() for one in write(options).iterdir()}
    )
    assert harvester.harvest(f"{host.url}/keepers/{page}").status == "complete"
    assert_holds(harvester, 5)


def test_an_index_of_only_the_newest_is_partial_and_removes_nothing(write, harvester, host):
    def serve(folder):
        host.pages.update({f"/keepers/{one.name}": one.read_bytes() for one in folder.iterdir()})
        return harvester.full(f"{host.url}/keepers/")

    assert serve(write("-idxsize 3", range(3))).status == "complete"
    result = serve(write("-idxsize 3 -add", [3, 4]))
    assert (result.status, result.removed, result.held) == ("partial", 0, 0)
    assert "-multipg" in result.errors[0].reason
    assert_holds(harvester, 5)


def test_a_withdrawn_message_whose_file_was_kept_stays_out(write, harvester):
    folder = write("")
    subprocess.run(["mhonarc", "-quiet", "-keeponrmm", "-rmm", "0"], check=True, cwd=folder)
    result = harvester.harvest(folder)
    assert (result.status, result.added, harvester.documents("marker0x")) == ("complete", 4, {})


def test_an_archive_whose_messages_were_all_removed_is_complete(write, harvester):
    folder = write("")
    subprocess.run(["mhonarc", "-quiet", "-rmm", *"01234"], check=True, cwd=folder)
    result = harvester.harvest(folder)
    assert (result.status, result.total) == ("complete", 0)


def test_an_index_without_any_of_its_pages_is_not_complete(write, harvester):
    result = harvester.harvest(write("-nomsgpgs"))
    assert (result.status, result.unretrievable) == ("partial", 5)
