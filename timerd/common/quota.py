"""The one limit on events in flight of a subscription over many namespaces, which take turns."""

from collections import OrderedDict
from collections.abc import Callable, Sized
from typing import Any, Protocol

from timerd.common.budget import Budget

_MOST_UNSENT = 2048  # further events wait in their queues, where they can still be cancelled
_MOST_AT_ONCE = 4096  # of the room that is handed out, which keeps each turn of the loop short
# A turn costs as much as fifty events, so it has this much room if the quota is large enough.
_LEAST_TURN, _LARGEST_TURN = 128, 1024
_TURN_WHEN_SHORT = 32  # of memory


class Taker(Protocol):
    """What waits for room: one namespace, or another node for all of its own."""

    def grant(self, most: int) -> int:
        """Returns how much room it takes, which it has until `release` or `give_back`."""


class Quota:
    """Room goes to whoever asks while nobody waits, and otherwise to those `waiting`, in turn.

    One that is `borrowed` is a node's part of a quota that another node keeps. Its limit is what
    it has been lent, and falls as its events end.
    """

    def __init__(
        self, limit: int, budget: Budget, changed: Callable[[], None], *, borrowed: bool
    ) -> None:
        self.limit = 0 if borrowed else limit
        self.borrowed = borrowed
        self.used = 0  # by events in flight, and by grants
        self.unsent = 0
        self.waiting: OrderedDict[Taker, int] = OrderedDict()  # with the turns that each is owed
        self.changed = changed
        # For the engines: their subscribers that hold events, and what those have in common.
        self.holders: dict[Any, None] = {}
        self.suspect: tuple[Any, Any] | None = None
        self.blamed: list[Any] | None = None
        self.deliveries: list[Sized] = []  # since the last message. Each is empty once answered
        self._first_limit = limit
        self._budget = budget

    def room(self) -> int:
        if self.unsent >= _MOST_UNSENT:
            return 0
        room = max(0, self.limit - self.used)
        # Events in flight cannot be evicted, so they get only a part of the memory.
        if self._budget.in_flight > self._budget.subscriber_bytes:
            return 0 if self.used else min(room, _TURN_WHEN_SHORT)
        return room

    def wait(self, taker: Taker, turns: int = 1) -> None:
        if taker not in self.waiting:
            self.waiting[taker] = turns
            self.changed()

    def hand_out(self) -> None:
        waiting, room = self.waiting, min(self.room(), _MOST_AT_ONCE)
        least = min(_LEAST_TURN, max(self.limit, self._first_limit) // 2)
        turn = min(max(1, least, room // max(1, len(waiting))), _LARGEST_TURN)
        while room and waiting:
            taker = next(iter(waiting))
            waiting[taker] -= 1
            if not waiting[taker]:
                del waiting[taker]
            count = taker.grant(min(turn, room))
            room -= count
            self.used += count
        if self.borrowed and not waiting:
            self.limit = min(self.limit, self.used)

    def release(self, count: int) -> None:
        """For events that are no longer in flight."""
        if self.borrowed:
            self.limit = max(0, self.limit - count)
        self.give_back(count)

    def give_back(self, count: int) -> None:
        """For room that was granted, and not needed."""
        self.used -= count
        self.changed()
