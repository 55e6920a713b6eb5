"""Which times a rule matches on a wall clock that never changes. Times are whole seconds.

dateutil walks from the start on every call, and on to the year 9999 if nothing matches. So it is
asked only for the days of one year. A year's matches are then numbered, and any span is counted
by subtraction. Series share the years that are cached, whatever time of day they start at.
"""

from array import array
from bisect import bisect_left, bisect_right
from calendar import isleap
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from itertools import accumulate, groupby, product
from math import gcd, prod
from typing import NamedTuple

from dateutil import rrule as dateutil
from msgspec import Struct
from msgspec.structs import replace

from timerd.common.errors import InvalidArgument
from timerd.common.quantum import charge
from timerd.recurrence.local_days import EPOCH_DAY
from timerd.recurrence.rrule_parts import DAILY, HOURLY, MINUTELY, MONTHLY, WEEKLY, YEARLY, Parts

MAX_TIMES_OF_DAY = 10_000


class Pattern(Struct, frozen=True, cache_hash=True, gc=False):
    """A rule with the days that it takes from its start. It also matches before that start."""

    parts: Parts
    phase: int  # the number of each period that has matches, modulo the interval


class _Year(NamedTuple):
    """The matches of a pattern in one year, numbered in order."""

    days: Sequence[int]  # counted from `base_day`
    times: list[Sequence[int]]  # of each day
    ranks: Sequence[int]  # how many matches come before each day, and last how many there are
    base_day: int = 0

    def rank(self, wall_s: int) -> int:
        """How many of its matches come before this time."""
        day, time_s = divmod(wall_s, DAILY)
        day -= self.base_day
        index = bisect_left(self.days, day)
        if index < len(self.days) and self.days[index] == day:
            return self.ranks[index] + bisect_left(self.times[index], time_s)
        return self.ranks[index]

    def match(self, rank: int) -> int:
        index = bisect_right(self.ranks, rank) - 1
        day = self.base_day + self.days[index]
        return day * DAILY + self.times[index][rank - self.ranks[index]]


def pattern(parts: Parts, start_s: int) -> tuple[Pattern, int]:
    """The pattern from this start, and the seconds that the start adds to each of its matches."""
    day, time_s = divmod(start_s, DAILY)
    frequency, shift_s = parts.frequency, 0
    if frequency > HOURLY and not parts.hours:
        shift_s += time_s - time_s % HOURLY
    if frequency > MINUTELY and not parts.minutes:
        shift_s += time_s % HOURLY - time_s % MINUTELY
    if frequency > 1 and not parts.seconds:
        shift_s += time_s % MINUTELY
    period = start_s // frequency if frequency < DAILY else _period(parts, day)
    return _pattern(parts, day, period % parts.interval), shift_s


def count(rule: Pattern, from_s: int, to_s: int, most: int) -> tuple[int, int]:
    """Of the first `most` matches from `from_s` to just before `to_s`: the last, and how many."""
    match_s = total = 0
    while from_s < to_s and total < most:
        number, end_s = _year_of(from_s // DAILY)
        year = _year(rule, number)
        charge(2)
        low, high = year.rank(from_s), year.rank(to_s) if to_s < end_s else year.ranks[-1]
        if found := min(high - low, most - total):
            match_s, total = year.match(low + found - 1), total + found
        from_s = end_s
    return match_s, total


def between(rule: Pattern, from_s: int, to_s: int) -> int:
    """How many matches there are in a span. It takes no longer for many years than for one."""
    first, last = _year_of(from_s // DAILY)[0], _year_of(to_s // DAILY)[0]
    whole = _in_years(rule, first, last)
    return whole - _year(rule, first).rank(from_s) + _year(rule, last).rank(to_s)


@lru_cache(maxsize=16_384)
def _in_years(rule: Pattern, first: int, end: int) -> int:
    return sum(_year(rule, number).ranks[-1] for number in range(first, end))


@lru_cache(maxsize=16_384)
def _pattern(parts: Parts, day: int, phase: int) -> Pattern:
    start = date.fromordinal(EPOCH_DAY + day)
    if not (parts.weekdays or parts.month_days or parts.year_days):
        if parts.frequency == WEEKLY or parts.weeks:
            parts = replace(parts, weekdays=((start.weekday(), 0),))
        elif parts.frequency == MONTHLY:
            parts = replace(parts, month_days=(start.day,))
        elif parts.frequency == YEARLY:
            parts = replace(parts, month_days=(start.day,), months=parts.months or (start.month,))
    return Pattern(parts, phase)


@lru_cache(maxsize=4096)
def _year_of(day: int) -> tuple[int, int]:
    """The year that a day is in, and when that ends."""
    number = date.fromordinal(EPOCH_DAY + day).year
    return number, _new_year(number + 1) * DAILY


def _new_year(number: int) -> int:
    return date(number, 1, 1).toordinal() - EPOCH_DAY


def _period(parts: Parts, day: int) -> int:
    """The number of the year, month, week, day or shorter period that a day starts in."""
    if parts.frequency <= DAILY:
        return day * DAILY // parts.frequency
    if parts.frequency == WEEKLY:
        return (day + 3 - parts.week_start) // 7  # the epoch was a Thursday
    when = date.fromordinal(EPOCH_DAY + day)
    return when.year if parts.frequency == YEARLY else when.year * 12 + when.month


@lru_cache(maxsize=8192)
def _year(rule: Pattern, number: int) -> _Year:
    """Years with the same calendar and phase are alike, so a long search lists few of them."""
    charge(5)
    parts, like = rule.parts, _like(number)
    day, like_day = _new_year(number), _new_year(like)
    periods = _period(parts, day) - _period(parts, like_day)
    days, times, ranks, _ = _list_year(
        Pattern(parts, (rule.phase - periods) % parts.interval), like
    )
    return _Year(days, times, ranks, day - like_day)


@lru_cache(maxsize=4096)
def _list_year(rule: Pattern, number: int) -> _Year:
    parts, phase, interval = rule.parts, rule.phase, rule.parts.interval
    days, times = _days(parts, number), _times_of_day(parts, phase % gcd(interval, 24 * 60))
    found: list[tuple[int, Sequence[int]]]
    if times is None:
        step_s, first_s = interval * parts.frequency, phase * parts.frequency
        found = [(day, range((first_s - day * DAILY) % step_s, DAILY, step_s)) for day in days]
    elif not times:
        found = []
    elif parts.frequency <= DAILY:
        per_day = DAILY // parts.frequency
        found = [(day, times.get((phase - day * per_day) % interval, ())) for day in days]
    elif parts.positions:
        found = _by_position(rule, number, times[0])
    else:
        found = [(day, times[0]) for day in days if _period(parts, day) % interval == phase]
    charge(20 + len(days))
    lists = [each for _, each in found if each]
    ranks = array("i", accumulate(map(len, lists), initial=0))
    return _Year(array("i", [day for day, each in found if each]), lists, ranks)


def _by_position(
    rule: Pattern, number: int, times: Sequence[int]
) -> list[tuple[int, Sequence[int]]]:
    """What BYSETPOS picks in each week, month or year."""
    parts, days = rule.parts, _days(rule.parts, number)
    own = range(_new_year(number), _new_year(number + 1))
    if parts.frequency == WEEKLY:  # a week can lie in two years
        days = _days(parts, number - 1)[-6:] + days + _days(parts, number + 1)[:6]
    found: list[tuple[int, Sequence[int]]] = []
    picks: dict[int, dict[int, list[int]]] = {}  # by the number of days in a period
    for period, group in groupby(days, lambda day: _period(parts, day)):
        if period % parts.interval == rule.phase:
            size = len(among := list(group))
            if size not in picks:
                picks[size] = {}
                for rank in _picked(parts.positions, size * len(times)):
                    picks[size].setdefault(rank // len(times), []).append(times[rank % len(times)])
            found += [(among[i], each) for i, each in picks[size].items() if among[i] in own]
    return found


def _picked(positions: tuple[int, ...], size: int) -> list[int]:
    return sorted({at - 1 if at > 0 else size + at for at in positions if abs(at) <= size})


@lru_cache(maxsize=1024)
def _times_of_day(parts: Parts, phase: int) -> dict[int, Sequence[int]] | None:
    """The times of day, by the number of their period in the day, modulo the interval.

    None if they simply come at each interval.
    """
    frequency = parts.frequency
    if frequency < DAILY and not (parts.hours or parts.minutes or parts.seconds or parts.positions):
        return None
    limiting: list[list[int]] = []  # the fields that pick periods, and those that fill one
    filling: list[list[int]] = []
    fields = (parts.hours, HOURLY, 24), (parts.minutes, MINUTELY, 60), (parts.seconds, 1, 60)
    for given, unit_s, size in fields:
        if unit_s < frequency:
            filling.append([value * unit_s for value in given or (0,)])
        else:
            step = gcd(parts.interval, size) if unit_s == frequency else 1
            values = [v for v in given or range(size) if v % step == phase % step]
            limiting.append([value * unit_s for value in values])
    if (
        parts.positions
        and frequency <= DAILY
        and not _picked(parts.positions, prod(map(len, filling)))
    ):
        return {}
    if (total := prod(map(len, limiting + filling))) > MAX_TIMES_OF_DAY:
        raise InvalidArgument(
            f"rrule costs too much: BYHOUR, BYMINUTE and BYSECOND give {total:,} times of day, "
            f"and the limit is {MAX_TIMES_OF_DAY:,}. Use cron or every"
        )
    charge(total)
    within = list(map(sum, product(*filling)))
    if parts.positions and frequency <= DAILY:
        within = [within[rank] for rank in _picked(parts.positions, len(within))]
    times: dict[int, array[int]] = {}
    for start_s in map(sum, product(*limiting)):
        each = times.setdefault(start_s // frequency % parts.interval, array("i"))
        each.extend([start_s + time_s for time_s in within])
    return dict(times)


def _days(parts: Parts, number: int) -> list[int]:
    """The days of a year that the BY parts allow."""
    first = _new_year(number)
    months = parts.months or (tuple(range(1, 13)) if parts.frequency == MONTHLY else ())
    weeks = parts.weeks and (parts.weeks, parts.week_start)
    wanted = months, parts.year_days, parts.month_days, parts.weekdays, weeks or None
    return [first + day for day in _days_in(_like(number), *wanted)]


def _calendar_of(number: int) -> tuple[int, bool, bool, bool]:
    return _new_year(number) % 7, isleap(number - 1), isleap(number), isleap(number + 1)


@cache
def _like(number: int) -> int:
    """The one year that stands for all which have this one's calendar."""
    return _years_by_calendar()[_calendar_of(number)]


@cache
def _years_by_calendar() -> dict[tuple[int, bool, bool, bool], int]:
    return {_calendar_of(number): number for number in range(2000, 2400)}


@lru_cache(maxsize=8192)
def _days_in(
    number: int,
    months: tuple[int, ...],
    year_days: tuple[int, ...],
    month_days: tuple[int, ...],
    weekdays: tuple[tuple[int, int], ...],
    weeks: tuple[tuple[int, ...], int] | None,
) -> Sequence[int]:
    first = datetime(number, 1, 1, tzinfo=UTC)
    found: set[datetime] = set()
    # Given both MO and 2TU, dateutil wants a day to be both.
    plain = [dateutil.weekday(day) for day, nth in weekdays if not nth]
    numbered = [dateutil.weekday(day, nth) for day, nth in weekdays if nth]
    for some in filter(None, (plain, numbered) if weekdays else [list(dateutil.weekdays)]):
        found.update(
            dateutil.rrule(
                dateutil.YEARLY,
                first,
                interval=10_000,  # which ends its search after this year
                bymonth=months or None,
                byyearday=year_days or None,
                bymonthday=month_days or None,
                byweekday=some,
            )
        )
    charge(200 + 2 * len(found))
    if weeks:  # dateutil miscounts the weeks of the year before
        found = {day for day in found if _is_in_weeks(day, *weeks)}
    return array("h", sorted((day - first).days for day in found))


def _is_in_weeks(day: date, weeks: tuple[int, ...], week_start: int) -> bool:
    """A week belongs to the year that has its fourth day."""
    fourth = date.fromordinal(day.toordinal() - (day.weekday() - week_start) % 7 + 3)
    before = fourth.toordinal() - EPOCH_DAY - _new_year(fourth.year)
    after = 364 + isleap(fourth.year) - before
    return before // 7 + 1 in weeks or -(after // 7 + 1) in weeks
