"""Cron against a walk through the minutes, which shares no code with it."""

import random
from bisect import bisect_right
from calendar import monthrange
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from itertools import pairwise
from zoneinfo import _zoneinfo

import pytest

from timerd.common.units import DAY, MINUTE, NEVER, SECOND
from timerd.recurrence import cron_zones
from timerd.recurrence.rule import Recurrence

ONE_MINUTE = timedelta(minutes=1)

# In the past, where no new law can move them.
CHANGES = [
    ("Europe/Berlin", "2021-03-28"),
    ("Europe/Berlin", "2021-10-31"),
    ("America/New_York", "2021-11-07"),
    ("Europe/Dublin", "2022-10-30"),  # its winter time is the saving
    ("Australia/Lord_Howe", "2021-04-04"),  # half an hour
    ("Australia/Lord_Howe", "2021-10-03"),
    ("Pacific/Chatham", "2021-09-26"),  # at 02:45
    ("America/Havana", "2021-03-14"),  # no midnight
    ("America/Havana", "2021-11-07"),  # two midnights
    ("America/Santiago", "2021-04-04"),  # back into the day before
    ("America/Asuncion", "2023-10-01"),  # the month starts at 01:00
    ("America/St_Johns", "2009-11-01"),  # back into the month before
    ("Antarctica/Troll", "2021-10-31"),  # two hours
    ("Asia/Kathmandu", "1986-01-01"),  # a quarter of an hour, at new year
    ("Pacific/Apia", "2011-12-30"),  # a whole day
    ("Pacific/Kwajalein", "1993-08-21"),
]


def random_field(rng, low, high, likely):
    """A field's text, and the values that it stands for."""
    first, last = sorted(rng.choices(range(low, high + 1), k=2))
    step = rng.randint(1, high // 2)
    listed = rng.sample(likely, rng.randint(1, 3))
    return rng.choice(
        [
            ("*", range(low, high + 1)),
            (f"*/{step}", range(low, high + 1, step)),
            (f"{first}-{last}/{step}", range(first, last + 1, step)),
            (f"{low}-{last}", range(low, last + 1)),
            (",".join(map(str, listed)), listed),
            (str(listed[0]), listed[:1]),
        ]
    )


def random_cron(rng, near):
    """An expression, a test for a wall-clock minute, its seconds, and whether it is fixed-time."""
    second, seconds = rng.choice([("", [0]), ("", [0]), ("7", [7]), ("*/30", [0, 30])])
    minute, minutes = random_field(rng, 0, 59, [0, 1, 15, 30, 45, 59])
    hour, hours = random_field(rng, 0, 23, [0, 1, 2, 3, 23])
    day = weekday = month = "*"
    days, weekdays, months = range(32), range(8), range(13)
    if rng.random() < 0.3:
        day, days = rng.choice([random_field(rng, 1, 31, [1, near.day, 28]), ("L", ["last"])])
    if rng.random() < 0.3:
        weekday, weekdays = random_field(rng, 0, 7, [0, 1, 5, 6, 7])
    if rng.random() < 0.2 and day == "*":
        month, months = str(near.month), [near.month]

    def matches(wall):
        if wall.minute not in minutes or wall.hour not in hours or wall.month not in months:
            return False
        is_last = wall.day == monthrange(wall.year, wall.month)[1]
        by_day = wall.day in days or (is_last and "last" in days)
        by_weekday = wall.isoweekday() in weekdays or wall.isoweekday() % 7 in weekdays
        return (by_day and by_weekday) if "*" in (day[0], weekday[0]) else (by_day or by_weekday)

    text = f"{second} {minute} {hour} {day} {month} {weekday}"
    return text, matches, seconds, "*" not in (minute[0], hour[0])


def walk(minutes, matches, seconds, fixed_time):
    runs = set()
    reached = minutes[0][1] - ONE_MINUTE
    for at_us, wall in minutes:
        if fixed_time:
            if wall <= reached:
                continue
            while (reached := reached + ONE_MINUTE) < wall:
                if matches(reached):
                    runs.add(at_us)
        if matches(wall):
            runs.update(at_us + second * SECOND for second in seconds)
    return sorted(runs)


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_after_and_fold_agree_with_a_walk_through_the_minutes(zone, day):
    rng = random.Random(zone + day)
    near = datetime.fromisoformat(day).replace(tzinfo=UTC)
    middle_us = int(near.timestamp()) * SECOND
    start_us, end_us = middle_us - 2 * DAY, middle_us + 2 * DAY
    info = cron_zones.load(zone)
    minutes = [
        (at_us, datetime.fromtimestamp(at_us // SECOND, info).replace(tzinfo=None))
        for at_us in range(start_us, end_us, MINUTE)
    ]
    [change_us] = [at for (_, a), (at, b) in pairwise(minutes) if b - a != ONE_MINUTE]

    def instant():
        close = change_us + rng.randint(-130, 130) * MINUTE + rng.choice([-SECOND, -1, 0, 1])
        return rng.choice([rng.randrange(start_us, end_us), close, change_us, change_us - 1])

    for _ in range(25):
        text, *model = random_cron(rng, near)
        runs = walk(minutes, *model)
        rule = Recurrence(cron=text, timezone=zone, until_us=end_us - 1).checked()
        for _ in range(20):
            from_us, to_us = sorted([instant(), instant()])
            later = runs[bisect_right(runs, from_us) :]
            assert rule.after(from_us) == (later[0] if later else None), (text, from_us)
            most = rng.choice([NEVER, rng.randint(0, 5), rng.randint(0, len(runs))])
            due = [from_us, *later[: bisect_right(later, to_us)][:most]]
            assert rule.fold(from_us, to_us, most) == (due[-1], len(due) - 1), (text, from_us)


def test_fifty_years_of_seconds_are_counted_exactly():
    start_us, end_us = 1_800_000_000 * SECOND, 3_400_000_000 * SECOND
    rule = Recurrence(cron="* * * * * *", timezone="Europe/Berlin").checked()
    assert rule.fold(start_us, end_us, NEVER) == (end_us, 1_600_000_000)
    assert rule.fold(start_us, end_us, 10**9) == (start_us + 10**9 * SECOND, 10**9)


@pytest.mark.parametrize("expression", ["30 2 * * *", "30 1 * * *"])
def test_a_daily_job_runs_once_a_day_for_fifty_years(expression):
    start, end = datetime(2027, 1, 1, tzinfo=UTC), datetime(2077, 1, 1, tzinfo=UTC)
    rule = Recurrence(cron=expression, timezone="America/New_York").checked()
    _, count = rule.fold(int(start.timestamp()) * SECOND, int(end.timestamp()) * SECOND, NEVER)
    assert count == (end - start).days


def test_no_zone_changes_its_clock_twice_between_two_probes():
    # The pure-Python ZoneInfo shows the table that the usual one hides.
    for zone in files("tzdata").joinpath("zones").read_text().split():
        with files("tzdata.zoneinfo").joinpath(zone).open("rb") as file:
            info = _zoneinfo.ZoneInfo.from_file(file)
        table = zip(info._trans_utc, info._ttinfos, strict=True)
        changes = [at for (_, a), (at, b) in pairwise(table) if a.utcoff != b.utcoff and at > 0]
        assert all(b - a > cron_zones.PROBE_S for a, b in pairwise(changes)), zone
