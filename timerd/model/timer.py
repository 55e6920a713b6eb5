"""A timer: what was asked for, and what can be said about where it stands."""

from enum import IntEnum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from timerd.common.limits import Headers
from timerd.common.units import KIB
from timerd.model.retry import INHERIT, RetryPolicy
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.recurrence.rule import Recurrence
from timerd.timing.deadline_queue import Entry

# Measured bytes of the objects round an id and a payload, for the memory budget.
TIMER_BYTES = 330
RUN_BYTES = 270
SERIES_BYTES = 600


class Webhook(Struct, frozen=True, array_like=True, gc=False):
    url: str
    method: str
    origin: str


class TimerOptions(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """The options of a timer. Timers that were asked for alike share one."""

    queue: str  # the callback, or the origin of the webhook
    webhook: Webhook | None = None
    headers: Headers = ()
    retry: RetryPolicy = INHERIT
    max_lateness_us: int = 0
    max_wait_us: int = 0
    recurrence: Recurrence | None = None
    size_bytes: int = 0  # see `shared`

    @property
    def callback(self) -> str:
        return "" if self.webhook else self.queue

    def for_one_run(self) -> "TimerOptions":
        """For a run that is sent again by hand, however late and whatever became of its series."""
        return shared(TimerOptions(self.queue, self.webhook, self.headers, self.retry))


@lru_cache(maxsize=16_384)
def _one_copy(options: TimerOptions) -> TimerOptions:
    return options


def shared(options: TimerOptions) -> TimerOptions:
    """`options` with the size of a timer that has it; the same object each time, if it is small.

    Each timer is charged as if its options were its alone, which they often are.
    """
    size_bytes = TIMER_BYTES + sum(200 + len(name) + len(value) for name, value in options.headers)
    if options.webhook:
        size_bytes += 300 + len(options.webhook.url)
    elif options.headers or options.retry != INHERIT or options.max_wait_us:
        size_bytes += 280
    if options.recurrence:
        size_bytes += SERIES_BYTES
    if options.max_lateness_us:
        size_bytes += 400
    options = replace(options, size_bytes=size_bytes)
    return _one_copy(options) if size_bytes < 2 * KIB else options


class State(IntEnum):
    WAITING = 1
    DUE = 2
    IN_FLIGHT = 3
    RETRYING = 4
    PAUSED = 5


class Timer(Entry):
    """An entry of a queue. There are millions, so all that is rare hangs off `progress`.

    A series is one timer that stands in its queue for whatever it will start next. Each of its
    attempts is a copy, with the run as its `progress`.
    """

    id: str
    payload: bytes
    options: TimerOptions
    progress: Run | Series | None
    # With `max_wait`, when the first call of the burst came. Last, because msgspec orders two
    # equal structs by their last field, which must allow it.
    scheduled_us: int

    @property
    def size_bytes(self) -> int:
        size_bytes = self.options.size_bytes + len(self.id) + len(self.payload)
        if type(self.progress) is Run:
            size_bytes += RUN_BYTES + len(self.progress.last_error)
        return size_bytes

    @property
    def public_id(self) -> str:
        """What its events call it."""
        return (type(self.progress) is Run and self.progress.timer_id) or self.id

    @property
    def displaced(self) -> bool:
        """Whether it is an unfinished run whose timer has moved on; see `Timers.displace`."""
        return type(self.progress) is Run and self.id.startswith(f"{self.progress.event_id}+")

    @property
    def paused(self) -> bool:
        return self.progress is not None and self.progress.paused

    @property
    def deadline_us(self) -> int:
        progress = self.progress
        if progress is None:
            return self.due_us
        if isinstance(progress, Run):
            return progress.deadline_us
        if (coming_us := progress.coming_us) is not None:
            return coming_us
        return max(run.deadline_us for run in progress.unfinished.values())

    @property
    def run(self) -> Run | None:
        """Its own run, or the oldest unfinished one of its series."""
        if isinstance(self.progress, Series):
            return next(iter(self.progress.unfinished.values()), None)
        return self.progress

    @property
    def in_flight(self) -> bool:
        progress = self.progress
        if progress is None:
            return self.place is None
        if isinstance(progress, Run):
            return progress.in_flight
        return any(run.in_flight for run in progress.unfinished.values())

    def state(self, now_us: int) -> State:
        if self.paused or (isinstance(self.progress, Series) and self.progress.fault):
            return State.PAUSED
        if self.in_flight:
            return State.IN_FLIGHT
        if (run := self.run) and run.attempts:
            return State.RETRYING
        return State.DUE if self.due_us <= now_us else State.WAITING
