"""Sources whose address carries a key, sources on disk, and exports, through real servers."""

import json

import pytest
from msgspec.structs import replace

from harvester.sync.outbox import describe
from harvester.task import Task
from rendezvous_service.contact import SOAP_PATH
from sheaf.errors import SheafError
from tests.support.command import eventually
from tests.support.host import Answer

KEY = "S3CRET77"
MBOX = (
    "From north Sat Mar 27 14:00:00 2004\nFrom: North Station <north@hidden.example>\n"
    "Date: Sat, 27 Mar 2004 14:00:00 +0000\nMessage-ID: <20040327.1@hidden.example>\n"
    "Subject: Lantern\n\nThe lantern is lit.\n\n"
)
ENVELOPE = (
    '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>'
    '<a:procurar xmlns:a="http://soap.api/"><arg0>lantern</arg0></a:procurar></s:Body></s:Envelope>'
)


@pytest.fixture
def url(host):
    host.fault = lambda visit: visit.path.startswith("/board.mbox") and Answer(MBOX)
    return f"{host.url}/board.mbox?token={KEY}"


def shown_to_a_visitor(server):
    hits = server.anonymous.get("/v1/search?q=lantern").json()["hits"]
    paths = ["/", "/?q=lantern", "/feed.atom", "/v1/sources", "/v1/search"]
    paths += ["/v1/indexador/procurar?pesquisa=lantern", f"/sources/{hits[0]['source']}"]
    paths += [f"/v1/export?format={format}" for format in ("jsonl", "mbox", "csv")]
    paths += [
        f"{v}/{page}/{hits[0]['id']}" for v in ("", "/v1") for page in ("documents", "threads")
    ]
    id = server.anonymous.get(f"/v1/documents/{hits[0]['id']}").json()["document"]["message_id"]
    answers = [server.anonymous.get(path) for path in [*paths, f"/messages/{id}"]]
    answers.append(server.anonymous.post(SOAP_PATH, content=ENVELOPE))
    assert {answer.status_code for answer in answers} == {200}
    return "".join(answer.text for answer in answers)


@pytest.mark.parametrize(
    ("rest", "is_public"),
    [
        *((f"?{name}={KEY}", False) for name in ("token", "api_key", "key", "u", "accessToken")),
        (f"?{KEY}", False),
        ("?feed=rss2&pass=lamp", False),
        (f"s/{KEY}aaaabbbb/download", False),
        ("?feed=rss2&author=12&category_name=lighthouses", True),
        ("list.html?dev@example.org", True),
        ("oai?verb=ListRecords&metadataPrefix=oai_dc&set=com_1234_56", True),
        ("csw?SERVICE=CSW&REQUEST=GetCapabilities&VERSION=2.0.2", True),
        ("videos.xml?channel_id=UC4x9Tz01", True),
        ("mailman/private/keepers/", True),
    ],
)
def test_an_address_with_a_key_is_private(rest, is_public):
    task = Task(address=f"https://example.org/{rest}")
    assert task.is_public == is_public == (task.shown()["address"] == task.address)
    assert KEY not in task.shown()["address"]


def test_a_key_is_never_shown(sheaf, host, url):
    with sheaf.serve("up", url, "--delay", 0) as server:
        eventually(lambda: server.owner.get("/v1/runs").json())
        assert (server.total("lantern"), server.total("lantern", server.owner)) == (0, 1)
        server.owner.patch("/v1/tasks/board.mbox", json={"public": True})
        shown = shown_to_a_visitor(server)
        assert "hidden.example" not in shown
        host.fault = lambda _: Answer("", 404)
        run = server.owner.post("/v1/tasks/board.mbox/runs", json={"full": True}).json()
        assert server.owner.get(f"/v1/runs/{run['id']}?wait=30").json()["errors"]
        shown += "".join(server.owner.get(f"/v1/{path}").text for path in ("tasks", "runs"))
        shown += sheaf.run("tasks", "list").stdout + server.log.read_text()
    assert KEY not in shown


def test_a_key_is_not_in_the_error_of_a_source_that_is_refused(harvester, host):
    with pytest.raises(SheafError, match=r"token=\(hidden\)") as refusal:
        harvester.harvest(f"{host.url}/absent.mbox?token={KEY}")
    assert KEY not in str(refusal.value)


def test_a_task_that_is_saved_as_shown_keeps_its_key(harvester, url):
    name = harvester.task(url)
    shown = harvester.do(harvester.admin.task(name))["address"]
    harvester.do(harvester.admin.change(name, {"address": shown}))
    assert harvester.admin.task_store.task(name).address == url
    with pytest.raises(SheafError, match="give the key"):
        harvester.do(
            harvester.admin.change(name, {"address": shown.replace("127.0.0.1", "localhost")})
        )


def test_a_key_that_a_text_repeats_is_not_indexed(harvester, host, url):
    host.fault = lambda visit: "mbox" in visit.path and Answer(MBOX.replace("is lit", url))
    harvester.harvest(url, public=True)
    assert len(harvester.documents("lantern")) == 1
    assert not harvester.documents(f"{KEY[:4]}*")


def test_a_source_that_was_public_despite_its_key_closes_without_a_run(harvester, url):
    harvester.harvest(url)
    record = harvester.index.store.source("board.mbox")
    harvester.do(describe(harvester.index, replace(record, groups=("public",))))
    harvester.close()
    harvester.open()
    assert harvester.index.store.source("board.mbox").groups == ()


def test_a_source_on_disk_shows_no_path_and_its_export_stays_closed(sheaf, tmp_path):
    (folder := tmp_path / "vault").mkdir()
    (folder / "board.mbox").write_text(MBOX)
    sheaf.harvest(folder / "board.mbox", "--period", "never")
    with sheaf.serve("up") as server:
        export = server.owner.get("/v1/export").content
        [result] = server.owner.post("/v1/documents", content=export).json()["results"]
        assert result["status"] == "unchanged"
        elsewhere = json.loads(export) | {"id": "moved", "source": "unknown"}
        server.owner.post("/v1/documents", content=json.dumps(elsewhere))
        assert server.total("lantern") == 0
        server.owner.patch("/v1/tasks/board.mbox", json={"public": True})
        assert "vault" not in shown_to_a_visitor(server)
        hidden = {"id": "spam", "url": "http://example.org/", "title": "Offer", "hidden": True}
        server.owner.post("/v1/documents", content=json.dumps(hidden))
        for path in ("/?q=offer", "/documents/spam"):
            assert ">Hidden</span>" in server.owner.get(path).text
