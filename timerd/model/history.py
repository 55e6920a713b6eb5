"""What lately became of events: a bounded list for people, and counters for metrics."""

from bisect import bisect_left, bisect_right
from collections import deque
from enum import IntEnum

from msgspec import Struct

from timerd.common.units import HOUR, MILLISECOND, MINUTE, SECOND
from timerd.model.run import Run


class Outcome(IntEnum):
    DELIVERED = 1
    FAILED = 2
    TIMED_OUT = 3
    DISCONNECTED = 4
    HANDED_BACK = 5
    DEAD = 6
    DROPPED = 7
    FOLDED = 8
    CANCELLED = 9
    REPLACED = 10


class Report(Struct, gc=False):
    """The part of a note that events which ended together share."""

    namespace: str
    at_us: int
    outcome: Outcome
    sent_us: int | None = None
    status: int = 0
    error: str = ""
    excerpt: str = ""
    from_subscriber: bool = False  # the error is in its words


class Note(Struct, gc=False):
    report: Report
    event: str  # its id, or a receipt, which starts with it
    timer_id: str
    queue: str
    deadline_us: int
    attempt: int
    missed: int = 0

    @property
    def event_id(self) -> str:
        return self.event.partition(".")[0]

    @classmethod
    def of(cls, report: Report, timer_id: str, queue: str, run: Run, attempt: int) -> "Note":
        public_id = run.timer_id or timer_id
        return cls(report, run.event_id, public_id, queue, run.deadline_us, attempt, run.missed)


class History:
    """The latest notes of all the namespaces of a daemon."""

    def __init__(self, size: int) -> None:
        self.notes: deque[Note] = deque(maxlen=size)

    def reaches_back_us(self, started_us: int, now_us: int) -> int:
        if len(self.notes) != self.notes.maxlen:
            return started_us
        return max(started_us, self.notes[0].report.at_us) if self.notes else now_us


BOUNDS_US = (
    *(100, 250, 500),
    *(n * MILLISECOND for n in (1, 2, 3, 5, 10, 25, 50, 100, 250, 500)),
    *(n * SECOND for n in (1, 2, 5, 10, 30)),
    *(n * MINUTE for n in (1, 5, 15)),
    HOUR,
)


class Histogram:
    """Plain counters: the metrics library's own take 1.4 µs an observation."""

    __slots__ = ("counts", "sum_us")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_US) + 1)
        self.sum_us = 0

    def observe(self, value_us: int) -> None:
        self.counts[bisect_left(BOUNDS_US, value_us)] += 1
        self.sum_us += value_us

    def observe_sorted(self, values_us: list[int]) -> None:
        self.sum_us += sum(values_us)
        start = 0
        while start < len(values_us):
            bucket = bisect_left(BOUNDS_US, values_us[start])
            last = bucket == len(BOUNDS_US)
            end = len(values_us) if last else bisect_right(values_us, BOUNDS_US[bucket], start)
            self.counts[bucket] += end - start
            start = end


KINDS = ("subscriber", "webhook")


class Counters:
    """Counts since start-up. A namespace's tally also adds to its daemon's, the `total`."""

    def __init__(self, total: "Counters | None" = None) -> None:
        self.scheduled = 0
        self.attempts = dict.fromkeys(KINDS, 0)
        self.lateness = {kind: Histogram() for kind in KINDS}
        self.outcomes = dict.fromkeys(Outcome, 0)
        self._total = total

    def count_scheduled(self, count: int) -> None:
        self.scheduled += count
        if self._total:
            self._total.count_scheduled(count)

    def count_attempts(self, kind: str, count: int, sorted_lateness_us: list[int]) -> None:
        self.attempts[kind] += count
        self.lateness[kind].observe_sorted(sorted_lateness_us)
        if self._total:
            self._total.count_attempts(kind, count, sorted_lateness_us)

    def count_outcome(self, outcome: Outcome, count: int) -> None:
        self.outcomes[outcome] += count
        if self._total:
            self._total.count_outcome(outcome, count)
