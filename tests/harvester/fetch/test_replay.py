"""Harvests from WARC files, WACZ files and CDX servers."""

import gzip
import json
import shutil
import subprocess
import time
import zipfile
from io import BytesIO
from pathlib import Path

import httpx
import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from harvester.visit import FetchFailed
from tests.support.command import eventually, free_port
from tests.support.harvester_fixture import HarvesterFixture
from tests.support.host import Host
from tests.support.needs import need

PYWB = Path(__file__).parents[3] / ".cache/pywb/bin"
PARKED = "<html><title>For sale</title><body>Buy this domain</body></html>"


def capture(path, archive, year, pages=None, status="200 OK"):
    """Append the host's pages, or these, to a WARC file."""
    with path.open("ab") as file:
        writer = WARCWriter(file)
        for name, page in (archive.host.pages if pages is None else pages).items():
            body = page.encode() if isinstance(page, str) else page
            http = StatusAndHeaders(status, [("Content-Type", "text/html")], "HTTP/1.1")
            dated = {"WARC-Date": f"{year}-01-01T00:00:00Z"}
            url = archive.host.url + name
            writer.write_record(
                writer.create_warc_record(
                    url,
                    "response",
                    BytesIO(body),
                    len(body),
                    warc_headers_dict=dated,
                    http_headers=http,
                )
            )
    return str(path)


def without(archive, *posts):
    paths = {archive.root + post.path for post in posts}
    return {path: page for path, page in archive.host.pages.items() if path not in paths}


@pytest.fixture
def warc(tmp_path):
    return tmp_path / "list.warc.gz"


@pytest.fixture
def live(archive, tmp_path):
    """Harvests the host into another folder, and gives the documents."""

    def harvest():
        with HarvesterFixture(tmp_path / "live") as other:
            other.harvest(archive.url)
            archive.host.log.clear()
            return other.documents()

    return harvest


@pytest.mark.parametrize("packed", [False, True])
def test_wgets_warc_gives_the_live_documents(harvester, archive, live, warc, packed):
    need(shutil.which("wget"), "install wget: .ci/setup/replay.sh")
    archive.fill(2, 3)
    wget = ["wget", "-q", "-r", "-np", "--no-proxy", "--warc-file=list", archive.url]
    subprocess.run(wget, cwd=warc.parent, check=False)
    if packed:
        with zipfile.ZipFile(warc.with_name("list.wacz"), "w") as wacz:
            wacz.write(warc, "archive/data.warc.gz")
        warc = warc.with_name("list.wacz")
    documents = live()
    result = harvester.harvest(archive.url, replay=str(warc))
    assert (result.status, result.added) == ("complete", 6)
    assert harvester.documents() == documents
    assert harvester.full("keepers").status == "complete"
    task = harvester.do(harvester.admin.task("keepers"))
    assert (task["next_run"], task["is_public"], archive.host.log) == (None, False, [])


def test_a_record_of_the_wrong_length_is_passed_over(harvester, archive, warc, caplog):
    whole = gzip.decompress(Path(capture(warc, archive.fill(1, 3), 2016)).read_bytes())
    warc.write_bytes(whole.replace(b"marker1", b"marker1, and a longer line"))
    harvester.harvest(archive.url, replay=str(warc))
    assert archive.url_of(archive.posts[1]) not in {
        one.url for one in harvester.documents().values() if not one.preview
    }
    assert "wrong length" in caplog.text


def troubled(archive, warc):
    """Captures from before and after a renumbering, and then of errors and a parked domain."""
    capture(warc, archive.fill(2, 3), 2016)
    capture(warc, archive.rebuild(2), 2017, without(archive, *archive.posts[1::2]))
    capture(warc, archive, 2018, dict.fromkeys(archive.host.pages, "Down"), "503 Unavailable")
    return capture(warc, archive, 2019, dict.fromkeys(archive.host.pages, PARKED))


def test_the_last_good_capture_counts_across_a_renumbering(harvester, archive, live, warc):
    replay, documents = troubled(archive, warc), live()
    assert harvester.harvest(archive.url, replay=replay).status == "complete"
    assert harvester.documents() == documents


def test_pywb_gives_the_live_documents(harvester, archive, live, warc):
    need(PYWB.is_dir(), "install pywb: .ci/setup/replay.sh")
    replay, documents, port = troubled(archive, warc), live(), free_port()
    for command in (["init", "old"], ["add", "old", replay]):
        subprocess.run([PYWB / "wb-manager", *command], cwd=warc.parent, check=True)
    server = f"http://127.0.0.1:{port}/old/cdx"

    def answers():
        try:
            return httpx.get(server, params={"url": archive.url}, trust_env=False)
        except httpx.TransportError:
            return time.sleep(0.2)

    command = [PYWB / "wayback", "-b", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, cwd=warc.parent, stderr=subprocess.DEVNULL) as pywb:
        try:
            eventually(answers, 60)
            result = harvester.harvest(archive.url, replay=server)
        finally:
            pywb.kill()
    assert (result.status, result.errors) == ("complete", [])
    assert (harvester.documents(), archive.host.log) == (documents, [])


def test_the_wayback_machines_table_is_resumed(harvester, archive):
    pages = archive.fill(1, 3).host.pages
    names = ["timestamp", "original", "statuscode", "digest"]
    rows = [["20160101000000", archive.host.url + path, "200", path] for path in pages]

    def cdx(request):
        if request.query.get("resumeKey") == "a,b 1":
            return json.dumps([names, *rows[2:]])
        return json.dumps([names, *rows[:2], [], ["a%2Cb+1"]])

    with Host() as wayback:
        wayback.pages["/cdx/search/cdx"] = cdx
        for stamp, url, _, path in rows:
            wayback.pages[f"/web/{stamp}id_/{url}"] = pages[path]
        server = f"{wayback.url}/cdx/search/cdx"
        result = harvester.harvest(archive.url, replay=server, username="owner", password="secret")
    assert (result.status, result.errors) == ("complete", [])
    assert (harvester.urls(), archive.host.log) == (archive.urls, [])
    assert wayback.paths[0] == "/robots.txt"
    assert not any("Authorization" in request.headers for request in wayback.log)


def test_uncaptured_posts_are_reported_in_every_run(harvester, archive, warc):
    lost = archive.fill(1, 4).posts[1]
    replay = capture(warc, archive, 2016, without(archive, lost))
    for _ in range(3):
        result = harvester.harvest(archive.url, replay=replay)
        assert result.status == "partial"
        assert [one.reason for one in result.errors] == [
            f"{archive.url_of(lost)} was never captured."
        ]
    assert [one.url for one in harvester.documents().values() if one.preview] == [
        archive.url_of(lost)
    ]


def test_an_uncaptured_page_of_a_listing_is_reported(harvester, archive, warc):
    feed = (
        '<feed xmlns="http://www.w3.org/2005/Atom"><link rel="next" href="older.atom"/><entry>'
        "<id>one</id><title>Lantern</title><updated>2015-01-02T00:00:00Z</updated></entry></feed>"
    )
    replay = capture(warc, archive, 2016, {"/news.atom": feed})
    for _ in range(2):
        result = harvester.harvest(f"{archive.host.url}/news.atom", replay=replay)
        assert result.status == "partial"
        assert [one.url for one in result.errors] == [f"{archive.host.url}/older.atom"]
    assert len(harvester.documents()) == 1


def test_an_erased_post_stays_erased(sheaf, archive, warc):
    replay = capture(warc, archive.fill(1, 3), 2016)
    sheaf.run("harvest", archive.url, "--replay", replay)
    sheaf.run("forget", archive.url_of(archive.posts[1]), "--yes")
    sheaf.run("harvest", archive.url, "--replay", replay, "--name", "again")
    exported = sheaf.run("export").stdout
    assert (exported.count("marker1"), "marker2" in exported) == (0, True)


@pytest.mark.parametrize("first", ["/pipermail/", "/pipermail/keepers/"])
def test_the_lists_of_a_replayed_host_are_replayed_too(harvester, archive, warc, first):
    host = archive.fill(1, 1).host
    listing = '<html><title>Index of /pipermail</title><a href="keepers/">keepers/</a></html>'
    host.pages["/pipermail/"] = listing
    replay = capture(warc, archive, 2016)
    harvester.harvest(host.url + first)
    host.log.clear()
    assert harvester.harvest(f"{host.url}/pipermail/", replay=replay).members == ["keepers"]
    assert (harvester.harvest("keepers").status, host.log) == ("complete", [])


def test_a_replay_undoes_nothing_and_a_hidden_source_stays_hidden(harvester, archive, warc):
    replay = capture(warc, archive.fill(1, 3), 2016)
    archive.posts[0].text = "The lantern is lit."
    archive.post()
    harvester.harvest(archive.publish().url)
    documents = harvester.documents()
    harvester.admin.task_store.amend("keepers", hidden=True)
    for _ in range(2):
        result = harvester.full(archive.url, replay=replay)
        assert (result.removed, result.updated, result.held) == (0, 0, 0)
    assert harvester.documents() == documents
    assert harvester.admin.task_store.task_state("keepers").hidden


@pytest.mark.parametrize("content", [None, b"", b"Some words\n", b"PK broken"])
def test_a_file_that_is_no_warc_is_refused(harvester, archive, warc, content):
    if content is not None:
        warc.write_bytes(content)
    with pytest.raises(FetchFailed, match=r"Cannot read|is no WARC or WACZ file"):
        harvester.task(archive.url, replay=str(warc))
    assert archive.host.log == []
