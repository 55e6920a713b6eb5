"""What the journal holds: the stored format, and the records that await the next commit.

A row is a msgpack list of records. A record carries a thing's whole state, a timer's progress,
or an end, so replaying any tail of the journal that holds a full snapshot gives the same state.
The structs here and those they name are stored as arrays: a change to their fields, other than
a new last one with a default, needs a new FORMAT and a migration.
"""

from collections.abc import Sequence

from msgspec import Raw, Struct, msgpack

from timerd.core.columns import distinct
from timerd.core.limits import Headers
from timerd.core.retry import INHERIT, RetryPolicy
from timerd.core.run import Run
from timerd.core.series import Series
from timerd.core.timer import RUN_BYTES, Spec, Timer, Webhook

FORMAT = 1


class _Record(Struct, array_like=True, gc=False):
    pass


class Identity(_Record, tag=0):
    """Opens the records of each start-up, and each snapshot."""

    name: str  # random; event ids start with it
    seq: int


class Moved(_Record, tag=1):
    """The progress of timers, by column."""

    ids: list[str]
    dues_us: list[int]
    seqs: list[int]
    stored_us: list[int]
    progress: list[Run | Series | None]  # empty if none has any

    @classmethod
    def of(cls, timers: Sequence[Timer]) -> "Moved":
        progress = [timer.progress for timer in timers]
        return cls(
            [timer.id for timer in timers],
            [timer.due_us for timer in timers],
            [timer.seq for timer in timers],
            [timer.stored_us for timer in timers],
            progress if any(progress) else [],
        )


class Stored(_Record, tag=2):
    """The whole state of timers, by column."""

    specs: list[Spec]
    spec_indexes: list[int]  # empty if there is one spec
    payloads: list[bytes]
    columns: Moved

    @classmethod
    def of(cls, timers: Sequence[Timer]) -> "Stored":
        specs, indexes = distinct([timer.spec for timer in timers])
        return cls(specs, indexes, [timer.payload for timer in timers], Moved.of(timers))


class Ended(_Record, tag=3):
    ids: list[str]


class DeadLetter(_Record, tag=4):
    timer_id: str
    payload: bytes
    spec: Spec
    run: Run
    died_us: int
    series: str = ""  # the prefix of the series that it came from

    @property
    def shown_id(self) -> str:
        return self.run.timer_id or self.timer_id

    @property
    def weight(self) -> int:
        texts = len(self.timer_id) + len(self.payload) + len(self.run.last_error)
        return self.spec.weight + RUN_BYTES + texts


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


class Answer(_Record, tag=8):
    request_id: str
    fingerprint: int
    reply: bytes
    at_us: int


Record = (
    Identity | Moved | Stored | Ended | DeadLetter | DeadLetterRemoved | Secret | Callback | Answer
)

_encode = msgpack.Encoder().encode
decode_row = msgpack.Decoder(list[Record]).decode


class Log:
    """Numbers what is stored, and gathers the records of the next commit."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.seq = 0
        self.stored_seq = 0  # what has this number or a lower one is on disk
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
        self.write(Identity(self.name, self.seq))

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
        self.stored_seq = seq
