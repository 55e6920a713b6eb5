"""The loops over a feed of events."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Iterator
from queue import Empty
from typing import Self

from timerd_client._event import Event
from timerd_client._feed import LEAVE_SECONDS, Feed, Terms
from timerd_client._session import Session
from timerd_client._units import duration_us
from timerd_client.values import Duration

_EVENTS_BETWEEN_YIELDS = 256


class _Subscription:
    def __init__(
        self, client: object, session: Session, terms: Terms, idle_timeout: Duration | None
    ) -> None:
        self._idle = None
        if idle_timeout is not None:
            self._idle = max(0, duration_us("idle_timeout", idle_timeout) / 1e6)
        self._client = client  # a client that nobody holds closes itself
        self._session = session
        self._terms = terms
        self._closed = False
        self._feed = session.subscribe(terms)

    @property
    def id(self) -> str | None:
        """The daemon's name for the stream, for Drain. None while there is no stream."""
        return self._feed.subscription_id

    def _current(self) -> Feed:
        """The feed; a new one if an earlier loop has ended it."""
        feed = self._feed
        over = self._closed or feed.error or feed.dismissed or self._session.closing
        if feed.stopping and not over:
            self._feed = self._session.subscribe(self._terms)
        return self._feed

    def __del__(self) -> None:
        if feed := getattr(self, "_feed", None):
            feed.stop()


class Subscription(_Subscription):
    """Iterate over it, or call `next`. When a loop ends, unstarted events are handed back."""

    def __iter__(self) -> Iterator[Event]:
        feed = self._opened()
        take, idle = feed.take, self._idle
        try:
            while (event := take(idle)) is not None:
                yield event
        except Empty:
            pass
        finally:
            _end(feed)
        if feed.error:
            raise feed.error

    def __next__(self) -> Event:
        feed = self._opened()
        with contextlib.suppress(Empty):
            if (event := feed.take(self._idle)) is not None:
                return event
        _end(feed)
        raise feed.error or StopIteration

    def close(self) -> None:
        """Ends the loop, from any thread. Events that were started can still be answered."""
        self._closed = True
        self._feed.leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _opened(self) -> Feed:
        feed = self._current()
        if not feed.opened:
            feed.settled.wait()
        if feed.error:
            raise feed.error
        return feed


def _end(feed: Feed) -> None:
    # Not `leave`: the garbage collector can end a loop in a thread that holds the client's locks.
    feed.stop()
    if not sys.is_finalizing():
        feed.left.wait(LEAVE_SECONDS)


class AsyncFeed:
    """Lets one event loop wait for a feed."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.loop = asyncio.get_running_loop()
        self._waiters: list[asyncio.Future[None]] = []
        self._until_yield = _EVENTS_BETWEEN_YIELDS
        feed.notify = self._notify

    async def opened(self) -> None:
        while not (self.feed.opened or self.feed.stopping):
            await self._news()
        if self.feed.error:
            raise self.feed.error

    def take_nowait(self) -> Event | None:
        self._until_yield -= 1
        try:
            return self.feed.take(0) if self._until_yield > 0 else None
        except Empty:
            return None

    async def take(self, idle: float | None) -> Event | None:
        """The next event; None once stopped, or after `idle` with none."""
        if self._until_yield <= 0:
            await asyncio.sleep(0)  # a backlog must not starve the loop's other tasks
        self._until_yield = _EVENTS_BETWEEN_YIELDS
        if not self.feed.opened:
            await self.opened()
        give_up = None if idle is None else self.loop.time() + idle
        while True:
            try:
                event = self.feed.take(0)
            except Empty:
                if give_up is not None and self.loop.time() >= give_up:
                    return None
                await self._news(give_up)
                continue
            if event is None and self.feed.error:
                raise self.feed.error
            return event

    async def _news(self, give_up: float | None = None) -> None:
        waiter = self.loop.create_future()
        self._waiters.append(waiter)
        timer = None if give_up is None else self.loop.call_at(give_up, self._wake)
        try:
            await waiter
        finally:
            if timer is not None:
                timer.cancel()

    def _notify(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


class AsyncSubscription(_Subscription):
    """Use it with `async for` or `anext`. When a loop ends, unstarted events are handed back."""

    _source: AsyncFeed | None = None

    async def __aiter__(self) -> AsyncIterator[Event]:
        source = self._async_feed()
        try:
            while (event := source.take_nowait() or await source.take(self._idle)) is not None:
                yield event
        finally:
            source.feed.stop()

    async def __anext__(self) -> Event:
        source = self._async_feed()
        if (event := source.take_nowait() or await source.take(self._idle)) is None:
            source.feed.stop()
            raise StopAsyncIteration
        return event

    async def close(self) -> None:
        """Ends the loop. Events that were started can still be answered."""
        self._closed = True
        await asyncio.to_thread(self._feed.leave)

    async def __aenter__(self) -> Self:
        """Waits until the daemon knows of the subscriber."""
        await self._async_feed().opened()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _async_feed(self) -> AsyncFeed:
        feed, source = self._current(), self._source
        if not source or source.feed is not feed or source.loop is not asyncio.get_running_loop():
            source = self._source = AsyncFeed(feed)
        return source
