"""Moves timers between memory and the tables, so that memory holds those that are needed.

Needed are those that a command is about, those that are not checkpointed yet, and the soonest of
each queue. A queue's `boundary` is a key that none of its timers on disk is below. Loads raise it,
evictions lower it, and nothing at or past it is sent.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter

from timerd.common import limits
from timerd.common.columns import is_uniform
from timerd.common.errors import StoreDamaged
from timerd.common.slicing import LOCK, Sliced, lock_for_eviction
from timerd.common.units import NEVER, NO_LIMIT, SECOND
from timerd.core.context import Context
from timerd.core.lifecycle import Lifecycle
from timerd.core.queues.keys import KeyState
from timerd.core.queues.queue import LOAD_AHEAD_US, Queue
from timerd.core.queues.registry import AFTER_DAMAGE_US, Queues
from timerd.core.residency import check_room
from timerd.core.scans import BATCH_ROWS, FullTimerScan, TimerScan
from timerd.core.timer_store import TimerStore
from timerd.model.filters import BY_DEADLINE, BY_ID, Cursor, Order, TimerFilter
from timerd.model.tables import Count, Kind, kind_of, load_us, read
from timerd.model.timer import State, Timer
from timerd.timing.deadline_queue import LAST_SORT_KEY

_LOOKUP_ROWS = 1024
# A queue's loads start small, and double while it keeps asking for more.
_FIRST_LOAD_ROWS, _LOAD_ROWS = 32, 2048
# What is due within this time stays in memory, as far as there is room, if it has a receiver.
_KEEP_US = 60 * SECOND
_EVICT_ROWS = 1024
_SAMPLE_EVERY, _FREE_ROWS = 256, 64  # so a step frees the memory of about 16,000 timers
_QUEUE, _DUE_US, _SEQ = attrgetter("options.queue"), attrgetter("due_us"), attrgetter("seq")


class Window:
    """Loads and evicts the timers of one namespace."""

    def __init__(
        self, context: Context, store: TimerStore, queues: Queues, lifecycle: Lifecycle
    ) -> None:
        self._context = context
        self._store = store
        self._residency = store.residency
        self._queues = queues
        self._lifecycle = lifecycle
        self._keys = lifecycle.keys

    def count_stored(self, count: Count) -> None:
        """Call at start-up, for all the timers in the tables."""
        self._residency.note_evicted(count.rows, count.largest_bytes)
        if count.kind:
            self._store.kinds_on_disk[count.kind.value] += count.rows
        if Kind.UNQUEUED not in count.kind:
            queue = self._queues.get(count.queue)
            queue.note_evicted(count.rows, count.largest_bytes, (count.first_us, 0))

    @property
    def lookup_rows(self) -> int:
        """How many ids to `load` at once."""
        return self._residency.rows_in_a_read(_LOOKUP_ROWS)

    def has(self, ids: Sequence[str]) -> bool:
        """Whether memory can answer for these ids just now."""
        return self._residency.looked_up.issuperset(self._unknown(ids))

    def load(self, ids: Sequence[str], room_bytes: int = NO_LIMIT) -> Sliced[int]:
        """Brings in the timers with these ids, and the runs detached from them, for this slice.

        Returns what is left of `room_bytes`, and refuses to read on once that is used up.
        """
        if self.has(ids):
            return room_bytes
        yield LOCK
        unknown, step = self._unknown(ids), self.lookup_rows
        # One that is too long is refused by its command. Those of detached runs may be longer.
        valid = [key for key in unknown if len(key) <= 2 * limits.ID_BYTES]
        for start in range(0, len(valid), step):
            check_room(room_bytes)
            room_bytes -= yield from self._find(valid[start : start + step])
        self._residency.looked_up = set(unknown)
        return room_bytes

    def load_all(self) -> Sliced[None]:
        """For a namespace that is small. Its commands then need no reads."""
        after: Cursor = ()
        while self._residency.on_disk:
            yield LOCK
            rows = yield from self._read_on(after)
            if not rows:
                return
            after = BY_DEADLINE.key(rows[-1])
            self._admit(rows)
            yield None

    def load_queues(self) -> Sliced[None]:
        """Loads the next timers of each queue and key that asks, until none does."""
        queues = self._queues
        while queues.stalled or queues.to_load or self._keys.to_load:
            if queues.stalled or queues.to_load:
                yield LOCK
                queue = queues.next_load()
                try:
                    if queue.on_disk:
                        yield from self._load_queue(queue)
                    queues.end_load(queue)
                except StoreDamaged:
                    queues.postpone_load(queue)
                yield None
            if self._keys.to_load:
                yield LOCK
                state = next(iter(self._keys.to_load.values()))
                try:
                    yield from self._load_blocked(state)
                    self._keys.end_load(state)
                except StoreDamaged:
                    self._keys.end_load(state, AFTER_DAMAGE_US)
                yield None

    def scan(self, wanted: TimerFilter, order: Order[Timer], after: Cursor, most: int) -> TimerScan:
        """For looking only: the timers that it gives are not brought into memory."""
        return TimerScan(self._residency, wanted, order, after, most)

    def for_each(
        self, wanted: TimerFilter, action: Callable[[list[Timer]], object], *, load: bool
    ) -> Sliced[None]:
        """Gives `action` each matching timer that exists throughout, once, in batches.

        With `load` they are in memory, to be changed. They come mostly in the order of `List`.
        """
        order, last_seq = BY_ID if wanted.id_prefix else BY_DEADLINE, self._context.journal.seq
        scan = FullTimerScan(last_seq, self._residency, wanted, order)
        if load:
            scan.admit = self._admit  # or each timer would be read a second time, by its id
        with self._lifecycle.watch_replaced(scan.note_replaced):
            while not scan.done:
                timers = yield from scan.next()
                if load and self._residency.on_disk:
                    timers = yield from self._load_matching(wanted, [t.id for t in timers])
                action(timers)
            while scan.moved:
                yield None
                count = min(len(scan.moved), self.lookup_rows, BATCH_ROWS)
                ids = [scan.moved.popitem()[0] for _ in range(count)]
                action((yield from self._load_matching(wanted, ids)))
        yield None  # gives up the locks, as the caller may go on to take them in another order

    def evict(self, through_seq: int, room_bytes: int) -> Sliced[int]:
        """Drops those that the tables hold as they are. Returns what is left of `room_bytes`.

        That much may stay of those that are due soon, and half of it for any one queue.
        """
        kept: Counter[str] = Counter()
        share_bytes = room_bytes // 2
        slices = self._residency.table.slices(_EVICT_ROWS)
        sample: list[Timer] = []
        while True:
            yield from lock_for_eviction()
            if (timers := next(slices, None)) is None:
                break
            sample += timers[::_SAMPLE_EVERY]
            room_bytes = self._evict_slice(
                self._clean(timers, through_seq), kept, share_bytes, room_bytes
            )
            yield None
        # CPython unmaps a megabyte when its last object goes. The slices are in hash order, so
        # without the sample the last one would unmap the whole window.
        sample.sort(key=_SEQ)
        while len(sample) > _FREE_ROWS:
            del sample[-_FREE_ROWS:]
            yield None
        return room_bytes

    def _unknown(self, ids: Sequence[str]) -> Sequence[str]:
        # A detached run can be on disk while the timer with its id is in memory.
        if self._store.kinds_on_disk and self._store.count_on_disk(Kind.ALIAS):
            return list(filter(None, ids))
        return self._residency.unknown(filter(None, ids))

    def _find(self, ids: Sequence[str]) -> Sliced[int]:
        """Returns how much memory that took."""
        aliases = bool(self._store.count_on_disk(Kind.ALIAS))
        rows = yield from read(lambda tables: tables.find_timers(ids, aliases=aliases))
        before_bytes = self._context.evictable_bytes
        self._admit(rows)
        return self._context.evictable_bytes - before_bytes

    def _read_on(self, after: Cursor) -> Sliced[list[Timer]]:
        wanted, limit = TimerFilter(), self.lookup_rows
        return read(lambda tables: tables.scan_timers(wanted, BY_DEADLINE, after, limit))

    def _load_matching(self, wanted: TimerFilter, ids: list[str]) -> Sliced[list[Timer]]:
        yield from self.load(ids)
        return wanted.select(list(filter(None, self._store.get_many(ids))))

    def _load_queue(self, queue: Queue) -> Sliced[None]:
        start, most = queue.boundary, max(queue.load_rows, _FIRST_LOAD_ROWS)
        limit = self._residency.rows_in_a_read(most, queue.largest_bytes)
        through_us = self._context.now.wall_us + 2 * LOAD_AHEAD_US
        rows, end = yield from read(lambda t: t.load_queue(queue.name, start, through_us, limit))
        queue.boundary, queue.last_load = end, start
        queue.load_rows = min(2 * len(rows), _LOAD_ROWS) if queue.can_drain else 0
        self._admit(rows)

    def _load_blocked(self, state: KeyState) -> Sliced[None]:
        if (blocked := state.blocked) and blocked.on_disk:
            start, limit = blocked.boundary, self._residency.rows_in_a_read(_FIRST_LOAD_ROWS)
            rows = yield from read(lambda t: t.load_blocked(state.queue, state.key, start, limit))
            full = len(rows) == limit
            blocked.boundary = (
                (rows[-1].blocked_us or 0, rows[-1].seq + 1) if full else LAST_SORT_KEY
            )
            self._admit(rows)

    def _admit(self, rows: list[Timer]) -> None:
        """Takes in those rows that memory knows no better about."""
        unknown = self._residency.unknown([row.id for row in rows])
        if len(unknown) < len(rows):
            wanted = set(unknown)
            rows = [row for row in rows if row.id in wanted]
        self._residency.note_admitted(len(rows))
        self._count_kinds(rows, _DUE_US, -1)
        for name, count in Counter([r.options.queue for r in rows if r.due_us != NEVER]).items():
            self._queues.get(name).note_admitted(count)
        if self._keys.count:
            self._keys.note_admitted(row for row in rows if row.blocked_us is not None)
        self._lifecycle.admit(rows)

    def _clean(self, timers: list[Timer], through_seq: int) -> list[Timer]:
        """A timer with no progress cannot change without a new `seq`, but by going in flight."""
        waiting, is_clean = State.WAITING, self._is_clean
        return [
            t
            for t in timers
            if t.seq <= through_seq and (is_clean(t) if t.run or t.series else t.state is waiting)
        ]

    def _is_clean(self, timer: Timer) -> bool:
        faulty = timer.series and timer.series.fault  # it would be loaded again at once
        changed = self._residency.is_changed(timer.id)
        return not (faulty or changed or timer.in_flight or timer.id in self._store.pinned)

    def _evict_slice(
        self, clean: list[Timer], kept: Counter[str], share_bytes: int, room_bytes: int
    ) -> int:
        """Adds the bytes that stay to `kept`, by queue. Returns what is left of `room_bytes`."""
        names = [timer.options.queue for timer in clean]
        if not is_uniform(names):
            clean.sort(key=_QUEUE)
            names.sort()
        start = 0
        for name, count in Counter(names).items():
            queue, leaving = self._queues.get(name), clean[start : start + count]
            start += count
            soon = self._needed_soon(queue, leaving)
            size_bytes = sum([timer.size_bytes for timer in soon])
            if soon and size_bytes <= min(room_bytes, share_bytes - kept[name]):
                kept[name] += size_bytes
                room_bytes -= size_bytes
                staying = {timer.id for timer in soon}
                leaving = [timer for timer in leaving if timer.id not in staying]
            if leaving:
                self._evict(queue, leaving)
        return room_bytes

    def _needed_soon(self, queue: Queue, timers: list[Timer]) -> list[Timer]:
        """A queue that cannot send keeps only its first, which says how overdue it is."""
        last = self._context.now.wall_us + _KEEP_US, 0
        if not queue.can_drain:
            last = min(last, queue.timers.head())
        soon = [t for t in timers if t.due_us <= last[0] and (t.due_us, t.seq) <= last]
        return [timer for timer in soon if timer.state is not State.BLOCKED]

    def _evict(self, queue: Queue, timers: list[Timer]) -> None:
        times_us = [load_us(t) if t.run or t.series else t.due_us for t in timers]
        largest = max([len(t.payload) + t.options.size_bytes for t in timers])
        self._residency.note_evicted(len(timers), largest)
        self._count_kinds(timers, load_us, 1)
        if count := len(timers) - times_us.count(NEVER):
            first = min(zip(times_us, map(_SEQ, timers), strict=True))
            queue.note_evicted(count, largest, first)
        if queue.blocked:
            self._keys.note_evicted(timer for timer in timers if timer.state is State.BLOCKED)
        self._lifecycle.evict(timers)

    def _count_kinds(self, timers: list[Timer], time_us: Callable[[Timer], int], sign: int) -> None:
        for timer in [timer for timer in timers if timer.run or timer.series]:
            self._store.kinds_on_disk[kind_of(timer, time_us(timer))] += sign
