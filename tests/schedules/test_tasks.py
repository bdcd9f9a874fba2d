import asyncio

import pytest

from harvester.task import Task
from schedules.fields import task_from
from sheaf.errors import BadInput, Conflict
from tests.support.archive import Archive
from tests.support.command import eventually
from tests.support.host import Host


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
        ({"headers": {"X-A": "(hidden)"}}, "X-A"),
        ({"address": "/" + "long" * 100}, "too long"),
        ({"ca_file": "/absent.pem"}, "ca_file"),
        ({"since": "03/04/2015"}, "year first"),
        ({"address": "ftp://example.org/"}, "URL"),
        ({"address": "http://127.0.0.1:port/"}, "port"),
    ],
)
def test_a_bad_field_is_named(harvester, archive, fields, named):
    with pytest.raises(BadInput, match=named):
        harvester.do(harvester.admin.add({"address": archive.url, **fields}))
    assert harvester.do(harvester.admin.tasks()) == []


def test_a_name_is_unique_and_fixed(harvester, archive, host):
    harvester.task(archive.fill(1, 1).url)
    with pytest.raises(Conflict, match="--address"):
        harvester.task(Archive(host, "other").fill(1, 1).url, name="keepers")
    with pytest.raises(BadInput, match="fixed"):
        harvester.do(harvester.admin.change("keepers", {"name": "renamed"}))


def test_a_frozen_task_keeps_its_documents_and_a_removed_one_does_not(harvester, archive, host):
    harvester.harvest(archive.fill(1, 2).url)
    other = Archive(host, "other").fill(1, 1)
    harvester.harvest(other.url)
    harvester.task("keepers", state="frozen")
    with pytest.raises(Conflict, match="frozen"):
        harvester.harvest("keepers")
    assert harvester.status().documents == 3
    harvester.do(harvester.admin.remove("keepers"))
    assert harvester.urls() == other.urls
    assert harvester.harvest(archive.url).added == 2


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


def test_a_slow_change_of_address_undoes_no_other_change(harvester, archive, host):
    name, moved = harvester.task(archive.fill(1, 1).url), Archive(host, "moved").fill(1, 1)

    async def both():
        admin = harvester.admin
        await asyncio.gather(
            admin.change(name, {"address": moved.url}), admin.change(name, {"public": False})
        )
        return await admin.task(name)

    task = harvester.do(both())
    assert (task["address"], task["is_public"]) == (moved.url, False)


@pytest.mark.parametrize("address", ["http://b.example/", "http://b.example?@a.example/"])
def test_credentials_stay_behind_when_a_task_moves(address):
    old = Task(address="http://a.example/", username="u", password="p", headers={"X-Key": "k"})
    task = task_from({"address": address}, old)
    assert (task.username, task.password, task.headers, task.is_public) == ("", "", {}, False)


def test_closing_a_whole_host_closes_its_lists(harvester, tmp_path):
    for name in ("keepers", "pilots"):
        with Host() as host:
            Archive(host, name).fill(1, 1)
            for path, page in host.pages.items():
                file = tmp_path / "host" / path.lstrip("/").removeprefix("pipermail/")
                file = file / "index.html" if path.endswith("/") else file
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(page if isinstance(page, bytes) else page.encode())
    assert sorted(harvester.harvest(tmp_path / "host", public=True).members) == [
        "keepers",
        "pilots",
    ]

    def access():
        tasks = harvester.do(harvester.admin.tasks())
        return {task["name"]: (task["is_public"], task["groups"]) for task in tasks}

    harvester.task("pilots", groups=["pilots"])
    harvester.task("host", public=False, groups=["staff"])
    closed = {"keepers": (False, ["staff"]), "pilots": (False, ["pilots"])}
    assert access() == {"host": (False, ["staff"]), **closed}
    harvester.task("host", public=True)
    assert access() == {"host": (True, ["staff"]), **closed}


def test_tasks_are_declared_by_the_file_that_names_the_data_folder(sheaf, archive, tmp_path):
    del sheaf.environment["SHEAF_DATA"]
    sheaf.environment["XDG_DATA_HOME"] = str(tmp_path)
    (tmp_path / "sheaf").mkdir()
    (tmp_path / "sheaf/sheaf.toml").write_text(
        f'data = "elsewhere"\n[tasks.lights]\naddress = "{archive.fill(1, 1).url}"\ndelay = 0'
    )
    assert sheaf.json("tasks", "run", "lights")["added"] == 1
    assert (tmp_path / "sheaf/elsewhere/index").exists()


def test_a_list_in_the_environment_has_one_value_a_line(sheaf, archive, host):
    sheaf.environment |= {"SHEAF_HEADER": "X-Key: b r a s s", "SHEAF_CATEGORY": "Sea charts\nTides"}
    task = sheaf.json("tasks", "add", archive.fill(1, 1).url, "--delay", 0)
    assert task["categories"] == ["Sea charts", "Tides"]
    assert host.log[-1].headers["X-Key"] == "b r a s s"
