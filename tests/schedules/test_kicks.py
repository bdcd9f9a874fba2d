import threading
from itertools import pairwise

import pytest

from harvester.fetch import gate
from harvester.sync.results import RunOptions
from harvester.task import Task
from schedules.model import SiteKick
from schedules.routing import task_for
from tests.support.archive import Archive
from tests.support.command import eventually
from tests.support.host import Answer

# So long that a test would time out if it took one step.
NO_STEPS = 3600


@pytest.fixture
def current(harvester, archive, host):
    harvester.harvest(archive.fill(3, 2).url)
    host.log.clear()
    return archive


def kick(harvester, **context):
    return harvester.do(harvester.admin.kick("keepers", SiteKick(**context))).run


def until(harvester, run, check):
    return eventually(lambda: harvester.do(harvester.admin.result(run, wait=0.02)) and check())


@pytest.mark.parametrize("context", ["url", "message_id", None])
def test_a_kick_does_not_wait_for_the_step(harvester, current, context):
    harvester.task("keepers", delay=NO_STEPS)
    current.post(at="2099-01-01T00:00")
    post = current.post("fresh")
    current.publish()
    contexts = {"url": current.url_of(post), "message_id": f"<{post.message_id}>"}
    run = kick(harvester, **({context: contexts[context]} if context else {}))
    assert until(harvester, run, lambda: harvester.urls("fresh")) == {current.url_of(post)}


def test_the_burst_ends_at_the_context_and_the_rest_steps(harvester, current, host):
    harvester.task("keepers", delay=0.1)
    posts = [current.post() for _ in range(20)]
    current.publish()
    result = harvester.kick("keepers", url=current.url_of(posts[-1]))
    assert (result.status, result.trigger, result.added) == ("complete", "kick", 20)
    assert min(b.time - a.time for a, b in pairwise(host.log[-9:])) > 0.098


def test_a_kick_overtakes_a_backfill_on_the_same_host(harvester, current, host):
    other = harvester.task(Archive(host, "other").fill(2, 50).url)
    harvester.task(other, delay=NO_STEPS)
    harvester.task("keepers", delay=NO_STEPS)
    harvester.do(harvester.admin.start(other, RunOptions()))
    current.post("fresh")
    current.publish()
    until(harvester, kick(harvester), lambda: harvester.urls("fresh"))
    assert harvester.status().documents == 7


def test_a_kick_joins_its_tasks_backfill(harvester, archive):
    archive.fill(10, 20)
    run = harvester.do(
        harvester.admin.start(harvester.task(archive.url, delay=0.2), RunOptions(preview="never"))
    )
    until(harvester, run.id, lambda: harvester.status().documents)
    post = archive.post("fresh")
    archive.publish()
    assert kick(harvester, message_id=post.message_id) == run.id
    until(harvester, run.id, lambda: harvester.urls("fresh"))
    assert harvester.status().documents < 100


@pytest.mark.parametrize("late", ["listing", "page"])
def test_a_kick_that_comes_too_early_looks_again(harvester, current, host, late):
    post = current.post("fresh")
    if late == "page":
        del current.publish().host.pages[current.root + post.path]
    threading.Timer(1, current.publish).start()
    result = harvester.kick("keepers", message_id=post.message_id)
    assert (result.status, result.added, result.unretrievable) == ("complete", 1, 0)


def test_a_kick_finds_late_mail_that_the_index_does_not_show(harvester, current):
    post = current.post("late", at="2015-01-01T00:00")
    current.publish()
    assert harvester.kick("keepers", message_id=post.message_id).added == 1


def test_a_kick_for_a_known_url_reads_it_again(harvester, current):
    current.posts[0].text = "corrected"
    current.publish()
    assert harvester.kick("keepers", url=current.url_of(current.posts[0])).updated == 1


def test_a_context_supplies_nothing_and_is_never_fetched(harvester, current, host, monkeypatch):
    monkeypatch.setattr("harvester.runs.kicks.PATIENCE", 0)
    host.pages[current.root + "unlisted.html"] = host.pages[current.root + current.posts[0].path]
    for url in (host.url + "/secret", current.url + "unlisted.html"):
        assert harvester.kick("keepers", url=url).added == 0
    assert not [path for path in host.paths if "secret" in path or "unlisted" in path]


def test_many_kicks_merge_into_one_run(harvester, current):
    posts = [current.post() for _ in range(30)]
    current.publish()
    [run] = {kick(harvester, message_id=post.message_id) for post in posts}
    assert harvester.result(run).added == 30


def test_no_storm_gets_past_the_hosts_budget(harvester, current, host, monkeypatch):
    monkeypatch.setattr(gate, "BURST_BUDGET", 20)
    monkeypatch.setattr(gate, "BURST_REFILL_SECONDS", NO_STEPS)
    harvester.task("keepers", delay=NO_STEPS)
    for _ in range(25):
        current.post()
        current.publish()
        run = kick(harvester)
        harvester.do(harvester.admin.result(run, wait=0.05))
    until(harvester, run, lambda: len(host.log) >= 20)
    harvester.close()
    harvester.open()
    harvester.do(harvester.admin.result(kick(harvester), wait=0.5))
    assert len(host.log) == 20


def test_a_kick_survives_a_passing_fault(harvester, current, host):
    post = current.post()
    current.publish()
    index = host.pages[current.root + "index.html"]
    host.fault = lambda visit: len(host.log) == 1 and Answer(index[:-40])
    assert harvester.kick("keepers", message_id=post.message_id).added == 1


def test_kicks_over_http_and_their_tokens(sheaf, host):
    one, two = (Archive(host, name).fill(1, 1) for name in ("keepers", "keepers-dev"))
    with sheaf.serve("up", one.url, two.url, "--delay", 0) as server:
        eventually(lambda: server.total("lantern") == 2)
        for_task = server.client(sheaf.json("kickers", "add", "a", "--task", "keepers")["token"])
        for_site = server.client(sheaf.json("kickers", "add", "b", "--site", host.url)["token"])
        assert server.anonymous.post("/v1/tasks/keepers/kick").status_code == 401
        assert for_task.post("/v1/tasks/keepers-dev/kick").status_code == 401
        assert for_task.post("/v1/kick", json={"url": two.url}).status_code == 404
        for client in (for_task, for_site):
            for method, path in [
                ("GET", "tasks"),
                ("GET", "status"),
                ("POST", "tasks/keepers/runs"),
                ("POST", "documents"),
            ]:
                assert client.request(method, f"/v1/{path}").status_code == 401
        assert for_task.post("/v1/tasks/keepers/kick", content="{").status_code == 400
        assert server.owner.post("/v1/tasks/absent/kick").status_code == 404

        one.post("first")
        one.publish()
        assert for_task.post("/v1/tasks/keepers/kick").status_code == 202
        eventually(lambda: server.total("first"))
        for body in ({"list_id": "Dev <Keepers-Dev.example.org>"}, {"archive": two.url[:-1]}):
            assert for_site.post("/v1/kick", json=body).json()["task"] == "keepers-dev"

        post = two.post("second")
        two.publish()
        sheaf.environment["SHEAF_TOKEN"] = for_site.headers["Authorization"].split()[1]
        mail = f"From x\nList-Id: <keepers-dev.x.org>\nMessage-ID:\n <{post.message_id}>\n\nforged"
        sheaf.run("kick", "--mail", "-", "--server", server.url, stdin=mail)
        eventually(lambda: server.total("second"))
        assert server.total("forged") == 0

        server.owner.delete("/v1/kick-tokens/a")
        assert for_task.post("/v1/tasks/keepers/kick").status_code == 401


@pytest.mark.parametrize(
    "kick",
    [
        SiteKick(url="https://Lists.Example.org/list/dev%40example.org/message/1/"),
        SiteKick(url="https://lists.example.org/list/dev@example.org?page=2"),
        SiteKick(
            archive="https://lists.example.org/",
            url="https://lists.example.org/list/dev@example.org/message/1/",
        ),
        SiteKick(list_id='"Developers <and others>" <dev.example.org>'),
    ],
)
def test_a_kick_finds_its_list_however_it_is_spelled(kick):
    tasks = [
        Task(name="host", address="https://lists.example.org/"),
        Task(name="dev", address="https://lists.example.org/list/dev@example.org/"),
    ]
    assert task_for(kick, tasks).name == "dev"
