"""Batch and Pipeline: many operations, applied in order, each with its own result.

A PipelineResponse with results is the same bytes as a BatchResponse.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from timerd.api.call import Call, ChangeHandler, Replies, one_by_one
from timerd.api.handlers import columns, lookups, subscriptions, timers
from timerd.api.handlers.columns import SLICE_ROWS
from timerd.api.idempotency import LASTING, apply_once
from timerd.api.replies import REPLY_BYTES, write_error
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.quantum import Quantum
from timerd.common.slicing import Sliced, in_slices, run_at_once
from timerd.core.engine import Engine
from timerd_client.v1 import timers_pb2 as pb

Request = pb.BatchRequest | pb.PipelineRequest

_ROW_WORK = 4  # a row of its own takes this many times as long as one of a column
# The least of a reply that a row needs: for a short error, or for a success that repeats its id.
_LEAST_ROOM, _LEAST_ROOM_WITH_ID = 128, limits.ID_BYTES + 64

_BY_ROW: dict[str, ChangeHandler] = {
    "schedule": timers.schedule_rows,
    "cancel": timers.cancel,
    "reschedule": timers.reschedule,
    "ack": one_by_one(subscriptions.ack),
}
_LASTING_KINDS = frozenset(LASTING.values())
_BY_COLUMN: dict[str, Callable[[Call, pb.Columns, int], columns.Work]] = {
    "schedule_columns": columns.schedule,
    "cancel_columns": columns.cancel,
    "reschedule_columns": columns.reschedule,
}


def apply(call: Call, request: Request) -> pb.BatchResponse:
    """For a short batch, whose timers have been loaded: all at once."""
    response = pb.BatchResponse()
    run_at_once(_slices(call, request, response))
    return response


async def apply_sliced(call: Call, request: Request) -> pb.BatchResponse:
    """For a long batch: other work goes on meanwhile. A crash leaves all of it, or none."""
    response = pb.BatchResponse()
    async with call.namespace.in_one_commit():
        await call.namespace.run_sliced(_slices(call, request, response))
    return response


def survey(request: Any, engine: Engine) -> tuple[bool, list[str]]:
    """Whether a request is a long batch, and if not its request ids that come with `dedupe_for`.

    Both in one pass, as each pass over the operations costs a twentieth of applying them.
    """
    if not isinstance(request, Request):
        return False, lookups.lasting_ids([request])
    rows, rules, request_ids = len(request.operations), 0, []
    for operation in request.operations[:] if rows <= SLICE_ROWS else ():
        if (kind := operation.WhichOneof("kind")) in _LASTING_KINDS:
            body = getattr(operation, kind)
            if kind == "schedule" and body.rrule:
                rules += 1
            if body.HasField("dedupe_for"):
                request_ids.append(body.request_id)
        elif kind in _BY_COLUMN:
            body = getattr(operation, kind)
            rows += len(body.ids) - 1
            if timers.any_rule(body.shared[:]):
                rules += len(body.ids)
    is_long = rules > 1 or (rows > columns.slice_rows(engine) and not has_only_acks(request))
    return is_long, [] if is_long else request_ids


def has_only_acks(request: Any) -> bool:
    if isinstance(request, Request):
        return all(operation.HasField("ack") for operation in request.operations)
    return type(request) is pb.AckRequest


def _unwrap(operation: pb.Operation) -> tuple[str, Any]:
    kind = operation.WhichOneof("kind")
    return (kind, getattr(operation, kind)) if kind else ("", None)


def _rows(operations: tuple[str, Any]) -> int:
    return (operations[0] in _BY_COLUMN and len(operations[1].ids)) or 1


def _slices(call: Call, request: Request, response: pb.BatchResponse) -> Sliced[None]:
    operations: list[tuple[str, Any]] = []
    for start in range(0, min(len(request.operations), limits.BATCH_OPERATIONS + 1), SLICE_ROWS):
        if start:
            yield None
        operations += map(_unwrap, request.operations[start : start + SLICE_ROWS])
    if (rows := sum(map(_rows, operations))) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(f"operations has more than the limit of {limits.BATCH_OPERATIONS:,}")
    if call.server.stopping and any(kind.startswith("schedule") for kind, _ in operations):
        call.server.require_running()
    room = _room_for_each(operations, rows)
    work, most, quantum = 0, columns.slice_rows(call.engine), Quantum()
    for kind, alike in groupby(operations, itemgetter(0)):
        step = 1 if kind in _BY_COLUMN else min(SLICE_ROWS // _ROW_WORK, call.engine.lookup_rows)
        while bodies := [body for _, body in islice(alike, step)]:
            if work >= most or quantum.spent:
                yield None
                work, quantum = 0, Quantum()
            work += _ROW_WORK * len(bodies)
            if kind not in _BY_COLUMN:
                apply_rows = partial(_apply_rows, call, response, room, kind, bodies)
                yield from in_slices(len(bodies), step, apply_rows)
                continue
            work += len(bodies[0].ids)
            try:
                result = yield from _BY_COLUMN[kind](call, bodies[0], room)
                response.results.add().columns.CopyFrom(result)
            except ApiError as error:
                _add_results(call, response, "", [error], room)


def _room_for_each(operations: list[tuple[str, Any]], rows: int) -> int:
    """Each row's share of the reply, in bytes, beside the receipts, which may all come back."""
    if rows <= 1:
        return REPLY_BYTES
    acks = [body for kind, body in operations if kind == "ack"]
    room: int = (REPLY_BYTES - sum(ack.ByteSize() for ack in acks)) // rows
    if room < _LEAST_ROOM_WITH_ID:  # seldom, so only then are the receipts measured alone
        stale = sum(pb.AckResponse(stale_receipts=ack.receipts).ByteSize() for ack in acks)
        room = (REPLY_BYTES - stale) // rows
        with_id = any(kind == "schedule" for kind, _ in operations)
        if room < (_LEAST_ROOM_WITH_ID if with_id else _LEAST_ROOM):
            raise InvalidArgument(
                "with so many receipts the reply could pass 4 MiB; send smaller batches"
            )
    return room


def _add_results(
    call: Call, response: pb.BatchResponse, field: str, replies: Replies, room: int
) -> None:
    add_result = response.results.add
    for reply in replies:
        if isinstance(reply, ApiError):
            write_error(add_result().error, reply, room)
            call.server.refusals[reply.code] += 1
        else:
            getattr(add_result(), field).MergeFromString(reply)


def _apply_rows(
    call: Call,
    response: pb.BatchResponse,
    room: int,
    kind: str,
    bodies: list[Any],
    start: int,
    stop: int,
) -> Sliced[int]:
    requests = bodies[start:stop]
    replies: Replies
    try:
        if not kind:
            raise InvalidArgument("an operation needs a kind")
        if not call.loaded:
            yield from lookups.load(call, requests, lookups.lasting_ids(requests))
    except ApiError as error:
        replies = [error.with_traceback(None)] * len(requests)
    else:
        handler = _BY_ROW[kind]
        if kind == "schedule" and not call.loaded and timers.any_rule(requests):
            replies = [apply_once(call, handler, [each])[0] for each in Quantum().take(requests)]
        else:
            replies = apply_once(call, handler, requests)
    _add_results(call, response, kind, replies, room)
    return len(replies)
