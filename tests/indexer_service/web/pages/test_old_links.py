"""Old URLs through Sheaf, through maps in nginx and Apache, and in a static site behind nginx."""

import mailbox
import shutil
from pathlib import Path
from urllib.parse import quote, urljoin

import lxml.html
import pytest
from fastapi.testclient import TestClient
from msgspec.structs import replace

from indexer_service.events import RemoveDocument, WriteRequest
from indexer_service.search.model import SearchRequest
from indexer_service.search.old_links import path_for
from indexer_service.search.visibility import ANONYMOUS
from indexer_service.web.app import serve_index
from indexer_service.web.pages import site_export
from indexer_service.web.pages.layout import Branding
from indexer_service.web.pages.site import serve_pages
from sheaf.errors import Conflict
from sheaf.server.app import ServerApp, ServerSettings
from tests.support.command import TOKEN, Sheaf, free_port
from tests.support.index_fixture import IndexFixture, post, record
from tests.support.needs import need
from tests.support.web_servers import nginx, web_server

HOST = "https://lists.example.org"
MARCH = f"{HOST}/pipermail/keepers/2015-March"
FORUM = "https://forum.example.org/archives/list/keepers@example.org"
HASH = "A" * 32
NEW = "https://search.example.org"
ODD = '/odd/a "b" $host;}{\\ é.html'


def mail(id, url, text="", **fields):
    plain = {"source": "keepers", "message_id": f"{id}@example.org", "title": f"About {id}"}
    return post(id, text, **{"url": url, "date": "2015-03-02T10:00:00Z", **plain, **fields})


FIRST = mail("first", f"{MARCH}/000001.html", "The lamp is out.\nFrom north@example.org")
REPLY = mail(
    "reply",
    f"{MARCH}/000002.html",
    f"See {MARCH}/000001.html, {MARCH}/000003.html and https://example.net/x.",
    references=["first@example.org"],
    date="2015-04-01T10:00:00Z",
)
DOCUMENTS = [
    record("keepers", "public", frozen=True),
    record("forum", "public"),
    record("board"),
    replace(FIRST, url="http://old.example.org/mail/2015-March/000007.html"),
    FIRST,
    REPLY,
    mail("hidden", f"{MARCH}/000003.html", "unspeakable", hidden=True),
    mail("moved", f"{MARCH}/000004.html"),
    mail("copy", f"{FORUM}/message/{HASH}/", source="forum", message_id="moved@example.org"),
    mail("topic", "https://talk.example.org/t/fog/12/1", source="forum"),
    mail("private", f"{HOST}/private/board/2015-March/000001.html", "unspeakable", source="board"),
    mail("odd", HOST + quote(ODD)),
    mail("query", f"{HOST}/view.cgi?post=7"),
    mail("../../up", f"{HOST}/%2e%2e/%2e%2e/outside.html"),
    mail("dotfile", f"{HOST}/odd/.htaccess"),
    mail("break", f"{HOST}/odd/a%0Ab.html"),
    post(
        "chat",
        "10:00 <north> fog",
        url=f"{HOST}/irc/2015-03-02.html#t10:00",
        source="keepers",
        extra={"speakers": ["north"], "anchors": ["t10:00"]},
    ),
]


@pytest.fixture(scope="module")
def indexer(tmp_path_factory):
    data = tmp_path_factory.mktemp("links")
    with IndexFixture(data) as indexer:
        indexer.write(*DOCUMENTS)
        indexer.sheaf = Sheaf(data)
        yield indexer


@pytest.fixture(scope="module")
def visitor(indexer):
    app = ServerApp(ServerSettings(NEW, TOKEN))
    serve_index(app, indexer.index)
    serve_pages(app, Branding("Sheaf"), [])
    return TestClient(app, follow_redirects=False)


def apache(folder, rules):
    need(program := shutil.which("apache2"), "install Apache")
    port, modules = free_port(), Path("/usr/lib/apache2/modules")
    names = ("mpm_event", "authz_core", "rewrite")
    (folder / "apache.conf").write_text(
        "".join(f"LoadModule {name}_module {modules}/mod_{name}.so\n" for name in names)
        + f"Listen 127.0.0.1:{port}\nServerName localhost\nPidFile {folder}/pid\n"
        + f"ErrorLog {folder}/log\nDocumentRoot {folder}\n{rules}"
    )
    return web_server([program, "-X", "-f", folder / "apache.conf"], port)


def documented(language):
    page = (Path(__file__).parents[4] / "docs/old-links.md").read_text()
    return page.partition(f"```{language}\n")[2].partition("```")[0]


@pytest.mark.parametrize(
    ("url", "path"),
    [
        (FIRST.url, "/documents/first"),
        ("www.LISTS.example.org/pipermail/keepers/2015-March/000001.html#x", "/documents/first"),
        ("http://old.example.org/mail/2015-March/000007.html", "/documents/first"),
        ("http://old.example.org/mail/2015-March/date.html", "/sources/keepers/2015-03"),
        (f"{MARCH}/thread.html#start", "/sources/keepers/2015-03"),
        (f"{MARCH}.txt.gz", "/sources/keepers/2015-03"),
        (f"{HOST}/pipermail/keepers", "/sources/keepers"),
        (f"{FORUM}/thread/{HASH}/", "/threads/copy"),
        (f"{FORUM}/2015/3/", "/sources/forum/2015-03"),
        ("https://talk.example.org/t/renamed/12", "/threads/topic"),
        ("https://talk.example.org/t/12/1?u=north", "/documents/topic"),
        (f"{HOST}/view.cgi?post=7", "/documents/query"),
        (f"{HOST}/irc/2015-03-02.html#t10:00", "/documents/chat#at-t10:00"),
    ],
)
def test_an_old_url_leads_to_its_page(visitor, url, path):
    response = visitor.get("/go", params={"url": url})
    assert (response.status_code, response.headers["location"]) == (301, path)
    assert visitor.get(path).status_code == 200


def test_closed_unknown_and_foreign_urls_get_one_answer(visitor):
    closed = [f"{MARCH}/000003.html", f"{HOST}/private/board/2015-March/", f"{HOST}/private/board"]
    unknown = [
        f"{MARCH}/9.html",
        "https://example.net/",
        "//example.net",
        "javascript:x",
        "http://[",
    ]
    answers = [visitor.get("/go", params={"url": url}) for url in closed + unknown]
    assert {(one.status_code, one.text.partition("<main")[2]) for one in answers} == {
        (404, answers[0].text.partition("<main")[2])
    }
    owner = {"Authorization": f"Bearer {TOKEN}"}
    assert visitor.get("/go", params={"url": closed[0]}, headers=owner).status_code == 301
    assert visitor.get("/go").status_code == 400


def test_old_paths_work_under_the_old_hosts_name(visitor):
    assert visitor.get(FIRST.url).headers["location"] == "/documents/first"
    assert visitor.get(f"{MARCH}/").headers["location"] == "/sources/keepers/2015-03"
    assert visitor.get(f"{MARCH}/000003.html").status_code == 404


def test_links_in_texts_lead_to_visible_posts(visitor):
    for path in ("/documents/reply", "/threads/first"):
        links = lxml.html.fromstring(visitor.get(path).text).xpath("//a[@rel='nofollow ugc']/@href")
        assert links == ["/documents/first", f"{MARCH}/000003.html", "https://example.net/x"]


def test_a_frozen_sources_main_link_is_a_live_copy_or_the_permalink(indexer, visitor):
    assert [hit.url for hit in indexer.search("lamp").hits] == ["/documents/first"]
    [hit] = indexer.search("source:keepers subject:moved").hits
    assert hit.url == f"{FORUM}/message/{HASH}/"
    assert f'href="{hit.url}"' in visitor.get("/threads/moved").text
    assert f'href="{MARCH}' not in visitor.get("/documents/first").text
    assert FIRST.url.encode() in indexer.download("lamp")


def test_a_former_url_yields_to_a_present_one_and_goes_with_its_post(tmp_path):
    with IndexFixture(tmp_path) as indexer:

        def path():
            return indexer.do(
                indexer.searcher.ask(ANONYMOUS, lambda view: path_for(view, FIRST.url))
            )

        indexer.write(FIRST, replace(FIRST, url=f"{MARCH}/000009.html"))
        assert path() == "/documents/first"
        indexer.write(replace(REPLY, url=FIRST.url))
        assert path() == "/documents/reply"
        indexer.write(RemoveDocument("reply"), RemoveDocument("first"))
        assert (path(), indexer.index.store.former_urls("first")) == (None, [])


def test_a_base_url_changes_the_links_at_once(harvester, archive):
    archive.post("The lamp is out.")
    archive.publish()
    name = harvester.harvest(archive.url).task
    [old] = harvester.urls()
    harvester.do(harvester.admin.change(name, {"state": "frozen", "base_url": f"{NEW}/old/"}))
    [hit] = harvester.do(harvester.index.search(SearchRequest(q="lamp"))).hits
    assert hit.url == f"{NEW}/old/{old.removeprefix(archive.url)}"


def resolved(harvester, url):
    return harvester.do(harvester.index.searcher.ask(ANONYMOUS, lambda view: path_for(view, url)))


def test_a_post_keeps_its_url_from_before_a_renumbering(harvester, archive):
    archive.fill(1, 2)
    archive.publish()
    name = harvester.harvest(archive.url).task
    before = {url: resolved(harvester, url) for url in harvester.urls()}
    archive.rebuild(100)
    harvester.full(name)
    assert all(before.values())
    assert not before.keys() & harvester.urls()
    assert {url: resolved(harvester, url) for url in before} == before


def test_an_archive_on_disk_has_the_urls_of_each_base_url(harvester, archive, tmp_path):
    archive.post("The lamp is out.")
    archive.publish()
    for path, page in archive.host.pages.items():
        (file := tmp_path / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page)
    name = harvester.harvest(tmp_path / "pipermail/keepers", public=True).task
    [page] = (url.partition("/pipermail/keepers/")[2] for url in harvester.urls())
    harvester.task(name, state="frozen", base_url=f"{HOST}/a/")
    path = resolved(harvester, f"{HOST}/a/{page}")
    assert path.startswith("/documents/")
    assert resolved(harvester, f"{HOST}/a/") == f"/sources/{name}"
    with pytest.raises(Conflict, match="Only a run"):
        harvester.task(name, base_url=f"{HOST}/b/")
    harvester.harvest(name, state="active")
    harvester.harvest(name, base_url=f"{HOST}/b/")
    assert [*harvester.urls()] == [f"{HOST}/b/{page}"]
    assert [resolved(harvester, f"{HOST}/{base}/{page}") for base in "ab"] == [path, path]


@pytest.mark.parametrize("name", ["nginx", "apache"])
def test_a_web_server_follows_the_map(indexer, tmp_path, name):
    file = tmp_path / "sheaf.map"
    options = ["--format", "redirects", "--site-url", NEW, "--web-server", name]
    indexer.sheaf.run("export", *options, "--output", file)
    rules = documented(name).replace(f"/etc/{name}", str(tmp_path))
    if name == "nginx":
        include, _, rest = rules.partition("server {")
        server = nginx(tmp_path, f"root {tmp_path}; {rest.rpartition('}')[0]}", include)
    else:
        server = apache(tmp_path, rules)
    march = MARCH.removeprefix(HOST)
    expected = {
        f"{march}/000001.html?from=mail": f"{NEW}/documents/first",
        "/mail/2015-March/000007.html": f"{NEW}/documents/first",
        f"{march}/date.html": f"{NEW}/sources/keepers/2015-03",
        f"{march}/000004.html": f"{FORUM}/message/{HASH}/",
        quote(ODD): f"{NEW}/documents/odd",
        "/view.cgi?post=7": f"{NEW}/documents/query",
        f"{march}/000003.html": None,
        "/private/board/2015-March/000001.html": None,
        "/t/fog/12/1": None,
    }
    with server as client:
        assert {path: client.get(path).headers.get("location") for path in expected} == expected


def test_the_static_site_holds_what_a_visitor_sees(indexer, tmp_path):
    site = tmp_path / "a/b/site"
    told = indexer.sheaf.run("export", "--format", "site", "--output", site).stderr
    assert told.splitlines()[-1].endswith("left out: 5.")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(path.is_relative_to(site) and path.name[0] != "." for path in files)
    for path in files:
        assert not {"unspeakable", "north@example.org"} & {*path.read_text().split()}
        assert "/private/" not in str(path)
    with nginx(tmp_path, f"root {site};") as client:
        queue = ["/", FIRST.url.removeprefix(HOST), f"{MARCH}/date.html".removeprefix(HOST)]
        assert "The lamp is out." in client.get(queue[1]).text
        for path in queue:
            page = client.get(path).raise_for_status().text
            links = lxml.html.fromstring(page).xpath("//@href|//@src") if "<html" in page else []
            found = {urljoin(path, link).partition("#")[0] for link in links if "//" not in link}
            queue += found - {*queue}
    assert sum(path.startswith("/documents/") for path in queue) == 11


def test_a_site_is_the_same_from_many_processes_and_starts_again(tmp_path, monkeypatch):
    async def files(between=None):
        found = []
        async for file in site_export.site_files(own.index, site_export.SiteOrder(Branding("S"))):
            found.append(file)
            if between and file.path == "documents/first/index.html":
                await own.index.write(between)
                between = None
        return found

    with IndexFixture(tmp_path) as own:
        own.write(record("keepers", "public"), FIRST, REPLY)
        alone = own.do(files())
        with monkeypatch.context() as patched:
            patched.setattr(site_export, "WORTH_PROCESSES", 0)
            assert own.do(files()) == alone
        removal = WriteRequest(operation_id="a", operations=[RemoveDocument(FIRST.id)])
        again = own.do(files(removal))
    last = again[[one.role for one in again].index("restart") :]
    assert [one.path for one in last if one.role == "document"] == ["documents/reply/index.html"]


def test_the_api_exports_whole_threads(visitor):
    exported = visitor.get("/v1/export?q=lamp&format=mbox&threads=true").text
    assert exported.count("\nSubject: ") == 2


def test_a_maildir_of_whole_threads(indexer, tmp_path):
    options = ["--format", "maildir", "--threads", "--output", tmp_path]
    indexer.sheaf.run("export", "lamp", *options)
    mails = {one["Subject"]: one.get_payload() for one in mailbox.Maildir(tmp_path)}
    assert mails == {one.title: f"{one.text}\n" for one in (FIRST, REPLY)}
    assert "new or empty folder" in indexer.sheaf.run("export", *options, status=2).stderr
    assert len(mailbox.Maildir(tmp_path)) == 2
