"""Lets any thread wake the tasks of an event loop."""

import asyncio
from collections.abc import Callable


class Wakeup:
    """A condition variable for asyncio tasks. It serves one loop at a time: the last to wait."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._waiters: list[asyncio.Future[None]] = []

    def notify(self) -> None:
        """Safe from any thread and in a signal handler. Costs nothing while no task waits."""
        if self._waiters and (loop := self._loop):
            try:
                loop.call_soon_threadsafe(_wake, self._waiters)
            except RuntimeError:  # the loop has closed
                return

    async def wait(self, ready: Callable[[], object], deadline: float | None = None) -> None:
        """Waits for `notify`, or until the loop's time is `deadline`, unless `ready()` is true."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._loop, self._waiters = loop, []
        waiter = loop.create_future()
        waiters, timer = self._waiters, None
        waiters.append(waiter)
        try:
            if not ready():  # asked only now, as an earlier `notify` found nobody to wake
                timer = None if deadline is None else loop.call_at(deadline, _wake, waiters)
                await waiter
        finally:
            waiters.remove(waiter)
            if timer is not None:
                timer.cancel()


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)
