"""The attempts that are out, and each way that one can end."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from timerd.common import limits
from timerd.common.units import SECOND
from timerd.core.context import Context
from timerd.core.dispatch.circuit_breaker import is_unanswered
from timerd.core.dispatch.queues import Queue, Queues
from timerd.core.dispatch.receivers import SHIPMENT_SIZE, Origin, Receiver, Shipment, Subscriber
from timerd.core.dispatch.throttle import asks_to_slow_down
from timerd.core.lifecycle import Timers
from timerd.core.outcomes import Again, Failure, Outcomes
from timerd.model.history import Note, Outcome, Report
from timerd.model.run import Run
from timerd.model.timer import Timer
from timerd.model.webhook_result import Contact, WebhookResult

_FAILURE_WORK = 4  # of a slice, for each event that fails


class _Released(Struct, gc=False):
    shipment: Shipment
    receipts: list[str]
    timers: list[Timer]


class Attempts:
    """Each method that takes receipts returns those that no longer count."""

    def __init__(
        self, context: Context, queues: Queues, timers: Timers, outcomes: Outcomes
    ) -> None:
        self._context = context
        self._queues = queues
        self._timers = timers
        self._outcomes = outcomes
        self._shipments: dict[str, Shipment] = {}  # by receipt

    def __len__(self) -> int:
        return len(self._shipments)

    def begin(self, receiver: Receiver, sent_us: int, timers: dict[str, Timer]) -> None:
        shipment = self._track(receiver, sent_us, timers)
        if isinstance(receiver, Subscriber):
            self._time_out_after(shipment, receiver.ack_timeout_us)
        if receiver.flow_control and len(timers) < SHIPMENT_SIZE:
            cooldown_us = receiver.flow_control.sent(
                self._context.now.monotonic_us, len(receiver.shipments)
            )
            if cooldown_us:
                self._queues.cooldown(receiver, cooldown_us)

    def finish(
        self, receipts: Sequence[str], again: Again | None = None, status: int = 0
    ) -> list[str]:
        context = self._context
        if again and again.payload:
            growth = len(again.payload) * len(receipts) - self._payload_bytes(receipts)
            context.shared.budget.require(growth)
        late: list[str] = []
        timers: list[Timer] = []
        for released in self._release(receipts, late):
            timers += released.timers
            report = context.report(Outcome.DELIVERED, released.shipment.sent_us)
            report.status = status
            context.shared.history.notes.extend(_notes(report, released))
        context.counters.count_outcome(Outcome.DELIVERED, len(timers))
        if others := timers if again else self._timers.end_plain(timers):
            with self._timers.updating():
                self._outcomes.finish(others, again)
        return [receipt for receipt in late if not self._finish_late(receipt, again)]

    def fail(self, receipts: Sequence[str], failure: Failure) -> list[str]:
        stale: list[str] = []
        failure = replace(failure, error=failure.error[: limits.ERROR_CHARACTERS])
        with self._timers.updating():
            for released in self._release(receipts, stale):
                for timer in released.timers:
                    self._outcomes.fail(timer, released.shipment.sent_us, failure)
        return stale

    def hand_back(self, receipts: Sequence[str], status: int = 0) -> list[str]:
        stale: list[str] = []
        with self._timers.updating():
            for released in self._release(receipts, stale):
                report = self._context.report(Outcome.HANDED_BACK, released.shipment.sent_us)
                report.status = status
                self._context.shared.history.notes.extend(_notes(report, released))
                self._context.counters.count_outcome(Outcome.HANDED_BACK, len(released.timers))
                for timer in released.timers:
                    self._outcomes.put_back(timer)
        return stale

    def extend(self, receipts: Sequence[str], duration_us: int) -> list[str]:
        stale: list[str] = []
        for shipment, held in self._by_shipment(receipts, stale):
            receiver = shipment.receiver
            if isinstance(receiver, Subscriber) and receiver.queues:
                timers = dict(zip(held, self._take_from(shipment, held), strict=True))
                self._time_out_after(self._track(receiver, shipment.sent_us, timers), duration_us)
            else:
                stale += held
        return stale

    def replied(self, receipt: str, reply: WebhookResult) -> None:
        """Ends a webhook attempt."""
        shipment = self._shipments.get(receipt)
        if shipment is None:  # it was put off
            if not reply.error:
                self._finish_late(receipt, None)
            return
        origin, timer = shipment.receiver, shipment.timers[receipt]
        queue = self._queues.get(timer.options.queue)
        assert isinstance(origin, Origin)
        if reply.contact is Contact.NOT_TRIED:
            self._queues.cooldown(origin, SECOND)
            self.hand_back([receipt])
            return
        origin.share.record_result(
            origin, reply.contact, self._context.now.monotonic_us - shipment.since_us
        )
        self._queues.record_result(origin, well=reply.contact is not Contact.UNREACHABLE)
        if queue.origin is origin and not self._judge_queue(queue, timer, shipment.since_us, reply):
            self.hand_back([receipt], reply.status)
        elif not reply.error:
            self.finish([receipt], status=reply.status)
        else:
            self.fail([receipt], Failure.of(reply))

    def disconnect(self, subscriber: Subscriber, *, by_daemon: bool) -> None:
        """Its events go back to their queues, a shipment at a time."""
        held = [timer for shipment in subscriber.shipments for timer in shipment.timers.values()]
        repeaters = [t for t in held if type(t.progress) is Run and t.progress.disconnects]
        # Only an event that alone was there each time can be what kills its workers.
        candidates = held if len(held) == 1 else repeaters
        culprit = candidates[0] if len(candidates) == 1 else None
        for shipment in subscriber.shipments:
            self._context.monotonic_calls.cancel(shipment.timeout)
            action = partial(self._lose, shipment, culprit, by_daemon)
            shipment.timeout = self._context.after(0, action)

    def put_off(self, delay_us: int) -> Iterator[None]:
        """Ends every attempt, for a hand-over. A success within `delay_us` still counts."""
        for shipment in dict.fromkeys(self._shipments.values()):
            wait_us = delay_us
            if shipment.timeout:
                left_us = shipment.timeout.due_us - self._context.now.monotonic_us
                wait_us = max(0, min(delay_us, left_us))
            with self._timers.updating():
                for timer in self._release_all(shipment):
                    self._outcomes.put_off(timer, wait_us)
            yield

    def keep_suspects_apart(self, subscriber: Subscriber, timers: list[Timer]) -> list[Timer]:
        """Of events that a lost stream could make dead letters, it may hold one at a time."""
        kept = []
        for timer in timers:
            if self._outcomes.is_suspect(timer):
                if subscriber.suspect:
                    self._free(subscriber, [timer])
                    self._outcomes.put_back(timer, later=True)
                    continue
                subscriber.suspect = timer
            kept.append(timer)
        return kept

    def clear(self) -> Iterator[None]:
        for shipment in dict.fromkeys(self._shipments.values()):
            shipment.timeout = None
            shipment.timers.clear()
            yield
        self._shipments.clear()

    def _judge_queue(self, queue: Queue, timer: Timer, sent_us: int, reply: WebhookResult) -> bool:
        """Returns whether the attempt counts. Of those refused together, only the first does."""
        now_us, counts = self._context.now.monotonic_us, True
        if asks_to_slow_down(reply):
            refused_before = timer.run is not None and timer.run.last_error == reply.error
            if not queue.throttle.is_about_one_event(refused_before=refused_before):
                asked_us = min(reply.retry_after_us or 0, queue.retry_policy(timer).max_backoff_us)
                counts = queue.throttle.refused(sent_us, now_us, asked_us)
                queue.breaker.limit = 1
        elif not is_unanswered(reply):
            queue.throttle.accepted(sent_us, now_us)
        if counts:
            self._queues.record_result(queue, well=not is_unanswered(reply))
        self._queues.honour_throttle(queue)
        return counts

    def _payload_bytes(self, receipts: Sequence[str]) -> int:
        groups = self._by_shipment(receipts, [])
        return sum(len(shipment.timers[each].payload) for shipment, held in groups for each in held)

    def _finish_late(self, receipt: str, again: Again | None) -> bool:
        event_id, _, cooldown = receipt.partition(".")
        return self._outcomes.finish_late(cooldown.partition(".")[2], event_id, again)

    def _time_out_after(self, shipment: Shipment, duration_us: int) -> None:
        shipment.timeout = self._context.after(duration_us, partial(self._time_out, shipment))

    def _time_out(self, shipment: Shipment) -> int:
        receipts = list(shipment.timers)
        self.fail(receipts, Failure("no ack within ack_timeout", Outcome.TIMED_OUT))
        # Having nothing out, a frozen subscriber would be the least loaded and get them again.
        receiver = shipment.receiver
        receiver.silent = all(len(queue.subscribers) > 1 for queue in receiver.queues)
        return _FAILURE_WORK * len(receipts)

    def _lose(self, shipment: Shipment, culprit: Timer | None, by_daemon: bool) -> int:
        timers = self._release_all(shipment)
        with self._timers.updating():
            for timer in timers:
                self._outcomes.lose(timer, shipment.sent_us, timer is culprit, by_daemon)
        return _FAILURE_WORK * len(timers)

    def _track(self, receiver: Receiver, sent_us: int, timers: dict[str, Timer]) -> Shipment:
        shipment = Shipment(receiver, sent_us, self._context.now.monotonic_us, timers)
        receiver.shipments[shipment] = None
        self._shipments.update(dict.fromkeys(timers, shipment))
        return shipment

    def _by_shipment(
        self, receipts: Sequence[str], unknown: list[str]
    ) -> list[tuple[Shipment, list[str]]]:
        groups = []
        for shipment, group in groupby(dict.fromkeys(receipts), self._shipments.get):
            if shipment is None:
                unknown += group
            else:
                groups.append((shipment, list(group)))
        return groups

    def _release(self, receipts: Sequence[str], unknown: list[str]) -> Iterator[_Released]:
        """Ends these attempts, and leaves their timers to the caller."""
        groups = self._by_shipment(receipts, unknown)
        for shipment, held in groups:
            timers = self._take_from(shipment, held)
            if not shipment.timers:
                self._set_pace(shipment, alone=len(groups) == 1)
            self._free(shipment.receiver, timers)
            yield _Released(shipment, held, timers)

    def _release_all(self, shipment: Shipment) -> list[Timer]:
        return [t for each in self._release(list(shipment.timers), []) for t in each.timers]

    def _take_from(self, shipment: Shipment, receipts: list[str]) -> list[Timer]:
        shipments, receiver = self._shipments, shipment.receiver
        receiver.silent = False
        self._queues.touch(receiver)
        for receipt in receipts:
            del shipments[receipt]
        timers = list(map(shipment.timers.pop, receipts))
        if not shipment.timers:
            self._context.monotonic_calls.cancel(shipment.timeout)
            del receiver.shipments[shipment]
        return timers

    def _set_pace(self, answered: Shipment, *, alone: bool) -> None:
        receiver, now_us = answered.receiver, self._context.now.monotonic_us
        if receiver.flow_control:
            left = receiver.shipments
            oldest_age_us = now_us - next(iter(left)).since_us if left else 0
            if receiver.flow_control.answered(
                now_us - answered.since_us, oldest_age_us, len(left), alone=alone
            ):
                self._queues.end_cooldown(receiver)

    def _free(self, receiver: Receiver, timers: list[Timer]) -> None:
        receiver.in_flight -= len(timers)
        if isinstance(receiver, Origin):
            receiver.share.release(receiver, timers)
        for name, alike in groupby([timer.options.queue for timer in timers]):
            self._queues.get(name).in_flight -= len(list(alike))
        if receiver.suspect and any(timer is receiver.suspect for timer in timers):
            receiver.suspect = None


def _notes(report: Report, released: _Released) -> Iterable[Note]:
    return [
        Note.of(report, t.id, t.options.queue, t.progress, t.progress.attempts + 1)
        if type(t.progress) is Run
        else Note(report, receipt, t.id, t.options.queue, t.due_us, 1)
        for receipt, t in zip(released.receipts, released.timers, strict=True)
    ]
