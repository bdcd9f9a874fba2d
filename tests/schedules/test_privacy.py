import base64
import time
from urllib.parse import parse_qs

import pytest

from harvester.runs.runner import HIDE_AFTER
from sheaf.errors import SheafError
from tests.support.archive import Archive
from tests.support.command import eventually
from tests.support.host import Answer, Host

PASSWORD = "correct-horse"
BASIC = "Basic " + base64.b64encode(f"keeper:{PASSWORD}".encode()).decode()
FORM = '<html><form><input type="text" name="username"><input type="password"></form></html>'


def demand_basic(visit):
    return visit.headers.get("Authorization") != BASIC and Answer("", 401)


def demand_mailman_login(visit):
    if parse_qs(visit.body.decode()).get("password") == [PASSWORD]:
        return Answer("<html></html>", 200, {"Set-Cookie": "keepers+user=abc; Path=/"})
    return visit.headers.get("Cookie") != "keepers+user=abc" and Answer(FORM)


@pytest.mark.parametrize("demand", [demand_basic, demand_mailman_login])
def test_a_private_archive_needs_its_credentials_and_stays_private(
    harvester, archive, host, demand
):
    archive.fill(2, 2)
    host.fault = demand
    with pytest.raises(SheafError, match="--username"):
        harvester.harvest(archive.url)
    with pytest.raises(SheafError, match="not accepted"):
        harvester.harvest(archive.url, username="keeper", password="wrong")
    assert harvester.harvest(archive.url, username="keeper", password=PASSWORD).added == 4
    harvester.do(harvester.admin.change("keepers", {"username": None, "password": None}))
    assert harvester.index.store.source("keepers").groups == ()


def test_credentials_are_never_shown(sheaf, archive, host):
    archive.fill(1, 2)
    host.fault = demand_basic
    del host.pages[archive.root + archive.posts[0].path]
    url = archive.url.replace("://", f"://keeper:{PASSWORD}@")
    with sheaf.serve("up", url, "--delay", 0, "--header", f"X-Key: {PASSWORD}") as server:
        eventually(lambda: server.owner.get("/v1/runs").json())
        assert (server.total("lantern"), server.total("lantern", server.owner)) == (0, 1)
        shown = [server.owner.get(f"/v1/{path}").text for path in ("tasks", "runs", "export")]
        shown += [sheaf.run("tasks", "show", "keepers").stdout, server.log.read_text()]
    assert not any(PASSWORD in text for text in shown)
    assert host.log[-1].headers["X-Key"] == PASSWORD


def test_credentials_follow_neither_a_redirect_nor_a_move(harvester, archive, host):
    archive.fill(1, 2)
    with Host() as other:
        host.pages["/robots.txt"] = Answer("", 302, {"Location": other.url + "/robots.txt"})
        host.pages[archive.root + archive.posts[0].path] = Answer("", 302, {"Location": other.url})
        credentials = {"username": "keeper", "password": PASSWORD, "headers": {"X-Key": "k"}}
        harvester.harvest(archive.url, ignore_robots=True, **credentials)
        archive.move_to(other, archive.root)
        harvester.do(harvester.admin.change("keepers", {"address": archive.url}))
        assert harvester.harvest("keepers").status == "complete"
    assert not any(visit.headers["Authorization"] or visit.headers["X-Key"] for visit in other.log)
    assert harvester.index.store.source("keepers").groups == ()


def test_groups_take_effect_at_once_and_readers_can_be_revoked(sheaf, archive, host):
    sheaf.harvest(archive.fill(1, 2).url, "--period", "never")
    host.log.clear()
    with sheaf.serve("up") as server:
        staff = server.client(sheaf.json("readers", "add", "staff")["token"])
        guests = server.client(sheaf.json("readers", "add", "guests")["token"])

        def totals():
            return [server.total("lantern", client) for client in (server.anonymous, guests, staff)]

        assert totals() == [2, 2, 2]
        sheaf.run("tasks", "change", "keepers", "--group", "staff")
        assert totals() == [0, 0, 2]
        assert staff.get("/v1/tasks").status_code == staff.post("/v1/documents").status_code == 401
        sheaf.run("readers", "remove", "staff")
        assert staff.get("/v1/search?q=lantern").status_code == 401
        sheaf.run("tasks", "change", "keepers", "--public")
        assert server.total("lantern") == 2
    assert host.log == []


def test_a_week_of_refusals_hides_a_source_until_it_answers_or_is_frozen(harvester, archive, host):
    def is_hidden():
        return harvester.index.store.source("keepers").hidden

    harvester.harvest(archive.fill(1, 2).url)
    host.fault = lambda _: Answer("", 403)
    harvester.harvest("keepers")
    assert not is_hidden()
    harvester.admin.task_store.amend("keepers", denied_since=time.time() - HIDE_AFTER)
    harvester.harvest("keepers")
    assert is_hidden() and harvester.status().documents == 2
    harvester.task("keepers", state="frozen")
    assert not is_hidden()
    harvester.task("keepers", state="active")
    assert is_hidden()
    host.fault = lambda _: None
    harvester.harvest("keepers")
    assert not is_hidden()


def test_a_forgotten_post_and_its_twins_never_return(sheaf, archive, host):
    post = archive.fill(1, 2).post("zanzibarian confession")
    mirror = Archive(host, "mirror")
    mirror.posts = archive.publish().posts
    sheaf.harvest(archive.url)
    sheaf.harvest(mirror.publish().url)
    assert len(sheaf.json("forget", archive.url_of(post))["erased"]) == 2
    files = [file for file in (sheaf.data / "index").rglob("*") if file.is_file()]
    assert not [file for file in files if b"zanzibarian" in file.read_bytes()]
    post.text += " again"
    result = sheaf.harvest(archive.rebuild(first=50).url, "--full")
    assert (result["status"], result["ignored"], len(sheaf.export())) == ("complete", 1, 4)


@pytest.mark.parametrize("author", ["cape  light", "Cape-Light at example.org"])
def test_a_forgotten_author_stays_forgotten(sheaf, archive, author):
    archive.fill(1, 1).post(author="Cape Light")
    sheaf.harvest(archive.publish().url)
    sheaf.run("forget", "--author", author)
    archive.post(author="Cape Light")
    assert sheaf.harvest(archive.publish().url)["ignored"] == 2
    assert [document["author"] for document in sheaf.export().values()] == ["North Station"]
