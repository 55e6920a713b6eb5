"""Brings an engine up to date at start-up: with the tables' counts, and the rest of its journal."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat

from timerd.common.columns import distinct, spread
from timerd.common.slicing import Sliced
from timerd.core.callbacks import Callbacks
from timerd.core.clock_steps import ClockSteps
from timerd.core.context import Context
from timerd.core.dead_letters import DeadLetters
from timerd.core.idempotency import IdempotencyCache
from timerd.core.lasting_replies import LastingReplies
from timerd.core.lifecycle import Lifecycle
from timerd.core.owners import Owners
from timerd.core.queues.registry import Queues
from timerd.core.timer_store import TimerStore
from timerd.core.window import Window
from timerd.model import records
from timerd.model.callback import Callback, Secret
from timerd.model.dead_letter import DeadLetter
from timerd.model.history import HistoryRecord
from timerd.model.lasting_reply import LastingReply
from timerd.model.options import TimerOptions
from timerd.model.owner import FinishedSeries, Owner
from timerd.model.tables import Kind, Summary, load_us
from timerd.model.timer import State, Timer


@dataclass(eq=False)
class Replay:
    """Loads what is stored into an engine's parts."""

    _context: Context
    _store: TimerStore
    _queues: Queues
    _lifecycle: Lifecycle
    _callbacks: Callbacks
    _dead_letters: DeadLetters
    _replies: IdempotencyCache
    _clock_steps: ClockSteps
    _window: Window
    _owners: Owners
    _lasting: LastingReplies
    _last_letters: dict[str, DeadLetter] = field(default_factory=dict)  # by series

    def begin(self, summary: Summary) -> None:
        """Call first, with what the tables hold."""
        context = self._context
        context.journal.seq = context.checkpoint_seq = summary.seq
        context.history.count = summary.history_count
        self._clock_steps.stored_us = summary.latest_us
        for count in summary.counts:
            is_letter = count.kind is Kind.DEAD_LETTER
            (self._dead_letters if is_letter else self._window).count_stored(count)

    def apply(self, decoded: list[records.Record]) -> Sliced[None]:
        """Applies stored records, and writes none."""
        letters = self._dead_letters
        if not (self._store.residency.on_disk or letters.residency.on_disk):
            self._apply(decoded)
            return
        # A few short records can name a gigabyte of timers. One alone has been in memory before.
        most = min(self._window.lookup_rows, letters.lookup_rows)
        start = 0
        timer_ids: list[str] = []
        event_ids: list[str] = []
        for end, record in enumerate(decoded, 1):
            timer_ids += _timer_ids(record)
            event_ids += filter(None, [_letter_id(record)])
            if len(timer_ids) + len(event_ids) >= most or end == len(decoded):
                yield from letters.load_with_timers(timer_ids, event_ids)
                self._apply(decoded[start:end])
                start, timer_ids, event_ids = end, [], []
                yield None

    def end(self) -> None:
        """Holds series to their limits on dead letters: a crash may have cut that work off."""
        for letter in self._last_letters.values():
            self._dead_letters.keep_only_latest(letter)
            self._dead_letters.pause_if_too_many(letter)
        self._last_letters.clear()

    def _apply(self, decoded: list[records.Record]) -> None:
        journal, letters = self._context.journal, self._dead_letters
        for record in decoded:
            match record:
                case records.PutTimers():
                    options = [each.interned() for each in record.options]
                    column = spread(options, record.options_indexes, len(record.payloads))
                    self._load(record.columns, record.payloads, column)
                case records.UpdateTimers():
                    self._update(record)
                case records.DeleteTimers():
                    found = self._store.get_many(dict.fromkeys(record.ids))
                    self._lifecycle.remove(list(filter(None, found)))
                case HistoryRecord():
                    self._context.history.put(record)
                case records.CachedReply():
                    self._replies.restore(record)
                case LastingReply():
                    journal.seq = max(journal.seq, record.seq)
                    self._lasting.restore(record)
                case DeadLetter():
                    record.options = record.options.interned()
                    letters.put(record)
                    if record.series:
                        self._last_letters[record.series] = record
                case records.DeleteDeadLetter():
                    letters.remove(record.event_id)
                case Callback():
                    self._queues.configure(record)
                case Secret():
                    self._callbacks.secret = record if record.current else None
                case Owner() | FinishedSeries():
                    self._owners.restore(record)
                case records.Erasure():
                    journal.seq = max(journal.seq, record.seq)
                    self._context.history.put_erasure(record)
                    if record.replies_too:
                        self._lasting.erased_seq = max(self._lasting.erased_seq, record.seq)
                case records.Header():
                    journal.event_prefix = record.event_prefix
                    journal.seq = max(journal.seq, record.seq)
                    journal.watermarks = list(record.watermarks)
                    journal.history_since_us = record.history_since_us
                    journal.clock_settled_us = record.clock_settled_us
        self._queues.refresh()

    def _update(self, record: records.UpdateTimers) -> None:
        olds = self._store.get_many(record.ids)
        # In format 1, one that is not known yet has its whole state further on.
        # One of the other kind was replaced in an entry that a salvage could not save.
        options = [
            old.options if old and records.fits(old.options, progress) else None
            for old, progress in zip(olds, record.progress or repeat(None), strict=False)
        ]
        self._load(record, [old.payload if old else b"" for old in olds], options)

    def _load(
        self,
        columns: records.UpdateTimers,
        payloads: list[bytes],
        options: Sequence[TimerOptions | None],
    ) -> None:
        """Passes over the rows that have no options."""
        # Timers that were scheduled together shared this number, which is 32 bytes each.
        scheduled_us = spread(*distinct(columns.scheduled_us), len(payloads))
        none, waiting = repeat(None), repeat(State.WAITING)
        fields = columns.dues_us, columns.seqs, none, columns.ids, payloads, options, waiting
        timers: list[Timer] = list(map(Timer, *fields, none, none, scheduled_us))
        for timer, progress in zip(timers, columns.progress, strict=False):
            if progress and timer.options:
                timer.set_progress(progress)
                timer.due_us = load_us(timer)
                if series := timer.series:
                    self._clock_steps.notice(timer, series)
                    letter = self._last_letters.get(series.prefix)
                    if letter and letter.keeps_all and series.paused:
                        del self._last_letters[series.prefix]  # or a `Resume` would be undone
        timers = timers if all(options) else [timer for timer in timers if timer.options]
        (self._lifecycle.admit if columns.progress else self._lifecycle.put)(timers)
        self._context.journal.seq = max(self._context.journal.seq, *columns.seqs)


def _timer_ids(record: records.Record) -> Sequence[str]:
    if isinstance(record, records.PutTimers):
        return record.columns.ids
    return record.ids if isinstance(record, records.UpdateTimers | records.DeleteTimers) else ()


def _letter_id(record: records.Record) -> str:
    if isinstance(record, DeadLetter):
        return record.id
    return record.event_id if isinstance(record, records.DeleteDeadLetter) else ""
