"""Turns journal entries into the changes that bring the tables up to date with them.

It reads backwards, so the first record that it meets for an id is the one that counts. What was set
and ended within the entries never reaches the tables. Folding entries a second time does no harm.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any
from zlib import crc32

from msgspec import DecodeError

from timerd.common.columns import spread
from timerd.common.table import Table
from timerd.common.units import KIB, MIB, NEVER
from timerd.model import records
from timerd.model.callback import Callback, Secret
from timerd.model.dead_letter import DeadLetter
from timerd.model.history import HistoryRecord
from timerd.model.lasting_reply import LastingReply
from timerd.model.options import TimerOptions
from timerd.model.owner import FinishedSeries, Owner
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.tables import kind_of, load_us
from timerd.model.timer import Timer
from timerd.store.base import Damaged, JournalEntry
from timerd.store.changes import Change, Rows
from timerd.store.tables import rows
from timerd.store.tables.rows import TimerContent, TimerState, encode

PIECE_ROWS = 512
_PIECE_BYTES = 2 * MIB
# New timers are stored in sorted runs of this many. Those that fall due together are then read and
# deleted by the page, and not one from each page.
_RUN_ROWS = 8192
_DEADLINE = itemgetter(Change.PUT_TIMERS.columns.index("deadline_us"))
_REPLIES_BYTES = 32 * KIB
_NO_OPTIONS = TimerOptions("")


def fold(entries: Sequence[JournalEntry], now_us: int) -> Iterator[Rows | None]:
    """Folds consecutive entries of one namespace. Each item is a slice of the work."""
    return _Fold(entries[-1].namespace, now_us).run(entries)


class _Fold:
    """The state of one `fold`."""

    def __init__(self, namespace: str, now_us: int) -> None:
        self._namespace = namespace
        self._now_us = now_us
        self._rows: defaultdict[Change, list[tuple[Any, ...]]] = defaultdict(list)
        self._work = self._size_bytes = 0  # since the last slice
        # True once an id is settled. Until then, its last update, which awaits an earlier put.
        self._timers: Table[TimerState | bool] = Table()
        self._letters: Table[bool] = Table()
        self._keys: Table[bool] = Table()
        self._request_ids: Table[bool] = Table()
        self._replies: list[records.CachedReply] = []
        self._replies_bytes = 0
        self._block: list[HistoryRecord] = []  # newest first
        self._seq = self._history_count = 0
        self._latest_us = -NEVER

    def run(self, entries: Sequence[JournalEntry]) -> Iterator[Rows | None]:
        for entry in reversed(entries):
            try:
                decoded = records.decode_entry(entry.data)
            except DecodeError:
                raise Damaged(f"row {entry.position} cannot be decoded") from None
            for record in reversed(decoded):
                for _ in self._fold(record):
                    yield from self._end_slice()
        for values in self._timers.slices(4 * PIECE_ROWS):
            for state in values:
                if isinstance(state, TimerState):
                    self._add(Change.UPDATE_TIMERS, state.id, *self._place(state))
                    yield from self._end_slice()
            yield None
        self._end_replies()
        self._end_block()
        numbers = entries[-1].position, self._seq, self._history_count, self._latest_us
        self._add(Change.PUT_NAMESPACES, *numbers)
        for change in Change:
            yield from self._pieces(change)
        for table in (self._timers, self._letters, self._keys, self._request_ids):
            yield from table.clear() if table.mask else ()

    def _end_slice(self) -> Iterator[Rows | None]:
        if self._size_bytes >= _PIECE_BYTES:
            full = list(self._rows)
        elif self._work >= PIECE_ROWS:
            full = [
                change
                for change, some in self._rows.items()
                if len(some) >= (_RUN_ROWS if change is Change.PUT_TIMERS else PIECE_ROWS)
            ]
        else:
            return
        self._work = 0
        if self._size_bytes >= _PIECE_BYTES or Change.PUT_TIMERS in full:
            self._size_bytes = 0
        for change in full:
            yield from self._pieces(change)
        if not full:
            yield None

    def _pieces(self, change: Change) -> Iterator[Rows]:
        some = self._rows.pop(change, [])
        if change is Change.PUT_TIMERS:
            some.sort(key=_DEADLINE)
        for start in range(0, len(some), 2 * PIECE_ROWS):
            yield Rows(change, some[start : start + 2 * PIECE_ROWS])

    def _add(self, change: Change, *values: object) -> None:
        self._rows[change].append((self._namespace, *values))
        self._work += 1

    def _add_with_data(self, change: Change, *values: object, data: bytes) -> None:
        self._add(change, *values, data, crc32(data))
        self._size_bytes += len(data)

    def _fold(self, record: records.Record) -> Iterator[None]:
        """Yields wherever a slice may end."""
        self._work += 1
        match record:
            case records.PutTimers():
                yield from self._put(record)
            case records.UpdateTimers():
                for states in self._states(record):
                    for state in states:
                        if not self._timers.get(state.id):
                            self._timers.put(state.id, state)
                    yield
            case records.DeleteTimers():
                for start in range(0, len(record.ids), PIECE_ROWS):
                    self._delete(record.ids[start : start + PIECE_ROWS])
                    yield
            case HistoryRecord():
                yield from self._history(record)
            case DeadLetter() if _is_first(self._letters, record.run.event_id):
                run, queue = record.run, record.options.queue
                names = run.event_id, record.public_id, queue, record.series
                numbers = int(record.keeps_all), run.deadline_us, -record.died_us
                values = *names, *numbers, rows.terms_column(record.options)
                self._add_with_data(Change.PUT_LETTERS, *values, data=encode(record))
            case records.DeleteDeadLetter() if _is_first(self._letters, record.event_id):
                self._add(Change.DELETE_LETTERS, record.event_id)
            case records.CachedReply() if record.expires_us > self._now_us:
                self._replies.append(record)
                self._replies_bytes += len(record.request_id) + len(record.reply)
                if self._replies_bytes > _REPLIES_BYTES:
                    self._end_replies()
            case LastingReply() if _is_first(self._request_ids, record.request_id):
                self._seq = max(self._seq, record.seq)
                columns = record.request_id, record.expires_us, record.seq
                self._add_with_data(Change.PUT_REPLIES, *columns, data=encode(record))
            case Callback():
                expires_us = NEVER if record.registered or record.paused else -NEVER
                self._keep(f"callback {record.name}", expires_us, [record])
            case Secret():
                self._keep("secret", NEVER if record.current else -NEVER, [record])
            case Owner():
                expires_us = -NEVER if record.version is None else NEVER
                self._keep(f"owner {record.name}", expires_us, [record])
            case FinishedSeries():
                key = f"owner {record.options.owner} {record.id}"
                self._keep(key, NEVER if record.series else -NEVER, [record])
            case records.Erasure():
                self._seq = max(self._seq, record.seq)
                self._keep(f"erasure {record.seq}", -NEVER if record.done else NEVER, [record])
            case records.Header():
                self._seq = max(self._seq, record.seq)
                self._keep("header", NEVER, [record])
        yield

    def _states(self, record: records.UpdateTimers) -> Iterator[list[TimerState]]:
        """Its rows, last first, in slices."""
        self._seq = max(self._seq, *record.seqs)
        columns = record.ids, record.dues_us, record.seqs, record.scheduled_us
        states = list(map(TimerState, *columns, record.progress or repeat(None)))[::-1]
        for start in range(0, len(states), PIECE_ROWS):
            self._work += min(PIECE_ROWS, len(states) - start)
            yield states[start : start + PIECE_ROWS]

    def _put(self, record: records.PutTimers) -> Iterator[None]:
        namespace, timers = self._namespace, self._timers
        kinds = [(it, encode(it), rows.terms_column(it)) for it in record.options]
        kinds = spread(kinds, record.options_indexes, len(record.payloads))
        contents = zip(reversed(kinds), reversed(record.payloads), strict=True)
        for states in self._states(record.columns):
            timers.reserve(len(states))
            shards, mask, add = timers.shards, timers.mask, self._rows[Change.PUT_TIMERS].append
            for state, ((options, encoded, terms), payload) in zip(states, contents, strict=False):
                shard = shards[hash(state.id) & mask]
                later, shard[state.id] = shard.get(state.id), True
                if later is True:
                    continue
                # One of the other kind was replaced in an entry that a salvage could not save.
                place = self._place(
                    later if later and records.fits(options, later.progress) else state
                )
                content = encode(TimerContent(encoded, payload))
                self._size_bytes += len(content)
                add((namespace, state.id, *place, options.queue, terms, content, crc32(content)))
            yield

    def _delete(self, ids: list[str]) -> None:
        namespace, timers = self._namespace, self._timers
        timers.reserve(len(ids))
        shards, mask, add = timers.shards, timers.mask, self._rows[Change.DELETE_TIMERS].append
        for timer_id in ids:
            shard = shards[hash(timer_id) & mask]
            if shard.get(timer_id) is not True:
                shard[timer_id] = True
                add((namespace, timer_id))
        self._work += len(ids)

    def _place(self, state: TimerState) -> tuple[int, int, int, int, str, str, int, bytes, int]:
        """The columns from `kind` to `state_checksum`."""
        kind, deadline_us, alias, key, blocked_us = 0, state.due_us, "", "", 0
        if state.progress:
            timer = Timer.new(state.id, b"", _NO_OPTIONS, state.due_us, 0, 0)
            timer.set_progress(state.progress)
            deadline_us, state.due_us = timer.deadline_us, load_us(timer)
            kind = kind_of(timer, state.due_us)
            alias = timer.public_id if timer.public_id != timer.id else ""
            key, blocked_us = state.progress.key, timer.blocked_us or 0
            self._note_clock(state.progress, state.scheduled_us)
            self._work += 3
        data = encode(state)
        return kind, deadline_us, state.due_us, state.seq, alias, key, blocked_us, data, crc32(data)

    def _note_clock(self, progress: Run | Series, scheduled_us: int) -> None:
        if isinstance(progress, Series):
            latest_us = NEVER if progress.rewinds else max(progress.last_us, scheduled_us)
            self._latest_us = max(self._latest_us, latest_us)

    def _keep(self, key: str, expires_us: int, kept: Sequence[records.Record]) -> None:
        if _is_first(self._keys, key):
            self._add_with_data(Change.PUT_RECORDS, key, expires_us, data=encode(kept))

    def _end_replies(self) -> None:
        if replies := self._replies[::-1]:
            key = f"replies {replies[0].at_us} {replies[0].request_id}"
            self._keep(key, max(reply.expires_us for reply in replies), replies)
            self._replies, self._replies_bytes = [], 0

    def _history(self, record: HistoryRecord) -> Iterator[None]:
        end = record.number + len(record.events)
        self._history_count = max(self._history_count, end)
        if self._block and self._block[-1].number != end:
            self._end_block()  # a salvage has lost those in between
        while end > record.number:
            start = max(record.number, (end - 1) // rows.BLOCK_ENTRIES * rows.BLOCK_ENTRIES)
            events = record.events[start - record.number : end - record.number]
            self._block.append(HistoryRecord(start, record.report, events))
            if start % rows.BLOCK_ENTRIES == 0:
                self._end_block()
                yield
            end = start

    def _end_block(self) -> None:
        if not (block := self._block[::-1]):
            return
        self._block.clear()
        namespace, number = self._namespace, block[0].number
        entries = sum([len(record.events) for record in block])
        times_us = [record.report.at_us for record in block]
        numbers = number, entries, min(times_us), max(times_us)
        self._add_with_data(Change.PUT_HISTORY, *numbers, data=encode(block))
        terms, segment = rows.history_terms(block), number // rows.SEGMENT_ENTRIES
        self._rows[Change.PUT_TERMS] += [(namespace, segment, term, number) for term in terms]
        self._work += len(terms) // 2


def _is_first(seen: Table[bool], key: str) -> bool:
    if first := not seen.get(key):
        seen.put(key, True)
    return first
