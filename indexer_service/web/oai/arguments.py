"""The arguments of an OAI-PMH request, and the resumption tokens that stand for them."""

import base64
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Self

import msgspec

TOKEN = "resumptionToken"
_LAST_SECOND = 253_402_300_799
_Time = Annotated[int, msgspec.Meta(ge=-_LAST_SECOND, le=_LAST_SECOND)]
_LIST = ({"metadataPrefix"}, {"from", "until", "set", TOKEN})
_REQUIRED_AND_OPTIONAL: dict[str, tuple[set[str], set[str]]] = {
    "Identify": (set(), set()),
    "ListMetadataFormats": (set(), {"identifier"}),
    "ListSets": (set(), {TOKEN}),
    "GetRecord": ({"identifier", "metadataPrefix"}, set()),
    "ListIdentifiers": _LIST,
    "ListRecords": _LIST,
}
_WORD = r"[A-Za-z0-9_.!~*'()-]+"
_DATE = r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\dZ)?"
_SYNTAX = {
    "metadataPrefix": _WORD,
    "set": f"{_WORD}(:{_WORD})*",
    "from": _DATE,
    "until": _DATE,
    "identifier": r"[A-Za-z][A-Za-z0-9+.-]*:([\w.!~*'();/?:@&=+$,-]|%[0-9A-Fa-f]{2})+",
    TOKEN: ".+",
}


class OaiError(Exception):
    """One of the protocol's errors, which is sent with the HTTP status 200."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class ListCursor(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """A list and a place in it. It names no row or log position, so any replica can resume it."""

    prefix: str
    set_spec: str
    until: _Time
    time: _Time
    key: bytes = b""

    @classmethod
    def of(cls, arguments: dict[str, str]) -> Self:
        if TOKEN in arguments:
            try:
                return msgspec.msgpack.decode(base64.urlsafe_b64decode(arguments[TOKEN]), type=cls)
            except (ValueError, msgspec.DecodeError):
                raise OaiError("badResumptionToken", "That is not a token of this list.") from None
        start, end = arguments.get("from", ""), arguments.get("until", "")
        if start and end and (len(start) != len(end) or start > end):
            raise OaiError("badArgument", "Give from and until in the same form, and in order.")
        until = _seconds(end, "T23:59:59Z") if end else _LAST_SECOND
        time = _seconds(start, "T00:00:00Z") if start else 0
        return cls(arguments["metadataPrefix"], arguments.get("set", ""), until, time)

    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode()


def checked_arguments(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """The arguments by name, if they are the ones that their verb takes."""
    verbs = [value for name, value in pairs if name == "verb"]
    if len(verbs) != 1 or verbs[0] not in _REQUIRED_AND_OPTIONAL:
        raise OaiError("badVerb", f"Give one verb of {', '.join(_REQUIRED_AND_OPTIONAL)}.")
    arguments = dict(pairs)
    names, (required, optional) = arguments.keys() - {"verb"}, _REQUIRED_AND_OPTIONAL[verbs[0]]
    if len(arguments) < len(pairs):
        raise OaiError("badArgument", "An argument is repeated.")
    if unknown := names - required - optional:
        raise OaiError("badArgument", f"{verbs[0]} does not take {min(unknown)[:40]!r}.")
    if TOKEN in names and len(names) > 1:
        raise OaiError("badArgument", f"A {TOKEN} goes with the verb alone.")
    if TOKEN not in names and (missing := required - names):
        raise OaiError("badArgument", f"{verbs[0]} needs {' and '.join(sorted(missing))}.")
    for name in sorted(names):
        if not re.fullmatch(_SYNTAX[name], arguments[name], re.ASCII):
            raise OaiError("badArgument", f"The value of {name} is malformed.")
    return arguments


def datestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _seconds(date: str, time_of_day: str) -> int:
    whole = date if "T" in date else date + time_of_day
    try:
        moment = datetime.strptime(whole, "%Y-%m-%dT%H:%M:%S%z")
    except ValueError:
        raise OaiError("badArgument", f"There is no such date as {date}.") from None
    return int(moment.timestamp())
