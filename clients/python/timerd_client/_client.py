"""The blocking client."""

from collections import deque
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Self, Unpack

from timerd_client._batch import Batch
from timerd_client._bulk import BulkSchedule
from timerd_client._calls import BlockingCalls
from timerd_client._consume import ConsumeOptions, Handlers, consume
from timerd_client._pipeline import ThreadWaiter
from timerd_client._rows import (
    NewTimer,
    Target,
    TimerOptions,
    cancel_row,
    reschedule_row,
    schedule_row,
)
from timerd_client._send_queue import MAX_IN_FLIGHT
from timerd_client._subscriber import MAX_HOLD_SECONDS, subscribe_options
from timerd_client._subscription import Subscription
from timerd_client.values import CancelOutcome, Duration, Scheduled


class Client(BlockingCalls):
    """A client of timerd. Share one among threads: their calls are sent together."""

    def schedule(
        self,
        target: Target,
        *,
        after: Duration | None = None,
        at: datetime | None = None,
        id: str | None = None,
        payload: object = None,
        **options: Unpack[TimerOptions],
    ) -> Scheduled:
        """Stores a timer for a callback name or a Webhook, and returns once it is on disk.

        The payload is bytes, text, or a value to send as JSON. Without `id`, the daemon makes one.
        """
        result: Scheduled = self._pipeline.call(
            schedule_row(target, after, at, id, payload, options)
        )
        return result

    def reschedule(
        self, id: str, *, after: Duration | None = None, at: datetime | None = None
    ) -> Scheduled:
        """Moves a timer's deadline. Raises NotFound if the timer is gone."""
        result: Scheduled = self._pipeline.call(reschedule_row(id, after, at))
        return result

    def cancel(self, id: str) -> CancelOutcome:
        """Ends a timer, and says whether that was in time."""
        result: CancelOutcome = self._pipeline.call(cancel_row(id))
        return result

    def schedule_many(self, timers: Iterable[NewTimer]) -> Sequence[Scheduled]:
        """Stores any number of timers, in order, reading them as fast as the daemon takes them.

        If some fail, the others are stored, and ScheduleManyError names each failure.
        """
        bulk = BulkSchedule()
        waiters: deque[ThreadWaiter] = deque()

        def send(batches: Iterable[Batch]) -> None:
            for batch in batches:
                waiters.append(ThreadWaiter())
                self._pipeline.submit_batch(batch, waiters[-1], None)
                if len(waiters) > MAX_IN_FLIGHT:
                    bulk.record_reply(waiters.popleft().get())

        send(bulk.add(timers))
        send(bulk.flush())
        for waiter in waiters:
            bulk.record_reply(waiter.get())
        return bulk.result()

    def subscribe(
        self,
        callback: str | Sequence[str],
        *more: str,
        max_in_flight: int | None = None,
        ack_timeout: Duration | None = None,
        idle_timeout: Duration | None = None,
        max_hold: Duration = MAX_HOLD_SECONDS,
    ) -> Subscription:
        """The events of one or more callbacks, as they fall due.

        max_in_flight: events that may be unanswered at once. Default 256.
        ack_timeout: how soon the events of a frozen subscriber go to another. Default 60 s.
        idle_timeout: ends the loop after that long with no event.
        max_hold: for how long the client extends the time of an event that is not answered.
        """
        options = subscribe_options(callback, more, max_in_flight, ack_timeout, max_hold)
        subscription = Subscription(self, self._session, options, idle_timeout)
        subscription._wait_until_open()
        return subscription

    def consume(
        self, handlers: Handlers, *, concurrency: int = 1, **options: Unpack[ConsumeOptions]
    ) -> None:
        """BlockingCalls each callback's handler with its events. A return acks, a raise retries.

        Runs until SIGTERM, Ctrl-C, the `stop` event or `close`, and then lets running handlers
        finish. Also takes `max_in_flight`, `ack_timeout`, `max_hold` and `signals=False`.
        """
        consume(self._session, handlers, concurrency, **options)

    def close(self) -> None:
        """Hands back unstarted events, waits for running handlers, and sends what is queued."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
