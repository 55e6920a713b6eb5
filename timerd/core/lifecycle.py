"""The live timers of a namespace. Keeps each one's id, place in its queue and size in step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from timerd.common.units import NEVER
from timerd.core.context import Context
from timerd.core.dispatch.queues import Queues
from timerd.core.journal.records import Ended, Moved, Stored
from timerd.core.journal.watermark import Watermark
from timerd.core.table import SHARD_MASK, Table
from timerd.model.history import Outcome
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer
from timerd.timing.deferred import Wake


class Timers:
    """`add` and `remove` only change memory. The other changes also write their record."""

    def __init__(self, context: Context, queues: Queues, watermark: Watermark) -> None:
        self.table: Table[Timer] = Table()
        self.get = self.table.get
        self.count = 0
        self.series = 0
        self.paused = 0
        self.faulty = 0
        self.displaced_count = 0
        self._context = context
        self._queues = queues
        self._watermark = watermark
        self._expiries: Table[Wake] = Table()
        self._displaced: Table[dict[str, None]] = Table()  # their own ids, by the id that they lost
        self._updated: dict[str, Timer] | None = None

    def add(self, timer: Timer) -> None:
        """Takes over from any timer with its id."""
        shard = self.table.shards[hash(timer.id) & SHARD_MASK]
        old, options = shard.get(timer.id), timer.options
        if old is None:
            self._count(timer, 1)
        elif old.options is options and not (
            old.progress or timer.progress or options.max_lateness_us
        ):
            # A reset, which keepalives and debounces do all day.
            if grown := len(timer.payload) - len(old.payload):
                self._context.charge(grown)
            self._unqueue(old)
        else:
            self.remove(old)
            self._count(timer, 1)
        if old:
            timer.id = old.id  # the table keeps its first key, so another copy would be waste
        shard[timer.id] = timer
        self._queue(timer)

    def add_fresh(self, timers: list[Timer], room: Callable[[], int]) -> Iterator[int]:
        """A quicker `add` for one-shot timers with new ids that fit into `room()`.

        Yields the index of each other timer, for the caller to deal with before this goes on.
        """
        shards, queues, context = self.table.shards, self._queues, self._context
        now_us = context.now.wall_us
        options, waiting, base = None, None, 0
        start, size_bytes, limit = 0, 0, room()
        for index, timer in enumerate(timers):
            if timer.options is not options:
                options = timer.options
                base = options.size_bytes
                plain = not (options.recurrence or options.max_lateness_us or options.max_wait_us)
                plain = plain and queues.has_room(options.queue)
                waiting = queues.get(options.queue).timers.add if plain else None
            timer_id = timer.id
            more = size_bytes + base + len(timer_id) + len(timer.payload)
            if (
                waiting
                and more <= limit
                and timer.progress is None
                and shards[hash(timer_id) & SHARD_MASK].setdefault(timer_id, timer) is timer
            ):
                waiting(timer, now_us)
                size_bytes = more
            else:
                self.count += index - start
                context.charge(size_bytes)
                yield index
                start, size_bytes, limit = index + 1, 0, room()
        self.count += len(timers) - start
        context.charge(size_bytes)

    def remove(self, timer: Timer) -> None:
        del self.table.shards[hash(timer.id) & SHARD_MASK][timer.id]
        self._count(timer, -1)
        if timer.options.max_lateness_us:
            self.stop_expiry(timer)
        self._unqueue(timer)

    def store(self, timer: Timer) -> None:
        self.add(timer)
        self._context.log.write(Stored.of([timer]))

    def end(self, timer: Timer) -> None:
        self.remove(timer)
        self._context.log.write(Ended([timer.id]))

    def end_plain(self, timers: list[Timer]) -> list[Timer]:
        """A quicker `end` for timers that were out. Returns those that it leaves to the caller."""
        shards = self.table.shards
        ids, others = [], []
        size_bytes = 0
        for timer in timers:
            timer_id = timer.id
            shard = shards[hash(timer_id) & SHARD_MASK]
            if timer.progress is None and shard.get(timer_id) is timer:
                del shard[timer_id]
                ids.append(timer_id)
                size_bytes += timer.options.size_bytes + len(timer_id) + len(timer.payload)
            else:
                others.append(timer)
        if ids:
            self.count -= len(ids)
            self._context.charge(-size_bytes)
            self._context.log.write(Ended(ids))
        return others

    def _successor(self, timer: Timer, progress: Run | Series, *, keep_turn: bool) -> Timer:
        """A copy to `add` in place of `timer`, which may linger in the heap and cannot change."""
        seq = timer.seq if keep_turn and timer.place is None else self._context.log.next_seq()
        due_us = progress.due_us if isinstance(progress, Run) else timer.due_us
        return Timer(
            due_us, seq, None, timer.id, timer.payload, timer.options, progress, timer.scheduled_us
        )

    def update(self, timer: Timer, progress: Run | Series, *, keep_turn: bool = False) -> None:
        """Stores new progress. `keep_turn` keeps the timer's place among equal deadlines."""
        if isinstance(progress, Series) and progress.ended:
            self.end(timer)
            return
        same = keep_turn and progress is timer.progress
        if same and timer.place is None:
            self._queue(timer)  # a series that was out of its queue, as after most acks
        elif not (same and _stands_right(timer)):  # a new number would wait for its commit
            timer = self._successor(timer, progress, keep_turn=keep_turn)
            self.add(timer)
        if self._updated is None:
            self._context.log.write(Moved.of([timer]))
        else:
            self._updated[timer.id] = timer

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Writes all updates in one record, so that a series is not written out for each run."""
        updated = self._updated = {}
        try:
            yield
        finally:
            self._updated = None
            if current := [timer for timer in updated.values() if self.get(timer.id) is timer]:
                self._context.log.write(Moved.of(current))

    def set_paused(self, timer: Timer, paused: bool) -> None:
        progress = timer.progress if isinstance(timer.progress, Series) else self.run_of(timer)
        if progress.paused != paused:
            # A copy, because the timer's old state is still to be taken off the counts.
            self.update(timer, replace(progress, paused=paused))

    def run_of(self, timer: Timer) -> Run:
        """The run of a one-shot timer or an attempt, made up if nothing has happened to it yet."""
        assert not isinstance(timer.progress, Series)
        if run := timer.progress:
            return replace(run, sent=True) if not run.sent and self.due_at_startup(timer) else run
        in_flight = timer.place is None
        sent = in_flight or self.due_at_startup(timer)
        return Run(
            self._context.log.event_id(timer.seq), timer.due_us, timer.due_us, 0, sent, in_flight
        )

    def event_ids(self, attempts: list[Timer]) -> list[str]:
        """A quicker `run_of(attempt).event_id` for many."""
        name = self._context.log.name
        return [
            t.progress.event_id if type(t.progress) is Run else name + hex(t.seq) for t in attempts
        ]

    def owed(self, timer: Timer) -> list[Run]:
        """Its runs that are due or have been sent, and are not finished."""
        progress, now_us = timer.progress, self._context.now.wall_us
        if progress is None and timer.due_us > now_us and timer.place is not None:
            return []
        if isinstance(progress, Series):
            assert timer.options.recurrence
            return progress.owed(timer.options.recurrence, now_us)
        run = self.run_of(timer)
        return [run] if run.sent or run.deadline_us <= now_us else []

    def may_have_been_sent(self, timer: Timer) -> bool:
        progress = timer.progress
        if progress is None:
            return timer.place is None or self.due_at_startup(timer)
        if isinstance(progress, Run):
            return progress.sent or self.due_at_startup(timer)
        through_us, runs = self._watermark.sent_through_us, progress.unfinished.values()
        positions = [progress, *(backlog.position for backlog in progress.backlogs)]
        return any(run.sent or run.deadline_us <= through_us(0) for run in runs) or any(
            each.next_us is not None and each.next_us <= through_us(each.phase_seq)
            for each in positions
        )

    def due_at_startup(self, timer: Timer) -> bool:
        """Sending writes nothing, so such a timer may have been sent before the start-up."""
        return timer.due_us <= self._watermark.sent_through_us(timer.seq)

    def owner(self, timer_id: str, event_id: str) -> tuple[Timer, Run] | None:
        """The live timer and the unfinished run that this event is, if it still is one."""
        if timer := self.get(timer_id):
            if isinstance(timer.progress, Series):
                run = timer.progress.unfinished.get(event_id)
            else:
                run = self.run_of(timer)
            if run and run.event_id == event_id:
                return timer, run
        for timer in self.displaced(timer_id):
            if timer.run and timer.run.event_id == event_id:
                return timer, timer.run
        return None

    def displace(self, timer: Timer, run: Run) -> None:
        """Stores an unfinished run as a one-shot timer under an id of its own."""
        run = replace(run, timer_id=run.timer_id or timer.id, sent=True, paused=False)
        own_id = run.event_id + "+"  # callers like to name follow-up timers after an event
        while self.get(own_id):
            own_id += "+"
        options = timer.options.for_one_run() if timer.options.recurrence else timer.options
        seq = self._context.log.next_seq()
        self.store(
            Timer(run.due_us, seq, None, own_id, timer.payload, options, run, timer.scheduled_us)
        )

    def displaced(self, timer_id: str) -> list[Timer]:
        """The unfinished runs that `displace` took from timers with this id."""
        own_ids = self._displaced.get(timer_id) if self.displaced_count else None
        return [timer for own_id in own_ids if (timer := self.get(own_id))] if own_ids else []

    def mark_kept(self, timer: Timer) -> None:
        """Makes sure that a one-shot timer is sent once more, whatever an earlier attempt does."""
        if self.may_have_been_sent(timer) and not (run := self.run_of(timer)).kept:
            self._count(timer, -1)
            timer.progress = replace(run, kept=True)
            self._count(timer, 1)
            self._context.log.write(Moved.of([timer]))

    def requeue_series(self, timer: Timer) -> None:
        """Puts a series back in its queue after it had its turn. Like sending, writes nothing."""
        self._queue(timer)

    def drop(self, timer: Timer) -> None:
        """Ends a one-shot timer that could not start within its `max_lateness`."""
        self.note_dropped(timer, self.run_of(timer))
        self.end(timer)

    def note_dropped(self, timer: Timer, run: Run) -> None:
        report = self._context.report(Outcome.DROPPED, error="not started within max_lateness")
        self._context.note(report, timer.id, timer.options.queue, run, 0)

    def note_ended(self, timer: Timer, runs: list[Run], outcome: Outcome) -> None:
        """Records why these runs of `timer` will not be delivered."""
        context = self._context
        for run in runs:
            context.note(context.report(outcome), timer.id, timer.options.queue, run, run.attempts)

    def stop_expiry(self, timer: Timer) -> None:
        self._context.wall_calls.cancel(self._expiries.pop(timer.id))

    def clear(self) -> Iterator[None]:
        yield from self._expiries.clear()
        yield from self._displaced.clear()
        yield from self.table.clear()

    def _queue(self, timer: Timer) -> None:
        context, progress = self._context, timer.progress
        if isinstance(progress, Series):
            assert timer.options.recurrence
            timer.due_us = progress.due_us(timer.options.recurrence)
            if timer.due_us == NEVER:
                return
        elif progress and (progress.paused or progress.in_flight):
            return
        elif timer.options.max_lateness_us and not (progress and progress.attempts):
            expires_us = timer.due_us + timer.options.max_lateness_us + 1
            action = partial(self._expire, timer.id)
            expiry = context.wall_calls.add(expires_us, action, context.now.wall_us)
            self._expiries.put(timer.id, expiry)
        self._queues.get(timer.options.queue).timers.add(timer, context.now.wall_us)

    def _unqueue(self, timer: Timer) -> None:
        if timer.place is not None:
            self._queues.get(timer.options.queue).timers.remove(timer)
            # It can linger in the heap, where it should be small and equal to its other remains.
            timer.payload, timer.progress = b"", None

    def _expire(self, timer_id: str) -> int:
        timer = self.get(timer_id)
        assert timer is not None
        self.drop(timer)
        return 4

    def _count(self, timer: Timer, sign: int) -> None:
        self.count += sign
        self._context.charge(sign * timer.size_bytes)
        if progress := timer.progress:
            self.paused += sign * progress.paused
            if isinstance(progress, Series):
                self.series += sign
                self.faulty += sign * bool(progress.fault)
            elif progress.timer_id and timer.displaced:
                self.displaced_count += sign
                own_ids = self._displaced.pop(progress.timer_id) or {}
                if sign > 0:
                    own_ids[timer.id] = None
                else:
                    del own_ids[timer.id]
                if own_ids:
                    self._displaced.put(progress.timer_id, own_ids)


def _stands_right(timer: Timer) -> bool:
    """Whether it is a series that is in its queue for what it will start next."""
    series, rule = timer.progress, timer.options.recurrence
    return isinstance(series, Series) and rule is not None and series.due_us(rule) == timer.due_us
