"""What the parts of an engine share with each other, and with the daemon's other engines."""

from base64 import b32hexencode
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from timerd.common.limits import Budget
from timerd.core.journal.buffer import JournalBuffer
from timerd.core.journal.watermark import Watermark
from timerd.core.webhook_capacity import WebhookCapacity
from timerd.model.counters import Counters
from timerd.model.history import HistoryEntry, Outcome, Report
from timerd.model.run import Run
from timerd.timing.deferred import DeferredCalls, Handle
from timerd.timing.now import Now


@dataclass
class SharedResources:
    """The limits, history and counters that all the engines of one daemon use."""

    new_secret: Callable[[], str]
    budget: Budget = field(default_factory=Budget)
    webhook_capacity: WebhookCapacity = field(default_factory=WebhookCapacity)
    history: deque[HistoryEntry] = field(default_factory=lambda: deque(maxlen=100_000))
    counters: Counters = field(default_factory=Counters)
    random: Random = field(default_factory=Random)
    origin_concurrency: int = 64
    on_failure: Callable[[HistoryEntry], None] = lambda entry: None


class Context:
    """The time, journal, deferred calls and accounts of one engine."""

    def __init__(self, namespace: str, shared: SharedResources, now: Now) -> None:
        self.namespace = namespace
        self.shared = shared
        self.now = now
        # Receipts and page tokens carry this, so that none comes round again after a restart.
        self.startup_id = b32hexencode(shared.random.randbytes(5)).decode().lower()
        self.journal = JournalBuffer(self.startup_id)
        self.watermark = Watermark(self.journal, now)
        self.counters = Counters(shared.counters)
        self.wall_calls = DeferredCalls()
        self.monotonic_calls = DeferredCalls()
        self.size_bytes = 0

    def charge(self, size_bytes: int) -> None:
        """Counts memory against the budget. A negative size gives it back."""
        self.size_bytes += size_bytes
        self.shared.budget.used += size_bytes

    def call_later(self, delay_us: int, call: Callable[[], int | None]) -> Handle:
        now_us = self.now.monotonic_us
        return self.monotonic_calls.add(now_us + delay_us, call, now_us)

    def report(self, outcome: Outcome, sent_us: int | None = None, error: str = "") -> Report:
        return Report(self.namespace, self.now.wall_us, outcome, sent_us, 0, error)

    def add_history(
        self, report: Report, timer_id: str, queue: str, run: Run, attempt: int
    ) -> None:
        """Puts the end of an attempt or a run into the history, the counters and the log."""
        timer_id = run.timer_id or timer_id
        entry = HistoryEntry(
            report, run.event_id, timer_id, queue, run.deadline_us, attempt, run.missed
        )
        self.shared.history.append(entry)
        if report.error:
            self.shared.on_failure(entry)
        dropped = report.outcome is Outcome.DROPPED
        self.counters.count_outcome(report.outcome, 1 + run.missed if dropped else 1)
