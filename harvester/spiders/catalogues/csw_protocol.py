"""The requests and answers of CSW 2.0.2."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from harvester.links import not_a
from harvester.records import xml
from harvester.records.xml import Element, name_of
from harvester.spider import Rejected
from harvester.spiders.catalogues import filters
from harvester.spiders.catalogues.endpoint import server_time, with_query
from harvester.visit import Page, Request

SCHEMAS = {"iso": "http://www.isotc211.org/2005/gmd", "dc": "http://www.opengis.net/cat/csw/2.0.2"}
_SERVICE = {"service": "CSW", "version": "2.0.2"}
EXCEPTION = re.compile(rb"<(?:\w+:)?ExceptionReport[\s>]")
_RECORD = rb"(?:\w+:)?(?:(?:[A-Z]{2,8}_)?M[DI]_Metadata|(?<=csw:)Record)"
_OPENING = re.compile(rb"<" + _RECORD + rb"[\s>]")
_CLOSING = re.compile(rb"</" + _RECORD + rb"\s*>")
_IDENTIFIER = re.compile(rb"<(?:\w+:fileIdentifier>\s*<\w+:\w++|dc:identifier)[^<>]*>([^<]+)<")


class CswRefusal(Rejected):
    """The server answered with an exception report."""


class CswDialect(Struct, frozen=True):
    """The output schema, HTTP method and sorting that a catalogue accepts."""

    schema: str
    method: str
    is_sorted: bool


@dataclass
class CswResults:
    time: datetime | None
    matched: int
    next: int
    records: list[Element]
    broken: list[str]
    """The identifiers of records that are not well-formed, where they are legible."""


def capabilities_url(url: str) -> str:
    return with_query(url, {**_SERVICE, "request": "GetCapabilities", "acceptVersions": "2.0.2"})


def record_url(url: str, id: str, schema: str) -> str:
    asked = {"request": "GetRecordById", "elementSetName": "full", "outputSchema": schema}
    return with_query(url, {**_SERVICE, **asked, "id": id})


def is_capabilities(page: Page) -> bool:
    root = re.search(rb"<(?:\w+:)?Capabilities[\s>]", page.body)
    return root is not None and b"/cat/csw" in page.body[root.start() : root.start() + 8192]


def dialects_in(page: Page, schema: str) -> list[CswDialect]:
    """The dialects to try, best first. Capabilities do not say whether sorting works."""
    root = _envelope(page, "Capabilities")[0]
    operations = xml.find(root, "OperationsMetadata/Operation")
    search = next((one for one in operations if one.get("name") == "GetRecords"), root)
    offers_iso = SCHEMAS["iso"] in xml.texts(search, "Parameter//Value")
    chosen = SCHEMAS[schema or ("iso" if offers_iso else "dc")]
    methods = [one for one in ("Post", "Get") if xml.find(search, f"DCP/HTTP/{one}")]
    return [
        CswDialect(chosen, method.upper(), is_sorted)
        for is_sorted in (True, False)
        for method in methods or ("Post", "Get")
    ]


def search(
    url: str, dialect: CswDialect, conditions: Sequence[str], start: int, size: int
) -> Request:
    paging = {
        **_SERVICE,
        "resultType": "results" if size else "hits",
        "outputSchema": dialect.schema,
        "startPosition": str(start),
        "maxRecords": str(size or 1),
    }
    constraint = filters.all_of(conditions) if conditions else ""
    if dialect.method == "GET":
        asked = {
            "request": "GetRecords",
            "typeNames": "csw:Record",
            "elementSetName": "full",
            "sortBy": "dc:identifier:A" if dialect.is_sorted else "",
            "constraintLanguage": "FILTER",
            "constraint_language_version": "1.1.0",
            "constraint": constraint,
        }
        return Request(with_query(url, paging | asked))
    attributes = " ".join(f'{name}="{value}"' for name, value in paging.items())
    order = (
        "<ogc:SortBy><ogc:SortProperty><ogc:PropertyName>dc:identifier</ogc:PropertyName>"
        "<ogc:SortOrder>ASC</ogc:SortOrder></ogc:SortProperty></ogc:SortBy>"
    )
    body = (
        f'<?xml version="1.0" encoding="UTF-8"?><csw:GetRecords {filters.NAMESPACES} {attributes}>'
        '<csw:Query typeNames="csw:Record"><csw:ElementSetName>full</csw:ElementSetName>'
        + (f'<csw:Constraint version="1.1.0">{constraint}</csw:Constraint>' if constraint else "")
        + (order if dialect.is_sorted else "")
        + "</csw:Query></csw:GetRecords>"
    )
    return Request(url, "POST", {"Content-Type": "application/xml"}, body.encode())


def results_in(page: Page) -> CswResults:
    envelope, trees, broken = _envelope(page, "GetRecordsResponse")
    found, status = envelope.find("{*}SearchResults"), envelope.find("{*}SearchStatus")
    if found is None or (matched := xml.whole_number(found.get("numberOfRecordsMatched"))) is None:
        raise not_a("a whole CSW answer", page)
    return CswResults(
        time=server_time(page, "" if status is None else status.get("timestamp", "")),
        matched=matched,
        next=xml.whole_number(found.get("nextRecord")) or 0,
        records=[record for tree in trees for record in xml.find(tree, "SearchResults/*")],
        broken=[xml.make_out(_IDENTIFIER, data) for data in broken],
    )


def records_by_id(page: Page) -> list[Element]:
    try:
        _, trees, broken = _envelope(page, "GetRecordByIdResponse")
    except CswRefusal as error:
        if re.search(r"not ?found|no repository item|does not exist", str(error), re.I):
            return []
        raise
    if broken:
        raise not_a("a whole CSW answer", page)
    return [record for tree in trees for record in xml.find(tree, "*")]


def _envelope(page: Page, name: str) -> tuple[Element, list[Element], list[bytes]]:
    try:
        envelope, trees, broken = xml.parse_page(page.body, _OPENING, _CLOSING)
    except Rejected:
        raise not_a("a whole CSW answer", page) from None
    if name_of(envelope).endswith("ExceptionReport"):
        codes = [one.get("exceptionCode", "") for one in xml.find(envelope, "*")]
        said = " ".join(" ".join([*codes, xml.text_of(envelope)]).split())[:300].rstrip(".")
        raise CswRefusal(f"The catalogue refused the request: {said}.", "unretrievable")
    if name_of(envelope) != name:
        raise not_a("a whole CSW answer", page)
    return envelope, trees, broken
