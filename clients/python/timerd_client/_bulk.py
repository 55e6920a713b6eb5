"""The work of `schedule_many`: cuts timers into batches, and sums up the replies. No I/O."""

import marshal
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import overload

from timerd_client._batch import SCHEDULE_OUTCOMES, Batch
from timerd_client._rows import NewTimer, schedule_row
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


class Bulk:
    def __init__(self) -> None:
        self.fatal: TimerdError | None = None  # a whole message failed: read no further
        self._batch = Batch()
        self._count = 0  # of the input, before the open batch
        self._left_out: set[int] = set()  # the positions there of what got into no batch
        self._refused = 0  # since the open batch began
        self._spans: dict[Batch, range] = {}
        self._scheduled = ScheduledMany()
        self._failures: list[Failure] = []

    def add(self, timers: Iterable[NewTimer]) -> Iterator[Batch]:
        """Yields each batch that fills up."""
        for timer in timers:
            if not isinstance(timer, NewTimer):
                self._refuse(
                    "", InvalidArgument(f"expected a NewTimer, not {type(timer).__name__}")
                )
                continue
            try:
                row = schedule_row(
                    timer.target, timer.after, timer.at, timer.id, timer.payload, timer.options
                )
            except InvalidArgument as error:
                self._refuse(timer.id or "", error.with_traceback(None))
                continue
            if not self._batch.add(row):
                yield from self.rest()
                if self.fatal:
                    return

    def rest(self) -> Iterator[Batch]:
        """Yields the batch that is not full, if there is one."""
        batch, span = self._batch, range(self._count, self._position())
        self._batch, self._count, self._refused = Batch(), span.stop, 0
        if batch.rows:
            self._spans[batch] = span
            yield batch

    def settle(self, batch: Batch) -> None:
        span = self._spans.pop(batch)
        self.fatal = self.fatal or batch.error
        ids, deadlines_us, outcomes, errors = batch.columns()
        if errors:
            positions = [position for position in span if position not in self._left_out]
            self._failures += (Failure(positions[n], ids[n], error) for n, error in errors.items())
            ids = list(compress(ids, outcomes))
            deadlines_us = list(compress(deadlines_us, outcomes))
            outcomes = outcomes.replace(b"\0", b"")
        self._scheduled._extend(ids, deadlines_us, outcomes)

    def result(self) -> ScheduledMany:
        if not self._failures:
            return self._scheduled
        if self.fatal and not self._scheduled:
            raise self.fatal
        failures = sorted(self._failures, key=lambda failure: failure.position)
        text = f"{len(failures):,} of {self._count:,} timers failed"
        if self.fatal:
            text += ", and the input was read no further"
        named = [
            f"{repr(id)[:300] if id else f'number {position}'}: {error}"
            for position, id, error in failures[:_NAMED_FAILURES]
        ]
        if len(failures) > len(named):
            named.append("the rest are in .failures")
        raise ScheduleManyError(f"{text}: {'; '.join(named)}", failures, self._scheduled)

    def _position(self) -> int:
        """That of the next timer in the input."""
        return self._count + len(self._batch.rows) + self._refused

    def _refuse(self, id: str, error: InvalidArgument) -> None:
        position = self._position()
        self._failures.append(Failure(position, id, error))
        self._left_out.add(position)
        self._refused += 1
