"""Turns due timers into attempts. Writes nothing, unless a run is dropped."""

from msgspec import Struct

from timerd.common.units import NEVER
from timerd.core.context import Context
from timerd.core.dispatch.dispatcher import dispatch
from timerd.core.dispatch.in_flight import Attempts
from timerd.core.dispatch.queues import Queue, Queues
from timerd.core.dispatch.receivers import Receiver, Subscriber
from timerd.core.journal.watermark import Watermark
from timerd.core.lifecycle import Timers
from timerd.model.history import Outcome
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer


class Events(Struct, gc=False):
    """What to send to one receiver, by column. A timer's `progress` is its run, or None."""

    receiver: Receiver
    timers: list[Timer]
    ids: list[str]
    receipts: list[str]


class Sending:
    def __init__(
        self,
        context: Context,
        queues: Queues,
        timers: Timers,
        attempts: Attempts,
        watermark: Watermark,
    ) -> None:
        self._context = context
        self._queues = queues
        self._timers = timers
        self._attempts = attempts
        self._watermark = watermark
        self._shipments = 0

    def send_due(self) -> list[Events]:
        receivers = dispatch(self._context, self._queues, self._admit)
        return [events for receiver in receivers if (events := self._ship(receiver))]

    def _admit(self, queue: Queue, due: list[Timer]) -> list[Timer]:
        if not [timer for timer in due if timer.progress or timer.options.max_lateness_us]:
            return due
        admitted = []
        again_us = NEVER
        for timer in due:
            if timer.due_us > again_us:
                # A series just before it has another run that comes first.
                queue.timers.add(timer, self._context.now.wall_us)
            elif isinstance(timer.progress, Series):
                if attempt := self._start_run(timer, timer.progress):
                    admitted.append(attempt)
                if timer.place is not None:
                    again_us = min(again_us, timer.due_us)
            elif self._start_once(timer):
                admitted.append(timer)
        return admitted

    def _start_once(self, timer: Timer) -> bool:
        run = timer.run
        if limit_us := timer.options.max_lateness_us:
            self._timers.stop_expiry(timer)
            if not (run and run.attempts) and self._context.now.wall_us - timer.due_us > limit_us:
                self._timers.drop(timer)
                return False
        if run:
            run.in_flight, run.kept = True, False
        return True

    def _start_run(self, timer: Timer, series: Series) -> Timer | None:
        context, options = self._context, timer.options
        assert options.recurrence
        rule, now_us, loaded_seq = (
            options.recurrence,
            context.now.wall_us,
            self._watermark.loaded_seq,
        )
        from_before = series.phase_seq <= loaded_seq and not rule.catch_up
        if from_before:
            sent_us = self._watermark.marked_us(series.phase_seq)
            if series.wait_for_latest(rule, sent_us, now_us):
                self._timers.update(timer, series, keep_turn=True)
                return None
        start = series.start(rule, options.max_lateness_us, now_us)
        run = start.run
        if from_before and run.deadline_us == series.last_us and not run.sent:
            series.phase_seq = loaded_seq + 1  # its later runs cannot have been sent
        if start.too_late:
            self._timers.note_dropped(timer, run)
            self._timers.update(timer, series)
            return None
        for folded in start.folded:
            context.note(context.report(Outcome.FOLDED), timer.id, options.queue, folded, 0)
        run.in_flight = True
        self._timers.requeue_series(timer)
        return Timer(
            run.due_us, timer.seq, None, timer.id, timer.payload, options, run, timer.scheduled_us
        )

    def _ship(self, receiver: Receiver) -> Events | None:
        context = self._context
        timers, receiver.outbox = receiver.outbox, []
        self._queues.touch(receiver)
        runs = [timer.progress for timer in timers if type(timer.progress) is Run]
        first = timers
        if runs:
            if isinstance(receiver, Subscriber) and any(run.disconnects for run in runs):
                timers = self._attempts.keep_suspects_apart(receiver, timers)
            first = [t for t in timers if not (type(t.progress) is Run and t.progress.sent)]
            for run in runs:
                run.sent = True
            if not timers:
                return None
        now_us = context.now.wall_us
        lateness_us = [
            now_us - (timer.due_us if timer.due_us > timer.scheduled_us else timer.scheduled_us)
            for timer in first
        ]
        lateness_us.sort()
        context.counters.count_attempts(receiver.kind, len(timers), lateness_us)

        self._shipments += 1
        receiver.served_seq = self._shipments
        ids = self._timers.event_ids(timers)
        # With the timer's id in it, a late receipt can find its event with no index of the past.
        mark = f".{context.startup}{self._shipments:x}."
        receipts = [f"{event_id}{mark}{t.id}" for event_id, t in zip(ids, timers, strict=True)]
        self._attempts.begin(receiver, now_us, dict(zip(receipts, timers, strict=True)))
        return Events(receiver, timers, ids, receipts)
