"""No damage to what a source sends makes a reader crash. FUZZ=N tries N times as much."""

import asyncio
import bz2
import gzip
import io
import lzma
import os
from contextlib import suppress
from datetime import UTC
from email.message import EmailMessage
from functools import partial
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvester.fetch.robots import RobotsRules
from harvester.mail.message import document_of
from harvester.parsing.keywords import keywords_of
from harvester.records.validation import RecordValidator
from harvester.registry import spider_classes
from harvester.spider import Found, Listed, Mismatch, Rejected
from harvester.spiders.catalogues.oai_protocol import answer_in
from harvester.spiders.files.formats import SourceFile, reports_in
from harvester.spiders.irc.keys import ConversationKeys
from harvester.spiders.irc.log import IrcLog
from harvester.spiders.irc.privacy import LogOrigin, PrivacyScreen
from harvester.spiders.lists.feed_formats import feed_in
from harvester.task import Task
from harvester.unpacking import unpacked
from harvester.visit import FetchFailed, Gone, Page, Probe, RequestPriority, Visit
from sheaf.document import checked
from tests.conformance.sample import samples
from tests.harvester.records.test_mappings import SAMPLES
from tests.harvester.spiders.files.test_folder import AS_SAVED
from tests.harvester.spiders.irc.test_irc import LOGS
from tests.harvester.spiders.lists.test_sources import ATOM
from tests.support import host as hosts

TIMES = int(os.environ.get("FUZZ", 1))
ODD = [
    *(bytes([one]) for one in b"<>&\"'/\\%:;=-+#*[]{}() \t\r\n\0\x1b\xff09"),
    *(b"9" * 30, b"9" * 5000, b"-1", b"0000", b"9999", b"99", b"1e999", b"nan", b"null", b"\n\n"),
    *(b"\\ud800", b"&#xd800;", b"&#" + b"9" * 5000 + b";", b"%ff", b"%00", b"//[", b"http://["),
    *(b"=?utf-7?q?+2AA-?=", b"; charset=idna", b"; charset=hex", b"<!--", b"<![CDATA[", b"../"),
    *(b"<meta charset=utf-7>+2AA-", *(one.encode() for one in ("²", "٣", "İ", "ſ", "\u2028"))),
]
# Where, in thousandths; how much goes; and what comes, or how often the next bytes are repeated.
EDIT = st.tuples(
    st.integers(0, 1000), st.sampled_from([0, 0, 1, 2, 4, 9, 40]), st.sampled_from([*ODD, 0, 2, 50])
)
EDITS = st.lists(EDIT, min_size=1, max_size=4)


def damaged(data, edits):
    data = data.encode() if isinstance(data, str) else data
    if data.startswith(b"\x1f\x8b") and len(edits) > 1:
        return gzip.compress(damaged(gzip.decompress(data), edits), mtime=0)
    for place, length, new in edits:
        start = len(data) * place // 1000
        old = data[start : start + length]
        data = data[:start] + (old * new if isinstance(new, int) else new) + data[start + length :]
    return data


def assert_indexable(document):
    checked(document)
    assert len(keywords_of(document.title, document.text, document.author)) <= 8


class Direct:
    """Asks a host without a socket, and damages one of its answers."""

    def __init__(self, host, file, which=-1, edits=()):
        self.host, self.file, self.which, self.edits, self.requests = host, file, which, edits, 0

    async def fetch(self, request, priority):
        try:
            url = urlsplit(request.url)
            query = dict(parse_qsl(url.query, keep_blank_values=True))
            asked = (request.method, unquote(url.path), query, request.headers, request.body)
            answer = self.host.answer(hosts.LoggedRequest(0, *asked))
        except (ValueError, LookupError, TypeError):
            raise FetchFailed("400") from None
        if answer.status == 301:
            request.url += "/"
            return await self.fetch(request, priority)
        if answer.status >= 400:
            raise Gone("404")
        body = damaged(answer.body, self.edits) if self.requests == self.which else answer.body
        self.requests += 1
        headers = {name.lower(): value for name, value in answer.headers.items()}
        if request.to_file:
            self.file.write_bytes(body)
            return Page(request.url, answer.status, headers, file=self.file)
        return Page(request.url, answer.status, headers, body)


async def harvested(source, fetcher):
    """Gives the documents. Only the errors that a run explains to its user are let pass."""
    visit, documents = partial(Visit, fetcher, RequestPriority()), []
    probe = Probe(Task(address=source.address), visit())
    for kind in spider_classes().values():
        if url := await kind.recognise(probe):
            break
    if spider := kind(Task(address=url)) if url else None:
        spider.recall = lambda volume: asyncio.sleep(0, {})  # As in a first run.
    with suppress(FetchFailed, Rejected, Mismatch):
        for volume in (await spider.volumes(visit()))[:3] if spider else ():
            reports = [one async for one in spider.listing(volume, visit(), "")]
            items = [one for one in reports if isinstance(one, Listed)]
            reports += await spider.previews(volume, items, visit()) if volume.bulk_url else []
            documents += [one.document for one in reports if isinstance(one, Found)]
            documents += [await spider.read(one, visit()) for one in items]
    return documents


@pytest.mark.parametrize(
    "sample", [one for one in samples() if not one.is_local], ids=lambda one: one.__name__
)
def test_a_spider(sample, host, tmp_path):
    source, whole = sample(host, tmp_path), Direct(host, tmp_path / "download")
    source.add("2015-01-02T12:00")
    source.add("2015-01-03T12:00")
    source.publish()

    @settings(max_examples=20 * TIMES)
    @given(st.integers(0, 99), EDITS)
    def check(which, edits):
        fetcher = Direct(host, whole.file, which % whole.requests, edits)
        for document in runner.run(harvested(source, fetcher)):
            assert_indexable(document)

    with asyncio.Runner() as runner:
        assert len(runner.run(harvested(source, whole))) >= 2
        check()


def rich_mail():
    message, inner = EmailMessage(), EmailMessage()
    message["From"] = "Estação Norte <north@example.org>"
    message["Subject"], inner["Subject"] = "Farol a óleo", "Fog"
    message["Date"], message["References"] = "Mon, 2 Mar 2015 12:00:00 +0100", "<a@x> <b@x>"
    message.set_content("Está aceso.", params={"format": "flowed", "delsp": "yes"})
    message.add_alternative("<p>Lit &amp; <b>seen</b></p>", subtype="html", cte="base64")
    message.add_attachment("paraffin", filename="relatório.txt", cte="quoted-printable")
    inner.set_content("Sound the horn.")
    message.add_attachment(inner)
    for number, part in enumerate(one for one in message.walk() if "multi" in one["Content-Type"]):
        part.set_boundary(f"part{number}")
    return message.as_bytes()


def read_file(name, data):
    file = SourceFile(
        name, "file:///a", "https://example.org/", data, RecordValidator(Task(address="/"))
    )
    return [one.document for one in reports_in(file) if isinstance(one, Found)]


def read_log(name, data):
    log = IrcLog(f"file:///{name}", ConversationKeys(""), UTC, "", PrivacyScreen(LogOrigin(name)))
    list(log.screened(file := io.BytesIO(data)))
    return [one.document for one in log.found(file)]


def read_feed(name, data):
    feed = feed_in(Page("https://example.org/feed", 200, {}, data))
    return (
        [
            spider_classes()["feed"](Task(address="https://example.org/feed"))._document(
                one.id, one
            )
            for one in feed.entries
        ]
        if feed
        else []
    )


def read_packed(name, data):
    async def unpack():
        async with unpacked(Page(name, 200, {}, data)) as file:
            return [document_of(file.read(), name)]

    return asyncio.run(unpack())


def read_robots(name, data):
    robots = RobotsRules(data)
    assert 0 <= robots.crawl_delay < float("inf")
    assert robots.allows(PAGE) or robots.rule_against(PAGE).lower().startswith("disallow")
    return []


PAGE = f"http://example.org/a/{'a' * 60}.html"
ROBOTS = "User-agent: *\nDisallow: /a/*.html$\nAllow: /a/c\nCrawl-delay: 2\nRequest-rate: 1/5s\n"
PACKERS = {
    "gzip": partial(gzip.compress, mtime=0),
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
}
READERS = {
    "mail": (lambda name, data: [document_of(data, name)], {"file:///mail": rich_mail()}),
    "unpacking": (read_packed, {name: pack(rich_mail()) for name, pack in PACKERS.items()}),
    "irc": (read_log, LOGS),
    "files": (read_file, AS_SAVED),
    "records": (read_file, {f"{name}.xml": text for name, text in SAMPLES.items()}),
    "feeds": (read_feed, {"https://example.org/feed": ATOM}),
    "robots": (read_robots, {"robots.txt": ROBOTS}),
}


@pytest.mark.parametrize("reader", READERS)
@settings(max_examples=150 * TIMES)
@given(which=st.integers(0, 99), edits=EDITS)
def test_a_reader(reader, which, edits):
    read, fixtures = READERS[reader]
    name = list(fixtures)[which % len(fixtures)]
    try:
        documents = read(name, damaged(fixtures[name], edits))
    except Rejected as error:
        assert "could not be parsed" not in str(error)
    else:
        for document in documents:
            assert_indexable(document)


def numbered(unit, times):
    return "".join(unit.format(number) for number in range(times))


def laughs(name):
    levels = (f"{name}{n + 1}: &{name}{n + 1} [*{name}{n},*{name}{n}]\n" for n in range(24))
    return f"{name}0: &{name}0 [x]\n{''.join(levels)}"


MULTIPART = 'Content-Type: multipart/mixed; boundary="b{0}"\n\n--b{0}\n'
COSTLY = {
    "entries of a feed": (
        "feeds",
        "a",
        lambda: f"<feed>{'<entry/>' * 15_000}{'<a/>' * 200_000}</feed>",
    ),
    "nested MIME": ("mail", "a", lambda: numbered(MULTIPART, 700) + "\n" * 2_000_000),
    "parameters": (
        "mail",
        "a",
        lambda: (
            numbered(MULTIPART, 1) + 60 * f'Content-Type: text/plain; a="{";" * 32_000}\n\n--b0\n'
        ),
    ),
    "punycode": (
        "mail",
        "a",
        lambda: "Content-Type: text/plain; charset=punycode\n\n\0-" + "9a" * 10**6,
    ),
    "charsets": (
        "files",
        "a.html",
        lambda: numbered("<meta charset=a{}>", 100_000).encode() + b"\xff",
    ),
    "attributes": ("files", "a.html", lambda: f"<p {numbered('a{} ', 300_000)}>"),
    "XML attributes": ("files", "a.xml", lambda: "<mods " + numbered('a{}="" ', 300_000) + "/>"),
    "XML namespaces": (
        "files",
        "a.xml",
        lambda: "<mods " + numbered('xmlns:a{}="a" ', 100_000) + "/>",
    ),
    "namespaces of records": (
        "files",
        "a.xml",
        lambda: "<c " + numbered('xmlns:a{}="a" ', 3000) + ">" + "<mods/>" * 3000 + "</c>",
    ),
    "feed attributes": (
        "feeds",
        "a",
        lambda: (
            "<feed "
            + numbered('a{}="" ', 100_000)
            + ">"
            + "<entry><link>a</link></entry>" * 20_000
            + "</feed>"
        ),
    ),
    "TOML key": ("files", "a.md", lambda: f"+++\nb = 1\n{'a.' * 30_000}a = 1\n+++\n"),
    "YAML aliases": (
        "files",
        "a.md",
        lambda: f"---\n{laughs('a')}{laughs('b')}audience: *a24\nAudience: *b24\n---\n",
    ),
    "equal rules": ("robots", "", lambda: "User-agent: *\n" + "Disallow: /\n" * 10_000),
    "many rules": ("robots", "", lambda: "User-agent: *\n" + numbered("Disallow: /#{}\n", 10_000)),
    "wildcards": ("robots", "", lambda: f"User-agent: *\nDisallow: /{'*a' * 40}*c\n"),
}


@pytest.mark.parametrize("case", COSTLY)
@pytest.mark.timeout(120)
def test_no_shape_takes_quadratic_time(case):
    reader, name, make = COSTLY[case]
    data = make()
    with suppress(Rejected):
        for document in READERS[reader][0](name, data if type(data) is bytes else data.encode())[
            :9
        ]:
            assert_indexable(document)


@pytest.mark.timeout(120)
def test_a_broken_page_is_not_parsed_once_for_each_of_its_records():
    head = f"<OAI-PMH>{'<a/>' * 15_000}<ListRecords>"
    body = head + "<record><header/></record>" * 200_000 + "<</ListRecords></OAI-PMH>"
    with pytest.raises(Rejected):
        answer_in(Page("", 200, {}, body.encode()), "ListRecords")


def test_xml_with_a_crowd_of_namespaces_is_refused():
    declared = numbered('xmlns:a{}="a" ', 201)
    with pytest.raises(Rejected, match="over 200 attributes or namespaces"):
        read_file("a.xml", f"<c {declared}><mods/></c>".encode())
    records = numbered('<mods xmlns:a{}="a"><abstract>Tides</abstract></mods>', 201)
    assert len(read_file("a.xml", f"<c>{records}</c>".encode())) == 201
