"""OGC Filter 1.1 conditions, for the `filter` setting and for the spider's own queries."""

import re
from collections.abc import Sequence
from xml.sax.saxutils import escape

from lxml import etree

from harvester.records import xml

NAMESPACES = (
    'xmlns:csw="http://www.opengis.net/cat/csw/2.0.2" xmlns:ogc="http://www.opengis.net/ogc" '
    'xmlns:gml="http://www.opengis.net/gml" xmlns:ows="http://www.opengis.net/ows" '
    'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:dct="http://purl.org/dc/terms/" '
    'xmlns:apiso="http://www.opengis.net/cat/csw/apiso/1.0"'
)
_OPERATORS = {
    "=": "EqualTo",
    "<>": "NotEqualTo",
    "<": "LessThan",
    ">": "GreaterThan",
    "<=": "LessThanOrEqualTo",
    ">=": "GreaterThanOrEqualTo",
    "like": "Like",
}
_COMPARISON = re.compile(
    r"([\w:]+)\s*(<>|<=|>=|[=<>]|\blike\b)\s*(?:'((?:[^']|'')*)'|\"([^\"]*)\"|([^\s'\"()]+))"
    r"(?:\s+and\s+(?=\S)|$)",
    re.I,
)


def comparison(name: str, operator: str, value: str) -> str:
    tag = f"ogc:PropertyIs{_OPERATORS[operator]}"
    wildcards = ""
    if operator == "like":
        # GeoNetwork 4.0 knows only * and ?, so those are sent unless the pattern holds them.
        many, one = "%_" if set(value) & set("*?\\") else "*?"
        value = value.replace("%", many).replace("_", one)
        wildcards = f' wildCard="{many}" singleChar="{one}" escapeChar="\\"'
    return (
        f"<{tag}{wildcards}><ogc:PropertyName>{name}</ogc:PropertyName>"
        f"<ogc:Literal>{escape(value)}</ogc:Literal></{tag}>"
    )


def conditions_in(typed: str) -> list[str]:
    """Parse the `filter` setting: comparisons joined by AND, or a Filter in XML."""
    typed, conditions, position = typed.strip(), [], 0
    if typed.startswith("<"):
        root = xml.strict(f"<typed {NAMESPACES}>{typed}</typed>".encode())
        if root is None:
            raise ValueError("The setting filter is not well-formed XML")
        parts = xml.find(root, "Filter/*") or xml.find(root, "*")
        return [etree.tostring(part, encoding="unicode", with_tail=False) for part in parts]
    while position < len(typed):
        if not (match := _COMPARISON.match(typed, position)):
            raise ValueError(
                "The setting filter takes comparisons joined by AND, such as "
                "dc:subject = 'water' AND dc:title LIKE '%river%', or an OGC Filter in XML"
            )
        value = (match[3] or "").replace("''", "'") or match[4] or match[5] or ""
        conditions.append(comparison(match[1], match[2].lower(), value))
        position = match.end()
    return conditions


def all_of(conditions: Sequence[str]) -> str:
    body = f"<ogc:And>{''.join(conditions)}</ogc:And>" if len(conditions) > 1 else conditions[0]
    return f"<ogc:Filter {NAMESPACES}>{body}</ogc:Filter>"
