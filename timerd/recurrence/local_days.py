"""Adds calendar days in a time zone, where a day is not always 24 hours long."""

from timerd.common.units import DAY, SECOND
from timerd.recurrence.cron_zones import periods

_DAY_S = DAY // SECOND


def add(zone: str, start_us: int, days_us: int) -> int:
    """The instant with the local time of `start_us`, that many days later or earlier.

    As for a cron job, a skipped time is right after the jump, and a repeated one in the first pass.
    """
    if not days_us:
        return start_us
    start_s = start_us // SECOND
    offset_s = next(periods(zone, start_s, start_s + 1, False)).offset_s
    wall_us = start_us + offset_s * SECOND + days_us
    wall_s = wall_us // SECOND
    near = periods(zone, wall_s - 2 * _DAY_S, wall_s + 2 * _DAY_S, True)
    period = next(each for each in near if wall_s < each.end_s + each.offset_s)
    return max(period.start_s * SECOND, wall_us - period.offset_s * SECOND)
