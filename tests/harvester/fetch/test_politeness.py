"""What a host sees. Only lower bounds on time are asserted, which no load can break."""

import asyncio
import sqlite3
import ssl
import time
from contextlib import closing
from email.utils import formatdate
from itertools import pairwise
from types import SimpleNamespace

import pytest
import trustme

from harvester.fetch.gate import HostGate
from harvester.fetch.robots import MAX_BYTES, RobotsRules
from harvester.sync.results import RunOptions
from harvester.visit import KickBurst, Page, RequestPriority
from sheaf.errors import SheafError
from tests.support.archive import Archive
from tests.support.host import Answer, Host

PAGES = RunOptions(preview="never")


def gaps(host):
    return [later.time - earlier.time for earlier, later in pairwise(host.log)]


def test_one_request_a_second_by_default_even_across_processes(sheaf, archive, host):
    archive.fill(1, 1)
    sheaf.run("tasks", "add", archive.url)
    sheaf.run("harvest", "keepers")
    assert min(gaps(host)) > 0.99
    assert host.paths[0] == "/robots.txt"
    assert {visit.headers["User-Agent"].split("/")[0] for visit in host.log} == {"Sheaf"}


def test_two_tasks_share_one_step(harvester, host):
    names = [harvester.task(Archive(host, name).fill(2, 3).url, delay=0.05) for name in "ab"]
    runs = [harvester.do(harvester.admin.start(name, PAGES)) for name in names]
    assert [harvester.result(run.id).added for run in runs] == [6, 6]
    assert min(gaps(host)) > 0.048


def test_nothing_overrides_crawl_delay(harvester, archive, host):
    host.pages["/robots.txt"] = "User-agent: *\nCrawl-delay: 0.1\nDisallow: /"
    harvester.harvest(archive.fill(1, 2).url, ignore_robots=True)
    post = archive.post()
    archive.publish()
    assert harvester.kick("keepers", url=archive.url_of(post)).added == 1
    assert min(gaps(host)) > 0.098


def test_a_refusal_quotes_the_rule_and_names_the_override(harvester, archive, host):
    archive.fill(1, 1)
    host.pages["/robots.txt"] = "User-agent: *\nDisallow: /pipermail/ # all of them"
    with pytest.raises(SheafError, match=r"'Disallow: /pipermail/'.*--ignore-robots"):
        harvester.harvest(archive.url)
    assert set(host.paths) == {"/robots.txt"}
    assert harvester.harvest(archive.url, ignore_robots=True).added == 1


def test_a_forbidden_volume_is_counted_and_never_asked_for(harvester, archive, host):
    host.pages["/robots.txt"] = "User-agent: sheaf\nDisallow: /*/2015-February"
    result = harvester.harvest(archive.fill(3, 2).url)
    assert (result.status, result.added, result.unretrievable) == ("partial", 4, 1)
    assert not any("February" in path for path in host.paths)


@pytest.mark.parametrize(
    ("robots", "rule"),
    [
        ("User-agent: other\nDisallow: /a/b\n\nUser-agent: *\nDisallow: /a", "Disallow: /a"),
        ("User-agent: *\nDisallow: /\n\nUser-agent: SHEAF\nDisallow:", None),
        ("User-agent: *\nDisallow: /a\nAllow: /a/b", None),
        ("\ufeffuser-agent: *\r\nDisallow: /\r\ndisallow: /*.html$\r\n", "disallow: /*.html$"),
        ("<html>Not a robots file</html>", None),
    ],
)
def test_the_deciding_rule(robots, rule):
    assert RobotsRules(robots.encode()).rule_against("http://h/a/b.html") == rule


def test_a_rule_that_the_size_limit_cuts_is_left_out():
    start = b"User-agent: *\nDisallow: /\n".ljust(MAX_BYTES - len(b"Allow: /"), b"\n")
    assert not RobotsRules(start + b"Allow: /public/").allows("http://h/private/")


def test_an_unreachable_robots_txt_forbids_everything(harvester, archive, host):
    host.pages["/robots.txt"] = Answer("", 503)
    with pytest.raises(SheafError, match=r"robots\.txt answered 503"):
        harvester.harvest(archive.fill(1, 1).url, retries=1)
    assert set(host.paths) == {"/robots.txt"}


def test_a_redirected_robots_txt_holds(harvester, archive, host):
    host.pages["/robots.txt"] = Answer("", 301, {"Location": "/rules.txt"})
    host.pages["/rules.txt"] = "User-agent: *\nDisallow: /"
    with pytest.raises(SheafError, match="forbids"):
        harvester.harvest(archive.fill(1, 1).url)


@pytest.mark.parametrize(
    "target", ["{other}/robots.txt", "/admin/", "/rules.txt?do=this", "/robots.txt"]
)
def test_rules_behind_any_other_redirect_are_unknown(harvester, archive, host, target):
    with Host() as other:
        host.pages["/robots.txt"] = Answer("", 302, {"Location": target.format(other=other.url)})
        with pytest.raises(SheafError, match=r"redirects .* unknown.*--ignore-robots"):
            harvester.harvest(archive.fill(1, 1).url)
        assert set(host.paths) == {"/robots.txt"}
        assert harvester.harvest(archive.url, ignore_robots=True).added == 1
    assert other.log == []


def test_one_tasks_override_opens_nothing_for_another(harvester, host):
    harvester.task(Archive(host, "a").fill(1, 1).url, ignore_robots=True, retries=0)
    harvester.task(Archive(host, "b").fill(1, 1).url, retries=0)
    host.pages["/robots.txt"] = Answer("", 503)
    harvester.close()
    harvester.open()
    assert harvester.harvest("a").added == 1
    host.log.clear()
    harvester.kick("b", url=f"{host.url}/pipermail/b/")
    assert set(host.paths) == {"/robots.txt"}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_was_a_year_ahead_stops_nothing(
    harvester, archive, host, monkeypatch, restarts
):
    host.fault = lambda _: len(host.log) == 3 and Answer("", 429, {"Retry-After": "1"})
    with monkeypatch.context() as ahead:
        clock = SimpleNamespace(time=lambda: time.time() + 365 * 86400)
        ahead.setattr("harvester.fetch.gate.time", clock)
        harvester.harvest(archive.fill(1, 1).url, delay=0.01)
        archive.post()
        assert harvester.kick("keepers", url=archive.publish().url_of(archive.posts[-1])).added == 1
    if restarts:
        harvester.close()
        harvester.open()
    archive.post()
    assert harvester.harvest(archive.publish().url).added == 1


def test_times_that_no_host_can_have_caused_are_dropped(tmp_path):
    async def requests_left():
        burst = KickBurst(1)
        with closing(HostGate(tmp_path / "gate.db")) as gate:
            async with gate.host("http://lists.test/").turn(RequestPriority(burst=burst), 0.01):
                return burst.requests

    asyncio.run(requests_left())
    with closing(sqlite3.connect(tmp_path / "gate.db")) as database, database:
        database.execute("UPDATE hosts SET not_before = last + 3e7, spent_until = last + 3e7")
    assert asyncio.run(requests_left()) == 0


@pytest.mark.parametrize("spell", [lambda: "1", lambda: formatdate(time.time() + 3, usegmt=True)])
def test_retry_after_is_waited_out(harvester, archive, host, spell):
    host.fault = lambda _: len(host.log) == 3 and Answer("", 429, {"Retry-After": spell()})
    assert harvester.harvest(archive.fill(1, 1).url).status == "complete"
    assert gaps(host)[2] > 0.99


def test_a_long_retry_after_ends_the_run_and_outlasts_a_restart(harvester, archive, host):
    harvester.harvest(archive.fill(1, 1).url)
    host.fault = lambda _: Answer("", 503, {"Retry-After": "7200"})
    host.log.clear()
    for _ in range(2):
        assert "asked for a pause until" in harvester.harvest("keepers").errors[0].reason
        harvester.close()
        harvester.open()
    assert len(host.log) == 1


def test_errors_make_it_back_off(harvester, archive, host):
    host.fault = lambda _: 3 <= len(host.log) <= 5 and Answer("", 500)
    assert harvester.harvest(archive.fill(1, 1).url).status == "complete"
    assert all(gap > least for gap, least in zip(gaps(host)[2:5], (0.09, 0.19, 0.39), strict=True))


def test_a_last_modified_of_this_very_second_is_no_validator():
    then, now = formatdate(1000, usegmt=True), formatdate(1001, usegmt=True)
    assert Page("u", 200, {"last-modified": now, "date": now}).validators() == {}
    assert Page("u", 200, {"last-modified": then, "date": now}).validators() == {
        "If-Modified-Since": then
    }


def test_certificates_are_verified_and_the_error_names_the_setting(harvester, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Host(tls=context) as host:
        archive = Archive(host).fill(1, 1)
        with pytest.raises(SheafError, match="--ca-file"):
            harvester.harvest(archive.url)
        assert harvester.harvest(archive.url, ca_file=str(tmp_path / "ca.pem")).added == 1


def test_the_proxy_variables_are_honoured(sheaf, archive, host):
    archive.fill(1, 1)
    sheaf.environment |= {"http_proxy": host.url, "no_proxy": ""}
    assert sheaf.harvest("http://127.0.0.9:1/pipermail/keepers/")["added"] == 1
    assert {visit.headers["Host"] for visit in host.log} == {"127.0.0.9:1"}


def test_a_get_has_no_body(harvester, archive, host):
    harvester.harvest(archive.fill(1, 1).url)
    assert host.log and not any("Content-Length" in visit.headers for visit in host.log)


def test_the_proxys_password_goes_to_the_proxy(sheaf, archive, host):
    archive.fill(1, 1)
    sheaf.environment |= {"http_proxy": host.url.replace("://", "://a:b@"), "no_proxy": ""}
    assert sheaf.harvest(archive.url)["added"] == 1
    assert {visit.headers["Proxy-Authorization"] for visit in host.log} == {"Basic YTpi"}
