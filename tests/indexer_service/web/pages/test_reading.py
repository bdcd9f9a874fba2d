"""Browsing and reading: months, threads, chats, patches, and what crawlers and feed readers get."""

from urllib.parse import quote, unquote, urldefrag, urljoin

import feedparser
import httpx
import pytest
from lxml import etree
from playwright.sync_api import expect
from protego import Protego

from indexer_service.search.listings import MONTH_PAGE
from tests.support import documents
from tests.support.browser import DESKTOP, PHONE, assert_accessible, follow, press, tree
from tests.support.command import TOKEN, Sheaf, eventually
from tests.support.documents import post

LOG = """--- Log opened Mon Mar 02 09:00:00 2015
09:00:05 <pilot> is the beacon dark?
09:00:05 <tender> the beacons burn
09:00:21 <pilot> good
14:00:00 <pilot> the anchor drags
14:00:09 <tender> then veer more cable
--- Day changed Tue Mar 03 2015
08:00:00 <tender> morning
"""
CODE = """from lighthouse.lamps import burner, wick_trimmer, reservoir
from lighthouse.lamps.lenses import catadioptric, dioptric, rings"""
PATCH = "--- a/lamp\n+++ b/lamp\n@@ -1,2 +1,2 @@\n > kept\n-paraffin\n+acetylene\n-- \nNorth"
CHAIN = [
    post(
        f"deep{n}",
        "Re: " * bool(n) + "Burner",
        f"{CODE}\n\n{PATCH}",
        f"Keeper {n}",
        f"2015-03-{10 + n}T00:00:00Z",
        references=[f"deep{n - 1}/x+y@example.org"] * bool(n),
    )
    for n in range(10)
]
UNUSUAL = [
    {"id": "no source", "url": "https://example.org/a", "date": "2001-02-03T04:05:06Z"},
    {"id": "nothing?", "url": "urn:b"},
    documents.RECORD
    | {"id": "yearly", "source": "a/b", "date": "1974-01-01", "extra": {"date_precision": "year"}},
]
PUBLIC = [*(one for one in documents.ALL if one is not documents.PRIVATE), *CHAIN, *UNUSUAL]
UNSEEN = [documents.PRIVATE, post("draft", "Draft", "", date="1999-01-01", published=False)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sheaf, logs = Sheaf(tmp_path_factory.mktemp("reading")), tmp_path_factory.mktemp("logs")
    for channel, text in (("#quay", LOG), ("#dock", "2015-03-02 12:00:00 <crane> lifting\n")):
        (logs / f"{channel}.log").write_text(text)
    with sheaf.serve("up") as server:
        task = {"address": str(logs), "name": "logs", "kind": "irc", "public": True}
        server.owner.post("/v1/tasks", json=task).raise_for_status()
        server.add(*PUBLIC, *UNSEEN)
        eventually(lambda: len(hits(server, "source:logs")) == 4)
        yield server


def hits(server, query):
    return server.anonymous.get("/v1/search", params={"q": query}).json()["hits"]


def public_ids(server):
    return {one["id"] for one in (*PUBLIC, *hits(server, "source:logs"))}


def ids_in(urls):
    return {unquote(url.partition("/documents/")[2]) for url in urls if "/documents/" in url}


def sitemap_urls(client, url):
    root = etree.fromstring(client.get(url).content)
    assert root.nsmap[None] == "http://www.sitemaps.org/schemas/sitemap/0.9"
    urls = [one.text for one in root.iterfind(".//{*}loc")]
    if root.tag.endswith("}urlset"):
        return urls
    return [inner for one in urls for inner in sitemap_urls(client, one)]


def test_a_polite_crawler_reaches_every_public_document_and_no_other(server):
    robots = Protego.parse(server.anonymous.get("/robots.txt").text)
    found = [f"{server.url}/"]
    for url in found:
        if "/threads/" in url or "/messages/" in url or url.endswith(".xml"):
            continue  # The months alone must lead to everything.
        page = tree(server.anonymous.get(url))
        for link in page.xpath("//main//a[not(contains(@rel, 'nofollow'))]/@href"):
            link = urldefrag(urljoin(url, link)).url
            if link.startswith(server.url) and robots.can_fetch(link, "any") and link not in found:
                found.append(link)
    assert ids_in(found) == public_ids(server)
    [sitemap] = robots.sitemaps
    for client in (server.anonymous, server.owner):
        urls = sitemap_urls(client, sitemap)
        assert ids_in(urls) == public_ids(server) and len(urls) == len(set(urls))
        assert "1999" not in client.get(sitemap).text
    for path in ("/sitemap.xml?month=1999-01", "/sources/keepers/1999-01", "/days/ask"):
        assert server.anonymous.get(path).status_code == 404


def test_a_feed_parser_reads_the_feed(server):
    feed = feedparser.parse(f"{server.url}/feed.atom?q=compressor")
    assert not feed.bozo and feed.version == "atom10"
    newest = feed.entries[0]
    assert (newest.title, newest.author) == ("Re: Fog signal stalls", "South Station")
    assert newest.link == f"{server.url}/documents/answer"
    assert newest.updated_parsed[:4] == (2015, 4, 1, 9)


@pytest.mark.parametrize(
    ("query", "lines"),
    [
        ("beacon", [1]),
        ("from:tender beacon", [2]),
        ('from:="tender" beacon burns', [2]),
        ("from:tend* beac*", [2]),
        ('from:pilot "anchor drags"', [1]),
        ('from:tender "anchor drags"', []),
        ("from:pilot cable", []),
        ("from:pilot pilot", []),
        ("from:tender dark OR drags", []),
        ("from:pilot OR from:tender cable", [2]),
        ("from:pilot who is to veer the cable?", []),
        ("from:tender where is the cable of the anchor?", [2]),
        ("from:pilot veer cable", []),
        ("from:south compressor", [0]),
    ],
)
def test_from_finds_the_lines_that_a_nick_said(server, query, lines):
    found = hits(server, f"-source:harbour {query}")
    assert [hit.get("line", 0) for hit in found] == lines


@pytest.mark.parametrize("device", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_reader_without_javascript_finds_the_way_on(server, browse, device):
    page = browse(server.url + "/sources", java_script_enabled=False, **device)
    follow(page, "keepers")
    follow(page, "Apr 1")
    expect(page.locator(".hit header")).to_have_text(["Re: Fog signal stalls 1 of 2 posts"])
    follow(page, "Mar 2015")
    follow(page, "Burner")
    expect(page.locator(".outline small")).to_have_text(["7", "8", "9"])
    follow(page, "In reply to Keeper 8")
    expect(page.locator(":target .author")).to_have_text("Keeper 8")
    if device is PHONE:
        page.locator(":target").get_by_role("link", name="Outline").click()
    expect(page.locator(".outline")).to_be_in_viewport()
    page.get_by_role("link", name="Next thread").click()
    expect(page.locator("h1")).to_have_text("Lens polish")
    page.get_by_role("link", name="Previous thread").click()
    follow(page, "All of Mar 2015")
    expect(page.locator(":target")).to_contain_text("Keeper 0")

    page.goto(server.url + "/?q=acetylene+burners")
    page.locator(".hit h2 a").first.click()
    expect(page.locator("article mark")).to_have_text(["Burner", "burner", "acetylene"])
    assert page.locator(".mail p").first.inner_text() == CODE
    expect(page.locator(".patch :is(.removed, .added)")).to_have_text(["-paraffin", "+acetylene"])

    page.goto(server.url + "/?q=from:tender+beacon")
    page.locator(".hit h2 a").click()
    expect(page.locator(":target.matched")).to_have_text("09:00:05<tender> the beacons burn")
    times = ["09:00:05", "09:00:05", "09:00:21", "14:00:00", "14:00:09"]
    expect(page.locator(".line")).to_have_text(times)
    follow(page, "#quay 2015-03-02 14:00")
    page.get_by_role("link", name="Earlier").click()
    follow(page, "The day's log")
    page.get_by_role("link", name="Later").first.click()
    expect(page.locator("h1")).to_have_text("#quay 2015-03-03")


@pytest.mark.parametrize(("has_script", "post"), [(True, "deep5"), (False, "deep3")])
def test_logging_in_keeps_the_anchor(server, browse, has_script, post):
    page = browse(f"{server.url}/threads/deep3#post-{post}", java_script_enabled=has_script)
    follow(page, "Log in")
    page.wait_for_load_state()
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Log in")
    expect(page).to_have_url(f"{server.url}/threads/deep3#post-{post}")


def test_the_pages_are_accessible_and_years_stay_whole(server, browse):
    page = browse(server.url + "/sources/keepers")
    for width in (320, 840):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".calendar h3").first.bounding_box()["height"] < 25
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    [chat] = hits(server, "beacon")
    for path in (
        "/sources",
        "/sources/keepers/2015-03",
        "/sources/logs/2015-03",
        f"/days/{chat['id']}?q=beacon",
        "/threads/deep0?q=acetylene",
    ):
        page.goto(server.url + path)
        assert_accessible(page)


def test_a_page_names_its_original_as_canonical_until_the_source_is_gone(server):
    def canonical(id):
        return tree(server.anonymous.get(f"/documents/{id}")).xpath(
            "//link[@rel='canonical']/@href"
        )

    assert canonical("ask") == [documents.QUESTION["url"]]
    for id in ("early", "chat", quote("nothing?")):
        assert canonical(id) == [f"{server.url}/documents/{id}"]
    server.add(post("kept", "Kept", "", source="logs"))
    assert canonical("kept") == ["https://lists.example.org/keepers/kept.html"]
    server.owner.patch("/v1/tasks/logs", json={"state": "frozen"}).raise_for_status()
    eventually(lambda: canonical("kept") == [f"{server.url}/documents/kept"])


def test_a_long_month_is_listed_whole_on_several_pages(sheaf):
    many = [
        {"id": f"n{n}", "url": f"urn:{n}", "source": "s", "date": "2020-01-02T03:04:05Z"}
        for n in range(MONTH_PAGE + 1)
    ]
    with sheaf.serve("up") as server, httpx.Client(base_url=server.url, timeout=60) as client:
        assert sitemap_urls(client, "/sitemap.xml") == [f"{server.url}/"]
        server.add(*many[:MONTH_PAGE])
        server.add(*many[MONTH_PAGE:])
        first = tree(client.get("/sources/s/2020-01"))
        [link] = first.xpath("//a[.='Page 2']/@href")
        [last] = ids_in(tree(client.get(link)).xpath("//a/@href"))
        assert ids_in(first.xpath("//a/@href")) | {last} == {one["id"] for one in many}
        assert f"{link}#post-{last}" in tree(client.get(f"/documents/{last}")).xpath("//a/@href")
