"""Encodes a batch of calls and acks as one Pipeline message, and decodes its reply. No I/O."""

import os
from collections.abc import Iterable, Sequence
from itertools import compress, groupby
from typing import Any, Protocol

from timerd_client._rows import CANCEL, CANCEL_ALONE, NO_OWN, Layout, Own, Row, RowTemplate
from timerd_client._units import MAX_LABELS
from timerd_client._wire import FULL_MESSAGE_BYTES, FULL_MESSAGE_ROWS
from timerd_client.errors import TimerdError, from_status
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.values import CancelOutcome, Scheduled, ScheduleOutcome

CallResult = Scheduled | CancelOutcome | TimerdError

# By their numbers on the wire. 0 marks a failed row, whose result is overwritten.
SCHEDULE_OUTCOMES = (ScheduleOutcome.CREATED, *ScheduleOutcome)
_CANCEL_OUTCOMES = (CancelOutcome.NOT_FOUND, *CancelOutcome)
_ROW_BYTES = 20  # a time, and the tags and lengths of an id and a payload
_UNCOUNTED_BYTES = 200  # the most that `size_bytes` misses of a non-ASCII id, or of a receipt
_OWN_BYTES = 32  # the tags and lengths of a key, labels and headers
_MAX_LABEL_COLUMNS = 64  # the daemon's limit


def new_request_id() -> str:
    return os.urandom(12).hex()


class Waiter(Protocol):
    """Whoever waits for a call's result: a thread's `ThreadWaiter`, or a task's future."""

    def cancelled(self) -> bool: ...


class Batch:
    """The operations of one message: plain acks first, then other answers, then rows in order."""

    __slots__ = (
        "_columns",
        "_header_names",
        "_label_names",
        "_mixed",
        "_template",
        "acks",
        "bulk",
        "count",
        "data",
        "error",
        "first_sent",
        "loop",
        "namespace",
        "queued",
        "receipts",
        "receipts_copied",
        "response",
        "rows",
        "size_bytes",
        "waiters",
    )

    def __init__(self, queued: float = 0.0, bulk: bool = False, namespace: str = "") -> None:
        self.queued = queued
        self.namespace = namespace  # "" is that of the stream
        self.first_sent: float | None = None
        self.receipts: list[str] = []  # of plain acks
        self.receipts_copied = False
        self.acks: list[pb.AckRequest] = []  # all other answers to events
        self.rows: list[Row] = []
        self._template: RowTemplate | None = None  # of the last row
        self._mixed = False  # the rows have more than one template
        self._label_names: set[str] | None = None  # None until a row has anything of its own
        self._header_names: frozenset[str] = frozenset()
        self.count = self.size_bytes = 0
        # Who waits for each row, and on which event loop. The send queue fills these in.
        self.waiters: list[Any] = []
        self.loop: Any = None
        self.bulk = bulk  # of `schedule_many`, so one waiter waits for all the rows
        self.data: bytes | None = None  # once set, the batch is sealed
        self.response: pb.PipelineResponse | None = None
        self.error: TimerdError | None = None
        self._columns: list[tuple[Layout, Sequence[str], Sequence[int]]] = []

    @property
    def full(self) -> bool:
        return self.count >= FULL_MESSAGE_ROWS or self.size_bytes >= FULL_MESSAGE_BYTES

    @property
    def max_size_bytes(self) -> int:
        """An upper bound on the size of its message."""
        # A row also takes two bytes in each column that it has no value for.
        names = self._label_names
        blanks = 0 if names is None else 2 * (len(names) + len(self._header_names) + 1)
        return self.size_bytes + (self.count + 1) * (_UNCOUNTED_BYTES + blanks)

    def add(self, row: Row) -> bool:
        """Adds a row, and says whether there is room for more."""
        template, id, _, payload, own = row
        if template is not self._template:
            self._template, self._mixed = template, bool(self.rows)
            self.size_bytes += template.size_bytes
        self.rows.append(row)
        self.size_bytes = size_bytes = self.size_bytes + len(id) + len(payload) + _ROW_BYTES
        self.count = count = self.count + template.cost
        if own is not None:
            self.size_bytes = size_bytes = size_bytes + own[3] + _OWN_BYTES
            if (names := self._label_names) is None:
                names = self._label_names = set()
            if own[2] and not self._header_names.issuperset(own[2]):
                self._header_names = self._header_names.union(own[2])
            if own[1]:
                names.update(own[1])
                if len(names) > _MAX_LABEL_COLUMNS - MAX_LABELS:
                    return False
        return count < FULL_MESSAGE_ROWS and size_bytes < FULL_MESSAGE_BYTES

    def add_ack(self, request: pb.AckRequest) -> None:
        self.acks.append(request)
        self.count += len(request.receipts)
        self.size_bytes += request.ByteSize() + 16

    def seal(self) -> bytes:
        """Encodes the message, only once, so that a resend is the same byte for byte."""
        if self.data is not None:
            return self.data
        if not self.bulk and any(cancelled := [waiter.cancelled() for waiter in self.waiters]):
            # A call that was given up before it was sent must not take effect later.
            wanted = [not flag for flag in cancelled]
            self.rows = list(compress(self.rows, wanted))
            self.waiters = list(compress(self.waiters, wanted))
        request = pb.PipelineRequest(namespace=self.namespace)
        operations = request.operations
        if self.receipts:
            operations.add().ack.receipts.extend(self.receipts)
        for ack in self.acks:
            operations.add(ack=ack)
        for rows in self._by_layout():
            templates, ids, times_us, payloads, owns = zip(*rows, strict=True)
            layout = templates[0].layout
            if layout.alone:
                for id, encoded in zip(ids, payloads, strict=True):
                    getattr(operations.add(), layout.operation).MergeFromString(encoded)
                    self._columns.append((layout, [id], [0]))
                continue
            columns = getattr(operations.add(), layout.operation)
            columns.ids.extend(ids)
            if layout.column:
                getattr(columns, layout.column).extend(times_us)
            if any(payloads):
                columns.payloads.extend(payloads)
            if self._label_names is not None:
                _write_own(columns, owns)
            if (shared := templates[0].shared) is not None and not self._mixed:
                columns.shared.append(shared)
            elif shared is not None:
                indexes = {template: n for n, template in enumerate(dict.fromkeys(templates))}
                columns.shared.extend([template.shared for template in indexes])
                if len(indexes) > 1:
                    columns.shared_indexes.extend(list(map(indexes.__getitem__, templates)))
            self._columns.append((layout, ids, times_us))
        if self.rows or self.acks:
            request.request_id = new_request_id()
        self.data = request.SerializeToString()
        return self.data

    def _by_layout(self) -> Iterable[Iterable[Row]]:
        if not self._mixed:
            return [self.rows] if self.rows else []
        return (rows for _, rows in groupby(self.rows, lambda row: row[0].layout))

    def ack_errors(self) -> list[str]:
        """Why the daemon refused answers to events."""
        assert self.response is not None
        results = self.response.results[: bool(self.receipts) + len(self.acks)]
        return [result.error.message for result in results if result.HasField("error")]

    def columns(self) -> tuple[list[str], list[int], bytes, dict[int, TimerdError]]:
        """For all rows: ids, deadlines and outcome numbers; and by row, the errors."""
        if self.error is not None:
            count = len(self.rows)
            # One error each, as an exception that many callers raise mixes their tracebacks.
            failed = {row: type(self.error)(*self.error.args) for row in range(count)}
            for copy in failed.values():
                copy.__cause__ = self.error.__cause__
            return [row[1] for row in self.rows], [0] * count, bytes(count), failed
        assert self.response is not None
        all_ids: list[str] = []
        deadlines_us: list[int] = []
        outcomes: list[bytes] = []
        errors: dict[int, TimerdError] = {}
        results = self.response.results[-len(self._columns) :] if self._columns else ()
        for (layout, ids, times_us), result in zip(self._columns, results, strict=True):
            first = len(all_ids)
            if layout.alone and not result.HasField("error"):
                reply = getattr(result, layout.operation)
                all_ids.append(getattr(reply, "id", ids[0]))
                is_cancel = layout is CANCEL_ALONE.layout
                deadlines_us.append(0 if is_cancel else reply.deadline.ToMicroseconds())
                outcomes.append(bytes([getattr(reply, "outcome", pb.SCHEDULE_OUTCOME_REPLACED)]))
                continue
            columns = result.columns
            if not (numbers := columns.outcomes):  # the whole operation failed
                numbers = bytes(len(ids))
                for row in range(len(ids)):
                    errors[first + row] = from_status(result.error.code, result.error.message)
            elif 0 in numbers:
                for row, error in columns.errors.items():
                    errors[first + row] = from_status(error.code, error.message)
            outcomes.append(numbers)
            if not all(ids):
                prefix = columns.id_prefix
                ids = [id or (f"{prefix}{n}" if numbers[n] else "") for n, id in enumerate(ids)]
            all_ids += ids
            if layout.column == "delays_us":
                now_us = columns.now_us
                deadlines_us += [now_us + delay_us for delay_us in times_us]
            else:
                deadlines_us += times_us
            if differing := columns.deadlines_us:
                for row in differing:
                    deadlines_us[first + row] = differing[row]
        return all_ids, deadlines_us, b"".join(outcomes), errors

    def results(self) -> list[CallResult]:
        """What each row's call returns or raises."""
        ids, deadlines_us, outcomes, errors = self.columns()
        results: list[CallResult] = [
            _CANCEL_OUTCOMES[number]
            if row[0] is CANCEL or row[0] is CANCEL_ALONE
            else Scheduled(id, deadline_us, SCHEDULE_OUTCOMES[number])
            for row, id, deadline_us, number in zip(
                self.rows, ids, deadlines_us, outcomes, strict=True
            )
        ]
        for index, error in errors.items():
            results[index] = error
        return results


def _write_own(columns: pb.Columns, owns: Iterable[Own | None]) -> None:
    """What mostly differs for each row goes in columns of its own."""
    keys, labels, headers, _ = zip(*[own or NO_OWN for own in owns], strict=True)
    if any(keys):
        columns.keys.extend(keys)
    for named, rows in (columns.labels, labels), (columns.headers, headers):
        for name in set().union(*rows):
            named.add(name=name).values.extend([each.get(name, "") for each in rows])
