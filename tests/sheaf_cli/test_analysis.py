"""Counts, tables, recipes and the mailmap, through the commands and a server."""

import csv
import io
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pytest
from pyarrow import parquet

from sheaf.errors import BadInput
from sheaf.search_client import SearchClient
from tests.support.command import Sheaf
from tests.support.documents import CHAT, RECORD, post

SPOKEN = CHAT | {"extra": CHAT["extra"] | {"times": ["23:59:00", "23:59:30", "00:01:00"]}}
ASK = post("ask", "Signal", "=The fog signal stalls.", utc_offset="-03:30")
ANSWER = post(
    "answer",
    "Re: Signal",
    "> The fog signal stalls.\n\nAsk desk@hidden.example.\n-- \nSouth",
    "South Station",
    "2015-03-02T13:00:00Z",
    references=[ASK["message_id"]],
    attachments=[{"name": "plan.pdf"}, {"name": "signature.asc", "is_body": True}],
    extra={"attachments": ["plan.pdf"]},
)
THANKS = post(
    "thanks",
    "Re: Signal",
    "No more fog.\nSkipped content of type text/html",
    "north",
    "2016-01-01T00:30:00Z",
    references=[ANSWER["message_id"]],
)
POSTS = [ASK, ANSWER, THANKS]
NOTES = [
    {"url": f"http://example.org/{n}", "text": "note", "author": f"Clerk {n:02}"} for n in range(25)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Sheaf(tmp_path_factory.mktemp("analysis"))


@pytest.fixture(scope="module")
def server(folder):
    with folder.serve("up", "--rate-limit", 1000) as server:
        server.add(*POSTS, SPOKEN, RECORD, *NOTES)
        yield server


def exported(server, **options):
    return server.anonymous.get("/v1/export", params=options).raise_for_status().content


def test_both_tables_have_the_same_flat_columns(server):
    table = parquet.read_table(io.BytesIO(exported(server, format="parquet")))
    rows = {row["id"]: row for row in table.to_pylist()}
    ask, answer, thanks = (rows[one["id"]] for one in POSTS)
    assert (ask["date"], ask["utc_offset_minutes"]) == (datetime(2015, 3, 2, 10, tzinfo=UTC), -210)
    assert (thanks["thread_id"], thanks["parent_id"], thanks["thread_depth"]) == (
        "ask",
        "answer",
        2,
    )
    assert (thanks["person_id"], thanks["person_name"]) == (ask["person_id"], "North Station")
    assert thanks["own_text"] == "No more fog."
    assert answer["own_text"] == "Ask desk@…." and answer["person_id"] != ask["person_id"]
    assert (answer["attachment_count"], answer["attachment_names"]) == (1, "plan.pdf")
    assert (rows["record"]["date"], rows["record"]["thread_depth"]) == (None, None)
    assert rows["chat"]["person_name"] == "pilot; tender" and ask["text"] == ASK["text"]

    text = exported(server, format="csv").decode("utf-8-sig")
    cells = {row["id"]: row for row in csv.DictReader(io.StringIO(text))}
    released = "id,url,date,source,kind,author,address,title,keywords,categories,message_id,text"
    assert [*cells["ask"]] == table.column_names and table.column_names[:12] == released.split(",")
    assert cells["ask"]["own_text"] == "'" + ASK["text"] and cells.keys() == rows.keys()
    assert (cells["ask"]["utc_offset_minutes"], cells["ask"]["thread_depth"]) == ("-210", "0")
    empty = parquet.read_table(io.BytesIO(exported(server, format="parquet", q="nothing")))
    assert (empty.num_rows, empty.schema) == (0, table.schema)


def test_each_line_of_chat_has_a_row_on_request(folder, server):
    text = folder.run("export", "kind:irc", "--format", "csv", "--lines").stdout
    rows = [*csv.DictReader(io.StringIO(text))]
    assert [(r["line_number"], r["date"][11:], r["url"][-3:], r["own_text"]) for r in rows] == [
        ("1", "11:00:00Z", "#t1", "is the buoy adrift?"),
        ("2", "11:00:30Z", "#t2", "it is moored"),
        ("3", "11:02:00Z", "#t3", "with a new shackle"),
    ]
    assert [row["person_name"] for row in rows] == ["pilot", "tender", "tender"]
    assert server.anonymous.get("/v1/export?lines=true").status_code == 400


def test_the_recipes_run(folder, server, monkeypatch):
    folder.run("export", "source:keepers", "--format", "parquet", "--output", "posts.parquet")
    start, *recipes = re.findall(r"```sql\n(.*?)```", Path("docs/analysis.md").read_text(), re.S)
    monkeypatch.chdir(folder.data)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(start)
        assert [database.sql(recipe).fetchall() for recipe in recipes] == [
            [("North Station", 2015, 1), ("North Station", 2016, 1), ("South Station", 2015, 1)],
            [("North Station", "South Station", 1), ("South Station", "North Station", 1)],
            [(2015, 1, 1, 3.0)],
            [(2015, 0.5), (2016, 1.0)],
        ]


def test_counts_go_past_the_top_ten(folder, server):
    client, clerks = SearchClient(server.url), [one["author"] for one in NOTES]
    assert [row["value"] for row in client.count_rows("note", "author", limit=10)] == clerks
    assert [
        row["value"] for row in folder.json("count", "note", "--by", "author")["rows"]
    ] == clerks
    assert folder.run("count", "signal", "--by", "author", "--per", "year").stdout.split("\n") == [
        '1  2015  North Station  from:="North Station"',
        '1  2016  North Station  from:="North Station"',
        '1  2015  South Station  from:="South Station"',
        "",
    ]
    for by, values in {
        "month": {"2015-03": 3, "2016-01": 1},
        "day": {"2015-03-02": 3, "2016-01-01": 1},
        "source": {"keepers": 3, "charts": 1, "harbour": 1},
        "language": {"en": 1},
    }.items():
        assert {row["value"]: row["count"] for row in client.count("", by)["rows"]} == values
    with pytest.raises(BadInput, match="author"):
        client.count("", "colour")


def test_the_mailmap_is_the_owners_and_is_in_backups(folder, server, tmp_path):
    text = "Head Keeper <north@example.org>\n"
    assert server.anonymous.get("/v1/mailmap").status_code == 401
    assert server.anonymous.put("/v1/mailmap", json={"text": text}).status_code == 401
    assert server.owner.put("/v1/mailmap", json={"text": "north"}).status_code == 400
    folder.run("mailmap", "-", stdin=text)
    folder.run("mailmap", "-", status=2)
    assert server.total("from:head") == 2
    folder.run("backup", tmp_path / "backup")
    assert server.owner.put("/v1/mailmap", json={"text": ""}).json() == {"text": ""}
    restored = Sheaf(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    assert restored.run("mailmap").stdout == text


@pytest.mark.parametrize(
    ("module", "arguments", "message"),
    [
        ("pyarrow", ["export", "--format", "parquet"], "pip install 'sheaf[parquet]'"),
        ("onnxruntime", ["meaning", "on"], "pip install 'sheaf[meaning]'"),
    ],
)
def test_a_missing_extra_is_named(sheaf, module, arguments, message):
    script = f"import sys; sys.modules['{module}'] = None; from sheaf_cli.main import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=sheaf.environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
