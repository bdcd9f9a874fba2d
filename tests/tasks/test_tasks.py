import pytest

from sheaf.errors import BadInput, Conflict
from tests.support.archive import Archive
from tests.support.command import eventually


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"dealy": 1}, "did you mean delay"),
        ({"delay": -1}, "delay"),
        ({"period": "often"}, "period"),
        ({"cron": "* *"}, "cron"),
        ({"kind": "gopher"}, "pipermail"),
        ({"kind": "pipermail", "settings": {"colour": 1}}, "colour"),
        ({"validation": "strict"}, "validation"),
        ({"name": "../up"}, "name"),
        ({"headers": {"X-A": "b\r\nX-B: c"}}, "header"),
        ({"ca_file": "/absent.pem"}, "ca_file"),
        ({"since": "03/04/2015"}, "year first"),
        ({"address": "ftp://example.org/"}, "URL"),
        ({"address": "http://127.0.0.1:port/"}, "port"),
    ],
)
def test_a_bad_field_is_named(station, archive, fields, named):
    with pytest.raises(BadInput, match=named):
        station.do(station.admin.add({"address": archive.url, **fields}))
    assert station.do(station.admin.tasks()) == []


def test_a_name_is_unique_and_fixed(station, archive, host):
    station.task(archive.fill(1, 1).url)
    with pytest.raises(Conflict, match="--address"):
        station.task(Archive(host, "other").fill(1, 1).url, name="keepers")
    with pytest.raises(BadInput, match="fixed"):
        station.do(station.admin.change("keepers", {"name": "renamed"}))


def test_a_frozen_task_keeps_its_documents_and_a_removed_one_does_not(station, archive, host):
    station.harvest(archive.fill(1, 2).url)
    other = Archive(host, "other").fill(1, 1)
    station.harvest(other.url)
    station.task("keepers", state="frozen")
    with pytest.raises(Conflict, match="frozen"):
        station.harvest("keepers")
    assert station.status().documents == 3
    station.do(station.admin.remove("keepers"))
    assert station.urls() == other.urls
    assert station.harvest(archive.url).added == 2


def test_the_commands_manage_a_running_servers_tasks(sheaf, archive):
    archive.fill(3, 30)
    with sheaf.serve("up") as server:
        sheaf.run("tasks", "add", archive.url, "--delay", 0.5, "--category", "lights")
        eventually(lambda: server.total("lantern"))
        sheaf.run("tasks", "cancel", "keepers")
        assert sheaf.json("history", "keepers")[0]["status"] == "cancelled"
        assert sheaf.harvest("keepers")["status"] == "complete"
        [task] = sheaf.json("tasks", "list")
        assert (task["delay"], task["categories"], task["last_run"]["total"]) == (0, ["lights"], 90)
        assert sheaf.json("audit")[0]["documents"] == 90
        assert "no task named" in sheaf.run("tasks", "show", "absent", status=1).stderr
        sheaf.run("tasks", "remove", "keepers")
        assert server.total("lantern") == 0


def test_sheaf_toml_declares_tasks(sheaf, archive):
    def declare(*lines):
        table = ["[tasks.lights]", f'address = "{archive.url[:-1]}"', "delay = 0", *lines]
        (sheaf.data / "sheaf.toml").write_text("\r\n".join(table), "utf-8-sig")

    archive.fill(2, 1)
    declare('categories = ["coast"]', 'full-period = "1d"', "since = 2015-02-01")
    with sheaf.serve("up") as server:
        eventually(lambda: server.total("lantern") == 1)
    declare()
    assert sheaf.json("harvest", "lights")["added"] == 1
    task = sheaf.json("tasks", "show", "lights")
    assert (task["kind"], task["address"], task["categories"]) == ("pipermail", archive.url, [])
    declare("dealy = 3")
    assert "[tasks.lights]" in sheaf.run("harvest", "lights", status=2).stderr
