"""Reads cron expressions. cronsim knows the grammar; this adds the forms that it lacks."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from timerd.core import cron_zones
from timerd.core.errors import Invalid

MAX_LENGTH = 1000

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Each field's name, how many values it has, and what it takes.
_FIELDS = (
    ("second", 60, "0-59"),
    ("minute", 60, "0-59"),
    ("hour", 24, "0-23"),
    ("day", 31, "1-31, L or LW"),
    ("month", 12, "1-12 or JAN-DEC"),
    ("weekday", 7, "0-7 or SUN-SAT, as in 5, 5L or FRI#2"),
)
_SECOND, _MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY = range(6)
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_ORDINAL_ENDINGS = {"1": "st", "2": "nd", "3": "rd"}  # cronsim writes "21th"
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
# A month's shape is its first weekday and its length. These years have every shape of every month.
_ALL_SHAPES = range(2000, 2028)


class Dates:
    """The days that the day, month and weekday fields allow."""

    __slots__ = ("_by_shape", "_months", "_rule", "ever")

    def __init__(self, day: str, month: str, weekday: str) -> None:
        _values(_DAY, day)
        _values(_WEEKDAY, weekday)
        self._months = _values(_MONTH, month)
        self._rule, self._by_shape = _day_rule(day, weekday)
        self.ever = any(self.days(year, m) for year in _ALL_SHAPES for m in self._months)

    def days(self, year: int, month: int) -> tuple[int, ...]:
        """Counted from 0, in order."""
        if month not in self._months:
            return ()
        shape = _shape(year, month)
        days = self._by_shape.get(shape)
        if days is None:
            matches = self._rule.match_day
            days = tuple(d for d in range(shape[1]) if matches(date(year, month, d + 1)))
            self._by_shape[shape] = days
        return days


class Pattern(NamedTuple):
    """The wall-clock times that an expression matches. Each tuple is in order."""

    dates: Dates
    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]
    fixed_time: bool  # neither minute nor hour starts with *


@lru_cache(maxsize=4096)
def normal_form(cron: str, timezone: str) -> tuple[str, str]:
    """A valid expression and zone in their standard spelling."""
    if len(cron) > MAX_LENGTH:
        raise Invalid(f"cron is longer than {MAX_LENGTH:,} characters")
    words = cron.split()
    zone = cron_zones.canonical(timezone) if timezone else ""
    if words and words[0].upper().startswith(("CRON_TZ=", "TZ=")):
        named = cron_zones.canonical(words.pop(0).partition("=")[2].strip("\"'"))
        if zone and zone != named:
            raise Invalid(f"cron names the zone {named}, but timezone is {zone}: give only one")
        zone = named
    cron = " ".join(words)
    cron = cron.lower() if cron.startswith("@") else cron.upper()
    if not pattern(cron).dates.ever:
        raise Invalid(f"cron {cron!r} names a date that never comes")
    return cron.replace("?", "*"), zone or "UTC"


@lru_cache(maxsize=4096)
def pattern(cron: str) -> Pattern:
    # Fields are cached one by one, because even expressions that all differ share most of them.
    second, minute, hour, day, month, weekday = fields(cron)
    return Pattern(
        _dates(day, month, weekday),
        _values(_HOUR, hour),
        _values(_MINUTE, minute),
        _values(_SECOND, second),
        minute[0] != "*" and hour[0] != "*",
    )


def fields(cron: str) -> list[str]:
    """The six fields, as cronsim takes them."""
    if cron.startswith("@"):
        if cron not in _NICKNAMES:
            raise Invalid(
                f"cron {cron[:64]!r} is not one of {', '.join(_NICKNAMES)}: "
                "use every for an interval, or a delay to run once"
            )
        cron = _NICKNAMES[cron]
    words = cron.split()
    if len(words) == 5:
        words.insert(0, "0")
    elif len(words) != 6:
        raise Invalid(
            "cron needs 5 fields (minute hour day month weekday), or 6 with seconds first, "
            f"and has {len(words)}"
        )
    if words[_DAY] == "?":
        words[_DAY] = "*"
    words[_WEEKDAY] = _plain_weekday(words[_WEEKDAY])
    return words


def explain(cron: str) -> str:
    """A valid expression in English."""
    words = fields(cron)
    dates = _dates(words[_DAY], "*", words[_WEEKDAY])
    if all(len(dates.days(y, m)) == _shape(y, m)[1] for y in _ALL_SHAPES for m in range(1, 13)):
        words[_DAY] = words[_WEEKDAY] = "*"  # cronsim takes "1-31 * MON" for Mondays only
    text = CronSim(" ".join(words), _ANY_TIME).explain().replace(" and on ", " or on ")
    return re.sub(r"(?<=[2-5])([123])th", lambda m: m[1] + _ORDINAL_ENDINGS[m[1]], text)


@lru_cache(maxsize=1024)
def _plain_weekday(text: str) -> str:
    if text == "?":
        return "*"
    text = re.sub(rf"\b({'|'.join(_WEEKDAYS)})(?=L?\b)", lambda m: str(_WEEKDAYS.index(m[1])), text)
    return re.sub(r"\b([1-7])-0\b", r"\1-7", text)  # FRI-SUN runs forwards


@lru_cache(maxsize=4096)
def _values(field: int, text: str) -> tuple[int, ...]:
    """Checks a field. Returns its values, unless they depend on the month."""
    name, size, takes = _FIELDS[field]
    problem = f"cron has a bad {name} field, {text[:64]!r}"
    if "?" in text:
        # This also catches the dialects whose sixth field is a year.
        raise Invalid(f"{problem}: ? stands for a whole day or weekday, and seconds come first")
    try:
        rule = CronSim(" ".join(text if i == field else "*" for i in range(6)), _ANY_TIME)
    except CronSimError:
        raise Invalid(f"{problem}: it takes {takes}, in lists, rising ranges and steps") from None
    if any(int(step) > size for step in re.findall(r"/(\d+)", text)):
        # */90 reads like every 90 minutes, and would run every 60.
        raise Invalid(f"{problem}: a step is at most {size}; use every for a longer interval")
    values = {_SECOND: rule.seconds, _MINUTE: rule.minutes, _HOUR: rule.hours, _MONTH: rule.months}
    return tuple(sorted(values.get(field, ())))


@lru_cache(maxsize=1024)
def _day_rule(day: str, weekday: str) -> tuple[CronSim, dict[tuple[int, int], tuple[int, ...]]]:
    return CronSim(f"0 0 {day} * {weekday}", _ANY_TIME), {}


_dates = lru_cache(maxsize=4096)(Dates)
_shape = lru_cache(maxsize=4096)(monthrange)
