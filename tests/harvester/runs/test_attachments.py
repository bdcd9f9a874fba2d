"""Attachments from mail and from links: what is read, when it is fetched, and what is reported."""

import hashlib
from contextlib import closing
from email.message import EmailMessage

from harvester.parsing import office
from harvester.runs import attachments
from harvester.spiders.lists.discourse import _uploads_in
from harvester.spiders.lists.hypermail import HypermailSpider
from harvester.task import Task
from indexer_service.search.model import SearchRequest
from indexer_service.storage.originals import OriginalStore
from sheaf.attachments import split_text
from sheaf.folder import DataFolder
from tests.conformance.kinds.discourse import DiscourseSample
from tests.support.files import docx_of, locked_pdf, odt_of, pdf_of
from tests.support.harvester_fixture import HarvesterFixture
from tests.support.host import Answer


def notice(archive, name, content, kind="application/octet-stream"):
    """Mailman's notice of a file, which the archive then serves."""
    folder = hashlib.sha256(name.encode()).hexdigest()[:8]
    path = f"{archive.root}attachments/20150102/{folder}/attachment.bin"
    archive.host.pages[path] = content
    return path, (
        "\n-------------- next part --------------\nA non-text attachment was scrubbed...\n"
        f"Name: {name}\nType: {kind}\nSize: 9 bytes\nDesc: not available\n"
        f"URL: <http://old.invalid{path}>"
    )


def hits(harvester, query):
    return harvester.do(harvester.index.search(SearchRequest(q=query))).hits


def test_each_file_of_a_mail_is_read_or_reported(harvester, tmp_path, monkeypatch):
    monkeypatch.setattr(office, "MAX_SECONDS", 0.5)
    monkeypatch.setattr(attachments, "MAX_FILE", 10**6)
    files = {
        "slow.pdf": (pdf_of("slow", repeats=3_000_000), "costly"),
        "wiring.pdf": (pdf_of("the dynamo hums"), ""),
        "rota.docx": (docx_of("night_watch rota"), ""),
        "minutes.odt": (odt_of("quorum reached"), ""),
        "memo.rtf": (rb"{\rtf1\ansi caf\'e9 closed}", ""),
        "Lamp.java": (b"class Fresnel {}\0\r\n", ""),
        "tower.png": (b"\x89PNG\r\n\x1a\n\0\0\0", ""),
        "torn.docx": (docx_of("torn")[:300], "damaged"),
        "locked.pdf": (locked_pdf(), "encrypted"),
        "long.log": (b"first\n" + b"tick tock\n" * 30_000 + b"last\n", "cut"),
        "huge.txt": (b"vast " * 300_000, "oversized"),
    }
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "north@example.org", "Papers"
    mail.set_content("See the enclosed.")
    for name, (content, _) in files.items():
        mail.add_attachment(content, "application", "octet-stream", filename=name)
    start = b"From north@example.org Thu Jan  1 12:00:00 2015\n"
    (tmp_path / "keepers.mbox").write_bytes(
        start + bytes(mail) + b"\n" + start + b"Subject: None\n"
    )

    result = harvester.harvest(tmp_path / "keepers.mbox")
    [post] = harvester.documents("has:attachment").values()
    assert (result.status, result.added) == ("complete", 2)
    problems = {name: problem for name, (_, problem) in files.items()}
    assert {one.name: one.problem for one in post.attachments} == problems
    assert [one.reason.split()[2] for one in result.errors] == [*filter(problems.get, problems)]
    body, texts = split_text(post)
    assert (body, [texts[number] for number in range(2, 7)]) == (
        "See the enclosed.",
        [
            "the dynamo hums",
            "night_watch rota",
            "quorum reached",
            "café closed",
            "class Fresnel {}",
        ],
    )
    for query, name in {
        "dynamo": "wiring.pdf",
        "papers quorum": "minutes.odt",
        "filename:tower.png": "tower.png",
        "filename:java": "Lamp.java",
        "first": "long.log",
        "enclosed": "",
    }.items():
        assert [hit.attachment for hit in hits(harvester, query)] == [name]
    assert hits(harvester, "dynamo")[0].snippet == "the dynamo hums"
    assert not harvester.documents("vast OR last OR filename:enclosed")


def test_folders_use_the_same_readers(harvester, tmp_path):
    (folder := tmp_path / "papers").mkdir()
    files = {"wiring.pdf": pdf_of("dynamo"), "rota.docx": docx_of("watch"), "a.diff": b"--- a\n+b"}
    for name, content in (files | {"locked.pdf": locked_pdf()}).items():
        (folder / name).write_bytes(content)
    result = harvester.harvest(folder)
    assert (result.status, result.errors[0].reason[:16]) == ("partial", "It is encrypted,")
    found = {one.title: one.text for one in harvester.documents().values()}
    assert found == {"wiring": "dynamo", "rota": "watch", "a.diff": "--- a\n+b"}


def test_linked_files_come_last_and_outlast_failures(harvester, archive, host, tmp_path):
    patch, said = notice(archive, "lamp.patch", "+trim the wick\n")
    archive.fill(2, 2).post("A fix." + said)
    lost, said = notice(archive, "lost.pdf", "<html>Please log in</html>", "application/pdf")
    archive.post("A plan." + said)
    archive.post("> " + said.replace("\n", "\n> "))
    archive.publish()

    def files():
        posts = harvester.documents("has:attachment").values()
        return [(one.problem, split_text(post)[1]) for post in posts for one in post.attachments]

    host.fault = lambda visit: visit.path == patch and Answer("", 503)
    first = harvester.harvest(archive.url, retries=0)
    assert (first.status, first.added, first.updated) == ("partial", 7, 0)
    assert files() == [("pending", {}), ("missing", {})]
    pages = [path for path in host.paths if path[-6].isdigit()]
    assert len(pages) == 7 and host.paths.index(pages[-1]) < min(
        map(host.paths.index, (patch, lost))
    )

    host.fault = lambda visit: None
    second = harvester.harvest(first.task)
    assert (second.status, second.updated) == ("complete", 1)
    assert files()[0] == ("", {1: "+trim the wick"})
    host.log.clear()
    assert harvester.full(first.task).updated == 0
    assert [visit.status for visit in host.log if visit.path == patch] == [304]

    host.pages[patch] = "+light the wick\n"
    assert harvester.full(first.task).updated == 1
    with HarvesterFixture(tmp_path / "anew") as anew:
        anew.harvest(archive.url)
        assert anew.documents() == harvester.documents()

    del host.pages[patch]
    last = harvester.full(first.task)
    assert (last.updated, files()[0]) == (0, ("", {1: "+light the wick"}))
    assert any("last good copy" in one.reason for one in last.errors)


def test_an_erasure_takes_a_posts_files_and_those_that_quote_it(sheaf, archive):
    secret = "The keeper hides the paraffin under the third stair."
    _, own = notice(archive, "plan.txt", "unspeakable\n")
    _, quoting = notice(archive, "reply.txt", f"> {secret}\n")
    _, other = notice(archive, "rota.txt", "night watch\n")
    first = archive.post(secret + own, subject="Stairs")
    archive.post("Noted." + quoting, subject="Re: Stairs", parent=first)
    archive.post(f"> {secret}\nAgreed.{other}", subject="Re: Stairs", parent=first)
    sheaf.harvest(archive.publish().url)
    sheaf.run("forget", archive.url_of(first), "--quotes", "--yes")
    sheaf.run("harvest", archive.name, "--full")
    files = [one for post in sheaf.export().values() for one in post["attachments"]]
    assert [(one["name"], one.get("problem")) for one in files] == [
        *(("reply.txt", "erased"), ("rota.txt", None))
    ]
    with closing(OriginalStore(DataFolder(sheaf.data))) as store:
        kept = [b"".join(store.read(one)) for one in store.find("role = 'attachment'")]
    assert kept == [b"night watch\n"]


def test_a_forums_uploads_come_with_their_post(harvester, host, tmp_path):
    forum = DiscourseSample(host, tmp_path)
    forum.add("2015-01-02T12:00")
    forum.publish()
    path = "/forum/uploads/short-url/a.txt"
    forum.posts[0]["cooked"] = (
        f'<a class="attachment" href="{path}">rota.txt</a>'
        '<a class="attachment" href="https://bucket.invalid/b.txt">plan.txt</a>'
    )
    host.pages[path] = Answer("", 503)
    assert harvester.harvest(forum.address, retries=0).status == "partial"
    host.pages[path] = "night watch"
    assert harvester.harvest(forum.address).status == "complete"
    [post] = harvester.documents("watch").values()
    assert [one.problem for one in post.attachments] == ["", "forbidden"]


def test_the_files_that_hypermail_and_discourse_link_to():
    page = (
        '<!-- body="start" -->Lit.<hr><ul>\n<li>text/x-patch attachment: '
        '<a href="http://old.invalid/l/att-0007/01-lamp.patch">lamp.patch</a>\n'
        '<li>application/pgp-signature attachment: <a href="att-0007/02-part">stored</a>\n'
        '<li>text/plain attachment: <a href="att-0003/01-quoted.txt">quoted.txt</a>\n</ul>'
        '<img src="att-0007/03-tower.png" alt="tower.png"><!-- body="end" -->'
    )
    spider = HypermailSpider(Task(address="https://example.org/l/"))
    files = spider.document_in(page, "https://example.org/l/0007.html").attachments
    assert [(one.name, one.url.removeprefix(spider.url), one.is_body) for one in files] == [
        ("lamp.patch", "att-0007/01-lamp.patch", False),
        ("part", "att-0007/02-part", True),
        ("tower.png", "att-0007/03-tower.png", False),
    ]
    cooked = (
        '<aside class="quote"><a class="attachment" href="/uploads/short-url/q">q</a></aside>'
        '<a class="attachment" href="/uploads/short-url/a.pdf">wiring.pdf</a> (3 KB)'
        '<a class="lightbox" href="//example.org/uploads/default/original/1X/b.png" title="b">'
        '<img src="/uploads/default/optimized/1X/b_2.png" data-base62-sha1="b"></a>'
        '<img src="/uploads/default/original/1X/c.png" data-base62-sha1="c">'
        '<img src="/images/emoji/smile.png" class="emoji">'
    )
    assert [(one.name, one.url) for one in _uploads_in(cooked, "https://example.org/")] == [
        ("wiring.pdf", "https://example.org/uploads/short-url/a.pdf"),
        ("", "https://example.org/uploads/default/original/1X/b.png"),
        ("", "https://example.org/uploads/default/original/1X/c.png"),
    ]
