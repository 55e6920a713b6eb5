"""Takes in what another daemon exported. What is here already stays, so it can be repeated."""

from msgspec import Struct

from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.core.engine import Engine
from timerd.core.journal.records import Callback, DeadLetter, Secret, Stored
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer, TimerOptions
from timerd.recurrence import cron_syntax
from timerd.recurrence.rule import MAX_CONCURRENT


class TimerCopy(Struct, gc=False):
    """A timer with its progress, if it has any."""

    id: str
    payload: bytes
    options: TimerOptions
    start_us: int | None
    paused: bool
    runs: list[Run]
    series: Series | None


Item = TimerCopy | Callback | Secret | DeadLetter


class Importer:
    """Call `flush` before anything else uses the engine."""

    def __init__(self, engine: Engine, *, validate_only: bool) -> None:
        self._engine = engine
        self._storing = not validate_only
        self._added: list[Timer] = []

    def take(self, item: Item) -> bool:
        """Returns whether the item is new."""
        if isinstance(item, TimerCopy):
            return self._take_timer(item)
        if isinstance(item, Callback):
            return self._take_callback(item)
        if isinstance(item, Secret):
            return self._take_secret(item)
        return self._take_dead_letter(item)

    def flush(self) -> None:
        if self._added:
            self._engine.context.log.write(Stored.of(self._added))
            self._engine.context.counters.count_scheduled(len(self._added))
            self._added = []

    def _take_timer(self, copy: TimerCopy) -> bool:
        engine, runs = self._engine, copy.runs
        if engine.timers.get(copy.id):
            return False
        letters = engine.dead_letters
        if letters.count and runs and not copy.series and letters.table.get(runs[0].event_id):
            return False  # it has been imported before, and has died here since
        if not (runs or copy.series):  # written by hand, not exported
            engine.queues.check_headers(copy.options)
        timer = self._timer(copy)
        if self._storing:
            self._make_room(timer.options, timer.size_bytes)
            engine.timers.add(timer)
            self._added.append(timer)
        return True

    def _timer(self, copy: TimerCopy) -> Timer:
        context = self._engine.context
        now_us, seq, rule = context.now.wall_us, context.log.next_seq(), copy.options.recurrence
        timer = Timer(now_us, seq, None, copy.id, copy.payload, copy.options, None, now_us)
        if rule:
            if not copy.series:
                cron_syntax.refuse_ambiguous(rule.cron)
            series = copy.series or Series.new(
                context.log.event_id(seq), seq, rule, now_us, copy.start_us
            )
            series.phase_seq, series.paused = seq, copy.paused
            series.unfinished = {run.event_id: run for run in copy.runs}
            series.start_us = copy.start_us
            if series.anchor_us is not None:
                rule.check_anchor(series.anchor_us)
            series.redeclare(rule, rule, now_us)
            if series.ended or len(copy.runs) > MAX_CONCURRENT + 1:
                raise InvalidArgument(
                    "position needs a deadline within until and max_runs, or 1 to 1,001 runs"
                )
            timer.progress = series
            return timer
        if copy.start_us is None:
            raise InvalidArgument(limits.UNTIMED)
        if copy.series or len(copy.runs) > 1:
            raise InvalidArgument("position and several runs are for a series")
        timer.due_us = copy.start_us
        if copy.runs or copy.paused:
            [run] = copy.runs or [Run(context.log.event_id(seq), copy.start_us, copy.start_us)]
            run.paused, timer.progress, timer.due_us = copy.paused, run, run.due_us
        return timer

    def _take_callback(self, callback: Callback) -> bool:
        callbacks = self._engine.callbacks
        old = callbacks.get(callback.name)
        if old.registered or (old.paused and not callback.registered):
            return False
        if self._storing:
            callback.paused |= old.paused
            callbacks.store(callback)
        return True

    def _take_secret(self, secret: Secret) -> bool:
        """A namespace that is in use keeps its own: an old export must not undo a rotation."""
        engine = self._engine
        own = engine.callbacks.secret
        in_use = engine.timers.count or engine.dead_letters.count or any(engine.callbacks.walk())
        if own and (in_use or own.current == secret.current):
            return False
        if self._storing:
            engine.callbacks.set_secret(secret)
        return True

    def _take_dead_letter(self, letter: DeadLetter) -> bool:
        engine, event_id = self._engine, letter.run.event_id
        if engine.dead_letters.table.get(event_id) or engine.dead_letters.is_outdated(letter):
            return False
        if any(engine.timers.owner(name, event_id) for name in (letter.public_id, event_id)):
            return False  # it is being tried again
        if self._storing:
            self._make_room(letter.options, letter.size_bytes)
            engine.dead_letters.store(letter)
        return True

    def _make_room(self, options: TimerOptions, size_bytes: int) -> None:
        self._engine.queues.require_room(options.queue)
        self._engine.context.shared.budget.require(size_bytes)
        if options.webhook:
            self._engine.callbacks.secret_for("")
