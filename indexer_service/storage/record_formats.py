"""The XML formats in which a record's original can be passed on."""

from typing import TYPE_CHECKING, NamedTuple

from sheaf.document import Document
from sheaf.fields import RAW

if TYPE_CHECKING:
    from lxml import etree


class MetadataFormat(NamedTuple):
    namespace: str
    schema: str


_OAI, _LOC = "http://www.openarchives.org/OAI/2.0", "http://www.loc.gov"
DUBLIN_CORE = "oai_dc"
# The store keeps these prefixes, so a change here needs a migration.
FORMATS = {
    DUBLIN_CORE: MetadataFormat(f"{_OAI}/oai_dc/", f"{_OAI}/oai_dc.xsd"),
    "marc21": MetadataFormat(
        f"{_LOC}/MARC21/slim", f"{_LOC}/standards/marcxml/schema/MARC21slim.xsd"
    ),
    "mods": MetadataFormat(f"{_LOC}/mods/v3", f"{_LOC}/standards/mods/mods.xsd"),
    **{
        f"marcxchange{version}": MetadataFormat(
            f"info:lc/xmlns/marcxchange-v{version}",
            f"{_LOC}/standards/iso25577/marcxchange-{schema}.xsd",
        )
        for version, schema in ((1, "1-1"), (2, "2-0"))
    },
    **{
        prefix: MetadataFormat(
            f"http://datacite.org/schema/kernel-{version}",
            f"http://schema.datacite.org/meta/kernel-{version}/metadata.xsd",
        )
        for prefix, version in (("datacite", 4), ("datacite3", 3))
    },
    "oai_openaire": MetadataFormat(
        "http://namespace.openaire.eu/schema/oaire/",
        "https://www.openaire.eu/schema/repo-lit/4.0/openaire.xsd",
    ),
    "iso19139": MetadataFormat(
        "http://www.isotc211.org/2005/gmd", "http://www.isotc211.org/2005/gmd/gmd.xsd"
    ),
    "csw": MetadataFormat(
        "http://www.opengis.net/cat/csw/2.0.2", "http://schemas.opengis.net/csw/2.0.2/record.xsd"
    ),
}
_PREFIXES = {one.namespace: prefix for prefix, one in FORMATS.items()}


def original_of(document: Document) -> "tuple[str, etree._Element] | None":
    """The prefix and root of a document's original, if it is whole XML in a known format."""
    if not (raw := RAW.values(document)):
        return None
    from lxml import etree  # Importing it would slow every search.

    parser = etree.XMLParser(
        resolve_entities=False, encoding="utf-8", remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(raw[0].encode(errors="replace"), parser)
    except etree.XMLSyntaxError:
        return None
    prefix = _PREFIXES.get(etree.QName(root).namespace or "")
    # Entities that a document type declares would be undefined in an answer.
    return (prefix, root) if prefix and not root.getroottree().docinfo.doctype else None
