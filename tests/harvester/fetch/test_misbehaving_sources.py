"""Each is refused and counted, and costs nothing else. A slow refusal would time the test out."""

import gzip
import socket
import time
from itertools import count, repeat

import pytest
from aiohttp.abc import AbstractResolver
from hypothesis import given, settings
from hypothesis import strategies as st

from harvester.fetch import scope
from harvester.fetch.robots import RobotsRules
from harvester.fetch.scope import is_within
from harvester.parsing.charsets import decode_words
from harvester.parsing.keywords import keywords_of
from harvester.spiders.pipermail import index, listing, post, textfile
from harvester.sync.results import RunOptions
from harvester.visit import FetchFailed
from sheaf.errors import SheafError
from sheaf_cli.demo.host import demo_posts
from sheaf_cli.demo.render import render
from tests.support.archive import Archive
from tests.support.host import Answer, Host

POST = "<H1>a</H1><I>{}</I><!--beginarticle-->{}<!--endarticle-->"
PAGES = render("keepers", demo_posts()[:4])


def dripping():
    while True:
        yield b"."
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda _: Answer(stream=repeat(b"x" * 2**20)), "over the limit of 32 MiB"),
        (lambda _: Answer(stream=dripping()), "--timeout"),
        (
            lambda _: Answer(
                gzip.compress(bytes(2**24)) * 200, headers={"Content-Encoding": "gzip"}
            ),
            "over the limit",
        ),
        (lambda visit: Answer("", 302, {"Location": visit.path}), "redirects more than"),
        (lambda _: Answer("", 302, {"Location": "http://["}), "no URL"),
        (lambda _: Answer("<div>" * 200_000), "not a whole Pipermail post"),
    ],
    ids=["endless", "dripping", "bomb", "loop", "bad redirect", "nesting"],
)
def test_one_bad_page_costs_one_post(harvester, archive, host, answer, reason):
    archive.fill(1, 3)
    host.pages[archive.root + archive.posts[1].path] = answer
    result = harvester.harvest(archive.url, retries=0, timeout=3 if "timeout" in reason else 60)
    assert (result.status, result.added) == ("partial", 2)
    [problem] = result.errors
    assert problem.url == archive.url_of(archive.posts[1]) and reason in problem.reason


def test_a_dripping_download_is_given_up(harvester, host, monkeypatch):
    monkeypatch.setattr("harvester.fetch.downloader.DOWNLOAD_PATIENCE", 0.02)
    host.pages["/a.mbox"] = "From a Thu Jan  1 12:00:00 2015\nSubject: Lamps\n\nLit.\n"
    task = harvester.task(f"{host.url}/a.mbox", retries=0)
    host.pages["/a.mbox"] = lambda _: Answer(stream=dripping())
    assert "--timeout" in harvester.harvest(task).errors[0].reason


def test_only_the_start_of_an_endless_file_is_read_to_recognise_it(harvester, host):
    sent = count()
    host.pages["/a.mbox"] = lambda _: Answer(stream=(b"x" * 2**20 for _ in sent))
    with pytest.raises(FetchFailed, match="over the limit"):
        harvester.task(f"{host.url}/a.mbox")
    assert next(sent) < 1000


def test_a_hanging_host_delays_no_other_task(harvester, archive, host):
    with Host() as other:
        name = harvester.task(Archive(other, "stuck").fill(1, 1).url, timeout=3600)
        other.latency = 3600
        stuck = harvester.do(harvester.admin.start(name, RunOptions()))
        assert harvester.harvest(archive.fill(1, 3).url).added == 3
        assert harvester.do(harvester.admin.result(stuck.id)).status == "running"


def parse_as_anything(text):
    data = text.encode(errors="replace")
    volumes, rows = index.volumes_in(text, "/"), listing.rows_in(text, "v")
    assert all(volume.url.startswith("/") and "/../" not in volume.url for volume in volumes)
    assert len({row.key for row in rows}) == len(rows)
    for page in (data, POST.format(text, text).encode(errors="replace")):
        if found := post.post_in(page):
            post.stub_targets(found.text)
            post.may_be_time(found.printed_date, 0, 0)
            assert len(keywords_of(found.subject, found.text)) <= 8
    textfile.mails_in(data, [])
    RobotsRules(data).rule_against("http://h/a")
    decode_words(text)


@pytest.mark.parametrize(
    "unit",
    [
        "<H1>",
        "href=",
        "<!--0 ",
        "01234567890/",
        '<LI><A HREF="1.html">',
        "<meta ",
        "=?a?q?",
        "From a 1 ",
        " ",
        "-",
        "a.",
        '<A HREF="mailto:',
        "/attachments/",
        "<input ",
    ],
)
@pytest.mark.timeout(60)
def test_repetition_takes_no_quadratic_time(unit):
    parse_as_anything(unit * (300_000 // len(unit)))


@settings(max_examples=150)
@given(
    st.sampled_from(sorted(PAGES)),
    st.lists(
        st.tuples(
            st.integers(0, 1500), st.integers(0, 30), st.text('<>-/=?"\n 09a\0é', max_size=14)
        ),
        max_size=6,
    ),
)
def test_no_damage_to_a_page_breaks_a_parser(path, edits):
    text = PAGES[path]
    for start, length, insert in edits:
        text = text[:start] + insert + text[start + length :]
    parse_as_anything(text)


@pytest.mark.parametrize(
    ("url", "within"),
    [
        ("http://lists.test/l/a.html", True),
        ("https://lists.test/l/a.html", True),
        ("http://lists.test:80/l/", True),
        ("http://lists.test:81/l/", False),
        ("http://lists.test/l2/", False),
        ("http://lists.test/l/%2e%2e/admin", False),
        ("http://lists.test/l/..%5cadmin", False),
        ("http://lists.test@other.test/l/", False),
        ("http://lists.test.other.test/l/", False),
        ("file://lists.test/l/", False),
    ],
)
def test_scope(url, within):
    assert is_within(url, ["http://lists.test/l/"]) == within


class StandIn(AbstractResolver):
    def __init__(self, names):
        self.names = names

    async def resolve(self, host, port=0, family=socket.AF_INET):
        found = {"hostname": host, "host": self.names[host], "port": port}
        return [found | {"family": socket.AF_INET, "proto": 0, "flags": socket.AI_NUMERICHOST}]

    async def close(self):
        pass


def test_a_public_name_never_leads_to_a_private_address(harvester, monkeypatch):
    """127.0.0.2 stands for the public internet, and 127.0.0.1 for the private network."""
    monkeypatch.setattr(
        "harvester.fetch.resolver.is_public", lambda address: address == "127.0.0.2"
    )
    names = {"lists.test": "127.0.0.2", "inner.test": "127.0.0.1"}
    monkeypatch.setattr("harvester.fetch.resolver.ThreadedResolver", lambda: StandIn(names))
    with Host("127.0.0.2") as public, Host(port=public.port) as private:
        url = Archive(public).fill(1, 1).url.replace("127.0.0.2", "lists.test")
        Archive(private).fill(1, 2)
        monkeypatch.setitem(scope._PORTS, "http", public.port)
        public.pages["/robots.txt"] = Answer(
            "", 302, {"Location": f"http://inner.test:{private.port}/robots.txt"}
        )
        with pytest.raises(SheafError, match="which is not followed"):
            harvester.harvest(url)
        del public.pages["/robots.txt"]
        assert harvester.harvest(url).added == 1
        harvester.close()
        harvester.open()
        names["lists.test"] = "127.0.0.1"
        assert "private address" in harvester.harvest("keepers").errors[0].reason
        assert private.log == []
        harvester.do(harvester.admin.change("keepers", {"address": url}))
        assert harvester.harvest("keepers").added == 1


def test_robots_txt_is_followed_to_that_of_a_public_host(harvester, archive, host, monkeypatch):
    """127.0.0.2 stands for the public internet, and the first host's port for port 80."""
    monkeypatch.setattr(
        "harvester.fetch.resolver.is_public", lambda address: address == "127.0.0.2"
    )
    monkeypatch.setitem(scope._PORTS, "http", host.port)
    with Host("127.0.0.2", port=host.port) as public, Host("127.0.0.2") as service:
        public.pages["/robots.txt"] = "User-agent: *\nDisallow: /"
        for target, outcome in (
            (f"{service.url}/robots.txt", "not followed"),
            (f"{public.url}/notes.txt", "not followed"),
            (f"{public.url}/robots.txt", "forbids"),
        ):
            host.pages["/robots.txt"] = Answer("", 301, {"Location": target})
            with pytest.raises(SheafError, match=outcome):
                harvester.harvest(archive.url)
    assert (public.paths, service.paths) == (["/robots.txt"], [])
