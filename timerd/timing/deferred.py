"""The time as the core is told it, and small jobs to be done at a time."""

from collections.abc import Callable, Iterator
from typing import Any

from timerd.timing.deadline_queue import SLICE, Deadlines, Entry


class Now:
    """Deadlines follow `wall_us`. Time limits follow `steady_us`, which is never stepped."""

    __slots__ = ("provisional", "steady_us", "stepped_us", "wall_us")

    def __init__(self, wall_us: int = 0, steady_us: int = 0) -> None:
        self.wall_us = wall_us
        self.steady_us = steady_us
        self.stepped_us = 0  # the sum of the steps of over a day that `wall_us` has made
        self.provisional = False  # such a step may be about to come, or to be undone


class Wake(Entry):
    subject: Any


class Chores:
    """A chore may return how many timers it dealt with, so that a pass can stay short."""

    __slots__ = ("_queue", "_seq")

    def __init__(self) -> None:
        self._queue: Deadlines[Wake] = Deadlines()
        self._seq = 0

    def add(self, due_us: int, chore: Callable[[], int | None], now_us: int) -> Wake:
        self._seq += 1
        wake = Wake(due_us, self._seq, None, chore)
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
            if queue.tidy_us <= now_us:
                queue.tidy(now_us)
            work += 1
            for wake in queue.pop_due(now_us, 1):
                chore, wake.subject = wake.subject, None
                work += chore() or 0
                break
            else:
                work += SLICE // 4

    def tidy(self, now_us: int) -> Iterator[None]:
        return self._queue.tidy_all(now_us)

    def clear(self) -> Iterator[None]:
        return self._queue.clear()
