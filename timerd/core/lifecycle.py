"""Every change of a timer's state.

    From                 Method                   To
    -                    add, add_if_new, put     WAITING, or as its run or series says
    WAITING, RETRYING    start                    IN_FLIGHT
    WAITING              start, _expire           gone: not started within `max_lateness`
    WAITING              start                    BLOCKED: its key is full
    BLOCKED              unblock                  WAITING, and it holds its key
    IN_FLIGHT            save_run, after failing  RETRYING
    IN_FLIGHT            save_run, handed back    WAITING or RETRYING, as before
    all but IN_FLIGHT    save_run, to run now     WAITING or RETRYING, and due
    any                  save_series              as its series says; gone if that has ended
    any                  finish_run               gone; a series goes on
    any                  set_paused               PAUSED, and back
    any                  add, move                replaced by another timer with its id
    any                  detach                   its run goes on as it was, under another id
    any                  end, cancel, remove      gone
    all but IN_FLIGHT    evict, and later admit   the same, only on disk in between

Where a timer has a run or a series, `states.py` works out its state from that. A series is
IN_FLIGHT while any of its runs is, and RETRYING while its oldest awaits a retry.

Each method keeps the store, the queues and the journal in step. The rest of the core decides which
to call: mostly `commands.py` for callers, and `outcomes.py` for attempts that end. Going in flight
is not journalled, so after a crash the attempt is made again.

A Timer object that has left its queue early can linger in the heap, so it is never reused. Most
changes, a retry too, make a new object with the same id. ENDED marks an obsolete object, whether
its timer is gone or lives on in a new one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from timerd.common.quantum import Quantum
from timerd.common.table import Table
from timerd.common.units import NEVER
from timerd.core.context import Context
from timerd.core.queues.keys import Keys
from timerd.core.queues.registry import Queues
from timerd.core.runs import Runs
from timerd.core.states import refresh, restore
from timerd.core.timer_store import TimerStore
from timerd.model.attempt import Attempt
from timerd.model.history import Outcome
from timerd.model.records import DeleteTimers, PutTimers, UpdateTimers
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.tables import load_us
from timerd.model.timer import State, Timer
from timerd.timing.deferred import Handle

_EXPIRY_WORK = 4  # how much of a slice one expiry uses up
_QUEUE = attrgetter("options.queue")
# Looking a member up on its enum takes as long as a call, and these are needed for each timer.
_ENDED, _WAITING, _IN_FLIGHT = State.ENDED, State.WAITING, State.IN_FLIGHT
_BLOCKED = State.BLOCKED


class Lifecycle:
    """Changes the state of timers, in the store, the queues and the journal together."""

    def __init__(
        self, context: Context, store: TimerStore, queues: Queues, keys: Keys, runs: Runs
    ) -> None:
        self.keys = keys
        self._context = context
        self._journal = context.journal
        self._store = store
        self._queues = queues
        self._runs = runs
        self._expiries: Table[Handle] = Table()
        self._updated: dict[str, Timer] | None = None
        self._starts = 0
        self._watchers: list[Callable[[Timer, Timer], None]] = []

    def put(self, timers: list[Timer]) -> None:
        """Puts timers in place of any with their ids, and writes no record."""
        if replaced := self._store.put(timers):
            for watcher in self._watchers:
                for old in replaced:
                    watcher(old, self._store.get(old.id) or old)
            self._release_keys(replaced)
            self._dequeue(replaced)
            # Of two with the same id, the first has ended already.
            timers = [timer for timer in timers if timer.state is not _ENDED]
        self._enqueue(timers)

    def remove(self, timers: list[Timer]) -> list[str]:
        """Ends timers, and writes no record. Returns their ids."""
        ids = [timer.id for timer in timers]
        self._store.residency.mark_changed(ids)
        self._release_keys(timers)
        self.evict(timers)
        return ids

    def evict(self, timers: list[Timer]) -> None:
        """Drops timers from memory."""
        self._store.remove(timers)
        self._dequeue(timers)

    def admit(self, timers: list[Timer]) -> None:
        """Like `put`, for timers as they were stored, with `load_us` in `due_us`."""
        pinned = []
        for timer in timers:
            if timer.run or timer.series:
                stored_us = timer.due_us
                restore(timer)
                # Once evicted, it would be looked for under another key than the tables have.
                if load_us(timer) != stored_us:
                    pinned.append(timer.id)
        self.put(timers)
        self._store.pinned.update(pinned)

    def add(self, timers: list[Timer]) -> None:
        """Stores new timers, in place of any with their ids."""
        if timers:
            self.put(timers)
            self._journal.write(PutTimers.of(timers))

    def add_if_new(self, timers: list[Timer]) -> bool:
        """Like `add`, but does nothing and returns False if an id is taken."""
        if added := bool(timers) and self._store.put_if_new(timers):
            self._enqueue(timers)
            self._journal.write(PutTimers.of(timers))
        return added

    def move(self, timers: list[Timer]) -> None:
        """Like `add`, for timers that keep the payload and options of those they replace."""
        if timers:
            self.put(timers)
            self._journal.write(UpdateTimers.of(timers))

    def end(self, timers: list[Timer]) -> None:
        if timers:
            self._journal.write(DeleteTimers(self.remove(timers)))

    def cancel(self, timers: list[Timer]) -> None:
        """Like `end`, for timers that may be in flight."""
        for timer in timers if self.keys.in_use else ():
            self.keys.cancel(timer)
        self.end(timers)

    def unblock(self) -> None:
        """Queues the blocked timers whose turn has come."""
        if timers := self.keys.take_unblocked():
            self._set_blocked(timers, False)

    def start(self, due: list[Timer], quantum: Quantum) -> list[Attempt]:
        """Makes the attempts for timers that have been taken from their queue, in that order.

        Once their series have spent the quantum, the rest go back.
        """
        self._starts += 1
        # With the timer's id in it, a late receipt can find its event with no index of the past.
        mark = f".{self._context.startup_id}{self._starts:x}."
        prefix = self._journal.event_prefix
        attempts: list[Attempt] = []
        blocked: list[Timer] = []
        next_run_us = NEVER  # the earliest next run of the series that have started so far
        for timer in due:
            run, options, timer_id = timer.run, timer.options, timer.id
            if timer.series and quantum.spent:
                next_run_us = -NEVER
            if timer.due_us > next_run_us:  # that run comes first
                self._queues.get(options.queue).timers.add(timer, self._context.now.wall_us)
                continue
            if options.max_lateness_us and not timer.series and self._drop_if_late(timer):
                continue
            if options.key and not self.keys.admit(timer):
                blocked.append(timer)
                continue
            if timer.series and not (run := self._next_run(timer, timer.series)):
                continue
            timer.state = _IN_FLIGHT
            event_id = run.event_id if run else prefix + hex(timer.seq)
            receipt = f"{event_id}{mark}{timer_id}"
            due_us = run.due_us if run else timer.due_us
            late_us = due_us if due_us > timer.scheduled_us else timer.scheduled_us
            attempt = Attempt(
                receipt, event_id, timer_id, options, timer.payload, due_us, late_us, timer, run
            )
            attempts.append(attempt)
            if options.key:
                self.keys.started(attempt)
            if run:
                _start_run(run, attempt)
                if timer.series and self._requeue_series(timer) and timer.due_us < next_run_us:
                    next_run_us = timer.due_us
        if blocked:
            # Or after a crash the first of them would find its key free.
            for attempt in self.keys.unstored_holders(blocked):
                self._store_as_holder(attempt)
            self._set_blocked(blocked, True)
        return attempts

    def finish_run(
        self, timer: Timer, run: Run, set_again: Callable[[], Timer | None] | None = None
    ) -> None:
        """The run needs no more attempts. `set_again` may then give a timer to take over."""
        series, rule = timer.series, timer.options.recurrence
        if series and rule:
            series.finish(run, rule, self._context.now.wall_us)
        if set_again and (successor := set_again()):
            (self.move if successor.payload is timer.payload else self.add)([successor])
        elif rule:
            # The next run of a gap is counted from this ack, so it waits for the ack's commit.
            self.save_series(timer, keep_order=not rule.gap_us)
        else:
            self.end([timer])

    def save_run(self, timer: Timer, run: Run, *, keep_order: bool = False) -> None:
        """Stores a changed copy of a run.

        With `keep_order`, a timer that is not queued keeps its `seq`. It then keeps its turn among
        equal deadlines, and can be sent again without waiting for a commit.
        """
        if timer.series:
            timer.series.unfinished[run.event_id] = run
            self.save_series(timer, keep_order=keep_order)
        else:
            self._replace(timer, run, None, keep_order)

    def save_series(self, timer: Timer, *, keep_order: bool = False) -> None:
        """Stores a series that has been changed in place."""
        series, rule = timer.series, timer.options.recurrence
        assert series and rule
        if series.ended:
            self.end([timer])
        elif keep_order and timer.place is None and timer.state is not _BLOCKED:
            self._requeue_series(timer)
            self._write_update(timer)
        elif keep_order and series.due_us(rule) == timer.due_us and not timer.options.key:
            refresh(timer)  # it stays queued: a new `seq` would await its commit
            self._write_update(timer)
        else:
            self._replace(timer, None, series, keep_order)

    def set_paused(self, timer: Timer, paused: bool) -> None:
        if timer.paused == paused:
            return
        if timer.series:
            self._replace(timer, None, replace(timer.series, paused=paused), False)
        else:
            self.save_run(timer, replace(self._runs.copy_of(timer), paused=paused))

    def mark_kept(self, timer: Timer) -> None:
        """For an `if_exists` of KEEP: a late ack of an earlier attempt must not end this timer."""
        if self._runs.may_have_been_sent(timer) and not (run := self._runs.copy_of(timer)).kept:
            self._set_run(timer, replace(run, kept=True))

    def detach(self, timer: Timer, run: Run) -> None:
        """Stores an unfinished run as a timer of its own, so that its old timer can be replaced."""
        options = timer.options.for_one_run() if timer.series else timer.options
        seq = self._journal.next_seq()
        own_id = self.detached_id(run.event_id, seq)
        own = Timer.new(own_id, timer.payload, options, run.due_us, seq, timer.scheduled_us)
        own.run = replace(run, timer_id=run.timer_id or timer.id, sent=True, paused=False)
        self.add([own])

    def detached_id(self, event_id: str, seq: int) -> str:
        """An id that no caller has used, though they like to name timers after an event."""
        return f"{event_id}+{self._context.startup_id}{seq:x}+"

    @contextmanager
    def watch_replaced(self, watcher: Callable[[Timer, Timer], None]) -> Iterator[None]:
        """Has it called with each timer that is replaced, and the one that takes its place."""
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    @contextmanager
    def one_record(self) -> Iterator[None]:
        """Writes the updates of a block together, so that a series is not written for each run."""
        updated = self._updated = {}
        try:
            yield
        finally:
            self._updated = None
            if current := [timer for timer in updated.values() if timer.state is not _ENDED]:
                self._write_updates(current)

    def clear(self) -> Iterator[None]:
        return self._expiries.clear()

    def _replace(
        self, old: Timer, run: Run | None, series: Series | None, keep_order: bool
    ) -> None:
        seq = old.seq if keep_order and old.place is None else self._journal.next_seq()
        due_us = run.due_us if run else old.due_us
        timer = Timer.new(old.id, old.payload, old.options, due_us, seq, old.scheduled_us)
        timer.run, timer.series = run, series
        self.put([timer])
        self._write_update(timer)

    def _set_run(self, timer: Timer, run: Run) -> None:
        """It keeps its state, and its place in the queue."""
        self._store.remove([timer])  # and back in, as it grows
        timer.run = run
        self._store.put([timer])
        self._write_update(timer)

    def _store_as_holder(self, attempt: Attempt) -> None:
        timer, run = self._runs.find(attempt.timer.id, attempt.event_id) or (None, None)
        if timer and run and run.in_flight:
            if timer.series:
                self._write_update(timer)
            else:
                self._set_run(timer, run)
            self.keys.update_holder(timer)

    def _set_blocked(self, olds: list[Timer], blocked: bool) -> None:
        """For timers that have been taken from their queue or their key. They keep their order."""
        timers = []
        for old in olds:
            progress = old.series or self._runs.copy_of(old)
            progress.key, progress.blocked = old.options.key, blocked
            if isinstance(progress, Series):
                progress.blocked_us = due_us = old.due_us
            else:
                due_us = progress.due_us
            timers.append(
                Timer.new(old.id, old.payload, old.options, due_us, old.seq, old.scheduled_us)
            )
            timers[-1].set_progress(progress)
        self.put(timers)
        self._write_updates(timers)

    def _release_keys(self, timers: list[Timer]) -> None:
        if self.keys.count:
            for timer in [t for t in timers if (t.run or t.series) and t.options.key]:
                self.keys.remove_holder(timer)

    def _write_update(self, timer: Timer) -> None:
        if self._updated is None:
            self._write_updates([timer])
        else:
            self._updated[timer.id] = timer

    def _write_updates(self, timers: list[Timer]) -> None:
        record = UpdateTimers.of(timers)
        self._store.residency.mark_changed(record.ids)  # as they may have kept their `seq`
        self._store.pinned.difference_update(record.ids)
        self._journal.write(record)

    def _enqueue(self, timers: list[Timer]) -> None:
        """Gives each timer its state, and queues those that have an attempt to start."""
        for name, alike in groupby(timers, _QUEUE):
            queued = [t for t in alike if not (t.run or t.series) or self._refresh(t)]
            self._queues.get(name).timers.add_all(queued, self._context.now.wall_us)
            for timer in queued:
                if timer.options.max_lateness_us and not timer.series:
                    self._start_expiry(timer)

    def _requeue_series(self, timer: Timer) -> bool:
        """Queues a series that is not queued, if it has anything to start. Says if it has."""
        if queued := self._refresh(timer):
            self._queues.get(timer.options.queue).timers.add_all([timer], self._context.now.wall_us)
        return queued

    def _refresh(self, timer: Timer) -> bool:
        """As `refresh`, for a timer that is in no queue. If it is blocked, it joins its key's."""
        queued = refresh(timer)
        if timer.options.key:
            self.keys.update_holder(timer)
            if timer.state is _BLOCKED:
                self.keys.add_blocked(timer)
        return queued

    def _start_expiry(self, timer: Timer) -> None:
        if timer.state is _WAITING:
            calls, now_us = self._context.wall_calls, self._context.now.wall_us
            expires_us = timer.due_us + timer.options.max_lateness_us + 1
            self._expiries.put(
                timer.id, calls.add(expires_us, partial(self._expire, timer), now_us)
            )

    def _dequeue(self, timers: list[Timer]) -> None:
        """Ends these objects, which have left the store."""
        name = None
        for timer in timers:
            state, timer.state, options = timer.state, _ENDED, timer.options
            if state is _BLOCKED:
                self.keys.remove_blocked(timer)
            elif timer.place is not None:
                if options.queue != name:
                    name = options.queue
                    remove = self._queues.get(name).timers.remove
                remove(timer)
                if options.max_lateness_us:
                    self._context.wall_calls.cancel(self._expiries.pop(timer.id))
            else:
                continue
            # Where it lingers in the heap, it must be small, and compare with its like.
            timer.payload, timer.run, timer.series = b"", None, None

    def _next_run(self, timer: Timer, series: Series) -> Run | None:
        """The run that a series starts now. If there is none after all, it is queued again."""
        context, options = self._context, timer.options
        rule, now_us, watermark = options.recurrence, context.now.wall_us, context.watermark
        assert rule
        # Before the restart, it may have sent a later run with this one folded into it.
        may_have_run = series.phase_seq <= watermark.loaded_seq and not rule.catch_up
        if may_have_run and series.wait_for_latest(
            rule, watermark.marked_us(series.phase_seq), now_us
        ):
            self.save_series(timer, keep_order=True)
            return None
        start = series.start(rule, options.max_lateness_us, now_us)
        run = start.run
        if may_have_run and run.deadline_us == series.last_us and not run.sent:
            series.phase_seq = watermark.loaded_seq + 1  # its later runs cannot have been sent
        if start.too_late:
            self._report_dropped(timer, run)
            self.save_series(timer)
            return None
        for earlier in start.folded:
            context.add_history(context.report(Outcome.FOLDED), timer.id, options, earlier, 0)
        return run

    def _drop_if_late(self, timer: Timer) -> bool:
        self._context.wall_calls.cancel(self._expiries.pop(timer.id))
        late = self._context.now.wall_us - timer.due_us > timer.options.max_lateness_us
        return late and timer.state is _WAITING and bool(self._expire(timer))

    def _expire(self, timer: Timer) -> int:
        self._report_dropped(timer, self._runs.copy_of(timer))
        self.end([timer])
        return _EXPIRY_WORK

    def _report_dropped(self, timer: Timer, run: Run) -> None:
        report = self._context.report(Outcome.DROPPED, error="not started within max_lateness")
        self._context.add_history(report, timer.id, timer.options, run, 0)


def _start_run(run: Run, attempt: Attempt) -> None:
    """Marks a run as in flight, and gives its attempt what differs from a plain timer's."""
    attempt.timer_id, attempt.deadline_us = run.timer_id or attempt.timer_id, run.deadline_us
    attempt.number, attempt.missed = run.attempts + 1, run.missed
    if run.sent:
        attempt.late_since_us = None
    run.in_flight, run.sent, run.kept, run.key = True, True, False, attempt.options.key
