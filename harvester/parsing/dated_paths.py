"""The years, months and days in the names of files and folders."""

import re

from harvester.parsing.dates import MONTH_NAMES

MONTHS = [names[:3] for names in MONTH_NAMES]
_MONTH = "|".join(MONTHS)
_PERIOD = re.compile(
    rf"(?<!\d)((?:19|20)\d\d)(?:[-_/.]?(?:(\d\d?)(?:[-_/.]?(\d\d))?|q(\d)|({_MONTH})))?", re.I
)
_PERIOD_NAME = re.compile(rf"(?:[-_.]?(?:\d++|q\d|(?:{_MONTH})[a-z]*+)){{1,4}}/", re.I)


def is_period(name: str) -> bool:
    """Whether a folder's name is a period, such as 2015/, 03/, 2015-March/ or 2015JanMar/."""
    return bool(_PERIOD_NAME.fullmatch(name))


def has_year(path: str) -> bool:
    return bool(_PERIOD.search(path))


def by_period(path: str) -> tuple[int, int, int, str]:
    """A sort key that orders paths by the date in them: oldest first, undated last."""
    if not (match := max(_PERIOD.finditer(path), key=lambda one: len(one[0]), default=None)):
        return 10_000, 0, 0, path
    year, month, day, quarter, name = match.groups()
    number = MONTHS.index(name.lower()) + 1 if name else int(month or 0) or int(quarter or 0) * 3
    return int(year), number, int(day or 0), path
