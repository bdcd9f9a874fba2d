"""A document as XML: its original record, or Dublin Core made from its fields."""

import re
from urllib.parse import quote
from xml.sax.saxutils import escape

from lxml import etree

from indexer_service.analysis.masking import masked
from indexer_service.search.citations import shown_details
from indexer_service.storage.record_formats import DUBLIN_CORE, FORMATS, original_of
from sheaf import fields
from sheaf.document import Document

XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escaped(text: str) -> str:
    """Text for an element or an attribute. Control characters become spaces."""
    return escape(_NOT_XML.sub(" ", text), {'"': "&quot;"})


def elements(*pairs: tuple[str, str]) -> str:
    return "".join(f"<{name}>{escaped(text)}</{name}>" for name, text in pairs if text)


def metadata_of(document: Document, prefix: str, site_url: str) -> str:
    """A masked document in a format, or nothing if it does not have that format."""
    if (original := original_of(document)) and original[0] == prefix:
        return _masked_xml(original[1])
    return _dublin_core(document, site_url) if prefix == DUBLIN_CORE else ""


def _masked_xml(root: etree._Element) -> str:
    """The record is masked once more, since XML may escape part of an address."""
    for element in root.iter():
        element.text = element.text and masked(element.text)
        element.tail = element.tail and masked(element.tail)
        for name, value in element.items():
            element.set(name, masked(value))
    text = etree.tostring(root, encoding="unicode")
    # Otherwise elements without a namespace would take that of the envelope.
    return text if None in root.nsmap else text.replace(" ", ' xmlns="" ', 1)


def _dublin_core(document: Document, site_url: str) -> str:
    details = shown_details(document, sees_addresses=False)
    permalink = f"{site_url}/documents/{quote(document.id, safe='')}"
    urls = [document.url] if re.match("https?://", document.url, re.I) else []
    values = {
        "title": [document.title, *details.titles],
        "creator": document.authors,
        "subject": document.keywords if details.has_subjects else [],
        "description": [document.text],
        "publisher": fields.PUBLISHER.values(document),
        "contributor": [name for _, name in details.contributors],
        "date": [
            fields.period_of(document) if fields.date_precision(document) else document.date or ""
        ],
        "type": fields.TYPE.values(document),
        "identifier": [*urls, *fields.IDENTIFIERS.values(document), permalink],
        "language": fields.LANGUAGE.values(document),
        "relation": [target for _, target in details.relations],
        "rights": [*fields.RIGHTS.values(document), *details.rights],
    }
    pairs = ((f"dc:{name}", one) for name, some in values.items() for one in dict.fromkeys(some))
    namespace, schema = FORMATS[DUBLIN_CORE]
    return (
        f'<oai_dc:dc xmlns:oai_dc="{namespace}" xmlns:dc="http://purl.org/dc/elements/1.1/" {XSI} '
        f'xsi:schemaLocation="{namespace} {schema}">{elements(*pairs)}</oai_dc:dc>'
    )
