"""The engine's part in a checkpoint: it notes what is in it, and afterwards lets go of that."""

from collections.abc import Iterator
from dataclasses import dataclass

from timerd.common.slicing import Sliced, lock_for_eviction
from timerd.core.context import Context
from timerd.core.dead_letters import DeadLetters
from timerd.core.lasting_replies import LastingReplies
from timerd.core.timer_store import TimerStore
from timerd.core.window import Window

_SLICE_IDS = 8192


@dataclass(eq=False)
class Checkpoints:
    """Call `begin`, get all that the engine has written by then into the tables, and run `end`.

    If that fails, begin again.
    """

    _context: Context
    _store: TimerStore
    _dead_letters: DeadLetters
    _window: Window
    _lasting: LastingReplies
    _seq: int = 0
    _history_count: int = 0

    def begin(self) -> None:
        self._seq, self._history_count = self._context.journal.seq, self._context.history.count
        self._store.residency.begin_checkpoint()
        self._dead_letters.residency.begin_checkpoint()

    def end(self, room_bytes: int | None) -> Sliced[int | None]:
        """Evicts, unless `room_bytes` is None. Returns what is left of it; see `Window.evict`."""
        residencies = self._store.residency, self._dead_letters.residency
        self._context.checkpoint_seq = self._seq
        yield from self._context.history.forget(self._history_count)
        yield from self._lasting.forget(self._seq)
        for residency in residencies:
            yield from _locked(residency.forget_changes())
        if room_bytes is not None:
            room_bytes = yield from self._window.evict(self._seq, room_bytes)
            yield from self._dead_letters.evict()
        for residency in residencies:
            residency.end_checkpoint()
        return room_bytes


def _locked(steps: Iterator[int]) -> Sliced[None]:
    """A read that began before the checkpoint ended may still find what a change overrules."""
    work = 0
    yield from lock_for_eviction()
    for count in steps:
        if (work := work + count) > _SLICE_IDS:
            work = 0
            yield None
            yield from lock_for_eviction()
