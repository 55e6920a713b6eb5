"""What the parts of one engine all need."""

from base64 import b32hexencode
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from timerd.common.limits import Budget
from timerd.core.dispatch.capacity import Capacity
from timerd.core.journal.records import Log
from timerd.model.history import Counters, History, Note, Outcome, Report
from timerd.model.run import Run
from timerd.timing.deferred import DeferredCalls, Now, Wake


@dataclass
class SharedResources:
    """What the engines of one daemon share."""

    new_secret: Callable[[], str]
    budget: Budget = field(default_factory=Budget)
    capacity: Capacity = field(default_factory=Capacity)
    history: History = field(default_factory=lambda: History(100_000))
    counters: Counters = field(default_factory=Counters)
    random: Random = field(default_factory=Random)
    origin_concurrency: int = 64
    on_failure: Callable[[Note], None] = lambda note: None


class Context:
    def __init__(self, namespace: str, shared: SharedResources, now: Now) -> None:
        self.namespace = namespace
        self.shared = shared
        self.now = now
        # Receipts and page tokens carry this, so that none comes round again after a restart.
        self.startup = b32hexencode(shared.random.randbytes(5)).decode().lower()
        self.started_us = 0
        self.log = Log(self.startup)
        self.counters = Counters(shared.counters)
        self.wall_calls = DeferredCalls()
        self.monotonic_calls = DeferredCalls()
        self.size_bytes = 0
        # Asks for a `fire`, when another engine has left room for this one's webhooks.
        self.wake: Callable[[], None] = lambda: None

    def charge(self, size_bytes: int) -> None:
        self.size_bytes += size_bytes
        self.shared.budget.used += size_bytes

    def after(self, delay_us: int, action: Callable[[], int | None]) -> Wake:
        monotonic_us = self.now.monotonic_us
        return self.monotonic_calls.add(monotonic_us + delay_us, action, monotonic_us)

    def report(self, outcome: Outcome, sent_us: int | None = None, error: str = "") -> Report:
        return Report(self.namespace, self.now.wall_us, outcome, sent_us, 0, error)

    def note(self, report: Report, timer_id: str, queue: str, run: Run, attempt: int) -> None:
        note = Note.of(report, timer_id, queue, run, attempt)
        self.shared.history.notes.append(note)
        if report.error:
            self.shared.on_failure(note)
        dropped = report.outcome is Outcome.DROPPED
        self.counters.count_outcome(report.outcome, 1 + run.missed if dropped else 1)
