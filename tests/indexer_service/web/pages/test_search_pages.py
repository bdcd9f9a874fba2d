"""The search pages in Chromium, behind a reverse proxy under a path prefix."""

import mailbox

import pytest
from playwright.sync_api import expect

from indexer_service.analysis.keys import message_key
from tests.support import documents
from tests.support.browser import PHONE, assert_accessible, follow, login_link, press
from tests.support.command import Sheaf, free_port
from tests.support.prefix_proxy import PrefixProxy


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    sheaf, port = Sheaf(tmp_path_factory.mktemp("site")), free_port()
    (sheaf.data / "logo.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    )
    look = ["--site-title", "Coast & Lights", "--site-logo", "logo.svg"]
    look += ["--site-contact", "office@example.org"]
    with (
        PrefixProxy("/find/it", port) as proxy,
        sheaf.serve("up", "--public-url", proxy.url + "/", *look, port=port) as server,
    ):
        server.add(*documents.ALL)
        proxy.server, proxy.reader = server, sheaf.json("readers", "add", "board")["token"]
        yield proxy
    assert proxy.strays == []


@pytest.fixture
def page(site, browse):
    return browse(site.url + "/", java_script_enabled=False)


def search(page, query):
    page.get_by_role("searchbox").fill(query)
    press(page, "Search")


def tab_to(page, label):
    """Follows a link with the keyboard."""
    page.wait_for_load_state()
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator(":focus").inner_text() == label:
            return page.keyboard.press("Enter")
    raise AssertionError(f"Tab does not reach {label}")


def heading(page):
    return expect(page.get_by_role("heading", level=1))


def test_every_page_is_accessible(site, browse):
    page = browse(site.url + "/")
    assert_accessible(page)
    for path in (
        "?q=lantern+OR+rouge+OR+bathymetry",
        "?q=compresor",
        "?q=source:keepers+OR+source:charts+lantern+lit+-rouge&offset=20&match=any",
        "?q=source:charts+compressor%0Astalls",
        "documents/answer",
        "documents/chat",
        "documents/record",
        "threads/ask",
        "sources/keepers",
        "help",
        "login",
        "nowhere",
    ):
        page.goto(f"{site.url}/{path}")
        assert_accessible(page)


def test_the_site_has_its_title_logo_and_contact(site, browse):
    page = browse(site.url + "/")
    assert page.title() == "Coast & Lights"
    assert page.locator(".brand img").evaluate("image => image.naturalWidth") == 9
    contact = page.get_by_role("link", name="office@example.org")
    expect(contact).to_have_attribute("href", "mailto:office@example.org")


def test_a_search_leads_to_the_thread_by_keyboard_alone(page):
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("compressor\n")
    expect(page.locator(".hit mark")).to_have_text(["compressor"] * 2)
    tab_to(page, "By thread")
    expect(page.locator(".hit")).to_have_count(1)
    tab_to(page, "2 in this thread")
    expect(page.locator("article .author")).to_have_text(["North Station", "South Station"])


def test_slash_goes_to_the_search_box(site, browse):
    page = browse(site.url + "/help")
    page.keyboard.type("/a/b")
    expect(page.get_by_role("searchbox")).to_have_value("a/b")


def test_a_thread_folds_long_quotes_and_exports_as_mbox(site, page):
    page.goto(site.url + "/threads/answer")
    expect(page.get_by_text("> one line")).to_be_visible()
    expect(page.get_by_text("quoted line 7")).to_be_hidden()
    page.get_by_text("8 quoted lines").click()
    expect(page.get_by_text("quoted line 7")).to_be_visible()
    with page.expect_download() as download:
        follow(page, "mbox")
    exported = [mail["Message-ID"].strip("<>") for mail in mailbox.mbox(download.value.path())]
    posts = (documents.QUESTION, documents.COPY, documents.ANSWER)
    assert [*map(message_key, exported)] == [message_key(one["message_id"]) for one in posts]
    assert all(id.endswith("@masked.invalid") for id in exported)


@pytest.mark.parametrize("view", ["All", "By thread"])
def test_paging_shows_every_match_once(page, view):
    search(page, "lantern")
    follow(page, view)
    seen = []
    for size in (20, 20, 5):
        page.wait_for_load_state()
        expect(page.locator(".hit")).to_have_count(size)
        seen += page.locator(".hit h2").all_inner_texts()
        numbers = f"{len(seen) - size + 1} to {len(seen)}"
        place = f"{numbers} of" if view == "All" else f"Threads {numbers}, from"
        expect(page.locator(".paging span")).to_have_text(f"{place} 45 matches")
        follow(page, "Next" if size == 20 else "Previous")
    expect(page.locator(".hit h2")).to_have_text(seen[20:40])
    heading(page).to_contain_text("21 to 40")
    assert sorted(seen) == sorted(one["title"] for one in documents.REPORTS)


def test_hits_with_one_subject_are_folded_unless_sorted_by_date(page):
    search(page, "rouge")
    expect(page.locator(".hit:visible")).to_have_count(1)
    page.get_by_text("1 more with this subject").click()
    expect(page.locator(".hit:visible")).to_have_count(2)
    follow(page, "Newest")
    expect(page.locator(".hits > .hit")).to_have_count(2)


def test_the_histogram_and_facets_narrow_and_widen(page):
    search(page, "lantern OR compressor")
    heading(page).to_have_text("47 matches")
    follow(page, "2003: 5")
    heading(page).to_have_text("5 matches")
    follow(page, "Any time")
    follow(page, "South Station 1")
    heading(page).to_have_text("1 match")
    follow(page, "South Station 1 ×")
    heading(page).to_have_text("47 matches")
    follow(page, "Oldest")
    expect(page.locator(".hit time").first).to_have_text("1 Jun 2001")


def test_a_search_that_fails_offers_a_way_on(page):
    search(page, "compresor")
    follow(page, "compressor")
    heading(page).to_have_text("2 matches")
    search(page, "source:charts date:2015 compressor")
    expect(page.locator(".chips a")).to_have_count(2)
    follow(page, "Show 2 documents without the filters")
    search(page, "rouge bathymetry")
    follow(page, "Match all words")
    follow(page, "Show 3 documents with some of these words")
    expect(page.locator(".hit")).to_have_count(3)
    search(page, "source:keepres rouge")
    expect(page.locator(".notice")).to_contain_text("source:keepers")
    search(page, "after:03/04/05")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read the date")
    expect(page.get_by_role("searchbox")).to_have_value("after:03/04/05")


def mode(page):
    return expect(page.locator(".mode b"))


def test_the_page_tells_its_mode_and_keeps_the_one_that_was_chosen(page):
    search(page, "Where is the lantern lit?")
    mode(page).to_have_text("any")
    search(page, "lantern lit")
    mode(page).to_have_text("all")
    follow(page, "Match any word")
    for label in ("Next", "Oldest", "By thread", "2003: 5", "keepers 5", "Remove date: 2003"):
        follow(page, label)
        mode(page).to_have_text("any")
    search(page, "rouge sold")
    heading(page).to_have_text("2 matches")
    follow(page, "Choose automatically")
    heading(page).to_have_text("1 match")
    mode(page).to_have_text("all")


def test_what_was_left_out_is_shown_and_offered_as_text(page):
    search(page, "rouge -sold")
    heading(page).to_have_text("1 match")
    expect(page.locator(".excluded")).to_have_text("Leaving out documents with sold.")
    follow(page, "rouge sold")
    expect(page.locator(".snippet")).to_have_text(["Is rouge still sold?"])


def test_a_suggestion_stands_beside_hits(page):
    search(page, "compresor stalls")
    expect(page.locator(".hit").first).to_be_visible()
    follow(page, "compressor stalls")
    mode(page).to_have_text("all")


@pytest.mark.parametrize(
    "query",
    [
        "rouge compressor",
        "Why does the compressor stall without rouge?",
        'Why does "no such phrase" come from the compressor or the rouge?',
        'Traceback (most recent call last): File "/home/me/a.py", line 1 -drain rouge compressor',
    ],
)
def test_a_facet_narrows_a_loose_search_to_its_count_and_a_chip_undoes_it(page, query):
    search(page, query)
    whole = page.get_by_role("heading", level=1).inner_text()
    follow(page, "South Station 1")
    heading(page).to_have_text("1 match")
    mode(page).to_have_text("any")
    follow(page, "Remove from: South Station")
    heading(page).to_have_text(whole)
    expect(page.get_by_role("searchbox")).to_have_value(query)


def test_pasted_lines_survive_the_box_and_a_facet(site, browse):
    pasted = "cc -compressor type:int\n  error: rouge"
    page = browse(site.url + "/", permissions=["clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", pasted)
    page.keyboard.press("Control+V")
    page.keyboard.press("Enter")
    heading(page).to_have_text("4 matches")
    page = browse(page.url, java_script_enabled=False)
    follow(page, "South Station 1")
    press(page, "Search")
    heading(page).to_have_text("1 match")
    expect(page.get_by_role("textbox")).to_have_value(f'from:="South Station" {pasted}')


def test_chips_stand_above_the_hits_on_a_phone_and_remove_one_alternative(site, browse):
    query = "source:keepers OR source:charts rouge OR bathymetry"
    page = browse(site.url + "/", java_script_enabled=False, **PHONE)
    search(page, query)
    expect(page.locator(".chips")).to_be_in_viewport()
    follow(page, "Remove source: keepers")
    expect(page.get_by_role("searchbox")).to_have_value("source:charts rouge OR bathymetry")
    heading(page).to_have_text("1 match")


def test_a_year_replaces_its_month(page):
    search(page, "compressor")
    page.get_by_role("link", name="Apr 2015: 1").click()
    heading(page).to_have_text("1 match")
    follow(page, "2015 1")
    heading(page).to_have_text("2 matches")
    expect(page.locator(".chips bdi")).to_have_text(["date: 2015"])


def test_after_back_the_box_has_the_query_of_the_page(page):
    search(page, "rouge")
    search(page, "lantern")
    heading(page).to_have_text("45 matches")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("rouge")


@pytest.mark.parametrize("has_script", [True, False])
def test_a_facet_and_a_source_are_a_few_keys_away(site, browse, has_script):
    past_histogram = ["Tab", "Tab"] if has_script else ["Tab", "Enter", "Tab"]
    for path, keys, label in (
        ("/?q=lantern", ["Tab", "Tab", "Enter"], "keepers"),
        ("/", ["Tab", "Tab"], "charts"),
    ):
        page = browse(site.url + path, java_script_enabled=has_script)
        expect(page.locator(":focus")).to_have_count(int(path == "/"))
        for key in keys + past_histogram:
            page.keyboard.press(key)
        expect(page.locator("a:focus")).to_contain_text(label)


def test_the_arrow_keys_move_along_the_histogram(site, browse):
    page = browse(site.url + "/?q=lantern")
    for key in ("Tab", "Tab", "Enter", "Tab", "ArrowRight", "ArrowRight", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".chips bdi")).to_have_text(["date: 2002"])


def test_browsing_by_source_and_month_reaches_a_permalink_by_message_id(site, page):
    follow(page, "keepers")
    follow(page, "Apr 1")
    page.get_by_role("link", name="South Station").click()
    page.get_by_role("link", name="@masked.invalid").click()
    assert page.url.startswith(site.url + "/messages/")
    heading(page).to_have_text("Re: Fog signal stalls")
    original = page.get_by_role("link", name="Original")
    expect(original).to_have_attribute("href", documents.ANSWER["url"])
    page.goto(site.url + "/messages/answer/x+y@example.org")
    heading(page).to_have_text("Re: Fog signal stalls")


def test_the_snippet_searches_one_source_from_another_site(site, page, host):
    page.goto(site.url + "/sources/charts")
    host.pages["/"] = page.locator("pre").text_content()
    page.goto(host.url)
    search(page, "bathymetry OR lantern")
    expect(page.locator(".hit h2")).to_have_text([documents.RECORD["title"]])


def test_a_hit_in_a_chat_leads_to_its_line(page):
    search(page, "shackle")
    follow(page, documents.CHAT["title"])
    expect(page.locator(":target")).to_contain_text("<tender> with a new shackle")
    original = documents.CHAT["url"].replace("#t1", "#t3")
    expect(page.locator(":target a")).to_have_attribute("href", original)


def test_a_reader_sees_private_posts_until_logging_out(site, page):
    search(page, "confidential")
    heading(page).to_have_text("Nothing matches")
    follow(page, "Log in")
    page.get_by_label("Token").fill("a guess")
    press(page, "Log in")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    page.get_by_label("Token").fill(f" {site.reader} ")
    press(page, "Log in")
    heading(page).to_have_text("1 match")
    with page.expect_download() as download:
        follow(page, "CSV")
    assert "A confidential raise." in download.value.path().read_text()
    assert page.goto(site.url + "/admin").status == 401
    press(page, "Log out")
    search(page, "confidential")
    heading(page).to_have_text("Nothing matches")


def test_the_printed_link_logs_the_owner_in_under_the_prefix(site, page):
    page.goto(login_link(site.server))
    assert page.url == site.url + "/admin"
    assert [(one["path"], one["httpOnly"]) for one in page.context.cookies()] == [
        ("/find/it", True)
    ]
    follow(page, "Replicas")
    search(page, "confidential")
    heading(page).to_have_text("1 match")


def test_what_fastapi_links_to_keeps_the_prefix(site):
    client = site.server.anonymous
    assert "/find/it/openapi.json" in client.get("/docs").text
    assert client.get("/help/").headers["location"].endswith("/find/it/help")
    assert "Disallow: /find/it/?" in client.get("/robots.txt").text
    for path in ("/opensearch.xml", "/feed.atom"):
        assert f'"{site.url}/?q=' in client.get(path).text
