"""The timers of one namespace. Commands and the time go in; records and due events come out.

The engine only puts the parts together. A timer passes through them in this order:

    scheduling -> timers -> lanes -> dispatch -> sending -> attempts -> outcomes -> dead_letters
"""

from collections.abc import Iterator, Sequence

from timerd.common import limits
from timerd.common.errors import Code, Refusal
from timerd.common.units import NEVER
from timerd.core.callbacks import Callbacks
from timerd.core.clock_steps import ClockSteps
from timerd.core.commands import Scheduling
from timerd.core.context import Commons, Context
from timerd.core.dead_letters import DeadLetters
from timerd.core.dispatch.in_flight import Attempts
from timerd.core.dispatch.queues import LANE_BYTES, Lanes
from timerd.core.dispatch.receivers import Subscriber
from timerd.core.idempotency import ANSWER_BYTES, Answers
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
    def __init__(self, namespace: str, commons: Commons, now: Now) -> None:
        self.context = context = Context(namespace, commons, now)
        self.lanes = lanes = Lanes(context)
        self._watermark = watermark = Watermark(context)
        self.timers = timers = Timers(context, lanes, watermark)
        self.callbacks = Callbacks(context, lanes)
        self.answers = Answers(context)
        self.clock_steps = ClockSteps(context, timers)
        self.scheduling = Scheduling(context, lanes, timers, self.callbacks, self.clock_steps)
        self.dead_letters = DeadLetters(context, lanes, timers)
        outcomes = Outcomes(context, lanes, timers, self.scheduling, self.dead_letters)
        self.attempts = Attempts(context, lanes, timers, outcomes)
        self._sending = Sending(context, lanes, timers, self.attempts, watermark)
        self.subscribers: dict[str, Subscriber] = {}
        self._subscriptions = 0

    def tidy(self) -> Iterator[None]:
        """The upkeep that `fire` would do, for one that only replays. Writes nothing."""
        now_us, steady_us = self.context.now.wall_us, self.context.now.steady_us
        while self.context.steady_chores.wake_us <= steady_us:
            self.context.steady_chores.run(steady_us)  # with nothing out, they only forget answers
            yield
        for lane in list(self.lanes.by_name.values()):
            for _ in lane.queue.tidy_all(now_us):
                self.lanes.touch(lane)
                yield
        self.lanes.settle()
        yield from self.lanes.tidy()
        yield from self.context.wall_chores.tidy(now_us)

    def start(self) -> None:
        """Call once the journal has been replayed, and before any command."""
        context, log = self.context, self.context.log
        context.started_us = context.now.wall_us
        self.clock_steps.start()
        self._watermark.start()
        # The cap keeps them within 64 bits, on a manual clock that is centuries ahead.
        log.seq = log.stored_seq = max(log.seq + 1, min(context.now.wall_us * _SEQS_PER_US, NEVER))

    def fire(self, *, sending: bool = True) -> list[Events]:
        """One short pass over what is due. Call it after each command, and at `wait_us`."""
        context = self.context
        context.steady_chores.run(context.now.steady_us)
        if sending and self.clock_steps.pending:
            self.clock_steps.work()
            sending = False
        if not sending:
            self.lanes.settle()
            return []
        if context.log.clean:
            context.log.stored_seq = context.log.seq
        self.lanes.settle()
        context.wall_chores.run(context.now.wall_us)
        self.lanes.settle()
        held_back = self._watermark.holds_back(self.lanes.rival()[0])
        events = [] if held_back else self._sending.send_due()
        self.lanes.settle()
        self._watermark.renew(self.lanes.rival()[0])
        return events

    def wait_us(self, *, sending: bool = True) -> int:
        """How long after the last `fire` the next has work."""
        context, now = self.context, self.context.now
        self.lanes.settle()
        wait_us = context.steady_chores.wake_us - now.steady_us
        if sending:
            if self.clock_steps.pending:
                return 0
            due_us = self.lanes.rival()[0]
            wall_us = context.wall_chores.wake_us
            if not self._watermark.holds_back(due_us):
                wall_us = min(wall_us, self.lanes.wake_us)
            wait_us = min(wait_us, wall_us - now.wall_us, self._watermark.wait_us(due_us))
        return max(0, wait_us)

    @property
    def awaiting_commit(self) -> bool:
        """Whether `fire` should be called as soon as the next commit ends."""
        return self.lanes.awaiting_commit or self._watermark.awaiting_commit

    def subscribe(self, names: Sequence[str], max_in_flight: int, timeout_us: int) -> Subscriber:
        limits.check_in_flight(max_in_flight)
        names = list(dict.fromkeys(names))
        if len(self.subscribers) >= limits.SUBSCRIBERS:
            message = f"a namespace takes {limits.SUBSCRIBERS:,} subscribers"
            raise Refusal(Code.RESOURCE_EXHAUSTED, message)
        for name in names:
            if self.callbacks.get(name).webhook:
                message = f"callback {name!r} is registered to a webhook, which gets its events"
                raise Refusal(Code.FAILED_PRECONDITION, message)
            self.lanes.require_room(name)
            self.lanes.get(name)
        self._subscriptions += 1
        subscriber_id = f"{self.context.startup}-{self._subscriptions}"
        subscriber = Subscriber(subscriber_id, max_in_flight, timeout_us)
        self.subscribers[subscriber_id] = subscriber
        for name in names:
            self.lanes.attach(subscriber, name)
        return subscriber

    def unsubscribe(self, subscriber: Subscriber, *, by_daemon: bool = False) -> None:
        del self.subscribers[subscriber.name]
        self.lanes.detach(subscriber)
        self.attempts.disconnect(subscriber, by_daemon=by_daemon)

    def resize(self, subscriber_id: str, max_in_flight: int) -> None:
        subscriber = self.subscribers.get(subscriber_id)
        if subscriber and subscriber.limit:
            subscriber.limit = max_in_flight
            self.lanes.touch(subscriber)

    def drain(self, subscriber_id: str) -> Subscriber:
        subscriber = self.subscribers.get(subscriber_id)
        if subscriber is None:
            raise Refusal(Code.NOT_FOUND, "subscription_id names no open subscription")
        subscriber.limit = 0
        return subscriber

    @property
    def empty(self) -> bool:
        """Whether nothing would be lost with it."""
        return self.context.log.clean and not (self.context.weight or self.callbacks.secret)

    @property
    def snapshot_bytes(self) -> int:
        """About how large a snapshot would be: the weight, less what only memory needs."""
        timers = self.timers.count + self.dead_letters.count
        return (
            self.context.weight
            - timers * (TIMER_BYTES - _RECORD_BYTES)
            - self.timers.series * (SERIES_BYTES - 2 * _RECORD_BYTES)
            - len(self.answers) * (ANSWER_BYTES - _RECORD_BYTES)
            - len(self.lanes.by_name) * LANE_BYTES
        )

    def clear(self) -> Iterator[None]:
        """Frees the memory, a slice at a time. The engine is of no use afterwards.

        Each part that holds a `Wake` must let go of it: the collector cannot see through one.
        """
        context = self.context
        context.charge(-context.weight)
        for part in (
            context.wall_chores,
            context.steady_chores,
            self.attempts,
            self.lanes,
            self.timers,
            self.dead_letters.table,
            self.answers.table,
        ):
            yield from part.clear()
