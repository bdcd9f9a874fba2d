"""Dates as Sheaf writes them, and as users type them."""

import re
from datetime import UTC, datetime, timedelta

from sheaf.errors import BadInput

_PERIOD = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UnreadableDate(BadInput):
    """A typed date is in none of the forms that Sheaf reads."""


def as_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def iso(moment: datetime) -> str:
    return as_utc(moment).isoformat(timespec="seconds").replace("+00:00", "Z")


def iso_at(seconds: float) -> str:
    return iso(_EPOCH + timedelta(seconds=seconds))


def now() -> str:
    return iso(datetime.now(UTC))


def timestamp(text: str) -> int:
    return int(as_utc(datetime.fromisoformat(text)).timestamp())


def month_start(year: int, month: int) -> datetime:
    """Months past 12 run into the next year."""
    return datetime(year + (month - 1) // 12, (month - 1) % 12 + 1, 1, tzinfo=UTC)


def period(text: str) -> tuple[int, int]:
    """The first second of a typed year, month, day or moment, and the first one after it."""
    try:
        if not (match := _PERIOD.fullmatch(text.strip())):
            start = timestamp(text.strip())
            return start, start + 1
        year, month, day = (int(part or 1) for part in match.groups())
        first = datetime(year, month, day, tzinfo=UTC)
        if match[3]:
            after = first + timedelta(days=1)
        else:
            after = month_start(year, month + (1 if match[2] else 12))
    except (ValueError, OverflowError):
        raise UnreadableDate(
            f"Cannot read the date {text[:60]!r}: write the year first, as in 2004, 2004-03, "
            "2004-03-27 or 2004-03-27T14:00Z."
        ) from None
    return int(first.timestamp()), int(after.timestamp())
