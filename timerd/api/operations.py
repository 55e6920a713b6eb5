"""Schedule, Cancel, Reschedule and Ack: alone, in batches, and by column."""

from collections.abc import Callable
from typing import Any

from timerd.api.call import Call, apply_once
from timerd.api.wire import options, times
from timerd.core import limits
from timerd.core.columns import spread
from timerd.core.errors import Invalid, Refusal
from timerd.core.outcomes import Again, Failure
from timerd.core.scheduling import Order, Results
from timerd.core.units import MILLISECOND
from timerd_client.v1 import timers_pb2 as pb


def schedule(call: Call, request: pb.ScheduleRequest) -> pb.ScheduleResponse:
    call.site.require_running()
    timer_id, payload = request.id, request.payload
    start_us = times.deadline_us(request, call.now_us)
    order = options.take_order(request, call.site.policy, call.namespace.name)
    starts_us = [] if start_us is None else [start_us]
    results = call.engine.scheduling.schedule([order], [timer_id], starts_us, [payload])
    response = pb.ScheduleResponse(outcome=_outcome(results))
    response.id = timer_id or f"{results.id_prefix}0"
    times.set_us(response.deadline, results.deadlines_us.get(0, start_us or 0))
    return response


def cancel(call: Call, request: pb.CancelRequest) -> pb.CancelResponse:
    return pb.CancelResponse(outcome=_outcome(call.engine.scheduling.cancel([request.id])))


def reschedule(call: Call, request: pb.RescheduleRequest) -> pb.RescheduleResponse:
    deadline_us = times.required_deadline_us(request, call.now_us)
    results = call.engine.scheduling.reschedule([request.id], [deadline_us])
    _outcome(results)
    response = pb.RescheduleResponse()
    times.set_us(response.deadline, results.deadlines_us.get(0, deadline_us))
    return response


def ack(call: Call, request: pb.AckRequest) -> pb.AckResponse:
    attempts, receipts = call.engine.attempts, request.receipts[:]
    if len(receipts) > limits.BATCH_OPERATIONS:
        raise Invalid(f"receipts has {len(receipts):,}; the limit is {limits.BATCH_OPERATIONS:,}")
    if request.HasField("window"):
        call.engine.resize(request.window.subscription_id, request.window.max_in_flight)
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
    for kind, body in operations:
        result = response.results.add()
        try:
            if handler := _SINGLE.get(kind):
                reply = getattr(result, kind)
                reply.MergeFromString(apply_once(call, handler, body))
                reply.SetInParent()
            elif by_column := _BY_COLUMN.get(kind):
                _write_results(result.columns, by_column(call, body), call.now_us)
            else:
                raise Invalid("an operation needs a kind")
        except Refusal as refusal:
            write_error(result.error, refusal)
            call.site.refusals[refusal.code] += 1
    return response


def has_only_acks(request: Any) -> bool:
    if type(request) in (pb.BatchRequest, pb.PipelineRequest):
        return all(operation.HasField("ack") for operation in request.operations)
    return type(request) is pb.AckRequest


def write_error(error: pb.Error, refusal: Refusal) -> None:
    error.code, error.message = refusal.code, str(refusal)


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


_SINGLE: dict[str, Callable[[Call, Any], Any]] = {
    "schedule": schedule,
    "cancel": cancel,
    "reschedule": reschedule,
    "ack": ack,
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


def _write_results(message: pb.ColumnsResult, results: Results, now_us: int) -> None:
    message.outcomes, message.now_us = bytes(results.outcomes), now_us
    message.id_prefix = results.id_prefix
    if results.deadlines_us:
        message.deadlines_us.update(results.deadlines_us)
    errors = message.errors
    for row, refusal in results.errors.items():
        write_error(errors[row], refusal)


def _outcome(results: Results) -> Any:
    """Of the only row. The core's outcomes have the numbers of the proto's."""
    if results.errors:
        raise results.errors.pop(0)
    return results.outcomes[0]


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
