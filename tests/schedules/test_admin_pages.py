"""The admin pages for tasks in Chromium."""

import socket
import threading

import pytest
from playwright.sync_api import expect

from tests.support.archive import Archive
from tests.support.browser import PHONE, assert_accessible, follow, log_in, press
from tests.support.command import TOKEN, Sheaf, eventually, free_port
from tests.support.host import Host


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Sheaf(tmp_path_factory.mktemp("admin")).serve("up") as server:
        yield server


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


def add(page, address):
    page.get_by_role("textbox").first.fill(address)
    page.get_by_role("textbox").first.press("Enter")


def save(page, **values):
    for name, value in values.items():
        page.locator(f"#{name}").fill(value)
    press(page, "Save")


def test_each_wrong_address_gets_its_next_step(server, browse, host):
    archive = Archive(host, "forbidden").fill(months=1, each=2)
    host.pages["/about/"] = "<html><title>About us</title><p>We keep lights."
    host.pages["/robots.txt"] = "User-agent: *\nDisallow: /pipermail/"
    page = log_in(browse, server, "/admin")
    page.get_by_text("Options").click()
    page.get_by_label("Seconds between requests").fill("0")
    closed, alert = f"http://127.0.0.1:{free_port()}", page.get_by_role("alert")
    for address, advice in {
        f"{host.url}/abuot/": "404 Not Found: check the spelling",
        f"{closed}/list/": f"Cannot connect to {closed}, which is down or unreachable: check",
        f"{host.url}/about/": "knows: give the page that lists the posts",
        archive.url.replace("http:", "https:"): "does not answer in HTTPS",
    }.items():
        add(page, address)
        expect(alert).to_contain_text(advice)
    press(page, "Try it with http://")
    expect(alert).to_contain_text("set “Ignore robots.txt”.")
    assert_accessible(page)
    page.get_by_label("Ignore robots.txt").select_option("Yes")
    press(page, "Add")
    expect(page.locator(".found")).to_contain_text("a Pipermail list archive")
    follow(page, "Do not add it")
    expect(page.locator("h1")).to_have_text("Tasks")
    assert server.owner.get("/v1/tasks/forbidden").status_code == 404


@pytest.mark.parametrize("has_script", [True, False])
def test_a_silent_host_shows_progress_that_can_be_stopped(server, browse, has_script):
    page = log_in(browse, server, "/admin", java_script_enabled=has_script)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        page.get_by_text("Options").click()
        page.get_by_label("Seconds to wait").fill("2" if has_script else "600")
        add(page, address)
        if has_script:
            advice = f"{address} did not answer within 2 s: if the host is slow, raise “Seconds to"
        else:
            expect(page.locator("#job")).to_contain_text("Waiting for its host to answer.")
            press(page, "Stop")
            advice = "You stopped it"
        expect(page.get_by_role("alert")).to_contain_text(advice)
    expect(page.get_by_label("Add a source")).to_have_value(address)


def test_a_pasted_url_is_harvested_with_live_progress(server, browse, host):
    archive = Archive(host, "pasted").fill(months=1, each=5)
    lost, slow, release = archive.posts[1], archive.posts[0], threading.Event()
    del host.pages[archive.root + lost.path]
    host.fault = lambda visit: visit.path.endswith(slow.path) and release.wait(120) and None
    host.latency = 0.03  # Slow enough for previews.
    page = log_in(browse, server, "/admin")
    page.get_by_text("Options").click()
    page.get_by_label("Seconds between requests").fill("0")
    add(page, f" {archive.url.removeprefix('http://')} ")
    expect(page.locator(".found")).to_contain_text("About 5 documents")
    expect(page.locator(".found")).to_contain_text("A minute or less")
    assert_accessible(page)
    form = {
        one.get_attribute("name"): one.input_value() for one in page.locator(".found input").all()
    }
    page.get_by_role("button", name="Start harvesting").dblclick()
    expect(page.locator(".progress")).to_contain_text("Step 2 of 2")
    again = page.request.post(f"{server.url}/admin/add", form=form)  # A click without JavaScript.
    assert (again.status, again.url) == (200, page.url)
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
    follow(page, "Tasks")
    page.set_viewport_size(PHONE["viewport"])
    last_run = page.get_by_role("row").filter(has_text="pasted").locator("[data-label='Last run']")
    box = last_run.bounding_box()
    assert box["x"] + box["width"] <= PHONE["viewport"]["width"]
    add(page, archive.url)
    expect(page.get_by_role("status")).to_have_text("This task harvests that address already.")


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
    page.reload()
    press(page, "Reparse")
    assert [settled(server, "steered", 4)[key] for key in ("unchanged", "requests")] == [3, 0]

    page.reload()
    for button, state in (("Pause", "Paused"), ("Freeze", "Frozen"), ("Resume", "Active")):
        press(page, button)
        expect(page.locator(".meta .badge")).to_have_text(state)
        assert task_of(server, "steered")["state"] == state.lower()
    page.go_back()
    assert page.url.endswith("?done=freeze")
    expect(page.locator(".meta .badge")).to_have_text("Active")
    expect(page.get_by_role("status")).to_have_count(0)

    other_tab = log_in(browse, server, "/admin/tasks/steered")
    follow(page, "Remove")
    press(page, "Remove it and its documents")
    expect(page.locator("h1")).to_have_text("Tasks")
    expect(other_tab.locator("main")).to_contain_text("it may have been removed")
    assert server.total("foghorn") == 0


def test_held_documents_are_shown_and_confirmed_or_kept(server, browse, host):
    archive = Archive(host, "shrunk").fill(months=1, each=10)
    harvested(server, archive)
    del archive.posts[2:]
    archive.publish()
    page = log_in(browse, server, "/admin/tasks/shrunk")
    press(page, "Full run")
    expect(page.get_by_text("8 removals are held.")).to_be_visible()
    assert_accessible(page)
    follow(page, "See all 8")
    row = page.get_by_role("listitem").filter(has_text="Report 9")
    for words in ("North Station", "2 Jan 2015", "The lantern is lit. marker9"):
        expect(row).to_contain_text(words)
    assert (
        "marker9"
        in page.request.get(server.url + row.locator("a").first.get_attribute("href")).text()
    )
    press(page, "Keep: Report 9")
    press(page, "Confirm: Report 8")
    assert settled(server, "shrunk", 4)["held"] == 6
    assert server.total("source:shrunk") == 9
    page.reload()
    press(page, "Confirm all")
    assert [settled(server, "shrunk", 5)[key] for key in ("status", "removed")] == ["complete", 6]
    assert server.total("source:shrunk marker9") == 1

    press(page, "Stop keeping them")
    press(page, "Keep all")
    expect(page.get_by_text("You keep 1 document")).to_be_visible()
    assert settled(server, "shrunk", 7)["status"] == "complete"
    assert server.total("source:shrunk") == 3


def test_a_held_page_that_answers_404_is_listed_once(server, browse, host):
    archive = Archive(host, "broken").fill(months=1, each=8)
    harvested(server, archive)
    for post in archive.posts[1:]:
        del host.pages[archive.root + post.path]
    for runs in (2, 3):
        server.owner.post("/v1/tasks/broken/runs", json={"full": True})
        run = settled(server, "broken", runs)
    assert run["held"] == len(run["errors"]) == 7
    page = log_in(browse, server, f"/admin/runs/{run['id']}")
    expect(page.locator(f"a[href='{archive.url_of(archive.posts[1])}']")).to_have_count(1)


def test_an_edit_takes_effect_or_says_why_not(server, browse, host):
    archive = Archive(host, "amended").fill(months=2, each=1)
    harvested(server, archive, username="keeper", password="hunter", cron="@yearly")
    harvested(server, other := Archive(host, "taken").fill(months=1, each=1))
    page = log_in(browse, server, "/admin/tasks/amended/edit")
    alert, status = page.get_by_role("alert"), page.get_by_role("status")
    for name, value, refusal in (
        ("keep_runs", "0", "“Runs kept in the history” must be a whole number from 1"),
        ("period", "30", "The period 30 needs a unit"),
        ("address", other.url, "The task taken harvests"),
    ):
        before = page.locator(f"#{name}").input_value()
        save(page, **{name: value})
        expect(alert).to_contain_text(refusal)
        page.locator(f"#{name}").fill(before)
    press(page, "Save")
    expect(status).to_contain_text("Nothing was changed")

    follow(page, "Edit")
    save(page, period="9w")
    expect(status).to_contain_text("takes the place of the cron line '@yearly'")
    with Host() as new_host:
        save(page, address=archive.move_to(new_host, archive.root).url)
        expect(status).to_contain_text("never follow a task to another host (“Password”, “User")
    page.get_by_label("Who may search it").select_option("Automatic")
    press(page, "Save")
    expect(status).to_contain_text("Nothing was changed. It stays private")

    page.get_by_label("Leave out what is older").fill("2015-02")
    page.get_by_label("Categories").fill("coast\nnorth")
    page.context.clear_cookies()
    press(page, "Save")
    for token, words in (("wrong", "Your login has expired"), (TOKEN, "not the owner's token")):
        expect(alert).to_contain_text(words)
        page.get_by_label("Token").fill(token)
        press(page, "Log in")
    expect(status).to_contain_text("stay searchable until you hide them")
    assert task_of(server, "amended")["categories"] == ["coast", "north"]
    assert_accessible(page)
    follow(page, "Hide those documents")
    row = page.locator(".rows li").filter(has_text="amended")
    expect(row.locator(".subject")).to_have_text(["Report 0"])


def test_a_long_pause_is_explained_and_a_new_delay_reaches_the_run(server, browse, host):
    archive = Archive(host, "paced").fill(months=1, each=2)
    harvested(server, archive)
    server.owner.patch("/v1/tasks/paced", json={"delay": 3600})
    page = log_in(browse, server, "/admin/tasks/paced")
    press(page, "Full run")
    follow(page, "Edit")
    save(page, delay="0")
    assert settled(server, "paced", 2)["status"] == "complete"

    host.pages["/robots.txt"] = "User-agent: *\nCrawl-delay: 600"
    press(page, "Run now")
    expect(page.locator(".progress")).to_contain_text("robots.txt asks for 600 s between requests")
    press(page, "Cancel the run")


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
