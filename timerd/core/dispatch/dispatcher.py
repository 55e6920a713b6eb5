"""One pass over the ready queue: who gets which of the due timers."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heapreplace

from timerd.common.units import NEVER
from timerd.core.context import Context
from timerd.core.dispatch.queues import Queue, Queues
from timerd.core.dispatch.receivers import SHIPMENT_SIZE, Receiver
from timerd.model.timer import Timer
from timerd.timing.deadline_queue import LAST_KEY

_PASS_WORK = 2 * SHIPMENT_SIZE  # in timers
_TURN_WORK = 8
_LARGEST_SHARE = 64
# None is less loaded than an idle receiver, so a few events need no look at all the others.
_FEW = 16

# Turns timers that were taken from a queue into those to send.
Admit = Callable[[Queue, list[Timer]], list[Timer]]


def dispatch(context: Context, queues: Queues, admit: Admit) -> list[Receiver]:
    """Fills outboxes, earliest deadline first, and returns the receivers that got something."""
    served: dict[Receiver, None] = {}
    set_aside: list[Queue] = []
    held: list[Receiver] = []
    crowded: set[Queue] = set()
    work = 0
    while work < _PASS_WORK and (queue := queues.next_due()):
        work += _TURN_WORK
        if not queue.open:
            continue
        takers = _takers(queue.current_listeners(), few=queue not in crowded)
        if not takers:
            origin = queue.origin
            if (
                origin
                and not queue.in_flight
                and origin in queue.listeners
                and origin.admits_idle_queue()
            ):
                takers = [(1, origin)]
            else:
                queues.park(queue)
                queues.touch(queue)
                continue
        taken, stuck = _serve(context, queues, queue, takers, admit, served)
        work += taken
        if taken >= _FEW:
            crowded.add(queue)
        if stuck or taken == SHIPMENT_SIZE:
            # The other queues get their turn first. Those that share a receiver with this one
            # must wait with it, or their later timers would overtake.
            set_aside.append(queue)
            for receiver in queue.listeners:
                if not receiver.busy:
                    receiver.busy = True
                    held.append(receiver)
        else:
            queues.touch(queue)
    for receiver in held:
        receiver.busy = False
        queues.touch(receiver)
    for queue in set_aside:
        queues.touch(queue)
    queues.share.return_grants()
    return list(served)


def _takers(receivers: Iterable[Receiver], *, few: bool) -> list[tuple[int, Receiver]]:
    """Each with its room."""
    takers, idle = [], []
    for receiver in receivers:
        if room := receiver.room():
            takers.append((room, receiver))
            if few and not receiver.in_flight:
                idle.append((1, receiver))
                if len(idle) == _FEW:
                    return idle
    return takers


def _serve(
    context: Context,
    queues: Queues,
    queue: Queue,
    takers: list[tuple[int, Receiver]],
    admit: Admit,
    served: dict[Receiver, None],
) -> tuple[int, bool]:
    """Returns how many timers it took, and whether the queue needs upkeep before it can go on."""
    now, waiting, committed_seq = context.now, queue.timers, context.log.committed_seq
    queue.parked = None
    room = min(sum(room for room, _ in takers), queue.room(now.monotonic_us), SHIPMENT_SIZE)
    in_company = any(len(receiver.queues) > 1 for _, receiver in takers)
    before = queues.rival() if in_company else LAST_KEY
    due = waiting.pop_due(now.wall_us, room, before, committed_seq)
    timers = admit(queue, due) if due else due
    if cooldown_us := queue.count_sent(len(timers), now.monotonic_us):
        queues.cooldown(queue, cooldown_us)
    if timers:
        if queue.origin:
            queues.share.take(queue.origin, timers)
        backlog = len(waiting) if len(due) == SHIPMENT_SIZE else 0
        for receiver in _share(timers, takers, backlog):
            served[receiver] = None
            queue.listeners[receiver] = queue.listeners.pop(receiver)  # to the back
    if due or room <= 0:
        return len(due), False
    head = waiting.head()
    if head[0] > now.wall_us or head >= before:
        return 0, False
    if head[1] > committed_seq:
        queues.await_commit(queue, head[1])
        return 0, False
    return 0, True


def _share(
    timers: list[Timer], takers: list[tuple[int, Receiver]], backlog: int
) -> Iterator[Receiver]:
    """The least loaded gets the next; under a long backlog the next few, as messages are dear."""
    alone = len(takers) == 1
    share = len(timers) if alone else min(max(1, backlog // len(takers)), _LARGEST_SHARE)
    # Among equals, the one that has waited longest for an event goes first.
    loads = [(r.in_flight, r.served_seq, turn, room, r) for turn, (room, r) in enumerate(takers)]
    heapify(loads)
    start = 0
    while start < len(timers):
        _, _, turn, room, receiver = loads[0]
        part = timers[start : start + min(share, room)]
        start += len(part)
        receiver.outbox += part
        receiver.in_flight += len(part)
        yield receiver
        if room > len(part):
            heapreplace(loads, (receiver.in_flight, NEVER, turn, room - len(part), receiver))
        else:
            heappop(loads)
