"""The daemon's limit on webhook requests in flight, and how namespaces and origins share it.

A request takes one slot, and more for a large payload, so one count bounds both descriptors and
bytes. A slot cannot be taken back from a request that hangs. So each rule lets its subject grow
only in proportion to what is still free, which leaves room for whoever comes next.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Protocol

from timerd.common.limits import PAYLOAD_BYTES
from timerd.common.units import KIB, NO_LIMIT, SECOND
from timerd.model.attempt import Attempt
from timerd.model.webhook_result import Contact

# Of the memory limit, for each slot. A slot takes up to a quarter of this: half for a connection
# with TLS, and half for its part of a payload, which is copied twice.
_MEMORY_PER_SLOT = 512 * KIB
_PAYLOAD_SHARE = 16
_LEAST_MEMORY = 256 * _MEMORY_PER_SLOT
_REMEMBERED_ORIGINS = 4096


class Responsiveness(IntEnum):
    """What an origin's latest requests suggest about how long the next will hold its slot."""

    ANSWERING = 0
    UNKNOWN = 1
    HANGING = 2

    def after(self, contact: Contact, took_us: int) -> Responsiveness:
        if contact is Contact.ANSWERED:
            return Responsiveness.ANSWERING
        hung = took_us >= SECOND and self is not Responsiveness.ANSWERING
        return Responsiveness.HANGING if hung else Responsiveness.UNKNOWN


class Origin(Protocol):
    """What is needed here of a webhook origin."""

    name: str
    share: NamespaceShare
    responsiveness: Responsiveness
    slots: int


class WebhookCapacity:
    """The slots of the whole daemon."""

    def __init__(self, descriptors: int = NO_LIMIT, memory: int = NO_LIMIT) -> None:
        memory = max(memory, _LEAST_MEMORY)
        self.slots = min(descriptors // 2, memory // _MEMORY_PER_SLOT)
        self.slot_bytes = memory // _PAYLOAD_SHARE // self.slots
        self.free = self.slots
        self.used = [0] * len(Responsiveness)
        # For each level, the namespaces with origins that wait for a slot, in turn.
        self.waiting: list[OrderedDict[NamespaceShare, None]] = [
            OrderedDict() for _ in Responsiveness
        ]
        self.limited: dict[Origin, None] = {}  # they hold slots, and were refused more
        self.freed = 0  # slots, since those last asked
        self._turns = deque(Responsiveness)
        self._answering: OrderedDict[str, None] = OrderedDict()

    @property
    def descriptors(self) -> int:
        """For requests, and beside them for idle connections and name look-ups."""
        return self.slots + self.slots // 4

    @property
    def unanswered(self) -> int:
        """The slots of the origins that are not known to answer."""
        return self.used[Responsiveness.UNKNOWN] + self.used[Responsiveness.HANGING]

    def free_for(self, level: Responsiveness) -> int:
        if level is Responsiveness.ANSWERING:
            return self.free
        free = min(self.free, self.slots - self.slots // 16 - self.unanswered)
        if level is Responsiveness.HANGING:
            return min(free, (self.slots + 1) // 2 - self.used[Responsiveness.HANGING])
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
        """An origin is dropped whenever it has no timers, and must not then count as unknown."""
        if origin.responsiveness is Responsiveness.ANSWERING:
            self._answering[origin.name] = None
            if len(self._answering) > _REMEMBERED_ORIGINS:
                self._answering.popitem(last=False)

    def recall(self, name: str) -> Responsiveness:
        if name not in self._answering:
            return Responsiveness.UNKNOWN
        del self._answering[name]
        return Responsiveness.ANSWERING

    def _grant_one(self, level: Responsiveness) -> bool:
        shares = self.waiting[level] if self.free_for(level) > 0 else ()
        share = next((share for share in shares if share.admits(level)), None)
        if share is not None:
            self.waiting[level].move_to_end(share)
            self._turns.remove(level)
            self._turns.append(level)
            share.grant(level)
        return share is not None


class NamespaceShare:
    """What the origins of one namespace hold of the capacity, and those that wait for some."""

    def __init__(self, capacity: WebhookCapacity, wake: Callable[[Any], None]) -> None:
        self._capacity = capacity
        self.wake = wake
        self._used = [0] * len(Responsiveness)
        self._waiting: list[OrderedDict[Origin, None]] = [OrderedDict() for _ in Responsiveness]
        self._granted: dict[Origin, None] = {}  # each holds a slot for its next request

    def admits(self, level: Responsiveness) -> bool:
        """Whether an origin that holds nothing may start a request."""
        capacity, (answering, unknown, hanging) = self._capacity, self._used
        if answering + unknown + hanging >= 15 * capacity.free:
            return False
        if level is Responsiveness.ANSWERING:
            return True
        has_room = capacity.free_for(level) > 0
        return has_room and unknown + hanging < 7 * capacity.free_for(Responsiveness.UNKNOWN)

    def room(self, origin: Origin) -> int:
        """How many requests it may start, whatever their size. If none, it is woken later."""
        capacity, level = self._capacity, origin.responsiveness
        if not origin.slots and not self.admits(level):
            self._waiting[level][origin] = capacity.waiting[level][self] = None
            return 0
        answering, unknown, hanging = self._used
        spare = (capacity.free - 2 * origin.slots) // 3
        if level is Responsiveness.ANSWERING:
            spare = min(spare, (capacity.free - answering) // 2)
        else:
            own_room = capacity.slots // 8 - unknown - hanging
            spare = min(spare, own_room, capacity.slots // 4 - capacity.unanswered)
        largest = 1 + PAYLOAD_BYTES // capacity.slot_bytes
        room = max(-(-spare // largest), not origin.slots or origin in self._granted)
        if not room:
            capacity.limited[origin] = None
        return room

    def take(self, origin: Origin, attempts: Sequence[Attempt]) -> None:
        self._stop_waiting(origin)
        if origin in self._granted:
            del self._granted[origin]
            self._charge(origin, -1)
        self._charge(origin, self._slots_for(attempts))

    def release(self, origin: Origin, attempts: Sequence[Attempt]) -> None:
        self._charge(origin, -self._slots_for(attempts))
        self._capacity.grant()

    def record_result(self, origin: Origin, contact: Contact, took_us: int) -> None:
        level = origin.responsiveness.after(contact, took_us)
        if level is not origin.responsiveness:
            slots = origin.slots
            self._charge(origin, -slots)
            origin.responsiveness = level
            self._charge(origin, slots)

    def grant(self, level: Responsiveness) -> None:
        origin = next(iter(self._waiting[level]))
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
        for level in Responsiveness:
            self._waiting[level].clear()
            capacity.waiting[level].pop(self, None)
            capacity.free += self._used[level]
            capacity.freed += self._used[level]
            capacity.used[level] -= self._used[level]
            self._used[level] = 0
        capacity.grant()

    def _slots_for(self, attempts: Sequence[Attempt]) -> int:
        return sum([1 + len(each.payload) // self._capacity.slot_bytes for each in attempts])

    def _charge(self, origin: Origin, slots: int) -> None:
        origin.slots += slots
        self._used[origin.responsiveness] += slots
        self._capacity.used[origin.responsiveness] += slots
        self._capacity.free -= slots
        if slots < 0:
            self._capacity.freed -= slots

    def _stop_waiting(self, origin: Origin) -> None:
        waiting = self._waiting[origin.responsiveness]
        if origin in waiting:
            del waiting[origin]
            if not waiting:
                del self._capacity.waiting[origin.responsiveness][self]
