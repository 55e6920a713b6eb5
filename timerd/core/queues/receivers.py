"""Those who take events: subscribers, and the origins of webhooks. They know queues by name."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import ClassVar

from timerd.common.budget import Budget
from timerd.common.quota import Quota
from timerd.common.units import NO_LIMIT
from timerd.core.queues.circuit_breaker import UNREACHABLE_IN_A_ROW, CircuitBreaker
from timerd.core.webhook_capacity import NamespaceShare, Responsiveness
from timerd.model.attempt import Attempt
from timerd.model.tables import SortKey
from timerd.timing.deferred import Handle
from timerd.timing.flow_control import FlowControl

# The most that one receiver is handed at a time, which keeps each step of the loop short.
MAX_DELIVERY = 1024


class Receiver:
    """Anything that attempts are sent to. `room` says how many more it can take just now."""

    kind: ClassVar[str]

    def __init__(self, name: str, limit: int, flow_control: FlowControl | None = None) -> None:
        self.name = name
        self.limit = limit  # of the attempts in flight
        self.flow_control = flow_control
        self.queues: dict[str, None] = {}  # that it takes from
        self.in_flight = self.in_flight_bytes = 0
        self.stalled: set[str] = set()  # its queues whose earliest timers are yet to be loaded
        self.deliveries: dict[PendingDelivery, None] = {}  # oldest first
        self.assigned: list[Attempt] = []  # in this pass of the dispatcher
        self.served_seq = 0  # the number of its latest delivery
        self.busy = False  # it cannot take more just now, whatever its limit
        self.cooldown: Handle | None = None  # until this has come, it takes no more
        # It let events time out while others could have taken them, and has not acked since.
        self.unresponsive = False
        # See `Outcomes.is_suspect`. It holds one such attempt at a time, so that blame is clear.
        self.suspect: Attempt | None = None
        # For `ReadyQueue`: the queues with due timers that it had no room for, earliest first.
        self.parked: list[tuple[SortKey, int, str]] = []
        self.parked_keys: dict[str, SortKey] = {}
        self.ready: Handle | None = None

    def outstanding(self) -> int:
        """All the events that it holds, in any namespace."""
        return self.in_flight

    def room(self) -> int:
        if self.busy or self.cooldown or self.stalled:
            return 0
        limit = min(self.limit, 1) if self.unresponsive else self.limit
        return max(0, min(limit - self.in_flight, MAX_DELIVERY - len(self.assigned)))


class Subscriber(Receiver):
    """One open `Subscribe` stream."""

    kind = "subscriber"

    def __init__(
        self,
        name: str,
        max_in_flight: int,
        ack_timeout_us: int,
        flow_control: FlowControl | None,
        budget: Budget,
    ) -> None:
        super().__init__(name, max_in_flight, flow_control)
        self.ack_timeout_us = ack_timeout_us
        self.max_hold_us = 0  # with `auto_extend`: the timeout of its events until it is drained
        self._budget = budget

    def room(self) -> int:
        """Less when memory is short, because events in flight cannot be evicted."""
        budget = self._budget
        if budget.in_flight > budget.subscriber_bytes:
            if self.in_flight_bytes > budget.subscriber_bytes:
                return 0
            if budget.in_flight > 2 * budget.subscriber_bytes:
                return 0 if self.in_flight else min(1, super().room())
        return super().room()

    def held(self) -> list[Attempt]:
        return [each for delivery in self.deliveries for each in delivery.attempts.values()]

    def culprit(self) -> Attempt | None:
        """The event to blame for the loss of its stream."""
        return _culprit(self.held())


class WideSubscriber(Subscriber):
    """One namespace's part of a subscription over many. Its room comes from their quota."""

    def __init__(
        self,
        name: str,
        callbacks: Collection[str],
        quota: Quota,
        ack_timeout_us: int,
        budget: Budget,
        on_grant: Callable[["WideSubscriber"], int],
    ) -> None:
        self.callbacks = callbacks
        self.quota = quota
        self._on_grant = on_grant
        self._in_flight = self._granted = 0
        super().__init__(name, NO_LIMIT, ack_timeout_us, None, budget)

    @property
    def in_flight(self) -> int:
        return self._in_flight

    @in_flight.setter
    def in_flight(self, count: int) -> None:
        quota, more, self._in_flight = self.quota, count - self._in_flight, count
        if more > 0:
            granted = min(more, self._granted)
            self._granted -= granted
            quota.used += more - granted
            quota.holders[self] = None
        elif more:
            quota.release(-more)
            if not count:
                del quota.holders[self]

    @property
    def suspect(self) -> Attempt | None:
        return self.quota.suspect[1] if self.quota.suspect else None

    @suspect.setter
    def suspect(self, attempt: Attempt | None) -> None:
        if attempt:
            self.quota.suspect = self, attempt
        elif self.quota.suspect and self.quota.suspect[0] is self:
            self.quota.suspect = None

    def outstanding(self) -> int:
        return self.quota.used - self._granted

    def room(self) -> int:
        """It is asked when events are due, so with no room it waits for its turn."""
        quota, budget = self.quota, self._budget
        if not (own := Receiver.room(self)):
            return 0
        if budget.in_flight > 2 * budget.subscriber_bytes:
            own = 0 if self.outstanding() else 1
        room = min(own, self._granted or (0 if quota.waiting else quota.room()))
        if not room:
            quota.wait(self)
        return room

    def grant(self, most: int) -> int:
        count = min(most, self._on_grant(self))
        self._granted += count
        return count

    def end_turn(self) -> None:
        if count := self._granted:
            self._granted = 0
            self.quota.give_back(count)

    def culprit(self) -> Attempt | None:
        quota = self.quota
        if quota.limit:  # it leaves this namespace, and the stream goes on
            return None
        if quota.blamed is None:  # once, before the first namespace takes its events back
            quota.blamed = [_culprit([each for it in quota.holders for each in it.held()])]
        blamed: Attempt | None = quota.blamed[0]
        return blamed


def _culprit(held: list[Attempt]) -> Attempt | None:
    """An event is blamed only if no other is held, or no other has lost a stream before."""
    suspects = held if len(held) == 1 else [a for a in held if a.run and a.run.disconnects]
    return suspects[0] if len(suspects) == 1 else None


class Origin(Receiver):
    """The scheme, host and port that some webhooks go to."""

    kind = "webhook"

    def __init__(
        self, name: str, concurrency: int, share: NamespaceShare, responsiveness: Responsiveness
    ) -> None:
        super().__init__(name, concurrency)
        self.breaker = CircuitBreaker(UNREACHABLE_IN_A_ROW)
        self.share = share
        self.responsiveness = responsiveness
        self.slots = 0  # that it holds of the daemon's capacity

    def room(self) -> int:
        room = self._own_room()
        return min(room, self.share.room(self)) if room > 0 else 0

    def admits_idle_queue(self) -> bool:
        """Whether a queue with nothing in flight may start a request, whatever its others hold."""
        return self._own_room() > 0 and self.share.admits(self.responsiveness)

    def _own_room(self) -> int:
        return min(super().room(), self.breaker.limit - self.in_flight)


@dataclass(eq=False, slots=True)
class PendingDelivery:
    """Attempts in flight that left for one receiver together, and time out together."""

    receiver: Receiver
    sent_us: int
    since_us: int  # in monotonic time: when it was sent, or last extended
    attempts: dict[str, Attempt]  # by receipt
    timeout: Handle | None = None
    extended: bool = False  # the subscriber has chosen when it times out
