"""Hands due timers to the receivers that have room, earliest deadline first."""

from collections.abc import Iterator
from heapq import heapify, heappop, heapreplace

from timerd.common.quantum import Quantum
from timerd.common.units import MILLISECOND, NEVER
from timerd.core.context import Context
from timerd.core.dispatch.in_flight import InFlight
from timerd.core.lifecycle import Lifecycle
from timerd.core.queues.queue import Queue
from timerd.core.queues.receivers import MAX_DELIVERY, Receiver, Subscriber
from timerd.core.queues.registry import Queues
from timerd.model.attempt import Attempt, Delivery
from timerd.timing.deadline_queue import FIRST_SORT_KEY, LAST_SORT_KEY

# The work of a pass is counted in timers. A queue's turn costs as much as a few.
_PASS_WORK = 2 * MAX_DELIVERY
_TURN_WORK = 8
_LARGEST_SHARE = 64
_MOST_BLOCKED = 64  # in a turn, after which a queue yields: blocking takes longer than sending
_HELD_US = 10 * MILLISECOND
# For up to this many events, the first idle receivers will do: no other can be less loaded.
_FEW = 16

Rooms = list[tuple[int, Receiver]]  # receivers, each with how many attempts it can take


class Dispatcher:
    """Serves the ready queue in short passes."""

    def __init__(
        self, context: Context, queues: Queues, lifecycle: Lifecycle, in_flight: InFlight
    ) -> None:
        self._context = context
        self._queues = queues
        self._lifecycle = lifecycle
        self._in_flight = in_flight
        self._deliveries = 0

    def dispatch(self, held_before_us: int) -> list[Delivery]:
        """One pass. Returns what to send, which counts as in flight from now on."""
        queues = self._queues
        served: dict[Receiver, None] = {}
        yielded: list[Queue] = []
        made_busy: list[Receiver] = []
        backlogged: set[Queue] = set()
        work = 0
        while work < _PASS_WORK and (queue := queues.pop_due()):
            work += _TURN_WORK
            if not queue.open:
                continue
            if not (rooms := _receivers_with_room(queue, few=queue not in backlogged)):
                queues.ready.park(queue)
                queues.mark_dirty(queue)
                continue
            if held_before_us > -NEVER and queue.head()[0] < held_before_us:
                for _, receiver in rooms:
                    queues.start_cooldown(receiver, _HELD_US)
                queues.mark_dirty(queue)
                continue
            taken, must_yield = self._serve(queue, rooms, served)
            work += taken
            if taken >= _FEW:
                backlogged.add(queue)
            if must_yield or taken == MAX_DELIVERY:
                # The other queues get their turn first. Those that share a receiver with this one
                # must wait with it, or their later timers would overtake.
                yielded.append(queue)
                for receiver in queue.candidates:
                    if not receiver.busy:
                        receiver.busy = True
                        made_busy.append(receiver)
            else:
                queues.mark_dirty(queue)
        for receiver in made_busy:
            receiver.busy = False
            queues.mark_dirty(receiver)
        for queue in yielded:
            queues.mark_dirty(queue)
        queues.webhook_share.return_grants()
        while queues.granted:
            queues.granted.pop().end_turn()
        return [delivery for receiver in served if (delivery := self._deliver(receiver))]

    def _serve(self, queue: Queue, rooms: Rooms, served: dict[Receiver, None]) -> tuple[int, bool]:
        """Assigns due timers. Returns the work that took, and whether the rest must wait a pass."""
        queues, now, timers = self._queues, self._context.now, queue.timers
        committed_seq = self._context.journal.committed_seq
        queue.parked = None
        room = min(sum([room for room, _ in rooms]), queue.room(now.monotonic_us), MAX_DELIVERY)
        # A receiver gets the timers of all its queues in one order.
        shared = [receiver for _, receiver in rooms if len(receiver.queues) > 1]
        for receiver in shared:
            if receiver.parked and not receiver.ready:  # others have freed memory, unknown to it
                queues.mark_dirty(receiver)
                queues.refresh()
        before = queues.ready.head() if shared else LAST_SORT_KEY
        due = timers.pop_due(now.wall_us, room, min(before, queue.boundary), committed_seq)
        quantum = Quantum()
        attempts = self._lifecycle.start(due, quantum) if due else []
        queue.in_flight += len(attempts)
        if wait_us := queue.rate_limiter.take(len(attempts), now.monotonic_us):
            queues.start_cooldown(queue, wait_us)
        if attempts:
            if queue.origin:
                queues.webhook_share.take(queue.origin, attempts)
            backlog = len(timers) + queue.on_disk if len(due) == MAX_DELIVERY else 0
            for receiver in _balance(attempts, rooms, backlog):
                served[receiver] = None
                queue.candidates[receiver] = queue.candidates.pop(receiver)  # to the back
        if quantum.spent:
            return MAX_DELIVERY, True
        if due or room <= 0:
            return len(due), len(due) - len(attempts) > _MOST_BLOCKED
        head = queue.head()
        if head[0] > now.wall_us or head >= before:
            return 0, False
        if head == queue.boundary:
            queues.stall(queue)
            return 0, False
        if head[1] > committed_seq:
            queues.await_commit(queue, head[1])
            return 0, False
        return 0, True

    def _deliver(self, receiver: Receiver) -> Delivery | None:
        attempts, receiver.assigned = receiver.assigned, []
        self._queues.mark_dirty(receiver)
        self._in_flight.count_bytes(receiver, attempts, 1)
        now_us = self._context.now.wall_us
        lateness_us = [now_us - a.late_since_us for a in attempts if a.late_since_us is not None]
        is_subscriber = isinstance(receiver, Subscriber)
        if is_subscriber and len(lateness_us) < len(attempts):
            attempts = self._in_flight.limit_suspects(receiver, attempts)
            if not attempts:
                return None
        lateness_us.sort()
        self._context.counters.count_attempts(receiver.kind, len(attempts), lateness_us)
        self._deliveries += 1
        receiver.served_seq = self._deliveries
        self._in_flight.add(receiver, attempts)
        return Delivery(receiver.name if is_subscriber else "", attempts)


def _receivers_with_room(queue: Queue, *, few: bool) -> Rooms:
    """The receivers that can take from a queue. With `few`, stops at `_FEW` that are idle."""
    # Full receivers come back at the key that was parked, which is too late for an earlier timer.
    if queue.last_parked != FIRST_SORT_KEY and queue.head() < queue.last_parked:
        queue.reset_candidates()
    rooms, idle = [], []
    for receiver in queue.candidates:
        if room := receiver.room():
            rooms.append((room, receiver))
            if few and not receiver.outstanding():
                idle.append((1, receiver))
                if len(idle) == _FEW:
                    return idle
    origin = queue.origin
    if origin and not (rooms or queue.in_flight) and origin in queue.candidates:
        return [(1, origin)] if origin.admits_idle_queue() else []
    return rooms


def _balance(attempts: list[Attempt], rooms: Rooms, backlog: int) -> Iterator[Receiver]:
    """Assigns each attempt to the least loaded receiver, or several under a long backlog."""
    share = len(attempts) if len(rooms) == 1 else min(max(1, backlog // len(rooms)), _LARGEST_SHARE)
    # Among equals, the one that has waited longest for an event goes first.
    loads = [(r.outstanding(), r.served_seq, n, room, r) for n, (room, r) in enumerate(rooms)]
    heapify(loads)
    start = 0
    while start < len(attempts):
        _, _, turn, room, receiver = loads[0]
        part = attempts[start : start + min(share, room)]
        start += len(part)
        receiver.assigned += part
        receiver.in_flight += len(part)
        yield receiver
        if room > len(part):
            heapreplace(loads, (receiver.outstanding(), NEVER, turn, room - len(part), receiver))
        else:
            heappop(loads)
