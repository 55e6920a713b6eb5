from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from timerd.cli.times import TimeReader

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 3, 10, 11, 0, tzinfo=UTC)  # a Wednesday, and noon in Berlin


def read(text, **settings):
    instant = TimeReader(**{"zone": BERLIN, "now": NOW} | settings).read(text)
    return instant.astimezone(UTC).replace(tzinfo=None).isoformat(" ")


SPELLINGS = """
    2027-03-15 14:30 | 2027-03-15T14:30:00 | 2027/3/15 14:30 | 20270315T1430 | 2027-03-15t13:30z
    2027-03-15T13:30:00.000Z | 2027-03-15 08:30-05:00 | 2027-03-15 19:00 +0530 | @1805117400
    2027-03-15 15:30 UTC+2 | 2027-03-15 13:30 UTC | 2027-03-15 14:30:00 CET | 1805117400000
    2027-03-15 9:30 america/new_york | 2027-03-15T14:30:00+01:00[Europe/Berlin]
    15.03.2027 14:30 | 15/03/2027 14:30 | 3/15/2027 2:30 PM | 15-Mar-2027 14:30 | 15-Mar-27 14:30
    March 15th, 2027 at 2:30pm | 2:30 p.m. on the 15th of March | 15. March 2027, 14:30
    Mon, 15 Mar 2027 13:30:00 GMT | Mon Mar 15 14:30:00 CET 2027 | monday 14:30 | 1805117400
"""


def test_every_spelling_of_a_time_gives_the_same_instant():
    texts = [text for line in SPELLINGS.strip().splitlines() for text in line.split("|")]
    assert {text: read(text) for text in texts} == dict.fromkeys(texts, "2027-03-15 13:30:00")


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("now", "2027-03-10 11:00:00"),
        ("17:00", "2027-03-10 16:00:00"),
        ("9am", "2027-03-11 08:00:00"),
        ("12am", "2027-03-10 23:00:00"),
        ("today 9am", "2027-03-10 08:00:00"),
        ("Tomorrow at noon", "2027-03-11 11:00:00"),
        ("wed 13:00", "2027-03-10 12:00:00"),
        ("wed 11:00", "2027-03-17 10:00:00"),
        ("Jan 5", "2028-01-04 23:00:00"),
        ("05/05/2027", "2027-05-04 22:00:00"),
        ("2070-07-01 12:00", "2070-07-01 10:00:00"),
        ("2027-10-31 02:30 CEST", "2027-10-31 00:30:00"),
        ("2027-10-31 02:30 CET", "2027-10-31 01:30:00"),
        ("2027-03-15T13:30:00.000000001Z", "2027-03-15 13:30:00.000001"),
    ],
)
def test_times(text, utc):
    assert read(text) == utc


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027", "ambiguous: it could be 2027-01-02 or 2027-02-01"),
        ("13/02/27", "ambiguous: it could be 2013-02-27 or 2027-02-13"),
        ("2027-03-28 02:30", "does not exist in Europe/Berlin"),
        ("2027-10-31 02:30", r"comes twice in Europe/Berlin.*\+02:00 or \+01:00"),
        ("2027-03-15 09:00 IST", "IST.*ambiguous"),
        ("2027-03-15 09:00 Mars/Olympus", "unknown zone"),
        ("Tue 15 March 2027", "wrong weekday: 2027-03-15 is a Monday"),
        ("2027-02-30", "not a real time"),
        ("25:00", "not a real time"),
        ("13pm", "not a real time"),
        ("46461.5", "spreadsheet"),
        *[(text, "not a time") for text in ("", "9", "90s", "next friday", "tomorrow 9", "3/15")],
    ],
)
def test_an_unclear_time_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_a_date_order_settles_an_ambiguous_date():
    assert read("01/02/2027 1:00", date_order="dmy") == "2027-02-01 00:00:00"
    assert read("01/02/27 1:00", date_order="mdy") == "2027-01-02 00:00:00"


@pytest.mark.parametrize("text", ["9am", "tomorrow", "March 15"])
def test_a_time_in_a_file_cannot_depend_on_the_day_it_is_read(text):
    with pytest.raises(ValueError, match="needs a date with its year"):
        read(text, now=None)
