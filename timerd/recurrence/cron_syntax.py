"""Reads cron expressions. cronsim knows the grammar; this adds the forms that it lacks."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from timerd.common.errors import InvalidArgument
from timerd.recurrence import cron_dialects, cron_zones
from timerd.recurrence.calendar_names import MONTHS, WEEKDAYS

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
_NUMBERS = {
    _MONTH: {name.upper(): str(number) for name, number in MONTHS.items()},
    _WEEKDAY: {name.upper(): str(number % 7) for name, number in WEEKDAYS.items()},
}
_ORDINAL_ENDINGS = {"1": "st", "2": "nd", "3": "rd"}  # cronsim writes "21th"
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
# A month's shape is its first weekday and its length. These years have every shape of every month.
_ALL_SHAPES = range(2000, 2028)


class Dates:
    """Finds and caches the days that a cron's day, month and weekday fields match."""

    __slots__ = ("_by_shape", "_months", "_rule", "ever")

    def __init__(self, day: str, month: str, weekday: str) -> None:
        self._months = _values(_MONTH, month)
        self._rule, self._by_shape = _day_rule(day, weekday)
        self.ever = any(self.days(year, m) for year in _ALL_SHAPES for m in self._months)

    def days(self, year: int, month: int) -> tuple[int, ...]:
        """A month's matching days, counted from 0, in order."""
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
    """Validates an expression and a zone, and returns both in their standard spelling."""
    if len(cron) > MAX_LENGTH:
        raise InvalidArgument(f"cron is longer than {MAX_LENGTH:,} characters")
    typed = re.sub(r"""^(["'`])(.*)\1$""", r"\2", cron.strip())
    words = typed.replace("\N{EN DASH}", "-").split()
    zone = cron_zones.canonical(timezone) if timezone else ""
    if words and words[0].upper().startswith(("CRON_TZ=", "TZ=")):
        named = cron_zones.canonical(words.pop(0).partition("=")[2].strip("\"'"))
        if zone and zone != named:
            raise InvalidArgument(
                f"cron names the zone {named}, but timezone is {zone}: give only one"
            )
        zone = named
    words = cron_dialects.translate(words)
    cron = " ".join(words)
    if not pattern(cron).dates.ever:
        raise InvalidArgument(f"cron {typed!r} names a date that never comes")
    cron = cron.lower() if cron.startswith("@") else cron.upper()
    if not cron_dialects.has_weekday_number(words[-1]):  # or else `refuse_ambiguous` needs the ?
        cron = cron.replace("?", "*")
    return cron, zone or "UTC"


@lru_cache(maxsize=4096)
def refuse_ambiguous(expression: str) -> None:
    """Refuses a normal form that other schedulers read as other days. Stored series keep theirs."""
    cron_dialects.refuse_ambiguous(expression.split())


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
    """The six fields, as cronsim takes them. Raises `InvalidArgument`."""
    if cron.startswith("@"):
        if cron.lower() not in _NICKNAMES:
            raise InvalidArgument(
                f"cron {cron[:64]!r} is not one of {', '.join(_NICKNAMES)}: "
                "use every for an interval, or a delay to run once"
            )
        cron = _NICKNAMES[cron.lower()]
    words = cron.split()
    if len(words) not in (5, 6):
        raise InvalidArgument(
            "cron needs 5 fields (minute hour day month weekday), or 6 with seconds first, "
            f"and has {len(words)}"
        )
    try:
        return [_normalize_field(field, word) for field, word in enumerate(["0", *words][-6:])]
    except InvalidArgument as error:
        if len(words) == 5:
            raise
        raise InvalidArgument(f"{error} (of six fields, seconds come first)") from None


def explain(cron: str) -> str:
    """Describes a valid expression in English."""
    words = fields(cron)
    dates = _dates(words[_DAY], "*", words[_WEEKDAY])
    if all(len(dates.days(y, m)) == _shape(y, m)[1] for y in _ALL_SHAPES for m in range(1, 13)):
        words[_DAY] = words[_WEEKDAY] = "*"  # cronsim takes "1-31 * MON" for Mondays only
    text = CronSim(" ".join(words), _ANY_TIME).explain().replace(" and on ", " or on ")
    return re.sub(r"(?<=[2-5])([123])th", lambda m: m[1] + _ORDINAL_ENDINGS[m[1]], text)


@lru_cache(maxsize=4096)
def _normalize_field(field: int, typed: str) -> str:
    """Checks a field, and gives it with numbers for names and with rising ranges."""
    name, size, takes = _FIELDS[field]
    problem = f"cron has a bad {name} field, {typed[:64]!r}"
    text = "*" if typed == "?" and field in (_DAY, _WEEKDAY) else typed.upper()
    if "?" in text:
        raise InvalidArgument(f"{problem}: ? stands only for a whole day or weekday field")
    if numbers := _NUMBERS.get(field):
        text = re.sub(rf"\b({'|'.join(numbers)})(?=L?\b)", lambda m: numbers[m[1]], text)
    if field == _WEEKDAY:
        text = re.sub(r"\b([1-7])-0\b", r"\1-7", text)  # FRI-SUN runs forwards
    text = ",".join(_split_wrapping(field, term) for term in text.split(","))
    try:
        _parse_field(field, text)
    except CronSimError:
        advice = cron_dialects.advice(name, typed)
        usual = f"it takes {takes}, in lists and ranges, and steps over * or a rising range"
        raise InvalidArgument(f"{problem}: {advice or usual}") from None
    if any(int(step) > size for step in re.findall(r"/(\d+)", text)):
        # */90 reads like every 90 minutes, and would run every 60.
        raise InvalidArgument(
            f"{problem}: a step is at most {size}; use every for a longer interval"
        )
    return text


def _split_wrapping(field: int, term: str) -> str:
    """Splits a range that wraps round, such as the hours 22-2."""
    ends = re.fullmatch(r"([0-9]+)-([0-9]+)", term)
    if ends is None or int(ends[1]) <= int(ends[2]):
        return term
    lowest = int(field in (_DAY, _MONTH))
    highest = lowest + _FIELDS[field][1] - 1
    parts = (int(ends[1]), max(int(ends[1]), highest)), (lowest, int(ends[2]))
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in parts)


def _parse_field(field: int, text: str) -> CronSim:
    return CronSim(" ".join(text if i == field else "*" for i in range(6)), _ANY_TIME)


@lru_cache(maxsize=4096)
def _values(field: int, text: str) -> tuple[int, ...]:
    rule = _parse_field(field, text)
    values = {_SECOND: rule.seconds, _MINUTE: rule.minutes, _HOUR: rule.hours, _MONTH: rule.months}
    return tuple(sorted(values[field]))


@lru_cache(maxsize=1024)
def _day_rule(day: str, weekday: str) -> tuple[CronSim, dict[tuple[int, int], tuple[int, ...]]]:
    return CronSim(f"0 0 {day} * {weekday}", _ANY_TIME), {}


_dates = lru_cache(maxsize=4096)(Dates)
_shape = lru_cache(maxsize=4096)(monthrange)
