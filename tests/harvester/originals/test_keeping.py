"""What is kept of a source, and what a reparse makes of it."""

import sqlite3
from contextlib import closing
from email import message_from_bytes

import pytest

from harvester.fetch.replay import capture_url
from harvester.spiders.pipermail.spider import PipermailSpider
from harvester.sync.results import RunOptions
from harvester.visit import Request
from sheaf.errors import Conflict
from tests.support.disk import files_holding

REPARSE = RunOptions(reparse=True)
MAIL = """From north@example.org Fri Jan  2 12:00:00 2015
From: North Station <north@example.org>
To: keepers@example.org
Subject: Report {0}
Date: Fri, 2 Jan 2015 13:00:0{0} +0100
Message-ID: <{0}@example.org>

>From the tower: {1}

"""


def kept(harvester, word):
    return bool(files_holding(harvester.folder.path / "originals", word))


def mbox_export(harvester):
    async def collect():
        return b"".join([chunk async for chunk in harvester.index.download("", "mbox")])

    return harvester.do(collect()).decode()


def test_a_new_parser_needs_no_crawl_even_after_a_renumbering(harvester, archive, monkeypatch):
    harvester.harvest(archive.fill(2, 3).url)
    odd = archive.post(at="2015-02-20")
    page = archive.rebuild(3).host.pages[archive.root + odd.path]
    archive.host.pages[archive.root + odd.path] = page.replace("6.keepers", "unlike.its.row")
    harvester.harvest(archive.url)
    documents = harvester.documents()
    harvester.do(harvester.admin.change("keepers", {"state": "frozen"}))
    read = PipermailSpider.read

    async def shouting(self, item, visit):
        document = await read(self, item, visit)
        document.text = document.text.upper()
        return document

    monkeypatch.setattr(PipermailSpider, "read", shouting)
    monkeypatch.setattr(PipermailSpider, "version", 99)
    archive.host.log.clear()
    result = harvester.harvest("keepers", REPARSE)
    assert (result.status, result.updated, archive.host.log) == ("complete", 7, [])
    assert {id: (one.url, one.text) for id, one in harvester.documents().items()} == {
        id: (one.url, one.text.upper()) for id, one in documents.items()
    }


def test_the_setting_decides_and_a_parked_domain_replaces_nothing(harvester, archive):
    harvester.harvest(archive.fill(1, 3).url, originals="never")
    assert not (harvester.folder.path / "originals").exists()
    with pytest.raises(Conflict, match="has no originals"):
        harvester.harvest("keepers", REPARSE)
    harvester.harvest("keepers", originals="auto")
    store = harvester.admin.runner.originals
    usage = store.usage()
    harvester.harvest(archive.url, name="second")
    assert store.rows("SELECT sum(stored) FROM blobs") == [(usage["keepers"],)]

    front = archive.host.pages[f"{archive.root}index.html"]
    archive.host.pages.update(dict.fromkeys(archive.host.pages, "<html>For sale</html>"))
    harvester.full("keepers")
    archive.host.pages[f"{archive.root}index.html"] = front
    harvester.full("keepers")
    assert harvester.harvest("keepers", REPARSE).status == "complete"
    harvester.do(harvester.admin.remove("keepers"))
    assert kept(harvester, "marker1")
    harvester.do(harvester.admin.remove("second"))
    assert not kept(harvester, "marker1")


def test_a_reparse_undoes_no_later_change(harvester, host):
    host.pages["/list.mbox"] = MAIL.format(1, "first") + MAIL.format(2, "second")
    harvester.harvest(f"{host.url}/list.mbox")
    host.pages["/list.mbox"] = MAIL.format(1, "edited")
    harvester.harvest("list.mbox", originals="never")
    documents = harvester.documents()
    result = harvester.harvest("list.mbox", REPARSE)
    assert (result.status, harvester.documents()) == ("partial", documents)
    assert "edited" in mbox_export(harvester)


def test_mail_on_disk_is_kept_if_asked_and_exported_as_it_came(harvester, tmp_path):
    text, path = MAIL.format(1, "first") + MAIL.format(2, "second"), tmp_path / "list.mbox"
    path.write_text(text)
    harvester.harvest(path)
    assert not kept(harvester, "first")
    assert harvester.harvest(path, REPARSE).status == "complete"
    harvester.harvest(path, originals="always")
    path.unlink()
    assert mbox_export(harvester) == text
    assert harvester.harvest("list.mbox", REPARSE).status == "complete"
    harvester.apply("hide", query="first")
    assert message_from_bytes(mbox_export(harvester).encode())["X-No-Archive"] == "yes"


def test_erased_quotes_leave_the_replys_page_and_the_text_file(harvester, archive):
    secret = "The key lies beneath the third stone of the pier."
    post = archive.post(secret, author="South Cape")
    archive.post(f"> {secret}\n\nUnderstood, thank you.", parent=post)
    archive.post()
    harvester.harvest(archive.publish().url)
    harvester.apply("forget", authors=["South Cape"], quotes=True)
    for _ in range(2):
        assert not any(
            kept(harvester, word) for word in ("third stone", "South Cape", "south-cape")
        )
        assert kept(harvester, "marker2")
        documents = harvester.documents()
        assert harvester.harvest("keepers", REPARSE).status == "complete"
        assert harvester.documents() == documents
        archive.post("It is I again, from the pier.", author="South Cape")
        harvester.full(archive.rebuild(40).url)


def from_south(mail):
    return mail.replace("North Station", "South Cape").replace("north@", "south@")


@pytest.mark.parametrize("named", ["South Cape <south@example.org>", "south cape"])
def test_an_erased_author_leaves_the_recipients_of_other_mail(harvester, host, named):
    copied = MAIL.replace("Subject:", "Cc: South Cape <south@example.org>, a@example.org\nSubject:")
    mbox = from_south(MAIL.format(1, "first")) + copied.format(2, "second")
    host.pages["/list.mbox"] = mbox = mbox + MAIL.format(3, "third")
    harvester.harvest(f"{host.url}/list.mbox")
    assert "south@" in mbox_export(harvester)
    harvester.apply("forget", authors=[named])
    for expected in ([[], ["a@example.org"]], [[], ["a@example.org"], ["a@example.org"]]):
        assert sorted(one.cc for one in harvester.documents().values()) == expected
        assert "south@" not in mbox_export(harvester)
        assert not files_holding(harvester.folder.path, "south@example.org")
        assert kept(harvester, "third")
        host.pages["/list.mbox"] = mbox + copied.format(4, "fourth")
        assert harvester.full("list.mbox").status == "complete"


def test_a_run_over_all_dates_clears_an_erased_authors_unindexed_mail(harvester, host):
    old = from_south(MAIL.format(1, "first")).replace("2015", "2009")
    host.pages["/list.mbox"] = old + MAIL.format(2, "second")
    harvester.harvest(f"{host.url}/list.mbox", RunOptions(since="2015"))
    harvester.apply("forget", authors=["south@example.org"])
    harvester.full("list.mbox")
    assert (kept(harvester, "south@example.org"), kept(harvester, "second")) == (False, True)


def test_an_audit_finds_damage_and_repairs_it(harvester, archive):
    harvester.harvest(archive.fill(1, 3).url)
    store, admin = harvester.admin.runner.originals, harvester.admin
    urls = [archive.url_of(archive.posts[1]), f"{archive.url}2015-January/thread.html"]
    with closing(sqlite3.connect(store.path)) as database, database:
        blobs = "SELECT blob << 20 FROM originals WHERE url IN (?, ?)"
        database.execute(
            f"UPDATE frames SET data = substr(data, 1, 50) WHERE frame IN ({blobs})", urls
        )
    audit = harvester.do(admin.audit("keepers", repair=True))
    assert audit.damaged == urls
    assert harvester.result(audit.repair).status == "complete"
    again = harvester.do(admin.audit("keepers", repair=False))
    assert (again.damaged, again.originals) == ([], audit.originals)


def test_a_login_leaves_no_hash():
    form = Request("https://lists.example.org/login", "POST", body=b"user=a&pin=1", any_status=True)
    assert capture_url(form) == capture_url(Request(form.url, "POST", body=b"Password=b")) == ""


def test_a_page_that_the_host_lacked_leaves_a_reparse_complete(harvester, archive):
    del archive.fill(1, 3).host.pages[archive.root + archive.posts[1].path]
    for options in (RunOptions(preview="never"), REPARSE):
        result = harvester.harvest(archive.url, options)
        assert (result.status, result.unretrievable) == ("complete", 1)
