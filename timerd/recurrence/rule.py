"""Computes the deadlines of a recurring timer. A series keeps its own progress elsewhere."""

from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from timerd.common.errors import InvalidArgument
from timerd.common.limits import EARLIEST_US, HORIZON_US
from timerd.common.units import DAY, HOUR, MILLISECOND, MINUTE, NEVER, SECOND
from timerd.recurrence import cron, cron_syntax, cron_zones, local_days

MIN_INTERVAL_US = 10 * MILLISECOND
MAX_INTERVAL_US = HORIZON_US
MAX_CONCURRENT = 1000
_LAST_US = 253_402_300_799 * SECOND  # the end of the year 9999, and of protobuf's Timestamp
_ZONE_MARGIN_US = 3 * 366 * DAY  # a zone cannot be looked up this near to the years 1 and 9999


class Recurrence(Struct, frozen=True, array_like=True, gc=False):
    """The schedule of a series: a fixed rate (`every`), a fixed delay (`gap`) or cron.

    It is stored in the journal, so making one checks nothing. The methods need a `checked` one.
    An `anchor_us` is an instant that the runs of `every` are counted from. It preserves the local
    time of day past a run that a change of the clocks has moved.
    """

    every_us: int = 0
    gap_us: int = 0
    cron: str = ""
    timezone: str = ""
    jitter_us: int = 0
    until_us: int = NEVER
    max_runs: int = 0
    max_concurrent: int = 1
    catch_up: bool = False

    def checked(self) -> "Recurrence":
        """A validated copy in the standard spelling. Raises `InvalidArgument`."""
        if bool(self.every_us) + bool(self.gap_us) + bool(self.cron) != 1:
            raise InvalidArgument(
                "a series needs exactly one of every, gap (10 ms or more) and cron"
            )
        if not 0 <= self.jitter_us <= MAX_INTERVAL_US:
            raise InvalidArgument("jitter must be from 0 to 100 years")
        if self.max_runs < 0:
            raise InvalidArgument("max_runs must not be negative")
        if not 1 <= self.max_concurrent <= MAX_CONCURRENT:
            raise InvalidArgument(f"max_concurrent must be from 1 to {MAX_CONCURRENT:,}")
        if self.gap_us and self.max_concurrent != 1:
            raise InvalidArgument(
                "max_concurrent must be 1 with gap, which counts from the end of a run"
            )
        if self.cron:
            expression, zone = cron_syntax.normal_form(self.cron, self.timezone)
            # Also when nothing changes, so that series share the cache's strings.
            return replace(self, cron=expression, timezone=zone)
        if not MIN_INTERVAL_US <= (self.every_us or self.gap_us) <= MAX_INTERVAL_US:
            raise InvalidArgument(
                f"{'every' if self.every_us else 'gap'} must be from 10 ms to 100 years"
            )
        if not self.timezone:
            return self
        if self.gap_us or self.every_us % DAY:
            raise InvalidArgument(
                "timezone needs cron, or an every of whole days: other intervals count real time"
            )
        return replace(self, timezone=cron_zones.canonical(self.timezone))

    def same_rule(self, other: "Recurrence") -> bool:
        """Whether both have the same every, gap or cron, and timezone."""
        return (
            self.every_us == other.every_us
            and self.gap_us == other.gap_us
            and self.timezone == other.timezone
            and (
                self.cron == other.cron
                or cron_syntax.fields(self.cron) == cron_syntax.fields(other.cron)
            )
        )

    def first(
        self, now_us: int, start_us: int | None, earliest_us: int = EARLIEST_US
    ) -> int | None:
        """The first run's deadline, or None if that is past `until_us`.

        Of the runs from `start_us` on, it passes over those before `earliest_us`.
        Raises `InvalidArgument` if the zone's clock skips every time that the cron matches.
        """
        if not self.cron:
            if start_us is None:
                return self.after(now_us)
            self.check_anchor(start_us)
            if start_us < earliest_us:
                return self.after(earliest_us - 1, start_us)
            return self._unless_ended(start_us)
        after_us = now_us if start_us is None else max(start_us, earliest_us) - 1
        match_s = cron.after(self.cron, self.timezone, after_us // SECOND)
        if match_s is None:
            raise InvalidArgument(
                f"cron {self.cron!r} names a time that never comes in {self.timezone}"
            )
        return self._unless_ended(match_s * SECOND)

    def check_anchor(self, anchor_us: int) -> None:
        if self.every_us and self.timezone and not 0 <= anchor_us <= _LAST_US - _ZONE_MARGIN_US:
            raise InvalidArgument("every with a timezone must start in the years 1970 to 9996")

    def after(self, us: int, anchor_us: int | None = None) -> int | None:
        """The next deadline later than `us`, or None if the series ends first."""
        if not self.cron:
            anchor_us = us if anchor_us is None else anchor_us
            return self._unless_ended(self._run_us(anchor_us, self._run_index(anchor_us, us) + 1))
        match_s = cron.after(self.cron, self.timezone, us // SECOND)
        return None if match_s is None else self._unless_ended(match_s * SECOND)

    def fold(
        self, deadline_us: int, now_us: int, most: int, anchor_us: int | None = None
    ) -> tuple[int, int]:
        """Coalesces missed runs: skips from `deadline_us` over up to `most` runs that are due.

        Returns the deadline that this reaches, and how many runs it skipped.
        """
        last_us = now_us if now_us < self.until_us else self.until_us
        if self.every_us:
            anchor_us = deadline_us if anchor_us is None else anchor_us
            index = self._run_index(anchor_us, deadline_us)
            if (
                count := min(self._run_index(anchor_us, max(last_us, deadline_us)) - index, most)
            ) > 0:
                return self._run_us(anchor_us, index + count), count
        elif self.cron and most > 0:
            after_s, last_s = deadline_us // SECOND, last_us // SECOND
            next_s = cron.after(self.cron, self.timezone, after_s)
            if next_s is not None and next_s <= last_s:
                # No span has more runs than seconds. Saying so lets series share the cached result.
                most = min(most, last_s - after_s)
                match_s, count = cron.latest(self.cron, self.timezone, after_s, last_s, most)
                return match_s * SECOND, count
        return deadline_us, 0

    def jitter(self, seed: str, deadline_us: int) -> int:
        """A run's random delay. It is the same in every process, so it need not be stored."""
        if not self.jitter_us:
            return 0
        digest = blake2b(f"{deadline_us} {seed}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) % (self.jitter_us + 1)

    def describe(self) -> str:
        """The schedule in English."""
        if self.every_us:
            words = _in_words(self.every_us)
            words = f"Every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"
            return f"{words} at the same local time ({self.timezone})" if self.timezone else words
        if self.gap_us:
            return f"{_in_words(self.gap_us)} after the end of each run"
        return f"{cron_syntax.explain(self.cron)} ({self.timezone})"

    def _run_us(self, anchor_us: int, index: int) -> int:
        """The deadline that is this many intervals from the anchor."""
        span_us = index * (self.every_us or self.gap_us)
        if self.timezone and 0 < anchor_us + span_us < _LAST_US - _ZONE_MARGIN_US:
            return local_days.add(self.timezone, anchor_us, span_us)
        return anchor_us + span_us

    def _run_index(self, anchor_us: int, us: int) -> int:
        """How many intervals from the anchor the last deadline up to `us` is."""
        index = (us - anchor_us) // (self.every_us or self.gap_us)
        if self.timezone:
            index += 2  # the zone's offset can have changed by a little over a day
            while self._run_us(anchor_us, index) > us:
                index -= 1
        return index

    def _unless_ended(self, deadline_us: int) -> int | None:
        return deadline_us if deadline_us <= self.until_us and deadline_us <= _LAST_US else None


def _in_words(us: int) -> str:
    parts = []
    for name, unit_us in ("day", DAY), ("hour", HOUR), ("minute", MINUTE):
        count, us = divmod(us, unit_us)
        parts.append((str(count), name))
    parts.append((f"{us / SECOND:f}".rstrip("0").rstrip("."), "second"))
    return " ".join(f"{n} {name}{'' if n == '1' else 's'}" for n, name in parts if n != "0")
