"""What is particular to feeds, forums, archivers' pages and whole hosts."""

import json
import subprocess
import sys
from pathlib import Path

from harvester.registry import spider_classes
from harvester.spiders.lists.hypermail import HypermailSpider
from harvester.task import Task
from tests.conformance.kinds.feed import FeedSample
from tests.conformance.kinds.indexed import MHonArcOnDiskSample
from tests.conformance.sample import samples
from tests.support.archive import Archive
from tests.support.mail import listed, mbox_of

ROOT = Path(__file__).parents[4]
ATOM = """﻿
<?xml version="1.0"?><!DOCTYPE feed [<!ENTITY secret SYSTEM "SECRET">]>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:at="http://purl.org/atompub/tombstones/1.0"
 xml:base="https://example.org/news/"><author><name>North Station</name></author>
<entry><id>1</id><title type="html">&lt;b>Oil&lt;/b> &amp;amp; wick</title><link href="oil"/>
<updated>2015-03-02T12:00:00+01:00</updated><content type="xhtml">
<div xmlns="http://www.w3.org/1999/xhtml"><p>Caf&eacute; & tea</p><p>&secret;</p></div></content>
</entry>
<entry><id>2</id><link href="javascript:alert(1)"/><summary>a &lt;b></summary></entry></feed>
"""


def filled(sample, host, folder, count=6):
    source = sample(host, folder)
    for number in range(count):
        source.add(f"2015-03-{number + 1:02}T12:00")
    source.publish()
    return source


def test_every_kind_that_has_documents_is_in_the_conformance_suite():
    assert spider_classes().keys() - {sample.kind for sample in samples()} == {"host"}


def test_atom_as_it_is_really_written(harvester, host, tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    atom = host.pages["/feed"] = ATOM.replace("SECRET", secret.as_uri())
    harvester.harvest(f"{host.url}/feed")
    second, first = sorted(harvester.documents().values(), key=lambda one: one.title)
    assert (first.url, first.title) == ("https://example.org/news/oil", "Oil & wick")
    assert (first.author, first.date) == ("North Station", "2015-03-02T11:00:00Z")
    assert first.text == "Café & tea\n\n&secret;"
    assert (second.url, second.text) == (f"{host.url}/feed#2", "a <b>")
    host.pages["/feed"] = atom.partition("<entry>")[0] + '<at:deleted-entry ref="2"/></feed>'
    assert harvester.harvest(f"{host.url}/feed").removed == 1


def test_an_entry_that_scrolls_off_a_feed_stays(harvester, host, tmp_path):
    feed = filled(FeedSample, host, tmp_path)
    harvester.harvest(feed.address)
    del feed.items[:3]
    result = harvester.full(feed.address)
    assert (result.status, result.held, len(harvester.documents())) == ("complete", 0, 6)


def test_a_hypermail_page_loses_its_furniture_and_regains_its_ids():
    page = (
        '<!-- sent="soon" -->\n<!-- isosent="19700101000000" -->\n'
        '<!-- isoreceived="20150302120000" -->\n<!-- name="North Station" -->\n'
        '<!-- email="north_at_example.org" -->\n<!-- id="2_at_example.org" -->\n'
        '<!-- inreplyto="1&#64;example.org" -->\n<!-- body="start" --><div class="mail">'
        '<address class="headers">From: North</address><br />\n<em>&gt; Lit?\n</em><br />\n'
        'Yes.\n<br />\n<span id="received">Received on Monday</span></div><!-- body="end" -->'
    )
    found = HypermailSpider(Task(address="http://example.org/")).document_in(page, "")
    assert (found.text, found.date) == ("> Lit?\nYes.", "2015-03-02T12:00:00Z")
    assert (found.address, found.message_id) == ("north@example.org", "2@example.org")
    assert found.references == ["1@example.org"]


def test_a_dead_link_to_an_index_page_is_counted_and_removes_nothing(harvester, host, tmp_path):
    archive = filled(MHonArcOnDiskSample, host, tmp_path / "pages")
    harvester.harvest(archive.address)
    (archive.folder / "mail2.html").unlink()
    result = harvester.full(archive.address)
    assert (result.removed, result.held, result.unretrievable) == (0, 0, 1)


def test_mailmans_overview_gives_a_task_for_each_list_and_for_later_ones(harvester, host):
    def publish(*names):
        links = "".join(f'<a href="listinfo/{name}">{name}</a>' for name in names)
        elsewhere = '<a href="http://example.org/mailman/listinfo/other">other</a>'
        host.pages["/mailman/listinfo"] = f"<html>{links}{elsewhere}</html>"
        Archive(host, names[-1]).fill(1, 2)
        return harvester.harvest(f"{host.url}/mailman/listinfo").members

    assert publish("keepers") == ["keepers"]
    assert publish("keepers", "pilots") == ["keepers", "pilots"]
    assert harvester.harvest("pilots").added == 2


def test_a_served_folder_of_archives_is_a_host_and_another_folder_is_not(harvester, host, tmp_path):
    host.pages["/pipermail/"] = listed({"keepers/a": "", "pilots/a": ""}, "")[""]
    host.pages.update(listed({"pictures/tower.png": ""}, "/files/"))
    for name in ("keepers", "pilots"):
        Archive(host, name).fill(1, 1)
    assert sorted(harvester.harvest(f"{host.url}/pipermail/").members) == ["keepers", "pilots"]
    assert (
        harvester.do(harvester.admin.task(harvester.task(f"{host.url}/files/")))["kind"] != "host"
    )


def test_a_folder_on_disk_hands_on_its_base_url_and_settings(harvester, host, tmp_path):
    root = tmp_path / "archives"
    filled(MHonArcOnDiskSample, host, root / "keepers", 1)
    filled(MHonArcOnDiskSample, host, tmp_path / "outside", 1)
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "pictures").mkdir()
    (root / "chat").mkdir()
    (root / "chat/2015-03-02.log").write_text("[12:00:00] <north> Lit.\n")
    fields = {"base_url": "https://example.org/a/", "settings": {"timezone": "Asia/Tokyo"}}
    for name in harvester.harvest(root, **fields).members:
        assert harvester.harvest(name).status == "complete"
        assert not harvester.do(harvester.admin.task(name))["is_public"]
    assert {(one.url, one.date) for one in harvester.documents().values()} == {
        ("https://example.org/a/keepers/msg00000.html", "2015-03-01T12:00:00Z"),
        ("https://example.org/a/chat/2015-03-02.log", "2015-03-02T03:00:00Z"),
    }


def test_the_same_message_in_two_kinds_of_source_is_one_hit_with_both_links(sheaf, host, tmp_path):
    pages = filled(MHonArcOnDiskSample, host, tmp_path / "pages", 1)
    (tmp_path / "old.mbox").write_bytes(mbox_of(pages.items))
    sheaf.harvest(pages.address)
    sheaf.harvest(tmp_path / "old.mbox")
    answer = sheaf.json("search", "marker0x")
    assert (answer["total"], len(sheaf.export())) == (1, 2)
    assert all(one["url"] in json.dumps(answer) for one in sheaf.export().values())


def test_the_documented_example_installs_and_harvests(sheaf, host, tmp_path):
    example, target = ROOT / "docs/example-kind", tmp_path / "packages"
    assert (example / "sheaf_notices.py").read_text() in (ROOT / "docs/extending.md").read_text()
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target]
    subprocess.run([*install, "--disable-pip-version-check", example], check=True)
    sheaf.environment["PYTHONPATH"] = str(target)
    notice = {"id": 1, "url": "https://example.org/1", "title": "Fog", "text": "Sound the horn."}
    host.pages["/notices.json"] = json.dumps({"notices": [notice]})
    assert sheaf.harvest(f"{host.url}/notices.json")["added"] == 1
    assert [one["kind"] for one in sheaf.export("horn").values()] == ["notices"]


def test_records_and_documents_are_not_taken_for_conversations(harvester, host, tmp_path):
    (folder := tmp_path / "papers").mkdir()
    for number in range(4):
        (folder / f"{number}.txt").write_text("A paper on lamps.")
    (folder / "letter.eml").write_text("From: north@example.org\nSubject: Lamps\n\nSee these.")
    dated = "<date>2015-03-02T12:00:00Z</date>\n<note>12:00 &lt;b&gt; Lit</note>\n"
    (record := tmp_path / "record.xml").write_text(f'<?xml version="1.0"?>\n<a>\n{dated}</a>')
    for path in (folder, record):
        assert harvester.do(harvester.admin.task(harvester.task(path)))["kind"] == "folder"
