"""A lane for each callback and each webhook origin, and the agenda of which to serve next.

A due timer stays in its lane until a receiver has room. A lane that none has room for is parked
with its receivers and leaves the agenda, so it costs the other lanes nothing.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from heapq import heapify, heappop, heappush

from timerd.common import limits
from timerd.common.errors import Code, Refusal
from timerd.common.units import MILLISECOND, NEVER, SECOND
from timerd.core.context import Context
from timerd.core.dispatch.capacity import Share
from timerd.core.dispatch.circuit_breaker import UNANSWERED_IN_A_ROW, Health
from timerd.core.dispatch.receivers import Key, Origin, Receiver
from timerd.core.dispatch.throttle import Throttle
from timerd.core.journal.records import Callback
from timerd.model import retry
from timerd.model.timer import Spec, Timer
from timerd.timing.deadline_queue import FIRST_KEY, LAST_KEY, SLICE, Deadlines
from timerd.timing.deferred import Wake

LANE_BYTES = 1500
# On the agenda, a lane stands under the key of its first timer. A counter in the low bits keeps
# apart the entries that the same key gives at different times.
_TURN_BITS = 32
# Under one key receivers go first, so that all that have room are listening at the lane's turn.
_LANES_LAST = 1 << (_TURN_BITS - 1)
# A rate allows this much of a burst, so that a late wake-up does not slow it.
_RATE_SLACK_US = 10 * MILLISECOND


def is_origin(lane: str) -> bool:
    return "://" in lane


class Lane:
    def __init__(self, name: str) -> None:
        self.name = name
        self.queue: Deadlines[Timer] = Deadlines()
        self.callback = Callback(name)
        self.subscribers: dict[Receiver, None] = {}
        self.origin: Origin | None = None
        # The receivers that it is not parked with. Those that it served last come last.
        self.listeners: dict[Receiver, None] = {}
        self.latest_parking = FIRST_KEY
        self.limit = NEVER
        self.health = Health(UNANSWERED_IN_A_ROW)
        self.throttle = Throttle()
        self.out = 0
        self.dead_letters = 0
        self.awaited_seq = 0  # it sends nothing until this is stored
        self.parked: Key | None = None
        self.rest: Wake | None = None
        self.wake: Wake | None = None
        self.upkeep: Wake | None = None
        self._next_start_us = 0.0  # by its rate, in steady time

    @property
    def is_origin(self) -> bool:
        return is_origin(self.name)

    @property
    def receivers(self) -> Collection[Receiver]:
        return [self.origin] if self.origin else self.subscribers

    @property
    def open(self) -> bool:
        held = self.callback.paused or self.rest or self.awaited_seq
        return not held and self.out < self.limit and self.out < self.health.limit

    @property
    def unused(self) -> bool:
        return not (
            self.queue
            or self.out
            or self.subscribers
            or self.dead_letters
            or self.callback.registered
            or self.callback.paused
        )

    def current_listeners(self) -> Iterable[Receiver]:
        """Any other receiver that gets room has its own turn no later than the lane's."""
        if self.latest_parking != FIRST_KEY and self.queue.head() < self.latest_parking:
            self.listen_to_all()
        return self.listeners

    def listen_to_all(self) -> None:
        self.listeners = dict.fromkeys(self.receivers)
        self.latest_parking = FIRST_KEY

    def retry_policy(self, timer: Timer) -> retry.RetryPolicy:
        return timer.spec.retry.over(self.callback.retry.over(retry.DEFAULT))

    def start_afresh(self) -> None:
        self.health = Health(UNANSWERED_IN_A_ROW)
        self.throttle = Throttle()
        self._next_start_us = 0.0

    def oldest_due_us(self, now_us: int) -> int | None:
        due_us = self.queue.head()[0]
        return due_us if self.queue and due_us <= now_us else None

    def room(self, steady_us: int) -> int:
        room = min(self.limit, self.health.limit) - self.out
        if rate := self._rate(steady_us):
            if steady_us - self._next_start_us > _RATE_SLACK_US:
                self._next_start_us = steady_us
            room = min(room, 1 + int((steady_us - self._next_start_us) * rate // SECOND))
        return room

    def count_sent(self, count: int, steady_us: int) -> int:
        """Returns how long its rate makes it wait."""
        self.out += count
        rate = self._rate(steady_us)
        if not rate:
            return 0
        self._next_start_us += count * SECOND / rate
        return max(0, math.ceil(self._next_start_us - steady_us))

    def _rate(self, steady_us: int) -> float:
        own, slowed = self.callback.rate, self.throttle.rate(steady_us)
        return min(own, slowed) if own and slowed else own or slowed


class Lanes:
    """Whoever changes a lane or a receiver `touch`es it, and `settle` updates the agenda."""

    def __init__(self, context: Context) -> None:
        self.by_name: dict[str, Lane] = {}
        self.share = Share(context.commons.capacity, self._wake)
        self._context = context
        self._origins: dict[str, Origin] = {}
        self._agenda: Deadlines[Wake] = Deadlines()
        self._turn = 0
        self._touched: dict[Lane | Receiver, None] = {}
        self._awaiting: dict[Lane, None] = {}

    def get(self, name: str) -> Lane:
        """The lane of this name, touched. It exists at least until the next `settle`."""
        lane = self.by_name.get(name)
        if lane is None:
            lane = self.by_name[name] = Lane(name)
            self._context.charge(LANE_BYTES)
            if lane.is_origin:
                self._aim(lane, name)
        self._touched[lane] = None
        return lane

    def has_room(self, name: str) -> bool:
        return name in self.by_name or len(self.by_name) < limits.LANES

    def require_room(self, name: str) -> None:
        if not self.has_room(name):
            message = f"a namespace takes {limits.LANES:,} callbacks and webhook origins"
            raise Refusal(Code.RESOURCE_EXHAUSTED, message)

    def check_headers(self, spec: Spec) -> None:
        """Of a new timer. Subscribers get any text intact, but webhooks do not."""
        if spec.headers:
            lane = self.by_name.get(spec.lane)
            if spec.webhook or (lane and lane.origin):
                limits.check_http_values(spec.headers)

    def touch(self, subject: Lane | Receiver) -> None:
        self._touched[subject] = None

    def configure(self, callback: Callback) -> Lane:
        lane = self.get(callback.name)
        if callback.webhook != lane.callback.webhook or callback.rate != lane.callback.rate:
            lane.start_afresh()
            self.end_rest(lane)
        self._context.charge(callback.weight - lane.callback.weight)
        lane.callback = callback
        self._aim(lane, callback.webhook.origin if callback.webhook else None)
        # Half, so that one stuck callback leaves room for the others at its origin.
        half = max(1, self._context.commons.origin_concurrency // 2)
        lane.limit = callback.concurrency or (half if callback.webhook else NEVER)
        return lane

    def attach(self, subscriber: Receiver, name: str) -> None:
        lane = self.get(name)
        lane.subscribers[subscriber] = None
        if not lane.origin:
            lane.listeners[subscriber] = None
        lane.parked = None
        subscriber.lanes[lane] = None

    def detach(self, subscriber: Receiver) -> None:
        for lane in subscriber.lanes:
            del lane.subscribers[subscriber]
            lane.listeners.pop(subscriber, None)
            lane.parked = None
            self.touch(lane)
        subscriber.lanes.clear()
        subscriber.parked.clear()
        subscriber.parked_keys.clear()
        self.touch(subscriber)

    def rest(self, subject: Lane | Receiver, duration_us: int) -> None:
        self._context.steady_chores.cancel(subject.rest)
        subject.rest = self._context.after(duration_us, partial(self.end_rest, subject))

    def judge(self, subject: Lane | Origin, *, well: bool) -> None:
        """Takes in how a webhook attempt went."""
        if well:
            if subject.health.succeeded():
                self.end_rest(subject)
        elif rest_us := subject.health.failed(resting=subject.rest is not None):
            self.rest(subject, rest_us)

    def honour_throttle(self, lane: Lane) -> None:
        """Makes its rest last as long as its receiver asked for."""
        steady_us = self._context.now.steady_us
        if lane.throttle.until_us > (lane.rest.due_us if lane.rest else steady_us):
            self.rest(lane, lane.throttle.until_us - steady_us)

    def end_rest(self, subject: Lane | Receiver) -> None:
        self._context.steady_chores.cancel(subject.rest)
        subject.rest = None
        self.touch(subject)

    def await_commit(self, lane: Lane, seq: int) -> None:
        lane.awaited_seq = seq
        self._awaiting[lane] = None

    def park(self, lane: Lane) -> None:
        """With its listeners, of which none has room."""
        key = lane.parked = lane.latest_parking = lane.queue.head()
        self._turn += 1
        for receiver in lane.listeners:
            if key < receiver.parked_keys.get(lane, LAST_KEY):
                receiver.parked_keys[lane] = key
                heappush(receiver.parked, (key, self._turn, lane))
                if len(receiver.parked) > 2 * len(receiver.parked_keys) + 16:
                    current = receiver.parked_keys
                    receiver.parked = [p for p in receiver.parked if current.get(p[2]) == p[0]]
                    heapify(receiver.parked)
        lane.listeners.clear()

    def next_due(self) -> Lane | None:
        """Takes the lane with the earliest due timer off the agenda. Touch it to put it back."""
        now_us = self._context.now.wall_us
        agenda = self._agenda
        for _ in range(SLICE):
            self.settle()
            if agenda.tidy_us <= now_us:
                agenda.tidy(now_us)
            due = agenda.pop_due(now_us, 1)
            if not due:
                break
            subject, due[0].subject = due[0].subject, None
            subject.wake = None
            if isinstance(subject, Lane):
                return subject
            self._unpark_one(subject)
        return None

    def rival(self) -> Key:
        """Timers below this key are ahead of those of every lane on the agenda."""
        due_us, seq = self._agenda.head()
        return due_us, (seq >> _TURN_BITS) + 1

    @property
    def wake_us(self) -> int:
        return self._agenda.wake_us

    @property
    def awaiting_commit(self) -> bool:
        return bool(self._awaiting)

    def settle(self) -> None:
        if self._awaiting:
            stored_seq = self._context.log.stored_seq
            for lane in [lane for lane in self._awaiting if lane.awaited_seq <= stored_seq]:
                del self._awaiting[lane]
                lane.awaited_seq = 0
                self.touch(lane)
        while self._touched:
            subject = self._touched.popitem()[0]
            if isinstance(subject, Lane):
                self._settle_lane(subject)
            else:
                self._settle_receiver(subject)

    def tidy(self) -> Iterator[None]:
        return self._agenda.tidy_all(self._context.now.wall_us)

    def clear(self) -> Iterator[None]:
        self.share.close()
        yield from self._agenda.clear()
        while self.by_name:
            lane = self.by_name.popitem()[1]
            for receiver in lane.receivers:
                receiver.wake = receiver.rest = None
            lane.wake = lane.rest = lane.upkeep = None
            yield from lane.queue.clear()

    def _wake(self, origin: Origin) -> None:
        self.touch(origin)
        self._context.wake()

    def _settle_lane(self, lane: Lane) -> None:
        context = self._context
        tidy_us = lane.queue.tidy_us
        # An empty lane is kept while it is throttled, or its next timer would go out at once.
        throttled = lane.throttle.until_us > context.now.steady_us
        if lane.unused and tidy_us > context.now.wall_us and not throttled:
            self._retire(lane)
            return
        # Behind the chores that are due already, so that long upkeep takes turns with them.
        due_us = max(tidy_us, context.now.wall_us)
        if due_us < (lane.upkeep.due_us if lane.upkeep else NEVER):
            context.wall_chores.cancel(lane.upkeep)
            chore = partial(self._tidy, lane)
            lane.upkeep = context.wall_chores.add(due_us, chore, context.now.wall_us)
        if lane.open and (lane.origin or lane.subscribers):
            key = lane.queue.head()
            if key < (lane.parked or LAST_KEY):
                self._enter(lane, key)

    def _settle_receiver(self, receiver: Receiver) -> None:
        if receiver.parked and receiver.room():
            self._enter(receiver, receiver.parked[0][0])
        elif not receiver.lanes:
            self._leave(receiver)
            if not receiver.out and self._origins.get(receiver.name) is receiver:
                self.share.drop(self._origins.pop(receiver.name))

    def _enter(self, subject: Lane | Receiver, key: Key) -> None:
        if wake := subject.wake:
            if (wake.due_us, wake.seq >> _TURN_BITS) <= key:
                return  # a turn that comes early does no harm
            self._leave(subject)
        self._turn += 1
        seq = key[1] << _TURN_BITS | self._turn % _LANES_LAST
        if isinstance(subject, Lane):
            seq |= _LANES_LAST
        subject.wake = Wake(key[0], seq, None, subject)
        self._agenda.add(subject.wake, self._context.now.wall_us)

    def _leave(self, subject: Lane | Receiver) -> None:
        if wake := subject.wake:
            self._agenda.remove(wake)
            wake.subject = subject.wake = None

    def _unpark_one(self, receiver: Receiver) -> None:
        if receiver.parked and receiver.room():
            key, _, lane = heappop(receiver.parked)
            if receiver.parked_keys.get(lane) == key:
                del receiver.parked_keys[lane]
                if receiver in lane.receivers:  # a webhook may have taken its place
                    lane.listeners[receiver] = None
                lane.parked = None
                self.touch(lane)
            self.touch(receiver)

    def _tidy(self, lane: Lane) -> int:
        lane.upkeep = None
        before = lane.queue.tidy_us
        lane.queue.tidy(self._context.now.wall_us)
        self.touch(lane)
        return SLICE if lane.queue.tidy_us == before else SLICE // 16

    def _aim(self, lane: Lane, origin: str | None) -> None:
        if lane.origin:
            del lane.origin.lanes[lane]
            lane.origin.parked_keys.pop(lane, None)
            self.touch(lane.origin)
        lane.origin = lane.parked = None
        if origin:
            if origin not in self._origins:
                commons = self._context.commons
                limit, standing = commons.origin_concurrency, commons.capacity.recall(origin)
                self._origins[origin] = Origin(origin, limit, self.share, standing)
            lane.origin = self._origins[origin]
            lane.origin.lanes[lane] = None
        lane.listen_to_all()

    def _retire(self, lane: Lane) -> None:
        if self.by_name.get(lane.name) is lane:
            del self.by_name[lane.name]
            self._context.charge(-LANE_BYTES)
            self._context.wall_chores.cancel(lane.upkeep)
            self._context.steady_chores.cancel(lane.rest)
            self._leave(lane)
            self._aim(lane, None)
