import json
import re
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

import pytest

from harvester.spiders.catalogues import oai_list
from harvester.sync.results import RunOptions
from harvester.visit import Disallowed
from tests.harvester.spiders.catalogues.providers import (
    OaiProvider,
    ProvidedRecord,
    oai_error,
    oai_page,
)
from tests.harvester.spiders.catalogues.records import oai_dc
from tests.harvester.spiders.catalogues.servers import counts, titles
from tests.support.host import Answer
from tests.support.needs import unpack_corpus


@pytest.fixture
def repository(host):
    repository = OaiProvider(host)
    for number in range(12):
        repository.put(number)
    return repository


def on_token(host, start, answer, times=10**6):
    """Answer in place of the page of records that begins at `start`."""
    left = iter(range(times))

    def fault(visit):
        is_due = visit.query.get("resumptionToken", "").startswith(f"{start}+")
        if is_due and visit.query["verb"] == "ListRecords" and next(left, None) is not None:
            return answer(visit) if callable(answer) else answer
        return None

    host.fault = fault


def test_every_recorded_provider_is_accounted_for(host, harvester, tmp_path):
    unpack_corpus("oai-responses", tmp_path)
    providers = defaultdict(dict)
    for recorded in json.loads((tmp_path / "responses/manifest.json").read_text()):
        if recorded["status"] == 200:
            token = dict(parse_qsl(urlsplit(recorded["uri"]).query)).get("resumptionToken")
            providers[recorded["file"].split("/")[1]][token] = (
                tmp_path / recorded["file"]
            ).read_bytes()
    added, deleted, unknown = {}, 0, 0
    for name, pages in providers.items():
        host.pages[f"/{name}/oai"] = lambda visit, pages=pages: (
            pages.get(visit.query.get("resumptionToken")) or oai_error("badResumptionToken")
        )
        harvester.task(f"{host.url}/{name}/oai", name=name, kind="oai-pmh")
    runs = [harvester.do(harvester.admin.start(name, RunOptions())) for name in providers]
    for run, (name, pages) in zip(runs, providers.items(), strict=True):
        result = harvester.result(run.id)
        headers = re.findall(rb"<(?:\w+:)?header\b([^>]*)>", b"".join(pages.values()))
        gone = sum(b"deleted" in attributes for attributes in headers)
        gone += b"".join(pages.values()).count(b">Item is not available<")
        # No mapping fits ncar's only record, and some send fewer records than they announce.
        is_short = any("announced" in one.reason for one in result.errors)
        status = "partial" if name == "ncar" or is_short else "complete"
        assert result.status == status, (name, result.errors)
        assert result.added + result.unknown_schema + gone == len(headers), (name, result.errors)
        added[name], deleted, unknown = (
            result.added,
            deleted + gone,
            unknown + result.unknown_schema,
        )
    assert (len(added), added["udel"], added["pcurio"], deleted, unknown) == (96, 1578, 5, 152, 1)
    assert harvester.status().documents == sum(added.values())


@pytest.mark.parametrize(
    ("has_seconds", "since"), [(True, "2015-01-12T00:00:01Z"), (False, "2015-01-13")]
)
def test_the_next_run_starts_after_the_newest_datestamp(
    host, repository, harvester, has_seconds, since
):
    repository.has_seconds = has_seconds
    on_token(host, 5, lambda _: setattr(repository, "now", "2015-06-09T00:00:00Z"))
    harvester.harvest(repository.url)
    repository.put(2, "2015-06-01T12:00:00Z", title="Changed meanwhile")
    repository.entries["oai:example.org:3"] = ProvidedRecord("2015-06-02T00:00:00Z", None)
    host.log.clear()
    assert counts(harvester.harvest(repository.url)) == ("complete", 0, 1, 1)
    assert [query["from"] for query in repository.asked("ListRecords")] == [since]


@pytest.mark.parametrize("has_seconds", [True, False])
def test_a_nightly_index_that_keeps_the_earlier_times(repository, harvester, has_seconds):
    """DSpace's `oai import` takes what changed after the newest item that it has."""
    repository.has_seconds = has_seconds
    harvester.harvest(repository.url)
    for day in (2, 3, 4, 5):
        repository.now = f"2015-06-0{day}T23:00:00Z"
        assert counts(harvester.harvest(repository.url)) == ("complete", 0, 0, 0)
    repository.put(20, "2015-06-02T09:00:00Z")
    repository.entries["oai:example.org:3"] = ProvidedRecord("2015-06-03T09:00:00Z", None)
    assert counts(harvester.harvest(repository.url)) == ("complete", 1, 0, 1)
    # The import commits in batches, in no order of time.
    repository.put(21, "2015-06-02T08:00:00Z")
    assert counts(harvester.harvest(repository.url)) == ("complete", 1, 0, 0)
    harvester.harvest(repository.url)
    assert repository.asked("ListRecords")[-1]["from"] > "2015-06-03T09:00:00Z"


def test_a_datestamp_in_the_future_hides_nothing(repository, harvester):
    repository.put(20, "2999-01-01T00:00:00Z")
    for _ in range(3):
        harvester.harvest(repository.url)
    repository.put(21, repository.now)
    assert counts(harvester.harvest(repository.url)) == ("complete", 1, 0, 0)


@pytest.mark.parametrize("status", [422, 400, 404])
def test_an_error_that_comes_with_an_http_status(host, repository, harvester, status):
    """Invenio sends every error of the protocol with a 422."""

    def answer(visit):
        page = repository.answer(visit)
        return Answer(page.body, status) if "<error" in page.body else page

    host.pages["/oai"] = answer
    repository.put(0, sets=("quiet",))
    repository.put(1, sets=("busy",))
    task = harvester.task(repository.url, settings={"set": "empty,quiet,busy"})
    assert counts(harvester.harvest(task)) == ("complete", 2, 0, 0)
    assert counts(harvester.harvest(task)) == ("complete", 0, 0, 0)
    repository.put(2, repository.now, sets=("busy",))
    assert counts(harvester.harvest(task)) == ("complete", 1, 0, 0)
    host.pages["/oai"] = Answer("<html>No.</html>", status)
    assert f"answered {status}" in harvester.harvest(task).errors[0].reason


def test_a_list_that_ends_short_of_its_size_is_made_up_by_identifier(host, repository, harvester):
    def short(visit):
        return repository.answer(visit).body.replace("10+++", "")

    host.fault = lambda visit: (
        Answer("<html>Oops</html>")
        if visit.query.get("identifier") == "oai:example.org:11"
        else visit.query.get("verb") == "ListRecords" and short(visit)
    )
    result = harvester.harvest(repository.url)
    assert counts(result) == ("partial", 11, 0, 0)
    assert [problem.url[-2:] for problem in result.errors] == ["11"]
    on_token(host, 5, short)
    assert counts(harvester.harvest(repository.url)) == ("complete", 1, 0, 0)


@pytest.mark.parametrize("place", ["{notice}{page}", "{page}\n{notice}", "{head}?>{notice}{rest}"])
@pytest.mark.parametrize(
    "notice",
    [
        "Deprecated: each() & co in /srv/oai.php on line 3\n",
        "<br />\n<b>Warning</b>:  Undefined array key in <b>/srv/oai.php</b><br />\n" * 90,
        "<font size='1'><table class='xdebug-error'><tr><th><a href=x>Notice</a></table></font>",
    ],
    ids=["text", "long", "xdebug"],
)
def test_php_notices_around_a_whole_answer(host, repository, harvester, place, notice):
    def answer(visit):
        page = repository.answer(visit).body
        head, _, rest = page.partition("?>")
        return place.format(notice=notice, page=page, head=head, rest=rest)

    host.pages["/oai"] = answer
    result = harvester.harvest(repository.url)
    assert (counts(result), result.errors) == (("complete", 12, 0, 0), [])


def test_a_notice_in_place_of_a_record_withdraws_it(repository, harvester):
    harvester.harvest(repository.url)
    repository.entries["oai:example.org:1"].metadata = oai_dc(status="Item is not available")
    repository.entries["oai:example.org:2"].metadata = oai_dc(title="")
    repository.put(20, title="", status="Item is not available")
    result = harvester.full(repository.url)
    assert (result.added, result.updated, result.removed, result.ignored) == (0, 0, 1, 1)
    assert "Report 1" not in titles(harvester)


def test_a_wrong_size_alone_is_no_fault(host, repository, harvester):
    host.pages["/oai"] = lambda visit: repository.answer(visit).body.replace('"12"', '"99"')
    result = harvester.harvest(repository.url)
    assert (counts(result), result.errors) == (("complete", 12, 0, 0), [])


def test_a_server_that_claims_seconds_but_takes_days(repository, harvester):
    harvester.harvest(repository.url)
    repository.has_seconds = False
    repository.put(20, "2015-06-02T00:00:00Z")
    assert counts(harvester.harvest(repository.url)) == ("complete", 1, 0, 0)


def test_a_full_run_removes_only_what_the_server_no_longer_has(repository, harvester):
    harvester.harvest(repository.url)
    del repository.entries["oai:example.org:1"]
    repository.unlisted.add("oai:example.org:2")
    assert counts(harvester.harvest(repository.url)) == ("complete", 0, 0, 0)
    assert counts(harvester.full(repository.url)) == ("complete", 0, 0, 1)
    assert "Report 2" in titles(harvester)


def test_sets_come_from_the_settings_or_the_url(repository, harvester):
    for number, sets in enumerate([("maps",), ("maps", "tides"), ("tides",), ("wind",)]):
        repository.put(number, sets=sets)
    assert harvester.harvest(repository.url, settings={"set": "maps, tides"}).added == 3
    assert harvester.harvest(f"{repository.url}?verb=ListRecords&set=wind").added == 1


def test_a_prefix_that_the_server_lacks_is_named(repository, harvester):
    result = harvester.harvest(repository.url, settings={"prefix": "mods"})
    assert result.status == "failed"
    assert "cannotDisseminateFormat" in result.errors[0].reason


def test_one_bad_record_costs_one_record(host, repository, harvester):
    harvester.harvest(repository.url)
    repository.put(0, title="Marés\x0b e ventos")
    repository.entries["oai:example.org:1"].metadata = "<dc><title>Salt & <b>wind</title></dc>"
    repository.entries["oai:example.org:2"].metadata = '<DIF xmlns="urn:example:dif"/>'
    repository.entries["oai:example.org:3"].metadata = ""
    repository.put(4, title="LATIN")
    host.fault = lambda visit: (
        visit.path == "/oai"
        and repository.answer(visit).body.encode().replace(b"LATIN", b"Caf\xe9")
    )
    result = harvester.full(repository.url)
    assert counts(result) == ("partial", 0, 2, 0)
    assert (result.bad_format, result.unknown_schema, result.ignored, result.total) == (1, 1, 1, 12)
    assert {"Marés e ventos", "Café", "Report 1", "Report 2", "Report 3"} < set(titles(harvester))
    assert sorted(problem.url[-1] for problem in result.errors) == ["1", "2", "3"]


@pytest.mark.parametrize(
    "fault", ["noRecordsMatch", "loop", "fresh tokens", "cut", "cut after a record"]
)
def test_a_false_end_removes_nothing(host, repository, harvester, monkeypatch, fault):
    monkeypatch.setattr(oai_list, "MAX_IDLE_PAGES", 5)
    harvester.harvest(repository.url)

    def answer(visit):
        body = repository.answer(visit).body
        return {
            "noRecordsMatch": oai_error("noRecordsMatch"),
            "loop": body.replace(">10+", ">5+"),
            "fresh tokens": body.replace(">10++", f">5++{len(host.log):04}"),
            "cut": body[:-200],
            "cut after a record": body.rpartition("<record>")[0],
        }[fault]

    on_token(host, 5, answer)
    result = harvester.full(repository.url)
    # Since noRecordsMatch came too early, the rest is asked for by date.
    status = "complete" if fault == "noRecordsMatch" else "partial"
    assert (result.status, result.removed, result.held) == (status, 0, 0)
    assert not repository.asked("GetRecord")
    host.fault = lambda visit: None
    assert counts(harvester.harvest(repository.url)) == ("complete", 0, 0, 0)


def test_no_records_at_all_removes_nothing(repository, harvester):
    harvester.harvest(repository.url)
    repository.entries.clear()
    assert counts(harvester.full(repository.url)) == ("complete", 0, 0, 0)


def test_an_empty_page_with_a_token_is_followed(host, repository, harvester):
    empty = "<ListRecords><resumptionToken>05+++</resumptionToken></ListRecords>"
    on_token(host, 5, oai_page(empty))
    assert counts(harvester.harvest(repository.url)) == ("complete", 12, 0, 0)


def test_a_token_that_is_already_percent_encoded(host, repository, harvester):
    def fault(visit):
        if "%" in visit.query.get("resumptionToken", ""):
            return oai_error("badResumptionToken")
        return visit.path == "/oai" and repository.answer(visit).body.replace("+++", "%2B%2B%2B")

    host.fault = fault
    assert counts(harvester.harvest(repository.url)) == ("complete", 12, 0, 0)


def test_an_expired_token_resumes_from_what_is_covered(host, repository, harvester):
    on_token(host, 10, oai_error("badResumptionToken"))
    assert counts(harvester.harvest(repository.url)) == ("complete", 12, 0, 0)
    assert repository.asked("ListRecords")[-1]["from"] == "2015-01-10T00:00:00Z"


def test_an_expired_token_loses_nothing_when_only_the_first_pages_are_in_order(
    host, repository, harvester
):
    repository.put(11, "2014-01-01T00:00:00Z")
    on_token(host, 10, oai_error("badResumptionToken"), times=1)
    assert counts(harvester.harvest(repository.url)) == ("complete", 12, 0, 0)


def test_a_server_whose_tokens_never_work_is_read_by_date(host, repository, harvester):
    host.fault = lambda visit: "resumptionToken" in visit.query and oai_error("badResumptionToken")
    assert counts(harvester.harvest(repository.url)) == ("complete", 12, 0, 0)


def test_the_next_run_goes_on_at_the_page_that_failed(host, repository, harvester):
    on_token(host, 10, Answer("<html>Busy</html>"), times=1)
    assert counts(harvester.harvest(repository.url)) == ("partial", 10, 0, 0)
    host.log.clear()
    assert counts(harvester.harvest(repository.url)) == ("complete", 2, 0, 0)
    assert len(repository.asked("ListRecords")) == 1


def test_disallow_does_not_apply_to_a_named_endpoint_but_to_any_other_page(
    host, repository, harvester
):
    host.pages["/robots.txt"] = "User-agent: *\nDisallow: /\n"
    assert harvester.harvest(repository.url).added == 12
    odd = OaiProvider(host, "/export.php")
    odd.put(1)
    for url in (odd.url, f"{host.url}/lists/oai-implementers/"):
        host.log.clear()
        with pytest.raises(Disallowed):
            harvester.harvest(url)
        assert host.paths == ["/robots.txt"]


def test_an_endpoint_is_recognised_by_its_answer(host, harvester):
    odd = OaiProvider(host, "/export.php")
    odd.put(1)
    assert harvester.harvest(odd.url).added == 1
