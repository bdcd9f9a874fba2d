import random
import tarfile

import pytest

from sheaf.errors import SheafError
from sheaf_cli.backup import container
from tests.support.command import Sheaf, eventually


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
    assert other.harvest("keepers")["added"] == 1 and len(host.log) <= 5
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
