from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from timerd.cli.output import format_duration
from timerd.cli.parsing.values import parse_duration, parse_header, parse_size


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (
            90,
            [
                "90",
                "90s",
                " 90 S ",
                "+90s",
                "1m30s",
                "1.5m",
                "1,5 min",
                "9E+01",
                "0:01:30",
                "PT1M30S",
            ],
        ),
        (5400, ["1h30m", "1H30M", "1h 30m", "1.5 hours", "1 hour, 30 minutes", "1 hr and 30 min"]),
        (172_800, ["2d", "2 days", "P2D", "48:00:00", "2\xa0Days"]),
        (93_600, ["1 day, 2:00:00", "1 day 02:00:00", "1 days 02:00:00", "@ 1 day 2 hours"]),
        (93_600, ["1.02:00:00", "1:02:00:00.0000000", "1-02:00:00", "P0Y0M1DT2H", "26h0m0s"]),
        (5400, ["an hour and a half", "one and a half hours", "in 90 minutes", "1h,30m"]),
        (86_400, ["daily", "day", "a day"]),
        (-3600, ["-1 day, 23:00:00", "-1 days +23:00:00", "-01:00:00"]),
        (-93_600, ["-1.02:00:00", "-1 days -02:00:00"]),
        (0.25, [".25", "0.25", "250ms", "250000µs", "250000000ns"]),
        (-5, ["-5", "-5s"]),
        (0, ["0", "0s"]),
    ],
)
def test_durations_are_read_as_people_type_them(seconds, spellings):
    assert {parse_duration(text) for text in spellings} == {timedelta(seconds=seconds)}


def test_a_duration_that_loses_precision_is_rounded_up():
    assert parse_duration("0.0000011") == timedelta(microseconds=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a duration"),
        ("soon", "not a duration"),
        ("1h30", "not a duration"),
        ("nan", "not a duration"),
        ("3M", "minutes or months"),
        ("P1M", "vary in length"),
        ("1M 2d", "minutes or months"),
        ("1 mon 02:00:00", "vary in length"),
        ("monthly", "vary in length"),
        ("2 months", "vary in length"),
        ("1:30", "1h30m or 1m30s"),
        ("1,500s", "1500 or 1.500"),
        ("9" * 20 + "d", "longer than"),
    ],
)
def test_an_unclear_duration_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_duration(text)


@given(st.timedeltas(timedelta(0), timedelta(days=40_000)))
def test_a_duration_as_shown_can_be_typed_back_in(length):
    assert parse_duration(format_duration(length)) == length


@given(st.timedeltas(timedelta(days=-40_000), timedelta(days=40_000)))
def test_a_duration_as_python_prints_it_can_be_typed_in(length):
    assert parse_duration(str(length)) == length


def test_sizes():
    sizes = {"512MiB": 512 << 20, "2G": 2 << 30, "1.5 gi": 3 << 29, "2GB": 2 * 10**9, "77": 77}
    assert {text: parse_size(text) for text in sizes} == sizes
    with pytest.raises(ValueError, match="not a size"):
        parse_size("-1G")


def test_a_bad_header_is_not_repeated_in_the_error():
    assert parse_header("Authorization:  Basic a:b= ") == ("Authorization", "Basic a:b=")
    with pytest.raises(ValueError, match="Name: value") as refusal:
        parse_header("Bearer hunter2")
    assert "hunter2" not in str(refusal.value)
