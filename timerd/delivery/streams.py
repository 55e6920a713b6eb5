"""The daemon's end of one subscription, between the engine and whatever writes to the stream."""

import asyncio
from collections.abc import Awaitable, Callable

from timerd.common.errors import ApiError
from timerd.model.attempt import Attempt
from timerd.runtime.namespace import Namespace

HEARTBEAT_S = 5


class Stream:
    """Writes a subscriber's events and heartbeats.

    It is busy while it writes, so that further events wait where they can still be cancelled.
    """

    def __init__(self, namespace: Namespace, subscription_id: str, *, auto_ack: bool) -> None:
        self._namespace = namespace
        self._engine = namespace.engine
        self._id = subscription_id
        self._auto_ack = auto_ack
        self._loop = asyncio.get_running_loop()
        self._work = asyncio.Event()
        self._attempts: list[Attempt] = []
        self._heartbeat_due = False
        self._ended = False
        self._error: ApiError | None = None
        self._engine.set_busy(subscription_id, True)
        namespace.streams[subscription_id] = self
        self._ask_for_heartbeat()

    def put(self, attempts: list[Attempt]) -> None:
        self._engine.set_busy(self._id, True)
        self._attempts = attempts
        self._work.set()

    def end(self, error: ApiError | None) -> None:
        """With an error the daemon ends it, which is no fault of the events that it holds."""
        if not self._ended:
            self._ended, self._error = True, error
            self._engine.drain(self._id, by_daemon=True)
            self._work.set()

    async def run(
        self,
        send: Callable[[list[Attempt]], Awaitable[None]],
        send_heartbeat: Callable[[], Awaitable[None]],
    ) -> None:
        """The only writer of the stream. The first heartbeat opens it."""
        namespace, set_busy = self._namespace, self._engine.set_busy
        try:
            while await self._work.wait() and not self._ended:
                self._work.clear()
                if attempts := self._attempts:
                    self._attempts = []
                    if self._auto_ack:
                        namespace.enter().ack_soon([attempt.receipt for attempt in attempts])
                        await namespace.confirm_eventually()
                    await send(attempts)
                if self._heartbeat_due:
                    self._heartbeat_due = False
                    set_busy(self._id, True)
                    await send_heartbeat()
                if not self._attempts and set_busy(self._id, False):
                    namespace.wake()
        finally:
            self._close()
        if self._error:
            raise self._error

    def _ask_for_heartbeat(self) -> None:
        self._heartbeat_due = True
        self._work.set()
        self._next_heartbeat = self._loop.call_later(HEARTBEAT_S, self._ask_for_heartbeat)

    def _close(self) -> None:
        self._ended = True
        self._next_heartbeat.cancel()
        del self._namespace.streams[self._id]
        if not self._namespace.closed:
            engine = self._namespace.enter()
            engine.hand_back([attempt.receipt for attempt in self._attempts])
            engine.unsubscribe(self._id, by_daemon=self._error is not None)
