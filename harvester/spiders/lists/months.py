"""Monthly volumes, for archives that export a month of mail at a time."""

from collections.abc import Mapping
from datetime import UTC, datetime

from harvester.spider import Volume
from sheaf import dates

EARLIEST, LATEST = "1980-01", "2099-12"


def month_of(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m}"


def is_in(volume: Volume, time: int) -> bool:
    is_early = volume.start is not None and time < volume.start
    return not is_early and (volume.end is None or time < volume.end)


def months_between(first: str, last: str, url: str, rows: Mapping[str, str]) -> list[Volume]:
    """One volume a month, newest first. The first and last are open-ended, for misdated mail."""
    last = min(max(EARLIEST, last), LATEST)
    first, names = min(max(EARLIEST, first), last), [last]
    while names[-1] > first:
        names.append(month_of(dates.period(names[-1])[0] - 1))
    said = dict.fromkeys(names, "")
    for name, row in sorted(rows.items()):
        said[min(max(name, first), last)] += row
    return [
        Volume(
            name,
            url,
            f"{said[name]} {name == first} {name == last}" if rows else "",
            None if name == first else dates.period(name)[0],
            None if name == last else dates.period(name)[1],
        )
        for name in names
    ]
