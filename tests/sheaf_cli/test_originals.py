"""Originals through the commands and the API: WARC files, tokens, backups and a bucket."""

import subprocess
import sys
from pathlib import Path

from tests.support.command import Sheaf
from tests.support.disk import files_holding, unpacked_all
from tests.support.seaweedfs import KEYS, seaweedfs

WARCIO = Path(sys.executable).with_name("warcio")


def words_in(path):
    return b"".join(unpacked_all(path.read_bytes()))


def test_a_warc_export_replays_and_has_nothing_closed(sheaf, harvester, archive, tmp_path):
    archive.fill(2, 3)
    hidden = archive.post("Cheap lamp oil", subject="Bargain", author="Spam Bot")
    archive.post()
    sheaf.harvest(archive.publish().url)
    warc = tmp_path / "list.warc.gz"
    sheaf.run("export", "--format", "warc", "--output", warc)
    subprocess.run([WARCIO, "check", warc], check=True)
    assert harvester.harvest(archive.url, replay=str(warc)).status == "complete"
    assert harvester.status().digest == sheaf.json("backup", tmp_path / "backup")["digest"]

    sheaf.run("hide", "Bargain")
    sheaf.run("export", "--format", "warc", "--output", warc)
    assert b"marker7" in words_in(warc)
    for word in (hidden.text, hidden.subject, hidden.author, "spam-bot"):
        assert word.encode() not in words_in(warc)

    token = sheaf.json("readers", "add", "reader")["token"]
    with sheaf.serve("up") as server, server.client(token) as reader:
        ids = {one["title"]: id for id, one in sheaf.export().items()}
        closed, neighbour = (f"/v1/originals/{ids[one]}" for one in ("Bargain", "Report 7"))
        assert server.anonymous.get(neighbour).status_code == 404
        assert reader.get(closed).status_code == 404
        answer = reader.get(neighbour)
        assert "marker7" in answer.text and "Bargain" not in answer.text
        assert answer.headers["Content-Disposition"].startswith("attachment")
        page = archive.host.pages[archive.root + archive.posts[-1].path]
        assert server.owner.get(neighbour).content in (page, str(page).encode())
        result = Sheaf(tmp_path / "remote").json("reparse", "keepers", "--server", server.url)
        assert (result["status"], result["requests"], result["unchanged"]) == ("complete", 0, 8)
        server.owner.patch("/v1/tasks/keepers", json={"public": False}).raise_for_status()
    assert "private" in sheaf.run("export", "--format", "warc", "--output", warc).stderr
    assert b"marker" not in words_in(warc)


def test_a_bucket_serves_another_machine_and_loses_what_is_erased(sheaf, host, tmp_path):
    mail = "From x Fri Jan  2 12:00:00 2015\nFrom: a@example.org\n"
    mail += "X-Tide: high\nMessage-ID: <{0}@x>\n\n{0}\n\n"
    host.pages["/list.mbox"] = text = mail.format("alphaword") + mail.format("betaword")
    indexer, backup = Sheaf(tmp_path / "indexer"), tmp_path / "backup"

    def in_bucket(word):
        objects = (b"".join(bucket.get(key)) for key in bucket.keys(""))
        return any(word.encode() in one for packed in objects for one in unpacked_all(packed))

    with seaweedfs(tmp_path / "weed") as bucket:
        sheaf.environment |= KEYS | {"AWS_SECRET_ACCESS_KEY": "wrong"}
        assert "cannot be used" in sheaf.run("bucket", bucket.url, status=1).stderr
        for one in (sheaf, indexer):
            one.environment |= KEYS
            one.run("bucket", bucket.url)
        with indexer.serve("indexer", "--multicast", "off") as server:
            sheaf.harvest(f"{host.url}/list.mbox", "--server", server.url)
            assert in_bucket("alphaword") and not files_holding(sheaf.data, "X-Tide")
            asked = {"format": "mbox"}
            assert sorted(server.owner.get("/v1/export", params=asked).text.split("\n")) == sorted(
                text.split("\n")
            )
            assert "X-Tide" not in server.anonymous.get("/v1/export", params=asked).text
            sheaf.run("backup", backup)
            sheaf.run("forget", "alphaword@x", "--server", server.url)
        assert in_bucket("betaword") and not in_bucket("alphaword")
        assert not files_holding(sheaf.data, "alphaword")
        sheaf.run("bucket", "--leave")
        assert [*bucket.keys("")] == [] and files_holding(sheaf.data, "betaword")
    restored = Sheaf(tmp_path / "restored")
    restored.run("restore", backup)
    assert files_holding(restored.data, "X-Tide")


def test_a_restore_brings_back_no_erased_original(sheaf, archive, tmp_path):
    sheaf.harvest(archive.fill(1, 3).url)
    sheaf.run("backup", backup := tmp_path / "backup")
    sheaf.run("forget", archive.url_of(archive.posts[1]))
    sheaf.run("restore", backup, "--force")
    assert not files_holding(sheaf.data, "marker1") and not files_holding(sheaf.data, "Report 1")
    assert "5 originals, 0 damaged" in sheaf.run("audit").stdout
    assert sheaf.json("reparse", "keepers")["unchanged"] == 2
