"""Batch and Pipeline: many operations, applied in order, each with its own result.

A PipelineResponse with results is the same bytes as a BatchResponse.
"""

from collections.abc import Callable, Generator
from itertools import groupby, islice
from typing import Any

from google.protobuf.message import Message

from timerd.api import by_column, operations
from timerd.api.by_column import SLICE_ROWS
from timerd.api.call import Call, apply_once
from timerd.api.operations import Replies, write_error
from timerd.core import limits
from timerd.core.errors import Invalid, Refusal
from timerd_client.v1 import timers_pb2 as pb

Request = pb.BatchRequest | pb.PipelineRequest

_ROW_WORK = 3  # a row of its own takes this many times as long as one of a column

_ALONE: dict[str, tuple[Callable[[Call, Any], Message], Any]] = {
    "schedule": (operations.schedule_row, pb.ScheduleResponse),
    "cancel": (operations.cancel, pb.CancelResponse),
    "reschedule": (operations.reschedule, pb.RescheduleResponse),
    "ack": (operations.ack, pb.AckResponse),
}
_BY_ROW: dict[str, Callable[[Call, list[Any]], Replies]] = {
    "schedule": operations.schedule_rows,
    "cancel": operations.cancel_rows,
    "reschedule": operations.reschedule_rows,
}
_BY_COLUMN: dict[str, Callable[[Call, pb.Columns], by_column.Work]] = {
    "schedule_columns": by_column.schedule,
    "cancel_columns": by_column.cancel,
    "reschedule_columns": by_column.reschedule,
}


def apply(call: Call, request: Request) -> pb.BatchResponse:
    response = pb.BatchResponse()
    for _ in _slices(call, request, response):
        pass
    return response


async def apply_in_turns(call: Call, request: Request) -> pb.BatchResponse:
    """Events leave on time meanwhile. A crash leaves all of it stored with its answer, or none."""
    response = pb.BatchResponse()
    async with call.namespace.in_one_commit():
        await call.namespace.finish(_slices(call, request, response))
    return response


def is_long(request: Any) -> bool:
    return (
        isinstance(request, Request)
        and (len(request.operations) > SLICE_ROWS or _rows(request, _kinds(request)) > SLICE_ROWS)
        and not has_only_acks(request)
    )


def has_only_acks(request: Any) -> bool:
    if isinstance(request, Request):
        return all(operation.HasField("ack") for operation in request.operations)
    return type(request) is pb.AckRequest


def _kinds(request: Request) -> list[str]:
    # One more than the limit is enough to refuse it.
    some = request.operations[: limits.BATCH_OPERATIONS + 1]
    return [operation.WhichOneof("kind") or "" for operation in some]


def _rows(request: Request, kinds: list[str]) -> int:
    rows = len(kinds)
    for place, kind in enumerate(kinds):
        if kind in _BY_COLUMN:
            rows += max(0, len(getattr(request.operations[place], kind).ids) - 1)
    return rows


def _slices(
    call: Call, request: Request, response: pb.BatchResponse
) -> Generator[None, None, None]:
    kinds = _kinds(request)
    if _rows(request, kinds) > limits.BATCH_OPERATIONS:
        raise Invalid(f"operations has more than the limit of {limits.BATCH_OPERATIONS:,}")
    if "schedule_columns" in kinds or "schedule" in kinds:
        call.site.require_running()
    add_result = response.results.add
    start = work = 0
    for kind, alike in groupby(kinds):
        step = 1 if kind in _BY_COLUMN else SLICE_ROWS // _ROW_WORK
        while count := len(list(islice(alike, step))):
            if work >= SLICE_ROWS:
                work = 0
                yield
            some = request.operations[start : start + count]
            bodies: list[Any] = [
                getattr(operation, kind) if kind else operation for operation in some
            ]
            start += count
            if kind in _BY_COLUMN:
                field, replies = "columns", [(yield from _apply_columns(call, kind, bodies[0]))]
                work += _ROW_WORK + len(bodies[0].ids)
            else:
                field, replies = kind, _apply_alike(call, kind, bodies)
                work += (_ROW_WORK + 1) * count
            for reply in replies:
                if isinstance(reply, Refusal):
                    write_error(add_result().error, reply)
                    call.site.refusals[reply.code] += 1
                else:
                    getattr(add_result(), field).CopyFrom(reply)


def _apply_columns(call: Call, kind: str, columns: pb.Columns) -> Generator[None, None, Any]:
    try:
        return (yield from _BY_COLUMN[kind](call, columns))
    except Refusal as refusal:
        return refusal.with_traceback(None)


def _apply_alike(call: Call, kind: str, requests: list[Any]) -> Replies:
    """Neighbours go to the engine together, unless they have answers of their own to remember."""
    if not kind:
        return [Invalid("an operation needs a kind")] * len(requests)
    if kind in _BY_ROW and not any(request.request_id for request in requests):
        return _BY_ROW[kind](call, requests)
    handler, response_type = _ALONE[kind]
    replies: Replies = []
    for request in requests:
        try:
            replies.append(response_type.FromString(apply_once(call, handler, request)))
        except Refusal as refusal:
            replies.append(refusal.with_traceback(None))
    return replies
