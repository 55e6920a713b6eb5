"""Checkpoints journals into the tables and frees memory, and slows producers that outrun it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice

import structlog

from timerd.common.errors import ApiError
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import KIB, MIB, MINUTE, NEVER, SECOND
from timerd.core.engine import SharedResources
from timerd.model.counters import Histogram
from timerd.model.records import Erasure
from timerd.process import trim_heap
from timerd.runtime.namespace import Namespace
from timerd.store.base import Damaged, JournalEntry, StoreError, Tables, note_error
from timerd.store.changes import Rows
from timerd.store.committer import Committer
from timerd.store.tables import erasure, retention
from timerd.store.tables.fold import fold
from timerd.timing.now import Now

# The journals may hold this much that the tables do not, which bounds the time of a restart.
TAIL_BYTES = 512 * MIB
# Up to this much stays in memory, so that a small daemon never waits for a read.
RESIDENT_BYTES = 32 * MIB
# But not so soon after this many times as much was evicted. What was set meanwhile lies scattered
# over that memory, and CPython cannot return a megabyte that holds one object.
_SCATTERING_TIMES, _SCATTERED_US = 4, 2 * MINUTE
# A journal is checkpointed this long after it has grown, or once the pressure passes a half.
# Each costs a sync, so a small one waits longer if it is one of many.
_FEW_NAMESPACES = 16
_AGE_S, _SMALL_AGE_S, _SMALL_BYTES = 10, 60, 64 * KIB
# So do journals that are growing fast: much of what they set will soon have ended or moved again.
_BUSY_AGE_S, _BUSY_BYTES_PER_S = 60, 512 * KIB
_TICK_S, _LEAST_PAUSE_S = 1.0, 0.05
# Producers get half of the room that is left within this time of a checkpoint's start.
_HALF_ROOM_S = 3.0
_THROTTLE_S = 0.002
# Other work may add this much more pressure than bulk work, and so may that once it has waited.
_MARGIN, _BULK_YIELDS_S = 0.15, 1.0
# A checkpoint of this size slows other syncs, while it is written and for this long afterwards.
_LARGE_BYTES, _DISK_BUSY_US = 4 * MIB, MINUTE
_FREE_BYTES = 16 * MIB  # which take the system about 3 ms to take back
_NAMESPACES_AT_ONCE = 256
_EXPIRE_S = 60
_ERASE_S = 5  # the least time between checkpoints that are made for purges

log = structlog.get_logger()


class Checkpointer:
    """Runs one checkpoint after another, for all the namespaces of a daemon."""

    def __init__(
        self,
        tables: Tables,
        committer: Committer,
        shared: SharedResources,
        now: Now,
        namespaces: Callable[[], Iterable[Namespace]],
        on_failing: Callable[[], None],
    ) -> None:
        self.failing = False
        self.finished = 0
        self.durations = Histogram()
        self.throttled_s = 0.0
        self.tail_limit = TAIL_BYTES
        self._tables = tables
        self._committer = committer
        self._shared = shared
        self._budget = shared.budget
        self._now = now
        self._namespaces = namespaces
        self._on_failing = on_failing
        self._time = asyncio.get_running_loop().time
        self._wanted = asyncio.Event()
        self._running = asyncio.Lock()
        self._throttled = asyncio.Lock(), asyncio.Lock()  # for other work, and for bulk
        self._began: tuple[float, float] | None = None  # the time and the pressure then
        self._grown_s: dict[Namespace, float] = {}  # when each was first seen with a tail
        self._last_seen = 0.0, 0  # the time, and the size of the tails then
        self._evicted_to = 0  # bytes
        self._scattered_until_us = 0
        self._large_writes = 0  # in flight
        self._erased_s = -float("inf")
        self._expired = self._time(), 0  # when, and the outcomes until then
        self._expiring_replies = False

    @property
    def pressure(self) -> float:
        """How full the memory or the journal is, whichever is fuller, from 0 to about 1."""
        return self._pressure_within(self.tail_limit)

    @property
    def lag_s(self) -> float:
        """The age of the oldest commit that is not in the tables."""
        now_s, journals = self._time(), [it.journal for it in self._namespaces()]
        return now_s - min([it.committed_s[0] for it in journals if it.tail], default=now_s)

    @property
    def resident_bytes(self) -> int:
        return min(RESIDENT_BYTES, self._budget.working // 8)

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_S):
                    await self._wanted.wait()
            self._wanted.clear()
            started_s = self._time()
            try:
                if due := self._due():
                    await self.checkpoint(due)
                    self._set_failing(False)
                busy_s = self._time() - started_s
                await self._expire()
                await self._expire_replies(busy_s)
                if not self._grown_s:  # what failed may have moved to another node
                    self._set_failing(False)
            except ApiError:
                pass  # commits are failing, which is logged
            except (StoreError, Damaged) as error:
                log.error("checkpoint_failing", **note_error(self._committer.store, error))
                self._set_failing(True)
                await asyncio.sleep(_TICK_S)
            await asyncio.sleep(_LEAST_PAUSE_S)

    async def throttle(self, *, bulk: bool) -> bool:
        """Backpressure: await it before adding to the pressure. False if waiting cannot help.

        Bulk work is slowed first, so that it leaves room for events and small calls.
        """
        self._wanted.set()
        if self.pressure <= self._allowed() + (0 if bulk else _MARGIN):
            return True
        async with self._throttled[bulk]:
            # What two checkpoints have not freed, waiting will not.
            started_s, last = self._time(), self.finished + 2
            while self.finished < last:
                yields = bulk and self._time() - started_s < _BULK_YIELDS_S
                if self.pressure <= self._allowed() + (0 if yields else _MARGIN):
                    break
                if self.failing or self._committer.failing or self._committer.stuck:
                    # Not by `tail_limit`, or a full disk would refuse the cancels that free it.
                    return self._pressure_within(TAIL_BYTES) < 1
                self._wanted.set()
                await asyncio.sleep(_THROTTLE_S)
            self.throttled_s += self._time() - started_s
        return True

    def held_before_us(self) -> int:
        """Backpressure on sending, as ended events take memory too: what was due before this waits.

        A backlog waits first. Acks never do, or their events would time out and come again.
        """
        if (pressure := self.pressure) > 0.5:
            self._wanted.set()
            if self._began and not self.failing and pressure > self._allowed() + _MARGIN:
                return NEVER if pressure > 1 + 2 * _MARGIN else self._now.wall_us - SECOND
        return -NEVER

    async def checkpoint(self, namespaces: Sequence[Namespace]) -> None:
        """Gets all that they have written so far into the tables, and evicts if memory is full."""
        async with self._running:
            self._began = self._time(), max(self.pressure, 0.5)
            room_bytes, before_bytes = self._budget.working // 8, self._budget.evictable
            written = _records_written(namespaces)
            try:
                for start in range(0, len(namespaces), _NAMESPACES_AT_ONCE):
                    some = namespaces[start : start + _NAMESPACES_AT_ONCE]
                    erasures = {it: list(it.engine.erasures.values()) for it in some}
                    for namespace in await self._store(some):
                        room_bytes = await self._evict(namespace, room_bytes)
                    for namespace in filter(erasures.get, some):
                        with suppress(ApiError):  # it has been closed
                            await self._erase(namespace, erasures[namespace])
                self.finished += 1
                self.durations.observe(round((self._time() - self._began[0]) * SECOND))
                # Only one that frees nothing, while nothing changes, shows what cannot be evicted.
                after = self._budget.evictable, _records_written(namespaces)
                self._evicted_to = before_bytes if after == (before_bytes, written) else 0
            finally:
                self._began = None

    async def write(self, journals: Sequence[Sequence[JournalEntry]]) -> None:
        """Folds consecutive entries of some journals into the tables, in one transaction."""

        async def pieces() -> AsyncIterator[Rows]:
            for entries in journals:
                for piece in fold(entries, self._now.wall_us):
                    if piece:
                        yield piece
                    await yield_to_loop()

        is_large = sum(len(entry.data) for entries in journals for entry in entries) > _LARGE_BYTES
        with self._disk_busy() if is_large else nullcontext():
            await self._tables.checkpoint(pieces())

    async def trim(self, last: JournalEntry) -> None:
        while await self._committer.store.trim(last.namespace, last.position):
            pass

    async def step_bytes(self) -> int:
        """The most to `write` at once. Folding it takes about twice as much memory."""
        return min(self._budget.working // 6, TAIL_BYTES, await self._tables.checkpoint_bytes())

    @contextmanager
    def _disk_busy(self) -> Iterator[None]:
        self._large_writes += 1
        self._now.disk_busy_until_us = NEVER
        try:
            yield
        finally:
            self._large_writes -= 1
            if not self._large_writes:
                self._now.disk_busy_until_us = self._now.monotonic_us + _DISK_BUSY_US

    def _pressure_within(self, tail_limit: int) -> float:
        budget = self._budget
        movable = budget.evictable - budget.in_flight
        room = max(budget.working - budget.used + movable, budget.working // 2)
        return max(movable / room, self._committer.tail_bytes / tail_limit)

    def _allowed(self) -> float:
        """The pressure that producers may bring about by now. It rises ever more slowly, so that
        they are slowed and not stopped, however long the checkpoint takes."""
        if self._began is None:
            return 0.5
        elapsed_s, pressure = self._time() - self._began[0], self._began[1]
        return min(1, pressure + (1 - pressure) * elapsed_s / (elapsed_s + _HALF_ROOM_S))

    def _due(self) -> list[Namespace]:
        now_s, namespaces = self._time(), list(self._namespaces())
        self._grown_s = {it: self._grown_s.get(it, now_s) for it in namespaces if it.journal.tail}
        # Reads alone can fill the memory.
        self._evicted_to = min(self._evicted_to, self._budget.evictable)
        grown = self._budget.evictable - self._evicted_to > self.resident_bytes
        if self.pressure > 0.5 or (grown and not self._grown_s):
            return [it for it in namespaces if it.journal.tail or it.engine.evictable_bytes]
        erasing = [it for it in namespaces if it.engine.erasures]
        erasing = erasing if now_s - self._erased_s >= _ERASE_S else []
        if self._is_busy(now_s):
            return erasing
        few = len(self._grown_s) <= _FEW_NAMESPACES
        ages_s = {it: now_s - since_s for it, since_s in self._grown_s.items()}
        due = [
            it
            for it, age_s in ages_s.items()
            if age_s >= (_AGE_S if few or it.journal.size > _SMALL_BYTES else _SMALL_AGE_S)
        ]
        if due and grown:
            return [it for it in namespaces if it.journal.tail or it.engine.evictable_bytes]
        return list(dict.fromkeys(due + erasing))

    def _is_busy(self, now_s: float) -> bool:
        tail_bytes = self._committer.tail_bytes
        (before_s, before_bytes), self._last_seen = self._last_seen, (now_s, tail_bytes)
        oldest_s = min(self._grown_s.values(), default=now_s)
        fast = tail_bytes - before_bytes > _BUSY_BYTES_PER_S * (now_s - before_s)
        return fast and now_s - oldest_s < _BUSY_AGE_S

    async def _store(self, namespaces: Sequence[Namespace]) -> list[Namespace]:
        """Returns those that are still served."""
        namespaces = [namespace for namespace in namespaces if not namespace.closed]
        commits = []
        for namespace in namespaces:
            namespace.engine.begin_checkpoint()
            commits.append(namespace.committed())
            self._grown_s[namespace] = self._time()
        for namespace, commit in zip(namespaces, commits, strict=True):
            if (error := await commit) and not namespace.closed:
                raise error
        left = {namespace: len(namespace.journal.tail) for namespace in namespaces}
        while left := {it: count for it, count in left.items() if count and not it.closed}:
            step = _first_entries(left, await self.step_bytes())
            try:
                await self.write(list(step.values()))
            except StoreError:
                if any(it.closed for it in step):  # another node has taken it, so leave it out
                    continue
                raise
            for namespace, entries in step.items():
                left[namespace] -= len(entries)
                if not namespace.closed:
                    self._committer.drop_tail(namespace.journal, len(entries))
            lasts = [entries[-1] for it, entries in step.items() if not it.closed]
            await _free(step.values())
            for last in lasts:
                await self.trim(last)
        return namespaces

    async def _evict(self, namespace: Namespace, room_bytes: int) -> int:
        size_bytes, now_us = self._budget.evictable, self._now.monotonic_us
        if size_bytes > _SCATTERING_TIMES * self.resident_bytes:
            self._scattered_until_us = now_us + _SCATTERED_US
        evicts = size_bytes > self.resident_bytes or now_us < self._scattered_until_us
        with suppress(ApiError):  # it has been closed
            work = namespace.engine.end_checkpoint(room_bytes if evicts else None)
            left_bytes = await namespace.run_sliced(work)
            return room_bytes if left_bytes is None else left_bytes
        return room_bytes

    async def _erase(self, namespace: Namespace, erasures: list[Erasure]) -> None:
        """Finishes purges that are in the tables."""
        erasures = [it for it in erasures if await erasure.erase(self._tables, namespace.name, it)]
        if namespace.closed or namespace.journal.forgotten:  # its next owner does the rest
            return
        # Again, in case a crash came between a checkpoint and its trim.
        stored = namespace.journal.position - len(namespace.journal.tail)
        await self.trim(JournalEntry(namespace.name, stored, b""))
        await self._committer.store.wipe()
        await namespace.run_sliced(namespace.engine.end_erasures(erasures))
        self._erased_s = self._time()

    async def _expire(self) -> None:
        history, outcomes = self._shared.history, sum(self._shared.counters.outcomes.values())
        many = history.most and outcomes - self._expired[1] > history.most // 8
        if self._time() - self._expired[0] > (_AGE_S if many else _EXPIRE_S):
            self._expired = self._time(), outcomes
            now_us = self._now.wall_us
            await retention.expire(self._tables, now_us, history.retention_us, history.most)
            self._expiring_replies = True

    async def _expire_replies(self, busy_s: float) -> None:
        """Takes as long as the last checkpoint did, so that neither can starve the other."""
        until_s = self._time() + busy_s
        while self._expiring_replies:
            self._expiring_replies = await retention.expire_replies(self._tables, self._now.wall_us)
            if self._expiring_replies and self._time() >= until_s:
                self._wanted.set()
                return

    def _set_failing(self, failing: bool) -> None:
        if failing != self.failing:
            self.failing = failing
            self._on_failing()


async def _free(journals: Iterable[list[JournalEntry]]) -> None:
    """Empties them in slices. Left to glibc, some later `free` would unmap it all in one step."""
    size_bytes = 0
    for entries in journals:
        while entries:
            if (size_bytes := size_bytes + len(entries.pop().data)) > _FREE_BYTES:
                size_bytes = 0
                await asyncio.to_thread(trim_heap)
                await yield_to_loop()


def _records_written(namespaces: Sequence[Namespace]) -> int:
    return sum([namespace.engine.journal.records_written for namespace in namespaces])


def _first_entries(
    left: dict[Namespace, int], most_bytes: int
) -> dict[Namespace, list[JournalEntry]]:
    """Of so many entries of each tail, the first that fit into a size, and one more."""
    step: dict[Namespace, list[JournalEntry]] = {}
    for namespace, count in left.items():
        for entry in islice(namespace.journal.tail, count):
            if most_bytes <= 0:
                return step
            step.setdefault(namespace, []).append(entry)
            most_bytes -= len(entry.data)
    return step
