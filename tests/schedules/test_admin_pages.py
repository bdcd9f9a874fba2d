"""The admin pages in Chromium."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.archive import Archive
from tests.support.browser import assert_accessible, follow, press
from tests.support.command import TOKEN, Sheaf, eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Sheaf(tmp_path_factory.mktemp("admin")).serve("up") as server:
        yield server


def log_in(browse, server, path, **options):
    page = browse(server.url + path, **options)
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Log in")
    expect(page.get_by_role("link", name="Replicas")).to_be_visible()
    return page


def task_of(server, name):
    return server.owner.get(f"/v1/tasks/{name}").json()


def settled(server, name, runs):
    """The last run, once the task has had so many and is idle."""

    def last():
        history = server.owner.get(f"/v1/tasks/{name}/runs").json()
        return len(history) >= runs and not task_of(server, name)["running"] and history[0]

    return eventually(last, 90)


def harvested(server, archive, **fields):
    fields |= {"address": archive.url, "delay": 0, "period": "never"}
    server.owner.post("/v1/tasks", json=fields).raise_for_status()
    server.owner.post(f"/v1/tasks/{archive.name}/runs").raise_for_status()
    return settled(server, archive.name, 1)


def test_a_pasted_url_is_harvested_with_live_progress(server, browse, host):
    archive = Archive(host, "pasted").fill(months=1, each=5)
    lost, slow, release = archive.posts[1], archive.posts[0], threading.Event()
    del host.pages[archive.root + lost.path]
    host.fault = lambda visit: visit.path.endswith(slow.path) and release.wait(120) and None
    page = log_in(browse, server, "/admin")
    page.get_by_text("Options").click()
    page.get_by_label("Seconds between requests").fill("0")
    page.get_by_label("Add a source").fill(host.url + "/nothing/")
    press(page, "Add and harvest")
    expect(page.get_by_role("alert")).to_contain_text("404")
    assert_accessible(page)

    page.get_by_label("Add a source").fill(f" {archive.url} ")
    press(page, "Add and harvest")
    expect(page.locator(".progress")).to_contain_text("of about")
    assert_accessible(page)
    page.get_by_role("button", name="Pause").focus()
    release.set()
    expect(page.locator("tbody .badge").last).to_have_text("Complete")  # Without a reload.
    expect(page.get_by_role("button", name="Pause")).to_be_focused()
    expect(page.locator(".plot > svg .added")).to_have_count(1)

    page.locator("tbody a").last.click()
    expect(page.get_by_role("row").filter(has_text=archive.url_of(lost))).to_contain_text("404")
    assert_accessible(page)
    for tab in ("Tasks", "History", "Replicas"):
        follow(page, tab)
        expect(page.locator("h1")).to_have_text(tab)
        assert_accessible(page)
    expect(page.locator("tbody")).to_contain_text(
        server.owner.get("/v1/status").json()["digest"][:16]
    )


def test_a_task_is_steered_without_javascript(server, browse, host):
    archive = Archive(host, "steered").fill(months=1, each=2)
    harvested(server, archive)
    page = log_in(browse, server, "/admin/tasks/steered", java_script_enabled=False)
    archive.post("A foghorn.")
    archive.publish()
    press(page, "Kick")
    assert settled(server, "steered", 2)["trigger"] == "kick"
    assert server.total("foghorn") == 1

    release = threading.Event()
    host.fault = lambda visit: release.wait(120) and None
    page.reload()
    press(page, "Run now")
    press(page, "Cancel the run")
    assert settled(server, "steered", 3)["status"] == "cancelled"
    release.set()

    for button, state in (("Pause", "Paused"), ("Freeze", "Frozen"), ("Resume", "Active")):
        press(page, button)
        expect(page.locator(".meta .badge")).to_have_text(state)
        assert task_of(server, "steered")["state"] == state.lower()
    follow(page, "Remove")
    press(page, "Remove it and its documents")
    expect(page.locator("h1")).to_have_text("Tasks")
    assert server.total("foghorn") == 0


def test_held_removals_are_listed_and_confirmed(server, browse, host):
    archive = Archive(host, "shrunk").fill(months=1, each=40)
    harvested(server, archive)
    gone = archive.url_of(archive.posts[-1])
    del archive.posts[2:]
    archive.publish()
    page = log_in(browse, server, "/admin/tasks/shrunk")
    press(page, "Full run")
    expect(page.get_by_text("38 removals are held.")).to_be_visible()
    assert_accessible(page)
    follow(page, "See which they are")
    expect(page.get_by_role("link", name=gone)).to_be_visible()
    assert server.total("source:shrunk") == 40
    follow(page, "shrunk")
    press(page, "Confirm the removals")
    assert settled(server, "shrunk", 3)["removed"] == 38


def test_editing_changes_only_what_was_edited(server, browse, host):
    archive = Archive(host, "edited").fill(months=1, each=1)
    harvested(server, archive, username="keeper", password="hunter", headers={"X-Key": "brass"})
    before = task_of(server, "edited")
    page = log_in(browse, server, "/admin/tasks/edited/edit")
    assert not any(secret in page.content() for secret in ("keeper", "hunter", "brass"))
    page.get_by_label("Categories").fill("coast, north\n\n lights ")
    page.get_by_label("Between full runs").fill("soon")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Cannot use the period 'soon'")
    assert_accessible(page)
    page.get_by_label("Between full runs").fill("30d")
    page.get_by_label("Retries").fill("1")
    page.get_by_label("Headers").fill("X-Key: (hidden)\nFrom: office@example.org")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("The changes are saved.")
    assert task_of(server, "edited") == before | {
        "categories": ["coast, north", "lights"],
        "full_period": "30d",
        "retries": 1,
        "headers": {"X-Key": "(hidden)", "From": "(hidden)"},
    }
    press(page, "Full run")
    settled(server, "edited", 2)
    sent = host.log[-1].headers
    assert (sent["X-Key"], sent["From"]) == ("brass", "office@example.org")


def test_a_form_on_another_port_of_this_host_does_nothing(server, browse, host):
    harvested(server, Archive(host, "guarded").fill(months=1, each=1))
    page = log_in(browse, server, "/admin")
    action = f"{server.url}/admin/tasks/guarded/remove"
    host.pages["/"] = f'<form method="post" action="{action}"><button>Go</button></form>'
    page.goto(host.url)
    press(page, "Go")
    expect(page.locator("main")).to_contain_text("sent from another site")
    assert task_of(server, "guarded")["name"] == "guarded"
