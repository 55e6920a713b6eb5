"""Looks for damage in the tables that no read would notice, such as a changed key in an index.

A blob has a checksum, and every other value is stored twice: in its row, and in an index.
"""

import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from random import random
from typing import Any

from timerd.common.units import KIB, MIB
from timerd.model.tables import Kind
from timerd.store.base import Blobs, Damaged, JournalEntry
from timerd.store.changes import BY_TERM, Change
from timerd.store.sqlite import files
from timerd.store.tables import rows
from timerd.store.tables.fold import fold

SMALL_BYTES = 8 * MIB  # up to this size, all of the file is checked at start-up
_STEP_ROWS, _STEP_BYTES = 512, 256 * KIB

_TERMS = "json_each(nullif(t.terms, ''))"
_INDEX_TABLES = {
    "ids": ("namespace, id", "1"),
    "deadlines": ("namespace, deadline_us, seq", "kind = 0"),
    "queued": ("namespace, queue, deadline_us, seq", "kind = 0"),
}
# The table, key and condition of each index that is a table of its own.
_KEYS = {name: ("timerd_timers", *shape) for name, shape in _INDEX_TABLES.items()} | {
    f"{view}_index": (
        table,
        f"namespace, term, {order}, row",
        f"i.term IN (SELECT value FROM {_TERMS})",
    )
    for view, (table, order) in BY_TERM.items()
}
_DATA = {"data": "checksum"}
_BLOBS = {
    "timerd_timers": {"state": "state_checksum", "content": "content_checksum"},
    "timerd_letters": _DATA,
    "timerd_records": _DATA,
    "timerd_replies": _DATA,
    "timerd_history": _DATA,
}
# A queue is loaded from its first key on, so a wrong one would hide all the timers before it.
_WRONG_FIRST_KEY = f"""
    SELECT 1 FROM timerd_counts AS c WHERE kind <> {Kind.DEAD_LETTER:d} AND CASE kind WHEN 0 THEN (
        SELECT kind = 0 FROM timerd_timers_by_queue AS t
        WHERE t.namespace = c.namespace AND t.queue = c.queue ORDER BY deadline_us LIMIT 1
    ) ELSE (
        SELECT due_us = (SELECT due_us FROM timerd_timers WHERE row = t.row) FROM timerd_timers AS t
        WHERE t.namespace = c.namespace AND t.queue = c.queue AND t.kind <> 0
        ORDER BY due_us LIMIT 1
    ) END IS NOT 1
"""


def at_startup(connection: sqlite3.Connection) -> bool:
    """Checks what a namespace starts from, and the rest if there is little. Says if that is all."""
    if not files.is_sealed(connection):
        raise Damaged("its schema does not match its checksum")
    [(size,)] = connection.execute(
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    )
    if small := size <= SMALL_BYTES:
        files.check_integrity(connection)
        for _ in steps(connection):
            pass
    else:
        for table in ("timerd_namespaces", "timerd_counts", "timerd_records"):
            files.check_integrity(connection, table)
    if connection.execute(_WRONG_FIRST_KEY).fetchall():
        raise Damaged("the first key of a queue does not match its timer")
    return bool(small)


def steps(connection: sqlite3.Connection) -> Iterator[bool]:
    """Checks every row and key. Each step is a short transaction, so writes can come between."""
    walks: list[tuple[Callable[[Any], Any], Any]] = []
    for table in _BLOBS:
        # From a random row on, or a daemon that is often restarted would never get to the last.
        ends = f"SELECT (SELECT min(rowid) FROM {table}), (SELECT max(rowid) FROM {table})"
        [(first, last)] = connection.execute(ends)
        if first is not None:
            middle = first + int(random() * (last - first))
            check = partial(_check_rows, connection, table, _soundness(connection, table))
            walks += [(partial(check, last), middle), (partial(check, middle), first - 1)]
    walks += [(partial(_check_keys, connection, table), ()) for table in _KEYS]
    for step, after in walks:
        while after is not None:
            with connection:
                connection.execute("BEGIN")
                before, after = after, step(after)
            if after is not None and after <= before:
                raise Damaged("the keys of a table are out of order")
            yield True


def _soundness(connection: sqlite3.Connection, table: str) -> str:
    """The condition that row `t` is in each index that it belongs in."""
    indexes = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = ?"
    places = []
    for name, sql in connection.execute(indexes, [table]).fetchall():
        columns = [column for _, _, column in connection.execute(f"PRAGMA index_info({name})")]
        applies = (sql or "").partition("WHERE")[2] or "1"
        same = _same(", ".join([*columns, "rowid"]))
        places.append((applies, f"{table} AS i INDEXED BY {name} WHERE {same} AND {applies}"))
    conditions = []
    if table == "timerd_timers":
        conditions.append("(kind <> 0 OR due_us = deadline_us)")
        for name, (key, applies) in _INDEX_TABLES.items():
            places.append((applies, f"{name} AS i WHERE {_same(f'{key}, row')}"))
    for view, (source, order) in BY_TERM.items():
        if source == table:
            same = _same(f"namespace, {order}, row")
            indexed = f"SELECT 1 FROM {view}_index AS i WHERE {same} AND term = value"
            conditions.append(f"NOT EXISTS (SELECT 1 FROM {_TERMS} WHERE NOT EXISTS ({indexed}))")
    conditions += [f"(NOT ({when}) OR EXISTS (SELECT 1 FROM {place}))" for when, place in places]
    return " AND ".join(conditions)


def _same(columns: str) -> str:
    return " AND ".join(f"i.{column} = t.{column}" for column in columns.split(", "))


def _check_rows(
    connection: sqlite3.Connection, table: str, soundness: str, through: int, after: int
) -> int | None:
    """Checks some rows after this one, and returns the last."""
    span = f"FROM {table} AS t NOT INDEXED WHERE rowid > ? AND rowid <= ?"
    size = " + ".join(f"length({column})" for column in _BLOBS[table])
    sizes = f"SELECT rowid AS number, {size} AS size {span} ORDER BY rowid LIMIT {_STEP_ROWS}"
    step_end = f"""
        SELECT max(number) FROM (
            SELECT number, total(size) OVER (ORDER BY number) - coalesce(size, 0) AS before
            FROM ({sizes})
        ) WHERE before < {_STEP_BYTES}
    """
    [(last,)] = connection.execute(step_end, (after, through))
    if last is None:
        return None
    unsound = f"SELECT 1 {span} AND ({soundness}) IS NOT 1 LIMIT 1"
    if connection.execute(unsound, (after, last)).fetchall():
        raise Damaged(f"a row of {table} does not match its indexes")
    for column, checksum in _BLOBS[table].items():
        gather = f"SELECT count(*), group_concat(hex({column}), ''), sum({checksum}) {span}"
        [(count, data, total)] = connection.execute(gather, (after, last))
        blobs = rows.decode_entries(Blobs(count, bytes.fromhex(data or ""), total))
    if table == "timerd_history":
        names = connection.execute(f"SELECT namespace {span}", (after, last)).fetchall()
        for (name,), block in zip(names, blobs, strict=True):
            _check_terms(connection, JournalEntry(name, 0, block))
    return int(last)


def _check_terms(connection: sqlite3.Connection, block: JournalEntry) -> None:
    for piece in fold([block], 0):
        if piece and piece.change is Change.PUT_TERMS:
            query = f"""
                SELECT count(*) FROM (VALUES {",".join(["(?,?,?,?)"] * len(piece.rows))})
                CROSS JOIN timerd_history_terms
                ON (namespace, segment, term, number) = (column1, column2, column3, column4)
            """
            [(found,)] = connection.execute(query, list(chain.from_iterable(piece.rows)))
            if found != len(piece.rows):
                raise Damaged("a block of the history does not match its index")


def _check_keys(
    connection: sqlite3.Connection, table: str, after: tuple[Any, ...]
) -> tuple[Any, ...] | None:
    """Checks that some keys after this one each lead to their row, and returns the last."""
    source, key, applies = _KEYS[table]
    where = f"WHERE ({key}) > ({','.join('?' * len(after))})" if after else ""
    page = f"SELECT * FROM {table} {where} ORDER BY {key} LIMIT {_STEP_ROWS}"
    same = _same(f"{key.replace(' term,', '')}, row")
    row = f"SELECT 1 FROM {source} AS t WHERE {same} AND {applies}"
    stray = f"SELECT 1 FROM ({page}) AS i WHERE NOT EXISTS ({row}) LIMIT 1"
    if connection.execute(stray, after).fetchall():
        raise Damaged(f"a key in {table} does not match its row")
    last = f"SELECT {key} FROM {table} {where} ORDER BY {key} LIMIT 1 OFFSET {_STEP_ROWS - 1}"
    return next(iter(connection.execute(last, after).fetchall()), None)
