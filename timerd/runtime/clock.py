"""The time that a daemon goes by: the system's, or one that tests move."""

import time

import structlog

from timerd.common.units import DAY, MINUTE, SECOND
from timerd.timing.now import Now

HOLD_US = MINUTE

log = structlog.get_logger()


class Clock:
    """Follows the system clock. `now` holds what `read` last saw.

    A forward step of over a day would fire every timer, which cannot be undone. So for a minute
    the clock is `held`: it runs on as if there had been no step, and nothing is sent.
    """

    def __init__(self) -> None:
        self.now = Now()
        self.held = False
        self.changes = 0  # of `held`, and of `now.provisional`
        wall_us, monotonic_us = self._read_system()
        self.system_offset_us = self._offset_us = wall_us - monotonic_us
        self._offset_before_us = 0  # before a step back that is provisional
        self._provisional_until_us = 0
        self.read()

    def read(self) -> Now:
        now = self.now
        wall_us, monotonic_us = self._read_system()
        self.system_offset_us = offset_us = wall_us - monotonic_us
        now.monotonic_us = monotonic_us
        if now.provisional or not -DAY <= offset_us - self._offset_us <= DAY:
            self._handle_step(offset_us - self._offset_us)
        if not self.held:
            self._offset_us = offset_us
        now.wall_us = monotonic_us + self._offset_us
        return now

    def _read_system(self) -> tuple[int, int]:
        return time.time_ns() // 1000, time.monotonic_ns() // 1000

    def _handle_step(self, step_us: int) -> None:
        now = self.now
        if now.provisional and now.monotonic_us >= self._provisional_until_us:
            if self.held and step_us > DAY:
                log.warning("clock_hold_ended", step="followed")
                self._set_state(step_us=step_us)
                return
            now.provisional = False
            self.changes += 1
        if self.held:
            if step_us > DAY:
                return
            log.warning("clock_hold_ended", step="undone")
            self._set_state()
        if step_us < -DAY:
            self._offset_before_us = self._offset_us
            self._set_state(step_us=step_us, provisional=True)
        elif step_us > DAY:
            if now.provisional and self.system_offset_us <= self._offset_before_us + DAY:
                self._set_state(step_us=step_us)  # it only undoes a step back
            else:
                log.error("clock_held", seconds=step_us // SECOND, for_seconds=HOLD_US // SECOND)
                self._set_state(provisional=True, held=True)

    def _set_state(
        self, *, step_us: int = 0, provisional: bool = False, held: bool = False
    ) -> None:
        self.held, self.now.provisional = held, provisional
        self.now.stepped_us += step_us
        self._provisional_until_us = self.now.monotonic_us + HOLD_US
        self.changes += 1


class ManualClock(Clock):
    """For --manual-clock: stands still until it is advanced."""

    def __init__(self, start_us: int) -> None:
        self._start_us = start_us
        self._elapsed_us = 0
        super().__init__()

    def advance(self, duration_us: int) -> None:
        self._elapsed_us += duration_us
        self.read()

    def _read_system(self) -> tuple[int, int]:
        return self._start_us + self._elapsed_us, self._elapsed_us
