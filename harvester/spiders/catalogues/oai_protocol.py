"""The answers of OAI-PMH 2.0."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from harvester.links import not_a
from harvester.records import xml
from harvester.records.schemas import records_in
from harvester.records.xml import Element, name_of, text_of
from harvester.spider import Rejected
from harvester.spiders.catalogues.endpoint import server_time
from harvester.visit import Page

ERROR = re.compile(rb"<(?:\w+:)?error\s+code\s*=")
_OPENING = re.compile(rb"<(?:\w+:)?record(?:\s[^<>]*)?>\s*<(?:\w+:)?header[\s>]")
_CLOSING = re.compile(rb"</(?:\w+:)?record\s*>")
_IDENTIFIER = re.compile(rb"<(?:\w+:)?identifier>([^<]+)<")


@dataclass(slots=True)
class OaiItem:
    identifier: str = ""
    datestamp: str = ""
    sets: list[str] = field(default_factory=list)
    is_deleted: bool = False
    is_broken: bool = False
    metadata: Element | None = None


@dataclass
class OaiResponse:
    time: datetime | None
    error: str
    """The protocol's error code, or empty."""
    message: str
    items: list[OaiItem]
    token: str
    size: int | None
    """The announced size of the whole list. Servers often get it wrong."""
    has_seconds: bool


def answer_in(page: Page, verb: str) -> OaiResponse:
    try:
        envelope, trees, broken = xml.parse_page(page.body, _OPENING, _CLOSING)
    except Rejected:
        raise not_a("a whole OAI-PMH answer", page) from None
    error, body = envelope.find("{*}error"), envelope.find("{*}" + verb)
    if name_of(envelope) != "OAI-PMH" or (error is None and body is None):
        raise not_a("a whole OAI-PMH answer", page)
    path = f"{verb}/{'header' if verb == 'ListIdentifiers' else 'record'}"
    items = [_item(element) for tree in trees for element in xml.find(tree, path)]
    _mend_repeated_header(items)
    token = next(iter(xml.find(envelope, f"{verb}/resumptionToken")), None)
    return OaiResponse(
        time=server_time(page, xml.first(envelope, "responseDate")),
        error="" if error is None else error.get("code") or "error",
        message=" ".join(text_of(error).split())[:200].rstrip("."),
        items=items + [OaiItem(xml.make_out(_IDENTIFIER, data), is_broken=True) for data in broken],
        token=text_of(token),
        size=None if token is None else xml.whole_number(token.get("completeListSize")),
        has_seconds="hh" in xml.first(envelope, "Identify/granularity"),
    )


def _item(element: Element) -> OaiItem:
    header = element if name_of(element) == "header" else element.find("{*}header")
    item = OaiItem(metadata=element.find("{*}metadata"))
    if header is not None:
        item.is_deleted = header.get("status") == "deleted"
        for child in header:
            name, text = name_of(child), text_of(child)
            if name == "identifier":
                item.identifier = text
            elif name == "datestamp":
                item.datestamp = text
            elif name == "setSpec" and text:
                item.sets.append(text)
    return item


def _mend_repeated_header(items: list[OaiItem]) -> None:
    """pycsw 2 gives every record of a page the identifier of the first."""
    if len(items) > 1 and all(item.identifier == items[0].identifier for item in items):
        own = [_own_id(item) for item in items]
        if own[0] == items[0].identifier:
            for item, id in zip(items, own, strict=True):
                item.identifier = id


def _own_id(item: OaiItem) -> str:
    try:
        return "" if item.metadata is None else records_in(item.metadata)[0][1].id
    except Rejected:
        return ""
