"""What the parts of one engine all need."""

from base64 import b32hexencode
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from timerd.common.limits import Budget
from timerd.core.dispatch.capacity import Capacity
from timerd.core.journal.records import Log
from timerd.model.history import History, Note, Outcome, Report, Tally
from timerd.model.run import Run
from timerd.timing.deferred import Chores, Now, Wake


@dataclass
class Commons:
    """What the engines of one daemon share."""

    new_secret: Callable[[], str]
    budget: Budget = field(default_factory=Budget)
    capacity: Capacity = field(default_factory=Capacity)
    history: History = field(default_factory=lambda: History(100_000))
    tally: Tally = field(default_factory=Tally)
    random: Random = field(default_factory=Random)
    origin_concurrency: int = 64
    on_failure: Callable[[Note], None] = lambda note: None


class Context:
    def __init__(self, namespace: str, commons: Commons, now: Now) -> None:
        self.namespace = namespace
        self.commons = commons
        self.now = now
        # Receipts and page tokens carry this, so that none comes round again after a restart.
        self.startup = b32hexencode(commons.random.randbytes(5)).decode().lower()
        self.started_us = 0
        self.log = Log(self.startup)
        self.tally = Tally(commons.tally)
        self.wall_chores = Chores()
        self.steady_chores = Chores()
        self.weight = 0
        # Asks for a `fire`, when another engine has left room for this one's webhooks.
        self.wake: Callable[[], None] = lambda: None

    def charge(self, weight: int) -> None:
        self.weight += weight
        self.commons.budget.used += weight

    def after(self, delay_us: int, chore: Callable[[], int | None]) -> Wake:
        steady_us = self.now.steady_us
        return self.steady_chores.add(steady_us + delay_us, chore, steady_us)

    def report(self, outcome: Outcome, sent_us: int | None = None, error: str = "") -> Report:
        return Report(self.namespace, self.now.wall_us, outcome, sent_us, 0, error)

    def note(self, report: Report, timer_id: str, lane: str, run: Run, attempt: int) -> None:
        note = Note.of(report, timer_id, lane, run, attempt)
        self.commons.history.notes.append(note)
        if report.error:
            self.commons.on_failure(note)
        dropped = report.outcome is Outcome.DROPPED
        self.tally.count_outcome(report.outcome, 1 + run.missed if dropped else 1)
