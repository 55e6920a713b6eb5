"""What an engine can ask of the tables that its journal is checkpointed into.

They are as of the last checkpoint, so whatever memory knows of an id overrules them. A timer comes
back as it was stored, with `load_us` of it in `due_us`, and is not yet fit to be queued.
"""

from collections.abc import Awaitable, Callable, Sequence
from enum import IntFlag
from typing import NamedTuple, Protocol, TypeVar

from timerd.common.slicing import Sliced
from timerd.common.units import NEVER
from timerd.model.dead_letter import DeadLetter
from timerd.model.filters import Cursor, DeadLetterFilter, Order, TimerFilter
from timerd.model.history import HistoryFilter, HistoryRecord
from timerd.model.lasting_reply import LastingReply
from timerd.model.timer import Timer

T = TypeVar("T")
SortKey = tuple[int, int]  # the sort key of a timer in its queue: (due_us, seq)


class Kind(IntFlag):
    """What the tables count and index timers by. Most have none of these. They are stored."""

    PROGRESS = 1  # it has a run or a series
    SERIES = 2
    PAUSED = 4
    RETRYING = 8
    ALIAS = 16  # its events carry another id than its own
    UNQUEUED = 32  # it has nothing to start
    DEAD_LETTER = 64  # only in counts
    BLOCKED = 128


class Count(NamedTuple):
    """How many of one kind the tables hold for one queue."""

    queue: str
    kind: Kind
    rows: int
    largest_bytes: int  # of any that there has been since there were none
    first_us: int  # none of them needs loading before this


class KeyCount(NamedTuple):
    """A timer in the tables that holds a key, or all those that the key has blocked."""

    queue: str
    key: str
    holder: str = ""
    rows: int = 0
    first_us: int = 0


class Summary(NamedTuple):
    """What a namespace starts from, before the rest of its journal is replayed."""

    position: int = 0  # of the last journal entry that is in the tables
    seq: int = 0
    history_count: int = 0
    latest_us: int = -NEVER  # the latest time that a series has seen; NEVER if one was rewound
    counts: Sequence[Count] = ()


class Reader(Protocol):
    """Reads the tables of one namespace. Lists are sorted, and shorter than `limit` at the end."""

    async def find_timers(self, ids: Sequence[str], *, aliases: bool) -> list[Timer]:
        """Those with these ids. With `aliases`, also those whose events carry one of them."""

    async def scan_timers(
        self, wanted: TimerFilter, order: Order[Timer], after: Cursor, limit: int
    ) -> list[Timer]:
        """It may give some that do not match."""

    async def load_queue(
        self, queue: str, start: SortKey, through_us: int, limit: int
    ) -> tuple[list[Timer], SortKey]:
        """Timers from `start` on that are due by then, and a key that no other is below."""

    async def load_blocked(self, queue: str, key: str, start: SortKey, limit: int) -> list[Timer]:
        """Those that wait for this key, from `start` on, by `blocked_us` and `seq`."""

    async def count_due(self, queue: str, start: SortKey, through_us: int) -> int: ...

    async def find_letters(
        self, event_ids: Sequence[str], series: Sequence[str]
    ) -> list[DeadLetter]:
        """Those with these ids, and those of these series that keep only their latest."""

    async def scan_letters(
        self, wanted: DeadLetterFilter, order: Order[DeadLetter], after: Cursor, limit: int
    ) -> list[DeadLetter]:
        """It may give some that do not match."""

    async def letters_of(self, series: str, at_least: int) -> list[str]:
        """The event ids of a series' dead letters, if it has that many."""

    async def find_replies(self, request_ids: Sequence[str]) -> list[LastingReply]:
        """Those with these ids, expired or not."""

    async def scan_replies(self, after: str, limit: int) -> list[LastingReply]:
        """The next by request id, expired or not."""

    async def scan_history(
        self, wanted: HistoryFilter, numbers: range, limit: int
    ) -> tuple[list[HistoryRecord], int]:
        """Some of the last records that may match, newest first, and the number to go on below."""

    async def oldest_history(self, from_number: int) -> list[HistoryRecord]:
        """The first few records that reach this number or come after it."""


def read(ask: Callable[[Reader], Awaitable[T]]) -> Sliced[T]:
    """Has the runtime make a read."""
    result: T = yield ask
    return result


def load_us(timer: Timer) -> int:
    """By when a stored timer must be in memory: when it is due, or earlier if that is in doubt."""
    if timer.run:
        return NEVER if timer.run.paused or timer.run.blocked else timer.run.due_us
    if timer.series and timer.series.blocked:
        return NEVER
    if (series := timer.series) and (series.fault or timer.in_flight):
        dues_us = [run.due_us for run in series.unfinished.values()]
        return min(timer.due_us, timer.deadline_us, *dues_us)
    return timer.due_us


def kind_of(timer: Timer, load_at_us: int) -> int:
    """Its `Kind`, as a plain number: flags are slow to combine."""
    if not (timer.run or timer.series):
        return 0
    oldest = timer.oldest_run
    flags = (
        True,
        timer.series is not None,
        timer.paused,
        bool(oldest and oldest.attempts) and not timer.paused and timer.blocked_us is None,
        timer.public_id != timer.id,
        load_at_us == NEVER,
        False,
        timer.blocked_us is not None,
    )
    return sum([flag << bit for bit, flag in enumerate(flags)])
