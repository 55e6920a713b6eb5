"""The gRPC port: the table of RPCs, with the standard health and reflection services."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from timerd.api.replies import write_error
from timerd.api.routing import HOPS_KEY, NAMESPACE_KEY, OWNER_KEY, REFUSED_KEY, Caller, NotHere
from timerd.api.rpcs import RPCS, SERVICE, Kind, Rpc
from timerd.api.service import Service
from timerd.api.transport import timeouts
from timerd.api.transport.tls import Tls
from timerd.common import limits
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.units import KIB
from timerd.store.committer import Waiter
from timerd_client.v1 import timers_pb2 as pb

_OPTIONS = {
    "grpc.so_reuseport": 0,  # or a second daemon would silently share the port
    # Above the limit, so that a request just over it is told which field is too large.
    "grpc.max_receive_message_length": 2 * limits.BATCH_BYTES,
    "grpc.http2.bdp_probe": 0,  # or each stream may buffer megabytes, which no limit counts
    "grpc.http2.lookahead_bytes": 256
    * KIB,  # a usual batch, with no round trip for a window update
    # It takes all of these to notice a frozen peer, and to let clients do the same.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.ping_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 2_000,
    "grpc.server_handshake_timeout_ms": timeouts.HANDSHAKE_S * 1000,
    # No max_connection_idle_ms: clients log its GOAWAY as an error, and pings find the dead ones.
    # Past these, gRPC itself turns calls away, as CANCELLED.
    "grpc.server.max_pending_requests": 50_000,
    "grpc.server.max_pending_requests_hard_limit": 50_000,
}
# A Pipeline is not read further while this many of its messages wait for their commit.
_PIPELINE_DEPTH = 32
_LARGE_BYTES = 32 * KIB  # a larger request lets other work run first
_DETAILS_CHARACTERS = 600  # more can overflow the trailers, which would hide the status
_STATUSES = {status.value[0]: status for status in grpc.StatusCode}
_ENDS_PIPELINE = (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED)

Context = grpc.aio.ServicerContext[bytes, bytes]
_Reply = tuple[bytes | ApiError, Waiter | None]


class GrpcServer:
    """Decodes gRPC calls, passes them to `Service`, and writes its replies."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._server = grpc.aio.server(options=list(_OPTIONS.items()))
        self._health = health.aio.HealthServicer()
        handlers = {name: self._handler(rpc) for name, rpc in RPCS.items()}
        generic = grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)
        self._server.add_generic_rpc_handlers([generic])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = (SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self._server)

    def bind(self, address: str, tls: Tls | None) -> int:
        """Returns the port. Raises RuntimeError if it cannot be bound."""
        if tls:
            return self._server.add_secure_port(address, tls.grpc_credentials())
        return self._server.add_insecure_port(address)

    async def start(self) -> None:
        await self.show_readiness()
        await self._server.start()

    async def show_readiness(self) -> None:
        """Copies the service's readiness to the gRPC health service."""
        statuses = health_pb2.HealthCheckResponse
        for name in ("", SERVICE.full_name):
            status = statuses.SERVING if self._service.ready else statuses.NOT_SERVING
            await self._health.set(name, status)

    async def stop(self, grace_s: float) -> None:
        await self._server.stop(grace_s)

    def _handler(self, rpc: Rpc) -> Any:
        """A handler of raw bytes, so that an undecodable request gets an ordinary error.

        Each is client-streaming and reads its own request, as gRPC would wait for it without limit.
        """
        if rpc.kind is Kind.PIPELINE:
            return grpc.stream_stream_rpc_method_handler(partial(self._pipeline, rpc))
        if rpc.kind is Kind.STREAM:
            return grpc.stream_stream_rpc_method_handler(partial(self._stream, rpc))
        return grpc.stream_unary_rpc_method_handler(partial(self._unary, rpc))

    async def _unary(self, rpc: Rpc, _: object, context: Context) -> bytes:
        try:
            data = await _read_request(context)
            if len(data) > _LARGE_BYTES:
                await self._service.wait_for_room()
            return await self._service.call(rpc, _caller(context), _parse(rpc, data))
        except ApiError as error:
            _set_status(context, error)
            return b""

    async def _stream(self, rpc: Rpc, _: object, context: Context) -> None:
        try:
            data = await _read_request(context)
            if not await self._relay(rpc, data, context):
                write = partial(_write, context)
                await self._service.stream(rpc, _caller(context), _parse(rpc, data), write)
        except ApiError as error:
            _set_status(context, error)

    async def _relay(
        self, rpc: Rpc, requests: bytes | AsyncIterator[bytes], context: Context
    ) -> bool:
        write, send_owner = partial(_write, context), partial(_send_owner, context)
        return await self._service.relay(rpc, _caller(context), requests, write, send_owner)

    async def _pipeline(self, rpc: Rpc, requests: AsyncIterator[bytes], context: Context) -> None:
        try:
            if not await self._relay(rpc, requests, context):
                await self._serve_pipeline(rpc, context)
        except ApiError as error:
            _set_status(context, error)

    async def _serve_pipeline(self, rpc: Rpc, context: Context) -> None:
        """Replies in order, and reads ahead so that several messages share one commit."""
        replies: asyncio.Queue[_Reply | None] = asyncio.Queue(_PIPELINE_DEPTH)
        reader = asyncio.create_task(self._read_pipeline(rpc, context, replies))
        try:
            while reply := await replies.get():
                outcome, committed = reply
                if committed and (error := await committed):
                    outcome = self._service.refuse(error)
                if isinstance(outcome, ApiError):
                    if outcome.code in _ENDS_PIPELINE or isinstance(outcome, NotHere):
                        raise outcome
                    response = pb.PipelineResponse()
                    write_error(response.error, outcome)
                    outcome = response.SerializeToString()
                await _write(context, outcome)
        finally:
            reader.cancel()

    async def _read_pipeline(
        self, rpc: Rpc, context: Context, replies: asyncio.Queue[_Reply | None]
    ) -> None:
        caller = _caller(context)
        try:
            self._service.authorize(rpc, caller)
            while isinstance(data := await context.read(), bytes):
                if len(data) > _LARGE_BYTES:
                    await self._service.wait_for_room()
                try:
                    reply = await self._service.begin(rpc, caller, _parse(rpc, data))
                except InvalidArgument as error:
                    reply = error, None
                await replies.put(reply)
                if isinstance(reply[0], NotHere):
                    break
        except ApiError as error:
            await replies.put((error, None))
        except grpc.aio.BaseError:
            pass  # the caller has gone
        await replies.put(None)


async def _read_request(context: Context) -> bytes:
    try:
        async with asyncio.timeout(timeouts.BODY_S):
            data = await context.read()
    except TimeoutError:
        raise ApiError(Code.UNAVAILABLE, f"no whole request came in {timeouts.BODY_S} s") from None
    if not isinstance(data, bytes):
        raise InvalidArgument("the call has no request")
    return data


def _caller(context: Context) -> Caller:
    metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
    # The count is the value's length, so that whatever a caller puts there is a number.
    hops = len(metadata.get(HOPS_KEY, ""))
    return Caller(metadata.get(NAMESPACE_KEY, "default"), metadata.get("authorization"), hops)


def _parse(rpc: Rpc, data: bytes) -> Any:
    try:
        request = rpc.request_type.FromString(data)
    except DecodeError:
        raise InvalidArgument(f"the request is not a {rpc.request_type.__name__}") from None
    if rpc.name != "Schedule":  # whose fields have smaller limits, and clearer errors
        limits.check_size("the request", len(data), limits.BATCH_BYTES)
    return request


async def _write(context: Context, message: bytes) -> None:
    try:
        await context.write(message)
    except grpc.aio.BaseError:
        raise asyncio.CancelledError from None  # the caller has gone, as gRPC would say next


async def _send_owner(context: Context, address: str) -> None:
    try:
        await context.send_initial_metadata([(OWNER_KEY, address)])
    except grpc.aio.BaseError:
        raise asyncio.CancelledError from None


def _set_status(context: Context, error: ApiError) -> None:
    if _caller(context).hops:
        context.set_trailing_metadata([(REFUSED_KEY, "1")])
    context.set_code(_STATUSES[error.code])
    context.set_details(str(error)[:_DETAILS_CHARACTERS])
