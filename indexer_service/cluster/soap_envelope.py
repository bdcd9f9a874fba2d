"""Reading and writing SOAP 1.1 messages."""

import re
from collections.abc import AsyncIterator, Iterable
from html import escape
from urllib.parse import quote

from lxml import etree

from sheaf.errors import BadInput

NAMESPACE = "http://soap.api/"
MEDIA_TYPE = "text/xml; charset=utf-8"
_SOAP = "http://schemas.xmlsoap.org/soap/envelope/"
_START = f'<?xml version="1.0" encoding="UTF-8"?><S:Envelope xmlns:S="{_SOAP}"><S:Body>'
_END = "</S:Body></S:Envelope>"
_NEXT_ACTOR = "http://schemas.xmlsoap.org/soap/actor/next"
_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
Element = etree._Element


class SoapFault(BadInput):
    """An error that is answered with a SOAP fault. `code` is the `faultcode`."""

    def __init__(self, message: str, code: str = "Client") -> None:
        super().__init__(message)
        self.code = code


def content(xml: bytes, charset: str | None = None) -> Element:
    """The one element in a message's body."""
    try:
        parser = etree.XMLParser(encoding=charset, resolve_entities=False, no_network=True)
        root = etree.fromstring(xml, parser)
    except (etree.XMLSyntaxError, LookupError, ValueError) as error:
        raise SoapFault(f"The message is not well-formed XML: {error}.") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise SoapFault("A SOAP message may not have a document type declaration.")
    if root.tag != f"{{{_SOAP}}}Envelope":
        code = "VersionMismatch" if name_of(root) == "Envelope" else "Client"
        raise SoapFault("The message is not a SOAP 1.1 envelope.", code)
    for header in root.iterfind(f"{{{_SOAP}}}Header/*"):
        is_for_us = header.get(f"{{{_SOAP}}}actor", _NEXT_ACTOR) == _NEXT_ACTOR
        if is_for_us and header.get(f"{{{_SOAP}}}mustUnderstand") in ("1", "true"):
            raise SoapFault(f"The header {name_of(header)} is not understood.", "MustUnderstand")
    if (found := root.find(f"{{{_SOAP}}}Body/*")) is None:
        raise SoapFault("The message's body is empty.")
    return found


def name_of(element: Element) -> str:
    return etree.QName(element).localname


def namespace_of(element: Element) -> str | None:
    return None if element.prefix == "xml" else etree.QName(element).namespace


def children(parent: Element, name: str) -> list[Element]:
    """The children with this name in any namespace, except those marked `xsi:nil`."""
    return [one for one in parent.iterfind(f"{{*}}{name}") if one.get(_NIL) not in ("true", "1")]


def child(parent: Element, name: str) -> Element | None:
    return next(iter(children(parent, name)), None)


def text_of(element: Element) -> str:
    return str(element.xpath("string()"))


def message(namespace: str | None, name: str, part: str, values: Iterable[str]) -> bytes:
    start, end = _tags(namespace, name)
    return f"{_START}{start}{_parts(part, values)}{end}{_END}".encode()


async def answer(called: Element, pages: AsyncIterator[list[str]]) -> AsyncIterator[bytes]:
    start, end = _tags(namespace_of(called), name_of(called) + "Response")
    yield (_START + start).encode()
    async for page in pages:
        yield _parts("return", page).encode()
    yield (end + _END).encode()


def fault(code: str, reason: str, called: Element | None = None, *, invalid: bool = False) -> bytes:
    """A fault message. SOAP 1.1 requires a detail if the fault is about the body's call."""
    said = f"<faultcode>S:{code}</faultcode>{_parts('faultstring', [reason])}"
    if called is not None:
        start, end = _tags(namespace_of(called), "InvalidArgumentException")
        said += f"<detail>{start + _parts('message', [reason]) + end if invalid else ''}</detail>"
    return f"{_START}<S:Fault>{said}</S:Fault>{_END}".encode(errors="replace")


def _tags(namespace: str | None, name: str) -> tuple[str, str]:
    if not namespace:
        return f"<{name}>", f"</{name}>"
    return f'<ns2:{name} xmlns:ns2="{escape(namespace)}">', f"</ns2:{name}>"


def _parts(name: str, values: Iterable[str]) -> str:
    """One element for each value. Characters that XML forbids are percent-encoded."""
    parts = "".join([f"<{name}>{escape(value)}</{name}>" for value in values])
    return _NOT_XML.sub(lambda match: quote(match[0]), parts).replace("\r", "&#13;")
