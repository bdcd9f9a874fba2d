"""The one date parser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harvester.parsing.dates import date_in, first_date, parse_date


@pytest.mark.parametrize(
    "written",
    [
        *("27.03.2004", "27. 3. 2004", "27/03/2004", "3/27/2004", "3/27/04", "27.03.04"),
        *("2004-03-27", "2004/3/27", "20040327", "2004-03-27Z", "2004-03-27+02:00"),
        *("27 March 2004", "March 27th, 2004", "27-Mar-04", "2004 Mar 27", "2004年3月27日"),
        *("27. März 2004", "27 de marzo de 2004", "samedi 27 mars 2004", "27 марта 2004"),
    ],
)
def test_days(written):
    date = parse_date(written)
    assert (date.iso, date.precision) == ("2004-03-27T00:00:00Z", "day")


@pytest.mark.parametrize(
    "written",
    [
        *(f"Tue, 24 Aug 1999 16:30:00 {zone}" for zone in ("GMT+2", "+2", "+200", "0200", "SAST")),
        *(f"24 Aug 99 09:30 {zone}" for zone in ("-5", "UTC-05", "-05:00", "est", "-0500 (CET)")),
        *("24 Aug 1999 20:00 GMT+5:30", "24 Aug 1999 22:30 HKT", "24 Aug 1999 16:30 MET DST"),
        *("8/24/99 2:30 PM", "24/08/99 14:30", "14:30 24-08-1999", "24 Aug 1999 14.30.00"),
        "1999/08/24 Tue PM 02:30:00",
        *("mar., 24 août 1999 16:30:00 +0200", "mardi 24 août 1999 à 14h30"),
        *("Tue Aug 24 11:30:00 BRT 1999", "Tue Aug 24 16:30:00 1999 +0200"),
        *("Tue Aug 24 16:30:00 +0200 1999", "24 Aug 1999 14:30:00 Central Time"),
        *("1999-08-24T14:30:00.5Z", "1999-08-24 14:30 UTC", "19990824T163000+0200"),
    ],
)
def test_times_and_zones(written):
    assert first_date(written) == "1999-08-24T14:30:00Z"


@pytest.mark.parametrize(
    ("written", "start", "precision"),
    [
        ("1974", "1974-01-01", "year"),
        ("1974-08", "1974-08-01", "month"),
        ("08/1974", "1974-08-01", "month"),
        ("août 1974", "1974-08-01", "month"),
        ("1974-08/1975-02", "1974-08-01", "month"),
        ("1974-75", "1974-01-01", "year"),
        ("02/03/1974", "1974-01-01", "year"),
        ("Marburg, 1974", "1974-01-01", "year"),
        ("Set in 12 point, 1974", "1974-01-01", "year"),
        ("v. 1-13, 1974", "1974-01-01", "year"),
    ],
)
def test_only_what_is_certain_is_kept(written, start, precision):
    date = date_in(written)
    assert (date.iso[:10], date.precision) == (start, precision)


@pytest.mark.parametrize("written", ["01/02/2004", "13/03/04 10:00", "5 jui 2004", "30.02.2004"])
def test_an_ambiguous_or_impossible_date_is_not_guessed(written):
    assert parse_date(written) is None


@given(st.lists(st.sampled_from([*"0139-+/.: T٣²", "2004", "9999", "0001", "Mar", "PM", "10:00"])))
def test_any_text_gives_a_date_or_none(pieces):
    date = date_in("".join(pieces))
    assert date is None or parse_date(date.iso).iso == date.iso
