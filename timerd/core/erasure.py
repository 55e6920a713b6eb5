"""Removes timers, dead letters and history together, and leaves no entry about that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from timerd.common.slicing import Sliced
from timerd.core.callbacks import Callbacks
from timerd.core.context import Context
from timerd.core.dead_letters import DeadLetters
from timerd.core.lasting_replies import LastingReplies
from timerd.core.lifecycle import Lifecycle
from timerd.core.owners import Owners
from timerd.core.timer_store import TimerStore
from timerd.core.window import Window
from timerd.model.attempt import Attempt
from timerd.model.callback import Callback
from timerd.model.filters import DeadLetterFilter, TimerFilter
from timerd.model.history import HistoryFilter
from timerd.model.timer import Timer

_SLICE_CALLBACKS = 256


class Purged(NamedTuple):
    """How many of each were removed."""

    timers: int
    dead_letters: int
    history: int


@dataclass(eq=False)
class Eraser:
    """The commands behind `Purge` and `DeleteNamespace`. A checkpoint does the rest on disk."""

    _context: Context
    _store: TimerStore
    _lifecycle: Lifecycle
    _window: Window
    _letters: DeadLetters
    _callbacks: Callbacks
    _owners: Owners
    _lasting: LastingReplies
    _in_flight: Callable[[], Iterator[Attempt]]

    def purge(self, wanted: HistoryFilter, dry_run: bool) -> Sliced[Purged]:
        """Goes by the `timer_id` and the `labels` of the filter.

        A timer can become a dead letter meanwhile, and either can make history: hence the order.
        """
        timers = letters = 0
        of_letters = DeadLetterFilter(timer_id=wanted.timer_id, labels=wanted.labels)
        while True:
            with self._letters.watch_retried() as retried:
                timers += yield from self._purge_timers(wanted, dry_run)
                letters += yield from self._letters.delete_matching(of_letters, dry_run)
            yield None  # gives up the locks
            if dry_run or not retried:
                break
        if not dry_run:
            yield from self._owners.purge(wanted)
            self._silence(wanted)
        entries = yield from self._context.history.erase(wanted, dry_run)
        if not dry_run:
            # Also if nothing matched: what ended earlier can still be in the files.
            self._context.history.add_erasure([])
        return Purged(timers, letters, entries)

    def purge_all(self) -> Sliced[Purged]:
        """Also removes the callbacks, the owners, the secrets and the lasting replies."""
        purged = yield from self.purge(HistoryFilter(), False)
        for count, callback in enumerate(self._callbacks.walk(), 1):
            self._callbacks.put(Callback(callback.name))
            if count % _SLICE_CALLBACKS == 0:
                yield None
        yield from self._owners.delete_versions()
        self._callbacks.remove_secret()
        self._context.history.add_erasure([], replies_too=True)
        yield from self._lasting.erase()
        return purged

    def _purge_timers(self, wanted: HistoryFilter, dry_run: bool) -> Sliced[int]:
        count = 0

        def remove(timers: list[Timer]) -> None:
            nonlocal count
            count += len(timers)
            if not dry_run:
                self._lifecycle.cancel(timers)

        of_timers = TimerFilter(labels=wanted.labels)
        if wanted.timer_id:
            yield from self._window.load([wanted.timer_id])
            remove(of_timers.select(self._store.known_as(wanted.timer_id)))
            yield None
        else:
            yield from self._window.for_each(of_timers, remove, load=not dry_run)
        return count

    def _silence(self, wanted: HistoryFilter) -> None:
        """Keeps the attempts in flight out of the history, also those whose timers had gone."""
        silenced = self._context.silenced
        self._context.silenced = {
            attempt.event_id
            for attempt in self._in_flight()
            if attempt.event_id in silenced or wanted.is_about(attempt.timer_id, attempt.options)
        }
