import asyncio
import os
import random
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from harvester.task_store import KickToken
from indexer_service.events import AdmitReader, DismissReader, ReaderAccount
from indexer_service.index import perform
from sheaf.errors import SheafError
from sheaf.folder import DataFolder
from sheaf_cli.backup import container, restoring
from sheaf_cli.backup.taking import STORE, TASKS, back_up
from tests.support.archive import Archive
from tests.support.command import Sheaf, eventually
from tests.support.harvester_fixture import HarvesterFixture


@pytest.fixture
def other(tmp_path):
    return Sheaf(tmp_path / "other")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "sheaf.backup"


def test_a_restored_backup_has_the_digest_and_fetches_only_what_is_new(
    sheaf, other, archive, host, file
):
    sheaf.harvest(archive.fill(5, 4).url, "--group", "staff", "--period", "never")
    taken = sheaf.json("backup", file)
    assert file.stat().st_mode & 0o077 == 0
    assert other.json("restore", file)["digest"] == taken["digest"]
    archive.post()
    archive.publish()
    host.log.clear()
    assert other.harvest("keepers")["added"] == 1
    text_files = [one for one in host.log if one.path.endswith(".txt") and "robots" not in one.path]
    assert len(text_files) == 1 and len(host.log) <= 6
    with other.serve("up") as server:
        assert (server.total("lantern"), server.total("lantern", server.owner)) == (0, 21)
        assert "Another Sheaf" in other.run("restore", file, "--force", status=1).stderr
    assert "--force" in other.run("restore", file, status=1).stderr
    assert len(other.export()) == 21


def test_a_backup_in_the_middle_of_a_harvest_resumes(sheaf, other, archive, file):
    archive.fill(10, 40)
    with sheaf.serve("up", archive.url, "--delay", 0.05) as server:
        eventually(lambda: server.total("lantern"))
        sheaf.run("backup", file)
    other.run("restore", file)
    assert other.harvest("keepers")["status"] == sheaf.harvest("keepers")["status"] == "complete"
    assert other.export() == sheaf.export()


def test_a_restore_brings_back_nothing_that_was_erased_since(sheaf, other, archive, file):
    sheaf.harvest(archive.fill(1, 3).url)
    sheaf.run("backup", file)
    sheaf.run("forget", archive.url_of(archive.posts[0]))
    erasures = other.data / "erasures.txt"
    erasures.write_text(
        sheaf.run("forget", "--list").stdout.upper().replace("\n", "\r\n\r\n"), "utf-8-sig"
    )
    assert sheaf.json("restore", file, "--force")["documents"] == 2
    assert other.json("restore", file, "--erasures", erasures)["documents"] == 2
    assert other.harvest("keepers", "--full")["ignored"] == 1


def test_any_damage_is_refused_before_anything_is_touched(sheaf, other, archive, file):
    sheaf.harvest(archive.fill(1, 1).url)
    sheaf.run("backup", file)
    sound = file.read_bytes()
    places = [0, len(sound) - 1, len(sound) - 100, *random.Random(3).sample(range(len(sound)), 20)]
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in places]
    for damaged in (b"", sound[:-1], sound[:5000], sound + b"\n", *flipped):
        file.write_bytes(damaged)
        with pytest.raises(SheafError):
            container.verify(file)
    assert "damaged" in other.run("restore", file, status=1).stderr
    file.write_bytes(sound.replace(b"sheaf backup 0001", b"sheaf backup 0002"))
    assert "newer Sheaf" in other.run("restore", file, status=1).stderr
    assert list(other.data.iterdir()) == []


def test_only_sheafs_own_files_are_unpacked(tmp_path, file):
    with tarfile.open(file, "w") as archive:
        archive.addfile(tarfile.TarInfo("../escaped.db"))
    with pytest.raises(SheafError, match="escaped"):
        container.unpack(file, tmp_path / "stage")


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def garble(path):
    path.write_bytes(random.Random(1).randbytes(path.stat().st_size))


def restore(data, file):
    return asyncio.run(restoring.restore(DataFolder(data), file, [], force=True))


def access_in(data):
    """Each source's groups after one more harvest, and the names of the tokens."""
    with HarvesterFixture(data) as harvester:
        store = harvester.index.store
        before = {one.name: one.groups for one in store.sources()}
        for task in harvester.admin.task_store.tasks():
            harvester.harvest(task.name)
        assert {one.name: one.groups for one in store.sources()} == before
        tokens = [*store.readers(), *harvester.admin.task_store.kick_tokens()]
        return before, {one.name for one in tokens}


@pytest.fixture
def closed_since(tmp_path, host, file):
    """A folder in which much was closed after its backup."""
    with HarvesterFixture(tmp_path / "data") as harvester:
        admin = harvester.admin
        for name in ("open", "shut", "removed", "narrowed"):
            groups = ["board", "staff"] if name == "narrowed" else []
            harvester.harvest(Archive(host, name).fill(1, 1).url, groups=groups)
        readers = [
            AdmitReader(ReaderAccount(name, name, ("staff",)))
            for name in ("desk", "left", "renewed")
        ]
        harvester.do(perform(harvester.index, readers))
        for name in ("hook", "old-hook"):
            harvester.do(admin.issue_kick_token(KickToken(name, "open")))
        back_up(harvester.folder, file)
        harvester.task("shut", public=False)
        harvester.task("narrowed", groups=["board"])
        harvester.do(admin.remove("removed"))
        renewed = AdmitReader(ReaderAccount("renewed", "another", ("staff",)))
        harvester.do(perform(harvester.index, [DismissReader("left"), renewed]))
        harvester.do(admin.revoke_kick_token("old-hook"))
    return tmp_path / "data"


CLOSED = {"open": ("public",), "shut": (), "removed": (), "narrowed": ("board",)}


def test_a_restore_reopens_nothing(closed_since, file):
    told = Sheaf(closed_since).run("restore", file, "--force").stderr
    assert "narrowed, removed, shut." in told and "left, old-hook, renewed." in told
    assert restore(closed_since, file).documents == 4
    assert access_in(closed_since) == (CLOSED, {"desk", "hook"})


@pytest.mark.parametrize("harm", [cut, garble, Path.unlink])
@pytest.mark.parametrize(("name", "valid"), [(STORE, "hook"), (TASKS, "desk")])
def test_a_restore_runs_over_damage_and_reopens_nothing(closed_since, file, name, valid, harm):
    harm(closed_since / name)
    assert restore(closed_since, file).documents == 4
    groups, tokens = access_in(closed_since)
    assert groups == CLOSED and valid in tokens and tokens <= {"desk", "hook"}


def test_a_restore_does_not_publish_a_document_again(harvester, tmp_path, file):
    (notes := tmp_path / "notes").mkdir()
    (notes / "a.md").write_text("---\ntitle: Lantern\n---\nText")
    harvester.harvest(notes, public=True)
    back_up(harvester.folder, file)
    (notes / "a.md").write_text("---\ntitle: Lantern\naudience: staff\n---\nText")
    harvester.full(notes)
    harvester.close()
    restore(harvester.folder.path, file)
    harvester.open()
    assert [list(one.audience) for one in harvester.documents().values()] == [["staff"]]


def test_where_all_records_are_lost_all_stays_closed(closed_since, file):
    shutil.rmtree(closed_since / "index")
    shutil.rmtree(closed_since / "harvest")
    HarvesterFixture(closed_since).__exit__()
    assert restore(closed_since, file).documents == 4
    assert access_in(closed_since) == (dict.fromkeys(CLOSED, ()), set())


def test_a_new_folder_gets_the_whole_backup_even_twice(closed_since, file, tmp_path):
    HarvesterFixture(tmp_path / "new").__exit__()
    for _ in range(2):
        restore(tmp_path / "new", file)
    groups, tokens = access_in(tmp_path / "new")
    assert groups == dict.fromkeys(CLOSED, ("public",)) | {"narrowed": ("board", "staff")}
    assert len(tokens) == 5


def test_erasures_are_read_from_a_store_that_is_cut_off(sheaf, archive, file):
    sheaf.harvest(archive.fill(4, 50).url)
    sheaf.run("backup", file)
    sheaf.run("forget", archive.url_of(archive.posts[0]))
    cut(sheaf.data / STORE)
    assert "--force" in sheaf.run("restore", file, status=1).stderr
    assert sheaf.json("restore", file, "--force")["documents"] == 199


def test_a_backup_replaces_only_a_backup(harvester, file):
    file.write_text("my notes")
    with pytest.raises(SheafError, match="no whole Sheaf backup"):
        back_up(harvester.folder, file)
    assert file.read_text() == "my notes"
    file.write_text("")
    for _ in range(2):
        back_up(harvester.folder, file)
    container.verify(file)


KILLED_WHILE_PACKING = """
import os, sys
from sheaf_cli.backup import container
from sheaf_cli.main import main
container._checksum = lambda *_: os._exit(9)
if sys.argv.pop() == "named":
    vars(os).pop("O_TMPFILE", None)
main()
"""


@pytest.mark.parametrize("draft", ["nameless", "named"])
def test_a_killed_backup_leaves_no_copy(sheaf, archive, tmp_path, draft):
    sheaf.harvest(archive.fill(1, 1).url)
    (backups := tmp_path / "backups").mkdir()
    killed = Sheaf(sheaf.data, sys.executable)
    killed.run("-c", KILLED_WHILE_PACKING, "backup", backups / "b", draft, status=9)
    is_named = draft == "named" or not hasattr(os, "O_TMPFILE")
    assert len(list(backups.iterdir())) == is_named
    sheaf.run("search", "lantern")
    assert [*backups.iterdir(), *sheaf.data.glob("staging/**/*.db")] == []


@pytest.mark.parametrize("harm", [cut, garble])
def test_a_damaged_manifest_fails_no_backup(closed_since, file, tmp_path, harm):
    for path in closed_since.glob("harvest/manifests/*.db"):
        harm(path)
    back_up(DataFolder(closed_since), file)
    assert restore(closed_since, file).documents == restore(tmp_path / "new", file).documents == 3


def test_a_garbled_document_does_not_replace_a_good_backup(harvester, archive, file):
    harvester.harvest(archive.fill(1, 2).url)
    back_up(harvester.folder, file)
    good = file.read_bytes()
    harvester.index.store.database.execute("UPDATE documents SET body = x'00'")
    with pytest.raises(SheafError, match=r"store\.db is damaged"):
        back_up(harvester.folder, file)
    assert file.read_bytes() == good
