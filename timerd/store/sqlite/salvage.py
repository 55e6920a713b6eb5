"""--salvage: builds a new store from all that is readable in a damaged one.

Each row of the tables is turned back into a journal entry. These, and then the journal's tail, are
checkpointed into new tables, which makes the indexes and counts anew.
"""

import json
import os
import shutil
import sqlite3
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from zlib import crc32

from msgspec import DecodeError, Raw

from timerd.common.errors import StartupError
from timerd.common.units import MIB
from timerd.model.records import PutTimers, decode_entry
from timerd.model.tables import Kind
from timerd.store.base import Blobs, Damaged, JournalEntry
from timerd.store.sqlite import files, last_commit, remains, schema, store, tables, wal
from timerd.store.tables import rows
from timerd.store.tables.fold import fold

_STEP_BYTES = 8 * MIB
_ENTRY_BYTES = 500  # of memory, beside its data


class Salvaged(NamedTuple):
    """The report of a salvage."""

    kept: int  # rows of the tables, and commits in the journal
    lost: dict[str, int]  # by kind
    uncounted: list[str]  # the kinds of which more may be lost
    original: Path  # the folder with the damaged files, and a list of what is lost


class _Table(NamedTuple):
    """A table that a salvage copies."""

    kind: str
    name: str
    key: str
    blobs: dict[str, str]  # each with its checksum
    index_table: str  # on the namespace and the key, if that is no plain index
    to_entry: Callable[..., bytes]


def _timer_entry(state: bytes, content: bytes) -> bytes:
    timers = rows.decode_timers(Blobs(1, state + content, crc32(state) + crc32(content)))
    return rows.encode([PutTimers.of(timers)])


def _record_entry(record: bytes) -> bytes:
    return rows.encode([Raw(record)])


_DATA = {"data": "checksum"}
_TIMER = {"state": "state_checksum", "content": "content_checksum"}
_TABLES = (
    _Table("timers", "timerd_timers", "id", _TIMER, "ids", _timer_entry),
    _Table("dead_letters", "timerd_letters", "event_id", _DATA, "", _record_entry),
    _Table("request_ids", "timerd_replies", "request_id", _DATA, "", _record_entry),
    _Table("records", "timerd_records", "key", _DATA, "", bytes),
    _Table("history_blocks", "timerd_history", "number", _DATA, "", bytes),
)


def salvage(folder: Path) -> Salvaged:
    """Replaces the store, and moves its files to a new folder as they are.

    Nothing is changed until the new files are complete, and from then on any start finishes it.
    """
    lock = files.lock(folder)
    try:
        files.finish_salvage(folder)
        paths = [folder / name for name in files.NAMES if (folder / name).exists()]
        if not paths:
            raise StartupError(f"--salvage found no store in {folder}: check --data")
        for path in paths:
            with suppress(Damaged):
                files.check_header(path)  # the rows of a newer format would all seem lost
        draft = folder / "salvage.tmp"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(0o700)
        try:
            with ExitStack() as stack:
                work = _Salvage(folder, draft, stack)
                work.run(last_commit.read(lock))
            if work.uncounted and not work.kept:
                raise Damaged("nothing in it can be read")
            for path in (*draft.iterdir(), draft):
                files.fsync(path)
            original = Path(tempfile.mkdtemp(prefix=files.SET_ASIDE, dir=folder))
            draft.rename(original / files.SALVAGED)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        files.finish_salvage(folder)
    except (sqlite3.Error, OSError, Damaged) as error:
        advice = "Make room for two more copies of the store, or check the disk"
        if files.is_damage(error):
            advice = "Put back a backup, or move the folder away to start empty"
        raise StartupError(f"--salvage failed in {folder}: {error}. {advice}") from None
    finally:
        os.close(lock)
    return Salvaged(work.kept, dict(+work.lost), sorted(work.uncounted), original)


class _Salvage:
    """Makes the new files in the folder `draft`."""

    def __init__(self, folder: Path, draft: Path, stack: ExitStack) -> None:
        self.kept = 0
        self.lost: Counter[str] = Counter()
        self.uncounted: set[str] = set()
        self._folder, self._draft = folder, draft
        self._scratch = scratch = draft / "scratch"
        scratch.mkdir()
        stack.callback(shutil.rmtree, scratch)
        for place in (draft, scratch):
            files.create(place / files.JOURNAL_FILE, store.JOURNAL)
            files.create(place / files.TABLES_FILE, schema.TABLES, sealed=True)
        files.create(scratch / "entries.db", store.JOURNAL)
        self._entries = stack.enter_context(closing(sqlite3.connect(scratch / "entries.db")))
        settings = f"PRAGMA temp_store = MEMORY; {schema.SCRATCH}"
        self._new = stack.enter_context(closing(files.connect(draft / files.TABLES_FILE, settings)))
        (draft / files.LOST_FILE).touch(0o600)
        self._list: TextIO = stack.enter_context((draft / files.LOST_FILE).open("w"))
        self._step: defaultdict[str, list[JournalEntry]] = defaultdict(list)
        self._step_bytes = 0
        self._reached: dict[str, int] = {}  # the highest position that is known of each namespace

    def run(self, noted: dict[str, int]) -> None:
        unreadable = self._gather_entries()
        spans = store.spans(self._entries)
        with ExitStack() as stack:
            old = stack.enter_context(self._opened(files.TABLES_FILE, None))
            positions = _positions(old)
            if any(span.trimmed > positions.get(name, 0) for name, span in spans.items()):
                stack.close()  # the checkpoints that it lacks may be in its WAL, after a bad frame
                old = stack.enter_context(self._opened(files.TABLES_FILE, True))
                positions = _positions(old)
            for name in {*spans, *positions, *noted}:
                last = spans[name].last if name in spans else 0
                self._reached[name] = max(last, positions.get(name, 0), noted.get(name, 0))
                if name in positions and last < positions[name]:
                    self.uncounted.add("commits")
            # Format 1 has no tables.
            if (self._folder / files.TABLES_FILE).exists() or any(
                s.trimmed for s in spans.values()
            ):
                for table in _TABLES:
                    self._copy_table(old, table)
        for name, span in spans.items():
            if name not in positions:
                # Format 1 may begin anywhere. If only the position is lost, the rows are there.
                copied = "SELECT 1 FROM timerd_namespaces WHERE namespace = ?"
                if span.trimmed and self._new.execute(copied, [name]).fetchall():
                    positions[name] = span.trimmed
                elif not span.trimmed:
                    positions[name] = span.first - 1
        for name in self._reached:
            self._copy_tail(name, positions.get(name, 0))
        self.lost["commits"] = max(self.lost["commits"], unreadable)
        self._write_step()
        with closing(files.connect(self._draft / files.JOURNAL_FILE, "")) as journal:
            marks = [JournalEntry(name, last + 1, b"") for name, last in self._reached.items()]
            store.insert(journal, marks)

    def _opened(self, name: str, bad_frames_too: bool | None) -> Any:
        return remains.opened(self._folder / name, self._scratch / name, bad_frames_too)

    def _gather_entries(self) -> int:
        """Gathers the sound ones, reading the WAL in each way. Returns how many are not."""
        with wal.read(self._folder / files.JOURNAL_FILE) as frames:
            ways = [None] if frames.is_whole() else [None, False, True]
        sound = "SELECT 1 FROM journal WHERE namespace = ? AND position = ?"
        unreadable = 0

        def take(_: int, namespace: Any, position: Any, checksum: Any, data: Any) -> None:
            nonlocal unreadable
            entry = JournalEntry(_text(namespace), position, data or b"")
            if store.checksum(entry) == checksum and (not data or _decodes(data)):
                store.insert(self._entries, [entry])
            else:
                unreadable += not self._entries.execute(sound, entry[:2]).fetchall()

        columns = "CAST(namespace AS BLOB), 0 + position, 0 + checksum, CAST(data AS BLOB)"
        for way in ways:
            unreadable = 0
            with self._opened(files.JOURNAL_FILE, way) as old:
                complete = remains.scan(old, "journal", columns, take)
                [(held,)] = self._entries.execute("SELECT count(*) FROM journal")
                indexed = sum(
                    1
                    for _ in remains.find(old, "SELECT 1 FROM journal ORDER BY namespace, position")
                )
        if not complete:
            self.uncounted.add("commits")
        return max(unreadable, indexed - int(held))

    def _copy_table(self, old: sqlite3.Connection, table: _Table) -> None:
        index = table.index_table or table.name
        row = "row" if table.index_table else "rowid"
        lookup = f"SELECT {row} FROM {index} WHERE namespace = ? AND {table.key} = ?"
        unreadable = 0

        def take(rowid: int, namespace: Any, key: Any, *values: Any) -> None:
            nonlocal unreadable
            blobs, checksums = values[::2], values[1::2]
            claimed, key = _text(namespace), _key(table, key)

            def holds(name: str) -> bool:
                return (rowid,) in list(remains.find(old, lookup, name, key))

            # No checksum covers the namespace, so the index has the last word on it.
            name = claimed if holds(claimed) else next(filter(holds, self._reached), None)
            name = name or (claimed if claimed in self._reached else None)
            if name and all(b and crc32(b) == c for b, c in zip(blobs, checksums, strict=True)):
                self._reached.setdefault(name, 0)
                self._add(name, table.to_entry(*blobs))
            else:
                unreadable += 1

        pairs = [f"CAST({blob} AS BLOB), 0 + {checksum}" for blob, checksum in table.blobs.items()]
        names = f"CAST(namespace AS BLOB), CAST({table.key} AS BLOB)"
        complete = remains.scan(old, table.name, f"{names}, {', '.join(pairs)}", take)
        self._write_step()
        [(kept,)] = self._new.execute(f"SELECT count(*) FROM {table.name}")
        indexed = 0
        for namespace, key in remains.find(
            old, f"SELECT {names} FROM {index} ORDER BY namespace, {table.key}"
        ):
            indexed += 1
            name, key = _text(namespace), _key(table, key)
            if not self._new.execute(lookup, (name, key)).fetchall():
                self._name_lost(table.kind, name, key=key)
        counted = _counted(old, table)
        self.lost[table.kind] = max(unreadable, indexed - kept, (counted or 0) - kept)
        if not complete and counted is None:
            self.uncounted.add(table.kind)

    def _copy_tail(self, name: str, position: int) -> None:
        tail = """
            SELECT position, data FROM journal
            WHERE namespace = ? AND position > ? AND length(data) > 0 ORDER BY position
        """
        for found, data in self._entries.execute(tail, (name, position)):
            self._lose_commits(name, position + 1, found - 1)
            self._add(name, data)
            position = found
        self._lose_commits(name, position + 1, self._reached[name])
        self._step[name].append(JournalEntry(name, self._reached[name] + 1, rows.encode([])))

    def _lose_commits(self, name: str, first: int, last: int) -> None:
        if first <= last:
            self.lost["commits"] += last - first + 1
            self._name_lost("commits", name, first=first, last=last)

    def _name_lost(self, kind: str, namespace: str, **which: object) -> None:
        print(json.dumps({"kind": kind, "namespace": namespace, **which}), file=self._list)

    def _add(self, name: str, data: bytes) -> None:
        # Past every old position, so that no old file can pass for the partner of a new one.
        self._step[name].append(JournalEntry(name, self._reached[name] + 1, data))
        self.kept += 1
        self._step_bytes += len(data) + _ENTRY_BYTES
        if self._step_bytes > _STEP_BYTES:
            self._write_step()

    def _write_step(self) -> None:
        pieces = (piece for entries in self._step.values() for piece in fold(entries, 0) if piece)
        tables.write(self._new, pieces)
        self._step.clear()
        self._step_bytes = 0


def _positions(old: sqlite3.Connection) -> dict[str, int]:
    """Each is stored twice. If they differ the lower counts: folding again does no harm."""
    query = "SELECT CAST(namespace AS BLOB), CAST(position AS INT) FROM timerd_namespaces"
    own, copies = (
        {_text(name): position or 0 for name, position in remains.find(old, f"{query} {way}")}
        for way in ("ORDER BY namespace", "INDEXED BY namespaces_twice")
    )
    names = own.keys() & copies.keys() if len(own) == len(copies) else own.keys() | copies.keys()
    return {name: min(each[name] for each in (own, copies) if name in each) for name in names}


def _counted(old: sqlite3.Connection, table: _Table) -> int | None:
    """How many rows it had, if the counts say so and agree with their copy."""
    if not (sign := {"timers": "<>", "dead_letters": "="}.get(table.kind)):
        return None
    query = f"SELECT total(rows_held * (kind {sign} {Kind.DEAD_LETTER:d})) FROM timerd_counts"
    own, copy = (
        list(remains.find(old, f"{query} {way}"))
        for way in ("NOT INDEXED", "INDEXED BY counts_twice")
    )
    return int(own[0][0]) if own and own == copy else None


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode(errors="replace")


def _key(table: _Table, stored: bytes | None) -> str | int:
    text = _text(stored)
    return int(text) if table.key == "number" and text.isdecimal() and len(text) < 19 else text


def _decodes(data: bytes) -> bool:
    try:
        decode_entry(data)
    except DecodeError:
        return False
    return True
