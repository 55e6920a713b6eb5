"""The work of `schedule_many`: cuts timers into batches, and sums up the replies. No I/O."""

import marshal
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import overload

from timerd_client._batch import SCHEDULE_OUTCOMES, Batch
from timerd_client._rows import NewTimer, schedule_row
from timerd_client._tracing import current_trace
from timerd_client.errors import Failure, InvalidArgument, ScheduleManyError, TimerdError
from timerd_client.values import Scheduled

_NAMED_FAILURES = 10


class ScheduledMany(Sequence[Scheduled]):
    """The timers that `schedule_many` stored, in order, packed into little more than their ids."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ids: list[bytes] = []
        self._deadlines_us = array("q")
        self._outcomes = bytearray()
        self._unpacked: tuple[int, list[str]] = (-1, [])

    def _extend(self, ids: list[str], deadlines_us: list[int], outcomes: bytes) -> None:
        self._starts.append(len(self))
        self._ids.append(marshal.dumps(ids))
        self._deadlines_us.fromlist(deadlines_us)
        self._outcomes += outcomes

    def __len__(self) -> int:
        return len(self._outcomes)

    @overload
    def __getitem__(self, index: int) -> Scheduled: ...
    @overload
    def __getitem__(self, index: slice) -> list[Scheduled]: ...
    def __getitem__(self, index: int | slice) -> Scheduled | list[Scheduled]:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        place = range(len(self))[index]
        part = bisect_right(self._starts, place) - 1
        unpacked = self._unpacked
        if unpacked[0] != part:
            unpacked = self._unpacked = part, marshal.loads(self._ids[part])
        id = unpacked[1][place - self._starts[part]]
        return Scheduled(id, self._deadlines_us[place], SCHEDULE_OUTCOMES[self._outcomes[place]])

    def __repr__(self) -> str:
        return f"<{len(self):,} scheduled timers>"


class BulkSchedule:
    """The state of one `schedule_many` call. The client sends the batches that it yields."""

    def __init__(self, namespace: str) -> None:
        self.fatal: TimerdError | None = None  # a whole message failed: read no further
        self._batch = Batch(bulk=True, namespace=namespace)
        self._trace = current_trace()
        self._rows = 0  # in the batches before the open one
        self._first_rows: dict[Batch, int] = {}
        self._refused: list[int] = []  # for each timer that became no row, the rows before it
        self._scheduled = ScheduledMany()
        self._failures: list[Failure] = []

    def add(self, timers: Iterable[NewTimer]) -> Iterator[Batch]:
        """Yields each batch that fills up."""
        trace = self._trace
        for timer in timers:
            if not isinstance(timer, NewTimer):
                self._refuse(
                    "", InvalidArgument(f"expected a NewTimer, not {type(timer).__name__}")
                )
                continue
            try:
                row = schedule_row(
                    timer.target,
                    timer.after,
                    timer.at,
                    timer.id,
                    timer.payload,
                    timer.options,
                    trace,
                )
            except InvalidArgument as error:
                self._refuse(timer.id or "", error.with_traceback(None))
                continue
            if not self._batch.add(row):
                yield from self.flush()
                if self.fatal:
                    return

    def flush(self) -> Iterator[Batch]:
        """Yields the batch that is not full, if there is one."""
        if self._batch.rows:
            batch, self._batch = self._batch, Batch(bulk=True, namespace=self._batch.namespace)
            self._first_rows[batch] = self._rows
            self._rows += len(batch.rows)
            yield batch

    def record_reply(self, batch: Batch) -> None:
        first = self._first_rows.pop(batch)
        self.fatal = self.fatal or batch.error
        ids, deadlines_us, outcomes, errors = batch.columns()
        if errors:
            for n, error in errors.items():
                position = first + n + bisect_right(self._refused, first + n)
                self._failures.append(Failure(position, ids[n], error))
            ids = list(compress(ids, outcomes))
            deadlines_us = list(compress(deadlines_us, outcomes))
            outcomes = outcomes.replace(b"\0", b"")
        self._scheduled._extend(ids, deadlines_us, outcomes)

    def result(self) -> ScheduledMany:
        """The stored timers. Raises if any failed."""
        if not self._failures:
            return self._scheduled
        if self.fatal and not self._scheduled:
            raise self.fatal
        failures = sorted(self._failures, key=lambda failure: failure.position)
        text = f"{len(failures):,} of {self._rows + len(self._refused):,} timers failed"
        if self.fatal:
            text += ", and the input was read no further"
        named = [
            f"{repr(id)[:300] if id else f'number {position}'}: {error}"
            for position, id, error in failures[:_NAMED_FAILURES]
        ]
        if len(failures) > len(named):
            named.append("the rest are in .failures")
        raise ScheduleManyError(f"{text}: {'; '.join(named)}", failures, self._scheduled)

    def _refuse(self, id: str, error: InvalidArgument) -> None:
        rows = self._rows + len(self._batch.rows)
        self._failures.append(Failure(rows + len(self._refused), id, error))
        self._refused.append(rows)
