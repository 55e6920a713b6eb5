"""Ways to keep timers. All keep one promise: never early, by deadline, ties as scheduled.

All use the same kind of node, which the garbage collector does not see, and hand it back as the
timer's handle. So the figures compare the designs, and not their table of ids.
"""

from abc import ABC, abstractmethod
from heapq import heapify, heappop, heappush
from itertools import count

from timerd.common.units import MILLISECOND, NEVER
from timerd.timing.deadline_queue import SLICE, DeadlineQueue, Entry

TICK_US = MILLISECOND


class Queue(ABC):
    """The interface of each timer design. Its time starts at 0."""

    linear = False  # scheduling walks past every earlier timer

    def __init__(self) -> None:
        self.now_us = 0
        self.seqs = count()

    @abstractmethod
    def schedule(self, due_us: int) -> Entry: ...

    @abstractmethod
    def cancel(self, timer: Entry) -> None:
        """`timer` must be waiting."""

    @abstractmethod
    def expire(self, now_us: int) -> list[Entry]:
        """Moves time on, and takes out all that is due."""

    def reset(self, timer: Entry, due_us: int) -> Entry:
        self.cancel(timer)
        return self.schedule(due_us)


class Link(Entry, gc=False):
    """A timer as a node of a linked list."""

    previous: "Link | None" = None
    next: "Link | None" = None
    delta_us: int = 0


class SortedList(Queue):
    """A doubly linked list in deadline order."""

    linear = True

    def __init__(self) -> None:
        super().__init__()
        self.ends = Link(NEVER, 0, None, delta_us=NEVER)  # before the first and after the last
        self.ends.previous = self.ends.next = self.ends

    def schedule(self, due_us):
        later = self.ends.next
        while later.due_us <= due_us:
            later = later.next
        return self.insert(due_us, later)

    def insert(self, due_us, later):
        timer = Link(due_us, next(self.seqs), None, later.previous, later)
        later.previous.next = timer
        later.previous = timer
        return timer

    def cancel(self, timer):
        timer.previous.next = timer.next
        timer.next.previous = timer.previous
        timer.previous = timer.next = None

    def expire(self, now_us):
        due = []
        while (timer := self.ends.next).due_us <= now_us:
            self.cancel(timer)
            due.append(timer)
        return due


class DeltaQueue(SortedList):
    """Each timer holds its distance from the one before, so time only changes the first."""

    def schedule(self, due_us):
        delta_us, later = due_us - self.now_us, self.ends.next
        while later.delta_us <= delta_us:
            delta_us -= later.delta_us
            later = later.next
        later.delta_us -= delta_us
        timer = self.insert(due_us, later)
        timer.delta_us = delta_us
        return timer

    def cancel(self, timer):
        timer.next.delta_us += timer.delta_us
        super().cancel(timer)

    def expire(self, now_us):
        self.ends.next.delta_us -= now_us - self.now_us
        self.now_us = now_us
        due = []
        while (timer := self.ends.next).delta_us <= 0:
            self.cancel(timer)
            due.append(timer)
        return due


class MinHeap(Queue):
    """Cancelled timers stay, marked, until they are the majority. Then it is rebuilt."""

    def __init__(self) -> None:
        super().__init__()
        self.heap = []
        self.stale = 0

    def schedule(self, due_us):
        timer = Entry(due_us, next(self.seqs), True)
        heappush(self.heap, timer)
        return timer

    def cancel(self, timer):
        timer.place = None
        self.stale += 1
        if self.stale * 2 > len(self.heap):
            self.heap = [timer for timer in self.heap if timer.place]
            self.stale = 0
            heapify(self.heap)

    def expire(self, now_us):
        heap, due = self.heap, []
        while heap and heap[0].due_us <= now_us:
            timer = heappop(heap)
            if timer.place:
                due.append(timer)
            else:
                self.stale -= 1
        return due


class HashedWheel(Queue):
    """One ring of 1 ms slots. A timer that is turns away is passed over on each turn."""

    SLOTS = 8192

    def __init__(self) -> None:
        super().__init__()
        self.tick = 0
        self.ring = [{} for _ in range(self.SLOTS)]

    def schedule(self, due_us):
        slot = self.slot_for(due_us // TICK_US)
        timer = Entry(due_us, next(self.seqs), slot)
        slot[timer.seq] = timer
        return timer

    def slot_for(self, tick):
        return self.ring[(tick if tick > self.tick else self.tick) % self.SLOTS]

    def cancel(self, timer):
        del timer.place[timer.seq]

    def expire(self, now_us):
        due = []
        self.turn(now_us // TICK_US, now_us, due)
        due.sort()
        return due

    def turn(self, last_tick, now_us, due):
        ring, slots = self.ring, self.SLOTS
        for tick in range(self.tick, last_tick + 1):
            if slot := ring[tick % slots]:
                due += [slot.pop(t.seq) for t in list(slot.values()) if t.due_us <= now_us]
        self.tick = last_tick


class HierarchicalWheel(HashedWheel):
    """Ever coarser rings of 256 slots. A slot is spread over the finer rings as it starts."""

    SLOTS = 256

    def __init__(self) -> None:
        super().__init__()
        self.rings = [self.ring] + [[{} for _ in range(self.SLOTS)] for _ in range(5)]

    def slot_for(self, tick):
        if tick <= self.tick:
            return self.ring[self.tick & 255]
        level = ((tick ^ self.tick).bit_length() - 1) >> 3
        return self.rings[level][tick >> 8 * level & 255]

    def turn(self, last_tick, now_us, due):
        while self.tick | 255 < last_tick:
            super().turn(self.tick | 255, now_us, due)
            self.tick += 1
            level = ((self.tick & -self.tick).bit_length() - 1) >> 3
            starting = self.rings[level][self.tick >> 8 * level & 255]
            for timer in starting.values():
                timer.place = self.slot_for(timer.due_us // TICK_US)
                timer.place[timer.seq] = timer
            starting.clear()
        super().turn(last_tick, now_us, due)


class Timerd(Queue):
    """timerd's wheel, sorted run and heap, maintained in slices as the daemon does."""

    def __init__(self) -> None:
        super().__init__()
        self.deadlines = DeadlineQueue()

    def schedule(self, due_us):
        timer = Entry(due_us, next(self.seqs), None)
        self.deadlines.add(timer, self.now_us)
        return timer

    def cancel(self, timer):
        self.deadlines.remove(timer)

    def expire(self, now_us):
        self.now_us = now_us
        deadlines, due = self.deadlines, []
        while True:
            if deadlines.maintain_us <= now_us:
                deadlines.maintain(now_us)
            due += deadlines.pop_due(now_us, SLICE)
            if deadlines.head()[0] > now_us:
                return due


QUEUES: dict[str, type[Queue]] = {
    "sorted linked list": SortedList,
    "delta queue": DeltaQueue,
    "min-heap": MinHeap,
    "hashed wheel": HashedWheel,
    "hierarchical wheel": HierarchicalWheel,
    "timerd": Timerd,
}
