"""A priority queue by deadline, for millions of entries that are mostly cancelled or moved.

Far entries wait in a hierarchical timing wheel. A slot that comes near is sorted, and appended to
a sorted run; so are near entries that come in order, as a burst does. Only the rest go into a
min-heap, because a pop from a large heap spends most of its time on cache misses.

No call costs more than the limit that it is given, however many entries there are.
"""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import islice
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct

from timerd.common.units import NEVER

SLICE = 256

# Slots are about 1 s, 34 s, 18 min, ... wide. An entry goes into the widest that is at most
# half its distance. A slot opens one width before it starts, and at least 1 s, which leaves that
# long to move its entries a level down, and in the end into the sorted run.
_LAST_SHIFT = 20
_SHIFT_BY_DISTANCE_BITS = [max((bits - 2) // 5 * 5, _LAST_SHIFT) for bits in range(65)]
# In a large queue the last slots are 33 ms wide, so that each can be sorted in one step.
_FINE_SHIFT = 15
_LARGE_QUEUE = 1 << 14
_SHIFT_MASK = 63
# For so few the heap beats the wheel, whose slots would hold one entry each.
_SMALL_QUEUE = 128
# A slot is a list of buckets so that no dict grows large enough to pause when it resizes.
# This many entries fill a dict just before it would.
_BUCKET_SIZE = 1365

_ANY_SEQ = 1 << 128
FIRST_SORT_KEY, LAST_SORT_KEY = (-NEVER, 0), (NEVER, 0)
_DUE_US, _SEQ, _KEY = attrgetter("due_us"), attrgetter("seq"), attrgetter("due_us", "seq")


class _InHeap(dict[int, Any]):
    """The `place` of an entry in the heap. It ties with None, as a replay can repeat a key."""

    def __lt__(self, other: object) -> bool:
        return False

    __gt__ = __lt__


_IN_HEAP = _InHeap()


class Entry(Struct, order=True, gc=False):
    """What a queue holds, ordered by `due_us` and then `seq`. No two may share both.

    A removed entry can linger in the heap, so it must not be changed or added again: add a
    copy with a new `seq`. One that `pop_due` returned is free for both.
    """

    due_us: int
    seq: int
    place: dict[int, Any] | None  # the bucket that holds it, or `_IN_HEAP`; None if not queued


E = TypeVar("E", bound=Entry)


class DeadlineQueue(Generic[E]):
    """Hands out entries in order once they are due. Call `maintain` when `maintain_us` has come."""

    def __init__(self) -> None:
        self._heap: list[E] = []
        self._swept: list[E] = []  # a former heap, mostly stale, that is being emptied
        self._stale = 0  # in both heaps
        self._sorted: list[dict[int, E]] = []  # the sorted run, in buckets like a slot's
        self._sorted_end = FIRST_SORT_KEY
        self._slots: dict[int, list[dict[int, E]]] = {}  # by start | shift
        self._keys: dict[int, list[int]] = {}  # of the slots: a heap for each shift
        self._fence_us = NEVER  # nothing in the wheel is due before this
        self._opens_us = NEVER
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, entry: E, now_us: int) -> None:
        self.add_all((entry,), now_us)

    def add_all(self, entries: Iterable[E], now_us: int) -> None:
        size, slots = self._size, self._slots
        for entry in entries:
            size += 1
            due_us = entry.due_us
            slot = None
            if size > _SMALL_QUEUE:
                if due_us > now_us:
                    shift = _SHIFT_BY_DISTANCE_BITS[(due_us - now_us).bit_length()]
                    if shift == _LAST_SHIFT and size > _LARGE_QUEUE:
                        shift = _FINE_SHIFT
                    key = due_us >> shift << shift | shift
                    if shift > _LAST_SHIFT or key - shift - now_us > 1 << _LAST_SHIFT:
                        slot = slots.get(key) or self._new_slot(key)
                if slot is None and (end := (due_us, entry.seq)) > self._sorted_end:
                    self._sorted_end = end
                    slot = self._sorted
                    if not slot:
                        slot.append({})
            if slot is None:
                entry.place = _IN_HEAP
                heappush(self._heap, entry)
                continue
            bucket = slot[-1]
            if len(bucket) >= _BUCKET_SIZE:
                bucket = {}
                _extend(slot, bucket)
            bucket[entry.seq] = entry
            entry.place = bucket
        self._size = size

    def remove(self, entry: E) -> None:
        """Takes `entry` out, if it is queued."""
        place = entry.place
        if place is None:
            return
        entry.place = None
        self._size -= 1
        if place is not _IN_HEAP:
            del place[entry.seq]
            if not place:
                place.clear()  # frees its table
            return
        self._stale += 1
        if self._stale * 2 > len(self._heap) + _SMALL_QUEUE and not self._swept:
            self._swept, self._heap = self._heap, []

    def pop_due(
        self,
        now_us: int,
        limit: int,
        before: tuple[int, int] = LAST_SORT_KEY,
        max_seq: int = _ANY_SEQ,
    ) -> list[E]:
        """Up to `limit` due entries, in order. Fewer does not mean that no more are due.

        Stops at the first whose `(due_us, seq)` is not below `before`, or whose `seq` is above
        `max_seq`.
        """
        if self._swept:
            self._sweep(limit)
            if self._swept:
                before = min(before, _KEY(self._swept[0]))
        before = min(before, (min(now_us + 1, self._fence_us), 0))
        due = self._take_from_heap(limit, before, max_seq)
        if self._sorted and (taken := self._take_from_sorted(limit - len(due), before, max_seq)):
            heap = self._heap
            if heap and _KEY(heap[0]) < _KEY(taken[-1]):  # then the heap has to merge them
                for entry in taken:
                    entry.place = _IN_HEAP
                    heappush(heap, entry)
                taken = self._take_from_heap(len(taken), before, max_seq)
            due += taken
        self._size -= len(due)
        return due

    def head(self) -> tuple[int, int]:
        """A `(due_us, seq)` that no entry is below. Exact for a due one, after `maintain`."""
        head = (self._fence_us, 0)
        if self._heap:
            entry = self._heap[0]
            if entry.due_us < head[0]:
                head = (entry.due_us, entry.seq)
        if self._swept:
            head = min(head, _KEY(self._swept[0]))
        return min(head, self._sorted_head()) if self._sorted else head

    @property
    def maintain_us(self) -> int:
        """When `maintain` next has work."""
        if self._swept or (self._heap and self._heap[0].place is None):
            return 0
        return self._opens_us

    @property
    def wake_us(self) -> int:
        """When `maintain` or `pop_due` next has work."""
        if not (self._heap or self._sorted or self._swept):
            return self._opens_us
        due_us, maintain_us = self.head()[0], self.maintain_us
        return due_us if due_us < maintain_us else maintain_us

    def maintain(self, now_us: int) -> None:
        """One slice of maintenance: drops stale entries, and moves those that have come near."""
        if self._swept:
            self._sweep(SLICE)
        heap = self._heap
        for _ in range(SLICE):
            if not heap or heap[0].place is not None:
                break
            heappop(heap)
            self._stale -= 1
        if self._opens_us <= now_us:
            self._cascade(now_us)

    def due(self, now_us: int) -> Iterator[list[E]]:
        """The due entries, a slice at a time. Changes in between make it approximate."""
        step = 16 * SLICE
        for heap in (self._heap, self._swept):
            for start in range(0, len(heap), step):
                entries = heap[start : start + step]
                yield [e for e in entries if e.due_us <= now_us and e.place is not None]
        for bucket in list(self._sorted):
            yield [entry for entry in bucket.values() if entry.due_us <= now_us]

    def shrink(self) -> None:
        """Frees what removals have left behind. It costs a step for each slot and bucket."""
        self._sorted[:] = filter(None, self._sorted)
        if not self._sorted:
            self._sorted_end = FIRST_SORT_KEY
        if self._stale and not self._swept and len(self._heap) <= 8 * SLICE:
            self._heap, self._stale = sorted(e for e in self._heap if e.place is not None), 0
        slots, self._slots, self._keys = self._slots, {}, {}
        self._fence_us = self._opens_us = NEVER
        for key, slot in slots.items():
            if any(slot):
                self._new_slot(key)[:] = filter(None, slot)

    def clear(self) -> Iterator[None]:
        """Empties the queue in slices. The collector cannot see the cycles that entries are in."""
        for buckets in (self._sorted, *self._slots.values()):
            while buckets:
                buckets.pop().clear()
                yield
        self._slots.clear()
        self._keys.clear()
        for heap in (self._heap, self._swept):
            while heap:
                del heap[-_BUCKET_SIZE:]
                yield
        self._size = self._stale = 0
        self._fence_us = self._opens_us = NEVER

    def _sorted_head(self) -> tuple[int, int]:
        buckets = self._sorted
        while buckets:
            for entry in buckets[0].values():
                return entry.due_us, entry.seq
            del buckets[0]
        self._sorted_end = FIRST_SORT_KEY
        return LAST_SORT_KEY

    def _take_from_heap(self, limit: int, before: tuple[int, int], max_seq: int) -> list[E]:
        heap = self._heap
        last_us, end_seq = min(before, self._sorted_head()) if heap and self._sorted else before
        taken: list[E] = []
        for _ in range(limit):
            if not heap:
                break
            entry = heap[0]
            if entry.place is None:
                heappop(heap)
                self._stale -= 1
                continue
            if entry.due_us >= last_us and (entry.due_us > last_us or entry.seq >= end_seq):
                break
            if entry.seq > max_seq:
                break
            heappop(heap)
            entry.place = None
            taken.append(entry)
        return taken

    def _take_from_sorted(self, limit: int, before: tuple[int, int], max_seq: int) -> list[E]:
        buckets, (last_us, end_seq) = self._sorted, before
        taken: list[E] = []
        while buckets:
            bucket, start = buckets[0], len(taken)
            for entry in islice(bucket.values(), limit - start):
                if entry.due_us >= last_us and (entry.due_us > last_us or entry.seq >= end_seq):
                    break
                if entry.seq > max_seq:
                    break
                entry.place = None
                taken.append(entry)
            if len(taken) - start < len(bucket):
                for entry in taken[start:]:
                    del bucket[entry.seq]
                return taken
            del buckets[0]
        self._sorted_end = FIRST_SORT_KEY
        return taken

    def _sweep(self, limit: int) -> None:
        for _ in range(min(limit, len(self._swept))):
            entry = heappop(self._swept)
            if entry.place is None:
                self._stale -= 1
            else:
                heappush(self._heap, entry)

    def _cascade(self, now_us: int) -> None:
        key = min(keys[0] for keys in self._keys.values() if _opens_us(keys[0]) <= now_us)
        slot, shift = self._slots[key], key & _SHIFT_MASK
        if shift > _LAST_SHIFT or not self._append_sorted(slot):
            entries = _take_first(slot, SLICE)
            self._size -= len(entries)
            self.add_all(entries, now_us)
        if not slot:
            del self._slots[key]
            heappop(self._keys[shift])
            if not self._keys[shift]:
                del self._keys[shift]
            self._fence_us = self._opens_us = NEVER
            for keys in self._keys.values():
                self._note_slot(keys[0])

    def _append_sorted(self, slot: list[dict[int, E]]) -> bool:
        """Sorts a slot's first bucket into the sorted run, unless that has a later entry."""
        bucket = slot[0]
        if not bucket or self._sorted_end[0] > next(iter(bucket.values())).due_us:
            return False
        # Python sorts by a plain number far quicker than by the entries' own order.
        entries = sorted(bucket.values(), key=_SEQ)
        entries.sort(key=_DUE_US)
        if _KEY(entries[0]) < self._sorted_end:
            return False
        slot.pop(0).clear()
        buckets = self._sorted
        if buckets and len(buckets[-1]) + len(entries) <= _BUCKET_SIZE:
            bucket = buckets[-1]  # or a run that is stuck would grow by a dict for each slot
            for entry in entries:
                entry.place = bucket
        else:
            _extend(buckets, bucket)
        bucket.update(zip(map(_SEQ, entries), entries, strict=True))
        self._sorted_end = _KEY(entries[-1])
        return True

    def _new_slot(self, key: int) -> list[dict[int, E]]:
        slot = self._slots[key] = [{}]
        heappush(self._keys.setdefault(key & _SHIFT_MASK, []), key)
        self._note_slot(key)
        return slot

    def _note_slot(self, key: int) -> None:
        self._fence_us = min(self._fence_us, key & ~_SHIFT_MASK)
        self._opens_us = min(self._opens_us, _opens_us(key))


def _opens_us(key: int) -> int:
    return (key & ~_SHIFT_MASK) - (1 << max(key & _SHIFT_MASK, _LAST_SHIFT))


def _extend(buckets: list[dict[int, E]], bucket: dict[int, E]) -> None:
    buckets[:] = [*filter(None, buckets), bucket]


def _take_first(buckets: list[dict[int, E]], limit: int) -> list[E]:
    """Up to `limit` entries in the order they came. Leaves no empty bucket at the front."""
    entries: list[E] = []
    while buckets and (len(entries) < limit or not buckets[0]):
        bucket = buckets[0]
        taken = list(islice(bucket.values(), limit - len(entries)))
        for entry in taken:
            del bucket[entry.seq]
        entries += taken
        if not bucket:
            del buckets[0]
    return entries
