"""The calls that change timers. Schedule, Cancel and Reschedule take many requests at once."""

from itertools import groupby
from operator import attrgetter
from typing import Any

from timerd.api.call import Call, Replies
from timerd.api.handlers.filters import with_terms
from timerd.api.wire import times
from timerd.api.wire.options import take_schedule_options
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.model.filters import TimerFilter
from timerd.model.options import ScheduleOptions
from timerd.model.results import CancelOutcome
from timerd_client.v1 import timers_pb2 as pb

_RULE = attrgetter("rrule")
# The core's outcomes have the numbers of the proto's.
_CANCEL_REPLIES = [
    pb.CancelResponse(outcome=name).SerializeToString() for name, _ in pb.CancelOutcome.items()
]


def any_rule(requests: list[pb.ScheduleRequest]) -> bool:
    """What a calendar rule costs is not known until it is worked out, so it may need a slice."""
    return any(map(_RULE, requests))


def schedule(call: Call, requests: list[pb.ScheduleRequest]) -> Replies:
    try:
        call.server.require_running()
    except ApiError as error:
        return [error.with_traceback(None)] * len(requests)
    return schedule_rows(call, requests)


def schedule_rows(call: Call, requests: list[pb.ScheduleRequest]) -> Replies:
    """`schedule` without its check, so that a batch can finish while the daemon stops."""
    now_us, policy, namespace = call.now_us, call.server.policy, call.namespace.name
    rows = []
    for request in requests:
        timer_id, payload = request.id, request.payload
        options: ScheduleOptions | ApiError
        by_delay = request.HasField("delay")
        try:
            start_us = times.deadline_us(request, now_us)
            options = take_schedule_options(request, policy, namespace)
        except ApiError as error:
            start_us, options = now_us, error.with_traceback(None)
        rows.append((options, timer_id, start_us, payload, by_delay))
    replies: Replies = []
    response: Any = pb.ScheduleResponse()  # filling one again is quicker than making another
    deadline = response.deadline
    for (untimed, by_delay), group in groupby(rows, lambda row: (row[2] is None, row[4])):
        column, ids, starts_us, payloads, _ = zip(*group, strict=True)
        results = call.engine.schedule(
            column, ids, () if untimed else starts_us, payloads, by_delay=by_delay
        )
        for row, outcome in enumerate(results.outcomes):
            if not outcome:
                replies.append(results.errors[row])
                continue
            response.id, response.outcome = ids[row] or f"{results.id_prefix}{row}", outcome
            times.set_us(deadline, results.deadlines_us.get(row, starts_us[row]))
            replies.append(response.SerializeToString())
    return replies


def cancel(call: Call, requests: list[pb.CancelRequest]) -> Replies:
    results = call.engine.cancel([request.id for request in requests])
    return [
        _CANCEL_REPLIES[outcome] if outcome else results.errors[row]
        for row, outcome in enumerate(results.outcomes)
    ]


def reschedule(call: Call, requests: list[pb.RescheduleRequest]) -> Replies:
    replies: Replies = []
    response = pb.RescheduleResponse()
    for by_delay, group in groupby(requests, lambda request: request.HasField("delay")):
        places, ids, deadlines_us = [], [], []
        for request in group:
            try:
                deadlines_us.append(times.required_deadline_us(request, call.now_us))
                places.append(len(replies))
                ids.append(request.id)
                replies.append(b"")
            except ApiError as error:
                replies.append(error.with_traceback(None))
        results = call.engine.reschedule(ids, deadlines_us, by_delay=by_delay)
        for row, place in enumerate(places):
            if results.outcomes[row]:
                times.set_us(response.deadline, results.deadlines_us.get(row, deadlines_us[row]))
                replies[place] = response.SerializeToString()
            else:
                replies[place] = results.errors[row]
    return replies


def pause(call: Call, request: pb.PauseRequest) -> pb.PauseResponse:
    _set_paused(call, request, True)
    return pb.PauseResponse()


def resume(call: Call, request: pb.ResumeRequest) -> pb.ResumeResponse:
    _set_paused(call, request, False)
    return pb.ResumeResponse()


def run_now(call: Call, request: pb.RunNowRequest) -> pb.RunNowResponse:
    call.engine.run_now(request.id)
    return pb.RunNowResponse()


async def cancel_many(call: Call, request: pb.CancelManyRequest) -> pb.CancelManyResponse:
    wanted = with_terms(TimerFilter(request.callback, request.id_prefix), request)
    if wanted == TimerFilter():
        raise InvalidArgument("callback or id_prefix is required, or else labels or key")
    outcomes = await call.namespace.run_change(call.engine.cancel_matching(wanted, request.dry_run))
    return pb.CancelManyResponse(
        cancelled=outcomes[CancelOutcome.CANCELLED], too_late=outcomes[CancelOutcome.TOO_LATE]
    )


def _set_paused(call: Call, request: pb.PauseRequest | pb.ResumeRequest, paused: bool) -> None:
    if bool(request.id) == bool(request.callback):
        raise InvalidArgument("give exactly one of id and callback")
    if request.id:
        call.engine.set_paused(request.id, paused)
    else:
        call.engine.set_callback_paused(limits.check_callback(request.callback), paused)
