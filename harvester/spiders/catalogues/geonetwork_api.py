"""The search services of GeoNetwork 3 (Lucene) and 4 (Elasticsearch)."""

from dataclasses import dataclass
from typing import Any

import msgspec

from harvester.links import json_in, not_a
from harvester.records import xml
from harvester.spider import Rejected
from harvester.spiders.catalogues.endpoint import with_query
from harvester.visit import Page, Request

PAGE_SIZE = 100
"""The default limit of version 3. Version 4 is asked for ten times as many."""
ANSWER = "a whole GeoNetwork answer"
JSON = {"Accept": "application/json"}


@dataclass
class GeoNetworkHit:
    uuid: str
    changed: str
    categories: list[str]


@dataclass
class GeoNetworkHits:
    total: int
    hits: list[GeoNetworkHit]
    after: list[Any] | None = None
    """The cursor for the next page. Version 4 refuses offsets past its result window."""


class _ElasticFields(msgspec.Struct, rename="camel"):
    uuid: str = ""
    change_date: str = ""
    date_stamp: Any = ""
    cat: str | list[str] = []


class _ElasticHit(msgspec.Struct):
    id: str = msgspec.field(name="_id")
    source: _ElasticFields = msgspec.field(name="_source", default_factory=_ElasticFields)
    sort: list[Any] | None = None


class _ElasticTotal(msgspec.Struct):
    value: int


class _ElasticHits(msgspec.Struct):
    total: _ElasticTotal
    hits: list[_ElasticHit]


class _ElasticShards(msgspec.Struct):
    failed: int = 0


class _ElasticAnswer(msgspec.Struct):
    hits: _ElasticHits
    timed_out: bool = False
    shards: _ElasticShards = msgspec.field(name="_shards", default_factory=_ElasticShards)


class _PortalInfo(msgspec.Struct):
    version: str = msgspec.field(name="system/platform/version")


def version_in(page: Page) -> int:
    """GeoNetwork's major version, from the answer to api/site."""
    if not (
        major := xml.whole_number(json_in(page, _PortalInfo, ANSWER).version.partition(".")[0])
    ):
        raise not_a(ANSWER, page)
    return major


def search_3(portal: str, text: str, start: int) -> Request:
    asked = {"from": str(start + 1), "to": str(start + PAGE_SIZE), "any": text}
    return Request(
        with_query(f"{portal}eng/xml.search", {**asked, "fast": "true", "sortBy": "changeDate"})
    )


def hits_3(page: Page) -> GeoNetworkHits:
    root = xml.root_of(page, ANSWER)
    summary = root.find("summary")
    if summary is None or (total := xml.whole_number(summary.get("count"))) is None:
        raise not_a(ANSWER, page)
    hits = [
        GeoNetworkHit(
            xml.first(info, "uuid"), xml.first(info, "changeDate"), xml.texts(info, "category")
        )
        for info in xml.find(root, "*/info")
    ]
    return GeoNetworkHits(total, hits)


def search_4(portal: str, text: str, after: list[Any] | None) -> Request:
    must: list[Any] = [{"terms": {"isTemplate": ["n"]}}]
    if text:
        must.append({"multi_match": {"query": text, "fields": ["any.*"], "operator": "and"}})
    body = {
        "size": PAGE_SIZE * 10,
        "query": {"bool": {"must": must}},
        "sort": [{"uuid": "asc"}],
        "_source": {"includes": ["uuid", "id", "changeDate", "dateStamp", "cat"]},
        "track_total_hits": True,
        **({"search_after": after} if after else {}),
    }
    headers = {**JSON, "Content-Type": "application/json"}
    return Request(
        f"{portal}api/search/records/_search", "POST", headers, msgspec.json.encode(body)
    )


def hits_4(page: Page) -> GeoNetworkHits:
    answer = json_in(page, _ElasticAnswer, ANSWER)
    if answer.timed_out or answer.shards.failed:
        raise Rejected(f"{page.url} answered from only a part of its index.", "unretrievable")
    found = answer.hits.hits
    return GeoNetworkHits(
        answer.hits.total.value, [*map(_hit, found)], found[-1].sort if found else None
    )


def _hit(hit: _ElasticHit) -> GeoNetworkHit:
    fields = hit.source
    categories = [fields.cat] if isinstance(fields.cat, str) else fields.cat
    return GeoNetworkHit(
        fields.uuid or hit.id, fields.change_date or str(fields.date_stamp), categories
    )
