"""Ordinary Scrapy spiders as kinds."""

import asyncio
import gzip
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

import pytest
import scrapy
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.linkextractors import LinkExtractor
from scrapy.loader import ItemLoader
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

from harvester.fetch.scope import is_within
from harvester.registry import spider_classes
from harvester.scrapy_kinds.adapter import adapted
from harvester.sync.results import RunOptions
from sheaf.errors import SheafError
from tests.support.host import Answer, Host

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def register(monkeypatch):
    return lambda spider: monkeypatch.setitem(spider_classes(), spider.name, adapted(spider))


def page(title, *links):
    anchors = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<html><h1>{title}</h1><main><p>About {title}.</p></main>{anchors}</html>"


def sitemap(*urls):
    listed = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return Answer(f"<urlset>{listed}</urlset>", headers={"Content-Type": "text/xml"})


def titles(harvester):
    return sorted(one.title for one in harvester.documents().values())


class Lamps(CrawlSpider):
    name = "lamps"
    allowed_domains = ("127.0.0.1",)
    rules = (Rule(LinkExtractor("/lamp/"), "parse_lamp"), Rule(LinkExtractor()))

    def parse_lamp(self, response):
        return {"url": response.url, "title": response.css("h1::text")[0].get()}


@pytest.fixture
def lamps(register, harvester, host):
    """Harvests a site in which only /shelf links to the lamp b."""
    register(Lamps)
    host.pages |= {f"/lamp/{name}": page(name) for name in "abc"}
    host.pages |= {"/": page("", "/lamp/a", "/lamp/c", "/shelf"), "/shelf": page("", "/lamp/b")}
    return lambda **fields: harvester.harvest(f"{host.url}/", kind="lamps", retries=0, **fields)


def test_the_documented_sitemap_spider_installs_and_harvests(sheaf, host, tmp_path):
    example, target = DOCS / "example-scrapy", tmp_path / "packages"
    source = (example / "sheaf_handbook.py").read_text()
    assert source in (DOCS / "extending.md").read_text() and len(source.splitlines()) <= 15
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target]
    subprocess.run([*install, "--disable-pip-version-check", example], check=True)
    sheaf.environment["PYTHONPATH"] = f"{target}:{DOCS.parent}"
    dated = page("fog").replace("<main>", '<time datetime="2004-03-27"></time><main>')
    host.pages["/sitemap.xml"] = sitemap(f"{host.url}/fog", f"{host.url}/tide")
    host.pages |= {"/fog": dated, "/tide": page("tide")}
    result = sheaf.harvest(f"{host.url}/sitemap.xml", "--kind", "handbook")
    assert (result["status"], result["added"]) == ("complete", 2)
    (fog,) = sheaf.export("fog").values()
    assert (fog["kind"], fog["text"], fog["date"][:10]) == ("handbook", "About fog.", "2004-03-27")


def test_a_crawl_is_paced_kept_in_scope_and_aligned(lamps, harvester, host):
    host.pages["/robots.txt"] = "User-agent: *\nDisallow: /cellar"
    with Host() as other:
        unread = ("/cellar", "/dead", f"{other.url}/")
        host.pages["/shelf"] = page("", "/lamp/b", f"http://localhost:{other.port}/", *unread)
        first = lamps(delay=0.05)
        assert (first.status, first.added, first.ignored) == ("complete", 3, 3)
        assert {one.url.removeprefix(host.url) for one in first.errors} == set(unread)
        assert "/cellar" not in host.paths and not other.log
        assert all(b.time - a.time >= 0.045 for a, b in pairwise(host.log))
        assert all(one.headers["User-Agent"].lower().startswith("sheaf") for one in host.log)
        # The links that never led anywhere stop no removal.
        host.pages |= {"/": page("", "/lamp/a", "/shelf"), "/lamp/a": page("a, lit")}
        second = harvester.full(f"{host.url}/")
    assert (second.status, second.removed, second.updated) == ("complete", 1, 1)
    assert titles(harvester) == ["a, lit", "b"]


@pytest.fixture
def elsewhere():
    with Host() as other:
        yield f"http://localhost:{other.port}/login"
    assert not other.log


FAULTS = {
    "answered 500": ("/shelf", Answer("", 500)),
    "answered 403": ("/shelf", Answer("", 403)),
    "cut off": ("/shelf", Answer("x" * 100, cut_off=True)),
    "bot check": ("/shelf", Answer("", 200, {"cf-mitigated": "challenge"})),
    "IndexError": ("/lamp/b", "<html>Back soon</html>"),
    "answered 404": ("/", Answer("", 404)),
}


def test_a_failure_is_reported_and_is_never_a_deletion(lamps, harvester, host, elsewhere):
    lamps()
    moved = {"outside the source": ("/shelf", Answer("", 302, {"Location": elsewhere}))}
    for cause, (path, answer) in (FAULTS | moved).items():
        sound, host.pages[path] = host.pages[path], answer
        for _ in range(2):
            result = lamps()
            assert result.status == ("failed" if path == "/" else "partial"), cause
            assert [(one.url, cause in one.reason) for one in result.errors] == [
                (host.url + path, True)
            ]
        assert titles(harvester) == ["a", "b", "c"], cause
        host.pages[path] = sound
        result = lamps()
        assert (result.status, result.errors) == ("complete", [])


def test_a_page_is_removed_once_it_is_gone_in_two_runs(lamps, harvester, host):
    lamps()
    del host.pages["/lamp/b"]
    assert [(run.status, run.removed) for run in (lamps(), lamps())] == [
        ("partial", 0),
        ("complete", 1),
    ]


def test_a_reparse_follows_the_kept_redirects_without_a_request(lamps, harvester, host):
    host.pages["/attic"] = host.pages["/shelf"]
    host.pages["/shelf"] = Answer("", 301, {"Location": "/attic"})
    name, sent = lamps().task, len(host.log)
    result = harvester.harvest(name, RunOptions(reparse=True))
    assert (result.status, result.unchanged, result.errors) == ("complete", 3, [])
    assert len(host.log) == sent


def test_a_broken_sitemap_removes_nothing(register, harvester, host):
    class Charts(SitemapSpider):
        name, sitemap_urls = "charts", (f"{host.url}/robots.txt",)

        def parse(self, response):
            yield {"url": response.url}

    register(Charts)
    whole = sitemap(f"{host.url}/a", f"{host.url}/b").body.encode()
    host.pages |= {"/a": "a", "/b": "b", "/robots.txt": f"Sitemap: {host.url}/map.xml.gz"}
    for body, status in [(whole, "complete"), (whole[:-50], "partial"), (b"<html>", "failed")]:
        host.pages["/map.xml.gz"] = gzip.compress(body)
        result = harvester.harvest(Charts.sitemap_urls[0])  # Its start URL is recognised.
        assert (result.status, len(harvester.urls())) == (status, 2)
    with Host() as other, pytest.raises(SheafError, match="starts at"):
        harvester.harvest(f"{other.url}/", kind="charts")


class Entry(scrapy.Item):
    url, title, date, vessel = (scrapy.Field() for _ in range(4))


@dataclass
class Note:
    id: int
    url: str
    title: str


class Signing:
    def process_request(self, request):
        request.headers["X-Signed"] = "yes"


class NoDrafts:
    def process_item(self, item):
        if isinstance(item, Note) and item.title == "draft":
            raise DropItem("a draft")
        return item


class Logbook(scrapy.Spider):
    name = "logbook"
    custom_settings = {  # noqa: RUF012
        "DOWNLOADER_MIDDLEWARES": {Signing: 500},
        "ITEM_PIPELINES": {NoDrafts: 1},
        "DOWNLOAD_HANDLERS": {"http": None},
        "USER_AGENT": "a browser",
    }

    async def start(self):
        form = {"password": self.word}
        yield scrapy.FormRequest(self.start_urls[0], formdata=form, meta={"vessel": "tern"})

    def parse(self, response):
        yield response.follow("entry", self.entry, cb_kwargs={"vessel": response.meta["vessel"]})
        yield response.follow("torn", errback=self.torn)
        yield from (Note(n, "#notes", title) for n, title in enumerate(["one", "two", "draft"]))

    async def entry(self, response, vessel):
        await asyncio.sleep(0)
        loader = ItemLoader(Entry(vessel=vessel, date=date(2004, 3, 27)), response=response)
        loader.add_css("title", "h1::text")
        loader.add_value("url", response.url)
        return loader.load_item()

    def torn(self, failure):
        yield {"url": failure.request.url, "title": f"torn {failure.value.response.status}"}


def test_a_spider_has_what_it_expects_of_scrapy(register, harvester, host, monkeypatch):
    register(Logbook)
    past_the_gate = []
    monkeypatch.setattr("requests.Session.send", lambda _, sent, **__: past_the_gate.append(sent))
    host.pages["/login"] = Answer("", 302, {"Location": "/book/", "Set-Cookie": "in=1; Path=/"})
    host.pages["/book/"] = page("")
    host.pages["/book/entry"] = Answer(
        gzip.compress(page("café").encode("latin-1")),
        headers={"Content-Type": "text/html; charset=latin-1", "Content-Encoding": "gzip"},
    )
    task = {"kind": "logbook", "settings": {"arguments": {"word": "wick"}}}
    result = harvester.harvest(f"{host.url}/login", **task)
    assert result.status == "complete"
    assert titles(harvester) == ["café", "one", "torn 404", "two"]
    (entry,) = harvester.documents("café").values()
    assert (entry.date[:10], entry.extra) == ("2004-03-27", {"vessel": ["tern"]})
    _, login, *others = host.log
    assert (login.method, login.body) == ("POST", b"password=wick")
    assert {(one.headers["Cookie"], one.headers["X-Signed"]) for one in others} == {("in=1", "yes")}
    assert "browser" not in login.headers["User-Agent"] and not past_the_gate
    # What lies behind the spider's own login is public only if the task says so.
    assert not any(one.published for one in harvester.documents().values())
    harvester.harvest(f"{host.url}/login", public=True)
    assert all(one.published for one in harvester.documents().values())


def test_wrong_items_and_early_ends_are_reported(register, harvester, host):
    class Tides(scrapy.Spider):
        name = "tides"

        def parse(self, response):
            yield {"url": "a"}
            for item in items:
                if isinstance(item, Exception):
                    raise item
                yield item

    register(Tides)
    host.pages["/"], items = page(""), [{"url": "b"}]
    harvester.harvest(f"{host.url}/", kind="tides")
    for cause, *items in [  # noqa: B007
        ("without a url", {"title": "b"}),
        ("no item", "b"),
        ("cannot be stored", {"url": "b", "text": "\ud800"}),
        ("hidden", {"url": "b", "hidden": "perhaps"}),
        ("ISO 8601", {"url": "b", "date": "at dusk"}),
        ("give each an id", {"url": "b"}, {"url": "b", "title": "another"}),
        ("before its end: ebb", CloseSpider("ebb")),
    ]:
        result = harvester.harvest(f"{host.url}/")
        assert any(cause in one.reason for one in result.errors), (cause, result.errors)
        assert len(harvester.urls()) == 2


def test_the_tasks_credentials_stay_on_its_own_host(register, harvester, host):
    with Host() as other:

        class Pair(scrapy.Spider):
            name, start_urls = "pair", (f"{host.url}/", f"{other.url}/")

            def parse(self, response):
                yield {"url": response.url}

        register(Pair)
        host.pages["/"] = other.pages["/"] = page("")
        assert harvester.harvest(f"{host.url}/", username="keeper", password="wick").added == 2
    assert ["Authorization" in one.log[-1].headers for one in (host, other)] == [True, False]


def test_an_allowed_domain_holds_its_subdomains_on_the_usual_ports():
    inside = ["http://example.org/a", "https://www.example.org:443/"]
    outside = ["http://myexample.org/", "http://example.org:8080/", "ftp://example.org/"]
    assert [url for url in inside + outside if is_within(url, [".example.org"])] == inside


def test_a_cancelled_run_stops_its_crawl(lamps, harvester, host):
    host.pages["/shelf"] = page("", *(f"/lamp/{number}" for number in range(200)))
    name = harvester.task(f"{host.url}/", kind="lamps", delay=0.02)

    async def cancel_midway():
        run = await harvester.admin.start(name, RunOptions())
        while len(host.log) < 8:
            await asyncio.sleep(0.01)
        await harvester.admin.cancel(name)
        result = await harvester.admin.result(run.id, wait=60)
        sent = len(host.log)
        await asyncio.sleep(0.3)
        return result.status, len(host.log) - sent

    status, later = harvester.do(cancel_midway())
    assert status == "cancelled" and later <= 1


def test_the_environment_adds_a_middleware_to_every_kind(harvester, archive, host, monkeypatch):
    monkeypatch.setenv("SHEAF_DOWNLOADER_MIDDLEWARES", "absent.Middleware")
    with pytest.raises(SheafError, match="Cannot load SHEAF_DOWNLOADER_MIDDLEWARES"):
        harvester.harvest(archive.fill(1, 2).url)
    monkeypatch.setenv("SHEAF_DOWNLOADER_MIDDLEWARES", f"{__name__}.Signing")
    assert harvester.harvest(archive.url).added == 2
    assert {one.headers["X-Signed"] for one in host.log} == {"yes"}
