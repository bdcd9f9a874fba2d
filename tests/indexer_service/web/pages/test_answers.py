"""What the pages answer, without a browser."""

import re
from itertools import product
from urllib.parse import quote, urljoin

import httpx
import pytest
from lxml import etree
from protego import Protego

from indexer_service.web.session import LoginTickets, new_session
from sheaf.tokens import proof
from tests.support import documents
from tests.support.archive import Archive
from tests.support.browser import login_link, tree
from tests.support.command import TOKEN, Sheaf, eventually
from tests.support.host import Host

ATOM = {"a": "http://www.w3.org/2005/Atom"}
MARKUP = "\"'><blink id=x onclick=x>{{7*7}}]]>\x00\x1b[31m\x85\u202e\uffff&lt;"
LISTS = ("speakers", "identifiers", "type", "language", "rights", "attachments", "anchors")


def marked_up(id, url, extra):
    fields = ("title", "author", "address", "source", "kind")
    return dict.fromkeys(fields, MARKUP) | {
        "id": id,
        "url": url,
        "text": f"oddity {MARKUP} https://example.org/{MARKUP} javascript:x()\n> {MARKUP}",
        "date": "0001-01-01T00:00:00Z",
        "message_id": id,
        "references": [f"one{MARKUP}"],
        "keywords": [MARKUP],
        "categories": [MARKUP],
        "extra": extra,
    }


ODD = [
    marked_up(f"one{MARKUP}", "javascript:x()", {}),
    marked_up("two?#/%41", " JaVaScRiPt://https://x", {key: [MARKUP] for key in LISTS}),
    marked_up("three", "data:text/html,x", {"identifiers": ["javascript:x()", f"doi:{MARKUP}"]}),
    marked_up("four", f"https://example.org/{MARKUP}", {"bbox": [MARKUP] * 4, "schema": MARKUP}),
    marked_up("five", "//example.org/", dict.fromkeys([*LISTS, "bbox", "publisher"], 7)),
    {"id": "bare", "url": "oddity", "keywords": ["oddity"]},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Host() as host, Sheaf(tmp_path_factory.mktemp("answers")).serve("up") as server:
        archive = Archive(host, "logos").fill(months=1, each=1)
        task = {"address": archive.url, "delay": 0, "logo": "javascript:x()"}
        server.owner.post("/v1/tasks", json=task).raise_for_status()
        eventually(lambda: server.owner.get("/v1/runs").json())
        server.add(*documents.ALL, *ODD)
        yield server


@pytest.fixture
def session(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        assert client.post("/login", data={"token": TOKEN}).status_code == 303
        yield client


def text_of(response, status=200):
    return " ".join(tree(response, status).find(".//main").text_content().split())


def test_harvested_markup_stays_text_on_every_page_that_links_lead_to(server, session):
    waiting, seen = ["/", "/?q=oddity", "/admin"], set()
    waiting += [f"/?q={quote(MARKUP)}", f"/login?then={quote(MARKUP)}"]
    while waiting:
        seen.add(path := waiting.pop())
        page = tree(response := session.get(path, follow_redirects=True))
        policy = response.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
        assert not re.search("[\x00\x1b\x85\u202e\uffff]", response.text), path
        assert not page.xpath("//blink | //*[@onclick or @style] | //script[not(@src)]"), path
        for element, _, link, _ in page.iterlinks():
            assert re.match(r"/(?!/)|#|https?://", link), (path, link)
            link = link.partition("#")[0]
            if element.tag == "a" and re.match(
                "/(documents|threads|messages|sources|admin|help)", link
            ):
                waiting += {link} - seen - set(waiting)
    assert {f"/documents/{quote(one['id'], safe='')}" for one in ODD} <= seen
    assert "<blink id=x onclick=x>{{7*7}}]]>" in text_of(session.get("/documents/three"))


def test_a_sources_logo_is_the_only_image_allowed_from_elsewhere(server):
    for logo, images in (("https://example.org/a.png", 1), ("javascript:x()", 0)):
        server.owner.patch("/v1/tasks/logos", json={"logo": logo}).raise_for_status()
        response = server.anonymous.get("/sources/logos")
        assert tree(response).xpath("//main//img/@src") == [logo] * images
        allowed = response.headers["content-security-policy"].partition("img-src ")[2]
        assert allowed == "'self'" + " https://example.org" * images


def test_the_feed_is_atom_whatever_was_harvested(server):
    response = server.anonymous.get("/feed.atom", params={"q": "oddity"})
    assert response.headers["content-type"].startswith("application/atom+xml")
    feed = etree.fromstring(response.content)
    entries = feed.findall("a:entry", ATOM)
    assert len(entries) == len(ODD)
    for element in (feed, *entries):
        assert all(element.findtext(f"a:{name}", "", ATOM) for name in ("id", "title", "updated"))
    assert entries[0].findtext("a:title", "", ATOM).startswith("\"'><blink")
    assert all(link.startswith("http") for link in feed.xpath("//@href"))


def test_the_feed_has_the_newest_matches_first(server):
    feed = etree.fromstring(server.anonymous.get("/feed.atom?q=compressor").content)
    assert feed.xpath("a:entry/a:id/text()", namespaces=ATOM)[0] == f"{server.url}/documents/answer"
    assert feed.findtext("a:updated", "", ATOM) == documents.ANSWER["date"]
    empty = etree.fromstring(server.anonymous.get("/feed.atom?q=nothingatall").content)
    assert empty.findtext("a:updated", "", ATOM) and empty.find("a:entry", ATOM) is None


def test_a_browser_can_search_by_the_opensearch_description(server):
    (link,) = tree(server.anonymous.get("/")).xpath("//link[@rel='search']/@href")
    description = etree.fromstring(server.anonymous.get(link).content)
    template = description.find("{*}Url[@type='text/html']").get("template")
    found = server.anonymous.get(template.replace("{searchTerms}", "rouge"))
    assert "Lens polish" in text_of(found)


def test_records_previews_and_copies_are_shown_as_such(server):
    get = server.anonymous.get
    record = get("/documents/record")
    for words in ("Publisher Harbour Board", "Type dataset", "West -9.5°", "uuid:7"):
        assert words.replace(" ", "") in text_of(record).replace(" ", "")
    links = tree(record).xpath("//a/@href")
    assert {"https://doi.org/10.5555/outer-bank", "/v1/originals/record"} <= set(links)
    assert get("/v1/originals/record").text == "<dc/>"
    assert "Preview" in text_of(get("/documents/early")) and "Preview" in text_of(get("/?q=rouge"))
    assert "Preview" not in text_of(get("/documents/ask"))
    for path in ("/documents/ask", "/?q=compressor+from:north"):
        links = tree(get(path)).xpath("//a/@href")
        assert {documents.QUESTION["url"], documents.COPY["url"]} <= set(links)
    assert "https://example.org/log" in tree(get("/documents/ask")).xpath("//a/@href")


def test_a_post_keeps_its_exact_text_and_one_wrong_clock_flattens_no_histogram(server):
    text = "The keeper climbs the stairs at dusk and then trims every one of the\nwicks.\n  <a> & b"
    server.add(documents.post("wrapped", "Wicks", text, date="1945-02-01"))
    (shown,) = tree(server.anonymous.get("/documents/wrapped")).xpath("//div[@class='mail']/p")
    assert shown.text_content() == text and len(shown.find_class("wrap")) == 1
    (histogram,) = tree(server.anonymous.get("/?q=wicks+OR+report")).find_class("histogram")
    assert len(histogram.xpath(".//a")) >= 10 and len(histogram.xpath(".//li")) < 20


def test_a_long_query_has_facets_however_few_its_hits(server):
    page = tree(server.anonymous.get("/", params={"q": "shackle " * 20}))
    assert len(page.find_class("hit")) == 1 and page.find_class("facet")


@pytest.mark.parametrize(
    ("search", "total"),
    [
        ("q=shackle+bathymetry", 2),
        ("q=shackle+OR+bathymetry+buoy", 1),
        ("q=shackle+buoy+surveys&match=any", 2),
        ("q=is+the+shackle+in+the+surveys?", 2),
        ("q=rouge+sold", 1),
        ("q=rouge+sold&match=any", 2),
        ("q=is+rouge+still+sold?&match=all", 1),
    ],
)
def test_the_feed_and_exports_hold_what_the_page_counts(server, search, total):
    get = server.anonymous.get
    page = tree(get(f"/?{search}"))
    assert page.findtext(".//h1").startswith(f"{total} match")
    links = {link.text: link.get("href") for link in page.xpath("//p[@class='downloads']/a")}
    assert page.xpath("//link[@rel='alternate']/@href") == [links["Feed"]]
    assert len(etree.fromstring(get(links["Feed"]).content).findall("a:entry", ATOM)) == total
    assert len(get(links["JSON Lines"]).text.splitlines()) == total


def test_addresses_are_masked_for_the_anonymous_alone(server, session):
    for path in ("/documents/answer", "/threads/ask", "/?q=drain", "/feed.atom?q=drain"):
        assert "south@example.org" not in server.anonymous.get(path).text
        known = session.get(path)
        assert "south@example.org" in known.text
        assert known.headers["cache-control"] == "private, no-store"


def test_a_private_document_changes_no_anonymous_page(server):
    paths = ["/", "/?q=", "/?q=compressor", "/?q=embargoes", "/feed.atom", "/sources/keepers"]
    paths += ["/sources/board", "/threads/ask", "/documents/ask", "/documents/secret"]
    paths += ["/threads/secret", "/messages/secret/x+y@example.org"]
    before = [server.anonymous.get(path).text for path in paths]
    reply = {"references": [documents.QUESTION["message_id"]], "audience": ["board"]}
    secret = documents.post("secret", "Re: Fog", "The compressor is embargoed.", **reply)
    server.add(secret, secret | {"id": "other", "source": "board", "date": "2020-01-01"})
    assert [server.anonymous.get(path).text for path in paths] == before


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/documents/none", 404),
        ("/threads/none", 404),
        ("/messages/none", 404),
        ("/sources/none", 404),
        ("/static/none", 404),
        ("/none", 404),
        ("/logout", 405),
        ("/admin/tasks/none", 404),
        ("/admin/runs/none", 404),
        ("/admin/runs/none?offset=x", 400),
        ("/?q=a&sort=sideways", 400),
        ("/?q=a&offset=-1", 400),
        ("/?q=a&cursor=x", 400),
        ("/?q=" + "a" * 17_000, 400),
        ("/feed.atom?q=before:then", 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_are_pages(session, path, status):
    response = session.get(path, headers={"Accept": "text/html"})
    assert tree(response, status).findtext(".//h1")
    assert "content-security-policy" in response.headers


def test_the_api_still_answers_errors_as_json(server):
    assert server.anonymous.get("/v1/none", headers={"Accept": "text/html"}).json()["detail"]


def test_crawlers_may_read_posts_but_not_search_or_export(server):
    robots = Protego.parse(server.anonymous.get("/robots.txt").text)
    closed = ["/?q=a", "/?sort=newest&q=a", "/feed.atom?q=a", "/v1/export?q=", "/v1/search?q=a"]
    open = ["/", "/documents/ask", "/threads/ask", "/sources/keepers"]
    assert [one for one in closed + open if robots.can_fetch(urljoin(server.url, one), "x")] == open


def test_the_printed_link_works_once_and_gives_no_token_away(server):
    link = login_link(server)
    assert httpx.head(link, timeout=60).status_code == 200  # A link checker does not spend it.
    first = httpx.get(link, timeout=60)
    assert first.headers["location"] == "/admin"
    assert TOKEN not in server.log.read_text() + first.headers["set-cookie"]
    assert "has been used" in text_of(httpx.get(link, timeout=60), 401)
    tickets = LoginTickets()
    assert not tickets.redeem(tickets.issue(seconds=-1))


def test_only_a_live_session_of_this_token_is_the_owner(server):
    def status(cookie, path="/admin"):
        return server.anonymous.get(path, headers={"Cookie": f"sheaf_owner={cookie}"}).status_code

    assert status(new_session(TOKEN)) == 200
    assert status(new_session(TOKEN), "/v1/tasks") == 401
    claim = "9999999999.a"
    refused = [
        new_session(TOKEN, -1),
        new_session(TOKEN, 365 * 86400),
        new_session("another"),
        "9" + new_session(TOKEN),
        "",
        "a.b",
    ]
    for cookie in [*refused, f"{claim}.{proof(TOKEN, claim)}"]:
        assert (status(cookie), status(cookie, "/")) == (401, 200)


def test_every_form_is_refused_from_elsewhere_or_without_its_key(server, session):
    pages = ["/admin", *(f"/admin/tasks/logos{tail}" for tail in ("", "/edit", "/remove"))]
    pages += ["/admin/erase", "/admin/hide?q=oddity", "/admin/tokens", "/admin/storage"]
    pages += ["/admin/names", "/documents/three"]
    forms = [
        form for path in pages for form in tree(session.get(path, follow_redirects=True)).forms
    ]
    forms = {form.action: dict(form.form_values()) for form in forms if form.method == "POST"}
    assert len(forms) >= 16
    for action, values in (forms | {"/login": {"token": TOKEN}}).items():
        for headers in (
            {"Sec-Fetch-Site": "cross-site"},
            {"Origin": "http://example.org"},
            {"Origin": "null"},
        ):
            assert session.post(action, data=values, headers=headers).status_code == 403
        if action.startswith("/admin"):
            assert session.post(action, data=values | {"form_key": "x"}).status_code == 403
            assert server.anonymous.post(action, data=values).status_code == 401
    # As over plain HTTP on a LAN, where browsers send no Sec-Fetch-Site.
    edit = "/admin/tasks/logos/edit"
    assert session.post(edit, data=forms[edit], headers={"Origin": server.url}).status_code == 303


def test_a_rebound_name_gets_no_admin_page(server):
    response = server.anonymous.get("/admin", headers={"Host": "rebound.example.org"})
    assert response.status_code == 421 and "logos" not in response.text


@pytest.mark.parametrize("then", ["//example.org", "/\\example.org", "https://example.org", "/\t/"])
def test_logging_in_leads_to_no_other_site(session, then):
    response = session.post("/login", data={"token": TOKEN, "then": then})
    assert response.headers["location"] == "/admin"


def test_an_indexer_and_a_scheduler_each_serve_their_own_pages(tmp_path):
    joining = ["--multicast", "off", "--rendezvous"]
    with (
        Sheaf(tmp_path / "r").serve("rendezvous", "--multicast", "off") as rendezvous,
        Sheaf(tmp_path / "a").serve("indexer", *joining, rendezvous.url) as indexer,
        Sheaf(tmp_path / "b").serve("scheduler", *joining, rendezvous.url) as scheduler,
    ):
        assert "Nothing is public" in text_of(indexer.anonymous.get("/"))
        assert "Level" in text_of(indexer.owner.get("/admin", follow_redirects=True))
        assert "no tasks yet" in text_of(scheduler.owner.get("/", follow_redirects=True))
        row = rf"{indexer.url} Level \S+ \d+ s 0 0 0 0{{16}}"  # Lease, position, lag and so on.
        assert eventually(lambda: re.search(row, text_of(scheduler.owner.get("/admin/replicas"))))
        for member, tab in product((indexer, scheduler), ("hide", "names", "tokens", "storage")):
            page = text_of(member.owner.get(f"/admin/{tab}", follow_redirects=True))
            assert ("Tasks History" in page) == (member is scheduler)
        assert "does not know" in text_of(scheduler.anonymous.post("/login"), 401)


def test_a_logo_that_is_no_image_file_is_refused_in_a_sentence(sheaf):
    refusal = sheaf.run("indexer", "--port", 0, "--site-logo", "javascript:x()", status=2)
    assert "must be an SVG, PNG" in refusal.stderr


@pytest.mark.parametrize(
    "query",
    [
        "compressor\n-stalls",
        'compressor "stalls',
        "stalls -(lantern lit",
        "compressor (x OR stalls",
    ],
)
def test_a_facet_leads_to_as_many_matches_as_it_counts(server, query):
    page = tree(server.anonymous.get("/", params={"q": query}))
    links = page.xpath("//section[@class='facet']//a")
    assert links
    for link in links:
        assert text_of(server.anonymous.get(link.get("href"))).startswith(f"{link[1].text} match")


def test_a_form_that_was_left_open_undoes_no_later_change(server, session):
    path = "/admin/tasks/logos/edit"
    server.owner.patch("/v1/tasks/logos", json={"public": True})
    form = dict(tree(session.get(path)).forms[-1].form_values())
    server.owner.patch("/v1/tasks/logos", json={"public": False})
    assert session.post(path, data=form | {"retries": "1"}).status_code == 303
    task = server.owner.get("/v1/tasks/logos").json()
    server.owner.patch("/v1/tasks/logos", json={"public": True})
    assert (task["retries"], task["is_public"]) == (1, False)


def test_a_huge_thread_links_to_the_posts_that_do_not_fit(server):
    thread = {"references": ["huge0/x+y@example.org"], "audience": ["nobody"]}
    server.add(*(documents.post(f"huge{n}", "Logs", "-" * 800_000, **thread) for n in range(4)))
    page = tree(server.owner.get("/threads/huge0"))
    assert len(page.xpath("//div[@class='mail']")) == 2
    assert len(page.xpath("//a[.='Read this post on its own page']")) == 2


def test_a_long_thread_is_read_page_by_page(server):
    links = {"thread": "long0", "source": "long"}
    server.add(*({"id": f"long{n}", "url": f"long{n}", **links} for n in range(2050)))
    path, read = "/threads/long0", []
    while path:
        page = tree(server.anonymous.get(path))
        read += page.xpath("//article/@id")
        path = "".join(page.xpath("//a[@rel='next']/@href")[:1])
    assert len(read) == len(set(read)) == 2050
    last = read[-1].removeprefix("post-")
    assert read[-1] in tree(server.anonymous.get(f"/threads/{last}")).xpath("//article/@id")
    # An anchor of a later page finds the post's entry in the outline, which leads on.
    first = tree(server.anonymous.get("/threads/long0"))
    [onward] = first.xpath(f"//a[@id='{read[500]}']/@href")
    assert onward.partition("#")[2] in tree(server.anonymous.get(onward)).xpath("//article/@id")
    assert server.anonymous.get("/threads/long0?page=12").status_code == 404
    assert server.anonymous.get("/threads/long0?page=0").status_code == 400
    answer = server.anonymous.get("/v1/threads/long0?offset=2040&limit=5").json()
    assert [f"post-{one['document']['id']}" for one in answer["posts"]] == read[2040:2045]
    assert (answer["total"], answer["next"], answer["cut"]) == (2050, 2045, True)
