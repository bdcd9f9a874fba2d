import shutil

import pytest

from harvester.sync.results import RunOptions
from indexer_service.events import PutDocument, RemoveDocument, SourceClaim, TakeOverSource
from indexer_service.index import perform
from sheaf.document import Document
from tests.support.archive import Archive
from tests.support.host import Answer, Host

PAGES = RunOptions(preview="never")


def counts(result):
    return result.status, result.added, result.updated, result.removed


def posts_in(host):
    return [path for path in host.paths if path[-11:-5].isdigit()]


def test_a_post_becomes_a_document(harvester, archive):
    question = archive.post("Why does the <fog> signal stall?", subject="Fog  signal")
    reply = archive.post("Ice.", parent=question, author="Cape Light", at="2015-01-05T10:00")
    archive.publish()
    assert counts(harvester.harvest(archive.url)) == ("complete", 2, 0, 0)
    by_url = {document.url: document for document in harvester.documents().values()}
    first, second = by_url[archive.url_of(question)], by_url[archive.url_of(reply)]
    assert (first.title, first.text) == ("Fog signal", "Why does the <fog> signal stall?")
    assert (second.author, second.address) == ("Cape Light", "cape-light@example.org")
    assert (second.date, second.message_id) == ("2015-01-05T10:00:00Z", reply.message_id)
    assert (first.thread, first.parent, second.thread, second.parent) == (
        first.id,
        "",
        first.id,
        first.id,
    )
    assert (first.source, first.kind) == ("keepers", "pipermail")


def test_newest_first(harvester, archive, host):
    archive.fill(3, 3)
    result = harvester.harvest(archive.url, PAGES, delay=0.01)
    assert posts_in(host) == [archive.root + post.path for post in reversed(archive.posts)]
    assert result.requests == len(host.log)


@pytest.mark.parametrize(
    "inside",
    [
        "/pipermail/keepers",
        "/pipermail/keepers/index.html",
        "/pipermail/keepers/2015-January/",
        "/pipermail/keepers/2015-January/date.html#start",
        "/pipermail/keepers/2015-January/999999.html",
        "/pipermail/keepers/2015-January.txt.gz",
        "/pipermail/keepers/attachments/20150102/ab/attachment.html",
        "/mailman/listinfo/keepers",
        "/cgi-bin/mailman/listinfo/keepers",
    ],
)
def test_any_url_of_the_list_leads_to_its_archive(harvester, archive, host, inside):
    archive.fill(1, 1)
    host.pages["/mailman/listinfo/keepers"] = (
        '<a href="http://old-name.invalid/pipermail/keepers/">Archives</a><input type="password">'
    )
    assert harvester.task(host.url + inside) == harvester.task(archive.url) == "keepers"
    assert harvester.admin.task_store.task("keepers").address == archive.url


@pytest.mark.parametrize("etags", [True, False])
def test_a_repeat_is_cheap_and_writes_nothing(harvester, archive, host, etags):
    host.etags = etags
    archive.fill(6, 2).post(at="2099-01-01T00:00")
    del archive.publish().host.pages[archive.root + archive.posts[-2].path]
    first = harvester.harvest(archive.url, PAGES)
    before, host.log[:] = harvester.status(), []
    again = harvester.harvest(archive.url)
    assert (first.status, first.added, first.unretrievable) == ("complete", 12, 1)
    assert (again.status, again.total, again.unchanged) == ("complete", 13, 12)
    assert len(host.log) <= 4 and harvester.status() == before
    assert (304 in [visit.status for visit in host.log]) == etags


def test_a_full_run_asks_conditionally_and_finds_an_edit(harvester, archive, host):
    harvester.harvest(archive.fill(2, 3).url)
    archive.posts[0].text = "Withdrawn."
    archive.publish()
    host.log.clear()
    assert counts(harvester.full(archive.url)) == ("complete", 0, 1, 0)
    assert (
        sorted(visit.status for visit in host.log if visit.path in posts_in(host))
        == [200] + [304] * 5
    )
    assert harvester.urls("marker0") == set()


def test_a_quick_run_finds_new_volumes_and_late_mail(harvester, archive):
    harvester.harvest(archive.fill(9, 1).url)
    archive.post("late " * 400, at="2015-02-01T00:00")
    archive.post(at="2015-09-01T00:00")
    archive.post(at="2016-01-01T00:00")
    archive.post(at="1945-02-01T00:00")
    assert counts(harvester.harvest(archive.publish().url)) == ("complete", 4, 0, 0)
    assert harvester.urls() == archive.urls


def test_bounds_limit_a_harvest_and_remove_nothing_outside(harvester, archive, host):
    archive.fill(6, 2)
    result = harvester.harvest(archive.url, RunOptions(since="2015-03", until="2015-04-02"))
    assert (counts(result), result.total) == (("complete", 4, 0, 0), 4)
    assert not any("June" in path for path in host.paths)
    assert counts(harvester.harvest(archive.url)) == ("complete", 8, 0, 0)
    del archive.posts[0]
    bounded = RunOptions(full=True, since="2015-01-03")
    assert counts(harvester.harvest(archive.publish().url, bounded)) == ("complete", 0, 0, 0)
    assert len(harvester.urls()) == 12


def test_a_scrubbed_body_gets_its_text_from_within_the_archive(harvester, archive, host):
    stub = "An HTML attachment was scrubbed...\nURL: <http://old.invalid/l/attachments/{}/a.html>"
    archive.post(stub.format(1))
    archive.post(stub.format(2))
    archive.post(stub.format("../../.."))
    host.pages[archive.root + "attachments/1/a.html"] = "<p>hidden <b>treasure</b></p>"
    assert counts(harvester.harvest(archive.publish().url)) == ("complete", 3, 0, 0)
    assert harvester.urls("hidden treasure") == {archive.url_of(archive.posts[0])}
    assert all(path.startswith(archive.root) for path in host.paths[1:])


def test_redirects_out_of_the_archive_are_not_followed(harvester, archive, host):
    archive.fill(1, 3)
    with Host() as other:
        for post, target in zip(
            archive.posts, [other.url + archive.root, "/admin", "file:///etc/hosts"], strict=True
        ):
            host.pages[archive.root + post.path] = Answer("", 302, {"Location": target})
        result = harvester.harvest(archive.url, PAGES)
        assert (result.unretrievable, other.log) == (3, [])
    assert "/admin" not in host.paths


def test_a_rebuild_keeps_ids_and_is_mended_from_the_listings(harvester, archive, host):
    harvester.harvest(archive.fill(5, 3).url)
    before = harvester.documents()
    archive.rebuild(first=2)
    host.log.clear()
    assert counts(harvester.harvest(archive.url)) == ("complete", 0, 15, 0)
    assert posts_in(host) == []
    after = harvester.documents()
    assert {id: one.text for id, one in after.items()} == {
        id: one.text for id, one in before.items()
    }
    assert {one.url: one.text for one in after.values()} == {
        archive.url_of(p): p.text for p in archive.posts
    }


def test_a_rebuild_in_the_middle_of_a_run_mixes_nothing_up(harvester, archive, host):
    for _ in range(30):
        archive.post(subject="The same subject")
    archive.publish()
    host.fault = lambda _: len(host.log) == 12 and archive.rebuild(first=3) and None
    assert harvester.harvest(archive.url, PAGES).status == "complete"
    documents = harvester.documents().values()
    assert {one.url: one.text for one in documents} == {
        archive.url_of(p): p.text for p in archive.posts
    }
    assert {one.date[:13] for one in documents if one.text.endswith("marker0")} == {"2015-01-02T01"}


def test_a_moved_archive_keeps_its_ids(harvester, archive):
    harvester.harvest(archive.fill(3, 2).url)
    ids = harvester.documents().keys()
    with Host() as other:
        archive.move_to(other, "/lists/renamed/")
        harvester.do(harvester.admin.change("keepers", {"address": archive.url}))
        assert counts(harvester.harvest("keepers")) == ("complete", 0, 6, 0)
        assert posts_in(other) == []
    assert (harvester.documents().keys(), harvester.urls()) == (ids, archive.urls)


def test_two_lists_with_one_name_stay_apart(harvester, archive):
    with Host() as other:
        namesake = Archive(other).fill(1, 2)
        assert (
            harvester.harvest(archive.fill(1, 2).url).task != harvester.harvest(namesake.url).task
        )
    assert harvester.urls() == archive.urls | namesake.urls


@pytest.mark.parametrize("lost", ["index", "harvest/manifests", "index/tantivy"])
def test_what_was_deleted_is_filled_again_unasked(harvester, archive, lost):
    harvester.harvest(archive.fill(4, 2).url)
    digest = harvester.status().digest
    harvester.close()
    shutil.rmtree(harvester.folder.path / lost)
    harvester.open()
    result = harvester.harvest("keepers")
    assert counts(result) == ("complete", 8 if lost == "index" else 0, 0, 0)
    assert (harvester.status().digest, harvester.urls("lantern")) == (digest, archive.urls)


def test_an_audit_finds_and_repairs_outside_changes(harvester, archive):
    harvester.harvest(archive.fill(3, 3).url)
    digest, (removed, changed, *_) = harvester.status().digest, harvester.documents()
    writes = [PutDocument(Document(id=id, url="u", source="keepers")) for id in (changed, "stray")]
    harvester.do(perform(harvester.index, [RemoveDocument(removed), *writes]))
    audit = harvester.do(harvester.admin.audit("keepers", repair=True))
    assert (audit.missing, audit.different, audit.unknown) == ([removed], [changed], ["stray"])
    assert counts(harvester.result(audit.repair)) == ("complete", 1, 1, 1)
    assert harvester.status().digest == digest


def test_a_newer_claim_stops_an_older_run(harvester, archive, host):
    archive.fill(8, 5)
    run = harvester.do(harvester.admin.start(harvester.task(archive.url, delay=0.05), PAGES))
    while not harvester.status().documents:
        harvester.do(harvester.admin.result(run.id, wait=0.05))
    harvester.do(perform(harvester.index, [TakeOverSource(SourceClaim("keepers", "another run"))]))
    held = harvester.status().documents
    result = harvester.result(run.id)
    assert (result.status, harvester.status().documents) == ("failed", held)
    assert "claimed" in result.errors[0].reason


def test_a_dry_run_shows_the_plan_and_changes_nothing(harvester, archive):
    archive.fill(3, 4)
    fresh = harvester.result(
        harvester.do(harvester.admin.dry_run(archive.url, {"delay": 0}, RunOptions())).id
    )
    assert (fresh.added, harvester.do(harvester.admin.tasks()), harvester.status().position) == (
        12,
        [],
        0,
    )
    harvester.harvest(archive.url)
    before = harvester.status()
    gone, edited, new = archive.posts.pop(0), archive.posts[1], archive.post()
    edited.text = "Edited."
    archive.publish()
    plan = harvester.result(
        harvester.do(harvester.admin.dry_run("keepers", {}, RunOptions(full=True))).id
    ).plan
    assert {(step.action, step.url) for step in plan} == {
        ("added", archive.url_of(new)),
        ("updated", archive.url_of(edited)),
        ("removed", archive.url_of(gone)),
    }
    assert harvester.status() == before
    assert counts(harvester.full(archive.url)) == ("complete", 1, 1, 1)


def test_a_new_parser_version_reads_every_page_again(harvester, archive, host, monkeypatch):
    harvester.harvest(archive.fill(2, 2).url)
    monkeypatch.setattr("harvester.spiders.pipermail.spider.PipermailSpider.version", 999)
    host.log.clear()
    assert harvester.harvest(archive.url).unchanged == 4
    assert [visit.status for visit in host.log if visit.path in posts_in(host)] == [200] * 4


def test_an_archive_on_disk_is_private_and_links_to_its_base_url(
    harvester, archive, host, tmp_path
):
    archive.fill(2, 2)
    for path, page in host.pages.items():
        file = tmp_path / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page)
    result = harvester.harvest(tmp_path / "pipermail/keepers", base_url=archive.url)
    assert (result.added, result.requests, harvester.urls()) == (4, 0, archive.urls)
    assert harvester.index.store.source("keepers").groups == ()
