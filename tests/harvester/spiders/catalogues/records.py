"""Invented metadata records."""

from xml.sax.saxutils import escape

DC = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'
GMD = 'xmlns:gmd="http://www.isotc211.org/2005/gmd" xmlns:gco="http://www.isotc211.org/2005/gco"'
CSW = "http://www.opengis.net/cat/csw/2.0.2"
_CODES = "http://www.isotc211.org/2005/resources/Codelist/gmxCodelists.xml"


def oai_dc(**fields):
    elements = "".join(
        f"<dc:{name}>{escape(value)}</dc:{name}>"
        for name, values in fields.items()
        for value in ([values] if isinstance(values, str) else values)
    )
    return (
        f'<oai_dc:dc xmlns:oai_dc="http://www.openarchives.org/OAI/2.0/oai_dc/" {DC}>'
        f"{elements}</oai_dc:dc>"
    )


def _text(name, value):
    return f"<gmd:{name}><gco:CharacterString>{escape(value)}</gco:CharacterString></gmd:{name}>"


def _code(name, kind, value):
    return (
        f'<gmd:{name}><gmd:{kind} codeList="{_CODES}#{kind}" codeListValue="{value}">{value}'
        f"</gmd:{kind}></gmd:{name}>"
    )


def _party(name, role):
    return (
        f"<gmd:CI_ResponsibleParty>{_text('organisationName', name)}"
        f"{_code('role', 'CI_RoleCode', role)}</gmd:CI_ResponsibleParty>"
    )


def iso(id, title="Tide gauges", abstract="Hourly levels.", modified="2015-03-01", keyword="tides"):
    edges = zip(
        ("westBoundLongitude", "eastBoundLongitude", "southBoundLatitude", "northBoundLatitude"),
        (-9.5, -6.0, 37.0, 42.0),
        strict=True,
    )
    box = "".join(f"<gmd:{name}><gco:Decimal>{at}</gco:Decimal></gmd:{name}>" for name, at in edges)
    return f"""<gmd:MD_Metadata {GMD}>{_text("fileIdentifier", id)}
{_code("hierarchyLevel", "MD_ScopeCode", "dataset")}
<gmd:contact>{_party("Records Desk", "pointOfContact")}</gmd:contact>
<gmd:dateStamp><gco:Date>{modified}</gco:Date></gmd:dateStamp>
<gmd:identificationInfo><gmd:MD_DataIdentification>
<gmd:citation><gmd:CI_Citation>{_text("title", title)}
<gmd:date><gmd:CI_Date><gmd:date><gco:Date>2014-05-06</gco:Date></gmd:date>
{_code("dateType", "CI_DateTypeCode", "publication")}</gmd:CI_Date></gmd:date>
</gmd:CI_Citation></gmd:citation>{_text("abstract", abstract)}
<gmd:pointOfContact>{_party("North Station", "originator")}</gmd:pointOfContact>
<gmd:pointOfContact>{_party("Harbour Office", "publisher")}</gmd:pointOfContact>
<gmd:descriptiveKeywords><gmd:MD_Keywords>{_text("keyword", keyword)}</gmd:MD_Keywords>
</gmd:descriptiveKeywords>
<gmd:resourceConstraints><gmd:MD_Constraints>{_text("useLimitation", "CC BY 4.0")}
</gmd:MD_Constraints></gmd:resourceConstraints>{_text("language", "por")}
<gmd:extent><gmd:EX_Extent><gmd:geographicElement><gmd:EX_GeographicBoundingBox>{box}
</gmd:EX_GeographicBoundingBox></gmd:geographicElement></gmd:EX_Extent></gmd:extent>
</gmd:MD_DataIdentification></gmd:identificationInfo></gmd:MD_Metadata>"""
