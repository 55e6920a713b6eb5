"""What callers can do to timers. The common commands take columns; one timer is one row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, repeat

from timerd.common import limits
from timerd.common.columns import is_uniform
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.quantum import Quantum
from timerd.common.slicing import Sliced
from timerd.core.callbacks import Callbacks
from timerd.core.clock_steps import ClockSteps
from timerd.core.context import Context, ended
from timerd.core.lifecycle import Lifecycle
from timerd.core.queues.registry import Queues
from timerd.core.runs import Runs
from timerd.core.timer_store import TimerStore
from timerd.core.window import Window
from timerd.model.filters import TimerFilter
from timerd.model.history import Outcome
from timerd.model.options import IfExists, ScheduleOptions, TimerOptions
from timerd.model.results import CancelOutcome, Results, ScheduleOutcome
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import State, Timer
from timerd.recurrence import cron_syntax


@dataclass(eq=False)
class Commands:
    """Checks each request against the timer that is there, and has `Lifecycle` carry it out.

    `by_delay` says that a caller gave delays, from which the deadlines were worked out. Commands
    that take ids must follow a `Window.load` of them, within its slice. Given a `quantum`, a
    command stops once that is spent, and has results only for the rows that it has done.
    """

    _context: Context
    _store: TimerStore
    _queues: Queues
    _runs: Runs
    _lifecycle: Lifecycle
    _callbacks: Callbacks
    _clock_steps: ClockSteps
    _window: Window

    def schedule(
        self,
        options: Sequence[ScheduleOptions | ApiError],
        ids: Sequence[str],
        deadlines_us: Sequence[int],
        payloads: Sequence[bytes],
        *,
        by_delay: bool = False,
        assigned: str = "",
        quantum: Quantum | None = None,
    ) -> Results:
        """Stores a timer for each row, unless its options are the error that reading them gave.

        `deadlines_us` may be empty if all the rows are series, and `payloads` may be too.
        `assigned` is the prefix that `assign_ids` gave: such ids are new, and need no look-up.
        """
        self._store.require_loaded(i for i in ids if not (assigned and i.startswith(assigned)))
        prefix, ids = self.assign_ids(ids)
        first_seq = self._context.journal.next_seq(len(ids))
        row_options = options[:1] if is_uniform(options) else options
        timers, errors = self._new_timers(row_options, ids, deadlines_us, payloads, first_seq)
        results = Results.all(ScheduleOutcome.CREATED, len(ids), errors)
        results.id_prefix = prefix
        # Most batches are of new one-shot timers, which need no look at each row.
        simple = not errors and self._are_simple(timers[: len(row_options)], ids, payloads)
        if not (simple and self._lifecycle.add_if_new(timers)):
            accepted: dict[str, Timer] = {}
            reserved = 0  # bytes of the budget
            for timer in timers:
                row = timer.seq - first_seq
                if row and quantum and quantum.spent:
                    results.truncate(row)
                    break
                old, asked = accepted.get(timer.id) or self._store.get(timer.id), options[row]
                assert isinstance(asked, ScheduleOptions)
                start_us = deadlines_us[row] if deadlines_us else None
                try:
                    outcome, deadline_us, growth = self._apply_rules(
                        timer, old, asked.if_exists, start_us, by_delay, reserved
                    )
                except ApiError as error:
                    results.fail(row, error)
                    continue
                results.outcomes[row] = outcome
                if deadline_us != start_us:
                    results.deadlines_us[row] = deadline_us
                if outcome is not ScheduleOutcome.KEPT:
                    accepted[timer.id] = timer
                    reserved += growth
            timers = self._end_finished_series(list(accepted.values()))
            self._lifecycle.add(timers)
        if any(timer.options.webhook for timer in timers[: len(row_options)]):
            self._callbacks.secret_for("")  # committed before it first signs
        self._context.counters.count_scheduled(len(timers))
        if (by_delay or not deadlines_us) and self._context.now.provisional:
            self._clock_steps.note_delayed(timers)
        return results

    def reserve(self, options: TimerOptions, size_bytes: int) -> None:
        """Checks the limits for something new with these options."""
        self._context.shared.budget.require(size_bytes)
        self._queues.reserve(options.queue)  # last, as a new queue takes memory

    def assign_ids(self, ids: Sequence[str]) -> tuple[str, Sequence[str]]:
        """Gives each empty id a new prefix and its row. Returns that prefix, and all the ids."""
        if all(ids):
            return "", ids
        journal = self._context.journal
        prefix = f"{journal.event_id(journal.next_seq())}_"
        return prefix, [timer_id or f"{prefix}{row}" for row, timer_id in enumerate(ids)]

    def reschedule(
        self,
        ids: Sequence[str],
        deadlines_us: Sequence[int],
        *,
        by_delay: bool = False,
        quantum: Quantum | None = None,
    ) -> Results:
        """Gives each of these timers a new deadline."""
        self._store.require_loaded(ids)
        errors = limits.check_rows(ids, deadlines_us, (), self._context.now.wall_us)
        results = Results.all(ScheduleOutcome.REPLACED, len(ids), errors)
        moved: dict[str, Timer] = {}
        for row, old in enumerate(self._store.get_many(ids)):
            if errors and row in errors:
                continue
            if row and old and old.series and quantum and quantum.spent:
                results.truncate(row)
                break
            try:
                old = moved.get(ids[row], old) or self._find(ids[row])
                if old.series:
                    self._clock_steps.check_change(old)
                else:
                    self.report_replaced(old, self._runs.owed(old))
                timer = moved[old.id] = self.make_successor(old, deadlines_us[row], by_delay)
            except ApiError as error:
                results.fail(row, error)
                continue
            deadline_us = timer.deadline_us if timer.series else timer.due_us
            if deadline_us != deadlines_us[row]:
                results.deadlines_us[row] = deadline_us
        self._lifecycle.move(list(moved.values()))
        return results

    def cancel(self, ids: Sequence[str]) -> Results:
        """Ends these timers, and the unfinished runs that were detached from them."""
        store = self._store
        store.require_loaded(ids)
        errors = limits.check_rows(ids, (), (), self._context.now.wall_us)
        results = Results.all(CancelOutcome.NOT_FOUND, len(ids), errors)
        rows = list(enumerate(store.get_many(ids)))
        if store.detached:
            # First, so that a row's outcome is that of the timer which has the id now.
            rows[:0] = [(row, t) for row, each in enumerate(ids) for t in store.detached_from(each)]
        found: dict[str, Timer] = {}
        for row, timer in rows:
            if timer and timer.id not in found:
                found[timer.id] = timer
                results.outcomes[row] = self._cancel_outcome(timer)
        self._cancel(list(found.values()))
        return results

    def cancel_matching(self, wanted: TimerFilter, dry_run: bool) -> Sliced[Counter[CancelOutcome]]:
        """Ends the timers that match, and counts the outcomes."""
        outcomes: Counter[CancelOutcome] = Counter()

        def cancel(timers: list[Timer]) -> None:
            outcomes.update(map(self._cancel_outcome, timers))
            if not dry_run:
                self._cancel(timers)

        yield from self._window.for_each(wanted, cancel, load=not dry_run)
        return outcomes

    def get(self, timer_id: str) -> Timer:
        """The timer with this id, to look at. Raises NOT_FOUND."""
        self._store.require_loaded([limits.check_id(timer_id)])
        return self._find(timer_id)

    def set_paused(self, timer_id: str, paused: bool) -> None:
        self._lifecycle.set_paused(self.get(timer_id), paused)

    def run_now(self, timer_id: str) -> None:
        """Makes a one-shot timer due, or gives a series an extra run."""
        timer, now_us = self.get(timer_id), self._context.now.wall_us
        if timer.series:
            timer.series.add_extra_run(self._context.journal.next_seq(), now_us)
            self._lifecycle.save_series(timer)
            return
        run = self._runs.copy_of(timer)
        if run.in_flight:
            raise ApiError(Code.FAILED_PRECONDITION, f"timer {timer_id!r} is running already")
        restarts = run.paused or timer.options.max_lateness_us
        run.due_us = now_us if restarts else min(run.due_us, now_us)
        run.deadline_us, run.paused = min(run.deadline_us, now_us), False
        self._lifecycle.save_run(timer, run)

    def make_successor(self, old: Timer, deadline_us: int, by_delay: bool) -> Timer:
        """A timer to store in place of `old`, with this deadline. A series is moved in place."""
        journal, now_us = self._context.journal, self._context.now.wall_us
        seq = journal.next_seq()
        timer = Timer.new(old.id, old.payload, old.options, deadline_us, seq, now_us)
        if old.series and old.options.recurrence:
            ended = old.series.move(deadline_us, seq, old.options.recurrence, now_us)
            self.report_replaced(old, ended)
            timer.series = old.series
        else:
            if old.options.max_wait_us:
                self._apply_max_wait(timer, old)
            if old.run and (old.run.paused or old.run.timer_id):
                timer.run = Run(journal.event_id(seq), timer.due_us, timer.due_us)
                timer.run.paused, timer.run.timer_id = old.run.paused, old.run.timer_id
        if by_delay and self._context.now.provisional:
            self._clock_steps.note_delayed([timer])
        return timer

    def declare(
        self, timer: Timer, old: Timer | None, start_us: int | None, by_delay: bool
    ) -> tuple[Series, list[Run]]:
        """Builds a new timer's `Series`. If `old` has the same schedule, its progress is kept.

        Also returns the runs of `old` that this ends, for `report_replaced`.
        """
        rule, now_us = timer.options.recurrence, self._context.now.wall_us
        assert rule
        absolute_us = None if by_delay else start_us
        was, old_rule = (old.series, old.options.recurrence) if old else (None, None)
        same_rule = bool(was and old_rule and not was.fault and old_rule.same_rule(rule))
        if not same_rule:
            cron_syntax.refuse_ambiguous(rule.cron)
        elif rule.rrule:
            rule.anchor(now_us, start_us)  # which refuses a start that DTSTART contradicts
        prefix = self._context.journal.event_id(timer.seq)
        if not (old and was and old_rule):
            series = Series.new(prefix, timer.seq, rule, now_us, start_us)
            replaced = []
        elif same_rule and (absolute_us is None or not was.is_moved_by(absolute_us, rule, now_us)):
            series, timer.scheduled_us = was, old.scheduled_us
            replaced = was.redeclare(old_rule, rule, now_us)
        else:
            self._clock_steps.check_change(old)
            covered_us = was.covered_us(old_rule, now_us)
            if by_delay and covered_us is not None:
                covered_us = min(covered_us, now_us - 1)  # a delay of 0 always means now
            series = Series.new(prefix, timer.seq, rule, now_us, start_us, covered_us)
            replaced = series.take_over(was, old_rule, now_us, same_rule=same_rule)
        if old and old.options.queue != timer.options.queue:  # where its key is another
            series.key, series.blocked = "", False
            for run in series.unfinished.values():
                run.key = ""
        if absolute_us is not None:
            series.start_us = absolute_us
        return series, replaced

    def report_replaced(self, timer: Timer, runs: list[Run]) -> None:
        if runs:
            events = [ended(timer.id, timer.options, run, run.attempts) for run in runs]
            self._context.add_all_history(self._context.report(Outcome.REPLACED), events)

    def _new_timers(
        self,
        row_options: Sequence[ScheduleOptions | ApiError],
        ids: Sequence[str],
        deadlines_us: Sequence[int],
        payloads: Sequence[bytes],
        first_seq: int,
    ) -> tuple[list[Timer], dict[int, ApiError]]:
        """A timer for each valid row, and the others' errors. One item of options serves all."""
        now_us = self._context.now.wall_us
        errors = limits.check_rows(ids, deadlines_us, payloads, now_us)
        for index, asked in enumerate(row_options):
            try:
                if isinstance(asked, ApiError):
                    raise asked
                self._queues.check_headers(asked.timer)
                if not (deadlines_us or asked.timer.recurrence):
                    raise InvalidArgument(limits.UNTIMED)
            except ApiError as error:
                rows = range(index, len(ids), len(row_options))
                errors |= dict.fromkeys(rows, error.with_traceback(None))
        columns = (
            deadlines_us or repeat(now_us),
            range(first_seq, first_seq + len(ids)),
            repeat(None),
            ids,
            payloads or repeat(b""),
            cycle([getattr(asked, "timer", None) for asked in row_options]),
            repeat(State.WAITING),
            repeat(None),
            repeat(None),
            repeat(now_us),
        )
        timers: list[Timer] = list(map(Timer, *columns))
        if errors:
            timers = [timer for row, timer in enumerate(timers) if row not in errors]
        return timers, errors

    def _are_simple(
        self, samples: list[Timer], ids: Sequence[str], payloads: Sequence[bytes]
    ) -> bool:
        """Whether all rows are one-shot timers within the limits. `samples` has each option set."""
        texts = sum(map(len, ids)) + sum(map(len, payloads))
        by_queue, largest_bytes = {}, 0
        for timer in samples:
            options = by_queue[timer.options.queue] = timer.options
            if options.recurrence or options.max_wait_us:
                return False
            if options.size_bytes > largest_bytes:
                largest_bytes = options.size_bytes
        try:
            for each in by_queue.values():
                self.reserve(each, texts + len(ids) * largest_bytes)
        except ApiError:
            return False
        return True

    def _apply_rules(
        self,
        timer: Timer,
        old: Timer | None,
        if_exists: IfExists,
        start_us: int | None,
        by_delay: bool,
        reserved: int,
    ) -> tuple[ScheduleOutcome, int, int]:
        """Applies the rules for one new timer. Returns its outcome, deadline and added bytes."""
        if old and old.series and old.series.ended:  # by an earlier row
            old = None
        if old and if_exists is IfExists.FAIL:
            message = (
                f"a timer with the id {timer.id!r} exists; "
                "set if_exists to REPLACE to take over, or to KEEP to leave it"
            )
            raise ApiError(Code.ALREADY_EXISTS, message)
        keep = old is not None and if_exists is IfExists.KEEP
        # KEEP leaves the old timer, unless that is a one-shot in flight under its own id. Its
        # handler may have missed what this call is about, so it is detached and both are sent.
        if old and keep and (old.series or old.public_id != old.id or not old.in_flight):
            if not old.series and old.public_id == old.id:
                self._lifecycle.mark_kept(old)
            return ScheduleOutcome.KEPT, old.deadline_us, 0
        growth = timer.size_bytes - (old.size_bytes if old and not keep else 0)
        self.reserve(timer.options, reserved + growth if growth > 0 else 0)
        if timer.options.recurrence:
            timer.series, replaced = self.declare(timer, old, start_us, by_delay)
            if old:
                self.report_replaced(old, replaced)
            deadline_us = self._context.now.wall_us if timer.series.ended else timer.deadline_us
        else:
            if timer.options.max_wait_us:
                self._apply_max_wait(timer, old)
            deadline_us = timer.due_us
        if old is None:
            return ScheduleOutcome.CREATED, deadline_us, growth
        if keep:
            self._lifecycle.detach(old, self._runs.copy_of(old))
        elif not (old.series and timer.series):
            self.report_replaced(old, self._runs.owed(old))
        return ScheduleOutcome.REPLACED, deadline_us, growth

    def _end_finished_series(self, timers: list[Timer]) -> list[Timer]:
        """A series with no run to come only ends the timer that it replaces. Returns the others."""
        if ended := [timer.id for timer in timers if timer.series and timer.series.ended]:
            self._lifecycle.end(list(filter(None, self._store.get_many(ended))))
            return [timer for timer in timers if not (timer.series and timer.series.ended)]
        return timers

    def _apply_max_wait(self, timer: Timer, old: Timer | None) -> None:
        """Caps a debounced deadline. A burst of calls lasts until its timer is sent."""
        if old and not old.series and not self._runs.may_have_been_sent(old):
            timer.scheduled_us = old.scheduled_us
        timer.due_us = min(timer.due_us, timer.scheduled_us + timer.options.max_wait_us)

    def _find(self, timer_id: str) -> Timer:
        if timer := self._store.get(timer_id):
            return timer
        message = f"no timer has the id {timer_id!r}: it may have fired or been cancelled"
        raise ApiError(Code.NOT_FOUND, message)

    def _cancel_outcome(self, timer: Timer) -> CancelOutcome:
        sent = self._runs.may_have_been_sent(timer)
        return CancelOutcome.TOO_LATE if sent else CancelOutcome.CANCELLED

    def _cancel(self, timers: list[Timer]) -> None:
        events = [
            ended(timer.id, timer.options, run, run.attempts)
            for timer in timers
            for run in self._runs.owed(timer) or [Run("", timer.deadline_us, 0)]
        ]
        self._context.add_all_history(self._context.report(Outcome.CANCELLED), events)
        self._lifecycle.cancel(timers)
