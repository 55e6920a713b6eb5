"""Where a series stands, and each way that it moves on.

Missed runs are only ever counted. The series knows when it could next start something, and
decides what that is at the moment a receiver takes it.
"""

from msgspec import Struct, field

from timerd.core.errors import Code, Invalid, Refusal
from timerd.core.limits import check_deadline
from timerd.core.recurrence import MAX_CONCURRENT, Recurrence
from timerd.core.run import Run
from timerd.core.units import NEVER


class Start(Struct, gc=False):
    """What happened when a series had its turn."""

    run: Run
    too_late: bool = False  # then the run was dropped, with those that it counts as missed
    folded: tuple[Run, ...] = ()


class Series(Struct, array_like=True, gc=False, tag=1):
    prefix: str  # of its event ids
    phase_seq: int  # when its phase was set
    next_us: int | None  # None once it has ended, and for `gap` while a run is unfinished
    runs: int = 0
    paused: bool = False
    unfinished: dict[str, Run] = field(default_factory=dict)  # by event id
    last_us: int = 0  # the deadline of the latest run by the schedule
    fault: str = ""  # why this machine cannot work out its runs
    anchor_us: int | None = None  # what its runs are counted from; format 1 may lack it

    @classmethod
    def new(
        cls, prefix: str, seq: int, rule: Recurrence, now_us: int, start_us: int | None
    ) -> "Series":
        first_us = rule.first(now_us, start_us)
        if first_us is None:
            raise Invalid("until is earlier than the first run")
        check_deadline(first_us, now_us, "the first run")
        return cls(prefix, seq, first_us, anchor_us=now_us if start_us is None else start_us)

    @staticmethod
    def prefix_of(event_id: str) -> str:
        return event_id.rsplit("_", 2)[0]

    def due_us(self, rule: Recurrence) -> int:
        """When `start` has something to start."""
        if self.fault:
            return NEVER
        if not self.unfinished:
            return self._next_due_us(rule)
        if len([run for run in self.unfinished.values() if run.out]) >= rule.max_concurrent:
            return NEVER
        return min([self._next_due_us(rule), *[run.due_us for run in self._waiting()]])

    def start(self, rule: Recurrence, max_lateness_us: int, now_us: int) -> Start:
        """Only for when `due_us` has come."""
        waiting = self._waiting() if self.unfinished else []
        if waiting:
            run = min(waiting, key=lambda run: run.due_us)
            gives_way = run.sent and not rule.catch_up and self._next_due_us(rule) <= now_us
            if run.due_us <= min(now_us, self._next_due_us(rule)) and not gives_way:
                return Start(run)
        run = self._take_next(rule, max_lateness_us, now_us)
        if max_lateness_us and now_us - run.due_us > max_lateness_us:
            self._plan_after_gap(rule, now_us)
            return Start(run, too_late=True)
        folded = tuple(old for old in waiting if old.sent) if waiting and not rule.catch_up else ()
        for failed in folded:
            del self.unfinished[failed.event_id]
            run.missed += 1 + failed.missed
        self.unfinished[run.event_id] = run
        return Start(run, folded=folded)

    def finish(self, run: Run, rule: Recurrence, now_us: int) -> None:
        del self.unfinished[run.event_id]
        if rule.gap_us and not run.event_id.startswith(self._extra_prefix):
            self._plan_after_gap(rule, now_us)

    def add_extra_run(self, seq: int, now_us: int) -> None:
        """A run outside the schedule. Asking again before it has started adds no more."""
        if all(run.sent for run in self.unfinished.values()):
            if len(self.unfinished) > MAX_CONCURRENT:
                message = f"the series has more than {MAX_CONCURRENT:,} unfinished runs already"
                raise Refusal(Code.RESOURCE_EXHAUSTED, message)
            event_id = f"{self._extra_prefix}{seq:x}"
            self.unfinished[event_id] = Run(event_id, now_us, now_us)

    def redeclare(self, rule: Recurrence) -> None:
        """Keeps the phase, under limits that may have changed."""
        if self.next_us is not None:
            self._plan(rule, self.next_us)
        elif not rule.gap_us and self.last_us:
            self._plan(rule, rule.after(self.last_us, self.anchor_us))

    def move(self, deadline_us: int, seq: int, rule: Recurrence) -> None:
        rule.check_anchor(deadline_us)
        self.phase_seq, self.anchor_us = seq, deadline_us
        self._plan(rule, deadline_us)

    @property
    def ended(self) -> bool:
        return self.next_us is None and not self.unfinished

    @property
    def _extra_prefix(self) -> str:
        return f"{self.prefix}_extra_"

    def _waiting(self) -> list[Run]:
        # An extra run starts even in a paused series: someone has just asked for it.
        runs = self.unfinished.values()
        return [run for run in runs if not run.out and not (self.paused and run.sent)]

    def _next_due_us(self, rule: Recurrence) -> int:
        if self.next_us is None or self.paused:
            return NEVER
        if (rule.catch_up or rule.gap_us) and len(self.unfinished) >= rule.max_concurrent:
            return NEVER
        return self._jittered(rule, self.next_us)

    def _jittered(self, rule: Recurrence, deadline_us: int) -> int:
        if not rule.jitter_us:
            return deadline_us
        return deadline_us + rule.jitter(self.prefix, deadline_us)

    def _take_next(self, rule: Recurrence, max_lateness_us: int, now_us: int) -> Run:
        first_us = self.next_us
        assert first_us is not None
        most = rule.max_runs - self.runs - 1 if rule.max_runs else NEVER
        # Runs up to here are missed, however their jitter falls.
        missed_us = now_us - rule.jitter_us
        if rule.catch_up:
            missed_us = missed_us - max_lateness_us - 1 if max_lateness_us else first_us
        deadline_us, missed = first_us, 0
        following_us = None if rule.gap_us else rule.after(first_us, self.anchor_us)
        if following_us is not None and following_us <= missed_us:
            deadline_us, missed = rule.fold(first_us, missed_us, most, self.anchor_us)
            following_us = rule.after(deadline_us, self.anchor_us)
        due_us = self._jittered(rule, deadline_us)
        if rule.jitter_us and not rule.catch_up and following_us is not None and missed < most:
            following_due_us = self._jittered(rule, following_us)
            if due_us < following_due_us <= now_us:
                deadline_us, due_us, missed = following_us, following_due_us, missed + 1
                following_us = rule.after(deadline_us, self.anchor_us)
        self.runs += 1 + missed
        self.last_us = deadline_us
        self._plan(rule, following_us)
        # Both parts, because a series that was moved can meet the same deadline again, and one
        # that was moved after a crash the same count.
        return Run(f"{self.prefix}_{self.runs}_{deadline_us:x}", deadline_us, due_us, missed)

    def _plan_after_gap(self, rule: Recurrence, now_us: int) -> None:
        if rule.gap_us and self.next_us is None:
            self._plan(rule, rule.after(now_us))

    def _plan(self, rule: Recurrence, next_us: int | None) -> None:
        over = 0 < rule.max_runs <= self.runs or (next_us is not None and next_us > rule.until_us)
        self.next_us = None if over else next_us
