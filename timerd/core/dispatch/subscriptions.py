"""The open subscriptions of a namespace."""

from collections.abc import Collection

from timerd.common import limits
from timerd.common.errors import ApiError, Code
from timerd.common.quota import Quota
from timerd.core.context import Context
from timerd.core.dispatch.in_flight import InFlight
from timerd.core.queues.receivers import Subscriber, WideSubscriber
from timerd.core.queues.registry import Queues
from timerd.timing.flow_control import FlowControl


class Subscriptions:
    """Subscribers by their subscription id."""

    def __init__(self, context: Context, queues: Queues, in_flight: InFlight) -> None:
        self._context = context
        self._queues = queues
        self._in_flight = in_flight
        self._by_id: dict[str, Subscriber] = {}
        self._opened = 0

    def __len__(self) -> int:
        return len(self._by_id)

    def subscribe(
        self,
        callbacks: Collection[str],
        max_in_flight: int,
        ack_timeout_us: int,
        *,
        max_hold_us: int = 0,
        flow_control: bool = False,
        reads_ahead: bool = False,
        wide: tuple[str, Quota] | None = None,
    ) -> str:
        """Returns the subscription's id. `reads_ahead` is an option of `FlowControl`.

        With `max_hold_us`, events time out after that long, and `ack_timeout_us` counts from a
        drain. One over many namespaces gives its id and its quota as `wide`, and is never
        refused.
        """
        budget = self._context.shared.budget
        if wide:
            own_id, quota = wide
            self._by_id[own_id] = subscriber = WideSubscriber(
                own_id, callbacks, quota, ack_timeout_us, budget, self._queues.on_grant
            )
            subscriber.max_hold_us = max_hold_us
            self._queues.add_wide(subscriber)
            return own_id
        limits.check_in_flight(max_in_flight)
        if len(self._by_id) >= limits.SUBSCRIBERS:
            message = f"a namespace takes {limits.SUBSCRIBERS:,} subscribers"
            raise ApiError(Code.RESOURCE_EXHAUSTED, message)
        for name in callbacks:
            if self._queues.reserve(name).callback.webhook:
                message = f"callback {name!r} is registered to a webhook, which gets its events"
                raise ApiError(Code.FAILED_PRECONDITION, message)
        self._opened += 1
        own_id = f"{self._context.startup_id}-{self._opened}"
        control = FlowControl(reads_ahead=reads_ahead) if flow_control else None
        self._by_id[own_id] = Subscriber(own_id, max_in_flight, ack_timeout_us, control, budget)
        self._by_id[own_id].max_hold_us = max_hold_us
        for name in callbacks:
            self._queues.add_subscriber(self._by_id[own_id], name)
        return own_id

    def unsubscribe(
        self, subscription_id: str, *, by_daemon: bool = False, closed: bool = False
    ) -> None:
        """Removes a subscriber. If the daemon ended its stream, its events are not to blame.

        If the engine is `closed`, only the room that it has in a quota is given up.
        """
        subscriber = self._by_id.pop(subscription_id)
        if isinstance(subscriber, WideSubscriber):
            subscriber.quota.waiting.pop(subscriber, None)
            subscriber.end_turn()
        if closed:
            subscriber.in_flight, subscriber.suspect = 0, None
            return
        self._queues.remove_subscriber(subscriber)
        self._in_flight.disconnect(subscriber, by_daemon=by_daemon)

    def drain(self, subscription_id: str, *, by_daemon: bool = False) -> None:
        """Sends the subscriber no more events. It can still ack those that it holds.

        Their time is no longer extended, unless the daemon is about to end the stream anyway.
        """
        if not (subscriber := self._by_id.get(subscription_id)):
            raise ApiError(Code.NOT_FOUND, "subscription_id names no open subscription")
        subscriber.limit = 0
        if subscriber.max_hold_us and not by_daemon:
            self._in_flight.stop_extending(subscriber)

    def resize(self, subscription_id: str, max_in_flight: int) -> None:
        """Changes its limit, if it is still open and not drained."""
        subscriber = self._by_id.get(subscription_id)
        if subscriber and subscriber.limit:
            subscriber.limit = max_in_flight
            self._queues.mark_dirty(subscriber)

    def set_busy(self, subscription_id: str, busy: bool) -> bool:
        """While it is busy it is sent nothing. Returns whether events have been waiting for it."""
        subscriber = self._by_id[subscription_id]
        subscriber.busy = busy
        if subscriber.parked:
            self._queues.mark_dirty(subscriber)
        return bool(subscriber.parked)

    def in_flight_of(self, subscription_id: str) -> int:
        """How many attempts it has in flight."""
        subscriber = self._by_id.get(subscription_id)
        return subscriber.in_flight if subscriber else 0
