"""The one alarm that wakes every namespace of a daemon."""

import asyncio
import ctypes
import os
import sys
import time
from collections.abc import Callable

import structlog

from timerd.common.units import MILLISECOND, NEVER, SECOND
from timerd.model.counters import Histogram
from timerd.runtime.clock import Clock, ManualClock
from timerd.timing.deferred import DeferredCalls, Handle

_STEP_CHECK_S = 0.5
_NOTICED_STEP_US = MILLISECOND
_REPORTED_STEP_US = SECOND

log = structlog.get_logger()


class Alarm:
    """Makes calls at monotonic times, and `on_step` when the wall clock has been stepped.

    A wake-up is only a hint: whoever is woken reads the clock again.
    """

    def __init__(self, clock: Clock, on_step: Callable[[], None]) -> None:
        self.clock = clock
        self.lag = Histogram()
        self.steps = 0
        self._on_step = on_step
        self._loop = asyncio.get_running_loop()
        self._calls = DeferredCalls()
        self._set_for_us = NEVER
        self._timer = (
            None
            if isinstance(clock, ManualClock)
            else (_KernelTimer if sys.platform == "linux" else _LoopTimer)(self._loop, self._woken)
        )
        self._watch_for_steps(clock.system_offset_us, clock.changes)

    def set(self, old: Handle | None, wait_us: int, call: Callable[[], None]) -> Handle:
        """Replaces `old`, unless that is still to come and no later."""
        monotonic_us = self.clock.now.monotonic_us
        due_us = monotonic_us + wait_us
        if old and old.subject and old.due_us <= due_us:
            return old
        self._calls.cancel(old)
        if due_us < self._set_for_us:
            self._set_timer(due_us)
        return self._calls.add(due_us, call, monotonic_us)

    def cancel(self, wake_up: Handle | None) -> None:
        self._calls.cancel(wake_up)

    def close(self) -> None:
        self._step_check.cancel()
        if self._timer:
            self._timer.close()

    def _woken(self) -> None:
        monotonic_us = self.clock.read().monotonic_us
        self.lag.observe(max(0, monotonic_us - self._set_for_us))
        self._set_for_us = 0  # the calls may set others; the timer is set once, after them
        try:
            self._calls.run(monotonic_us)
        finally:
            self._set_timer(max(self._calls.wake_us, monotonic_us))

    def _set_timer(self, due_us: int) -> None:
        self._set_for_us = due_us
        if self._timer:
            self._timer.set(due_us)

    def _watch_for_steps(self, last_offset_us: int, last_changes: int) -> None:
        clock = self.clock
        clock.read()
        offset_us, changes = clock.system_offset_us, clock.changes
        step_us = offset_us - last_offset_us
        if abs(step_us) >= _REPORTED_STEP_US:
            self.steps += 1
            log.warning("clock_stepped", seconds=round(step_us / SECOND, 3))
        if abs(step_us) >= _NOTICED_STEP_US or changes != last_changes:
            self._on_step()
        else:
            offset_us = last_offset_us
        self._step_check = self._loop.call_later(
            _STEP_CHECK_S, self._watch_for_steps, offset_us, changes
        )


class _KernelTimer:
    """A timerfd, which wakes within about 0.1 ms. `os` has it only from Python 3.13."""

    _ABSOLUTE = 1

    def __init__(self, loop: asyncio.AbstractEventLoop, woken: Callable[[], None]) -> None:
        self._loop = loop
        self._libc = ctypes.PyDLL(None, use_errno=True)  # keeps the GIL: these calls never block
        self._fd = self._libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError(ctypes.get_errno(), "timerfd_create failed")
        self._times = (ctypes.c_long * 4)()  # an itimerspec: the interval, then the expiry
        loop.add_reader(self._fd, woken)

    def set(self, due_us: int) -> None:
        """Also clears an expiry, so the descriptor is never read."""
        self._times[2], self._times[3] = divmod(due_us * 1000, 10**9)
        self._libc.timerfd_settime(self._fd, self._ABSOLUTE, self._times, None)

    def close(self) -> None:
        self._loop.remove_reader(self._fd)
        os.close(self._fd)


class _LoopTimer:
    """The event loop's own, which is good to about a millisecond."""

    def __init__(self, loop: asyncio.AbstractEventLoop, woken: Callable[[], None]) -> None:
        self._loop = loop
        self._woken = woken
        self._handle: asyncio.TimerHandle | None = None

    def set(self, due_us: int) -> None:
        self.close()
        wait_s = min(due_us / SECOND - time.monotonic(), 3600)
        self._handle = self._loop.call_later(wait_s, self._woken)

    def close(self) -> None:
        if self._handle:
            self._handle.cancel()
