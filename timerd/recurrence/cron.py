"""When a cron expression matches in a zone. Times are whole seconds since the Unix epoch.

cronsim steps from match to match, which is too slow after a long outage and slips at some clock
changes. Here a month's matches are numbered like the digits of a counter (day, hour, minute,
second), so any span is counted by subtraction, a month and a period of the zone at a time.
"""

from bisect import bisect_left
from datetime import date
from functools import lru_cache, partial

from timerd.recurrence.cron_syntax import Pattern, pattern
from timerd.recurrence.cron_zones import count_matches
from timerd.recurrence.local_days import EPOCH_DAY

_DAY_S = 86_400
# The rarest date, a given weekday on 29 February, comes at least every 40 years.
_HORIZON_S = 41 * 366 * _DAY_S


@lru_cache(maxsize=4096)
def after(cron: str, zone: str, after_s: int) -> int | None:
    """The first match later than `after_s`."""
    match_s, count = _count_matches(cron, zone, after_s, max(after_s, 0) + _HORIZON_S, 1)
    return match_s if count else None


def _count_matches(cron: str, zone: str, after_s: int, last_s: int, most: int) -> tuple[int, int]:
    """Of the first `most` matches after `after_s` and up to `last_s`: the last, and how many."""
    rule = pattern(cron)
    count_wall = partial(_count_wall_matches, rule)
    return count_matches(count_wall, zone, rule.fixed_time, after_s, last_s, most)


latest = lru_cache(maxsize=1024)(_count_matches)


def _count_wall_matches(rule: Pattern, from_s: int, to_s: int, most: int) -> tuple[int, int]:
    """The same on a wall clock that never changes, from `from_s` until just before `to_s`."""
    dates, hours, minutes, seconds, _ = rule
    per_day = len(hours) * len(minutes) * len(seconds)
    total = 0
    last = None
    while from_s < to_s and total < most:
        year, month, start_s, end_s = _month(from_s // _DAY_S)
        if days := dates.days(year, month):
            low = _rank(rule, days, from_s - start_s) if from_s > start_s else 0
            high = _rank(rule, days, to_s - start_s) if to_s < end_s else len(days) * per_day
            if count := min(high - low, most - total):
                total += count
                last = start_s, days, low + count - 1
        from_s = end_s
    if last is None:
        return 0, 0
    start_s, days, rank = last
    rank, second = divmod(rank, len(seconds))
    rank, minute = divmod(rank, len(minutes))
    day, hour = divmod(rank, len(hours))
    match_s = days[day] * _DAY_S + hours[hour] * 3600 + minutes[minute] * 60 + seconds[second]
    return start_s + match_s, total


def _rank(rule: Pattern, days: tuple[int, ...], into_month_s: int) -> int:
    """How many of a month's matches come before this second of it."""
    rank, on_match = 0, True
    for values, unit_s in (days, _DAY_S), (rule.hours, 3600), (rule.minutes, 60), (rule.seconds, 1):
        rank *= len(values)
        if on_match:
            digit, into_month_s = divmod(into_month_s, unit_s)
            rank += bisect_left(values, digit)
            on_match = digit in values
    return rank


@lru_cache(maxsize=4096)
def _month(epoch_day: int) -> tuple[int, int, int, int]:
    """The year and month that a day is in, and when that month starts and ends."""
    first = date.fromordinal(EPOCH_DAY + epoch_day).replace(day=1)
    following = date(first.year + first.month // 12, first.month % 12 + 1, 1)
    start_s, end_s = ((day.toordinal() - EPOCH_DAY) * _DAY_S for day in (first, following))
    return first.year, first.month, start_s, end_s
