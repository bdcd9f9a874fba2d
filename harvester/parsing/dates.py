"""The one date parser, for mail headers, feeds, catalogue records and front matter."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from sheaf import dates

MONTH_NAMES = [
    "january janvier januar janner enero janeiro gennaio januari stycznia leden января tammikuu",
    "february fevrier februar febrero fevereiro febbraio februari lutego unor февраля helmikuu",
    "march mars marz mrz marzo marco maart mrt marts marca brezen марта maaliskuu",
    "april avril abril aprile kwietnia duben апреля huhtikuu",
    "may mai mayo maio maggio mei maja kveten мая маи toukokuu",
    "june juin juni junio junho giugno czerwca cerven cen июня kesakuu",
    "july juillet juli julio julho luglio lipca cervenec cec июля heinakuu",
    "august aout agosto augustus augusti sierpnia srpen августа elokuu",
    "september septembre septiembre setembro settembre wrzesnia zari сентября syyskuu",
    "october octobre oktober octubre outubro ottobre pazdziernika rijen октября lokakuu",
    "november novembre noviembre novembro listopada ноября marraskuu",
    "december decembre dezember diciembre dezembro dicembre desember grudnia prosinec декабря "
    "joulukuu",
]
"""Without accents, English first."""
# Any start of a name counts. Where two months share one, such as "mar", the earlier has it.
_MONTHS = {
    name[:end]: month
    for month in range(12, 0, -1)
    for name in MONTH_NAMES[month - 1].split()
    for end in range(3, len(name) + 1)
    if name[:end] != "jui"
}
# Hours east of UTC. A name with several meanings, such as IST, is left out unless RFC 5322 has it.
_ZONE_NAMES = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT",
    -4: "AST EDT",
    -3.5: "NST",
    -3: "ADT ART BRT",
    -2.5: "NDT",
    -2: "BRST",
    1: "CET MET MEZ BST WEST WAT",
    2: "CEST MEST MESZ EET SAST CAT",
    3: "EEST MSK IDT EAT",
    4: "MSD",
    5: "PKT",
    7: "ICT WIB",
    8: "HKT SGT AWST PHT MYT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_ZONES = {name: hours for hours, names in _ZONE_NAMES.items() for name in names.split()}
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d|\d{8}(?:T|$)")
_ZONED_DAY = re.compile(r"\d{4}-\d\d-\d\d[-+]\d\d:\d\d")
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(?:[:h]|(?<=\d{4} \d\d)\.)(\d\d?)(?:[:.](\d\d?)(?:[.,]\d+)?)?(?!\d)"
)
_HALF = re.compile(r"[\d ]([AaPp])\.?[Mm]\b")
_OFFSET = re.compile(r"(?<![\d+-])(?:([-+])|(?<= )(?=0\d{3}))(\d\d?)(?::?(\d\d))?(?!\d)")
_NUMERIC = re.compile(r"\d{4}|\d+[-/.]\d+|\D*\d+(?:([-/.]) ?\d+\1|年 ?\d+月) ?\d+\D*")
_NUMBER, _WORD = re.compile(r"\d+"), re.compile(r"[^\W\d_]{3,}(?=.*\d)")
_NOT_DATE = re.compile(r"(?<=\d{4}).*|^\D+")
_START = re.compile(r"\d{4}(?:[-/.]\d\d?){1,2}(?!\d)")
_YEAR = re.compile(r"(?<![\d:])(?:1\d{3}|20\d\d)(?!\d)")
# A mail dated outside this range comes from a clock that was never set.
_PLAUSIBLE = range(2 * 86400, dates.timestamp("2100-01-01"))

DatePrecision = Literal["year", "month", "day", "second"]


class ParsedDate(NamedTuple):
    start: datetime
    """The first moment of the period, in UTC."""
    precision: DatePrecision

    @property
    def iso(self) -> str:
        return dates.iso(self.start)


def parse_date(text: str) -> ParsedDate | None:
    """The date that a text spells, or None if it has no reading or several, as 01/02/2004 has.

    A missing, unknown or impossible zone is taken for UTC.
    """
    text = " ".join(text[:200].split())
    if _ISO.match(text):
        with suppress(ValueError, OverflowError):
            moment = dates.as_utc(datetime.fromisoformat(text))
            return ParsedDate(moment, "second" if len(text) > 8 else "day")
    try:
        return _parsed(text[:10] if _ZONED_DAY.fullmatch(text) else text)
    except (ValueError, OverflowError):
        return None


@lru_cache(4096)
def date_in(text: str) -> ParsedDate | None:
    """As `parse_date`, but a range gives its start, and "[ca. 1935?]" or 01/02/2004 its year."""
    if text.startswith("info:"):  # The end of an embargo, which repositories put among the dates.
        return None
    parts = [_START.match(text), _YEAR.search(text)]
    return next(filter(None, map(parse_date, [text, *(part[0] for part in parts if part)])), None)


@lru_cache(1024)  # A text file may hold each mail twice.
def time_in(text: str) -> int | None:
    """The time of a mail or post in Unix seconds, if the text gives a plausible day."""
    if (date := parse_date(text)) and date.precision in ("day", "second"):
        return time if (time := int(date.start.timestamp())) in _PLAUSIBLE else None
    return None


def first_date(*texts: str, otherwise: int | None = None) -> str | None:
    """The first of the texts that `time_in` can read, as ISO 8601."""
    time = next(filter(None, map(time_in, texts)), otherwise)
    return dates.iso_at(time) if time is not None and time in _PLAUSIBLE else None


def utc_offset_in(text: str) -> str:
    """The zone of a mail's date, as +02:00. It is empty where unknown, as -0000 says (RFC 5322)."""
    return _utc_offset(text[clock.end() :][:200]) if (clock := _CLOCK.search(text, 0, 200)) else ""


@lru_cache(256)
def _utc_offset(after_clock: str) -> str:
    zone = _zone_in(after_clock)[0]
    is_utc = re.search(r"\+00:?00|\b(?:GMT|UTC?|Z)\b", after_clock)
    if abs(zone) >= 24 or not (zone or is_utc):
        return ""
    return "{}{:02}:{:02}".format("-" if zone < 0 else "+", *divmod(round(abs(zone) * 60), 60))


@lru_cache(256)
def _zone_in(after_clock: str) -> tuple[float, str]:
    """The hours east of UTC, and the text without a numeric offset."""
    if offset := _OFFSET.search(after_clock):
        zone = (int(offset[2]) + int(offset[3] or 0) / 60) * (-1 if offset[1] == "-" else 1)
        return zone, after_clock.replace(offset[0], " ", 1)
    names = re.findall("[A-Z]{3,}", after_clock.upper())
    return next(filter(None, map(_ZONES.get, names)), 0) + ("DST" in names), after_clock


@lru_cache(1024)
def month_in(word: str) -> int | None:
    """The number of the month that a word names or abbreviates."""
    return _MONTHS.get("".join(filter(str.isalpha, unicodedata.normalize("NFD", word.lower()))))


def _parsed(text: str) -> ParsedDate | None:
    if not (clock := _CLOCK.search(text)):
        return _day_in(text)
    before, (zone, after) = text[: clock.start()], _zone_in(text[clock.end() :])
    # The year follows the clock in ctime's format, and in a few others all of the date does.
    date = _day_in(before) or _day_in(f"{before} {_NOT_DATE.sub('', after)}")
    if not date or date.precision != "day":
        return None
    half = _HALF.search(text, max(0, clock.start() - 4))
    hour = int(clock[1]) % 12 + 12 * (half[1] in "Pp") if half else int(clock[1])
    if hour > 23 or (minute := int(clock[2])) > 59:
        return None
    seconds = (hour - (zone if abs(zone) < 24 else 0)) * 3600 + minute * 60
    return ParsedDate(
        date.start + timedelta(0, round(seconds) + min(int(clock[3] or 0), 59)), "second"
    )


@lru_cache(256)
def _day_in(text: str) -> ParsedDate | None:
    """The day, month or year in a text that has no clock."""
    numbers, words = _NUMBER.findall(text), _WORD.findall(text)
    # The last word counts, because a weekday can look like a month: "mar. 5 juin".
    if len(numbers) < 3 and (month := month_in(words[-1]) if words else None):
        if len(numbers) == 2:
            day, year = numbers[::-1] if int(numbers[0]) > 31 else numbers
            return _day(year, month, day)
        numbers = [*numbers, str(month)] if len(words) == len(numbers) == 1 else []
    elif not (numeric := _NUMERIC.fullmatch(text)):
        return None
    elif len(numbers) == 3:
        first, second, third = numbers
        if len(first) == 4:
            return _day(first, second, third)
        day_first = _day(third, second, first)
        if day_first and numeric[1] == ".":
            return day_first
        readings = {day_first, _day(third, first, second), _day(first, second, third)} - {None}
        return readings.pop() if len(readings) == 1 else None
    year, *rest = sorted(numbers, key=len, reverse=True) or [""]
    if len(year) != 4:
        return None
    start = datetime(int(year), int(rest[0]) if rest else 1, 1, tzinfo=UTC)
    return ParsedDate(start, "month" if rest else "year")


def _day(year: str, month: str | int, day: str) -> ParsedDate | None:
    if (number := int(year)) < 200:  # Mailers of 2000 wrote the year as 100.
        number += 2000 if number < 69 else 1900
    try:
        start = datetime(number, int(month), int(day), tzinfo=UTC)
    except ValueError:
        return None
    return ParsedDate(start, "day") if len(year) > 1 else None
