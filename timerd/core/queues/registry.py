"""All the queues of a namespace. Makes and drops them, and keeps the ready queue up to date."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from timerd.common import limits
from timerd.common.errors import ApiError, Code
from timerd.common.units import NEVER, NO_LIMIT, SECOND
from timerd.core.context import Context
from timerd.core.queues.circuit_breaker import UNANSWERED_IN_A_ROW, CircuitBreaker
from timerd.core.queues.queue import LOAD_AHEAD_US, Queue
from timerd.core.queues.rate_limiter import RateLimiter
from timerd.core.queues.ready_queue import ReadyQueue
from timerd.core.queues.receivers import Origin, Receiver, WideSubscriber
from timerd.core.webhook_capacity import NamespaceShare
from timerd.model.callback import Callback, is_origin
from timerd.model.options import TimerOptions
from timerd.timing.deadline_queue import LAST_SORT_KEY, SLICE

QUEUE_BYTES = 1500
AFTER_DAMAGE_US = 10 * SECOND
_MOST_COUNTED = 64  # queues


class Queues:
    """Queues by name, and the origins that they send to.

    A queue or receiver that has changed is dirty, and `refresh` then puts it where it belongs on
    the ready queue. `get` marks the queue that it returns, so its caller is free to change that.
    """

    def __init__(self, context: Context, wake: Callable[[], None]) -> None:
        self.by_name: dict[str, Queue] = {}
        self.ready = ReadyQueue()
        self.webhook_share = NamespaceShare(context.shared.webhook_capacity, self._got_room)
        # Those that await a load: because receivers wait for them, or ahead of need.
        self.stalled: dict[Queue, None] = {}
        self.to_load: dict[Queue, None] = {}
        self.granted: list[WideSubscriber] = []  # that have room until the next pass ends
        self._wide: dict[WideSubscriber, None] = {}
        self._with_wide: set[Queue] = set()  # those that the wide subscribers have joined
        self._postponed: set[Queue] = set()
        self._context = context
        self._wake = wake
        self._origins: dict[str, Origin] = {}
        self._dirty: dict[Queue | Receiver, None] = {}
        self._awaiting_commit: dict[Queue, None] = {}

    def get(self, name: str) -> Queue:
        """The queue of this name. It exists at least until the next `refresh`."""
        queue = self.by_name.get(name)
        if queue is None:
            queue = self.by_name[name] = Queue(name)
            self._context.charge(QUEUE_BYTES)
            if is_origin(name):
                self._set_origin(queue, name)
        self._dirty[queue] = None
        return queue

    def reserve(self, name: str) -> Queue:
        """Like `get`, but refuses a new queue past the limit."""
        if name not in self.by_name and len(self.by_name) >= limits.QUEUES:
            message = f"a namespace takes {limits.QUEUES:,} callbacks and webhook origins"
            raise ApiError(Code.RESOURCE_EXHAUSTED, message)
        return self.get(name)

    def callback(self, name: str) -> Callback:
        queue = self.by_name.get(name)
        return queue.callback if queue else Callback(name)

    def check_headers(self, options: TimerOptions) -> None:
        """Refuses those of a new timer that a webhook would garble. Subscribers get any text."""
        if options.headers:
            queue = self.by_name.get(options.queue)
            if options.webhook or (queue and queue.origin):
                limits.check_http_values(options.headers)

    def mark_dirty(self, subject: Queue | Receiver) -> None:
        self._dirty[subject] = None

    def configure(self, callback: Callback) -> Queue:
        queue = self.get(callback.name)
        if callback.webhook != queue.callback.webhook or callback.rate != queue.callback.rate:
            queue.breaker = CircuitBreaker(UNANSWERED_IN_A_ROW)
            queue.rate_limiter = RateLimiter(callback.rate)
            self.end_cooldown(queue)
        self._context.charge(callback.size_bytes - queue.callback.size_bytes)
        queue.callback = callback
        self._set_origin(queue, callback.webhook.origin if callback.webhook else None)
        # Half, so that one stuck callback leaves room for the others at its origin.
        half = max(1, self._context.shared.origin_concurrency // 2)
        queue.limit = callback.concurrency or (half if callback.webhook else NO_LIMIT)
        return queue

    def add_subscriber(self, subscriber: Receiver, name: str) -> None:
        queue = self.get(name)
        queue.subscribers[subscriber] = subscriber.queues[name] = queue.parked = None
        if not queue.origin:
            queue.candidates[subscriber] = None
        if queue.stalled:
            self.stall(queue)

    def add_wide(self, subscriber: WideSubscriber) -> None:
        """Adds one that joins a queue only while that has timers, so it keeps none in use."""
        self._wide[subscriber] = None
        fewer, more = sorted((subscriber.callbacks, self.by_name), key=len)
        for name in [name for name in fewer if name in more]:
            self._with_wide.discard(self.get(name))
            self._wake()

    def on_grant(self, subscriber: WideSubscriber) -> int:
        """Plans a pass for one that is granted room. Returns the most that it could be sent."""
        self.granted.append(subscriber)
        self._got_room(subscriber)
        queues = map(self.by_name.__getitem__, islice(subscriber.queues, _MOST_COUNTED))
        count = sum([len(queue.timers) + queue.on_disk for queue in queues])
        return max(1, count) if len(subscriber.queues) <= _MOST_COUNTED else NO_LIMIT

    def remove_subscriber(self, subscriber: Receiver) -> None:
        for name in list(subscriber.queues):
            self._leave(subscriber, self.get(name))
        if isinstance(subscriber, WideSubscriber):
            del self._wide[subscriber]
        subscriber.parked.clear()
        self.mark_dirty(subscriber)

    def start_cooldown(self, subject: Queue | Receiver, duration_us: int) -> None:
        """Lets a queue send nothing, or a receiver take nothing, for this long."""
        context = self._context
        context.monotonic_calls.cancel(subject.cooldown)
        subject.cooldown = context.call_later(duration_us, partial(self.end_cooldown, subject))

    def end_cooldown(self, subject: Queue | Receiver) -> None:
        self._context.monotonic_calls.cancel(subject.cooldown)
        subject.cooldown = None
        self.mark_dirty(subject)

    def await_commit(self, queue: Queue, seq: int) -> None:
        """Lets it send nothing until this number is committed."""
        queue.awaited_seq = seq
        self._awaiting_commit[queue] = None

    @property
    def awaiting_commit(self) -> bool:
        return bool(self._awaiting_commit)

    def stall(self, queue: Queue) -> None:
        """Holds it and its receivers until its next load, or their other queues would overtake."""
        queue.stalled = True
        self.stalled[queue] = None
        for receiver in queue.receivers:
            receiver.stalled.add(queue.name)

    def next_load(self) -> Queue:
        """The queue to load next. It goes to the back, so a failing load holds up no other."""
        waiting = self.stalled or self.to_load
        queue = next(iter(waiting))
        waiting[queue] = waiting.pop(queue)
        return queue

    def end_load(self, queue: Queue) -> None:
        self.to_load.pop(queue, None)
        if queue.stalled:
            queue.stalled = False
            del self.stalled[queue]
            for receiver in (*queue.subscribers, *queue.receivers):
                receiver.stalled.discard(queue.name)
                self.mark_dirty(receiver)
        self.mark_dirty(queue)

    def postpone_load(self, queue: Queue) -> None:
        """For a load that has met damage. Its receivers and the other queues go on meanwhile."""
        stalled = queue.stalled
        self.end_load(queue)
        queue.stalled = stalled
        if queue not in self._postponed:
            self._postponed.add(queue)
            self._context.call_later(AFTER_DAMAGE_US, partial(self._retry_load, queue))

    def next_due_us(self) -> int:
        """No event can leave before this time, as things stand."""
        self.refresh()
        return self.ready.head()[0]

    def pop_due(self) -> Queue | None:
        """The queue with the earliest due timer. Mark it dirty to put it back."""
        for _ in range(SLICE):
            self.refresh()
            subject = self.ready.pop_due(self._context.now.wall_us)
            if subject is None or isinstance(subject, Queue):
                return subject
            if subject.parked and subject.room():
                if name := self.ready.unpark(subject):
                    queue = self.get(name)
                    queue.parked = None
                    if subject in queue.receivers:  # a webhook may have taken its place
                        queue.candidates[subject] = None
                self.mark_dirty(subject)
        return None

    def refresh(self) -> None:
        if self._awaiting_commit:
            committed_seq = self._context.journal.committed_seq
            for queue in [q for q in self._awaiting_commit if q.awaited_seq <= committed_seq]:
                del self._awaiting_commit[queue]
                queue.awaited_seq = 0
                self.mark_dirty(queue)
        while self._dirty:
            subject = self._dirty.popitem()[0]
            if isinstance(subject, Queue):
                self._refresh_queue(subject)
            else:
                self._refresh_receiver(subject)

    def clear(self) -> Iterator[None]:
        self.webhook_share.close()
        yield from self.ready.clear()
        while self.by_name:
            queue = self.by_name.popitem()[1]
            for receiver in queue.receivers:
                receiver.ready = receiver.cooldown = None
            queue.ready = queue.cooldown = queue.maintenance = None
            yield from queue.timers.clear()

    def _retry_load(self, queue: Queue) -> None:
        self._postponed.remove(queue)
        (self.stall if queue.stalled else self.mark_dirty)(queue)

    def _got_room(self, receiver: Receiver) -> None:
        self.mark_dirty(receiver)
        self._wake()

    def _leave(self, subscriber: Receiver, queue: Queue) -> None:
        del queue.subscribers[subscriber], subscriber.queues[queue.name]
        queue.candidates.pop(subscriber, None)
        queue.parked = None
        subscriber.parked_keys.pop(queue.name, None)

    def _update_wide(self, queue: Queue) -> None:
        wanted = queue.timers or queue.in_flight or queue.on_disk or queue.blocked or queue.stalled
        if not wanted:
            self._with_wide.discard(queue)
            for subscriber in self._wide:
                if subscriber in queue.subscribers:
                    self._leave(subscriber, queue)
        elif queue not in self._with_wide:
            self._with_wide.add(queue)
            for subscriber in self._wide:
                if queue.name in subscriber.callbacks and subscriber not in queue.subscribers:
                    self.add_subscriber(subscriber, queue.name)

    def _refresh_queue(self, queue: Queue) -> None:
        context, now = self._context, self._context.now
        if self._wide or self._with_wide:
            self._update_wide(queue)
        maintain_us = queue.timers.maintain_us
        # An empty queue is kept while it is throttled, or its next timer would be sent at once.
        throttled = queue.rate_limiter.paused_until_us > now.monotonic_us
        if queue.unused and maintain_us > now.wall_us and not throttled:
            self._drop(queue)
            return
        if queue.on_disk:
            maintain_us = min(maintain_us, self._plan_load(queue))
        # Behind the calls that are due already, so that long maintenance takes turns with them.
        due_us = max(maintain_us, now.wall_us)
        if due_us < (queue.maintenance.due_us if queue.maintenance else NEVER):
            context.wall_calls.cancel(queue.maintenance)
            maintain = partial(self._maintain, queue)
            queue.maintenance = context.wall_calls.add(due_us, maintain, now.wall_us)
        if queue.open and (queue.origin or queue.subscribers):
            key = queue.head()
            if key < (queue.parked or LAST_SORT_KEY):
                self.ready.add(queue, key, now.wall_us)

    def _plan_load(self, queue: Queue) -> int:
        """Asks for a load if one is needed. Returns when time alone would make one needed."""
        load_us = queue.boundary[0] - LOAD_AHEAD_US
        if load_us > self._context.now.wall_us:
            return load_us
        # One that cannot send needs only its first timer.
        reached = queue.timers.head() >= (queue.last_load if queue.can_drain else queue.boundary)
        if reached and not (self._context.shared.budget.is_short or queue in self._postponed):
            self.to_load[queue] = None
        return NEVER

    def _refresh_receiver(self, receiver: Receiver) -> None:
        if receiver.parked and receiver.room():
            self.ready.add(receiver, receiver.parked[0][0], self._context.now.wall_us)
        elif not receiver.queues:
            self.ready.remove(receiver)
            if not receiver.in_flight and self._origins.get(receiver.name) is receiver:
                self.webhook_share.drop(self._origins.pop(receiver.name))

    def _maintain(self, queue: Queue) -> int:
        queue.maintenance = None
        before = queue.timers.maintain_us
        queue.timers.maintain(self._context.now.wall_us)
        self.mark_dirty(queue)
        return SLICE if queue.timers.maintain_us == before else SLICE // 16

    def _set_origin(self, queue: Queue, name: str | None) -> None:
        if queue.origin:
            del queue.origin.queues[queue.name]
            queue.origin.parked_keys.pop(queue.name, None)
            queue.origin.stalled.discard(queue.name)
            self.mark_dirty(queue.origin)
        queue.origin = queue.parked = None
        if name:
            if name not in self._origins:
                shared = self._context.shared
                limit, known = shared.origin_concurrency, shared.webhook_capacity.recall(name)
                self._origins[name] = Origin(name, limit, self.webhook_share, known)
            queue.origin = self._origins[name]
            queue.origin.queues[queue.name] = None
        queue.reset_candidates()

    def _drop(self, queue: Queue) -> None:
        if self.by_name.get(queue.name) is queue:
            del self.by_name[queue.name]
            self._context.charge(-QUEUE_BYTES)
            self._context.wall_calls.cancel(queue.maintenance)
            self._context.monotonic_calls.cancel(queue.cooldown)
            self.ready.remove(queue)
            self._set_origin(queue, None)
