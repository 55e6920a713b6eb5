"""Reads a rule with its DTSTART, RDATE and EXDATE lines, as calendars export them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from timerd.common.errors import InvalidArgument
from timerd.common.limits import check_size
from timerd.common.quantum import charge
from timerd.common.units import KIB
from timerd.recurrence import cron_zones, local_days, rrule_parts
from timerd.recurrence.rrule_parts import Parts

MAX_DATES = 1000
_MAX_TEXT_BYTES = 64 * KIB
_MAX_LINES = 2500
_NAMES = ("DTSTART", "RRULE", "RDATE", "EXDATE")
_EVENTS = ("VEVENT", "VTODO", "VJOURNAL")
_FOLD = re.compile(r"\n[ \t]")
# Lines that were indented, or joined by spaces, as in a program or on a command line.
_LINE_START = re.compile(r"(?i)[ \t](?=(?:DTSTART|RRULE|RDATE|EXDATE|EXRULE)[:;])")
_LINE = re.compile(r'([A-Za-z0-9-]+)((?:;(?:"[^"]*"|[^":;])*+)*+):(.*)')
_TZID = re.compile(r'(?i);TZID=(?:"([^"]*)"|([^;]*))')
_TIME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:T(\d\d):?(\d\d):?(\d\d)(Z?))?", re.ASCII)


class Time(NamedTuple):
    """A time or a date as it was written: on the clock of `zone`, or else of the series' zone."""

    wall_s: int
    zone: str
    is_date: bool
    in_utc: bool = False  # by a Z, which names an instant and no zone to repeat in

    def instant_s(self, zone: str) -> int:
        return local_days.instant(self.zone or zone, self.wall_s)


class Lines(Struct, frozen=True, gc=False):
    """All that the text of a rule says. Two that are equal give the same runs."""

    parts: Parts | None  # None if it only lists dates
    count: int
    until: Time | None
    start: Time | None
    added: frozenset[Time]
    excluded: frozenset[Time]


@lru_cache(maxsize=4096)
def read(text: str, timezone: str) -> tuple[str, str, Lines]:
    """The standard spelling of a rule and of its zone, and what it says."""
    zone = cron_zones.canonical(timezone) if timezone else ""
    text, lines = _parse(text)
    if lines.start:
        own = "" if lines.start.in_utc else lines.start.zone
        if own and zone and not cron_zones.same(own, zone):
            raise InvalidArgument(f"rrule has DTSTART with TZID={own}, but timezone is {zone}")
    else:  # then a TZID of its dates is the only hint
        own = zone or max(
            (it.zone for it in lines.added | lines.excluded if not it.in_utc), default=""
        )
    return text, own or zone or "UTC", lines


@lru_cache(maxsize=4096)
def _parse(text: str) -> tuple[str, Lines]:
    check_size("rrule", len(text), _MAX_TEXT_BYTES)
    charge(30 + len(text) // 2)
    found: dict[str, list[tuple[str, str]]] = {name: [] for name in _NAMES}
    for name, parameters, value in _properties(text):
        tzid = _TZID.search(parameters)
        found[name].append((_zone_of(tzid[1] or tzid[2] or "") if tzid else "", value))
    for name in ("DTSTART", "RRULE"):
        if len(found[name]) > 1:
            raise InvalidArgument(f"rrule has more than one {name}: give each its own series")
    if not (found["RRULE"] or found["RDATE"]):
        raise InvalidArgument("rrule has no RRULE or RDATE line, so it does not repeat")
    if sum(v.count(",") + 1 for _, v in found["RDATE"] + found["EXDATE"]) > MAX_DATES:
        raise InvalidArgument(f"rrule may have at most {MAX_DATES:,} dates in RDATE and EXDATE")
    spelled: list[str] = []
    start = _times("DTSTART", found["DTSTART"], spelled)
    if len(start) > 1:
        raise InvalidArgument("rrule: DTSTART must be one time")
    parts, count, until = None, 0, ""
    for _, value in found["RRULE"]:
        spelling, parts, count, until = rrule_parts.read(value)
        spelled.append(f"RRULE:{spelling}")
    lines = Lines(
        parts,
        count,
        _time("UNTIL", until, "") if until else None,
        start[0] if start else None,
        frozenset(_times("RDATE", found["RDATE"], spelled)),
        frozenset(_times("EXDATE", found["EXDATE"], spelled)),
    )
    text = "\n".join(spelled) if len(spelled) > 1 else spelled[0].removeprefix("RRULE:")
    check_size("rrule", len(text), _MAX_TEXT_BYTES)  # or it could not be read again
    return text, lines


def _properties(text: str) -> Iterator[tuple[str, str, str]]:
    """The name, parameters and value of each line that bears on the runs."""
    inside: list[str] = []
    events = 0
    for line in _unfolded(text):
        found = _LINE.fullmatch(line)
        if found is None:
            if not inside:
                yield "RRULE", "", line
            continue
        name, value = found[1].upper(), found[3].strip().upper()
        if name == "BEGIN":
            inside.append(value)
            events += value in _EVENTS
        elif name == "END":
            del inside[-1:]
        elif inside and inside[-1] not in (*_EVENTS, "VCALENDAR"):
            continue  # a VTIMEZONE has rules of its own
        elif name in _NAMES:
            yield name, found[2], value
        elif name in ("EXRULE", "RECURRENCE-ID"):
            raise InvalidArgument(f"rrule cannot have {name}: use EXDATE and RDATE")
        elif not inside and name not in ("DTEND", "DURATION", "SUMMARY", "UID", "DTSTAMP"):
            raise InvalidArgument(
                f"rrule has the unknown line {name[:40]}: it takes {', '.join(_NAMES)}, "
                "or a whole VEVENT"
            )
        if events > 1:
            raise InvalidArgument("rrule has more than one event: give each its own series")


def _unfolded(text: str) -> list[str]:
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    if text.count("\n") > _MAX_LINES:
        raise InvalidArgument(f"rrule may have at most {_MAX_LINES:,} lines")
    first, *others = [line for line in text.split("\n") if line.strip()] or [""]
    # A block that is indented as a whole is not one folded line.
    if others and all(line[0] in " \t" for line in others) and _LINE.match(others[-1].strip()):
        indent = min(len(line) - len(line.lstrip()) for line in others)
        others = [line[indent:] for line in others]
    text = "\n".join([first.lstrip(), *others])
    if any(mark in text for mark in " \t\\") and "BEGIN:" not in text.upper():
        text = _LINE_START.sub("\n", text.replace("\\n", "\n"))
    return [line.strip() for line in _FOLD.sub("", text).split("\n") if line.strip()]


@lru_cache(maxsize=1024)
def _zone_of(tzid: str) -> str:
    """Outlook writes the names of Windows, and some put a path before the IANA name."""
    from tzlocal.windows_tz import win_tz  # slow to import, and seldom needed

    windows = {name.lower(): zone for name, zone in win_tz.items()}
    path = tzid.split("/")
    for name in (tzid, "/".join(path[-3:]), "/".join(path[-2:])):
        with suppress(InvalidArgument):
            return cron_zones.canonical(name)
    try:
        return cron_zones.canonical(windows.get(tzid.strip().lower(), tzid))
    except InvalidArgument as error:
        raise InvalidArgument(f"rrule has an unknown TZID: {error}") from None


def _times(name: str, lines: list[tuple[str, str]], spelled: list[str]) -> list[Time]:
    """Reads these lines, and adds their standard spelling to `spelled`."""
    times: list[Time] = []
    for zone, value in lines:
        # Of a PERIOD, only the start matters.
        items = [item.partition("/")[0].strip() for item in value.removesuffix(",").split(",")]
        times += [_time(name, item, zone) for item in items]
        tzid = f';TZID="{zone}"' if ":" in zone else f";TZID={zone}" if zone else ""
        spelled.append(f"{name}{';VALUE=DATE' * times[-1].is_date}{tzid}:{','.join(items)}")
    return times


def _time(name: str, text: str, zone: str) -> Time:
    if found := _TIME.fullmatch(text):
        with suppress(ValueError):
            year, month, day, hour, minute, second = map(int, found.groups("0")[:6])
            wall_s = local_days.seconds(datetime(year, month, day, hour, minute, second, 0, UTC))
            if name == "UNTIL":  # some write the year 9999 for no end
                wall_s = min(wall_s, local_days.END_S)
            if not local_days.START_S <= wall_s <= local_days.END_S:
                raise InvalidArgument(f"rrule: {name} must be in the years 1600 to 9996")
            if found[4] is None:
                return Time(wall_s, zone if name == "DTSTART" else "", True)
            return Time(wall_s, "UTC" if found[7] else zone, False, bool(found[7]))
    raise InvalidArgument(
        f"rrule: {name} has {text[:40]!r}, which is not a date or time "
        "such as 20270131, 20270131T090000 or 20270131T080000Z"
    )
