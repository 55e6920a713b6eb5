"""Decides what the end of an attempt means for its timer: finished, retried, or a dead letter.

An attempt finds its timer by event id, so it can never touch a newer timer or run.
"""

from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from timerd.common.errors import ApiError
from timerd.common.limits import ERROR_CHARACTERS
from timerd.core.commands import Commands
from timerd.core.context import Context
from timerd.core.dead_letters import DeadLetters
from timerd.core.lifecycle import Lifecycle
from timerd.core.queues.registry import Queues
from timerd.core.runs import Runs
from timerd.model.attempt import Again, Attempt, Failure, split_receipt
from timerd.model.dead_letter import DeadLetter
from timerd.model.history import Outcome, Report
from timerd.model.retry import RetryPolicy
from timerd.model.run import Run
from timerd.model.timer import State, Timer

_DISCONNECTED = "the subscriber's stream ended"


@dataclass(eq=False)
class Outcomes:
    """Applies the retry policy, with one method for each way that an attempt can end."""

    _context: Context
    _queues: Queues
    _runs: Runs
    _lifecycle: Lifecycle
    _commands: Commands
    _dead_letters: DeadLetters

    def acked(self, attempts: list[Attempt], again: Again | None) -> None:
        if not again:
            # Most are of one-shot timers that nothing has touched since, and need no look-up.
            in_flight = State.IN_FLIGHT
            untouched = [a.timer for a in attempts if not a.run and a.timer.state is in_flight]
            self._lifecycle.end(untouched)
            if len(untouched) == len(attempts):
                return
        with self._lifecycle.one_record():
            for attempt in attempts:
                if found := self._runs.find(attempt.timer.id, attempt.event_id):
                    self._finish(*found, again)

    def acked_late(self, receipt: str, again: Again | None) -> bool:
        """A success for an attempt that has ended otherwise. Returns whether it still counts."""
        event_id, timer_id = split_receipt(receipt)
        context, find = self._context, self._runs.find
        report = context.report(Outcome.DELIVERED)
        # A retried dead letter may live under its event id.
        if found := find(timer_id, event_id) or find(event_id, event_id):
            timer, run = found
            if run.kept:
                return False  # it began before the call that was told KEPT
            context.add_history(report, timer.id, timer.options, run, max(run.attempts, 1))
            self._finish(timer, run, again)
            return True
        if letter := self._dead_letters.get(event_id):
            run = letter.run
            context.add_history(report, letter.timer_id, letter.options, run, run.attempts)
            self._dead_letters.delete(letter)
        return letter is not None

    def failed(self, attempt: Attempt, sent_us: int, failure: Failure) -> None:
        report = self._context.report(failure.outcome, sent_us, failure.error)
        report.status, report.excerpt = failure.status, failure.excerpt
        report.from_subscriber = failure.from_subscriber
        error = f"{failure.error}: {failure.excerpt}" if failure.excerpt else failure.error
        timer, run = self._count_attempt(attempt, error[:ERROR_CHARACTERS])
        if timer:
            policy, attempts = self._policy(timer), run.attempts - run.forgiven
            if failure.permanent or policy.is_spent(attempts):
                self._dead_letter(timer, run, report)
            elif failure.delay_us is not None:
                self._retry(timer, run, failure.delay_us)
            else:
                backoff_us = policy.backoff_us(attempts, self._context.shared.random)
                asked_us = min(failure.at_least_us, policy.max_backoff_us)
                self._retry(timer, run, max(backoff_us, asked_us))
        self._context.add_history(report, attempt.timer_id, attempt.options, run, run.attempts)

    def disconnected(self, attempt: Attempt, sent_us: int, blamed: bool, by_daemon: bool) -> None:
        """The stream ended. The attempt counts against the event only if it is `blamed`."""
        report = self._context.report(Outcome.DISCONNECTED, sent_us, _DISCONNECTED)
        timer, run = self._count_attempt(attempt, _DISCONNECTED)
        if timer:
            policy = self._policy(timer)
            first = by_daemon or not run.disconnects
            run.disconnects += not by_daemon
            run.forgiven += by_daemon or not blamed
            if first:
                self._lifecycle.save_run(timer, run, keep_order=True)
            elif blamed and policy.is_spent(run.attempts):
                self._dead_letter(timer, run, report)
            else:
                random = self._context.shared.random
                self._retry(timer, run, policy.backoff_us(run.disconnects - 1, random))
        self._context.add_history(report, attempt.timer_id, attempt.options, run, run.attempts)

    def handed_back(self, attempt: Attempt, *, with_backoff: bool = False) -> None:
        """The attempt never started, and so does not count."""
        if found := self._find(attempt):
            timer, run = found[0], replace(found[1], in_flight=False)
            if with_backoff:
                random = self._context.shared.random
                self._retry(timer, run, self._policy(timer).backoff_us(1, random))
            else:
                self._lifecycle.save_run(timer, run, keep_order=True)

    def abandoned(self, attempt: Attempt, delay_us: int) -> None:
        """The daemon stops waiting for the ack, which is no fault of the event's."""
        timer, run = self._count_attempt(attempt, "the namespace moved to another node")
        if timer:
            run.forgiven += 1
            self._retry(timer, run, delay_us)

    def is_suspect(self, attempt: Attempt) -> bool:
        """Whether the event may be what kills its workers, and is on its last attempt."""
        disconnects = attempt.run and attempt.run.disconnects
        return bool(disconnects and self._policy(attempt.timer).is_spent(attempt.number))

    def _find(self, attempt: Attempt) -> tuple[Timer, Run] | None:
        found = self._runs.find(attempt.timer.id, attempt.event_id)
        return found if found and found[1].in_flight else None

    def _count_attempt(self, attempt: Attempt, error: str) -> tuple[Timer | None, Run]:
        """The attempt's timer if it still has one, and its run with one more attempt ended."""
        timer, run = self._find(attempt) or (None, attempt.run)
        run = run or Run(attempt.event_id, attempt.deadline_us, attempt.deadline_us)
        return timer, replace(run, in_flight=False, attempts=run.attempts + 1, last_error=error)

    def _policy(self, timer: Timer) -> RetryPolicy:
        return self._queues.get(timer.options.queue).retry_policy(timer.options)

    def _finish(self, timer: Timer, run: Run, again: Again | None) -> None:
        # A run that was detached cannot be set again: a newer timer has taken over.
        set_again = partial(self._set_again, timer, again) if again and not timer.detached else None
        self._lifecycle.finish_run(timer, run, set_again)

    def _set_again(self, timer: Timer, again: Again) -> Timer | None:
        try:
            successor = self._commands.make_successor(timer, again.deadline_us, again.by_delay)
        except ApiError:
            return None  # past the end of its series, or a limit
        if again.payload is not None:
            successor.payload = again.payload
        return None if successor.series and successor.series.ended else successor

    def _retry(self, timer: Timer, run: Run, delay_us: int) -> None:
        if timer.options.key:
            delay_us = max(delay_us, self._queues.callback(timer.options.queue).key_gap_us)
        # After a step back of the clock, its deadline can be ahead again.
        run.due_us = max(self._context.now.wall_us + delay_us, run.deadline_us)
        self._lifecycle.save_run(timer, run)

    def _dead_letter(self, timer: Timer, run: Run, report: Report) -> None:
        report.outcome = Outcome.DEAD
        series = timer.series.prefix if timer.series else ""
        letter = DeadLetter(timer.id, timer.payload, timer.options, run, report.at_us, series)
        self._dead_letters.add(letter)
        self._lifecycle.finish_run(timer, run)
        self._dead_letters.pause_if_too_many(letter)
