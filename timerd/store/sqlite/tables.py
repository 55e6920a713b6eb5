"""Reads the tables in SQLite, and checkpoints into them, on threads of their own.

Python gives up the GIL for each statement and each row, and may wait long to get it back. So rows
go in by the hundred, SQLite does the sorting, and all that a query finds comes out as one value.
"""

import asyncio
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from timerd.common.units import KIB, MIB
from timerd.store.base import Blobs, Damaged, Statement, StoreError
from timerd.store.changes import Change, Rows
from timerd.store.sqlite import files, schema, verify
from timerd.store.sqlite.flusher import Flusher
from timerd.store.sqlite.wiper import Wiper
from timerd.store.sqlite.worker import Worker

T = TypeVar("T")

_MOST_ROWS = 1024  # in a statement, which takes 32,766 values
_COPY_BYTES = 2 * MIB
_PAGES = "SELECT * FROM pragma_freelist_count, pragma_page_count"
# SQLite searches all free pages for each one that it gives back. A step may pass over this many.
_VACUUM_WORK, _VACUUM_PAGES = 1 << 27, 4096
_VACUUM_PAUSES = 3  # after each step, a pause of this many times its length
# A timer with a random id and deadline changes three pages, which is this many times its record.
_WAL_GROWTH = 128
_SCRUB_PAUSES = 50  # after each step of a scrub, a pause of this many times its length
_WIPE_TURN_S = 2
_TIMER_CHANGES = {Change.PUT_TIMERS, Change.UPDATE_TIMERS, Change.DELETE_TIMERS}


class _Connection:
    """A connection and the thread that uses it."""

    def __init__(self, path: Path, name: str, settings: str) -> None:
        self.sql = files.connect(path, f"PRAGMA temp_store = MEMORY; {settings}")
        # Opens the WAL now: later, no descriptor may be left.
        self.sql.execute("PRAGMA schema_version").fetchall()
        self._worker = Worker(name)

    def run(self, job: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return self._worker.run(partial(job, self.sql, *arguments))

    async def close(self, how: Callable[[sqlite3.Connection], None]) -> None:
        self.sql.interrupt()
        await self._worker.close(partial(how, self.sql))


class SqliteTables:
    """The `Tables` of --data."""

    def __init__(self, path: Path) -> None:
        self._path = path
        writing = f"PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 0; {schema.SCRATCH}"
        self._writer = _Connection(path, "timerd-checkpoint", writing)
        self._reader = _Connection(path, "timerd-read", "PRAGMA cache_size = -8192;")
        self._slow_reader = _Connection(path, "timerd-query", "")
        self._flusher = Flusher(path)
        self._wiper = Wiper(path)
        self._writing = asyncio.Lock()
        self._shrinking: asyncio.Task[None] | None = None

    async def select(
        self, statements: Sequence[Statement], *, slow: bool = False
    ) -> list[list[tuple[Any, ...]]]:
        return await (self._slow_reader if slow else self._reader).run(_select, statements)

    async def select_blobs(
        self, statements: Sequence[Statement], *, slow: bool = False
    ) -> list[Blobs]:
        return await (self._slow_reader if slow else self._reader).run(_select_blobs, statements)

    async def execute(self, statements: Sequence[Statement]) -> None:
        async with self._writing:
            await self._writer.run(_execute, statements)
            self._tidy()

    async def checkpoint(self, pieces: AsyncIterator[Rows]) -> None:
        async with self._writing:
            last_rows = await self._writer.run(_begin)
            changes, staging = set(), self._writer.run(lambda _: self._flusher.start())
            try:
                async for piece in pieces:  # each is made while the one before is staged
                    await staging
                    changes.add(piece.change)
                    staging = self._writer.run(_stage, piece)
                await staging
                await self._writer.run(_merge, changes, last_rows)
            except BaseException:
                staging.cancel()
                self._writer.run(sqlite3.Connection.rollback).cancel()
                raise
            finally:
                self._tidy()

    async def checkpoint_bytes(self) -> int:
        free = await self._writer.run(lambda _: shutil.disk_usage(self._path.parent).free)
        return max(free // _WAL_GROWTH, 256 * KIB)

    def reserve_bytes(self) -> int:
        """The room that the WAL may need for the smallest checkpoint. It blocks."""
        return min(self._path.stat().st_size, 512 * MIB)

    async def check(self) -> bool:
        """Raises `Damaged` for what can be found quickly. Says whether that covered everything."""
        return await self._slow_reader.run(verify.at_startup)

    async def scrub(self) -> None:
        """Checks every row and key, slowly. Raises `Damaged` at the first that is wrong."""
        steps = verify.steps(self._slow_reader.sql)
        began_s = time.monotonic()
        while await self._slow_reader.run(lambda _: next(steps, False)):
            await asyncio.sleep(_SCRUB_PAUSES * (time.monotonic() - began_s))
            began_s = time.monotonic()

    async def wipe_step(self, below: int | None) -> int:
        """Like `Wiper.step`, but many: checkpoints that follow each other would leave few turns."""
        async with self._writing:
            until_s = time.monotonic() + _WIPE_TURN_S
            while below != 0:
                below = await self._writer.run(self._wiper.step, below)
                if time.monotonic() > until_s:
                    break
            return below

    async def close(self, *, untouched: bool = False) -> None:
        if self._shrinking:
            self._shrinking.cancel()
        how: Callable[[sqlite3.Connection], None] = sqlite3.Connection.close
        for connection in (self._reader, self._slow_reader, self._writer):
            if untouched and connection is self._writer:
                how = partial(files.close_untouched, path=self._path)
            with suppress(StoreError, Damaged):
                await connection.close(how)
        await asyncio.to_thread(self._flusher.close)
        self._wiper.close()

    def _tidy(self) -> None:
        """Nobody waits for this. If it fails, the next one does its work."""
        self._writer.run(_empty_wal).cancel()
        self._writer.run(lambda _: self._flusher.stop()).cancel()
        for connection in (self._writer, self._reader):  # whose cache a change has outdated
            connection.run(sqlite3.Connection.executescript, "PRAGMA shrink_memory").cancel()
        if not self._shrinking or self._shrinking.done():
            self._shrinking = asyncio.create_task(self._shrink())

    async def _shrink(self) -> None:
        """Takes turns with checkpoints: after gigabytes are deleted, it can take over an hour."""
        with suppress(StoreError, Damaged):
            while True:
                async with self._writing:
                    took_s = await self._writer.run(_vacuum_step)
                if took_s is None:
                    return
                await asyncio.sleep(_VACUUM_PAUSES * took_s)


def write(connection: sqlite3.Connection, pieces: Iterable[Rows]) -> None:
    """A checkpoint that blocks, on a connection that has `schema.SCRATCH`."""
    last_rows, changes = _begin(connection), set()
    for piece in pieces:
        changes.add(piece.change)
        _stage(connection, piece)
    _merge(connection, changes, last_rows)


def _select(
    connection: sqlite3.Connection, statements: Sequence[Statement]
) -> list[list[tuple[Any, ...]]]:
    return [connection.execute(*statement).fetchall() for statement in statements]


def _select_blobs(connection: sqlite3.Connection, statements: Sequence[Statement]) -> list[Blobs]:
    # In hex, because before SQLite 3.37 the result would end at its first zero byte.
    gather = "SELECT count(*), group_concat(hex(data), ''), sum(checksum) FROM ({})"
    sql = " UNION ALL ".join(gather.format(statement.sql) for statement in statements)
    values = [value for statement in statements for value in statement.values]
    found = connection.execute(sql, values) if statements else ()
    return [Blobs(count, bytes.fromhex(data or ""), checksum) for count, data, checksum in found]


def _execute(connection: sqlite3.Connection, statements: Sequence[Statement]) -> None:
    connection.rollback()
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        _select(connection, statements)


def _begin(connection: sqlite3.Connection) -> dict[str, int]:
    connection.rollback()
    connection.execute("BEGIN IMMEDIATE")
    [(timers, letters)] = connection.execute(schema.LAST_ROWS)
    return {"timers": timers, "letters": letters}


def _stage(connection: sqlite3.Connection, piece: Rows) -> None:
    change, rows = piece
    while rows:
        # A power of two, so that there are few different statements to prepare.
        count = min(_MOST_ROWS, 1 << (len(rows).bit_length() - 1))
        connection.execute(_insert(change, count), list(chain.from_iterable(rows[:count])))
        rows = rows[count:]


@lru_cache
def _insert(change: Change, count: int) -> str:
    values = ",".join([f"({','.join('?' * len(change.columns))})"] * count)
    ending = schema.RAISE_NUMBERS if change is Change.PUT_NAMESPACES else ""
    return f"INSERT {schema.TARGETS[change]} ({','.join(change.columns)}) VALUES {values} {ending}"


def _merge(connection: sqlite3.Connection, changes: set[Change], last_rows: dict[str, int]) -> None:
    def run(*statements: str) -> sqlite3.Cursor:
        return [connection.execute(statement, last_rows) for statement in statements][-1]

    if changes & _TIMER_CHANGES:
        if Change.UPDATE_TIMERS in changes:
            # In parts, as SQLite holds all that it copies within a table in memory.
            [(count, largest_bytes)] = run(schema.UPDATES)
            step = max(1, _COPY_BYTES // (largest_bytes or 1))
            for start in range(0, count, step):
                connection.execute(schema.UPDATE_TIMERS, (start, start + step))
        any_taken = Change.UPDATE_TIMERS in changes or (
            run(schema.ADD_IDS).rowcount < run(schema.COUNT_NEW).fetchall()[0][0]
        )
        if any_taken:
            run(schema.NOTE_REPLACED, *schema.FREE_IDS, schema.ADD_IDS)
        else:
            run(*schema.FREE_IDS)
        run(*schema.FINISH_TIMERS)
    if changes & {Change.PUT_LETTERS, Change.DELETE_LETTERS}:
        run(*schema.FINISH_LETTERS)
    if Change.PUT_REPLIES in changes:
        run(*schema.FINISH_REPLIES)
    run(schema.FINISH, "COMMIT")


def _empty_wal(connection: sqlite3.Connection) -> None:
    connection.executescript("PRAGMA wal_checkpoint(TRUNCATE)")


def _vacuum_step(connection: sqlite3.Connection) -> float | None:
    """Shrinks the file a little, and returns the time taken. None if too little of it is free."""
    began_s = time.monotonic()
    [(free, total)] = connection.execute(_PAGES)
    if free <= total // 4:  # which is used again
        return None
    pages = max(1, min(_VACUUM_PAGES, _VACUUM_WORK // free))
    connection.executescript(f"PRAGMA incremental_vacuum({pages})")
    _empty_wal(connection)
    return time.monotonic() - began_s
