"""The DataCite kernel, versions 2 to 4."""

from harvester.records import values
from harvester.records.record import MetadataRecord
from harvester.records.xml import Element, find, first, text_of, texts


def read(element: Element) -> MetadataRecord:
    titles = sorted(find(element, "titles/title"), key=lambda title: "titleType" in title.attrib)
    names = [text_of(title) for title in titles] or [""]
    issued = [
        text_of(one) for one in find(element, "dates/date") if one.get("dateType") == "Issued"
    ]
    places = find(element, ".//geoLocationBox") + find(element, ".//geoLocationPoint")
    rights = find(element, ".//rights")
    return MetadataRecord(
        schema="datacite",
        id=first(element, "identifier"),
        title=names[0],
        abstract=[_lines(one) for one in find(element, "descriptions/description")],
        notes=names[1:] + texts(element, ".//contributorName", ".//geoLocationPlace"),
        creators=texts(element, "creators/creator/creatorName"),
        subjects=texts(element, "subjects/subject"),
        date=values.earliest(issued, texts(element, "publicationYear")),
        links=texts(element, "identifier"),
        identifiers=texts(element, "identifier", "alternateIdentifiers/alternateIdentifier"),
        publisher=first(element, "publisher"),
        bbox=values.around(map(_box, places)),
        types=[
            one.get("resourceTypeGeneral") or text_of(one) for one in find(element, "resourceType")
        ],
        languages=texts(element, "language"),
        rights=[text_of(one) or one.get("rightsURI", "") for one in rights],
    )


def _lines(description: Element) -> str:
    """An element's text. Its only child elements are line breaks."""
    return "\n".join(line.strip() for line in description.itertext()).strip()


def _box(place: Element) -> list[float] | None:
    if edges := texts(place, *values.EDGES):
        return values.box(*edges)
    if point := texts(place, "pointLongitude", "pointLatitude"):
        return values.box(*point, *point)
    # Version 3 has pairs of latitude and longitude.
    numbers = text_of(place).split()
    return values.box(*numbers[:2][::-1], *numbers[-2:][::-1])
