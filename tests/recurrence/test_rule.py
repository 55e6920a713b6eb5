"""The rule of a series, apart from the meaning of cron."""

import subprocess
import sys
from collections import Counter

import msgspec
import pytest

from timerd.common.errors import InvalidArgument
from timerd.common.units import DAY, HOUR, MILLISECOND, MINUTE, NEVER, SECOND
from timerd.recurrence.rule import Recurrence

CENTURY = 36_525 * DAY


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "exactly one of"),
        ({"every_us": SECOND, "cron": "@daily"}, "exactly one of"),
        ({"every_us": 9_999}, "every must be from 10 ms"),
        ({"every_us": -SECOND}, "every must be from 10 ms"),
        ({"gap_us": CENTURY + 1}, "gap must be .* 100 years"),
        ({"every_us": SECOND, "jitter_us": -1}, "jitter"),
        ({"every_us": SECOND, "jitter_us": CENTURY + 1}, "jitter"),
        ({"every_us": SECOND, "timezone": "UTC"}, "timezone needs cron"),
        ({"every_us": 36 * HOUR, "timezone": "UTC"}, "every of whole days"),
        ({"gap_us": DAY, "timezone": "UTC"}, "every of whole days"),
        ({"every_us": DAY, "timezone": "Berlin"}, "Europe/Berlin"),
        ({"every_us": SECOND, "max_runs": -1}, "max_runs"),
        ({"every_us": SECOND, "max_concurrent": 0}, "max_concurrent"),
        ({"every_us": SECOND, "max_concurrent": 1001}, "max_concurrent .* 1,000"),
        ({"gap_us": SECOND, "max_concurrent": 2}, "max_concurrent must be 1 with gap"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(InvalidArgument, match=message):
        Recurrence(**fields).checked()


def test_the_limits_themselves_are_allowed():
    for rule in (
        Recurrence(every_us=10 * MILLISECOND, max_concurrent=1000),
        Recurrence(gap_us=CENTURY, jitter_us=CENTURY),
    ):
        assert rule.checked() == rule


def test_a_stored_rule_whose_zone_is_gone_decodes_and_fails_its_check():
    stored = msgspec.msgpack.encode(Recurrence(cron="@daily", timezone="Atlantic/Atlantis"))
    rule = msgspec.msgpack.decode(stored, type=Recurrence)
    assert not rule.same_rule(Recurrence(cron="@daily").checked())
    with pytest.raises(InvalidArgument, match="Atlantis"):
        rule.checked()


def test_only_the_timing_makes_a_rule_different():
    rule = Recurrence(every_us=SECOND)
    assert rule.same_rule(Recurrence(every_us=SECOND, jitter_us=5, max_runs=3, catch_up=True))
    assert not rule.same_rule(Recurrence(every_us=MINUTE))
    assert not rule.same_rule(Recurrence(gap_us=SECOND))
    assert not rule.same_rule(Recurrence(cron="* * * * * *").checked())


@pytest.mark.parametrize("kind", ["every_us", "gap_us"])
def test_an_interval_starts_one_interval_away_or_when_told(kind):
    rule = Recurrence(**{kind: MINUTE}, until_us=HOUR)
    assert rule.first(7, None) == MINUTE + 7
    assert rule.first(7, 0) == 0
    assert rule.first(7, HOUR) == HOUR
    assert rule.first(7, HOUR + 1) is None
    assert rule.after(HOUR - MINUTE) == HOUR
    assert rule.after(HOUR - MINUTE + 1) is None


def test_cron_starts_after_now_or_from_its_start():
    rule = Recurrence(cron="@hourly", until_us=3 * HOUR).checked()
    assert rule.first(HOUR, None) == 2 * HOUR
    assert rule.first(HOUR, HOUR) == HOUR
    assert rule.first(0, HOUR + 1) == 2 * HOUR
    assert rule.first(0, 3 * HOUR + 1) is None


@pytest.mark.parametrize("timing", [{"every_us": HOUR}, {"cron": "@hourly"}])
def test_folding_stops_at_now_until_or_most(timing):
    rule = Recurrence(**timing, until_us=10 * HOUR + 5).checked()
    assert rule.fold(HOUR, 2 * HOUR - 1, NEVER) == (HOUR, 0)
    assert rule.fold(HOUR, 2 * HOUR, NEVER) == (2 * HOUR, 1)
    assert rule.fold(HOUR, DAY, NEVER) == (10 * HOUR, 9)
    assert rule.fold(HOUR, DAY, 3) == (4 * HOUR, 3)
    assert rule.fold(HOUR, DAY, 0) == (HOUR, 0)
    assert rule.fold(11 * HOUR, DAY, NEVER) == (11 * HOUR, 0)


@pytest.mark.parametrize(
    "zone", ["America/Chicago", "Australia/Lord_Howe", "America/Havana", "Africa/Casablanca"]
)
@pytest.mark.parametrize("time", ["00:00", "00:30", "01:45", "02:15", "12:00"])
def test_every_day_in_a_zone_runs_when_a_daily_cron_job_does(zone, time):
    daily = Recurrence(cron=f"{time[3:]} {time[:2]} * * *", timezone=zone).checked()
    rule = Recurrence(every_us=DAY, timezone=zone).checked()
    anchor_us = deadline_us = daily.first(1_800_000_000 * SECOND, None)
    for count in range(1, 400):
        assert rule.after(deadline_us, anchor_us) == daily.after(deadline_us)
        deadline_us = daily.after(deadline_us)
        assert rule.fold(anchor_us, deadline_us, NEVER) == (deadline_us, count)
        assert rule.fold(anchor_us, deadline_us - 1, NEVER)[1] == count - 1


def test_a_gap_misses_no_runs():
    assert Recurrence(gap_us=SECOND).fold(5, DAY, NEVER) == (5, 0)


def test_no_run_is_later_than_a_timestamp_can_say():
    rule = Recurrence(every_us=CENTURY)
    assert rule.after(79 * CENTURY) == 80 * CENTURY
    assert rule.after(80 * CENTURY) is None


def test_jitter_is_even_over_runs_and_over_series():
    rule = Recurrence(every_us=SECOND, jitter_us=9)
    over_runs = Counter(rule.jitter("a", n * SECOND) for n in range(5000))
    over_series = Counter(rule.jitter(f"job-{n}", SECOND) for n in range(5000))
    for counts in over_runs, over_series:
        assert sorted(counts) == list(range(10))
        assert all(400 < count < 600 for count in counts.values())
    assert Recurrence(every_us=SECOND).jitter("a", SECOND) == 0


def test_jitter_is_the_same_in_another_process():
    rule = Recurrence(every_us=SECOND, jitter_us=DAY)
    code = f"from timerd.recurrence.rule import Recurrence; print({rule!r}.jitter('a', 5))"
    assert int(subprocess.check_output([sys.executable, "-c", code])) == rule.jitter("a", 5)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (Recurrence(every_us=HOUR), "Every hour"),
        (Recurrence(every_us=DAY, timezone="UTC"), "Every day at the same local time (UTC)"),
        (Recurrence(every_us=90 * MINUTE), "Every 1 hour 30 minutes"),
        (Recurrence(every_us=10 * SECOND), "Every 10 seconds"),
        (Recurrence(every_us=250 * MILLISECOND), "Every 0.25 seconds"),
        (Recurrence(gap_us=DAY), "1 day after the end of each run"),
    ],
)
def test_intervals_are_described(rule, words):
    assert rule.describe() == words
