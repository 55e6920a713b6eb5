"""The timers of one callback, or of one webhook origin, and who can take them."""

from collections.abc import Collection

from timerd.common.units import NO_LIMIT, SECOND
from timerd.core.queues.circuit_breaker import UNANSWERED_IN_A_ROW, CircuitBreaker
from timerd.core.queues.rate_limiter import RateLimiter
from timerd.core.queues.receivers import Origin, Receiver
from timerd.model import retry
from timerd.model.callback import Callback
from timerd.model.options import TimerOptions
from timerd.model.tables import SortKey
from timerd.model.timer import Timer
from timerd.timing.deadline_queue import FIRST_SORT_KEY, LAST_SORT_KEY, DeadlineQueue
from timerd.timing.deferred import Handle

LOAD_AHEAD_US = 10 * SECOND  # timers are loaded at least this long before they are due


class WindowedQueue:
    """Timers in order, of which the later ones may be only on disk."""

    def __init__(self) -> None:
        self.timers: DeadlineQueue[Timer] = DeadlineQueue()
        self.on_disk = 0
        self.largest_bytes = 0  # of those
        self.boundary = LAST_SORT_KEY  # none of those is below this

    def head(self) -> SortKey:
        """A sort key that none of its timers is below, in memory or on disk."""
        head = self.timers.head()
        return head if head < self.boundary else self.boundary

    def note_evicted(self, count: int, largest_bytes: int, first: SortKey) -> None:
        self.on_disk += count
        self.largest_bytes = max(self.largest_bytes, largest_bytes)
        self.boundary = min(self.boundary, first)

    def note_admitted(self, count: int) -> None:
        self.on_disk -= count
        if not self.on_disk:
            self.boundary, self.largest_bytes = LAST_SORT_KEY, 0


class Queue(WindowedQueue):
    """The timers of one callback or origin, with their receivers and the limits on sending."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.callback = Callback(name)
        self.dead_letters = 0
        self.blocked = 0  # timers that wait with their keys
        self.maintenance: Handle | None = None

        # For `Window`.
        self.last_load = FIRST_SORT_KEY  # where it began; the next is due when sending gets there
        self.load_rows = 0
        self.stalled = False  # sending has reached the boundary, and waits for a load

        # Who takes its events: the origin if it has one, and otherwise the subscribers.
        self.origin: Origin | None = None
        self.subscribers: dict[Receiver, None] = {}

        # What limits its sending.
        self.in_flight = 0
        self.limit = NO_LIMIT
        self.breaker = CircuitBreaker(UNANSWERED_IN_A_ROW)
        self.rate_limiter = RateLimiter(0)
        self.cooldown: Handle | None = None
        self.awaited_seq = 0  # it sends nothing until this is committed

        # For `ReadyQueue`.
        self.ready: Handle | None = None
        self.parked: SortKey | None = None  # the sort key of its first timer when it was parked
        self.last_parked = FIRST_SORT_KEY  # the latest such key that a receiver may still hold
        # The receivers that are not known to be full, least recently served first.
        self.candidates: dict[Receiver, None] = {}

    @property
    def receivers(self) -> Collection[Receiver]:
        return [self.origin] if self.origin else self.subscribers

    @property
    def open(self) -> bool:
        """Whether its own settings and limits let it send."""
        stopped = self.callback.paused or self.cooldown or self.awaited_seq or self.stalled
        return not stopped and self.in_flight < self.limit and self.in_flight < self.breaker.limit

    @property
    def unused(self) -> bool:
        return not (
            self.timers
            or self.on_disk
            or self.stalled
            or self.in_flight
            or self.subscribers
            or self.dead_letters
            or self.blocked
            or self.callback.registered
            or self.callback.paused
        )

    @property
    def can_drain(self) -> bool:
        return bool(self.origin or self.subscribers) and not self.callback.paused

    def note_evicted(self, count: int, largest_bytes: int, first: SortKey) -> None:
        super().note_evicted(count, largest_bytes, first)
        self.last_load = min(self.last_load, first)

    def room(self, monotonic_us: int) -> int:
        """How many attempts its own limits let it start."""
        room = min(self.limit, self.breaker.limit) - self.in_flight
        return min(room, self.rate_limiter.room(monotonic_us))

    def reset_candidates(self) -> None:
        self.candidates = dict.fromkeys(self.receivers)
        self.last_parked = FIRST_SORT_KEY

    def retry_policy(self, options: TimerOptions) -> retry.RetryPolicy:
        return options.retry.over(self.callback.retry.over(retry.DEFAULT))
