"""What the journal holds: the stored format, and the records that await the next commit.

A row is a msgpack list of records. A record carries a thing's whole state, a timer's progress,
or an end, so replaying any tail of the journal that holds a full snapshot gives the same state.
The structs here and those they name are stored as arrays: a change to their fields, other than
a new last one with a default, needs a new FORMAT and a migration.
"""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Raw, Struct, ValidationError, msgpack

from timerd.common.columns import distinct, spread
from timerd.common.limits import Headers
from timerd.model.retry import INHERIT, RetryPolicy
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.timer import RUN_BYTES, Timer, TimerOptions, Webhook

FORMAT = 1
_LARGEST = 2**63 - 2**60  # of a count, with room to go on counting


class _Record(Struct, array_like=True, gc=False):
    def check(self) -> None:
        """Raises `ValidationError` for what has the right types, but cannot have been written."""


class Identity(_Record, tag=0):
    """Opens the records of each start-up and each snapshot, and raises the watermark."""

    name: str  # random; event ids start with it
    seq: int
    watermarks: tuple[tuple[int, int], ...] = ()

    def check(self) -> None:
        _require(self.seq < _LARGEST)


class Moved(_Record, tag=1):
    """The progress of timers, by column."""

    ids: list[str]
    dues_us: list[int]
    seqs: list[int]
    scheduled_us: list[int]
    progress: list[Run | Series | None]  # empty if none has any

    def check(self) -> None:
        columns = self.dues_us, self.seqs, self.scheduled_us, self.progress or self.ids
        _require(all(len(column) == len(self.ids) > 0 for column in columns))
        _require(max(self.seqs) < _LARGEST)
        for progress in self.progress:
            if isinstance(progress, Series):
                _check_series(progress)
            elif progress:
                _check_run(progress)

    @classmethod
    def of(cls, timers: Sequence[Timer]) -> "Moved":
        progress = [timer.progress for timer in timers]
        return cls(
            [timer.id for timer in timers],
            [timer.due_us for timer in timers],
            [timer.seq for timer in timers],
            [timer.scheduled_us for timer in timers],
            progress if any(progress) else [],
        )


class Stored(_Record, tag=2):
    """The whole state of timers, by column."""

    all_options: list[TimerOptions]
    options_indexes: list[int]  # empty if there is one spec
    payloads: list[bytes]
    columns: Moved

    def check(self) -> None:
        self.columns.check()
        rows, indexes = len(self.columns.ids), self.options_indexes
        _require(len(self.payloads) == rows)
        if indexes:
            _require(
                len(indexes) == rows and 0 <= min(indexes) <= max(indexes) < len(self.all_options)
            )
        else:
            _require(len(self.all_options) == 1)
        for options in self.all_options:
            _check_retry(options.retry)
        if self.columns.progress or any(options.recurrence for options in self.all_options):
            pairs = zip_longest(spread(self.all_options, indexes, rows), self.columns.progress)
            _require(all(fits(options, progress) for options, progress in pairs))

    @classmethod
    def of(cls, timers: Sequence[Timer]) -> "Stored":
        all_options, indexes = distinct([timer.options for timer in timers])
        return cls(all_options, indexes, [timer.payload for timer in timers], Moved.of(timers))


class Ended(_Record, tag=3):
    ids: list[str]


class DeadLetter(_Record, tag=4):
    timer_id: str
    payload: bytes
    options: TimerOptions
    run: Run
    died_us: int
    series: str = ""  # the prefix of the series that it came from

    @property
    def public_id(self) -> str:
        return self.run.timer_id or self.timer_id

    @property
    def size_bytes(self) -> int:
        texts = len(self.timer_id) + len(self.payload) + len(self.run.last_error)
        return self.options.size_bytes + RUN_BYTES + texts


class DeadLetterRemoved(_Record, tag=5):
    event_id: str


class Secret(_Record, tag=6):
    """As a record, the namespace's."""

    current: str
    previous: str = ""
    previous_until_us: int = 0


class Callback(_Record, tag=7):
    """One that is neither registered nor paused is forgotten."""

    name: str
    registered: bool = False
    paused: bool = False
    webhook: Webhook | None = None
    headers: Headers = ()
    secret: Secret | None = None
    timeout_us: int = 0
    retry: RetryPolicy = INHERIT
    concurrency: int = 0
    rate: float = 0.0

    @property
    def size_bytes(self) -> int:
        url = self.webhook.url if self.webhook else ""
        return len(url) + sum(len(name) + len(value) for name, value in self.headers)

    def check(self) -> None:
        _check_retry(self.retry)
        _require(self.concurrency >= 0 and (not self.rate or 1e-9 < self.rate < 1e9))


class Answer(_Record, tag=8):
    request_id: str
    fingerprint: int
    reply: bytes
    at_us: int


Record = (
    Identity | Moved | Stored | Ended | DeadLetter | DeadLetterRemoved | Secret | Callback | Answer
)

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Record]).decode


def decode_row(data: bytes) -> list[Record]:
    """Raises `msgspec.DecodeError`."""
    try:
        row = _decode(data)
    except UnicodeDecodeError:
        raise ValidationError("a text is not UTF-8") from None
    for record in row:
        record.check()
    return row


def fits(options: TimerOptions, progress: Run | Series | None) -> bool:
    return bool(options.recurrence) == isinstance(progress, Series)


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
    counts = run.missed, run.attempts, run.disconnects, run.forgiven
    _require(min(counts) >= 0 and max(counts) < _LARGEST and run.forgiven <= run.attempts)


def _check_retry(retry: RetryPolicy) -> None:
    _require(min(retry.max_attempts + 1, retry.min_backoff_us, retry.max_backoff_us) >= 0)


def _require(sound: bool) -> None:
    if not sound:
        raise ValidationError("a record contradicts itself")


class Log:
    """Numbers what is stored, and gathers the records of the next commit."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.seq = 0
        self.committed_seq = 0  # what has this number or a lower one is on disk
        self.watermarks: list[tuple[int, int]] = []  # see `Watermark`
        self.written = 0  # records since start-up
        self.pending_bytes = 0
        self._pending: list[Raw] = []
        self._committing = False
        self._identified = False

    def next_seq(self, count: int = 1) -> int:
        """The first of `count` new numbers."""
        self.seq += count
        return self.seq - count + 1

    def event_id(self, seq: int) -> str:
        return self.name + hex(seq)

    def write(self, record: Record) -> None:
        if not self._identified:
            self.identify()
        # Encoded at once, because the objects in it go on changing.
        data = _encode(record)
        self._pending.append(Raw(data))
        self.pending_bytes += len(data)
        self.written += 1

    def identify(self) -> None:
        self._identified = True
        self.write(Identity(self.name, self.seq, tuple(self.watermarks)))

    @property
    def clean(self) -> bool:
        """Whether the disk has all that memory has."""
        return not (self._pending or self._committing)

    def take_row(self) -> tuple[bytes, int]:
        """The pending records as one row, and the number to give `stored` once it is synced."""
        row = _encode(self._pending)
        self._pending = []
        self.pending_bytes = 0
        self._committing = True
        return row, self.seq

    def stored(self, seq: int) -> None:
        self._committing = False
        self.committed_seq = seq
