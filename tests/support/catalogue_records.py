"""Records in each schema, with other titles, roles and relations, as documents."""

from xml.sax.saxutils import escape

from msgspec.structs import replace

from harvester.records import schemas, xml


def record(id, original, **fields):
    [(_, read)] = schemas.records_in(xml.parse(original.encode()))
    document = read.document(original, f"https://catalogue.example.org/{id}")
    return replace(document, id=id, source="catalogue", **fields)


def dublin_core(id, **elements):
    lists = {name: [one] if isinstance(one, str) else one for name, one in elements.items()}
    inner = "".join(f"<{name}>{escape(one)}</{name}>" for name in lists for one in lists[name])
    return record(id, f'<dc xmlns="http://purl.org/dc/elements/1.1/">{inner}</dc>')


DC = dublin_core(
    "dc",
    title=["Tide tables", "Gezeitentafeln"],
    creator=["Keeper, Head", "Harbour Board"],
    contributor=["Pilot, Chief", "clerk@example.org"],
    subject="Tide gauges",
    description="Heights of the tide.",
    date="1974-08",
    type="Doctoral dissertation",
    language="eng",
    publisher="Harbour Press",
    rights="http://creativecommons.org/licenses/by/4.0/",
    identifier="doi:10.1234/tides_1",
    relation=["10.1234/gauges", "http://resolver.example.org/Tides:1", "javascript:alert(1)"],
)
DATACITE = record(
    "datacite",
    """<resource xmlns="http://datacite.org/schema/kernel-4">
    <identifier>10.1234/soundings</identifier>
    <titles><title titleType="TranslatedTitle">Lotungen</title><title>Soundings</title></titles>
    <contributors><contributor contributorType="DataCurator">
      <contributorName>Pilot, Chief</contributorName></contributor></contributors>
    <relatedIdentifiers><relatedIdentifier relationType="IsPartOf"
      relatedIdentifierType="Handle">1234/5</relatedIdentifier></relatedIdentifiers>
    <rightsList><rights rightsURI="https://creativecommons.org/publicdomain/zero/1.0/"
      >Free to use</rights></rightsList></resource>""",
)
MODS = record(
    "mods",
    """<mods xmlns="http://www.loc.gov/mods/v3"><titleInfo><title>Buoys</title></titleInfo>
    <titleInfo type="translated"><title>Tonnen</title></titleInfo><genre>article</genre>
    <name><namePart type="given">Chief</namePart><namePart type="family">Pilot</namePart>
      <role><roleTerm>edt</roleTerm><roleTerm>Editor</roleTerm></role></name>
    <name><namePart>Keeper, Head</namePart><role><roleTerm>author</roleTerm></role></name>
    <relatedItem type="host"><titleInfo><title>Coast Notes</title></titleInfo>
      <identifier type="doi">10.1234/notes</identifier></relatedItem></mods>""",
)
MARC = record(
    "marc",
    """<record xmlns="http://www.loc.gov/MARC21/slim">
    <datafield tag="245"><subfield code="a">Mayaki /</subfield></datafield>
    <datafield tag="242"><subfield code="a">Lighthouses.</subfield></datafield>
    <datafield tag="880"><subfield code="6">245-01</subfield><subfield code="a">Маяки</subfield>
    </datafield><datafield tag="700"><subfield code="a">Pilot, Chief,</subfield>
      <subfield code="e">translator.</subfield></datafield>
    <datafield tag="856" ind2="2"><subfield code="u">https://example.org/plates</subfield>
    </datafield></record>""",
)
ISO = record(
    "iso",
    """<MD_Metadata xmlns="http://www.isotc211.org/2005/gmd"><identificationInfo><About>
    <citation><CI_Citation><title><CharacterString>Reefs</CharacterString><PT_FreeText><textGroup>
      <LocalisedCharacterString>Riffe</LocalisedCharacterString></textGroup></PT_FreeText></title>
    </CI_Citation></citation>
    <pointOfContact><Party><organisationName><CharacterString>Pilot Office</CharacterString>
      </organisationName><role><Code codeListValue="pointOfContact"/></role></Party>
    </pointOfContact><aggregationInfo><Aggregate><aggregateDataSetIdentifier><MD_Identifier>
      <code><CharacterString>doi:10.1234/atlas</CharacterString></code></MD_Identifier>
      </aggregateDataSetIdentifier><associationType><Code codeListValue="largerWorkCitation"/>
    </associationType></Aggregate></aggregationInfo></About></identificationInfo></MD_Metadata>""",
)
ALL = (DC, DATACITE, MODS, MARC, ISO)
