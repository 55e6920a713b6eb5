"""Locks the data folder, and makes, checks and opens the SQLite files in it."""

import fcntl
import os
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path
from zlib import crc32

from timerd.common.errors import StartupError
from timerd.common.units import MIB
from timerd.model.records import FORMAT
from timerd.store.base import Damaged, check_format
from timerd.store.sqlite import wal

NAMES = JOURNAL_FILE, TABLES_FILE = "timerd.db", "tables.db"
# A salvage's folder begins with the first. The new files wait in it, in one named by the second.
SET_ASIDE, SALVAGED, LOST_FILE = "damaged-", "new", "lost.jsonl"
HEADER_BYTES = 100
_VALUES = 32_766  # in a statement: SQLite's default limit since 3.32
_APPLICATION_ID = int.from_bytes(b"tmrd")
# The statements are fixed, so a plain ERROR means that the schema is not as it was written.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">18xB41xI4xI28x")  # write version, user_version and application_id
_LAST_WRITE_VERSION = 2


def check_library() -> None:
    """Refuses a SQLite on which each checkpoint would fail, as if the store were damaged."""
    with closing(sqlite3.connect(":memory:")) as connection:
        most = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
    if most < _VALUES:
        raise StartupError(
            f"this Python's SQLite {sqlite3.sqlite_version} takes only {most} values in a "
            "statement: use one with SQLite 3.32 or later, or the container"
        )


def lock(folder: Path) -> int:
    """Creates and locks the data folder. Closing the returned descriptor unlocks it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder / "timerd.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise unwritable(folder, error.strerror) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        message = f"--data {folder} is in use by another timerd: stop it, or give another folder"
        raise StartupError(message) from None
    return descriptor


def create(path: Path, schema: str, *, sealed: bool = False, version: int = FORMAT) -> None:
    """Builds a database in a temporary file, which replaces `path` only once it is complete.

    So no crash leaves an empty file there, and one that is found is damage. A `sealed` one holds
    a checksum of its schema.
    """
    draft = path.with_name("draft.db")
    for leftover in path.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    draft.touch(0o600)  # SQLite gives its WAL the same mode
    with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        connection.executescript(f"""
            PRAGMA page_size = {wal.PAGE_BYTES};
            PRAGMA auto_vacuum = INCREMENTAL;
            BEGIN;
            {schema}
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {version};
        """)
        if sealed:
            connection.execute("CREATE TABLE seal (checksum INT)")
            connection.execute("INSERT INTO seal VALUES (?)", [_schema_checksum(connection)])
        connection.execute("COMMIT")
    draft.replace(path)
    fsync(path.parent)
    with suppress(PermissionError):  # then timerd did not make the folder
        fsync(path.parent.parent)


def finish_salvage(folder: Path) -> None:
    """Moves the old files out and the new ones in. It can be cut short, and done again."""
    for new in folder.glob(f"{SET_ASIDE}*/{SALVAGED}"):
        aside = new.parent
        fsync(aside)
        fsync(folder)
        for name in NAMES:
            if (new / name).exists():
                for old in list(folder.glob(f"{name}*")):
                    old.rename(aside / old.name)
                fsync(aside)
                fsync(folder)
                (new / name).rename(folder / name)
                fsync(folder)
        with suppress(FileNotFoundError):
            (new / LOST_FILE).rename(aside / LOST_FILE)
        new.rmdir()
        fsync(aside)


def size_bytes(folder: Path) -> int:
    """Of both databases and their WALs."""
    total = 0
    for name in NAMES:
        for path in (folder / name, wal.path_of(folder / name)):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
    return total


def fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_header(path: Path) -> int:
    """Returns the format. Refuses a file that is not timerd's, or of a format that is not known.

    It avoids SQLite, which would checkpoint the WAL into a file that it only opened. A change of
    format must therefore be checkpointed before any entry is written in it.
    """
    with path.open("r+b") as file:  # SQLite would fall back to reading only
        header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise Damaged("it does not start as a database does")
    write_version, version, application = _HEADER.unpack(header)
    # One changed byte in the id is damage, and so is a version that makes SQLite only read.
    wrong_bytes = sum(map(bool, (application ^ _APPLICATION_ID).to_bytes(4)))
    if wrong_bytes > 1:
        raise StartupError(f"{path} is not a timerd store: give --data another folder")
    if wrong_bytes or write_version > _LAST_WRITE_VERSION:
        raise Damaged("its header has changed")
    check_format(str(path), version)
    return int(version)


def connect(path: Path, settings: str) -> sqlite3.Connection:
    """Opens a file that has passed `check_header`."""
    connection = _open(path, "rw")
    try:
        connection.executescript(f"""
            {settings}
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = FAST;
            PRAGMA cell_size_check = ON;
            PRAGMA journal_size_limit = {8 * MIB};
        """)
    except BaseException:
        close_untouched(connection, path)
        raise
    return connection


def close_untouched(connection: sqlite3.Connection, path: Path) -> None:
    """Closes the last connection without the checkpoint that would end in deleting the WAL."""
    with closing(connection):
        if not (wal.path_of(path).exists() and wal.path_of(path).stat().st_size):
            return
        reader = _open(path, "ro")  # it is then the last, and cannot make one
        with suppress(sqlite3.Error):
            reader.execute("PRAGMA user_version").fetchall()
    reader.close()


def check_integrity(connection: sqlite3.Connection, table: str = "") -> None:
    """A damaged index hides rows without any error."""
    if connection.execute(f"PRAGMA integrity_check({table or 1})").fetchall() != [("ok",)]:
        raise Damaged("its pages fail SQLite's integrity check")


def is_sealed(connection: sqlite3.Connection) -> bool:
    """Whether the schema is as it was made. A changed view or index may still be valid SQL."""
    found = connection.execute("SELECT checksum FROM seal").fetchall()
    return found == [(_schema_checksum(connection),)]


def is_damage(error: Exception) -> bool:
    if code := getattr(error, "sqlite_errorcode", 0):
        return code & 0xFF in _DAMAGE_CODES
    # Python's own errors, for stored text that is not UTF-8.
    return isinstance(error, Damaged | UnicodeError | sqlite3.OperationalError)


def _open(path: Path, mode: str) -> sqlite3.Connection:
    # This VFS keeps the WAL's index in memory and not in a file, so a full disk can be opened.
    uri = f"{path.absolute().as_uri()}?vfs=unix-excl&mode={mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def _schema_checksum(connection: sqlite3.Connection) -> int:
    return crc32(repr(connection.execute("SELECT * FROM sqlite_master").fetchall()).encode())


def unwritable(folder: Path, cause: str | None) -> StartupError:
    return StartupError(
        f"--data {folder} cannot be written: {cause}. Let user {os.getuid()} write there, "
        "or give another folder"
    )
