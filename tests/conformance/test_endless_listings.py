"""Each kind that pages meets a source that never ends, with new items or with none."""

import json
from itertools import count

import pytest

from harvester import listing_limit
from harvester.sync.results import RunOptions
from tests.conformance.kinds import (
    catalogues,
    discourse,
    feed,
    folders,
    hyperkitty,
    indexed,
    irc,
    mailboxes,
)
from tests.harvester.spiders.catalogues import providers
from tests.harvester.spiders.catalogues.records import iso, oai_dc
from tests.support.archive import Archive
from tests.support.host import Answer, Host

# Each function answers a request with page `n` of a listing, which holds these new names.


def oai_pmh(visit, n, names):
    records = "".join(
        f"<record><header><identifier>{name}</identifier></header>"
        f"<metadata>{oai_dc(title=name)}</metadata></record>"
        for name in names
    )
    token = f"<resumptionToken>t{n}</resumptionToken>"
    return visit.query["verb"] == "ListRecords" and providers.oai_page(
        f"<ListRecords>{records}{token}</ListRecords>"
    )


def csw(visit, n, names):
    return visit.method == "POST" and (
        "<GetRecordsResponse>"
        f'<SearchResults numberOfRecordsMatched="{10**15}" nextRecord="{n + 2}">'
        f"{''.join(map(iso, names))}</SearchResults></GetRecordsResponse>"
    )


def geonetwork(visit, n, names):
    hits = [{"_id": name, "sort": [name]} for name in names]
    answer = {"hits": {"total": {"value": 10**15}, "hits": hits}}
    return visit.method == "POST" and json.dumps(answer)


def rss(visit, n, names):
    items = "".join(f"<item><guid>{name}</guid></item>" for name in names)
    return f'<rss><channel><link rel="next" href="?from={n}"/>{items}</channel></rss>'


def hyperkitty_api(visit, n, names):
    emails = [{"message_id": one, "message_id_hash": one, "date": ""} for one in names or ["same"]]
    return "/emails/" in visit.path and json.dumps({"count": 10**15, "results": emails})


def hyperkitty_hosts(visit, n, names):
    lists = "".join(f'<a href="list/{name}@example.org/">a</a>' for name in names)
    following = int(visit.query.get("page", 1)) + 1
    return f'<html>hyperkitty/<a href="list/a@example.org/"></a>{lists}<a href="?page={following}">'


def index_pages(page):
    def answer(visit, n, names):
        links = "".join(f'<a href="{page}{name[1:]:0>5}.html">a</a>' for name in names)
        is_index = visit.path.rpartition("/")[2].startswith(("mail", "date"))
        return is_index and f'<html>{links}<a href="date{n + 1}.html">more</a></html>'

    return answer


def folders_of(suffix, describe=providers.apache_listing):
    def answer(visit, n, names):
        # A folder fans out, and so stays clear of the limit on depth.
        inner = dict.fromkeys(f"{n}-{one}/" for one in range(30) if visit.path.count("/") < 7)
        files = {name + suffix: "x" for name in names}
        return visit.path.endswith("/") and describe(visit.path, inner | files)

    return answer


KINDS = {
    catalogues.OaiPmhSample: oai_pmh,
    catalogues.CswSample: csw,
    catalogues.GeoNetwork4Sample: geonetwork,
    feed.FeedSample: rss,
    hyperkitty.HyperKittySample: hyperkitty_api,
    hyperkitty.HyperKittyWithoutExportSample: hyperkitty_api,
    indexed.MHonArcSample: index_pages("msg"),
    indexed.HypermailSample: index_pages(""),
    folders.WebFolderSample: folders_of(".md"),
    folders.WebDavSample: folders_of(".md", providers.dav_listing),
    mailboxes.MboxesByUrlSample: folders_of(".mbox"),
    mailboxes.MessagesByUrlSample: folders_of(".eml"),
    irc.Irclog2htmlSample: folders_of(".log"),
}


def make_endless(host, answer, each):
    pages = count()

    def fault(visit):
        if visit.path == "/robots.txt":
            return Answer("", 404)
        n = next(pages)
        return answer(visit, n, [f"n{1000 + n * each + one}" for one in range(each)])

    host.fault = fault
    host.log.clear()


@pytest.mark.parametrize(
    ("limit", "value", "each"),
    [("MAX_IDLE_REQUESTS", 10, 0), ("MAX_NAMES", 150, 10), ("MAX_REQUESTS", 15, 1)],
    ids=["nothing new", "many new", "few new"],
)
@pytest.mark.parametrize("sample", KINDS, ids=lambda one: one.__name__)
def test_it_ends_is_counted_and_removes_nothing(
    host, harvester, tmp_path, monkeypatch, sample, limit, value, each
):
    source = sample(host, tmp_path)
    for day in range(1, 8):
        source.add(f"2015-01-0{day}T12:00")
    source.publish()
    task = harvester.task(source.address, retries=0)
    assert harvester.harvest(task).added == 7
    before = harvester.documents()

    monkeypatch.setattr(listing_limit, limit, value)
    make_endless(host, KINDS[sample], each)
    result = harvester.full(task)
    assert result.status in ("partial", "failed") and (result.removed, result.held) == (0, 0)
    assert any("given up" in one.reason or "counts" in one.reason for one in result.errors)
    assert len(host.log) < 250
    assert before.items() <= harvester.documents().items()


def test_an_endless_list_of_lists_ends(host, harvester, monkeypatch):
    monkeypatch.setattr(listing_limit, "MAX_IDLE_REQUESTS", 10)
    make_endless(host, hyperkitty_hosts, 0)
    result = harvester.harvest(f"{host.url}/archives/")
    assert result.status == "failed" and "no new item" in result.errors[0].reason


@pytest.mark.parametrize(("shows_the_rest", "status"), [(True, "complete"), (False, "partial")])
def test_a_forum_whose_newest_id_is_far_off(
    host, harvester, tmp_path, monkeypatch, shows_the_rest, status
):
    monkeypatch.setattr(listing_limit, "MAX_IDLE_REQUESTS", 20)
    source = (discourse.DiscourseSample if shows_the_rest else discourse.OlderDiscourseSample)(
        host, tmp_path
    )
    source.id_step = 500_000
    source.add("2015-01-01T12:00")
    source.add("2015-01-02T12:00")
    source.publish()
    result = harvester.harvest(source.address)
    assert (result.status, result.added) == (status, 1 + shows_the_rest)
    assert len(host.log) < 40


def test_a_long_name_counts_as_several(monkeypatch):
    monkeypatch.setattr(listing_limit, "MAX_NAMES", 100)
    one = listing_limit.ListingLimit()
    one.meet("x" * 30_000)
    assert "over 100 items" in one.objection("")


def test_reading_what_was_listed_is_not_idle(host, harvester, tmp_path, monkeypatch):
    monkeypatch.setattr(listing_limit, "MAX_IDLE_REQUESTS", 5)
    source = folders.WebFolderSample(host, tmp_path)
    for year in range(2000, 2020):
        source.add(f"{year}-01-01T12:00")
    source.publish()
    result = harvester.harvest(source.address)
    assert (result.status, result.added) == ("complete", 20)


def test_an_endless_listing_delays_no_other_task(harvester, host):
    with Host() as other:
        make_endless(other, rss, 1)
        endless = harvester.do(
            harvester.admin.start(harvester.task(f"{other.url}/feed"), RunOptions())
        )
        assert harvester.harvest(Archive(host).fill(1, 3).url).added == 3
        assert harvester.do(harvester.admin.result(endless.id)).status == "running"
