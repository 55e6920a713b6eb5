"""Passes over all timers or dead letters, in slices. Scheduling then pays for no index."""

from collections.abc import Callable, Iterator
from heapq import merge, nsmallest
from itertools import islice
from operator import itemgetter
from typing import Any, Protocol, TypeVar

from timerd.common.slicing import Sliced
from timerd.common.units import NEVER
from timerd.model.filters import Cursor, TimerFilter
from timerd.model.timer import Timer

T = TypeVar("T")
Select = Callable[[list[T]], list[T]]

_SLICE = 4096


class Source(Protocol[T]):
    """A `Table` or the `TimerStore`."""

    def walk(self) -> Iterator[T]: ...

    def scan(self, from_shard: int) -> Iterator[tuple[int, list[T]]]: ...


def page(
    source: Source[T], select: Select[T], key: Callable[[T], str], cursor: Cursor, size: int
) -> Sliced[list[tuple[Cursor, T]]]:
    """The next `size` matches, each with the cursor that follows it."""
    found: list[tuple[Cursor, T]] = []
    work = 0
    for number, values in source.scan(cursor[0]):
        keyed = [((number, key(value)), value) for value in select(values)]
        found += sorted((pair for pair in keyed if pair[0] > cursor), key=itemgetter(0))
        if len(found) >= size:
            break
        if (work := work + len(values) + 4 * len(keyed)) >= _SLICE:
            work = 0
            yield
    return found[:size]


def soonest(
    source: Source[Timer], wanted: TimerFilter, cursor: Cursor, size: int
) -> Sliced[list[tuple[Cursor, Timer]]]:
    """Like `page`, in deadline order."""
    best: list[tuple[Cursor, Timer]] = []
    worst: Cursor = (NEVER, "")
    work = 0
    for _, timers in source.scan(0):
        from_us, to_us = max(cursor[0], wanted.from_us), min(worst[0], wanted.before_us)
        near = [
            t
            for t in timers
            if from_us <= (t.deadline_us if t.run or t.series else t.due_us) <= to_us
        ]
        keyed = [((timer.deadline_us, timer.id), timer) for timer in wanted.select(near)]
        best += [pair for pair in keyed if cursor < pair[0] < worst]
        if len(best) >= 2 * size:
            best = nsmallest(size, best, key=itemgetter(0))
            worst = best[-1][0]
        if (work := work + len(timers) + 4 * len(near)) >= _SLICE:
            work = 0
            yield
    return nsmallest(size, best, key=itemgetter(0))


def matches(source: Source[T], select: Select[T], size: int) -> Iterator[list[T]]:
    """All matches, `size` or fewer at a time. Each list is current when it is yielded."""
    values = source.walk()
    while some := list(islice(values, size)):
        yield select(some)


def matches_in_order(
    source: Source[T], select: Select[T], order: Callable[[T], Any], size: int
) -> Iterator[list[T]]:
    """All matches, sorted. The lists are empty while it sorts, and may be out of date after."""
    parts = []
    for found in matches(source, select, _SLICE // 2):
        parts.append(sorted(found, key=order, reverse=True))
        yield []
    ordered = merge(*map(_emptying, parts), key=order)
    while found := list(islice(ordered, size)):
        yield found


def _emptying(items: list[T]) -> Iterator[T]:
    """Takes them from the end. A list that kept them would free them all in one step."""
    while items:
        yield items.pop()
