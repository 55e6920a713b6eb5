"""The default store: one SQLite file, written and checkpointed by one connection."""

import fcntl
import os
import shutil
import sqlite3
import struct
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from timerd.common.errors import StartupError
from timerd.common.units import MIB
from timerd.core.journal.records import FORMAT
from timerd.store.base import Damaged, JournalEntry, StoreError
from timerd.store.worker import Worker

FILE_NAME = "timerd.db"
_APPLICATION_ID = int.from_bytes(b"tmrd")
# Reading and trimming go in steps of this size, so that commits get their turn in between.
_STEP_BYTES = 2 * MIB
_STEP_ROWS = 2_000
# The statements are fixed, so a plain ERROR means that the schema is not as it was written.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">60xI4xI28x")  # user_version and application_id

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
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


def checksum(row: JournalEntry) -> int:
    """SQLite itself does not notice a changed byte inside a value."""
    return zlib.crc32(row.data, zlib.crc32(f"{row.namespace} {row.position}".encode()))


def insert(connection: sqlite3.Connection, rows: Sequence[JournalEntry]) -> None:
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


@contextmanager
def building(path: Path) -> Iterator[sqlite3.Connection]:
    """Makes a store under another name, which takes the place of `path` only once it is whole.

    So no crash leaves an empty file there, and one that is found is damage.
    """
    draft = path.with_name("draft.db")
    for leftover in path.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    draft.touch(0o600)  # SQLite gives its log the same mode
    with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        connection.executescript(_SCHEMA)
        connection.execute("BEGIN")
        yield connection
        connection.execute("COMMIT")
    # SQLite would apply the log of the old file to the new one.
    path.with_name(f"{path.name}-wal").unlink(missing_ok=True)
    draft.replace(path)
    sync(path.parent)
    with suppress(PermissionError):  # then timerd did not make the folder
        sync(path.parent.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_header(path: Path) -> None:
    """Reads it without SQLite, which would fold the log into a file that it only looked at.

    A change of format must therefore be checkpointed before any row is written in it.
    """
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise Damaged("it does not start as a database does")
    version, application = _HEADER.unpack(header)
    if application != _APPLICATION_ID:
        raise StartupError(f"{path} is not a timerd store: give --data another folder")
    if version > FORMAT:
        raise StartupError(
            f"{path} has format {version}, from a newer timerd; this one reads up to format "
            f"{FORMAT}. Nothing was changed: upgrade timerd"
        )


def connect(path: Path) -> sqlite3.Connection:
    """Opens the file, or makes it. Changes nothing in one that is not this format."""
    if not path.exists():
        with building(path):
            pass
    check_header(path)
    os.close(os.open(path, os.O_RDWR))  # SQLite would fall back to reading only
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript(f"""
            PRAGMA locking_mode = EXCLUSIVE;
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = FAST;
            PRAGMA cell_size_check = ON;
            PRAGMA journal_size_limit = {8 * MIB};
        """)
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

    async def read(self, namespace: str, after: int) -> list[JournalEntry]:
        return await self._run(partial(self._read, namespace, after))

    async def append(self, rows: Sequence[JournalEntry]) -> Collection[str]:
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
        except (sqlite3.Error, UnicodeError, Damaged) as error:
            if _is_damage(error):
                raise StartupError(f"{path} is damaged: {error}. {self.remedy()}") from None
            raise _unwritable(self._folder, str(error)) from None

    async def _run(self, job: Callable[[], T]) -> T:
        try:
            return await self._worker.run(job)
        except (sqlite3.Error, UnicodeError, OSError) as error:
            raise (Damaged if _is_damage(error) else StoreError)(str(error)) from None

    def _namespaces(self) -> list[str]:
        # A damaged index hides rows without any error.
        if self._connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise Damaged("its pages fail SQLite's integrity check")
        names = [""]
        following = "SELECT min(namespace) FROM journal WHERE namespace > ?"
        while name := self._connection.execute(following, names[-1:]).fetchall()[0][0]:
            names.append(name)
        return names[1:]

    def _read(self, namespace: str, after: int) -> list[JournalEntry]:
        query = """
            SELECT position, checksum, CAST(data AS BLOB) FROM journal
            WHERE namespace = ? AND position > ? ORDER BY position LIMIT ?
        """
        rows: list[JournalEntry] = []
        size = 0
        # Closed at once, because a half-read cursor blocks checkpoints.
        with closing(self._connection.execute(query, (namespace, after, _STEP_ROWS))) as cursor:
            for position, expected, data in cursor:
                rows.append(JournalEntry(namespace, position, data or b""))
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
    if code := getattr(error, "sqlite_errorcode", 0):
        return code & 0xFF in _DAMAGE_CODES
    # Python's own errors, for stored text that is not UTF-8.
    return isinstance(error, Damaged | UnicodeError | sqlite3.OperationalError)


def _unwritable(folder: Path, cause: str | None) -> StartupError:
    return StartupError(
        f"--data {folder} cannot be written: {cause}. Let user {os.getuid()} write there, "
        "or give another folder"
    )
