"""When a rule of RFC 5545 has its runs in a zone. Times are whole seconds since the Unix epoch."""

from bisect import bisect_right
from datetime import UTC, datetime
from functools import lru_cache
from operator import itemgetter

from timerd.common.errors import InvalidArgument
from timerd.common.quantum import charge
from timerd.common.units import NEVER
from timerd.recurrence import cron_zones, local_days, rrule_lines, rrule_years
from timerd.recurrence.local_days import END_S
from timerd.recurrence.rrule_lines import Lines
from timerd.recurrence.rrule_parts import DAILY, HOURLY, MINUTELY, YEARLY

_HORIZON_S = 101 * YEARLY  # how far the next run is looked for
_COUNTS_FROM_S = local_days.seconds(datetime(1900, 1, 1, tzinfo=UTC))
_END_OF = itemgetter(1)


class Runs:
    """The runs of a rule from one start."""

    __slots__ = (
        "_asked_s",
        "_count",
        "_cuts",
        "_end_s",
        "_from_s",
        "_next_s",
        "_pattern",
        "_shift_s",
        "_zone",
        "start_s",
    )

    def __init__(self, lines: Lines, zone: str, start_s: int) -> None:
        self._zone, self._count, start = zone, lines.count, lines.start
        self.start_s = start_s = start.instant_s(zone) if start else start_s
        # A local time that was written out stands, even if the clock skips it.
        written = start and start.zone in ("", zone)
        self._from_s = from_s = (
            start.wall_s if start and written else local_days.wall(zone, start_s)
        )
        if lines.count and from_s < _COUNTS_FROM_S:
            raise InvalidArgument("rrule costs too much: with COUNT it must start in 1900 or later")
        self._pattern: rrule_years.Pattern | None
        self._pattern, self._shift_s = (
            rrule_years.pattern(lines.parts, from_s) if lines.parts else (None, 0)
        )
        self._end_s = END_S  # on the wall clock, like `_from_s`
        if until := lines.until:
            last_s = local_days.reached(zone, until.wall_s) if until.zone else until.wall_s
            self._end_s = min(END_S, last_s + (DAILY if until.is_date else 1))
        # Spans in which the pattern does not count, in order, and whether each is a run itself.
        self._cuts: list[tuple[int, int, bool]] = []
        second_pass = local_days.instant(zone, from_s) < start_s
        # The last answer, which all the series that share these runs ask for in turn.
        self._asked_s = NEVER
        self._next_s: int | None = None
        if lines.added or lines.excluded or second_pass:
            self._cut(lines, second_pass)

    def check(self) -> None:
        """Raises `InvalidArgument` if it could never have a run, whenever it were declared."""
        if self.after(-1) is not None:
            return
        if self._end_s <= self._from_s:
            raise InvalidArgument("rrule has an UNTIL that is earlier than its start")
        if self._pattern:
            from_s = self._from_s - self._shift_s
            if not rrule_years.count(self._pattern, from_s, min(from_s + _HORIZON_S, END_S), 1)[1]:
                raise InvalidArgument(
                    "rrule names a time that never comes, or not within 100 years of its start"
                )

    def repeats_like(self, other: "Runs") -> bool:
        """Whether the same rule from another start has the same runs, once both have begun."""
        same = self._pattern == other._pattern and self._shift_s == other._shift_s
        return same and (not self._count or self.start_s == other.start_s)

    def after(self, after_s: int) -> int | None:
        """The first run later than `after_s`."""
        after_s = max(after_s, -1)
        if not self._asked_s <= after_s < (self._next_s or self._asked_s + 1):
            self._asked_s, self._next_s = after_s, self._find_after(after_s)
        return self._next_s

    def latest(self, after_s: int, last_s: int, most: int) -> tuple[int, int]:
        """Of the first `most` runs after `after_s` and up to `last_s`: the last, and how many."""
        run_s, total = after_s, 0
        cuts = self._cuts[bisect_right(self._cuts, after_s + 1, key=_END_OF) :]
        for from_s, to_s, is_run in [*cuts, (END_S, END_S, False)]:
            match_s, count = cron_zones.count_matches(
                self._count_wall, self._zone, True, after_s, min(last_s, from_s - 1), most - total
            )
            if count:
                run_s, total = match_s, total + count
            if from_s > last_s or total == most:
                break
            if is_run:
                run_s, total = from_s, total + 1
            after_s = to_s - 1
        return run_s, total

    def _find_after(self, after_s: int) -> int | None:
        match_s = self._match_after(after_s)
        cuts = self._cuts
        for index in range(bisect_right(cuts, after_s + 1, key=_END_OF), len(cuts)):
            from_s, to_s, is_run = cuts[index]
            if match_s is not None and match_s < from_s:
                break
            if is_run:
                return from_s
            if match_s is not None and match_s < to_s:
                match_s = self._match_after(to_s - 1)
        return match_s

    def _match_after(self, after_s: int) -> int | None:
        if after_s >= END_S:
            return None
        from_s = max(local_days.reached(self._zone, after_s) + 1, self._from_s)
        wall_s, count = self._count_wall(from_s, from_s + _HORIZON_S, 1)
        return local_days.instant(self._zone, wall_s) if count else None

    def _count_wall(self, from_s: int, to_s: int, most: int) -> tuple[int, int]:
        shift_s = self._shift_s
        from_s, to_s = max(from_s, self._from_s) - shift_s, min(to_s, self._end_s) - shift_s
        if self._pattern is None or from_s >= to_s:
            return 0, 0
        if self._count:
            had = rrule_years.between(self._pattern, self._from_s - shift_s, from_s)
            most = min(most, self._count - had)
        wall_s, count = rrule_years.count(self._pattern, from_s, to_s, most)
        return wall_s + shift_s, count

    def _cut(self, lines: Lines, second_pass: bool) -> None:
        zone, time_s = self._zone, self._from_s % DAILY
        added = {
            local_days.instant(zone, time.wall_s + time_s) if time.is_date else time.instant_s(zone)
            for time in lines.added
        }
        charge(3 * (len(added) + len(lines.excluded)))
        spans = []
        for time in lines.excluded:
            from_s = time.instant_s(zone)
            to_s = local_days.instant(zone, time.wall_s + DAILY) if time.is_date else from_s + 1
            spans.append((from_s, to_s, False))
        if second_pass:  # the start is in a repeated hour, whose first pass came before it
            spans.append((local_days.instant(zone, self._from_s), self.start_s, False))
            if self._count_wall(self._from_s, self._from_s + 1, 1)[1]:
                added.add(self.start_s)
        if lines.start and not lines.parts:
            added.add(self.start_s)
        spans += [(run_s, run_s + 1, True) for run_s in added]
        reached_s = -END_S
        for from_s, to_s, is_run in sorted(spans, key=itemgetter(0, 2)):
            if to_s > max(from_s, reached_s):
                self._cuts.append((max(from_s, reached_s), to_s, is_run))
                reached_s = to_s


@lru_cache(maxsize=4096)
def runs(text: str, zone: str, start_s: int) -> Runs:
    """`start_s` counts only if the rule has no DTSTART."""
    return Runs(rrule_lines.read(text, zone)[2], zone, start_s)


def start(text: str, zone: str, now_s: int, given_s: int | None) -> int:
    """When a rule starts: at its DTSTART, at the time given, or else now."""
    lines = rrule_lines.read(text, zone)[2]
    if lines.start:
        start_s = lines.start.instant_s(zone)
        if given_s not in (None, start_s):
            raise InvalidArgument(
                f"rrule has a DTSTART, {datetime.fromtimestamp(start_s, UTC):%Y-%m-%dT%H:%M:%SZ}, "
                "and deadline or delay gives another start: leave one of them out"
            )
        return start_s
    if given_s is not None:
        return given_s
    # BYHOUR=9 means 09:00:00, and not the minute and second at which it was declared.
    parts, unit_s = lines.parts, 1
    if parts and parts.frequency >= MINUTELY and not parts.seconds:
        if parts.hours and not parts.minutes and parts.frequency >= HOURLY:
            unit_s = HOURLY
        elif parts.hours or parts.minutes:
            unit_s = MINUTELY
    return now_s + -local_days.wall(zone, now_s) % unit_s
