"""Keeps a journal in proportion to what is live: writes a snapshot, then trims older entries."""

from collections.abc import Callable

from timerd.common.event_loop import yield_to_loop
from timerd.common.units import KIB, MIB
from timerd.store.base import Store
from timerd.store.committer import Committer, Journal

# A journal may be this much larger than a snapshot. That bounds the disk and the restart time.
_SLACK = 1.5
_SMALL_BYTES = 256 * KIB
# While a burst drains, a snapshot would slow it down to copy timers that are about to end.
_SHRINKING = 0.99
# Replies wait for the commit that they share with the snapshot, so its entries stay small.
_ENTRY_BYTES = MIB // 4


class Compactor:
    """Decides when one journal needs compacting, and does it."""

    def __init__(self, journal: Journal, committer: Committer) -> None:
        self._engine = journal.engine
        self._journal = journal
        self._committer = committer
        self._live_bytes = 0
        self._correction = 1.0  # the last snapshot's size, over the estimate of it

    @property
    def wanted(self) -> bool:
        """Ask about once a second."""
        before, self._live_bytes = self._live_bytes, self._engine.snapshot_bytes()
        if self._live_bytes < _SHRINKING * before:
            return False
        return self._journal.size > _SLACK * (self._correction * self._live_bytes + _SMALL_BYTES)

    async def compact(self, check_open: Callable[[], None]) -> None:
        """Safe to give up at any point, which it does if a commit fails or `check_open` raises."""
        journal = self._journal
        through, old_size = journal.position, journal.size
        snapshot_size, estimate = 0, self._engine.snapshot_bytes()
        slices = self._engine.snapshot()
        done = False
        while not done:
            await yield_to_loop()
            check_open()
            before = self._engine.pending_bytes
            done = next(slices, True) is True
            snapshot_size += self._engine.pending_bytes - before
            is_full = done or self._engine.pending_bytes >= _ENTRY_BYTES
            if is_full and (error := await self._committer.committed(journal)):
                raise error
        estimate = max(estimate, self._engine.snapshot_bytes())
        self._correction = (snapshot_size + _SMALL_BYTES) / (estimate + _SMALL_BYTES)
        await trim(self._committer.store, journal.namespace, through)
        journal.size -= old_size


async def trim(store: Store, namespace: str, through: int) -> None:
    while await store.trim(namespace, through):
        pass
