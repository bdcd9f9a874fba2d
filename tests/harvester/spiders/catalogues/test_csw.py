import pytest

from harvester.spiders.catalogues import csw_partition
from harvester.spiders.catalogues.filters import conditions_in
from sheaf.errors import BadInput
from tests.harvester.spiders.catalogues.providers import (
    CswProvider,
    GeoNetworkCsw,
    GeoNetworkProvider,
    as_xml,
)
from tests.harvester.spiders.catalogues.servers import counts, titles


@pytest.fixture
def catalogue(host):
    catalogue = CswProvider(host)
    for number in range(12):
        catalogue.put(f"r{number:02}", f"2015-03-{number + 1:02}", title=f"Report {number}")
    return catalogue


@pytest.mark.parametrize(
    "next_record",
    [lambda following, _: following, lambda *_: 1, lambda *_: 0, lambda *_: 9999],
    ids=["past the end", "back at 1", "0 too early", "far ahead"],
)
def test_paging_does_not_trust_next_record(catalogue, harvester, next_record):
    catalogue.next_record = next_record
    assert counts(harvester.harvest(catalogue.url)) == ("complete", 12, 0, 0)


def test_an_absence_from_shifting_pages_is_confirmed_by_id(catalogue, harvester):
    harvester.harvest(catalogue.url)
    del catalogue.records["r00"]
    catalogue.order = lambda ids, start: ids if start == 1 else ids[::-1]
    result = harvester.full(catalogue.url)
    assert counts(result) == ("partial", 0, 0, 1)
    assert "pages shift" in result.errors[0].reason
    assert len(titles(harvester)) == 11
    catalogue.order = lambda ids, start: ids
    assert harvester.harvest(catalogue.url).errors == []


def test_a_server_that_ignores_the_position_is_not_followed_for_ever(catalogue, harvester):
    catalogue.order = lambda ids, start: [ids[0]] * 99
    assert counts(harvester.harvest(catalogue.url)) == ("partial", 1, 0, 0)


def test_a_record_that_arrives_with_an_old_date_is_found(catalogue, harvester):
    harvester.harvest(catalogue.url)
    catalogue.put("late", "2001-01-01")
    assert counts(harvester.harvest(catalogue.url)) == ("complete", 1, 0, 0)


def test_a_server_that_refuses_sorting_and_dates_is_read_whole(host, catalogue, harvester):
    refusal = as_xml('<ExceptionReport><Exception exceptionCode="Invalid"/></ExceptionReport>')
    host.fault = lambda visit: (b"SortBy" in visit.body or b"modified" in visit.body) and refusal
    assert harvester.harvest(catalogue.url).added == 12
    catalogue.put("r03", "2015-04-01", title="Revised")
    assert counts(harvester.harvest(catalogue.url)) == ("complete", 0, 1, 0)


def test_a_broken_record_keeps_its_last_good_copy(catalogue, harvester):
    harvester.harvest(catalogue.url)
    modified, record = catalogue.records["r03"]
    catalogue.records["r03"] = modified, record.replace("Report", "Salt <b>wind")
    result = harvester.full(catalogue.url)
    assert (counts(result), result.bad_format, result.unchanged) == (("partial", 0, 0, 0), 1, 11)


@pytest.fixture(params=[None, 20], ids=["4.2", "4.0 caps the count"])
def geonetwork(request, host, monkeypatch):
    """With a window of 30 for 15,000, and a cap of 20 for 10,000."""
    monkeypatch.setattr(csw_partition, "COUNT_CAP", 20)
    catalogue = GeoNetworkCsw(host, 30, request.param)
    for number in range(70):
        catalogue.put(f"r{number:02}", f"{1950 + number}-03-01T08:00:00")
    return catalogue


def test_a_catalogue_beyond_its_window_is_read_in_parts(host, geonetwork, harvester):
    task = harvester.task(geonetwork.url, settings={"page_size": 7})
    first = harvester.harvest(task)
    assert (counts(first), first.errors) == (("complete", 70, 0, 0), [])
    geonetwork.put("new", "2020-01-01T00:00:00")
    host.log.clear()
    assert counts(harvester.harvest(task)) == ("complete", 1, 0, 0)
    assert sum(b'maxRecords="7"' in visit.body for visit in host.log) == 1
    del geonetwork.records["r60"]
    assert counts(harvester.harvest(task)) == ("complete", 0, 0, 1)


def test_records_of_one_second_are_split_by_identifier(geonetwork, harvester):
    for id in ["x", "X", *(f"x:{kind}/{number}" for kind in "aA-" for number in range(15))]:
        geonetwork.put(id, "2016-07-08T09:10:11")
    result = harvester.harvest(geonetwork.url, settings={"page_size": 10})
    assert (counts(result), result.errors) == (("complete", 117, 0, 0), [])


def test_a_catalogue_that_cannot_be_split_is_partial(geonetwork, harvester):
    geonetwork.filters = False
    result = harvester.harvest(geonetwork.url, settings={"page_size": 10})
    assert counts(result) == ("partial", geonetwork.count_cap or 30, 0, 0)
    assert "--setting filter" in result.errors[0].reason
    assert result.requests < 15


def test_records_that_have_no_iso_form_come_as_dublin_core(geonetwork, harvester):
    geonetwork.only_dc = {"r03", *(f"r4{number}" for number in range(10))}
    task = harvester.task(geonetwork.url, settings={"page_size": 3})
    assert counts(harvester.harvest(task)) == ("complete", 70, 0, 0)
    as_dc = {one.title for one in harvester.documents().values() if one.extra["schema"] == "dc"}
    assert as_dc == geonetwork.only_dc
    assert counts(harvester.full(task)) == ("complete", 0, 0, 0)


def test_records_that_are_counted_but_never_sent_make_the_run_partial(host, harvester):
    catalogue = GeoNetworkCsw(host, 1000)
    for id in "abc":
        catalogue.put(id)
    catalogue.only_dc = {"b"}
    task = harvester.task(catalogue.url, settings={"schema": "iso"})
    result = harvester.harvest(task)
    assert counts(result) == ("partial", 2, 0, 0)
    assert "counts 3 records but sent 2" in result.errors[0].reason
    assert harvester.harvest(task).status == "partial"


def test_a_filter_stays_text_and_a_wrong_one_is_refused(catalogue, harvester):
    first, second = conditions_in("dc:title = 'Salt & <wind> AND ''rain''' and dc:type=dataset")
    assert "<ogc:Literal>Salt &amp; &lt;wind&gt; AND 'rain'</ogc:Literal>" in first
    assert "<ogc:Literal>dataset</ogc:Literal>" in second
    with pytest.raises(BadInput, match="comparisons joined by AND"):
        harvester.task(catalogue.url, kind="csw", settings={"filter": "a = 1 OR b = 2"})


@pytest.mark.parametrize("version", ["3.12.11", "4.4.5"])
def test_geonetwork_brings_its_categories(host, harvester, version):
    portal = GeoNetworkProvider(host, version)
    portal.put("a", categories=["maps", "datasets"])
    portal.put("b", categories=["maps"])
    task = harvester.task(f"{portal.url}/srv/eng/catalog.search#/home")
    harvester.harvest(task)
    portal.put("b", categories=["photo"])
    assert counts(harvester.harvest(task)) == ("complete", 0, 1, 0)
    assert {one.url: one.categories for one in harvester.documents().values()} == {
        f"{portal.url}/srv/api/records/a": ["datasets", "maps"],
        f"{portal.url}/srv/api/records/b": ["photo"],
    }


def test_a_geonetwork_search_that_timed_out_removes_nothing(host, harvester):
    portal = GeoNetworkProvider(host, "4.4.5")
    portal.put("a")
    portal.put("b")
    harvester.harvest(portal.url)
    del portal.records["a"]
    portal.timed_out = True
    assert counts(harvester.harvest(portal.url)) == ("failed", 0, 0, 0)
