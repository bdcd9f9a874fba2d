"""What each format's Sheaf stored still opens, whole."""

import json
import lzma
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from indexer_service.events import LogEvent
from tests.support.command import eventually

KEPT = sorted(path.parent for path in Path(__file__).parent.glob("*/facts.json"))


def unpack(kept, sheaf):
    subprocess.run(["tar", "-xf", kept / "data.tar.xz", "-C", sheaf.data], check=True)


def restore(kept, sheaf):
    (sheaf.data / "backup").write_bytes(lzma.decompress((kept / "backup.xz").read_bytes()))
    sheaf.run("restore", "backup")


@pytest.mark.parametrize("bring", [unpack, restore])
@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)
def test_a_kept_folder_opens_whole(sheaf, archive, kept, bring):
    facts = json.loads((kept / "facts.json").read_text())
    bring(kept, sheaf)
    documents = {id: one | one.get("as_harvested", {}) for id, one in sheaf.export().items()}
    assert documents.keys() == facts["documents"].keys()
    assert all(documents[id].items() >= old.items() for id, old in facts["documents"].items())
    with sheaf.serve("up") as server:
        assert server.owner.get("/v1/status").json()["digest"] == facts["digest"]
        assert (
            server.total("lantern"),
            server.total("lantern", server.client(facts["reader"])),
        ) == (0, 3)
        assert [run["added"] for run in server.owner.get("/v1/runs").json()] == [4]
        server.owner.patch("/v1/tasks/keepers", json={"address": archive.fill(2, 2).url})
        server.client(facts["kicker"]).post("/v1/tasks/keepers/kick").raise_for_status()
        eventually(lambda: server.owner.get("/v1/runs").json()[0]["ignored"] == 1, 60)
    assert sheaf.export().keys() == documents.keys()


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)
def test_a_kept_event_applies(harvester, kept):
    event = msgspec.json.decode((kept / "event.json").read_bytes(), type=LogEvent)
    [receipt] = harvester.do(harvester.index.log.append([event]))
    assert receipt.outcomes == ["done", "done", "added", "added", "removed", *["done"] * 4]


@pytest.mark.parametrize(
    "pattern", ["index/store.db", "*/tasks.db", "*/gate.db", "*/manifests/*.db"]
)
def test_a_newer_database_is_refused_untouched(sheaf, pattern):
    unpack(KEPT[-1], sheaf)
    [path] = sheaf.data.glob(pattern)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    assert "newer Sheaf" in sheaf.run("harvest", "keepers", status=1).stderr
    assert path.read_bytes() == before
