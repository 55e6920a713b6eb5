"""Group commit: all that every namespace has written since the last sync goes into the next."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from timerd.common.errors import ApiError, Code
from timerd.common.units import MIB
from timerd.core.engine import Engine
from timerd.model.counters import Histogram
from timerd.store.base import Damaged, JournalEntry, Store, StoreError, note_error

_FIRST_RETRY_S = 0.02
_LAST_RETRY_S = 1.0
_STALLED_S, _STUCK_S = 1.0, 10.0
_COMMIT_BYTES = 8 * MIB  # a commit ends with the entry that passes this
_ENTRY_BYTES = 200  # of memory, beside its data

log = structlog.get_logger()

# Ends with None, or with why the commit failed.
Waiter = asyncio.Future[ApiError | None]


def unconfirmed() -> ApiError:
    return ApiError(
        Code.UNAVAILABLE,
        "the store cannot be written just now. A change may still take effect: "
        "send it again with the same request_id",
    )


@dataclass(eq=False)
class Journal:
    """Where one engine's journal stands in the store, and who waits for its commits."""

    namespace: str
    engine: Engine
    on_commit: Callable[[], None]
    on_lost: Callable[[], None]  # another daemon has taken it over
    position: int = 0  # of the last committed entry
    tail: deque[JournalEntry] = field(default_factory=deque)  # committed, and not checkpointed
    committed_s: list[float] = field(default_factory=list)  # when each of those was, or was loaded
    size: int = 0  # of the tail, in bytes
    forgotten: bool = False  # nothing more of it is committed
    # Each with the number of records that it waits for.
    waiters: deque[tuple[int, Waiter]] = field(default_factory=deque)

    def fail_waiters(self, error: ApiError) -> None:
        self.release(self.engine.journal.records_written, error)

    def release(self, records: int, outcome: ApiError | None) -> None:
        while self.waiters and self.waiters[0][0] <= records:
            waiter = self.waiters.popleft()[1]
            if not waiter.done():
                waiter.set_result(outcome)


class Committer:
    """Commits the pending records of all journals, one commit after another.

    A commit that fails is retried until it succeeds, so memory never has to be undone. Its callers
    are told at once that it is unconfirmed, and nothing is sent meanwhile.
    """

    def __init__(self, store: Store, on_failing: Callable[[], None]) -> None:
        """`on_failing` is called whenever `failing` has changed."""
        self.store = store
        self.failing = False
        self.errors = 0
        self.tail_bytes = 0  # of all journals
        self.durations = Histogram()
        # For holding a journal: one at a time, so that none is held for longer than its own work.
        self.holding = asyncio.Lock()
        self._on_failing = on_failing
        self._loop = asyncio.get_running_loop()
        self._dirty: dict[Journal, None] = {}
        self._work = asyncio.Event()
        self._began_s: float | None = None  # the commit that is under way

    @property
    def waiting_bytes(self) -> int:
        return sum(journal.engine.journal.pending_bytes for journal in self._dirty)

    @property
    def stalled(self) -> bool:
        return self._has_taken(_STALLED_S)

    @property
    def stuck(self) -> bool:
        """A large checkpoint can stall a commit, but not for this long."""
        return self._has_taken(_STUCK_S)

    def request(self, journal: Journal) -> None:
        if journal.engine.journal.pending_bytes and not journal.forgotten:
            self._dirty[journal] = None
            self._work.set()

    def forget(self, journal: Journal) -> None:
        journal.forgotten = True
        self._dirty.pop(journal, None)
        self.drop_tail(journal, len(journal.tail))
        journal.fail_waiters(unconfirmed())

    def committed(self, journal: Journal) -> Waiter:
        """Ends once all that the journal's engine has written so far is synced."""
        waiter: Waiter = self._loop.create_future()
        if journal.engine.all_committed():
            waiter.set_result(None)
        elif self.failing or journal.forgotten:
            waiter.set_result(unconfirmed())
        else:
            journal.waiters.append((journal.engine.journal.records_written, waiter))
        self.request(journal)
        return waiter

    def extend_tail(self, journal: Journal, entry: JournalEntry) -> None:
        """Keeps a committed entry for the next checkpoint, which then need not read it back."""
        journal.position = entry.position
        if self.store.tables and not journal.forgotten:
            journal.tail.append(entry)
            journal.committed_s.append(self._loop.time())
            self._count_tail(journal, len(entry.data), 1)

    def drop_tail(self, journal: Journal, count: int) -> None:
        size_bytes = sum([len(journal.tail.popleft().data) for _ in range(count)])
        del journal.committed_s[:count]
        self._count_tail(journal, -size_bytes, -count)

    async def run(self) -> None:
        while True:
            await self._work.wait()
            self._work.clear()
            journals, entries, size_bytes = [], [], 0
            for journal in list(self._dirty):
                if size_bytes >= _COMMIT_BYTES:
                    self._work.set()
                    break
                del self._dirty[journal]
                if not journal.engine.journal.held:
                    data = journal.engine.journal.begin_commit()
                    journals.append(journal)
                    entries.append(JournalEntry(journal.namespace, journal.position + 1, data))
                    size_bytes += len(data)
                    self.request(journal)
            if journals:
                self._began_s = self._loop.time()
                await self._commit(journals, entries)
                self._began_s = None

    def _has_taken(self, duration_s: float) -> bool:
        return self._began_s is not None and self._loop.time() - self._began_s > duration_s

    def _count_tail(self, journal: Journal, size_bytes: int, entries: int) -> None:
        journal.size += size_bytes
        self.tail_bytes += size_bytes
        journal.engine.charge(size_bytes + entries * _ENTRY_BYTES)

    async def _commit(self, journals: list[Journal], entries: list[JournalEntry]) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            started_ns = time.perf_counter_ns()
            try:
                lost = await self.store.append(entries)
                break
            except (StoreError, Damaged) as error:
                self._fail([*journals, *self._dirty], error)
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, _LAST_RETRY_S)
        self.durations.observe((time.perf_counter_ns() - started_ns) // 1000)
        for journal, entry in zip(journals, entries, strict=True):
            if journal.namespace in lost:
                self.forget(journal)
                journal.on_lost()
                continue
            self.extend_tail(journal, entry)
            journal.engine.journal.end_commit()
            journal.release(journal.engine.journal.records_committed, None)
            journal.on_commit()
        if self.failing:
            self.failing = False
            log.info("store_recovered")
            self._on_failing()

    def _fail(self, journals: list[Journal], error: StoreError | Damaged) -> None:
        was_failing, self.failing = self.failing, True
        self.errors += 1
        log.error("store_failing", **note_error(self.store, error))
        for journal in journals:
            journal.fail_waiters(unconfirmed())
        if not was_failing:
            self._on_failing()
