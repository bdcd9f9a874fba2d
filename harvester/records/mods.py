"""MODS 3."""

from harvester.records import marc, values
from harvester.records.record import MetadataRecord
from harvester.records.xml import Element, find, first, joined, text_of, texts

_CREATORS = {"aut", "author", "cre", "creator"}


def read(element: Element) -> MetadataRecord:
    infos = sorted(find(element, "titleInfo"), key=lambda info: "type" in info.attrib)
    titles = [_title(info) for info in infos] or [""]
    names = find(element, "name")
    creators = [_name(name) for name in names if _is_creator(name)]
    urls = sorted(find(element, "location/url"), key=_rank)
    identifiers = [
        _identifier(one) for one in find(element, "identifier") if not one.get("invalid")
    ]
    return MetadataRecord(
        schema="mods",
        id=first(element, "recordInfo/recordIdentifier"),
        title=titles[0],
        abstract=texts(element, "abstract"),
        notes=[
            *titles[1:],
            *(_name(name) for name in names if not _is_creator(name)),
            *texts(element, "tableOfContents", "note"),
        ],
        creators=creators,
        subjects=texts(
            element,
            *(f"subject/{part}" for part in ("topic", "geographic", "temporal")),
            "subject/name/namePart",
        ),
        date=values.earliest(
            *(
                texts(element, f"originInfo/{name}")
                for name in ("dateIssued", "dateCreated", "copyrightDate")
            )
        ),
        links=[*map(text_of, urls), *identifiers],
        identifiers=identifiers,
        publisher=first(element, "originInfo/publisher", "originInfo/agent/namePart"),
        bbox=values.around(
            map(marc.statement_box, texts(element, "subject/cartographics/coordinates"))
        ),
        types=texts(element, "typeOfResource", "genre"),
        languages=texts(element, "language/languageTerm"),
        rights=texts(element, "accessCondition"),
    )


def _title(info: Element) -> str:
    article = first(info, "nonSort")
    main = joined([article, first(info, "title")], "" if article.endswith(("'", "’")) else " ")
    return joined(
        [joined([main, *texts(info, "subTitle")], ": "), *texts(info, "partNumber", "partName")],
        ". ",
    )


def _name(name: Element) -> str:
    parts = [part for part in find(name, "namePart") if part.get("type") != "date"]
    parts.sort(key=lambda part: part.get("type") != "family")
    return joined(map(text_of, parts), ", ") or first(name, "displayForm")


def _is_creator(name: Element) -> bool:
    roles = {role.lower().rstrip(".") for role in texts(name, "role/roleTerm")}
    return not roles or not roles.isdisjoint(_CREATORS)


def _rank(url: Element) -> tuple[bool, bool]:
    return url.get("access", "object in context") != "object in context", not url.get("usage")


def _identifier(element: Element) -> str:
    text = text_of(element)
    return f"hdl:{text}" if element.get("type") in ("hdl", "handle") and ":" not in text else text
