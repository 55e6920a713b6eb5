"""Subscribe."""

from collections.abc import Awaitable, Callable

from timerd.api.call import Call
from timerd.api.wire import events as wire
from timerd.api.wire import times
from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.common.units import MILLISECOND, SECOND
from timerd.core.dispatch.flow_control import FlowControl
from timerd.core.sending import Events
from timerd.delivery.streams import HEARTBEAT_S, Stream
from timerd.runtime.clock import ManualClock
from timerd_client.v1 import timers_pb2 as pb

_DEFAULT_IN_FLIGHT = 256
_DEFAULT_TIMEOUT_US = 60 * SECOND


async def subscribe(
    call: Call, request: pb.SubscribeRequest, write: Callable[[bytes], Awaitable[None]]
) -> None:
    call.server.require_running()
    if not 1 <= len(request.callbacks) <= limits.CALLBACKS_PER_SUBSCRIBER:
        raise InvalidArgument(f"callbacks must have 1 to {limits.CALLBACKS_PER_SUBSCRIBER:,} names")
    names = [limits.check_callback(name, "each of callbacks") for name in request.callbacks]
    timeout_us = times.duration_us(request, "ack_timeout", least_us=10 * MILLISECOND)
    subscriber = call.engine.subscribe(
        names, request.max_in_flight or _DEFAULT_IN_FLIGHT, timeout_us or _DEFAULT_TIMEOUT_US
    )
    heartbeat = pb.SubscribeResponse(
        subscription_id=subscriber.name, max_in_flight=subscriber.limit
    )
    heartbeat.heartbeat.seconds = HEARTBEAT_S
    times.set_us(heartbeat.ack_timeout, subscriber.ack_timeout_us)

    async def send(events: Events) -> None:
        for message in wire.messages(events, by_column=request.columns):
            await write(message)

    if not isinstance(call.server.namespaces.alarm.clock, ManualClock):
        subscriber.flow_control = FlowControl(reads_ahead=request.reads_ahead)
    stream = Stream(call.namespace, subscriber, auto_ack=request.auto_ack)
    call.interrupt = stream.end
    await stream.run(send, lambda: write(heartbeat.SerializeToString()))
