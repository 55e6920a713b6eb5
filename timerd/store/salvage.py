"""Makes a sound SQLite store from the rows of a damaged one that can still be read."""

import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from timerd.common.errors import StartupError
from timerd.core.journal.records import decode_row
from timerd.store import sqlite
from timerd.store.base import Damaged, JournalEntry

_ORDERS = ("rowid", "rowid DESC", "namespace, position", "namespace DESC, position DESC")


class Salvaged(NamedTuple):
    kept: int
    lost: int
    original: Path


def salvage(folder: Path) -> Salvaged:
    """The files as they were go into a new folder beside the store, before anything opens them."""
    lock = sqlite.lock(folder)
    path = folder / sqlite.FILE_NAME
    try:
        with suppress(Damaged):
            sqlite.check_header(path)  # the rows of a newer format would all seem lost
        aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=folder))
        for file in folder.glob(f"{sqlite.FILE_NAME}*"):
            sqlite.sync(Path(shutil.copy2(file, aside)))
        sqlite.sync(aside)
        positions: Counter[str] = Counter()
        lost = 0
        with sqlite.building(path) as new, closing(sqlite3.connect(path)) as old:
            # Without this, SQLite reads nothing from a file that has lost its end.
            old.execute("PRAGMA writable_schema = ON")
            for row in _rows(old):
                if row is None:
                    lost += 1
                else:
                    positions[row.namespace] += 1
                    sqlite.insert(new, [row._replace(position=positions[row.namespace])])
    except FileNotFoundError:
        raise StartupError(f"--salvage found no store at {path}: check --data") from None
    except (sqlite3.Error, UnicodeError, OSError) as error:
        message = (
            f"--salvage failed on {path}: {error}. Put back a backup, try sqlite3's .recover on a "
            "copy, or move the file away to start empty"
        )
        raise StartupError(message) from None
    finally:
        os.close(lock)
    return Salvaged(positions.total(), lost, aside)


def _rows(connection: sqlite3.Connection) -> Iterator[JournalEntry | None]:
    """Each row in the order written, or None for one that is lost."""
    query = "SELECT namespace, position, checksum, data FROM journal WHERE rowid = ?"
    rowids, whole = _rowids(connection)
    for rowid in rowids:
        try:
            ((namespace, position, expected, data),) = connection.execute(query, (rowid,))
            row = JournalEntry(namespace, position, data)
            decode_row(data)
            yield row if sqlite.checksum(row) == expected else None
        except (sqlite3.DatabaseError, msgspec.DecodeError, TypeError, ValueError):
            yield None
    if not whole:
        yield None  # for those that cannot even be counted


def _rowids(connection: sqlite3.Connection) -> tuple[list[int], bool]:
    """From both ends of both the table and its index, as a scan stops at the first damage.

    Also says whether any scan reached its end.
    """
    rowids: set[int] = set()
    errors = []
    for order in _ORDERS:
        try:
            for (rowid,) in connection.execute(f"SELECT rowid FROM journal ORDER BY {order}"):
                if isinstance(rowid, int):
                    rowids.add(rowid)
        except sqlite3.DatabaseError as error:
            errors.append(error)
    whole = len(errors) < len(_ORDERS)
    if not (rowids or whole):
        raise errors[0]
    return sorted(rowids), whole
