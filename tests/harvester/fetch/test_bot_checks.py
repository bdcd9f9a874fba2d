"""A bot check is named as one, for every kind of source, and is never retried or solved."""

import pytest

from harvester.fetch.bot_checks import bot_check_in
from harvester.fetch.downloader import USER_AGENT
from harvester.visit import FetchFailed, Page
from tests.conformance.kinds.feed import FeedSample
from tests.conformance.sample import samples
from tests.support.host import Answer

ANUBIS = (
    '<!doctype html><html lang="en"><head><title>Oh noes!</title>'
    '<script id="anubis_challenge" type="application/json">null</script></head></html>'
)
HUMAN = "<html><head><title>One moment</title></head><body>Are you human?</body></html>"
CHECKS = {
    "Anubis": Answer(ANUBIS),
    "Anubis with 403": Answer(ANUBIS, 403),
    "Anubis behind nginx": Answer("", 307, {"Location": "/.within.website/?redir=a"}),
    "older Anubis": Answer('<html><img src="/.within.website/x/cmd/anubis/static/img/a.webp">'),
    "go-away": Answer('<html><script src="/.well-known/.git.gammaspectra.live/a.mjs">', 418),
    "Cloudflare": Answer("", 403, {"cf-mitigated": "challenge"}),
    "AWS WAF": Answer("", 202, {"x-amzn-waf-action": "challenge"}),
    "Vercel": Answer("", 429, {"x-vercel-mitigated": "challenge"}),
    "DDoS-Guard": Answer('<html><link href="/.well-known/ddos-guard/js-challenge/a.css">', 403),
    "Fastly": Answer('<html><link href="/_fs-ch-1/assets/styles.css">'),
    "Imperva": Answer('<html><iframe id="main-iframe" src="/_Incapsula_Resource?a=1">'),
    "unknown": Answer(HUMAN),
    "unknown with 503": Answer(HUMAN, 503),
}


def is_named(reason):
    return "with a bot check" in reason and "admin can allow the user agent Sheaf" in reason


def deny(host, answer, spared=0):
    """Gives the requests that were denied."""
    denied, allowed = [], iter(range(spared))

    def fault(visit):
        if visit.path == "/robots.txt" or next(allowed, None) is not None:
            return None
        denied.append(visit)
        return answer

    host.fault = fault
    return denied


def filled(sample, host, folder):
    source = sample(host, folder)
    for month in (1, 2, 3):
        source.add(f"2015-0{month}-02T12:00")
    source.publish()
    return source


@pytest.mark.parametrize("check", CHECKS)
def test_at_recognition_and_in_a_run(harvester, host, tmp_path, check):
    source = filled(FeedSample, host, tmp_path)
    deny(host, CHECKS[check])
    with pytest.raises(FetchFailed) as refusal:
        harvester.task(source.address)
    assert is_named(str(refusal.value))

    host.fault = lambda visit: None
    task = harvester.task(source.address)
    denied = deny(host, CHECKS[check])
    result = harvester.harvest(task)
    assert result.status == "failed" and is_named(result.errors[0].reason)
    assert len(denied) == 1
    assert {visit.headers["User-Agent"] for visit in host.log} == {USER_AGENT}


@pytest.mark.parametrize(
    "sample", [one for one in samples() if not one.is_local], ids=lambda one: one.__name__
)
def test_every_kind_names_it_and_removes_nothing(harvester, host, tmp_path, sample):
    source = filled(sample, host, tmp_path)
    deny(host, Answer(ANUBIS))
    with pytest.raises(FetchFailed) as refusal:
        harvester.task(source.address, **source.fields)
    assert is_named(str(refusal.value))

    host.fault = lambda visit: None
    task = harvester.task(source.address, **source.fields)
    harvester.harvest(task)
    before = harvester.documents()
    for spared, status in enumerate((200, 403, 200, 503, 429)):
        denied = deny(host, Answer(ANUBIS, status), spared)
        result = harvester.full(task)
        if denied:
            assert result.status in ("partial", "failed"), spared
            assert is_named(result.errors[0].reason), (spared, result.errors)
        assert harvester.documents() == before


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, f"From a 1:00 2015\nSubject: Anubis\n\n{ANUBIS}"),
        (200, f"<?xml version='1.0'?><rss><![CDATA[{ANUBIS}]]></rss>"),
        (200, f"<html><pre>{ANUBIS.replace('<', '&lt;')}</pre></html>"),
        (200, '<html><img src="https://example.org/.within.website/x/cmd/anubis/a.webp">'),
        (200, "<html><title>Just a moment of your time</title>I am not a bot.</html>"),
        (200, '<html><script src="/_Incapsula_Resource?a=1"></script>A post</html>'),
        (403, "<html><title>Forbidden</title></html>"),
        (403, '<html><input type="password">I am not a robot</html>'),
        (503, "<html>Down for maintenance</html>"),
    ],
)
def test_what_is_no_bot_check(status, body):
    assert not bot_check_in(Page("http://example.org/", status, {}, body.encode()))
