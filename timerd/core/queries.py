"""Looking at the queues of a namespace. Nothing here changes anything."""

from timerd.common.slicing import Sliced
from timerd.common.units import NO_LIMIT
from timerd.core.context import Context
from timerd.core.queues.registry import Queues
from timerd.core.residency import Residency
from timerd.model.callback import QueueStats
from timerd.model.tables import read
from timerd.model.timer import Timer

# A quick count is exact for a queue of this size. Of a larger one it reads only the first rows.
_QUICK_TIMERS, _QUICK_ROWS = 100_000, 1_000


class Queries:
    """The reads behind `ListCallbacks` and the metrics."""

    def __init__(self, context: Context, queues: Queues, residency: Residency[Timer]) -> None:
        self._residency = residency
        self._context = context
        self._queues = queues.by_name

    def queue_names(self) -> list[str]:
        """Each callback and webhook origin that has a queue."""
        return list(self._queues)

    def queue_stats(self, name: str) -> QueueStats | None:
        """None if nothing is registered, waiting or subscribed under this name."""
        queue = self._queues.get(name)
        if queue is None or queue.unused:
            return None
        origin, due_us, waiting = queue.origin, queue.head()[0], len(queue.timers) + queue.on_disk
        return QueueStats(
            queue.callback,
            origin.name if origin else "",
            origin is not None and (origin.breaker.down or queue.breaker.down),
            len(queue.subscribers),
            waiting + queue.blocked,
            queue.blocked,
            queue.in_flight,
            queue.dead_letters,
            due_us if waiting and due_us <= self._context.now.wall_us else None,
        )

    def is_stalled(self, name: str) -> bool:
        """Whether a queue could send, but waits for its next timers to be read from the tables."""
        queue = self._queues.get(name)
        return queue is not None and queue.stalled

    def count_due(self, name: str) -> Sliced[int]:
        """The backlog of a queue. Of the part on disk, it is that of the last checkpoint."""
        return (yield from self._count_due(name, NO_LIMIT))[0]

    def count_due_quickly(self, name: str) -> Sliced[tuple[int, bool]]:
        """The same at a bounded cost, and whether there may be more."""
        return self._count_due(name, _QUICK_TIMERS)

    def _count_due(self, name: str, most: int) -> Sliced[tuple[int, bool]]:
        queue, now_us, count = self._queues[name], self._context.now.wall_us, 0
        start, stored_seq, more = queue.boundary, self._context.checkpoint_seq, False
        for due in queue.timers.due(now_us):
            if count >= most:
                return count, True
            count += len([t for t in due if t.seq > stored_seq or (t.due_us, t.seq) < start])
            yield None
        if start[0] <= now_us and queue.on_disk <= most:
            count += yield from read(lambda tables: tables.count_due(name, start, now_us))
        elif start[0] <= now_us:
            rows = self._residency.rows_in_a_read(_QUICK_ROWS)
            found, end = yield from read(lambda it: it.load_queue(name, start, now_us, rows))
            count, more = count + len(found), end[0] <= now_us
        return min(count, len(queue.timers) + queue.on_disk), more
