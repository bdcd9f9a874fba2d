"""The admin pages for hiding, erasing, names, tokens and storage, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.archive import Archive
from tests.support.browser import assert_accessible, follow, log_in, press
from tests.support.command import Sheaf, kept_port
from tests.support.host import Host

LETTER = "The second lens has a crack along its lower edge."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Host() as host, Sheaf(tmp_path_factory.mktemp("admin")).serve("up") as server:
        lists = {"keepers": {}, "office": {"groups": ["staff"]}}
        archive = Archive(host, "keepers").fill(months=1, each=2)
        letter = archive.post(LETTER, subject="Lens", author="South Station")
        archive.post(f"> {LETTER}\n\nA new one is ordered.", subject="Re: Lens", parent=letter)
        archive.post("A foghorn.", subject="Fog", author="East Station")
        archive.publish()
        office = Archive(host, "office")
        office.post("The wages are paid.", author="Pay Office")
        office.publish()
        for name, fields in lists.items():
            fields |= {"address": f"{host.url}/pipermail/{name}/", "delay": 0, "period": "never"}
            server.owner.post("/v1/tasks", json=fields).raise_for_status()
            run = server.owner.post(f"/v1/tasks/{name}/runs").json()["id"]
            assert server.owner.get(f"/v1/runs/{run}?wait=30").json()["status"] == "complete"
        yield server


def test_posts_are_hidden_from_a_search_or_their_page_and_shown_again(server, browse):
    page = log_in(browse, server, "/admin/hide", java_script_enabled=False)
    expect(page.get_by_text("You have hidden nothing.")).to_be_visible()
    for query, answer in (("date:soon", "year"), ("walrus", "Nothing matches")):
        page.get_by_label("Find the documents").fill(query)
        press(page, "Find them")
        expect(page.locator("[role=alert], .empty")).to_contain_text(answer)
    page.goto(f"{server.url}/?q=lantern")
    follow(page, "Hide these documents…")
    expect(page.locator(".rows .subject")).to_have_text(["Report 0", "Report 1"])
    assert server.total("lantern") == 2
    press(page, "Hide them")
    expect(page.get_by_text("2 matching documents are hidden")).to_be_visible()
    assert server.total("lantern") == 0

    page.goto(f"{server.url}/?q=foghorn")
    follow(page, "Fog")
    press(page, "Hide it")
    expect(page.get_by_role("button", name="Show it again")).to_be_visible()
    assert server.total("foghorn") == 0
    page = log_in(browse, server, "/admin/hide")
    assert_accessible(page)
    press(page, "Show again: Fog")
    expect(page.get_by_text("2 documents are hidden")).to_be_visible()
    assert (server.total("foghorn"), server.total("lantern")) == (1, 0)
    press(page, "Show all again")
    expect(page.get_by_text("You have hidden nothing.")).to_be_visible()
    assert server.total("lantern") == 2
    assert "/admin" not in server.anonymous.get("/?q=lantern").text


def test_the_mailmap_is_edited(server, browse):
    page = log_in(browse, server, "/admin/names")
    line = "Harbour Master <{}-station@example.org>"
    page.get_by_label("Mailmap").fill(f"{line.format('east')}\nno address")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Line 2")
    assert_accessible(page)
    page.get_by_label("Mailmap").fill("\n".join(map(line.format, ("east", "south"))))
    server.owner.put("/v1/mailmap", json={"text": "# By hand."}).raise_for_status()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("The mailmap is saved.")
    expect(page.get_by_role("link", name="Harbour Master")).to_have_text("Harbour Master 2")
    page.get_by_label("Mailmap").clear()
    press(page, "Save")
    expect(page.get_by_role("link", name="East Station")).to_be_visible()


def test_tokens_are_made_used_and_revoked(server, browse):
    page = log_in(browse, server, "/admin/tokens")
    for button, refusal in (("reader", "printable name"), ("kick", "either a task or a site")):
        press(page, f"Make a {button} token")
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    page.get_by_label("Reader's name").fill("front-desk")
    page.get_by_label("Groups").fill("staff\nstaf")
    press(page, "Make a reader token")
    reader = server.client(page.locator(".secret").inner_text())
    expect(page.get_by_text("No source is in staf yet.")).to_be_visible()
    assert (server.total("wages"), server.total("wages", reader)) == (0, 1)

    page.get_by_label("Kicker's name").fill("mailman")
    page.get_by_label("The task that it may kick").select_option("keepers")
    press(page, "Make a kick token")
    expect(page.get_by_role("status")).to_contain_text("/v1/tasks/keepers/kick")
    kicker = server.client(page.locator(".secret").inner_text())
    assert kicker.post("/v1/tasks/office/kick").status_code == 401
    assert kicker.post("/v1/tasks/keepers/kick").status_code == 202
    assert_accessible(page)
    press(page, "Revoke front-desk")
    press(page, "Revoke mailman")
    expect(page.locator(".rows li, .secret")).to_have_count(0)
    assert reader.get("/v1/search?q=wages").status_code == 401
    assert kicker.post("/v1/tasks/keepers/kick").status_code == 401


def test_the_disk_is_shown_and_a_downloaded_backup_restores(server, browse, sheaf, tmp_path):
    page = log_in(browse, server, "/admin/storage")
    row = page.get_by_role("row").filter(has_text="office")
    expect(row.locator("[data-label=Documents]")).to_have_text("1")
    for column in ("Stored", "Search index", "Originals", "Manifest"):
        assert float(row.locator(f"[data-label='{column}']").inner_text().split()[0]) > 0
    assert_accessible(page)
    press(page, "Make a backup")
    with page.expect_download() as download:
        follow(page, "Download the backup")
    assert server.anonymous.get(download.value.url).status_code == 401
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    assert sheaf.json("restore", file)["digest"] == server.owner.get("/v1/status").json()["digest"]

    server.add({"id": "note", "url": "https://example.org/note", "text": "A note."})
    plan = server.owner.post("/v1/rules/plan", json={"action": "forget", "posts": ["note"]})
    server.owner.post("/v1/rules", json=plan.json()["rules"]).raise_for_status()
    follow(page, "Download the backup")
    expect(page.locator("main")).to_contain_text("erased after this backup was made")


def test_an_erasure_shows_its_plan_first(server, browse):
    page = log_in(browse, server, "/admin/erase")
    press(page, "Show the plan")
    expect(page.get_by_role("alert")).to_contain_text("Name at least one post or author.")
    page.get_by_label("All that these authors").fill("South Staton")
    press(page, "Show the plan")
    expect(page.get_by_role("alert")).to_contain_text("tick “Also bar what matches nothing yet”")

    page.goto(f"{server.url}/?q=crack")
    follow(page, "Lens")
    follow(page, "Erase it…")
    press(page, "Show the plan")
    expect(page.locator(".rows .subject")).to_have_text(["Lens", "Re: Lens"])
    expect(page.get_by_text("1 document would be erased.")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Also erase the lines that replies quote").check()
    press(page, "Update the plan")
    expect(page.get_by_text("1 document and parts of 1 other would be erased.")).to_be_visible()
    assert server.total("crack") == 2
    plan = page.url
    press(page, "Erase for good")
    expect(page.get_by_role("status")).to_have_text("1 document and parts of 1 other are erased.")
    assert (server.total("crack", server.owner), server.total("ordered")) == (0, 1)
    assert page.goto(plan).status == 404

    posts = ({"id": one, "address": f"{one}@example.org"} for one in ("west", "relief"))
    server.add(
        *(one | {"url": one["id"], "author": "West Station", "text": one["id"]} for one in posts)
    )
    page.goto(f"{server.url}/admin/erase")
    page.get_by_label("All that these authors").fill("west@example.org")
    press(page, "Show the plan")
    page.get_by_label("West Station <relief@example.org>").check()
    press(page, "Update the plan")
    press(page, "Erase for good")
    expect(page.get_by_role("status")).to_have_text("2 documents are erased.")


def test_an_erasure_is_refused_until_the_rendezvous_has_answered(sheaf):
    rendezvous = f"http://127.0.0.1:{kept_port()}"
    with sheaf.serve("indexer", "--rendezvous", rendezvous) as server:
        server.add({"url": "http://example.org/lens", "text": "lens"})
        answer = server.owner.post("/admin/erase", data={"posts": "http://example.org/lens"})
        assert answer.status_code == 503 and rendezvous in answer.text
