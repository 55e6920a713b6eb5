"""What the result of a webhook request means, for its event and for the requests after it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from http import HTTPStatus

from timerd.common.units import SECOND
from timerd.core.context import Context
from timerd.core.dispatch.in_flight import InFlight
from timerd.core.queues.circuit_breaker import is_unanswered
from timerd.core.queues.queue import Queue
from timerd.core.queues.rate_limiter import asks_to_slow_down
from timerd.core.queues.receivers import Origin
from timerd.core.queues.registry import Queues
from timerd.model.attempt import Attempt, Failure
from timerd.model.webhook_result import Contact, WebhookResult


class WebhookResults:
    """Ends webhook attempts, and feeds the circuit breakers and rate limiters."""

    def __init__(
        self,
        context: Context,
        queues: Queues,
        in_flight: InFlight,
        ack_soon: Callable[[list[str]], None],
    ) -> None:
        self._ack_soon = ack_soon
        self._now = context.now
        self._queues = queues
        self._in_flight = in_flight

    def apply(self, results: Iterable[tuple[str, WebhookResult]]) -> None:
        """Ends the attempts with these receipts. Successes end together, which costs far less."""
        succeeded = defaultdict(list)
        for receipt, result in results:
            if self._record(receipt, result):
                succeeded[result.status].append(receipt)
        for status, receipts in succeeded.items():
            self._in_flight.ack(receipts, status=status)

    def _record(self, receipt: str, result: WebhookResult) -> bool:
        """Returns whether the attempt is left to be acked. Any other has ended."""
        in_flight = self._in_flight
        delivery = in_flight.delivery_of(receipt)
        if delivery is None:  # it was abandoned
            if not result.error:
                self._ack_soon([receipt])
            return False
        origin, attempt, sent_us = delivery.receiver, delivery.attempts[receipt], delivery.since_us
        assert isinstance(origin, Origin)
        if result.contact is Contact.NOT_TRIED:
            self._queues.start_cooldown(origin, SECOND)
            in_flight.hand_back([receipt])
            return False
        origin.share.record_result(origin, result.contact, self._now.monotonic_us - sent_us)
        self._update_breaker(origin, ok=result.contact is not Contact.UNREACHABLE)
        queue = self._queues.get(attempt.options.queue)
        if queue.origin is origin and not self._update_queue(queue, attempt, sent_us, result):
            in_flight.hand_back([receipt], result.status)
        elif result.error:
            failure = Failure(
                result.error,
                permanent=result.status == HTTPStatus.GONE,
                at_least_us=result.retry_after_us or 0,
                status=result.status,
                excerpt=result.excerpt,
            )
            in_flight.fail([receipt], failure)
        else:
            return True
        return False

    def _update_queue(
        self, queue: Queue, attempt: Attempt, sent_us: int, result: WebhookResult
    ) -> bool:
        """Returns whether the attempt counts. Of those refused together, only the first does."""
        limiter, now_us, counts = queue.rate_limiter, self._now.monotonic_us, True
        if asks_to_slow_down(result):
            run = attempt.run  # its last error goes on with the reply, which may differ each time
            refused_before = run is not None and run.last_error.startswith(result.error)
            if not limiter.is_about_one_event(refused_before=refused_before):
                most_us = queue.retry_policy(attempt.options).max_backoff_us
                counts = limiter.refused(sent_us, now_us, min(result.retry_after_us or 0, most_us))
                queue.breaker.limit = 1
        elif not is_unanswered(result):
            limiter.accepted(sent_us, now_us)
        if counts:
            self._update_breaker(queue, ok=not is_unanswered(result))
        if limiter.paused_until_us > (queue.cooldown.due_us if queue.cooldown else now_us):
            self._queues.start_cooldown(queue, limiter.paused_until_us - now_us)
        return counts

    def _update_breaker(self, subject: Queue | Origin, *, ok: bool) -> None:
        if ok:
            if subject.breaker.succeeded():
                self._queues.end_cooldown(subject)
        elif cooldown_us := subject.breaker.failed(cooling_down=subject.cooldown is not None):
            self._queues.start_cooldown(subject, cooldown_us)
