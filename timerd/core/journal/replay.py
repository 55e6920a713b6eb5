"""From records back to state, and from state to the records of a snapshot."""

from collections.abc import Iterator
from itertools import repeat

from timerd.common.columns import distinct, spread
from timerd.common.errors import InvalidArgument
from timerd.common.units import MIB, NEVER
from timerd.core.engine import Engine
from timerd.core.journal import records
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer, TimerOptions, shared

_SLICE_TIMERS = 384
_SLICE_BYTES = MIB


def replay(engine: Engine, row: bytes) -> None:
    """Applies the records of one commit. Raises `msgspec.DecodeError` before any, or not at all."""
    context, timers = engine.context, engine.timers
    log = context.log
    for record in records.decode_row(row):
        match record:
            case records.Stored():
                _replay_stored(engine, record)
            case records.Moved():
                _replay_moved(engine, record)
            case records.Ended():
                for timer_id in record.ids:
                    if timer := timers.get(timer_id):
                        timers.remove(timer)
            case records.Answer():
                engine.answers.add(record)
            case records.DeadLetter():
                record.options = shared(record.options)
                engine.dead_letters.add(record)
            case records.DeadLetterRemoved():
                engine.dead_letters.remove(record.event_id)
            case records.Callback():
                engine.queues.configure(record)
            case records.Secret():
                engine.callbacks.secret = record
            case records.Identity():
                log.name = record.name
                log.seq = max(log.seq, record.seq)
                log.watermarks = list(record.watermarks)
    engine.queues.settle()


def snapshot(engine: Engine) -> Iterator[None]:
    """Writes all live state again, a slice at a time. Anything may happen between two slices.

    Whatever changes meanwhile writes its own record, so the rows before the first slice are
    not needed once the last is stored.
    """
    log = engine.context.log
    log.identify()
    if engine.callbacks.secret:
        log.write(engine.callbacks.secret)
    timers: list[Timer] = []
    size = 0
    for timer in engine.timers.table.walk():
        timers.append(timer)
        size += len(timer.payload)
        if len(timers) == _SLICE_TIMERS or size > _SLICE_BYTES:
            log.write(records.Stored.of(timers))
            timers, size = [], 0
            yield
    if timers:
        log.write(records.Stored.of(timers))
    for count, record in enumerate(_other_records(engine), 1):
        log.write(record)
        if count % _SLICE_TIMERS == 0 or log.pending_bytes > _SLICE_BYTES:
            yield


def _other_records(engine: Engine) -> Iterator[records.Record]:
    yield from engine.callbacks.walk()
    yield from engine.dead_letters.table.walk()
    yield from engine.answers.table.walk()


def _replay_stored(engine: Engine, record: records.Stored) -> None:
    columns = record.columns
    all_options = spread(
        list(map(shared, record.all_options)), record.options_indexes, len(columns.ids)
    )
    fields = (
        columns.dues_us,
        columns.seqs,
        repeat(None),
        columns.ids,
        record.payloads,
        all_options,
        columns.progress or repeat(None),
        _one_copy_each(columns.scheduled_us),
    )
    timers: list[Timer] = list(map(Timer, *fields))
    for index in engine.timers.add_fresh(timers, lambda: NEVER):
        _add(engine, timers[index])
    engine.context.log.seq = max(engine.context.log.seq, *columns.seqs)


def _replay_moved(engine: Engine, record: records.Moved) -> None:
    progresses = record.progress or repeat(None)
    rows = zip(
        record.ids, record.dues_us, record.seqs, record.scheduled_us, progresses, strict=False
    )
    for timer_id, due_us, seq, scheduled_us, progress in rows:
        # One that is not known yet has its whole state further on, in a snapshot.
        # One of the other kind was replaced in a row that a salvage could not save.
        if (old := engine.timers.get(timer_id)) and records.fits(old.options, progress):
            _add(
                engine,
                Timer(due_us, seq, None, old.id, old.payload, old.options, progress, scheduled_us),
            )
    engine.context.log.seq = max(engine.context.log.seq, *record.seqs)


def _add(engine: Engine, timer: Timer) -> None:
    progress = timer.progress
    if isinstance(progress, Run):
        progress.in_flight = False
    elif isinstance(progress, Series):
        for run in progress.unfinished.values():
            run.in_flight = False
        progress.fault = _fault(timer.options, progress)
        engine.clock_steps.notice(timer, progress)
    engine.timers.add(timer)


def _fault(options: TimerOptions, series: Series) -> str:
    try:
        assert options.recurrence
        options.recurrence.checked()
        for backlog in series.backlogs:
            backlog.rule.checked()
    except InvalidArgument as error:
        return f"set aside: {error}"
    return ""


def _one_copy_each(values: list[int]) -> list[int]:
    """Timers that were stored together shared this number, which is 32 bytes each."""
    return spread(*distinct(values), len(values))
