"""Why a value was refused, in Sheaf's own words. A validator's text names types of Python."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import inspect

_PLACE = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$([^`]*)`)?", re.S)
_STEP = re.compile(r"\.(\w+)|\[[^]]*\]")
_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.S)
_GENERAL = re.compile(r"Expected |Invalid |Number out of range|Integer value out of range")
_BOUNDS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}
_PLAIN: dict[type, str] = {
    inspect.BoolType: "true or false",
    inspect.BytesType: "text in base64",
    inspect.DictType: "an object",
    inspect.StructType: "an object",
}
_PYDANTIC = {"int": "a whole number", "float": "a number", "bool": "true or false"}


def msgspec_refusal(message: str, kind: Any) -> str:
    """The sentence for a msgspec.ValidationError that reading a `kind` raised."""
    found = _PLACE.fullmatch(message)
    assert found
    fault, path = found[1], found[2] or ""
    name, types = path.lstrip(".").replace("[...]", " value"), _types_at(kind, path)
    if field := _FIELD.fullmatch(fault):
        within = f" in {name}" if name else ""
        if field[1] == "missing required":
            return f"The field {field[2]!r} is missing{within}."
        known = [its.encode_name for one in types for its in getattr(one, "fields", ())]
        return f"There is no field {field[2][:60]!r}{within}{guess(field[2], known)}"
    if not _GENERAL.match(fault):
        return f"{fault.rstrip('.')}."  # A check of Sheaf's own.
    return must_be(name or "The JSON", choice_of(map(_described, types)))


def pydantic_refusal(error: Mapping[str, Any]) -> str:
    """The sentence for one of pydantic's errors in a request's parameter."""
    name, limits = str(error["loc"][-1]), error.get("ctx", {})
    if error["type"] == "missing":
        return f"The parameter {name} is missing."
    bounds = [f"{words} {limits[key]:,g}" for key, words in _BOUNDS.items() if key in limits]
    wanted = _PYDANTIC.get(error["type"].partition("_")[0], "")
    return must_be(name, "".join(bounds) or limits.get("expected", "").replace("'", "") or wanted)


def must_be(name: str, wanted: str) -> str:
    return f"{name} must be {wanted}." if wanted else f"{name} is not in the right form."


def choice_of(values: Iterable[object]) -> str:
    *others, last = [*dict.fromkeys(filter(None, map(str, values)))] or [""]
    return f"{', '.join(others)} or {last}" if others else last


def number(is_whole: bool, **bounds: float | None) -> str:
    """Describe a number, with bounds named `ge`, `gt`, `le` and `lt`."""
    noun = "a whole number" if is_whole else "a number"
    given = {key: f"{one:,}".removesuffix(".0") for key, one in bounds.items() if one is not None}
    if given.keys() == {"ge", "le"}:
        return f"{noun} from {given['ge']} to {given['le']}"
    limits = " and ".join(f"{_BOUNDS[key]} {one}" for key, one in given.items())
    return f"{noun} that is {limits}" if limits else noun


def guess(typed: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: a question if a known name is close."""
    close = difflib.get_close_matches(typed[:60], [*known], 1)
    return f": did you mean {close[0]}?" if close else "."


def _types_at(kind: Any, path: str) -> list[inspect.Type]:
    types = _options(inspect.type_info(kind))
    for step in _STEP.finditer(path):
        if step[1]:
            fields = (its for one in types for its in getattr(one, "fields", ()))
            inner = [its.type for its in fields if its.encode_name == step[1]]
        else:
            inner = [getattr(one, "item_type", getattr(one, "value_type", None)) for one in types]
        types = [option for one in inner if one for option in _options(one)]
    return types


def _options(kind: inspect.Type) -> list[inspect.Type]:
    if isinstance(kind, inspect.UnionType):
        return [option for one in kind.types for option in _options(one)]
    return _options(kind.type) if isinstance(kind, inspect.Metadata) else [kind]


def _described(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        bounds = {key: getattr(kind, key) for key in _BOUNDS}
        return number(isinstance(kind, inspect.IntType), **bounds)
    if isinstance(kind, inspect.LiteralType):
        return choice_of(kind.values)
    if isinstance(kind, inspect.StrType):
        form = "text in the documented form" if kind.pattern else "text"
        return form + _size(kind, "characters")
    if isinstance(kind, inspect.CollectionType):
        return "a list" + _size(kind, "items")
    return _PLAIN.get(type(kind), "")


def _size(kind: inspect.StrType | inspect.CollectionType, unit: str) -> str:
    if kind.max_length is None:
        return f" of {kind.min_length:,} or more {unit}" if kind.min_length else ""
    least = f"{kind.min_length:,} to" if kind.min_length else "at most"
    return f" of {least} {kind.max_length:,} {unit}"
