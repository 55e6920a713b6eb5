"""Due events as the messages of a Subscribe stream."""

from collections.abc import Iterator
from itertools import pairwise

from timerd.api.wire.times import set_us
from timerd.common.columns import distinct
from timerd.common.units import MIB
from timerd.core.sending import Events
from timerd.model.run import Run
from timerd.model.timer import Spec, Timer
from timerd_client.v1 import timers_pb2 as pb

# Receivers refuse messages over 4 MiB, and text can take three times its weight.
_MESSAGE_WEIGHT = MIB

_Shared = tuple[Spec, int, int]  # with the attempt, and the count of missed runs


def messages(events: Events, *, by_column: bool) -> Iterator[bytes]:
    write = _write_columns if by_column else _write_rows
    for start, end in pairwise(_cuts(events.timers)):
        response = pb.SubscribeResponse()
        write(response, events.timers[start:end], events.ids[start:end], events.receipts[start:end])
        yield response.SerializeToString()


def _cuts(timers: list[Timer]) -> list[int]:
    weights = [timer.spec.weight + len(timer.payload) for timer in timers]
    cuts, total = [0], 0
    if sum(weights) > _MESSAGE_WEIGHT:
        for index, weight in enumerate(weights):
            if total + weight > _MESSAGE_WEIGHT:
                cuts.append(index)
                total = 0
            total += weight
    return [*cuts, len(timers)]


def _write_rows(
    response: pb.SubscribeResponse, timers: list[Timer], ids: list[str], receipts: list[str]
) -> None:
    for timer, event_id, receipt in zip(timers, ids, receipts, strict=True):
        event = response.events.add()
        event.id, event.timer_id, event.receipt = event_id, timer.shown_id, receipt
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
        columns.timer_ids.extend([timer.shown_id for timer in timers])
        columns.deadlines_us.extend([timer.deadline_us for timer in timers])
        kinds, indexes = distinct(list(map(_shared, timers)))
    else:
        columns.timer_ids.extend([timer.id for timer in timers])
        columns.deadlines_us.extend([timer.due_us for timer in timers])
        specs, indexes = distinct([timer.spec for timer in timers])
        kinds = [(spec, 1, 0) for spec in specs]
    columns.shared_indexes.extend(indexes)
    for kind in kinds:
        _write_shared(columns.shared.add(), kind)


def _shared(timer: Timer) -> _Shared:
    run = timer.progress
    return (timer.spec, run.attempts + 1, run.missed) if type(run) is Run else (timer.spec, 1, 0)


def _write_shared(event: pb.Event, shared: _Shared) -> None:
    spec, event.attempt, event.missed = shared
    event.callback = spec.lane
    for name, value in spec.headers:
        event.headers[name] = value
