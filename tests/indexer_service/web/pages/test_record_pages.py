"""A record's page in Chromium, and citations as real parsers read them."""

import io
import json

import citeproc
import httpx
import pybtex.database
import pytest
import rispy
from citeproc.source.json import CiteProcJSON
from msgspec import to_builtins
from msgspec.structs import replace
from playwright.sync_api import expect

from indexer_service.web.pages.area_map import area_map
from indexer_service.web.pages.record_view import RecordView
from tests.support.browser import DESKTOP, PHONE, assert_accessible, follow, tree
from tests.support.catalogue_records import ALL, DC, dublin_core
from tests.support.command import Sheaf
from tests.support.index_fixture import post

FORMATS = ("text", "bibtex", "ris", "csl-json")
MARKUP = "50% }{ \\input{x} <i>a</i> & $b_c$\nER  - \n@misc{x,"
DOCUMENTS = [
    *ALL,
    replace(
        dublin_core("crowd", title="A crowd", creator=[f"Keeper {n}, A." for n in range(700)]),
        extra={"schema": "dc", "bbox": [170, -25, -170, -10], "publisher": " ", "type": [""]},
    ),
    post("old", "<p>One.</p><p>Two <p> three.</p>", extra={"schema": "dc", "bbox": [9, 9, 9, 9]}),
    post("markup", title=MARKUP, author=f"Wind and Tide, {MARKUP}", extra={"publisher": MARKUP}),
    post(
        "mail",
        title="Ask north@example.org",
        author="north@example.org",
        address="north@example.org",
        message_id="1@example.org",
        date="2004-03-27T14:00:00Z",
    ),
    post("formula", title="$^{198}$Bi"),
    post("closed", audience=["board"]),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    sheaf = Sheaf(tmp_path_factory.mktemp("records"))
    with sheaf.serve("up") as server:
        server.add(*to_builtins(DOCUMENTS))
        server.reader = sheaf.json("readers", "add", "board")["token"]
        yield server


def cite(site, id, format, **options):
    return httpx.get(f"{site.url}/v1/citations/{id}?format={format}", **options)


def parsed(site, id):
    [bibtex] = pybtex.database.parse_string(
        cite(site, id, "bibtex").text, "bibtex"
    ).entries.values()
    [ris] = rispy.load(io.StringIO(cite(site, id, "ris").text, newline=None))
    [csl] = CiteProcJSON(json.loads(cite(site, id, "csl-json").text)).values()
    return bibtex, ris, csl


def fact(page, heading):
    return page.locator(f'dt:text-is("{heading}") + dd')


@pytest.mark.parametrize("device", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_record_is_read_and_cited_without_javascript(site, browse, device):
    page = browse(f"{site.url}/documents/dc", java_script_enabled=False, **device)
    expect(page.locator(".other-title")).to_have_text("Gezeitentafeln")
    expect(page.locator(".abstract p")).to_have_text(["Heights of the tide."])
    expect(fact(page, "Contributor").locator("a")).to_have_text(["Pilot, Chief", "clerk@…"])
    expect(fact(page, "Type")).to_have_text("doctoral thesis doctoral dissertation")
    expect(fact(page, "Rights")).to_have_text(f"CC-BY-4.0 {DC.extra['rights'][0]}")
    assert [one.get_attribute("href") for one in fact(page, "Relation").locator("a").all()] == [
        "https://doi.org/10.1234/gauges",
        "http://resolver.example.org/Tides:1",
    ]
    with page.expect_download() as download:
        follow(page, "BibTeX")
    assert download.value.suggested_filename == "keeper1974-dc.bib"
    for link in ("Harbour Board", "CC-BY-4.0", "English", "Harbour Press"):
        follow(page, link)
        expect(page.locator(".hit h2")).to_have_text(["Tide tables"])
        page.go_back()
    page.goto(f"{site.url}/documents/crowd")
    expect(page.locator(".authors a:visible")).to_have_count(12)
    expect(page.locator("article .card")).to_have_count(0)
    expect(page.locator("dt")).to_have_text(["Schema", "Area", "Cite as", "Permalink"])
    expect(page.locator(".map rect")).to_be_visible()
    page.get_by_text("688 more authors").click()
    page.locator(".authors a").last.click()
    expect(page.locator(".hit h2")).to_have_text(["A crowd"])


def test_record_pages_are_accessible(site, browse):
    page = browse(site.url + "/")
    for id in ("dc", "crowd", "markup"):
        page.goto(f"{site.url}/documents/{id}")
        assert_accessible(page)


def test_paragraph_tags_that_were_stored_as_text_make_paragraphs(site):
    page = tree(httpx.get(f"{site.url}/documents/old"))
    assert page.xpath("//div[@class='card abstract']/p/text()") == ["One.", "Two <p> three."]
    outline = httpx.get(site.url + page.xpath("//figure//image/@href")[0])
    assert outline.headers["content-type"] == "image/svg+xml" and page.xpath("//figure//circle")


def test_an_abstract_that_was_wrapped_flows_again():
    line = "The heights of the tide were read at each of the three gauges"
    view = RecordView(post("a", f"{line}\n{line}\n- north\n- south"), "", False)
    assert view.paragraphs == [f"{line} {line}\n- north\n- south"]


@pytest.mark.parametrize(
    ("edges", "x", "width"),
    [
        ([-10, 36, -6, 42], -10, 4),
        ([170, -25, -150, -10], -190, 40),
        ([170, -25, 210, -10], -190, 40),
        ([-180, -90, 180, 90], -180, 360),
        ([0, 80, 360, 90], -180, 360),
        ([179, -89, 179, -89], 179, 0.001),
    ],
)
def test_the_map_shows_the_whole_box(edges, x, width):
    _, box, view, _ = area_map(post("a", extra={"bbox": edges}))
    assert (box.x, box.width, box.y) == (x, width, -edges[3])
    assert -360 <= view.x <= box.x and box.x + box.width <= view.x + view.width <= 360
    assert -90 <= view.y <= box.y and box.y + box.height <= view.y + view.height <= 90


@pytest.mark.parametrize("edges", [None, "1,2,3,4", [1, 2, 3], [0, 99, 0, 99], [float("nan")] * 4])
def test_a_bad_box_has_no_map(edges):
    assert area_map(post("a", extra={"bbox": edges})) is None


def test_a_record_in_each_format(site):
    assert cite(site, "dc", "text").text == (
        "Keeper, Head; Harbour Board (1974-08). Tide tables. Doctoral thesis. Harbour Press. "
        "https://doi.org/10.1234/tides_1\n"
    )
    bibtex, ris, csl = parsed(site, "dc")
    assert (bibtex.type, ris["type_of_reference"], csl.type) == ("phdthesis", "THES", "thesis")
    assert [one.last_names for one in bibtex.persons["author"]] == [["Keeper"], ["{Harbour Board}"]]
    assert (bibtex.fields["school"], bibtex.fields["month"]) == ("Harbour Press", "August")
    assert bibtex.fields["doi"] == ris["doi"] == str(csl["DOI"]) == "10.1234/tides_1"
    assert (ris["authors"], ris["date"]) == (["Keeper, Head", "Harbour Board"], "1974/08//")
    assert dict(csl["issued"]) == {"year": 1974, "month": 8, "circa": False}
    bibtex, ris, csl = parsed(site, "mods")
    assert bibtex.fields["journal"] == ris["secondary_title"] == "Coast Notes"
    assert str(bibtex.persons["editor"][0]) == "Pilot, Chief"
    bibtex, ris, csl = parsed(site, "crowd")
    assert len(bibtex.persons["author"]) == len(ris["authors"]) == len(csl["author"]) == 700
    assert "Keeper 9, A.; et al." in cite(site, "crowd", "text").text


def test_the_page_has_citation_tags(site):
    page = tree(httpx.get(f"{site.url}/documents/dc"))
    tags = [(one.get("name"), one.get("content")) for one in page.xpath("/html/head/meta")]
    assert {
        ("citation_title", "Tide tables"),
        ("citation_author", "Keeper, Head"),
        ("citation_author", "Harbour Board"),
        ("citation_publication_date", "1974/08"),
        ("citation_dissertation_institution", "Harbour Press"),
        ("citation_doi", "10.1234/tides_1"),
    } <= set(tags)


def test_harvested_markup_stays_text(site):
    bibtex, ris, _ = parsed(site, "markup")
    assert ris["title"] == ris["publisher"] == " ".join(MARKUP.split())
    assert len(bibtex.persons["author"]) == 1
    assert bibtex.fields["title"].startswith(
        r"{50\% \textbraceright{}\textbraceleft{} \textbackslash{}input"
    )
    assert r"\& \$b\_c\$" in bibtex.fields["publisher"]
    assert parsed(site, "formula")[0].fields["title"] == r"{\$\textasciicircum{}\{198\}\$Bi}"
    [item] = cite(site, "markup", "csl-json").json()
    assert "<i>" not in item["title"] and item["title"].replace("\u2060", "") == ris["title"]


def test_a_post_is_cited_as_its_viewer_sees_it(site):
    reader = {"headers": {"Authorization": f"Bearer {site.reader}"}}
    for format in FORMATS:
        assert "north@…" in (text := cite(site, "mail", format).text) and "@example" not in text
        assert "north@example.org" in cite(site, "mail", format, **reader).text
        assert cite(site, "closed", format).status_code == 404
        assert cite(site, "closed", format, **reader).status_code == 200
    assert "north@example" not in httpx.get(f"{site.url}/documents/mail").text
    assert cite(site, "mail", "endnote").status_code == 400
    source = CiteProcJSON(cite(site, "mail", "csl-json").json())
    style = citeproc.CitationStylesStyle("harvard-cite-them-right", validate=False)
    bibliography = citeproc.CitationStylesBibliography(style, source, citeproc.formatter.plain)
    bibliography.register(citeproc.Citation([citeproc.CitationItem(key) for key in source]))
    assert "north@… (2004)" in str(bibliography.bibliography()[0])
