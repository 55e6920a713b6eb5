"""Functions to call at a later time: timeouts, cooldowns and maintenance."""

from collections.abc import Callable, Iterator
from typing import Any

from timerd.common.units import NEVER
from timerd.timing.deadline_queue import SLICE, DeadlineQueue, Entry


class Handle(Entry):
    """Stands for any object in a `DeadlineQueue`. The garbage collector cannot see through it."""

    subject: Any


class DeferredCalls:
    """Calls by deadline. Each may return how many timers it handled, so that `run` stays short."""

    __slots__ = ("_queue", "_seq", "wake_us")

    def __init__(self) -> None:
        self._queue: DeadlineQueue[Handle] = DeadlineQueue()
        self._seq = 0
        self.wake_us = NEVER  # when `run` next has work, which every step asks

    def add(self, due_us: int, call: Callable[[], int | None], now_us: int) -> Handle:
        self._seq += 1
        handle = Handle(due_us, self._seq, None, call)
        self._queue.add(handle, now_us)
        self.wake_us = self._queue.wake_us
        return handle

    def cancel(self, handle: Handle | None) -> None:
        if handle is not None:
            handle.subject = None
            self._queue.remove(handle)
            self.wake_us = self._queue.wake_us

    def run(self, now_us: int) -> None:
        """Makes a slice of the calls that are due."""
        queue = self._queue
        work = 0
        while work < SLICE and self.wake_us <= now_us:
            if queue.maintain_us <= now_us:
                queue.maintain(now_us)
            work += 1
            due = queue.pop_due(now_us, 1)
            self.wake_us = queue.wake_us
            for handle in due:
                call, handle.subject = handle.subject, None
                work += call() or 0
                break
            else:
                work += SLICE // 4

    def clear(self) -> Iterator[None]:
        yield from self._queue.clear()
        self.wake_us = NEVER
