"""Makes an owner's series exactly a given list.

Each row is planned on a copy of the series that is there, a slice at a time. One last step plans
again those that have moved on meanwhile, and only then changes anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from timerd.common import limits
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.quantum import Quantum
from timerd.common.slicing import Sliced, in_slices
from timerd.common.units import KIB, NEVER
from timerd.core.callbacks import Callbacks
from timerd.core.clock_steps import ClockSteps
from timerd.core.commands import Commands
from timerd.core.context import Context
from timerd.core.lifecycle import Lifecycle
from timerd.core.owners import Owners
from timerd.core.queues.registry import Queues
from timerd.core.runs import Runs
from timerd.core.timer_store import TimerStore
from timerd.core.window import Window
from timerd.model.filters import TimerFilter
from timerd.model.options import TimerOptions
from timerd.model.owner import FinishedSeries
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer

SLICE_ROWS = 128
_ID_FIELD_BYTES = 3  # what protobuf adds to an id


class Declared(Struct, gc=False):
    """One row of a list. Its options are those of a series, and have the owner."""

    id: str
    payload: bytes
    options: TimerOptions
    start_us: int | None
    by_delay: bool


class Applied(NamedTuple):
    """Sorted ids."""

    created: list[str]
    changed: list[str]
    unchanged: list[str]
    removed: list[str]


class _Plan(Struct, gc=False):
    """What to do for one row."""

    old: Timer | FinishedSeries | None
    position: Series | None  # of `old`, when this was planned
    timer: Timer | None  # None if it is unchanged
    replaced: list[Run]


@dataclass(eq=False)
class Declarations:
    """The command behind `Apply`. Its caller runs one at a time."""

    _context: Context
    _store: TimerStore
    _queues: Queues
    _runs: Runs
    _lifecycle: Lifecycle
    _commands: Commands
    _callbacks: Callbacks
    _clock_steps: ClockSteps
    _window: Window
    _owners: Owners

    def apply(
        self, owner: str, version: int, rows: Sequence[Declared], dry_run: bool
    ) -> Sliced[Applied]:
        self._owners.check_version(owner, version)
        owned: set[str] = set()
        yield from self._window.for_each(
            TimerFilter(owner=owner), lambda timers: owned.update(t.id for t in timers), load=False
        )
        ids = [row.id for row in rows]
        unlisted = sorted(owned.union(self._owners.finished(owner)).difference(ids))
        plans: list[_Plan] = []

        def plan_rows(start: int, stop: int) -> Sliced[int]:
            yield from self._window.load(ids[start:stop])
            plans.extend([self._plan(n, rows[n]) for n in Quantum().take(range(start, stop))])
            return len(plans) - start

        yield from in_slices(len(rows), min(SLICE_ROWS, self._window.lookup_rows), plan_rows)
        yield None

        yield from self._window.load(ids + unlisted)
        self._owners.check_version(owner, version)
        for number, row in enumerate(rows):
            if not self._is_current(plans[number], row):
                plans[number] = self._plan(number, row)
        finished = self._owners.finished(owner)
        ending = [t.id for t in self._store.get_many(unlisted) if t and t.options.owner == owner]
        removed = sorted({*ending, *filter(finished.__contains__, unlisted)})
        self._check_limits(plans, ids + removed)
        applied = Applied([], [], [], removed)
        for timer_id, plan in sorted(zip(ids, plans, strict=True)):
            changed = applied.changed if plan.timer else applied.unchanged
            (changed if plan.old else applied.created).append(timer_id)
        if not dry_run:
            with self._context.journal.in_one_entry():
                self._owners.set_version(owner, version)
                self._carry_out(rows, plans)
                if ending:
                    self._commands.cancel(ending)
                for timer_id in removed:
                    self._owners.forget(owner, timer_id)
        return applied

    def _find(self, row: Declared) -> Timer | FinishedSeries | None:
        return self._store.get(row.id) or self._owners.finished(row.options.owner).get(row.id)

    def _plan(self, number: int, row: Declared) -> _Plan:
        try:
            old = self._find(row)
            if old and old.options.owner != row.options.owner:
                raise _taken(old.options.owner)
            self._queues.check_headers(row.options)
            seq, now_us = self._context.journal.next_seq(), self._context.now.wall_us
            timer = Timer.new(row.id, row.payload, row.options, now_us, seq, now_us)
            if isinstance(old, FinishedSeries):
                return _Plan(old, None, self._revive(timer, old, row), [])
            if old is None:
                return _Plan(None, None, timer, self._declare(timer, None, row))
            copy = _copy(old, old.scheduled_us)
            replaced = self._declare(timer, copy, row)
        except ApiError as error:
            raise in_row(number, row.id, error) from None
        if timer.series is copy.series and (timer.options, row.payload) == (
            old.options,
            old.payload,
        ):
            return _Plan(old, None, None, [])
        return _Plan(old, _copy(old, 0).series, timer, replaced)

    def _declare(self, timer: Timer, old: Timer | None, row: Declared) -> list[Run]:
        """Gives `timer` its series, and changes that of `old`. Returns the runs that this ends."""
        rule, now_us = row.options.recurrence, self._context.now.wall_us
        assert rule
        try:
            timer.series, replaced = self._commands.declare(timer, old, row.start_us, row.by_delay)
        except InvalidArgument:
            # A list that was right when it was written stays right once its time has passed.
            start_us = None if row.by_delay else row.start_us
            if (start_us or -NEVER) > rule.until_us:
                raise
            if rule.first(now_us, row.start_us, now_us) is not None:
                raise
            owed = self._runs.owed(old) if old else []
            if owed and old and old.options.recurrence and old.options.recurrence.catch_up:
                raise  # or they would be lost
            prefix = self._context.journal.event_id(timer.seq)
            anchor_us = rule.anchor(now_us, row.start_us)
            timer.series = Series(prefix, timer.seq, None, anchor_us=anchor_us, start_us=start_us)
            return owed
        return replaced

    def _revive(self, timer: Timer, old: FinishedSeries, row: Declared) -> Timer | None:
        """The timer, if the row has another schedule or limits that allow more runs."""
        rule, now_us = row.options.recurrence, self._context.now.wall_us
        copy = _copy(old, now_us)
        series = copy.series
        assert rule and series
        same_start = row.by_delay or row.start_us in (None, series.start_us)
        if same_start and rule == old.options.recurrence:
            return None
        if not (rule.catch_up and series.last_us):  # it owes nothing for the time since
            series.last_us = max(series.last_us, now_us)
        self._declare(timer, copy, row)
        if timer.series is series and rule.gap_us:
            series.next_us = rule.after(now_us)
            series.redeclare(rule, rule, now_us)
        return None if timer.series is series and series.ended else timer

    def _is_current(self, plan: _Plan, row: Declared) -> bool:
        if self._find(row) is not plan.old:
            return False
        if not (plan.old and (position := plan.position)):
            return True
        # What a change does to the runs that are due depends on the time.
        return plan.old.series == position and (position.next_us or 0) > self._context.now.wall_us

    def _check_limits(self, plans: list[_Plan], ids: list[str]) -> None:
        if len("".join(ids).encode()) + _ID_FIELD_BYTES * len(ids) > limits.BATCH_BYTES - KIB:
            raise InvalidArgument("the ids in the reply would pass 4 MiB; replace fewer at once")
        reserved = 0
        for number, plan in enumerate(plans):
            if timer := plan.timer:
                old_bytes = plan.old.size_bytes if isinstance(plan.old, Timer) else 0
                reserved += (growth := timer.size_bytes - old_bytes)
                try:
                    self._commands.reserve(timer.options, reserved if growth > 0 else 0)
                except ApiError as error:
                    raise in_row(number, timer.id, error) from None

    def _carry_out(self, rows: Sequence[Declared], plans: list[_Plan]) -> None:
        timers, delayed = [], []
        for row, plan in zip(rows, plans, strict=True):
            if not ((timer := plan.timer) and (series := timer.series)):
                continue
            if plan.replaced and isinstance(plan.old, Timer):
                self._commands.report_replaced(plan.old, plan.replaced)
            if series.ended:
                if isinstance(plan.old, Timer):
                    self._lifecycle.cancel([plan.old])
                self._owners.finish(timer)
                continue
            if isinstance(plan.old, FinishedSeries):
                self._owners.forget(row.options.owner, row.id)
            # The number that it was planned with may pass for committed by now.
            seq = self._context.journal.next_seq()
            if series.phase_seq == timer.seq:
                series.phase_seq = seq
            timer.seq = seq
            timers.append(timer)
            if row.by_delay or row.start_us is None:
                delayed.append(timer)
        self._lifecycle.add(timers)
        self._context.counters.count_scheduled(len(timers))
        if any(timer.options.webhook for timer in timers):
            self._callbacks.secret_for("")  # committed before it first signs
        if self._context.now.provisional:
            self._clock_steps.note_delayed(delayed)


def in_row(number: int, timer_id: str, error: ApiError) -> ApiError:
    """The error, with the row that it is about."""
    named = f" (id {timer_id[: limits.ID_BYTES]!r})" if timer_id else ""
    return ApiError(error.code, f"timers[{number}]{named}: {error}")


def _taken(owner: str) -> ApiError:
    if owner:
        advice = f"belongs to the owner {owner!r}; take it off that owner's list first"
    else:
        advice = "is that of a timer with no owner; cancel that timer first"
    return ApiError(Code.ALREADY_EXISTS, f"the id {advice}, or use another id")


def _copy(old: Timer | FinishedSeries, scheduled_us: int) -> Timer:
    """One whose series can be changed without touching that of `old`."""
    assert old.series
    copy = Timer.new(old.id, b"", old.options, 0, 0, scheduled_us)
    runs = {event_id: replace(run) for event_id, run in old.series.unfinished.items()}
    copy.series = replace(old.series, unfinished=runs)
    return copy
