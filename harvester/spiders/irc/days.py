"""The dates in IRC logs and their paths, as days since 1970. Most lines carry only a time."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache

from harvester.parsing.dates import month_in, parse_date
from harvester.spider import Rejected

DAY = 86400
_EPOCH = date(1970, 1, 1).toordinal()
_MARKER = re.compile(r"--- |Day changed|\*\*\*\* \w+ LOGGING|Session (?:Start|Time):|#+ *\d{4}-")
_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)[-_./]?(\d\d)(?!\d)")
_IN_FOLDERS = re.compile(r"(?<!\d)((?:19|20)\d\d)/.{0,200}?(?<!\d)(\d\d)-(\d\d)(?!\d)")


def day_of(year: int, month: int, day: int) -> int | None:
    """A date as days since 1970, or None if there is no such date."""
    with suppress(ValueError):
        return date(year, month, day).toordinal() - _EPOCH
    return None


def day_in_path(path: str) -> int | None:
    found = [(year, month, day) for year, _, month, day in _IN_NAME.findall(path)]
    days = (day_of(*map(int, parts)) for parts in reversed(found or _IN_FOLDERS.findall(path)))
    return next(filter(None, days), None)


def day_in_marker(line: str, current: int | None) -> int | None:
    """The day in a line such as "--- Day changed Sat Aug 18 2012", in any language."""
    if not _MARKER.match(line):
        return None
    if day := day_in_path(line[:200]):
        return day
    words = re.findall(r"[0-9]{1,9}|[^\W\d]+", re.sub(r"\d+:\d+(?::\d+)?", "", line[:200]))
    years = [int(word) for word in words if len(word) == 4 and word.isdecimal()]
    numbers = [int(word) for word in words if len(word) < 3 and word.isdecimal()]
    if not (years and numbers):
        return None
    if len(numbers) == 2:
        return day_of(years[0], *(numbers[::-1] if " to " in line else numbers))
    # The weekday comes first, and some are spelled as a month is.
    months = (month_in(word) or month_in(word[:3]) for word in reversed(words[2:]))
    if month := next(filter(None, months), None):
        return day_of(years[0], month, numbers[0])
    candidates = (day_of(years[0], month, numbers[0]) for month in range(1, 13))
    return next((day for day in candidates if day and current and day >= current), None)


@lru_cache(maxsize=16)
def day_in_stamp(stamp: str, current: int | None) -> int | None:
    """The day in a line's timestamp. `current` supplies a missing year, and settles 02/03/2015."""
    year = date.fromordinal(current + _EPOCH).year if current else 0
    if parsed := parse_date(stamp if re.search(r"\d{4}", stamp) else f"{stamp} {year}"):
        return parsed.start.toordinal() - _EPOCH
    if not (match := re.fullmatch(r"(\d\d?)\D(\d\d?)\D(\d{4})", stamp)):
        return None
    first, second, year = map(int, match.groups())
    days = set(filter(None, [day_of(year, second, first), day_of(year, first, second)]))
    near = [day for day in days if current and 0 <= day - current < 7]
    if days and len(near) != 1:
        raise Rejected(
            f"The date {stamp} can be read in two ways: put the day in the file's name, "
            "as in 2015-03-02.log.",
            lasting=True,
        )
    return near[0] if near else None
