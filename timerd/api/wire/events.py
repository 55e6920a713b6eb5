"""Attempts as the messages of a Subscribe stream."""

from collections.abc import Iterator

from timerd.api.wire.times import set_us
from timerd.common.columns import distinct
from timerd.common.units import MIB
from timerd.model.attempt import Attempt
from timerd.model.options import TimerOptions
from timerd_client.v1 import timers_pb2 as pb

# Receivers refuse messages over 4 MiB, and text can take three times its size.
_MESSAGE_BYTES = MIB


def messages(attempts: list[Attempt], *, by_column: bool) -> Iterator[bytes]:
    for part in _split(attempts):
        response = pb.SubscribeResponse()
        (_write_columns if by_column else _write_rows)(response, part)
        yield response.SerializeToString()


def _split(attempts: list[Attempt]) -> Iterator[list[Attempt]]:
    sizes = [attempt.options.size_bytes + len(attempt.payload) for attempt in attempts]
    start = total = 0
    for index, size in enumerate(sizes) if sum(sizes) > _MESSAGE_BYTES else ():
        if total + size > _MESSAGE_BYTES:
            yield attempts[start:index]
            start, total = index, 0
        total += size
    yield attempts[start:]


def _write_rows(response: pb.SubscribeResponse, attempts: list[Attempt]) -> None:
    for attempt in attempts:
        event = response.events.add()
        event.id, event.timer_id = attempt.event_id, attempt.timer_id
        event.receipt, event.payload = attempt.receipt, attempt.payload
        set_us(event.deadline, attempt.deadline_us)
        _write_shared(event, attempt.options, attempt.number, attempt.missed)


def _write_columns(response: pb.SubscribeResponse, attempts: list[Attempt]) -> None:
    columns = response.columns
    columns.ids.extend([attempt.event_id for attempt in attempts])
    columns.timer_ids.extend([attempt.timer_id for attempt in attempts])
    columns.receipts.extend([attempt.receipt for attempt in attempts])
    columns.payloads.extend([attempt.payload for attempt in attempts])
    columns.deadlines_us.extend([attempt.deadline_us for attempt in attempts])
    if [attempt for attempt in attempts if attempt.run]:
        kinds, indexes = distinct([(a.options, a.number, a.missed) for a in attempts])
    else:
        all_options, indexes = distinct([attempt.options for attempt in attempts])
        kinds = [(options, 1, 0) for options in all_options]
    columns.shared_indexes.extend(indexes)
    for kind in kinds:
        _write_shared(columns.shared.add(), *kind)


def _write_shared(event: pb.Event, options: TimerOptions, number: int, missed: int) -> None:
    event.callback, event.attempt, event.missed = options.queue, number, missed
    for name, value in options.headers:
        event.headers[name] = value
