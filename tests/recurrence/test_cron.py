"""Cron expressions: what they mean, how they may be spelled, and what is refused."""

import random
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from timerd.common.errors import InvalidArgument
from timerd.common.units import NEVER, SECOND
from timerd.recurrence.rule import Recurrence


def us(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * SECOND


def cron(expression, timezone=""):
    return Recurrence(cron=expression, timezone=timezone).checked()


def assert_runs(rule, start, *expected):
    at_us = us(start)
    runs = [at_us := rule.after(at_us) for _ in expected]
    assert [f"{datetime.fromtimestamp(run / SECOND, UTC):%F %T}" for run in runs] == [
        str(datetime.fromisoformat(text)) for text in expected
    ]


def test_an_hourly_job_runs_in_both_passes_of_a_repeated_hour():
    rule = cron("15 * * * *", "Europe/Berlin")
    assert_runs(
        rule, "2027-10-30 23:30", "2027-10-31 00:15", "2027-10-31 01:15", "2027-10-31 02:15"
    )


@pytest.mark.parametrize("expression", ["30 2 * * *", "0 30 2 * * *"])
def test_a_fixed_time_job_runs_right_after_a_skipped_hour(expression):
    rule = cron(expression, "Europe/Berlin")
    assert_runs(
        rule, "2027-03-26 12:00", "2027-03-27 01:30", "2027-03-28 01:00", "2027-03-29 00:30"
    )


def test_all_the_times_in_a_skipped_hour_make_one_run():
    rule = cron("0,30 2,3 * * *", "Europe/Berlin")
    assert_runs(
        rule, "2027-03-27 12:00", "2027-03-28 01:00", "2027-03-28 01:30", "2027-03-29 00:00"
    )


@pytest.mark.parametrize("expression", ["30 1 * * *", "0 30 1 * * *"])
def test_a_fixed_time_job_runs_once_in_a_repeated_hour_even_if_restarted_there(expression):
    rule = cron(expression, "America/New_York")
    assert_runs(rule, "2027-11-06 12:00", "2027-11-07 05:30", "2027-11-08 06:30")
    assert_runs(rule, "2027-11-07 06:10", "2027-11-08 06:30")


def test_midnight_stays_midnight_after_a_short_day():
    assert_runs(cron("0 0 * * *", "America/New_York"), "2027-03-14 05:00", "2027-03-15 04:00")


def test_a_wildcard_follows_real_time_through_a_half_hour_change():
    rule = cron("*/30 * * * *", "Australia/Lord_Howe")
    assert_runs(
        rule, "2027-04-03 14:10", "2027-04-03 14:30", "2027-04-03 15:00", "2027-04-03 15:30"
    )


@pytest.mark.parametrize("sunday", ["0", "7", "sun"])
def test_sunday_has_three_names(sunday):
    assert_runs(cron(f"0 9 * * {sunday}"), "2027-06-01", "2027-06-06 09:00")


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 0 15 * 1", "06-07 06-14 06-15 06-21"),
        ("0 0 */2 * 1", "06-07 06-21 07-05"),
        ("0 0 31 6 MON", "06-07 06-14"),
        ("0 0 31 * *", "07-31 08-31 10-31"),
        ("0 0 L * ?", "06-30 07-31"),
        ("0 0 LW * *", "06-30 07-30"),
        ("0 0 ? * 5L", "06-25 07-30"),
        ("0 0 * * friL", "06-25 07-30"),
        ("0 0 * * FRI#2", "06-11 07-09"),
        ("0 0 * * 0#5", "08-29 10-31"),
        ("0 0 * * SAT-SUN", "06-05 06-06 06-12"),
        ("0 0 1 sep-dec/3 *", "09-01 12-01"),
        ("@daily", "06-02 06-03"),
        ("@midnight", "06-02 06-03"),
        ("@weekly", "06-06 06-13"),
        ("@monthly", "07-01 08-01"),
    ],
)
def test_day_and_weekday_pick_these_dates(expression, days):
    assert_runs(cron(expression), "2027-06-01", *(f"2027-{day}" for day in days.split()))


def test_hourly_and_yearly_have_names_too():
    assert_runs(cron("@hourly"), "2027-06-01", "2027-06-01 01:00", "2027-06-01 02:00")
    assert_runs(cron("@yearly"), "2027-06-01", "2028-01-01", "2029-01-01")
    assert_runs(cron("@annually"), "2027-06-01", "2028-01-01", "2029-01-01")


def test_the_rarest_date_is_found_across_a_century_without_a_leap_day():
    assert_runs(cron("0 0 * 2 SUN#5"), "2060-03-01", "2088-02-29", "2128-02-29")


@pytest.mark.parametrize(
    ("expression", "timezone"),
    [
        ("  0  9\t* * mon \n", "europe/berlin"),
        ("0 9 ? * Mon", " EUROPE/BERLIN "),
        ("0\N{NO-BREAK SPACE}9 * * MON", "Europe/Berlin"),
        ("CRON_TZ=Europe/Berlin 0 9 * * MON", ""),
        ('cron_tz="europe/berlin"\n0 9 * * MON', ""),
        ("TZ=Europe/Berlin 0 9 * * MON", "europe/Berlin"),
    ],
)
def test_spellings_have_one_normal_form(expression, timezone):
    assert cron(expression, timezone) == Recurrence(cron="0 9 * * MON", timezone="Europe/Berlin")


@pytest.mark.parametrize(
    ("spellings", "name", "utc"),
    [
        ("GMT+2|utc+2|+02:00|+0200|+2|UTC +02:00|GMT+0200", "UTC+02:00", "07:00"),
        ("UTC-5|-05|GMT\N{MINUS SIGN}5", "UTC-05:00", "14:00"),
        ("UTC+5:30|+0530|+530", "UTC+05:30", "03:30"),
        ("Z|UTC+0|-00:00", "UTC", "09:00"),
        ("etc/gmt+2", "Etc/GMT+2", "11:00"),
    ],
)
def test_an_offset_counts_east_of_utc_but_an_iana_name_keeps_its_meaning(spellings, name, utc):
    (rule,) = {cron("0 9 * * *", zone) for zone in spellings.split("|")}
    assert rule == rule.checked() == cron(f"CRON_TZ={name} 0 9 * * *")
    assert rule.timezone == name
    assert_runs(rule, "2027-06-01", f"2027-06-01 {utc}")


def test_a_nickname_is_the_same_rule_as_what_it_stands_for():
    assert cron(" @Monthly") == Recurrence(cron="@monthly", timezone="UTC")
    assert cron("@monthly").same_rule(cron("0 0 0 1 * *"))
    assert cron("0 9 * * MON").same_rule(cron("0 9 * * 1"))
    assert not cron("@monthly").same_rule(cron("@daily"))
    assert not cron("@monthly").same_rule(cron("@monthly", "Asia/Tokyo"))


@pytest.mark.parametrize(
    ("expression", "timezone", "message"),
    [
        ("0 6 31 11 *", "", "cron .* never comes"),
        ("0 0 30 2 *", "", "cron .* never comes"),
        ("0 0 */31 * 1#3", "", "cron .* never comes"),
        ("* * * *", "", "5 fields .* has 4"),
        ("0 0 12 * * ? * *", "", "5 fields .* has 8"),
        (" ", "", "5 fields .* has 0"),
        ("60 * * * *", "", "minute field, '60': it takes 0-59"),
        ("0 24 * * *", "", "hour field"),
        ("0 22-2/2 * * *", "", "hour field.*rising"),
        ("0 0 0 * *", "", "day field"),
        ("0 0 * 13 *", "", "month field"),
        ("0 0 * * Mo-fri", "", "weekday field, 'Mo-fri'"),
        ("*/0 * * * *", "", "minute field"),
        ("*/90 * * * *", "", "at most 60; use every"),
        ("0 10 * * MON *", "", "seconds come first"),
        ("@reboot", "", "'@reboot' is not one of @yearly"),
        ("1," * 500 + "1 * * * *", "", "longer than 1,000"),
        ("@daily", "Mars/Olympus", "timezone 'Mars/Olympus' is not an IANA zone"),
        ("@daily", "new york", "did you mean America/New_York"),
        ("@daily", "UTC+15", "an offset such as"),
        ("@daily", "GMT+5.5", "an offset such as"),
        ("@daily", "Europe/GMT+2", "an offset such as"),
        ("@daily", "Europe", "not an IANA zone"),
        ("@daily", "../zones", "not an IANA zone"),
        ("CRON_TZ= @daily", "", "not an IANA zone"),
        ("CRON_TZ=Asia/Tokyo @daily", "UTC", "Asia/Tokyo, but timezone is UTC"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(expression, timezone, message):
    with pytest.raises(InvalidArgument, match=message):
        cron(expression, timezone)


def test_a_time_that_the_zone_always_skips_is_refused():
    with pytest.raises(InvalidArgument, match="never comes in Europe/Berlin"):
        cron("* 2 * 3 0L", "Europe/Berlin").first(us("2027-01-01"), None)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Adak"])
def test_the_ends_of_the_calendar_break_nothing(zone):
    rule = cron("* * * * * *", zone)
    assert rule.after(us("0001-01-01")) == 0
    assert rule.after(us("9999-12-31")) is None
    assert rule.fold(us("9997-12-31"), NEVER, NEVER) == (us("9997-12-31 23:59:59"), 86_399)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 9 * * mon-fri", "At 09:00 on Monday through Friday"),
        ("0 9 15 * 1", "At 09:00 on the 15th day of month or on Monday"),
        ("0 9 */2 * 1", "At 09:00 on every second day of month if it's on Monday"),
        ("0 9 1-31 * 1", "At 09:00 every day"),
        ("0 9 12,22,31 * *", "At 09:00 on the 12th, the 22nd, and the 31st day of month"),
        ("@daily", "At 00:00 every day"),
    ],
)
def test_the_description_says_what_will_happen(expression, words):
    assert cron(expression, "asia/tokyo").describe() == f"{words} (Asia/Tokyo)"


def test_any_text_is_refused_or_works():
    rng = random.Random(1)
    sound = ["*", "*", "1", "2", "5", "7", "1-5", "*/2", "1,3"]
    odd = [*"*?/-,#LW0123579@= \0²٣ß", "LW", "SUN", "fri", "FEB", "31", "60", "TZ=", "\ud800"]
    accepted = 0
    for _ in range(6000):
        words = rng.choices(sound, k=rng.choice([5, 6]))
        for _ in range(rng.randint(1, 2)):
            words[rng.randrange(len(words))] = "".join(
                rng.choices(odd + sound, k=rng.randint(1, 4))
            )
        try:
            rule = cron(" ".join(words))
        except InvalidArgument as error:
            assert str(error).startswith(("cron", "timezone"))
            assert str(error).isprintable()
            continue
        accepted += 1
        assert rule.checked() == rule
        assert rule.first(us("2027-06-01"), None) > us("2027-06-01")
        assert rule.describe()
    assert accepted > 200


def test_the_table_in_the_docs_says_what_preview_would():
    page = (Path(__file__).parents[2] / "docs/recurrence.md").read_text()
    rows = re.findall(r"^\| `([\d*]\S* [^`]+)` \| (.+) \|$", page, re.MULTILINE)
    assert rows
    for expression, words in rows:
        assert cron(expression).describe() == f"{words} (UTC)"
