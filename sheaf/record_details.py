"""Other titles, contributors, relations and rights, read from a record's stored original.

They are read when a record is indexed or shown, so records that are never harvested again have
them too.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from lxml import etree

Labelled = tuple[str, str]
"""A role or a type of relation, and its name or target."""

HOST = "Published in"
_AUTHORS = {"Author", "Co author", "Creator", "Originator", "Principal investigator"}
_RELATORS = {
    "aut": "author", "cre": "creator", "edt": "editor", "trl": "translator", "ill": "illustrator",
    "ths": "thesis advisor", "dgs": "degree supervisor", "dgg": "degree granting institution",
    "ctb": "contributor", "com": "compiler", "pht": "photographer", "ctg": "cartographer",
    "cmp": "composer", "prf": "performer", "fnd": "funder", "spn": "sponsor", "pbl": "publisher",
    "ive": "interviewee", "ivr": "interviewer", "oth": "other",
}  # fmt: skip
_DC_RELATIONS = re.compile(r"relation|references|replaces|requires|has[A-Z]\w+|is[A-Z]\w+(Of|By)")
_STEP = re.compile(r"(?<![\w@'-])([A-Za-z]\w*)(?![\w(:'-])")


class RecordDetails(NamedTuple):
    titles: tuple[str, ...] = ()
    """Every title but the first: translations, subtitles and variants."""
    contributors: tuple[Labelled, ...] = ()
    relations: tuple[Labelled, ...] = ()
    rights: tuple[str, ...] = ()
    """Licence links and whole statements, which the field `rights` leaves out."""
    has_subjects: bool = True
    """Otherwise the record's keywords were drawn from its text."""

    def changed(self, change: Callable[[str], str]) -> "RecordDetails":
        """A copy with each text changed."""
        return self._replace(
            titles=tuple(map(change, self.titles)),
            contributors=tuple((change(role), change(one)) for role, one in self.contributors),
            relations=tuple((change(kind), change(one)) for kind, one in self.relations),
            rights=tuple(map(change, self.rights)),
        )


@lru_cache(4)  # Several fields read each record in turn.
def read_details(schema: str, original: str) -> RecordDetails:
    if not (read := _READERS.get(schema)):
        return RecordDetails()
    parser = etree.XMLParser(resolve_entities=False, encoding="utf-8")
    try:
        return read(etree.fromstring(original.encode(errors="replace"), parser))
    except etree.XMLSyntaxError:
        return RecordDetails()


def _dublin_core(root: etree._Element) -> RecordDetails:
    said: dict[str, list[str]] = {}
    for child in root.iterchildren("{*}*"):
        if text := _text(child):
            said.setdefault(str(child.tag).rpartition("}")[2], []).append(text)
    return _details(
        said.get("title", [])[1:] + said.get("alternative", []),
        (("", name) for name in said.get("contributor", [])),
        ((kind, one) for kind in said if _DC_RELATIONS.fullmatch(kind) for one in said[kind]),
        said.get("rights", []) + said.get("license", []),
        "subject" in said,
    )


def _datacite(root: etree._Element) -> RecordDetails:
    titles = sorted(_find(root, "titles/title"), key=lambda one: "titleType" in one.attrib)
    return _details(
        map(_text, titles[1:]),
        (
            (one.get("contributorType", ""), _first(one, "contributorName"))
            for one in _find(root, "contributors/contributor")
        ),
        (
            (one.get("relationType", ""), _identifier(one, "relatedIdentifierType"))
            for one in _find(root, "relatedIdentifiers/relatedIdentifier")
        ),
        _texts(root, ".//rights | .//rights/@rightsURI | .//rights/@rightsIdentifier")
        + _texts(root, "licenseCondition | licenseCondition/@uri"),
        bool(_texts(root, "subjects/subject")),
    )


def _mods(root: etree._Element) -> RecordDetails:
    infos = sorted(_find(root, "titleInfo"), key=lambda one: "type" in one.attrib)

    def name(one: etree._Element) -> str:
        parts = _texts(one, "namePart[@type='family']")
        parts += _texts(one, "namePart[not(@type='family')][not(@type='date')]")
        return ", ".join(parts) or _first(one, "displayForm")

    def relations() -> Iterator[Labelled]:
        for item in _find(root, "relatedItem"):
            kind = item.get("type", "")
            yield HOST if kind == "host" else kind, _first(item, "titleInfo/title")
            links = [_identifier(one, "type") for one in _find(item, "identifier")]
            for link in links + _texts(item, "location/url | @*[local-name()='href']"):
                yield "isPartOf" if kind == "host" else kind, link

    return _details(
        (" ".join(_texts(one, "nonSort | title | subTitle")) for one in infos[1:]),
        ((role, name(one)) for one in _find(root, "name") for role in _texts(one, "role/roleTerm")),
        relations(),
        _texts(root, "accessCondition | accessCondition/@*[local-name()='href']"),
        bool(_texts(root, "subject")),
    )


def _marc(root: etree._Element) -> RecordDetails:
    fields: dict[str, list[etree._Element]] = {}
    for field in _find(root, "datafield"):
        tag = field.get("tag", "")
        fields.setdefault(
            f"880/{_first(field, '*[@code=6]')[:3]}" if tag == "880" else tag, []
        ).append(field)

    def tagged(tags: str) -> list[etree._Element]:
        return [field for tag in tags.split() for field in fields.get(tag, [])]

    def parts(field: etree._Element, codes: str) -> list[str]:
        return [_text(one) for one in field if one.get("code") in set(codes)]

    def whole(field: etree._Element, codes: str) -> str:
        return " ".join(parts(field, codes)).rstrip(" /:;,=")

    related = [one for one in tagged("856") if one.get("ind2") == "2"]
    return _details(
        (whole(one, "abnp").removesuffix(".") for one in tagged("880/245 242 246 880/246")),
        (
            (role, whole(one, "ab"))
            for one in tagged("100 110 700 710")
            for role in parts(one, "e") or parts(one, "4")
        ),
        [(HOST, whole(one, "t").removesuffix(".")) for one in tagged("773")]
        + [("", link) for one in related for link in parts(one, "u")]
        + [("", link) for one in tagged("775 776 787") for link in parts(one, "to")],
        (whole(one, "afu") for one in tagged("540")),
        any(tag.startswith(("6", "880/6")) for tag in fields),
    )


def _iso(root: etree._Element) -> RecordDetails:
    about, cited = "identificationInfo/*", "identificationInfo/*/citation/*"
    names = ("individualName/*", "organisationName/*", "party/*/name/*")
    parties = _find(root, f"{cited}/citedResponsibleParty/* | {about}/pointOfContact/*")
    related = _find(root, f"{about}/aggregationInfo/* | {about}/associatedResource/*")
    return _details(
        _texts(root, f"{cited}/title//LocalisedCharacterString")
        + _texts(root, f"{cited}/alternateTitle//*[not(*)]"),
        ((_first(one, "role/*/@codeListValue"), _first(one, *names)) for one in parties),
        (
            (_first(one, "associationType/*/@codeListValue"), target)
            for one in related
            for target in _texts(one, ".//title/*[1] | .//code/*[1]")
        ),
        _texts(root, f"{about}/resourceConstraints/*/*/*[1]")
        + _texts(root, f"{about}/resourceConstraints//@*[local-name()='href']"),
        bool(_texts(root, f"{about}/descriptiveKeywords/*/keyword | {about}/topicCategory")),
    )


_READERS = {
    "dc": _dublin_core,
    "datacite": _datacite,
    "mods": _mods,
    "marcxml": _marc,
    "iso19139": _iso,
    "iso19115-3": _iso,
}


def _details(
    titles: Iterable[str],
    people: Iterable[Labelled],
    relations: Iterable[Labelled],
    rights: Iterable[str],
    has_subjects: bool,
) -> RecordDetails:
    roles = ((_heading(role) or "Contributor", name) for role, name in people if name)
    kinds = ((_heading(kind) or "Relation", target) for kind, target in relations if target)
    return RecordDetails(
        tuple(dict.fromkeys(filter(None, titles))),
        tuple(dict.fromkeys(one for one in roles if one[0] not in _AUTHORS)),
        tuple(dict.fromkeys(kinds)),
        tuple(dict.fromkeys(filter(None, rights))),
        has_subjects,
    )


def _heading(code: str) -> str:
    """A code in words: `pointOfContact` is "Point of contact", and MARC's `edt` is "Editor"."""
    code = code.rpartition("/")[2].strip(" .,")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _RELATORS.get(code, code)).capitalize()


def _identifier(element: etree._Element, attribute: str) -> str:
    text, is_handle = _text(element), element.get(attribute, "").lower() in ("hdl", "handle")
    return f"hdl:{text}" if is_handle and text[:1].isdigit() else text


@cache
def _in_any_namespace(path: str) -> etree.XPath:
    return etree.XPath(_STEP.sub(r"*[local-name()='\1']", path))


def _find(element: etree._Element, path: str) -> list[etree._Element]:
    return list(_in_any_namespace(path)(element))


def _text(node: etree._Element | str) -> str:
    return " ".join((node if isinstance(node, str) else "".join(node.itertext())).split())


def _texts(element: etree._Element, path: str) -> list[str]:
    return [text for one in _find(element, path) if (text := _text(one))]


def _first(element: etree._Element, *paths: str) -> str:
    return next((text for path in paths for text in _texts(element, path)), "")
