"""The daemon's end of one subscription, between the engine and whatever writes to the stream."""

import asyncio
from collections.abc import Awaitable, Callable

from timerd.common.errors import ApiError
from timerd.core.dispatch.receivers import Subscriber
from timerd.core.sending import Events
from timerd.runtime.namespace import Namespace

HEARTBEAT_S = 5


class Stream:
    """Takes no events while it writes: they wait in their queues, where they can be cancelled."""

    def __init__(self, namespace: Namespace, subscriber: Subscriber, *, auto_ack: bool) -> None:
        self._namespace = namespace
        self._subscriber = subscriber
        self._auto_ack = auto_ack
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._events: Events | None = None
        self._beat_due = False
        self._ended = False
        self._refusal: ApiError | None = None
        subscriber.busy = True
        namespace.outlets[subscriber] = self
        self._beat()

    def put(self, events: Events) -> None:
        self._subscriber.busy = True
        self._events = events
        self._news.set()

    def end(self, refusal: ApiError | None) -> None:
        """With a refusal the daemon ends it, which is no fault of the events that it holds."""
        if not self._ended:
            self._ended, self._refusal = True, refusal
            self._subscriber.limit = 0
            self._news.set()

    async def run(
        self, send: Callable[[Events], Awaitable[None]], beat: Callable[[], Awaitable[None]]
    ) -> None:
        """The only writer of the stream. The first heartbeat opens it."""
        namespace, subscriber = self._namespace, self._subscriber
        try:
            while True:
                await self._news.wait()
                self._news.clear()
                if self._ended:
                    break
                if events := self._events:
                    self._events = None
                    if self._auto_ack:
                        namespace.enter().attempts.finish(events.receipts)
                        await namespace.until_stored()
                    await send(events)
                if self._beat_due:
                    self._beat_due, subscriber.busy = False, True
                    await beat()
                if subscriber.busy and not self._events:
                    subscriber.busy = False
                    if subscriber.parked:
                        namespace.enter().queues.touch(subscriber)
        finally:
            self._close()
        if self._refusal:
            raise self._refusal

    def _beat(self) -> None:
        self._beat_due = True
        self._news.set()
        self._heart = self._loop.call_later(HEARTBEAT_S, self._beat)

    def _close(self) -> None:
        self._heart.cancel()
        del self._namespace.outlets[self._subscriber]
        if not self._namespace.closed:
            engine = self._namespace.enter()
            if self._events:
                engine.attempts.hand_back(self._events.receipts)
            engine.unsubscribe(self._subscriber, by_daemon=self._refusal is not None)
