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
# HexChat translates its words, but not the date among them.
_SESSION = re.compile(
    r"(?:\*{3,4}|Session \w+(?: \(\S+\))?:) .{0,60}?"
    r"\b[A-Z][a-z]{2} ([A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d \d{4})"
)
EGGDROP_MIDNIGHT = re.compile(r"\s*--- \w{3} (\w{3} +\d\d? \d{4})$")
_EGGDROP_SUFFIX = re.compile(r"(?<!\d)(\d\d)([A-Za-z]{3})((?:19|20)\d\d)(?!\d)")
_REPLAY = 90
"""Days by which a stamp without a year may go back, as a bouncer replays what was missed."""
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


def day_in_suffix(suffix: str) -> int | None:
    """The day in what rotation adds to a name: 2015-03-02, or Eggdrop's 02Mar2015."""
    if named := _EGGDROP_SUFFIX.fullmatch(suffix):
        return day_of(int(named[3]), month_in(named[2]) or 0, int(named[1]))
    return day_in_path(suffix)


def time_of_session(line: str) -> int | None:
    """The local time in a line with which HexChat or mIRC opens or closes a log."""
    parsed = parse_date(match[1]) if (match := _SESSION.match(line)) else None
    return int(parsed.start.timestamp()) if parsed and parsed.start.year > 1970 else None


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
    if not re.search(r"\d{4}", stamp):
        return _day_in_short_stamp(stamp, current)
    if parsed := parse_date(stamp):
        return parsed.start.toordinal() - _EPOCH
    if not (match := re.fullmatch(r"(\d\d?)\D(\d\d?)\D(\d{4})", stamp)):
        return None
    first, second, year = map(int, match.groups())
    days = set(filter(None, [day_of(year, second, first), day_of(year, first, second)]))
    return _settled(stamp, days, current)


def day_before(stamp: str, later: int) -> int | None:
    """The day of a stamp without a year that is followed, within a year, by a known day."""
    return day_in_stamp(stamp, later - 364 + _REPLAY) if re.search(r"[^\W\d]", stamp) else None


def years_before(time: int) -> list[int]:
    """The same day and time in each of the three years before."""
    then = date.fromordinal(time // DAY + _EPOCH)
    days = (day_of(then.year - back, then.month, then.day) for back in (1, 2, 3))
    return [day * DAY + time % DAY for day in days if day]


def _day_in_short_stamp(stamp: str, current: int | None) -> int | None:
    """The day in a stamp whose year has two digits, or is missing."""
    numbers = [int(number) for number in re.findall(r"\d+", stamp)]
    word = re.search(r"[^\W\d]{3,}", stamp)
    if len(numbers) == (2 if word else 3):
        if parsed := parse_date(stamp):
            return parsed.start.toordinal() - _EPOCH
        orders = () if word else (numbers, numbers[::-1], [numbers[2], *numbers[:2]])
        days = (day_of(year + (2000 if year < 69 else 1900), *rest) for year, *rest in orders)
        return _settled(stamp, set(filter(None, days)), current)
    if not current:
        return None
    year, earliest = date.fromordinal(current + _EPOCH).year, current - _REPLAY

    def next_on(month: int, day: int) -> int | None:
        days = (day_of(one, month, day) for one in (year - 1, year, year + 1))
        return next((one for one in days if one and one >= earliest), None)

    if word and (month := month_in(word[0])):
        return next_on(month, numbers[0])
    if word:  # A month in an unknown language: the first to have that day.
        later = (next_on(month, numbers[0]) for month in range(1, 13))
        return min((day for day in later if day and day >= current), default=None)
    if stamp[-3:-2] == " ":  # The month has its sign, as in 3月 02.
        return next_on(*numbers)
    readings = filter(None, [next_on(*numbers), next_on(*numbers[::-1])])
    return min(readings, key=lambda day: abs(day - current), default=None)


def _settled(stamp: str, days: set[int], current: int | None) -> int | None:
    """The one reading of a stamp that fits the log's current day."""
    near = [day for day in days if len(days) == 1 or (current and 0 <= day - current < 7)]
    if days and len(near) != 1:
        raise Rejected(
            f"The date {stamp} can be read in two ways: put the day in the file's name, "
            "as in 2015-03-02.log.",
            lasting=True,
        )
    return near[0] if near else None
