"""Catalogues on the test host, written from their protocols, with switches for known faults."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import quote

from lxml import etree

from tests.harvester.spiders.catalogues.records import CSW, DC, iso, oai_dc
from tests.support.host import Answer


def as_xml(body):
    return Answer(
        f'<?xml version="1.0" encoding="UTF-8"?>\n{body}', headers={"Content-Type": "text/xml"}
    )


def oai_page(body, now="2015-06-01T12:00:00Z"):
    return as_xml(
        '<OAI-PMH xmlns="http://www.openarchives.org/OAI/2.0/">'
        f"<responseDate>{now}</responseDate><request/>{body}</OAI-PMH>"
    )


def oai_error(code):
    return oai_page(f'<error code="{code}">No.</error>')


@dataclass
class ProvidedRecord:
    stamp: str
    metadata: str | None
    """None for a tombstone."""
    sets: tuple = ()


class OaiProvider:
    """OAI-PMH 2.0. It lists its entries in the order of their arrival."""

    def __init__(self, host, path="/oai"):
        self.host, self.url = host, host.url + path
        self.entries = {}
        self.now = "2015-06-01T12:00:00Z"
        self.has_seconds = True
        self.page_size = 5
        self.unlisted = set()
        host.pages[path] = self.answer

    def put(self, number, stamp=None, sets=(), **fields):
        stamp = stamp or f"2015-01-{number + 1:02}T00:00:00Z"
        metadata = oai_dc(**{"title": f"Report {number}", **fields})
        self.entries[f"oai:example.org:{number}"] = ProvidedRecord(stamp, metadata, sets)

    def asked(self, verb):
        return [visit.query for visit in self.host.log if visit.query.get("verb") == verb]

    def answer(self, visit):
        query, verb = visit.query, visit.query.get("verb")
        if verb == "Identify":
            unit = "YYYY-MM-DDThh:mm:ssZ" if self.has_seconds else "YYYY-MM-DD"
            return oai_page(f"<Identify><granularity>{unit}</granularity></Identify>", self.now)
        if verb == "GetRecord":
            if query["identifier"] not in self.entries:
                return oai_error("idDoesNotExist")
            return oai_page(f"<GetRecord>{self._record(query['identifier'])}</GetRecord>", self.now)
        if verb not in ("ListRecords", "ListIdentifiers"):
            return oai_error("badVerb")
        if "resumptionToken" in query:
            if len(query) > 2:
                return oai_error("badArgument")
            return self._list(verb, *query["resumptionToken"].split("+"))
        if query.get("metadataPrefix") != "oai_dc":
            return oai_error("cannotDisseminateFormat")
        return self._list(verb, "0", *(query.get(name, "") for name in ("set", "from", "until")))

    def _list(self, verb, start, set_spec, since, until):
        if not self.has_seconds and "T" in since + until:
            return oai_error("badArgument")
        ids = [
            id
            for id, entry in self.entries.items()
            if since <= entry.stamp and entry.stamp[: len(until)] <= until
            if id not in self.unlisted and (not set_spec or set_spec in entry.sets)
        ]
        if not ids:
            return oai_page('<error code="noRecordsMatch"/>', self.now)
        stop = int(start) + self.page_size
        token = f"{stop}+{set_spec}+{since}+{until}" if stop < len(ids) else ""
        body = "".join(
            map(self._record if verb == "ListRecords" else self._header, ids[int(start) : stop])
        )
        body += f'<resumptionToken completeListSize="{len(ids)}">{token}</resumptionToken>'
        return oai_page(f"<{verb}>{body}</{verb}>", self.now)

    def _header(self, id):
        entry = self.entries[id]
        status = ' status="deleted"' if entry.metadata is None else ""
        sets = "".join(f"<setSpec>{one}</setSpec>" for one in entry.sets)
        stamp = entry.stamp if self.has_seconds else entry.stamp[:10]
        said = f"<identifier>{id}</identifier><datestamp>{stamp}</datestamp>{sets}"
        return f"<header{status}>{said}</header>"

    def _record(self, id):
        metadata = self.entries[id].metadata
        metadata = f"<metadata>{metadata}</metadata>" if metadata else ""
        return f"<record>{self._header(id)}{metadata}</record>"


class CswProvider:
    """CSW 2.0.2 by POST, for the faults that pycsw does not have."""

    def __init__(self, host, path="/csw"):
        self.url = host.url + path
        self.records = {}
        self.most = 5
        self.order = lambda ids, start: ids
        self.next_record = lambda following, matched: following if following <= matched else 0
        host.pages[path] = self.answer

    def put(self, id, modified="2015-03-01", **fields):
        self.records[id] = modified, iso(id, modified=modified, **fields)

    def answer(self, visit):
        if visit.query.get("request") == "GetCapabilities":
            return self._page(
                "Capabilities",
                '<OperationsMetadata><Operation name="GetRecords"><DCP><HTTP><Post/></HTTP></DCP>'
                "<Parameter><Value>http://www.isotc211.org/2005/gmd</Value></Parameter>"
                "</Operation></OperationsMetadata>",
            )
        if visit.query.get("request") == "GetRecordById":
            return self._page(
                "GetRecordByIdResponse", self.records.get(visit.query["id"], ("", ""))[1]
            )
        if visit.method != "POST":
            return as_xml(
                "<ExceptionReport><Exception>Missing request.</Exception></ExceptionReport>"
            )
        body = visit.body.decode()
        since = max(
            re.findall(r"modified</ogc:PropertyName><ogc:Literal>([^<]*)", body), default=""
        )
        start = int(re.search(r'startPosition="(\d+)"', body)[1])
        ids = sorted(id for id, (modified, _) in self.records.items() if modified >= since)
        sent = [] if '"hits"' in body else self.order(ids, start)[start - 1 :][: self.most]
        following = self.next_record(start + len(sent), len(ids))
        return self._page(
            "GetRecordsResponse",
            f'<csw:SearchResults numberOfRecordsMatched="{len(ids)}" nextRecord="{following}">'
            f"{''.join(self.records[id][1] for id in sent)}</csw:SearchResults>",
        )

    def _page(self, name, body):
        return as_xml(f'<csw:{name} xmlns:csw="{CSW}">{body}</csw:{name}>')


class GeoNetworkCsw(CswProvider):
    """GeoNetwork 4's CSW, after its SearchController, CswFilter2Es and config-csw.xml."""

    def __init__(self, host, window, count_cap=None):
        super().__init__(host, "/geonetwork/srv/eng/csw")
        self.window, self.count_cap = window, count_cap
        self.only_dc = set()
        """Records of a schema that has no stylesheet for ISO: counted, but left out."""
        self.filters = True

    def answer(self, visit):
        if visit.query.get("request") == "GetRecordById":
            id, schema = visit.query["id"], visit.query["outputSchema"]
            return self._page("GetRecordByIdResponse", "".join(self._shown([id], schema)))
        if visit.method != "POST":
            return super().answer(visit)
        asked = etree.fromstring(visit.body)
        start, size = int(asked.get("startPosition")), int(asked.get("maxRecords"))
        ids = sorted(self.records)
        for condition in asked.iterfind(".//{*}Filter/*") if self.filters else ():
            ids = [id for id in ids if self._matches(condition, id)]
        matched = min(len(ids), self.count_cap or len(ids))
        if start - 1 + size > self.window or 0 < matched < start:
            return as_xml(
                '<ExceptionReport><Exception exceptionCode="NoApplicableCode">'
                "java.lang.RuntimeException: all shards failed</Exception></ExceptionReport>"
            )
        shown = self._shown(ids[start - 1 :][:size], asked.get("outputSchema"))
        following = start + len(shown) if matched > len(shown) else 0
        shown *= asked.get("resultType") == "results"
        return self._page(
            "GetRecordsResponse",
            f'<csw:SearchResults numberOfRecordsMatched="{matched}" nextRecord="{following}">'
            f"{''.join(shown)}</csw:SearchResults>",
        )

    def _shown(self, ids, schema):
        ids = [id for id in ids if id in self.records]
        if schema != CSW:
            return [self.records[id][1] for id in ids if id not in self.only_dc]
        fields = "<dc:identifier>{0}</dc:identifier><dc:title>{0}</dc:title>"
        return [f"<csw:Record {DC}>{fields.format(id)}</csw:Record>" for id in ids]

    def _matches(self, condition, id):
        name = etree.QName(condition).localname
        if name in ("And", "Not"):
            return all(self._matches(one, id) for one in condition) == (name == "And")
        field, literal = (one.text for one in condition)
        if name == "PropertyIsLike":
            # The pattern goes into a query_string, in 4.0 without any escaping.
            assert field == "dc:identifier"
            assert re.fullmatch(r"[\w*?]+", literal)
            return fnmatchcase(id, literal)
        assert field == "dct:modified", "a range of anything but dates and numbers is broken JSON"
        is_earlier = self.records[id][0] < literal
        return {"PropertyIsLessThan": is_earlier, "PropertyIsGreaterThanOrEqualTo": not is_earlier}[
            name
        ]


class GeoNetworkProvider:
    """GeoNetwork 3 or 4, after its source: XmlSearch, LuceneSearcher, EsHTTPProxy, MetadataApi."""

    def __init__(self, host, version):
        self.host, self.url = host, f"{host.url}/geonetwork"
        self.records = {}
        self.most = 5
        self.timed_out = False
        host.pages["/geonetwork/srv/api/site"] = json.dumps({"system/platform/version": version})
        if version < "4":
            host.pages["/geonetwork/srv/eng/xml.search"] = self._lucene
        else:
            host.pages["/geonetwork/srv/api/search/records/_search"] = self._elastic

    def put(self, uuid, changed="2015-03-01T12:00:00", categories=(), **fields):
        self.records[uuid] = changed, list(categories)
        self.host.pages[f"/geonetwork/srv/api/records/{uuid}/formatters/xml"] = as_xml(
            iso(uuid, **fields)
        )

    def _lucene(self, visit):
        newest = sorted(self.records.items(), key=lambda pair: pair[1], reverse=True)
        rows = newest[int(visit.query["from"]) - 1 : int(visit.query["to"])][: self.most]
        body = "".join(
            '<metadata><geonet:info xmlns:geonet="http://www.fao.org/geonetwork">'
            f"<uuid>{uuid}</uuid><changeDate>{changed}</changeDate>"
            f"{''.join(f'<category>{one}</category>' for one in categories)}"
            "</geonet:info></metadata>"
            for uuid, (changed, categories) in rows
        )
        return as_xml(f'<response><summary count="{len(newest)}" type="local"/>{body}</response>')

    def _elastic(self, visit):
        if (visit.method, visit.headers["Content-Type"]) != ("POST", "application/json"):
            return Answer("", 415)
        (after,) = json.loads(visit.body).get("search_after", [""])
        hits = [
            {
                "_id": uuid,
                # A field with one value is no list.
                "_source": {
                    "uuid": uuid,
                    "changeDate": changed,
                    "cat": cat[0] if len(cat) == 1 else cat,
                },
                "sort": [uuid],
            }
            for uuid, (changed, cat) in sorted(self.records.items())
            if uuid > after
        ]
        found = {"total": {"value": len(self.records), "relation": "eq"}, "hits": hits[: self.most]}
        return json.dumps({"timed_out": self.timed_out, "_shards": {"failed": 0}, "hits": found})


def folder_pages(root, files, describe):
    """`describe(folder, {name: content or None})` makes a listing."""
    pages, folders = {}, {root: {}}
    for path, content in files.items():
        pages[root + path] = Answer(content, headers={"Content-Type": "text/plain"})
        folder = root
        *above, name = path.split("/")
        for step in above:
            folders[folder][f"{step}/"] = None
            folder = f"{folder}{step}/"
            folders.setdefault(folder, {})
        folders[folder][name] = content
    return pages | {folder: describe(folder, rows) for folder, rows in folders.items()}


def apache_listing(folder, rows):
    lines = "".join(
        f'<a href="{quote(name)}">{name}</a> 2015-03-01 12:00 {len(content or "")}\n'
        for name, content in rows.items()
    )
    return (
        f"<html><head><title>Index of {folder}</title></head><body><pre>"
        f'<a href="?C=N;O=D">Name</a>\n<a href="/">Parent</a>\n{lines}</pre></body></html>'
    )


def dav_listing(folder, rows):
    def response(href, content):
        said = f"<D:getetag>{hash(content)}</D:getetag>" if content else ""
        kind = "" if content else "<D:collection/>"
        return (
            f"<D:response><D:href>{quote(href)}</D:href><D:propstat><D:prop>{said}"
            f"<D:resourcetype>{kind}</D:resourcetype></D:prop></D:propstat></D:response>"
        )

    body = response(folder, None) + "".join(
        response(folder + name, one) for name, one in rows.items()
    )
    listing = Answer(f'<D:multistatus xmlns:D="DAV:">{body}</D:multistatus>', 207)
    return lambda visit: listing if visit.method == "PROPFIND" else Answer("", 405)
