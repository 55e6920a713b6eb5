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
from timerd_client._subscriber import MAX_HOLD_SECONDS, Namespaces, subscribe_options
from timerd_client._subscription import Subscription
from timerd_client._tracing import current_trace
from timerd_client.values import CancelOutcome, Duration, Scheduled


class Client(BlockingCalls):
    """A blocking client of timerd. Share one among threads: their calls are batched."""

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
        """Stores a timer, and returns once it is on disk. Durations are seconds or timedeltas.

        Args:
            target: A callback name, whose subscribers get the event, or a `Webhook`.
            after: The delay until it fires. Give this or `at`; a series needs neither.
            at: The time when it fires, with a time zone. A past time fires now.
            id: Names the timer, in up to 255 bytes. Without it, the daemon makes one.
            payload: Bytes, text, or a value to send as JSON. Up to 256 KiB.
            headers: Text that goes with each event. Up to 8 KiB.
            key: Events of one callback with the same key go out one at a time, in deadline order.
            labels: Up to 8 names with values, all text, to find, cancel or purge the timer by.
            if_exists: If the id is taken: "fail" (the default), "replace" or "keep".
            max_wait: With "replace", how far a burst of calls may put the deadline off.
            retry: A `RetryPolicy`, whose fields override the callback's.
            max_lateness: Drops a run that cannot start within this.
            every: Makes a series at a fixed rate.
            gap: Makes a series with a fixed delay after the end of each run.
            cron: Makes a series from a cron expression, such as "0 9 * * MON".
            rrule: Makes a series from a rule of RFC 5545, such as "FREQ=WEEKLY;BYDAY=TU", which
                starts at `at`. It may have the lines DTSTART, RDATE and EXDATE.
            timezone: An IANA name or a ZoneInfo, for `cron`, `rrule` or an `every` of whole days.
                That of `rrule` is by default the zone of `at`.
            offset: Moves each deadline of a series: -900 is a quarter of an hour before.
            jitter: Puts each run of a series off by a random time up to this.
            until: No run of the series has a later deadline.
            max_runs: Ends the series after this many runs, missed ones included.
            max_concurrent: Runs of the series that may be in flight at once. Default 1.
            catch_up: Delivers each missed run, instead of folding them into one event.
            request_id: Names this call, in up to 128 bytes. The same call made again gets its
                first answer and changes nothing, even after its timer has fired.
            dedupe_for: How long `request_id` is remembered. Default 60 s, at most 30 days.

        Returns:
            The timer's `id` and `deadline`, and the `outcome`: CREATED, REPLACED or KEPT.

        Raises:
            InvalidArgument: An argument is wrong or over its limit.
            AlreadyExists: The id is taken, and `if_exists` is "fail".
            ResourceExhausted: The daemon is at a limit. Nothing was stored.
            Unauthenticated: The token is missing or unknown.
            PermissionDenied: The token may not write here, or the webhook's address is barred.
            Unavailable: No daemon replied in time. It says if the timer may have been stored.
        """
        result: Scheduled = self._pipeline.call(
            schedule_row(target, after, at, id, payload, options, current_trace()), self._namespace
        )
        return result

    def reschedule(
        self,
        id: str,
        *,
        after: Duration | None = None,
        at: datetime | None = None,
        request_id: str | None = None,
        dedupe_for: Duration | None = None,
    ) -> Scheduled:
        """Moves a timer's deadline. Raises NotFound if the timer is gone.

        `request_id` and `dedupe_for` are as for `schedule`.
        """
        result: Scheduled = self._pipeline.call(
            reschedule_row(id, after, at, request_id, dedupe_for), self._namespace
        )
        return result

    def cancel(
        self, id: str, *, request_id: str | None = None, dedupe_for: Duration | None = None
    ) -> CancelOutcome:
        """Ends a timer. Returns CANCELLED, TOO_LATE if its event was sent, or NOT_FOUND.

        `request_id` and `dedupe_for` are as for `schedule`.
        """
        result: CancelOutcome = self._pipeline.call(
            cancel_row(id, request_id, dedupe_for), self._namespace
        )
        return result

    def schedule_many(self, timers: Iterable[NewTimer]) -> Sequence[Scheduled]:
        """Stores any number of timers, in order, reading them as fast as the daemon takes them.

        If some fail, the others are stored, and ScheduleManyError names each failure.
        """
        bulk = BulkSchedule(self._namespace)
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
        namespaces: Namespaces | None = None,
        max_in_flight: int | None = None,
        ack_timeout: Duration | None = None,
        idle_timeout: Duration | None = None,
        max_hold: Duration = MAX_HOLD_SECONDS,
    ) -> Subscription:
        """The events of one or more callbacks, as they fall due.

        namespaces: a name or a prefix such as "tenant-*", or several, in place of the client's own.
        max_in_flight: events that may be unanswered at once. By default it adapts, from 256.
        ack_timeout: how soon the events of a frozen subscriber go to another. Default 60 s.
        idle_timeout: ends the loop after that long with no event.
        max_hold: for how long the client extends the time of an event that is not answered.
        """
        options = subscribe_options(
            self._view, callback, more, namespaces, max_in_flight, ack_timeout, max_hold
        )
        subscription = Subscription(self, self._session, options, idle_timeout)
        subscription._wait_until_open()
        return subscription

    def consume(
        self, handlers: Handlers, *, concurrency: int = 1, **options: Unpack[ConsumeOptions]
    ) -> None:
        """Calls each callback's handler with its events. A return acks, a raise retries.

        Runs `concurrency` handlers at once until SIGTERM, Ctrl-C, the `stop` event or `close`, and
        then lets them finish. `signals=False` leaves signals alone. `namespaces`, `max_in_flight`,
        `ack_timeout` and `max_hold` are as for `subscribe`.
        """
        consume(self._session, self._view, handlers, concurrency, **options)

    def close(self) -> None:
        """Hands back unstarted events, waits for running handlers, and sends what is queued.

        A view from `in_namespace` ends only its own subscriptions, and leaves the connection open.
        """
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
