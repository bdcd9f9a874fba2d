"""Against the archivers themselves, loaded with invented mail."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urljoin

import httpx
import lxml.html
import pytest

from tests.conformance.sample import SampleItem
from tests.support.command import Sheaf, eventually, free_port
from tests.support.host import Host
from tests.support.mail import mail_of, mbox_of
from tests.support.needs import need
from tests.support.outliving import (
    AS_SHOWN,
    FILES,
    PATCH,
    followed,
    links_to_files,
    mail_with_files,
)
from tests.support.web_servers import nginx

ROOT = Path(__file__).parents[4]
ADVICE = "run .ci/setup/archivers.sh"
NOW = datetime.now(UTC).replace(microsecond=0)
LIST = "keepers@example.org"
UNTYPED = "application/octet-stream"


def item(number, days_ago):
    return SampleItem(number, NOW - timedelta(days=days_ago), f"marker{number}x")


@pytest.fixture
def mails():
    """Over several months, of which some are empty."""
    question, answer = item(0, 170), item(1, 169)
    return [
        mail_of(question, Subject="=?utf-8?q?Farol_a_=C3=B3leo?=") + "\nFrom here on it is dark.\n",
        mail_of(answer, In_Reply_To=f"<{question.message_id}>"),
        mail_of(item(2, 1), Message_ID="<odd/id+%2?@example.org>"),
    ]


def assert_as_sent(documents):
    by_id = {document.message_id: document for document in documents.values()}
    question, answer = by_id["0.keepers@example.org"], by_id["1.keepers@example.org"]
    assert (question.title, question.author) == ("Farol a óleo", "North Station")
    assert question.text == "The lantern is lit. marker0x\n\nFrom here on it is dark."
    assert datetime.fromisoformat(question.date) == NOW - timedelta(days=170)
    assert answer.references == [question.message_id]
    for document in documents.values():
        assert document.text.split()[4] in httpx.get(document.url, timeout=60).text, document.url


@pytest.fixture(scope="module", params=["hyperkitty", "hyperkitty-1.3.7"])
def hyperkitty(request, tmp_path_factory):
    python = ROOT / ".cache" / request.param / "bin/python"
    need(python.exists(), f"HyperKitty is missing: {ADVICE}")
    site, folder = ROOT / "tests/support/hyperkitty_site.py", tmp_path_factory.mktemp("hyperkitty")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        Host() as mailman,
        subprocess.Popen([python, "-I", site, folder, mailman.url], **pipes) as process,
    ):

        def order(*words):
            print(json.dumps(words), file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"

        order.url = f"http://127.0.0.1:{int(process.stdout.readline())}/"
        order.is_old = request.param.endswith("1.3.7")
        yield order


@pytest.mark.parametrize("exports", [True, False])
def test_hyperkitty(hyperkitty, harvester, mails, exports):
    name = f"{exports}-{LIST}".lower()
    hyperkitty("export", exports)
    for mail in mails:
        hyperkitty("add", name, mail)
    task = harvester.task(f"{hyperkitty.url}list/{name}/latest")
    first = harvester.harvest(task)
    assert (first.status, first.added, first.errors) == ("complete", 3, [])
    assert_as_sent(harvester.documents())
    assert harvester.harvest(task).requests <= 3 + hyperkitty.is_old  # Asks if exports are on.

    late = item(3, 100)
    hyperkitty("add", name, mail_of(late))
    assert harvester.kick(task, message_id=late.message_id).added == 1
    hyperkitty("delete", name, late.message_id)
    full = harvester.full(task)
    assert (full.status, full.removed, full.updated, full.unchanged) == ("complete", 1, 0, 3)


def test_hyperkittys_permalinks_hold_for_ids_that_its_export_alters(hyperkitty, harvester):
    name, odd = (
        f"odd-{LIST}",
        ["<a(1)@example.org>", "<b@example.org> (added by relay)", "<c@d(e).org>"],
    )
    hyperkitty("export", True)
    for number, id in enumerate([*odd, *(f"<{n}@example.org>" for n in range(22))]):
        hyperkitty("add", name, mail_of(item(number, 40 - number), Message_ID=id))
    assert harvester.harvest(f"{hyperkitty.url}list/{name}/").added == 25
    for document in sorted(harvester.documents().values(), key=lambda one: one.date)[:4]:
        assert document.text.split()[4] in httpx.get(document.url, timeout=60).text, document.url
    assert "b@example.org" in {one.message_id for one in harvester.documents().values()}


@pytest.mark.parametrize("separator", ["=C2=85", "=E2=80=A8"])
def test_a_subject_that_breaks_hyperkittys_export(hyperkitty, harvester, separator):
    name = f"broken{len(separator)}-{LIST}"
    hyperkitty("export", True)
    hyperkitty("add", name, mail_of(item(0, 1), Message_ID="<a(1)@example.org>"))
    task = harvester.task(f"{hyperkitty.url}list/{name}/")
    harvester.harvest(task)
    before = harvester.documents()

    hyperkitty("add", name, mail_of(item(1, 1), Subject=f"=?utf-8?q?Lamp{separator}oil?="))
    hyperkitty("add", name, mail_of(item(2, 1)))
    result = harvester.harvest(task)
    assert (result.status, result.added, result.updated, result.errors) == ("complete", 2, 0, [])
    assert before.items() < harvester.documents().items()
    assert [one.text for one in harvester.documents("oil").values()] == [item(1, 1).text]

    hyperkitty("add", name, mail_of(item(3, 1)))
    quick = harvester.harvest(task)
    assert (quick.status, quick.added, quick.requests <= 6) == ("complete", 1, True)
    hyperkitty("delete", name, item(1, 1).message_id)
    full = harvester.full(task)
    assert (full.status, full.removed, full.updated, full.unchanged) == ("complete", 1, 0, 3)


def test_hyperkittys_front_page_becomes_a_task_for_each_list(hyperkitty, harvester):
    names = {f"tower{number}@example.org" for number in range(12)}  # Over one page.
    for name in names:
        hyperkitty("add", name, mail_of(item(0, 1)))
    assert names <= set(harvester.harvest(hyperkitty.url).members)


def test_posts_and_attachments_outlive_their_hosts(hyperkitty, harvester, tmp_path):
    need(shutil.which("mhonarc"), f"MHonArc is missing: {ADVICE}")
    # One version of HyperKitty is read from its export, and the other from its API.
    hyperkitty("export", not hyperkitty.is_old)
    hyperkitty("add", name := f"files-{LIST}", mail_with_files(0, NOW))
    (folder := tmp_path / "mhonarc").mkdir()
    mbox = f"From north@example.org {NOW.ctime()}\n{mail_with_files(1, NOW)}".encode()
    subprocess.run(["mhonarc", "-quiet", "-outdir", folder, "--", "-"], input=mbox, check=True)
    with Host() as host:
        host.folders["/keepers/"] = folder
        for url in (f"{hyperkitty.url}list/{name}/", f"{host.url}/keepers/maillist.html"):
            result = harvester.harvest(url)
            assert (result.status, result.added, result.errors) == ("complete", 1, [])
        posts = harvester.documents("dynamo watch wick filename:rota.docx")
        old = {post.url: links_to_files(post.url) for post in posts.values()}
    assert [*map(len, old.values())] == [len(FILES)] * 2
    harvester.close()

    def assert_all_there(client):
        for url, links in old.items():
            page = followed(client, url)
            assert "See the enclosed." in page.text and "north@example.org" not in page.text
            own = lxml.html.fromstring(page.text).xpath("//a[@download]/@href")
            for urls in (links, [urljoin(str(page.url), link) for link in own]):
                answers = [followed(client, one) for one in urls]
                assert {one.content for one in answers} == AS_SHOWN
                assert {one.headers["content-type"] for one in answers} == {UNTYPED}

    sheaf, site, [hidden, _] = Sheaf(harvester.folder.path), tmp_path / "site", posts
    with sheaf.serve("up") as server:
        assert_all_there(server.anonymous)
        download = server.owner.get(f"/v1/attachments/{hidden}/3")
        assert (download.content, download.headers["content-disposition"][:33]) == (
            PATCH,
            'attachment; filename="lamp.patch"',
        )
        where = [] if hyperkitty.is_old else ["--server", server.url]
        sheaf.run("export", "--format", "site", "--output", site, *where)
        sheaf.run("hide", f"mid:{posts[hidden].message_id}")
        assert server.anonymous.get(f"/v1/attachments/{hidden}/3").status_code == 404
    types = f"types {{ text/html html; image/svg+xml svg; }} default_type {UNTYPED};"
    with nginx(tmp_path, f"root {site};", types) as client:
        assert_all_there(client)
    harvester.open()


class Inbox:
    def __init__(self, folder, level):
        need(shutil.which("public-inbox-httpd"), f"public-inbox is missing: {ADVICE}")
        self.path, self.port = folder / "keepers", free_port()
        self.url = f"http://127.0.0.1:{self.port}/keepers/"
        self.environment = {"PATH": os.environ["PATH"], "HOME": folder, "ORIGINAL_RECIPIENT": LIST}
        self.run("public-inbox-init", "-V2", "-L", level, "keepers", self.path, self.url, LIST)
        config = folder / ".public-inbox/config"
        self.run("git", "config", "-f", config, "publicinboxmda.spamcheck", "none")

    def run(self, *command, mail=""):
        subprocess.run(command, input=mail.encode(), env=self.environment, check=True)

    def add(self, mail):
        self.run("public-inbox-mda", "--no-precheck", mail=mail)

    @contextmanager
    def served(self):
        command = ["public-inbox-httpd", "-W0", "-l", f"127.0.0.1:{self.port}"]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL) as process:
            try:
                eventually(self._answers, 90)
                yield
            finally:
                process.terminate()

    def _answers(self):
        try:
            return httpx.get(self.url, timeout=60).is_success
        except httpx.TransportError:
            return False


@pytest.mark.parametrize("way", ["search", "no search", "mirror"])
def test_public_inbox(tmp_path, harvester, mails, way):
    inbox = Inbox(tmp_path, "medium" if way == "search" else "basic")
    for mail in mails:
        inbox.add(mail)
    with inbox.served():
        if way == "mirror":
            task = harvester.task(inbox.path, base_url=inbox.url)
        else:
            task = harvester.task(f"{inbox.url}1.keepers@example.org/T/")
        first = harvester.harvest(task)
        assert (first.status, first.added, first.errors) == ("complete", 3, [])
        assert_as_sent(harvester.documents())
        assert harvester.harvest(task).requests <= 4

        late = item(3, 100)  # The search of a server that is running does not find it yet.
        inbox.add(mail_of(late))
        assert harvester.kick(task, message_id=late.message_id).added == 1
    inbox.run("public-inbox-learn", "rm", mail=mail_of(late))
    with inbox.served():
        last = harvester.harvest(task) if way == "mirror" else harvester.full(task)
        assert (last.status, last.removed, last.updated, last.unchanged) == ("complete", 1, 0, 3)


@pytest.mark.parametrize("options", [[], ["-reverse", "-spammode"]])
def test_mhonarc_with_an_index_of_many_pages(tmp_path, host, harvester, mails, options):
    need(shutil.which("mhonarc"), f"MHonArc is missing: {ADVICE}")
    host.folders["/keepers/"] = tmp_path

    def archive(mbox, *more):
        (tmp_path / "mbox").write_bytes(mbox)
        paged = ["-multipg", "-idxsize", "2", "-quiet", "-outdir", tmp_path]
        subprocess.run(["mhonarc", *paged, *options, *more, tmp_path / "mbox"], check=True)

    envelope = "From north@example.org Thu Jan  1 12:00:00 2015\n"
    escaped = [mail.replace("\nFrom here", "\n From here") for mail in mails]
    others = mbox_of(item(number, 50 - number) for number in range(3, 9))
    archive("".join(f"{envelope}{mail}\n" for mail in escaped).encode() + others)
    task = harvester.task(f"{host.url}/keepers/msg00001.html")
    assert harvester.harvest(task).added == 9
    question = next(iter(harvester.documents("marker0x").values()))
    assert (question.title, question.author) == ("Farol a óleo", "North Station")
    assert question.address == ("" if options else "north@example.org")
    assert next(iter(harvester.documents("marker1x").values())).references == [question.message_id]

    archive(mbox_of([item(9, 45)]), "-add")
    late = harvester.harvest(task)
    assert (late.status, late.added, late.updated, late.removed) == ("complete", 1, 0, 0)
