"""Group commit: all that every namespace has written since the last sync goes into the next."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from timerd.common.errors import ApiError, Code
from timerd.core.engine import Engine
from timerd.model.counters import Histogram
from timerd.store.base import Damaged, JournalEntry, Store, StoreError

_FIRST_RETRY_S = 0.02
_LAST_RETRY_S = 1.0
_STALLED_S = 1.0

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
    size: int = 0  # of the committed entries, in bytes
    forgotten: bool = False  # nothing more of it is committed
    held: bool = False  # what is pending must not be committed without what is to follow
    in_commit: list[Waiter] = field(default_factory=list)
    in_next: list[Waiter] = field(default_factory=list)

    def fail_waiters(self, error: ApiError) -> None:
        _release(self.in_commit, error)
        _release(self.in_next, error)


class Committer:
    """Commits the pending records of all journals, one commit after another.

    A commit that fails is retried until it succeeds, so memory never has to be undone. Its callers
    are told at once that it is unconfirmed, and nothing is sent meanwhile.
    """

    def __init__(self, store: Store, on_recovery: Callable[[], None]) -> None:
        self.store = store
        self.failing = False
        self.errors = 0
        self.durations = Histogram()
        # For holding a journal: one at a time, so that none is held for longer than its own work.
        self.holding = asyncio.Lock()
        self._on_recovery = on_recovery
        self._loop = asyncio.get_running_loop()
        self._dirty: dict[Journal, None] = {}
        self._work = asyncio.Event()
        self._began_s: float | None = None  # the commit that is under way

    @property
    def waiting_bytes(self) -> int:
        return sum(journal.engine.pending_bytes for journal in self._dirty)

    @property
    def stalled(self) -> bool:
        return self._began_s is not None and self._loop.time() - self._began_s > _STALLED_S

    def request(self, journal: Journal) -> None:
        if journal.engine.pending_bytes and not journal.forgotten:
            self._dirty[journal] = None
            self._work.set()

    def forget(self, journal: Journal) -> None:
        journal.forgotten = True
        self._dirty.pop(journal, None)
        journal.fail_waiters(unconfirmed())

    def committed(self, journal: Journal) -> Waiter:
        """Ends once all that the journal's engine has written so far is synced."""
        waiter: Waiter = self._loop.create_future()
        if journal.engine.all_committed():
            waiter.set_result(None)
        elif self.failing or journal.forgotten:
            waiter.set_result(unconfirmed())
        else:
            pending = journal.engine.pending_bytes
            (journal.in_next if pending else journal.in_commit).append(waiter)
        self.request(journal)
        return waiter

    async def run(self) -> None:
        while True:
            await self._work.wait()
            self._work.clear()
            journals, self._dirty = [journal for journal in self._dirty if not journal.held], {}
            if journals:
                self._began_s = self._loop.time()
                await self._commit(journals)
                self._began_s = None

    async def _commit(self, journals: list[Journal]) -> None:
        entries, seqs = [], []
        for journal in journals:
            data, seq = journal.engine.begin_commit()
            entries.append(JournalEntry(journal.namespace, journal.position + 1, data))
            seqs.append(seq)
            journal.in_commit, journal.in_next = journal.in_next, []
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
        for journal, entry, seq in zip(journals, entries, seqs, strict=True):
            if journal.namespace in lost:
                self.forget(journal)
                journal.on_lost()
                continue
            journal.position = entry.position
            journal.size += len(entry.data)
            journal.engine.end_commit(seq)
            _release(journal.in_commit, None)
            journal.on_commit()
        if self.failing:
            self.failing = False
            log.info("store_recovered")
            self._on_recovery()

    def _fail(self, journals: list[Journal], error: Exception) -> None:
        self.failing = True
        self.errors += 1
        log.error("store_failing", error=str(error))
        for journal in journals:
            journal.fail_waiters(unconfirmed())


def _release(waiters: list[Waiter], outcome: ApiError | None) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(outcome)
    waiters.clear()
