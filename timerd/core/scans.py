"""Goes through timers or dead letters in order, merging those in memory with those on disk."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterator
from heapq import merge, nsmallest
from typing import Any, Generic, Protocol, TypeVar

from msgspec.structs import replace

from timerd.common.slicing import LOCK, SCAN_LOCK, Sliced
from timerd.common.table import Table
from timerd.common.units import MIB
from timerd.core.residency import Residency
from timerd.core.states import restore
from timerd.model.dead_letter import DeadLetter
from timerd.model.filters import BY_DEADLINE, Cursor, DeadLetterFilter, Order, TimerFilter
from timerd.model.tables import Reader, read
from timerd.model.timer import Timer

BATCH_ROWS = 512
_PAGE_ROWS = 128  # for a listing, which makes a message of each
_BATCH_BYTES = MIB
_SLICE = 2048
_MOST_NOTED = 250_000  # of a listing with no filter, which then takes 20 MB


class _Item(Protocol):
    """A timer or a dead letter."""

    @property
    def id(self) -> str: ...

    @property
    def size_bytes(self) -> int: ...


T = TypeVar("T", bound=_Item)


class Scan(ABC, Generic[T]):
    """Gives the matches after a cursor, in batches. Anything may happen between two of them.

    An item that keeps its key meanwhile is given exactly once. Those in memory are noted first,
    and one that is evicted since is met on disk. `most` is how many the caller expects to take.
    """

    def __init__(
        self,
        residency: Residency[T],
        terms: list[str],
        order: Order[T],
        after: Cursor,
        most: int | None,
    ) -> None:
        self._terms = terms
        self.done = False
        self.key = order.key
        self.admit: Callable[[list[T]], None] | None = None  # brings matches into memory
        self._residency = residency
        self._order = order
        self._cursor = after
        self._most = most
        self._admitted = residency.admitted
        self._in_memory: Iterator[Cursor] | None = None  # each a key, followed by the id
        self._head: Cursor | None = None
        self._noted_through: Cursor | None = None  # if not all were noted

    def next(self) -> Sliced[list[T]]:
        """The next batch, which may be empty. It is current until the caller's slice ends."""
        if self._in_memory is None:
            yield from self._note_memory()
        else:
            yield None
        residency, rows, end = self._residency, [], self._noted_through
        most = min(self._most, _PAGE_ROWS) if self._most else BATCH_ROWS
        if residency.on_disk or residency.admitted != self._admitted:
            yield SCAN_LOCK
            limit = residency.rows_in_a_read(most)
            rows = yield from read(lambda tables: self._read(tables, self._cursor, limit))
            if len(rows) == limit:
                end = min(self.key(rows[-1]), end or self.key(rows[-1]))
            if self.admit:
                yield LOCK
                self.admit(self._select(rows))
        met, end = self._take_from_memory(end, most)
        rows = [row for row in rows if end is None or self.key(row) <= end]
        on_disk = set(residency.unknown([row.id for row in rows]))
        for row in rows:
            if item := self._wake(row) if row.id in on_disk else residency.table.get(row.id):
                met[row.id] = item
        found = self._keep(self._select(list(met.values())), end)
        if end is None:
            self.done = True
        else:
            self._cursor = end
            if end == self._noted_through:
                self._in_memory = None
        return sorted(found, key=self.key)

    @abstractmethod
    def _read(self, tables: Reader, after: Cursor, limit: int) -> Awaitable[list[T]]:
        """The next rows in order, of which some may not match."""

    @abstractmethod
    def _select(self, items: list[T]) -> list[T]:
        """Those that match."""

    def _wake(self, row: T) -> T:
        """What a row of the tables would be in memory."""
        return row

    @abstractmethod
    def _candidates(self) -> Iterator[list[T]]:
        """The matches in memory, in slices."""

    def _keep(self, items: list[T], end: Cursor | None) -> list[T]:
        """Leaves out those that were met under a key that they no longer have."""
        after, key = self._cursor, self.key
        return [item for item in items if after < key(item) and (end is None or key(item) <= end)]

    def _note_memory(self) -> Sliced[None]:
        self._noted_through, self._admitted = None, self._residency.admitted
        if self._most and (yield from self._note_for_all_pages()):
            return
        parts: list[list[Cursor]] = []
        for count, items in enumerate(self._candidates()):
            noted = [(*self.key(item), item.id) for item in self._keep(items, self._noted_through)]
            if self._most and parts:
                noted += parts.pop()
            if self._most and len(noted) > self._most:
                noted = nsmallest(self._most, noted)
                self._noted_through = noted[-1][:-1]
            parts.append(sorted(noted, reverse=True))
            if count:
                yield None
        self._in_memory = merge(*map(_emptying, parts))
        self._head = next(self._in_memory, None)

    def _note_for_all_pages(self) -> Sliced[bool]:
        """From its second page on, a listing that most match goes by one sorted note of them."""
        residency, after, name = self._residency, self._cursor, (*self._terms, self.key)
        if not after:
            residency.listings.drop(name)  # which may lack some that this listing must give
            return False
        if not self._is_worth_noting():
            return False
        if listing := residency.listings.begin(name, residency.admitted):
            for items in residency.slices(self._terms, _SLICE):
                listing.add(sorted([(*self.key(item), item.id) for item in items]))
                yield None
            listing.complete = True
        if not (listing := residency.listings.get(name)):
            return False
        self._admitted = listing.admitted
        self._in_memory = merge(
            *(map(it.__getitem__, range(bisect_left(it, after), len(it))) for it in listing.parts)
        )
        self._head = next(self._in_memory, None)
        return True

    def _is_worth_noting(self) -> bool:
        return bool(self._terms) and self._residency.terms.count(self._terms) > _SLICE

    def _take_from_memory(
        self, end: Cursor | None, most: int
    ) -> tuple[dict[str, T], Cursor | None]:
        """Those noted up to `end`, and how far that got."""
        assert self._in_memory
        met: dict[str, T] = {}
        size_bytes = 0
        for _ in range(most):
            if self._head is None or (end and self._head[:-1] > end):
                return met, end
            last, self._head = self._head, next(self._in_memory, None)
            if item := self._residency.table.get(last[-1]):
                met[item.id] = item
                if (size_bytes := size_bytes + item.size_bytes) > _BATCH_BYTES:
                    break
        return met, last[:-1] if self._head else end


class TimerScan(Scan[Timer]):
    """For listing. A timer whose deadline moves meanwhile can be missed, or given twice."""

    def __init__(
        self,
        residency: Residency[Timer],
        wanted: TimerFilter,
        order: Order[Timer],
        after: Cursor = (),
        most: int | None = None,
    ) -> None:
        super().__init__(residency, wanted.terms_in_memory, order, after, most)
        self._wanted = wanted

    def _read(self, tables: Reader, after: Cursor, limit: int) -> Awaitable[list[Timer]]:
        return tables.scan_timers(self._wanted, self._order, after, limit)

    def _select(self, items: list[Timer]) -> list[Timer]:
        return self._wanted.select(items)

    def _is_worth_noting(self) -> bool:
        if self._wanted == TimerFilter(now_us=self._wanted.now_us):
            return _SLICE < sum(map(len, self._residency.table.shards)) <= _MOST_NOTED
        return super()._is_worth_noting()

    def _wake(self, row: Timer) -> Timer:
        restore(row)
        return row

    def _candidates(self) -> Iterator[list[Timer]]:
        for timers in self._residency.slices(self._terms, _SLICE):
            wanted = self._wanted
            # Comparing deadlines is much quicker than making keys.
            if self._order is BY_DEADLINE and self._cursor:
                wanted = replace(wanted, from_us=max(wanted.from_us, self._cursor[0]))
            if self._order is BY_DEADLINE and self._noted_through:
                before_us = min(wanted.before_us, self._noted_through[0] + 1)
                wanted = replace(wanted, before_us=before_us)
            yield wanted.select(timers)


class FullTimerScan(TimerScan):
    """Gives once each timer that exists throughout, however it moves. `moved` has some last.

    Those that are set after `last_seq` are left out, so that it comes to an end.
    """

    def __init__(self, last_seq: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.moved: dict[str, None] = {}
        self._last_seq = last_seq
        self._series: Table[bool] = Table()  # that have been given; they move without a new `seq`

    def note_replaced(self, old: Timer, new: Timer) -> None:
        if new.seq > self._last_seq >= old.seq and self._wanted.select([old]):
            if old.series:
                is_due = not self._series.get(old.id)
            else:
                is_due = not self.done and self._cursor < self.key(old)
            if is_due:
                self.moved[old.id] = None

    def _keep(self, items: list[Timer], end: Cursor | None) -> list[Timer]:
        items = [timer for timer in items if timer.seq <= self._last_seq]
        series = [timer for timer in items if timer.series and not self._series.get(timer.id)]
        return super()._keep([timer for timer in items if not timer.series], end) + series

    def next(self) -> Sliced[list[Timer]]:
        timers = yield from super().next()
        for timer in timers:
            if timer.series:
                self._series.put(timer.id, True)
        return timers


class LetterScan(Scan[DeadLetter]):
    """Dead letters never change, so none is missed."""

    def __init__(
        self,
        residency: Residency[DeadLetter],
        wanted: DeadLetterFilter,
        order: Order[DeadLetter],
        after: Cursor = (),
        most: int | None = None,
    ) -> None:
        super().__init__(residency, wanted.terms_in_memory, order, after, most)
        self._wanted = wanted

    def _read(self, tables: Reader, after: Cursor, limit: int) -> Awaitable[list[DeadLetter]]:
        return tables.scan_letters(self._wanted, self._order, after, limit)

    def _select(self, items: list[DeadLetter]) -> list[DeadLetter]:
        return self._wanted.select(items)

    def _candidates(self) -> Iterator[list[DeadLetter]]:
        if event_ids := self._wanted.event_ids:
            return iter([list(filter(None, map(self._residency.table.get, event_ids)))])
        return map(self._select, self._residency.slices(self._terms, _SLICE))


def _emptying(items: list[Cursor]) -> Iterator[Cursor]:
    """Takes them from the end. A list that kept them would free them all in one step."""
    while items:
        yield items.pop()
