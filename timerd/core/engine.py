"""The timers of one namespace. Commands and the time go in; records and due events come out.

The engine only puts the parts together. A timer passes through them in this order:

    scheduling -> timers -> queues -> dispatch -> sending -> attempts -> outcomes -> dead_letters
"""

from collections.abc import Iterator, Sequence

from timerd.common import limits
from timerd.common.errors import ApiError, Code
from timerd.common.units import NEVER
from timerd.core.callbacks import Callbacks
from timerd.core.clock_steps import ClockSteps
from timerd.core.commands import Scheduling
from timerd.core.context import Context, SharedResources
from timerd.core.dead_letters import DeadLetters
from timerd.core.dispatch.in_flight import Attempts
from timerd.core.dispatch.queues import QUEUE_BYTES, Queues
from timerd.core.dispatch.receivers import Subscriber
from timerd.core.idempotency import ANSWER_BYTES, IdempotencyCache
from timerd.core.journal.watermark import Watermark
from timerd.core.lifecycle import Timers
from timerd.core.outcomes import Outcomes
from timerd.core.sending import Events, Sending
from timerd.model.timer import SERIES_BYTES, TIMER_BYTES
from timerd.timing.deferred import Now

# Numbers start from the clock, so that none comes round again even on a store put back from a
# copy. No daemon uses this many in a microsecond.
_SEQS_PER_US = 256
_RECORD_BYTES = 40  # of a timer or an answer in the journal, beside its texts


class Engine:
    def __init__(self, namespace: str, shared: SharedResources, now: Now) -> None:
        self.context = context = Context(namespace, shared, now)
        self.queues = queues = Queues(context)
        self._watermark = watermark = Watermark(context)
        self.timers = timers = Timers(context, queues, watermark)
        self.callbacks = Callbacks(context, queues)
        self.answers = IdempotencyCache(context)
        self.clock_steps = ClockSteps(context, timers)
        self.scheduling = Scheduling(context, queues, timers, self.callbacks, self.clock_steps)
        self.dead_letters = DeadLetters(context, queues, timers)
        outcomes = Outcomes(context, queues, timers, self.scheduling, self.dead_letters)
        self.attempts = Attempts(context, queues, timers, outcomes)
        self._sending = Sending(context, queues, timers, self.attempts, watermark)
        self.subscribers: dict[str, Subscriber] = {}
        self._subscriptions = 0

    def maintain(self) -> Iterator[None]:
        """The upkeep that `fire` would do, for one that only replays. Writes nothing."""
        now_us, monotonic_us = self.context.now.wall_us, self.context.now.monotonic_us
        while self.context.monotonic_calls.wake_us <= monotonic_us:
            self.context.monotonic_calls.run(
                monotonic_us
            )  # with nothing out, they only forget answers
            yield
        for queue in list(self.queues.by_name.values()):
            for _ in queue.timers.maintain_all(now_us):
                self.queues.touch(queue)
                yield
        self.queues.settle()
        yield from self.queues.maintain()
        yield from self.context.wall_calls.maintain(now_us)

    def start(self) -> None:
        """Call once the journal has been replayed, and before any command."""
        context, log = self.context, self.context.log
        context.started_us = context.now.wall_us
        self.clock_steps.start()
        self._watermark.start()
        # The cap keeps them within 64 bits, on a manual clock that is centuries ahead.
        log.seq = log.committed_seq = max(
            log.seq + 1, min(context.now.wall_us * _SEQS_PER_US, NEVER)
        )

    def fire(self, *, sending: bool = True) -> list[Events]:
        """One short pass over what is due. Call it after each command, and at `wait_us`."""
        context = self.context
        context.monotonic_calls.run(context.now.monotonic_us)
        if sending and self.clock_steps.pending:
            self.clock_steps.work()
            sending = False
        if not sending:
            self.queues.settle()
            return []
        if context.log.clean:
            context.log.committed_seq = context.log.seq
        self.queues.settle()
        context.wall_calls.run(context.now.wall_us)
        self.queues.settle()
        held_back = self._watermark.holds_back(self.queues.rival()[0])
        events = [] if held_back else self._sending.send_due()
        self.queues.settle()
        self._watermark.renew(self.queues.rival()[0])
        return events

    def wait_us(self, *, sending: bool = True) -> int:
        """How long after the last `fire` the next has work."""
        context, now = self.context, self.context.now
        self.queues.settle()
        wait_us = context.monotonic_calls.wake_us - now.monotonic_us
        if sending:
            if self.clock_steps.pending:
                return 0
            due_us = self.queues.rival()[0]
            wall_us = context.wall_calls.wake_us
            if not self._watermark.holds_back(due_us):
                wall_us = min(wall_us, self.queues.wake_us)
            wait_us = min(wait_us, wall_us - now.wall_us, self._watermark.wait_us(due_us))
        return max(0, wait_us)

    @property
    def awaiting_commit(self) -> bool:
        """Whether `fire` should be called as soon as the next commit ends."""
        return self.queues.awaiting_commit or self._watermark.awaiting_commit

    def subscribe(self, names: Sequence[str], max_in_flight: int, timeout_us: int) -> Subscriber:
        limits.check_in_flight(max_in_flight)
        names = list(dict.fromkeys(names))
        if len(self.subscribers) >= limits.SUBSCRIBERS:
            message = f"a namespace takes {limits.SUBSCRIBERS:,} subscribers"
            raise ApiError(Code.RESOURCE_EXHAUSTED, message)
        for name in names:
            if self.callbacks.get(name).webhook:
                message = f"callback {name!r} is registered to a webhook, which gets its events"
                raise ApiError(Code.FAILED_PRECONDITION, message)
            self.queues.require_room(name)
            self.queues.get(name)
        self._subscriptions += 1
        subscriber_id = f"{self.context.startup}-{self._subscriptions}"
        subscriber = Subscriber(subscriber_id, max_in_flight, timeout_us)
        self.subscribers[subscriber_id] = subscriber
        for name in names:
            self.queues.attach(subscriber, name)
        return subscriber

    def unsubscribe(self, subscriber: Subscriber, *, by_daemon: bool = False) -> None:
        del self.subscribers[subscriber.name]
        self.queues.detach(subscriber)
        self.attempts.disconnect(subscriber, by_daemon=by_daemon)

    def resize(self, subscriber_id: str, max_in_flight: int) -> None:
        subscriber = self.subscribers.get(subscriber_id)
        if subscriber and subscriber.limit:
            subscriber.limit = max_in_flight
            self.queues.touch(subscriber)

    def drain(self, subscriber_id: str) -> Subscriber:
        subscriber = self.subscribers.get(subscriber_id)
        if subscriber is None:
            raise ApiError(Code.NOT_FOUND, "subscription_id names no open subscription")
        subscriber.limit = 0
        return subscriber

    @property
    def empty(self) -> bool:
        """Whether nothing would be lost with it."""
        return self.context.log.clean and not (self.context.size_bytes or self.callbacks.secret)

    @property
    def snapshot_bytes(self) -> int:
        """About how large a snapshot would be: the size, less what only memory needs."""
        timers = self.timers.count + self.dead_letters.count
        return (
            self.context.size_bytes
            - timers * (TIMER_BYTES - _RECORD_BYTES)
            - self.timers.series * (SERIES_BYTES - 2 * _RECORD_BYTES)
            - len(self.answers) * (ANSWER_BYTES - _RECORD_BYTES)
            - len(self.queues.by_name) * QUEUE_BYTES
        )

    def clear(self) -> Iterator[None]:
        """Frees the memory, a slice at a time. The engine is of no use afterwards.

        Each part that holds a `Wake` must let go of it: the collector cannot see through one.
        """
        context = self.context
        context.charge(-context.size_bytes)
        for part in (
            context.wall_calls,
            context.monotonic_calls,
            self.attempts,
            self.queues,
            self.timers,
            self.dead_letters.table,
            self.answers.table,
        ):
            yield from part.clear()
