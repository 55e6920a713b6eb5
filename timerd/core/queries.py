"""Finding timers and dead letters by a pass in slices, so that scheduling pays for no index.

Each search is a generator that yields between slices and returns its result.
"""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator
from heapq import merge, nsmallest
from itertools import islice
from typing import Any, TypeVar

from msgspec import Struct

from timerd.common.limits import EARLIEST_US
from timerd.common.units import NEVER
from timerd.core.journal.records import DeadLetter
from timerd.core.table import Table
from timerd.model.history import History, Note
from timerd.model.timer import State, Timer

T = TypeVar("T")
Search = Generator[None, None, T]
Cursor = tuple[int, str]  # a shard or a deadline, then the last key that was shown
START: Cursor = (-NEVER, "")

_SLICE = 4096


class TimerFilter(Struct, frozen=True):
    callback: str = ""
    id_prefix: str = ""
    state: State | None = None
    from_us: int = EARLIEST_US
    before_us: int = NEVER
    now_us: int = 0

    def select(self, timers: list[Timer]) -> list[Timer]:
        if prefix := self.id_prefix:
            timers = [t for t in timers if (t.public_id if t.progress else t.id).startswith(prefix)]
        if callback := self.callback:
            timers = [timer for timer in timers if timer.options.queue == callback]
        if self.from_us > EARLIEST_US or self.before_us < NEVER:
            timers = [t for t in timers if self.from_us <= t.deadline_us < self.before_us]
        if self.state:
            timers = [timer for timer in timers if timer.state(self.now_us) is self.state]
        return timers


class LetterFilter(Struct, frozen=True):
    event_ids: frozenset[str] = frozenset()
    timer_id: str = ""
    callback: str = ""
    id_prefix: str = ""

    def select(self, letters: list[DeadLetter]) -> list[DeadLetter]:
        return [
            letter
            for letter in letters
            if (not self.event_ids or letter.run.event_id in self.event_ids)
            and (not self.callback or letter.options.queue == self.callback)
            and (not self.timer_id or letter.public_id == self.timer_id)
            and letter.public_id.startswith(self.id_prefix)
        ]


def page(
    table: Table[T],
    select: Callable[[list[T]], list[T]],
    key: Callable[[T], str],
    cursor: Cursor,
    size: int,
) -> Search[list[tuple[Cursor, T]]]:
    """The next `size` matches, each with the cursor that follows it."""
    found: list[tuple[Cursor, T]] = []
    seen = 0
    numbers = sorted(table.shards)
    for number in numbers[bisect_right(numbers, cursor[0] - 1) :]:
        shard = table.shards[number]
        after = cursor[1] if number == cursor[0] else ""
        keys = sorted(name for name in map(key, select(list(shard.values()))) if name > after)
        found += [((number, name), shard[name]) for name in keys[: size - len(found)]]
        if len(found) == size:
            break
        seen += len(shard) + 4 * len(keys)
        if seen >= _SLICE:
            seen = 0
            yield
    return found


def soonest(
    table: Table[Timer], wanted: TimerFilter, cursor: Cursor, size: int
) -> Search[list[tuple[Cursor, Timer]]]:
    """Like `page`, in deadline order."""
    best: list[tuple[Cursor, Timer]] = []
    worst: Cursor = (NEVER, "")
    seen = 0
    for shard in list(table.shards.values()):
        from_us, to_us = max(cursor[0], wanted.from_us), min(worst[0], wanted.before_us)
        near = [
            t
            for t in shard.values()
            if from_us <= (t.due_us if t.progress is None else t.deadline_us) <= to_us
        ]
        keyed = [((timer.deadline_us, timer.id), timer) for timer in wanted.select(near)]
        best += [pair for pair in keyed if cursor < pair[0] < worst]
        if len(best) >= 2 * size:
            best = nsmallest(size, best, key=_cursor_of)
            worst = best[-1][0]
        seen += len(shard) + 4 * len(near)
        if seen >= _SLICE:
            seen = 0
            yield
    return nsmallest(size, best, key=_cursor_of)


def matches(
    table: Table[T], select: Callable[[list[T]], list[T]], size: int
) -> Generator[list[T], None, None]:
    """All matches, `size` or fewer at a time. Each list is current when it is yielded."""
    for shard in list(table.shards.values()):
        keys = list(shard)
        for start in range(0, len(keys), size):
            yield select([value for key in keys[start : start + size] if (value := shard.get(key))])


def matches_in_order(
    table: Table[T], select: Callable[[list[T]], list[T]], order: Callable[[T], Any], size: int
) -> Generator[list[T], None, None]:
    """All matches, sorted. The lists are empty while it sorts, and may be out of date after."""
    parts: list[list[T]] = [[]]
    for count, found in enumerate(matches(table, select, size), 1):
        parts[-1] += found
        if len(parts[-1]) >= _SLICE // 2:
            parts[-1].sort(key=order, reverse=True)
            parts.append([])
            yield []
        elif count % 16 == 0:
            yield []
    parts[-1].sort(key=order, reverse=True)
    ordered = merge(*map(_emptying, parts), key=order)
    while found := list(islice(ordered, size)):
        yield found


def letter_order(letter: DeadLetter) -> tuple[int, str]:
    """Deadline order. Event ids rise as timers are stored, which settles ties."""
    return letter.run.deadline_us, letter.run.event_id


def recent_notes(
    history: History, namespace: str, timer_id: str, queue: str, limit: int
) -> Search[list[Note]]:
    notes = list(history.notes)
    found: list[Note] = []
    for end in range(len(notes), 0, -_SLICE):
        found += [
            note
            for note in reversed(notes[max(0, end - _SLICE) : end])
            if (not timer_id or note.timer_id == timer_id)
            and (not queue or note.queue == queue)
            and note.report.namespace == namespace
        ]
        if len(found) >= limit:
            break
        yield
    return found[:limit]


def _emptying(items: list[T]) -> Iterator[T]:
    """From the end. A list that kept them would free them all in one step."""
    while items:
        yield items.pop()


def _cursor_of(pair: tuple[Cursor, Timer]) -> Cursor:
    return pair[0]
