"""Which queue to serve next: the one with the earliest timer, of those that can send.

A queue whose receivers are all full is parked with them, and leaves the ready queue, so it costs
the others nothing. A receiver that gets room again enters in its place, under the sort key of the
earliest queue that is parked with it. At its turn it unparks that queue.
"""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from timerd.core.queues.queue import Queue
from timerd.core.queues.receivers import Receiver
from timerd.model.tables import SortKey
from timerd.timing.deadline_queue import LAST_SORT_KEY, DeadlineQueue
from timerd.timing.deferred import Handle

# A counter in the low bits of `seq` keeps apart the entries that one key gives at different times.
_COUNTER_BITS = 32
# Under one key receivers go first, so that all that have room are candidates at the queue's turn.
_QUEUES_LAST = 1 << (_COUNTER_BITS - 1)


class ReadyQueue:
    """Queues, each under the sort key of its first timer, and receivers with queues to unpark."""

    def __init__(self) -> None:
        self._entries: DeadlineQueue[Handle] = DeadlineQueue()
        self._counter = 0

    @property
    def maintain_us(self) -> int:
        """When `pop_due` next has maintenance to do."""
        return self._entries.maintain_us

    def head(self) -> SortKey:
        """Timers below this key come before those of every entry."""
        due_us, seq = self._entries.head()
        return due_us, (seq >> _COUNTER_BITS) + 1

    def add(self, subject: Queue | Receiver, key: SortKey, now_us: int) -> None:
        if handle := subject.ready:
            if (handle.due_us, handle.seq >> _COUNTER_BITS) <= key:
                return  # a turn that comes early does no harm
            self.remove(subject)
        self._counter += 1
        seq = key[1] << _COUNTER_BITS | self._counter % _QUEUES_LAST
        if isinstance(subject, Queue):
            seq |= _QUEUES_LAST
        subject.ready = Handle(key[0], seq, None, subject)
        self._entries.add(subject.ready, now_us)

    def remove(self, subject: Queue | Receiver) -> None:
        if handle := subject.ready:
            self._entries.remove(handle)
            handle.subject = subject.ready = None

    def pop_due(self, now_us: int) -> Queue | Receiver | None:
        entries = self._entries
        if entries.wake_us > now_us:
            return None
        if entries.maintain_us <= now_us:
            entries.maintain(now_us)
        for handle in entries.pop_due(now_us, 1):
            subject: Queue | Receiver = handle.subject
            handle.subject = subject.ready = None
            return subject
        return None

    def park(self, queue: Queue) -> None:
        """Parks it with its candidates, of which none has room."""
        key = queue.parked = queue.last_parked = queue.head()
        self._counter += 1
        for receiver in queue.candidates:
            keys = receiver.parked_keys
            if key < keys.get(queue.name, LAST_SORT_KEY):
                keys[queue.name] = key
                heappush(receiver.parked, (key, self._counter, queue.name))
                if len(receiver.parked) > 2 * len(keys) + 16:
                    receiver.parked = [p for p in receiver.parked if keys.get(p[2]) == p[0]]
                    heapify(receiver.parked)
        queue.candidates.clear()

    def unpark(self, receiver: Receiver) -> str | None:
        """Takes the earliest queue off a receiver's list. None if that entry was out of date."""
        key, _, name = heappop(receiver.parked)
        if receiver.parked_keys.get(name) != key:
            return None
        del receiver.parked_keys[name]
        return name

    def clear(self) -> Iterator[None]:
        return self._entries.clear()
