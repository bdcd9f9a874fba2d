"""Licences as SPDX identifiers, and access rights as the labels of COAR Access Rights."""

import re
from functools import lru_cache

_VERSIONS = ("1.0", "2.0", "2.5", "3.0", "4.0")
_FAMILIES = ("CC-BY", "CC-BY-SA", "CC-BY-ND", "CC-BY-NC", "CC-BY-NC-SA", "CC-BY-NC-ND")
_PORTS = """
CC-BY-2.5-AU CC-BY-3.0-AT CC-BY-3.0-AU CC-BY-3.0-DE CC-BY-3.0-IGO CC-BY-3.0-NL CC-BY-3.0-US
CC-BY-NC-3.0-DE CC-BY-NC-ND-3.0-DE CC-BY-NC-ND-3.0-IGO CC-BY-NC-SA-2.0-DE CC-BY-NC-SA-2.0-FR
CC-BY-NC-SA-2.0-UK CC-BY-NC-SA-3.0-DE CC-BY-NC-SA-3.0-IGO CC-BY-ND-3.0-DE CC-BY-SA-2.0-UK
CC-BY-SA-2.1-JP CC-BY-SA-3.0-AT CC-BY-SA-3.0-DE CC-BY-SA-3.0-IGO
"""
CC_IDS = {*_PORTS.split(), *(f"{name}-{version}" for name in _FAMILIES for version in _VERSIONS)}

# The patterns read lower-case words between single spaces.
_CONDITIONS = {
    "NC": r"nc|non ?com\w*(?: use)?",
    "ND": r"nd|no ?deriv\w*(?: works)?",
    "SA": r"sa|share ?alike",
}
_CONDITION = "|".join(_CONDITIONS.values())
_LINK = re.compile(
    r"creativecommons org licenses by(?P<conditions>(?: nc| nd| sa)*)\b"
    r"(?: (?P<version>\d \d)(?: (?P<port>[a-z]{2}|igo)\b)?)?"
)
_NAME = re.compile(
    r"(?:\b(?:cc|creative commons?)(?: licen[cs]e)? ?(?:by|attribution)"
    rf"|^attribution(?= (?:{_CONDITION}|\d \d)\b))\b"
    rf"(?P<conditions>(?: (?:{_CONDITION}|cc|by|and|licen[cs]e|unported|international|version)\b)*)"
    r"(?: v?(?P<version>\d \d)\b"
    rf"(?P<later>(?: (?:{_CONDITION}|unported|international)\b)*)"
    r"(?: (?P<port>us|united states|uk|de|au|at|nl|fr|jp|igo)\b)?)?"
)
_OTHERS = {
    "CC0-1.0": r"\bcc ?(?:0|zero)\b|publicdomain zero|creative commons zero",
    "CC-PDM-1.0": r"publicdomain mark|public domain mark|^cc pdm",
    "ODbL-1.0": r"\bodbl\b|open database licen[cs]e",
    "ODC-By-1.0": r"\bodc by\b|opendatacommons org licenses by\b|open data commons attribution",
    "PDDL-1.0": r"\bpddl\b",
    "MIT": r"^mit$|\bmit licen[cs]e|licenses mit\b",
    "Apache-2.0": r"\bapache (?:licen[cs]e |version )*2 0|apache org licenses license 2 0",
    "public domain": r"^(?:in (?:the )?)?public domain\b",
    "open access": r"^(?:info eu repo semantics )?open ?access$|access right c abf2$",
    "embargoed access": r"^(?:info eu repo semantics )?embargoed ?access$|access right c f1cf$",
    "restricted access": r"^(?:info eu repo semantics )?restricted ?access$|access right c 16ec$",
    "metadata only access": r"^(?:info eu repo semantics )?closed ?access$|access right c 14cb$",
}


@lru_cache(2**10)
def terms(statement: str) -> tuple[str, ...]:
    """The term for a statement, link or code. A Creative Commons licence adds its family.

    Only one licence counts, since a second one is usually that of the data or of a figure.
    """
    words = " ".join(re.findall(r"[^\W_]+", statement[:2000].lower()))
    if match := _LINK.search(words) or _NAME.search(words):
        said = match["conditions"] + (match.groupdict().get("later") or "")
        conditions = (name for name, one in _CONDITIONS.items() if re.search(rf"\b({one})\b", said))
        family = "-".join(["CC-BY", *conditions])
        port = (match["port"] or "").replace("united states", "us").upper()
        id = "-".join(filter(None, [family, (match["version"] or "").replace(" ", "."), port]))
        id = f"{family}-4.0" if "-4.0" in id else id  # That version has no ports.
        return (id, family) if id in CC_IDS else (family,) if family in _FAMILIES else ()
    return next(((term,) for term, pattern in _OTHERS.items() if re.search(pattern, words)), ())


def synonym(typed: str) -> str:
    """The term that a filter means. A version that SPDX lacks must not find its whole family."""
    term = next(iter(terms(typed)), "")
    return "" if term in _FAMILIES and re.search(r"\d", typed) else term
