"""Schedule, Cancel, Reschedule and Ack: alone, and as the rows of a batch."""

from itertools import groupby
from typing import Any

from google.protobuf.message import Message

from timerd.api.call import Call
from timerd.api.replies import REPLY_BYTES, shorten
from timerd.api.wire import definitions, times
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.units import MILLISECOND
from timerd.core.commands import ScheduleOptions
from timerd.core.outcomes import Again, Failure
from timerd_client.v1 import timers_pb2 as pb

Replies = list[Any]  # for each request, its response or its refusal
_FAILED_ROW_BYTES = 80  # the most that one takes in a reply, beside its message
# The core's outcomes have the numbers of the proto's.
_CANCEL_RESPONSES = [pb.CancelResponse(outcome=name) for name, _ in pb.CancelOutcome.items()]


def schedule(call: Call, request: pb.ScheduleRequest) -> Message:
    call.server.require_running()
    return schedule_row(call, request)


def schedule_row(call: Call, request: pb.ScheduleRequest) -> Message:
    """A batch that has begun goes on to its end, even if the daemon starts to stop."""
    return _only(schedule_rows(call, [request]))


def cancel(call: Call, request: pb.CancelRequest) -> Message:
    return _only(cancel_rows(call, [request]))


def reschedule(call: Call, request: pb.RescheduleRequest) -> Message:
    return _only(reschedule_rows(call, [request]))


def ack(call: Call, request: pb.AckRequest) -> pb.AckResponse:
    attempts, receipts = call.engine.attempts, request.receipts[:]
    if len(receipts) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(
            f"receipts has {len(receipts):,}; the limit is {limits.BATCH_OPERATIONS:,}"
        )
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
                raise InvalidArgument("hand_back must be true, or left out to finish the events")
            stale = attempts.hand_back(receipts)
    if request.HasField("window"):
        call.engine.resize(request.window.subscription_id, request.window.max_in_flight)
    return pb.AckResponse(stale_receipts=stale)


def write_error(error: pb.Error, refusal: ApiError, room: int = REPLY_BYTES) -> None:
    """`room` is the row's share of the reply, in bytes."""
    error.code, error.message = refusal.code, shorten(str(refusal), room - _FAILED_ROW_BYTES)


def schedule_rows(call: Call, requests: list[pb.ScheduleRequest]) -> Replies:
    now_us, policy, namespace = call.now_us, call.server.policy, call.namespace.name
    queues = call.engine.queues
    rows = []
    for request in requests:
        timer_id, payload = request.id, request.payload
        order: ScheduleOptions | ApiError
        by_delay = request.HasField("delay")
        try:
            start_us = times.deadline_us(request, now_us)
            order = definitions.take_order(request, policy, namespace)
            if order.options.headers:
                queues.check_headers(order.options)
        except ApiError as refusal:
            start_us, order = now_us, refusal.with_traceback(None)
        rows.append((order, timer_id, start_us, payload, by_delay))
    replies: Replies = []
    for (untimed, by_delay), group in groupby(rows, lambda row: (row[2] is None, row[4])):
        orders, ids, starts_us, payloads, _ = zip(*group, strict=True)
        results = call.engine.scheduling.schedule(
            orders, ids, () if untimed else starts_us, payloads, by_delay=by_delay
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


def cancel_rows(call: Call, requests: list[pb.CancelRequest]) -> Replies:
    results = call.engine.scheduling.cancel([request.id for request in requests])
    return [
        _CANCEL_RESPONSES[outcome] if outcome else results.errors[row]
        for row, outcome in enumerate(results.outcomes)
    ]


def reschedule_rows(call: Call, requests: list[pb.RescheduleRequest]) -> Replies:
    replies: Replies = []
    for by_delay, group in groupby(requests, lambda request: request.HasField("delay")):
        places, ids, deadlines_us = [], [], []
        for request in group:
            try:
                deadlines_us.append(times.required_deadline_us(request, call.now_us))
                places.append(len(replies))
                ids.append(request.id)
                replies.append(pb.RescheduleResponse())
            except ApiError as refusal:
                replies.append(refusal.with_traceback(None))
        results = call.engine.scheduling.reschedule(ids, deadlines_us, by_delay=by_delay)
        for row, place in enumerate(places):
            if results.outcomes[row]:
                deadline_us = results.deadlines_us.get(row, deadlines_us[row])
                times.set_us(replies[place].deadline, deadline_us)
            else:
                replies[place] = results.errors[row]
    return replies


def _only(replies: Replies) -> Message:
    if isinstance(replies[0], ApiError):
        raise replies.pop()
    response: Message = replies[0]
    return response


def _again(call: Call, again: pb.Again, count: int) -> Again:
    deadline_us = times.required_deadline_us(again, call.now_us)
    limits.check_deadline(deadline_us, call.now_us, "again.delay or again.deadline")
    if not again.HasField("payload"):
        return Again(deadline_us, None, again.HasField("delay"))
    limits.check_size("again.payload", len(again.payload), limits.PAYLOAD_BYTES)
    size = count * len(again.payload)
    limits.check_size("again.payload, for all the receipts,", size, limits.BATCH_BYTES)
    return Again(deadline_us, again.payload, again.HasField("delay"))


def _failure(fail: pb.Failure) -> Failure:
    asked = fail.HasField("retry_after")
    delay_us = times.duration_us(fail, "retry_after", prefix="fail.") if asked else None
    return Failure(
        fail.reason or "failed", permanent=fail.permanent, delay_us=delay_us, from_subscriber=True
    )
