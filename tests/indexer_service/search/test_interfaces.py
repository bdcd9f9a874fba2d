"""Search and export through HTTP and the command line."""

import csv
import email.policy
import io
import json
import mailbox
import os
import pty
import re

import msgspec
import pytest

from indexer_service.search.model import SearchRequest
from sheaf.document import Document
from tests.support.command import TOKEN, Sheaf
from tests.support.index_fixture import IndexFixture, post

NASTY = '=1+1 <script>"é"</script>\x1b[2J\x9b\u202e\r\nBcc: x\n\nFrom here\n>From there'
RAW = "<record><script/>é</record>"
MAIL = {"source": "dev", "title": "Valve", "author": "North, Station", "address": "n@example.org"}
STOCK = [
    post("start", "valve leak", date="2004-03-01", thread="start", message_id="a/1@x", **MAIL),
    post("reply", "valve", date="2004-03-02", thread="start", parent="start", **MAIL),
    post("april", "> valve\nyes", date="2004-04-02", thread="april", **MAIL),
    post("record", "map", extra={"raw": RAW, "raw_type": "application/xml"}),
    post("staff", "valve", audience=["staff"]),
    post(
        "nasty",
        NASTY,
        **dict.fromkeys(["url", "title", "author", "address", "source", "message_id"], NASTY),
        **{name: [NASTY] for name in ("keywords", "categories", "references")},
        extra={"raw": NASTY, "raw_type": "text/html\r\nX: y"},
    ),
]
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def stocked_at(path):
    with IndexFixture(path) as indexer:
        indexer.write(*STOCK)
    return Sheaf(path)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return stocked_at(tmp_path_factory.mktemp("alone"))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return stocked_at(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def server(served):
    with served.serve("indexer") as server:
        yield server


def exported(server, query, format):
    return server.owner.get("/v1/export", params={"q": query, "format": format}).content


def mails_in(data, tmp_path):
    (tmp_path / "mbox").write_bytes(data)
    box = mailbox.mbox(tmp_path / "mbox")
    mails = [email.message_from_bytes(one.as_bytes(), policy=email.policy.default) for one in box]
    box.close()
    return mails


def test_openapi_describes_every_parameter(server):
    described = server.anonymous.get("/openapi.json").json()["paths"]["/v1/search"]["get"]
    assert [one["name"] for one in described["parameters"]] == list(SearchRequest.__struct_fields__)


@pytest.mark.parametrize(
    "path",
    ["search?limit=-1", "search?sort=up", "search?cursor=x", "export?q=after:x", "export?format=x"],
)
def test_a_wrong_parameter_is_refused_with_a_reason(server, path):
    response = server.anonymous.get(f"/v1/{path}")
    assert (response.status_code, bool(response.json()["detail"])) == (400, True)


def test_lookups(server):
    get = server.anonymous.get
    assert get("/v1/documents/start").json()["document"]["address"] == "n@…"
    assert get("/v1/messages/%3Ca/1@x%3E").json()["document"]["id"] == "start"
    assert [one["depth"] for one in get("/v1/threads/april").json()["posts"]] == [0, 1, 2]
    [dev] = [one for one in get("/v1/sources").json() if one["name"] == "dev"]
    assert (dev["documents"], dev["last"]) == (3, "2004-04-02T00:00:00Z")
    for kind in ("documents", "threads", "originals"):
        assert get(f"/v1/{kind}/staff").json() == get(f"/v1/{kind}/absent").json()
        assert get(f"/v1/{kind}/staff").status_code == 404


def test_a_cookie_opens_reading_alone(server):
    def asked(method, path, token):
        return server.anonymous.request(method, path, headers={"Cookie": f"sheaf_reader={token}"})

    assert asked("GET", "/v1/search?q=valve", TOKEN).json()["total"] == 4
    assert asked("GET", "/v1/search?q=valve", "unknown").json()["total"] == 3
    assert asked("DELETE", "/v1/indexador/start", TOKEN).status_code == 401


def test_an_original_is_saved_and_never_run(server):
    response = server.anonymous.get("/v1/originals/record")
    assert (response.text, response.headers["content-type"]) == (RAW, "application/xml")
    headers = server.anonymous.get("/v1/originals/nasty").headers
    assert headers["content-disposition"].startswith("attachment")
    assert "sandbox" in headers["content-security-policy"]
    assert "x" not in headers


def test_the_mbox_threads_across_volumes(server, tmp_path):
    start, reply, april = mails_in(exported(server, "source:dev", "mbox"), tmp_path)
    assert (start["Message-ID"], start["In-Reply-To"]) == ("<a/1@x>", None)
    assert reply["In-Reply-To"] == start["Message-ID"]
    assert april["In-Reply-To"] == reply["Message-ID"]
    [sender] = start["From"].addresses
    assert (sender.display_name, sender.addr_spec) == ("North, Station", "n@example.org")


def test_harvested_text_stays_text_in_exports(server, tmp_path):
    mbox, table, lines = (exported(server, "script", one) for one in ("mbox", "csv", "jsonl"))
    [mail] = mails_in(mbox, tmp_path)
    assert mail["Bcc"] is None
    assert mail["Subject"].startswith('=1+1 <script>"é"')
    assert mail.get_content().endswith("\n>From here\n>>From there\n")
    [row] = csv.DictReader(io.StringIO(table.decode("utf-8-sig"), newline=""))
    assert {cell[:5] for cell in row.values()} == {"nasty", "", "'=1+1", "0", row["person_id"][:5]}
    assert json.loads(lines)["text"] == NASTY
    assert not CONTROLS.search(mbox.decode() + lines.decode() + "".join(row.values()))


@pytest.mark.parametrize("arguments", [["search"], ["export", "--format", "raw"]])
def test_harvested_text_stays_text_in_a_terminal(alone, arguments):
    screen, terminal = pty.openpty()
    with alone.start(*arguments, "script", stdout=terminal) as process:
        assert process.wait() == 0
    shown = os.read(screen, 2**16).decode().replace("\r\n", "\n")
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert '"é"' in shown
    assert not CONTROLS.search(re.sub(r"\x1b\[\d+m", "", shown))


def test_the_search_command(alone):
    shown = alone.run("search", "-leak", "valve", "source:dev", "--sort", "oldest", "--limit", 1)
    assert shown.stdout == (
        "Valve\n  North, Station · 2004-03-02 · dev\n  valve\n  http://example.org/reply\n\n"
    )
    assert "1 shown, of 2 matching" in shown.stderr
    assert "Did you mean: valve" in alone.run("search", "vlave").stderr
    assert "no option --limt" in alone.run("search", "valve", "--limt", 3, status=2).stderr


def test_the_search_command_tells_how_it_read_the_query(alone, served):
    for sheaf in (alone, served):
        assert sheaf.run("search", "valve leak").stderr.splitlines()[-1] == (
            "Matching all of the words. To match any, add --any."
        )
        loose = sheaf.run("search", "where is the map", "-leak")
        assert "Matching" not in loose.stdout and "http://example.org/record" in loose.stdout
        *_, mode, excluded, suggestion = loose.stderr.splitlines()
        assert mode == "Matching any of the words. To match all, add --all."
        assert excluded == "Leaving out documents with: leak"
        assert suggestion == "Did you mean: where is the map leak"
        as_json = sheaf.run("search", "where is the map", "-leak", "--json")
        assert json.loads(as_json.stdout)["excluded"] == ["leak"] and not as_json.stderr


@pytest.mark.parametrize("command", [["search"], ["export"], ["export", "--format", "csv"]])
def test_commands_name_a_mistaken_filter(served, command):
    assert "did you mean source:dev" in served.run(*command, "source:dve").stderr


def test_commands_answer_alike_with_and_without_a_server(alone, served, server):
    options = ("search", "valve", "--threads", "--facets")
    assert alone.json(*options) == served.json(*options)
    documents = alone.export()
    assert documents == served.export()
    assert documents["reply"].keys() == set(Document.__struct_fields__) - {
        "as_harvested",
        "hidden",
        "person_id",
        *("attachments", "cc", "to", "utc_offset"),
        "restricted_to",
    }
    assert msgspec.convert(documents["record"], Document) == STOCK[3]
    assert served.run("export", "map", "--format", "raw").stdout == f"{RAW}\n"
