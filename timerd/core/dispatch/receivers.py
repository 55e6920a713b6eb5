"""Those who take events: subscribers, and the origins of webhooks."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from timerd.core.dispatch.circuit_breaker import UNREACHABLE_IN_A_ROW, CircuitBreaker
from timerd.core.dispatch.flow_control import FlowControl
from timerd.model.timer import Timer
from timerd.timing.deferred import Wake

if TYPE_CHECKING:
    from timerd.core.dispatch.capacity import Share, Standing
    from timerd.core.dispatch.queues import Queue

# The most that one receiver is handed at a time, which keeps each step of the loop short.
SHIPMENT_SIZE = 1024

Key = tuple[int, int]  # a timer's (due_us, seq)


class Receiver:
    kind: ClassVar[str]

    def __init__(self, name: str, limit: int) -> None:
        self.name = name
        self.limit = limit
        self.in_flight = 0
        self.served_seq = 0  # the number of its latest shipment
        self.busy = False  # it cannot take more just now, whatever its limit
        # It let events time out while others could have taken them, and has not answered since.
        self.silent = False
        self.flow_control: FlowControl | None = None
        self.cooldown: Wake | None = None  # until this has come, it takes no more
        self.queues: dict[Queue, None] = {}
        self.outbox: list[Timer] = []  # taken for it in this pass
        self.shipments: dict[Shipment, None] = {}
        # Lanes with due timers that it had no room for, earliest first.
        self.parked: list[tuple[Key, int, Queue]] = []
        self.parked_keys: dict[Queue, Key] = {}
        self.wake: Wake | None = None
        # An event that it holds on its last chance. One at a time, so that blame is clear.
        self.suspect: Timer | None = None

    def room(self) -> int:
        if self.busy or self.cooldown:
            return 0
        limit = min(self.limit, 1) if self.silent else self.limit
        return max(0, min(limit - self.in_flight, SHIPMENT_SIZE - len(self.outbox)))


class Subscriber(Receiver):
    kind = "subscriber"

    def __init__(self, name: str, max_in_flight: int, ack_timeout_us: int) -> None:
        super().__init__(name, max_in_flight)
        self.ack_timeout_us = ack_timeout_us


class Origin(Receiver):
    kind = "webhook"

    def __init__(self, name: str, concurrency: int, share: Share, standing: Standing) -> None:
        super().__init__(name, concurrency)
        self.breaker = CircuitBreaker(UNREACHABLE_IN_A_ROW)
        self.share = share
        self.standing = standing
        self.slots = 0  # that it holds of the daemon's capacity

    def room(self) -> int:
        room = self._own_room()
        return min(room, self.share.room(self)) if room > 0 else 0

    def admits_idle_queue(self) -> bool:
        """Whether a queue with nothing in flight may start a request, whatever its others hold."""
        return self._own_room() > 0 and self.share.admits(self.standing)

    def _own_room(self) -> int:
        return min(super().room(), self.breaker.limit - self.in_flight)


class Shipment:
    """Attempts that left for one receiver together, and run out of time together."""

    __slots__ = ("receiver", "sent_us", "since_us", "timeout", "timers")

    def __init__(
        self, receiver: Receiver, sent_us: int, since_us: int, timers: dict[str, Timer]
    ) -> None:
        self.receiver = receiver
        self.sent_us = sent_us
        self.since_us = since_us  # in monotonic time: when it was sent, or last extended
        self.timers = timers  # those still out, by receipt
        self.timeout: Wake | None = None
