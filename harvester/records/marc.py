"""MARC 21 bibliographic records in MARCXML."""

import re
from collections import defaultdict

from harvester.records import values
from harvester.records.record import MetadataRecord
from harvester.records.xml import Element, find, first, joined, text_of

# By position 6 of the leader.
_TYPES = {
    code: name
    for codes, name in {
        "at": "text",
        "cd": "notated music",
        "ef": "map",
        "g": "moving image",
        "ij": "sound",
        "k": "image",
        "m": "computer file",
        "op": "collection",
        "r": "physical object",
    }.items()
    for code in codes
}
_NOTES = "246 490 500 505"
_CREATORS = "100 110 111 700 710 711"
_SUBJECTS = "600 610 611 630 650 651 653"
_PACKED = re.compile(r"([NSEW+-])(\d{3})(\d\d(?:\.\d+)?)(\d\d(?:\.\d+)?)?")
_STATED = re.compile(r"([NSEW])\s*([\d.]+)(?:[°⁰º]\s*(?:([\d.]+)['ʹ′]\s*(?:([\d.]+)[\"ʺ″])?)?)?")


class _MarcFields:
    """A record's data fields, by tag."""

    def __init__(self, element: Element) -> None:
        self.control = {one.get("tag"): one.text or "" for one in find(element, "controlfield")}
        self.data: defaultdict[str, list[Element]] = defaultdict(list)
        for field in find(element, "datafield"):
            tag = field.get("tag", "")
            if tag == "880":  # Another field in its original script. Subfield 6 says which.
                tag += f"/{_subfields(field, '6')[:3]}"
            self.data[tag].append(field)
            if tag == "264":  # The second indicator tells publication from copyright and the like.
                self.data[f"264_{field.get('ind2', '').strip(' #') or 1}"].append(field)

    def get(self, tags: str, codes: str, separator: str = " ") -> list[str]:
        """For each field, its subfields joined, less the punctuation that leads to the next."""
        fields = (field for tag in tags.split() for field in self.data[tag])
        found = (_subfields(field, codes, separator).rstrip(" /:;,=") for field in fields)
        return [text for text in found if text]

    def subjects(self) -> list[str]:
        """Each heading with its subdivisions. A repeated subfield a starts another heading."""
        headings: list[list[str]] = []
        for tag in _with_880(_SUBJECTS).split():
            for field in self.data[tag]:
                parts = [one for one in field if one.get("code") in set("abtvxyz")]
                for part in parts:
                    if part is parts[0] or part.get("code") == "a":
                        headings.append([])
                    headings[-1].append(text_of(part))
        return [joined(parts, " -- ").rstrip(" /:;,=").removesuffix(".") for parts in headings]


def read(element: Element) -> MetadataRecord:
    fields = _MarcFields(element)
    number, agency, fixed = (fields.control.get(tag, "") for tag in ("001", "003", "008"))
    # With 2 as its second indicator, a link leads to a related resource.
    links = [_subfields(one, "u") for one in fields.data["856"] if one.get("ind2") != "2"]
    standard = [
        ("hdl:" if _subfields(one, "2") == "hdl" else "") + _subfields(one, "a")
        for one in fields.data["024"]
    ]
    titles = [title.removesuffix(".") for title in fields.get(_with_880("245"), "abnp")] or [""]
    mapped = f"245 520 {_NOTES} {_CREATORS} {_SUBJECTS}".split()
    others = [tag for tag in fields.data if tag.startswith("880/") and tag[4:] not in mapped]
    return MetadataRecord(
        schema="marcxml",
        id=joined([agency.strip(), number.strip()], ":") if number.strip() else "",
        title=titles[0],
        abstract=fields.get(_with_880("520"), "ab"),
        notes=[
            *titles[1:],
            *fields.get(_with_880(_NOTES), "abt"),
            *fields.get(" ".join(others), "abt"),
        ],
        creators=fields.get(_with_880(_CREATORS), "ab"),
        subjects=fields.subjects(),
        date=values.earliest(
            fields.get("264_1", "c"),
            fields.get("260", "c"),
            re.findall(r"^\d{4}", fixed[7:11]),
            *(fields.get(f"264_{event}", "c") for event in "2034"),
        ),
        links=links,
        identifiers=[*standard, *fields.get("020 022", "a"), *links],
        publisher=next(iter(fields.get("264_1 260 264", "b")), ""),
        bbox=values.around(
            values.box(*(_degrees(_subfields(field, code)) for code in "dgef"))
            for field in fields.data["034"]
        ),
        types=[_TYPES.get(first(element, "leader").lstrip("0123456789 ")[1:2], "")],
        languages=fields.get("041", "a", "\n")[0].split()
        if fields.get("041", "a")
        else re.findall("[a-z]{3}", fixed[35:38]),
        rights=fields.get("540 506", "a"),
    )


def statement_box(text: str) -> list[float] | None:
    """Read a bounding box as catalogues print it: W 9°30'--W 6°/N 42°--N 37°."""
    edges = [_signed(*parts) for parts in _STATED.findall(text[:200])]
    return values.box(edges[0], edges[3], edges[1], edges[2]) if len(edges) == 4 else None


def _with_880(tags: str) -> str:
    """The tags, and those under which their forms in the original script are filed."""
    return " ".join([tags, *(f"880/{tag}" for tag in tags.split())])


def _subfields(field: Element, codes: str, separator: str = " ") -> str:
    wanted = set(codes)
    return joined((text_of(one) for one in field if one.get("code") in wanted), separator)


def _degrees(text: str) -> str:
    if packed := _PACKED.fullmatch(text):
        return _signed(*packed.groups(""))
    return _signed(text[0], text[1:]) if text[:1].isalpha() else text


def _signed(side: str, *parts: str) -> str:
    try:
        size = sum(float(part or 0) / 60**power for power, part in enumerate(parts))
    except ValueError:
        return ""
    return f"{-size if side in 'SW-' else size:.6f}"
