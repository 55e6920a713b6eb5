"""The default store: one SQLite file, written and checkpointed by one connection."""

import fcntl
import os
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from timerd.core.errors import StartupError
from timerd.core.records import FORMAT
from timerd.core.units import MIB
from timerd.store.base import Damaged, Row, StoreError
from timerd.store.worker import Worker

FILE_NAME = "timerd.db"
_APPLICATION_ID = int.from_bytes(b"tmrd")
# Reading and trimming go in steps of this size, so that commits get their turn in between.
_STEP_BYTES = 2 * MIB
_STEP_ROWS = 2_000
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_SCHEMA = f"""
BEGIN;
CREATE TABLE journal (
    namespace TEXT NOT NULL,
    position INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (namespace, position)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_INSERT = "INSERT OR REPLACE INTO journal VALUES (?, ?, ?, ?)"

T = TypeVar("T")


def checksum(row: Row) -> int:
    """SQLite itself does not notice a changed byte inside a value."""
    return zlib.crc32(row.data, zlib.crc32(f"{row.namespace} {row.position}".encode()))


def insert(connection: sqlite3.Connection, rows: Sequence[Row]) -> None:
    """All or none."""
    values = [(row.namespace, row.position, checksum(row), row.data) for row in rows]
    if len(values) == 1:
        # Each statement gives up the GIL and waits to get it back, so the usual case is just one.
        connection.execute(_INSERT, values[0])
        return
    with connection:
        connection.execute("BEGIN")
        connection.executemany(_INSERT, values)


def lock(folder: Path) -> int:
    """Makes the folder if need be, and holds it until the descriptor is closed."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder / "timerd.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise _unwritable(folder, error.strerror) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        message = f"--data {folder} is in use by another timerd: stop it, or give another folder"
        raise StartupError(message) from None
    return descriptor


def connect(path: Path) -> sqlite3.Connection:
    """Opens the file, or makes it. Changes nothing in one that is not this format."""
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        fresh = not connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        if not fresh and application != _APPLICATION_ID:
            raise StartupError(f"{path} is not a timerd store: give --data another folder")
        if version > FORMAT:
            raise StartupError(
                f"{path} has format {version}, from a newer timerd; this one reads up to format "
                f"{FORMAT}. Nothing was changed: upgrade timerd"
            )
        if fresh:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = FAST;
            PRAGMA journal_size_limit = {8 * MIB};
        """)
        if fresh:
            connection.executescript(_SCHEMA)
    except BaseException:
        connection.close()
        raise
    return connection


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = lock(folder)
        try:
            self._connection = self._connect()
        except StartupError:
            os.close(self._lock)
            raise
        self._worker = Worker("timerd-store")

    def remedy(self) -> str:
        return (
            f"Nothing was deleted. Put back a backup of {self._folder}, or start once with "
            "--salvage to set the file aside and keep all that can be read"
        )

    async def namespaces(self) -> list[str]:
        return await self._run(self._namespaces)

    async def read(self, namespace: str, after: int) -> list[Row]:
        return await self._run(partial(self._read, namespace, after))

    async def append(self, rows: Sequence[Row]) -> Collection[str]:
        await self._run(partial(insert, self._connection, rows))
        return ()

    async def trim(self, namespace: str, through: int) -> bool:
        return await self._run(partial(self._trim, namespace, through))

    async def free_bytes(self) -> int | None:
        return await self._run(lambda: shutil.disk_usage(self._folder).free)

    async def close(self) -> None:
        try:
            await self._run(self._connection.close)
        finally:
            self._worker.close()
            os.close(self._lock)

    def _connect(self) -> sqlite3.Connection:
        path = self._folder / FILE_NAME
        try:
            return connect(path)
        except OSError as error:
            raise _unwritable(self._folder, error.strerror) from None
        except sqlite3.Error as error:
            if _is_damage(error):
                raise StartupError(f"{path} is damaged: {error}. {self.remedy()}") from None
            raise _unwritable(self._folder, str(error)) from None

    async def _run(self, job: Callable[[], T]) -> T:
        try:
            return await self._worker.run(job)
        except (sqlite3.Error, OSError) as error:
            raise (Damaged if _is_damage(error) else StoreError)(str(error)) from None

    def _namespaces(self) -> list[str]:
        names = [""]
        following = "SELECT min(namespace) FROM journal WHERE namespace > ?"
        while name := self._connection.execute(following, names[-1:]).fetchall()[0][0]:
            names.append(name)
        return names[1:]

    def _read(self, namespace: str, after: int) -> list[Row]:
        query = """
            SELECT position, checksum, CAST(data AS BLOB) FROM journal
            WHERE namespace = ? AND position > ? ORDER BY position LIMIT ?
        """
        rows: list[Row] = []
        size = 0
        # Closed at once, because a half-read cursor blocks checkpoints.
        with closing(self._connection.execute(query, (namespace, after, _STEP_ROWS))) as cursor:
            for position, expected, data in cursor:
                rows.append(Row(namespace, position, data or b""))
                if checksum(rows[-1]) != expected:
                    raise Damaged(f"row {position} does not match its checksum")
                size += len(data)
                if size > _STEP_BYTES:
                    break
        return rows

    def _trim(self, namespace: str, through: int) -> bool:
        step = """
            SELECT max(position) FROM (
                SELECT position, sum(size) OVER (ORDER BY position) - size AS before
                FROM (
                    SELECT position, length(data) AS size FROM journal
                    WHERE namespace = ? AND position <= ? ORDER BY position LIMIT ?
                )
            ) WHERE before < ?
        """
        ((last,),) = self._connection.execute(
            step, (namespace, through, _STEP_ROWS, _STEP_BYTES)
        ).fetchall()
        if last is None:
            return False
        delete = "DELETE FROM journal WHERE namespace = ? AND position <= ?"
        self._connection.execute(delete, (namespace, last))
        self._connection.executescript("PRAGMA incremental_vacuum")
        if last == through:
            # The file shrinks only at a checkpoint, which an idle daemon would never reach.
            self._connection.executescript("PRAGMA wal_checkpoint")
        return bool(last < through)


def _is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_CODES


def _unwritable(folder: Path, cause: str | None) -> StartupError:
    return StartupError(
        f"--data {folder} cannot be written: {cause}. Let user {os.getuid()} write there, "
        "or give another folder"
    )
