"""A damaged database gives one sentence that names the cure."""

import fcntl
import os
import sqlite3
from contextlib import closing

import pytest

from sheaf.database import open_database
from sheaf.folder import write_atomically
from tests.support.harvester_fixture import HarvesterFixture

STORE, TASKS = "index/store.db", "harvest/tasks.db"


@pytest.fixture
def data(sheaf, archive):
    with HarvesterFixture(sheaf.data) as harvester:
        harvester.harvest(archive.fill(1, 3).url, period="never")
    return sheaf.data


def cut(path, _):
    os.truncate(path, path.stat().st_size // 2)


def garble_page(path, table):
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        [page] = database.execute(query, (table,)).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xa5" * 4096)


def garble_value(path, table):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"UPDATE {table} SET {'task' if table == 'tasks' else 'body'} = x'a5a5'")


@pytest.mark.parametrize("harm", [cut, garble_page, garble_value])
@pytest.mark.parametrize(
    ("name", "table", "commands"),
    [
        (STORE, "documents", ["export lantern", "export", "backup b"]),
        (TASKS, "tasks", ["tasks list", "harvest keepers", "up --port 0", "backup b"]),
    ],
)
def test_commands_name_the_file_and_the_cure(sheaf, data, name, table, commands, harm):
    harm(data / name, table)
    for command in commands:
        [line] = sheaf.run(*command.split(), status=1).stderr.splitlines()
        assert f"{name} is damaged" in line and "sheaf restore" in line


@pytest.mark.parametrize("harm", [garble_page, garble_value])
def test_a_server_answers_with_the_sentence_and_without_its_folder(sheaf, data, harm):
    [id, *_] = sheaf.export()
    harm(data / STORE, "documents")
    with sheaf.serve("up") as server:
        for path in (f"/v1/documents/{id}", f"/documents/{id}", "/v1/export?q=lantern"):
            answer = server.anonymous.get(path)
            assert answer.status_code == 500 and "store.db is damaged" in answer.text
            assert str(data) not in answer.text
    assert "Traceback" not in server.log.read_text()


def test_a_damaged_gate_starts_afresh(data):
    (data / "harvest/gate.db").write_bytes(b"\xa5" * 9000)
    with HarvesterFixture(data) as harvester:
        assert harvester.harvest("keepers").status == "complete"


def test_writes_are_synced_past_the_drives_cache(tmp_path, monkeypatch):
    with closing(open_database(tmp_path / "a.db", [])) as database:
        for pragma in ("fullfsync", "checkpoint_fullfsync"):
            assert database.execute(f"PRAGMA {pragma}").fetchone() == (1,)
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    write_atomically(tmp_path / "token", "text")
    assert commands == [51, 51]  # The file, then its folder.
