"""The attempts in flight, by receipt, from when they are sent until they are acked or lost."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from timerd.common import limits
from timerd.common.slicing import Sliced
from timerd.core.context import Context
from timerd.core.lifecycle import Lifecycle
from timerd.core.outcomes import Outcomes
from timerd.core.queues.receivers import (
    MAX_DELIVERY,
    Origin,
    PendingDelivery,
    Receiver,
    Subscriber,
    WideSubscriber,
)
from timerd.core.queues.registry import Queues
from timerd.model.attempt import Again, Attempt, Failure
from timerd.model.history import Ended, Outcome

# Beside the payload, and with what its failure would add: the error in a run and in three records.
_ATTEMPT_BYTES = 4 * limits.ERROR_CHARACTERS
_PAYLOAD = attrgetter("payload")
_FAILURE_WORK = 4  # how much of a slice one failed event uses up


class InFlight:
    """Ends attempts: frees their receiver's room, and tells `Outcomes` how each ended.

    Each method that takes receipts returns the stale ones, which no longer count.
    """

    def __init__(
        self, context: Context, queues: Queues, lifecycle: Lifecycle, outcomes: Outcomes
    ) -> None:
        self._context = context
        self._queues = queues
        self._one_record = lifecycle.one_record
        self._outcomes = outcomes
        self._keys = lifecycle.keys
        self._deliveries: dict[str, PendingDelivery] = {}  # by receipt
        self._size_bytes = 0
        self.delivery_of = self._deliveries.get

    def __len__(self) -> int:
        return len(self._deliveries)

    def add(self, receiver: Receiver, attempts: list[Attempt]) -> None:
        """Tracks attempts that are being sent together."""
        now = self._context.now
        delivery = self._track(receiver, now.wall_us, attempts)
        if isinstance(receiver, Subscriber):
            self._time_out_after(delivery, receiver.max_hold_us or receiver.ack_timeout_us)
            if isinstance(receiver, WideSubscriber):
                receiver.quota.deliveries.append(delivery.attempts)
        if receiver.flow_control and len(attempts) < MAX_DELIVERY:
            wait_us = receiver.flow_control.sent(now.monotonic_us, len(receiver.deliveries))
            if wait_us:
                self._queues.start_cooldown(receiver, wait_us)

    def ack(
        self, receipts: Sequence[str], again: Again | None = None, status: int = 0
    ) -> list[str]:
        """Finishes their events. `status` is that of a webhook's response."""
        if again and again.payload:
            held = [d.attempts[r] for d, some in self._by_delivery(receipts, []) for r in some]
            growth = len(again.payload) * len(receipts) - sum(len(a.payload) for a in held)
            self._context.shared.budget.require(growth)
        late: list[str] = []
        self._outcomes.acked(self._end_all(receipts, late, Outcome.DELIVERED, status), again)
        return [receipt for receipt in late if not self._outcomes.acked_late(receipt, again)]

    def fail(self, receipts: Sequence[str], failure: Failure) -> list[str]:
        """Has their events retried, or made dead letters."""
        stale: list[str] = []
        failure = replace(failure, error=failure.error[: limits.ERROR_CHARACTERS])
        with self._one_record():
            for delivery, attempts in self._release(receipts, stale):
                for attempt in attempts:
                    self._outcomes.failed(attempt, delivery.sent_us, failure)
        return stale

    def hand_back(self, receipts: Sequence[str], status: int = 0) -> list[str]:
        """Puts their events back in their queues, with no attempt used."""
        stale: list[str] = []
        with self._one_record():
            for attempt in self._end_all(receipts, stale, Outcome.HANDED_BACK, status):
                self._outcomes.handed_back(attempt)
        return stale

    def extend(self, receipts: Sequence[str], duration_us: int) -> list[str]:
        """Has them time out this long from now."""
        stale: list[str] = []
        for delivery, held in self._by_delivery(receipts, stale):
            receiver = delivery.receiver
            if isinstance(receiver, Subscriber) and receiver.queues:
                extended = self._track(receiver, delivery.sent_us, self._untrack(delivery, held))
                extended.extended = True
                self._time_out_after(extended, duration_us)
            else:
                stale += held
        return stale

    def stop_extending(self, subscriber: Subscriber) -> None:
        """Ends `auto_extend`: the events that it held have at most `ack_timeout` from now."""
        subscriber.max_hold_us = 0
        latest_us = self._context.now.monotonic_us + subscriber.ack_timeout_us
        for delivery in subscriber.deliveries:
            if delivery.timeout and delivery.timeout.due_us > latest_us and not delivery.extended:
                self._context.monotonic_calls.cancel(delivery.timeout)
                self._time_out_after(delivery, subscriber.ack_timeout_us)

    def disconnect(self, subscriber: Subscriber, *, by_daemon: bool) -> None:
        """Returns the events of a subscriber that has gone to their queues, in slices."""
        culprit = subscriber.culprit()
        for delivery in subscriber.deliveries:
            self._context.monotonic_calls.cancel(delivery.timeout)
            lose = partial(self._lose, delivery, culprit, by_daemon)
            delivery.timeout = self._context.call_later(0, lose)

    def abandon(self, delay_us: int) -> Sliced[None]:
        """Ends every attempt, in slices, for a hand-over. An ack within `delay_us` still counts."""
        for delivery in dict.fromkeys(self._deliveries.values()):
            wait_us = delay_us
            if delivery.timeout:
                left_us = delivery.timeout.due_us - self._context.now.monotonic_us
                wait_us = max(0, min(delay_us, left_us))
            with self._one_record():
                for attempt in self._release_all(delivery):
                    self._outcomes.abandoned(attempt, wait_us)
            yield None

    def limit_suspects(self, subscriber: Receiver, attempts: list[Attempt]) -> list[Attempt]:
        """The attempts that it may be sent: one suspect at most. The others are put back."""
        allowed = []
        for attempt in attempts:
            if self._outcomes.is_suspect(attempt):
                if subscriber.suspect:
                    self._free(subscriber, [attempt])
                    self._outcomes.handed_back(attempt, with_backoff=True)
                    continue
                subscriber.suspect = attempt
            allowed.append(attempt)
        return allowed

    def attempts(self) -> Iterator[Attempt]:
        for delivery in dict.fromkeys(self._deliveries.values()):
            yield from delivery.attempts.values()

    def clear(self) -> Iterator[None]:
        self._context.shared.budget.in_flight -= self._size_bytes
        for delivery in dict.fromkeys(self._deliveries.values()):
            delivery.timeout = None
            delivery.attempts.clear()
            yield
        self._deliveries.clear()

    def count_bytes(self, receiver: Receiver, attempts: list[Attempt], sign: int) -> None:
        """Counts the memory that attempts keep from being evicted."""
        size_bytes = sign * (
            _ATTEMPT_BYTES * len(attempts) + sum(map(len, map(_PAYLOAD, attempts)))
        )
        receiver.in_flight_bytes += size_bytes
        self._size_bytes += size_bytes
        self._context.shared.budget.in_flight += size_bytes

    def _end_all(
        self, receipts: Sequence[str], stale: list[str], outcome: Outcome, status: int
    ) -> list[Attempt]:
        """Releases these attempts, and puts them into the history with one outcome."""
        context, ended = self._context, []
        for delivery, attempts in self._release(receipts, stale):
            report = context.report(outcome, delivery.sent_us)
            report.status = status
            events = [
                Ended(
                    a.event_id,
                    a.timer_id,
                    a.options.queue,
                    a.deadline_us,
                    a.number,
                    a.missed,
                    a.options.key,
                    a.options.labels,
                )
                for a in attempts
            ]
            context.add_all_history(report, events)
            ended += attempts
        return ended

    def _time_out_after(self, delivery: PendingDelivery, duration_us: int) -> None:
        delivery.timeout = self._context.call_later(duration_us, partial(self._time_out, delivery))

    def _time_out(self, delivery: PendingDelivery) -> int:
        receipts, receiver = list(delivery.attempts), delivery.receiver
        held = isinstance(receiver, Subscriber) and receiver.max_hold_us and not delivery.extended
        error = "no ack within max_hold" if held else "no ack within ack_timeout"
        self.fail(receipts, Failure(error, Outcome.TIMED_OUT))
        # With nothing in flight, a frozen subscriber would be the least loaded and get them again.
        queues = self._queues.by_name
        receiver.unresponsive = all(len(queues[name].subscribers) > 1 for name in receiver.queues)
        return _FAILURE_WORK * len(receipts)

    def _lose(self, delivery: PendingDelivery, culprit: Attempt | None, by_daemon: bool) -> int:
        attempts = self._release_all(delivery)
        with self._one_record():
            for each in attempts:
                self._outcomes.disconnected(each, delivery.sent_us, each is culprit, by_daemon)
        return _FAILURE_WORK * len(attempts)

    def _track(self, receiver: Receiver, sent_us: int, attempts: list[Attempt]) -> PendingDelivery:
        by_receipt = {attempt.receipt: attempt for attempt in attempts}
        delivery = PendingDelivery(receiver, sent_us, self._context.now.monotonic_us, by_receipt)
        receiver.deliveries[delivery] = None
        self._deliveries.update(dict.fromkeys(by_receipt, delivery))
        return delivery

    def _untrack(self, delivery: PendingDelivery, receipts: list[str]) -> list[Attempt]:
        deliveries, receiver = self._deliveries, delivery.receiver
        receiver.unresponsive = False
        self._queues.mark_dirty(receiver)
        for receipt in receipts:
            del deliveries[receipt]
        attempts = list(map(delivery.attempts.pop, receipts))
        if not delivery.attempts:
            self._context.monotonic_calls.cancel(delivery.timeout)
            del receiver.deliveries[delivery]
        return attempts

    def _by_delivery(
        self, receipts: Sequence[str], stale: list[str]
    ) -> list[tuple[PendingDelivery, list[str]]]:
        groups = []
        for delivery, group in groupby(dict.fromkeys(receipts), self.delivery_of):
            if delivery is None:
                stale += group
            else:
                groups.append((delivery, list(group)))
        return groups

    def _release(
        self, receipts: Sequence[str], stale: list[str]
    ) -> Iterator[tuple[PendingDelivery, list[Attempt]]]:
        """Stops tracking these attempts and frees their room. Their timers are the caller's job."""
        groups = self._by_delivery(receipts, stale)
        for delivery, held in groups:
            attempts = self._untrack(delivery, held)
            if not delivery.attempts:
                self._update_flow_control(delivery, alone=len(groups) == 1)
            self._free(delivery.receiver, attempts)
            yield delivery, attempts

    def _release_all(self, delivery: PendingDelivery) -> list[Attempt]:
        return [a for _, attempts in self._release(list(delivery.attempts), []) for a in attempts]

    def _update_flow_control(self, ended: PendingDelivery, *, alone: bool) -> None:
        receiver, now_us = ended.receiver, self._context.now.monotonic_us
        if flow_control := receiver.flow_control:
            left = receiver.deliveries
            oldest_age_us = now_us - next(iter(left)).since_us if left else 0
            if flow_control.acked(now_us - ended.since_us, oldest_age_us, len(left), alone=alone):
                self._queues.end_cooldown(receiver)

    def _free(self, receiver: Receiver, attempts: list[Attempt]) -> None:
        receiver.in_flight -= len(attempts)
        self.count_bytes(receiver, attempts, -1)
        if self._keys.in_use:
            self._keys.attempts_ended(attempts)
        if isinstance(receiver, Origin):
            receiver.share.release(receiver, attempts)
        for name, alike in groupby([attempt.options.queue for attempt in attempts]):
            self._queues.get(name).in_flight -= len(list(alike))
        if receiver.suspect and any(attempt is receiver.suspect for attempt in attempts):
            receiver.suspect = None
