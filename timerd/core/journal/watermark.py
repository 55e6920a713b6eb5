"""How far sending may have got before a crash, whatever the clock says afterwards.

Sending an event writes nothing. Instead the journal holds a high-water mark, a time up to which
events may be sent. It is raised a little ahead of each deadline, so that no event waits for it.
"""

from collections import deque

from timerd.common.units import MILLISECOND, NEVER
from timerd.core.context import Context

# A mark is written this long before it is needed, and reaches twice as far. That is also the
# longest that events wait for one: a disk that hangs must not stop them.
LEAD_US = 250 * MILLISECOND


class Watermark:
    """A mark is a pair: timers up to this `seq` may have been sent, if due up to this time."""

    def __init__(self, context: Context) -> None:
        self.loaded_seq = 0  # what has this number or a lower one is from before the start-up
        self._context = context
        self._at_startup: list[tuple[int, int]] = []
        self._written_us = -NEVER
        self._usable_us = -NEVER
        self._unsynced: deque[tuple[int, int, int]] = deque()  # seq, time, end of the wait

    def start(self) -> None:
        log = self._context.log
        self.loaded_seq = log.seq
        self._close()
        self._at_startup = log.watermarks

    def sent_through_us(self, seq: int) -> int:
        """Up to when a timer with this number may have been sent before the start-up."""
        if seq > self.loaded_seq:
            return -NEVER
        # What was due at start-up counts too: format 1 has no marks, and a hung disk loses some.
        return max(self.marked_us(seq), self._context.started_us)

    def marked_us(self, seq: int) -> int:
        """The highest mark from before the start-up that covers this number."""
        return max((us for last_seq, us in self._at_startup if seq <= last_seq), default=-NEVER)

    def holds_back(self, due_us: int) -> bool:
        """Whether what is due at this time has to wait for a mark's commit."""
        context, unsynced = self._context, self._unsynced
        while unsynced and (
            unsynced[0][0] <= context.log.committed_seq
            or unsynced[0][2] <= context.now.monotonic_us
        ):
            self._usable_us = unsynced.popleft()[1]
        return context.now.wall_us > self._usable_us and context.now.wall_us >= due_us

    @property
    def awaiting_commit(self) -> bool:
        return bool(self._unsynced) and self._context.now.wall_us > self._usable_us

    def wait_us(self, due_us: int) -> int:
        """How long until `renew` has work, or until a wait for a commit ends."""
        now = self._context.now
        wait_us = max(due_us, self._written_us) - LEAD_US - now.wall_us
        if self.awaiting_commit:
            return min(wait_us, self._unsynced[0][2] - now.monotonic_us)
        return wait_us

    def renew(self, due_us: int) -> None:
        """Keeps the mark ahead of `due_us`, the earliest that the next event could leave."""
        now, log = self._context.now, self._context.log
        mark_us = now.wall_us + 2 * LEAD_US
        if self._written_us > mark_us + 2 * LEAD_US:
            # The clock went back. Timers that are stored from here on are not under the old mark.
            self._close()
            self._unsynced.clear()
            self._usable_us = min(self._usable_us, mark_us)
        elif max(due_us, self._written_us) - LEAD_US > now.wall_us:
            return
        self._written_us = mark_us
        log.watermarks = [*(mark for mark in log.watermarks if mark[1] > mark_us), (NEVER, mark_us)]
        self._unsynced.append((log.next_seq(), mark_us, now.monotonic_us + LEAD_US))
        log.identify()

    def _close(self) -> None:
        log = self._context.log
        log.watermarks = [(min(seq, log.seq), us) for seq, us in log.watermarks]
