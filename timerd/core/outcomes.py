"""What the end of an attempt means for its timer: finished, tried again, or a dead letter.

An attempt finds its timer by event id, so it can never touch a newer timer or run.
"""

from msgspec import Struct
from msgspec.structs import replace

from timerd.common.errors import ApiError
from timerd.core.commands import Scheduling
from timerd.core.context import Context
from timerd.core.dead_letters import DeadLetters
from timerd.core.dispatch.queues import Queues
from timerd.core.journal.records import DeadLetter
from timerd.core.lifecycle import Timers
from timerd.model import retry
from timerd.model.history import Outcome, Report
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer
from timerd.model.webhook_result import WebhookResult

_GONE = 410
_DISCONNECTED = "the subscriber's stream ended"


class Again(Struct, frozen=True, gc=False):
    deadline_us: int
    payload: bytes | None = None
    by_delay: bool = False


class Failure(Struct, frozen=True, gc=False):
    error: str
    outcome: Outcome = Outcome.FAILED
    permanent: bool = False
    delay_us: int | None = None  # instead of the backoff
    at_least_us: int = 0  # Retry-After
    status: int = 0
    excerpt: str = ""
    from_subscriber: bool = False

    @classmethod
    def of(cls, reply: WebhookResult) -> "Failure":
        return cls(
            reply.error,
            permanent=reply.status == _GONE,
            at_least_us=reply.retry_after_us or 0,
            status=reply.status,
            excerpt=reply.excerpt,
        )


class Outcomes:
    def __init__(
        self,
        context: Context,
        queues: Queues,
        timers: Timers,
        scheduling: Scheduling,
        dead_letters: DeadLetters,
    ) -> None:
        self._context = context
        self._queues = queues
        self._timers = timers
        self._scheduling = scheduling
        self._dead_letters = dead_letters

    def finish(self, attempts: list[Timer], again: Again | None) -> None:
        for attempt, event_id in zip(attempts, self._timers.event_ids(attempts), strict=True):
            if owner := self._timers.owner(attempt.id, event_id):
                self._finish(owner[0], owner[1], again)

    def finish_late(self, timer_id: str, event_id: str, again: Again | None) -> bool:
        """Returns whether the event was still unfinished."""
        context = self._context
        report = context.report(Outcome.DELIVERED)
        # A retried dead letter may live under its event id.
        owner = self._timers.owner(timer_id, event_id) or self._timers.owner(event_id, event_id)
        if owner:
            timer, run = owner
            if run.kept:
                return False  # it began before the call that was told KEPT
            context.note(report, timer.id, timer.options.queue, run, max(run.attempts, 1))
            self._finish(timer, run, again)
            return True
        if letter := self._dead_letters.table.get(event_id):
            context.note(
                report, letter.timer_id, letter.options.queue, letter.run, letter.run.attempts
            )
            self._dead_letters.delete(letter)
        return letter is not None

    def fail(self, attempt: Timer, sent_us: int, failure: Failure) -> None:
        report = self._context.report(failure.outcome, sent_us, failure.error)
        report.status, report.excerpt = failure.status, failure.excerpt
        report.from_subscriber = failure.from_subscriber
        timer, run = self._ended(attempt, failure.error)
        if timer:
            policy = self._policy(timer)
            attempts = run.attempts - run.forgiven
            if failure.permanent or policy.is_spent(attempts):
                self._bury(timer, run, report)
            elif failure.delay_us is not None:
                self._retry(timer, run, failure.delay_us)
            else:
                backoff_us = policy.backoff_us(attempts, self._context.shared.random)
                asked_us = min(failure.at_least_us, policy.max_backoff_us)
                self._retry(timer, run, max(backoff_us, asked_us))
        self._context.note(report, attempt.id, attempt.options.queue, run, run.attempts)

    def lose(self, attempt: Timer, sent_us: int, blamed: bool, by_daemon: bool) -> None:
        """The stream ended. The attempt counts against the event only if it is to blame."""
        report = self._context.report(Outcome.DISCONNECTED, sent_us, _DISCONNECTED)
        timer, run = self._ended(attempt, _DISCONNECTED)
        if timer:
            policy = self._policy(timer)
            first = by_daemon or not run.disconnects
            run.disconnects += not by_daemon
            run.forgiven += by_daemon or not blamed
            if first:
                self._store(timer, run, keep_turn=True)
            elif blamed and policy.is_spent(run.attempts):
                self._bury(timer, run, report)
            else:
                random = self._context.shared.random
                self._retry(timer, run, policy.backoff_us(run.disconnects - 1, random))
        self._context.note(report, attempt.id, attempt.options.queue, run, run.attempts)

    def put_back(self, attempt: Timer, *, later: bool = False) -> None:
        """The attempt never started, and so does not count."""
        if owner := self._owner(attempt):
            timer, run = owner
            run = replace(run, in_flight=False)
            if later:
                random = self._context.shared.random
                self._retry(timer, run, self._policy(timer).backoff_us(1, random))
            else:
                self._store(timer, run, keep_turn=True)

    def put_off(self, attempt: Timer, delay_us: int) -> None:
        """The daemon stops waiting for the answer, which is no fault of the event's."""
        timer, run = self._ended(attempt, "the namespace moved to another node")
        if timer:
            run.forgiven += 1
            self._retry(timer, run, delay_us)

    def is_suspect(self, attempt: Timer) -> bool:
        """Whether one more lost stream could make it a dead letter."""
        run = attempt.run
        return bool(run and run.disconnects and self._policy(attempt).is_spent(run.attempts + 1))

    def _owner(self, attempt: Timer) -> tuple[Timer, Run] | None:
        owner = self._timers.owner(attempt.id, self._timers.run_of(attempt).event_id)
        return owner if owner and owner[1].in_flight else None

    def _ended(self, attempt: Timer, error: str) -> tuple[Timer | None, Run]:
        """The attempt's timer if it still has one, and its run with the attempt counted."""
        timer, run = self._owner(attempt) or (None, self._timers.run_of(attempt))
        return timer, replace(run, in_flight=False, attempts=run.attempts + 1, last_error=error)

    def _policy(self, timer: Timer) -> retry.RetryPolicy:
        return self._queues.get(timer.options.queue).retry_policy(timer)

    def _finish(self, timer: Timer, run: Run, again: Again | None) -> None:
        series, rule = timer.progress, timer.options.recurrence
        if isinstance(series, Series) and rule:
            series.finish(run, rule, self._context.now.wall_us)
            if again and self._set_again(timer, again):
                return
            # The next run of a gap is counted from this ack, so it waits for the ack's commit.
            self._timers.update(timer, series, keep_turn=not rule.gap_us)
        elif not (again and self._set_again(timer, again)):
            self._timers.end(timer)

    def _set_again(self, timer: Timer, again: Again) -> bool:
        if timer.displaced:
            return False  # a newer timer has taken over
        try:
            successor = self._scheduling.moved(timer, again.deadline_us, again.by_delay)
        except ApiError:
            return False  # past the end of its series, or a limit
        if isinstance(successor.progress, Series) and successor.progress.ended:
            return False
        if again.payload is not None:
            successor.payload = again.payload
        self._timers.store(successor)
        return True

    def _retry(self, timer: Timer, run: Run, delay_us: int) -> None:
        # After a backward step of the clock, its deadline can be ahead again.
        run.due_us = max(self._context.now.wall_us + delay_us, run.deadline_us)
        self._store(timer, run, keep_turn=False)

    def _store(self, timer: Timer, run: Run, *, keep_turn: bool) -> None:
        if isinstance(timer.progress, Series):
            timer.progress.unfinished[run.event_id] = run
            self._timers.update(timer, timer.progress, keep_turn=keep_turn)
        else:
            self._timers.update(timer, run, keep_turn=keep_turn)

    def _bury(self, timer: Timer, run: Run, report: Report) -> None:
        report.outcome = Outcome.DEAD
        series = timer.progress.prefix if isinstance(timer.progress, Series) else ""
        letter = DeadLetter(timer.id, timer.payload, timer.options, run, report.at_us, series)
        full = self._dead_letters.store(letter)
        self._finish(timer, run, None)
        if full and (live := self._timers.get(timer.id)):
            self._timers.set_paused(live, True)
