"""Due events as the messages of a Subscribe stream."""

from collections.abc import Iterator
from itertools import pairwise

from timerd.api.wire.times import set_us
from timerd.common.columns import distinct
from timerd.common.units import MIB
from timerd.core.sending import Events
from timerd.model.run import Run
from timerd.model.timer import Timer, TimerOptions
from timerd_client.v1 import timers_pb2 as pb

# Receivers refuse messages over 4 MiB, and text can take three times its size.
_MESSAGE_WEIGHT = MIB

_Shared = tuple[TimerOptions, int, int]  # with the attempt, and the count of missed runs


def messages(events: Events, *, by_column: bool) -> Iterator[bytes]:
    write = _write_columns if by_column else _write_rows
    for start, end in pairwise(_cuts(events.timers)):
        response = pb.SubscribeResponse()
        write(response, events.timers[start:end], events.ids[start:end], events.receipts[start:end])
        yield response.SerializeToString()


def _cuts(timers: list[Timer]) -> list[int]:
    weights = [timer.options.size_bytes + len(timer.payload) for timer in timers]
    cuts, total = [0], 0
    if sum(weights) > _MESSAGE_WEIGHT:
        for index, size_bytes in enumerate(weights):
            if total + size_bytes > _MESSAGE_WEIGHT:
                cuts.append(index)
                total = 0
            total += size_bytes
    return [*cuts, len(timers)]


def _write_rows(
    response: pb.SubscribeResponse, timers: list[Timer], ids: list[str], receipts: list[str]
) -> None:
    for timer, event_id, receipt in zip(timers, ids, receipts, strict=True):
        event = response.events.add()
        event.id, event.timer_id, event.receipt = event_id, timer.public_id, receipt
        event.payload = timer.payload
        set_us(event.deadline, timer.deadline_us)
        _write_shared(event, _shared(timer))


def _write_columns(
    response: pb.SubscribeResponse, timers: list[Timer], ids: list[str], receipts: list[str]
) -> None:
    columns = response.columns
    columns.ids.extend(ids)
    columns.receipts.extend(receipts)
    columns.payloads.extend([timer.payload for timer in timers])
    if [timer for timer in timers if timer.progress]:
        columns.timer_ids.extend([timer.public_id for timer in timers])
        columns.deadlines_us.extend([timer.deadline_us for timer in timers])
        kinds, indexes = distinct(list(map(_shared, timers)))
    else:
        columns.timer_ids.extend([timer.id for timer in timers])
        columns.deadlines_us.extend([timer.due_us for timer in timers])
        all_options, indexes = distinct([timer.options for timer in timers])
        kinds = [(options, 1, 0) for options in all_options]
    columns.shared_indexes.extend(indexes)
    for kind in kinds:
        _write_shared(columns.shared.add(), kind)


def _shared(timer: Timer) -> _Shared:
    run = timer.progress
    return (
        (timer.options, run.attempts + 1, run.missed) if type(run) is Run else (timer.options, 1, 0)
    )


def _write_shared(event: pb.Event, shared: _Shared) -> None:
    options, event.attempt, event.missed = shared
    event.callback = options.queue
    for name, value in options.headers:
        event.headers[name] = value
