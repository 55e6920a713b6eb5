"""What `subscribe` returns: blocking and async iterators of events."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from queue import Empty
from typing import Self

from timerd_client._event import Event
from timerd_client._session import Session
from timerd_client._subscriber import DRAIN_SECONDS, SubscribeOptions, Subscriber
from timerd_client._units import duration_us
from timerd_client.values import Duration

_EVENTS_BETWEEN_YIELDS = 256


class _Subscription:
    """The base of both iterators. Each new loop over one gets a new Subscriber."""

    def __init__(
        self,
        client: object,
        session: Session,
        options: SubscribeOptions,
        idle_timeout: Duration | None,
    ) -> None:
        self._idle = None
        if idle_timeout is not None:
            self._idle = max(0, duration_us("idle_timeout", idle_timeout) / 1e6)
        self._client = client  # a client that nobody holds closes itself
        self._session = session
        self._options = options
        self._closed = False
        self._subscriber = session.subscribe(options)

    @property
    def id(self) -> str | None:
        """The daemon's name for the stream, for Drain. None while there is no stream."""
        return self._subscriber.subscription_id

    def _current(self) -> Subscriber:
        """The subscriber; a new one if an earlier loop has ended it."""
        subscriber = self._subscriber
        if subscriber.stopping and not (
            self._closed
            or subscriber.error
            or subscriber.drained_externally
            or self._session.closing
        ):
            self._subscriber = self._session.subscribe(self._options)
        return self._subscriber

    def __del__(self) -> None:
        if subscriber := getattr(self, "_subscriber", None):
            subscriber.stop()


class Subscription(_Subscription):
    """Events, for `for` or `next`. When a loop ends, unstarted events are handed back."""

    def __iter__(self) -> Iterator[Event]:
        subscriber = self._wait_until_open()
        take, idle = subscriber.take, self._idle
        try:
            while (event := take(idle)) is not None:
                yield event
        except Empty:
            pass
        finally:
            _end(subscriber)
        if subscriber.error:
            raise subscriber.error

    def __next__(self) -> Event:
        subscriber = self._wait_until_open()
        try:
            if (event := subscriber.take(self._idle)) is not None:
                return event
        except Empty:
            pass
        _end(subscriber)
        raise subscriber.error or StopIteration

    def close(self) -> None:
        """Ends the loop, from any thread. Events that were started can still be answered."""
        self._closed = True
        self._subscriber.drain()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_until_open(self) -> Subscriber:
        subscriber = self._current()
        if not subscriber.opened:
            subscriber.open_done.wait()
        if subscriber.error:
            raise subscriber.error
        return subscriber


def _end(subscriber: Subscriber) -> None:
    # Not `drain`: the garbage collector can end a loop in a thread that holds the client's locks.
    subscriber.stop()
    if not sys.is_finalizing():
        subscriber.drain_done.wait(DRAIN_SECONDS)


class AsyncReader:
    """Takes a subscriber's events without blocking or starving the event loop."""

    def __init__(self, subscriber: Subscriber) -> None:
        self.subscriber = subscriber
        self._until_yield = _EVENTS_BETWEEN_YIELDS

    async def opened(self) -> None:
        subscriber = self.subscriber
        while not subscriber.open_or_stopping():
            await subscriber.wakeup.wait(subscriber.open_or_stopping)
        if subscriber.error:
            raise subscriber.error

    def take_nowait(self) -> Event | None:
        self._until_yield -= 1
        try:
            return self.subscriber.take(0) if self._until_yield > 0 else None
        except Empty:
            return None

    async def take(self, idle: float | None) -> Event | None:
        """The next event; None once stopped, or after `idle` with none."""
        if self._until_yield <= 0:
            await asyncio.sleep(0)  # a backlog must not starve the loop's other tasks
        self._until_yield = _EVENTS_BETWEEN_YIELDS
        if not self.subscriber.opened:
            await self.opened()
        deadline = None if idle is None else asyncio.get_running_loop().time() + idle
        while True:
            try:
                event = self.subscriber.take(0)
            except Empty:
                if deadline is not None and asyncio.get_running_loop().time() >= deadline:
                    return None
                await self.subscriber.wakeup.wait(self.subscriber.ready.qsize, deadline)
                continue
            if event is None and self.subscriber.error:
                raise self.subscriber.error
            return event


class AsyncSubscription(_Subscription):
    """Events, for `async for` or `anext`. When a loop ends, unstarted events are handed back."""

    _reader: AsyncReader | None = None

    async def __aiter__(self) -> AsyncIterator[Event]:
        reader = self._current_reader()
        try:
            while (event := reader.take_nowait() or await reader.take(self._idle)) is not None:
                yield event
        finally:
            reader.subscriber.stop()

    async def __anext__(self) -> Event:
        reader = self._current_reader()
        if (event := reader.take_nowait() or await reader.take(self._idle)) is None:
            reader.subscriber.stop()
            raise StopAsyncIteration
        return event

    async def close(self) -> None:
        """Ends the loop. Events that were started can still be answered."""
        self._closed = True
        await asyncio.to_thread(self._subscriber.drain)

    async def __aenter__(self) -> Self:
        """Waits until the daemon knows of the subscriber."""
        await self._current_reader().opened()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _current_reader(self) -> AsyncReader:
        subscriber = self._current()
        if self._reader is None or self._reader.subscriber is not subscriber:
            self._reader = AsyncReader(subscriber)
        return self._reader
