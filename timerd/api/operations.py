"""Schedule, Cancel, Reschedule and Ack: alone, in batches, and by column."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any

from google.protobuf.message import Message

from timerd.api.call import Call, apply_once
from timerd.api.wire import options, times
from timerd.core import limits
from timerd.core.columns import spread
from timerd.core.errors import Invalid, Refusal
from timerd.core.outcomes import Again, Failure
from timerd.core.scheduling import Order, Results
from timerd.core.units import MILLISECOND
from timerd_client.v1 import timers_pb2 as pb

Replies = list[Any]  # for each request, its response or its refusal
# The core's outcomes have the numbers of the proto's.
_CANCEL_RESPONSES = [pb.CancelResponse(outcome=name) for name, _ in pb.CancelOutcome.items()]


def schedule(call: Call, request: pb.ScheduleRequest) -> Message:
    return _only(_schedule_rows(call, [request]))


def cancel(call: Call, request: pb.CancelRequest) -> Message:
    return _only(_cancel_rows(call, [request]))


def reschedule(call: Call, request: pb.RescheduleRequest) -> Message:
    return _only(_reschedule_rows(call, [request]))


def ack(call: Call, request: pb.AckRequest) -> pb.AckResponse:
    attempts, receipts = call.engine.attempts, request.receipts[:]
    if len(receipts) > limits.BATCH_OPERATIONS:
        raise Invalid(f"receipts has {len(receipts):,}; the limit is {limits.BATCH_OPERATIONS:,}")
    if request.HasField("window"):
        limits.check_in_flight(request.window.max_in_flight)
    match request.WhichOneof("action"):
        case None:
            stale = attempts.finish(receipts)
        case "again":
            stale = attempts.finish(receipts, _again(call, request.again, len(receipts)))
        case "fail":
            stale = attempts.fail(receipts, _failure(request.fail))
        case "extend":
            duration_us = times.duration_us(request, "extend", least_us=10 * MILLISECOND)
            stale = attempts.extend(receipts, duration_us)
        case _:
            if not request.hand_back:
                raise Invalid("hand_back must be true, or left out to finish the events")
            stale = attempts.hand_back(receipts)
    if request.HasField("window"):
        call.engine.resize(request.window.subscription_id, request.window.max_in_flight)
    return pb.AckResponse(stale_receipts=stale)


def batch(call: Call, request: pb.BatchRequest | pb.PipelineRequest) -> pb.BatchResponse:
    """A PipelineResponse with results is the same bytes."""
    operations = []
    count = 0
    for operation in request.operations:
        kind = operation.WhichOneof("kind")
        body = getattr(operation, kind) if kind else None
        operations.append((kind or "", body))
        count += max(1, len(body.ids)) if type(body) is pb.Columns else 1
        if count > limits.BATCH_OPERATIONS:
            raise Invalid(f"operations has more than the limit of {limits.BATCH_OPERATIONS:,}")
        if kind in ("schedule", "schedule_columns"):
            call.site.require_running()
    response = pb.BatchResponse()
    add_result = response.results.add
    for kind, alike in groupby(operations, itemgetter(0)):
        field = kind if kind in _ALONE else "columns"
        for reply in _apply_alike(call, kind, [body for _, body in alike]):
            if isinstance(reply, Refusal):
                write_error(add_result().error, reply)
                call.site.refusals[reply.code] += 1
            else:
                getattr(add_result(), field).CopyFrom(reply)
    return response


def has_only_acks(request: Any) -> bool:
    if type(request) in (pb.BatchRequest, pb.PipelineRequest):
        return all(operation.HasField("ack") for operation in request.operations)
    return type(request) is pb.AckRequest


def write_error(error: pb.Error, refusal: Refusal) -> None:
    error.code, error.message = refusal.code, str(refusal)


def _apply_alike(call: Call, kind: str, requests: list[Any]) -> Replies:
    """Neighbours go to the engine together, unless they have answers of their own to remember."""
    if kind in _BY_ROW and not any(request.request_id for request in requests):
        return _BY_ROW[kind](call, requests)
    replies: Replies = []
    for request in requests:
        try:
            if kind in _ALONE:
                handler, response_type = _ALONE[kind]
                replies.append(response_type.FromString(apply_once(call, handler, request)))
            elif kind in _BY_COLUMN:
                replies.append(_columns_result(_BY_COLUMN[kind](call, request), call.now_us))
            else:
                raise Invalid("an operation needs a kind")
        except Refusal as refusal:
            replies.append(refusal.with_traceback(None))
    return replies


def _schedule_rows(call: Call, requests: list[pb.ScheduleRequest]) -> Replies:
    call.site.require_running()
    now_us, policy, namespace = call.now_us, call.site.policy, call.namespace.name
    rows = []
    for request in requests:
        timer_id, payload = request.id, request.payload
        order: Order | Refusal
        try:
            start_us = times.deadline_us(request, now_us)
            order = options.take_order(request, policy, namespace)
        except Refusal as refusal:
            start_us, order = now_us, refusal.with_traceback(None)
        rows.append((order, timer_id, start_us, payload))
    replies: Replies = []
    for untimed, group in groupby(rows, lambda row: row[2] is None):
        orders, ids, starts_us, payloads = zip(*group, strict=True)
        results = call.engine.scheduling.schedule(
            orders, ids, () if untimed else starts_us, payloads
        )
        for row, outcome in enumerate(results.outcomes):
            if not outcome:
                replies.append(results.errors[row])
                continue
            response: Any = pb.ScheduleResponse()
            response.id, response.outcome = ids[row] or f"{results.id_prefix}{row}", outcome
            times.set_us(response.deadline, results.deadlines_us.get(row, starts_us[row]))
            replies.append(response)
    return replies


def _cancel_rows(call: Call, requests: list[pb.CancelRequest]) -> Replies:
    results = call.engine.scheduling.cancel([request.id for request in requests])
    return [
        _CANCEL_RESPONSES[outcome] if outcome else results.errors[row]
        for row, outcome in enumerate(results.outcomes)
    ]


def _reschedule_rows(call: Call, requests: list[pb.RescheduleRequest]) -> Replies:
    replies: Replies = []
    places, deadlines_us = [], []
    for place, request in enumerate(requests):
        try:
            deadlines_us.append(times.required_deadline_us(request, call.now_us))
            places.append(place)
            replies.append(pb.RescheduleResponse())
        except Refusal as refusal:
            replies.append(refusal.with_traceback(None))
    results = call.engine.scheduling.reschedule([requests[p].id for p in places], deadlines_us)
    for row, place in enumerate(places):
        if results.outcomes[row]:
            times.set_us(replies[place].deadline, results.deadlines_us.get(row, deadlines_us[row]))
        else:
            replies[place] = results.errors[row]
    return replies


def _only(replies: Replies) -> Message:
    if isinstance(replies[0], Refusal):
        raise replies.pop()
    response: Message = replies[0]
    return response


def _schedule_columns(call: Call, columns: pb.Columns) -> Results:
    ids = columns.ids[:]
    payloads = _column(columns, "payloads", len(ids))
    deadlines_us = _deadlines_us(call, columns, len(ids))
    indexes = _column(columns, "shared_indexes", len(ids))
    if max(indexes, default=0) >= len(columns.shared) or (len(columns.shared) > 1 and not indexes):
        raise Invalid("shared needs one item, or shared_indexes must name one for each row")
    if len(columns.shared) > max(len(ids), 1):
        raise Invalid("shared has more items than there are rows")
    kinds: list[Order | Refusal] = []
    for request in columns.shared:
        try:
            kinds.append(options.read_order(request, call.site.policy, call.namespace.name))
        except Refusal as refusal:
            kinds.append(refusal.with_traceback(None))
    orders = spread(kinds, indexes, len(ids))
    results = call.engine.scheduling.schedule(orders, ids, deadlines_us, payloads)
    for error in results.errors.values():
        call.site.refusals[error.code] += 1
    return results


def _cancel_columns(call: Call, columns: pb.Columns) -> Results:
    return call.engine.scheduling.cancel(columns.ids[:])


def _reschedule_columns(call: Call, columns: pb.Columns) -> Results:
    ids = columns.ids[:]
    deadlines_us = _deadlines_us(call, columns, len(ids))
    if ids and not deadlines_us:
        raise Invalid("delays_us or deadlines_us is required")
    return call.engine.scheduling.reschedule(ids, deadlines_us)


_ALONE: dict[str, tuple[Callable[[Call, Any], Message], Any]] = {
    "schedule": (schedule, pb.ScheduleResponse),
    "cancel": (cancel, pb.CancelResponse),
    "reschedule": (reschedule, pb.RescheduleResponse),
    "ack": (ack, pb.AckResponse),
}
_BY_ROW: dict[str, Callable[[Call, list[Any]], Replies]] = {
    "schedule": _schedule_rows,
    "cancel": _cancel_rows,
    "reschedule": _reschedule_rows,
}
_BY_COLUMN: dict[str, Callable[[Call, Any], Results]] = {
    "schedule_columns": _schedule_columns,
    "cancel_columns": _cancel_columns,
    "reschedule_columns": _reschedule_columns,
}


def _column(columns: pb.Columns, name: str, rows: int) -> list[Any]:
    values: list[Any] = getattr(columns, name)[:]
    if values and len(values) != rows:
        raise Invalid(f"{name} has {len(values):,} items for {rows:,} ids")
    return values


def _deadlines_us(call: Call, columns: pb.Columns, rows: int) -> list[int]:
    delays_us = _column(columns, "delays_us", rows)
    if not delays_us:
        return _column(columns, "deadlines_us", rows)
    if columns.deadlines_us:
        raise Invalid("give delays_us or deadlines_us, not both")
    now_us = call.now_us
    return [now_us + delay_us for delay_us in delays_us]


def _columns_result(results: Results, now_us: int) -> pb.ColumnsResult:
    message = pb.ColumnsResult()
    message.outcomes, message.now_us = bytes(results.outcomes), now_us
    message.id_prefix = results.id_prefix
    if results.deadlines_us:
        message.deadlines_us.update(results.deadlines_us)
    for row, refusal in results.errors.items():
        write_error(message.errors[row], refusal)
    return message


def _again(call: Call, again: pb.Again, count: int) -> Again:
    deadline_us = times.required_deadline_us(again, call.now_us)
    limits.check_deadline(deadline_us, call.now_us, "again.delay or again.deadline")
    if not again.HasField("payload"):
        return Again(deadline_us)
    limits.check_size("again.payload", len(again.payload), limits.PAYLOAD_BYTES)
    size = count * len(again.payload)
    limits.check_size("again.payload, for all the receipts,", size, limits.BATCH_BYTES)
    return Again(deadline_us, again.payload)


def _failure(fail: pb.Failure) -> Failure:
    asked = fail.HasField("retry_after")
    delay_us = times.duration_us(fail, "retry_after", prefix="fail.") if asked else None
    return Failure(
        fail.reason or "failed", permanent=fail.permanent, delay_us=delay_us, from_subscriber=True
    )
