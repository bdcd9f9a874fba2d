"""Dates as mailers and feeds have written them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_tz

from sheaf import dates

# Outside these, a clock was never set.
_PLAUSIBLE = range(2 * 86400, dates.timestamp("2100-01-01"))
_ZONES = {"CET": 1, "CEST": 2, "MET": 1, "MEST": 2, "MEZ": 1, "MESZ": 2, "BST": 1, "EET": 2}
_ZONES |= {"EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_FILLER = re.compile(r"(?:GMT|UTC)(?=[-+]\d)|(?<=\d) at(?= \d)")
_ZONE_COLON = re.compile(r"( [-+]\d\d):(?=\d\d)")
_IS_ODD = re.compile(r"[TC][-+]| at |[-+]\d\d:")
_HALF = re.compile(r" ([APap])[Mm]\b")
_DOTTED = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})")


def time_in(text: str) -> int | None:
    """Unix seconds. A missing or impossible zone is taken for UTC."""
    text = " ".join(text[:200].split())
    with suppress(ValueError, OverflowError, IndexError):
        time = _in_numbers(text) or _in_words(text)
        if time is not None and time in _PLAUSIBLE:
            return time
    return None


def first_date(*texts: str, otherwise: int | None = None) -> str | None:
    """The first that can be read, as a document has it."""
    time = next(filter(None, map(time_in, texts)), otherwise)
    return dates.iso_at(time) if time is not None and time in _PLAUSIBLE else None


def _in_numbers(text: str) -> int | None:
    if match := _YEAR_FIRST.match(text):
        year, month, day = match.groups()
    elif match := _DOTTED.match(text):
        day, month, year = match.groups()
    else:
        return None
    rest = re.sub(r" ?(?:UTC|GMT)$| (?=[-+])", "", text[match.end() :])
    return dates.timestamp(f"{year}-{month:0>2}-{day:0>2}{rest}")


def _in_words(text: str) -> int | None:
    text = _ZONE_COLON.sub(r"\1", _FILLER.sub("", text)) if _IS_ODD.search(text) else text
    half = _HALF.search(text)
    text = text.replace(half[0], "") if half else text
    if not (parts := parsedate_tz(text if ":" in text else f"{text} 00:00")):
        return None
    year, month, day, hour, minute, second = parts[:6]
    if half:
        hour = hour % 12 + (12 if half[1] in "Pp" else 0)
    zone = parts[9] or next(filter(None, map(_ZONES.get, text.split())), 0) * 3600
    year += 1900 if year < 1000 else 0  # Mailers of 2000 wrote the year as 100.
    moment = datetime(year, month, day, hour, minute, min(second, 59), tzinfo=UTC)
    return int(moment.timestamp()) - (zone if abs(zone) < 86400 else 0)
