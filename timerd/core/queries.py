"""Looking at a namespace: its timers, queues and history. Nothing here changes anything."""

from collections.abc import Iterator
from operator import attrgetter

from timerd.common.slicing import Sliced
from timerd.core import search
from timerd.core.context import Context
from timerd.core.queues.registry import Queues
from timerd.core.timer_store import TimerStore
from timerd.model.callback import QueueStats
from timerd.model.filters import Cursor, TimerFilter
from timerd.model.history import HistoryEntry
from timerd.model.timer import Timer

_HISTORY_SLICE = 4096


class Queries:
    """The reads behind `List`, `ListCallbacks`, `History` and the metrics."""

    def __init__(self, context: Context, store: TimerStore, queues: Queues) -> None:
        self._context = context
        self._store = store
        self._queues = queues.by_name

    def list_timers(
        self, wanted: TimerFilter, cursor: Cursor, size: int, soonest_first: bool
    ) -> Sliced[list[tuple[Cursor, Timer]]]:
        """The next `size` matches, each with the cursor after it. Timers may change meanwhile."""
        if soonest_first:
            return search.soonest(self._store, wanted, cursor, size)
        return search.page(self._store, wanted.select, attrgetter("id"), cursor, size)

    def queue_names(self) -> list[str]:
        """Each callback and webhook origin that has a queue."""
        return list(self._queues)

    def queue_stats(self, name: str) -> QueueStats | None:
        """None if nothing is registered, waiting or subscribed under this name."""
        queue = self._queues.get(name)
        if queue is None or queue.unused:
            return None
        origin, due_us = queue.origin, queue.timers.head()[0]
        return QueueStats(
            queue.callback,
            origin.name if origin else "",
            origin is not None and (origin.breaker.down or queue.breaker.down),
            len(queue.subscribers),
            len(queue.timers),
            queue.in_flight,
            queue.dead_letters,
            due_us if queue.timers and due_us <= self._context.now.wall_us else None,
        )

    def count_due(self, name: str) -> Iterator[int]:
        """The backlog of a queue, in parts to add up: one for each slice."""
        return self._queues[name].timers.count_due(self._context.now.wall_us)

    def history(self, timer_id: str, queue: str, limit: int) -> Sliced[list[HistoryEntry]]:
        """The latest entries that match, newest first."""
        entries, namespace = list(self._context.shared.history), self._context.namespace
        found: list[HistoryEntry] = []
        for end in range(len(entries), 0, -_HISTORY_SLICE):
            found += [
                entry
                for entry in reversed(entries[max(0, end - _HISTORY_SLICE) : end])
                if (not timer_id or entry.timer_id == timer_id)
                and (not queue or entry.queue == queue)
                and entry.report.namespace == namespace
            ]
            if len(found) >= limit:
                break
            yield
        return found[:limit]

    def history_start_us(self) -> int:
        """The time before which the history knows nothing."""
        history, started_us = self._context.shared.history, self._context.watermark.started_us
        if len(history) != history.maxlen:
            return started_us
        return max(started_us, history[0].report.at_us) if history else self._context.now.wall_us
