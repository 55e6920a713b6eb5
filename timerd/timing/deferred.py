"""The time as the core is told it, and small jobs to be done at a time."""

from collections.abc import Callable, Iterator
from typing import Any

from timerd.timing.deadline_queue import SLICE, DeadlineQueue, Entry


class Now:
    """Deadlines follow `wall_us`. Time limits follow `monotonic_us`, which is never stepped."""

    __slots__ = ("monotonic_us", "provisional", "stepped_us", "wall_us")

    def __init__(self, wall_us: int = 0, monotonic_us: int = 0) -> None:
        self.wall_us = wall_us
        self.monotonic_us = monotonic_us
        self.stepped_us = 0  # the sum of the steps of over a day that `wall_us` has made
        self.provisional = False  # such a step may be about to come, or to be undone


class Wake(Entry):
    subject: Any


class DeferredCalls:
    """A chore may return how many timers it dealt with, so that a pass can stay short."""

    __slots__ = ("_queue", "_seq")

    def __init__(self) -> None:
        self._queue: DeadlineQueue[Wake] = DeadlineQueue()
        self._seq = 0

    def add(self, due_us: int, action: Callable[[], int | None], now_us: int) -> Wake:
        self._seq += 1
        wake = Wake(due_us, self._seq, None, action)
        self._queue.add(wake, now_us)
        return wake

    def cancel(self, wake: Wake | None) -> None:
        if wake is not None:
            wake.subject = None
            self._queue.remove(wake)

    @property
    def wake_us(self) -> int:
        return self._queue.wake_us

    def run(self, now_us: int) -> None:
        """Does a slice of those that are due."""
        queue = self._queue
        work = 0
        while work < SLICE and queue.wake_us <= now_us:
            if queue.maintain_us <= now_us:
                queue.maintain(now_us)
            work += 1
            for wake in queue.pop_due(now_us, 1):
                action, wake.subject = wake.subject, None
                work += action() or 0
                break
            else:
                work += SLICE // 4

    def maintain(self, now_us: int) -> Iterator[None]:
        return self._queue.maintain_all(now_us)

    def clear(self) -> Iterator[None]:
        return self._queue.clear()
