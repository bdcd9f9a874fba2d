import json
import sys
import time

from harvester.sync.results import RunOptions
from harvester.task_store import TaskStore
from schedules.notifier import Notifier
from tests.support.command import eventually
from tests.support.host import Answer, Host


def runs(server):
    return server.owner.get("/v1/tasks/keepers/runs").json()


def test_up_keeps_an_archive_current_across_restarts(sheaf, archive):
    archive.fill(2, 2)
    with sheaf.serve("up", archive.url, "--delay", 0, "--period", "1s") as server:
        eventually(lambda: server.total("lantern") == 4)
        server.process.kill()
    archive.post("fresh")
    archive.publish()
    with sheaf.serve("up") as server:
        eventually(lambda: server.total("fresh"))
        eventually(lambda: len(runs(server)) > 2)
        assert server.owner.patch("/v1/tasks/keepers", json={"state": "paused"}).is_success
        seen = len(runs(server))
        time.sleep(2)
        assert len(runs(server)) == seen
        assert server.owner.post("/v1/tasks/keepers/kick").status_code == 409


def test_missed_runs_happen_once_and_a_scheduled_full_run_rolls(sheaf, archive, host):
    sheaf.harvest(archive.fill(4, 10).url, "--period", "1d")
    task_store = TaskStore(sheaf.data / "harvest/tasks.db")
    task_store.amend("keepers", last_run=time.time() - 30 * 86400, created=time.time() - 30 * 86400)
    host.log.clear()
    with sheaf.serve("up") as server:
        eventually(lambda: len(runs(server)) == 2)
        time.sleep(1)
        latest, _ = runs(server)
    assert (latest["trigger"], latest["mode"], latest["status"]) == ("schedule", "full", "complete")
    assert sum(path.endswith("thread.html") for path in host.paths) == 4
    assert 4 <= sum(path[-11:-5].isdigit() for path in host.paths) <= 5


def test_a_scheduler_alone_writes_to_an_indexer(sheaf, archive, tmp_path):
    archive.fill(1, 2)
    with (
        type(sheaf)(tmp_path / "indexer").serve("indexer") as indexer,
        sheaf.serve("scheduler", "--server", indexer.url) as scheduler,
    ):
        response = scheduler.owner.post("/v1/tasks", json={"address": archive.url, "delay": 0})
        assert response.status_code == 201
        eventually(lambda: indexer.total("lantern") == 2)
        assert "Another Sheaf process" in sheaf.run("scheduler", "--port", 0, status=1).stderr


def test_runs_of_one_task_take_turns(harvester, archive, host):
    name = harvester.task(archive.fill(2, 5).url)
    started = [harvester.do(harvester.admin.start(name, RunOptions())) for _ in range(3)]
    assert [harvester.result(run.id).added for run in started] == [10, 0, 0]
    assert started[1].id == started[2].id


def test_history_keeps_the_last_results(harvester, archive):
    ids = [harvester.harvest(archive.fill(1, 1).url, keep_runs=3).id for _ in range(5)]
    assert [run.id for run in harvester.do(harvester.admin.history("keepers", 99))] == ids[:1:-1]


def test_a_webhook_hears_of_each_trouble_once(harvester, archive, host):
    with Host() as webhook:
        webhook.pages["/hook"] = ""
        harvester.admin.runner.after_run.append(
            Notifier(harvester.admin.task_store, webhook.url + "/hook").after_run
        )
        harvester.harvest(archive.fill(1, 2).url)
        host.fault = lambda visit: visit.path != "/robots.txt" and Answer("", 404)
        for _ in range(5):
            harvester.harvest("keepers")
        host.fault = lambda _: None
        harvester.harvest("keepers")
        harvester.harvest("keepers")
        archive.posts.clear()
        harvester.harvest(archive.publish().url)
        harvester.harvest("keepers")
    assert [json.loads(visit.body)["event"] for visit in webhook.log] == [
        "failing",
        "recovered",
        "held",
    ]


def test_a_command_is_notified_and_check_reports(sheaf, archive):
    notices = sheaf.data / "notices"
    sheaf.environment["SHEAF_NOTIFY"] = (
        f"{sys.executable} -c \"open('{notices}', 'a').write(input())\""
    )
    sheaf.harvest(archive.fill(1, 2).url)
    assert sheaf.run("tasks", "check").stdout == ""
    archive.posts.clear()
    assert sheaf.harvest(archive.publish().url, status=1)["status"] == "held"
    assert json.loads(notices.read_text())["event"] == "held"
    assert sheaf.run("tasks", "check", status=1).stdout.startswith("keepers: 2 removals are held")
    assert sheaf.json("tasks", "confirm", "keepers")["removed"] == 2
    assert sheaf.run("tasks", "check").stdout == ""


def hold(harvester, archive, target):
    harvester.admin.runner.after_run.append(Notifier(harvester.admin.task_store, target).after_run)
    harvester.harvest(archive.fill(1, 2).url)
    archive.posts.clear()
    harvester.harvest(archive.publish().url)


def test_a_redirect_is_no_delivery(harvester, archive):
    with Host() as webhook:
        webhook.fault = lambda _: Answer("", 301, {"Location": "/moved"})
        hold(harvester, archive, webhook.url + "/hook")
        harvester.harvest("keepers")
    assert [visit.path for visit in webhook.log] == ["/hook", "/hook"]


def test_a_command_is_told_no_secret(harvester, archive, tmp_path, monkeypatch):
    for name in ("TOKEN", "PASSWORD", "KAFKA_PASSWORD", "OPENSEARCH_PASSWORD", "HEADER"):
        monkeypatch.setenv(f"SHEAF_{name}", "s3same")
    hold(harvester, archive, f"sh -c 'env > {tmp_path}/told'")
    assert "s3same" not in (tmp_path / "told").read_text()
