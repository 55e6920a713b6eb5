"""The records that an engine has written and the disk does not have yet."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Raw, msgpack

from timerd.common.units import MIB
from timerd.model.dead_letter import DeadLetter
from timerd.model.records import Header, Record

# An entry ends between two commands once it has this size.
_ENTRY_BYTES = 4 * MIB
# One command that passes this is split. It writes what is new before it deletes what is old, so a
# crash in between can repeat an event, but not lose one.
_LARGEST_ENTRY_BYTES = 16 * MIB

_encode = msgpack.Encoder().encode


class _Entry(NamedTuple):
    """A journal entry that awaits its commit, with the counters that this will raise."""

    records: list[Raw | DeadLetter]
    size_bytes: int
    seq: int
    records_written: int


class JournalBuffer:
    """Gathers records into the entries of the next commits, and hands out sequence numbers.

    Each version of a timer has a new `seq`. It settles ties between deadlines, makes the event id,
    and tells whether that version is committed.
    """

    def __init__(self, event_prefix: str) -> None:
        self.event_prefix = event_prefix
        self.seq = 0
        self.committed_seq = 0  # what has this number or a lower one is on disk
        self.watermarks: list[tuple[int, int]] = []  # see `Watermark`
        self.history_since_us: int | None = None
        self.clock_settled_us: int | None = None
        self.records_written = self.records_committed = 0  # since start-up
        self.pending_bytes = 0
        self.held = False  # what is pending must not be committed without what is to follow
        self._records: list[Raw | DeadLetter] = []
        self._size_bytes = 0
        self._entries: deque[_Entry] = deque()  # that are complete
        self._committing = 0, 0
        self._whole = False

    def next_seq(self, count: int = 1) -> int:
        """The first of `count` new numbers."""
        self.seq += count
        return self.seq - count + 1

    def event_id(self, seq: int) -> str:
        return self.event_prefix + hex(seq)

    def write(self, record: Record) -> bytes:
        """Returns it encoded, which is done at once because the objects in it go on changing."""
        data = _encode(record)
        self._append(Raw(data), len(data), type(record) is Header)
        return data

    def write_letter(self, letter: DeadLetter) -> None:
        """It never changes, and is encoded late: one call can turn a gigabyte into dead letters."""
        self._append(letter, letter.size_bytes, False)

    def write_header(self) -> None:
        times_us = self.history_since_us, self.clock_settled_us
        self.write(Header(self.event_prefix, self.seq, tuple(self.watermarks), *times_us))

    def between_commands(self) -> None:
        if self._size_bytes >= _ENTRY_BYTES and not self.held:
            self._end_entry(self.seq)

    @contextmanager
    def in_one_entry(self) -> Iterator[None]:
        """For a command that a crash must not split, however much it writes."""
        self._whole = True
        try:
            yield
        finally:
            self._whole = False

    def all_committed(self) -> bool:
        """Whether the disk has all that memory has."""
        return self.records_committed == self.records_written

    def begin_commit(self) -> bytes:
        """The next journal entry. There may be more."""
        if not self._entries:
            self._end_entry(self.seq)
        entry = self._entries.popleft()
        self.pending_bytes -= entry.size_bytes
        self._committing = entry.seq, entry.records_written
        return _encode(entry.records)

    def end_commit(self) -> None:
        """Call once the entry is synced."""
        seq, self.records_committed = self._committing
        self.committed_seq = max(self.committed_seq, seq)

    def _append(self, record: Raw | DeadLetter, size_bytes: int, is_header: bool) -> None:
        if not (self.records_written or is_header):
            self.write_header()
        if self._size_bytes >= _LARGEST_ENTRY_BYTES and not self._whole:
            self._end_entry(0)  # the command may hold numbers that it has not written yet
        self._records.append(record)
        self._size_bytes += size_bytes
        self.pending_bytes += size_bytes
        self.records_written += 1

    def _end_entry(self, seq: int) -> None:
        self._entries.append(_Entry(self._records, self._size_bytes, seq, self.records_written))
        self._records, self._size_bytes = [], 0
