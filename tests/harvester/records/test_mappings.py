import pytest
from hypothesis import given
from hypothesis import strategies as st

from harvester.records import values, xml
from harvester.records.record import MetadataRecord
from harvester.records.schemas import records_in
from harvester.spider import Rejected
from sheaf.document import checked
from sheaf.fields import period_of
from tests.harvester.spiders.catalogues.records import CSW, DC, GMD, iso, oai_dc

UUID = "7f3c2a10-5b6d-4e8f-9a01-23456789abcd"
DOI = "10.5555/tides"
DUBLIN_CORE = oai_dc(
    title="Tide gauges",
    description="Hourly levels.",
    creator="North Station",
    subject="tides",
    date=["2016-01-02T03:04:05Z", "2014-05-06"],
    identifier=["North Station (2014). Tide gauges. Harbour Notes 3.", f"doi:{DOI.upper()}"],
    publisher="Harbour Office",
    type="http://purl.org/dc/dcmitype/Dataset",
    language="pt_PT",
    rights="CC BY 4.0",
    coverage="northlimit=42; southlimit=37; westlimit=-9.5; eastlimit=-6",
)
ISO_19139 = iso(UUID.upper()).replace(
    "</gmd:CI_Citation>",
    f"<gmd:identifier><gmd:MD_Identifier><gmd:code><gco:CharacterString>https://doi.org/{DOI}"
    "</gco:CharacterString></gmd:code></gmd:MD_Identifier></gmd:identifier></gmd:CI_Citation>",
)
ISO_19115_3 = f"""<MD_Metadata xmlns="http://standards.iso.org/iso/19115/-3/mdb/2.0"
 xmlns:i="http://standards.iso.org/iso/19115/-3/mri/1.0"
 xmlns:c="http://standards.iso.org/iso/19115/-3/cit/2.0">
<metadataIdentifier><MD_Identifier><code><S>{UUID}</S></code></MD_Identifier></metadataIdentifier>
<metadataScope><MD_MetadataScope><resourceScope><MD_ScopeCode codeListValue="dataset"/>
</resourceScope></MD_MetadataScope></metadataScope>
<identificationInfo><i:MD_DataIdentification><i:citation><c:CI_Citation>
<c:title><S>Tide gauges</S></c:title>
<c:date><c:CI_Date><c:date><Date>2014-05-06</Date></c:date></c:CI_Date></c:date>
<c:identifier><MD_Identifier><code><S>{DOI}</S></code></MD_Identifier></c:identifier>
<c:citedResponsibleParty><c:CI_Responsibility><c:role><c:CI_RoleCode codeListValue="author"/>
</c:role><c:party><c:CI_Organisation><c:name><S>North Station</S></c:name></c:CI_Organisation>
</c:party></c:CI_Responsibility></c:citedResponsibleParty>
<c:citedResponsibleParty><c:CI_Responsibility><c:role><c:CI_RoleCode codeListValue="publisher"/>
</c:role><c:party><c:CI_Organisation><c:name><S>Harbour Office</S></c:name></c:CI_Organisation>
</c:party></c:CI_Responsibility></c:citedResponsibleParty></c:CI_Citation></i:citation>
<i:abstract><S>Hourly levels.</S></i:abstract>
<i:extent><EX_Extent><geographicElement><EX_GeographicBoundingBox>
<westBoundLongitude><D>-9.5</D></westBoundLongitude><eastBoundLongitude><D>-6</D></eastBoundLongitude>
<southBoundLatitude><D>37</D></southBoundLatitude><northBoundLatitude><D>42</D></northBoundLatitude>
</EX_GeographicBoundingBox></geographicElement></EX_Extent></i:extent>
<i:descriptiveKeywords><i:MD_Keywords><i:keyword><S>tides</S></i:keyword></i:MD_Keywords>
</i:descriptiveKeywords><i:resourceConstraints><MD_LegalConstraints><otherConstraints>
<S>CC BY 4.0</S></otherConstraints></MD_LegalConstraints></i:resourceConstraints>
<i:defaultLocale><PT_Locale><language><LanguageCode codeListValue="por"/></language></PT_Locale>
</i:defaultLocale></i:MD_DataIdentification></identificationInfo></MD_Metadata>"""
DATACITE = f"""<resource xmlns="http://datacite.org/schema/kernel-4">
<identifier identifierType="DOI">{DOI}</identifier>
<creators><creator><creatorName>North Station</creatorName></creator></creators>
<titles><title titleType="Subtitle">Levels</title><title>Tide gauges</title></titles>
<publisher>Harbour Office</publisher><publicationYear>2014</publicationYear>
<subjects><subject>tides</subject></subjects>
<dates><date dateType="Issued">2014-05-06</date></dates>
<language>pt</language><resourceType resourceTypeGeneral="Dataset"/>
<rightsList><rights>CC BY 4.0</rights></rightsList>
<descriptions><description>Hourly levels.</description></descriptions>
<geoLocations><geoLocation><geoLocationBox><westBoundLongitude>-9.5</westBoundLongitude>
<eastBoundLongitude>-6</eastBoundLongitude><southBoundLatitude>37</southBoundLatitude>
<northBoundLatitude>42</northBoundLatitude></geoLocationBox></geoLocation></geoLocations></resource>"""
MODS = f"""<mods xmlns="http://www.loc.gov/mods/v3">
<titleInfo><title>Tide gauges</title></titleInfo>
<name><namePart>North Station</namePart></name>
<name><namePart>Print Shop</namePart><role><roleTerm>prt</roleTerm></role></name>
<genre>dataset</genre><abstract>Hourly levels.</abstract><identifier type="doi">{DOI}</identifier>
<originInfo><publisher>Harbour Office</publisher><dateIssued>6 May 2014</dateIssued></originInfo>
<language><languageTerm>por</languageTerm></language><accessCondition>CC BY 4.0</accessCondition>
<subject><topic>tides</topic><cartographics>
<coordinates>(W 9°30ʹ--W 6°/N 42°--N 37°)</coordinates></cartographics></subject></mods>"""


def _field(tag, ind2=" ", link="", **subfields):
    subfields = {"6": link, **subfields} if link else subfields
    parts = (f'<subfield code="{code}">{text}</subfield>' for code, text in subfields.items())
    return f'<datafield tag="{tag}" ind1=" " ind2="{ind2}">{"".join(parts)}</datafield>'


MARC = f"""<record xmlns="http://www.loc.gov/MARC21/slim"><leader>00000nem a2200000 a 4500</leader>
<controlfield tag="001">42</controlfield><controlfield tag="008">{"por d":>40}</controlfield>
{_field("024", a=DOI)}{_field("034", d="W0093000", e="-6.0", f="N042.000000", g="N0370000")}
{_field("110", a="North Station,")}{_field("245", a="Tide gauges /", c="North Station.")}
{_field("264", b="Harbour Office,", c="2014-05-06")}{_field("520", a="Hourly levels.")}
{_field("540", a="CC BY 4.0")}{_field("650", a="tides.")}</record>"""
SAMPLES = {
    "dc": DUBLIN_CORE,
    "iso19139": ISO_19139,
    "iso19115-3": ISO_19115_3,
    "datacite": DATACITE,
    "mods": MODS,
    "marcxml": MARC,
}


def document_of(text):
    ((_, record),) = records_in(xml.parse(text.encode()))
    return record.document(text, "https://example.org/fallback")


@pytest.mark.parametrize("schema", SAMPLES)
def test_one_resource_reads_alike_in_every_schema(schema):
    document = document_of(SAMPLES[schema])
    assert (document.title, document.author) == ("Tide gauges", "North Station")
    assert (document.keywords, document.date) == (["tides"], "2014-05-06T00:00:00Z")
    assert document.text.startswith("Hourly levels.")
    assert document.url == f"https://doi.org/{DOI}"
    assert document.extra == {
        "schema": schema,
        "identifiers": [f"uuid:{UUID}"] * schema.startswith("iso") + [f"doi:{DOI}"],
        "publisher": "Harbour Office",
        "bbox": [-9.5, 37, -6, 42],
        "type": ["map" if schema == "marcxml" else "dataset"],
        "language": ["pt"],
        "rights": ["CC BY 4.0"],
        "date_precision": "day",
        "raw": SAMPLES[schema],
        "raw_type": "application/xml",
    }


@given(st.sampled_from(list(SAMPLES.values())), st.data())
def test_a_record_with_parts_missing_or_garbled_still_maps(sample, data):
    root = xml.parse(sample.encode())
    odd = st.sampled_from(["", "nan", "1e999", "W.", "0000-00-00", "9999-12-31T23:59-23:00", "²"])
    for element in data.draw(st.lists(st.sampled_from(list(root.iter())[1:]), max_size=12)):
        element.clear()
        element.text = data.draw(odd)
    ((_, record),) = records_in(root)
    document = record.document("", "https://example.org/")
    assert checked(document)[0].url.startswith("https://")
    assert all(abs(edge) <= 180 for edge in document.extra.get("bbox", []))


@pytest.mark.parametrize(
    ("crs", "lower", "upper", "box"),
    [
        ("urn:ogc:def:crs:EPSG:6.6:4326", "37 -9.5", "42 -6", [-9.5, 37, -6, 42]),
        ("urn:ogc:def:crs:EPSG:6.6:4326", "-20 176", "-12 -178", [176, -20, -178, -12]),
        ("urn:ogc:def:crs:EPSG:6.6:4326", "-6 37", "-9.5 42", [-9.5, 37, -6, 42]),
        ("urn:ogc:def:crs:EPSG:6.6:4326", "-178 -20", "176 -12", [176, -20, -178, -12]),
        ("urn:ogc:def:crs:EPSG:6.6:4326", "180 -90", "-180 90", [-180, -90, 180, 90]),
        ("urn:ogc:def:crs:EPSG:6.6:4326", "-180 -90", "180 90", [-180, -90, 180, 90]),
        ("urn:ogc:def:crs:EPSG::3763", "-6 37", "-9.5 42", [-9.5, 37, -6, 42]),
        ("urn:ogc:def:crs:EPSG::4326", "-6 37", "-9.5 42", [-9.5, 37, -6, 42]),
        ("::WGS 1984", "-6 37", "-9.5 42", [-9.5, 37, -6, 42]),
        ("urn:ogc:def:crs:EPSG::4326", "37 -9.5", "42 -6", [-9.5, 37, -6, 42]),
        ("urn:ogc:def:crs:EPSG::3763", "-90000 100", "-80000 900", None),
        ("urn:ogc:def:crs:OGC::CRS84", "176 -20", "-178 -12", [176, -20, -178, -12]),
        ("EPSG:4326", "-90 -180", "90 180", [-180, -90, 180, 90]),
        ("", "176 -20", "-178 -12", [176, -20, -178, -12]),
        ("::WGS 1984", "-6", "-9.5 37 42", None),
    ],
)
def test_a_box_in_each_order_that_servers_write(crs, lower, upper, box):
    record = (
        f'<Record xmlns="{CSW}" {DC}><dc:title>Coast</dc:title><BoundingBox crs="{crs}">'
        f"<LowerCorner>{lower}</LowerCorner><UpperCorner>{upper}</UpperCorner></BoundingBox></Record>"
    )
    assert document_of(record).extra.get("bbox") == box


@pytest.mark.parametrize(
    ("field", "plain"),
    [
        ("Mar&eacute;s &amp; d&#8217;ventos", "Marés & d’ventos"),
        ("<p>Ebb</p>\n<p>and&nbsp;<a href='?a=1&b'>flow</a></p>", "Ebb\n\nand flow"),
        ("CO<sub>2</sub> at x<y, R&D;\n<http://a/>", "CO2 at x<y, R&D;\n<http://a/>"),
        ("&lt;i&gt;Fucus&lt;/i&gt; beds", "Fucus beds"),
        ("<jats:title>Aim</jats:title><jats:p>Ebb</jats:p>", "Aim\n\nEbb"),
        ("Ebb<BR>flow", "Ebb\nflow"),
        *((same, same) for same in ["0<a and b>1", "List<T>, <b>", "?a=1&copy=2", "&notes; AT&T"]),
    ],
)
def test_html_pasted_into_a_field_becomes_text(field, plain):
    document = document_of(oai_dc(title=field, description=field, creator=field, subject=field))
    assert (document.title, document.text) == (plain, plain)
    assert [document.author] == document.keywords == [" ".join(plain.split())]


@pytest.mark.parametrize("mark", [' gco:isoType="gmd:MD_Metadata"', ""])
def test_a_profile_of_iso_reads_as_iso(mark):
    profile = (
        ISO_19139.replace(f"gmd:MD_Metadata {GMD}", f'p:P_Metadata xmlns:p="urn:p" {GMD}{mark}')
        .replace("gmd:MD_Metadata>", "p:P_Metadata>")
        .replace("gmd:MD_DataIdentification", "p:P_DataIdentification")
        .replace(
            "<gco:CharacterString>Tide gauges</gco:CharacterString>",
            "<gmd:PT_FreeText>"
            + "".join(
                f"<gmd:textGroup><gmd:LocalisedCharacterString>{title}"
                "</gmd:LocalisedCharacterString></gmd:textGroup>"
                for title in ("", "Tide gauges", "Pegel")
            )
            + "</gmd:PT_FreeText>",
        )
    )
    document = document_of(profile)
    assert (document.title, document.author) == ("Tide gauges", "North Station")
    assert (document.extra["schema"], "Pegel" in document.text) == ("iso19139", True)


def marc_of(*fields):
    return document_of(f"<record>{_field('245', a='Prilivy.')}{''.join(fields)}</record>")


@pytest.mark.parametrize(
    "better",
    [
        _field("264", "1", b="Harbour Office", c="[2009]"),
        _field("260", b="Harbour Office", c="2009, c1950"),
        _field("264", "1", b="Harbour Office", c="[date of publication not identified]")
        + '<controlfield tag="008">100101t20091950</controlfield>',
    ],
)
def test_marc_is_dated_by_its_publication(better):
    others = [_field("264", event, b="Print Shop", c="1950") for event in "0234"]
    document = marc_of(*others, better)
    assert (document.date[:4], document.extra["publisher"]) == ("2009", "Harbour Office")
    assert marc_of(others[-1]).date[:4] == "1950"


def test_a_repeated_marc_term_is_a_keyword_of_its_own():
    terms = _field("653", a="tides", x="tables", z="winds.").replace('"z"', '"a"')
    assert marc_of(terms).keywords == ["tides -- tables", "winds"]


def test_marc_in_its_original_script():
    document = marc_of(
        _field("110", a="Severnaia stantsiia"),
        _field("264", "1", c="2009"),
        _field("880", link="245-01/(N", a="Приливы."),
        _field("880", link="110-02/(N", a="Северная станция"),
        _field("880", link="650-00", a="море"),
        _field("880", "1", "264-03", b="Порт", c="1430"),
        _field("880", link="502-04", a="Диссертация"),
    )
    assert (document.title, document.text) == ("Prilivy", "Приливы\n\nПорт\n\nДиссертация")
    assert (document.author, document.keywords) == (
        "Severnaia stantsiia; Северная станция",
        ["море"],
    )
    assert document.date[:4] == "2009"


def test_a_citation_with_no_break_spaces_is_no_identifier():
    citation = "North Station (2014). Tide gauges. Harbour Notes 3.".replace(" ", "\xa0")
    assert "identifiers" not in document_of(oai_dc(identifier=citation)).extra


def test_the_landing_page_is_preferred_to_the_file():
    record = oai_dc(
        title="Thesis",
        identifier="https://example.org/7/1/thesis.pdf",
        relation=["https://example.org/other", "https://example.org/7/"],
    )
    assert document_of(record).url == "https://example.org/7/"
    assert document_of(oai_dc(relation="https://example.org/7/")).url == "https://example.org/7/"
    record = oai_dc(identifier=["https://example.org/", "hdl:2027/7"])
    assert document_of(record).url == "https://hdl.handle.net/2027/7"
    assert document_of(oai_dc(title="A", identifier="javascript:x")).url.endswith("/fallback")


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        ("http://dx.doi.org/10.5555/A%2Fb", "doi:10.5555/a/b"),
        ("DOI: 10.5555/a", "doi:10.5555/a"),
        ("https://hdl.handle.net/2027/x.1", "hdl:2027/x.1"),
        ("https://example.org/handle/19716/9", "hdl:19716/9"),
        ("https://example.org/handle/123456789/9", "https://example.org/handle/123456789/9"),
        ("hdl:123456789/9", ""),
        ("doi:n/a", ""),
        (f"urn:uuid:{UUID}", f"uuid:{UUID}"),
    ],
)
def test_only_real_identifiers_can_make_duplicates(typed, normal):
    assert values.identifier(typed) == normal


@pytest.mark.parametrize(
    ("typed", "day"),
    [
        ("1911-1924", "1911"),
        ("[ca. 1935?]", "1935"),
        ("December 2010", "2010-12"),
        ("2010-03-04/2014-01-01", "2010-03-04"),
        ("27.03.2004", "2004-03-27"),
        ("01/02/2007", "2007"),
        ("10000-01-01", None),
        ("MONTHS_WITHHELD:1200", None),
        ("info:eu-repo/date/embargoEnd/2018-05-27", None),
    ],
)
def test_catalogue_dates(typed, day):
    record = MetadataRecord(schema="dc", date=values.earliest([typed]))
    document = record.document("", "https://example.org/")
    assert period_of(document) == (day or "")
    assert document.date == (day and f"{day}-01-01"[:10] + "T00:00:00Z")


def test_xml_never_fetches_an_entity_or_dtd(host, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    record = oai_dc(title="TITLE")
    assert document_of(f'<!DOCTYPE dc SYSTEM "{host.url}/a.dtd">{record}').title == "TITLE"
    for place in (f"{host.url}/entity", secret.as_uri()):
        with pytest.raises(Rejected, match="not well-formed"):
            document_of(
                f'<!DOCTYPE dc [<!ENTITY e SYSTEM "{place}">]>{record.replace("TITLE", "&e;")}'
            )
    assert host.log == []


def test_deep_nesting_is_refused():
    with pytest.raises(Rejected, match="not well-formed"):
        xml.parse(b"<a>" * 5000 + b"</a>" * 5000)
