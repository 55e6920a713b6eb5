"""A queue for each callback and each webhook origin, and the ready queue of which to serve next.

A due timer stays in its queue until a receiver has room. A queue that none has room for is parked
with its receivers and leaves the ready queue, so it costs the other queues nothing.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from heapq import heapify, heappop, heappush

from timerd.common import limits
from timerd.common.errors import ApiError, Code
from timerd.common.units import MILLISECOND, NEVER, SECOND
from timerd.core.context import Context
from timerd.core.dispatch.capacity import Share
from timerd.core.dispatch.circuit_breaker import UNANSWERED_IN_A_ROW, CircuitBreaker
from timerd.core.dispatch.receivers import Key, Origin, Receiver
from timerd.core.dispatch.throttle import Throttle
from timerd.core.journal.records import Callback
from timerd.model import retry
from timerd.model.timer import Timer, TimerOptions
from timerd.timing.deadline_queue import FIRST_KEY, LAST_KEY, SLICE, DeadlineQueue
from timerd.timing.deferred import Wake

QUEUE_BYTES = 1500
# On the ready queue, a queue has the key of its first timer. A counter in the low bits keeps
# apart the entries that the same key gives at different times.
_TURN_BITS = 32
# Under one key receivers go first, so that all that have room are listening at the queue's turn.
_QUEUES_LAST = 1 << (_TURN_BITS - 1)
# A rate allows this much of a burst, so that a late wake-up does not slow it.
_RATE_SLACK_US = 10 * MILLISECOND


def is_origin(queue: str) -> bool:
    return "://" in queue


class Queue:
    def __init__(self, name: str) -> None:
        self.name = name
        self.timers: DeadlineQueue[Timer] = DeadlineQueue()
        self.callback = Callback(name)
        self.subscribers: dict[Receiver, None] = {}
        self.origin: Origin | None = None
        # The receivers that it is not parked with. Those that it served last come last.
        self.listeners: dict[Receiver, None] = {}
        self.latest_parking = FIRST_KEY
        self.limit = NEVER
        self.breaker = CircuitBreaker(UNANSWERED_IN_A_ROW)
        self.throttle = Throttle()
        self.in_flight = 0
        self.dead_letters = 0
        self.awaited_seq = 0  # it sends nothing until this is stored
        self.parked: Key | None = None
        self.cooldown: Wake | None = None
        self.wake: Wake | None = None
        self.upkeep: Wake | None = None
        self._next_start_us = 0.0  # by its rate, in monotonic time

    @property
    def is_origin(self) -> bool:
        return is_origin(self.name)

    @property
    def receivers(self) -> Collection[Receiver]:
        return [self.origin] if self.origin else self.subscribers

    @property
    def open(self) -> bool:
        held = self.callback.paused or self.cooldown or self.awaited_seq
        return not held and self.in_flight < self.limit and self.in_flight < self.breaker.limit

    @property
    def unused(self) -> bool:
        return not (
            self.timers
            or self.in_flight
            or self.subscribers
            or self.dead_letters
            or self.callback.registered
            or self.callback.paused
        )

    def current_listeners(self) -> Iterable[Receiver]:
        """Any other receiver that gets room has its own turn no later than the queue's."""
        if self.latest_parking != FIRST_KEY and self.timers.head() < self.latest_parking:
            self.listen_to_all()
        return self.listeners

    def listen_to_all(self) -> None:
        self.listeners = dict.fromkeys(self.receivers)
        self.latest_parking = FIRST_KEY

    def retry_policy(self, timer: Timer) -> retry.RetryPolicy:
        return timer.options.retry.over(self.callback.retry.over(retry.DEFAULT))

    def start_afresh(self) -> None:
        self.breaker = CircuitBreaker(UNANSWERED_IN_A_ROW)
        self.throttle = Throttle()
        self._next_start_us = 0.0

    def oldest_due_us(self, now_us: int) -> int | None:
        due_us = self.timers.head()[0]
        return due_us if self.timers and due_us <= now_us else None

    def room(self, monotonic_us: int) -> int:
        room = min(self.limit, self.breaker.limit) - self.in_flight
        if rate := self._rate(monotonic_us):
            if monotonic_us - self._next_start_us > _RATE_SLACK_US:
                self._next_start_us = monotonic_us
            room = min(room, 1 + int((monotonic_us - self._next_start_us) * rate // SECOND))
        return room

    def count_sent(self, count: int, monotonic_us: int) -> int:
        """Returns how long its rate makes it wait."""
        self.in_flight += count
        rate = self._rate(monotonic_us)
        if not rate:
            return 0
        self._next_start_us += count * SECOND / rate
        return max(0, math.ceil(self._next_start_us - monotonic_us))

    def _rate(self, monotonic_us: int) -> float:
        own, slowed = self.callback.rate, self.throttle.rate(monotonic_us)
        return min(own, slowed) if own and slowed else own or slowed


class Queues:
    """Whoever changes a queue or a receiver `touch`es it, and `settle` updates the ready queue."""

    def __init__(self, context: Context) -> None:
        self.by_name: dict[str, Queue] = {}
        self.share = Share(context.shared.capacity, self._wake)
        self._context = context
        self._origins: dict[str, Origin] = {}
        self._ready: DeadlineQueue[Wake] = DeadlineQueue()
        self._turn = 0
        self._touched: dict[Queue | Receiver, None] = {}
        self._awaiting: dict[Queue, None] = {}

    def get(self, name: str) -> Queue:
        """The queue of this name, touched. It exists at least until the next `settle`."""
        queue = self.by_name.get(name)
        if queue is None:
            queue = self.by_name[name] = Queue(name)
            self._context.charge(QUEUE_BYTES)
            if queue.is_origin:
                self._aim(queue, name)
        self._touched[queue] = None
        return queue

    def has_room(self, name: str) -> bool:
        return name in self.by_name or len(self.by_name) < limits.QUEUES

    def require_room(self, name: str) -> None:
        if not self.has_room(name):
            message = f"a namespace takes {limits.QUEUES:,} callbacks and webhook origins"
            raise ApiError(Code.RESOURCE_EXHAUSTED, message)

    def check_headers(self, options: TimerOptions) -> None:
        """Of a new timer. Subscribers get any text intact, but webhooks do not."""
        if options.headers:
            queue = self.by_name.get(options.queue)
            if options.webhook or (queue and queue.origin):
                limits.check_http_values(options.headers)

    def touch(self, subject: Queue | Receiver) -> None:
        self._touched[subject] = None

    def configure(self, callback: Callback) -> Queue:
        queue = self.get(callback.name)
        if callback.webhook != queue.callback.webhook or callback.rate != queue.callback.rate:
            queue.start_afresh()
            self.end_cooldown(queue)
        self._context.charge(callback.size_bytes - queue.callback.size_bytes)
        queue.callback = callback
        self._aim(queue, callback.webhook.origin if callback.webhook else None)
        # Half, so that one stuck callback leaves room for the others at its origin.
        half = max(1, self._context.shared.origin_concurrency // 2)
        queue.limit = callback.concurrency or (half if callback.webhook else NEVER)
        return queue

    def attach(self, subscriber: Receiver, name: str) -> None:
        queue = self.get(name)
        queue.subscribers[subscriber] = None
        if not queue.origin:
            queue.listeners[subscriber] = None
        queue.parked = None
        subscriber.queues[queue] = None

    def detach(self, subscriber: Receiver) -> None:
        for queue in subscriber.queues:
            del queue.subscribers[subscriber]
            queue.listeners.pop(subscriber, None)
            queue.parked = None
            self.touch(queue)
        subscriber.queues.clear()
        subscriber.parked.clear()
        subscriber.parked_keys.clear()
        self.touch(subscriber)

    def cooldown(self, subject: Queue | Receiver, duration_us: int) -> None:
        self._context.monotonic_calls.cancel(subject.cooldown)
        subject.cooldown = self._context.after(duration_us, partial(self.end_cooldown, subject))

    def record_result(self, subject: Queue | Origin, *, well: bool) -> None:
        """Takes in how a webhook attempt went."""
        if well:
            if subject.breaker.succeeded():
                self.end_cooldown(subject)
        elif cooldown_us := subject.breaker.failed(cooling_down=subject.cooldown is not None):
            self.cooldown(subject, cooldown_us)

    def honour_throttle(self, queue: Queue) -> None:
        """Makes its rest last as long as its receiver asked for."""
        monotonic_us = self._context.now.monotonic_us
        if queue.throttle.until_us > (queue.cooldown.due_us if queue.cooldown else monotonic_us):
            self.cooldown(queue, queue.throttle.until_us - monotonic_us)

    def end_cooldown(self, subject: Queue | Receiver) -> None:
        self._context.monotonic_calls.cancel(subject.cooldown)
        subject.cooldown = None
        self.touch(subject)

    def await_commit(self, queue: Queue, seq: int) -> None:
        queue.awaited_seq = seq
        self._awaiting[queue] = None

    def park(self, queue: Queue) -> None:
        """With its listeners, of which none has room."""
        key = queue.parked = queue.latest_parking = queue.timers.head()
        self._turn += 1
        for receiver in queue.listeners:
            if key < receiver.parked_keys.get(queue, LAST_KEY):
                receiver.parked_keys[queue] = key
                heappush(receiver.parked, (key, self._turn, queue))
                if len(receiver.parked) > 2 * len(receiver.parked_keys) + 16:
                    current = receiver.parked_keys
                    receiver.parked = [p for p in receiver.parked if current.get(p[2]) == p[0]]
                    heapify(receiver.parked)
        queue.listeners.clear()

    def next_due(self) -> Queue | None:
        """Pops the queue with the earliest due timer. Touch it to put it back."""
        now_us = self._context.now.wall_us
        ready = self._ready
        for _ in range(SLICE):
            self.settle()
            if ready.maintain_us <= now_us:
                ready.maintain(now_us)
            due = ready.pop_due(now_us, 1)
            if not due:
                break
            subject, due[0].subject = due[0].subject, None
            subject.wake = None
            if isinstance(subject, Queue):
                return subject
            self._unpark_one(subject)
        return None

    def rival(self) -> Key:
        """Timers below this key are ahead of those of every queue on the ready queue."""
        due_us, seq = self._ready.head()
        return due_us, (seq >> _TURN_BITS) + 1

    @property
    def wake_us(self) -> int:
        return self._ready.wake_us

    @property
    def awaiting_commit(self) -> bool:
        return bool(self._awaiting)

    def settle(self) -> None:
        if self._awaiting:
            committed_seq = self._context.log.committed_seq
            for queue in [queue for queue in self._awaiting if queue.awaited_seq <= committed_seq]:
                del self._awaiting[queue]
                queue.awaited_seq = 0
                self.touch(queue)
        while self._touched:
            subject = self._touched.popitem()[0]
            if isinstance(subject, Queue):
                self._settle_queue(subject)
            else:
                self._settle_receiver(subject)

    def maintain(self) -> Iterator[None]:
        return self._ready.maintain_all(self._context.now.wall_us)

    def clear(self) -> Iterator[None]:
        self.share.close()
        yield from self._ready.clear()
        while self.by_name:
            queue = self.by_name.popitem()[1]
            for receiver in queue.receivers:
                receiver.wake = receiver.cooldown = None
            queue.wake = queue.cooldown = queue.upkeep = None
            yield from queue.timers.clear()

    def _wake(self, origin: Origin) -> None:
        self.touch(origin)
        self._context.wake()

    def _settle_queue(self, queue: Queue) -> None:
        context = self._context
        maintain_us = queue.timers.maintain_us
        # An empty queue is kept while it is throttled, or its next timer would go out at once.
        throttled = queue.throttle.until_us > context.now.monotonic_us
        if queue.unused and maintain_us > context.now.wall_us and not throttled:
            self._retire(queue)
            return
        # Behind the chores that are due already, so that long upkeep takes turns with them.
        due_us = max(maintain_us, context.now.wall_us)
        if due_us < (queue.upkeep.due_us if queue.upkeep else NEVER):
            context.wall_calls.cancel(queue.upkeep)
            action = partial(self._tidy, queue)
            queue.upkeep = context.wall_calls.add(due_us, action, context.now.wall_us)
        if queue.open and (queue.origin or queue.subscribers):
            key = queue.timers.head()
            if key < (queue.parked or LAST_KEY):
                self._enter(queue, key)

    def _settle_receiver(self, receiver: Receiver) -> None:
        if receiver.parked and receiver.room():
            self._enter(receiver, receiver.parked[0][0])
        elif not receiver.queues:
            self._leave(receiver)
            if not receiver.in_flight and self._origins.get(receiver.name) is receiver:
                self.share.drop(self._origins.pop(receiver.name))

    def _enter(self, subject: Queue | Receiver, key: Key) -> None:
        if wake := subject.wake:
            if (wake.due_us, wake.seq >> _TURN_BITS) <= key:
                return  # a turn that comes early does no harm
            self._leave(subject)
        self._turn += 1
        seq = key[1] << _TURN_BITS | self._turn % _QUEUES_LAST
        if isinstance(subject, Queue):
            seq |= _QUEUES_LAST
        subject.wake = Wake(key[0], seq, None, subject)
        self._ready.add(subject.wake, self._context.now.wall_us)

    def _leave(self, subject: Queue | Receiver) -> None:
        if wake := subject.wake:
            self._ready.remove(wake)
            wake.subject = subject.wake = None

    def _unpark_one(self, receiver: Receiver) -> None:
        if receiver.parked and receiver.room():
            key, _, queue = heappop(receiver.parked)
            if receiver.parked_keys.get(queue) == key:
                del receiver.parked_keys[queue]
                if receiver in queue.receivers:  # a webhook may have taken its place
                    queue.listeners[receiver] = None
                queue.parked = None
                self.touch(queue)
            self.touch(receiver)

    def _tidy(self, queue: Queue) -> int:
        queue.upkeep = None
        before = queue.timers.maintain_us
        queue.timers.maintain(self._context.now.wall_us)
        self.touch(queue)
        return SLICE if queue.timers.maintain_us == before else SLICE // 16

    def _aim(self, queue: Queue, origin: str | None) -> None:
        if queue.origin:
            del queue.origin.queues[queue]
            queue.origin.parked_keys.pop(queue, None)
            self.touch(queue.origin)
        queue.origin = queue.parked = None
        if origin:
            if origin not in self._origins:
                shared = self._context.shared
                limit, standing = shared.origin_concurrency, shared.capacity.recall(origin)
                self._origins[origin] = Origin(origin, limit, self.share, standing)
            queue.origin = self._origins[origin]
            queue.origin.queues[queue] = None
        queue.listen_to_all()

    def _retire(self, queue: Queue) -> None:
        if self.by_name.get(queue.name) is queue:
            del self.by_name[queue.name]
            self._context.charge(-QUEUE_BYTES)
            self._context.wall_calls.cancel(queue.upkeep)
            self._context.monotonic_calls.cancel(queue.cooldown)
            self._leave(queue)
            self._aim(queue, None)
