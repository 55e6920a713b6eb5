"""The entries of the history: how attempts and runs ended."""

from collections.abc import Container
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from timerd.common.limits import Labels
from timerd.common.units import NEVER
from timerd.model.terms import Labelled, TermFilter


class Outcome(IntEnum):
    """How an attempt or a run ended. The numbers are the proto's."""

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


class Report(Struct, array_like=True, gc=False):
    """The part of a history entry that events which ended together share."""

    at_us: int
    outcome: Outcome
    sent_us: int | None = None
    status: int = 0
    error: str = ""
    excerpt: str = ""
    from_subscriber: bool = False  # `error` is the subscriber's own text


class Ended(Struct, array_like=True, gc=False, omit_defaults=True):
    """The part of a history entry that is about one event."""

    event_id: str
    timer_id: str
    queue: str
    deadline_us: int
    attempt: int
    missed: int
    key: str = ""
    labels: Labels = ()


ERASED = Ended("", "", "", 0, 0, 0)  # keeps the place of a purged entry


class HistoryRecord(Struct, array_like=True, gc=False, tag=9):
    """Entries with one report. Those of a namespace are numbered from 0 as they are made."""

    number: int  # of the first
    report: Report
    events: list[Ended]

    @property
    def is_erased(self) -> bool:
        return not any(event.queue for event in self.events)

    def without(self, numbers: Container[int]) -> "HistoryRecord":
        """A copy in which nothing is left of these entries."""
        events = [ERASED if n in numbers else it for n, it in enumerate(self.events, self.number)]
        record = HistoryRecord(self.number, self.report, events)
        if record.is_erased:
            record.report = Report(self.report.at_us, self.report.outcome)
        return record


class HistoryEntry(NamedTuple):
    """The end of one attempt or run."""

    number: int
    report: Report
    event: Ended


class HistoryFilter(TermFilter, frozen=True):
    """Selects entries. Each field that is set must match."""

    timer_id: str = ""
    id_prefix: str = ""
    callback: str = ""
    outcome: Outcome | None = None
    from_us: int = -NEVER
    before_us: int = NEVER

    def is_about(self, timer_id: str, options: Labelled) -> bool:
        """Whether a purge with this filter covers that timer."""
        return self.timer_id in ("", timer_id) and self.has_terms(options)

    def select(self, record: HistoryRecord) -> list[HistoryEntry]:
        report = record.report
        if not self.from_us <= report.at_us < self.before_us:
            return []
        if self.outcome and report.outcome is not self.outcome:
            return []
        timer_id, prefix, callback = self.timer_id, self.id_prefix, self.callback
        return [
            HistoryEntry(number, report, event)
            for number, event in enumerate(record.events, record.number)
            if event.queue
            and (not timer_id or event.timer_id == timer_id)
            and (not callback or event.queue == callback)
            and event.timer_id.startswith(prefix)
            and (not (self.key or self.labels) or self.has_terms(event))
        ]
