"""The default store: the journals in one SQLite file, beside the tables in another."""

import asyncio
import os
import shutil
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import structlog

from timerd.common.errors import StartupError
from timerd.common.units import NO_LIMIT
from timerd.model.records import FORMAT
from timerd.store.base import (
    BATCH_BYTES,
    BATCH_ENTRIES,
    Damaged,
    JournalEntry,
    Statement,
    StoreError,
    note_error,
)
from timerd.store.sqlite import files, last_commit, schema, wal
from timerd.store.sqlite.tables import SqliteTables
from timerd.store.sqlite.wiper import Wiper
from timerd.store.sqlite.worker import Worker

JOURNAL = """
CREATE TABLE journal (
    namespace TEXT NOT NULL,
    position INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (namespace, position)
);
"""
_INSERT = "INSERT OR REPLACE INTO journal VALUES (?, ?, ?, ?)"
_LAST_WIPE = Statement("SELECT max(serial) FROM wipes_owed")
_NOTE_S = 1.0  # a commit is noted in the lock file within this time
_FIRST_SCRUB_S, _SCRUB_S = 60, 24 * 3600
_BETWEEN_WIPES_S = 10

log = structlog.get_logger()


class Span(NamedTuple):
    """The positions that the journal has of one namespace."""

    first: int = 0
    last: int = 0
    trimmed: int = 0  # the entries up to here are only in the tables


def checksum(entry: JournalEntry) -> int:
    """Detects a changed byte inside a value, which SQLite itself does not notice."""
    return zlib.crc32(entry.data, zlib.crc32(f"{entry.namespace} {entry.position}".encode()))


def insert(connection: sqlite3.Connection, entries: Sequence[JournalEntry]) -> None:
    """Stores the entries in one transaction."""
    values = [(entry.namespace, entry.position, checksum(entry), entry.data) for entry in entries]
    if len(values) == 1:
        # Each statement gives up the GIL and waits to get it back, so the usual case is just one.
        connection.execute(_INSERT, values[0])
        return
    with connection:
        connection.execute("BEGIN")
        connection.executemany(_INSERT, values)


def spans(connection: sqlite3.Connection) -> dict[str, Span]:
    query = """
        SELECT namespace, min(position), max(position), max(position * (length(data) = 0))
        FROM journal GROUP BY namespace
    """
    return {name: Span(*numbers) for name, *numbers in connection.execute(query)}


class SqliteStore:
    """The `Store` of --data. SQLite runs on worker threads, so the event loop never waits.

    The last entry that the tables hold stays in the journal, emptied. So each file shows whether
    the other is the one that belongs with it. Call `namespaces` first, which checks that. Until
    it has passed, a store that exists is left as it was found.
    """

    damaged = False
    tail_limit = NO_LIMIT  # the larger a checkpoint, the less it writes for each timer

    def __init__(self, folder: Path) -> None:
        files.check_library()
        self._folder = folder
        self._path, tables = (folder / name for name in files.NAMES)
        with ExitStack() as undo:
            self._lock = files.lock(folder)
            undo.callback(os.close, self._lock)
            with self._opening(self._path):
                files.finish_salvage(folder)
                is_new = not any(
                    path.exists() or wal.path_of(path).exists() for path in (self._path, tables)
                )
                # The journal is made first and raised to this format last, with the tables between.
                if is_new:
                    files.create(self._path, JOURNAL, version=1)
                self._format = files.check_header(self._path)
            with self._opening(wal.path_of(self._path)), wal.read(self._path) as frames:
                if frames.is_damaged():
                    raise Damaged("there are commits after one that fails its checksum")
            with self._opening(tables):
                if self._format < FORMAT and not (tables.exists() or wal.path_of(tables).exists()):
                    os.ftruncate(self._lock, 0)  # any note is about another store
                    files.create(tables, schema.TABLES, sealed=True)
                files.check_header(tables)
            with self._opening(self._path):
                self._wiper = Wiper(self._path)
                undo.callback(self._wiper.close)
                self._connection = files.connect(self._path, "")
                undo.callback(files.close_untouched, self._connection, self._path)
                self._accepted = False
                if is_new:
                    self._accept()
            with self._opening(tables):
                self.tables = SqliteTables(tables)
            undo.pop_all()
        self._worker = Worker("timerd-store")
        self._run = self._worker.run
        self._last: tuple[str, int] | None = None  # a commit that is yet to be noted
        self._noting: asyncio.TimerHandle | None = None
        self._scrubbing: asyncio.Task[None] | None = None
        self._wiping: asyncio.Task[None] | None = None
        self._wipe_owed = asyncio.Event()

    def remedy(self) -> str:
        return (
            f"Nothing was deleted. Put back a backup of all of {self._folder}, or start once with "
            "--salvage to set its files aside and keep all that can be read"
        )

    async def namespaces(self) -> list[str]:
        query = Statement("SELECT namespace, position FROM timerd_namespaces")
        with _naming(files.TABLES_FILE):
            all_checked = await self.tables.check()
            checkpoints, [(owed,)] = await self.tables.select([query, _LAST_WIPE])
        with _naming(files.JOURNAL_FILE):
            await self._run(partial(files.check_integrity, self._connection))
            found = await self._run(partial(spans, self._connection))
        positions = dict(checkpoints)
        await self._run(partial(self._compare, found, positions))
        await self._run(self._accept)
        wait_s = _SCRUB_S if all_checked else _FIRST_SCRUB_S
        self._scrubbing = self._scrubbing or asyncio.create_task(self._keep_scrubbing(wait_s))
        if owed:
            self._start_wiping()
        return [name for name, span in found.items() if span.last > positions.get(name, 0)]

    async def last_position(self, namespace: str) -> int:
        query = "SELECT coalesce(max(position), 0) FROM journal WHERE namespace = ?"
        found = await self._run(lambda: self._connection.execute(query, [namespace]).fetchall())
        return int(found[0][0])

    async def read(self, namespace: str, after: int) -> list[JournalEntry]:
        return await self._run(partial(self._read, namespace, after))

    async def append(self, entries: Sequence[JournalEntry]) -> Collection[str]:
        await self._run(partial(insert, self._connection, entries))
        if self._last is None:
            self._noting = asyncio.get_running_loop().call_later(_NOTE_S, self._note_commit)
        self._last = entries[-1][:2]
        return ()

    async def trim(self, namespace: str, through: int) -> bool:
        return await self._run(partial(self._trim, namespace, through))

    async def wipe(self) -> None:
        await self.tables.execute([Statement("INSERT INTO wipes_owed DEFAULT VALUES")])
        self._start_wiping()

    async def free_bytes(self) -> int | None:
        return await self._run(
            lambda: shutil.disk_usage(self._folder).free - self.tables.reserve_bytes()
        )

    async def size_bytes(self) -> int:
        return await self._run(partial(files.size_bytes, self._folder))

    async def close(self) -> None:
        for work in (self._noting, self._scrubbing, self._wiping):
            if work:
                work.cancel()
        self._note_commit()
        untouched = partial(files.close_untouched, self._connection, self._path)
        try:
            await self._worker.close(self._connection.close if self._accepted else untouched)
        finally:
            await self.tables.close(untouched=not self._accepted)
            self._wiper.close()
            os.close(self._lock)

    def _note_commit(self) -> None:
        if self._last:
            self._run(partial(last_commit.write, self._lock, *self._last)).cancel()
        self._last = None

    async def _keep_scrubbing(self, wait_s: float) -> None:
        while True:
            await asyncio.sleep(wait_s)
            try:
                with _naming(files.TABLES_FILE):
                    await self.tables.scrub()
            except Damaged as error:
                log.error("store_damaged", **note_error(self, error))
            except StoreError as error:
                log.error("store_unreadable", error=str(error))
            wait_s = _SCRUB_S

    def _start_wiping(self) -> None:
        self._wipe_owed.set()
        self._wiping = self._wiping or asyncio.create_task(self._keep_wiping())

    async def _keep_wiping(self) -> None:
        """One pass over the files serves all the purges that came before it."""

        async def journal_step(below: int | None) -> int:
            return await self._run(partial(self._wiper.step, self._connection, below))

        while await self._wipe_owed.wait():
            self._wipe_owed.clear()
            try:
                [[(serial,)]] = await self.tables.select([_LAST_WIPE])
                for step in (journal_step, self.tables.wipe_step):
                    below = None
                    while below != 0:
                        below = await step(below)
                done = Statement("DELETE FROM wipes_owed WHERE serial <= ?", [serial])
                await self.tables.execute([done])
                log.info("store_wiped")
            except (StoreError, Damaged) as error:
                log.error("wipe_failing", **note_error(self, error))
                self._wipe_owed.set()
            await asyncio.sleep(_BETWEEN_WIPES_S)

    @contextmanager
    def _opening(self, path: Path) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise StartupError(f"{path} is missing. {self.remedy()}") from None
        except OSError as error:
            raise files.unwritable(self._folder, error.strerror) from None
        except (sqlite3.Error, UnicodeError, Damaged) as error:
            if files.is_damage(error):
                raise StartupError(f"{path} is damaged: {error}. {self.remedy()}") from None
            raise files.unwritable(self._folder, str(error)) from None

    def _compare(self, found: dict[str, Span], positions: dict[str, int]) -> None:
        """A file that has lost commits, as from its WAL, is like an older copy of it."""
        noted = last_commit.read(self._lock)
        for name in sorted({*found, *positions, *noted}):
            span, position = found.get(name, Span()), positions.get(name, 0)
            # Format 1 has never been checkpointed.
            last = span.last if self._format == FORMAT else 0
            if position > last or noted.get(name, 0) > span.last:
                older = files.JOURNAL_FILE
            elif position < span.trimmed:
                older = files.TABLES_FILE
            else:
                continue
            raise Damaged(f"{older} is an older copy, or has lost commits of namespace {name!r}")

    def _accept(self) -> None:
        if self._format < FORMAT:  # from here on, older versions refuse the folder
            self._connection.executescript(f"PRAGMA user_version = {FORMAT}; PRAGMA wal_checkpoint")
        self._connection.executescript("PRAGMA locking_mode = EXCLUSIVE")
        self._format, self._accepted = FORMAT, True

    def _read(self, namespace: str, after: int) -> list[JournalEntry]:
        query = """
            SELECT position, checksum, CAST(data AS BLOB) FROM journal
            WHERE namespace = ? AND position > ? ORDER BY position LIMIT ?
        """
        entries: list[JournalEntry] = []
        size = 0
        # Closed at once, because a half-read cursor blocks checkpoints.
        with closing(self._connection.execute(query, (namespace, after, BATCH_ENTRIES))) as cursor:
            for position, expected, data in cursor:
                entries.append(JournalEntry(namespace, position, data or b""))
                if checksum(entries[-1]) != expected:
                    raise Damaged(f"row {position} does not match its checksum")
                size += len(data)
                if size > BATCH_BYTES:
                    break
        return entries

    def _trim(self, namespace: str, through: int) -> bool:
        batch_end = """
            SELECT max(position) FROM (
                SELECT position, sum(size) OVER (ORDER BY position) - size AS before
                FROM (
                    SELECT position, length(data) AS size FROM journal
                    WHERE namespace = ? AND position <= ? ORDER BY position LIMIT ?
                )
            ) WHERE before < ?
        """
        ((last,),) = self._connection.execute(
            batch_end, (namespace, through, BATCH_ENTRIES, BATCH_BYTES)
        ).fetchall()
        if last is None:
            return False
        with self._connection:
            self._connection.execute("BEGIN")
            delete = "DELETE FROM journal WHERE namespace = ? AND position <= ?"
            self._connection.execute(delete, (namespace, last))
            insert(self._connection, [JournalEntry(namespace, last, b"")])
        self._connection.executescript("PRAGMA incremental_vacuum")
        if last == through:
            # The file shrinks only at a checkpoint, which an idle daemon would never reach.
            self._connection.executescript("PRAGMA wal_checkpoint")
        return bool(last < through)


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        raise Damaged(f"in {file}, {error}") from None
