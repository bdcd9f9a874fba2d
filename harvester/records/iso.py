"""ISO 19139 and ISO 19115-3, which name most things alike."""

from harvester.records import values
from harvester.records.record import MetadataRecord
from harvester.records.xml import Element, find, first, name_of, namespace_of, text_of

_ABOUT = "identificationInfo/*"
_CITATION = f"{_ABOUT}/citation/*"
_CREATORS = {"author", "coAuthor", "originator", "principalInvestigator"}
_XLINK = "{http://www.w3.org/1999/xlink}href"


def read(element: Element) -> MetadataRecord:
    id = _value(element, "fileIdentifier", "metadataIdentifier/*/code")
    parties = find(element, f"{_CITATION}/citedResponsibleParty/*")
    parties += find(element, f"{_ABOUT}/pointOfContact/*")
    roles = [(_value(party, "role"), _name(party)) for party in parties]
    dated = [
        (_value(one, "dateType"), _value(one, "date"))
        for one in find(element, f"{_CITATION}/date/*")
    ]
    stamps = _values(element, "dateStamp", "dateInfo/*/date")
    codes = f"{_CITATION}/identifier/*/code"
    anchors = [one.get(_XLINK, "") for one in find(element, f"{codes}/Anchor")]
    names = [*_values(element, "dataSetURI", codes), *anchors]
    about = next(iter(find(element, "identificationInfo")), element)
    return MetadataRecord(
        schema="iso19115-3" if "/19115/-3/" in namespace_of(about) else "iso19139",
        id=id,
        title=_value(element, f"{_CITATION}/title"),
        abstract=_values(element, f"{_ABOUT}/abstract"),
        notes=[
            *_values(element, f"{_CITATION}/alternateTitle", f"{_ABOUT}/purpose"),
            *_values(element, ".//lineage/*/statement", "resourceLineage/*/statement"),
            *filter(None, map(text_of, find(element, f"{_ABOUT}//LocalisedCharacterString"))),
        ],
        creators=[name for role, name in roles if role in _CREATORS]
        or [name for role, name in roles if role != "publisher"],
        subjects=_values(
            element, f"{_ABOUT}/descriptiveKeywords/*/keyword", f"{_ABOUT}/topicCategory"
        ),
        date=values.earliest(
            (day for event, day in dated if event == "publication"),
            (day for _, day in dated),
            stamps,
        ),
        modified=max(stamps, default=""),
        links=_values(element, "metadataLinkage/*/linkage", "dataSetURI") + _pages(element),
        identifiers=[id, *names],
        publisher=next((name for role, name in roles if role == "publisher"), ""),
        bbox=values.around(
            values.box(*(first(box, edge) for edge in values.EDGES))
            for box in find(element, f"{_ABOUT}//EX_GeographicBoundingBox")
        ),
        types=_values(element, "hierarchyLevel", "metadataScope/*/resourceScope"),
        languages=_values(element, f"{_ABOUT}/language", f"{_ABOUT}/defaultLocale/*/language")
        or _values(element, "language", "defaultLocale/*/language"),
        rights=_values(
            element,
            f"{_ABOUT}/resourceConstraints/*/useLimitation",
            f"{_ABOUT}/resourceConstraints/*/otherConstraints",
        ),
    )


def _values(element: Element, *paths: str) -> list[str]:
    """The values of properties. Each is wrapped in a typed element, which translations follow."""
    found = []
    for wrapper in (one for path in paths for one in find(element, path)):
        value = next(wrapper.iterchildren("{*}*"), wrapper)
        if name_of(value) in ("PT_FreeText", "PT_FreeURL"):  # Translations alone.
            value = next((one for one in find(value, "*/*") if text_of(one)), value)
        found.append(value.get("codeListValue") or text_of(value))
    return [text for text in found if text]


def _value(element: Element, *paths: str) -> str:
    return next(iter(_values(element, *paths)), "")


def _name(party: Element) -> str:
    swiss = " ".join(_values(party, "individualFirstName", "individualLastName"))
    return swiss or _value(party, "individualName", "organisationName", "party/*/name")


def _pages(element: Element) -> list[str]:
    """The online resources that may be landing pages. Most are services and downloads."""
    return [
        _value(resource, "linkage")
        for resource in find(element, "distributionInfo//CI_OnlineResource")
        if _value(resource, "function") == "information"
        or "landing" in _value(resource, "name").lower()
    ]
