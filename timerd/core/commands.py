"""What callers can do to timers. The common commands take columns; one timer is one row."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import cycle, repeat

from msgspec import Struct
from msgspec.structs import replace

from timerd.common import limits
from timerd.common.columns import is_uniform
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.core.callbacks import Callbacks
from timerd.core.clock_steps import ClockSteps
from timerd.core.context import Context
from timerd.core.dispatch.queues import Queues
from timerd.core.journal.records import Ended, Moved, Stored
from timerd.core.lifecycle import Timers
from timerd.model.history import Outcome
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer, TimerOptions
from timerd.recurrence import cron_syntax


class IfExists(IntEnum):
    FAIL = 1
    REPLACE = 2
    KEEP = 3


class Scheduled(IntEnum):
    CREATED = 1
    REPLACED = 2
    KEPT = 3


class Cancelled(IntEnum):
    CANCELLED = 1
    TOO_LATE = 2
    NOT_FOUND = 3


class ScheduleOptions(Struct, frozen=True, gc=False):
    """All that a call asks for but the id, the time and the payload."""

    options: TimerOptions
    if_exists: IfExists = IfExists.FAIL


class Results(Struct, gc=False):
    """Says only what differs from what was asked, so that it is small enough to remember."""

    outcomes: bytearray  # for each row; 0 if it is in `errors`
    errors: dict[int, ApiError]
    deadlines_us: dict[int, int]
    id_prefix: str = ""  # with the row, gives an id that was left empty

    @classmethod
    def all(cls, outcome: int, rows: int, errors: dict[int, ApiError]) -> "Results":
        results = cls(bytearray((outcome,)) * rows, errors, {})
        for row in errors:
            results.outcomes[row] = 0
        return results

    def fail(self, row: int, error: ApiError) -> None:
        self.outcomes[row] = 0
        self.errors[row] = error.with_traceback(None)


class Scheduling:
    def __init__(
        self,
        context: Context,
        queues: Queues,
        timers: Timers,
        callbacks: Callbacks,
        clock_steps: ClockSteps,
    ) -> None:
        self._clock_steps = clock_steps
        self._callbacks = callbacks
        self._context = context
        self._queues = queues
        self._timers = timers

    def schedule(
        self,
        orders: Sequence[ScheduleOptions | ApiError],
        ids: Sequence[str],
        deadlines_us: Sequence[int],
        payloads: Sequence[bytes],
        *,
        by_delay: bool = False,
    ) -> Results:
        """A row's order may be the refusal that reading it gave.

        `deadlines_us` may be empty if all the rows are series, and `payloads` may be too.
        `by_delay` says that the caller gave delays, from which the deadlines were worked out.
        """
        context = self._context
        now_us = context.now.wall_us
        prefix, ids = self.name_blanks(ids)
        first_seq = context.log.next_seq(len(ids))
        errors = limits.check_rows(ids, deadlines_us, payloads, now_us)
        kinds = orders[:1] if is_uniform(orders) else orders
        all_options = [
            order.options if isinstance(order, ScheduleOptions) else None for order in kinds
        ]
        if not (deadlines_us and all(all_options)):
            for row, order in enumerate(orders):
                if isinstance(order, ApiError):
                    errors[row] = order
                elif not (deadlines_us or order.options.recurrence):
                    errors[row] = InvalidArgument(limits.UNTIMED)
        results = Results.all(Scheduled.CREATED, len(ids), errors)
        results.id_prefix = prefix
        columns = (
            deadlines_us or repeat(now_us),
            range(first_seq, first_seq + len(ids)),
            repeat(None),
            ids,
            payloads or repeat(b""),
            cycle(all_options),
            repeat(None),
            repeat(now_us),
        )
        timers: list[Timer] = list(map(Timer, *columns))
        if errors:
            timers = [timer for timer in timers if timer.seq - first_seq not in errors]
        all_fresh = True
        for index in self._timers.add_fresh(timers, context.shared.budget.room):
            all_fresh = False
            timer = timers[index]
            row = timer.seq - first_seq
            start_us = deadlines_us[row] if deadlines_us else None
            order = orders[row]
            assert isinstance(order, ScheduleOptions)
            try:
                outcome, deadline_us = self._place(timer, order.if_exists, start_us, by_delay)
            except ApiError as error:
                results.fail(row, error)
                continue
            results.outcomes[row] = outcome
            if deadline_us != start_us:
                results.deadlines_us[row] = deadline_us
        if not all_fresh:
            timers = [timer for timer in timers if self._timers.get(timer.id) is timer]
        if timers:
            record = Stored.of(timers)
            if any(options.webhook for options in record.all_options):
                self._callbacks.secret_for("")  # stored before it first signs
            context.log.write(record)
            context.counters.count_scheduled(len(timers))
            if by_delay or not deadlines_us:
                self._clock_steps.note_delayed(timers)
        return results

    def name_blanks(self, ids: Sequence[str]) -> tuple[str, Sequence[str]]:
        """An empty id becomes a new prefix and its row."""
        if all(ids):
            return "", ids
        log = self._context.log
        prefix = f"{log.event_id(log.next_seq())}_"
        return prefix, [timer_id or f"{prefix}{row}" for row, timer_id in enumerate(ids)]

    def reschedule(
        self, ids: Sequence[str], deadlines_us: Sequence[int], *, by_delay: bool = False
    ) -> Results:
        errors = limits.check_rows(ids, deadlines_us, (), self._context.now.wall_us)
        results = Results.all(Scheduled.REPLACED, len(ids), errors)
        moved = []
        for row, timer_id in enumerate(ids):
            if errors and row in errors:
                continue
            try:
                old = self.find(timer_id)
                if old.progress:
                    self._clock_steps.check_change(old)
                timer = self.moved(old, deadlines_us[row], by_delay)
            except ApiError as error:
                results.fail(row, error)
                continue
            if not old.options.recurrence:
                self._note_replaced(old)
            self._timers.add(timer)
            moved.append(timer)
            if (timer.progress or timer.options.max_wait_us) and timer.deadline_us != deadlines_us[
                row
            ]:
                results.deadlines_us[row] = timer.deadline_us
        if moved:
            self._context.log.write(Moved.of(moved))
        return results

    def cancel(self, ids: Sequence[str], *, with_displaced: bool = True) -> Results:
        """`with_displaced` also ends the earlier runs of these ids that are unfinished."""
        context, timers = self._context, self._timers
        errors = limits.check_rows(ids, (), (), context.now.wall_us)
        results = Results.all(Cancelled.NOT_FOUND, len(ids), errors)
        report = context.report(Outcome.CANCELLED)
        rows = list(enumerate(ids))
        if with_displaced and timers.displaced_count:
            # First, so that a row's outcome is that of the timer which has the id now.
            rows[:0] = [(row, t.id) for row, timer_id in rows for t in timers.displaced(timer_id)]
        ended = []
        for row, timer_id in rows:
            if timer := timers.get(timer_id):
                results.outcomes[row] = self.cancel_outcome(timer)
                for run in timers.owed(timer) or [Run("", timer.deadline_us, 0)]:
                    context.note(report, timer_id, timer.options.queue, run, run.attempts)
                timers.remove(timer)
                ended.append(timer_id)
        if ended:
            context.log.write(Ended(ended))
        return results

    def cancel_outcome(self, timer: Timer) -> Cancelled:
        """What cancelling this timer would answer."""
        return Cancelled.TOO_LATE if self._timers.may_have_been_sent(timer) else Cancelled.CANCELLED

    def set_paused(self, timer_id: str, paused: bool) -> None:
        self._timers.set_paused(self.find(limits.check_id(timer_id)), paused)

    def run_now(self, timer_id: str) -> None:
        timer = self.find(limits.check_id(timer_id))
        log, now_us = self._context.log, self._context.now.wall_us
        if isinstance(timer.progress, Series):
            timer.progress.add_extra_run(log.next_seq(), now_us)
            self._timers.update(timer, timer.progress)
            return
        run = self._timers.run_of(timer)
        if run.in_flight:
            raise ApiError(Code.FAILED_PRECONDITION, f"timer {timer_id!r} is running already")
        deadline_us = min(run.deadline_us, now_us)
        due_us = min(run.due_us, now_us)
        if run.paused or timer.options.max_lateness_us:
            due_us = now_us
        self._timers.update(
            timer, replace(run, deadline_us=deadline_us, due_us=due_us, paused=False)
        )

    def find(self, timer_id: str) -> Timer:
        timer = self._timers.get(timer_id)
        if timer is None:
            message = f"no timer has the id {timer_id!r}: it may have fired or been cancelled"
            raise ApiError(Code.NOT_FOUND, message)
        return timer

    def moved(self, old: Timer, deadline_us: int, by_delay: bool) -> Timer:
        """The timer to `add` so that `old` gets this deadline."""
        log, progress = self._context.log, old.progress
        seq = log.next_seq()
        now_us = self._context.now.wall_us
        timer = Timer(deadline_us, seq, None, old.id, old.payload, old.options, None, now_us)
        if isinstance(progress, Series):
            rule = old.options.recurrence
            assert rule
            ended = progress.move(deadline_us, seq, rule, now_us)
            self._timers.note_ended(old, ended, Outcome.REPLACED)
            timer.progress = progress
        else:
            if old.options.max_wait_us:
                self._hold_to_max_wait(timer, old)
            if progress and (progress.paused or progress.timer_id):
                timer.progress = run = Run(log.event_id(seq), timer.due_us, timer.due_us)
                run.paused, run.timer_id = progress.paused, progress.timer_id
        if by_delay and self._context.now.provisional:
            self._clock_steps.note_delayed([timer])
        return timer

    def _place(
        self, timer: Timer, if_exists: IfExists, start_us: int | None, by_delay: bool
    ) -> tuple[int, int]:
        """Returns the outcome and the deadline."""
        old = self._timers.get(timer.id)
        if old and if_exists is IfExists.FAIL:
            message = (
                f"a timer with the id {timer.id!r} exists; "
                "set if_exists to REPLACE to take over, or to KEEP to leave it"
            )
            raise ApiError(Code.ALREADY_EXISTS, message)
        running = None
        if old and if_exists is IfExists.KEEP:
            if old.options.recurrence or old.public_id != old.id:
                return Scheduled.KEPT, old.deadline_us
            if not old.in_flight:
                self._timers.mark_kept(old)
                return Scheduled.KEPT, old.deadline_us
            running = self._timers.run_of(old)
        self._queues.require_room(timer.options.queue)
        freed = old.size_bytes if old and not running else 0
        self._context.shared.budget.require(timer.size_bytes - freed)
        if timer.options.recurrence:
            timer.progress = series = self._series(timer, old, start_us, by_delay)
            if old and series.ended:
                self._timers.end(old)
                return Scheduled.REPLACED, self._context.now.wall_us
        elif timer.options.max_wait_us:
            self._hold_to_max_wait(timer, old)
        if old and running:
            self._timers.displace(old, running)
        elif old and not (old.options.recurrence and timer.options.recurrence):
            self._note_replaced(old)
        self._timers.add(timer)
        return Scheduled.REPLACED if old else Scheduled.CREATED, timer.deadline_us

    def _note_replaced(self, old: Timer) -> None:
        if owed := self._timers.owed(old):
            self._timers.note_ended(old, owed, Outcome.REPLACED)

    def _series(
        self, timer: Timer, old: Timer | None, start_us: int | None, by_delay: bool
    ) -> Series:
        """The progress of a series that is declared, in place of any series that `old` is."""
        rule, now_us = timer.options.recurrence, self._context.now.wall_us
        assert rule
        absolute_us = None if by_delay else start_us
        prefix = self._context.log.event_id(timer.seq)
        if not (old and (old_rule := old.options.recurrence)):
            cron_syntax.refuse_ambiguous(rule.cron)
            series = Series.new(prefix, timer.seq, rule, now_us, start_us)
            series.start_us = absolute_us
            return series
        assert isinstance(old.progress, Series)
        series = was = old.progress
        if not (same_rule := not was.fault and old_rule.same_rule(rule)):
            cron_syntax.refuse_ambiguous(rule.cron)
        if same_rule and (absolute_us is None or not was.is_moved_by(absolute_us, rule, now_us)):
            timer.scheduled_us = old.scheduled_us
            ended = was.redeclare(old_rule, rule, now_us)
        else:
            self._clock_steps.check_change(old)
            covered_us = was.covered_us(old_rule, now_us)
            if by_delay and covered_us is not None:
                covered_us = min(covered_us, now_us - 1)  # a delay of 0 always means now
            series = Series.new(prefix, timer.seq, rule, now_us, start_us, covered_us)
            ended = series.take_over(was, old_rule, now_us, same_rule=same_rule)
        if absolute_us is not None:
            series.start_us = absolute_us
        self._timers.note_ended(old, ended, Outcome.REPLACED)
        return series

    def _hold_to_max_wait(self, timer: Timer, old: Timer | None) -> None:
        """A burst lasts until its timer is sent."""
        if old and not old.options.recurrence and not self._timers.may_have_been_sent(old):
            timer.scheduled_us = old.scheduled_us
        timer.due_us = min(timer.due_us, timer.scheduled_us + timer.options.max_wait_us)
