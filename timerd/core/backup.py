"""Export and import of all that a namespace stores."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, starmap

from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.quantum import Quantum
from timerd.common.slicing import Sliced
from timerd.core.callbacks import Callbacks
from timerd.core.commands import Commands
from timerd.core.context import Context
from timerd.core.dead_letters import DeadLetters
from timerd.core.lasting_replies import LastingReplies
from timerd.core.lifecycle import Lifecycle
from timerd.core.owners import Owners
from timerd.core.queues.registry import Queues
from timerd.core.runs import Runs
from timerd.core.timer_store import TimerStore
from timerd.core.window import Window
from timerd.model.backup import Item, TimerCopy
from timerd.model.callback import Callback, Secret
from timerd.model.dead_letter import DeadLetter
from timerd.model.filters import BY_FIRST_DEADLINE, DeadLetterFilter, TimerFilter
from timerd.model.lasting_reply import LastingReply
from timerd.model.options import TimerOptions
from timerd.model.owner import FinishedSeries, Owner
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer
from timerd.recurrence import cron_syntax
from timerd.recurrence.rule import MAX_CONCURRENT
from timerd.timing.deadline_queue import SLICE

Imported = bool | ApiError | None  # whether an item is new; None if it has expired


@dataclass(eq=False)
class Backup:
    """Turns the state into items, and items into state."""

    _context: Context
    _store: TimerStore
    _queues: Queues
    _runs: Runs
    _lifecycle: Lifecycle
    _commands: Commands
    _callbacks: Callbacks
    _dead_letters: DeadLetters
    _window: Window
    _owners: Owners
    _lasting: LastingReplies

    def export(self, emit: Callable[[Iterable[Item]], None]) -> Sliced[None]:
        """Gives `emit` all that exists from its start to its end. It must use them at once.

        Timers come before dead letters, which they can turn into meanwhile. They are in the order
        that they would fire in, because that of an import settles ties.
        """
        # First: an id without its timer would keep a resend from setting that timer again.
        yield from self._lasting.export(emit)
        letters = self._dead_letters
        with letters.watch_retried() as retried:
            emit(filter(None, [self._callbacks.secret]))
            yield from _in_slices(self._callbacks.walk(), emit)
            yield from self._window.for_each(
                TimerFilter(), lambda timers: emit(map(self._copy, timers)), load=False
            )
            yield from _in_slices(map(_copy_finished, self._owners.walk_finished()), emit)
            # After their series, so that no version is older than the list that it goes with.
            yield from _in_slices(starmap(Owner, self._owners.versions.copy().items()), emit)
            scan = letters.scan(DeadLetterFilter(), BY_FIRST_DEADLINE)
            while not scan.done:
                emit((yield from scan.next()))
            while retried:
                yield None
                timer_id, event_id = retried.pop()
                yield from letters.load_with_timers([timer_id], [event_id])
                if letter := letters.get(event_id):
                    emit([letter])
                elif timer := self._store.get(timer_id):
                    emit([self._copy(timer)])

    def import_items(self, items: list[Item], validate_only: bool) -> Sliced[list[Imported]]:
        """Says of each whether it is new. What exists stays, so an import can be repeated.

        It stops early after expensive rules, and then says nothing of the rest.
        """
        copies = [item for item in items if isinstance(item, TimerCopy)]
        letters = [item for item in items if isinstance(item, DeadLetter)]
        replies = [item for item in items if isinstance(item, LastingReply)]
        stored = yield from self._lasting.find([it.request_id for it in replies])
        yield from self._dead_letters.load_with_timers(
            [it.id for it in copies] + [key for it in letters for key in (it.public_id, it.id)],
            [it.runs[0].event_id for it in copies if it.runs] + [it.id for it in letters],
            [it.series for it in letters if it.series],
        )
        results: list[Imported] = []
        timers: dict[str, Timer] = {}
        reserved = 0
        for item in Quantum().take(items):
            try:
                if isinstance(item, LastingReply):
                    results.append(self._import_reply(item, stored[item.request_id], validate_only))
                    continue
                if not isinstance(item, TimerCopy):
                    self._add(timers)  # the others depend on which timers there are
                    reserved = 0
                    results.append(self._import_other(item, validate_only))
                    continue
                timer = None if item.id in timers or self._has(item) else self._timer_of(item)
                if timer and not validate_only:
                    self._reserve(timer.options, reserved + timer.size_bytes)
                    if timer.series and timer.series.ended:
                        self._owners.finish(timer)
                    else:
                        timers[timer.id], reserved = timer, reserved + timer.size_bytes
                results.append(timer is not None)
            except ApiError as error:
                results.append(error.with_traceback(None))
        self._add(timers)
        return results

    def _add(self, timers: dict[str, Timer]) -> None:
        self._lifecycle.add(list(timers.values()))
        self._context.counters.count_scheduled(len(timers))
        timers.clear()

    def _import_other(
        self, item: DeadLetter | Callback | Secret | Owner, validate_only: bool
    ) -> bool:
        if isinstance(item, Owner):
            return self._import_owner(item, validate_only)
        if isinstance(item, DeadLetter):
            return self._import_dead_letter(item, validate_only)
        if isinstance(item, Callback):
            return self._import_callback(item, validate_only)
        return self._import_secret(item, validate_only)

    def _copy(self, timer: Timer) -> TimerCopy:
        if series := timer.series:
            start_us, runs = series.start_us, list(series.unfinished.values())
        else:
            start_us, runs = timer.deadline_us, [self._runs.copy_of(timer)]
        return TimerCopy(
            timer.id, timer.payload, timer.options, start_us, timer.paused, runs, series
        )

    def _has(self, copy: TimerCopy) -> bool:
        letters, event_id = self._dead_letters, copy.runs and copy.runs[0].event_id
        # It may have been imported before, and have died here since.
        died = letters.count and event_id and not copy.series and letters.get(event_id)
        finished = copy.id in self._owners.finished(copy.options.owner)
        return bool(died or finished or self._store.get(copy.id))

    def _timer_of(self, copy: TimerCopy) -> Timer:
        if not (copy.runs or copy.series):  # written by hand, not exported
            self._queues.check_headers(copy.options)
        journal, now_us = self._context.journal, self._context.now.wall_us
        seq, rule = journal.next_seq(), copy.options.recurrence
        timer = Timer.new(copy.id, copy.payload, copy.options, now_us, seq, now_us)
        for run in copy.runs:
            run.key, run.blocked = copy.options.key if run.attempts else "", False
        if rule:
            if not copy.series:
                cron_syntax.refuse_ambiguous(rule.cron)
            timer.series = series = copy.series or Series.new(
                journal.event_id(seq), seq, rule, now_us, copy.start_us
            )
            series.phase_seq, series.paused, series.start_us = seq, copy.paused, copy.start_us
            series.unfinished = {run.event_id: run for run in copy.runs}
            if series.anchor_us is not None:
                rule.check_anchor(series.anchor_us)
            series.redeclare(rule, rule, now_us)
            if (series.ended and not copy.options.owner) or len(copy.runs) > MAX_CONCURRENT + 1:
                raise InvalidArgument(
                    "position needs a deadline within until and max_runs, or 1 to 1,001 runs"
                )
            return timer
        if copy.start_us is None:
            raise InvalidArgument(limits.UNTIMED)
        if copy.series or len(copy.runs) > 1:
            raise InvalidArgument("position and several runs are for a series")
        timer.due_us = copy.start_us
        if copy.runs or copy.paused:
            [run] = copy.runs or [Run(journal.event_id(seq), copy.start_us, copy.start_us)]
            run.paused, timer.run, timer.due_us = copy.paused, run, run.due_us
        return timer

    def _import_dead_letter(self, letter: DeadLetter, validate_only: bool) -> bool:
        event_id = letter.run.event_id
        if self._dead_letters.get(event_id) or self._dead_letters.is_outdated(letter):
            return False
        if any(self._runs.find(name, event_id) for name in (letter.public_id, event_id)):
            return False  # it is being tried again
        if not validate_only:
            self._reserve(letter.options, letter.size_bytes)
            self._dead_letters.add(letter)
        return True

    def _import_reply(
        self, reply: LastingReply, stored: LastingReply | None, validate_only: bool
    ) -> bool | None:
        if reply.expires_us < self._context.now.wall_us:
            return None
        if self._lasting.get(reply.request_id, stored):
            return False
        if not validate_only:
            self._context.shared.budget.require(len(reply.reply))
            self._lasting.put(reply)
        return True

    def _import_callback(self, callback: Callback, validate_only: bool) -> bool:
        old = self._callbacks.get(callback.name)
        if old.registered or (old.paused and not callback.registered):
            return False
        if not validate_only:
            callback.paused |= old.paused
            self._callbacks.put(callback)
        return True

    def _import_owner(self, owner: Owner, validate_only: bool) -> bool:
        """A version only ever rises."""
        if owner.version is None or owner.version <= self._owners.versions.get(owner.name, -1):
            return False
        if not validate_only:
            self._owners.check_version(owner.name, owner.version)
            self._owners.set_version(owner.name, owner.version)
        return True

    def _import_secret(self, secret: Secret, validate_only: bool) -> bool:
        """A namespace that is in use keeps its own: an old export must not undo a rotation."""
        own = self._callbacks.secret
        timers = self._store.count + self._store.residency.on_disk
        in_use = timers or self._dead_letters.count or any(self._callbacks.walk())
        if own and (in_use or own.current == secret.current):
            return False
        if not validate_only:
            self._callbacks.set_secret(secret)
        return True

    def _reserve(self, options: TimerOptions, size_bytes: int) -> None:
        self._commands.reserve(options, size_bytes)
        if options.webhook:
            self._callbacks.secret_for("")


def _in_slices(items: Iterator[Item], emit: Callable[[Iterable[Item]], None]) -> Sliced[None]:
    while some := list(islice(items, SLICE)):
        emit(some)
        yield None


def _copy_finished(finished: FinishedSeries) -> TimerCopy:
    series = finished.series
    assert series
    return TimerCopy(finished.id, b"", finished.options, series.start_us, False, [], series)
