"""The client for asyncio."""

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

from timerd_client._batch import Batch
from timerd_client._bulk import BulkSchedule
from timerd_client._calls import BaseClient, BlockingCalls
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
from timerd_client._subscriber import MAX_HOLD_SECONDS, subscribe_options
from timerd_client._subscription import AsyncSubscription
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
    """Client's names, awaited. Calls that are in flight together are sent together."""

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
        """Stores a timer. See Client.schedule."""
        return await self._pipeline.submit(schedule_row(target, after, at, id, payload, options))

    async def reschedule(
        self, id: str, *, after: Duration | None = None, at: datetime | None = None
    ) -> Scheduled:
        """Moves a timer's deadline. Raises NotFound if the timer is gone."""
        return await self._pipeline.submit(reschedule_row(id, after, at))

    async def cancel(self, id: str) -> CancelOutcome:
        """Ends a timer, and says whether that was in time."""
        return await self._pipeline.submit(cancel_row(id))

    async def schedule_many(
        self, timers: Iterable[NewTimer] | AsyncIterable[NewTimer]
    ) -> Sequence[Scheduled]:
        """Stores any number of timers. See Client.schedule_many."""
        loop = asyncio.get_running_loop()
        bulk = BulkSchedule()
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
        max_in_flight: int | None = None,
        ack_timeout: Duration | None = None,
        idle_timeout: Duration | None = None,
        max_hold: Duration = MAX_HOLD_SECONDS,
    ) -> AsyncSubscription:
        """Events for `async for`. See Client.subscribe."""
        options = subscribe_options(callback, more, max_in_flight, ack_timeout, max_hold)
        return AsyncSubscription(self, self._session, options, idle_timeout)

    async def consume(
        self, handlers: Handlers, *, concurrency: int = 1, **options: Unpack[ConsumeOptions]
    ) -> None:
        """As Client.consume, and cancelling it stops it too. Plain functions run in threads."""
        await consume_async(self._session, handlers, concurrency, **options)

    async def close(self) -> None:
        """Hands back unstarted events, waits for running handlers, and sends what is queued."""
        await asyncio.to_thread(self._session.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @functools.cached_property
    def _calls(self) -> BlockingCalls:
        calls = object.__new__(BlockingCalls)
        vars(calls).update(vars(self))  # the same connection
        return calls

    async def _in_thread(self, call: Callable[[], T]) -> T:
        # Not the loop's own few threads: while the daemon is down, calls would take them all.
        return await asyncio.get_running_loop().run_in_executor(self._session.threads(), call)

    call = _awaited(BlockingCalls.call)
    get = _awaited(BlockingCalls.get)
    stats = _awaited(BlockingCalls.stats)
    history = _awaited(BlockingCalls.history)
    preview = _awaited(BlockingCalls.preview)
    pause = _awaited(BlockingCalls.pause)
    resume = _awaited(BlockingCalls.resume)
    run_now = _awaited(BlockingCalls.run_now)
    cancel_many = _awaited(BlockingCalls.cancel_many)
    register_callback = _awaited(BlockingCalls.register_callback)
    remove_callback = _awaited(BlockingCalls.remove_callback)
    retry_dead_letters = _awaited(BlockingCalls.retry_dead_letters)
    delete_dead_letters = _awaited(BlockingCalls.delete_dead_letters)
    secret = _awaited(BlockingCalls.secret)
    rotate_secret = _awaited(BlockingCalls.rotate_secret)
    import_items = _awaited(BlockingCalls.import_items)
    namespaces = _awaited(BlockingCalls.namespaces)
    cluster = _awaited(BlockingCalls.cluster)
    advance_clock = _awaited(BlockingCalls.advance_clock)
    list = _iterated(BlockingCalls.list)
    list_callbacks = _iterated(BlockingCalls.list_callbacks)
    list_dead_letters = _iterated(BlockingCalls.list_dead_letters)
    export = _iterated(BlockingCalls.export)
