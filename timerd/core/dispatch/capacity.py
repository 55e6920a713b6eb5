"""The daemon's limit on webhook requests in flight, and how namespaces and origins share it.

A request takes one slot, and more for a large payload, so one count bounds both descriptors and
bytes. A slot cannot be taken back from a request that hangs. So each rule lets its subject grow
only in proportion to what is still free, which leaves room for whoever comes next.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from timerd.common.limits import PAYLOAD_BYTES
from timerd.common.units import KIB, NEVER, SECOND
from timerd.model.webhook_result import Contact

if TYPE_CHECKING:
    from timerd.core.dispatch.receivers import Origin
    from timerd.model.timer import Timer

# Of the memory limit, for each slot. A slot takes up to a quarter of this: half for a connection
# with TLS, and half for its part of a payload, which is copied twice.
_MEMORY_PER_SLOT = 512 * KIB
_PAYLOAD_SHARE = 16
_LEAST_MEMORY = 256 * _MEMORY_PER_SLOT
_REMEMBERED_ORIGINS = 4096


class Standing(IntEnum):
    """What an origin's latest requests suggest about how long the next will hold its slot."""

    ANSWERING = 0
    UNKNOWN = 1
    HANGING = 2

    def after(self, contact: Contact, took_us: int) -> Standing:
        if contact is Contact.ANSWERED:
            return Standing.ANSWERING
        hung = took_us >= SECOND and self is not Standing.ANSWERING
        return Standing.HANGING if hung else Standing.UNKNOWN


class Capacity:
    def __init__(self, descriptors: int = NEVER, memory: int = NEVER) -> None:
        memory = max(memory, _LEAST_MEMORY)
        self.slots = min(descriptors // 2, memory // _MEMORY_PER_SLOT)
        self.slot_bytes = memory // _PAYLOAD_SHARE // self.slots
        self.free = self.slots
        self.used = [0] * len(Standing)
        # For each standing, the namespaces with origins that wait for a slot, in turn.
        self.waiting: list[OrderedDict[Share, None]] = [OrderedDict() for _ in Standing]
        self.limited: dict[Origin, None] = {}  # they hold slots, and were refused more
        self.freed = 0  # slots, since those last asked
        self._turns = deque(Standing)
        self._answering: OrderedDict[str, None] = OrderedDict()

    @property
    def descriptors(self) -> int:
        """For requests, and beside them for idle connections and name look-ups."""
        return self.slots + self.slots // 4

    def free_for(self, standing: Standing) -> int:
        if standing is Standing.ANSWERING:
            return self.free
        unanswered = self.used[Standing.UNKNOWN] + self.used[Standing.HANGING]
        free = min(self.free, self.slots - self.slots // 16 - unanswered)
        if standing is Standing.HANGING:
            return min(free, (self.slots + 1) // 2 - self.used[Standing.HANGING])
        return free

    def grant(self) -> None:
        """Gives free slots to those that wait, before whoever freed them can take them again."""
        while any(self.waiting) and any(map(self._grant_one, list(self._turns))):
            pass
        # Only once there is a slot for each, so that the cost of a release stays constant.
        if self.freed >= len(self.limited):
            for origin in self.limited:
                origin.share.wake(origin)
            self.limited.clear()
            self.freed = 0

    def remember(self, origin: Origin) -> None:
        """An origin is dropped whenever it has no timers, which must not cost it its standing."""
        if origin.standing is Standing.ANSWERING:
            self._answering[origin.name] = None
            if len(self._answering) > _REMEMBERED_ORIGINS:
                self._answering.popitem(last=False)

    def recall(self, name: str) -> Standing:
        if name not in self._answering:
            return Standing.UNKNOWN
        del self._answering[name]
        return Standing.ANSWERING

    def _grant_one(self, standing: Standing) -> bool:
        shares = self.waiting[standing] if self.free_for(standing) > 0 else ()
        share = next((share for share in shares if share.admits(standing)), None)
        if share is not None:
            self.waiting[standing].move_to_end(share)
            self._turns.remove(standing)
            self._turns.append(standing)
            share.grant(standing)
        return share is not None


class Share:
    """What the origins of one namespace hold of the capacity, and those that wait for some."""

    def __init__(self, capacity: Capacity, wake: Callable[[Origin], None]) -> None:
        self._capacity = capacity
        self.wake = wake
        self._used = [0] * len(Standing)
        self._waiting: list[OrderedDict[Origin, None]] = [OrderedDict() for _ in Standing]
        self._granted: dict[Origin, None] = {}  # each holds a slot for its next request

    def admits(self, standing: Standing) -> bool:
        """Whether an origin that holds nothing may start a request."""
        capacity, (answering, unknown, hanging) = self._capacity, self._used
        if answering + unknown + hanging >= 15 * capacity.free:
            return False
        if standing is Standing.ANSWERING:
            return True
        has_room = capacity.free_for(standing) > 0
        return has_room and unknown + hanging < 7 * capacity.free_for(Standing.UNKNOWN)

    def room(self, origin: Origin) -> int:
        """How many requests it may start, whatever their size. If none, it is woken later."""
        capacity, standing = self._capacity, origin.standing
        if not origin.slots and not self.admits(standing):
            self._waiting[standing][origin] = capacity.waiting[standing][self] = None
            return 0
        answering, unknown, hanging = self._used
        spare = (capacity.free - 2 * origin.slots) // 3
        if standing is Standing.ANSWERING:
            spare = min(spare, (capacity.free - answering) // 2)
        else:
            all_unanswered = capacity.used[Standing.UNKNOWN] + capacity.used[Standing.HANGING]
            own_room = capacity.slots // 8 - unknown - hanging
            spare = min(spare, own_room, capacity.slots // 4 - all_unanswered)
        largest = 1 + PAYLOAD_BYTES // capacity.slot_bytes
        room = max(-(-spare // largest), not origin.slots or origin in self._granted)
        if not room:
            capacity.limited[origin] = None
        return room

    def take(self, origin: Origin, timers: Sequence[Timer]) -> None:
        self._stop_waiting(origin)
        if origin in self._granted:
            del self._granted[origin]
            self._charge(origin, -1)
        self._charge(origin, self._slots_for(timers))

    def release(self, origin: Origin, timers: Sequence[Timer]) -> None:
        self._charge(origin, -self._slots_for(timers))
        self._capacity.grant()

    def record_result(self, origin: Origin, contact: Contact, took_us: int) -> None:
        standing = origin.standing.after(contact, took_us)
        if standing is not origin.standing:
            slots = origin.slots
            self._charge(origin, -slots)
            origin.standing = standing
            self._charge(origin, slots)

    def grant(self, standing: Standing) -> None:
        origin = next(iter(self._waiting[standing]))
        self._stop_waiting(origin)
        self._granted[origin] = None
        self._charge(origin, 1)
        self.wake(origin)

    def return_grants(self) -> None:
        """Call after a pass. The timers that they were for may have been cancelled or paused."""
        if self._granted:
            for origin in self._granted:
                self._charge(origin, -1)
            self._granted.clear()
            self._capacity.grant()

    def drop(self, origin: Origin) -> None:
        self._stop_waiting(origin)
        self._capacity.remember(origin)

    def close(self) -> None:
        capacity = self._capacity
        self._granted.clear()
        for standing in Standing:
            self._waiting[standing].clear()
            capacity.waiting[standing].pop(self, None)
            capacity.free += self._used[standing]
            capacity.freed += self._used[standing]
            capacity.used[standing] -= self._used[standing]
            self._used[standing] = 0
        capacity.grant()

    def _slots_for(self, timers: Sequence[Timer]) -> int:
        return sum([1 + len(timer.payload) // self._capacity.slot_bytes for timer in timers])

    def _charge(self, origin: Origin, slots: int) -> None:
        origin.slots += slots
        self._used[origin.standing] += slots
        self._capacity.used[origin.standing] += slots
        self._capacity.free -= slots
        if slots < 0:
            self._capacity.freed -= slots

    def _stop_waiting(self, origin: Origin) -> None:
        waiting = self._waiting[origin.standing]
        if origin in waiting:
            del waiting[origin]
            if not waiting:
                del self._capacity.waiting[origin.standing][self]
