"""pycsw, Invenio and WsgiDAV, on loopback."""

import json
import os
import re
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from tests.harvester.spiders.catalogues.records import iso
from tests.harvester.spiders.catalogues.servers import ENVIRONMENT, counts, program, running, titles
from tests.support.command import free_port
from tests.support.opensearch import running_opensearch


class Pycsw:
    def __init__(self, url, home):
        self.root, self.url, self.folder = url, f"{url}/csw", home / "records"
        self.log = home / "log"
        self.folder.mkdir()

    def reset(self):
        for file in self.folder.iterdir():
            file.unlink()
        for number in range(12):
            self.put(number, f"2015-03-{number + 1:02}", keyword="tides" if number % 3 else "wind")
        self.reload()

    def put(self, number, modified, **fields):
        record = iso(f"r{number}", modified=modified, **{"title": f"Report {number}", **fields})
        (self.folder / f"{number}.xml").write_text(record)

    def reload(self):
        httpx.get(f"{self.root}/reload", timeout=120).raise_for_status()


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("pycsw"), free_port()
    command = [program("python"), "-P", Path(__file__).with_name("serve_pycsw.py"), port, home]
    with running(command, port, home / "log") as url:
        yield Pycsw(url, home)


@pytest.fixture
def pycsw(started):
    started.reset()
    return started


@pytest.mark.parametrize("settings", [{}, {"method": "get", "schema": "dc"}], ids=str)
def test_csw_follows_changes_and_removals(pycsw, harvester, settings):
    task = harvester.task(pycsw.url, settings=settings)
    first = harvester.harvest(task)
    assert (counts(first), first.errors) == (("complete", 12, 0, 0), [])
    document = next(one for one in harvester.documents().values() if one.title == "Report 1")
    assert (document.kind, document.text, document.keywords) == ("csw", "Hourly levels.", ["tides"])
    assert document.extra["bbox"] == [-9.5, 37.0, -6.0, 42.0]
    assert document.extra["schema"] == ("dc" if settings else "iso19139")

    pycsw.put(3, "2015-04-01", title="Revised")
    pycsw.put(12, "2015-04-02")
    pycsw.reload()
    quick = harvester.harvest(task)
    assert (counts(quick), quick.requests) == (("complete", 1, 1, 0), 3)

    (pycsw.folder / "5.xml").unlink()
    pycsw.reload()
    assert counts(harvester.harvest(task)) == ("complete", 0, 0, 1)
    assert "Report 5" not in titles(harvester)
    assert "id=r5" in pycsw.log.read_text()
    assert counts(harvester.full(task)) == ("complete", 0, 0, 0)


def test_csw_filter_drops_a_record_that_stops_matching(pycsw, harvester):
    task = harvester.task(pycsw.url, settings={"filter": "dc:subject LIKE '%wind%'"})
    harvester.harvest(task)
    assert titles(harvester) == ["Report 0", "Report 3", "Report 6", "Report 9"]
    pycsw.put(3, "2015-04-01", keyword="tides")
    pycsw.reload()
    assert counts(harvester.harvest(task)) == ("complete", 0, 0, 1)


def test_pycsw_behind_a_result_window_is_read_in_parts(pycsw, host, harvester):
    def front(visit):
        if re.search(rb'startPosition="(?!1")', visit.body):
            return "<ExceptionReport><Exception>Window is too large</Exception></ExceptionReport>"
        asked = {"params": visit.query, "content": visit.body, "timeout": 60}
        return httpx.request(visit.method, pycsw.url, **asked).content

    for number in range(12, 18):
        pycsw.put(number, "2015-03-01")
    pycsw.reload()
    host.pages["/csw"] = front
    result = harvester.harvest(f"{host.url}/csw")
    assert (counts(result), result.errors) == (("complete", 18, 0, 0), [])
    assert any(b"<ogc:Not>" in visit.body for visit in host.log)


def test_invenio_answers_a_quiet_set_with_422(harvester, tmp_path):
    def put(number, topic, time):
        record = {"title": f"Report {number}", "topic": topic, "_created": time, "_updated": time}
        record["_oai"] = {"id": f"oai:example.org:{number}"}
        index.http.put(f"/records/_doc/{number}?refresh=true", json=record).raise_for_status()

    python, port = program("python", ENVIRONMENT.with_name("invenio")), free_port()
    command = [python, "-P", Path(__file__).with_name("serve_invenio.py"), port, tmp_path]
    with (
        running_opensearch() as index,
        running([*command, index.url], port, tmp_path / "log") as url,
    ):
        for number in range(12):
            put(number, "busy" if number % 3 else "quiet", f"2015-01-{number + 1:02}T00:00:00Z")
        task = harvester.task(f"{url}/oai2d", settings={"set": "quiet,busy"})
        assert counts(harvester.harvest(task)) == ("complete", 12, 0, 0)
        assert counts(harvester.harvest(task)) == ("complete", 0, 0, 0)
        put(20, "busy", datetime.now(UTC).isoformat())
        assert counts(harvester.harvest(task)) == ("complete", 1, 0, 0)
        index.http.delete("/records/_doc/1?refresh=true")
        assert counts(harvester.full(task)) == ("complete", 0, 0, 1)
    assert " 422 " in (tmp_path / "log").read_text()


@pytest.mark.parametrize("prefix", ["oai_dc", "iso19139"])
def test_oai_pmh_survives_pycsws_headers_and_tokens(pycsw, harvester, prefix):
    task = harvester.task(f"{pycsw.url}?mode=oaipmh", settings={"prefix": prefix})
    first = harvester.harvest(task)
    assert (counts(first), first.errors) == (("complete", 12, 0, 0), [])
    assert titles(harvester) == sorted(f"Report {number}" for number in range(12))
    assert {one.kind for one in harvester.documents().values()} == {"oai-pmh"}

    pycsw.put(12, "2999-01-01")
    (pycsw.folder / "0.xml").unlink()
    pycsw.reload()
    assert counts(harvester.harvest(task)) == ("complete", 1, 0, 0)
    assert counts(harvester.full(task)) == ("complete", 0, 0, 1)


def test_the_official_iso_schemas_validate_offline(harvester, tmp_path):
    program("python")
    package, schemas = next(ENVIRONMENT.glob("lib/*/site-packages/pycsw")), tmp_path / "xsd"
    shutil.copytree(package / "plugins/profiles/apiso/schemas/ogc/iso/19139/20060504", schemas)
    shutil.copytree(package / "core/schemas/w3c", schemas / "w3c")
    folder = tmp_path / "records"
    folder.mkdir()
    (folder / "good.xml").write_text(iso("good"))
    (folder / "bad.xml").write_text(iso("bad").replace(">-9.5<", ">west<"))
    settings = {"schemas": str(schemas)}
    result = harvester.harvest(folder, validation="xsd", settings=settings)
    assert (result.added, result.does_not_validate) == (1, 1), result.errors
    assert result.errors[0].url.endswith("/bad.xml")
    assert "'west' is not a valid value" in result.errors[0].reason


def write_old(path, text, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (1_400_000_000 + age,) * 2)


@pytest.mark.parametrize("kind", ["webdav", "web-folder"])
def test_a_served_folder_is_followed(harvester, tmp_path, kind):
    folder, port, log = tmp_path / "share", free_port(), tmp_path / "log"
    write_old(folder / "marés & 50% #1" / "deep" / "gauge.xml", iso("gauge"))
    write_old(folder / "a.json", json.dumps({"doc_id": "a", "title": "First"}))
    write_old(folder / "b.md", "# Second")
    write_old(folder / ".draft.md", "# Hidden")
    if kind == "webdav":
        options = ["--host", "127.0.0.1", "--port", port, "--root", folder, "--auth", "anonymous"]
        command = [program("wsgidav"), "--no-config", *options]
    else:
        command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", folder, port]
    with running(command, port, log) as url:
        assert counts(harvester.harvest(url)) == ("complete", 3, 0, 0)
        assert titles(harvester) == ["First", "Second", "Tide gauges"]
        assert {one.kind for one in harvester.documents().values()} == {kind}
        assert f"{url}/mar%C3%A9s%20%26%2050%25%20%231/deep/gauge.xml" in harvester.urls()

        # Python's listing tells nothing of its files, so each is asked whether it changed.
        again = harvester.harvest(url)
        assert (again.unchanged, again.requests) == (3, 4 if kind == "webdav" else 7)

        write_old(folder / "a.json", json.dumps({"doc_id": "a", "title": "Fixed"}), age=60)
        (folder / "b.md").unlink()
        assert counts(harvester.harvest(url)) == ("complete", 0, 1, 1)
        assert titles(harvester) == ["Fixed", "Tide gauges"]
