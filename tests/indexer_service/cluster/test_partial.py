"""Indexers without Kafka, each with documents of its own."""

import asyncio
import csv
import io

import pytest
import zeep
from pyarrow import parquet

from indexer_service.cluster import soap_envelope
from indexer_service.cluster.client import ClusterIndex
from indexer_service.cluster.directory import IndexDirectory
from indexer_service.cluster.merging import merge
from indexer_service.search.model import FacetBucket, SearchHit, SearchRequest, SearchResults
from rendezvous_service.client import RendezvousClient
from sheaf.document import id_of_url
from sheaf.errors import Unavailable
from tests.indexer_service.cluster.rig import ClusterRig
from tests.indexer_service.cluster.stranger import stranger
from tests.support.archive import Archive
from tests.support.command import TOKEN


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with ClusterRig(tmp_path_factory.mktemp("partial")) as rig:
        url = rig.start_rendezvous("--lease", 600, "--no-auth").url
        rig.rest = rig.start("indexer", "--no-auth")
        rig.soap = rig.start("indexer", "--no-auth", "--contact-type", "soap", "--rendezvous", url)
        rig.await_listed(rig.rest, rig.soap)
        yield rig


def test_a_removal_on_any_removes_from_all(rig):
    soap = zeep.Client(f"{rig.soap.url}/indexer?wsdl").service
    document = {"url": "http://example.org/1", "keywords": ["roaming"]}
    id = id_of_url(document["url"])
    path = f"/v1/indexador/{id}"

    def by_rest():
        return {204: True, 404: False}[rig.rest.anonymous.delete(path).status_code]

    for remove in (by_rest, lambda: soap.remover(id)):
        for holders in ([rig.rest], [rig.soap], [rig.rest, rig.soap]):
            for holder in holders:
                assert holder.anonymous.post(path, json=document).status_code == 204
            assert remove() is True
            assert rig.rest.find("roaming") == rig.soap.find("roaming") == []
            assert remove() is False


def test_a_search_covers_every_index_and_a_source_stays_in_one(rig, archive):
    rig.rest.add({"url": "http://example.org/a", "text": "lantern", "date": "2001-01-01"})
    rig.soap.add({"url": "http://example.org/b", "text": "lantern", "date": "2002-01-01"})
    archive.fill(months=1, each=3)
    assert rig.client.harvest(archive.url)["added"] == 3
    archive.post()
    assert rig.client.harvest(archive.publish().url)["added"] == 1
    assert sorted(one.total("lantern") for one in (rig.rest, rig.soap)) == [1, 5]
    found = rig.client.json("search", "lantern")
    assert found["total"] == len({hit["url"] for hit in found["hits"]}) == 6

    async def exported():
        async with IndexDirectory(RendezvousClient(TOKEN, rig.rendezvous.url)) as directory:
            index = ClusterIndex(directory)
            table = b"".join([chunk async for chunk in index.download("", "csv")])
            columns = b"".join([chunk async for chunk in index.download("", "parquet")])
            return [one.url async for one in index.export("")], table.decode("utf-8-sig"), columns

    urls, table, columns = asyncio.run(exported())
    assert parquet.read_table(io.BytesIO(columns))["url"].to_pylist() == urls
    assert rig.client.json("count", "lantern", "--by", "source")["total"] == 6
    assert [row["url"] for row in csv.DictReader(io.StringIO(table))] == urls
    assert len(urls) == 6


def test_a_source_is_unknown_only_if_no_index_has_it(rig):
    rig.soap.add({"url": "http://example.org/s", "text": "sextant", "source": "pilots"})
    assert "hints" not in rig.client.json("search", "source:pilots")
    assert rig.client.json("search", "sextnat source:pilots")["suggestion"] == (
        "sextant source:pilots"
    )
    assert "did you mean source:pilots?" in rig.client.run("search", "source:pilost").stderr


def test_a_facet_counts_a_value_where_it_does_not_lead_too(rig):
    def notes(author, count):
        return [{"url": f"{author}/{n}", "text": "tide", "author": author} for n in range(count)]

    rig.rest.add(*notes("Pier", 5))
    rig.soap.add(*notes("Pier", 6)[5:], *(one for n in range(10) for one in notes(f"Dock {n}", 2)))
    authors = rig.client.json("search", "tide", "--facets")["facets"]["author"]
    assert (authors[0]["value"], authors[0]["count"], len(authors)) == ("Pier", 6, 10)


def test_a_scheduler_finds_the_indexers_by_itself(rig, host):
    archive = Archive(host, "pilots")
    archive.post("The buoy has drifted.")
    scheduler = rig.start("scheduler").wait()
    assert scheduler.sheaf.harvest(archive.publish().url)["status"] == "complete"
    assert rig.rest.find("buoy") + rig.soap.find("buoy") == [*archive.urls]
    views = scheduler.owner.get("/v1/replicas").json()
    assert {view["url"] for view in views if not view["error"]} == {rig.rest.url, rig.soap.url}
    scheduler.kill()


@pytest.mark.parametrize("kind", ["rest", "soap"])
def test_a_removal_reaches_an_indexer_of_another_make(rig, kind):
    def answer(method, path, body):
        if method == "GET":
            return 404, b""
        # Like any partial indexer, it asks the others in turn.
        assert rig.rest.anonymous.delete("/v1/indexador/a%2Fb").status_code == 404
        if kind == "rest":
            return 204 if path == "/v1/indexador/a%2Fb" else 404, b""
        held = soap_envelope.text_of(soap_envelope.content(body)) == "a/b"
        return 200, soap_envelope.message(
            "urn:other", "removerResponse", "return", [str(held).lower()]
        )

    with stranger(answer) as other:
        url = other.url + ("/indexer" if kind == "soap" else "")
        contact = {"url": url, "attributes": {"type": kind}}
        assert rig.rendezvous.anonymous.post("/v1/contactos/other", json=contact).status_code == 204
        status = rig.rest.owner.delete("/v1/indexador/a%2Fb").status_code
        rig.rendezvous.anonymous.delete("/v1/contactos/other")
    assert status == 204
    assert TOKEN not in "".join(other.heard)


def test_what_cannot_be_asked_is_reported(rig):
    assert rig.rest.anonymous.delete("/v1/indexador/absent").status_code == 404
    rig.rendezvous.kill()
    assert rig.rest.anonymous.delete("/v1/indexador/absent").status_code == 503
    rig.soap.add({"id": "far", "url": "u"})
    assert rig.rest.anonymous.delete("/v1/indexador/far").status_code == 204
    rig.rendezvous.start()
    rig.await_listed(rig.rest, rig.soap)
    rig.soap.kill()
    refusal = rig.rest.anonymous.delete("/v1/indexador/absent")
    assert refusal.status_code == 503
    assert rig.soap.url in refusal.json()["detail"]
    with pytest.raises(zeep.exceptions.Fault, match=rig.soap.url):
        zeep.Client(f"{rig.rest.url}/indexer?wsdl").service.remover("absent")
    assert rig.soap.url in rig.client.run("search", "anything", status=1).stderr


def results(*hits, **more):
    common = {"url": "", "title": "", "author": "", "source": ""}
    found = [SearchHit(id=id, score=score, date=date, **common) for id, score, date in hits]
    return SearchResults(total=len(found), hits=found, **more)


@pytest.mark.parametrize(
    ("sort", "ids"), [("relevance", "dbca"), ("newest", "cabd"), ("oldest", "bacd")]
)
def test_hits_are_merged_in_the_order_asked_for(sort, ids):
    one = results(("a", 1, "2002"), ("b", 3, "2001"))
    other = results(("c", 1, "2003"), ("d", 4, None), ("a", 1, "2002"))
    merged = merge(SearchRequest(sort=sort, offset=1), [one, other])
    assert (merged.total, "".join(hit.id for hit in merged.hits)) == (4, ids[1:])


def test_counts_are_summed():
    years, months = (
        [FacetBucket("2001", 2, "date:2001")],
        [FacetBucket("2001-05", 3, "date:2001-05")],
    )
    parts = [results(histogram=one, facets={"year": years}) for one in (months, years)]
    merged = merge(SearchRequest(), parts)
    assert merged.histogram == [FacetBucket("2001", 5, "date:2001")]
    assert merged.facets == {"year": [FacetBucket("2001", 4, "date:2001")]}


def test_an_absent_index_is_missed_until_it_returns_or_is_retired(tmp_path, archive):
    with ClusterRig(tmp_path) as rig:
        rig.start_rendezvous("--lease", 1)
        stays, leaves, empty = (rig.start("indexer") for _ in range(3))
        rig.await_listed(stays, leaves, empty)
        leaves.add({"id": "far", "url": "u", "text": "lantern", "author": "North Station"})
        advice = f"--retire {leaves.url}"
        rig.client.harvest(archive.fill(1, 1).url, "--server", stays.url)

        async def holding(source):
            async with IndexDirectory(RendezvousClient(TOKEN, rig.rendezvous.url)) as directory:
                return (await ClusterIndex(directory).source_status(source)).documents

        def is_missed():
            refusal = stays.owner.delete("/v1/indexador/unknown")
            return refusal.status_code == 503 and advice in refusal.text

        leaves.kill()
        empty.process.terminate()
        empty.process.wait(30)
        rig.await_listed(stays)
        assert is_missed()
        for command in (
            ["search", "lantern"],
            ["forget", "--author", "North Station", "--dry-run"],
        ):
            assert advice in rig.client.run(*command, status=1).stderr
        assert asyncio.run(holding("keepers")) == 1
        with pytest.raises(Unavailable, match=advice):
            asyncio.run(holding("new"))
        leaves.start()
        rig.await_listed(stays, leaves)
        assert stays.owner.delete("/v1/indexador/unknown").status_code == 404

        leaves.process.terminate()
        leaves.process.wait(30)
        rig.rendezvous.kill()
        rig.rendezvous.start()
        rig.await_listed(stays)
        views = rig.client.json("replicas", status=1)
        assert {view["url"] for view in views if view["error"]} == {leaves.url}
        assert is_missed()
        rig.client.run("replicas", "--retire", leaves.url)
        assert stays.owner.delete("/v1/indexador/unknown").status_code == 404
