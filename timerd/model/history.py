"""The entries of the history: how recent attempts and runs ended."""

from enum import IntEnum

from msgspec import Struct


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


class Report(Struct, gc=False):
    """The part of a history entry that events which ended together share."""

    namespace: str
    at_us: int
    outcome: Outcome
    sent_us: int | None = None
    status: int = 0
    error: str = ""
    excerpt: str = ""
    from_subscriber: bool = False  # `error` is the subscriber's own text


class HistoryEntry(Struct, gc=False):
    """The end of one attempt or run."""

    report: Report
    event_id: str
    timer_id: str
    queue: str
    deadline_us: int
    attempt: int
    missed: int
