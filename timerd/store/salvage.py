"""Makes a sound SQLite store from the rows of a damaged one that can still be read."""

import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from timerd.core.errors import StartupError
from timerd.core.records import decode_row
from timerd.store import sqlite
from timerd.store.base import Row


class Salvaged(NamedTuple):
    kept: int
    lost: int
    original: Path


def salvage(folder: Path) -> Salvaged:
    """The files as they were go into a new folder beside the store, before anything opens them."""
    lock = sqlite.lock(folder)
    path, rebuilt = folder / sqlite.FILE_NAME, folder / "salvaged.db"
    try:
        aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=folder))
        for file in folder.glob(f"{sqlite.FILE_NAME}*"):
            shutil.copy2(file, aside)
        for leftover in folder.glob(f"{rebuilt.name}*"):
            leftover.unlink()
        with closing(sqlite.connect(path)) as old, closing(sqlite.connect(rebuilt)) as new:
            positions: Counter[str] = Counter()
            lost = 0
            for row in _rows(old):
                if row is None:
                    lost += 1
                else:
                    positions[row.namespace] += 1
                    sqlite.insert(new, [row._replace(position=positions[row.namespace])])
        rebuilt.replace(path)
    except (sqlite3.Error, OSError) as error:
        message = f"--salvage failed on {path}: {error}. Try sqlite3's .recover on a copy"
        raise StartupError(message) from None
    finally:
        os.close(lock)
    return Salvaged(positions.total(), lost, aside)


def _rows(connection: sqlite3.Connection) -> Iterator[Row | None]:
    """Each row in the order written, or None for one that is lost."""
    query = "SELECT namespace, position, checksum, data FROM journal WHERE rowid = ?"
    for rowid in _rowids(connection):
        try:
            ((namespace, position, expected, data),) = connection.execute(query, (rowid,))
            row = Row(namespace, position, data)
            decode_row(data)
            yield row if sqlite.checksum(row) == expected else None
        except (sqlite3.DatabaseError, msgspec.DecodeError, TypeError, ValueError):
            yield None


def _rowids(connection: sqlite3.Connection) -> list[int]:
    """From both the table and its index, since damage to one leaves the other whole."""
    rowids: set[int] = set()
    for way in ("NOT INDEXED", "ORDER BY namespace, position"):
        try:
            for (rowid,) in connection.execute(f"SELECT rowid FROM journal {way}"):
                rowids.add(rowid)
        except sqlite3.DatabaseError:
            continue
    return sorted(rowids)
