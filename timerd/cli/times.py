"""Times as people type them. What could mean two things is refused, never guessed."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache

from timerd.cli.text import quoted

DATE_ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = [*_MONTH_NAMES.split(), "december"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}

# The common form, which needs none of the steps below.
_ISO_8601 = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d:[0-5]\d)?)?"
    r"|\d{8}T\d{4}(?:\d\d)?(?:Z|[+-]\d\d[0-5]\d)?",
    re.ASCII,
)
_UNIX = re.compile(r"@([0-9]{1,11})|([0-9]{10})([0-9]{3})?")
_ZONE_NAME = re.compile(r"\[?\b([a-z]{2,}(?:/[a-z][a-z0-9_+-]*)+)\]?")
_CLOCK = re.compile(
    r"""(?:(?<![\w:.])|(?<=[0-9])t)
    (?P<hour>[0-9]{1,2})
    (?: :(?P<minute>[0-9]{2}) (?: :(?P<second>[0-9]{2}) (?:[.,](?P<fraction>[0-9]{1,9}))? )?
      | (?=\ ?[ap]\.?m\b) )
    (?![0-9:])
    (?:\ ?(?P<half>[ap])\.?m\b\.?)?
    (?:\ ?(?P<utc>z|utc|gmt)(?![a-z]))?
    (?:\ ?(?P<sign>[+-])(?P<hours>[01]?[0-9])(?::?(?P<minutes>[0-5][0-9]))?(?![0-9]))?""",
    re.VERBOSE,
)
_WORD = re.compile(r"[0-9]+(?:st|nd|rd|th)?(?![^\W_])|[^\W\d_]+|[0-9]+|[^\s,./-]")


class _Unclear(ValueError):
    """Its message follows the text that was typed."""


_NOT_A_TIME = "is not a time such as '2027-03-01 09:00' or '1 March 2027 9am'"


@dataclass
class TimeReader:
    """Reads times, and remembers whether any of them lacked a zone.

    `zone` is for those, and None is the local one. `date_order` settles dates such as 01/02/2027,
    and `order_flag` is how users give it. Without `now`, a time needs its whole date.
    """

    zone: tzinfo | None = None
    now: datetime | None = None
    date_order: str | None = None
    order_flag: str | None = None
    assumed_zone: bool = False

    def read(self, text: str, zone: tzinfo | None = None) -> datetime:
        """An aware datetime. `zone` stands in for the reader's own."""
        text = text.strip()
        try:
            wall, abbreviation = self._wall_time(text, zone or self.zone)
            if wall.tzinfo is None:
                self.assumed_zone |= zone is None and abbreviation is None
                wall = wall.replace(tzinfo=zone or self.zone)
            return _instant(wall, abbreviation)
        except _Unclear as error:
            raise ValueError(f"{quoted(text)} {error}") from None
        except (ValueError, OverflowError, OSError) as error:
            raise ValueError(f"{quoted(text)} is not a real time: {error}") from None

    def _wall_time(self, text: str, default: tzinfo | None) -> tuple[datetime, str | None]:
        """Naive unless the text has a zone. An abbreviation such as CET comes back beside it."""
        if _ISO_8601.fullmatch(text):
            return datetime.fromisoformat(text), None
        if unix := _UNIX.fullmatch(text):
            whole = datetime.fromtimestamp(int(unix[1] or unix[2]), UTC)
            return whole + timedelta(milliseconds=int(unix[3] or 0)), None
        if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", text):
            raise _Unclear("looks like a spreadsheet's day number: format its cell as a date")
        rest = " ".join(text.lower().split())
        if rest == "now" and self.now:
            return self.now, None

        zone: tzinfo | None = None
        rest = re.sub(r"\bnoon\b", "12:00", rest)
        if named := _ZONE_NAME.search(rest):
            try:
                zone = parse_zone(named[1])
            except ValueError:
                raise _Unclear("names an unknown zone") from None
            rest = rest.replace(named[0], " ")
        if clock := _CLOCK.search(rest):
            rest = rest.replace(clock[0], " ", 1)
            zone = _offset(clock) or zone
        words = [word for word in _WORD.findall(rest) if word not in ("at", "on", "of", "the")]
        abbreviation = next(filter(_is_abbreviation, words), None)
        if abbreviation:
            words.remove(abbreviation)
        if zone is None and abbreviation in ("utc", "gmt"):
            zone, abbreviation = UTC, None
        if not words and not clock:
            raise _Unclear(_NOT_A_TIME)

        since_midnight = _since_midnight(clock) if clock else timedelta()
        now = self.now and self.now.astimezone(zone or default).replace(tzinfo=None)
        day = self._day(words, since_midnight, now)
        return datetime.combine(day, time(), zone) + since_midnight, abbreviation

    def _day(self, words: list[str], since_midnight: timedelta, now: datetime | None) -> date:
        weekday = _position(words[0], _WEEKDAYS) if words else None
        if weekday is not None:
            words = words[1:]
        if not words or (len(words) == 1 and words[0] in _DAYS_AHEAD):
            if now is None:
                raise _Unclear("needs a date with its year")
            if words:
                day = now.date() + timedelta(_DAYS_AHEAD[words[0]])
            else:
                day = (now - since_midnight).date() + timedelta(1)
                day += timedelta(0 if weekday is None else (weekday - day.weekday()) % 7)
        else:
            day = self._written_day(words, now)
        if weekday not in (None, day.weekday()):
            raise _Unclear(f"has the wrong weekday: {day} is a {_WEEKDAYS[day.weekday()].title()}")
        return day

    def _written_day(self, words: list[str], now: datetime | None) -> date:
        numbers = [word.rstrip("stndrh") for word in words if word[0] in "0123456789"]
        months = [_position(word, _MONTHS) for word in words if word[0] not in "0123456789"]
        if None in months or len(months) > 1:
            raise _Unclear(_NOT_A_TIME)
        lengths = [len(number) for number in numbers]
        if not months:
            if lengths == [8]:
                return date.fromisoformat(numbers[0])
            if len(numbers) == 3 and max(lengths) <= 4:
                return self._numeric_day(numbers)
            raise _Unclear(_NOT_A_TIME)

        month = (months[0] or 0) + 1
        if lengths in ([1], [2]):
            if now is None:
                raise _Unclear("needs a date with its year")
            day = int(numbers[0])
            return date(now.year + ((month, day) < (now.month, now.day)), month, day)
        if len(numbers) != 2 or max(lengths) > 4:
            raise _Unclear(_NOT_A_TIME)
        year_first = lengths[0] == 4 or (lengths[1] != 4 and self.date_order == "ymd")
        year, day_of_month = numbers if year_first else reversed(numbers)
        return date(_year(year), month, int(day_of_month))

    def _numeric_day(self, numbers: list[str]) -> date:
        if len(numbers[0]) == 4:
            orders: tuple[str, ...] = ("ymd",)
        elif self.date_order:
            orders = (self.date_order,)
        else:
            orders = ("dmy", "mdy") if len(numbers[2]) == 4 else DATE_ORDERS
        days, problems = set(), []
        for order in orders:
            part = dict(zip(order, numbers, strict=True))
            try:
                days.add(date(_year(part["y"]), int(part["m"]), int(part["d"])))
            except ValueError as problem:
                problems.append(problem)
        if len(days) > 1:
            other_fix = f", or give {self.order_flag}" if self.order_flag else ""
            either = " or ".join(map(str, sorted(days)))
            raise _Unclear(f"is ambiguous: it could be {either}; write it that way{other_fix}")
        if not days:
            raise problems[0]
        return days.pop()


@cache
def parse_zone(name: str) -> tzinfo:
    """An IANA zone, in any letter case."""
    from timerd.core import cron_zones  # slow to import, and most commands name no zone

    return cron_zones.load(cron_zones.canonical(name))


def _instant(wall: datetime, abbreviation: str | None) -> datetime:
    """Settles a wall time, which a change of the clocks can skip or repeat."""
    if isinstance(wall.tzinfo, timezone) and abbreviation in (None, "utc", "gmt"):
        return wall.astimezone(UTC)
    whole = wall.replace(microsecond=0)
    first, second = whole.timestamp(), whole.replace(fold=1).timestamp()
    if first == second and abbreviation is None:
        return datetime.fromtimestamp(first, UTC).replace(microsecond=wall.microsecond)
    where = wall.tzinfo or "the local zone"
    if first > second:
        raise _Unclear(f"does not exist in {where}: the clocks skip it as they go forward")
    readings = [datetime.fromtimestamp(it, UTC).astimezone(wall.tzinfo) for it in (first, second)]
    if abbreviation is None:
        offsets = " or ".join(it.isoformat()[19:] for it in readings)
        raise _Unclear(f"comes twice in {where}, as the clocks go back: add {offsets}")
    for reading in readings:
        if (reading.tzname() or "").lower() == abbreviation:
            return reading.astimezone(UTC).replace(microsecond=wall.microsecond)
    raise _Unclear(
        f"has the zone {abbreviation.upper()}, and such short names are ambiguous: "
        "write an offset such as -05:00, or a name such as America/New_York"
    )


def _since_midnight(clock: re.Match[str]) -> timedelta:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour must be in 1..12")
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    time(hour, minute, second)  # refuses what is out of range
    nanoseconds = int((clock["fraction"] or "").ljust(9, "0"))
    rounded_up_us = -(-nanoseconds // 1000)
    return timedelta(hours=hour, minutes=minute, seconds=second, microseconds=rounded_up_us)


def _offset(clock: re.Match[str]) -> tzinfo | None:
    if not clock["sign"]:
        return UTC if clock["utc"] else None
    offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
    return timezone(-offset if clock["sign"] == "-" else offset)


def _is_abbreviation(word: str) -> bool:
    is_name = _position(word, _MONTHS + _WEEKDAYS) is not None or word in ("next", "last")
    return not is_name and re.fullmatch(r"[a-z]{2,3}t|utc|msk", word) is not None


def _position(word: str, names: list[str]) -> int | None:
    """Of the name that `word` is, or shortens to three letters or more."""
    return next(
        (i for i, name in enumerate(names) if len(word) > 2 and name.startswith(word)), None
    )


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError("a year has four digits, or two")
    return int(digits) + (2000 if len(digits) == 2 else 0)
