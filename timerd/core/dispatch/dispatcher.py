"""One pass over the agenda: who gets which of the due timers."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heapreplace

from timerd.common.units import NEVER
from timerd.core.context import Context
from timerd.core.dispatch.queues import Lane, Lanes
from timerd.core.dispatch.receivers import SHIPMENT_SIZE, Receiver
from timerd.model.timer import Timer
from timerd.timing.deadline_queue import LAST_KEY

_PASS_WORK = 2 * SHIPMENT_SIZE  # in timers
_TURN_WORK = 8
_LARGEST_SHARE = 64
# None is less loaded than an idle receiver, so a few events need no look at all the others.
_FEW = 16

# Turns timers that were taken from a lane into those to send.
Admit = Callable[[Lane, list[Timer]], list[Timer]]


def dispatch(context: Context, lanes: Lanes, admit: Admit) -> list[Receiver]:
    """Fills outboxes, earliest deadline first, and returns the receivers that got something."""
    served: dict[Receiver, None] = {}
    set_aside: list[Lane] = []
    held: list[Receiver] = []
    crowded: set[Lane] = set()
    work = 0
    while work < _PASS_WORK and (lane := lanes.next_due()):
        work += _TURN_WORK
        if not lane.open:
            continue
        takers = _takers(lane.current_listeners(), few=lane not in crowded)
        if not takers:
            origin = lane.origin
            if origin and not lane.out and origin in lane.listeners and origin.admits_idle_lane():
                takers = [(1, origin)]
            else:
                lanes.park(lane)
                lanes.touch(lane)
                continue
        taken, stuck = _serve(context, lanes, lane, takers, admit, served)
        work += taken
        if taken >= _FEW:
            crowded.add(lane)
        if stuck or taken == SHIPMENT_SIZE:
            # The other lanes get their turn first. Those that share a receiver with this one
            # must wait with it, or their later timers would overtake.
            set_aside.append(lane)
            for receiver in lane.listeners:
                if not receiver.busy:
                    receiver.busy = True
                    held.append(receiver)
        else:
            lanes.touch(lane)
    for receiver in held:
        receiver.busy = False
        lanes.touch(receiver)
    for lane in set_aside:
        lanes.touch(lane)
    lanes.share.return_grants()
    return list(served)


def _takers(receivers: Iterable[Receiver], *, few: bool) -> list[tuple[int, Receiver]]:
    """Each with its room."""
    takers, idle = [], []
    for receiver in receivers:
        if room := receiver.room():
            takers.append((room, receiver))
            if few and not receiver.out:
                idle.append((1, receiver))
                if len(idle) == _FEW:
                    return idle
    return takers


def _serve(
    context: Context,
    lanes: Lanes,
    lane: Lane,
    takers: list[tuple[int, Receiver]],
    admit: Admit,
    served: dict[Receiver, None],
) -> tuple[int, bool]:
    """Returns how many timers it took, and whether the lane needs upkeep before it can go on."""
    now, queue, stored_seq = context.now, lane.queue, context.log.stored_seq
    lane.parked = None
    room = min(sum(room for room, _ in takers), lane.room(now.steady_us), SHIPMENT_SIZE)
    in_company = any(len(receiver.lanes) > 1 for _, receiver in takers)
    before = lanes.rival() if in_company else LAST_KEY
    due = queue.pop_due(now.wall_us, room, before, stored_seq)
    timers = admit(lane, due) if due else due
    if rest_us := lane.count_sent(len(timers), now.steady_us):
        lanes.rest(lane, rest_us)
    if timers:
        if lane.origin:
            lanes.share.take(lane.origin, timers)
        backlog = len(queue) if len(due) == SHIPMENT_SIZE else 0
        for receiver in _share(timers, takers, backlog):
            served[receiver] = None
            lane.listeners[receiver] = lane.listeners.pop(receiver)  # to the back
    if due or room <= 0:
        return len(due), False
    head = queue.head()
    if head[0] > now.wall_us or head >= before:
        return 0, False
    if head[1] > stored_seq:
        lanes.await_commit(lane, head[1])
        return 0, False
    return 0, True


def _share(
    timers: list[Timer], takers: list[tuple[int, Receiver]], backlog: int
) -> Iterator[Receiver]:
    """The least loaded gets the next; under a long backlog the next few, as messages are dear."""
    alone = len(takers) == 1
    share = len(timers) if alone else min(max(1, backlog // len(takers)), _LARGEST_SHARE)
    # Among equals, the one that has waited longest for an event goes first.
    loads = [(r.out, r.served_seq, turn, room, r) for turn, (room, r) in enumerate(takers)]
    heapify(loads)
    start = 0
    while start < len(timers):
        _, _, turn, room, receiver = loads[0]
        part = timers[start : start + min(share, room)]
        start += len(part)
        receiver.outbox += part
        receiver.out += len(part)
        yield receiver
        if room > len(part):
            heapreplace(loads, (receiver.out, NEVER, turn, room - len(part), receiver))
        else:
            heappop(loads)
