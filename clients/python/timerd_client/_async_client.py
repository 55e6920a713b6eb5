"""The client for asyncio. Its less frequent calls are the blocking ones, run in threads."""

import asyncio
import functools
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Sequence,
)
from datetime import datetime
from itertools import islice
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from timerd_client._base_client import BaseClient
from timerd_client._batch import Batch
from timerd_client._bulk import BulkSchedule
from timerd_client._calls import BlockingCalls
from timerd_client._consume import ConsumeOptions, Handlers, consume_async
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
from timerd_client._subscription import AsyncSubscription
from timerd_client._tracing import current_trace
from timerd_client.values import CancelOutcome, Duration, Scheduled

P = ParamSpec("P")
T = TypeVar("T")

_ITEMS_PER_HAND_OFF = 100


def _awaited(
    method: Callable[Concatenate[BlockingCalls, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_thread(lambda: method(self._calls, *args, **kwargs))

    return call


def _iterated(
    method: Callable[Concatenate[BlockingCalls, P], Iterator[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    @functools.wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        items = method(self._calls, *args, **kwargs)
        while some := await self._in_thread(lambda: list(islice(items, _ITEMS_PER_HAND_OFF))):
            for item in some:
                yield item

    return call


class AsyncClient(BaseClient):
    """The asyncio client of timerd, with the methods of `Client`. Concurrent calls are batched."""

    async def schedule(
        self,
        target: Target,
        *,
        after: Duration | None = None,
        at: datetime | None = None,
        id: str | None = None,
        payload: object = None,
        **options: Unpack[TimerOptions],
    ) -> Scheduled:
        """Stores a timer that fires `after` a delay or `at` a time, and returns once it is on disk.

        `Client.schedule` explains the options, the result and the errors.
        """
        return await self._pipeline.submit(
            schedule_row(target, after, at, id, payload, options, current_trace()), self._namespace
        )

    async def reschedule(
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
        return await self._pipeline.submit(
            reschedule_row(id, after, at, request_id, dedupe_for), self._namespace
        )

    async def cancel(
        self, id: str, *, request_id: str | None = None, dedupe_for: Duration | None = None
    ) -> CancelOutcome:
        """Ends a timer. Returns CANCELLED, TOO_LATE if its event was sent, or NOT_FOUND.

        `request_id` and `dedupe_for` are as for `schedule`.
        """
        return await self._pipeline.submit(cancel_row(id, request_id, dedupe_for), self._namespace)

    async def schedule_many(
        self, timers: Iterable[NewTimer] | AsyncIterable[NewTimer]
    ) -> Sequence[Scheduled]:
        """Stores any number of timers, also from an async iterable. See `Client.schedule_many`."""
        loop = asyncio.get_running_loop()
        bulk = BulkSchedule(self._namespace)
        waiters: deque[asyncio.Future[Batch]] = deque()

        async def send(batches: Iterable[Batch]) -> None:
            for batch in batches:
                waiters.append(loop.create_future())
                self._pipeline.submit_batch(batch, waiters[-1], loop)
                if len(waiters) > MAX_IN_FLIGHT:
                    bulk.record_reply(await waiters.popleft())
                await asyncio.sleep(0)

        if isinstance(timers, AsyncIterable):
            async for timer in timers:
                await send(bulk.add([timer]))
                if bulk.fatal:
                    break
        else:
            await send(bulk.add(timers))
        await send(bulk.flush())
        for waiter in waiters:
            bulk.record_reply(await waiter)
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
    ) -> AsyncSubscription:
        """The events of one or more callbacks, for `async for`. See `Client.subscribe`."""
        options = subscribe_options(
            self._view, callback, more, namespaces, max_in_flight, ack_timeout, max_hold
        )
        return AsyncSubscription(self, self._session, options, idle_timeout)

    async def consume(
        self, handlers: Handlers, *, concurrency: int = 1, **options: Unpack[ConsumeOptions]
    ) -> None:
        """Runs handlers as `Client.consume` does, or until cancelled. Plain ones run in threads."""
        await consume_async(self._session, self._view, handlers, concurrency, **options)

    async def close(self) -> None:
        """Hands back unstarted events, waits for running handlers, and sends what is queued.

        A view from `in_namespace` ends only its own subscriptions, and leaves the connection open.
        """
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def _calls(self) -> BlockingCalls:
        """The blocking methods, on this client's own connection."""
        calls = object.__new__(BlockingCalls)
        vars(calls).update(vars(self))
        return calls

    async def _in_thread(self, call: Callable[[], T]) -> T:
        # Not the loop's own few threads: while the daemon is down, calls would take them all.
        return await asyncio.get_running_loop().run_in_executor(self._session.threads(), call)

    # Editors do not see the docstring that a wrapper copies, so each has a summary here.
    call = _awaited(BlockingCalls.call)
    """Makes any unary RPC. See `Client.call`."""
    get = _awaited(BlockingCalls.get)
    """Fetches one timer. See `Client.get`."""
    stats = _awaited(BlockingCalls.stats)
    """Counts the namespace's timers and outcomes. See `Client.stats`."""
    history = _awaited(BlockingCalls.history)
    """The latest outcomes of events. See `Client.history`."""
    preview = _awaited(BlockingCalls.preview)
    """The deadlines that a series would have. See `Client.preview`."""
    pause = _awaited(BlockingCalls.pause)
    """Holds back a timer or a callback. See `Client.pause`."""
    resume = _awaited(BlockingCalls.resume)
    """Undoes `pause`. See `Client.resume`."""
    run_now = _awaited(BlockingCalls.run_now)
    """Fires a timer now. See `Client.run_now`."""
    cancel_many = _awaited(BlockingCalls.cancel_many)
    """Cancels the timers that match. See `Client.cancel_many`."""
    apply = _awaited(BlockingCalls.apply)
    """Makes an owner's series exactly the given ones. See `Client.apply`."""
    purge = _awaited(BlockingCalls.purge)
    """Erases the timers, dead letters and history that match. See `Client.purge`."""
    register_callback = _awaited(BlockingCalls.register_callback)
    """Sets how a callback is delivered. See `Client.register_callback`."""
    remove_callback = _awaited(BlockingCalls.remove_callback)
    """Removes a registration. See `Client.remove_callback`."""
    retry_dead_letters = _awaited(BlockingCalls.retry_dead_letters)
    """Sends dead letters again. See `Client.retry_dead_letters`."""
    delete_dead_letters = _awaited(BlockingCalls.delete_dead_letters)
    """Deletes dead letters. See `Client.delete_dead_letters`."""
    secret = _awaited(BlockingCalls.secret)
    """The secret that signs webhooks. See `Client.secret`."""
    rotate_secret = _awaited(BlockingCalls.rotate_secret)
    """Changes the secret that signs webhooks. See `Client.rotate_secret`."""
    import_items = _awaited(BlockingCalls.import_items)
    """Stores exported items. See `Client.import_items`."""
    namespaces = _awaited(BlockingCalls.namespaces)
    """The namespaces that the token may use. See `Client.namespaces`."""
    delete_namespace = _awaited(BlockingCalls.delete_namespace)
    """Erases all that a namespace holds. See `Client.delete_namespace`."""
    cluster = _awaited(BlockingCalls.cluster)
    """The nodes, and who owns each namespace. See `Client.cluster`."""
    advance_clock = _awaited(BlockingCalls.advance_clock)
    """Moves a manual clock. See `Client.advance_clock`."""
    list = _iterated(BlockingCalls.list)
    """The timers that match, for `async for`. See `Client.list`."""
    list_history = _iterated(BlockingCalls.list_history)
    """Every outcome that matches, for `async for`. See `Client.list_history`."""
    list_callbacks = _iterated(BlockingCalls.list_callbacks)
    """The callbacks, for `async for`. See `Client.list_callbacks`."""
    list_dead_letters = _iterated(BlockingCalls.list_dead_letters)
    """The dead letters, for `async for`. See `Client.list_dead_letters`."""
    export = _iterated(BlockingCalls.export)
    """All that the namespace stores, for `async for`. See `Client.export`."""
