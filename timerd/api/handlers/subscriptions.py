"""Subscribe, Ack and Drain: the calls of those who receive events."""

import asyncio

from timerd.api.call import Call, ServerState
from timerd.api.routing import Write
from timerd.api.wire import events, tags, times
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.units import HOUR, MILLISECOND, SECOND
from timerd.delivery.streams import HEARTBEAT_S, Stream
from timerd.model.attempt import Again, Failure
from timerd.runtime.clock import ManualClock
from timerd_client.v1 import timers_pb2 as pb

_DEFAULT_IN_FLIGHT = 256
_DEFAULT_TIMEOUT_US = 60 * SECOND
# A live stream does not prove a live handler, and behind a proxy not even a live worker.
_DEFAULT_HOLD_US = HOUR


async def subscribe(
    call: Call, request: pb.SubscribeRequest, write: Write, revoked: asyncio.Future[ApiError]
) -> None:
    call.server.require_running()
    names, limit, timeout_us, hold_us = read_request(request)
    real_time, name = on_real_time(call.server), call.namespace.name
    subscription_id = call.engine.subscribe(
        names,
        limit,
        timeout_us,
        max_hold_us=hold_us,
        flow_control=real_time,
        reads_ahead=request.reads_ahead,
    )
    beat = heartbeat(tags.tag(name) + subscription_id, limit, timeout_us)
    stream = Stream(call.namespace, subscription_id, auto_ack=request.auto_ack)
    revoked.add_done_callback(lambda _: stream.end(revoked.result()))
    await stream.run(
        lambda attempts: events.send(write, [(name, attempts)], by_column=request.columns),
        lambda: write(beat),
    )


def read_request(request: pb.SubscribeRequest) -> tuple[list[str], int, int, int]:
    """Its callbacks, its limit, its ack timeout, and its `max_hold` or else 0."""
    if not 1 <= len(request.callbacks) <= limits.CALLBACKS_PER_SUBSCRIBER:
        raise InvalidArgument(f"callbacks must have 1 to {limits.CALLBACKS_PER_SUBSCRIBER:,} names")
    names = [limits.check_callback(name, "each of callbacks") for name in request.callbacks]
    timeout_us = times.duration_us(request, "ack_timeout", least_us=10 * MILLISECOND)
    limits.check_in_flight(limit := request.max_in_flight or _DEFAULT_IN_FLIGHT)
    hold_us = times.duration_us(request, "max_hold", least_us=10 * MILLISECOND)
    if request.auto_extend:
        if request.auto_ack:
            raise InvalidArgument("give auto_extend or auto_ack, which leaves nothing to extend")
        hold_us = hold_us or max(_DEFAULT_HOLD_US, timeout_us)
    elif hold_us:
        raise InvalidArgument("max_hold needs auto_extend")
    return names, limit, timeout_us or _DEFAULT_TIMEOUT_US, hold_us


def on_real_time(server: ServerState) -> bool:
    return not isinstance(server.namespaces.alarm.clock, ManualClock)


def heartbeat(subscription_id: str, limit: int, timeout_us: int) -> bytes:
    response = pb.SubscribeResponse(subscription_id=subscription_id, max_in_flight=limit)
    response.heartbeat.seconds = HEARTBEAT_S
    times.set_us(response.ack_timeout, timeout_us)
    return response.SerializeToString()


def drain(call: Call, request: pb.DrainRequest) -> pb.DrainResponse:
    subscription_id = _own_id(call, request.subscription_id)
    call.engine.drain(subscription_id)
    call.namespace.end_when_idle(subscription_id, None)
    return pb.DrainResponse(in_flight=call.engine.in_flight_of(subscription_id))


def ack(call: Call, request: pb.AckRequest) -> pb.AckResponse:
    engine, given, tag = call.engine, request.receipts[:], tags.tag(call.namespace.name)
    receipts = [receipt.removeprefix(tag) for receipt in given]
    if len(receipts) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(
            f"receipts has {len(receipts):,}; the limit is {limits.BATCH_OPERATIONS:,}"
        )
    if request.HasField("window"):
        limits.check_in_flight(request.window.max_in_flight)
    match request.WhichOneof("action"):
        case None:
            stale = engine.ack(receipts)
        case "again":
            stale = engine.ack(receipts, _again(call, request.again, len(receipts)))
        case "fail":
            stale = engine.fail(receipts, _failure(request.fail))
        case "extend":
            duration_us = times.duration_us(request, "extend", least_us=10 * MILLISECOND)
            stale = engine.extend(receipts, duration_us)
        case _:
            if not request.hand_back:
                raise InvalidArgument("hand_back must be true, or left out to finish the events")
            stale = engine.hand_back(receipts)
    if request.HasField("window"):
        engine.resize(_own_id(call, request.window.subscription_id), request.window.max_in_flight)
    if stale:
        stale = list(map(dict(zip(receipts, given, strict=True)).__getitem__, stale))
    return pb.AckResponse(stale_receipts=stale)


def _own_id(call: Call, subscription_id: str) -> str:
    """As the engine knows it. A wide subscription cannot be reached through one namespace."""
    own_id = subscription_id.removeprefix(tags.tag(call.namespace.name))
    return "" if tags.namespace_of(own_id) else own_id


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
