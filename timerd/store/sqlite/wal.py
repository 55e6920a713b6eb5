"""Reads a WAL without SQLite, which takes any bad frame for a torn write and drops all after it.

The format is in https://sqlite.org/fileformat2.html#walformat.
"""

import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

PAGE_BYTES = 4096
_SECTOR_BYTES = 512
_HEADER = struct.Struct(">I12x8s8s")  # magic, salts, checksum
_FRAME = struct.Struct(">II8s8s")
_SUMS = struct.Struct(">II")
_MASK = 2**32 - 1


class _Frame(NamedTuple):
    """The header of one page in the WAL."""

    page: int
    pages_after_commit: int  # 0 unless it ends a transaction
    salts: bytes
    checksum: bytes  # goes on from that of the frame before


class Wal:
    """The frames of one WAL. The live ones have its salts; an older generation may follow them."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._count = (file.seek(0, 2) - _HEADER.size) // (_FRAME.size + PAGE_BYTES)
        header = self._read(0, _HEADER.size).ljust(_HEADER.size, b"\0")
        magic, self._salts, self._seed = _HEADER.unpack(header)
        self._words = ">II" if magic & 1 else "<II"
        self._header_is_valid = bool(magic) and self._sum(header[:24], bytes(8)) == self._seed
        if not self._header_is_valid:
            self._words = ">II" if sys.byteorder == "big" else "<II"
            first = next(filter(self._follows_on, range(self._count)), None)
            self._salts = None if first is None else self._frame(first).salts

    def is_damaged(self) -> bool:
        """Whether a whole transaction follows one that has a bad frame.

        A transaction is written only once the one before is synced, as is the header. So that
        cannot be a torn write, in whatever order the disk took the sectors of the last.
        """
        if not self._header_is_valid:
            return self._salts is not None
        ends = [n for n in range(self._live_count()) if self._frame(n).pages_after_commit]
        before_last = range(ends[-2] + 1 if len(ends) > 1 else 0)
        bad = next((n for n in before_last if not self._is_valid(n)), self._count)
        return any(self._is_transaction(*pair) for pair in pairwise(ends) if pair[0] >= bad)

    def is_whole(self) -> bool:
        """Whether SQLite takes all the live frames, up to the last commit."""
        live = range(self._live_count())
        return not live or (self._header_is_valid and all(map(self._is_valid, live)))

    def copy_into(self, database: Path, *, bad_frames_too: bool) -> None:
        """Checkpoints the live frames, whatever comes before them."""
        if not (count := self._live_count()):
            return
        most = database.stat().st_size // PAGE_BYTES + 2 * count
        with database.open("r+b") as file:
            for number in range(count):
                page = self._frame(number).page
                if 0 < page <= most and (bad_frames_too or self._is_valid(number)):
                    file.seek((page - 1) * PAGE_BYTES)
                    file.write(self._read(_offset(number) + _FRAME.size, PAGE_BYTES))

    def _live_count(self) -> int:
        for number in reversed(range(self._count)):
            frame = self._frame(number)
            if frame.pages_after_commit and frame.salts == self._salts:
                return number + 1
        return 0

    def _is_transaction(self, after: int, last: int) -> bool:
        # A header that lies in two sectors can be half old, and only seem to end a transaction.
        split = _offset(after) % _SECTOR_BYTES + _FRAME.size > _SECTOR_BYTES
        if split and not self._is_valid(after):
            return False
        # The damage may be in the very checksum that the first frame goes on from.
        first = self._frame(after + 1)
        sums = self._sum_of(after + 1), self._sum_of(after + 1, self._sum_of(after))
        begins = first.salts == self._salts and first.checksum in sums
        return begins and all(map(self._is_valid, range(after + 2, last + 1)))

    def _is_valid(self, number: int) -> bool:
        return self._frame(number).salts == self._salts and self._follows_on(number)

    def _follows_on(self, number: int) -> bool:
        frame = self._frame(number)
        return bool(frame.page) and self._sum_of(number) == frame.checksum

    def _sum_of(self, number: int, seed: bytes = b"") -> bytes:
        seed = seed or (self._frame(number - 1).checksum if number else self._seed)
        data = self._read(_offset(number), _FRAME.size + PAGE_BYTES)
        return self._sum(data[:8] + data[_FRAME.size :], seed)

    def _sum(self, data: bytes, seed: bytes) -> bytes:
        first, second = _SUMS.unpack(seed)
        for even, odd in struct.iter_unpack(self._words, data):
            first = (first + even + second) & _MASK
            second = (second + odd + first) & _MASK
        return _SUMS.pack(first, second)

    def _frame(self, number: int) -> _Frame:
        return _Frame(*_FRAME.unpack(self._read(_offset(number), _FRAME.size)))

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def path_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


@contextmanager
def read(database: Path) -> Iterator[Wal]:
    """The WAL beside a database, which has no frames if there is none."""
    path = path_of(database)
    with path.open("rb") if path.exists() else BytesIO() as file:
        yield Wal(file)


def _offset(number: int) -> int:
    return _HEADER.size + number * (_FRAME.size + PAGE_BYTES)
