"""The table of fields, its plugins, lists of authors and the precision of dates."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from msgspec import to_builtins

from indexer_service.events import ForgetMarks
from indexer_service.search.visibility import OWNER
from indexer_service.storage.erasure import author_mark
from sheaf.fields import date_precision
from tests.support.index_fixture import IndexFixture, post

ROOT = Path(__file__).parents[3]
SHIPS = [
    post("a", "Arrived.", extra={"vessel": "Arctic Tern"}),
    post("b", "Sailed.", extra={"vessel": ["Arctic Tern", "Tern", 7]}),
    post("c", "No ship, but a tern."),
]


def work(id, date, spelled, author=""):
    extra = {"schema": "dc", "raw": f"<date>{spelled}</date>"}
    return post(id, "A survey.", date=f"{date}T00:00:00Z", author=author, extra=extra)


WORKS = [
    work("year", "1974-01-01", "1974", "North Station; South Pier"),
    work("month", "1974-08-01", "1974-08", "South Pier"),
    work("day", "1974-08-01", "1974-08-01", "East Light; North Station; keeper@example.org"),
    work("january", "1974-01-01", "1974-01"),
]


def counts(buckets):
    return {one.value: one.count for one in buckets if one.count}


def add_to_path(sheaf, folder):
    before = sheaf.environment.get("PYTHONPATH", "")
    sheaf.environment["PYTHONPATH"] = f"{folder}:{before}".rstrip(":")
    return before


def check_plugin_rebuilds(sheaf, tmp_path):
    """Also run on OpenSearch. The data folder holds SHIPS."""
    example, target = ROOT / "docs/example-field", tmp_path / "packages"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target]
    subprocess.run([*install, "--disable-pip-version-check", example], check=True)
    assert sheaf.json("search", "vessel:tern")["total"] == 0
    before = add_to_path(sheaf, target)
    found = sheaf.json("search", "vessel:terns", "--facets")
    assert {hit["id"] for hit in found["hits"]} == {"a", "b"}
    assert [[*one.values()] for one in found["facets"]["vessel"]] == [
        ["Arctic Tern", 2, 'vessel:="Arctic Tern"'],
        ["Tern", 1, 'vessel:="Tern"'],
    ]
    assert [hit["id"] for hit in sheaf.json("search", 'vessel:="tern"')["hits"]] == ["b"]
    with sheaf.serve("up") as server:
        assert "vessel:tern" in httpx.get(f"{server.url}/help").text
        page = httpx.get(f"{server.url}/documents/a").text
        assert "<dt>Vessel</dt>" in page and "Arctic Tern" in page
        table = httpx.get(f"{server.url}/v1/export?format=csv&q=sailed").text
        assert next(csv.DictReader(io.StringIO(table)))["vessel"] == "Arctic Tern; Tern"
    sheaf.environment["PYTHONPATH"] = before
    assert [*sheaf.json("search", "", "--facets").get("facets", ())] == []


def test_the_documented_plugin_adds_a_field_to_an_existing_index(sheaf, tmp_path):
    code = (ROOT / "docs/example-field/sheaf_vessel.py").read_text()
    assert code in (ROOT / "docs/extending.md").read_text()
    with IndexFixture(sheaf.data, None) as indexer:
        indexer.write(*SHIPS)
    check_plugin_rebuilds(sheaf, tmp_path)


def test_a_faulty_plugin_is_named_and_the_others_work(sheaf, tmp_path):
    plugins = {
        "taken": 'Field("author", "value")',
        "mistyped": 'Field("odd", "fuzzy")',
        "failing": 'Field("failing", "value", read=lambda one: [1 / 0])',
        "audience": 'Field("audience", "value", read=lambda one: ["Public"], facet=True)',
    }
    (info := tmp_path / "packages/some-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: some\nVersion: 1\n")
    points = "".join(f"{name} = some:{name}\n" for name in [*plugins, "absent"])
    (info / "entry_points.txt").write_text(f"[sheaf.fields]\n{points}")
    code = "".join(f"{name} = {field}\n" for name, field in plugins.items())
    (info.parent / "some.py").write_text(f"from sheaf.fields import Field\n{code}")
    with IndexFixture(sheaf.data, None) as indexer:
        indexer.write(*SHIPS)
    add_to_path(sheaf, info.parent)
    done = sheaf.run("search", "audience:public")
    assert "3 matching" in done.stderr
    assert all(f"plugin {name} " in done.stderr for name in ("taken", "mistyped", "absent"))


def test_each_author_counts(indexer):
    indexer.write(*WORKS, post("mail", author="Pier; Head", message_id="1@example.org"))
    results = indexer.search(facets=True)
    assert counts(results.facets["author"]) == {
        "North Station": 2,
        "South Pier": 2,
        "East Light": 1,
        "keeper@…": 1,
        "Pier; Head": 1,
    }
    assert all(indexer.search(one.filter).total == one.count for one in results.facets["author"])
    assert indexer.ids('from:="North Station; South Pier"') == {"year"}
    assert indexer.ids('from:"station south"') == set()
    [shown], [whole] = indexer.search("from:east").hits, indexer.search("from:east", OWNER).hits
    assert shown.authors == ["East Light", "North Station", "keeper@…"]
    assert (shown.author, whole.author) == ("; ".join(shown.authors), WORKS[2].author)


def test_an_erased_author_leaves_the_list_and_the_facet(indexer):
    indexer.write(*WORKS, ForgetMarks([author_mark("North Station")]))
    results = indexer.search("from:pier", OWNER, facets=True)
    assert [hit.authors for hit in results.hits] == [["South Pier"]] * 2
    assert counts(results.facets["author"]) == {"South Pier": 2}
    assert b"North" not in indexer.download(viewer=OWNER)


@pytest.mark.parametrize(
    ("fields", "precision"),
    [
        ({}, "day"),
        ({"message_id": "1@example.org"}, ""),
        ({"extra": {"speakers": ["north"]}}, ""),
        ({"extra": {"schema": "dc"}}, "year"),
        (
            {"extra": {"schema": "dc", "raw": "<a>1974</a><b>1974-01-09</b><c>No. 1974-01</c>"}},
            "year",
        ),
        ({"extra": {"schema": "dc", "date_precision": "day"}}, "day"),
        ({"extra": {"date_precision": ["odd", 1]}}, "day"),
    ],
)
def test_the_precision_of_midnight(fields, precision):
    assert date_precision(post("a", date="1974-01-01T00:00:00Z", **fields)) == precision


def test_a_date_is_counted_no_finer_than_it_is_known(indexer):
    indexer.write(*WORKS)
    periods = {hit.id: hit.period for hit in indexer.search().hits}
    assert periods == {"year": "1974", "month": "1974-08", "day": "1974-08-01"} | {
        "january": "1974-01"
    }
    for query, expected in {
        "": {"1974": 4},
        "date:1974": {"1974": 4},
        "date:1974-01": {"1974-01": 1},
        "date:1974-01..1974-08": {"1974-01": 1, "1974-08": 2},
        "date:1974-08": {"1974-08": 2},
        "date:1974-08-01": {"1974-08-01": 1},
    }.items():
        assert counts(indexer.search(query, histogram=True).histogram) == expected


def test_pages_show_each_author_and_the_known_part_of_a_date(sheaf):
    with sheaf.serve("up") as server:
        server.add(*to_builtins(WORKS))
        for id, shown in (("year", "1974"), ("month", "Aug 1974"), ("day", "1 Aug 1974")):
            assert f">{shown}</time>" in httpx.get(f"{server.url}/documents/{id}").text
            assert f">{shown}</time>" in httpx.get(f"{server.url}/?q=survey").text
        page = httpx.get(f"{server.url}/documents/year").text
        assert "<bdi>North Station</bdi>" in page and "<bdi>South Pier</bdi>" in page
