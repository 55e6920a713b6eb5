"""The stored format: the records that a journal entry is made of.

An entry is a msgpack list of records. A record carries a thing's whole state, a timer's progress,
or an end, so replaying entries that the tables already hold gives the same state.
The structs here and those they name are stored as arrays: a change to their fields, other than
a new last one with a default, needs a new FORMAT and a migration.
"""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct, ValidationError, msgpack

from timerd.common.columns import distinct, spread
from timerd.common.units import SECOND
from timerd.model.callback import Callback, Secret
from timerd.model.dead_letter import DeadLetter
from timerd.model.history import HistoryRecord
from timerd.model.lasting_reply import LastingReply
from timerd.model.options import TimerOptions
from timerd.model.owner import FinishedSeries, Owner
from timerd.model.retry import RetryPolicy
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import Timer

FORMAT = 2
# The promise is 60 s. The rest covers a resend that is slow to arrive.
REPLY_TTL_US = 75 * SECOND
_LARGEST = 2**63 - 2**60  # of a count, with room to go on counting


class Header(Struct, array_like=True, gc=False, tag=0):
    """Opens the records of each start-up, and raises the watermark."""

    event_prefix: str
    seq: int
    watermarks: tuple[tuple[int, int], ...] = ()
    history_since_us: int | None = None  # from when on every outcome has been recorded
    clock_settled_us: int | None = None  # a `Summary.latest_us` that no series accounts for now


class UpdateTimers(Struct, array_like=True, gc=False, tag=1):
    """The progress of timers, by column."""

    ids: list[str]
    dues_us: list[int]
    seqs: list[int]
    scheduled_us: list[int]
    progress: list[Run | Series | None]  # empty if none has any

    @classmethod
    def of(cls, timers: Sequence[Timer]) -> "UpdateTimers":
        progress = [timer.run or timer.series for timer in timers]
        return cls(
            [timer.id for timer in timers],
            [timer.due_us for timer in timers],
            [timer.seq for timer in timers],
            [timer.scheduled_us for timer in timers],
            progress if any(progress) else [],
        )


class PutTimers(Struct, array_like=True, gc=False, tag=2):
    """The whole state of timers, by column."""

    options: list[TimerOptions]
    options_indexes: list[int]  # empty if all have the same
    payloads: list[bytes]
    columns: UpdateTimers

    @classmethod
    def of(cls, timers: Sequence[Timer]) -> "PutTimers":
        options, indexes = distinct([timer.options for timer in timers])
        return cls(options, indexes, [timer.payload for timer in timers], UpdateTimers.of(timers))


class DeleteTimers(Struct, array_like=True, gc=False, tag=3):
    """Timers that have ended."""

    ids: list[str]


class DeleteDeadLetter(Struct, array_like=True, gc=False, tag=5):
    """A dead letter that was retried or deleted."""

    event_id: str


class CachedReply(Struct, array_like=True, gc=False, tag=8):
    """The first reply to a request with a `request_id`."""

    request_id: str
    fingerprint: int
    reply: bytes
    at_us: int

    @property
    def expires_us(self) -> int:
        return self.at_us + REPLY_TTL_US


class Erasure(Struct, array_like=True, gc=False, tag=10):
    """What a purge leaves to the next checkpoint: entries of the history, and a wipe."""

    seq: int
    numbers: list[int]  # sorted
    replies_too: bool = False  # the cached ones, and the lasting ones before `seq`
    done: bool = False


_TimerRecord = PutTimers | UpdateTimers | DeleteTimers
_LetterRecord = DeadLetter | DeleteDeadLetter
_PastRecord = HistoryRecord | Erasure
_KeptRecord = Secret | Callback | CachedReply | LastingReply | Owner | FinishedSeries
Record = Header | _TimerRecord | _LetterRecord | _PastRecord | _KeptRecord

_decode = msgpack.Decoder(list[Record]).decode


def decode_entry(data: bytes) -> list[Record]:
    """Raises `msgspec.DecodeError`, also for what has the right types but was never written."""
    try:
        records = _decode(data)
    except UnicodeDecodeError:
        raise ValidationError("a text is not UTF-8") from None
    for record in records:
        match record:
            case PutTimers():
                _check_timers(record)
            case UpdateTimers():
                _check_progress(record)
            case DeadLetter():
                _check_run(record.run)
                _require(abs(record.died_us) < _LARGEST)
            case Header():
                _require(record.seq < _LARGEST)
            case LastingReply():
                _require(0 <= record.seq < _LARGEST and abs(record.expires_us) < _LARGEST)
            case Erasure():
                _require(all(0 <= n < _LARGEST for n in (record.seq, *record.numbers)))
            case HistoryRecord():
                _require(0 <= record.number < _LARGEST and bool(record.events))
            case FinishedSeries(series=Series() as series):
                _require(series.ended and fits(record.options, series))
            case Callback():
                _check_retry(record.retry)
                _require(min(record.concurrency, record.key_concurrency) >= 0)
                _require(all(not it or 1e-9 < it < 1e9 for it in (record.rate, record.key_rate)))
    return records


def fits(options: TimerOptions, progress: Run | Series | None) -> bool:
    """Whether both are those of a series, or both those of a one-shot timer."""
    return bool(options.recurrence) == isinstance(progress, Series)


def _check_timers(record: PutTimers) -> None:
    columns, indexes = record.columns, record.options_indexes
    _check_progress(columns)
    rows = len(columns.ids)
    _require(len(record.payloads) == rows)
    if indexes:
        _require(len(indexes) == rows and 0 <= min(indexes) <= max(indexes) < len(record.options))
    else:
        _require(len(record.options) == 1)
    for options in record.options:
        _check_retry(options.retry)
    if columns.progress or any(options.recurrence for options in record.options):
        pairs = zip_longest(spread(record.options, indexes, rows), columns.progress)
        _require(all(fits(options, progress) for options, progress in pairs))


def _check_progress(record: UpdateTimers) -> None:
    columns = record.dues_us, record.seqs, record.scheduled_us, record.progress or record.ids
    _require(all(len(column) == len(record.ids) > 0 for column in columns))
    _require(max(record.seqs) < _LARGEST and max(record.dues_us) < 2**63)
    for progress in record.progress:
        if isinstance(progress, Series):
            _check_series(progress)
        elif progress:
            _check_run(progress)


def _check_series(series: Series) -> None:
    _require(not series.ended and 0 <= series.runs < _LARGEST)
    times_us = series.next_us, series.last_us, series.anchor_us
    _require(all(abs(us or 0) < _LARGEST for us in times_us))
    for event_id, run in series.unfinished.items():
        _require(event_id == run.event_id)
        _check_run(run)
    for backlog in series.backlogs:
        _require(not (backlog.position.unfinished or backlog.position.backlogs))
        _check_series(backlog.position)


def _check_run(run: Run) -> None:
    _require(max(abs(run.deadline_us), abs(run.due_us)) < _LARGEST)
    counts = run.missed, run.attempts, run.disconnects, run.forgiven
    _require(min(counts) >= 0 and max(counts) < _LARGEST and run.forgiven <= run.attempts)


def _check_retry(retry: RetryPolicy) -> None:
    _require(min(retry.max_attempts + 1, retry.min_backoff_us, retry.max_backoff_us) >= 0)


def _require(sound: bool) -> None:
    if not sound:
        raise ValidationError("a record contradicts itself")
