"""Zones as people type them, and the instant that a wall-clock time has in one."""

from datetime import UTC, datetime, timezone, tzinfo
from functools import cache

from timerd.cli.parsing.errors import BadTime

# Abbreviations that only one part of the world uses, and a zone that has each. Not CST, IST, BST
# or PST, which each stand for several.
_ABBREVIATIONS = {
    name: zone
    for names, zone in {
        "est edt": "America/New_York",
        "mst mdt": "America/Denver",
        "pdt": "America/Los_Angeles",
        "cet cest": "Europe/Berlin",
        "eet eest": "Europe/Helsinki",
        "msk": "Europe/Moscow",
        "sast": "Africa/Johannesburg",
        "hkt": "Asia/Hong_Kong",
        "jst": "Asia/Tokyo",
        "kst": "Asia/Seoul",
        "aest aedt": "Australia/Sydney",
        "nzst nzdt": "Pacific/Auckland",
    }.items()
    for name in names.split()
}


@cache
def parse_zone(name: str) -> tzinfo:
    """An IANA zone in any letter case, or an offset."""
    from timerd.recurrence import cron_zones  # slow to import, and most commands name no zone

    return cron_zones.load(cron_zones.canonical(name))


def instant(wall: datetime, abbreviation: str | None = None) -> datetime:
    """The instant of a wall time, unless the clocks skip or repeat it. A naive one is local."""
    if abbreviation:
        return _by_abbreviation(wall, abbreviation)
    if isinstance(wall.tzinfo, timezone):
        return wall.astimezone(UTC)
    first, *others = _instants(wall)
    if others:
        offsets = " or ".join(it.isoformat(timespec="seconds")[19:] for it in (first, *others))
        raise BadTime(f"comes twice in {_name(wall)}, as the clocks go back: add {offsets}")
    return first.astimezone(UTC)


def start_of_day(midnight: datetime) -> datetime:
    """The day's first instant, which `fold` 0 gives even if the clocks skip or repeat midnight."""
    return datetime.fromtimestamp(midnight.timestamp(), UTC)


def check_offset(moment: datetime, zone: tzinfo | None, abbreviation: str | None) -> None:
    """Refuses a zone or short name that contradicts the offset that `moment` was typed with."""
    if zone and moment.astimezone(zone).utcoffset() != moment.utcoffset():
        raise BadTime(f"has an offset that {zone} does not have at that time: give only one")
    if abbreviation in _ABBREVIATIONS:
        home = parse_zone(_ABBREVIATIONS[abbreviation])
        seasons = [datetime(moment.year, month, 1, tzinfo=home) for month in (1, 7)]
        if (abbreviation.upper(), moment.utcoffset()) not in [
            (it.tzname(), it.utcoffset()) for it in seasons
        ]:
            raise BadTime(f"has an offset that is not {abbreviation.upper()}: give only one")


def _by_abbreviation(wall: datetime, abbreviation: str) -> datetime:
    home = _ABBREVIATIONS.get(abbreviation)
    for zone in (wall.tzinfo, *([parse_zone(home)] if home else [])):
        for reading in _instants(wall.replace(tzinfo=zone)):
            if (reading.tzname() or "").lower() == abbreviation:
                return reading.astimezone(UTC)
    cause = f"which {home} is not on at that date" if home else "and such short names are ambiguous"
    raise BadTime(
        f"has the zone {abbreviation.upper()}, {cause}: "
        f"write an offset such as -05:00, or a name such as {home or 'America/New_York'}"
    )


def _instants(wall: datetime) -> list[datetime]:
    whole = wall.replace(microsecond=0)
    first, second = whole.timestamp(), whole.replace(fold=1).timestamp()
    if first > second:
        raise BadTime(f"does not exist in {_name(wall)}: the clocks skip it as they go forward")
    return [
        datetime.fromtimestamp(it, UTC)
        .replace(microsecond=wall.microsecond)
        .astimezone(wall.tzinfo)
        for it in sorted({first, second})
    ]


def _name(wall: datetime) -> object:
    return wall.tzinfo or "the local zone"
